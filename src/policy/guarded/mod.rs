//! Computes the [`Guarded`] operations. General operations count and sum on whichever device suits
//! them, and pure functions here then suppress or merge what would set too few records apart.

mod bins;
mod hinge;
mod nearest;
mod summary;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

pub use self::summary::Withheld;
use super::Thresholds;
use crate::engine::{Cancel, Engine, Value};
use crate::matrix::{Dense, Pooled, Shape};
use crate::ops::{ComputeError, Guarded, Program, ProgramError, Slot};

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
    cancel: &Cancel,
) -> std::result::Result<Vec<Value>, ProgramError> {
    let context = Context {
        engine,
        cancel,
        thresholds: None,
        key_seed: &|seed| seed,
    };
    engine.run_guarded(program, inputs, outputs, cancel, &|_, op, inputs| {
        context.compute(op, inputs)
    })
}

impl Context<'_> {
    pub fn compute(&self, op: Guarded, inputs: Vec<Value>) -> Result<Value> {
        let x = &inputs[0];
        let result = match op {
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
