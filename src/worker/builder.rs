//! Sets a worker up.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::watch;

use super::catalog::Catalog;
use super::server::{self, Ports};
use super::shared::{AuditHook, Phase, Shared};
use super::source::Awaited;
use super::{
    Admission, AsyncDataSource, AuditEvent, AuditLog, DataSource, Dataset, DatasetError, Grant,
    Grants, Limits, Worker,
};
use crate::engine::{CustomOp, DeviceError, DeviceOptions, Engine, EngineOptions};
use crate::net::{Dialler, Endpoint, Identity, InvalidSite, PeerId, check_address, check_url};
use crate::policy::private::Ledger;
use crate::policy::{Budgets, Level, Thresholds};

/// A worker could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The data folder or the output folder cannot be used.
    #[error(transparent)]
    Folder(#[from] DatasetError),
    /// An output folder was given without a data folder.
    #[error("an output folder needs a data folder")]
    OutputWithoutData,
    /// The device that was asked for cannot be had.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// An address to join, or that of a relay, is not valid.
    #[error(transparent)]
    Join(#[from] InvalidSite),
    /// A port cannot be opened.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),

    /// The audit log cannot be written.
    #[error("cannot write the audit log {path}: {1}", path = .0.display())]
    Audit(PathBuf, io::Error),
    /// A thread or socket cannot be set up.
    #[error("cannot start the network: {0}")]
    Network(#[from] io::Error),
}

/// The settings of a [`Worker`]. Nobody is admitted until one of them says so.
#[derive(Default)]
#[must_use]
pub struct WorkerBuilder {
    identity: Option<Identity>,
    data: Option<PathBuf>,
    output: Option<PathBuf>,
    datasets: Vec<(String, Dataset)>,
    source: Option<Box<dyn DataSource>>,
    listen: Option<SocketAddr>,
    socket: Option<UdpSocket>,
    join: Vec<String>,
    relays: Vec<String>,
    metrics: Option<SocketAddr>,
    runtime: Option<Handle>,
    allowed: Vec<PeerId>,
    release: Level,
    grants: Vec<Grant>,
    admission: Option<Arc<dyn Admission>>,
    thresholds: Thresholds,
    budgets: Budgets,
    ledger: Option<PathBuf>,
    has_public_draws: bool,
    limits: Limits,
    engine: EngineOptions,
    audit_log: Option<AuditLog>,
    audit_hook: Option<AuditHook>,
}

impl WorkerBuilder {
    /// The key that the worker proves. By default it makes one, which ends with it.
    pub fn identity(self, identity: Identity) -> Self {
        Self {
            identity: Some(identity),
            ..self
        }
    }

    /// Serves the files in a folder. Nothing outside it opens.
    pub fn data(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            data: Some(folder.into()),
            ..self
        }
    }

    /// Lets analysts write results that stay at the site into this folder, which lies outside the
    /// data folder.
    pub fn output(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            output: Some(folder.into()),
            ..self
        }
    }

    /// Serves a dataset from memory. It takes precedence over the source and the folder.
    pub fn dataset(mut self, name: impl Into<String>, dataset: impl Into<Dataset>) -> Self {
        self.datasets.push((name.into(), dataset.into()));
        self
    }

    /// Serves the host's own datasets. They take precedence over the folder.
    pub fn source(self, source: impl DataSource) -> Self {
        Self {
            source: Some(Box::new(source)),
            ..self
        }
    }

    /// The same, for a source that loads with `async` code.
    pub fn async_source(self, source: impl AsyncDataSource) -> Self {
        self.source(Awaited(source))
    }

    /// The UDP address to listen on. By default it is a free port on loopback, or none if the
    /// worker [joins](Self::join) an analyst.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self {
            listen: Some(address),
            socket: None,
            ..self
        }
    }

    /// Listens on a socket that the host has bound.
    pub fn socket(self, socket: UdpSocket) -> Self {
        Self {
            socket: Some(socket),
            ..self
        }
    }

    /// Dials an analyst at `HOST:PORT`, and again whenever there is no connection. The analyst
    /// still needs a grant.
    pub fn join(mut self, address: impl Into<String>) -> Self {
        self.join.push(address.into());
        self
    }

    /// Waits for analysts at the [relay](crate::net::Relay) with this URL. The worker then listens on no
    /// port unless it is told to.
    pub fn relay(mut self, url: impl Into<String>) -> Self {
        self.relays.push(url.into());
        self
    }

    /// Serves `/metrics` and `/health` over HTTP, to anyone who can reach this address.
    pub fn metrics(self, address: SocketAddr) -> Self {
        Self {
            metrics: Some(address),
            ..self
        }
    }

    /// Runs the network on the host's tokio runtime, which needs its I/O and time drivers. Kernels
    /// go to its blocking threads. By default the worker has a thread of its own.
    pub fn runtime(self, runtime: Handle) -> Self {
        Self {
            runtime: Some(runtime),
            ..self
        }
    }

    /// Admits an analyst to every dataset, at the [`release`](Self::release) level.
    pub fn allow(mut self, analyst: PeerId) -> Self {
        self.allowed.push(analyst);
        self
    }

    /// The level of the analysts that [`allow`](Self::allow) admits: [`Level::Private`] by
    /// default.
    pub fn release(self, level: Level) -> Self {
        Self {
            release: level,
            ..self
        }
    }

    /// Adds a grant.
    pub fn grant(mut self, grant: Grant) -> Self {
        self.grants.push(grant);
        self
    }

    /// Leaves every decision about analysts to the host, in place of [`allow`](Self::allow) and
    /// [`grant`](Self::grant).
    pub fn admission(self, admission: impl Admission) -> Self {
        Self {
            admission: Some(Arc::new(admission)),
            ..self
        }
    }

    /// The numbers in the release rules.
    pub fn thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// The privacy budgets: by default epsilon 4, for all datasets and analysts together.
    pub fn budgets(self, budgets: Budgets) -> Self {
        Self { budgets, ..self }
    }

    /// The file that records what the budgets have paid. By default it is in the
    /// [home](crate::net::Home) that the key comes from. A worker with neither forgets what it has
    /// paid when it stops.
    pub fn ledger(self, path: impl Into<PathBuf>) -> Self {
        Self {
            ledger: Some(path.into()),
            ..self
        }
    }

    /// For an analyst who holds the data: folds and padding then repeat from run to run, though each
    /// run makes a new key.
    pub(crate) fn with_public_draws(self) -> Self {
        Self {
            has_public_draws: true,
            ..self
        }
    }

    /// The limits on memory, connections and requests.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Where kernels run.
    pub fn device(mut self, device: DeviceOptions) -> Self {
        self.engine.device = device;
        self
    }

    /// The threads for one job: by default, one for each core.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.engine.threads = Some(threads);
        self
    }

    /// Adds an operation of the host's own, which analysts call by its name.
    pub fn operation(mut self, operation: CustomOp) -> Self {
        self.engine.operations.push(operation);
        self
    }

    /// Appends audit events to a file. By default none is kept.
    pub fn audit_log(self, log: AuditLog) -> Self {
        Self {
            audit_log: Some(log),
            ..self
        }
    }

    /// Calls `hook` with each audit event before what it describes happens. If the hook fails,
    /// nothing is released.
    pub fn on_audit(
        self,
        hook: impl Fn(&AuditEvent) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            audit_hook: Some(Box::new(hook)),
            ..self
        }
    }

    /// Starts the worker. It is reachable when this returns.
    pub fn start(mut self) -> Result<Worker, StartError> {
        self.join
            .iter()
            .try_for_each(|address| check_address(address))?;
        self.relays.iter().try_for_each(|url| check_url(url))?;
        let (socket, http) = self.bind()?;
        let address = socket.as_ref().map(UdpSocket::local_addr).transpose()?;
        let metrics_address = http.as_ref().map(TcpListener::local_addr).transpose()?;
        let (join, host_runtime) = (std::mem::take(&mut self.join), self.runtime.take());
        let relays = std::mem::take(&mut self.relays);
        let relay = relays.first().cloned();
        let shared = Arc::new(self.into_shared()?);

        let open_ports = |runtime: &Handle| {
            let _context = runtime.enter();
            let endpoint = socket
                .map(|socket| Endpoint::new(socket, shared.identity.clone()))
                .transpose()?;
            endpoint
                .iter()
                .for_each(|endpoint| endpoint.listen(Dialler::Analyst, shared.doorkeeper()));
            let metrics = http
                .map(|http| http.set_nonblocking(true).and_then(|()| http.try_into()))
                .transpose()?;
            io::Result::Ok(server::serve(
                shared.clone(),
                Ports {
                    endpoint,
                    join,
                    relays,
                    metrics,
                },
            ))
        };
        let (running, stopped) = std::sync::mpsc::channel();
        let is_hosted = host_runtime.is_some();
        if let Some(runtime) = host_runtime {
            let serving = open_ports(&runtime)?;
            runtime.spawn(async move { (serving.await, drop(running)) });
        } else {
            let runtime = runtime::Builder::new_current_thread()
                .enable_all()
                .thread_name("fedmat-job")
                .build()?;
            let serving = open_ports(runtime.handle())?;
            thread::Builder::new()
                .name("fedmat-worker".to_owned())
                .spawn(move || {
                    runtime.block_on(serving);
                    runtime.shutdown_background();
                    drop(running);
                })?;
        }
        Ok(Worker {
            shared,
            address,
            relay,
            metrics_address,
            stopped: Mutex::new(stopped),
            is_hosted,
        })
    }

    fn bind(&mut self) -> Result<(Option<UdpSocket>, Option<TcpListener>), StartError> {
        let listen = self
            .listen
            .or((self.join.is_empty() && self.relays.is_empty())
                .then(|| (Ipv4Addr::LOCALHOST, 0).into()));
        let socket = match (self.socket.take(), listen) {
            (None, Some(at)) => {
                Some(UdpSocket::bind(at).map_err(|cause| StartError::Listen(at, cause))?)
            }
            (socket, _) => socket,
        };
        let http = match self.metrics {
            Some(at) => Some(TcpListener::bind(at).map_err(|cause| StartError::Listen(at, cause))?),
            None => None,
        };
        Ok((socket, http))
    }

    fn into_shared(self) -> Result<Shared, StartError> {
        let memory_limit = self.limits.memory_bytes();
        let engine = Engine::new(EngineOptions {
            memory_limit: Some(memory_limit),
            ..self.engine
        })?;
        let catalog = Catalog::new(
            self.data,
            self.output,
            self.datasets,
            self.source,
            engine.pool(),
        )?;
        if let Some(log) = &self.audit_log {
            log.prepare()
                .map_err(|cause| StartError::Audit(log.path().to_owned(), cause))?;
        }
        let allowed = self
            .allowed
            .into_iter()
            .map(|analyst| Grant::new(analyst, Grant::ALL).level(self.release));
        let admission = self.admission.unwrap_or_else(|| {
            let grants = catalog.resolve(Grants::from_iter(allowed.chain(self.grants)));
            grants.log();
            Arc::new(grants)
        });
        let identity = self.identity.unwrap_or_else(Identity::generate);
        let budgets = self
            .budgets
            .resolve(|path| catalog.name(path).unwrap_or_else(|_| path.to_owned()));
        let ledger = Ledger::new(
            budgets,
            self.ledger
                .or_else(|| Some(identity.home.as_ref()?.ledger())),
        );
        // This records the limits, and shows a damaged ledger before an analyst meets it.
        if let Err(cause) = ledger.charge("", &[]) {
            tracing::error!(%cause, "no noisy value is released until the ledger is mended");
        }
        let shared = Shared {
            identity,
            ledger,
            has_public_draws: self.has_public_draws,
            has_private_data: false.into(),
            engine,
            catalog,
            limits: self.limits,
            thresholds: self.thresholds,
            audit_log: self.audit_log,
            audit_hook: self.audit_hook,
            admission: watch::Sender::new(admission),
            phase: watch::Sender::new(Phase::Serving),
            permits: watch::Sender::default(),
            tally: Mutex::default(),
        };
        shared.count(|metrics| metrics.memory_limit_bytes = memory_limit as u64);
        Ok(shared)
    }
}
