//! Values that do not fit in memory, and so are computed a panel of rows at a time.
//!
//! A streamed value is a recipe. A step that goes row by row only makes a longer recipe. The folds
//! that are ready share one [sweep](sweep::Sweep) down the rows, in which each panel is an ordinary
//! program on either device. Any other step needs its operands in memory.

mod feed;
mod folds;
mod plan;
mod sweep;

use std::fmt;
use std::sync::Arc;

pub(super) use plan::{run, store};

use self::sweep::Sweep;
use super::{Engine, Policy, Value};
use crate::matrix::{Block, Columns, Rect, Reservation, Shape};
use crate::ops::{Cancel, ComputeError, Op, Program};

/// A table that can be read from its first row to its last, any number of times.
pub(crate) trait RowSource: fmt::Debug + Send + Sync {
    fn shape(&self) -> Shape;

    /// If it is a frame, one with its kinds of columns and no rows.
    fn empty_frame(&self) -> Option<Columns>;

    /// Gives `sink` the ascending `cols` in pieces of about `rows` rows, until it returns false. A
    /// matrix is only asked for neighbouring columns.
    fn read(
        &self,
        cols: &[usize],
        rows: usize,
        sink: &mut dyn FnMut(Block) -> bool,
    ) -> Result<(), ComputeError>;
}

#[derive(Debug)]
pub(super) struct Stream {
    recipe: Recipe,
    /// As for [`RowSource::empty_frame`].
    pub empty_frame: Option<Columns>,
    /// The longest chain of recipes that leads here.
    depth: usize,
    /// For the recipe itself, which outlives the request that made it.
    _reservation: Option<Reservation>,
}

#[derive(Debug)]
enum Recipe {
    /// Some columns of a source. A sweep reads only those that it needs.
    Columns(Arc<dyn RowSource>, Vec<usize>),
    /// A step that goes row by row.
    Step(Op, Vec<Value>),
    /// One value above the next, from this row on.
    Stack(Vec<Value>, usize),
    /// The rows of a value for which a column is not 0.
    Filter([Value; 2]),
}

impl From<Arc<dyn RowSource>> for Value {
    fn from(source: Arc<dyn RowSource>) -> Self {
        let (shape, empty_frame) = (source.shape(), source.empty_frame());
        let stream = Stream {
            recipe: Recipe::Columns(source, Vec::from_iter(0..shape.cols)),
            empty_frame,
            depth: 0,
            _reservation: None,
        };
        Self::streamed(shape, stream)
    }
}

impl Engine {
    /// Gives `visit` the rows of `value` in memory: all at once, unless it is streamed.
    pub(crate) fn for_each_panel(
        &self,
        value: &Value,
        cancel: &Cancel,
        mut visit: impl FnMut(&Value) -> Result<(), ComputeError>,
    ) -> Result<(), ComputeError> {
        if value.stream().is_none() {
            return visit(value);
        }
        let runner = Runner {
            engine: self,
            policy: &Policy::NONE,
            cancel,
        };
        let mut sweep = Sweep::of_values(runner, std::slice::from_ref(value))?;
        while let Some(panel) = sweep.next(&[0])? {
            visit(&panel[0])?;
        }
        Ok(())
    }
}

/// Runs steps on values that are in memory.
#[derive(Clone, Copy)]
pub(super) struct Runner<'a> {
    pub engine: &'a Engine,
    pub policy: &'a Policy<'a>,
    pub cancel: &'a Cancel,
}

impl Runner<'_> {
    fn program(
        self,
        program: &Program,
        inputs: Vec<Value>,
        outputs: &[usize],
    ) -> Result<Vec<Value>, ComputeError> {
        let outcome = super::schedule::run(
            self.engine,
            program,
            inputs,
            outputs,
            self.cancel,
            self.policy,
            None,
        );
        outcome.map_err(|error| error.cause)
    }

    fn step(self, op: Op, inputs: Vec<Value>) -> Result<Value, ComputeError> {
        let mut program = Program::new(inputs.len());
        let result = program.push(op, Vec::from_iter(0..inputs.len()));
        Ok(self.program(&program, inputs, &[result])?.remove(0))
    }

    fn rows(self, value: &Value, rows: std::ops::Range<usize>) -> Result<Value, ComputeError> {
        let rect = Rect::new(rows, 0..value.shape().cols);
        match value.on_host() {
            _ if rect == value.shape().rect() => Ok(value.clone()),
            Some(Block::Dense(dense)) => Ok(dense.slice(rect).into()),
            _ => self.step(Op::Slice(rect), vec![value.clone()]),
        }
    }

    fn block(self, value: &Value) -> Result<Block, ComputeError> {
        Ok(self
            .engine
            .devices
            .fetch(std::slice::from_ref(value))?
            .remove(0))
    }
}

/// What a step that goes row by row does to a panel of so many `rows`.
fn on_panel(op: &Op, rows: usize) -> Op {
    match *op {
        Op::Repeat(shape) => Op::Repeat(Shape::new(rows, shape.cols)),
        Op::Slice(rect) => Op::Slice(Rect::new(0..rows, rect.cols)),
        Op::Assign(rect) => Op::Assign(Rect::new(0..rows, rect.cols)),
        _ => op.clone(),
    }
}
