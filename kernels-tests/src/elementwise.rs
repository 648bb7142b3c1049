//! Functions of each cell, to the errors that docs/gpu.md states.

use fedmat::matrix::{Dense, Shape};
use fedmat::ops::{Binary, Op, Program, Unary};

use crate::harness::{INF, NAN, Rig, assert_close, matrix, noise, quarters};
use crate::reference;

on_each_device!(
    unary_functions,
    binary_functions,
    exact_powers,
    pnorm_is_accurate_far_into_the_tail,
    broadcasting,
    each_step_is_rounded
);

const EDGES: [f64; 20] = [
    0.0,
    5e-324,
    1e-310,
    1e-20,
    0.499_999_999_999_999_94,
    0.5,
    1.0,
    1.0 + f64::EPSILON,
    2.0,
    2.5,
    3.0,
    33.0,
    709.7,
    710.3,
    745.0,
    4_503_599_627_370_497.0,
    1e22,
    f64::MAX,
    INF,
    NAN,
];

fn signed_edges() -> impl Iterator<Item = f64> + Clone {
    EDGES.into_iter().flat_map(|edge| [edge, -edge])
}

/// The most units in the last place by which a result may differ from the standard library's.
fn assert_within(units: u64, what: &str, inputs: &[&Dense], result: &Dense, expected: &Dense) {
    let distance =
        |(ours, right): (f64, f64)| match ours == right || (ours.is_nan() && right.is_nan()) {
            true => 0,
            false if ours.is_nan() || right.is_nan() => u64::MAX,
            false => ours.to_bits().abs_diff(right.to_bits()),
        };
    let distances = result
        .view()
        .cells()
        .zip(expected.view().cells())
        .map(distance);
    let (row, worst) = distances.enumerate().max_by_key(|entry| entry.1).unwrap();
    println!("{what}: {worst}");
    let at: Vec<f64> = inputs
        .iter()
        .chain([&result, &expected])
        .map(|x| x.view().at(row, 0))
        .collect();
    assert!(
        worst <= units,
        "{what} is {worst} units off: inputs, result and reference are {at:?}"
    );
}

fn check_family(rig: &Rig, inputs: &[&Dense], members: impl Iterator<Item = (Op, u64)>) {
    let mut program = Program::new(inputs.len());
    let (outputs, bounds): (Vec<_>, Vec<_>) = members
        .map(|(op, units)| (program.push(op, Vec::from_iter(0..inputs.len())), units))
        .unzip();
    let (results, expected) = (
        rig.run(&program, inputs, &outputs),
        reference::run(&program, inputs),
    );
    for ((slot, step), (result, units)) in program.numbered().zip(results.iter().zip(bounds)) {
        assert_within(units, &step.op.to_string(), inputs, result, &expected[slot]);
    }
}

fn unary_functions(rig: &Rig) {
    let spread = |index| {
        let unit = 2.0 * noise(index, 1) - 1.0;
        match index % 6 {
            0 => unit,
            1 => 1.0 + unit * 1e-3,
            2 => 25.0 * unit,
            3 => 750.0 * unit,
            4 => (unit * 2e6).round() * std::f64::consts::FRAC_PI_2,
            _ => unit * (700.0 * (2.0 * noise(index, 2) - 1.0)).exp(),
        }
    };
    let x = Dense::column(signed_edges().chain((0..30_000).map(spread)).collect());
    let units = |member| match member {
        Unary::Exp | Unary::Log | Unary::Log1p | Unary::Expm1 | Unary::Log10 | Unary::Log2 => 2,
        Unary::Sin
        | Unary::Cos
        | Unary::Atan
        | Unary::Asin
        | Unary::Acos
        | Unary::Sinh
        | Unary::Cosh => 4,
        Unary::Tan | Unary::Tanh => 6,
        _ => 0,
    };
    let members = Unary::ALL
        .iter()
        .filter(|&&member| member != Unary::NormalCdf);
    check_family(
        rig,
        &[&x],
        members.map(|&member| (Op::Unary(member), units(member))),
    );
}

fn binary_functions(rig: &Rig) {
    let spread = |index| {
        let (a, b) = (2.0 * noise(index, 3) - 1.0, 2.0 * noise(index, 4) - 1.0);
        match index % 4 {
            0 => (10.0 * a, (40.0 * b).round()),
            1 => (1.0 + 0.5 * a, 2000.0 * b),
            2 => (100.0 * a, 7.0 * b),
            _ => ((700.0 * a).exp(), b),
        }
    };
    let pairs = signed_edges()
        .flat_map(|a| signed_edges().map(move |b| (a, b)))
        .chain((0..20_000).map(spread));
    let (a, b): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let members = Binary::ALL.iter().map(|&member| {
        (
            Op::Binary(member),
            if member == Binary::Pow { 32 } else { 0 },
        )
    });
    check_family(rig, &[&Dense::column(a), &Dense::column(b)], members);
}

/// The expected values are mpmath's.
fn pnorm_is_accurate_far_into_the_tail(rig: &Rig) {
    let known = [
        (-37.3, 8.205494844930773e-305),
        (-20.1, 3.6896808637213897e-90),
        (-8.2, 1.2019351542735859e-16),
        (-4.9, 4.79183276590319e-07),
        (-1.96, 0.024997895148220435),
        (-0.3, 0.3820885778110474),
        (1e-09, 0.5000000003989423),
        (0.7, 0.758036347776927),
        (3.1, 0.9990323967867817),
        (0.0, 0.5),
        (-INF, 0.0),
        (INF, 1.0),
        (NAN, NAN),
    ];
    let (x, expected): (Vec<f64>, Vec<f64>) = known.into_iter().unzip();
    let mut program = Program::new(1);
    let outputs = [program.push(Op::Unary(Unary::NormalCdf), [0])];
    let result = &rig.run(&program, &[&Dense::column(x)], &outputs)[0];
    assert_close(
        result,
        &Dense::column(expected),
        4.0 * f64::EPSILON,
        "pnorm",
    );
}

fn exact_powers(rig: &Rig) {
    let bases = Dense::column(vec![2.0, 10.0, -3.0, 2.0, 2.0, 9.0, 4.0, 10.0, 0.1]);
    let exponents = Dense::column(vec![10.0, 15.0, 3.0, -3.0, 100.0, 0.5, 1.5, -2.0, 2.0]);
    rig.check(Op::Binary(Binary::Pow), &[&bases, &exponents]);
}

fn broadcasting(rig: &Rig) {
    for (rows, cols) in [
        (0, 3),
        (3, 0),
        (1, 1),
        (1, 5),
        (1031, 1),
        (1031, 7),
        (3, 5003),
    ] {
        let (x, row, column) = (quarters(rows, cols), quarters(1, cols), quarters(rows, 1));
        rig.check_program(&[&x, &row, &column, &Dense::scalar(1.5)], 0.0, |program| {
            let outer = program.push(Op::Binary(Binary::Sub), [2, 1]);
            let scaled = program.push(Op::Binary(Binary::Mul), [3, 0]);
            let repeated = program.push(Op::Repeat(Shape::new(rows, cols)), [3]);
            vec![program.push(Op::IfElse, [0, outer, 1]), scaled, repeated]
        });
    }
}

/// A driver that simplified or fused these would give 0 for NaN, or the unrounded value.
fn each_step_is_rounded(rig: &Rig) {
    let x = matrix(300, 1, |row, _| [NAN, INF, noise(row, 5)][row.min(2)]);
    rig.check_program(&[&x, &Dense::scalar(1e9 + 0.1)], 0.0, |program| {
        let mut binary = |member, operands: [usize; 2]| program.push(Op::Binary(member), operands);
        let (shifted, product) = (binary(Binary::Add, [0, 1]), binary(Binary::Mul, [0, 1]));
        let (positive, same) = (binary(Binary::Gt, [0, 1]), binary(Binary::Ne, [0, 0]));
        let cancelled = [
            binary(Binary::Sub, [shifted, 1]),
            binary(Binary::Sub, [product, 1]),
        ];
        let trivial = [
            binary(Binary::Sub, [0, 0]),
            binary(Binary::Div, [0, 0]),
            binary(Binary::Mul, [positive, 0]),
        ];
        [&cancelled[..], &trivial, &[same]].concat()
    });
}
