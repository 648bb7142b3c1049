//! Puts a stream's packets back in order.
//!
//! quinn would do that, but it closes the connection once a stream has about a thousand gaps, which one burst of loss
//! makes on a long, fast link. Taking packets as they come also keeps a lost one from stalling those behind it.

use std::collections::BTreeMap;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use quinn::RecvStream;
use tokio::io::{AsyncRead, ReadBuf};

use crate::matrix::{Buffer, Pool};

/// Packets that wait for an earlier one may take this much memory. More is charged to the pool, in steps of this size.
const ALLOWANCE: usize = 16 << 20;
/// About what a waiting packet takes beside its bytes.
const BYTES_A_PACKET: usize = 96;

pub(super) struct InOrder<'a> {
    stream: &'a mut RecvStream,
    /// What is left of the packet that is being read.
    current: Bytes,
    /// The offset of the packet after it.
    next: u64,
    waiting: BTreeMap<u64, Bytes>,
    waiting_bytes: usize,
    pool: &'a Pool,
    charges: Vec<Buffer>,
}

impl<'a> InOrder<'a> {
    pub fn new(stream: &'a mut RecvStream, pool: &'a Pool) -> Self {
        let (current, waiting) = (Bytes::new(), BTreeMap::new());
        Self { stream, current, next: 0, waiting, waiting_bytes: 0, pool, charges: Vec::new() }
    }

    /// The next packet, or nothing at the stream's end.
    fn poll_packet(&mut self, context: &mut Context) -> Poll<io::Result<Option<Bytes>>> {
        if let Some(packet) = self.waiting.remove(&self.next) {
            self.waiting_bytes -= packet.len() + BYTES_A_PACKET;
            return Poll::Ready(Ok(Some(packet)));
        }
        while let Some(chunk) = ready!(pin!(self.stream.read_chunk(usize::MAX, false)).poll(context))? {
            if chunk.offset == self.next {
                return Poll::Ready(Ok(Some(chunk.bytes)));
            }
            self.waiting_bytes += chunk.bytes.len() + BYTES_A_PACKET;
            if self.waiting_bytes / ALLOWANCE > self.charges.len() {
                self.charges.push(self.pool.take(ALLOWANCE / size_of::<f64>()).map_err(io::Error::other)?);
            }
            // The copy lets go of the whole batch of datagrams that these bytes arrived in.
            self.waiting.insert(chunk.offset, Bytes::copy_from_slice(&chunk.bytes));
        }
        Poll::Ready(Ok(None))
    }
}

impl AsyncRead for InOrder<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        while self.current.is_empty() {
            let Some(packet) = ready!(self.poll_packet(context))? else { break };
            self.next += packet.len() as u64;
            self.current = packet;
        }
        let len = self.current.len().min(out.remaining());
        out.put_slice(&self.current.split_to(len));
        Poll::Ready(Ok(()))
    }
}
