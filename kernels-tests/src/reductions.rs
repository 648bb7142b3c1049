//! Folds in each direction, and the release policy's check.

use fedmat::matrix::Dense;
use fedmat::ops::{Op, Over, Reduction};

use crate::harness::{INF, NAN, Rig, matrix, noise, planted, quarters};

on_each_device!(in_both_precisions: every_size, special_values, non_modal_count);
on_each_device!(products, over_a_million_rows);

const DIRECTIONS: [Over; 3] = [Over::All, Over::Rows, Over::Cols];

fn check(rig: &Rig, x: &Dense, members: &[Reduction]) {
    rig.check_program(&[x], 0.0, |program| {
        let ops = members
            .iter()
            .flat_map(|&member| DIRECTIONS.map(|over| Op::Reduce(member, over)));
        ops.map(|op| program.push(op, [0])).collect()
    });
}

fn every_size(rig: &Rig) {
    for (rows, cols) in [
        (0, 0),
        (0, 3),
        (3, 0),
        (1, 1),
        (1, 13),
        (5003, 1),
        (2001, 13),
        (67, 301),
        (5, 4099),
    ] {
        check(
            rig,
            &quarters(rows, cols),
            &[Reduction::Sum, Reduction::Max],
        );
    }
}

fn special_values(rig: &Rig) {
    let cells = [
        (0, 0, NAN),
        (2000, 1, NAN),
        (700, 2, INF),
        (3, 3, INF),
        (1999, 3, -INF),
        (3, 12, -INF),
    ];
    check(
        rig,
        &planted(&quarters(2001, 13), &cells),
        &[Reduction::Sum, Reduction::Min, Reduction::Max],
    );
    check(
        rig,
        &planted(&quarters(2001, 13), &cells[2..3]),
        &[Reduction::Sum, Reduction::Min, Reduction::Max],
    );
}

fn products(rig: &Rig) {
    let x = matrix(2001, 13, |row, col| {
        [0.5, -1.0, 1.0, 2.0][(noise(row, col) * 4.0) as usize]
    });
    check(rig, &x, &[Reduction::Prod]);
    check(
        rig,
        &planted(&x, &[(5, 0, 0.0), (1900, 0, INF), (7, 1, NAN)]),
        &[Reduction::Prod],
    );
}

fn over_a_million_rows(rig: &Rig) {
    check(rig, &quarters(1_000_003, 1), &[Reduction::Sum]);
}

fn non_modal_count(rig: &Rig) {
    // Column c has c odd cells: at the top, at the bottom or spread out, and all alike or not.
    for rows in [0, 1, 2, 7, 10, 11, 3001] {
        for (spacing, from_bottom) in [(1, false), (1, true), (431, false)] {
            let x = matrix(rows, 9, |row, col| {
                let place = if from_bottom { rows - 1 - row } else { row };
                let is_odd = place % spacing == 0 && place / spacing < col;
                if is_odd {
                    (row * (col % 2)) as f64
                } else {
                    [-7.0, NAN, INF][col % 3]
                }
            });
            rig.check(Op::NonModalCount { enough: 5 }, &[&x]);
        }
    }
    rig.check(Op::NonModalCount { enough: 20 }, &[&quarters(25, 9)]);
    rig.check(
        Op::NonModalCount { enough: 5 },
        &[&planted(
            &matrix(12, 5003, |_, _| 0.0),
            &[(0, 0, -0.0), (11, 5002, 1.0)],
        )],
    );
    rig.check(
        Op::NonModalCount { enough: 5 },
        &[&matrix(1_000_003, 1, |row, _| {
            f64::from(row % 333_334 == 333_333)
        })],
    );
}
