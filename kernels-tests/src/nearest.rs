//! Sums and counts by nearest centre.

use fedmat::matrix::{Dense, Shape};
use fedmat::ops::{Exit, Op};

use crate::harness::{NAN, Rig, assert_close, matrix, one_step, planted, quarters};

on_each_device!(in_both_precisions: sets_of_centres, a_missing_value_spoils_one_cell, small_clusters_move);

fn sums(rig: &Rig, x: &Dense, centres: &Dense, in_a_set: usize, group: usize) -> Dense {
    let (program, outputs) = one_step(Op::Exit(Exit::NearestCentre { centres: in_a_set, group }), 2);
    let row = centres.reshaped(Shape::new(1, centres.shape().cells())).unwrap();
    rig.run(&program, &[x, &row], &outputs).remove(0)
}

/// The result where no cluster is too small. Quarters make ties, which go to the first centre.
fn expected(x: &Dense, centres: &Dense, in_a_set: usize) -> Dense {
    let Shape { rows: count, cols } = centres.shape();
    let mut totals = vec![vec![0.0; cols + 3]; count];
    for (record, first) in x.view().rows().flat_map(|row| (0..count).step_by(in_a_set).map(move |first| (row, first))) {
        let distance = |centre: usize| -> f64 {
            record.iter().zip(centres.view().row(centre)).map(|(a, b)| (a - b) * (a - b)).sum()
        };
        let closer = |best, next| if distance(next) < distance(best) { next } else { best };
        let nearest = (first..first + in_a_set).fold(first, closer);
        let terms = record.iter().copied().chain([1.0, distance(nearest)]);
        totals[nearest].iter_mut().zip(terms).for_each(|(total, term)| *total += term);
    }
    matrix(count, cols + 3, |row, col| totals[row][col])
}

fn sets_of_centres(rig: &Rig) {
    for (rows, cols, sets, in_a_set) in [(1, 1, 1, 1), (2003, 2, 1, 5), (701, 32, 3, 4), (301, 45, 2, 19)] {
        let (x, centres) = (quarters(rows, cols), quarters(sets * in_a_set, cols));
        assert_close(&sums(rig, &x, &centres, in_a_set, 1), &expected(&x, &centres, in_a_set), 0.0, "sums by centre");
    }
}

/// The record goes to the first centre of each set, and the other centres keep their sums.
fn a_missing_value_spoils_one_cell(rig: &Rig) {
    let (x, centres) = (planted(&quarters(701, 32), &[(700, 31, NAN)]), quarters(12, 32));
    assert_close(&sums(rig, &x, &centres, 4, 1), &expected(&x, &centres, 4), 0.0, "sums with a missing value");
}

fn small_clusters_move(rig: &Rig) {
    let x = Dense::column([vec![0.0; 6], vec![7.0; 2], vec![10.0; 5]].concat());
    let result = sums(rig, &x, &Dense::column(vec![0.0, 7.0, 10.0]), 3, 5);
    assert_eq!(result.to_vec(), [0.0, 6.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 64.0, 7.0, 18.0, 1.0]);
}
