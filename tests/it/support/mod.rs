//! Real servers, the product between them, and a plain model of what it should do.

pub mod certificates;
pub mod model;
pub mod mysql;
pub mod process;
pub mod proxy;
pub mod redis;
pub mod rig;
pub mod sheets;
pub mod types;
pub mod values;
mod words;

use std::time::{Duration, Instant};

pub use self::rig::{Rig, Setup};

/// Repeats `attempt` until it succeeds, and fails with its last error after `seconds`.
#[track_caller]
pub fn eventually<T, E: std::fmt::Debug>(seconds: u64, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(started.elapsed().as_secs() < seconds, "still failing after {seconds} s: {error:?}"),
        }
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(300)));
    }
}

#[track_caller]
pub fn until(seconds: u64, mut holds: impl FnMut() -> bool) {
    eventually(seconds, || holds().then_some(()).ok_or("not yet"));
}

pub fn pause(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

pub fn setting(name: &str, default: &str) -> String {
    std::env::var(name).unwrap_or(default.into())
}
