//! Every operation gives the pooled result on random splits: by rows, by columns, irregular grids,
//! with empty parts.

use fedmat::coordinator::{Aggregate, Triangle};
use fedmat::{
    Axis, Binary, Level, Matrix, Over, Rect, Reduction, Result, Scan, Session, Shape, Unary, Window,
};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{assert_close, random};

const SITES: [&str; 3] = ["a", "b", "c"];

/// Cuts `rect` up to `depth` times, anywhere along the `axes`, so that parts may be empty.
fn cut(rect: Rect, axes: &[Axis], depth: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<Rect> {
    if depth == 0 || rng.random_bool(0.15) {
        return vec![rect];
    }
    let axis = axes[rng.random_range(0..axes.len())];
    let span = rect.span(axis);
    let at = rng.random_range(span.start..=span.end);
    [span.start..at, at..span.end]
        .into_iter()
        .flat_map(|half| cut(rect.with_span(axis, half), axes, depth - 1, rng))
        .collect()
}

/// `values` split at random, now and then stored transposed or left local.
fn scatter(session: &Session, values: &Array2<f64>, rng: &mut Xoshiro256PlusPlus) -> Matrix {
    if rng.random_bool(0.2) {
        return scatter(session, &values.t().to_owned(), rng).t();
    }
    let local = session.matrix(values.view());
    let axes: &[Axis] = match rng.random_range(0..8) {
        0 => return local,
        1..4 => &[Axis::Rows],
        4..6 => &[Axis::Cols],
        _ => &[Axis::Rows, Axis::Cols],
    };
    let ranges = cut(local.shape().rect(), axes, 2, rng);
    let sites: Vec<&str> = ranges
        .iter()
        .map(|_| SITES[rng.random_range(0..SITES.len())])
        .collect();
    local.distribute(&sites, &ranges).unwrap()
}

type Case = (&'static str, fn(&Matrix, &Matrix) -> Result<Matrix>);

fn column(x: &Matrix) -> Result<Matrix> {
    x.slice_axis(Axis::Cols, 0..1)
}

/// Categories from 1 to 3.
fn groups(x: &Matrix) -> Result<Matrix> {
    (column(x)?.unary(Unary::Abs)? + 1.2)?.unary(Unary::Floor)
}

fn corner(x: &Matrix) -> Rect {
    Rect::new(x.shape().rows / 3..x.shape().rows, 1..x.shape().cols)
}

const CASES: &[Case] = &[
    ("slice", |x, _| x.slice(corner(x))),
    ("empty slice", |x, _| {
        x.slice_axis(Axis::Rows, 1..1)?
            .scan(Scan::Sum)?
            .sum(Over::Rows)
    }),
    ("maps", |x, y| {
        (x.unary(Unary::Exp)? * y)?.binary(Binary::Max, 0.5)
    }),
    ("row and column", |x, y| {
        (x - y.slice_axis(Axis::Rows, 0..1)?)? * column(y)?
    }),
    ("outer", |x, y| column(x)? * column(y)?.t()),
    ("one cell", |x, y| x + y.slice(Rect::new(0..1, 1..2))?),
    ("ifelse", |x, y| x.binary(Binary::Gt, y)?.if_else(x, -1.0)),
    ("sum", |x, _| x.sum(Over::All)),
    ("colMins", |x, _| x.reduce(Reduction::Min, Over::Rows)),
    ("rowProds", |x, _| x.reduce(Reduction::Prod, Over::Cols)),
    ("colVars", |x, _| x.var(Over::Rows)),
    ("rowSds", |x, _| x.sd(Over::Cols)),
    ("rowIndexMax", |x, _| x.row_index_max()),
    ("t(X) Y", |x, y| x.t().matmul(y)),
    ("X t(Y)", |x, y| x.matmul(&y.t())),
    ("t(X) X", |x, _| x.t().matmul(x)),
    ("X t(X)", |x, _| x.matmul(&x.t())),
    ("chain", |x, y| {
        Matrix::chain(&[x.clone(), x.t(), y.clone(), y.t(), column(x)?])
    }),
    ("cumsum", |x, _| x.scan(Scan::Sum)),
    ("cumprod", |x, _| x.scan(Scan::Prod)),
    ("cummin", |x, _| x.scan(Scan::Min)),
    ("cummax", |x, _| x.t().scan(Scan::Max)),
    ("cumsumprod", |x, _| {
        x.slice_axis(Axis::Cols, 0..2)?.scan(Scan::SumProd)
    }),
    ("cumsum by", |x, y| x.scan_by(Scan::Sum, &groups(y)?)),
    ("cumprod by one group", |x, y| {
        x.scan_by(Scan::Prod, &(column(y)? * 0.0)?)
    }),
    ("cumsumprod by", |x, y| {
        x.slice_axis(Axis::Cols, 0..2)?
            .scan_by(Scan::SumProd, &column(y)?.binary(Binary::Gt, -1.5)?)
    }),
    ("rolling", |x, _| {
        x.rolling(2, Window::Mean)? + x.rolling(4, Window::Min)?
    }),
    ("lag", |x, _| x.lag(2)?.replace(f64::NAN, x.lag(-1)?)),
    ("quantiles of columns", |x, _| {
        x.quantiles(&[0.0, 0.3, 1.0], None)
    }),
    ("edges passed", |x, _| {
        column(x)?.count_edges(&x.session().seq(-1.0, 1.0, 0.5)?)
    }),
    ("look-up", |x, _| {
        x.session().seq(5.0, 7.0, 1.0)?.take_rows(&groups(x)?)
    }),
    ("cbind", |x, y| {
        Matrix::bind(
            Axis::Cols,
            &[x.clone(), column(y)?, x.session().fill(x.shape(), 1.0)?],
        )?
        .scan(Scan::Sum)
    }),
    ("rbind", |x, y| {
        Matrix::bind(Axis::Rows, &[x.clone(), y.clone(), x.clone()])?.scan(Scan::Sum)
    }),
    ("assign", |x, y| {
        x.clone().assign(corner(x), y.slice(corner(x))?)
    }),
    ("assign a column", |x, y| {
        x.clone()
            .assign(Rect::new(0..x.shape().rows, 1..2), column(y)?)
    }),
    ("assign a number", |x, _| x.clone().assign(corner(x), 7.0)),
    ("reshape", |x, _| x.reshape(x.shape().transposed())),
    ("flatten", |x, _| {
        x.reshape(Shape::new(x.shape().cells(), 1))
    }),
    ("rev", |x, _| x.rev()),
    ("roll", |x, _| x.roll(-2)),
    ("diag", |x, _| column(x)?.diag()),
    ("diagonal", |x, y| x.matmul(&y.t())?.diag()),
    ("lower.tri", |x, _| x.triangle(Triangle::Lower, false)),
    ("order", |x, _| x.order(&[1, 0], true)),
    ("removeEmpty", |x, y| {
        x.remove_empty(Axis::Rows, Some(&column(y)?.binary(Binary::Gt, 0.0)?))
    }),
    ("removeEmpty columns", |x, _| {
        x.binary(Binary::Gt, 1.5)?.remove_empty(Axis::Cols, None)
    }),
    ("unique", |x, _| groups(x)?.unique_rows()),
    ("table", |x, y| {
        groups(x)?.table(groups(y)?, column(x)?, None)
    }),
    ("one-hot", |x, _| {
        x.session()
            .seq(1.0, x.shape().rows as f64, 1.0)?
            .table(groups(x)?, 1.0, None)
    }),
    ("aggregate", |x, y| {
        x.aggregate(&groups(y)?, Aggregate::Variance, None, None)
    }),
    ("moment", |x, y| column(x)?.moment(3, Some(&groups(y)?))),
    ("cov", |x, y| column(x)?.cov(&column(y)?, None)),
    ("median", |x, _| column(x)?.quantile(0.5, None)),
    ("weighted quantiles", |x, y| {
        column(x)?.quantiles(&[0.0, 0.3, 1.0], Some(&groups(y)?))
    }),
];

#[test]
fn random_splits_give_the_pooled_result() {
    let builder = SITES
        .iter()
        .fold(Session::builder().release(Level::Rows), |builder, &site| {
            builder.embed(site, |worker| worker)
        });
    let session = builder.build().unwrap();
    for (index, (name, case)) in CASES.iter().enumerate() {
        for trial in 0..if name.contains("quantile") || *name == "median" {
            3
        } else {
            16
        } {
            let seed = 1000 * index as u64 + trial;
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let (rows, cols) = (rng.random_range(1..14), rng.random_range(2..6));
            let (x, y) = (random(rows, cols, seed), random(rows, cols, !seed));
            let expected = case(&session.matrix(x.view()), &session.matrix(y.view()))
                .and_then(|result| result.to_array());
            let (x, y) = (
                scatter(&session, &x, &mut rng),
                scatter(&session, &y, &mut rng),
            );
            let what = format!("{name}, seed {seed}, on {x:?} and {y:?}");
            let actual = case(&x, &y).and_then(|result| result.to_array());
            assert_close(&actual.expect(&what), &expected.expect(&what), &what);
        }
    }
}
