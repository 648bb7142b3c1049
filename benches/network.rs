//! The network between one analyst and one worker, both in this process. Every result is checked.
//!
//! `cargo bench --bench network -- [latency] [bulk] [huge] [lossy] [long] [memory]`

#[path = "../tests/it/support/relay.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod relay;

use std::error::Error;
use std::time::{Duration, Instant};

use fedmat::coordinator::{Matrix, Session};
use fedmat::engine::Cancel;
use fedmat::matrix::{Dense, Pool, Shape};
use fedmat::net::{Fragment, Identity, Input, Reply, Request, Site};
use fedmat::ops::{Binary, Over, Program};
use fedmat::worker::{AuditLog, Worker};
use ndarray::Array2;
use relay::{Conditions, Relay};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Benchmark = fn() -> Outcome;

const MEGABYTE: f64 = 1e6;

struct Pair {
    session: Session,
    x: Matrix,
    _relay: Option<Relay>,
    _worker: Worker,
    _logs: tempfile::TempDir,
}

impl Pair {
    fn connect(link: Option<Conditions>) -> Outcome<Self> {
        let (analyst, logs) = (Identity::generate(), tempfile::tempdir()?);
        let log = AuditLog::new(logs.path().join("audit.jsonl"));
        let worker = Worker::builder().dataset("x", Array2::<f64>::ones((100, 4))).audit_log(log);
        let worker = worker.allow(analyst.id()).start()?;
        let direct = worker.address().ok_or("the worker does not listen")?;
        let relay = link.map(|link| Relay::start(direct, link));
        let address = relay.as_ref().map_or(direct, Relay::address);
        let site = Site::new("site", Some(address.to_string()), worker.id())?;
        let session = Session::builder().identity(analyst).site(site).build()?;
        Ok(Self { x: session.federated(&["site/x"])?, session, _relay: relay, _worker: worker, _logs: logs })
    }

    /// One round trip: a number goes out, and a checked, audited sum comes back.
    fn iterate(&self, factor: u32) -> Outcome {
        let sum = self.x.binary(Binary::Mul, f64::from(factor))?.sum(Over::All)?.to_scalar()?;
        assert_eq!(sum, 400.0 * f64::from(factor));
        Ok(())
    }

    fn time_iterations(&self, label: &str, count: u32) -> Outcome {
        let time = |factor| {
            let started = Instant::now();
            self.iterate(factor).map(|()| started.elapsed())
        };
        let mut times: Vec<Duration> = (0..count).map(time).collect::<Outcome<_>>()?;
        times.sort();
        let (median, worst) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        let mean = times.iter().sum::<Duration>() / count;
        println!("{label}: a round trip takes {median:.1?} (median), {mean:.1?} (mean), {worst:.1?} (99th percentile)");
        Ok(())
    }

    /// Uploads a matrix and fetches it, `laps` times, and reports the last lap.
    fn time_transfers(&self, label: &str, bytes: usize, laps: u64) -> Outcome {
        let mut cells = Pool::default().take(bytes / size_of::<f64>())?;
        cells.iter_mut().enumerate().for_each(|(index, cell)| *cell = index as f64);
        let sent = Dense::new(Shape::new(cells.len(), 1), cells);
        let (links, mut rates) = (self.session.links(), [0.0; 2]);
        let site = links.find("site")?;
        let mut timed = |direction: usize, fragment| {
            let started = Instant::now();
            let replies = links.exchange(vec![(site, Request::Run(fragment))], &Cancel::default());
            rates[direction] = bytes as f64 / started.elapsed().as_secs_f64() / MEGABYTE;
            replies
        };
        for id in u64::MAX - laps..u64::MAX {
            let with = |input| Fragment { inputs: vec![input], program: Program::new(1), ..Fragment::default() };
            timed(0, Fragment { free: vec![id - 1], keep: vec![(0, id)], ..with(Input::Upload(sent.clone().into())) })?;
            let replies = timed(1, Fragment { fetch: vec![0], ..with(Input::Held(id)) })?;
            let [Reply::Ran(blocks)] = &replies[..] else { return Err("the reply has no block".into()) };
            assert!(blocks[0].as_dense().is_some_and(|back| back.view().as_slice() == sent.view().as_slice()));
        }
        println!("{label}: {} MiB go up at {:.1} MB/s and down at {:.1} MB/s", bytes >> 20, rates[0], rates[1]);
        Ok(())
    }
}

fn latency() -> Outcome {
    Pair::connect(None)?.time_iterations("loopback", 20_000)
}

fn bulk() -> Outcome {
    Pair::connect(None)?.time_transfers("loopback", 512 << 20, 3)
}

/// Needs 14 GiB of memory.
fn huge() -> Outcome {
    Pair::connect(None)?.time_transfers("loopback", 4200 << 20, 1)
}

fn link(one_way_millis: u64, megabits: f64, loss: f64) -> Option<Conditions> {
    let (delay, rate) = (Duration::from_millis(one_way_millis), Some(megabits * MEGABYTE / 8.0));
    Some(Conditions { delay, rate, loss, mtu: Some(1472), ..Conditions::default() })
}

fn lossy() -> Outcome {
    let (pair, label) = (Pair::connect(link(25, 100.0, 0.01))?, "100 Mbit/s, 50 ms, 1% loss");
    pair.time_iterations(label, 200)?;
    pair.time_transfers(label, 32 << 20, 2)
}

fn long() -> Outcome {
    Pair::connect(link(50, 1000.0, 0.0))?.time_transfers("1 Gbit/s, 100 ms", 512 << 20, 2)
}

fn memory() -> Outcome {
    let resident = || -> Outcome<String> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        Ok(status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or_default().trim().to_owned())
    };
    let pair = Pair::connect(None)?;
    for done in 1..=100_000 {
        pair.iterate(done)?;
        if [1000, 10_000, 50_000, 100_000].contains(&done) {
            println!("after {done} iterations, analyst and worker together hold {}", resident()?);
        }
    }
    Ok(())
}

fn main() -> Outcome {
    let all: [(&str, Benchmark); 6] =
        [("latency", latency), ("bulk", bulk), ("huge", huge), ("lossy", lossy), ("long", long), ("memory", memory)];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|wanted| all.iter().all(|(name, _)| name != wanted)) {
        return Err(format!("no benchmark is named {unknown}").into());
    }
    let is_wanted = |name: &str| if wanted.is_empty() { name != "huge" } else { wanted.iter().any(|one| one == name) };
    all.into_iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(_, run)| run())
}
