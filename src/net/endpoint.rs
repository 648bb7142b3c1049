//! A UDP socket that dials and accepts QUIC connections, and the settings that they use.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use quinn::{
    AsyncUdpSocket, ConnectionId, ConnectionIdGenerator, EndpointConfig, MtuDiscoveryConfig,
    Runtime, TransportConfig,
};
use ring::hmac;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::congestion::TolerantCubic;
use super::connection::{CloseReason, Connection, ConnectionError};
use super::tls::{self, Admit, Dialler};
use super::{Identity, PeerId};

/// Long enough for two lost packets in a handshake, and short enough to report a blocked port
/// promptly.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that is silent this long is gone. Shorter outages pass unnoticed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(11);
/// Keeps a connection, and any address translation on its path, alive during long computations.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The bytes in flight on one connection: 2.7 Gbit/s at a round trip of 100 ms.
const WINDOW: u32 = 32 << 20;
/// Absorbs a burst while the network thread is off its core. The operating system may grant less.
const SOCKET_BUFFER: usize = 8 << 20;
/// quinn hands the kernel ten packets at a time, and they must fit in 64 KiB together.
const MAX_PACKET: u16 = 6400;

/// One socket and the key that it proves. It must be made and used inside a tokio runtime.
#[derive(Clone)]
pub(crate) struct Endpoint {
    quic: quinn::Endpoint,
    identity: Identity,
}

/// A peer that has sent its first packet.
pub(crate) struct Incoming(quinn::Incoming);

impl Endpoint {
    pub fn new(socket: UdpSocket, identity: Identity) -> io::Result<Self> {
        let options = socket2::SockRef::from(&socket);
        // Some systems refuse a size that Linux would cap, and their default still works.
        options.set_recv_buffer_size(SOCKET_BUFFER).ok();
        options.set_send_buffer_size(SOCKET_BUFFER).ok();
        Self::over(quinn::TokioRuntime.wrap_udp_socket(socket)?, identity)
    }

    pub(super) fn over(socket: Arc<dyn AsyncUdpSocket>, identity: Identity) -> io::Result<Self> {
        // A restarted worker derives the same key, so it can tell its old peers at once that it has
        // lost them.
        let reset_key = identity.derive(
            "stateless reset",
            socket.local_addr()?.to_string().as_bytes(),
        );
        let mut config =
            EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_key)));
        config
            .max_udp_payload_size(MAX_PACKET)
            .map_err(io::Error::other)?;
        config.cid_generator(|| Box::new(RandomIds));
        let quic = quinn::Endpoint::new_with_abstract_socket(
            config,
            None,
            socket,
            Arc::new(quinn::TokioRuntime),
        )?;
        Ok(Self { quic, identity })
    }

    /// Starts to accept the peers that `admit` knows.
    pub fn listen(&self, dialler: Dialler, admit: Admit) {
        let mut config =
            quinn::ServerConfig::with_crypto(tls::server(&self.identity, dialler, admit));
        config
            .transport_config(transport())
            .max_incoming(1024)
            .incoming_buffer_size_total(8 << 20);
        self.quic.set_server_config(Some(config));
    }

    /// The next peer, or nothing once the endpoint is closed.
    pub async fn accept(&self) -> Option<Incoming> {
        self.quic.accept().await.map(Incoming)
    }

    pub(super) async fn connect(
        &self,
        target: SocketAddr,
        dialler: Dialler,
        admit: Admit,
    ) -> Result<Connection, ConnectionError> {
        let mut config = quinn::ClientConfig::new(tls::client(&self.identity, dialler, admit));
        config.transport_config(transport());
        let connecting = self.quic.connect_with(config, target, "fedmat");
        connecting
            .map_err(|cause| ConnectionError::Socket(io::Error::other(cause)))?
            .await?
            .try_into()
    }

    /// Ends when its last connection has.
    #[cfg(feature = "relay")]
    pub(super) async fn idle(&self) {
        self.quic.wait_idle().await;
    }

    /// Ends all connections and accepts no more.
    pub fn close(&self, why: CloseReason) {
        self.quic.close(why.code(), b"");
    }
}

impl Incoming {
    pub fn address(&self) -> SocketAddr {
        self.0.remote_address()
    }

    /// Makes the peer show that it receives packets at its address before it costs a handshake.
    pub fn challenge(self) -> Option<Self> {
        self.0
            .retry()
            .err()
            .map(|validated| Self(validated.into_incoming()))
    }

    pub async fn answer(self) -> Result<Connection, ConnectionError> {
        timeout(HANDSHAKE_TIMEOUT, self.0)
            .await
            .map_err(|_| ConnectionError::NoAnswer)??
            .try_into()
    }
}

/// Connects to `HOST:PORT` from a socket of its own. All of the host's addresses are tried at once.
pub(crate) async fn dial(
    address: &str,
    identity: &Identity,
    dialler: Dialler,
    admit: Admit,
) -> Result<Connection, ConnectionError> {
    let stranger = Arc::new(OnceLock::<PeerId>::new());
    let seen = stranger.clone();
    let admit = Arc::new(move |id| admit(id) || seen.set(id).is_ok_and(|()| false));

    let race = async {
        let mut attempts = JoinSet::new();
        for target in tokio::net::lookup_host(address)
            .await
            .map_err(ConnectionError::Lookup)?
        {
            attempts.spawn(attempt(target, identity.clone(), dialler, admit.clone()));
        }
        let mut failure = ConnectionError::NoAnswer;
        while let Some(Ok(outcome)) = attempts.join_next().await {
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(cause @ ConnectionError::Socket(_)) => failure = cause,
                Err(cause) => return Err(cause),
            }
        }
        Err(failure)
    };
    let outcome = timeout(HANDSHAKE_TIMEOUT, race)
        .await
        .unwrap_or(Err(ConnectionError::NoAnswer));
    outcome.map_err(|cause| {
        stranger
            .get()
            .map_or(cause, |&id| ConnectionError::WrongKey(id))
    })
}

async fn attempt(
    target: SocketAddr,
    identity: Identity,
    dialler: Dialler,
    admit: Admit,
) -> Result<Connection, ConnectionError> {
    let local = match target {
        _ if target.ip().is_loopback() && target.is_ipv4() => {
            SocketAddr::from((Ipv4Addr::LOCALHOST, 0))
        }
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    let endpoint = UdpSocket::bind(local).and_then(|socket| Endpoint::new(socket, identity));
    endpoint
        .map_err(ConnectionError::Socket)?
        .connect(target, dialler, admit)
        .await
}

fn transport() -> Arc<TransportConfig> {
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(MAX_PACKET);
    let mut config = TransportConfig::default();
    config
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok())
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(Duration::from_millis(100))
        .max_concurrent_uni_streams(0_u8.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(WINDOW.into())
        .receive_window(WINDOW.into())
        .send_window(WINDOW.into())
        .mtu_discovery_config(Some(discovery))
        .congestion_controller_factory(Arc::new(TolerantCubic));
    Arc::new(config)
}

/// Lets the connections that were just closed send their last packet, before the runtime stops.
pub(crate) async fn flush_closes() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// quinn's own ids carry a tag that only the process that made them knows, so a restarted worker
/// would drop its old peers' packets instead of resetting them.
struct RandomIds;

impl ConnectionIdGenerator for RandomIds {
    fn generate_cid(&mut self) -> ConnectionId {
        ConnectionId::new(&rand::random::<u64>().to_le_bytes())
    }

    fn cid_len(&self) -> usize {
        size_of::<u64>()
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}
