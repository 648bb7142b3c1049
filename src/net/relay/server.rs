//! The relay itself.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;

use super::{
    Challenge, Introduction, Line, OPENING_TIMEOUT, PING_INTERVAL, SILENCE, Status, Transport,
    VERSION, line_settings, next, receive, send,
};
use crate::net::{PeerId, tls};

/// Lines whose key is not proved yet.
const MAX_OPENING: usize = 512;
/// Above a worker's default limit on connections.
const MAX_LINES_AN_ID: usize = 300;
/// A worker that is running has a new line waiting within this.
const CALL_PATIENCE: Duration = Duration::from_secs(5);

/// Joins analysts to workers where neither can listen. It sees only encrypted packets, and holds one
/// message at a time for each direction of a connection.
pub struct Relay {
    members: HashMap<PeerId, Member>,
    tls: Option<TlsAcceptor>,
}

struct Member {
    lines: Arc<Semaphore>,
    /// The ways to hand an analyst's line to each of this worker's waiting lines, the newest last.
    waiting: Mutex<Vec<oneshot::Sender<Caller>>>,
    arrivals: Notify,
}

struct Caller {
    id: PeerId,
    line: Line,
    _place: OwnedSemaphorePermit,
}

impl Relay {
    /// A relay for these analysts and workers, and nobody else. It speaks plain HTTP, as suits a
    /// place behind a proxy that ends TLS.
    pub fn new(allowed: impl IntoIterator<Item = PeerId>) -> Self {
        let member = || Member {
            lines: Arc::new(Semaphore::new(MAX_LINES_AN_ID)),
            waiting: Mutex::default(),
            arrivals: Notify::new(),
        };
        Self {
            members: allowed.into_iter().map(|id| (id, member())).collect(),
            tls: None,
        }
    }

    /// Speaks HTTPS, with the certificate chain and the private key in these PEM files.
    pub fn with_certificate(self, chain: &Path, key: &Path) -> io::Result<Self> {
        let unreadable = |path: &Path, cause| {
            io::Error::other(format!("cannot read {}: {cause}", path.display()))
        };
        let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
        let certificates = certificates.map_err(|cause| unreadable(chain, cause))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?;
        let settings = rustls::ServerConfig::builder_with_provider(tls::web_provider())
            .with_safe_default_protocol_versions()
            .and_then(|settings| {
                settings
                    .with_no_client_auth()
                    .with_single_cert(certificates, secret)
            })
            .map_err(|cause| {
                io::Error::other(format!("cannot use {}: {cause}", chain.display()))
            })?;
        Ok(Self {
            tls: Some(Arc::new(settings).into()),
            ..self
        })
    }

    /// Serves until it is dropped, which ends every connection.
    pub async fn serve(self, listener: TcpListener) -> Infallible {
        let (relay, mut lines) = (Arc::new(self), JoinSet::new());
        let opening = Arc::new(Semaphore::new(MAX_OPENING));
        loop {
            while lines.try_join_next().is_some() {}
            let Ok((stream, address)) = listener.accept().await else {
                // Such as too many open files, which only waiting can mend.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (relay, Ok(place)) = (relay.clone(), opening.clone().try_acquire_owned()) else {
                continue;
            };
            lines.spawn(async move {
                if let Err(cause) = relay.attend(stream, place).await {
                    tracing::debug!(%address, %cause, "a line ended");
                }
            });
        }
    }

    async fn open(&self, stream: TcpStream) -> io::Result<(Line, Introduction)> {
        stream.set_nodelay(true)?;
        let transport: Box<dyn Transport> = match &self.tls {
            Some(tls) => Box::new(tls.accept(stream).await?),
            None => Box::new(stream),
        };
        let line = tokio_tungstenite::accept_async_with_config(transport, line_settings()).await;
        let mut line = line.map_err(io::Error::other)?;
        let challenge = Challenge {
            version: VERSION,
            nonce: rand::random(),
        };
        send(&mut line, &challenge).await?;
        let peer: Introduction = receive(&mut line).await?;
        match peer.id.has_signed(&challenge.text(), &peer.signature) {
            true => Ok((line, peer)),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    async fn attend(&self, stream: TcpStream, opening: OwnedSemaphorePermit) -> io::Result<()> {
        let (mut line, Introduction { id, callee, .. }) =
            timeout(OPENING_TIMEOUT, self.open(stream)).await??;
        drop(opening);
        let Some(member) = self.members.get(&id) else {
            tracing::info!(%id, "turned away");
            return send(&mut line, &Status::Stranger).await;
        };
        let Ok(_place) = member.lines.clone().try_acquire_owned() else {
            return send(&mut line, &Status::Full).await;
        };
        match callee.map(|callee| self.members.get(&callee)) {
            None => member.wait(id, line).await,
            Some(None) => send(&mut line, &Status::Absent).await,
            Some(Some(worker)) => worker.hand(Caller { id, line, _place }).await,
        }
    }
}

impl Member {
    /// Gives an analyst's line to the newest waiting one, which is the likeliest to be alive.
    async fn hand(&self, mut caller: Caller) -> io::Result<()> {
        loop {
            let newest = self.waiting.lock().pop();
            caller = match newest {
                Some(worker) => match worker.send(caller) {
                    Ok(()) => return Ok(()),
                    Err(caller) => caller,
                },
                None if timeout(CALL_PATIENCE, self.arrivals.notified())
                    .await
                    .is_ok() =>
                {
                    caller
                }
                None => return send(&mut caller.line, &Status::Absent).await,
            };
        }
    }

    /// Keeps a worker's line until an analyst calls, and then carries their connection.
    async fn wait(&self, worker: PeerId, mut line: Line) -> io::Result<()> {
        send(&mut line, &Status::Waiting).await?;
        let (offer, mut call) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|other| !other.is_closed());
            waiting.push(offer);
        }
        self.arrivals.notify_one();
        let (mut pings, mut unanswered) = (interval(PING_INTERVAL), 0);
        let mut caller = loop {
            tokio::select! {
                caller = &mut call => break caller.map_err(io::Error::other)?,
                message = next(&mut line) => unanswered = message.map(|_| 0)?,
                _ = pings.tick() => {
                    unanswered += 1;
                    if PING_INTERVAL * unanswered > SILENCE {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    line.send(Message::Ping(Default::default())).await.map_err(io::Error::other)?;
                }
            }
        };
        send(&mut line, &Status::Joined).await?;
        send(&mut caller.line, &Status::Joined).await?;
        tracing::info!(analyst = %caller.id, %worker, "joined");
        let ((to_worker, from_worker), (to_analyst, from_analyst)) =
            (line.split(), caller.line.split());
        tokio::select! {
            () = copy(from_worker, to_analyst) => Ok(()),
            () = copy(from_analyst, to_worker) => Ok(()),
        }
    }
}

/// Reads a message only once the one before it is sent, so a slow end slows the other and fills no
/// queue.
async fn copy(mut from: SplitStream<Line>, mut to: SplitSink<Line, Message>) {
    while let Ok(Some(Ok(message))) = timeout(SILENCE, from.next()).await {
        if message.is_binary() && !matches!(timeout(SILENCE, to.send(message)).await, Ok(Ok(()))) {
            return;
        }
    }
}
