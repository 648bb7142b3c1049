//! Sets a session up: the sites that it knows, the workers that it embeds, and its own engine.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use crate::coordinator::{Error, ErrorKind, Result, Session};
use crate::engine::{Cancel, DeviceOptions, Engine, EngineOptions};
use crate::net::{Home, HomeError, Identity, LinkOptions, Links, Site, check_name};
use crate::policy::Level;
use crate::worker::{AuditLog, Dataset, Limits, Worker, WorkerBuilder};

/// An embedded worker's audit log is for looking back over recent runs, so only this much of it is
/// kept, twice.
const EMBEDDED_LOG_BYTES: u64 = 8 << 20;

impl Session {
    /// The default settings: the sites and the key in [`Home::from_env`], and no embedded workers.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }
}

/// The settings of a [`Session`].
///
/// An embedded site is a worker inside this process, reached over QUIC on loopback like any other.
/// It takes precedence over a known site of the same name.
#[derive(Default)]
#[must_use]
pub struct SessionBuilder {
    home: Option<Home>,
    identity: Option<Identity>,
    sites: Vec<Site>,
    embedded: BTreeMap<String, WorkerBuilder>,
    release: Option<Level>,
    device: DeviceOptions,
    logs: Option<PathBuf>,
    listen: Option<SocketAddr>,
    links: LinkOptions,
    cancel: Cancel,
}

impl SessionBuilder {
    /// Takes the known sites and the key from this folder.
    pub fn home(self, home: Home) -> Self {
        Self {
            home: Some(home),
            ..self
        }
    }

    /// The key to prove to the sites. With one, the default home folder is not read.
    pub fn identity(self, identity: Identity) -> Self {
        Self {
            identity: Some(identity),
            ..self
        }
    }

    /// Adds a site, for this session only.
    pub fn site(mut self, site: Site) -> Self {
        self.sites.push(site);
        self
    }

    /// Embeds a site that serves the files in `folder`.
    pub fn folder(self, site: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        self.embed(site, |worker| worker.data(folder))
    }

    /// Embeds a site that serves `dataset` from memory, at the address `site/name`.
    pub fn dataset(
        self,
        site: impl Into<String>,
        name: impl Into<String>,
        dataset: impl Into<Dataset>,
    ) -> Self {
        self.embed(site, |worker| worker.dataset(name, dataset))
    }

    /// Embeds a site, or changes one that is embedded. Its device and release level are the
    /// session's.
    pub fn embed(
        mut self,
        site: impl Into<String>,
        configure: impl FnOnce(WorkerBuilder) -> WorkerBuilder,
    ) -> Self {
        let site = site.into();
        let worker = configure(self.embedded.remove(&site).unwrap_or_default());
        self.embedded.insert(site, worker);
        self
    }

    /// What may leave the embedded sites: [`Level::Summaries`] by default, since the analyst holds
    /// their data.
    pub fn release(self, level: Level) -> Self {
        Self {
            release: Some(level),
            ..self
        }
    }

    /// Where kernels run, for local matrices and at the embedded sites.
    pub fn device(self, device: DeviceOptions) -> Self {
        Self { device, ..self }
    }

    /// Gives each embedded site an audit log in this folder, as `NAME.jsonl`.
    pub fn audit_logs(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            logs: Some(folder.into()),
            ..self
        }
    }

    /// The UDP address that sites without an address dial.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self {
            listen: Some(address),
            ..self
        }
    }

    /// How long to wait for sites to dial in: 10 minutes by default.
    pub fn wait_for(mut self, patience: Duration) -> Self {
        self.links.wait_for = patience;
        self
    }

    /// How long to wait for a site that is lost, before rebuilding its values and going on. By
    /// default a lost site is an error.
    pub fn retry_for(mut self, patience: Duration) -> Self {
        self.links.retry_for = patience;
        self
    }

    /// The flag that stops the session's work.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Starts the embedded workers. No other site is contacted until a value needs it.
    pub fn build(mut self) -> Result<Session> {
        let (identity, known) = self
            .credentials()
            .map_err(|cause| Error::new(ErrorKind::Connection, cause))?;
        let memory_limit = Some(Limits::default().memory_bytes());
        let engine = Engine::new(EngineOptions {
            device: self.device.clone(),
            memory_limit,
            ..Default::default()
        });
        let engine = engine.map_err(|cause| Error::new(ErrorKind::Value, cause))?;
        let (mut sites, mut workers) = (Vec::new(), Vec::<Worker>::new());
        for (name, mut worker) in self.embedded {
            check_name(&name).map_err(|cause| Error::new(ErrorKind::Value, cause))?;
            if let Some(folder) = &self.logs {
                let log = AuditLog::new(folder.join(format!("{name}.jsonl")));
                worker = worker.audit_log(log.rotate_at(EMBEDDED_LOG_BYTES).keep(1));
            }
            let worker = worker
                .allow(identity.id())
                .release(self.release.unwrap_or(Level::Summaries))
                .with_public_draws()
                .device(self.device.clone())
                .start();
            let worker = worker
                .map_err(|cause| Error::new(ErrorKind::Data, format!("site `{name}`: {cause}")))?;
            sites.extend(worker.site(name));
            workers.push(worker);
        }
        for site in self.sites.into_iter().chain(known) {
            if sites
                .iter()
                .all(|earlier: &Site| earlier.name() != site.name())
            {
                sites.push(site);
            }
        }
        let unbound = |at, cause| {
            Error::new(
                ErrorKind::Connection,
                format!("cannot listen on {at}: {cause}"),
            )
        };
        self.links.listener = self
            .listen
            .map(|at| UdpSocket::bind(at).map_err(|cause| unbound(at, cause)))
            .transpose()?;
        self.links.pool = engine.pool().clone();
        Ok(Session::assemble(
            engine,
            Links::new(identity, sites, self.links)?,
            self.cancel,
            Box::new(workers),
        ))
    }

    /// The analyst's key and known sites. No key is stored until there is a site to show it to.
    fn credentials(&mut self) -> Result<(Identity, Vec<Site>), HomeError> {
        let home = self
            .home
            .take()
            .or_else(|| Home::from_env().ok().filter(|_| self.identity.is_none()));
        let known = home
            .as_ref()
            .map(Home::sites)
            .transpose()?
            .unwrap_or_default();
        let identity = match self.identity.take() {
            Some(identity) => identity,
            None if known.is_empty() && self.sites.is_empty() => Identity::generate(),
            None => home.ok_or(HomeError::Homeless)?.identity()?,
        };
        Ok((identity, known))
    }
}
