//! A bad network on loopback, between one analyst and one worker.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};

/// What happens to each packet, in both directions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// One way.
    pub delay: Duration,
    /// The most that is added to the delay at random, which reorders packets.
    pub jitter: Duration,
    /// The share of packets that are dropped.
    pub loss: f64,
    /// Larger packets are dropped.
    pub mtu: Option<usize>,
    /// The bytes a second that each direction carries, behind a queue as long as the round trip.
    pub rate: Option<f64>,
}

/// Forwards packets to a worker, and the worker's to whoever sent last.
pub struct Relay {
    address: SocketAddr,
    conditions: Arc<Mutex<Conditions>>,
    offered: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

impl Relay {
    pub fn start(worker: SocketAddr, conditions: Conditions) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let socket = runtime.block_on(UdpSocket::bind("127.0.0.1:0")).unwrap();
        socket2::SockRef::from(&socket)
            .set_recv_buffer_size(8 << 20)
            .ok();
        let (address, conditions) = (
            socket.local_addr().unwrap(),
            Arc::new(Mutex::new(conditions)),
        );
        let offered = Arc::<AtomicUsize>::default();
        runtime.spawn(forward(socket, worker, conditions.clone(), offered.clone()));
        Self {
            address,
            conditions,
            offered,
            _runtime: runtime,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The bytes that both ends have sent, whether or not they arrived.
    pub fn offered(&self) -> usize {
        self.offered.load(Ordering::Relaxed)
    }

    pub fn set(&self, conditions: Conditions) {
        *self.conditions.lock() = conditions;
    }
}

async fn forward(
    socket: UdpSocket,
    worker: SocketAddr,
    conditions: Arc<Mutex<Conditions>>,
    offered: Arc<AtomicUsize>,
) {
    let (mut random, mut buffer, mut analyst) =
        (StdRng::seed_from_u64(1), vec![0; 1 << 16], worker);
    let mut on_the_way: BTreeMap<(Instant, u64), (Vec<u8>, SocketAddr)> = BTreeMap::new();
    let mut free_at = [Instant::now(); 2];
    for number in 0.. {
        while let Some(arrived) = on_the_way
            .first_entry()
            .filter(|first| first.key().0 <= Instant::now())
        {
            let (packet, to) = arrived.remove();
            socket.send_to(&packet, to).await.ok();
        }
        let next = on_the_way.keys().next().map(|&(due, _)| due);
        let (len, from) = tokio::select! {
            Ok(received) = socket.recv_from(&mut buffer) => received,
            () = async { sleep_until(next.unwrap()).await }, if next.is_some() => continue,
            else => continue,
        };
        offered.fetch_add(len, Ordering::Relaxed);
        let (
            Conditions {
                delay,
                jitter,
                loss,
                mtu,
                rate,
            },
            now,
        ) = (*conditions.lock(), Instant::now());
        let (to, free_at) = if from == worker {
            (analyst, &mut free_at[0])
        } else {
            (worker, &mut free_at[1])
        };
        if from != worker {
            analyst = from;
        }
        let is_queue_full = rate.is_some() && *free_at > now + 2 * delay;
        if is_queue_full || mtu.is_some_and(|mtu| len > mtu) || random.random_bool(loss) {
            continue;
        }
        *free_at =
            now.max(*free_at) + Duration::from_secs_f64(rate.map_or(0.0, |rate| len as f64 / rate));
        on_the_way.insert(
            (*free_at + delay + jitter.mul_f64(random.random()), number),
            (buffer[..len].to_vec(), to),
        );
    }
}
