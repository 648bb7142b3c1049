//! One use of each operation, for tests.

use super::*;
use crate::matrix::{Axis, Rect, Shape};

/// Each operation and its inputs, out of these: data (12 x 3), a frame, a column of 12, a square, a
/// sparse matrix, a row of 3, and a row of 2.
pub fn samples() -> Vec<(Op, &'static [Slot])> {
    let (shape, rect, one) = (Shape::new(12, 3), Rect::new(2..5, 0..3), Number(1.0));
    let coding = |source, code| Coding {
        source,
        fill: None,
        code,
        one_hot: true,
    };
    let levels = Code::Levels(vec!["f".to_owned(), "m".to_owned()]);
    let listed = |source| Coding {
        one_hot: false,
        ..coding(source, levels.clone())
    };
    let bins = Code::Bins([0.0, 20.0, 40.0, 60.0].map(Number).into());
    vec![
        (Op::Unary(Unary::Exp), &[0]),
        (Op::Binary(Binary::Mul), &[4, 2]),
        (Op::IfElse, &[2, 0, 4]),
        (Op::Repeat(shape), &[2]),
        (Op::Reduce(Reduction::Max, Over::Rows), &[0]),
        (Op::NonModalCount { enough: 5 }, &[0]),
        (Op::MATMUL, &[4, 3]),
        (Op::CROSSPROD, &[0, 2]),
        (Op::Gram(Axis::Rows), &[0]),
        (Op::Scan(Scan::Sum), &[0]),
        (Op::Slice(rect), &[4]),
        (Op::Transpose, &[0]),
        (Op::Bind(Axis::Cols), &[0, 2, 4]),
        (Op::Assign(rect), &[0, 3]),
        (Op::Reshape(shape.transposed()), &[0]),
        (Op::Reverse, &[1]),
        (Op::Diagonal, &[2]),
        (Op::SortIndex { decreasing: true }, &[0]),
        (Op::TakeRows, &[0, 2]),
        (Op::Filter { rows: 12 }, &[0, 2]),
        (Op::Rank, &[2, 2]),
        (Op::Table(shape), &[2, 2, 2]),
        (
            Op::Seq {
                from: one,
                step: one,
                len: 9,
            },
            &[],
        ),
        (
            Op::Random {
                shape,
                distribution: Distribution::Poisson(one),
                density: Number(0.5),
                seed: 1,
            },
            &[],
        ),
        (
            Op::Sample {
                population: 9,
                size: 3,
                replace: false,
                seed: 1,
            },
            &[],
        ),
        (Op::Solve, &[0, 2]),
        (Op::Factor(Factor::Svd), &[3]),
        (Op::Frame(FrameOp::Select([1, 0].into())), &[1]),
        (Op::Frame(FrameOp::Missing), &[1]),
        (Op::Frame(FrameOp::ToFrame), &[4]),
        (Op::Frame(FrameOp::LevelCount), &[2]),
        (Op::Frame(FrameOp::Levels(4)), &[2]),
        (
            Op::Frame(FrameOp::Encode(
                [
                    coding(1, levels.clone()),
                    coding(0, bins.clone()),
                    coding(1, Code::Hash(3)),
                ]
                .into(),
            )),
            &[1],
        ),
        (Op::Frame(FrameOp::Decode([coding(0, bins)].into())), &[3]),
        (
            Op::ArgExtreme {
                largest: true,
                rule: ArgRule::Last,
                set: 1,
            },
            &[0],
        ),
        (Op::GroupDeviations, &[0, 2, 5]),
        (Op::GroupReduce(Reduction::Max, 4), &[2, 2]),
        (Op::BinCounts, &[2, 5]),
        (Op::QrFactor, &[0]),
        (Op::Guarded(Guarded::NearestCentre { centres: 1 }), &[0, 5]),
        (Op::Guarded(Guarded::Bins), &[2, 5]),
        (
            Op::Cox(Ties::Efron, CoxMatrix::Residuals),
            &[0, 2, 2, 2, 2, 5],
        ),
        (Op::Frame(FrameOp::Blank), &[1, 2]),
        (Op::Guarded(Guarded::Summary), &[0]),
        (Op::Guarded(Guarded::Folds { seed: 1 }), &[0]),
        (Op::Guarded(Guarded::SharedHinge), &[2]),
        (
            Op::Guarded(Guarded::NoisySum {
                bound: one,
                cost: 1000,
                draw: 1,
            }),
            &[0, 2],
        ),
        (
            Op::Guarded(Guarded::NoisyLevels {
                most: 3,
                cost: 1000,
                draw: 1,
            }),
            &[2],
        ),
        (Op::Guarded(Guarded::CommonLevels { most: 3 }), &[2]),
        (
            Op::Guarded(Guarded::Counts([listed(1), listed(0)].into())),
            &[1],
        ),
        (Op::Guarded(Guarded::Cohort), &[2, 2]),
        (Op::Guarded(Guarded::CohortChange), &[2, 2]),
        (Op::Guarded(Guarded::IsCommon), &[1]),
        (Op::Guarded(Guarded::LifeTable(listed(2).into())), &[0]),
        (Op::ScanBy(Scan::Max), &[0, 2, 5]),
        (Op::Rolling(Window::Mean, 4), &[0, 5]),
        (Op::Brackets { points: 2 }, &[2, 6]),
        (Op::Sort, &[2]),
        (
            Op::RandomRows {
                first: 7,
                shape,
                distribution: Distribution::Normal,
                density: one,
                seed: 1,
            },
            &[],
        ),
    ]
}
