//! Puts a stream's packets back in order.
//!
//! quinn would do that, but it closes the connection once a stream has about a thousand gaps, which
//! one burst of loss makes on a long, fast link. Taking packets as they come also keeps a lost one
//! from stalling those behind it.

use std::collections::BTreeMap;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use quinn::RecvStream;
use tokio::io::{AsyncRead, ReadBuf};

use crate::matrix::{Buffer, Pool};

/// Packets that wait for an earlier one may take this much memory. More is charged to the pool, in
/// steps of this size.
const ALLOWANCE: usize = 16 << 20;
/// About what a waiting packet takes beside its bytes.
const BYTES_A_PACKET: usize = 96;

/// A stream's packets in any order, each with its offset.
pub(super) trait Packets {
    fn poll_any(&mut self, context: &mut Context) -> Poll<io::Result<Option<(u64, Bytes)>>>;
}

impl Packets for RecvStream {
    fn poll_any(&mut self, context: &mut Context) -> Poll<io::Result<Option<(u64, Bytes)>>> {
        let chunk = ready!(pin!(self.read_chunk(usize::MAX, false)).poll(context))?;
        Poll::Ready(Ok(chunk.map(|chunk| (chunk.offset, chunk.bytes))))
    }
}

pub(super) struct InOrder<'a, S> {
    stream: &'a mut S,
    /// What is left of the packet that is being read.
    current: Bytes,
    /// The offset of the packet after it.
    next: u64,
    waiting: BTreeMap<u64, Bytes>,
    waiting_bytes: usize,
    pool: &'a Pool,
    charges: Vec<Buffer>,
}

impl<'a, S: Packets> InOrder<'a, S> {
    pub fn new(stream: &'a mut S, pool: &'a Pool) -> Self {
        let (current, waiting) = (Bytes::new(), BTreeMap::new());
        Self {
            stream,
            current,
            next: 0,
            waiting,
            waiting_bytes: 0,
            pool,
            charges: Vec::new(),
        }
    }

    /// The next packet, or nothing at the stream's end.
    fn poll_packet(&mut self, context: &mut Context) -> Poll<io::Result<Option<Bytes>>> {
        if let Some(packet) = self.waiting.remove(&self.next) {
            self.waiting_bytes -= packet.len() + BYTES_A_PACKET;
            return Poll::Ready(Ok(Some(packet)));
        }
        while let Some((offset, bytes)) = ready!(self.stream.poll_any(context))? {
            if offset == self.next {
                return Poll::Ready(Ok(Some(bytes)));
            }
            self.waiting_bytes += bytes.len() + BYTES_A_PACKET;
            if self.waiting_bytes / ALLOWANCE > self.charges.len() {
                self.charges.push(
                    self.pool
                        .take(ALLOWANCE / size_of::<f64>())
                        .map_err(io::Error::other)?,
                );
            }
            // The copy lets go of the whole batch of datagrams that these bytes arrived in.
            self.waiting.insert(offset, Bytes::copy_from_slice(&bytes));
        }
        Poll::Ready(Ok(None))
    }
}

impl<S: Packets> AsyncRead for InOrder<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        while self.current.is_empty() {
            let Some(packet) = ready!(self.poll_packet(context))? else {
                break;
            };
            self.next += packet.len() as u64;
            self.current = packet;
        }
        let len = self.current.len().min(out.remaining());
        out.put_slice(&self.current.split_to(len));
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use tokio::io::AsyncReadExt;

    use super::*;

    /// The last one arrives first.
    impl Packets for Vec<(u64, Bytes)> {
        fn poll_any(&mut self, _: &mut Context) -> Poll<io::Result<Option<(u64, Bytes)>>> {
            Poll::Ready(Ok(self.pop()))
        }
    }

    fn packets(message: &[u8], size: usize) -> Vec<(u64, Bytes)> {
        (0..)
            .step_by(size)
            .zip(message.chunks(size).map(Bytes::copy_from_slice))
            .collect()
    }

    async fn read(mut packets: Vec<(u64, Bytes)>, pool: &Pool) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        InOrder::new(&mut packets, pool)
            .read_to_end(&mut message)
            .await
            .map(|_| message)
    }

    #[tokio::test]
    async fn thousands_of_gaps_are_closed() {
        let message: Vec<u8> = (0..100_000_u32).map(|at| (at % 251) as u8).collect();
        let mut packets = packets(&message, 13);
        packets.shuffle(&mut StdRng::seed_from_u64(1));
        assert_eq!(read(packets, &Pool::default()).await.unwrap(), message);
    }

    #[tokio::test]
    async fn nothing_after_a_missing_packet_is_read() {
        let mut packets = packets(b"abcdefgh", 2);
        packets.remove(2);
        assert_eq!(read(packets, &Pool::default()).await.unwrap(), b"abcd");
    }

    #[tokio::test]
    async fn packets_that_wait_count_towards_the_memory_limit() {
        let backwards = packets(&vec![7; ALLOWANCE + (2 << 20)], 1 << 20);
        let in_order = backwards.iter().rev().cloned().collect();
        let small = Pool::with_limit(1 << 20);
        assert!(read(in_order, &small).await.is_ok());
        assert!(read(backwards.clone(), &small).await.is_err());
        assert!(read(backwards, &Pool::default()).await.is_ok());
    }
}
