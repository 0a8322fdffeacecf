//! What workers agree on through MySQL: who leads, how far it has got, and what it has been asked to do.

pub mod checkpoint;
pub mod lease;
pub mod origin;
pub mod replica;
pub mod requests;
