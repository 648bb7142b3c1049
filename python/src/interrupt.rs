//! Ctrl-C during work.
//!
//! Python acts on a signal only between its own instructions. Leaving the work to another thread,
//! so that this one could poll, would add two thread switches to each call. So for the length of a
//! call on the main thread, SIGINT goes to a handler that cancels the work, and afterwards it is
//! raised again for Python's.

use fedmat::engine::Cancel;
use pyo3::prelude::*;

/// Runs `work` without the interpreter lock. Ctrl-C sets `cancel` until it returns.
pub fn cancelling<T: Send>(
    py: Python,
    cancel: &'static Cancel,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let diversion = platform::Diversion::start(py, cancel)?;
    // A signal from just before the diversion would otherwise wait for the work.
    py.check_signals()?;
    let result = py.detach(work);
    drop(diversion);
    py.check_signals()?;
    Ok(result)
}

#[cfg(unix)]
mod platform {
    use std::mem::zeroed;
    use std::ptr::{from_ref, null_mut};
    use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

    use fedmat::engine::Cancel;
    use libc::{SIGINT, c_int, sigaction};
    use pyo3::prelude::*;

    static TARGET: AtomicPtr<Cancel> = AtomicPtr::new(null_mut());

    extern "C" fn on_interrupt(_: c_int) {
        // SAFETY: the pointer is null or comes from a static reference. Cancelling is one atomic
        // store.
        unsafe { TARGET.load(SeqCst).as_ref() }.inspect(|cancel| cancel.cancel());
    }

    thread_local! {
        static IS_MAIN: std::cell::Cell<Option<bool>> = const { std::cell::Cell::new(None) };
    }

    fn is_main_thread(py: Python) -> PyResult<bool> {
        if IS_MAIN.get().is_none() {
            let threading = py.import("threading")?;
            let main = threading.call_method0("main_thread")?.getattr("ident")?;
            IS_MAIN.set(Some(main.eq(threading.call_method0("get_ident")?)?));
        }
        Ok(IS_MAIN.get() == Some(true))
    }

    /// While it lives, SIGINT cancels.
    pub struct Diversion {
        cancel: &'static Cancel,
        earlier: sigaction,
        earlier_target: *mut Cancel,
    }

    impl Diversion {
        pub fn start(py: Python, cancel: &'static Cancel) -> PyResult<Option<Self>> {
            if !is_main_thread(py)? {
                return Ok(None);
            }
            let earlier_target = TARGET.swap(from_ref(cancel).cast_mut(), SeqCst);
            // SAFETY: zeros are a valid `sigaction`, and the handler does only what is allowed in
            // one.
            let earlier = unsafe {
                let (mut ours, mut earlier): (sigaction, sigaction) = zeroed();
                ours.sa_sigaction = on_interrupt as extern "C" fn(c_int) as usize;
                ours.sa_flags = libc::SA_ONSTACK;
                sigaction(SIGINT, &ours, &mut earlier);
                earlier
            };
            // Putting these back costs less than asking first on every call.
            let has_handler = ![libc::SIG_DFL, libc::SIG_IGN].contains(&earlier.sa_sigaction);
            let diversion = Self {
                cancel,
                earlier,
                earlier_target,
            };
            Ok(has_handler.then_some(diversion))
        }
    }

    impl Drop for Diversion {
        fn drop(&mut self) {
            // SAFETY: this puts back the action that was there.
            unsafe { sigaction(SIGINT, &self.earlier, null_mut()) };
            TARGET.store(self.earlier_target, SeqCst);
            if self.cancel.is_cancelled() {
                self.cancel.reset();
                // SAFETY: raising a signal needs nothing more.
                unsafe { libc::raise(SIGINT) };
            }
        }
    }
}

/// Here Ctrl-C takes effect when the call returns.
#[cfg(not(unix))]
mod platform {
    use super::*;

    pub struct Diversion;

    impl Diversion {
        pub fn start(_: Python, _: &Cancel) -> PyResult<Option<Self>> {
            Ok(None)
        }
    }
}
