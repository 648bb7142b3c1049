//! Every rule follows the owner's thresholds, just at and just below them.

use fedmat::coordinator::Ties;
use fedmat::dml::Script;
use fedmat::policy::Thresholds;
use fedmat::{Axis, Binary, ErrorKind, Matrix, Over, Reduction, Result, Session, Shape};
use ndarray::{Array2, array};

use super::random;
use crate::support::assert_mentions;

const GROUPS: [usize; 2] = [3, 10];

fn guarded(records: Array2<f64>, thresholds: Thresholds) -> Matrix {
    let builder = Session::builder().embed("site", |worker| {
        worker.dataset("x", records).thresholds(thresholds)
    });
    builder.build().unwrap().federated(&["site/x"]).unwrap()
}

/// 100 records: a continuous column, and a flag that `few` of them have.
fn with_few(few: usize, min_group: usize) -> (Matrix, Matrix) {
    let mut records = random(100, 2, 1);
    records
        .column_mut(1)
        .indexed_iter_mut()
        .for_each(|(row, flag)| *flag = f64::from(row < few));
    let x = guarded(
        records,
        Thresholds {
            min_group,
            ..Thresholds::default()
        },
    );
    (
        x.slice_axis(Axis::Cols, 0..1).unwrap(),
        x.slice_axis(Axis::Cols, 1..2).unwrap(),
    )
}

#[test]
fn a_group_of_min_group_passes_and_a_smaller_one_does_not() {
    type Request = fn(&Matrix, &Matrix) -> Result<Matrix>;
    let requests: &[(&str, Request)] = &[
        ("rule 5", |_, flag| flag.sum(Over::All)),
        ("rule 5", |value, flag| flag.t().matmul(value)),
        ("rule 5", |value, flag| {
            Ok(value
                .cox_sums(value, flag, &value.session().scalar(0.0), Ties::Efron)?
                .score)
        }),
        ("rule 5", |value, flag| {
            Matrix::bind(Axis::Cols, &[value.clone(), flag.clone()])?.qr_factor()
        }),
        ("rule 6", |value, flag| {
            let thirds = ((value.binary(Binary::Gt, 0.0)? + 2.0)?
                * flag.binary(Binary::Eq, 0.0)?)?
            .binary(Binary::Max, 1.0)?;
            thirds.table(1.0, 1.0, Some(Shape::new(3, 1)))
        }),
        ("rule 7", |value, flag| {
            flag.if_else(9.0, value)?.reduce(Reduction::Max, Over::All)
        }),
    ];
    for group in GROUPS {
        for (index, (rule, request)) in requests.iter().enumerate() {
            let outcome = |few| {
                let (value, flag) = with_few(few, group);
                request(&value, &flag).and_then(|result| result.to_array())
            };
            outcome(group).unwrap_or_else(|error| panic!("request {index} at {group}: {error}"));
            assert_mentions(
                outcome(group - 1).unwrap_err(),
                &[rule, &format!("fewer than {group}")],
            );
        }
    }
}

#[test]
fn the_rules_without_a_threshold_hold_at_any() {
    for group in GROUPS {
        let (value, _) = with_few(50, group);
        assert_mentions(value.to_array().unwrap_err(), &["rule 1"]);
        assert_mentions(
            value
                .reduce(Reduction::Prod, Over::All)
                .unwrap()
                .to_array()
                .unwrap_err(),
            &["rule 2"],
        );
        let first = value.slice_axis(Axis::Rows, 0..50).unwrap();
        assert_mentions(
            first.sum(Over::All).unwrap().to_array().unwrap_err(),
            &["rule 3"],
        );
    }
}

#[test]
fn runs_and_plans_follow_the_owners_least_number_of_records() {
    let script = Script::parse("print(sum(X))").unwrap();
    for (min_records, rows) in [(3, 3), (3, 2), (25, 25), (25, 24)] {
        let x = guarded(
            random(rows, 1, 2),
            Thresholds {
                min_records,
                min_group: 1,
                records_per_column: 1,
                max_share: 1.0,
            },
        );
        let ran = x
            .sum(Over::All)
            .unwrap()
            .to_scalar()
            .map_err(|error| error.kind());
        assert_eq!(
            ran.err(),
            (rows < min_records).then_some(ErrorKind::Refused)
        );
        let plan = script
            .on(x.session())
            .input("X", x.clone())
            .explain()
            .unwrap();
        assert_eq!(plan.refused().count() > 0, rows < min_records);
    }
}

#[test]
fn clusters_and_summaries_set_no_smaller_group_apart() {
    for group in GROUPS {
        for few in [group - 1, group] {
            let (value, flag) = with_few(few, group);
            let points = (&value + (&flag * 100.0).unwrap()).unwrap();
            let sums = points
                .nearest_centre_sums(&points.session().matrix(array![[0.0], [100.0]]), 2)
                .unwrap();
            let apart = if few < group { 0.0 } else { few as f64 };
            assert_eq!(
                sums.counts.to_array().unwrap(),
                array![[100.0 - apart], [apart]]
            );
            assert_eq!(flag.column_summary().unwrap()[0].is_ok(), few == group);
        }
    }
}

#[test]
fn the_hinge_shares_one_records_load_among_a_group() {
    for group in GROUPS {
        let (value, flag) = with_few(1, group);
        let margins =
            (((value * 1e-3).unwrap() - 1.0).unwrap() + (flag * 1000.0).unwrap()).unwrap();
        let carriers = margins
            .shared_hinge()
            .unwrap()
            .binary(Binary::Gt, 0.0)
            .unwrap()
            .sum(Over::All)
            .unwrap();
        assert!(carriers.to_scalar().unwrap() >= group as f64);
    }
}
