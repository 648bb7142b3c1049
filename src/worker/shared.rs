//! What all of one worker's connections share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::catalog::Catalog;
use super::{Action, Admission, AuditEvent, AuditLog, Limits, Metrics};
use crate::engine::Engine;
use crate::net::{Admit, Failure, FailureKind, Identity, PeerId};
use crate::policy::Thresholds;
use crate::policy::private::Ledger;

/// Anyone who can reach the port can make up keys, so only this many a minute reach the audit log.
const STRANGERS_A_MINUTE: u32 = 60;

pub(super) type AuditHook = Box<dyn Fn(&AuditEvent) -> std::io::Result<()> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// No new connections, while those that are busy finish.
    Draining,
    Stopping,
    Stopped,
}

pub(super) struct Shared {
    pub identity: Identity,
    pub engine: Engine,
    pub catalog: Catalog,
    pub limits: Limits,
    pub thresholds: Thresholds,
    pub ledger: Ledger,
    pub has_public_draws: bool,
    /// Whether any data has been opened at `private`.
    pub has_private_data: AtomicBool,
    pub audit_log: Option<AuditLog>,
    pub audit_hook: Option<AuditHook>,
    pub admission: watch::Sender<Arc<dyn Admission>>,
    pub phase: watch::Sender<Phase>,
    /// How many connections each analyst has.
    pub permits: watch::Sender<HashMap<PeerId, usize>>,
    pub tally: Mutex<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub metrics: Metrics,
    /// What failed at the last attempt to record an event.
    audit_failure: Option<AuditFailure>,
    /// When the present minute began, and the unknown keys in it.
    strangers: Option<(Instant, u32)>,
}

#[derive(Clone, Copy, PartialEq)]
enum AuditFailure {
    Log,
    Hook,
}

/// A place within the limits on connections. It is held until the connection's last job has ended.
pub(super) struct ConnectionPermit {
    pub shared: Arc<Shared>,
    pub analyst: PeerId,
}

impl Shared {
    pub fn admission(&self) -> Arc<dyn Admission> {
        self.admission.borrow().clone()
    }

    pub fn count(&self, update: impl FnOnce(&mut Metrics)) {
        update(&mut self.tally.lock().metrics);
    }

    pub fn metrics(&self) -> Metrics {
        let kernels = self.engine.devices().kernel_counts();
        let connections = self.permits.borrow().values().sum::<usize>() as u64;
        #[cfg(feature = "gpu")]
        let gpu_memory_bytes = self.engine.devices().gpu_bytes_in_use();
        let budgets = self.ledger.balances().unwrap_or_default();
        let tally = self.tally.lock();
        Metrics {
            budgets,
            healthy: *self.phase.borrow() == Phase::Serving && tally.audit_failure.is_none(),
            connections,
            memory_bytes: self.engine.pool().in_use() as u64,
            #[cfg(feature = "gpu")]
            gpu_memory_bytes,
            cpu_kernels: kernels.cpu,
            gpu_kernels: kernels.gpu,
            ..tally.metrics.clone()
        }
    }

    /// Turns an analyst's seed into one that follows from the site's key, so that a restarted worker
    /// makes the same draws.
    pub fn key_seed(&self, seed: u64) -> u64 {
        if self.has_public_draws {
            return seed;
        }
        let secret = self.identity.derive("folds", &seed.to_le_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| secret[index]))
    }

    /// Forgets the files that no analyst has open, and says whether that freed any memory.
    pub fn make_room(&self) -> bool {
        let before = self.engine.pool().in_use();
        self.catalog.files().inspect(|files| files.evict());
        // An adapter that shares the host's memory keeps idle buffers in it.
        self.engine.devices().trim();
        self.engine.pool().in_use() < before
    }

    pub fn advance(&self, to: Phase) {
        self.phase.send_modify(|phase| *phase = to.max(*phase));
    }

    pub async fn reached(&self, phase: Phase) {
        self.phase
            .subscribe()
            .wait_for(|now| *now >= phase)
            .await
            .ok();
    }

    /// Records events. Whatever they allow must not happen unless this succeeds.
    pub fn audit(&self, events: &[AuditEvent]) -> Result<(), Failure> {
        if events.is_empty() {
            return Ok(());
        }
        let written = self.audit_log.iter().try_for_each(|log| log.append(events));
        let failure = if written.is_ok() {
            AuditFailure::Hook
        } else {
            AuditFailure::Log
        };
        let written = written.and_then(|()| {
            self.audit_hook
                .iter()
                .try_for_each(|hook| events.iter().try_for_each(hook))
        });
        let failed_before = std::mem::replace(
            &mut self.tally.lock().audit_failure,
            written.is_err().then_some(failure),
        )
        .is_some();
        written.map_err(|cause| {
            if !failed_before {
                tracing::error!(%cause, "the audit log cannot be written, so nothing is released");
            }
            Failure::new(
                FailureKind::Internal,
                "the site cannot write its audit log, so it releases nothing",
            )
        })
    }

    /// Lets the worker count as healthy once its log can be written again, since nobody may be sent
    /// to it until then.
    pub fn retry_audit_log(&self) {
        let has_failed = self.tally.lock().audit_failure == Some(AuditFailure::Log);
        if has_failed && self.audit_log.iter().all(|log| log.recover().is_ok()) {
            self.tally
                .lock()
                .audit_failure
                .take_if(|failure| *failure == AuditFailure::Log);
        }
    }

    /// The limit on connections that keeps one more of `analyst` out.
    pub fn limit_reached(&self, analyst: PeerId) -> usize {
        let own = self.permits.borrow().get(&analyst).copied().unwrap_or(0);
        if own >= self.limits.connections_per_analyst {
            self.limits.connections_per_analyst
        } else {
            self.limits.connections
        }
    }

    /// The handshake's check of an analyst's key.
    pub fn doorkeeper(self: &Arc<Self>) -> Admit {
        let shared = self.clone();
        Arc::new(move |analyst| {
            let admitted = shared.admission().admits(analyst);
            if !admitted && shared.note_stranger() {
                tracing::warn!(%analyst, "turned away a key that has no grant");
                shared
                    .audit(&[AuditEvent::new(analyst, None, Action::Connect)
                        .refused("the key has no grant")])
                    .ok();
            }
            admitted
        })
    }

    /// Counts an unknown key, and says whether to log it.
    fn note_stranger(&self) -> bool {
        let mut tally = self.tally.lock();
        tally.metrics.refused_connections += 1;
        tally
            .strangers
            .take_if(|(since, _)| since.elapsed() > Duration::from_secs(60));
        let (_, seen) = tally.strangers.get_or_insert((Instant::now(), 0));
        *seen = seen.saturating_add(1);
        *seen <= STRANGERS_A_MINUTE
    }

    pub fn permit(self: &Arc<Self>, analyst: PeerId) -> Option<ConnectionPermit> {
        let found = self.permits.send_if_modified(|permits| {
            let has_room = permits.values().sum::<usize>() < self.limits.connections
                && permits.get(&analyst).copied().unwrap_or(0)
                    < self.limits.connections_per_analyst;
            if has_room {
                *permits.entry(analyst).or_default() += 1;
            }
            has_room
        });
        found.then(|| ConnectionPermit {
            shared: self.clone(),
            analyst,
        })
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.shared.permits.send_modify(|permits| {
            permits.entry(self.analyst).and_modify(|taken| *taken -= 1);
            permits.retain(|_, taken| *taken > 0);
        });
    }
}
