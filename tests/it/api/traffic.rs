//! Work that need not move or store its large values does not.

use fedmat::dml::Script;
use fedmat::engine::{Cancel, Engine, EngineOptions};
use fedmat::matrix::{Block, Dense, Sparse};
use fedmat::ops::{Distribution, Number, Op, Program};
use fedmat::{Axis, Binary, Level, Matrix, Over, Session, Shape, Unary};
use ndarray::{Array2, s};

use super::{assert_close, pooled, random, stacked};

fn traffic(session: &Session) -> u64 {
    session.stats().bytes_sent + session.stats().bytes_received
}

/// The least value with at least `rank` weight at or below it.
fn at_rank(values: &[f64], weights: &[f64], rank: f64) -> f64 {
    let mut cells = Vec::from_iter(values.iter().zip(weights));
    cells.sort_by(|a, b| a.0.total_cmp(b.0));
    let mut reached = 0.0;
    *cells
        .into_iter()
        .find(|(_, weight)| {
            reached += **weight;
            reached >= rank
        })
        .unwrap()
        .0
}

#[test]
fn quantiles_are_exact_on_awkward_columns() {
    let noise = random(30_000, 2, 1);
    let cell = |(row, col): (usize, usize)| match (col, noise[(row, 0)]) {
        (0, x) => x,
        (1, x) => x.round(),
        (2, _) => row as f64,
        (3, x) => {
            if row % 16 == 0 {
                x
            } else {
                1e300 * x.abs()
            }
        }
        (4, x) => [x, f64::INFINITY, f64::NAN, f64::NEG_INFINITY][row % 4],
        (5, _) => 7.0,
        _ => [0.0, 1.0, 2.0, 5000.0][(noise[(row, 1)].abs() * 1.501) as usize],
    };
    let cells = Array2::from_shape_fn((30_000, 7), cell);
    let x = stacked(
        &[s![..3, ..], s![3..21_000, ..], s![21_000.., ..]]
            .map(|rows| cells.slice(rows).to_owned()),
        Level::Rows,
    );
    let (values, weights) = (
        x.slice_axis(Axis::Cols, 0..6).unwrap(),
        x.slice_axis(Axis::Cols, 6..7).unwrap(),
    );
    for ps in [
        vec![0.5],
        vec![1.0, 0.0, 0.74, 0.25],
        Vec::from_iter((1..20).map(|p| f64::from(p) / 20.0)),
    ] {
        for (given, each) in [
            (None, vec![1.0; 30_000]),
            (Some(&weights), cells.column(6).to_vec()),
        ] {
            let total: f64 = each.iter().sum();
            let right = |(p, col): (usize, usize)| {
                at_rank(
                    &cells.column(col).to_vec(),
                    &each,
                    (ps[p] * total).ceil().max(1.0),
                )
            };
            let found = values.quantiles(&ps, given).unwrap().to_array().unwrap();
            assert_close(
                &found,
                &Array2::from_shape_fn((ps.len(), 6), right),
                &format!("{ps:?}"),
            );
        }
    }
}

#[test]
fn a_median_moves_a_small_share_of_its_column() {
    let x = stacked(&[random(1500, 1, 1), random(1500, 1, 2) + 1.0], Level::Rows);
    let before = traffic(x.session());
    x.quantile(0.5, None).unwrap().to_scalar().unwrap();
    let moved = traffic(x.session()) - before;
    assert!(moved < 24_000 / 4, "{moved}");
    assert!(x.session().stats().round_trips <= 4);
}

#[test]
fn a_random_mask_is_made_at_the_sites_with_the_values_that_its_seed_gives() {
    let parts = [random(5000, 37, 1), random(7001, 37, 2)];
    let x = stacked(&parts, Level::Rows);
    for (distribution, density) in [
        (Distribution::Uniform(Number(0.0), Number(1.0)), 1.0),
        (Distribution::Normal, 0.3),
    ] {
        let mask = || {
            let draws =
                x.session()
                    .random(Shape::new(12_003, 40), distribution, density, Some(9))?;
            draws
                .slice(fedmat::Rect::new(2..12_003, 1..38))?
                .binary(Binary::Lt, 0.7)?
                / 0.7
        };
        let before = x.session().stats().bytes_sent;
        let dropped = (&x * mask().unwrap()).unwrap().to_array().unwrap();
        assert!(x.session().stats().bytes_sent - before < 2000);
        assert_eq!(
            dropped,
            pooled(&parts) * mask().unwrap().to_array().unwrap()
        );
    }
}

#[test]
fn a_masked_product_is_the_dense_one_even_where_zero_meets_an_infinity() {
    let engine = Engine::new(EngineOptions::default()).unwrap();
    let ratings = random(400, 300, 1).mapv(|x| if x > 1.9 { x } else { 0.0 });
    let others = random(400, 300, 2).mapv(|x| if x > 1.8 { x } else { 0.0 });
    let sparse = |cells: &Array2<f64>| {
        Block::from(Sparse::from_dense(Dense::from(cells.view()).view(), engine.pool()).unwrap())
    };
    let mut program = Program::new(5);
    let product = program.push(
        Op::MatMul {
            transpose_left: false,
            transpose_right: true,
        },
        [2, 3],
    );
    let biased = program.push(Op::Binary(Binary::Add), [product, 4]);
    let errors = program.push(Op::Binary(Binary::Sub), [biased, 1]);
    let squares = program.push(Op::Unary(Unary::Square), [errors]);
    let result = [program.push(Op::Binary(Binary::Mul), [squares, 0])];
    for extreme in [1.0, 1e200, f64::NAN] {
        let (mut u, v, bias) = (random(400, 6, 3), random(300, 6, 4), random(1, 300, 5));
        u[(7, 2)] = extreme;
        let right = (u.dot(&v.t()) + &bias - &others).mapv(|x| x * x) * &ratings;
        let dense = [u, v, bias].map(|cells| Block::from(Dense::from(cells)));
        let inputs = [sparse(&ratings), sparse(&others)]
            .into_iter()
            .chain(dense)
            .map(Into::into);
        let values = engine
            .run(&program, inputs.collect(), &result, &Cancel::default())
            .unwrap();
        let found = engine.fetch(&values).unwrap()[0]
            .to_dense(engine.pool())
            .unwrap();
        assert_close(&found.to_array(), &right, &extreme.to_string());
    }
}

#[test]
fn a_step_of_alternating_least_squares_needs_memory_only_for_its_ratings() {
    let ratings = |site: u32| {
        let entries = (0..50_000).map(|at: u32| {
            (
                at % 10_000,
                (at * 7919 + site) % 20_000,
                f64::from(at % 5 + 1),
            )
        });
        Block::from(
            Sparse::from_entries(
                Shape::new(10_000, 20_000),
                entries.collect(),
                &Default::default(),
            )
            .unwrap(),
        )
    };
    let small = |worker: fedmat::worker::WorkerBuilder| {
        worker.limits({
            let mut limits = fedmat::worker::Limits::default();
            limits.memory = "40MiB".parse().ok();
            limits
        })
    };
    let builder = Session::builder()
        .release(Level::Rows)
        .embed("a", small)
        .embed("b", small);
    let session = builder
        .dataset("a", "r", ratings(0))
        .dataset("b", "r", ratings(1))
        .build()
        .unwrap();
    let script = Script::parse(
        "U = matrix(0.5, rows=nrow(R), cols=10); V = matrix(0.2, rows=ncol(R), cols=10)
        G = ((R != 0) * (U %*% t(V) - R)) %*% V
        H = t(U) %*% ((R != 0) * (U %*% t(V) - R))
        loss = matrix(sum((R != 0) * (U %*% t(V) - R) ^ 2), 1, 1)
        all = cbind(loss, as.matrix(sum(G)), as.matrix(sum(H)))",
    );
    let r = session.federated(&["a/r", "b/r"]).unwrap();
    let found = script
        .unwrap()
        .on(&session)
        .input("R", r.clone())
        .run(&["all"])
        .unwrap();
    let fedmat::dml::Value::Matrix(found) = &found[0] else {
        panic!()
    };
    let sum = |x: fedmat::Result<Matrix>| x.unwrap().sum(Over::All).unwrap().to_scalar().unwrap();
    let [n, first, second] = [
        sum(r.binary(Binary::Ne, 0.0)),
        sum(Ok(r.clone())),
        sum(r.unary(Unary::Square)),
    ];
    let right = ndarray::array![[
        n - 2.0 * first + second,
        2.0 * (n - first),
        5.0 * (n - first)
    ]];
    assert_close(
        &found.to_array().unwrap(),
        &right,
        "the loss and the gradients",
    );
}
