//! Runs a program that has streamed inputs, in as few sweeps as its folds allow.

use super::folds::{self, Fold};
use super::sweep::Sweep;
use super::{Recipe, Runner, Stream, on_panel};
use crate::engine::Value;
use crate::engine::stopwatch::{Stopwatch, timed};
use crate::matrix::{Axis, Block, Columns, Dense, Shape};
use crate::ops::{ComputeError, Flow, FrameOp, Op, Program, ProgramError, Slot};

/// A longer recipe, as a loop makes, is stored instead. This also bounds the recursion over one.
const MAX_DEPTH: usize = 500;
/// About what a recipe takes for itself, for each operand, and for each column of a frame.
const BYTES_A_PLACE: usize = 192;

pub fn run(
    runner: Runner,
    program: &Program,
    inputs: Vec<Value>,
    outputs: &[Slot],
    shapes: &[Shape],
    stopwatch: Option<&Stopwatch>,
) -> Result<Vec<Value>, ProgramError> {
    let devices = runner.engine.devices();
    let streamed = inputs.iter().filter(|input| input.stream().is_some());
    let mut heights = Vec::from_iter(streamed.map(|input| input.shape().rows));
    let mut values = Vec::from_iter(inputs.into_iter().map(Some));
    values.resize(shapes.len(), None);
    let (mut readers, mut pending) = (vec![0; shapes.len()], Vec::new());
    outputs.iter().for_each(|&slot| readers[slot] += 1);
    for (slot, step) in program.numbered().rev() {
        if readers[slot] > 0 {
            step.inputs.iter().for_each(|&input| readers[input] += 1);
            pending.push((slot, step));
        }
    }
    pending.reverse();

    while !pending.is_empty() {
        let mut ready: Vec<(Slot, Fold)> = Vec::new();
        for (slot, step) in std::mem::take(&mut pending) {
            let Some(operands) = step
                .inputs
                .iter()
                .map(|&input| values[input].clone())
                .collect()
            else {
                pending.push((slot, step));
                continue;
            };
            for &input in &step.inputs {
                readers[input] -= 1;
                values[input].take_if(|_| readers[input] == 0);
            }
            let begun = timed(
                stopwatch,
                devices,
                || vec![(slot, 1)],
                || begin(runner, (slot, &step.op), operands, shapes[slot], &heights),
            );
            match begun.map_err(|cause| ProgramError::at(slot, cause))? {
                Begun::Fold(fold) => ready.push((slot, fold)),
                Begun::Value(value) => {
                    if value.stream().is_some() && !heights.contains(&shapes[slot].rows) {
                        heights.push(shapes[slot].rows);
                    }
                    values[slot] = Some(value);
                }
            }
        }
        while let Some(&(first, Fold { rows, .. })) = ready.first() {
            let (slots, together): (Vec<_>, _) =
                ready.extract_if(.., |(_, fold)| fold.rows == rows).unzip();
            let totals = timed(
                stopwatch,
                devices,
                || Vec::from_iter(slots.iter().map(|&slot| (slot, 1))),
                || folds::run(runner, together),
            )
            .map_err(|cause| ProgramError::at(first, cause))?;
            slots
                .into_iter()
                .zip(totals)
                .for_each(|(slot, total)| values[slot] = Some(total));
        }
    }
    Ok(outputs
        .iter()
        .filter_map(|&slot| values[slot].clone())
        .collect())
}

enum Begun {
    Value(Value),
    Fold(Fold),
}

/// More operations can go a panel at a time here than in a pass, whose panels must fit in a cache.
fn flow(op: &Op, inputs: &[Shape], output: Shape) -> Flow {
    match op {
        Op::Frame(FrameOp::LevelCount | FrameOp::RarestLevel | FrameOp::Levels(_)) => Flow::Whole,
        Op::Frame(_)
        | Op::MatMul {
            transpose_left: false,
            ..
        } => Flow::Rowwise(output.rows),
        Op::Assign(rect) if rect.rows.len() == output.rows => Flow::Rowwise(output.rows),
        &Op::CROSSPROD
        | Op::Gram(Axis::Rows)
        | Op::QrFactor
        | Op::Table(_)
        | Op::GroupReduce(..) => Flow::Fold(inputs[0].rows),
        _ => op.flow(inputs, output),
    }
}

/// `heights` has the rows of the streamed values. Steps on as many rows are streamed too, even from
/// memory, since a column of ones beside a large matrix is large itself.
fn begin(
    runner: Runner,
    (slot, op): (Slot, &Op),
    inputs: Vec<Value>,
    shape: Shape,
    heights: &[usize],
) -> Result<Begun, ComputeError> {
    let shapes = Vec::from_iter(inputs.iter().map(Value::shape));
    let flow = flow(op, &shapes, shape);
    let rows = flow.rows().filter(|rows| heights.contains(rows));
    let is_streamed = inputs.iter().any(|input| input.stream().is_some()) && shape.cells() > 0;
    let in_memory = |inputs: Vec<Value>| {
        let stored = |(position, input): (usize, Value)| {
            let is_short = input.stream().is_none_or(|stream| stream.depth < MAX_DEPTH);
            match rows.is_some_and(|rows| op.streams(position, input.shape(), rows)) && is_short {
                true => Ok(input),
                false if is_short => store(runner, &input, &format!("`{op}`")),
                false => store(
                    runner,
                    &input,
                    &format!("a chain of over {MAX_DEPTH} steps"),
                ),
            }
        };
        inputs
            .into_iter()
            .enumerate()
            .map(stored)
            .collect::<Result<Vec<_>, _>>()
    };
    let depth = depth_after(&inputs);
    let may_rearrange = is_streamed && depth <= MAX_DEPTH;
    let empty_frame = inputs.iter().find_map(Value::empty_frame);
    let (recipe, empty_frame, depth) = match (op, flow, rows) {
        (Op::Guarded(op), ..) => {
            return (runner.policy.compute)(slot, op, inputs).map(Begun::Value);
        }
        (_, Flow::Fold(_), Some(rows)) => {
            let (op, inputs) = (op.clone(), in_memory(inputs)?);
            return Ok(Begun::Fold(Fold {
                op,
                inputs,
                rows,
                shape,
            }));
        }
        (_, Flow::Rowwise(_), Some(rows)) => {
            let inputs = in_memory(inputs)?;
            let frame = frame_after(runner, op, &inputs, rows)?;
            let depth = depth_after(&inputs);
            (
                fewer_columns(op, &inputs).unwrap_or_else(|| Recipe::Step(op.clone(), inputs)),
                frame,
                depth,
            )
        }
        (Op::Filter { .. }, ..) if may_rearrange => (
            Recipe::Filter([inputs[0].clone(), inputs[1].clone()]),
            empty_frame,
            depth,
        ),
        (Op::Bind(Axis::Rows), ..) if may_rearrange => {
            (Recipe::Stack(inputs, 0), empty_frame, depth)
        }
        (&Op::Slice(rect), ..) if may_rearrange => {
            let narrow = Op::Slice(rect.with_span(Axis::Rows, 0..shapes[0].rows));
            let tall = shape.with_len(Axis::Rows, shapes[0].rows);
            let Begun::Value(columns) = begin(runner, (slot, &narrow), inputs, tall, heights)?
            else {
                unreachable!("a slice is no fold")
            };
            let empty_frame = columns.empty_frame();
            (
                Recipe::Stack(vec![columns], rect.rows.start),
                empty_frame,
                depth + 1,
            )
        }
        _ => {
            return runner
                .step(op.clone(), in_memory(inputs)?)
                .map(Begun::Value);
        }
    };
    let columns = empty_frame.as_ref().map_or(0, |_| shape.cols);
    let _reservation = Some(
        runner
            .engine
            .pool()
            .reserve((1 + shapes.len() + columns) * BYTES_A_PLACE)?,
    );
    Ok(Begun::Value(Value::streamed(
        shape,
        Stream {
            recipe,
            empty_frame,
            depth,
            _reservation,
        },
    )))
}

/// The depth of a recipe that reads `inputs`.
fn depth_after(inputs: &[Value]) -> usize {
    let streams = inputs.iter().filter_map(Value::stream);
    1 + streams.map(|stream| stream.depth).max().unwrap_or(0)
}

/// A choice among the columns of a source, as a source itself.
fn fewer_columns(op: &Op, inputs: &[Value]) -> Option<Recipe> {
    let stream = inputs[0].stream()?;
    let Recipe::Columns(source, cols) = &stream.recipe else {
        return None;
    };
    let chosen = match op {
        Op::Slice(rect) => cols[rect.cols.range()].to_vec(),
        Op::Frame(FrameOp::Select(chosen)) if stream.empty_frame.is_some() => {
            chosen.iter().map(|&col| cols[col]).collect()
        }
        _ => return None,
    };
    (!chosen.is_empty()).then(|| Recipe::Columns(source.clone(), chosen))
}

/// Finds out whether `op` gives a frame, and of which kinds, by running it on no rows.
fn frame_after(
    runner: Runner,
    op: &Op,
    inputs: &[Value],
    rows: usize,
) -> Result<Option<Columns>, ComputeError> {
    if !matches!(op, Op::Frame(_)) && inputs.iter().all(|input| input.empty_frame().is_none()) {
        return Ok(None);
    }
    let empty = |(position, input): (usize, &Value)| match input.empty_frame() {
        _ if !op.streams(position, input.shape(), rows) => input.clone(),
        Some(frame) => Block::from(frame).into(),
        None => Dense::new(Shape::new(0, input.shape().cols), Vec::new()).into(),
    };
    Ok(runner
        .step(
            on_panel(op, 0),
            inputs.iter().enumerate().map(empty).collect(),
        )?
        .empty_frame())
}

/// `value` in memory, for the `user` that a refusal names.
pub fn store(runner: Runner, value: &Value, user: &str) -> Result<Value, ComputeError> {
    let (shape, pool) = (value.shape(), runner.engine.pool());
    let stored = || {
        let (mut sweep, mut pieces) = (
            Sweep::of_values(runner, std::slice::from_ref(value))?,
            Vec::new(),
        );
        if value.empty_frame().is_some() {
            // A cell takes at least the code of its label.
            pool.check(shape.cells().saturating_mul(size_of::<u32>()))?;
            while let Some(panel) = sweep.next(&[0])? {
                pieces.extend(panel);
            }
            return runner.step(Op::Bind(Axis::Rows), pieces);
        }
        let (mut cells, mut done) = (pool.take(shape.cells())?, 0);
        while let Some(panel) = sweep.next(&[0])? {
            let panel = runner.block(&panel[0])?.to_dense(pool)?;
            panel.view().copy_to(&mut cells[done..], shape.cols);
            done += panel.shape().cells();
        }
        Ok(Dense::new(shape, cells).into())
    };
    match value.stream().map(|_| stored()) {
        None => Ok(value.clone()),
        Some(Err(ComputeError::Memory(_))) => Err(ComputeError::CannotStream(user.to_owned())),
        Some(outcome) => outcome,
    }
}
