//! Steps that fuse: whole algorithms' passes.

use fedmat::matrix::Dense;
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Slot, Unary};

use crate::harness::{Rig, matrix, noise};

on_each_device!(
    newton_step,
    sums_give_the_same_bits_each_time,
    k_means_step,
    more_inputs_than_bindings
);

/// From X, y and b: a logistic model's gradient, Hessian and loss, and the release checks on what
/// enters them.
pub fn newton(program: &mut Program) -> Vec<Slot> {
    let score = program.push(Op::MATMUL, [0, 2]);
    let weight = program.push(Op::Unary(Unary::Exp), [score]);
    let residual = program.push(Op::Binary(Binary::Add), [1, weight]);
    let weighted = program.push(Op::Binary(Binary::Mul), [0, weight]);
    vec![
        program.push(Op::CROSSPROD, [0, residual]),
        program.push(Op::CROSSPROD, [0, weighted]),
        program.push(Op::Reduce(Reduction::Sum, Over::All), [residual]),
        program.push(Op::NonModalCount { enough: 5 }, [residual]),
        program.push(Op::NonModalCount { enough: 5 }, [0]),
    ]
}

/// Inputs for [`newton`] whose sums do not cancel. The first column is an intercept.
pub fn newton_inputs(rows: usize, cols: usize) -> [Dense; 3] {
    let x = matrix(
        rows,
        cols,
        |row, col| if col == 0 { 1.0 } else { noise(row, col) },
    );
    [
        x,
        matrix(rows, 1, |row, _| (row % 2) as f64),
        matrix(cols, 1, |row, _| noise(row, 9) / cols as f64),
    ]
}

fn newton_step(rig: &Rig) {
    for (rows, cols) in [(3001, 7), (501, 37), (201, 133)] {
        rig.check_program(&newton_inputs(rows, cols).each_ref(), 1e-13, newton);
    }
}

fn sums_give_the_same_bits_each_time(rig: &Rig) {
    let (inputs, mut program) = (newton_inputs(3001, 7), Program::new(3));
    let outputs = newton(&mut program);
    let run = || {
        rig.run(&program, &inputs.each_ref(), &outputs)
            .iter()
            .map(Dense::to_vec)
            .collect::<Vec<_>>()
    };
    assert_eq!(run(), run());
}

/// A row's nearest centre is found by equality, so a value that is computed twice must have the
/// same bits.
fn k_means_step(rig: &Rig) {
    let inputs = [
        &matrix(2003, 7, noise),
        &matrix(3, 7, |row, col| noise(col, row + 10)),
        &Dense::scalar(-2.1),
    ];
    rig.check_program(&inputs, 1e-13, |program| {
        let products = program.push(
            Op::MatMul {
                transpose_left: false,
                transpose_right: true,
            },
            [0, 1],
        );
        let distances = program.push(Op::Binary(Binary::Mul), [products, 2]);
        let nearest = program.push(Op::Reduce(Reduction::Min, Over::Cols), [distances]);
        let chosen = program.push(Op::Binary(Binary::Le), [distances, nearest]);
        let ties = program.push(Op::Reduce(Reduction::Sum, Over::Cols), [chosen]);
        let shares = program.push(Op::Binary(Binary::Div), [chosen, ties]);
        vec![
            program.push(Op::CROSSPROD, [shares, 0]),
            program.push(Op::Reduce(Reduction::Sum, Over::Rows), [shares]),
        ]
    });
}

fn more_inputs_than_bindings(rig: &Rig) {
    let inputs: Vec<Dense> = (0..60)
        .map(|seed| matrix(9, 1, |row, _| (noise(row, seed) * 9.0).floor()))
        .collect();
    rig.check_program(&inputs.iter().collect::<Vec<_>>(), 0.0, |program| {
        vec![(1..60).fold(0, |total, input| {
            program.push(Op::Binary(Binary::Add), [total, input])
        })]
    });
}
