//! Small pieces of work with known answers: the self-test, and what tuning times.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::GpuOptions;
use crate::cpu::Threads;
use crate::engine::device::work::{Cpu, Work};
use crate::gpu::{Data, Destination, Gpu, GpuError, Precision, Variant};
use crate::matrix::{Axis, Block, Dense, Pool, Rect, Shape, Sparse};
use crate::ops::{
    ArgRule, Binary, Cancel, Op, Over, Pass, Program, Reduction, Scan, Slot, Unary, Window,
};

/// One line of a self-test.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Check {
    /// What was run.
    pub name: &'static str,
    /// What went wrong, if anything did.
    pub problem: Option<String>,
}

pub struct Probe {
    name: &'static str,
    pub work: Work<'static>,
    pub inputs: Vec<Dense>,
}

/// Numbers near 1 that float32 holds exactly. Their sums do not cancel, and their products stay in
/// range.
pub fn sample(rows: usize, cols: usize) -> Dense {
    let cell = |index: usize| {
        1.0 + ((index.wrapping_mul(2_654_435_761) >> 9 & 1023) as f64 - 511.5) / 16_384.0
    };
    Dense::new(
        Shape::new(rows, cols),
        (0..rows * cols).map(cell).collect::<Vec<_>>(),
    )
}

impl Probe {
    pub fn whole(name: &'static str, op: Op, inputs: Vec<Dense>) -> Self {
        let shapes: Vec<Shape> = inputs.iter().map(Dense::shape).collect();
        let shape = op.shape(&shapes).expect("a probe's shapes fit");
        let alone = Pass::single(&op, shapes, shape).map(|pass| Work::Pass(Cow::Owned(pass)));
        Self {
            name,
            work: alone.unwrap_or(Work::Whole(Cow::Owned(op), shape)),
            inputs,
        }
    }

    fn pass(
        name: &'static str,
        inputs: Vec<Dense>,
        build: impl FnOnce(&mut Program) -> Vec<Slot>,
    ) -> Self {
        let mut program = Program::new(inputs.len());
        let outputs = build(&mut program);
        let shapes = program
            .shapes(inputs.iter().map(Dense::shape))
            .expect("a probe's shapes fit");
        Self {
            name,
            work: Work::Pass(Cow::Owned(Pass {
                rows: shapes[0].rows,
                program,
                shapes,
                outputs,
            })),
            inputs,
        }
    }

    pub fn chain(rows: usize, cols: usize) -> Self {
        Self::pass(
            "t(X) %*% (X %*% v)",
            vec![sample(rows, cols), sample(cols, 1)],
            |program| {
                let product = program.push(Op::MATMUL, [0, 1]);
                vec![program.push(Op::CROSSPROD, [0, product])]
            },
        )
    }

    pub fn gemm(side: usize) -> Self {
        Self::whole(
            "GEMM",
            Op::MATMUL,
            vec![sample(side, side), sample(side, side)],
        )
    }

    pub fn tall_product(rows: usize, depth: usize, cols: usize) -> Self {
        Self::whole(
            "tall times skinny",
            Op::MATMUL,
            vec![sample(rows, depth), sample(depth, cols)],
        )
    }

    /// Quotients and roots that go wrong where a driver multiplies by a reciprocal, as `49 %/% 49`
    /// does, or flushes subnormal numbers.
    pub fn division(precision: Precision) -> Self {
        let mut pairs: Vec<(f64, f64)> = (1..2000)
            .map(|n| (f64::from(n * (1 + n % 7)), f64::from(n)))
            .collect();
        if precision == Precision::F64 {
            pairs.extend([(1e-310, 1e-310), (1e-300, 4e-310), (1.5e308, 1e308)]);
        }
        let (a, b) = pairs.into_iter().unzip();
        Self::pass(
            "division and square roots",
            vec![Dense::column(a), Dense::column(b)],
            |program| {
                let square = program.push(Op::Unary(Unary::Square), [1]);
                let root = program.push(Op::Unary(Unary::Sqrt), [square]);
                vec![
                    program.push(Op::Binary(Binary::IntDiv), [0, 1]),
                    program.push(Op::Unary(Unary::Floor), [root]),
                    program.push(Op::Unary(Unary::Sqrt), [1]),
                ]
            },
        )
    }

    /// Runs it on both devices, and says how their results differ, if they do.
    pub fn run(&self, gpu: &Gpu, cpu: &Cpu) -> Result<(), String> {
        let prepared = self
            .upload(gpu)
            .and_then(|inputs| Ok((inputs, self.on_cpu(cpu)?)));
        let (inputs, expected) = prepared.map_err(|error| error.to_string())?;
        self.check(gpu, &inputs, &expected)
    }

    pub fn cumsum(rows: usize, cols: usize) -> Self {
        Self::whole("cumsum", Op::Scan(Scan::Sum), vec![sample(rows, cols)])
    }

    pub fn tsmm(rows: usize, cols: usize) -> Self {
        Self::whole("tsmm", Op::Gram(Axis::Rows), vec![sample(rows, cols)])
    }

    pub fn on_cpu(&self, cpu: &Cpu) -> Result<Vec<Block>, GpuError> {
        Ok(cpu.run(
            &self.work,
            self.inputs.iter().cloned().map(Block::from).collect(),
            &Cancel::default(),
        )?)
    }

    pub fn upload(&self, gpu: &Gpu) -> Result<Vec<Data>, GpuError> {
        self.inputs
            .iter()
            .map(|input| gpu.upload(input).map(Data::Card))
            .collect()
    }

    pub fn on_gpu(&self, gpu: &Gpu, inputs: &[Data]) -> Result<Vec<Data>, GpuError> {
        self.work.record(
            gpu,
            inputs,
            Destination {
                host: None,
                cancel: &Cancel::default(),
            },
        )
    }

    /// Says how the GPU's results differ from the CPU's, if they do.
    pub fn check(&self, gpu: &Gpu, inputs: &[Data], expected: &[Block]) -> Result<(), String> {
        let pool = Pool::default();
        let results = self.work.record(
            gpu,
            inputs,
            Destination {
                host: Some(&pool),
                cancel: &Cancel::default(),
            },
        );
        // Wide enough for the CPU's pnorm, and for sums in another order. A wrong kernel is far
        // outside it.
        let tolerance = if gpu.precision() == Precision::F64 {
            1e-9
        } else {
            1e-3
        };
        let agrees = |(ours, theirs): &(f64, f64)| {
            let is_close = theirs.is_finite() && (ours - theirs).abs() <= tolerance * theirs.abs();
            is_close || ours == theirs || (ours.is_nan() && theirs.is_nan())
        };
        for (index, pair) in results
            .map_err(|error| error.to_string())?
            .iter()
            .zip(expected)
            .enumerate()
        {
            if let (Data::Host(ours), Block::Dense(theirs)) = pair
                && let Some((ours, theirs)) = ours
                    .view()
                    .cells()
                    .zip(theirs.view().cells())
                    .find(|x| !agrees(x))
            {
                return Err(format!(
                    "result {index} has {ours:e} where the CPU has {theirs:e}"
                ));
            }
        }
        Ok(())
    }
}

/// One of each kernel.
fn probes(precision: Precision) -> Vec<Probe> {
    let mut edges = vec![
        0.0,
        -0.0,
        0.5,
        1.0,
        -1.0,
        -2.5,
        3.0,
        0.125,
        7.75,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    if precision == Precision::F64 {
        edges.extend([1.0 / 3.0, 1e-310, -700.1, 1e8 + 0.7, 1e22]);
    }
    let count = edges.len();
    let pairs = |pick: fn(usize, usize) -> usize| {
        Dense::column((0..count * count).map(|i| edges[pick(i, count)]).collect())
    };
    let (a, b) = (
        pairs(|index, count| index / count),
        pairs(|index, count| index % count),
    );
    let special = a
        .reshaped(Shape::new(count, count))
        .expect("a column has no gaps");
    let folds = [Over::All, Over::Cols, Over::Rows].into_iter().zip([
        Reduction::Max,
        Reduction::Sum,
        Reduction::Min,
    ]);
    let overflowing = Dense::column([[1.0; 40], [0.0; 40], [1e30; 40]].concat());
    vec![
        Probe::pass(
            "functions of one number",
            vec![Dense::column(edges.clone())],
            |program| {
                Unary::ALL
                    .iter()
                    .map(|&member| program.push(Op::Unary(member), [0]))
                    .collect()
            },
        ),
        Probe::pass("functions of two numbers", vec![a, b], |program| {
            Binary::ALL
                .iter()
                .map(|&member| program.push(Op::Binary(member), [0, 1]))
                .collect()
        }),
        Probe::pass("reductions", vec![special.clone()], |program| {
            folds
                .map(|(over, reduction)| program.push(Op::Reduce(reduction, over), [0]))
                .collect()
        }),
        Probe::whole(
            "release check",
            Op::NonModalCount { enough: 5 },
            vec![special],
        ),
        Probe::division(precision),
        Probe::chain(3001, 150),
        Probe::tsmm(3001, 23),
        Probe::whole(
            "tsmm of few columns",
            Op::Gram(Axis::Rows),
            vec![sample(3001, 7)],
        ),
        Probe::gemm(131),
        Probe::whole("tsmm of rows", Op::Gram(Axis::Cols), vec![sample(150, 19)]),
        Probe::tall_product(1001, 19, 23),
        Probe::pass(
            "t(X %*% W) %*% X",
            vec![sample(1001, 37), sample(37, 5)],
            |program| {
                let product = program.push(Op::MATMUL, [0, 1]);
                let largest = program.push(Op::Reduce(Reduction::Max, Over::Cols), [product]);
                let shares = program.push(Op::Binary(Binary::Div), [product, largest]);
                vec![program.push(Op::CROSSPROD, [shares, 0]), product]
            },
        ),
        Probe::pass(
            "arg-min and sums by group",
            vec![sample(1001, 6), Dense::new(Shape::new(6, 6), vec![0.5; 36])],
            |program| {
                let labels = program.push(
                    Op::ArgExtreme {
                        largest: false,
                        rule: ArgRule::First,
                        set: 3,
                    },
                    [0],
                );
                vec![program.push(Op::GroupDeviations, [0, labels, 1]), labels]
            },
        ),
        Probe::whole(
            "counts in bins",
            Op::BinCounts,
            vec![
                sample(1001, 2),
                Dense::new(Shape::new(2, 2), vec![0.99, 1.0, 1.0, 1.01]),
            ],
        ),
        Probe::whole(
            "slice",
            Op::Slice(Rect::new(5..50, 3..10)),
            vec![sample(70, 41)],
        ),
        Probe::whole("transpose", Op::Transpose, vec![sample(70, 41)]),
        Probe::cumsum(3001, 37),
        Probe::whole("cummax", Op::Scan(Scan::Max), vec![sample(3001, 3)]),
        Probe::whole(
            "cumprod past an overflow",
            Op::Scan(Scan::Prod),
            vec![overflowing],
        ),
        Probe::whole("cumsumprod", Op::Scan(Scan::SumProd), vec![sample(3001, 2)]),
        Probe::whole(
            "cumsum by groups",
            Op::ScanBy(Scan::Sum),
            vec![
                sample(3001, 3),
                Dense::column((0..3001).map(|row| f64::from(row / 70)).collect()),
            ],
        ),
        Probe::whole(
            "rolling mean",
            Op::Rolling(Window::Mean, 21),
            vec![sample(1001, 3)],
        ),
    ]
}

/// Each check runs as it is drawn.
pub fn self_test(gpu: &Gpu, cpu: &Cpu) -> impl Iterator<Item = Check> {
    let dense = probes(gpu.precision()).into_iter().map(move |probe| Check {
        name: probe.name,
        problem: probe.run(gpu, cpu).err(),
    });
    dense.chain(std::iter::once_with(move || Check {
        name: "sparse times dense",
        problem: match sparse_product_is_right(gpu) {
            Ok(is_right) => (!is_right).then(|| "the sums of rows differ".to_owned()),
            Err(error) => Some(error.to_string()),
        },
    }))
}

/// Rows of many lengths, so that the threads that share one leave their loops at different times.
fn sparse_product_is_right(gpu: &Gpu) -> Result<bool, GpuError> {
    let (shape, pool) = (Shape::new(70, 300), Pool::default());
    let len = |row: usize| row * 37 % shape.cols;
    let ones = Sparse::from_rows(shape, &pool, len, |row, out| {
        (0..len(row)).for_each(|col| out.push(col, 1.0))
    });
    let ones = gpu.upload_sparse(&ones.map_err(crate::ops::ComputeError::from)?)?;
    let to = Destination {
        host: Some(&pool),
        cancel: &Cancel::default(),
    };
    let sums = gpu.multiply_sparse(
        &ones,
        (&Data::Host(Dense::column(vec![1.0; shape.cols])), false),
        to,
    )?;
    Ok(
        matches!(sums, Data::Host(sums) if sums.view().cells().eq((0..shape.rows).map(|row| len(row) as f64))),
    )
}

/// The WGSL that `variant` generates for one use of each kernel. No GPU is needed.
pub fn shader_sources(
    precision: Precision,
    variant: Variant,
) -> Result<BTreeSet<String>, GpuError> {
    let gpu = Gpu::on_paper(
        GpuOptions {
            precision,
            ..GpuOptions::default()
        }
        .settings(Threads::new(None).into(), Pool::default()),
    )
    .with_variant(variant);
    for probe in probes(precision) {
        probe.on_gpu(&gpu, &probe.upload(&gpu)?)?;
    }
    let (x, to) = (
        sample(40, 40),
        Destination {
            host: None,
            cancel: &Cancel::default(),
        },
    );
    let sparse =
        Sparse::from_dense(x.view(), &Pool::default()).map_err(crate::ops::ComputeError::from)?;
    gpu.multiply_sparse(
        &gpu.upload_sparse(&sparse)?,
        (&Data::Host(sample(40, 1)), false),
        to,
    )?;
    gpu.run_custom(
        "fn cell(row: u32, col: u32) -> real { return input0(col, row); }",
        &[Data::Host(x)],
        Shape::SCALAR,
        to,
    )?;
    gpu.peaks()?;
    Ok(gpu.written_shaders())
}
