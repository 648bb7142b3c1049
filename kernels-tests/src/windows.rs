//! Scans by group, rolling windows, and scans inside a pass.

use fedmat::matrix::Dense;
use fedmat::ops::{Binary, Op, Over, Reduction, Scan, Window};

use crate::harness::{INF, NAN, Rig, matrix, noise, planted, quarters};
use crate::scans::exact;

on_each_device!(in_both_precisions: groups_start_again, windows_of_any_length);
on_each_device!(
    a_nan_spoils_only_its_group,
    a_value_leaves_no_trace_in_later_windows,
    scans_run_inside_their_readers_pass
);

/// Keys whose groups have this mean length.
fn keys(rows: usize, length: f64) -> Dense {
    let changes = (0..rows).scan(0.0, |key, row| {
        *key += f64::from(noise(row, 3) * length < 1.0);
        Some(*key % 3.0)
    });
    Dense::column(changes.collect())
}

fn groups_start_again(rig: &Rig) {
    for &scan in Scan::ALL {
        for (rows, cols, length) in [
            (1, 1, 1.0),
            (40_003, 1, 9000.0),
            (2501, 7, 3.0),
            (1201, 45, 300.0),
        ] {
            let (x, keys) = (exact(scan, rows, cols), keys(rows, length));
            rig.check(Op::ScanBy(scan), &[&x, &keys]);
            let carry = matrix(1, if scan == Scan::SumProd { 1 } else { cols }, |_, _| 2.0);
            rig.check(Op::ScanBy(scan), &[&x, &keys, &carry]);
        }
    }
}

fn a_nan_spoils_only_its_group(rig: &Rig) {
    let keys = planted(&keys(9001, 700.0), &[(50, 0, NAN), (51, 0, NAN)]);
    for &scan in Scan::ALL {
        let cells = [
            (3, 0, NAN),
            (1000, 1, INF),
            (1001, 1, 0.0),
            (4000, 1, NAN),
            (6000, 0, -INF),
        ];
        rig.check(
            Op::ScanBy(scan),
            &[&planted(&exact(scan, 9001, 7), &cells), &keys],
        );
    }
}

fn windows_of_any_length(rig: &Rig) {
    for (rows, cols, windows) in [
        (1, 1, &[1, 2][..]),
        (6003, 1, &[1, 3, 16, 31, 32, 49, 600, 7000]),
        (1501, 7, &[5, 64, 290]),
        (4003, 37, &[40]),
        (900, 301, &[7]),
    ] {
        let x = quarters(rows, cols);
        for &window in windows {
            rig.check(Op::Rolling(Window::Sum, window), &[&x]);
            for known in [window - 1, window / 3]
                .into_iter()
                .filter(|&known| known > 0 && window < 7000)
            {
                rig.check(
                    Op::Rolling(Window::Max, window),
                    &[&x, &quarters(known, cols)],
                );
            }
        }
    }
    if !rig.is_in_small_panels() {
        rig.check(Op::Rolling(Window::Sum, 500), &[&quarters(2300, 101)]);
    }
    rig.check(Op::Rolling(Window::Mean, 64), &[&quarters(500, 3)]);
    rig.check(
        Op::Rolling(Window::Min, 30),
        &[&quarters(9, 2), &quarters(25, 2)],
    );
}

fn a_value_leaves_no_trace_in_later_windows(rig: &Rig) {
    let x = planted(
        &quarters(900, 3),
        &[
            (100, 0, 2f64.powi(200)),
            (300, 1, NAN),
            (500, 2, INF),
            (510, 2, -INF),
        ],
    );
    for &member in Window::ALL {
        rig.check(Op::Rolling(member, 37), &[&x]);
    }
}

fn scans_run_inside_their_readers_pass(rig: &Rig) {
    // In the second, the product of a stretch overflows where the serial loop's does not.
    let swings = [
        (10, 0, 2f64.powi(-900)),
        (150_000, 0, 2f64.powi(900)),
        (150_001, 0, 2f64.powi(900)),
    ];
    let ones = planted(&matrix(300_007, 1, |_, _| 1.0), &swings);
    for (scan, x) in [
        (Scan::Sum, quarters(40_009, 9)),
        (Scan::Prod, ones),
        (Scan::SumProd, exact(Scan::SumProd, 150_001, 2)),
    ] {
        let before = rig.engine.devices().thread_counts();
        rig.check_program(&[&x], 0.0, |program| {
            let [level, peak] = [scan, Scan::Max].map(|scan| program.push(Op::Scan(scan), [0]));
            let fall = program.push(Op::Binary(Binary::Sub), [peak, level]);
            vec![
                program.push(Op::Reduce(Reduction::Min, Over::Rows), [fall]),
                fall,
            ]
        });
        let after = rig.engine.devices().thread_counts();
        assert_eq!(after.cpu + after.gpu, before.cpu + before.gpu + 1);
    }
}
