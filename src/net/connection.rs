//! A connection whose peer has proved its key. The analyst opens one stream for each request.

use std::io;
use std::net::SocketAddr;

use quinn::{RecvStream, SendStream, TransportErrorCode, VarInt};
use rustls::AlertDescription;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio::time::timeout;

use super::endpoint::HANDSHAKE_TIMEOUT;
use super::reassembly::InOrder;
use super::wire::{Encoded, PROTOCOL_VERSION};
use super::{PeerId, tls};
use crate::matrix::Pool;

/// Why one end closed a connection. The numbers travel, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// It had no more use for it.
    #[error("it closed the connection")]
    Done = 0,
    /// The worker is stopping.
    #[error("its worker is shutting down")]
    Stopping = 1,
    /// The worker has as many connections as it allows.
    #[error("its worker is at its limit of connections")]
    Full = 2,
    /// The analyst lost a grant that the run relied on.
    #[error("its administrator withdrew or narrowed your grant")]
    Revoked = 3,
    /// The worker cannot record the connection.
    #[error("its worker cannot write its audit log")]
    Unaudited = 4,
}

impl CloseReason {
    const ALL: [Self; 5] = [
        Self::Done,
        Self::Stopping,
        Self::Full,
        Self::Revoked,
        Self::Unaudited,
    ];

    pub(super) fn code(self) -> VarInt {
        VarInt::from_u32(self as u32)
    }
}

/// A connection could not be made, or ended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// The host name has no address.
    #[error("its host name cannot be resolved: {0}")]
    Lookup(io::Error),
    /// No socket could be opened.
    #[error("no UDP socket can be opened: {0}")]
    Socket(io::Error),
    /// Nothing came back.
    #[error("no answer in {} s: nothing listens there, or a firewall blocks UDP, in which case use `fedmat relay`", HANDSHAKE_TIMEOUT.as_secs())]
    NoAnswer,
    /// The relay or its proxy does not answer as it should.
    #[error("the relay cannot be used: {0}")]
    Relay(String),
    /// The relay does not know this end's key.
    #[error("the relay does not admit this key: give its administrator what `fedmat id` prints")]
    NotRelayed,
    /// No worker with the site's key waits at the relay.
    #[error(
        "its worker is not at the relay: it needs --relay, and the relay needs --allow with its id"
    )]
    NotAtRelay,
    /// The peer proved a key that this end does not expect.
    #[error("it holds the key {0}, which is not the expected one")]
    WrongKey(PeerId),
    /// The peer does not know this end's key.
    #[error("it does not admit this key: give its administrator what `fedmat id` prints")]
    NotAdmitted,
    /// A worker dialled a worker, an analyst an analyst, or the peer is another program.
    #[error(
        "something else listens there: `--join` needs `fedmat run --listen`, and a site needs `fedmat worker`"
    )]
    WrongRole,
    /// The two ends speak different protocols.
    #[error("it runs {theirs}, and this is {ours}: install the same release at both ends")]
    Version {
        /// This end's release and protocol.
        ours: String,
        /// The peer's release and protocol.
        theirs: String,
    },
    /// The peer closed it, and said why.
    #[error(transparent)]
    Closed(CloseReason),
    /// The worker has as many connections as it allows, in all or for this analyst.
    #[error("its worker is at its limit of connections, which is {0}")]
    Full(usize),
    /// The peer went silent or was restarted.
    #[error("the connection was lost: it was stopped, frozen or cut off")]
    Lost,
    /// The peer broke the protocol.
    #[error("it does not follow the protocol: {0}")]
    Protocol(String),
}

impl ConnectionError {
    /// Whether waiting could help.
    pub(super) fn may_pass(&self) -> bool {
        use CloseReason::{Done, Full, Stopping};
        matches!(
            self,
            Self::Lookup(_)
                | Self::NoAnswer
                | Self::Relay(_)
                | Self::NotAtRelay
                | Self::Lost
                | Self::Full(_)
                | Self::Closed(Done | Stopping | Full)
        )
    }
}

impl From<quinn::ConnectionError> for ConnectionError {
    fn from(cause: quinn::ConnectionError) -> Self {
        use quinn::ConnectionError as Quic;
        let alert = |alert: AlertDescription| TransportErrorCode::crypto(alert.into());
        match cause {
            Quic::ApplicationClosed(close) => {
                let known = CloseReason::ALL
                    .into_iter()
                    .find(|why| why.code() == close.error_code);
                let limit = str::from_utf8(&close.reason)
                    .ok()
                    .and_then(|limit| limit.parse().ok());
                match (known, limit) {
                    (Some(CloseReason::Full), Some(limit)) => Self::Full(limit),
                    _ => Self::Closed(known.unwrap_or(CloseReason::Done)),
                }
            }
            Quic::ConnectionClosed(close) => match close.error_code {
                code if code == alert(AlertDescription::AccessDenied) => Self::NotAdmitted,
                code if code == alert(AlertDescription::NoApplicationProtocol) => Self::WrongRole,
                TransportErrorCode::CONNECTION_REFUSED | TransportErrorCode::APPLICATION_ERROR => {
                    Self::Lost
                }
                code => Self::Protocol(code.to_string()),
            },
            Quic::TimedOut | Quic::Reset | Quic::LocallyClosed => Self::Lost,
            other => Self::Protocol(other.to_string()),
        }
    }
}

/// The first message each way. It is JSON and never changes, so that any two releases can name each
/// other.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub protocol: u32,
    pub release: String,
}

impl Hello {
    const LARGEST: usize = 1024;

    pub fn ours() -> Self {
        Self {
            protocol: PROTOCOL_VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }

    fn describe(&self) -> String {
        format!(
            "fedmat {} (protocol {})",
            self.release.escape_debug(),
            self.protocol
        )
    }
}

/// Clones share one connection, which closes when the last is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    quic: quinn::Connection,
    peer: PeerId,
}

/// One request and its reply. Dropping it early tells the other end to give up.
pub(crate) struct Call {
    send: SendStream,
    receive: RecvStream,
}

impl TryFrom<quinn::Connection> for Connection {
    type Error = ConnectionError;

    fn try_from(quic: quinn::Connection) -> Result<Self, ConnectionError> {
        let peer = tls::proved_id(&quic)
            .ok_or_else(|| ConnectionError::Protocol("it proved no key".to_owned()))?;
        Ok(Self { quic, peer })
    }
}

impl Connection {
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    pub fn address(&self) -> SocketAddr {
        self.quic.remote_address()
    }

    pub fn close(&self, why: CloseReason) {
        self.quic.close(why.code(), b"");
    }

    pub fn close_as_full(&self, limit: usize) {
        self.quic
            .close(CloseReason::Full.code(), limit.to_string().as_bytes());
    }

    pub fn is_closed(&self) -> bool {
        self.quic.close_reason().is_some()
    }

    /// Why a stream failed.
    pub(super) fn fault(&self) -> ConnectionError {
        let cut_short = || ConnectionError::Protocol("it broke off a message".to_owned());
        self.quic.close_reason().map_or_else(cut_short, Into::into)
    }

    pub async fn call(&self) -> Result<Call, ConnectionError> {
        let (send, receive) = self.quic.open_bi().await?;
        Ok(Call { send, receive })
    }

    pub async fn next_call(&self) -> Result<Call, ConnectionError> {
        let (send, receive) = self.quic.accept_bi().await?;
        Ok(Call { send, receive })
    }

    /// The analyst's half of the exchange of versions.
    pub async fn greet(&self, ours: Hello) -> Result<(), ConnectionError> {
        self.compare_versions(self.call(), ours).await
    }

    /// The worker's half of the exchange of versions.
    pub async fn await_greeting(&self, ours: Hello) -> Result<(), ConnectionError> {
        let outcome = self.compare_versions(self.next_call(), ours).await;
        if matches!(outcome, Err(ConnectionError::Version { .. })) {
            // Closing first could discard the version that the analyst needs for its own message.
            timeout(HANDSHAKE_TIMEOUT, self.quic.closed()).await.ok();
        }
        outcome
    }

    async fn compare_versions(
        &self,
        call: impl Future<Output = Result<Call, ConnectionError>>,
        ours: Hello,
    ) -> Result<(), ConnectionError> {
        let mut call = timeout(2 * HANDSHAKE_TIMEOUT, call)
            .await
            .map_err(|_| ConnectionError::Lost)??;
        let text = serde_json::to_vec(&ours).expect("a greeting is plain data");
        call.send(Encoded::raw(text))
            .await
            .map_err(|_| self.fault())?;
        let answer = timeout(
            2 * HANDSHAKE_TIMEOUT,
            call.receive.read_to_end(Hello::LARGEST),
        )
        .await;
        let answer = answer
            .map_err(|_| ConnectionError::Lost)?
            .map_err(|_| self.fault())?;
        let theirs: Hello = serde_json::from_slice(&answer)
            .map_err(|_| ConnectionError::Protocol("its greeting cannot be read".to_owned()))?;
        if theirs.protocol == ours.protocol {
            return Ok(());
        }
        Err(ConnectionError::Version {
            ours: ours.describe(),
            theirs: theirs.describe(),
        })
    }
}

impl Call {
    /// Sends this end's whole message, and returns its size.
    pub async fn send(&mut self, message: Encoded) -> io::Result<u64> {
        let mut bytes = 0;
        for chunk in message.into_chunks() {
            bytes += chunk.len() as u64;
            self.send.write_chunk(chunk).await?;
        }
        self.send.finish()?;
        Ok(bytes)
    }

    /// The peer's message, which can be read once.
    pub fn message<'a>(&'a mut self, pool: &'a Pool) -> impl AsyncRead + Unpin {
        InOrder::new(&mut self.receive, pool)
    }

    /// Ends when the peer has all that was sent, has given up, or is gone.
    pub async fn settled(&self) {
        self.send.stopped().await.ok();
    }

    /// Discards the rest of the peer's message.
    pub fn stop_receiving(&mut self) {
        self.receive.stop(VarInt::default()).ok();
    }
}
