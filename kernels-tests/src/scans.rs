//! The five scans, against the serial loop.

use fedmat::matrix::Dense;
use fedmat::ops::{Op, Scan};

use crate::harness::{INF, NAN, Rig, matrix, noise, planted, quarters};

on_each_device!(in_both_precisions: every_size, carries, special_values);
on_each_device!(chunks_that_leave_the_range, rounding, over_a_million_rows);

/// Cells on which `scan` is exact in any order. `cumsumprod` always has two columns.
pub fn exact(scan: Scan, rows: usize, cols: usize) -> Dense {
    let sign = |row, col| if noise(row, col) < 0.5 { -1.0 } else { 1.0 };
    match scan {
        Scan::Sum => quarters(rows, cols),
        Scan::Prod => matrix(rows, cols, |row, col| {
            sign(row, col) * [2.0, 4.0, 0.125][(row + col) % 3]
        }),
        Scan::Min | Scan::Max => matrix(rows, cols, |row, col| {
            ((noise(row, col) - 0.5) * row as f64).floor()
        }),
        Scan::SumProd => matrix(rows, 2, |row, col| {
            sign(row, col) * if col == 0 { (row % 5) as f64 } else { 1.0 }
        }),
    }
}

fn every_size(rig: &Rig) {
    for &scan in Scan::ALL {
        for (rows, cols) in [
            (0, 1),
            (1, 1),
            (6007, 1),
            (1, 7),
            (17, 7),
            (1501, 7),
            (301, 45),
            (33, 301),
        ] {
            rig.check(Op::Scan(scan), &[&exact(scan, rows, cols)]);
        }
    }
    for cols in [2, 3, 4] {
        rig.check(Op::Scan(Scan::Max), &[&exact(Scan::Max, 1201, cols)]);
    }
}

fn carries(rig: &Rig) {
    for (scan, cols) in [
        (Scan::Sum, 7),
        (Scan::Prod, 7),
        (Scan::Min, 7),
        (Scan::SumProd, 1),
    ] {
        let carry = matrix(1, cols, |_, col| [-2.0, NAN, INF, 0.0][col % 4]);
        rig.check(Op::Scan(scan), &[&exact(scan, 1501, cols), &carry]);
    }
}

fn special_values(rig: &Rig) {
    let cells = [
        (0, 0, NAN),
        (900, 1, NAN),
        (16, 2, INF),
        (15, 3, -INF),
        (1200, 3, INF),
        (40, 4, 0.0),
        (99, 4, INF),
    ];
    for scan in [Scan::Sum, Scan::Prod, Scan::Min, Scan::Max] {
        rig.check(Op::Scan(scan), &[&planted(&exact(scan, 1501, 7), &cells)]);
    }
    for cells in [
        &[(700, 1, NAN)][..],
        &[(0, 1, INF)],
        &[(40, 0, INF), (900, 1, 0.0)],
        &[(40, 1, 0.0)],
    ] {
        rig.check(
            Op::Scan(Scan::SumProd),
            &[&planted(&exact(Scan::SumProd, 1501, 2), cells)],
        );
    }
}

/// A chunk's own total overflows, underflows or meets 0 x Inf where the serial loop does not, or
/// the reverse.
fn chunks_that_leave_the_range(rig: &Rig) {
    let (huge, tiny) = (2f64.powi(700), 2f64.powi(-700));
    let stories: [&[(usize, f64)]; 5] = [
        &[(3, tiny), (33, huge), (34, huge), (5000, tiny)],
        &[(3, huge), (33, tiny), (34, tiny), (5000, huge)],
        &[(3, 0.0), (33, huge), (34, huge)],
        &[(3, huge), (33, huge), (34, tiny), (35, tiny)],
        &[(9000, tiny), (19_000, tiny), (19_001, huge)],
    ];
    let ones = matrix(20_001, 1, |_, _| 1.0);
    for story in stories {
        let in_column = |col| {
            story
                .iter()
                .map(|&(row, value)| (row, col, value))
                .collect::<Vec<_>>()
        };
        rig.check(Op::Scan(Scan::Prod), &[&planted(&ones, &in_column(0))]);
        let pairs = matrix(20_001, 2, |row, col| f64::from(col == 1 || row == 0));
        rig.check(Op::Scan(Scan::SumProd), &[&planted(&pairs, &in_column(1))]);
    }
    let top = 2f64.powi(1023);
    let zeros = matrix(1501, 7, |_, _| 0.0);
    rig.check(
        Op::Scan(Scan::Sum),
        &[&planted(
            &zeros,
            &[(0, 0, -top), (33, 0, top), (34, 0, top)],
        )],
    );
    rig.check(
        Op::Scan(Scan::Sum),
        &[&planted(
            &zeros,
            &[(0, 6, top), (33, 6, top), (34, 6, -top)],
        )],
    );
}

fn rounding(rig: &Rig) {
    let x = matrix(6007, 2, |row, col| 0.9 + 0.2 * noise(row, col));
    let scans = [Scan::Sum, Scan::Prod, Scan::SumProd];
    rig.check_program(&[&x], 1e-13, |program| {
        scans.map(|scan| program.push(Op::Scan(scan), [0])).into()
    });
}

fn over_a_million_rows(rig: &Rig) {
    rig.check(Op::Scan(Scan::Sum), &[&quarters(1_000_003, 1)]);
    // Every prediction after the overflow is wrong, so nearly all of this is scanned again.
    let cells = [
        (3, 0, 1e300),
        (33, 0, 1e300),
        (34, 0, 1e-300),
        (1_000_000, 0, -1.0),
    ];
    rig.check(
        Op::Scan(Scan::Prod),
        &[&planted(&matrix(1_000_003, 1, |_, _| 1.0), &cells)],
    );
}
