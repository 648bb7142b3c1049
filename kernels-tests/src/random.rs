//! Steps of every kind, on values of several shapes, in orders that nobody planned for.

use fedmat::matrix::{Axis, Dense, Rect, Shape};
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Scan, Slot, Unary};

use crate::harness::{Rig, matrix, noise};
use crate::reference;

on_each_device!(programs);

/// The first input's shape. A single row and a square make a streamed value look like one that is
/// read whole.
const SHAPES: [(usize, usize); 8] = [
    (907, 6),
    (6, 6),
    (1, 6),
    (203, 19),
    (3, 4099),
    (3001, 2),
    (131, 131),
    (2, 300),
];
const STEPS: usize = 12;
/// Keeps the reference quick.
const MAX_STEP_COST: usize = 1 << 22;
const MAX_CELLS: usize = 1 << 16;
/// Whole numbers up to this have sums of products that are exact in any order.
const MAX_CELL: f64 = 1e5;

/// An operation that may suit `first` as its first input, and its number of inputs.
fn random_op(first: Shape, draw: &mut impl FnMut(usize) -> usize) -> (Op, usize) {
    let mut span = |len: usize| {
        let start = draw(len);
        start..start + 1 + draw(len - start)
    };
    let (rows, cols) = (span(first.rows), span(first.cols));
    let (axis, over) = (
        [Axis::Rows, Axis::Cols][draw(2)],
        [Over::All, Over::Rows, Over::Cols][draw(3)],
    );
    let ops = [
        (Op::Binary(Binary::Sub), 2),
        (Op::Binary(Binary::Mul), 2),
        (Op::Binary(Binary::Max), 2),
        (Op::Unary(Unary::Sign), 1),
        (Op::IfElse, 3),
        (Op::MATMUL, 2),
        (Op::CROSSPROD, 2),
        (
            Op::MatMul {
                transpose_left: draw(2) == 0,
                transpose_right: true,
            },
            2,
        ),
        (Op::Gram(axis), 1),
        (Op::Reduce(Reduction::Sum, Over::Cols), 1),
        (
            Op::Reduce([Reduction::Sum, Reduction::Min][draw(2)], over),
            1,
        ),
        (Op::NonModalCount { enough: 5 }, 1),
        (Op::Bind(axis), 2),
        (
            Op::Slice(Rect::new(
                if draw(2) == 0 { rows } else { 0..first.rows },
                cols,
            )),
            1,
        ),
        ([Op::Transpose, Op::Scan(Scan::Sum)][draw(2)].clone(), 1),
    ];
    ops[draw(ops.len())].clone()
}

/// Fills `program`, and returns the slots that nothing reads.
fn random_program(program: &mut Program, inputs: &[Dense], seed: usize) -> Vec<Slot> {
    let mut draws = (0..).map(|index| noise(index, seed));
    let mut draw = |count: usize| (draws.next().unwrap() * count as f64) as usize;
    let mut values = inputs.to_vec();
    while program.steps.len() < STEPS {
        // The later of two draws, so that chains grow long.
        let slots = [(); 3].map(|()| draw(values.len()).max(draw(values.len())));
        let (op, arity) = random_op(values[slots[0]].shape(), &mut draw);
        let (views, shapes): (Vec<_>, Vec<_>) = slots[..arity]
            .iter()
            .map(|&slot| (values[slot].view(), values[slot].shape()))
            .unzip();
        let is_fair =
            |shape: &Shape| shape.cells() <= MAX_CELLS && op.cost(&shapes, *shape) <= MAX_STEP_COST;
        // Steps on a few cells would soon crowd out all others.
        let is_large = shapes
            .iter()
            .any(|shape| shape.cells() * 8 >= inputs[0].shape().cells());
        let Some(shape) = op
            .shape(&shapes)
            .ok()
            .filter(|shape| is_large && is_fair(shape))
        else {
            continue;
        };
        let value = reference::apply(&op, &views, shape);
        if value.view().cells().all(|cell| cell.abs() <= MAX_CELL) {
            values.push(value);
            program.push(op, &slots[..arity]);
        }
    }
    let is_read = |slot: &Slot| program.steps.iter().any(|step| step.inputs.contains(slot));
    (program.inputs..program.slots())
        .filter(|slot| !is_read(slot))
        .collect()
}

fn programs(rig: &Rig) {
    let whole = |(rows, cols)| {
        matrix(rows, cols, |row, col| {
            (noise(row, col + cols) * 5.0).floor() - 1.0
        })
    };
    let seeds =
        std::env::var("FEDMAT_TEST_PROGRAMS").map_or(SHAPES.len(), |count| count.parse().unwrap());
    for (seed, (rows, cols)) in (0..seeds).zip(SHAPES.into_iter().cycle()) {
        let inputs = [
            (rows, cols),
            (rows, 3),
            (rows, 1),
            (1, cols),
            (cols, 1),
            (cols, 3),
            (1, 1),
        ]
        .map(whole);
        rig.check_program(&inputs.each_ref(), 0.0, |program| {
            random_program(program, &inputs, seed)
        });
    }
}
