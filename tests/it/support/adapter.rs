//! Whether the tests that need a GPU can run.

use std::io::Write;
use std::sync::LazyLock;

use fedmat::gpu::{Precision, Survey};

static ADAPTER: LazyLock<Result<usize, String>> =
    LazyLock::new(|| Survey::take().choose(None, Precision::F64, true));

/// Without an adapter a GPU test fails in CI, and elsewhere says that it was skipped.
pub fn has_adapter() -> bool {
    if let Err(reason) = &*ADAPTER {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI must run the GPU tests, but {reason}"
        );
        // The test runner would swallow `eprintln!`.
        let test = std::thread::current();
        writeln!(
            std::io::stderr(),
            "\n*** SKIPPED {}: {reason} ***",
            test.name().unwrap_or_default()
        )
        .ok();
    }
    ADAPTER.is_ok()
}
