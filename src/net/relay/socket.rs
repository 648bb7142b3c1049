//! A line as quinn's socket. A message is a packet size in two bytes, packets of that size of which
//! the last may be shorter, and a checksum.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::PollSender;

use super::Line;
use crate::io::checksum;

const PACKETS_A_MESSAGE: usize = 10;
/// A full queue holds the sender back, so no packet is dropped and TCP alone sets the rate.
const QUEUED_MESSAGES: usize = 8;

#[derive(Debug)]
struct Socket {
    address: SocketAddr,
    outgoing: mpsc::Sender<Bytes>,
    incoming: Mutex<mpsc::Receiver<Bytes>>,
}

/// A socket whose only peer seems to be at `address`, and the task that moves its packets until
/// the line ends.
pub fn over(
    line: Line,
    address: SocketAddr,
) -> (Arc<dyn AsyncUdpSocket>, impl Future<Output = ()>) {
    let (outgoing, mut to_send) = mpsc::channel(QUEUED_MESSAGES);
    let (received, incoming) = mpsc::channel(QUEUED_MESSAGES);
    let (mut writer, mut reader) = line.split();
    let write = async move {
        while let Some(packets) = to_send.recv().await
            && writer.send(Message::Binary(packets)).await.is_ok()
        {}
    };
    let read = async move {
        while let Some(Ok(message)) = reader.next().await {
            let Message::Binary(message) = message else {
                continue;
            };
            // QUIC drops an altered packet and sends it again, without end if the fault persists. TCP
            // alters nothing by chance, so the first such message ends the line.
            match message.split_last_chunk() {
                Some((packets, &sum)) if sum == checksum(packets).to_le_bytes() => {
                    received.send(message.slice(..packets.len())).await.ok()
                }
                _ => {
                    return tracing::warn!(
                        "the relay, or something on the way to it, has altered a message"
                    );
                }
            };
        }
    };
    let socket = Socket {
        address,
        outgoing,
        incoming: incoming.into(),
    };
    (Arc::new(socket), async {
        tokio::select! { () = write => {}, () = read => {} }
    })
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Room(Mutex::new(PollSender::new(self.outgoing.clone()))))
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let size = transmit.segment_size.unwrap_or(transmit.contents.len()) as u16;
        match self.outgoing.try_reserve() {
            Ok(place) => {
                let mut message = [&size.to_le_bytes(), transmit.contents, &[0; 4]].concat();
                let (packets, sum) = message.split_at_mut(2 + transmit.contents.len());
                sum.copy_from_slice(&checksum(packets).to_le_bytes());
                place.send(message.into());
            }
            Err(TrySendError::Full(())) => return Err(io::ErrorKind::WouldBlock.into()),
            // The endpoint is about to be closed.
            Err(TrySendError::Closed(())) => {}
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut],
        headers: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        while let Some(message) = ready!(self.incoming.lock().poll_recv(context)) {
            if let Some((&size, packets)) = message.split_first_chunk()
                && let Some(buffer) = buffers[0].get_mut(..packets.len())
            {
                buffer.copy_from_slice(packets);
                headers[0] = RecvMeta {
                    addr: self.address,
                    len: packets.len(),
                    stride: usize::from(u16::from_le_bytes(size)).max(1),
                    ..RecvMeta::default()
                };
                return Poll::Ready(Ok(1));
            }
        }
        Poll::Pending
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }

    fn max_transmit_segments(&self) -> usize {
        PACKETS_A_MESSAGE
    }

    fn max_receive_segments(&self) -> usize {
        PACKETS_A_MESSAGE
    }

    fn may_fragment(&self) -> bool {
        false
    }
}

/// Waits for room in the outgoing queue.
#[derive(Debug)]
struct Room(Mutex<PollSender<Bytes>>);

impl UdpPoller for Room {
    fn poll_writable(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let sender = self.0.get_mut();
        ready!(sender.poll_reserve(context)).ok();
        sender.abort_send();
        Poll::Ready(Ok(()))
    }
}
