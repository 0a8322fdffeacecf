//! What one evaluation may cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The evaluation was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    Work,
    ReplyBytes,
}

/// Work is estimated before it is done, in units of about a nanosecond.
pub struct Budget {
    work: usize,
    reply_bytes: usize,
    is_cancelled: Arc<AtomicBool>,
}

impl Budget {
    pub fn unlimited() -> Self {
        Self::of_work(usize::MAX)
    }

    pub fn of_work(work: usize) -> Self {
        Self { work, reply_bytes: usize::MAX, is_cancelled: Arc::default() }
    }

    /// Any amount of work, until another thread sets the flag.
    pub fn until_cancelled(is_cancelled: Arc<AtomicBool>, reply_bytes: usize) -> Self {
        Self { work: usize::MAX, reply_bytes, is_cancelled }
    }

    pub fn work_left(&self) -> usize {
        self.work
    }

    /// Work that is refused costs nothing, so smaller work can still follow.
    pub fn spend(&mut self, work: usize) -> Result<(), Exceeded> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Exceeded::Work);
        }
        self.work = self.work.checked_sub(work).ok_or(Exceeded::Work)?;
        Ok(())
    }

    pub fn add_to_reply(&mut self, bytes: usize) -> Result<(), Exceeded> {
        self.reply_bytes = self.reply_bytes.checked_sub(bytes).ok_or(Exceeded::ReplyBytes)?;
        Ok(())
    }
}
