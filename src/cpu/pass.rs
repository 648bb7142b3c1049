//! Runs a [`Pass`]: a cache-sized panel of rows goes through every step before the next is read.

use std::mem::take;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::fold::Fold;
use super::magnitudes::{self, Pair};
use super::simd::{Prefetcher, Scratch, Writer};
use super::threads::TASK_CELLS;
use super::{Context, arrange, groups, map, panel_product, reduce};
use crate::matrix::{Dense, Rect, Reservation, Shape, View};
use crate::ops::{ComputeError, Op, Over, Pass, Slot};

/// The cells of the widest value that a panel computes, so that a step's operands fit in the first
/// cache.
const PANEL_CELLS: usize = 1536;
/// The cells of the widest input in a panel, which stays in the second cache beside the panel that
/// is being fetched.
const INPUT_PANEL_CELLS: usize = 24_576;
/// Products of two matrices, and sums by group, need this many rows to pay for loading and storing
/// their totals.
const PRODUCT_PANEL_ROWS: usize = 128;
/// With this many tasks to share among threads, larger ones are better than more.
const ENOUGH_TASKS: usize = 48;

/// A map spreads each of its operands, up to three, over a panel of its own.
const SPARE_PANELS: usize = 3;

/// Where a step finds an operand, or leaves its result.
#[derive(Clone, Copy)]
enum Place {
    /// An input that is read whole.
    Whole(usize),
    /// An input that is read a panel at a time.
    Streamed(usize),
    /// A panel of working memory.
    Scratch(usize),
    /// A partial result.
    Fold(usize),
}

struct PanelProgram<'a> {
    pass: &'a Pass,
    pairs: &'a [Pair],
    inputs: Vec<Dense>,
    /// For each step, its operands with their widths, and its result.
    steps: Vec<(Vec<(Place, usize)>, Place)>,
    stored: Vec<Slot>,
    folds: Vec<(Slot, &'a Op)>,
    /// The folds that some task has settled, which the others can then skip.
    settled: Vec<AtomicBool>,
    /// For each slot that only feeds counts which can settle, those folds. It ends with them.
    only_for: Vec<Option<Vec<usize>>>,
    scratch_panels: usize,
    /// The streamed input that is worth fetching ahead.
    widest_input: Option<usize>,
    /// The width of the widest value that a panel computes.
    widest_computed: usize,
    panel_rows: usize,
    task_rows: usize,
}

/// Computes the outputs of `pass`, in their order.
pub fn run_pass(
    pass: &Pass,
    inputs: Vec<Dense>,
    context: Context,
) -> Result<Vec<Dense>, ComputeError> {
    let paired = magnitudes::find(pass);
    let (pass, pairs) = paired
        .as_ref()
        .map_or((pass, &[][..]), |(pass, pairs)| (pass, pairs));
    let plan = PanelProgram::new(pass, pairs, inputs, context)?;
    let _reserved = plan.reserve(context)?;
    let buffers = plan
        .stored
        .iter()
        .map(|&slot| context.pool.take(pass.shapes[slot].cells()));
    let mut buffers = buffers.collect::<Result<Vec<_>, _>>()?;
    let folds = plan.run(
        0..pass.rows,
        buffers.iter_mut().map(|buffer| &mut **buffer).collect(),
        context,
    )?;

    let mut results = vec![None; pass.shapes.len()];
    for (&slot, buffer) in plan.stored.iter().zip(buffers) {
        results[slot] = Some(Dense::new(pass.shapes[slot], buffer));
    }
    for (&(slot, _), fold) in plan.folds.iter().zip(folds) {
        results[slot] = Some(fold.finish(pass.shapes[slot], context)?);
    }
    Ok(pass
        .outputs
        .iter()
        .map(|&slot| {
            results[slot]
                .clone()
                .expect("each output is stored or folded")
        })
        .collect())
}

impl<'a> PanelProgram<'a> {
    fn new(
        pass: &'a Pass,
        pairs: &'a [Pair],
        mut inputs: Vec<Dense>,
        context: Context,
    ) -> Result<Self, ComputeError> {
        let mut last_reader = vec![0; pass.shapes.len()];
        for (slot, step) in pass.program.numbered() {
            step.inputs
                .iter()
                .for_each(|&input| last_reader[input] = slot);
        }
        let mut places: Vec<Place> = (0..inputs.len()).map(Place::Streamed).collect();
        let (mut steps, mut stored, mut folds, mut free) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut scratch_panels, mut widest_computed, mut widest_input) = (0, 1, None::<usize>);
        let (mut least_rows, mut fold_cells) = (1, 0);
        for (slot, step) in pass.program.numbered() {
            let mut operands = Vec::with_capacity(step.inputs.len());
            for (position, &input) in step.inputs.iter().enumerate() {
                let shape = pass.shapes[input];
                if step.op.streams(position, shape, pass.rows) {
                    if input < pass.program.inputs
                        && widest_input.is_none_or(|other| pass.shapes[other].cols < shape.cols)
                    {
                        widest_input = Some(input);
                    }
                    operands.push((places[input], shape.cols));
                } else if let Op::MatMul {
                    transpose_right: true,
                    ..
                } = step.op
                {
                    inputs.push(arrange::transpose(&inputs[input], context)?);
                    operands.push((Place::Whole(inputs.len() - 1), shape.rows));
                } else {
                    operands.push((Place::Whole(input), shape.cols));
                }
            }
            let shape = pass.shapes[slot];
            if let Op::MatMul { .. } | Op::Gram(_) = step.op {
                least_rows = least_rows.max(if shape.rows.min(shape.cols) > 2 {
                    PRODUCT_PANEL_ROWS
                } else {
                    8
                });
            }
            if let Op::GroupDeviations | Op::BinCounts | Op::ClippedSum = step.op {
                least_rows = least_rows.max(PRODUCT_PANEL_ROWS);
            }
            let result = if pass.is_fold(slot) {
                fold_cells = shape.cells().saturating_add(fold_cells);
                folds.push((slot, &step.op));
                Place::Fold(folds.len() - 1)
            } else {
                stored.extend(pass.outputs.contains(&slot).then_some(slot));
                Place::Scratch(free.pop().unwrap_or_else(|| {
                    scratch_panels += 1;
                    scratch_panels - 1
                }))
            };
            if !matches!(result, Place::Fold(_))
                && (last_reader[slot] > 0 || pass.outputs.contains(&slot))
            {
                widest_computed = widest_computed.max(shape.cols);
            }
            for &input in step
                .inputs
                .iter()
                .filter(|&&input| last_reader[input] == slot)
            {
                match places[input] {
                    Place::Scratch(panel) if !free.contains(&panel) => free.push(panel),
                    _ => {}
                }
            }
            places.push(result);
            steps.push((operands, result));
        }
        // Whole cache lines of rows, unless the rows are so long that a few would overflow the
        // cache.
        let widest = widest_input
            .map_or(1, |input| pass.shapes[input].cols)
            .max(widest_computed);
        let in_cache = (PANEL_CELLS / widest_computed).min(INPUT_PANEL_CELLS / widest);
        let rows = in_cache.max(least_rows.min(TASK_CELLS / widest)).max(1);
        let panel_rows = if rows >= 4 {
            rows.next_multiple_of(8)
        } else {
            rows
        };
        // A task must outweigh setting up and merging its partial results.
        let least_task_rows = (TASK_CELLS.max(fold_cells.saturating_mul(16)) / widest).max(1);
        let task_rows = (pass.rows / ENOUGH_TASKS)
            .clamp(least_task_rows, least_task_rows.saturating_mul(8))
            .next_multiple_of(panel_rows);
        let settled = folds.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Self {
            pass,
            pairs,
            inputs,
            only_for: only_for(pass, &folds),
            steps,
            stored,
            folds,
            settled,
            scratch_panels,
            widest_input,
            widest_computed,
            panel_rows,
            task_rows,
        })
    }

    /// Reserves the panels of working memory that each thread has, and the partial results.
    fn reserve(&self, context: Context) -> Result<[Reservation; 2], ComputeError> {
        let tasks = 2 * self.pass.rows.div_ceil(self.task_rows).max(1) - 1;
        let (threads, rows) = (
            context.threads().min(tasks),
            self.panel_rows.min(self.pass.rows),
        );
        let size = |&(slot, op): &(Slot, &Op)| Fold::size(op, self.pass.shapes[slot].cells());
        let partial = self.folds.iter().map(size).fold(0, usize::saturating_add);
        Ok([
            context.reserve([
                threads,
                self.scratch_panels + SPARE_PANELS,
                rows,
                self.widest_computed,
            ])?,
            context.reserve([context.partials(tasks), partial])?,
        ])
    }

    /// Halves `rows` until they are one task, so that partial results merge in a fixed tree.
    fn run(
        &self,
        rows: Range<usize>,
        stored: Vec<&mut [f64]>,
        context: Context,
    ) -> Result<Vec<Fold>, ComputeError> {
        if rows.len() <= self.task_rows {
            context.cancel.check()?;
            return Ok(self.run_task(rows, stored));
        }
        let upper_rows = (rows.len() / 2).next_multiple_of(self.panel_rows);
        let halves = stored
            .into_iter()
            .map(|cells| cells.split_at_mut(cells.len() / rows.len() * upper_rows));
        let (upper, lower) = halves.unzip();
        let middle = rows.start + upper_rows;
        let (upper, lower) = context.join(
            || self.run(rows.start..middle, upper, context),
            || self.run(middle..rows.end, lower, context),
        );
        let mut folds = upper?;
        folds
            .iter_mut()
            .zip(lower?)
            .for_each(|(fold, later)| fold.merge(&later));
        Ok(folds)
    }

    fn run_task(&self, task: Range<usize>, stored: Vec<&mut [f64]>) -> Vec<Fold> {
        let inputs: Vec<View> = self.inputs.iter().map(Dense::view).collect();
        let mut folds: Vec<Fold> = self
            .folds
            .iter()
            .map(|&(slot, op)| Fold::start(self.pass, slot, op))
            .collect();
        let writer =
            |(&slot, cells): (&Slot, _)| (slot, Writer::new(cells, self.pass.shapes[slot].cells()));
        let mut writers: Vec<(Slot, Writer)> = self.stored.iter().zip(stored).map(writer).collect();
        let mut scratch: Vec<Scratch> = (0..self.scratch_panels)
            .map(|_| Scratch::default())
            .collect();
        let (mut spare, mut prefetcher) = (Default::default(), Prefetcher::default());
        for start in task.clone().step_by(self.panel_rows) {
            let panel = start..task.end.min(start + self.panel_rows);
            let next = panel.end..self.pass.rows.min(panel.end + self.panel_rows);
            self.widest_input
                .inspect(|&input| prefetcher.move_to(inputs[input].slice_rows(next)));
            for ((slot, step), (operands, result)) in self.pass.program.numbered().zip(&self.steps)
            {
                let is_settled = |&fold: &usize| self.settled[fold].load(Ordering::Relaxed);
                if self.only_for[slot]
                    .as_ref()
                    .is_some_and(|folds| folds.iter().all(is_settled))
                {
                    continue;
                }
                // The result's memory is taken out while the step runs, so that the rest can be
                // read.
                let mut own = if let Place::Scratch(index) = *result {
                    take(&mut scratch[index])
                } else {
                    Scratch::default()
                };
                let operand = |position: usize| match operands[position] {
                    (Place::Whole(index), _) => inputs[index],
                    (Place::Streamed(index), _) => inputs[index].slice_rows(panel.clone()),
                    (Place::Scratch(index), cols) => {
                        View::new(scratch[index].get(), Shape::new(panel.len(), cols))
                    }
                    (Place::Fold(_), _) => unreachable!("no step of a pass reads a fold"),
                };
                match *result {
                    Place::Fold(_) if self.pairs.iter().any(|pair| pair.total == slot) => {}
                    Place::Fold(index) if self.pairs.iter().any(|pair| pair.largest == slot) => {
                        let (largest, total) = folds.split_at_mut(index + 1);
                        largest[index].add_magnitudes(&mut total[0], operand(0));
                    }
                    Place::Fold(index) => {
                        folds[index].add(operand, operands.len(), &mut prefetcher);
                        if folds[index].is_settled() {
                            self.settled[index].store(true, Ordering::Relaxed);
                        }
                    }
                    Place::Scratch(index) => {
                        let shape = Shape::new(panel.len(), self.pass.shapes[slot].cols);
                        let out = own.get_mut(shape.cells());
                        rowwise(&step.op, operand, shape, out, &mut spare, &mut prefetcher);
                        if let Some((_, writer)) =
                            writers.iter_mut().find(|(stored, _)| *stored == slot)
                        {
                            writer.append(out);
                        }
                        scratch[index] = own;
                    }
                    _ => {}
                }
            }
        }
        folds
    }
}

/// For each slot whose only readers are counts that can settle, their places among `folds`.
fn only_for(pass: &Pass, folds: &[(Slot, &Op)]) -> Vec<Option<Vec<usize>>> {
    let mut readers = vec![Some(Vec::new()); pass.shapes.len()];
    pass.outputs.iter().for_each(|&slot| readers[slot] = None);
    for (index, &(slot, op)) in folds.iter().enumerate() {
        readers[slot] = matches!(op, Op::NonModalCount { .. }).then(|| vec![index]);
    }
    for (slot, step) in pass.program.numbered().rev() {
        for &input in &step.inputs {
            readers[input] =
                readers[input]
                    .take()
                    .zip(readers[slot].as_ref())
                    .map(|(mut own, more)| {
                        own.extend(more);
                        own.sort_unstable();
                        own.dedup();
                        own
                    });
        }
    }
    readers
}

/// Computes one panel, of `shape`, of a row-wise step.
fn rowwise<'a>(
    op: &Op,
    operand: impl Fn(usize) -> View<'a>,
    shape: Shape,
    out: &mut [f64],
    spare: &mut [Scratch; SPARE_PANELS],
    prefetcher: &mut Prefetcher,
) {
    match *op {
        Op::Unary(member) => map::unary(member, operand(0), out, spare),
        Op::Binary(member) => map::binary(member, [operand(0), operand(1)], shape, out, spare),
        Op::IfElse => map::if_else([operand(0), operand(1), operand(2)], shape, out, spare),
        Op::Repeat(_) => map::repeat(operand(0), shape, out),
        Op::Reduce(member, _) => {
            out.fill(member.identity());
            reduce::accumulate(member, Over::Cols, operand(0), out);
        }
        Op::ArgExtreme { largest, rule, set } => {
            groups::arg_extreme(operand(0), largest, rule, set, out)
        }
        Op::MatMul { .. } => panel_product::multiply(operand(0), operand(1), out, prefetcher),
        Op::Slice(rect) => operand(0)
            .slice(Rect::new(0..shape.rows, rect.cols))
            .copy_to(out, shape.cols),
        Op::Bind(_) => {
            let (mut position, mut col) = (0, 0);
            while col < shape.cols {
                let x = operand(position);
                x.copy_to(&mut out[col..], shape.cols);
                (position, col) = (position + 1, col + x.shape().cols);
            }
        }
        _ => unreachable!("`{op}` is not row-wise"),
    }
}
