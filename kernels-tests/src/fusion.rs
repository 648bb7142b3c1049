//! Narrow products and Gram matrices inside a pass, at widths that reach each way of sharing a row
//! among threads.

use fedmat::matrix::{Axis, Dense};
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Slot, Unary};

use crate::harness::{INF, NAN, Rig, matrix, noise, planted, quarters};

on_each_device!(
    in_both_precisions: narrow_products,
    narrow_products_with_special_values,
    products_of_products,
    weighted_grams,
);
on_each_device!(a_row_fold_has_one_value_for_all_its_readers);

/// From X and W: each row goes to the columns of `X %*% W` where it is least. Gives the sums and
/// counts of those.
pub fn assign(program: &mut Program) -> Vec<Slot> {
    let scores = program.push(Op::MATMUL, [0, 1]);
    let least = program.push(Op::Reduce(Reduction::Min, Over::Cols), [scores]);
    let chosen = program.push(Op::Binary(Binary::Le), [scores, least]);
    vec![
        program.push(Op::CROSSPROD, [chosen, 0]),
        program.push(Op::Reduce(Reduction::Sum, Over::Rows), [chosen]),
    ]
}

fn narrow_products(rig: &Rig) {
    for (rows, cols, few) in [
        (1203, 2, 3),
        (701, 7, 8),
        (403, 23, 5),
        (203, 100, 8),
        (101, 67, 13),
        (37, 301, 2),
    ] {
        rig.check_program(&[&quarters(rows, cols), &quarters(cols, few)], 0.0, assign);
    }
    // Too wide for one kernel, and then too wide for the product alone.
    for (rows, cols, few) in [(67, 131, 11), (19, 601, 3)] {
        rig.check_program(&[&quarters(rows, cols), &quarters(cols, few)], 0.0, assign);
    }
}

/// A cell that only pads a lane's share must not reach a result, even as 0 x Inf.
fn narrow_products_with_special_values(rig: &Rig) {
    let x = planted(
        &quarters(403, 23),
        &[(0, 0, NAN), (402, 22, INF), (70, 22, -INF)],
    );
    let weights = planted(&quarters(23, 5), &[(22, 4, INF)]);
    rig.check_program(
        &[&x, &weights, &planted(&quarters(403, 5), &[(402, 1, INF)])],
        0.0,
        |program| {
            let product = program.push(Op::MATMUL, [0, 1]);
            let largest = program.push(Op::Reduce(Reduction::Max, Over::Cols), [product]);
            vec![product, largest, program.push(Op::CROSSPROD, [0, 2])]
        },
    );
}

/// A narrow value is as wide as X here, meets X cell by cell, and is multiplied again.
fn products_of_products(rig: &Rig) {
    let signs = |rows, cols| {
        matrix(rows, cols, |row, col| {
            (noise(row, col + cols) * 3.0).floor() - 1.0
        })
    };
    rig.check_program(
        &[&signs(301, 6), &signs(6, 6), &signs(6, 3)],
        0.0,
        |program| {
            let first = program.push(Op::MATMUL, [0, 1]);
            let mixed = program.push(Op::Binary(Binary::Add), [first, 0]);
            let second = program.push(Op::MATMUL, [mixed, 2]);
            let total = program.push(Op::Reduce(Reduction::Sum, Over::Cols), [second]);
            let scaled = program.push(Op::Binary(Binary::Mul), [0, total]);
            vec![
                program.push(Op::CROSSPROD, [second, scaled]),
                program.push(Op::CROSSPROD, [first, second]),
                program.push(Op::Gram(Axis::Rows), [second]),
                program.push(Op::Reduce(Reduction::Max, Over::All), [first]),
            ]
        },
    );
}

fn weighted_grams(rig: &Rig) {
    for (rows, cols) in [
        (1203, 2),
        (701, 16),
        (203, 64),
        (131, 101),
        (37, 157),
        (23, 171),
        (11, 601),
    ] {
        let x = planted(&quarters(rows, cols), &[(rows - 1, cols - 1, INF)]);
        let weights = matrix(rows, 1, |row, _| 1.0 + (row % 3) as f64);
        rig.check_program(&[&x, &weights], 0.0, |program| {
            let weighted = program.push(Op::Binary(Binary::Mul), [0, 1]);
            vec![program.push(Op::CROSSPROD, [0, weighted])]
        });
    }
}

/// The minimum is stored for a `cbind`, and the scores are read again afterwards. Rounding must not
/// part the two.
fn a_row_fold_has_one_value_for_all_its_readers(rig: &Rig) {
    let inputs: [Dense; 2] = [
        matrix(403, 23, noise),
        matrix(23, 5, |row, col| noise(col, row + 50)),
    ];
    rig.check_program(&inputs.each_ref(), 0.0, |program| {
        let scores = program.push(Op::MATMUL, [0, 1]);
        let scores = program.push(Op::Unary(Unary::Neg), [scores]);
        let least = program.push(Op::Reduce(Reduction::Min, Over::Cols), [scores]);
        let twice = program.push(Op::Bind(Axis::Cols), [least, least]);
        let least = program.push(Op::Reduce(Reduction::Max, Over::Cols), [twice]);
        let chosen = program.push(Op::Binary(Binary::Eq), [scores, least]);
        vec![program.push(Op::Reduce(Reduction::Sum, Over::All), [chosen])]
    });
}
