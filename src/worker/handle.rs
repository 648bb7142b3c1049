//! A running worker.

use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use super::shared::{Phase, Shared};
use super::{Admission, Dataset, Grants, Metrics, WorkerBuilder};
use crate::engine::Engine;
use crate::net::{InvalidSite, PeerId, Site};

/// Serves a site's data until it is [shut down](Self::shutdown). Dropping it ends all work at once.
///
/// ```
/// use fedmat::net::Identity;
/// use fedmat::worker::Worker;
///
/// let analyst = Identity::generate();
/// let worker = Worker::builder().dataset("x", ndarray::Array2::<f64>::ones((100, 3))).allow(analyst.id()).start()?;
/// println!("{} listens on {:?}", worker.id(), worker.address());
/// worker.shutdown();
/// # Ok::<(), fedmat::worker::StartError>(())
/// ```
pub struct Worker {
    pub(super) shared: Arc<Shared>,
    pub(super) address: Option<SocketAddr>,
    pub(super) relay: Option<String>,
    pub(super) metrics_address: Option<SocketAddr>,
    /// Disconnects when the worker has stopped.
    pub(super) stopped: Mutex<mpsc::Receiver<Infallible>>,
    /// Whether it runs on the host's runtime, which this thread may be needed to drive.
    pub(super) is_hosted: bool,
}

impl Worker {
    /// The default settings.
    pub fn builder() -> WorkerBuilder {
        WorkerBuilder::default()
    }

    /// The id that analysts pin.
    pub fn id(&self) -> PeerId {
        self.shared.identity.id()
    }

    /// The UDP address that it listens on, unless it only dials out.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// The address of `/metrics` and `/health`, if they are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// This worker as an analyst on this machine knows it.
    pub fn site(&self, name: impl Into<String>) -> Result<Site, InvalidSite> {
        let reachable = |address: SocketAddr| match address.ip() {
            ip if !ip.is_unspecified() => address,
            IpAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            IpAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        };
        Site::new(
            name,
            self.address
                .map(|address| reachable(address).to_string())
                .or_else(|| self.relay.clone()),
            self.id(),
        )
    }

    /// The engine that runs its kernels.
    pub fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    /// Serves a dataset from memory, in place of any with this name. Runs that have the old one
    /// open keep it.
    pub fn set_dataset(&self, name: impl Into<String>, dataset: impl Into<Dataset>) {
        self.shared.catalog.set(name.into(), Some(dataset.into()));
    }

    /// Stops serving a dataset from memory. Runs that have it open keep it.
    pub fn remove_dataset(&self, name: &str) {
        self.shared.catalog.set(name.to_owned(), None);
    }

    /// Replaces all grants. The work of an analyst who loses something that it relied on ends at
    /// once.
    pub fn set_grants(&self, grants: Grants) {
        let grants = self.shared.catalog.resolve(grants);
        grants.log();
        self.set_admission(grants);
    }

    /// Replaces all decisions about analysts, as [`set_grants`](Self::set_grants) does.
    pub fn set_admission(&self, admission: impl Admission) {
        self.shared.admission.send_replace(Arc::new(admission));
    }

    /// What it is doing, and has done.
    pub fn metrics(&self) -> Metrics {
        self.shared.metrics()
    }

    /// Takes no more connections, lets each run go on until it pauses for a second or 30 seconds
    /// have passed, flushes the audit log, and stops. It blocks, so on the worker's own runtime use
    /// [`shutdown_async`](Self::shutdown_async).
    pub fn shutdown(self) {
        self.shared.advance(Phase::Draining);
        self.stopped.lock().recv().ok();
    }

    /// [`shutdown`](Self::shutdown), for async hosts.
    pub async fn shutdown_async(self) {
        self.shared.advance(Phase::Draining);
        self.shared.reached(Phase::Stopped).await;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.advance(Phase::Stopping);
        if !self.is_hosted {
            self.stopped.get_mut().recv().ok();
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("id", &self.id())
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
