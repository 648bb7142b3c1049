//! QUIC through a relay that both ends dial, for networks that let only outbound TCP through.
//!
//! Each end opens a WebSocket and proves its key. A worker leaves a few such lines waiting. When an
//! analyst calls it, the relay joins the analyst's line to one of those, and from then on copies
//! messages between them. The messages are the packets of an ordinary QUIC connection.

mod client;
mod server;
mod socket;

use std::io;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

pub(crate) use client::{Waiting, call};
pub use server::Relay;

use super::PeerId;

const VERSION: u32 = 1;
/// A line with no answer for this long has failed to open.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// The relay pings a waiting line this often, which also keeps proxies from closing it.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// A line that is silent this long is gone. A QUIC connection speaks every second.
const SILENCE: Duration = Duration::from_secs(20);
/// Ten packets of the largest size, with their size and checksum.
const MAX_MESSAGE: usize = 1 << 16;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// One end's WebSocket to the relay.
type Line = WebSocketStream<Box<dyn Transport>>;

fn line_settings() -> Option<WebSocketConfig> {
    let limit = Some(MAX_MESSAGE);
    let settings = WebSocketConfig::default().read_buffer_size(MAX_MESSAGE);
    Some(settings.max_message_size(limit).max_frame_size(limit))
}

/// The relay's first message.
#[derive(Serialize, Deserialize)]
struct Challenge {
    version: u32,
    nonce: [u8; 32],
}

impl Challenge {
    /// What an end signs. No TLS handshake signs text that starts like this.
    fn text(&self) -> Vec<u8> {
        [b"fedmat relay\0".as_slice(), &self.nonce].concat()
    }
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    id: PeerId,
    signature: Vec<u8>,
    /// The worker that an analyst wants. A worker names none.
    callee: Option<PeerId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Waiting,
    Joined,
    Stranger,
    Absent,
    Full,
}

async fn send(line: &mut Line, message: &impl Serialize) -> io::Result<()> {
    let message = Message::text(serde_json::to_string(message)?);
    line.send(message).await.map_err(io::Error::other)
}

/// The next message. Reading also answers pings.
async fn next(line: &mut Line) -> io::Result<Message> {
    let message = tokio::time::timeout(SILENCE, line.next()).await?;
    let message = message.ok_or(io::ErrorKind::UnexpectedEof)?;
    message.map_err(io::Error::other)
}

async fn receive<T: DeserializeOwned>(line: &mut Line) -> io::Result<T> {
    loop {
        if let Message::Text(text) = next(line).await? {
            // The parser's own message could quote the peer's text.
            return serde_json::from_str(&text).map_err(|_| io::ErrorKind::InvalidData.into());
        }
    }
}
