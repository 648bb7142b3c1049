//! Workers and commands for tests to use.

#[cfg(feature = "gpu")]
mod adapter;
mod process;
mod relay;

use std::thread::sleep;
use std::time::{Duration, Instant};

#[cfg(feature = "gpu")]
pub use adapter::has_adapter;
pub use process::{Installation, Ran, WorkerProcess, signal};
pub use relay::{Conditions, Relay};

/// Waits until `holds`, for far longer than that should take.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(10));
    }
}

/// Asserts that `text` has each of `parts`.
#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
