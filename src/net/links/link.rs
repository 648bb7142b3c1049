//! The analyst's dealings with one site: connecting, checking its replies, and recovering from its
//! loss.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::dial_in::DialInListener;
use super::journal::Journal;
use super::{LinkError, SiteStats};
use crate::engine::Timing;
use crate::matrix::{Pool, Shape};
use crate::net::wire::WireError;
use crate::net::{
    CloseReason, Connection, ConnectionError, Dialler, Encoded, Failure, FailureKind, Hello,
    Identity, Input, Reply, Request, Site, Usage, ValueId, dial, read_response,
};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
const MAX_SITE_TEXT_LEN: usize = 4000;

/// What all links of one analyst share.
pub(super) struct Context {
    pub identity: Identity,
    pub pool: Pool,
    pub retry_for: Duration,
    pub listener: Option<DialInListener>,
}

/// Every `await` here may be abandoned, so the state is sound at each of them.
pub(super) struct Link {
    site: Site,
    /// Set once the worker holds everything in `held`.
    connection: Option<Connection>,
    held: HashMap<ValueId, Shape>,
    /// Values that a failed round trip may have left at the worker. The next fragment frees them.
    strays: HashSet<ValueId>,
    journal: Journal,
    /// What the present connection has reported, which is already part of `stats`.
    reported: Usage,
    pub stats: SiteStats,
    pub last_call: LastCall,
}

/// A request and its reply, as a profile sees them.
#[derive(Default)]
pub(crate) struct LastCall {
    pub bytes: u64,
    /// As the site tells it, so it may be nonsense.
    pub timing: Option<Timing>,
}

/// A checked reply that takes effect only if the whole round trip succeeds.
pub(super) struct Answer {
    request: Request,
    reply: Reply,
    defined: Vec<Shape>,
}

impl Link {
    pub fn new(site: Site) -> Self {
        Self {
            stats: SiteStats {
                name: site.name().to_owned(),
                ..SiteStats::default()
            },
            site,
            connection: None,
            held: HashMap::new(),
            strays: HashSet::new(),
            journal: Journal::default(),
            reported: Usage::default(),
            last_call: LastCall::default(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn close(&mut self) {
        self.connection
            .take()
            .inspect(|connection| connection.close(CloseReason::Done));
    }

    /// Takes account of a request that is about to go out.
    pub fn prepare(&mut self, request: &mut Request) {
        if let Request::Run(fragment) = request {
            for id in &fragment.free {
                self.held.remove(id);
                self.journal.free(*id);
            }
            self.strays.extend(&fragment.free);
            fragment.free = self.strays.iter().copied().collect();
        }
        self.strays.extend(request.defines());
    }

    /// Takes account of a round trip that succeeded at every site.
    pub fn commit(
        &mut self,
        Answer {
            request,
            reply,
            defined,
        }: Answer,
        context: &Context,
    ) -> Reply {
        if matches!(request, Request::Run(_)) {
            self.strays.clear();
        }
        for (id, shape) in request.defines().into_iter().zip(defined) {
            self.strays.remove(&id);
            self.held.insert(id, shape);
        }
        if !context.retry_for.is_zero() {
            self.journal.record(request, &reply);
        }
        reply
    }

    /// Sends a prepared request, and again for as long as the analyst is willing to wait for a lost
    /// site.
    pub async fn send(&mut self, request: Request, context: &Context) -> Result<Answer, LinkError> {
        let mut lost_at = None;
        loop {
            let error = match self.attempt(&request, context).await {
                Ok((reply, defined)) => {
                    return Ok(Answer {
                        request,
                        reply,
                        defined,
                    });
                }
                Err(error) => error,
            };
            let LinkError::Connection { cause, .. } = &error else {
                return Err(error);
            };
            self.close();
            if context.retry_for.is_zero() {
                self.held.clear();
            }
            let is_news = lost_at.is_none();
            if !cause.may_pass()
                || lost_at.get_or_insert_with(Instant::now).elapsed() >= context.retry_for
            {
                return Err(error);
            }
            if is_news {
                tracing::warn!(
                    "{error}; retrying for {}",
                    humantime::format_duration(context.retry_for)
                );
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn attempt(
        &mut self,
        request: &Request,
        context: &Context,
    ) -> Result<(Reply, Vec<Shape>), LinkError> {
        let connection = match self.connection.clone() {
            Some(connection) => connection,
            None => self.connect(context).await?,
        };
        let (fetched, mut defined) = self.foresee(request)?;
        let reply = self
            .call(&connection, request, &fetched, &context.pool)
            .await?;
        if let Reply::Opened(opened) = &reply {
            defined = opened.iter().map(|opened| opened.schema.shape).collect();
        }
        Ok((reply, defined))
    }

    async fn connect(&mut self, context: &Context) -> Result<Connection, LinkError> {
        let pinned = self.site.id();
        let connection = match (self.site.address(), &context.listener) {
            #[cfg(feature = "relay")]
            (Some(url), _) if crate::net::site::is_url(url) => {
                let called = crate::net::relay::call(url, &context.identity, pinned).await;
                let connection = called.map_err(|cause| self.blame(cause))?;
                connection.greet(Hello::ours()).await.map(|()| connection)
            }
            (Some(address), _) => {
                let dialled = dial(
                    address,
                    &context.identity,
                    Dialler::Analyst,
                    Arc::new(move |id| id == pinned),
                );
                let connection = dialled.await.map_err(|cause| self.blame(cause))?;
                connection.greet(Hello::ours()).await.map(|()| connection)
            }
            (None, Some(listener)) => listener.take(pinned),
            (None, None) => return Err(LinkError::NotListening(self.site.name().to_owned())),
        };
        let connection = connection.map_err(|cause| self.blame(cause))?;
        self.reported = Usage::default();
        for (request, fingerprint) in self.journal.replay() {
            let replayed = self.call(&connection, &request, &[], &context.pool).await;
            // The slot belongs to an earlier fragment than the one that the caller would look it up
            // in.
            let replayed = replayed.map_err(|error| match error {
                LinkError::Failed { failure, .. } => self.failed(Failure {
                    slot: None,
                    ..failure
                }),
                other => other,
            });
            if let (Request::Open(opens), Reply::Opened(opened)) = (&request, replayed?)
                && fingerprint != Some(opened[0].fingerprint)
            {
                return Err(LinkError::DataChanged {
                    site: self.site.name().to_owned(),
                    path: opens[0].path.clone(),
                });
            }
        }
        Ok(self.connection.insert(connection).clone())
    }

    /// The shapes that a fragment fetches and keeps, which the analyst can work out without the
    /// site.
    fn foresee(&self, request: &Request) -> Result<(Vec<Shape>, Vec<Shape>), LinkError> {
        let Request::Run(fragment) = request else {
            return Ok(Default::default());
        };
        let shape_of = |input: &Input| match input {
            Input::Held(id) => self.held.get(id).copied(),
            Input::Upload(block) => Some(block.shape()),
        };
        let gone = || {
            self.failed(Failure::new(
                FailureKind::Dataset,
                "it no longer holds this value: open the data again",
            ))
        };
        let inputs: Vec<Shape> = fragment
            .inputs
            .iter()
            .map(shape_of)
            .collect::<Option<_>>()
            .ok_or_else(gone)?;
        let shapes = fragment
            .shapes(inputs)
            .map_err(|failure| self.failed(failure))?;
        let kept = fragment
            .keep
            .iter()
            .map(|&(slot, _)| shapes[slot])
            .collect();
        Ok((
            fragment.fetch.iter().map(|&slot| shapes[slot]).collect(),
            kept,
        ))
    }

    async fn call(
        &mut self,
        connection: &Connection,
        request: &Request,
        fetched: &[Shape],
        pool: &Pool,
    ) -> Result<Reply, LinkError> {
        let mut call = connection.call().await.map_err(|cause| self.blame(cause))?;
        // A worker that refuses a request stops reading it, and its reply says why.
        let sent = call.send(Encoded::request(request)).await.unwrap_or(0);
        self.stats.bytes_sent += sent;
        let (mut response, size) = read_response(&mut call.message(pool), pool, fetched)
            .await
            .map_err(|cause| match cause {
                WireError::Ended(_) => self.blame(connection.fault()),
                WireError::Memory(cause) => cause.into(),
                other => self.blame(ConnectionError::Protocol(other.to_string())),
            })?;
        self.stats.bytes_received += size;
        self.last_call = LastCall {
            bytes: sent + size,
            timing: response.usage.timing.take(),
        };
        self.tally(response.usage);
        match response.outcome {
            Ok(reply) if answers(&reply, request) => Ok(reply),
            Ok(_) => Err(self.blame(ConnectionError::Protocol(
                "its reply does not fit the request".to_owned(),
            ))),
            Err(Failure {
                kind,
                slot,
                message,
            }) => {
                let slot = slot.filter(|&slot| slot < request.slots());
                Err(self.failed(Failure {
                    kind,
                    slot,
                    message: printable(&message),
                }))
            }
        }
    }

    fn tally(&mut self, usage: Usage) {
        let advance = |total: &mut u64, before: u64, now: u64| {
            *total = total.saturating_add(now.saturating_sub(before))
        };
        advance(
            &mut self.stats.cpu_kernels,
            self.reported.cpu_kernels,
            usage.cpu_kernels,
        );
        advance(
            &mut self.stats.gpu_kernels,
            self.reported.gpu_kernels,
            usage.gpu_kernels,
        );
        if usage.device != self.reported.device {
            self.stats.device = printable(&usage.device);
        }
        self.reported = usage;
    }

    fn blame(&self, cause: ConnectionError) -> LinkError {
        let address = self.site.address().map(str::to_owned);
        LinkError::Connection {
            site: self.site.name().to_owned(),
            address,
            cause,
        }
    }

    fn failed(&self, failure: Failure) -> LinkError {
        LinkError::Failed {
            site: self.site.name().to_owned(),
            failure,
        }
    }
}

fn answers(reply: &Reply, request: &Request) -> bool {
    match (request, reply) {
        (Request::Open(opens), Reply::Opened(opened)) => {
            opens.len() == opened.len() && opened.iter().all(|opened| opened.is_consistent())
        }
        (Request::Run(_), Reply::Ran(_)) | (Request::List, Reply::Listed(_)) => true,
        _ => false,
    }
}

/// A peer's text, made safe for a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .take(MAX_SITE_TEXT_LEN)
        .map(|c| {
            if c.is_control() {
                char::REPLACEMENT_CHARACTER
            } else {
                c
            }
        })
        .collect()
}
