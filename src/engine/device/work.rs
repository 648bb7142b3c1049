//! A piece of work that either device could do, and the CPU's way of doing it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::cpu::{self, Context, Threads};
use crate::engine::CustomOp;
use crate::matrix::{Block, Pool, Shape};
use crate::ops::{Cancel, ComputeError, Op, Pass};

#[derive(Debug)]
pub enum Work<'a> {
    Pass(Cow<'a, Pass>),
    /// With the shape of its result.
    Whole(Cow<'a, Op>, Shape),
    Custom(Cow<'a, CustomOp>, Shape),
    /// `t(A) %*% B` where that is known to be symmetric, so one triangle is enough.
    SymmetricCrossprod(Shape),
    /// `t(X) %*% (X %*% v)`, from an X that is not dense and a column v.
    SparseChain(#[cfg_attr(not(feature = "gpu"), expect(dead_code))] Shape),
}

impl Work<'_> {
    /// Roughly the arithmetic, where an addition is 1.
    pub fn cost(&self, inputs: impl Iterator<Item = Shape>) -> usize {
        match self {
            Self::Pass(pass) => pass.cost(),
            Self::Whole(op, shape) => op.cost(&inputs.collect::<Vec<_>>(), *shape),
            Self::SymmetricCrossprod(shape) => {
                Op::CROSSPROD.cost(&inputs.collect::<Vec<_>>(), *shape) / 2
            }
            Self::SparseChain(_) => inputs
                .map(Shape::cells)
                .fold(0, usize::max)
                .saturating_mul(2),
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
    pub fn run(
        &self,
        work: &Work,
        inputs: Vec<Block>,
        cancel: &Cancel,
    ) -> Result<Vec<Block>, ComputeError> {
        let (pool, cost) = (&self.pool, work.cost(inputs.iter().map(Block::shape)));
        match work {
            Work::Pass(pass) => {
                let inputs = inputs
                    .into_iter()
                    .map(|input| input.to_dense(pool))
                    .collect::<Result<_, _>>()?;
                let outputs = self.threads.run(cost, pool, cancel, |context| {
                    cpu::run_pass(pass, inputs, context)
                })?;
                Ok(outputs.into_iter().map(Block::from).collect())
            }
            Work::Whole(op, shape) => {
                Ok(vec![self.threads.run(cost, pool, cancel, |context| {
                    cpu::run_whole(op, inputs, *shape, context)
                })?])
            }
            Work::SymmetricCrossprod(_) => {
                let (a, b) = (inputs[0].to_dense(pool)?, inputs[1].to_dense(pool)?);
                let kernel =
                    |context: Context| cpu::symmetric_crossprod(a.view(), b.view(), context);
                Ok(vec![self.threads.run(cost, pool, cancel, kernel)?.into()])
            }
            Work::SparseChain(_) => {
                let cost = inputs[0].nonzeros().map_or(cost, |nonzeros| 4 * nonzeros);
                Ok(vec![self.threads.run(cost, pool, cancel, |context| {
                    cpu::sparse::mmchain(&inputs[0], &inputs[1], context)
                })?])
            }
            Work::Custom(op, shape) => Ok(vec![op.run_on_cpu(&inputs, *shape, pool)?]),
        }
    }
}
