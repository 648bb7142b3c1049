//! What laziness and placement cost, in round trips, bytes and kernels.

use fedmat::matrix::Dense;
use fedmat::{
    Axis, Binary, Level, Matrix, Over, Rect, Reduction, Result, Scan, Session, Shape, Unary,
};

use super::{random, stacked};

fn two_sites(level: Level) -> Matrix {
    stacked(&[random(3000, 6, 1), random(2000, 6, 2)], level)
}

/// The round trips of `work`, and the bytes that it sends and receives.
fn traffic(session: &Session, work: impl FnOnce() -> Result<()>) -> (u64, u64) {
    let before = session.stats();
    work().unwrap();
    let after = session.stats();
    (
        after.round_trips - before.round_trips,
        after.bytes_sent + after.bytes_received - before.bytes_sent - before.bytes_received,
    )
}

fn kernels(session: &Session) -> Vec<u64> {
    session
        .stats()
        .sites
        .iter()
        .map(|site| site.cpu_kernels + site.gpu_kernels)
        .collect()
}

#[test]
fn an_iteration_of_conjugate_gradients_is_one_round_trip() {
    let x = two_sites(Level::Summaries);
    let (trips, _) = traffic(x.session(), || {
        let mut r = x.sum(Over::Rows)?.t();
        let (mut p, mut norm) = (r.clone(), r.t().matmul(&r)?);
        for _ in 0..5 {
            let q = Matrix::chain(&[x.t(), x.clone(), p.clone()])?;
            r = (&r - (&q * (&norm / p.t().matmul(&q)?)?)?)?;
            let next = r.t().matmul(&r)?;
            (p, norm) = ((&r + (&p * (&next / &norm)?)?)?, next);
            assert!(norm.to_scalar()? > 0.0);
        }
        Ok(())
    });
    assert_eq!(trips, 5 + 1);
}

#[test]
fn an_iteration_of_newtons_method_is_one_round_trip_though_the_gradient_is_read_first() {
    let x = two_sites(Level::Summaries);
    let (trips, _) = traffic(x.session(), || {
        let mut b = x.session().fill(Shape::new(6, 1), 0.1)?;
        for _ in 0..4 {
            let mean = x.matmul(&b)?.unary(Unary::Exp)?;
            let (gradient, hessian) = (
                x.t().matmul(&(&mean - 1.5)?)?,
                x.t().matmul(&(&x * &mean)?)?,
            );
            assert!(gradient.sum(Over::All)?.to_scalar()?.is_finite());
            b = (b - hessian.solve(&gradient)?)?;
        }
        b.to_array().map(drop)
    });
    assert_eq!(trips, 4);
}

#[test]
fn an_iteration_of_k_means_is_one_round_trip() {
    let x = two_sites(Level::Summaries);
    let (trips, _) = traffic(x.session(), || {
        let mut centres = x.session().matrix(random(3, 6, 3));
        for _ in 0..6 {
            let lengths = centres.unary(Unary::Square)?.sum(Over::Cols)?;
            let distances = (lengths.t() - (x.matmul(&centres.t())? * 2.0)?)?;
            let nearest =
                distances.binary(Binary::Le, distances.reduce(Reduction::Min, Over::Cols)?)?;
            centres = (nearest.t().matmul(&x)? / nearest.sum(Over::Rows)?.t())?;
        }
        centres.to_array().map(drop)
    });
    assert_eq!(trips, 6);
}

#[test]
fn a_slice_asks_only_the_sites_that_hold_it() {
    let x = two_sites(Level::Rows);
    let sent_to_first = || x.session().stats().sites[0].bytes_sent;
    let (before, slice) = (
        sent_to_first(),
        x.slice(Rect::new(3100..3200, 1..3)).unwrap(),
    );
    assert_eq!(format!("{slice:?}"), "Matrix(100 x 2, [1:100, 1:2] at s1)");
    slice.to_array().unwrap();
    assert_eq!(sent_to_first(), before);
}

#[test]
fn a_scan_moves_one_carry_row_and_stays_at_the_sites() {
    let x = two_sites(Level::Summaries);
    let running = x.scan(Scan::Sum).unwrap();
    let (trips, bytes) = traffic(x.session(), || x.session().compute([&running]));
    assert!(
        trips == 2 && bytes < 500,
        "{trips} round trips, {bytes} bytes"
    );
    assert_eq!(running.pieces(), x.pieces());
}

#[test]
fn a_chain_is_one_pass_and_a_common_subexpression_is_computed_once() {
    let x = two_sites(Level::Rows);
    let v = x.session().matrix(random(6, 1, 4));
    let gradient = || x.t().matmul(&(x.matmul(&v)?.unary(Unary::Exp)? * 0.5)?);
    let (_, once) = traffic(x.session(), || gradient()?.to_array().map(drop));
    assert_eq!(kernels(x.session()), [1, 1]);
    let (_, twice) = traffic(x.session(), || {
        (gradient()? + gradient()?)?.to_array().map(drop)
    });
    assert!(twice < once + 20, "{twice} bytes against {once}");
}

#[test]
fn a_large_local_operand_is_sent_once_and_a_constant_one_as_a_number() {
    let x = stacked(&[random(5000, 2, 5), random(5000, 2, 6)], Level::Rows);
    let (session, shape) = (x.session(), Shape::new(10_000, 1));
    let (labels, ones) = (
        session.matrix(random(10_000, 1, 7)),
        session.fill(shape, 1.0).unwrap(),
    );
    let bytes =
        |operand: &Matrix| traffic(session, || x.t().matmul(operand)?.to_array().map(drop)).1;
    assert!(bytes(&labels) > 80_000);
    assert!(bytes(&labels) < 500);
    assert!(bytes(&ones) < 500);
}

#[test]
fn different_splits_are_realigned_by_moving_the_least() {
    let x = two_sites(Level::Rows);
    let ranges = [Rect::new(0..3100, 0..1), Rect::new(3100..5000, 0..1)];
    let y = x
        .session()
        .matrix(random(5000, 1, 8))
        .distribute(&["s0", "s1"], &ranges)
        .unwrap();
    x.session().compute([&y]).unwrap();
    let (_, bytes) = traffic(x.session(), || {
        (&x * &y)?.sum(Over::All)?.to_scalar().map(drop)
    });
    assert!(
        (1600..2400).contains(&bytes),
        "{bytes} bytes, where 100 cells go to the coordinator and on"
    );
    assert!(
        x.session().take_notices()[0]
            .message
            .contains("collects 100 x 1")
    );
}

#[test]
fn a_long_loop_keeps_the_graph_bounded() {
    let x = stacked(&[random(12, 1, 9)], Level::Rows);
    let start = x.sum(Over::All).unwrap().to_scalar().unwrap();
    let end = (0..20_000)
        .fold(x, |x, _| (x + 0.25).unwrap())
        .sum(Over::All)
        .unwrap()
        .to_scalar()
        .unwrap();
    assert!((end - start - 60_000.0).abs() < 1e-6);
}

#[test]
fn filling_a_local_matrix_writes_in_place_unless_it_is_shared() {
    let session = Session::builder().build().unwrap();
    let address = |x: &Matrix| x.to_dense().unwrap().view().with_gaps().as_ptr();
    let mut x = session.fill(Shape::new(1000, 50), 0.0).unwrap();
    let first = address(&x);
    for row in 1..10 {
        let above = x.slice_axis(Axis::Rows, row - 1..row).unwrap();
        x = x
            .assign(Rect::new(row..row + 1, 0..50), (above + 1.0).unwrap())
            .unwrap();
    }
    assert_eq!(address(&x), first);
    let changed = x
        .clone()
        .assign(Rect::new(9..10, 0..1), session.matrix(Dense::scalar(-1.0)))
        .unwrap();
    assert_eq!(
        [x, changed].map(|x| x.to_dense().unwrap().view().at(9, 0)),
        [9.0, -1.0]
    );
}

#[test]
fn a_late_failure_names_its_origin_and_does_not_spoil_other_results() {
    let x = two_sites(Level::Summaries);
    x.session().set_origin(7);
    let refused = x.reduce(Reduction::Max, Over::All).unwrap();
    x.session().set_origin(8);
    let total = || x.sum(Over::All).unwrap().to_scalar();
    assert!(total().is_ok());
    let error = refused.to_scalar().unwrap_err();
    assert_eq!((error.origin(), error.site()), (Some(7), Some("s0")));
    assert!(total().is_ok());
}
