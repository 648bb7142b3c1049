//! The aggregates that the library stands on release what they should and no more.

use fedmat::coordinator::{Ties, Withheld};
use fedmat::{ErrorKind, Level, Matrix, Over};
use ndarray::{Array2, Axis, array, s};

use super::{assert_close, cells, noise, spread};
use crate::support::assert_mentions;

fn columns(x: &Matrix, range: std::ops::Range<usize>) -> Matrix {
    x.slice_axis(fedmat::Axis::Cols, range).unwrap()
}

/// A column of zeros, a dependent column, tied times and event flags among others.
fn awkward(rows: usize) -> Array2<f64> {
    let mut records = noise(rows, 7);
    for mut row in records.rows_mut() {
        (row[0], row[3]) = (0.0, 1e3 * row[1] - row[2] / 3.0);
        (row[5], row[6]) = ((row[5] * 4.0).round(), f64::from(row[6] > 0.0));
    }
    records
}

#[test]
fn shuffling_a_sites_records_changes_nothing_that_leaves() {
    let released = |records: &Array2<f64>| {
        let x = spread(records, &[records.nrows()], Level::Summaries);
        let (session, pair) = (x.session(), columns(&x, 1..3));
        let nearest = pair
            .nearest_centre_sums(
                &session.matrix(array![[0.0, 0.0], [1.7, 1.7], [-0.5, 0.0]]),
                3,
            )
            .unwrap();
        let beta = session.matrix(array![[0.3], [-1.0]]);
        let cox = pair
            .cox_sums(&columns(&x, 5..6), &columns(&x, 6..7), &beta, Ties::Efron)
            .unwrap();
        let quantiles = x.approximate_quantiles(&[0.1, 0.5]).unwrap();
        let hinge = (&pair - 0.9)
            .unwrap()
            .shared_hinge()
            .unwrap()
            .sum(Over::Rows)
            .unwrap();
        [
            x.qr_factor().unwrap(),
            nearest.sums,
            nearest.squares,
            cox.likelihood,
            cox.score,
            cox.information,
            quantiles,
            hinge,
        ]
        .map(|summary| cells(&summary))
    };
    let records = awkward(300);
    let shuffled = records.select(
        Axis(0),
        &Vec::from_iter((0..300).map(|row| (row * 77 + 5) % 300)),
    );
    released(&records)
        .iter()
        .zip(released(&shuffled))
        .for_each(|(a, b)| assert_close(a, &b, 1e-9));
}

#[test]
fn the_r_factor_follows_from_cross_products_and_has_zero_rows_for_dependent_columns() {
    let records = awkward(5000);
    let r = spread(&records, &[30, 4970], Level::Summaries)
        .qr_factor()
        .unwrap()
        .to_array()
        .unwrap();
    assert_close(
        r.t().dot(&r).as_slice().unwrap(),
        &Vec::from_iter(records.t().dot(&records)),
        1e-12,
    );
    for (index, row) in r.rows().into_iter().enumerate() {
        assert_eq!(
            row.iter().all(|&cell| cell == 0.0),
            index == 0 || index == 3
        );
        assert!(row[index] >= 0.0 && row.slice(s![..index]).iter().all(|&cell| cell == 0.0));
    }
}

#[test]
fn a_small_cluster_moves_to_its_nearest_large_one() {
    let value = |row: usize| {
        [0.0, 10.0, 30.0][usize::from(row >= 8) + usize::from(row >= 14)] + row as f64 / 100.0
    };
    let records = Array2::from_shape_fn((17, 1), |(row, _)| value(row));
    for (level, counts, moved) in [
        (Level::Summaries, [8.0, 9.0, 0.0], 1.0),
        (Level::Rows, [8.0, 6.0, 3.0], 0.0),
    ] {
        let x = spread(&records, &[17], level);
        let sums = x
            .nearest_centre_sums(&x.session().matrix(array![[0.0], [10.0], [30.0]]), 3)
            .unwrap();
        assert_eq!(
            (cells(&sums.counts), cells(&sums.moved)),
            (counts.to_vec(), vec![moved; 3])
        );
        assert_close(&[cells(&sums.sums).iter().sum()], &[records.sum()], 1e-14);
    }
}

#[test]
fn quantiles_at_summaries_do_not_pinpoint_a_record() {
    let records = noise(60, 1);
    let mut sorted = Vec::from_iter(records.iter().copied());
    sorted.sort_by(f64::total_cmp);
    let probabilities: Vec<f64> = (1..=60)
        .map(|rank| (f64::from(rank) - 0.5) / 60.0)
        .collect();
    let estimates = |level| {
        cells(
            &spread(&records, &[60], level)
                .approximate_quantiles(&probabilities)
                .unwrap(),
        )
    };
    assert_close(&estimates(Level::Rows), &sorted, 1e-5);
    for (rank, estimate) in estimates(Level::Summaries).into_iter().enumerate() {
        if estimate.is_nan() {
            assert!(
                !(10..50).contains(&rank),
                "rank {rank} lies in no outermost bin"
            );
            continue;
        }
        assert!(sorted.iter().all(|value| (value - estimate).abs() > 1e-6));
        assert!(
            sorted
                .partition_point(|&value| value < estimate)
                .abs_diff(rank)
                < 10
        );
    }
}

#[test]
fn quartiles_of_a_few_skewed_values_stay_within_a_bin_and_among_the_records() {
    let squares = Array2::from_shape_fn((12, 1), |(row, _)| (row as f64 + 1.0).powi(2));
    let found = cells(
        &spread(&squares, &[12], Level::Summaries)
            .approximate_quantiles(&[0.25, 0.5, 0.75])
            .unwrap(),
    );
    assert!(
        found
            .iter()
            .zip([4.0..49.0, 25.0..64.0, 36.0..121.0])
            .all(|(x, near)| near.contains(x)),
        "{found:?}"
    );
}

#[test]
fn exact_quartiles_cope_with_empty_lone_and_extreme_columns() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let records = array![
        [nan, nan, -inf],
        [nan, 0.1, -1e-300],
        [nan, nan, 0.0],
        [nan, nan, 1e300],
        [nan, nan, inf]
    ];
    let summary = spread(&records, &[2, 3], Level::Rows)
        .column_summary()
        .unwrap();
    let quartiles: Vec<[f64; 3]> = summary
        .into_iter()
        .map(|column| column.unwrap().quartiles)
        .collect();
    assert!(quartiles[0].iter().all(|quartile| quartile.is_nan()));
    assert_eq!(quartiles[1..], [[0.1; 3], [-1e-300, 0.0, 1e300]]);
}

#[test]
fn a_column_that_fails_a_check_is_withheld_and_the_others_are_given() {
    let mut records = noise(60, 4);
    records
        .column_mut(1)
        .iter_mut()
        .enumerate()
        .for_each(|(row, cell)| *cell = f64::from(row >= 28));
    records[[7, 0]] = f64::NAN;
    records[[40, 2]] = 1e6;
    records.slice_mut(s![..24, 3]).fill(f64::NAN);
    let x = spread(&records, &[30, 30], Level::Summaries);
    let summary = x.column_summary().unwrap();
    assert_eq!(summary[0].as_ref().unwrap().count, 59);
    let reasons = summary[1..]
        .iter()
        .flat_map(|column| column.as_ref().unwrap_err())
        .map(|by| (&*by.site, by.reason));
    let expected = [
        ("site0", Withheld::RareValue),
        ("site1", Withheld::Dominated),
        ("site0", Withheld::FewValues),
    ];
    assert_eq!(Vec::from_iter(reasons), expected);
    let medians = cells(&x.approximate_quantiles(&[0.5]).unwrap());
    assert_eq!(
        medians
            .iter()
            .map(|median| median.is_nan())
            .collect::<Vec<_>>(),
        [false, true, true, true]
    );
}

#[test]
fn cox_sums_need_five_events() {
    for (events, is_allowed) in [(0, true), (4, false), (5, true)] {
        let mut records = noise(30, 3);
        records.slice_mut(s![events.., 2]).fill(0.0);
        let x = spread(&records, &[30], Level::Summaries);
        let sums = columns(&x, 0..1).cox_sums(
            &columns(&x, 1..2),
            &columns(&x, 2..3),
            &x.session().scalar(0.0),
            Ties::Efron,
        );
        let outcome = sums
            .unwrap()
            .likelihood
            .to_scalar()
            .map_err(|error| error.kind());
        assert_eq!(outcome.err(), (!is_allowed).then_some(ErrorKind::Refused));
    }
}

#[test]
fn position_and_single_records_stay_out_of_the_aggregates() {
    let x = spread(&noise(60, 2), &[60], Level::Summaries);
    let first_rows = x.slice_axis(fedmat::Axis::Rows, 0..20).unwrap();
    assert_mentions(
        first_rows.qr_factor().unwrap().to_dense().unwrap_err(),
        &["rule 3"],
    );
    let times = x.session().seq(1.0, 60.0, 1.0).unwrap();
    let sums = x.cox_sums(
        &times,
        &columns(&x, 0..1),
        &x.session().matrix(array![[0.0], [0.0]]),
        Ties::Efron,
    );
    assert_mentions(sums.unwrap().score.to_dense().unwrap_err(), &["rule 3"]);
    for records in [x.site_folds(Some(1)), x.shared_hinge()] {
        assert_mentions(records.unwrap().to_dense().unwrap_err(), &["rule 1"]);
    }
}

#[test]
fn the_shared_hinge_is_a_projection_that_spreads_the_load() {
    let shifts = array![0.0, -0.7, -0.8, -0.85, -0.9, -0.95, -2.0];
    let mut margins = noise(40, 7) + shifts;
    margins[[3, 2]] = 9.0;
    let shared = spread(&margins, &[40], Level::Rows)
        .shared_hinge()
        .unwrap()
        .to_array()
        .unwrap();
    assert_eq!(
        shared.column(0),
        margins.column(0).mapv(|margin| margin.max(0.0))
    );
    for (margins, shared) in margins.columns().into_iter().zip(shared.columns()) {
        assert!(
            shared
                .iter()
                .all(|&load| load >= 0.0 && load <= shared.sum() / 5.0 + 1e-12)
        );
        // What a projection onto a cone leaves is at right angles to it, and points away from every
        // edge of the cone.
        let mut left = (&margins - &shared).to_vec();
        assert!(
            shared
                .iter()
                .zip(&left)
                .map(|(a, b)| a * b)
                .sum::<f64>()
                .abs()
                < 1e-12
        );
        left.sort_by(|a, b| b.total_cmp(a));
        assert!(left[..5].iter().sum::<f64>() < 1e-12);
    }
}

#[test]
fn quartiles_of_amounts_are_not_negative() {
    let amounts = Array2::from_shape_fn((52, 2), |(row, col)| match col {
        0 => ((row * 37 % 52) as f64 / 6.0).exp(),
        _ => (row * 37 % 52).saturating_sub(25).pow(2) as f64,
    });
    for sites in [&[12, 40][..], &[52], &[11, 11, 30]] {
        let found = cells(
            &spread(&amounts, sites, Level::Summaries)
                .approximate_quantiles(&[0.25, 0.5])
                .unwrap(),
        );
        assert!(found.iter().all(|&quartile| quartile >= 0.0), "{found:?}");
    }
}
