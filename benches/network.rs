//! The network between one analyst and one worker, both in this process. Every result is checked.
//!
//! `cargo bench --bench network -- [latency] [bulk] [lossy] [slow] [long] [long_lossy] [huge]`
//!
//! With no name it runs all but `huge`, which moves more than 4 GiB each way and needs 9 GiB of
//! memory.

#[path = "../tests/it/support/relay.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod relay;

use std::error::Error;
use std::time::{Duration, Instant};

use fedmat::dml::Script;
use fedmat::engine::Cancel;
use fedmat::matrix::{Dense, Shape};
use fedmat::net::{Fragment, Identity, Input, Reply, Request, Site};
use fedmat::ops::Program;
use fedmat::worker::AuditLog;
use fedmat::{Binary, Matrix, Over, Session, Worker};
use ndarray::Array2;
use relay::{Conditions, Relay};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Benchmark = fn() -> Outcome;

const MEGABYTE: f64 = 1e6;
const CG_ITERATIONS: u32 = 40;
/// Recovers a vector of ones from `X %*% ones`.
const CONJUGATE_GRADIENTS: &str = "
    r = t(X) %*% rowSums(X); p = r; w = r * 0; norm = sum(r * r)
    for (i in 1:$iterations) {
        q = t(X) %*% (X %*% p); step = norm / sum(p * q)
        w = w + step * p; r = r - step * q
        before = norm; norm = sum(r * r); p = r + norm / before * p
        if (norm == 0) { stop('converged early, so the count of iterations is wrong') }
    }
    assert(max(abs(w - 1)) < 1e-6)";

struct Pair {
    session: Session,
    x: Matrix,
    total: f64,
    relay: Option<Relay>,
    _worker: Worker,
    _logs: tempfile::TempDir,
}

impl Pair {
    fn connect(link: Option<Conditions>, shape: Shape) -> Outcome<Self> {
        let (analyst, logs) = (Identity::generate(), tempfile::tempdir()?);
        let data = Array2::from_shape_simple_fn((shape.rows, shape.cols), || {
            f64::from(rand::random::<i8>())
        });
        let (total, log) = (data.sum(), AuditLog::new(logs.path().join("audit.jsonl")));
        let worker = Worker::builder()
            .dataset("x", data)
            .audit_log(log)
            .allow(analyst.id())
            .release(fedmat::Level::Summaries)
            .start()?;
        let direct = worker.address().ok_or("the worker does not listen")?;
        let relay = link.map(|link| Relay::start(direct, link));
        let address = relay.as_ref().map_or(direct, Relay::address);
        let site = Site::new("site", Some(address.to_string()), worker.id())?;
        let session = Session::builder().identity(analyst).site(site).build()?;
        Ok(Self {
            x: session.federated(&["site/x"])?,
            total,
            session,
            relay,
            _worker: worker,
            _logs: logs,
        })
    }

    fn small(link: Option<Conditions>) -> Outcome<Self> {
        Self::connect(link, Shape::new(100, 4))
    }

    /// In each round trip a number goes out, and a checked, audited sum comes back.
    fn time_round_trips(&self, label: &str, count: u32) -> Outcome {
        let time = |factor: u32| {
            let started = Instant::now();
            let sum = self
                .x
                .binary(Binary::Mul, f64::from(factor))?
                .sum(Over::All)?
                .to_scalar()?;
            assert_eq!(sum, self.total * f64::from(factor));
            Ok(started.elapsed())
        };
        let mut times: Vec<Duration> = (1..=count).map(time).collect::<Outcome<_>>()?;
        times.sort();
        let (median, worst) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        let mean = times.iter().sum::<Duration>() / count;
        println!(
            "{label}: a round trip takes {median:.1?} (median), {mean:.1?} (mean), {worst:.1?} (99th percentile)"
        );
        Ok(())
    }

    fn time_conjugate_gradients(&self, label: &str) -> Outcome {
        let (script, before) = (
            Script::parse(CONJUGATE_GRADIENTS)?,
            self.session.stats().round_trips,
        );
        let run = script
            .on(&self.session)
            .input("X", self.x.clone())
            .argument("iterations", i64::from(CG_ITERATIONS));
        let started = Instant::now();
        run.run(&[])?;
        let (took, trips) = (started.elapsed(), self.session.stats().round_trips - before);
        println!(
            "{label}: {CG_ITERATIONS} iterations of conjugate gradients take {took:.2?} and {trips} round trips"
        );
        Ok(())
    }

    /// Sends a fragment that moves `bytes`, and returns the replies with the megabytes a second.
    fn exchange(&self, fragment: Fragment, bytes: usize) -> Outcome<(Vec<Reply>, f64)> {
        let (links, started) = (self.session.links(), Instant::now());
        let replies = links.exchange(
            vec![(links.find("site")?, Request::Run(fragment))],
            &Cancel::default(),
        )?;
        Ok((
            replies,
            bytes as f64 / started.elapsed().as_secs_f64() / MEGABYTE,
        ))
    }

    /// Uploads a matrix and fetches it, `laps` times on one connection, and reports each lap.
    fn time_transfers(&self, label: &str, bytes: usize, laps: u64) -> Outcome {
        let with = |input| Fragment {
            inputs: vec![input],
            program: Program::new(1),
            ..Fragment::default()
        };
        let mut rates = [Vec::new(), Vec::new()];
        // The session numbers its own values from 0.
        for id in u64::MAX - laps..u64::MAX {
            let mut cells = self
                .session
                .engine()
                .pool()
                .take(bytes / size_of::<f64>())?;
            cells
                .iter_mut()
                .enumerate()
                .for_each(|(index, cell)| *cell = index as f64);
            let upload = Input::Upload(Dense::new(Shape::new(cells.len(), 1), cells).into());
            let (_, up) = self.exchange(
                Fragment {
                    free: vec![id - 1],
                    keep: vec![(0, id)],
                    ..with(upload)
                },
                bytes,
            )?;
            // The buffer that was just sent may be the one that the reply arrives in.
            drop(
                self.session
                    .engine()
                    .pool()
                    .filled(bytes / size_of::<f64>(), -1.0)?,
            );
            let (replies, down) = self.exchange(
                Fragment {
                    fetch: vec![0],
                    ..with(Input::Held(id))
                },
                bytes,
            )?;
            let [Reply::Ran(blocks)] = &replies[..] else {
                return Err("the reply has no block".into());
            };
            let back = blocks[0].as_dense().ok_or("the block is not dense")?;
            assert!(
                back.view()
                    .cells()
                    .eq((0..bytes / size_of::<f64>()).map(|index| index as f64))
            );
            rates
                .iter_mut()
                .zip([up, down])
                .for_each(|(rates, rate)| rates.push(format!("{rate:.1}")));
        }
        let [up, down] = rates.map(|rates| rates.join(", "));
        println!(
            "{label}: {} MiB go up at {up} MB/s and down at {down} MB/s",
            bytes >> 20
        );
        if let Some(relay) = &self.relay {
            let sent = relay.offered() as f64 / (2 * laps as usize * bytes) as f64;
            println!("{label}: {sent:.2} bytes were sent for each byte of the matrix");
        }
        Ok(())
    }
}

fn link(one_way_millis: u64, megabits: f64, loss: f64) -> Option<Conditions> {
    let (delay, rate) = (
        Duration::from_millis(one_way_millis),
        Some(megabits * MEGABYTE / 8.0),
    );
    Some(Conditions {
        delay,
        rate,
        loss,
        mtu: Some(1472),
        ..Conditions::default()
    })
}

fn latency() -> Outcome {
    Pair::small(None)?.time_round_trips("loopback", 20_000)
}

fn bulk() -> Outcome {
    Pair::small(None)?.time_transfers("loopback", 512 << 20, 4)
}

fn huge() -> Outcome {
    Pair::small(None)?.time_transfers("loopback", 4200 << 20, 1)
}

fn lossy() -> Outcome {
    let label = "100 Mbit/s (12.5 MB/s), 50 ms, 1% loss";
    let pair = Pair::connect(link(25, 100.0, 0.01), Shape::new(1000, 200))?;
    pair.time_round_trips(label, 100)?;
    pair.time_conjugate_gradients(label)?;
    pair.time_transfers(label, 32 << 20, 2)
}

fn long_lossy() -> Outcome {
    Pair::small(link(50, 1000.0, 0.01))?.time_transfers(
        "1 Gbit/s (125 MB/s), 100 ms, 1% loss",
        256 << 20,
        2,
    )
}

fn slow() -> Outcome {
    Pair::small(link(25, 10.0, 0.0))?.time_transfers("10 Mbit/s (1.25 MB/s), 50 ms", 8 << 20, 1)
}

fn long() -> Outcome {
    Pair::small(link(50, 1000.0, 0.0))?.time_transfers("1 Gbit/s (125 MB/s), 100 ms", 512 << 20, 2)
}

fn main() -> Outcome {
    let all: [(&str, Benchmark); 7] = [
        ("latency", latency),
        ("bulk", bulk),
        ("lossy", lossy),
        ("slow", slow),
        ("long", long),
        ("long_lossy", long_lossy),
        ("huge", huge),
    ];
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|wanted| all.iter().all(|(name, _)| name != wanted))
    {
        return Err(format!("no benchmark is named {unknown}").into());
    }
    let is_wanted = |name: &str| {
        if wanted.is_empty() {
            name != "huge"
        } else {
            wanted.iter().any(|one| one == name)
        }
    };
    all.into_iter()
        .filter(|(name, _)| is_wanted(name))
        .try_for_each(|(_, run)| run())
}
