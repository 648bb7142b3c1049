//! A worker inside the Python process.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use fedmat::net::PeerId;
use fedmat::policy::{Budgets, Epsilon, Thresholds};
use fedmat::worker::{AuditLog, Grant, Limits, StartError, WorkerBuilder};
use fedmat::{ErrorKind, Worker};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::failure::Failure;
use crate::fork::Owner;
use crate::hooks::{self, Hooks};
use crate::session::{Device, Key, device};
use crate::settings::{Parsed, Plain, plain};
use crate::table::Given;

#[pyclass(frozen, module = "fedmat._native")]
pub struct Serving {
    /// `None` once it is closed.
    worker: Mutex<Option<Worker>>,
    owner: Owner,
}

impl Serving {
    fn with<T>(&self, work: impl FnOnce(&Worker) -> T) -> Result<T, Failure> {
        self.worker
            .lock()
            .as_ref()
            .map(work)
            .ok_or_else(|| Failure::argument("the worker is closed"))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let mut stop = || self.owner.release(self.worker.get_mut().take());
        // While Python exits, there is nothing to attach to.
        Python::try_attach(|py| py.detach(&mut stop)).unwrap_or_else(stop);
    }
}

fn not_started(cause: StartError) -> Failure {
    let kind = match cause {
        StartError::Folder(_) | StartError::Audit(..) => ErrorKind::Data,
        StartError::Listen(..) | StartError::Network(_) => ErrorKind::Connection,
        _ => ErrorKind::Value,
    };
    Failure::new(kind, cause)
}

/// The budgets of the worker, of datasets and of analysts.
type BudgetSettings = (
    Option<Epsilon>,
    BTreeMap<String, Epsilon>,
    BTreeMap<PeerId, Epsilon>,
);

/// Gives the worker, its id and its address.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn start_worker(
    py: Python,
    datasets: Vec<(String, Given)>,
    folders: (Option<PathBuf>, Option<PathBuf>),
    grants: Plain<Vec<Grant>>,
    identity: Option<&Key>,
    listen: Option<Parsed<SocketAddr>>,
    dialled: (Vec<String>, Vec<String>),
    kernels: Device,
    threads: Option<NonZeroUsize>,
    audit_log: Option<PathBuf>,
    limits: Plain<Limits>,
    thresholds: Plain<Thresholds>,
    budgets: Plain<BudgetSettings>,
    ledger: Option<PathBuf>,
    hooks: Hooks,
) -> PyResult<(Serving, String, Option<String>)> {
    let (budget, of_datasets, of_analysts) = budgets.0;
    let mut builder = hooks::attach(Worker::builder(), hooks)
        .budgets(Budgets::from_settings(budget, &of_datasets, &of_analysts))
        .device(device(kernels))
        .limits(limits.0)
        .thresholds(thresholds.0);
    builder = datasets
        .into_iter()
        .fold(builder, |builder, (name, table)| {
            builder.dataset(name, table.0)
        });
    builder = folders.0.into_iter().fold(builder, WorkerBuilder::data);
    builder = folders.1.into_iter().fold(builder, WorkerBuilder::output);
    builder = grants.0.into_iter().fold(builder, WorkerBuilder::grant);
    builder = identity
        .map(|key| key.0.clone())
        .into_iter()
        .fold(builder, WorkerBuilder::identity);
    builder = listen
        .into_iter()
        .fold(builder, |builder, address| builder.listen(address.0));
    builder = ledger.into_iter().fold(builder, WorkerBuilder::ledger);
    builder = dialled.0.into_iter().fold(builder, WorkerBuilder::join);
    builder = dialled.1.into_iter().fold(builder, WorkerBuilder::relay);
    builder = threads.into_iter().fold(builder, WorkerBuilder::threads);
    builder = audit_log
        .map(AuditLog::new)
        .into_iter()
        .fold(builder, WorkerBuilder::audit_log);
    let worker = py.detach(|| builder.start()).map_err(not_started)?;
    let (id, address) = (
        worker.id().to_string(),
        worker.address().map(|address| address.to_string()),
    );
    Ok((
        Serving {
            worker: Mutex::new(Some(worker)),
            owner: Owner::current(),
        },
        id,
        address,
    ))
}

/// With `drain`, runs in progress may finish first.
#[pyfunction]
pub fn close_worker(py: Python, serving: &Serving, drain: bool) -> PyResult<()> {
    let worker = serving.worker.lock().take();
    match worker {
        Some(worker) if drain && serving.owner.is_current() => py.detach(|| worker.shutdown()),
        worker => py.detach(|| serving.owner.release(worker)),
    }
    Ok(())
}

#[pyfunction]
pub fn set_dataset(serving: &Serving, name: String, table: Option<Given>) -> PyResult<()> {
    Ok(serving.with(|worker| match table {
        Some(table) => worker.set_dataset(name, table.0),
        None => worker.remove_dataset(&name),
    })?)
}

#[pyfunction]
pub fn set_grants(serving: &Serving, grants: Plain<Vec<Grant>>) -> PyResult<()> {
    Ok(serving.with(|worker| worker.set_grants(grants.0.into_iter().collect()))?)
}

#[pyfunction]
pub fn metrics<'py>(py: Python<'py>, serving: &Serving) -> PyResult<Bound<'py, PyAny>> {
    plain(py, &serving.with(Worker::metrics)?)
}
