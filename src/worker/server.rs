//! The worker's side of the network: accepting, dialling, and passing requests to threads that may
//! block.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::connection::AnalystConnection;
use super::shared::{Phase, Shared};
use super::{Action, AuditEvent, metrics};
use crate::engine::Cancel;
use crate::net::{
    Call, CloseReason, Connection, ConnectionError, Dialler, Encoded, Endpoint, Failure,
    FailureKind, Hello, Incoming, Reply, Response, dial, flush_closes,
};

/// A draining worker lets a run go on while its requests come at least this often.
const DRAIN_PAUSE: Duration = Duration::from_secs(1);
/// After this long, a draining worker ends the runs that are left.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);
const REDIAL_PAUSE: Duration = Duration::from_millis(250);
/// The pause after an analyst has answered with a refusal, which will not change in a moment.
const REBUFFED_PAUSE: Duration = Duration::from_secs(2);
/// So many analysts can call through a relay at once without waiting for a new line.
#[cfg(feature = "relay")]
const WAITING_LINES: usize = 4;
const MAX_HANDSHAKES: usize = 256;
/// Idle buffers go back to the operating system once nobody has been connected for this many
/// seconds.
const SECONDS_BEFORE_TRIM: u32 = 3;

/// The ways in which a worker is reached.
pub(super) struct Ports {
    pub endpoint: Option<Endpoint>,
    pub join: Vec<String>,
    #[cfg_attr(not(feature = "relay"), expect(dead_code))]
    pub relays: Vec<String>,
    pub metrics: Option<TcpListener>,
}

/// Serves until the worker is told to stop.
pub(super) async fn serve(shared: Arc<Shared>, ports: Ports) {
    let mut chores = JoinSet::new();
    chores.spawn(keep_house(shared.clone()));
    if let Some(endpoint) = ports.endpoint.clone() {
        chores.spawn(accept(shared.clone(), endpoint));
    }
    for address in ports.join {
        chores.spawn(join(shared.clone(), address));
    }
    #[cfg(feature = "relay")]
    for url in ports.relays {
        for line in 0..WAITING_LINES {
            chores.spawn(wait_at_relay(shared.clone(), url.clone(), line == 0));
        }
    }
    if let Some(listener) = ports.metrics {
        let shared = shared.clone();
        chores.spawn(metrics::serve(listener, move || shared.metrics()));
    }

    shared.reached(Phase::Draining).await;
    let mut permits = shared.permits.subscribe();
    let drained = async {
        timeout(DRAIN_LIMIT, permits.wait_for(HashMap::is_empty))
            .await
            .is_ok()
    };
    tokio::select! {
        biased;
        () = shared.reached(Phase::Stopping) => {}
        _ = drained => sync_audit_log(&shared).await,
    }
    shared.advance(Phase::Stopping);
    ports
        .endpoint
        .inspect(|endpoint| endpoint.close(CloseReason::Stopping));
    flush_closes().await;
    chores.shutdown().await;
    shared.advance(Phase::Stopped);
}

async fn keep_house(shared: Arc<Shared>) {
    let mut idle_seconds = 0_u32;
    loop {
        sleep(Duration::from_secs(1)).await;
        sync_audit_log(&shared).await;
        idle_seconds = if shared.permits.borrow().is_empty() {
            idle_seconds.saturating_add(1)
        } else {
            0
        };
        if idle_seconds == SECONDS_BEFORE_TRIM {
            let shared = shared.clone();
            spawn_blocking(move || shared.engine.devices().trim());
        }
    }
}

async fn sync_audit_log(shared: &Arc<Shared>) {
    let shared = shared.clone();
    if let Ok(Err(cause)) = spawn_blocking(move || {
        shared.retry_audit_log();
        shared.audit_log.iter().try_for_each(|log| log.sync())
    })
    .await
    {
        tracing::error!(%cause, "the audit log cannot be flushed to the disk");
    }
}

async fn accept(shared: Arc<Shared>, endpoint: Endpoint) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Some(incoming) = endpoint.accept().await {
        // Under load, a forged address must not hold a place.
        let is_busy = handshakes.available_permits() < MAX_HANDSHAKES / 2;
        let incoming: Option<Incoming> = if is_busy {
            incoming.challenge()
        } else {
            Some(incoming)
        };
        let (Some(incoming), Ok(permit)) = (incoming, handshakes.clone().try_acquire_owned())
        else {
            continue;
        };
        let shared = shared.clone();
        tokio::spawn(async move {
            let (address, answered) = (incoming.address(), incoming.answer().await);
            drop(permit);
            match answered {
                Ok(connection) => drop(attend(&shared, connection).await),
                Err(cause) => tracing::debug!(%address, %cause, "a handshake failed"),
            }
        });
    }
}

/// Dials an analyst again and again, and logs each change in what happens.
async fn join(shared: Arc<Shared>, address: String) {
    let mut last_complaint = String::new();
    while *shared.phase.borrow() == Phase::Serving {
        let outcome = match dial(
            &address,
            &shared.identity,
            Dialler::Worker,
            shared.doorkeeper(),
        )
        .await
        {
            Ok(connection) => attend(&shared, connection).await,
            Err(cause) => Err(cause),
        };
        let complaint = outcome
            .as_ref()
            .err()
            .map(ToString::to_string)
            .unwrap_or_default();
        if complaint != last_complaint && outcome.is_err() {
            tracing::warn!("cannot join the analyst at {address}: {complaint}; retrying");
        }
        last_complaint = complaint;
        let is_rebuffed = outcome.is_err_and(|cause| !matches!(cause, ConnectionError::NoAnswer));
        sleep(if is_rebuffed {
            REBUFFED_PAUSE
        } else {
            REDIAL_PAUSE
        })
        .await;
    }
}

/// Keeps one line waiting at a relay. The line that `reports` logs each change in what happens.
#[cfg(feature = "relay")]
async fn wait_at_relay(shared: Arc<Shared>, url: String, reports: bool) {
    let mut last_complaint = Some(String::new());
    while *shared.phase.borrow() == Phase::Serving {
        let called = async {
            let line = crate::net::relay::Waiting::at(&url, &shared.identity).await?;
            if last_complaint.take().is_some() && reports {
                tracing::info!("waiting for analysts at the relay {url}");
            }
            line.ring(shared.doorkeeper()).await
        };
        match called.await {
            Ok(handshake) => {
                let shared = shared.clone();
                tokio::spawn(async move { attend(&shared, handshake.await?).await });
            }
            Err(cause) => {
                if last_complaint.replace(cause.to_string()) != last_complaint && reports {
                    tracing::warn!("{url}: {cause}; retrying");
                }
                sleep(REBUFFED_PAUSE).await;
            }
        }
    }
}

/// Serves one connection to its end. It is an error if that comes before any request could.
async fn attend(shared: &Arc<Shared>, connection: Connection) -> Result<(), ConnectionError> {
    let (analyst, address) = (connection.peer(), connection.address());
    let client = match welcome(shared, &connection).await {
        Ok(client) => Arc::new(client),
        Err(cause) => {
            match cause {
                ConnectionError::Closed(CloseReason::Full) => {
                    connection.close_as_full(shared.limit_reached(analyst))
                }
                ConnectionError::Closed(why) => connection.close(why),
                _ => {}
            }
            tracing::info!(%analyst, %address, %cause, "not connected");
            return Err(cause);
        }
    };
    tracing::info!(%analyst, %address, "connected");
    let why = tokio::select! {
        biased;
        () = shared.reached(Phase::Stopping) => CloseReason::Stopping,
        () = revoked(shared, &client) => CloseReason::Revoked,
        why = answer_calls(shared, &connection, &client) => why,
    };
    connection.close(why);
    tracing::info!(%analyst, %address, ?why, "disconnected");
    Ok(())
}

async fn welcome(
    shared: &Arc<Shared>,
    connection: &Connection,
) -> Result<AnalystConnection, ConnectionError> {
    if *shared.phase.borrow() != Phase::Serving {
        return Err(ConnectionError::Closed(CloseReason::Stopping));
    }
    let permit = shared.permit(connection.peer());
    if permit.is_some() {
        connection.await_greeting(Hello::ours()).await?;
    }
    let event = AuditEvent::new(
        connection.peer(),
        Some(connection.address()),
        Action::Connect,
    );
    let event = if permit.is_some() {
        event
    } else {
        event.refused("the limit on connections")
    };
    let auditor = shared.clone();
    let is_audited = matches!(
        spawn_blocking(move || auditor.audit(&[event])).await,
        Ok(Ok(()))
    );
    let permit = permit.ok_or(CloseReason::Full).and_then(|permit| {
        if is_audited {
            Ok(permit)
        } else {
            Err(CloseReason::Unaudited)
        }
    });
    shared.count(|counts| {
        *if permit.is_ok() {
            &mut counts.accepted_connections
        } else {
            &mut counts.refused_connections
        } += 1;
    });
    Ok(AnalystConnection::new(
        permit.map_err(ConnectionError::Closed)?,
        connection.address(),
    ))
}

async fn revoked(shared: &Shared, client: &AnalystConnection) {
    let mut admission = shared.admission.subscribe();
    while client.is_still_granted() {
        admission.changed().await.ok();
    }
}

/// Takes one request at a time, in the order that they were made.
async fn answer_calls(
    shared: &Shared,
    connection: &Connection,
    client: &Arc<AnalystConnection>,
) -> CloseReason {
    let mut last: Option<Call> = None;
    loop {
        let drained = async {
            shared.reached(Phase::Draining).await;
            if let Some(call) = &last {
                call.settled().await;
            }
            sleep(DRAIN_PAUSE).await;
        };
        let mut call = tokio::select! {
            biased;
            call = connection.next_call() => match call {
                Ok(call) => call,
                Err(_) => return CloseReason::Done,
            },
            () = drained => return CloseReason::Stopping,
        };
        let started = std::time::Instant::now();
        let outcome = answer(shared, &mut call, client).await;
        if !client.is_still_granted() {
            return CloseReason::Revoked;
        }
        shared.count(|counts| {
            counts.requests += 1;
            counts.request_seconds.add(started.elapsed());
            counts.failed_requests += u64::from(outcome.is_err());
        });
        let response = Encoded::response(&Response {
            outcome,
            usage: client.usage(),
        });
        let sent = call.send(response).await.unwrap_or(0);
        shared.count(|counts| counts.sent_bytes += sent);
        last = Some(call);
    }
}

async fn answer(
    shared: &Shared,
    call: &mut Call,
    client: &Arc<AnalystConnection>,
) -> Result<Reply, Failure> {
    let request = client
        .receive(&mut call.message(shared.engine.pool()))
        .await;
    let request = request.inspect_err(|_| call.stop_receiving())?;
    let cancel = CancelOnDrop(Cancel::default());
    let (client, token) = (client.clone(), cancel.0.clone());
    let mut job = spawn_blocking(move || client.answer(request, &token));
    let finished = tokio::select! {
        biased;
        finished = &mut job => finished,
        () = call.settled() => {
            drop(cancel);
            job.await
        }
    };
    // What a panic says could quote a cell, so it stays in the site's own log.
    finished.unwrap_or_else(|cause| {
        tracing::error!(%cause, "a request failed");
        Err(Failure::new(
            FailureKind::Internal,
            "the worker hit an internal error, which its log describes",
        ))
    })
}

/// Stops a job when its connection's task ends.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
