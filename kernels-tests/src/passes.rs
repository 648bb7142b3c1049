//! Steps that fuse: whole algorithms' passes, and random programs.

use fedmat::matrix::{Axis, Dense, Rect};
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Slot, Unary};

use crate::harness::{Rig, matrix, noise};

on_each_device!(newton_step, k_means_step, more_inputs_than_bindings, random_programs);

/// From X, y and b: a logistic model's gradient, Hessian and loss, and the release checks on what enters them.
pub fn newton(program: &mut Program) -> Vec<Slot> {
    let score = program.push(Op::MATMUL, [0, 2]);
    let weight = program.push(Op::Unary(Unary::Exp), [score]);
    let residual = program.push(Op::Binary(Binary::Add), [1, weight]);
    let weighted = program.push(Op::Binary(Binary::Mul), [0, weight]);
    vec![
        program.push(Op::CROSSPROD, [0, residual]),
        program.push(Op::CROSSPROD, [0, weighted]),
        program.push(Op::Reduce(Reduction::Sum, Over::All), [residual]),
        program.push(Op::Dissent { enough: 5 }, [residual]),
        program.push(Op::Dissent { enough: 5 }, [0]),
    ]
}

/// Inputs for [`newton`] whose sums do not cancel. The first column is an intercept.
pub fn newton_inputs(rows: usize, cols: usize) -> [Dense; 3] {
    let x = matrix(rows, cols, |row, col| if col == 0 { 1.0 } else { noise(row, col) });
    [x, matrix(rows, 1, |row, _| (row % 2) as f64), matrix(cols, 1, |row, _| noise(row, 9) / cols as f64)]
}

fn newton_step(rig: &Rig) {
    for (rows, cols) in [(3001, 7), (501, 37), (201, 133)] {
        rig.check_program(&newton_inputs(rows, cols).each_ref(), 1e-13, newton);
    }
}

/// A row's nearest centre is found by equality, so a value that is computed twice must have the same bits.
fn k_means_step(rig: &Rig) {
    let inputs = [&matrix(2003, 7, noise), &matrix(3, 7, |row, col| noise(col, row + 10)), &Dense::scalar(-2.1)];
    rig.check_program(&inputs, 1e-13, |program| {
        let products = program.push(Op::MatMul { transpose_left: false, transpose_right: true }, [0, 1]);
        let distances = program.push(Op::Binary(Binary::Mul), [products, 2]);
        let nearest = program.push(Op::Reduce(Reduction::Min, Over::Cols), [distances]);
        let chosen = program.push(Op::Binary(Binary::Le), [distances, nearest]);
        let ties = program.push(Op::Reduce(Reduction::Sum, Over::Cols), [chosen]);
        let shares = program.push(Op::Binary(Binary::Div), [chosen, ties]);
        vec![program.push(Op::CROSSPROD, [shares, 0]), program.push(Op::Reduce(Reduction::Sum, Over::Rows), [shares])]
    });
}

fn more_inputs_than_bindings(rig: &Rig) {
    let inputs: Vec<Dense> = (0..60).map(|seed| matrix(9, 1, |row, _| (noise(row, seed) * 9.0).floor())).collect();
    rig.check_program(&inputs.iter().collect::<Vec<_>>(), 0.0, |program| {
        vec![(1..60).fold(0, |total, input| program.push(Op::Binary(Binary::Add), [total, input]))]
    });
}

/// Steps of every kind that a pass can hold, on values of several widths, in orders that nobody planned for.
fn random_programs(rig: &Rig) {
    const ROWS: usize = 907;
    let whole = |rows, cols| matrix(rows, cols, |row, col| (noise(row, col + cols) * 5.0).floor() - 1.0);
    let inputs = [whole(ROWS, 6), whole(ROWS, 3), whole(ROWS, 1), whole(1, 6), whole(6, 1), whole(6, 3), whole(1, 1)];
    let ops = [
        (Op::Binary(Binary::Sub), 2),
        (Op::Binary(Binary::Max), 2),
        (Op::Unary(Unary::Sign), 1),
        (Op::IfElse, 3),
        (Op::MATMUL, 2),
        (Op::CROSSPROD, 2),
        (Op::Gram(Axis::Rows), 1),
        (Op::Reduce(Reduction::Sum, Over::Cols), 1),
        (Op::Reduce(Reduction::Min, Over::Rows), 1),
        (Op::Reduce(Reduction::Max, Over::All), 1),
        (Op::Dissent { enough: 5 }, 1),
        (Op::Bind(Axis::Cols), 2),
        (Op::Slice(Rect::new(0..ROWS, 1..4)), 1),
    ];
    let seeds = std::env::var("FEDMAT_TEST_PROGRAMS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        rig.check_program(&inputs.each_ref(), 0.0, |program| {
            let mut draws = (0..).map(|index| noise(index, seed));
            let mut draw = |count: usize| (draws.next().unwrap() * count as f64) as usize;
            while program.steps.len() < 12 {
                let ((op, arity), slots) = (ops[draw(ops.len())].clone(), program.slots());
                // The later of two draws, so that chains grow long.
                program.push(op, Vec::from_iter((0..arity).map(|_| draw(slots).max(draw(slots)))));
                let shapes = program.shapes(inputs.iter().map(Dense::shape)).unwrap_or_default();
                if !program.steps.last().unwrap().inputs.iter().any(|&x| shapes.get(x).is_some_and(|x| x.rows == ROWS))
                {
                    program.steps.pop();
                }
            }
            let is_read = |slot: &Slot| program.steps.iter().any(|step| step.inputs.contains(slot));
            (program.inputs..program.slots()).filter(|slot| !is_read(slot)).collect()
        });
    }
}
