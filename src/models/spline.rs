//! Natural cubic splines, in the basis of R's `ns`.

use super::expression::{Scope, bind, constants};
use super::formula::Expr;
use crate::coordinator::Matrix;
use crate::dml::report::significant;
use crate::dml::{Error, Result};
use crate::matrix::{Axis, Dense, Shape};
use crate::ops::Binary;
use crate::policy::Level;

const MAX_KNOTS: usize = 30;
/// Where no site tells its extremes, the boundary knots lie at these quantiles, as Harrell's do.
const OUTER_QUANTILES: [f64; 2] = [0.05, 0.95];

/// The columns of the term `call`, which is `ns(x, df)` or `ns(x, knots, Boundary.knots)`.
pub fn natural(scope: Scope, call: &Expr) -> Result<Matrix> {
    let [x, df, inner, boundary] = bind(call, ["x", "df", "knots", "Boundary.knots"])?;
    let x = scope.column(x.ok_or_else(|| Error::invalid(format!("`{call}` names no column")))?)?;
    let is_given = boundary.is_some() && inner.is_some();
    if x.release_level() == Level::Private && !is_given {
        return Err(Error::invalid(format!(
            "at `private`, `{call}` needs both `knots` and `Boundary.knots`"
        )));
    }
    let count = match df.map(constants).transpose()?.as_deref() {
        None => 1,
        Some(&[df]) if (1.0..=MAX_KNOTS as f64).contains(&df) && df.fract() == 0.0 => df as usize,
        Some(_) => {
            return Err(Error::invalid(format!(
                "`df` in `{call}` is a whole number from 1 to {MAX_KNOTS}"
            )));
        }
    };
    let shares = Vec::from_iter((1..count).map(|knot| knot as f64 / count as f64));
    let inner = inner.map_or_else(|| quantiles(&x, &shares), constants)?;
    let boundary = boundary.map_or_else(|| range(&x), constants)?;
    let knots = [&boundary[..1], &inner, &boundary[1..]].concat();
    let listed =
        |knots: &[f64]| Vec::from_iter(knots.iter().map(|&knot| significant(knot, 10))).join(", ");
    let spelt = format!(
        "knots = c({}), Boundary.knots = c({})",
        listed(&inner),
        listed(&boundary)
    );
    if boundary.len() != 2
        || knots.len() > MAX_KNOTS + 1
        || !knots.is_sorted_by(|a, b| a < b)
        || !(boundary[1] - boundary[0]).is_finite()
    {
        return Err(Error::invalid(format!(
            "`{call}` needs distinct knots between two boundary knots, but has {spelt}"
        ))
        .help("lower `df`, or give the knots"));
    }
    if !is_given && x.release_level() != Level::Rows {
        x.session().qualify(format!(
            "`{call}` has approximate quantiles for its knots: {spelt}"
        ));
    }

    // On a scale from 0 to 1 the cubes lose no digits, and R's basis is the same.
    let (origin, width) = (knots[0], boundary[1] - boundary[0]);
    let knots = Vec::from_iter(knots.iter().map(|knot| (knot - origin) / width));
    let session = x.session();
    let at_knots = truncated_powers(&session.matrix(Dense::column(knots[1..].to_vec())), &knots)?;
    let change = at_knots.solve(&session.matrix(basis_at_knots(&knots)))?;
    Ok(truncated_powers(&((x.clone() - origin)? / width)?, &knots)?.matmul(&change)?)
}

fn quantiles(x: &Matrix, shares: &[f64]) -> Result<Vec<f64>> {
    match x.release_level() {
        _ if shares.is_empty() => Ok(Vec::new()),
        Level::Rows => Ok(x.interpolated_quantiles(shares)?),
        _ => Ok(x.approximate_quantiles(shares)?.to_dense()?.to_vec()),
    }
}

fn range(x: &Matrix) -> Result<Vec<f64>> {
    if x.release_level() == Level::Rows {
        return quantiles(x, &[0.0, 1.0]);
    }
    // A few dozen records at a site can leave the outer quantiles unknown.
    let candidates = quantiles(
        x,
        &[OUTER_QUANTILES[0], 0.1, 0.2, OUTER_QUANTILES[1], 0.9, 0.8],
    )?;
    Ok(candidates
        .chunks(3)
        .map(|side| {
            side.iter()
                .copied()
                .find(|knot| !knot.is_nan())
                .unwrap_or(f64::NAN)
        })
        .collect())
}

/// A basis of the natural splines that are 0 at the first knot. It takes no comparison, so no knot
/// sets records apart.
fn truncated_powers(x: &Matrix, knots: &[f64]) -> Result<Matrix> {
    let last = knots.len() - 1;
    let cube = |knot: f64| {
        (x - knot)?
            .binary(Binary::Max, 0.0)?
            .binary(Binary::Pow, 3.0)
    };
    let slope = |at: usize| (cube(knots[at])? - cube(knots[last])?)? / (knots[last] - knots[at]);
    let bends = (0..last - 1).map(|at| slope(at)? - slope(last - 1)?);
    Ok(Matrix::bind(
        Axis::Cols,
        &[Ok(x.clone())]
            .into_iter()
            .chain(bends)
            .collect::<crate::Result<Vec<_>>>()?,
    )?)
}

/// R's basis at each knot but the first, where it is 0: the B-splines without the first, turned by
/// the Householder reflections that make their second derivatives 0 at both ends.
fn basis_at_knots(knots: &[f64]) -> Dense {
    let (last, count) = (knots.len() - 1, knots.len() + 1);
    let padded = [&[knots[0]; 3], knots, &[knots[last]; 3]].concat();
    let splines = |x: f64, derivative| {
        Vec::from_iter((1..=count).map(|index| b_spline(&padded, index, 3, derivative, x)))
    };
    let mut vectors = vec![splines(knots[0], 2), splines(knots[last], 2)];
    vectors.extend(knots[1..].iter().map(|&knot| splines(knot, 0)));
    for step in 0..2 {
        let mut mirror = vectors[step][step..].to_vec();
        let length = mirror.iter().map(|cell| cell * cell).sum::<f64>().sqrt();
        mirror[0] += if mirror[0] < 0.0 { -length } else { length };
        let size: f64 = mirror.iter().map(|cell| cell * cell).sum();
        for vector in &mut vectors {
            let along: f64 = mirror.iter().zip(&vector[step..]).map(|(a, b)| a * b).sum();
            vector[step..]
                .iter_mut()
                .zip(&mirror)
                .for_each(|(cell, mirror)| *cell -= 2.0 * along / size * mirror);
        }
    }
    Dense::new(
        Shape::new(last, last),
        Vec::from_iter(vectors[2..].iter().flat_map(|row| row[2..].iter().copied())),
    )
}

/// A `derivative` of the B-spline that starts at the knot `index`, by de Boor's recursion.
fn b_spline(knots: &[f64], index: usize, degree: usize, derivative: usize, x: f64) -> f64 {
    let (start, end) = (knots[index], knots[index + degree + 1]);
    if degree == 0 {
        return f64::from(
            start <= x && (x < end || (start < end && end == knots[knots.len() - 1])),
        );
    }
    let part = |index: usize, weight: f64| match knots[index + degree] - knots[index] {
        0.0 => 0.0,
        span => weight / span * b_spline(knots, index, degree - 1, derivative.saturating_sub(1), x),
    };
    match derivative {
        0 => part(index, x - start) + part(index + 1, end - x),
        _ => part(index, degree as f64) - part(index + 1, degree as f64),
    }
}
