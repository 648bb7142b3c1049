//! One walk down the rows of some streamed values.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::feed::Feed;
use super::{Recipe, RowSource, Runner, on_panel};
use crate::engine::Value;
use crate::matrix::{Block, Rect, Reservation};
use crate::ops::{ComputeError, Op, Program};

/// So many panels fit in the memory limit. A few are read ahead, and a few more are being computed.
const PANELS_IN_MEMORY: usize = 32;
/// Filters of filters open sweeps of their own, each with a thread. Each takes a share of the memory
/// limit, so that there cannot be more than this.
const MAX_SWEEPS: usize = 256;
const PANEL_BYTES: std::ops::RangeInclusive<usize> = 1 << 12..=1 << 24;

/// What a sweep gives for each panel.
pub enum Target<'a> {
    /// Its rows of a value.
    Value(&'a Value),
    /// The result of a step on its rows of these values.
    Fold(&'a Op, &'a [Value]),
}

/// An input of each panel's program.
enum Leaf {
    Whole(Value),
    /// A value in memory that has a row for each of the sweep's.
    Rows(Value),
    /// These columns of what the source with this number gives.
    Columns(usize, Vec<usize>),
    /// A stack or a filter, whose rows come from sweeps of its own.
    Rearranged(Value),
}

#[derive(Clone, Copy)]
enum Node {
    Leaf(usize),
    Step(usize),
}

/// Recipes as one list of steps, with what they share listed once.
#[derive(Default)]
struct Graph {
    rows: usize,
    leaves: Vec<Leaf>,
    steps: Vec<(Op, Vec<Node>)>,
    sources: Vec<(Arc<dyn RowSource>, BTreeSet<usize>)>,
    seen: FxHashMap<(usize, bool), Node>,
    widest: usize,
}

impl Graph {
    fn step(&mut self, op: &Op, inputs: &[Value]) -> Node {
        let rows = self.rows;
        let node = |(position, input): (usize, &Value)| {
            self.value(input, op.streams(position, input.shape(), rows))
        };
        let inputs = inputs.iter().enumerate().map(node).collect();
        self.steps.push((op.clone(), inputs));
        Node::Step(self.steps.len() - 1)
    }

    fn value(&mut self, value: &Value, by_rows: bool) -> Node {
        let key = (Arc::as_ptr(&value.0).addr(), by_rows);
        if let Some(&node) = self.seen.get(&key) {
            return node;
        }
        self.widest = self
            .widest
            .max(if by_rows { value.shape().cols } else { 0 });
        let node = match value.stream().map(|stream| &stream.recipe) {
            Some(Recipe::Step(op, inputs)) => self.step(op, inputs),
            recipe => {
                let leaf = match recipe {
                    Some(Recipe::Columns(source, cols)) => {
                        Leaf::Columns(self.source(source, cols), cols.clone())
                    }
                    Some(_) => Leaf::Rearranged(value.clone()),
                    None if by_rows => Leaf::Rows(value.clone()),
                    None => Leaf::Whole(value.clone()),
                };
                self.leaves.push(leaf);
                Node::Leaf(self.leaves.len() - 1)
            }
        };
        self.seen.insert(key, node);
        node
    }

    fn source(&mut self, source: &Arc<dyn RowSource>, cols: &[usize]) -> usize {
        let known = self
            .sources
            .iter()
            .position(|(known, _)| Arc::ptr_eq(known, source));
        let index = known.unwrap_or(self.sources.len());
        self.sources
            .extend(known.is_none().then(|| (source.clone(), BTreeSet::new())));
        let wanted = &mut self.sources[index].1;
        wanted.extend(cols);
        if let (None, Some(&first), Some(&last)) =
            (source.empty_frame(), wanted.first(), wanted.last())
        {
            wanted.extend(first..last);
        }
        self.widest = self.widest.max(wanted.len());
        index
    }
}

pub struct Sweep<'a> {
    runner: Runner<'a>,
    graph: Graph,
    targets: Vec<Node>,
    /// For each source, with the columns that it reads.
    sources: Vec<(Feed<'a>, Vec<usize>)>,
    /// For each of those leaves, in their order.
    rearranged: Vec<Feed<'a>>,
    panel_rows: usize,
    done: usize,
    _reservation: Reservation,
}

impl<'a> Sweep<'a> {
    pub fn of_values(runner: Runner<'a>, values: &[Value]) -> Result<Self, ComputeError> {
        Self::new(
            runner,
            values[0].shape().rows,
            values.iter().map(Target::Value),
        )
    }

    pub fn new<'t>(
        runner: Runner<'a>,
        rows: usize,
        targets: impl Iterator<Item = Target<'t>>,
    ) -> Result<Self, ComputeError> {
        let pool = runner.engine.pool();
        let _reservation = pool.reserve(pool.limit() / MAX_SWEEPS)?;
        let mut graph = Graph {
            rows,
            ..Graph::default()
        };
        let targets = Vec::from_iter(targets.map(|target| match target {
            Target::Value(value) => graph.value(value, true),
            Target::Fold(op, inputs) => graph.step(op, inputs),
        }));
        let bytes =
            (pool.limit() / PANELS_IN_MEMORY).clamp(*PANEL_BYTES.start(), *PANEL_BYTES.end());
        // A narrow source can feed a good many columns of flags and codes, which frames store.
        let panel_rows = (bytes / size_of::<f64>() / (graph.widest + 8)).max(1);
        let open = |(source, cols): (_, BTreeSet<usize>)| {
            let cols = Vec::from_iter(cols);
            Ok((
                Feed::reading(runner, source, cols.clone(), panel_rows)?,
                cols,
            ))
        };
        let sources = std::mem::take(&mut graph.sources)
            .into_iter()
            .map(open)
            .collect::<Result<_, ComputeError>>()?;
        let rearranged = graph.leaves.iter().filter_map(|leaf| match leaf {
            Leaf::Rearranged(value) => Some(Feed::rearranging(runner, value)),
            _ => None,
        });
        Ok(Self {
            runner,
            rearranged: rearranged.collect::<Result<_, _>>()?,
            graph,
            targets,
            sources,
            panel_rows,
            done: 0,
            _reservation,
        })
    }

    /// The next panel of the targets with the `wanted` numbers.
    pub fn next(&mut self, wanted: &[usize]) -> Result<Option<Vec<Value>>, ComputeError> {
        let (runner, first) = (self.runner, self.done);
        let rows = self.panel_rows.min(self.graph.rows - first);
        if rows == 0 {
            return Ok(None);
        }
        self.done += rows;
        let read = self
            .sources
            .iter_mut()
            .map(|(feed, cols)| Ok((runner.block(&feed.take(rows)?)?, &*cols)));
        let read = read.collect::<Result<Vec<_>, ComputeError>>()?;
        let mut rearranged = self.rearranged.iter_mut();
        let input = |leaf: &Leaf| match leaf {
            Leaf::Whole(value) => Ok(value.clone()),
            Leaf::Rows(value) => runner.rows(value, first..first + rows),
            Leaf::Rearranged(_) => rearranged.next().expect("each has a feed").take(rows),
            Leaf::Columns(source, cols) => {
                let (block, all) = &read[*source];
                let place = |col: &usize| all.partition_point(|other| other < col);
                Ok(match block {
                    Block::Frame(frame) => Block::from(frame.select(cols.iter().map(place))).into(),
                    _ => {
                        let rect =
                            Rect::new(0..rows, place(&cols[0])..place(&cols[0]) + cols.len());
                        block.to_dense(runner.engine.pool())?.slice(rect).into()
                    }
                })
            }
        };
        let inputs: Vec<Value> = self
            .graph
            .leaves
            .iter()
            .map(input)
            .collect::<Result<_, _>>()?;
        let slot = |node: &Node| match *node {
            Node::Leaf(index) => index,
            Node::Step(index) => self.graph.leaves.len() + index,
        };
        let mut program = Program::new(inputs.len());
        for (op, operands) in &self.graph.steps {
            program.push(
                on_panel(op, rows),
                Vec::from_iter(operands.iter().map(slot)),
            );
        }
        let outputs = Vec::from_iter(wanted.iter().map(|&target| slot(&self.targets[target])));
        runner.program(&program, inputs, &outputs).map(Some)
    }
}
