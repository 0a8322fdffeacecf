//! What an operator asks about an index. Only `remove` changes one.

#[cfg(feature = "worker")]
pub mod doctor;
#[cfg(feature = "cli")]
pub mod explain;
#[cfg(feature = "cli")]
pub mod remove;
#[cfg(feature = "cli")]
pub mod status;
#[cfg(feature = "worker")]
pub mod verify;
pub mod wait;
