//! Named places between two steps, at which a test can make a debug build die as if it had been killed.

use std::sync::LazyLock;

static CRASH_AT: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("FACETSYNC_CRASH_AT").ok());

pub fn reach(name: &str) {
    if cfg!(debug_assertions) && CRASH_AT.as_deref() == Some(name) {
        std::process::exit(137);
    }
}
