//! Runs a pass, one stretch of rows at a time.
//!
//! Maps, folds, narrow products and Gram matrices join one kernel. Other products, sums by group
//! and the release check have kernels of their own, which compute the cheap maps under them as they
//! load.

use rustc_hash::FxHashMap;

use super::data::{Collector, Data, Destination, stretches};
use super::gemm::Side;
use super::graph::{Graph, Id, Want};
use super::memory::Tile;
use super::non_modal::Tally;
use super::{Gpu, GpuError, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Op, Over, Pass, Reduction, Slot, Step};

/// A stretch's values may take this share of a limited memory.
const STRETCHES_IN_MEMORY: usize = 4;

/// A pass in progress.
struct Run<'a> {
    gpu: &'a Gpu,
    pass: &'a Pass,
    inputs: &'a [Data],
    /// The inputs that are read whole.
    whole: FxHashMap<Slot, Tile>,
    /// The folds of the stretches so far.
    totals: FxHashMap<Slot, Tile>,
    tallies: FxHashMap<Slot, Tally>,
}

impl Gpu {
    /// Computes the outputs of `pass`, for each of whose steps [`Self::has_kernel`] holds.
    pub fn run_pass(&self, pass: &Pass, inputs: &[Data], to: Destination) -> Result<Vec<Data>> {
        let start = |&slot: &Slot| Collector::new(self, pass.shapes[slot], to);
        let mut results = pass.outputs.iter().map(start).collect::<Result<Vec<_>>>()?;
        let (whole, totals, tallies) = Default::default();
        let mut run = Run {
            gpu: self,
            pass,
            inputs,
            whole,
            totals,
            tallies,
        };
        for rows in run.stretches() {
            to.cancel.check()?;
            for (result, panel) in results.iter_mut().zip(run.stretch(rows)?) {
                panel.map_or(Ok(()), |panel| result.push(panel))?;
            }
        }
        for (result, slot) in results.iter_mut().zip(&pass.outputs) {
            let tallied = run
                .tallies
                .remove(slot)
                .map(|tally| tally.report(self))
                .transpose()?;
            tallied
                .or_else(|| run.totals.remove(slot))
                .map_or(Ok(()), |total| result.push(total))?;
        }
        results.into_iter().map(Collector::finish).collect()
    }
}

impl Run<'_> {
    fn stretches(&self) -> Vec<std::ops::Range<usize>> {
        let (gpu, pass) = (self.gpu, self.pass);
        let widths = pass
            .shapes
            .iter()
            .filter(|shape| shape.rows == pass.rows)
            .map(|shape| shape.cols);
        let row_bytes = gpu.bytes(Shape::new(1, widths.clone().sum()));
        let by_memory = gpu.memory_limit() / STRETCHES_IN_MEMORY / row_bytes;
        let by_time = super::queue::MAX_SUBMIT_COST / pass.cost().div_ceil(pass.rows).max(1);
        let longest = gpu
            .panel_rows(widths.max().unwrap_or(1))
            .min(by_memory)
            .min(by_time)
            .max(1);

        let head = |step: &Step| {
            if let Op::NonModalCount { enough } = step.op {
                Tally::head(enough)
            } else {
                0
            }
        };
        let head = pass
            .program
            .steps
            .iter()
            .map(head)
            .fold(1, usize::max)
            .min(pass.rows);
        let streamed = self
            .inputs
            .iter()
            .filter(|x| matches!(x, Data::Card(_)) && x.shape().rows == pass.rows);
        let cuts = stretches(
            pass.rows,
            longest,
            streamed.flat_map(|input| input.boundaries(gpu)),
        );
        // The release check needs its head in one piece.
        let mut ends: Vec<usize> = cuts.map(|rows| rows.end).collect();
        if ends[0] < head {
            ends.iter_mut().for_each(|end| *end = head.max(*end));
        }
        stretches(pass.rows, usize::MAX, ends).collect()
    }

    fn whole(&mut self, slot: Slot) -> Result<Tile> {
        if !self.whole.contains_key(&slot) {
            self.whole.insert(slot, self.inputs[slot].whole(self.gpu)?);
        }
        Ok(self.whole[&slot].clone())
    }

    fn add(&mut self, slot: Slot, merge: Binary, part: Tile) -> Result<()> {
        let total = self.gpu.merged(merge, self.totals.remove(&slot), part)?;
        self.totals.insert(slot, total);
        Ok(())
    }

    /// Adds these rows to the folds, and returns them for each output that is not a fold.
    fn stretch(&mut self, rows: std::ops::Range<usize>) -> Result<Vec<Option<Tile>>> {
        let (gpu, pass) = (self.gpu, self.pass);
        let mut graph = Graph::new(gpu, rows.len());
        let mut ids: Vec<Option<Id>> = vec![None; pass.shapes.len()];
        // What the closing kernels computes, with the fold that each result belongs to.
        let mut wants: Vec<(Id, Want)> = Vec::new();
        let mut folds: Vec<(Slot, Reduction)> = Vec::new();
        let mut afterwards: Vec<(Slot, &Step, [Id; 2])> = Vec::new();

        for (slot, step) in pass.program.numbered() {
            let mut operands = Vec::new();
            // Such a step's last input holds its parameters, whatever their number of rows.
            let has_parameters =
                !step
                    .op
                    .streams(step.inputs.len() - 1, Shape::new(pass.rows, 1), pass.rows);
            for &input in &step.inputs[..step.inputs.len() - usize::from(has_parameters)] {
                let id = match (ids[input], self.inputs.get(input)) {
                    (Some(id), _) => id,
                    (_, Some(Data::Host(x))) if x.shape() == Shape::SCALAR => {
                        graph.number(x.view().at(0, 0))
                    }
                    (_, Some(x)) if x.shape().rows == pass.rows => {
                        graph.cells(x.rows(gpu, rows.clone())?)
                    }
                    _ => graph.cells(self.whole(input)?),
                };
                operands.push(*ids[input].insert(id));
            }
            let (first, last) = (operands[0], operands[operands.len() - 1]);
            let mut fold = |id, reduction, over| {
                wants.push((id, Want::Fold(reduction, over)));
                folds.push((slot, reduction));
                None
            };
            let mut postpone = || {
                afterwards.push((slot, step, [first, last]));
                None
            };
            ids[slot] = match step.op {
                Op::Reduce(reduction, Over::Cols) => Some(graph.across(reduction, first)?),
                Op::Reduce(reduction, over) => fold(first, reduction, over),
                Op::MatMul {
                    transpose_left: false,
                    transpose_right,
                } => Some(graph.times(
                    first,
                    &self.whole(step.inputs[1])?.transposed_if(transpose_right),
                )?),
                Op::MatMul { .. } | Op::Gram(_) => {
                    match graph.outer_products([first, last], pass.is_symmetric(slot))? {
                        Some(terms) => fold(terms, Reduction::Sum, Over::Rows),
                        None => postpone(),
                    }
                }
                Op::NonModalCount { .. } | Op::GroupDeviations | Op::BinCounts => postpone(),
                Op::ArgExtreme { largest, rule, set } => {
                    Some(graph.arg_extreme(first, largest, rule, set)?)
                }
                Op::Slice(rect) => {
                    let part = graph
                        .store(first)?
                        .slice(Rect::new(0..rows.len(), rect.cols));
                    Some(graph.cells(part))
                }
                Op::Bind(Axis::Cols) => Some(bind(&mut graph, &operands)?),
                ref op if op.is_elementwise() => Some(graph.map(op.clone(), &operands)?),
                _ => return Err(GpuError::Unfit("the operation has no WGSL kernel")),
            };
        }

        let mut kept: Vec<Id> = pass.outputs.iter().filter_map(|&slot| ids[slot]).collect();
        for (_, step, operands) in &afterwards {
            kept.extend(match step.op {
                Op::NonModalCount { .. } => graph.row_folds(operands),
                _ => graph.too_costly_to_load(operands),
            });
        }
        kept.sort_unstable();
        kept.dedup();
        wants.extend(kept.into_iter().map(|id| (id, Want::Keep)));
        for ((slot, reduction), part) in folds.into_iter().zip(graph.conclude(&wants)?) {
            self.add(slot, reduction.merge(), part.reshaped(pass.shapes[slot]))?;
        }
        for (slot, step, operands) in afterwards {
            let part = match step.op {
                Op::NonModalCount { enough } => {
                    let tally =
                        Tally::add(self.tallies.remove(&slot), &graph, operands[0], enough)?;
                    self.tallies.insert(slot, tally);
                    continue;
                }
                Op::GroupDeviations => {
                    graph.group_deviations(operands, &self.whole(step.inputs[2])?)?
                }
                Op::BinCounts => graph.bin_counts(operands[0], &self.whole(step.inputs[1])?)?,
                _ => graph.gemm(
                    operands.map(|id| Side::down(&graph, id)),
                    rows.len(),
                    pass.is_symmetric(slot),
                )?,
            };
            self.add(slot, Binary::Add, part)?;
        }
        pass.outputs
            .iter()
            .map(|&slot| ids[slot].map(|id| graph.store(id)).transpose())
            .collect()
    }
}

/// Computes `parts` side by side, each straight into its place.
fn bind(graph: &mut Graph, parts: &[Id]) -> Result<Id> {
    let whole = graph.gpu.tile(Shape::new(
        graph.rows,
        parts.iter().map(|&id| graph.width(id)).sum(),
    ))?;
    let mut at = 0;
    for &id in parts {
        let place = whole.slice(Rect::new(0..graph.rows, at..at + graph.width(id)));
        at += graph.width(id);
        graph.evaluate(&[(id, Want::Into(place))])?;
    }
    Ok(graph.cells(whole))
}
