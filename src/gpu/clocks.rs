//! Holds an NVIDIA card's CUDA context while the card has work, to keep it at its working clock.
//!
//! An H100 that only Vulkan uses starts at full speed, and within seconds falls to its idle clock
//! even while it works. Nothing runs in the context. Holding it costs power and some of the card's
//! memory, so it goes when the work stops. No setting of the card is changed, and without the
//! driver's library nothing happens.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use libloading::Library;
use parking_lot::{Condvar, Mutex, MutexGuard};

const NVIDIA: u32 = 0x10de;
const LIBRARY: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};
/// The context goes once a whole period of this length has passed without work. Taking it again
/// takes about 0.3 s.
const IDLE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
struct State {
    /// Whether there has been work since the thread last looked.
    has_work: bool,
    /// Whether the thread has done what it can for that work.
    is_boosted: bool,
    is_closed: bool,
}

/// A thread that holds something for as long as there is work. The work never waits for it.
#[derive(Debug)]
pub struct Clocks {
    shared: Arc<(Mutex<State>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl Clocks {
    /// Only an NVIDIA card needs one.
    pub fn of(info: &wgpu::AdapterInfo) -> Option<Self> {
        let address = CString::new(&*info.device_pci_bus_id)
            .ok()
            .filter(|_| info.vendor == NVIDIA)?;
        Self::holding(IDLE, move || CudaContext::retain(&address))
    }

    fn holding<T>(idle: Duration, take: impl Fn() -> T + Send + 'static) -> Option<Self> {
        let shared = Arc::new((Mutex::new(State::default()), Condvar::new()));
        let for_thread = shared.clone();
        let hold = move || {
            let (mut state, changed) = (for_thread.0.lock(), &for_thread.1);
            loop {
                changed.wait_while(&mut state, |state| !state.has_work && !state.is_closed);
                if state.is_closed {
                    return;
                }
                let held = MutexGuard::unlocked(&mut state, &take);
                state.is_boosted = true;
                changed.notify_all();
                while std::mem::take(&mut state.has_work) {
                    changed.wait_while_for(&mut state, |state| !state.is_closed, idle);
                }
                state.is_boosted = false;
                MutexGuard::unlocked(&mut state, || drop(held));
            }
        };
        let thread = std::thread::Builder::new()
            .name("fedmat-gpu-clocks".to_owned())
            .spawn(hold)
            .ok()?;
        Some(Self {
            shared,
            thread: Some(thread),
        })
    }

    pub fn note_work(&self) {
        let mut state = self.shared.0.lock();
        state.has_work = true;
        if !state.is_boosted {
            self.shared.1.notify_all();
        }
    }

    /// For work that is timed.
    pub fn wait_for_boost(&self) {
        self.note_work();
        self.shared
            .1
            .wait_while(&mut self.shared.0.lock(), |state| {
                !state.is_boosted && state.has_work
            });
    }
}

/// A process that exits while another thread is in the driver can crash there.
impl Drop for Clocks {
    fn drop(&mut self) {
        self.shared.0.lock().is_closed = true;
        self.shared.1.notify_all();
        self.thread.take().map(JoinHandle::join);
    }
}

/// A share in a card's primary context, which a host that uses CUDA itself has a share in too.
struct CudaContext {
    release: unsafe extern "system" fn(c_int) -> c_int,
    device: c_int,
}

impl CudaContext {
    /// For the card at this PCI address.
    fn retain(address: &CString) -> Option<Self> {
        type Init = unsafe extern "system" fn(c_uint) -> c_int;
        type Find = unsafe extern "system" fn(*mut c_int, *const c_char) -> c_int;
        type Retain = unsafe extern "system" fn(*mut *mut c_void, c_int) -> c_int;
        let (mut device, mut context) = (0, std::ptr::null_mut());
        // SAFETY: this is the library of the driver that Vulkan has loaded already, and the
        // signatures are those of `cuda.h`. It is never unloaded, since it starts threads of its
        // own, so `release` stays valid.
        unsafe {
            let cuda = std::mem::ManuallyDrop::new(Library::new(LIBRARY).ok()?);
            let release = *cuda.get(b"cuDevicePrimaryCtxRelease_v2").ok()?;
            let is_retained = cuda.get::<Init>(b"cuInit").ok()?(0) == 0
                && cuda.get::<Find>(b"cuDeviceGetByPCIBusId").ok()?(&mut device, address.as_ptr())
                    == 0
                && cuda.get::<Retain>(b"cuDevicePrimaryCtxRetain").ok()?(&mut context, device) == 0;
            is_retained.then(|| Self { release, device })
        }
    }
}

impl Drop for CudaContext {
    fn drop(&mut self) {
        // SAFETY: it gives back the one share that `retain` took.
        unsafe { (self.release)(self.device) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    struct Held(mpsc::Sender<&'static str>);

    impl Drop for Held {
        fn drop(&mut self) {
            self.0.send("released").unwrap();
        }
    }

    fn watched(idle: Duration) -> (Clocks, mpsc::Receiver<&'static str>) {
        let (events, seen) = mpsc::channel();
        let take = move || events.send("taken").map(|()| Held(events.clone()));
        (Clocks::holding(idle, take).unwrap(), seen)
    }

    #[test]
    fn the_context_comes_with_work_and_goes_when_it_stops() {
        let (clocks, seen) = watched(Duration::from_millis(1));
        for _ in 0..2 {
            clocks.note_work();
            assert_eq!([seen.recv(), seen.recv()], [Ok("taken"), Ok("released")]);
        }
        drop(clocks);
        assert_eq!(seen.iter().count(), 0);
    }

    #[test]
    fn closing_lets_go_at_once() {
        let (clocks, seen) = watched(Duration::from_secs(3600));
        clocks.wait_for_boost();
        clocks.note_work();
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), ["taken"]);
        drop(clocks);
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), ["released"]);
    }
}
