//! Folds that share one sweep, and the merging of their panels' results.

use super::Runner;
use super::sweep::{Sweep, Target};
use crate::cpu::Tally;
use crate::engine::Value;
use crate::matrix::{Axis, Dense, Shape};
use crate::ops::{Binary, ComputeError, Op};

/// A step that folds so many `rows` into a result of this `shape`.
pub struct Fold {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub rows: usize,
    pub shape: Shape,
}

#[derive(Default)]
struct Partial {
    total: Option<Value>,
    /// Counts of the cells that differ from the commonest cannot be merged, but their tallies can.
    tallies: Vec<Tally>,
    is_settled: bool,
}

impl Partial {
    fn add(&mut self, runner: Runner, fold: &Fold, panel: Value) -> Result<(), ComputeError> {
        let total = match (&fold.op, self.total.take()) {
            (&Op::NonModalCount { enough }, _) => {
                let panel = runner.block(&panel)?.to_dense(runner.engine.pool())?;
                self.tallies.resize(fold.shape.cols, Tally::default());
                let count = |(col, tally): (usize, &mut Tally)| {
                    tally.add_column(panel.view(), col, enough);
                    tally.non_modal_count().min(enough) as f64
                };
                let counts = Vec::from_iter(self.tallies.iter_mut().enumerate().map(count));
                self.is_settled = counts.iter().all(|&count| count == enough as f64);
                Dense::new(fold.shape, counts).into()
            }
            (_, None) => panel,
            (Op::QrFactor, Some(total)) => {
                let stacked = runner.step(Op::Bind(Axis::Rows), vec![total, panel])?;
                runner.step(Op::QrFactor, vec![stacked])?
            }
            (Op::Reduce(member, _) | Op::GroupReduce(member, _), Some(total)) => {
                runner.step(Op::Binary(member.merge()), vec![total, panel])?
            }
            (_, Some(total)) => runner.step(Op::Binary(Binary::Add), vec![total, panel])?,
        };
        // A result that stayed on a GPU would keep its panel alive, in case it must be redone.
        self.total = Some(runner.block(&total)?.into());
        Ok(())
    }
}

/// The results of `folds`, which read as many rows.
pub fn run(runner: Runner, folds: Vec<Fold>) -> Result<Vec<Value>, ComputeError> {
    let targets = folds.iter().map(|fold| match fold.op {
        Op::NonModalCount { .. } => Target::Value(&fold.inputs[0]),
        _ => Target::Fold(&fold.op, &fold.inputs),
    });
    let mut sweep = Sweep::new(runner, folds[0].rows, targets)?;
    let mut partials = Vec::from_iter(folds.iter().map(|_| Partial::default()));
    let mut open = Vec::from_iter(0..folds.len());
    while !open.is_empty()
        && let Some(panels) = sweep.next(&open)?
    {
        for (&index, panel) in open.iter().zip(panels) {
            partials[index].add(runner, &folds[index], panel)?;
        }
        open.retain(|&index| !partials[index].is_settled);
    }
    Ok(partials
        .into_iter()
        .map(|partial| partial.total.expect("a sweep has a panel"))
        .collect())
}
