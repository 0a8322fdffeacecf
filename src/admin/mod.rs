//! What an operator asks about an index. None of it changes the index.

pub mod doctor;
pub mod explain;
pub mod status;
pub mod verify;
pub mod wait;
