//! The status line of a long fit.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};

/// A fit that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(300);

/// Shows each line that it is given on standard error, if that is a terminal. An empty line clears
/// it.
pub fn spinner() -> impl FnMut(&str) + Send {
    let (mut started, mut bar) = (None, None);
    move |line| {
        if line.is_empty() {
            (started, bar) = (None, None);
        } else if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            let bar = bar.get_or_insert_with(|| {
                ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
            });
            bar.set_message(crate::net::printable(line));
            bar.tick();
        }
    }
}
