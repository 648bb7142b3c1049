//! The rules at `summaries`, as an analyst meets them.

use fedmat::coordinator::Triangle;
use fedmat::{
    Axis, Binary, ErrorKind, Level, Matrix, Over, Rect, Reduction, Result, Scan, Shape, Unary,
};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{assert_close, pooled, random, stacked};

const MARKER: f64 = 987_654.0;

/// 60 records: two continuous columns with a lone maximum, three groups of 20, and a flag that two
/// records have.
fn records(seed: u64) -> Array2<f64> {
    let mut x = random(60, 4, seed);
    x[[17, 0]] = MARKER;
    x.column_mut(2)
        .indexed_iter_mut()
        .for_each(|(row, cell)| *cell = (row % 3 + 1) as f64);
    x.column_mut(3)
        .indexed_iter_mut()
        .for_each(|(row, cell)| *cell = f64::from(row % 30 == 7));
    x
}

fn cols(x: &Matrix, range: std::ops::Range<usize>) -> Result<Matrix> {
    x.slice_axis(Axis::Cols, range)
}

fn safe(x: &Matrix) -> Result<Matrix> {
    cols(x, 0..3)
}

fn positions(x: &Matrix) -> Result<Matrix> {
    x.session().seq(1.0, x.shape().rows as f64, 1.0)
}

fn rows_where(x: &Matrix, col: usize, least: f64) -> Result<Matrix> {
    x.remove_empty(
        Axis::Rows,
        Some(&cols(x, col..col + 1)?.binary(Binary::Ge, least)?),
    )
}

type Request = fn(&Matrix) -> Result<Matrix>;

#[test]
fn each_rule_refuses_and_names_the_site_and_itself() {
    let requests: &[(&str, Request)] = &[
        ("rule 1", |x| Ok(x.clone())),
        ("rule 1", |x| x.sum(Over::Cols)),
        ("rule 1", |x| x.slice(Rect::new(17..18, 0..1))),
        ("rule 1", |x| {
            x.slice(Rect::new(17..18, 0..4))?.sum(Over::Cols)
        }),
        ("rule 1", |x| x.t().sum(Over::Rows)),
        ("rule 3", |x| x.matmul(&x.t())?.sum(Over::All)),
        ("rule 1", |x| x.order(&[0], false)?.sum(Over::All)),
        ("rule 2", |x| safe(x)?.reduce(Reduction::Prod, Over::Rows)),
        ("rule 2", |x| cols(x, 0..1)?.quantile(0.5, None)),
        ("rule 3", |x| {
            safe(x)?.slice_axis(Axis::Rows, 1..60)?.sum(Over::Rows)
        }),
        ("rule 3", |x| safe(x)?.scan(Scan::Sum)?.sum(Over::Rows)),
        ("rule 3", |x| safe(x)?.rev()?.sum(Over::Rows)),
        ("rule 3", |x| {
            safe(x)?.reshape(Shape::new(180, 2))?.sum(Over::Rows)
        }),
        ("rule 3", |x| positions(x)?.t().matmul(&safe(x)?)),
        ("rule 3", |x| (safe(x)? * positions(x)?)?.sum(Over::Rows)),
        ("rule 3", |x| {
            safe(x)?.triangle(Triangle::Lower, true)?.sum(Over::Rows)
        }),
        ("rule 3", |x| {
            safe(x)?
                .assign(Rect::new(17..18, 0..3), 0.0)?
                .sum(Over::Rows)
        }),
        ("rule 3", |x| {
            safe(x)?
                .remove_empty(Axis::Rows, Some(&(positions(x)? - 18.0)?))?
                .sum(Over::Rows)
        }),
        ("rule 3", |x| {
            let group = |code| {
                safe(x)?.remove_empty(Axis::Rows, Some(&cols(x, 2..3)?.binary(Binary::Eq, code)?))
            };
            group(1.0)?.t().matmul(&group(2.0)?)
        }),
        ("rule 4", |x| {
            safe(x)?
                .matmul(&x.session().matrix(random(3, 21, 1)))?
                .sum(Over::Rows)
        }),
        ("rule 4", |x| safe(&rows_where(x, 1, 1.5)?)?.sum(Over::Rows)),
        (
            "rule 5: fewer than 5 records differ from the commonest value of column 4 of x",
            |x| x.sum(Over::Rows),
        ),
        ("rule 5", |x| x.t().matmul(x)),
        ("rule 5", |x| {
            (cols(x, 0..1)? * cols(x, 3..4)?)?.sum(Over::All)
        }),
        ("rule 5", |x| rows_where(x, 3, 1.0)?.sum(Over::Rows)),
        ("rule 6", |x| {
            cols(x, 2..3)?.table(
                (cols(x, 1..2)?.binary(Binary::Gt, 1.2)? + 1.0)?,
                1.0,
                Some(Shape::new(3, 2)),
            )
        }),
        ("rule 7", |x| {
            cols(x, 0..1)?.reduce(Reduction::Max, Over::All)
        }),
        ("rule 7", |x| {
            (safe(x)? + safe(x)?.reduce(Reduction::Max, Over::Rows)?)?.mean(Over::Rows)
        }),
        ("rule 7", |x| {
            safe(x)?.scan(Scan::Max)?.slice_axis(Axis::Rows, 100..120)
        }),
    ];
    let x = stacked(&[records(1), records(2)], Level::Summaries);
    for (index, (rule, request)) in requests.iter().enumerate() {
        let error = request(&x)
            .and_then(|result| result.to_array())
            .expect_err(&format!("request {index}"));
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Refused && message.contains("site `s"),
            "request {index}: {message}"
        );
        assert!(
            message.contains(rule) && !message.contains("98765"),
            "request {index}: {message}"
        );
    }
}

#[test]
fn summaries_leave_and_equal_the_pooled_ones() {
    let requests: &[Request] = &[
        |x| safe(x)?.t().matmul(&safe(x)?),
        |x| safe(x)?.sd(Over::Rows),
        |x| cols(x, 2..3)?.reduce(Reduction::Max, Over::All),
        |x| cols(x, 2..3)?.table(1.0, cols(x, 1..2)?, None),
        |x| {
            positions(x)?
                .table(cols(x, 2..3)?, 1.0, None)?
                .t()
                .matmul(&safe(x)?)
        },
        |x| {
            Matrix::bind(
                Axis::Cols,
                &[safe(x)?, x.session().fill(Shape::new(120, 1), 1.0)?],
            )?
            .sum(Over::Rows)
        },
        |x| x.session().fill(Shape::new(1, 120), 0.5)?.matmul(&safe(x)?),
        |x| {
            x.session()
                .fill(x.shape(), 0.0)?
                .assign(Rect::new(0..120, 1..4), safe(x)?)?
                .sum(Over::Rows)
        },
        |x| {
            safe(&rows_where(x, 2, 2.0)?)?
                .t()
                .matmul(&cols(&rows_where(x, 2, 2.0)?, 1..2)?)
        },
    ];
    let parts =
        [records(1), random(0, 4, 0), records(2)].map(|part| part.mapv(|cell| cell.min(9.0)));
    let x = stacked(&parts, Level::Summaries);
    let local = x.session().matrix(pooled(&parts));
    for (index, request) in requests.iter().enumerate() {
        let [actual, expected] = [&x, &local].map(|x| {
            request(x)
                .and_then(|result| result.to_array())
                .unwrap_or_else(|error| panic!("{index}: {error}"))
        });
        assert_close(&actual, &expected, &format!("request {index}"));
    }
}

#[test]
fn a_site_with_too_few_records_is_refused_and_not_left_out() {
    let error = stacked(&[random(60, 2, 1), random(9, 2, 2)], Level::Summaries).sum(Over::All);
    let error = error.unwrap().to_scalar().unwrap_err();
    assert!(
        error.site() == Some("s1") && error.to_string().contains("at least 10 records"),
        "{error}"
    );
}

/// A few random operations, some of which depend on position, and then a reduction.
fn random_program(x: &Matrix, seed: u64) -> Result<Array2<f64>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut values = vec![x.clone()];
    for _ in 0..rng.random_range(1..5) {
        let [a, b] = [0, 1].map(|_| values[rng.random_range(0..values.len())].clone());
        let Shape { rows, cols: width } = a.shape();
        let next = match rng.random_range(0..18) {
            0 => a.unary(Unary::Sin),
            1 => &a * &b,
            2 => a.matmul(&b),
            3 => Ok(a.t()),
            4 => a.slice_axis(Axis::Rows, rng.random_range(0..2).min(rows)..rows),
            5 => cols(&a, 0..width.min(1)),
            6 => a.scan(Scan::ALL[rng.random_range(0..5)]),
            7 => a.rev(),
            8 => a.roll(1),
            9 => &a + positions(&a)?,
            10 => &a - a.mean(Over::Rows)?,
            11 => a.sum(Over::Cols),
            12 => Matrix::bind(
                [Axis::Rows, Axis::Cols][rng.random_range(0..2)],
                &[a.clone(), b],
            ),
            13 => a.reshape(Shape::new(rows * width, 1)),
            14 => a.remove_empty(Axis::Rows, Some(&cols(&b, 0..1)?.binary(Binary::Gt, 0.0)?)),
            15 => a.triangle(Triangle::Upper, true),
            16 => a.clone().assign(Rect::new(0..1, 0..1), 1.0),
            _ => a.order(&[0], false),
        };
        values.push(next.unwrap_or(a));
    }
    let (last, other) = (
        &values[values.len() - 1],
        &values[rng.random_range(0..values.len())],
    );
    match rng.random_range(0..4) {
        0 => last.sum(Over::Rows),
        1 => last.var(Over::All),
        2 => last.t().matmul(other),
        _ => Ok(last.clone()),
    }?
    .to_array()
}

#[test]
fn shuffling_a_sites_records_changes_nothing_that_leaves() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for parts in [
        vec![random(40, 3, 1)],
        vec![random(40, 3, 2), random(33, 3, 3)],
    ] {
        let shuffle = |part: &Array2<f64>| {
            let mut order = Vec::from_iter(0..part.nrows());
            order.shuffle(&mut rng);
            part.select(ndarray::Axis(0), &order)
        };
        let shuffled: Vec<_> = parts.iter().map(shuffle).collect();
        let [x, y] = [parts, shuffled].map(|parts| stacked(&parts, Level::Summaries));
        let (mut released, mut refused) = (0, 0);
        for seed in 0..400 {
            match (random_program(&x, seed), random_program(&y, seed)) {
                (Ok(first), Ok(second)) => {
                    assert_close(&first, &second, &format!("seed {seed}"));
                    released += 1;
                }
                (Err(first), Err(second)) => {
                    assert_eq!(first.to_string(), second.to_string(), "seed {seed}");
                    refused += usize::from(first.kind() == ErrorKind::Refused);
                }
                outcomes => panic!("seed {seed}: {outcomes:?}"),
            }
        }
        assert!(
            released > 60 && refused > 60,
            "{released} released, {refused} refused"
        );
    }
}
