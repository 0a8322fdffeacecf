//! The work itself: following MySQL, reconciling, searching, and reporting on all that.

pub(crate) mod access;
mod compare;
pub mod doctor;
pub mod explain;
pub mod import;
mod leader;
mod origin;
pub mod search;
pub mod status;
pub mod verify;
pub mod wait;
pub mod worker;
