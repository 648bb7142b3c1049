//! Runs the network on the thread that waits for it.
//!
//! Handing each request to a network thread and back costs two thread switches, which is as much as
//! the round trip itself on a fast link. So a caller drives the runtime, and a background thread
//! takes over only in the pauses, to acknowledge packets and keep connections alive.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

/// The background thread takes over within twice this time, which is inside QUIC's allowance for a
/// late acknowledgement.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Driver {
    shared: Arc<Shared>,
    runtime: Option<Arc<Runtime>>,
    background: thread::Thread,
}

#[derive(Default)]
struct Shared {
    /// Counts each start and end of a call, so it is odd during one.
    turns: AtomicU64,
    make_way: Notify,
    stopped: AtomicBool,
}

impl Driver {
    pub fn start() -> io::Result<Self> {
        let runtime = Arc::new(Builder::new_current_thread().enable_all().build()?);
        let shared = Arc::new(Shared::default());
        let (theirs, state) = (runtime.clone(), shared.clone());
        let background = thread::Builder::new()
            .name("fedmat-links".to_owned())
            .spawn(move || {
                while !state.stopped.load(SeqCst) {
                    let before = state.turns.load(SeqCst);
                    thread::park_timeout(PAUSE);
                    if before % 2 == 0 && state.turns.load(SeqCst) == before {
                        theirs.block_on(state.make_way.notified());
                    }
                }
            })?;
        Ok(Self {
            shared,
            runtime: Some(runtime),
            background: background.thread().clone(),
        })
    }

    pub fn block_on<T: Send>(&mut self, work: impl Future<Output = T> + Send) -> T {
        let runtime = self.runtime.as_ref().expect("only drop takes the runtime");
        self.shared.turns.fetch_add(1, SeqCst);
        self.shared.make_way.notify_one();
        let result = if Handle::try_current().is_ok() {
            // tokio forbids blocking on one runtime from inside another.
            let joined = thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
            joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        } else {
            runtime.block_on(work)
        };
        self.shared.turns.fetch_add(1, SeqCst);
        result
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.shared.make_way.notify_one();
        self.background.unpark();
        if let Some(runtime) = self.runtime.take().and_then(Arc::into_inner) {
            runtime.shutdown_background();
        }
    }
}
