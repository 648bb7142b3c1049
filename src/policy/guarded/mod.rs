//! Computes the [`Guarded`] operations. General operations count and sum on whichever device suits
//! them, and pure functions here then suppress or merge what would set too few records apart.

mod bins;
mod cohort;
mod counts;
mod hinge;
mod life_table;
mod nearest;
mod summary;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

pub use self::summary::Withheld;
use super::conditions::Marked;
use super::private::check_terms;
use super::{Noise, Rho, Thresholds};
use crate::engine::{Cancel, Engine, Policy, Stopwatch, Value};
use crate::matrix::{Block, Columns, Dense, Pooled, Shape};
use crate::ops::{ComputeError, Guarded, Op, Program, ProgramError, Slot};

type Result<T> = std::result::Result<T, ComputeError>;

/// Where, and under which rules, a guarded operation is computed.
pub(super) struct Context<'a> {
    pub engine: &'a Engine,
    pub cancel: &'a Cancel,
    /// Missing where anything may leave.
    pub thresholds: Option<Thresholds>,
    /// Turns the analyst's seed into one that the analyst cannot know.
    pub key_seed: &'a dyn Fn(u64) -> u64,
}

/// [`Engine::run`] with guarded operations, for the analyst's own data.
pub fn run_unrestricted(
    engine: &Engine,
    program: &Program,
    inputs: Vec<Value>,
    outputs: &[Slot],
    stopwatch: Option<&Stopwatch>,
    cancel: &Cancel,
) -> std::result::Result<Vec<Value>, ProgramError> {
    let context = Context {
        engine,
        cancel,
        thresholds: None,
        key_seed: &|seed| seed,
    };
    let compute = |_, op: &Guarded, inputs| context.compute(op, inputs);
    let policy = Policy {
        compute: &compute,
        is_dense: false,
        needs_float64: false,
        stopwatch,
    };
    engine.run_guarded(program, inputs, outputs, cancel, &policy)
}

/// The `result` of `op` without what rests on the `marked` columns of its records.
pub(super) fn withhold(op: &Guarded, result: Block, marked: &Marked) -> Block {
    let Some(cells) = result.as_dense().filter(|_| marked.first().is_some()) else {
        return result;
    };
    let Shape { rows, cols } = cells.shape();
    let shown = |(index, cell): (usize, f64)| match (op, index / cols, index % cols) {
        (Guarded::Summary, row, col) if marked.at(col).is_some() && row + 1 == rows => {
            let is_rare_itself = Withheld::from_code(cell) == Some(Withheld::RareValue);
            f64::from(if is_rare_itself {
                Withheld::RareValue
            } else {
                Withheld::RareCondition
            } as u8)
        }
        (Guarded::Summary, _, col) | (Guarded::Bins, col, _) if marked.at(col).is_none() => cell,
        (Guarded::CohortChange, ..) => cell,
        _ => f64::NAN,
    };
    Dense::new(
        cells.shape(),
        Vec::from_iter(cells.view().cells().enumerate().map(shown)),
    )
    .into()
}

impl Context<'_> {
    pub fn compute(&self, op: &Guarded, inputs: Vec<Value>) -> Result<Value> {
        let x = &inputs[0];
        check_terms(op)?;
        let result = match *op {
            Guarded::NoisySum { bound, cost, .. } => self.noisy_sum(inputs, bound.0, Rho(cost)),
            Guarded::NoisyLevels { most, cost, .. } => {
                return self.noisy_levels(x, most, Rho(cost));
            }
            Guarded::CommonLevels { most } => return self.common_levels(x, most),
            Guarded::Counts(ref codings) => self.counts(x, codings),
            Guarded::Cohort => self.cohort(x, &inputs[1]).map(|(keep, _)| keep),
            Guarded::CohortChange => self
                .cohort(x, &inputs[1])
                .map(|(_, change)| Dense::scalar(change)),
            Guarded::IsCommon => self.is_common(x),
            Guarded::LifeTable(ref groups) => self.life_table(x, groups),
            Guarded::NearestCentre { centres } => {
                self.nearest_centre_sums(x, &self.on_host(&inputs[1])?, centres)
            }
            Guarded::Bins => self.bins(x, &self.on_host(&inputs[1])?),
            Guarded::Summary => self.summary(x),
            Guarded::Folds { seed } => self.folds(x.shape().rows, (self.key_seed)(seed)),
            // A model then has the same loss on the analyst's own data as at a site with the usual
            // thresholds.
            Guarded::SharedHinge => self.shared_hinge(
                &self.on_host(x)?,
                self.thresholds.unwrap_or_default().min_group,
            ),
        };
        result.map(Value::from)
    }

    /// On the analyst's own data. A site's gate fuses the clipping with the steps before it.
    fn noisy_sum(&self, mut inputs: Vec<Value>, bound: f64, cost: Rho) -> Result<Dense> {
        let records = inputs[0].shape().rows;
        inputs.push(Dense::scalar(bound).into());
        let [total] = self.run(inputs, |program| {
            [program.push(Op::ClippedSum, Vec::from_iter(0..program.inputs))]
        })?;
        Noise::of_sum(records, total.shape().cells(), bound, cost).add_to(
            &total,
            self.engine,
            self.cancel,
        )
    }

    /// Whether a site with so few `records` tells nothing of them.
    fn is_too_few(&self, records: usize) -> bool {
        self.thresholds
            .is_some_and(|thresholds| (1..thresholds.min_records).contains(&records))
    }

    fn is_small(&self, count: usize) -> bool {
        (1..self.min_group()).contains(&count)
    }

    fn columns(&self, value: &Value) -> Result<Columns> {
        Ok(self.engine.fetch(std::slice::from_ref(value))?[0].to_columns(self.engine.pool())?)
    }

    fn min_group(&self) -> usize {
        self.thresholds
            .map_or(1, |thresholds| thresholds.min_group.max(1))
    }

    /// Runs the program that `build` writes, and brings the slots that it returns to the host.
    fn run<const N: usize>(
        &self,
        inputs: Vec<Value>,
        build: impl FnOnce(&mut Program) -> [Slot; N],
    ) -> Result<[Dense; N]> {
        let mut program = Program::new(inputs.len());
        let outputs = build(&mut program);
        let values = self
            .engine
            .run(&program, inputs, &outputs, self.cancel)
            .map_err(|error| error.cause)?;
        let results = values
            .iter()
            .map(|value| self.on_host(value))
            .collect::<Result<Vec<_>>>()?;
        Ok(results.try_into().expect("each output has a result"))
    }

    fn on_host(&self, value: &Value) -> Result<Dense> {
        Ok(self.engine.fetch(std::slice::from_ref(value))?[0].to_dense(self.engine.pool())?)
    }

    /// The middles of `records` equal steps from 0 to 1, shuffled.
    fn folds(&self, records: usize, seed: u64) -> Result<Dense> {
        let middles = (0..records).map(|place| (place as f64 + 0.5) / records as f64);
        let mut places = Pooled::collect(self.engine.pool(), middles)?;
        places.shuffle(&mut StdRng::seed_from_u64(seed));
        Ok(Dense::new(Shape::new(records, 1), places))
    }
}
