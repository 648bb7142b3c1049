//! Runs a [`Pass`]: a cache-sized panel of rows goes through every step before the next is read.

mod scans;

use std::mem::take;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use self::scans::{Scans, scans_first};
use super::fold::Fold;
use super::magnitudes::{self, Pair};
use super::map::Workspace;
use super::simd::{Scratch, Writer};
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
/// A task with a scan reads its rows twice, so it should fit in a cache. But each adds up the totals
/// of all tasks above it.
const MAX_SCANNING_TASKS: usize = 256;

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
    let (whole, paired) = (pass, magnitudes::find(pass));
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
    let tasks = plan.tasks(0..pass.rows);
    let scans = Scans::of(pass, &plan.inputs, &tasks);
    let stored = buffers.iter_mut().map(|buffer| &mut **buffer).collect();
    let Part { folds, .. } = match plan.run(0..pass.rows, stored, &scans, context)? {
        Some(part) => part,
        None => return scans_first(whole, plan.inputs[..pass.program.inputs].to_vec(), context),
    };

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

/// What some rows of a pass give.
struct Part {
    folds: Vec<Fold>,
    /// For each scan, the values that it started from, and those that it ended on.
    carries: Vec<Vec<f64>>,
    ends: Vec<Vec<f64>>,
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
        let (mut least_rows, mut fold_cells, mut has_scan) = (1, 0, false);
        for (slot, step) in pass.program.numbered() {
            let mut operands = Vec::with_capacity(step.inputs.len());
            for (position, &input) in step.inputs.iter().enumerate() {
                let shape = pass.shapes[input];
                let is_scanned = matches!(step.op, Op::Scan(_)) && position == 0;
                has_scan |= is_scanned;
                if is_scanned || step.op.streams(position, shape, pass.rows) {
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
        let task_rows = match has_scan {
            true => (pass.rows / MAX_SCANNING_TASKS).max(least_task_rows),
            false => {
                (pass.rows / ENOUGH_TASKS).clamp(least_task_rows, least_task_rows.saturating_mul(8))
            }
        };
        let task_rows = task_rows.next_multiple_of(panel_rows);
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
    fn reserve(&self, context: Context) -> Result<[Reservation; 3], ComputeError> {
        let tasks = 2 * self.pass.rows.div_ceil(self.task_rows).max(1) - 1;
        let (threads, rows) = (
            context.threads().min(tasks),
            self.panel_rows.min(self.pass.rows),
        );
        let size = |&(slot, op): &(Slot, &Op)| Fold::size(op, self.pass.shapes[slot].cells());
        let partial = self.folds.iter().map(size).fold(0, usize::saturating_add);
        let scanned = self
            .pass
            .program
            .steps
            .iter()
            .filter(|step| matches!(step.op, Op::Scan(_)));
        Ok([
            context.reserve([
                threads,
                self.scratch_panels + Workspace::PANELS,
                rows,
                self.widest_computed,
            ])?,
            context.reserve([context.partials(tasks), partial])?,
            context.reserve([scanned.count(), 3 * tasks, self.widest_computed])?,
        ])
    }

    /// Where `rows` are halved, unless they are one task.
    fn middle(&self, rows: &Range<usize>) -> Option<usize> {
        (rows.len() > self.task_rows)
            .then(|| rows.start + (rows.len() / 2).next_multiple_of(self.panel_rows))
    }

    fn tasks(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        match self.middle(&rows) {
            Some(middle) => [self.tasks(rows.start..middle), self.tasks(middle..rows.end)].concat(),
            None => vec![rows],
        }
    }

    /// Halves `rows` until they are one task, so that partial results merge in a fixed tree. It gives
    /// nothing if a scan has not arrived at the values that the next task started from.
    fn run(
        &self,
        rows: Range<usize>,
        stored: Vec<&mut [f64]>,
        scans: &Scans,
        context: Context,
    ) -> Result<Option<Part>, ComputeError> {
        let Some(middle) = self.middle(&rows) else {
            context.cancel.check()?;
            return Ok(Some(self.run_task(rows, stored, scans)));
        };
        let halves = stored
            .into_iter()
            .map(|cells| cells.split_at_mut(cells.len() / rows.len() * (middle - rows.start)));
        let (upper, lower) = halves.unzip();
        let (upper, lower) = context.join(
            || self.run(rows.start..middle, upper, scans, context),
            || self.run(middle..rows.end, lower, scans, context),
        );
        let joined = |(mut upper, lower): (Part, Part)| {
            let mut seams = scans
                .scanners
                .iter()
                .zip(lower.carries.iter().zip(&upper.ends));
            seams
                .all(|(scanner, (predicted, real))| scanner.accepts(predicted, real))
                .then_some(())?;
            upper
                .folds
                .iter_mut()
                .zip(&lower.folds)
                .for_each(|(fold, later)| fold.merge(later));
            Some(Part {
                ends: lower.ends,
                ..upper
            })
        };
        Ok(upper?.zip(lower?).and_then(joined))
    }

    fn run_task(&self, task: Range<usize>, stored: Vec<&mut [f64]>, scans: &Scans) -> Part {
        let index = scans
            .tasks
            .partition_point(|other| other.start < task.start);
        let carries = Vec::from_iter(
            scans
                .scanners
                .iter()
                .map(|scanner| scanner.carry_into(index)),
        );
        let mut ends = carries.clone();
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
        let mut workspace = Workspace::default();
        let layout = |input: usize| (inputs[input].shape(), inputs[input].stride());
        let twin = self.widest_input.and_then(|widest| {
            (0..self.pass.program.inputs)
                .find(|&input| input != widest && layout(input) == layout(widest))
        });
        for start in task.clone().step_by(self.panel_rows) {
            let panel = start..task.end.min(start + self.panel_rows);
            let next = panel.end..self.pass.rows.min(panel.end + self.panel_rows);
            let ahead = |input: usize| inputs[input].slice_rows(next.clone());
            self.widest_input
                .inspect(|&input| workspace.prefetcher.move_to(ahead(input), twin.map(ahead)));
            let mut scanning = scans.scanners.iter().zip(&mut ends);
            for ((slot, step), (operands, result)) in self.pass.program.numbered().zip(&self.steps)
            {
                let scan = matches!(step.op, Op::Scan(_))
                    .then(|| scanning.next())
                    .flatten();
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
                        folds[index].add(operand, operands.len(), &mut workspace.prefetcher);
                        if folds[index].is_settled() {
                            self.settled[index].store(true, Ordering::Relaxed);
                        }
                    }
                    Place::Scratch(index) => {
                        let shape = Shape::new(panel.len(), self.pass.shapes[slot].cols);
                        let out = own.get_mut(shape.cells());
                        match scan {
                            Some((scanner, running)) => scanner.scan(panel.clone(), running, out),
                            None => rowwise(&step.op, operand, shape, out, &mut workspace),
                        }
                        if let Some((_, writer)) =
                            writers.iter_mut().find(|(stored, _)| *stored == slot)
                        {
                            writer.append_fetching(out, &mut workspace.prefetcher);
                        }
                        scratch[index] = own;
                    }
                    _ => {}
                }
            }
        }
        Part {
            folds,
            carries,
            ends,
        }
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
    workspace: &mut Workspace,
) {
    match *op {
        Op::Unary(member) => map::unary(member, operand(0), out, workspace),
        Op::Binary(member) => map::binary(member, [operand(0), operand(1)], shape, out, workspace),
        Op::IfElse => map::if_else(
            [operand(0), operand(1), operand(2)],
            shape,
            out,
            &mut workspace.spare,
        ),
        Op::Repeat(_) => map::repeat(operand(0), shape, out),
        Op::Reduce(member, _) => {
            out.fill(member.identity());
            reduce::accumulate(member, Over::Cols, operand(0), out);
        }
        Op::ArgExtreme { largest, rule, set } => {
            groups::arg_extreme(operand(0), largest, rule, set, out)
        }
        Op::MatMul { .. } => {
            panel_product::multiply(operand(0), operand(1), out, &mut workspace.prefetcher)
        }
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
