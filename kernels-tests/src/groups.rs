//! Arg-min and arg-max, sums by label, counts in bins, and clipped sums.

use fedmat::ops::{ArgRule, Binary, Op, Over, Reduction, Unary};

use crate::harness::{INF, NAN, Rig, matrix, noise, planted, quarters};

on_each_device!(in_both_precisions: arg_extremes, sums_by_label, sums_by_nearest_centre, counts_in_bins);
on_each_device!(clipped_sums, largest_and_total_magnitudes);

fn largest_and_total_magnitudes(rig: &Rig) {
    for (rows, cols) in [(3, 8), (1203, 37), (301, 2)] {
        let x = planted(
            &quarters(rows, cols),
            &[(0, 0, NAN), (1, 1, -INF), (2, cols - 1, -99.0)],
        );
        rig.check_program(&[&x], 0.0, |program| {
            let negated = program.push(Op::Unary(Unary::Neg), [0]);
            let pairs = [0, negated].map(|x| {
                let magnitudes = program.push(Op::Unary(Unary::Abs), [x]);
                [Reduction::Max, Reduction::Sum]
                    .map(|member| program.push(Op::Reduce(member, Over::Rows), [magnitudes]))
            });
            pairs.concat()
        });
    }
}

/// Rows whose squares overflow or vanish keep their direction, and rows that are not finite add 0.
fn clipped_sums(rig: &Rig) {
    for (rows, left, right) in [(9, 1, 1), (5003, 5, 1), (301, 37, 19)] {
        let positive = |cols, seed: usize| {
            matrix(rows, cols, |row, col| {
                noise(row * cols + col, seed).abs() + 0.01
            })
        };
        let special = [
            (0, 0, NAN),
            (1, 0, INF),
            (2, 0, 1e300),
            (3, 0, 1e-300),
            (4, 0, 0.0),
            (5, 0, 1e200),
        ];
        let x = planted(&positive(left, 1), &special);
        let y = planted(
            &positive(right, 2),
            &[(2, 0, 1e300), (3, 0, 1e300), (5, 0, 1e-200), (6, 0, -INF)],
        );
        let bound = matrix(1, 1, |_, _| 0.4 * ((left * right) as f64).sqrt());
        rig.check_program(&[&x, &y, &bound], 1e-12, |program| {
            vec![
                program.push(Op::ClippedSum, [0, 2]),
                program.push(Op::ClippedSum, [0, 1, 2]),
            ]
        });
    }
}

/// Quarters make ties.
fn arg_extremes(rig: &Rig) {
    let special = [
        (0, 0, NAN),
        (1, 5, NAN),
        (1, 1, NAN),
        (2, 3, INF),
        (2, 4, -INF),
        (3, 0, NAN),
        (3, 1, NAN),
        (3, 2, NAN),
    ];
    for (rows, cols, set) in [(1203, 6, 3), (301, 37, 37), (5, 6, 1)] {
        let x = planted(&quarters(rows, cols), &special);
        for rule in [ArgRule::First, ArgRule::Last, ArgRule::FirstOrNan] {
            [false, true]
                .into_iter()
                .for_each(|largest| rig.check(Op::ArgExtreme { largest, rule, set }, &[&x]));
        }
    }
}

/// A missing value spoils one cell of its own group, and a label that names no centre counts
/// nowhere.
fn sums_by_label(rig: &Rig) {
    for (rows, cols, sets, members) in [
        (6, 1, 2, 3),
        (2003, 2, 1, 5),
        (701, 32, 3, 4),
        (301, 45, 2, 19),
    ] {
        let labels = matrix(rows, sets, |row, col| {
            (noise(row, col) * (members + 2) as f64).floor()
        });
        let labels = planted(
            &labels,
            &[
                (0, 0, NAN),
                (1, 0, -1.0),
                (2, 0, INF),
                (3, 0, 1.5),
                (rows - 1, 0, 1.0),
            ],
        );
        let x = planted(
            &quarters(rows, cols),
            &[(rows - 1, cols - 1, NAN), (0, 0, INF)],
        );
        rig.check(
            Op::GroupDeviations,
            &[&x, &labels, &quarters(sets * members, cols)],
        );
    }
}

fn sums_by_nearest_centre(rig: &Rig) {
    for (cols, sets, members) in [(7, 1, 5), (23, 3, 7)] {
        let count = sets * members;
        let inputs = [
            quarters(701, cols),
            quarters(cols, count),
            quarters(1, count),
            quarters(count, cols),
        ];
        rig.check_program(&inputs.each_ref(), 0.0, |program| {
            let products = program.push(Op::MATMUL, [0, 1]);
            let scores = program.push(Op::Binary(Binary::Add), [products, 2]);
            let nearest = program.push(
                Op::ArgExtreme {
                    largest: false,
                    rule: ArgRule::First,
                    set: members,
                },
                [scores],
            );
            vec![program.push(Op::GroupDeviations, [0, nearest, 3])]
        });
    }
}

fn counts_in_bins(rig: &Rig) {
    for (rows, cols, edges) in [(3, 3, 1), (6007, 1, 9), (701, 7, 30)] {
        let x = planted(
            &quarters(rows, cols),
            &[(0, 0, NAN), (1, 0, INF), (2, 0, -INF)],
        );
        rig.check(
            Op::BinCounts,
            &[
                &x,
                &matrix(cols, edges, |col, edge| (edge / 2 + col) as f64 / 2.0 - 3.0),
            ],
        );
    }
}
