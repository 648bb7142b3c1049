//! Federated results against values worked out independently.

use fedmat::{Axis, ErrorKind, Level, Over, Rect, Scan, Session};
use ndarray::{Array2, array, s};

use super::{assert_close, pooled, random, stacked};

fn column(values: &[f64]) -> Array2<f64> {
    Array2::from_shape_vec((values.len(), 1), values.to_vec()).unwrap()
}

#[test]
fn the_main_job_matches_ndarray() {
    let parts = [random(700, 9, 1), random(0, 9, 2), random(31, 9, 3)];
    let (x, all, w) = (
        stacked(&parts, Level::Rows),
        pooled(&parts),
        random(9, 4, 4),
    );
    let mut running = all.clone();
    running.accumulate_axis_inplace(ndarray::Axis(0), |above, cell| *cell += above);
    assert_close(
        &x.slice(Rect::new(690..710, 2..5))
            .unwrap()
            .to_array()
            .unwrap(),
        &all.slice(s![690..710, 2..5]).to_owned(),
        "slice",
    );
    assert_close(
        &x.matmul(&x.session().matrix(w.view()))
            .unwrap()
            .to_array()
            .unwrap(),
        &all.dot(&w),
        "matmul",
    );
    assert_close(
        &x.t().matmul(&x).unwrap().to_array().unwrap(),
        &all.t().dot(&all),
        "tsmm",
    );
    assert_close(
        &x.scan(Scan::Sum).unwrap().to_array().unwrap(),
        &running,
        "cumsum",
    );
}

#[test]
fn products_across_sites_match_the_serial_loop_where_a_total_overflows() {
    let cases: [&[&[f64]]; 3] = [
        &[&[1e-300], &[1e300, 1e300], &[1e-300, 2.0]],
        &[&[0.0], &[1e200, 1e200], &[3.0]],
        &[&[1e-200], &[1e-200, 1e200], &[1e200], &[5.0]],
    ];
    for sites in cases {
        let parts: Vec<_> = sites.iter().map(|values| column(values)).collect();
        let mut serial = pooled(&parts);
        serial.accumulate_axis_inplace(ndarray::Axis(0), |above, cell| *cell *= above);
        assert_eq!(
            stacked(&parts, Level::Rows)
                .scan(Scan::Prod)
                .unwrap()
                .to_array()
                .unwrap(),
            serial
        );
    }
    let parts = [
        array![[0.0, 1.0]],
        array![[0.0, 1e200], [0.0, 1e200]],
        array![[2.0, 3.0]],
    ];
    assert_eq!(
        stacked(&parts, Level::Rows)
            .scan(Scan::SumProd)
            .unwrap()
            .to_array()
            .unwrap(),
        column(&[0.0, 0.0, 0.0, 2.0])
    );
}

#[test]
fn moments_lose_nothing_to_a_mean_of_a_billion() {
    // Multiples of 1/64 stay exact when 1e9 is added.
    let parts =
        [random(500, 1, 5), random(77, 1, 6) + 3.0].map(|part| (part * 64.0).round() / 64.0);
    let (all, x) = (
        pooled(&parts),
        stacked(&parts.clone().map(|part| part + 1e9), Level::Summaries),
    );
    let deviations = &all - all.mean().unwrap();
    let relative = |actual: fedmat::Matrix, expected: f64| {
        (actual.to_scalar().unwrap() / expected - 1.0).abs()
    };
    assert!(relative(x.var(Over::All).unwrap(), all.var(1.0)) < 1e-14);
    assert!(relative(x.cov(&x, None).unwrap(), all.var(1.0)) < 1e-14);
    assert!(
        relative(
            x.moment(3, None).unwrap(),
            deviations.powi(3).mean().unwrap()
        ) < 1e-13
    );
}

#[test]
fn weights_that_are_not_whole_are_shares_and_bad_ones_are_an_error() {
    let parts = [
        column(&[4.0, 9.0, 1.0, 7.0]),
        column(&[2.0, 10.0, 3.0, 8.0, 5.0, 6.0]),
    ];
    let x = stacked(&parts, Level::Rows);
    let median = |weight: f64| {
        let weights = ((&x * 0.0)? + weight)?;
        x.quantile(0.5, Some(&weights))?.to_scalar()
    };
    for weight in [1.0, 2.0, 0.1, 1e-9, 2.5] {
        assert_eq!(median(weight).unwrap(), 5.5, "{weight}");
    }
    for weight in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let message = median(weight).unwrap_err().to_string();
        assert!(message.contains("weights of 0 or more"), "{message}");
    }
    let shares = (&x / 55.0).unwrap();
    let found = x.quantiles(&[0.0, 0.1, 0.5, 1.0], Some(&shares)).unwrap();
    assert_eq!(found.to_array().unwrap(), column(&[1.0, 3.0, 7.0, 10.0]));
}

#[test]
fn quantiles_are_the_pooled_ones_and_move_no_column() {
    let parts = [random(60_000, 1, 7), random(40_001, 1, 8) * 3.0];
    let (x, mut sorted) = (
        stacked(&parts, Level::Rows),
        pooled(&parts).into_raw_vec_and_offset().0,
    );
    sorted.sort_by(f64::total_cmp);
    let quantiles = x
        .quantiles(&[0.0, 0.5, 0.9, 1.0], None)
        .unwrap()
        .to_array()
        .unwrap();
    assert_eq!(
        quantiles,
        column(&[sorted[0], sorted[50_000], sorted[90_000], sorted[100_000]])
    );
    assert!(x.session().stats().bytes_received < 100_001 * 8 * 2 / 3);
    assert_eq!(x.session().take_notices(), []);
}

#[test]
fn bad_calls_name_their_cause_and_leave_the_session_usable() {
    let x = stacked(&[random(20, 3, 9), random(20, 3, 10)], Level::Rows);
    let session = x.session();
    let ranges = |second| [Rect::new(0..20, 0..3), second];
    let open = |second| {
        session.federated_with(
            &["s0/x", "s1/x"],
            Some(&ranges(second)),
            &Default::default(),
        )
    };
    let singular = session.matrix(array![[1.0, 2.0], [2.0, 4.0]]);
    let other = Session::builder().build().unwrap().scalar(1.0);
    let failures = [
        (x.matmul(&x), ErrorKind::Shape, "40 x 3 and 40 x 3"),
        (
            x.slice_axis(Axis::Rows, 30..41),
            ErrorKind::Shape,
            "[31:41, 1:3]",
        ),
        (session.federated(&["s0/y"]), ErrorKind::Data, "site `s0`"),
        (
            session.federated(&["s7/x"]),
            ErrorKind::Connection,
            "`s7` is not a known site",
        ),
        (open(Rect::new(19..39, 0..3)), ErrorKind::Data, "overlap"),
        (open(Rect::new(21..41, 0..3)), ErrorKind::Data, "gap"),
        (
            open(Rect::new(20..45, 0..3)),
            ErrorKind::Data,
            "`s1/x` holds 20 x 3, but its range is 25 x 3",
        ),
        (singular.inverse(), ErrorKind::Value, "singular"),
        (&x + other, ErrorKind::Value, "different sessions"),
    ];
    for (outcome, kind, cause) in failures {
        let error = outcome.unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().contains(cause),
            "{error:?}"
        );
    }
    assert!(x.sum(Over::All).unwrap().to_scalar().unwrap().is_finite());
}

#[test]
fn a_wide_table_stays_sparse_through_its_variances() {
    let (session, side) = (Session::builder().build().unwrap(), 300_000);
    let numbers = session.seq(1.0, side as f64, 1.0).unwrap();
    // Dense, this would take 720 GB. Column j holds j once, and otherwise zeros.
    let table = numbers
        .rev()
        .unwrap()
        .table(&numbers, &numbers, None)
        .unwrap();
    let expected = Array2::from_shape_fn((1, side), |(_, col)| {
        (col as f64 + 1.0).powi(2) / side as f64
    });
    assert_close(
        &table.var(Over::Rows).unwrap().to_array().unwrap(),
        &expected,
        "variances",
    );
}

#[test]
fn results_too_large_for_the_caches_are_written_whole() {
    // An odd width puts stretches at every alignment.
    let all = Array2::from_shape_fn((70_001, 31), |(row, col)| ((row * 7 + col) % 13) as f64);
    let x = Session::builder().build().unwrap().matrix(all.view());
    let mut running = all.clone();
    running.accumulate_axis_inplace(ndarray::Axis(0), |above, cell| *cell += above);
    assert!((&x + 1.0).unwrap().to_array().unwrap() == all + 1.0);
    assert!(x.scan(Scan::Sum).unwrap().to_array().unwrap() == running);
}

#[test]
fn a_product_ignores_the_cells_beside_a_slice() {
    let session = Session::builder().build().unwrap();
    for cols in [1, 3, 5, 7, 13, 30] {
        let (inside, small) = (random(200, cols, 11), random(cols, 3, 12));
        let mut all = Array2::from_elem((200, cols + 2), f64::NAN);
        all.slice_mut(s![.., 1..=cols]).assign(&inside);
        let x = session
            .matrix(all)
            .slice_axis(Axis::Cols, 1..cols + 1)
            .unwrap();
        assert_close(
            &x.t().matmul(&x).unwrap().to_array().unwrap(),
            &inside.t().dot(&inside),
            "tsmm",
        );
        for right in [small.view(), small.slice(s![.., ..1])] {
            assert_close(
                &x.matmul(&session.matrix(right))
                    .unwrap()
                    .to_array()
                    .unwrap(),
                &inside.dot(&right),
                "matmul",
            );
        }
    }
}

#[test]
fn a_weighted_tsmm_too_wide_for_a_pass_is_right() {
    let (all, weights) = (random(9, 520, 13), random(9, 1, 14));
    let session = Session::builder().build().unwrap();
    let x = session.matrix(all.view());
    let product = x
        .t()
        .matmul(&(&x * session.matrix(weights.view())).unwrap())
        .unwrap();
    assert_close(
        &product.to_array().unwrap(),
        &all.t().dot(&(&all * &weights)),
        "weighted tsmm",
    );
}

#[test]
fn factorisations_give_the_same_bits_on_any_number_of_threads() {
    use fedmat::engine::{Cancel, Engine, EngineOptions};
    use fedmat::ops::{Factor, Op, Program};

    let half = super::random(520, 520, 1);
    let symmetric =
        fedmat::matrix::Dense::from(&half + &half.t() + Array2::<f64>::eye(520) * 200.0);
    let mut program = Program::new(1);
    let kinds = [
        Factor::Inverse,
        Factor::Cholesky,
        Factor::Eigen,
        Factor::Svd,
        Factor::Qr,
    ];
    let outputs = kinds.map(|kind| program.push(Op::Factor(kind), [0]));
    let [one, three] = [1, 3].map(|threads| {
        let options = EngineOptions {
            threads: std::num::NonZeroUsize::new(threads),
            ..EngineOptions::default()
        };
        let engine = Engine::new(options).unwrap();
        let results = engine
            .run(
                &program,
                vec![symmetric.clone().into()],
                &outputs,
                &Cancel::default(),
            )
            .unwrap();
        let blocks = engine.fetch(&results).unwrap();
        Vec::from_iter(
            blocks
                .iter()
                .map(|block| block.to_dense(engine.pool()).unwrap().to_vec()),
        )
    });
    for (kind, (one, three)) in kinds.iter().zip(one.iter().zip(&three)) {
        assert!(one == three, "{kind:?}");
    }
}

#[test]
fn the_reflections_of_qr_give_the_matrix_back() {
    let session = fedmat::Session::builder()
        .identity(fedmat::net::Identity::generate())
        .build()
        .unwrap();
    let mut deficient = super::random(70, 60, 2);
    let copy = deficient.column(3).to_owned();
    deficient.column_mut(20).assign(&copy);
    deficient.column_mut(0).fill(0.0);
    for a in [
        ndarray::array![[1.0, 2.0], [0.0, 3.0]],
        super::random(5, 5, 1),
        super::random(3, 6, 1),
        deficient,
    ] {
        let (h, r) = session.matrix(a.view()).qr().unwrap();
        let mut back = r.to_array().unwrap();
        let h = h.to_array().unwrap();
        for vector in (0..h.ncols()).rev().map(|col| h.column(col)) {
            let v = vector.insert_axis(ndarray::Axis(1));
            if vector.dot(&vector) > 0.0 {
                back = &back - v.dot(&v.t().dot(&back)) * (2.0 / vector.dot(&vector));
            }
        }
        super::assert_close(&back, &a, "H R");
    }
}
