//! A piece of work that either device could do, and the CPU's way of doing it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::cpu::{self, Threads};
use crate::engine::CustomOp;
use crate::matrix::{Block, Pool, Shape};
use crate::ops::{Cancel, ComputeError, Op, Pass};

#[derive(Debug)]
pub enum Work<'a> {
    Pass(Cow<'a, Pass>),
    /// With the shape of its result.
    Whole(Cow<'a, Op>, Shape),
    Custom(Cow<'a, CustomOp>, Shape),
}

impl Work<'_> {
    /// Roughly the arithmetic, where an addition is 1.
    pub fn cost(&self, inputs: impl Iterator<Item = Shape>) -> usize {
        match self {
            Self::Pass(pass) => pass.cost(),
            Self::Whole(op, shape) => op.cost(&inputs.collect::<Vec<_>>(), *shape),
            Self::Custom(_, shape) => inputs.map(Shape::cells).fold(shape.cells(), usize::max),
        }
    }
}

/// The host's memory and threads. Clones share them.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub pool: Pool,
    pub threads: Arc<Threads>,
}

impl Cpu {
    pub fn run(&self, work: &Work, inputs: Vec<Block>, cancel: &Cancel) -> Result<Vec<Block>, ComputeError> {
        let (pool, cost) = (&self.pool, work.cost(inputs.iter().map(Block::shape)));
        match work {
            Work::Pass(pass) => {
                let inputs = inputs.into_iter().map(|input| input.to_dense(pool)).collect::<Result<_, _>>()?;
                let outputs = self.threads.run(cost, pool, cancel, |context| cpu::run_pass(pass, inputs, context))?;
                Ok(outputs.into_iter().map(Block::from).collect())
            }
            Work::Whole(op, shape) => {
                Ok(vec![self.threads.run(cost, pool, cancel, |context| cpu::run_whole(op, inputs, *shape, context))?])
            }
            Work::Custom(op, shape) => Ok(vec![op.run_on_cpu(&inputs, *shape, pool)?]),
        }
    }
}
