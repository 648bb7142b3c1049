//! An analyst who writes fragments by hand, and the data that these tests share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fedmat::engine::{Cancel, CustomOp, DeviceChoice, DeviceOptions};
use fedmat::io::ReadOptions;
use fedmat::matrix::{Block, Pool, Shape};
use fedmat::net::{
    FailureKind, Fragment, Identity, Input, LinkError, LinkOptions, Links, Open, Opened, Reply,
    Request, Site, SiteId, ValueId,
};
use fedmat::ops::{
    Distribution, Extent, Number, Op, Over, Program, Reduction, ReleaseClass, Signature, Unary,
};
use fedmat::worker::{Worker, WorkerBuilder};
use ndarray::Array2;

use crate::support::Installation;

pub const SUM: Op = Op::Reduce(Reduction::Sum, Over::All);
/// The sum of [`records`].
pub const TOTAL: f64 = 7140.0;

/// 40 records with the numbers from 0 to 119.
pub fn records() -> Array2<f64> {
    Array2::from_shape_fn((40, 3), |(row, col)| (3 * row + col) as f64)
}

/// A site with [`records`] in `data/x.csv`, under the names `a`, `b` and `c`.
pub fn site_with_records() -> Installation {
    let site = Installation::new();
    let lines: String = records()
        .rows()
        .into_iter()
        .map(|row| format!("{},{},{}\n", row[0], row[1], row[2]))
        .collect();
    site.write("data/x.csv", format!("a,b,c\n{lines}"));
    site
}

/// An embedded worker with [`records`] as `x`, which admits nobody yet, and then at `summaries`.
pub fn host() -> WorkerBuilder {
    let device = DeviceOptions {
        choice: DeviceChoice::Cpu,
        ..DeviceOptions::default()
    };
    Worker::builder()
        .device(device)
        .release(fedmat::Level::Summaries)
        .dataset("x", records())
}

/// An operation that calls `effect`, and gives 1.
pub fn side_effect(effect: impl Fn() + Send + Sync + 'static) -> (CustomOp, Op) {
    let (rows, cols) = (Extent::Fixed(1), Extent::Fixed(1));
    let signature = Signature {
        name: "effect".to_owned(),
        inputs: 1,
        rows,
        cols,
        class: ReleaseClass::Sum,
    };
    let custom = CustomOp::new(signature.clone(), move |_, mut out| {
        effect();
        out.fill(1.0);
        Ok(())
    });
    (custom, Op::Custom(Box::new(signature)))
}

/// Hours of work, unless it is cancelled.
pub fn endless() -> Fragment {
    let mut program = Program::new(0);
    let random = Op::Random {
        shape: Shape::new(600, 600),
        distribution: Distribution::Normal,
        density: Number(1.0),
        seed: 1,
    };
    let mut last = program.push(random, []);
    for _ in 0..20_000 {
        let product = program.push(Op::MATMUL, [last, last]);
        last = program.push(Op::Unary(Unary::Sin), [product]);
    }
    Fragment {
        fetch: vec![program.push(SUM, [last])],
        program,
        ..Fragment::default()
    }
}

/// Applies each operation to the result of the one before, and fetches the last.
pub fn chain(input: Input, ops: &[Op]) -> Fragment {
    let mut program = Program::new(1);
    let last = ops
        .iter()
        .fold(0, |last, op| program.push(op.clone(), [last]));
    Fragment {
        inputs: vec![input],
        program,
        fetch: vec![last],
        ..Fragment::default()
    }
}

pub fn cells(block: &Block) -> Vec<f64> {
    block.to_dense(&Pool::default()).unwrap().to_vec()
}

/// Asserts that the site answered with this kind of failure, and returns the message.
#[track_caller]
pub fn failure<T: std::fmt::Debug>(kind: FailureKind, outcome: Result<T, LinkError>) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(
        error.failure().map(|failure| failure.kind),
        Some(kind),
        "{error}"
    );
    error.to_string()
}

pub struct Client {
    pub links: Links,
    pub site: SiteId,
    pub cancel: Cancel,
    ids: AtomicU64,
}

impl Client {
    pub fn new(identity: &Identity, site: Site) -> Self {
        Self::with(identity, site, LinkOptions::default())
    }

    pub fn of(identity: &Identity, worker: &Worker) -> Self {
        Self::new(identity, worker.site("north").unwrap())
    }

    pub fn retrying(identity: &Identity, site: Site, patience: Duration) -> Self {
        let mut options = LinkOptions::default();
        options.retry_for = patience;
        Self::with(identity, site, options)
    }

    pub fn with(identity: &Identity, site: Site, options: LinkOptions) -> Self {
        let links = Links::new(identity.clone(), vec![site], options).unwrap();
        let site = links.sites().next().unwrap().0;
        Self {
            links,
            site,
            cancel: Cancel::default(),
            ids: AtomicU64::new(0),
        }
    }

    pub fn next_id(&self) -> ValueId {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    pub fn ask(&self, request: Request) -> Result<Reply, LinkError> {
        Ok(self
            .links
            .exchange(vec![(self.site, request)], &self.cancel)?
            .remove(0))
    }

    pub fn open_with(
        &self,
        path: &str,
        options: ReadOptions,
    ) -> Result<(ValueId, Opened), LinkError> {
        let id = self.next_id();
        let reply = self.ask(Request::Open(vec![Open {
            path: path.to_owned(),
            options,
            id,
        }]))?;
        let Reply::Opened(mut opened) = reply else {
            panic!("{reply:?}")
        };
        Ok((id, opened.remove(0)))
    }

    pub fn open(&self, path: &str) -> Result<ValueId, LinkError> {
        Ok(self.open_with(path, ReadOptions::default())?.0)
    }

    pub fn list(&self) -> Result<Vec<String>, LinkError> {
        let reply = self.ask(Request::List)?;
        let Reply::Listed(listed) = reply else {
            panic!("{reply:?}")
        };
        Ok(listed.into_iter().map(|dataset| dataset.path).collect())
    }

    pub fn run(&self, fragment: Fragment) -> Result<Vec<Block>, LinkError> {
        let reply = self.ask(Request::Run(fragment))?;
        let Reply::Ran(blocks) = reply else {
            panic!("{reply:?}")
        };
        Ok(blocks)
    }

    pub fn fetch(&self, id: ValueId, ops: &[Op]) -> Result<Vec<f64>, LinkError> {
        Ok(cells(&self.run(chain(Input::Held(id), ops))?[0]))
    }

    pub fn keep(&self, input: Input, ops: &[Op]) -> Result<ValueId, LinkError> {
        let (mut fragment, id) = (chain(input, ops), self.next_id());
        fragment.keep = vec![(fragment.fetch.remove(0), id)];
        self.run(fragment).map(|_| id)
    }

    pub fn free(&self, id: ValueId) {
        self.run(Fragment {
            free: vec![id],
            ..Fragment::default()
        })
        .unwrap();
    }

    /// Opens a dataset and sums it.
    pub fn total(&self, path: &str) -> Result<f64, LinkError> {
        Ok(self.fetch(self.open(path)?, &[SUM])?[0])
    }
}
