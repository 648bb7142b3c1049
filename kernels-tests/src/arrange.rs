//! Slices, transposes and binding.

use fedmat::matrix::{Axis, Rect};
use fedmat::ops::{Binary, Op, Over, Reduction, Scan};

use crate::harness::{INF, NAN, Rig, planted, quarters};

on_each_device!(slices, slices_feed_every_kernel, transposes, binding);

fn slices(rig: &Rig) {
    let x = planted(&quarters(1501, 23), &[(700, 5, NAN), (701, 6, -INF)]);
    let rects = [
        (0..1501, 0..23),
        (7..7, 0..23),
        (700..701, 5..6),
        (3..1499, 0..23),
        (0..1501, 22..23),
        (211..1303, 2..21),
    ];
    for (rows, cols) in rects {
        rig.check(Op::Slice(Rect::new(rows, cols)), &[&x]);
    }
    rig.check(
        Op::Slice(Rect::new(1..1_000_002, 1..2)),
        &[&quarters(1_000_003, 2)],
    );
}

/// A view has gaps between its rows, and its panels end elsewhere than those of the other operand.
fn slices_feed_every_kernel(rig: &Rig) {
    let on_host = quarters(1600, 30).slice(Rect::new(50..1551, 3..26));
    rig.check_program(&[&on_host, &quarters(20, 3)], 0.0, |program| {
        let upper = program.push(Op::Slice(Rect::new(0..1490, 1..21)), [0]);
        let lower = program.push(Op::Slice(Rect::new(11..1501, 3..23)), [0]);
        let difference = program.push(Op::Binary(Binary::Sub), [upper, lower]);
        let part = program.push(Op::Slice(Rect::new(0..1490, 4..9)), [difference]);
        vec![
            program.push(Op::Reduce(Reduction::Sum, Over::Cols), [part]),
            program.push(Op::CROSSPROD, [upper, lower]),
            program.push(Op::MATMUL, [lower, 1]),
            program.push(Op::Scan(Scan::Sum), [lower]),
            program.push(Op::Transpose, [upper]),
        ]
    });
}

fn transposes(rig: &Rig) {
    for (rows, cols) in [
        (0, 3),
        (1, 1),
        (1, 6007),
        (6007, 1),
        (3001, 3),
        (33, 31),
        (301, 67),
    ] {
        rig.check(Op::Transpose, &[&quarters(rows, cols)]);
    }
}

fn binding(rig: &Rig) {
    for (rows, cols) in [(0, 3), (1, 1), (1501, 7)] {
        let x = quarters(rows, cols);
        rig.check(
            Op::Bind(Axis::Cols),
            &[&x, &quarters(rows, 1), &x, &quarters(rows, 2)],
        );
        rig.check(
            Op::Bind(Axis::Rows),
            &[&x, &quarters(1, cols), &x, &quarters(2, cols)],
        );
    }
    let slivers: Vec<_> = (1..40).map(|rows| quarters(rows, 7)).collect();
    rig.check(Op::Bind(Axis::Rows), &slivers.iter().collect::<Vec<_>>());
}
