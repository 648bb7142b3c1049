//! Tells a forked child from its parent, whose threads it does not have.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::prelude::*;

/// The forks that led to this process. Asking for the process id would add a system call to every
/// operation.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that made something.
#[derive(Clone, Copy)]
pub struct Owner(u32);

impl Owner {
    pub fn current() -> Self {
        Self(FORKS.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Drops something that waits for its threads. A fork would wait for ever, and so leaks it.
    pub fn release<T>(self, value: T) {
        if self.is_current() {
            drop(value)
        } else {
            std::mem::forget(value)
        }
    }
}

/// Notes that so many more forks lie behind this process.
#[pyfunction]
pub fn count_forks(forks: u32) -> u32 {
    FORKS.fetch_add(forks, Relaxed)
}
