//! Rows to and from files.

pub mod export;
mod giving_up;
#[cfg(feature = "cli")]
pub mod import;
#[cfg(feature = "cli")]
mod naming;
#[cfg(feature = "cli")]
pub mod refusal;
#[cfg(feature = "cli")]
pub mod sheet;
#[cfg(feature = "cli")]
pub mod uploads;
