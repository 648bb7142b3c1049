//! The GEMM family, tsmm, and sparse times dense.

use fedmat::matrix::{Axis, Block, Dense, Pool, Sparse};
use fedmat::ops::{Op, Program};

use crate::harness::{INF, NAN, Rig, assert_close, matrix, noise, planted, quarters};
use crate::reference;

on_each_device!(in_both_precisions: every_orientation, common_shapes, tsmm, special_values, sparse);
on_each_device!(large_on_both_sides, a_million_rows);

fn multiply(
    rig: &Rig,
    (rows, depth, cols): (usize, usize, usize),
    (transpose_left, transpose_right): (bool, bool),
) {
    let stored = |rows, cols, transposed| {
        if transposed {
            quarters(cols, rows)
        } else {
            quarters(rows, cols)
        }
    };
    let inputs = [
        &stored(rows, depth, transpose_left),
        &stored(depth, cols, transpose_right),
    ];
    rig.check(
        Op::MatMul {
            transpose_left,
            transpose_right,
        },
        &inputs,
    );
}

fn every_orientation(rig: &Rig) {
    for sizes in [
        (0, 2, 3),
        (2, 0, 3),
        (2, 3, 0),
        (1, 1, 1),
        (1, 7, 3),
        (3, 7, 1),
        (3, 1, 3),
        (133, 67, 131),
    ] {
        for flips in [(false, false), (true, false), (false, true), (true, true)] {
            multiply(rig, sizes, flips);
        }
    }
}

fn common_shapes(rig: &Rig) {
    for sizes in [
        (1501, 23, 1),
        (5, 4099, 1),
        (1501, 23, 3),
        (517, 23, 17),
        (1, 1501, 23),
    ] {
        multiply(rig, sizes, (false, false));
    }
    for sizes in [
        (23, 1501, 1),
        (1, 1501, 23),
        (23, 1501, 5),
        (41, 701, 19),
        (128, 131, 127),
        (301, 401, 3),
    ] {
        multiply(rig, sizes, (true, false));
    }
    for cols in 1..=8 {
        multiply(rig, (1501, cols, 1), (false, false));
        multiply(rig, (cols, 1501, 1), (true, false));
    }
}

/// Neither side is small enough to take part in a pass.
fn large_on_both_sides(rig: &Rig) {
    multiply(rig, (3, 20_011, 7), (false, false));
    multiply(rig, (1, 20_011, 7), (false, false));
    multiply(rig, (1, 7, 20_011), (false, true));
    multiply(rig, (3, 7, 20_011), (false, true));
    multiply(rig, (367, 5, 373), (true, false));
}

fn tsmm(rig: &Rig) {
    for (rows, cols) in [
        (0, 3),
        (3, 0),
        (1, 1),
        (1, 5),
        (1501, 1),
        (1501, 7),
        (701, 23),
        (301, 100),
        (131, 128),
        (67, 133),
        (9, 367),
    ] {
        rig.check(Op::Gram(Axis::Rows), &[&quarters(rows, cols)]);
    }
    for (rows, cols) in [(0, 3), (1, 5), (2, 20_011), (7, 1501), (67, 301), (133, 67)] {
        rig.check(Op::Gram(Axis::Cols), &[&quarters(rows, cols)]);
    }
}

/// Padding a tile with zeros must not turn an infinity into NaN, nor may a zero hide one.
fn special_values(rig: &Rig) {
    let x = planted(
        &quarters(133, 67),
        &[(0, 0, NAN), (132, 66, INF), (70, 30, -INF)],
    );
    rig.check(
        Op::MATMUL,
        &[&x, &planted(&quarters(67, 131), &[(66, 130, INF)])],
    );
    rig.check(Op::MATMUL, &[&x, &quarters(67, 1)]);
    rig.check(Op::CROSSPROD, &[&x, &quarters(133, 1)]);
    rig.check(Op::Gram(Axis::Rows), &[&x]);
    rig.check(Op::Gram(Axis::Cols), &[&x]);
    rig.check(Op::CROSSPROD, &[&x, &quarters(133, 19)]);
}

fn a_million_rows(rig: &Rig) {
    let x = quarters(1_000_003, 2);
    rig.check(
        Op::Gram(Axis::Cols),
        &[&x.reshaped(x.shape().transposed()).unwrap()],
    );
    rig.check_program(&[&x, &quarters(2, 1)], 0.0, |program| {
        let product = program.push(Op::MATMUL, [0, 1]);
        vec![
            program.push(Op::CROSSPROD, [0, product]),
            program.push(Op::Gram(Axis::Rows), [0]),
        ]
    });
}

fn sparse(rig: &Rig) {
    // Row 0 is full, and many are empty.
    let cell = |row, col| {
        if row == 0 || (row % 5 > 0 && noise(row, col) < 0.02) {
            (col % 7) as f64 - 2.5
        } else {
            0.0
        }
    };
    for x in [
        matrix(1201, 301, cell),
        matrix(40, 9001, cell),
        matrix(1201, 301, |_, _| 0.0),
    ] {
        let stored = Block::from(Sparse::from_dense(x.view(), &Pool::default()).unwrap());
        for (transpose_left, cols) in [(false, 1), (true, 1), (false, 3)] {
            let depth = x.shape().transposed_if(transpose_left).cols;
            let plain = quarters(depth, cols);
            let with_infinity: Dense = planted(&plain, &[(3, 0, INF)]);
            for right in [plain, with_infinity] {
                let mut program = Program::new(2);
                let product = program.push(
                    Op::MatMul {
                        transpose_left,
                        transpose_right: false,
                    },
                    [0, 1],
                );
                let results = rig.start(
                    &program,
                    &[stored.clone().into(), right.clone().into()],
                    &[product],
                );
                let expected = &reference::run(&program, &[&x, &right])[product];
                assert_close(
                    &rig.fetch(&results)[0],
                    expected,
                    0.0,
                    &format!("sparse {x:?} times {right:?}"),
                );
                if !transpose_left && cols == 1 {
                    let back = program.push(Op::CROSSPROD, [0, product]);
                    let results = rig.start(
                        &program,
                        &[stored.clone().into(), right.clone().into()],
                        &[back],
                    );
                    let expected = &reference::run(&program, &[&x, &right])[back];
                    assert_close(&rig.fetch(&results)[0], expected, 0.0, "a sparse mmchain");
                }
            }
        }
    }
}
