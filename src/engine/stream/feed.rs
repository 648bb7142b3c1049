//! Rows that come in pieces of any size, cut to the size that a sweep asks for.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use super::sweep::Sweep;
use super::{Recipe, RowSource, Runner};
use crate::engine::Value;
use crate::matrix::{Axis, Block};
use crate::ops::{ComputeError, Op};

const MISCOUNTED: ComputeError =
    ComputeError::Domain("a selector or a file has another number of rows than was declared");

type Pieces<'a> = Box<dyn FnMut() -> Result<Option<Value>, ComputeError> + 'a>;

pub struct Feed<'a> {
    runner: Runner<'a>,
    pieces: Pieces<'a>,
    /// The latest piece, and how many of its rows are taken.
    current: Option<(Value, usize)>,
    /// The rows still to come, where there must be no more than that.
    due: Option<usize>,
}

/// A thread that reads one piece ahead, and ends when this is dropped.
struct ReadAhead {
    pieces: Option<mpsc::Receiver<Result<Block, ComputeError>>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.pieces = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl<'a> Feed<'a> {
    fn new(runner: Runner<'a>, due: Option<usize>, pieces: Pieces<'a>) -> Self {
        Self {
            runner,
            pieces,
            current: None,
            due,
        }
    }

    pub fn reading(
        runner: Runner<'a>,
        source: Arc<dyn RowSource>,
        cols: Vec<usize>,
        rows: usize,
    ) -> Result<Self, ComputeError> {
        let ((sender, receiver), threads) = (
            mpsc::sync_channel(0),
            runner.engine.devices.threads().clone(),
        );
        let due = source.shape().rows;
        let read = move || {
            let outcome = threads
                .install(|| source.read(&cols, rows, &mut |piece| sender.send(Ok(piece)).is_ok()));
            outcome.err().map(|error| sender.send(Err(error)));
        };
        let thread = thread::Builder::new()
            .name("fedmat-read".to_owned())
            .spawn(read);
        let ahead =
            ReadAhead {
                pieces: Some(receiver),
                thread: Some(thread.map_err(|_| {
                    ComputeError::Domain("no thread can be started to read the data")
                })?),
            };
        let next = move || {
            let ahead = &ahead;
            ahead
                .pieces
                .iter()
                .flatten()
                .next()
                .map(|piece| Ok(piece?.into()))
                .transpose()
        };
        Ok(Self::new(runner, Some(due), Box::new(next)))
    }

    /// The rows of a stack or a filter.
    pub fn rearranging(runner: Runner<'a>, value: &Value) -> Result<Self, ComputeError> {
        match value.stream().map(|stream| &stream.recipe) {
            Some(Recipe::Filter(operands)) => {
                let mut sweep = Sweep::of_values(runner, operands)?;
                let filter = move |panel: Vec<Value>| {
                    let mask = runner.block(&panel[1])?.to_dense(runner.engine.pool())?;
                    let rows = mask.view().cells().filter(|&cell| cell != 0.0).count();
                    runner.step(Op::Filter { rows }, panel)
                };
                let next = move || sweep.next(&[0, 1])?.map(filter).transpose();
                Ok(Self::new(runner, Some(value.shape().rows), Box::new(next)))
            }
            Some(&Recipe::Stack(ref values, mut skipped)) => {
                let (mut values, mut sweep) = (values.clone().into_iter(), None::<Sweep>);
                let next = move || loop {
                    if let Some(panel) =
                        sweep.as_mut().map_or(Ok(None), |sweep| sweep.next(&[0]))?
                    {
                        let rows = panel[0].shape().rows;
                        let first = skipped.min(rows);
                        skipped -= first;
                        return runner.rows(&panel[0], first..rows).map(Some);
                    }
                    let Some(value) = values.next() else {
                        return Ok(None);
                    };
                    sweep = Some(Sweep::of_values(runner, &[value])?);
                };
                Ok(Self::new(runner, None, Box::new(next)))
            }
            _ => unreachable!("only stacks and filters rearrange rows"),
        }
    }

    pub fn take(&mut self, rows: usize) -> Result<Value, ComputeError> {
        let (mut parts, mut missing) = (Vec::new(), rows);
        while missing > 0 {
            let (piece, first) = self.next()?.ok_or(MISCOUNTED)?;
            let end = piece.shape().rows.min(first + missing);
            parts.push(self.runner.rows(&piece, first..end)?);
            missing -= end - first;
            self.current = (end < piece.shape().rows).then_some((piece, end));
        }
        // A filter that stopped early would select records by their position.
        self.due = self.due.map(|due| due - rows);
        if self.due == Some(0) && self.next()?.is_some() {
            return Err(MISCOUNTED);
        }
        match parts.len() {
            1 => Ok(parts.remove(0)),
            _ => self.runner.step(Op::Bind(Axis::Rows), parts),
        }
    }

    /// A piece with rows left, and the first of those.
    fn next(&mut self) -> Result<Option<(Value, usize)>, ComputeError> {
        while self.current.is_none()
            && let Some(piece) = (self.pieces)()?
        {
            self.current = (piece.shape().rows > 0).then_some((piece, 0));
        }
        Ok(self.current.take())
    }
}
