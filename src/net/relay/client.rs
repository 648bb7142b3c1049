//! An analyst's or a worker's line to a relay, through the proxy that the environment names.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::{
    Challenge, Introduction, Line, OPENING_TIMEOUT, Status, Transport, VERSION, line_settings,
    receive, send, socket,
};
use crate::net::endpoint::HANDSHAKE_TIMEOUT;
use crate::net::{
    Admit, CloseReason, Connection, ConnectionError, Dialler, Endpoint, Identity, PeerId, tls,
};

/// Lets the last packets on a line that has ended be read, since they may say why.
const LAST_PACKETS: Duration = Duration::from_millis(20);

type Fault = Box<dyn Error + Send + Sync>;

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let settings = rustls::ClientConfig::builder_with_provider(tls::web_provider())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3");
    Arc::new(settings.with_root_certificates(roots).with_no_client_auth()).into()
});

fn unreachable(cause: impl Into<Fault>) -> ConnectionError {
    let cause: Fault = cause.into();
    let causes = std::iter::successors(Some(&*cause as &dyn Error), |&cause| cause.source());
    let mut texts = Vec::from_iter(causes.map(ToString::to_string));
    texts.dedup_by(|later, earlier| earlier.contains(later.as_str()));
    ConnectionError::Relay(texts.join(": "))
}

/// As in browsers, the proxy for HTTPS also carries plain WebSockets.
async fn connect(host: &str, port: u16) -> Result<TcpStream, Fault> {
    let [secure, plain] = ["https", "http"].map(|scheme| format!("{scheme}://{host}:{port}"));
    let (secure, plain, proxies) = (secure.parse()?, plain.parse()?, Matcher::from_env());
    let mut direct = HttpConnector::new();
    direct.set_nodelay(true);
    let Some(proxy) = proxies.intercept(&secure).or(proxies.intercept(&plain)) else {
        return Ok(direct.call(plain).await?.into_inner());
    };
    let tunnel = Tunnel::new(proxy.uri().clone(), direct);
    let credentials = proxy.basic_auth().cloned();
    let mut tunnel = credentials.into_iter().fold(tunnel, Tunnel::with_auth);
    let stream = tunnel.call(secure).await;
    let failed = |cause| format!("through the proxy {}: {}", proxy.uri(), root_cause(&cause));
    Ok(stream.map_err(failed)?.into_inner())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// A line on which the relay has heard who this end is.
struct Opened {
    line: Line,
    /// The relay's address, or the proxy's.
    address: SocketAddr,
    identity: Identity,
}

impl Opened {
    async fn new(url: &str, identity: &Identity, callee: Option<PeerId>) -> Result<Self, Fault> {
        let uri: Uri = url.parse()?;
        let (host, is_secure) = (uri.host().unwrap_or_default(), url.starts_with("https"));
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let stream = connect(host, port).await?;
        let address = stream.peer_addr()?;
        let transport: Box<dyn Transport> = if is_secure {
            let name = host.trim_matches(['[', ']']).to_owned().try_into()?;
            Box::new(TLS.connect(name, stream).await?)
        } else {
            Box::new(stream)
        };
        let request = url.replacen("http", "ws", 1);
        let (mut line, _) =
            tokio_tungstenite::client_async_with_config(request, transport, line_settings())
                .await?;
        let challenge: Challenge = receive(&mut line).await?;
        if challenge.version != VERSION {
            return Err("it runs another release of fedmat".into());
        }
        let introduction = Introduction {
            id: identity.id(),
            signature: identity.sign(&challenge.text()),
            callee,
        };
        send(&mut line, &introduction).await?;
        Ok(Self {
            line,
            address,
            identity: identity.clone(),
        })
    }

    async fn until(
        url: &str,
        identity: &Identity,
        callee: Option<PeerId>,
        status: Status,
    ) -> Result<Self, ConnectionError> {
        let opening = timeout(OPENING_TIMEOUT, Self::new(url, identity, callee)).await;
        let opening = opening.map_err(|_| unreachable(io::Error::from(io::ErrorKind::TimedOut)))?;
        opening.map_err(unreachable)?.expect(status).await
    }

    async fn expect(mut self, expected: Status) -> Result<Self, ConnectionError> {
        match receive(&mut self.line).await.map_err(unreachable)? {
            status if status == expected => Ok(self),
            Status::Stranger => Err(ConnectionError::NotRelayed),
            Status::Absent => Err(ConnectionError::NotAtRelay),
            Status::Full => Err(unreachable("this key has too many connections there")),
            Status::Waiting | Status::Joined => Err(unreachable("it does not follow the protocol")),
        }
    }

    /// Makes one connection over the line, which then lasts as long as the connection does.
    async fn carry(
        self,
        handshake: impl AsyncFnOnce(&Endpoint) -> Result<Connection, ConnectionError>,
    ) -> Result<Connection, ConnectionError> {
        let (socket, pump) = socket::over(self.line, self.address);
        let endpoint = Endpoint::over(socket, self.identity).map_err(ConnectionError::Socket)?;
        let (_handshaking, handshake_over) = oneshot::channel::<()>();
        let own = endpoint.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = pump => sleep(LAST_PACKETS).await,
                () = async { handshake_over.await.ok(); own.idle().await } => {}
            }
            own.close(CloseReason::Done);
        });
        let connection = timeout(2 * HANDSHAKE_TIMEOUT, handshake(&endpoint)).await;
        connection.map_err(|_| unreachable("no intact packet came through it"))?
    }
}

/// Connects to the worker with the id `callee`.
pub(crate) async fn call(
    url: &str,
    identity: &Identity,
    callee: PeerId,
) -> Result<Connection, ConnectionError> {
    let opened = Opened::until(url, identity, Some(callee), Status::Joined).await?;
    let (address, admit) = (opened.address, Arc::new(move |id| id == callee));
    let handshake =
        async |endpoint: &Endpoint| endpoint.connect(address, Dialler::Analyst, admit).await;
    opened.carry(handshake).await
}

/// A worker's line that waits for an analyst.
pub(crate) struct Waiting(Opened);

impl Waiting {
    pub async fn at(url: &str, identity: &Identity) -> Result<Self, ConnectionError> {
        Ok(Self(
            Opened::until(url, identity, None, Status::Waiting).await?,
        ))
    }

    /// Ends when an analyst calls, with the handshake that is then due.
    pub async fn ring(
        self,
        admit: Admit,
    ) -> Result<impl Future<Output = Result<Connection, ConnectionError>>, ConnectionError> {
        let opened = self.0.expect(Status::Joined).await?;
        Ok(opened.carry(async |endpoint: &Endpoint| {
            endpoint.listen(Dialler::Analyst, admit);
            endpoint
                .accept()
                .await
                .ok_or(ConnectionError::Lost)?
                .answer()
                .await
        }))
    }
}
