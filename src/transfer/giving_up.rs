//! Ends work on a blocking thread once nobody waits for it. Dropping a future does not stop such a thread.

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};

/// The caller keeps the guard. Once that is dropped, the check, which the thread calls now and then, fails.
pub fn guard_and_check(work: &'static str) -> (DropGuard, impl Fn() -> Result<()> + Send) {
    let given_up = CancellationToken::new();
    let guard = given_up.clone().drop_guard();
    (guard, move || if given_up.is_cancelled() { Err(was_given_up(work)) } else { Ok(()) })
}

pub fn was_given_up(work: &str) -> Error {
    Error::Interrupted(format!("the {work} was given up"))
}
