//! How `auto` chooses a device: by measured speeds, counting transfers and where the data already
//! is.
//!
//! An upload or a compilation pays only if the work comes again, which nobody can foresee. So work
//! stays on the CPU until the time that the GPU would have saved covers that price, which never
//! costs more than twice the best choice. Nor can anybody foresee that the CPU will need a result.
//! Such a download is charged to the work that led to it.

use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::engine::Value;
use crate::engine::device::work::Work;
use crate::matrix::{Block, Shape};
use crate::ops::Op;

const MAX_REMEMBERED_KINDS: usize = 4096;
/// A loss counts this many times, so that trying the GPU again adds at most a quarter to the CPU's
/// time.
const LOSS_WEIGHT: f64 = 4.0;

/// What a piece of work asks of a device.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Read and written.
    pub bytes: usize,
    /// Arithmetic, where an addition is 1.
    pub operations: usize,
}

impl Load {
    pub fn of(work: &Work, inputs: &[Value]) -> Self {
        let stored = |input: &Value| {
            input
                .0
                .host
                .get()
                .and_then(Block::nonzeros)
                .unwrap_or(input.shape().cells())
        };
        let written = work
            .output_shapes()
            .into_iter()
            .map(Shape::cells)
            .fold(0, usize::saturating_add);
        let read = match work {
            Work::Whole(op, _) if matches!(**op, Op::Slice(_)) => written,
            _ => inputs.iter().map(stored).sum(),
        };
        let density = inputs.first().map_or(1.0, |x| {
            stored(x).max(1) as f64 / x.shape().cells().max(1) as f64
        });
        let operations = (work.cost(inputs.iter().map(Value::shape)) as f64 * density) as usize;
        Self {
            bytes: written
                .saturating_add(read)
                .saturating_mul(size_of::<f64>()),
            operations,
        }
    }

    /// One figure for when nothing is measured yet. A core adds about as fast as it reads a byte.
    pub fn weight(self) -> usize {
        self.bytes.max(self.operations) / 4
    }
}

/// A device's roofline.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rates {
    pub bytes_per_second: f64,
    pub operations_per_second: f64,
}

impl Rates {
    fn seconds(self, load: Load) -> f64 {
        (load.bytes as f64 / self.bytes_per_second)
            .max(load.operations as f64 / self.operations_per_second)
    }
}

/// What was measured on this machine.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Speeds {
    pub cpu: Rates,
    pub gpu: Rates,
    pub upload_bytes_per_second: f64,
    pub download_bytes_per_second: f64,
    /// From recording the least work to having its result.
    pub latency_seconds: f64,
    pub compile_seconds: f64,
}

impl Speeds {
    pub fn are_plausible(&self) -> bool {
        let rates =
            [self.cpu, self.gpu].map(|rates| [rates.bytes_per_second, rates.operations_per_second]);
        let transfers = [self.upload_bytes_per_second, self.download_bytes_per_second];
        rates
            .as_flattened()
            .iter()
            .chain(&transfers)
            .all(|&rate| rate > 0.0)
            && self.latency_seconds.min(self.compile_seconds) >= 0.0
    }
}

/// The bytes that a piece of work would move.
pub struct Transfers<'a> {
    /// Of inputs that the card lacks.
    pub missing: usize,
    pub largest_missing: Option<&'a Value>,
    /// Of inputs that only the card has.
    pub stranded: usize,
    pub results: usize,
    /// The stake in one of the stranded inputs.
    pub stake: Option<Stake>,
    /// Whether inputs and results can all stay on the card. Otherwise they stream, every time.
    pub fits: bool,
}

/// The seconds that the GPU would have saved on one kind of work, less what it has lost there.
type Account = Arc<Mutex<f64>>;

/// What the GPU has gained on the way to a value that only the card holds.
#[derive(Clone, Debug)]
pub struct Stake {
    /// Of the first piece of work on that way.
    account: Account,
    saved_seconds: f64,
    download_bytes_per_second: f64,
}

impl Stake {
    pub fn pay_for_download(self, bytes: usize) {
        let loss = bytes as f64 / self.download_bytes_per_second - self.saved_seconds;
        *self.account.lock() -= LOSS_WEIGHT * loss.max(0.0);
    }
}

#[derive(Debug)]
pub struct Placement {
    speeds: Speeds,
    accounts: Mutex<FxHashMap<u64, Account>>,
}

impl Placement {
    pub fn new(speeds: Speeds) -> Self {
        Self {
            speeds,
            accounts: Mutex::default(),
        }
    }

    /// The stake in the results, if the work should go to the GPU.
    pub fn place(&self, work: &Work, load: Load, transfers: Transfers) -> Option<Stake> {
        let speeds = &self.speeds;
        let download = |bytes: usize| bytes as f64 / speeds.download_bytes_per_second;
        let upload = transfers.missing as f64 / speeds.upload_bytes_per_second;
        let fetching = if transfers.stranded > 0 {
            speeds.latency_seconds + download(transfers.stranded)
        } else {
            0.0
        };
        let streaming = if transfers.fits {
            0.0
        } else {
            upload + download(transfers.results)
        };
        let saving = (speeds.cpu.seconds(load) + fetching)
            - (speeds.latency_seconds + speeds.gpu.seconds(load) + streaming);
        if saving <= 0.0 {
            return None;
        }
        let covers = |forgone: &mut f64, price: f64| {
            *forgone = price.min(*forgone + saving);
            *forgone >= price
        };
        let covers_upload = |input: &Value| covers(&mut input.0.card.lock().forgone, upload);
        let is_worth_uploading =
            !transfers.fits || transfers.largest_missing.is_none_or(covers_upload);

        let account = self.account(work);
        let is_worth_compiling = covers(&mut account.lock(), speeds.compile_seconds);
        let download_bytes_per_second = speeds.download_bytes_per_second;
        let mut stake = transfers.stake.unwrap_or(Stake {
            account,
            saved_seconds: 0.0,
            download_bytes_per_second,
        });
        stake.saved_seconds += saving - fetching;
        (is_worth_compiling && is_worth_uploading).then_some(stake)
    }

    fn account(&self, work: &Work) -> Account {
        let mut accounts = self.accounts.lock();
        if accounts.len() == MAX_REMEMBERED_KINDS {
            accounts.clear();
        }
        accounts.entry(kind(work)).or_default().clone()
    }
}

/// Work of one kind mostly runs the same shaders.
fn kind(work: &Work) -> u64 {
    match work {
        Work::Pass(pass) => FxBuildHasher.hash_one(&pass.program.steps),
        Work::Whole(op, _) => FxBuildHasher.hash_one(op.to_string()),
        Work::SymmetricCrossprod(_) | Work::SparseChain(_) => {
            FxBuildHasher.hash_one(std::mem::discriminant(work))
        }
        Work::Custom(op, _) => FxBuildHasher.hash_one(op.signature()),
    }
}
