//! Sparse kernels give what the dense ones do.

use fedmat::engine::{Cancel, DeviceChoice, DeviceOptions, Engine, EngineOptions};
use fedmat::matrix::{Axis, Block, Dense, Pool, Rect, Shape, Sparse};
use fedmat::ops::{Binary, FrameOp, Op, Over, Program, Reduction, Unary};
use rand::prelude::*;

fn engine(memory_limit: Option<usize>) -> Engine {
    let device = DeviceOptions {
        choice: DeviceChoice::Cpu,
        ..DeviceOptions::default()
    };
    Engine::new(EngineOptions {
        device,
        memory_limit,
        ..EngineOptions::default()
    })
    .unwrap()
}

fn run(engine: &Engine, op: &Op, inputs: &[Block]) -> Block {
    let mut program = Program::new(inputs.len());
    let result = program.push(op.clone(), (0..inputs.len()).collect::<Vec<_>>());
    let values = engine.run(
        &program,
        inputs.iter().cloned().map(Into::into).collect(),
        &[result],
        &Cancel::default(),
    );
    engine
        .fetch(&values.unwrap_or_else(|error| panic!("{op:?}: {error}")))
        .unwrap()
        .remove(0)
}

/// Small whole numbers, whose sums are exact in any order, and now and then one of `odd`.
fn random(rng: &mut StdRng, rows: usize, cols: usize, density: f64, odd: &[f64]) -> Dense {
    let cell = |_| match rng.random_bool(density) {
        false => 0.0,
        true if rng.random_bool(0.02) => odd.choose(rng).copied().unwrap_or(1.0),
        true => rng.random_range(-2..=2).into(),
    };
    Dense::new(
        Shape::new(rows, cols),
        (0..rows * cols).map(cell).collect::<Vec<_>>(),
    )
}

fn sparse(dense: Dense) -> Block {
    Sparse::from_dense(dense.view(), &Pool::default())
        .unwrap()
        .into()
}

/// Each operation that has a sparse kernel, with inputs that include `x`.
fn cases(rng: &mut StdRng, x: &Block, odd: &[f64]) -> Vec<(Op, Vec<Block>)> {
    let Shape { rows, cols } = x.shape();
    let mut dense = |rows, cols| Block::from(random(rng, rows, cols, 0.9, odd));
    let (mask, zero) = (
        Dense::column((0..rows).map(|row| (row % 2) as f64).collect()),
        Dense::scalar(0.0),
    );
    let rect = Rect::new(rows / 3..rows, cols / 8..cols - cols / 8);
    let mut cases = vec![
        (Op::Slice(rect), vec![x.clone()]),
        (
            Op::Assign(rect),
            vec![x.clone(), dense(rect.rows.len(), rect.cols.len())],
        ),
        (Op::Filter { rows: rows / 2 }, vec![x.clone(), mask.into()]),
        (
            Op::Frame(FrameOp::Select((0..cols).rev().chain([0]).collect())),
            vec![x.clone()],
        ),
        (
            Op::Bind(Axis::Rows),
            vec![x.clone(), dense(0, cols), dense(1, cols), x.clone()],
        ),
        (Op::Bind(Axis::Cols), vec![dense(rows, 1), x.clone()]),
        (Op::IfElse, vec![x.clone(), dense(1, cols), zero.into()]),
    ];
    let reductions = Reduction::ALL.iter().flat_map(|&member| {
        [Over::All, Over::Rows, Over::Cols].map(|over| Op::Reduce(member, over))
    });
    let others = [
        Op::Transpose,
        Op::Reverse,
        Op::Gram(Axis::Rows),
        Op::Gram(Axis::Cols),
        Op::NonModalCount { enough: 5 },
    ];
    let unary = [Unary::Neg, Unary::Sqrt, Unary::Exp, Unary::IsNan].map(Op::Unary);
    cases.extend(
        reductions
            .chain(others)
            .chain(unary)
            .map(|op| (op, vec![x.clone()])),
    );
    for member in [
        Binary::Add,
        Binary::Mul,
        Binary::Div,
        Binary::Max,
        Binary::Ne,
    ] {
        let other = sparse(dense(rows, cols).as_dense().unwrap().clone());
        for other in [
            other,
            dense(rows, cols),
            dense(rows, 1),
            dense(1, cols),
            dense(1, 1),
        ] {
            cases.push((Op::Binary(member), vec![x.clone(), other]));
        }
    }
    for (flip, flip_other, width) in [
        (false, false, 1),
        (true, false, 1),
        (false, true, 3),
        (true, true, 40),
        (true, false, 3),
    ] {
        let inner = x.shape().transposed_if(flip).cols;
        let shape = Shape::new(inner, width).transposed_if(flip_other);
        let other = dense(shape.rows, shape.cols);
        for other in [sparse(other.as_dense().unwrap().clone()), other] {
            cases.push((
                Op::MatMul {
                    transpose_left: flip,
                    transpose_right: flip_other,
                },
                vec![x.clone(), other.clone()],
            ));
            cases.push((
                Op::MatMul {
                    transpose_left: !flip_other,
                    transpose_right: !flip,
                },
                vec![other, x.clone()],
            ));
        }
    }
    cases
}

#[test]
fn every_sparse_kernel_agrees_with_the_dense_one() {
    let (engine, rng) = (engine(None), &mut StdRng::seed_from_u64(4));
    let values = |block: Block| block.to_dense(engine.pool()).unwrap().to_vec();
    for (rows, cols, density) in [
        (60, 48, 0.05),
        (60, 48, 0.0),
        (70, 300, 0.004),
        (9, 5, 0.9),
        (1, 1, 1.0),
        (0, 40, 0.1),
    ] {
        for odd in [&[][..], &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]] {
            let x = sparse(random(rng, rows, cols, density, odd));
            for (op, inputs) in cases(rng, &x, odd) {
                let dense: Vec<Block> = inputs
                    .iter()
                    .map(|input| input.to_dense(engine.pool()).unwrap().into())
                    .collect();
                let (found, expected) = (run(&engine, &op, &inputs), run(&engine, &op, &dense));
                assert_eq!(found.shape(), expected.shape(), "{op:?} on {inputs:?}");
                let same = values(found)
                    .into_iter()
                    .zip(values(expected))
                    .all(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
                assert!(same, "{op:?} on {inputs:?} with {odd:?}");
            }
        }
    }
}

#[test]
fn a_matrix_too_large_to_be_dense_stays_sparse() {
    let (engine, shape) = (engine(Some(64 << 20)), Shape::new(70_000, 5_000));
    let x: Block = Sparse::from_rows(
        shape,
        engine.pool(),
        |_| 4,
        |row, out| {
            [(row % 1000, 1.0), (1000 + row % 4000, 2.0)]
                .into_iter()
                .for_each(|(col, value)| out.push(col, value));
        },
    )
    .unwrap()
    .into();
    let (only, two) = ([x.clone()], Block::from(Dense::scalar(2.0)));
    let stored = |op: Op, inputs: &[Block]| run(&engine, &op, inputs).nonzeros();
    assert_eq!(
        stored(Op::Slice(Rect::new(0..70_000, 0..1000)), &only),
        Some(70_000)
    );
    assert_eq!(stored(Op::Transpose, &only), Some(140_000));
    assert_eq!(
        stored(Op::Bind(Axis::Cols), &[x.clone(), x.clone()]),
        Some(280_000)
    );
    assert_eq!(
        stored(Op::Binary(Binary::Mul), &[two.clone(), x.clone()]),
        Some(140_000)
    );
    assert_eq!(stored(Op::Gram(Axis::Rows), &only), Some(5000 + 2 * 4000));

    let values = |op: Op, inputs: &[Block]| {
        run(&engine, &op, inputs)
            .to_dense(engine.pool())
            .unwrap()
            .to_vec()
    };
    let totals: Vec<f64> = (0..5000)
        .map(|col| {
            if col < 1000 {
                70.0
            } else if col < 3000 {
                36.0
            } else {
                34.0
            }
        })
        .collect();
    assert_eq!(
        values(Op::Reduce(Reduction::Sum, Over::Rows), &only),
        totals
    );
    assert_eq!(
        values(
            Op::CROSSPROD,
            &[x.clone(), Dense::column(vec![1.0; 70_000]).into()]
        ),
        totals
    );
    assert_eq!(values(Op::NonModalCount { enough: 5 }, &only), [5.0; 5000]);

    let mut program = Program::new(2);
    let sum = program.push(Op::Binary(Binary::Add), [0, 1]);
    let error = engine
        .run(
            &program,
            vec![x.into(), two.into()],
            &[sum],
            &Cancel::default(),
        )
        .unwrap_err();
    assert!(error.to_string().contains("out of memory"), "{error}");
}

#[test]
fn a_sparse_mmchain_is_one_kernel_and_keeps_values_that_are_not_finite() {
    let (engine, mut rng) = (engine(None), StdRng::seed_from_u64(9));
    let mut program = Program::new(2);
    let there = program.push(
        Op::MatMul {
            transpose_left: false,
            transpose_right: false,
        },
        [0, 1],
    );
    let back = program.push(Op::CROSSPROD, [0, there]);
    let x = random(&mut rng, 30, 60, 0.03, &[]);
    for last in [1.0, f64::INFINITY, f64::NAN] {
        let v = Dense::column((1..60).map(f64::from).chain([last]).collect());
        let product = |x: Block| {
            let values = engine.run(
                &program,
                vec![x.into(), v.clone().into()],
                &[back],
                &Cancel::default(),
            );
            super::cells(&engine.fetch(&values.unwrap()).unwrap()[0])
        };
        let (expected, before) = (
            product(x.clone().into()),
            engine.devices().kernel_counts().cpu,
        );
        assert_eq!(product(sparse(x.clone())), expected);
        assert_eq!(engine.devices().kernel_counts().cpu - before, 1);
    }
}
