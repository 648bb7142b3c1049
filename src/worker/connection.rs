//! One analyst's connection: the values that it holds, and what each request does.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use super::catalog::{conform, on_host};
use super::shared::{ConnectionPermit, Shared};
use super::{Access, Action, AuditEvent, Dataset, DatasetError};
use crate::engine::{Cancel, Stopwatch};
use crate::io::Table;
use crate::matrix::OutOfMemory;
use crate::net::{
    Failure, FailureKind, Fragment, Input, Listed, Open, Opened, Reply, Request, RequestHead, Save,
    Usage, ValueId,
};
use crate::ops::{ComputeError, ProgramError, Slot};
use crate::policy::private::LedgerError;
use crate::policy::{Gate, GateError, Held, Label, Level, Outcome, Release, Rho};

/// The access to each dataset that some values were computed under.
type Reliance = BTreeMap<String, Access>;

/// What is stored beside a saved result, so that it stays under the grants of its sources.
#[derive(Serialize, Deserialize)]
struct Provenance {
    label: Label,
    reliance: Reliance,
}

fn strictest(reliance: &Reliance) -> Level {
    reliance
        .values()
        .map(|access| access.level)
        .min()
        .unwrap_or(Level::Rows)
}

pub(super) struct AnalystConnection {
    address: SocketAddr,
    values: Mutex<HashMap<ValueId, Held>>,
    reliance: Mutex<Reliance>,
    usage: Mutex<Usage>,
    /// Last, so that the values are freed by the time that the connection no longer counts.
    permit: ConnectionPermit,
}

impl AnalystConnection {
    pub fn new(permit: ConnectionPermit, address: SocketAddr) -> Self {
        let usage = Usage {
            device: permit.shared.engine.devices().name(),
            ..Usage::default()
        };
        Self {
            address,
            values: Mutex::default(),
            reliance: Mutex::default(),
            usage: Mutex::new(usage),
            permit,
        }
    }

    fn shared(&self) -> &Shared {
        &self.permit.shared
    }

    pub fn usage(&self) -> Usage {
        self.usage.lock().clone()
    }

    /// Whether the analyst still has all the access that this connection has used.
    pub fn is_still_granted(&self) -> bool {
        self.shared().admission().admits(self.permit.analyst)
            && self.is_granted(&self.reliance.lock())
    }

    fn is_granted(&self, reliance: &Reliance) -> bool {
        reliance
            .iter()
            .all(|(dataset, earlier)| self.access(dataset).is_some_and(|now| now.covers(earlier)))
    }

    fn access(&self, dataset: &str) -> Option<Access> {
        self.shared()
            .admission()
            .access(self.permit.analyst, dataset)
    }

    /// Reads a request. Its frees apply before its uploads arrive, or a full worker could never be
    /// emptied.
    pub async fn receive(&self, stream: &mut (impl AsyncRead + Unpin)) -> Result<Request, Failure> {
        let shared = self.shared();
        let head = RequestHead::read(stream, shared.engine.pool())
            .await
            .map_err(|cause| self.noted(cause.into()))?;
        head.frees()
            .iter()
            .for_each(|id| drop(self.values.lock().remove(id)));
        let (size, limit) = (head.size(), shared.limits.message.bytes());
        if size <= limit && shared.engine.pool().check(size).is_err() {
            shared.make_room();
        }
        let request = head
            .finish(stream, shared.engine.pool(), limit)
            .await
            .map_err(|cause| self.noted(cause.into()))?;
        shared.count(|metrics| metrics.received_bytes += size as u64);
        Ok(request)
    }

    /// Carries out a request that was [received](Self::receive). This blocks.
    pub fn answer(&self, request: Request, cancel: &Cancel) -> Result<Reply, Failure> {
        let _running = Running::start(self.shared());
        let is_timed = match &request {
            Request::Run(fragment) => fragment.is_timed,
            other => matches!(other, Request::Open(_)),
        };
        let stopwatch = is_timed.then(Stopwatch::start);
        let outcome = match request {
            Request::Open(opens) => self.open_all(&opens, cancel).map(Reply::Opened),
            Request::Run(fragment) => self.run(fragment, stopwatch.as_ref(), cancel),
            Request::List => self.list().map(Reply::Listed),
        };
        let may_tell = || outcome.is_ok() && strictest(&self.reliance.lock()) != Level::Private;
        let timing = stopwatch.filter(|_| may_tell()).map(Stopwatch::stop);
        self.usage.lock().timing = timing;
        outcome.map_err(|failure| self.noted(failure))
    }

    /// Records a failure if a limit caused it, so that the owner learns which limits are too tight.
    fn noted(&self, mut failure: Failure) -> Failure {
        if failure.kind == FailureKind::Limit {
            self.record_refusal(self.event(Action::Request, Vec::new()), &failure);
            if failure.message.contains(OutOfMemory::TEXT)
                && self.shared().has_private_data.load(Ordering::Relaxed)
            {
                // The bytes in use include those of the data's text.
                failure.message = format!(
                    "{}: the request does not fit in what this site has left",
                    OutOfMemory::TEXT
                );
            }
        }
        failure
    }

    fn event(&self, action: Action, datasets: Vec<String>) -> AuditEvent {
        AuditEvent {
            datasets,
            ..AuditEvent::new(self.permit.analyst, Some(self.address), action)
        }
    }

    /// A refusal stands even if it cannot be recorded.
    fn record_refusal(&self, event: AuditEvent, reason: impl ToString) {
        self.shared().count(|metrics| metrics.refusals += 1);
        self.shared().audit(&[event.refused(reason)]).ok();
    }

    fn list(&self) -> Result<Vec<Listed>, Failure> {
        let granted = |path: String| {
            Some(Listed {
                level: self.access(&path)?.level,
                path,
            })
        };
        self.shared()
            .audit(&[self.event(Action::List, Vec::new())])?;
        Ok(self
            .shared()
            .catalog
            .names()
            .into_iter()
            .filter_map(granted)
            .collect())
    }

    fn open_all(&self, opens: &[Open], cancel: &Cancel) -> Result<Vec<Opened>, Failure> {
        let shared = self.shared();
        shared
            .limits
            .check_values(self.values.lock().len() + opens.len())?;
        let (mut values, mut replies, mut events) = (Vec::new(), Vec::new(), Vec::new());
        for (position, open) in opens.iter().enumerate() {
            cancel.check().map_err(ProgramError::from)?;
            let (dataset, Provenance { label, reliance }) =
                self.open(open).map_err(|failure| failure.at(position))?;
            let (level, sources) = (
                strictest(&reliance),
                Vec::from_iter(reliance.keys().cloned()),
            );
            let (schema, budget) = (
                dataset.schema(level),
                (level != Level::Rows)
                    .then(|| self.budget_left(&sources))
                    .flatten(),
            );
            let own = shared
                .catalog
                .name(&open.path)
                .ok()
                .and_then(|name| reliance.get_key_value(&name));
            let levels =
                own.map(|(name, access)| shared.catalog.listed_levels(name, &schema, access));
            let event = self.event(Action::Open, sources);
            events.push(AuditEvent {
                shape: Some(dataset.value.shape()),
                ..event
            });
            replies.push(Opened {
                schema,
                level,
                budget,
                levels: levels.unwrap_or_default(),
                thresholds: shared.thresholds,
                fingerprint: shared
                    .identity
                    .derive("fingerprint", dataset.version.as_bytes()),
                operations: shared.engine.signatures().cloned().collect(),
            });
            self.rely_on(reliance);
            values.push((open.id, Held::new(dataset.value, label)));
        }
        shared.audit(&events)?;
        self.values.lock().extend(values);
        Ok(replies)
    }

    fn budget_left(&self, datasets: &[String]) -> Option<Rho> {
        self.shared()
            .ledger
            .left(&self.permit.analyst.to_string(), datasets)
            .ok()
    }

    /// Keeps the widest access that each dataset was opened with, since values from then may still
    /// be held.
    fn rely_on(&self, more: Reliance) {
        let mut reliance = self.reliance.lock();
        for (dataset, access) in more {
            let widest = reliance.entry(dataset).or_insert_with(|| access.clone());
            widest.level = widest.level.max(access.level);
            widest
                .hidden
                .retain(|column| access.hidden.contains(column));
        }
    }

    fn open(&self, open: &Open) -> Result<(Dataset, Provenance), Failure> {
        let Shared {
            catalog, engine, ..
        } = self.shared();
        let absent = || DatasetError::NotFound(open.path.clone());
        let name = match catalog.name(&open.path) {
            Err(DatasetError::NotFound(_)) => None,
            Err(outside) => {
                self.record_refusal(
                    self.event(Action::Request, Vec::new()),
                    "a path outside the data folder",
                );
                return Err(outside.into());
            }
            Ok(name) => Some(name),
        };
        if let Some((access, name)) = name
            .as_ref()
            .and_then(|name| Some((self.access(name)?, name)))
            // A host's own admission may know only of the parts.
            .filter(|(access, name)| {
                catalog
                    .paths(name)
                    .iter()
                    .all(|path| self.access(path).is_some_and(|own| own.covers(access)))
            })
        {
            self.shared()
                .has_private_data
                .fetch_or(access.level == Level::Private, Ordering::Relaxed);
            let loaded = catalog
                .load(name, &open.options, &access, engine)
                .inspect_err(|failure| {
                    if failure.kind == FailureKind::Refused {
                        self.record_refusal(self.event(Action::Open, vec![name.clone()]), failure);
                    }
                })?;
            let shape = loaded.value.shape();
            let label = Label::dataset(name, shape, loaded.names.as_deref())
                .of_version((&loaded.version, shape.rows));
            return Ok((
                loaded,
                Provenance {
                    label,
                    reliance: Reliance::from([(name.clone(), access)]),
                },
            ));
        }
        let analyst = self.permit.analyst.to_string();
        let saved = catalog
            .files()
            .map(|files| files.load_saved::<Provenance>(&analyst, &open.path))
            .transpose()?;
        match (saved.flatten(), name) {
            (Some((saved, provenance)), _) if self.is_granted(&provenance.reliance) => {
                let saved = conform(
                    saved.into(),
                    &open.options,
                    strictest(&provenance.reliance),
                    engine,
                )?;
                return Ok((saved, provenance));
            }
            (Some((_, Provenance { reliance, .. })), _) => {
                self.record_refusal(
                    self.event(Action::Open, reliance.into_keys().collect()),
                    "the grant has narrowed",
                );
            }
            (None, Some(name)) => {
                self.record_refusal(self.event(Action::Open, vec![name]), "no grant covers it")
            }
            (None, None) => {}
        }
        Err(absent().into())
    }

    fn run(
        &self,
        fragment: Fragment,
        stopwatch: Option<&Stopwatch>,
        cancel: &Cancel,
    ) -> Result<Reply, Failure> {
        let shared = self.shared();
        let mut values = self.values.lock();
        let Fragment {
            free: _,
            is_timed: _,
            inputs,
            program,
            keep,
            fetch,
            save,
        } = fragment;
        shared
            .limits
            .check_program(&program, keep.len() + fetch.len() + save.len())?;
        shared.limits.check_values(values.len() + keep.len())?;
        let unknown = || {
            Failure::new(
                FailureKind::Malformed,
                "the fragment reads a value that the site does not hold",
            )
        };
        let held = inputs.into_iter().map(|input| match input {
            Input::Held(id) => values.get(&id).cloned().ok_or_else(unknown),
            Input::Upload(block) => Ok(Held::upload(block)),
        });
        let inputs: Vec<Held> = held.collect::<Result<_, _>>()?;
        let staying: Vec<Slot> = keep
            .iter()
            .map(|&(slot, _)| slot)
            .chain(save.iter().map(|&(slot, _)| slot))
            .collect();

        let level_of = |dataset: &str| self.reliance.lock().get(dataset).map(|access| access.level);

        let gate = Gate {
            level_of: &level_of,
            thresholds: shared.thresholds,
            key_seed: &|seed| shared.key_seed(seed),
            stopwatch,
        };
        let attempt = |inputs| {
            self.counting(|| gate.run(&shared.engine, &program, inputs, &staying, &fetch, cancel))
        };
        let outcome = match attempt(inputs.clone()) {
            Err(GateError::Failed(ProgramError {
                cause: ComputeError::Memory(_) | ComputeError::CannotStream(_),
                ..
            })) if shared.make_room() => attempt(inputs),
            outcome => outcome,
        };
        let Outcome { mut kept, released } = outcome.map_err(|error| self.explain(error))?;

        if !self.is_still_granted() {
            return Err(Failure::new(
                FailureKind::Refused,
                "the grant has been withdrawn",
            ));
        }
        for ((slot, place), result) in save.into_iter().zip(kept.split_off(keep.len())) {
            self.save(place, result)
                .map_err(|failure| failure.at(slot))?;
        }
        self.charge(&released)?;
        let describe = |release: &Release| AuditEvent {
            rho: release.charge.as_ref().map(|(cost, _)| cost.value()),
            computed: Some(release.computed.clone()),
            shape: Some(release.block.shape()),
            ..self.event(Action::Release, release.datasets.clone())
        };
        shared.audit(&released.iter().map(describe).collect::<Vec<_>>())?;
        shared.count(|metrics| metrics.releases += released.len() as u64);
        values.extend(keep.into_iter().map(|(_, id)| id).zip(kept));
        Ok(Reply::Ran(
            released.into_iter().map(|release| release.block).collect(),
        ))
    }

    /// Pays for the noisy values among `released`.
    fn charge(&self, released: &[Release]) -> Result<(), Failure> {
        let charges = released
            .iter()
            .filter_map(|release| release.charge.as_ref());
        let charges = Vec::from_iter(charges.map(|(cost, datasets)| (*cost, &datasets[..])));
        let Some(&(_, datasets)) = charges.first() else {
            return Ok(());
        };
        let charged = self
            .shared()
            .ledger
            .charge(&self.permit.analyst.to_string(), &charges);
        charged.map_err(|cause| {
            self.record_refusal(self.event(Action::Release, datasets.to_vec()), &cause);
            if let LedgerError::Exhausted { .. } = cause {
                return Failure::new(FailureKind::Refused, cause);
            }
            tracing::error!(%cause, "a noisy value is not released");
            Failure::new(FailureKind::Refused, "the site cannot use its privacy ledger, so it releases nothing: tell the site's owner")
        })
    }

    /// Adds the kernels that `work` runs to this connection's usage.
    fn counting<T>(&self, work: impl FnOnce() -> T) -> T {
        let devices = self.shared().engine.devices();
        let (before, result, after) = (devices.thread_counts(), work(), devices.thread_counts());
        let mut usage = self.usage.lock();
        usage.cpu_kernels += after.cpu - before.cpu;
        usage.gpu_kernels += after.gpu - before.gpu;
        usage.device = devices.name();
        result
    }

    fn explain(&self, error: GateError) -> Failure {
        match error {
            GateError::Failed(cause) => cause.into(),
            GateError::Refused(refusal) => {
                let event = self.event(Action::Release, refusal.datasets.clone());
                self.record_refusal(
                    AuditEvent {
                        computed: Some(refusal.computed.clone()),
                        ..event
                    },
                    &refusal.reason,
                );
                let left = (refusal.level == Level::Private)
                    .then(|| self.budget_left(&refusal.datasets))
                    .flatten();
                let left =
                    left.map(|left| format!(". Nothing was spent, and the budget has {left} left"));
                Failure::new(
                    FailureKind::Refused,
                    format!("{refusal}{}", left.unwrap_or_default()),
                )
                .at(refusal.slot)
            }
        }
    }

    fn save(
        &self,
        Save { path, names }: Save,
        Held { value, label, .. }: Held,
    ) -> Result<(), Failure> {
        let shared = self.shared();
        let files = shared
            .catalog
            .files()
            .filter(|files| files.has_output())
            .ok_or(DatasetError::NoOutput)?;
        if names
            .as_ref()
            .is_some_and(|names| names.len() != value.shape().cols)
        {
            return Err(Failure::new(
                FailureKind::Malformed,
                "a saved result needs one name for each column",
            ));
        }
        if shared
            .catalog
            .name(&path)
            .is_ok_and(|name| self.access(&name).is_some())
        {
            let message =
                format!("{path:?} is one of the site's own datasets: save under another name");
            return Err(Failure::new(FailureKind::Dataset, message));
        }
        let mut reliance = self.reliance.lock().clone();
        reliance.retain(|dataset, _| label.datasets().any(|source| source == dataset));
        // A file keeps only the labels that some record has, so its kinds would tell of the records.
        if strictest(&reliance) == Level::Private && value.empty_frame().is_some() {
            return Err(Failure::new(
                FailureKind::Refused,
                "at release level `private` a site saves matrices, and no frames",
            ));
        }
        let event = self.event(Action::Save, reliance.keys().cloned().collect());
        let table = Table {
            block: on_host(&value, &shared.engine)?,
            names,
        };
        shared.audit(&[AuditEvent {
            shape: Some(value.shape()),
            computed: Some(path.clone()),
            ..event
        }])?;
        Ok(files.save(
            &self.permit.analyst.to_string(),
            &path,
            &table,
            &Provenance { label, reliance },
        )?)
    }
}

/// Counts a request as running until it ends, by a panic too.
struct Running<'a>(&'a Shared);

impl<'a> Running<'a> {
    fn start(shared: &'a Shared) -> Self {
        shared.count(|metrics| metrics.running_requests += 1);
        Self(shared)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.count(|metrics| metrics.running_requests -= 1);
    }
}
