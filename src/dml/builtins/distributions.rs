//! Distribution functions and their inverses.

use statrs::distribution::{ChiSquared, ContinuousCDF, Exp, FisherSnedecor, Normal, StudentsT};

use super::{Args, Builtin, row};
use crate::dml::error::{Error, Result};
use crate::dml::value::Value;
use crate::matrix::Dense;
use crate::ops::math::normal_cdf;
use crate::ops::{Binary, Unary};

pub const TABLE: &[Builtin] = &[
    row("pnorm|qnorm(target, mean?, sd?, lower.tail?)", normal),
    row("pchisq|qchisq(target, df, lower.tail?)", chi_squared),
    row("pf|qf(target, df1, df2, lower.tail?)", fisher),
    row("pt|qt(target, df, lower.tail?)", student),
    row("pexp|qexp(target, rate?, lower.tail?)", exponential),
    row(
        "cdf|icdf(target, dist, mean?, sd?, df?, df1?, df2?, rate?, lower.tail?)",
        |args| {
            let families: [(&str, super::Run); 5] = [
                ("normal", normal),
                ("chisq", chi_squared),
                ("f", fisher),
                ("t", student),
                ("exp", exponential),
            ];
            args.choice("dist", &families)?(args)
        },
    ),
];

fn is_inverse(args: &Args) -> bool {
    args.name().starts_with(['q', 'i'])
}

/// Degrees of freedom, within the range in which the library's series neither overflow nor run on.
fn freedom(args: &mut Args, parameter: &str) -> Result<f64> {
    let outside = || Error::invalid(format!("`{parameter}` must be from 1e-12 to 1e12"));
    Some(args.get(parameter)?)
        .filter(|df| (1e-12..=1e12).contains(df))
        .ok_or_else(outside)
}

fn normal(args: &mut Args) -> Result<Value> {
    let (mean, sd) = (args.or("mean", 0.0)?, args.or("sd", 1.0)?);
    if sd <= 0.0 || is_inverse(args) || !matches!(args.peek("target"), Some(Value::Matrix(_))) {
        // The library's own function has only ten digits.
        return apply_tail(args, Normal::new(mean, sd), |_, x, is_lower| {
            normal_cdf((x - mean) / if is_lower { sd } else { -sd })
        });
    }
    // This one has a kernel, so a probit link stays at the sites.
    let scale = if args.or("lower.tail", true)? {
        sd
    } else {
        -sd
    };
    let centred = args.matrix("target")?.binary(Binary::Sub, mean)?;
    Ok(centred
        .binary(Binary::Div, scale)?
        .unary(Unary::NormalCdf)?
        .into())
}

fn chi_squared(args: &mut Args) -> Result<Value> {
    let distribution = ChiSquared::new(freedom(args, "df")?);
    apply(args, distribution)
}

fn fisher(args: &mut Args) -> Result<Value> {
    let distribution = FisherSnedecor::new(freedom(args, "df1")?, freedom(args, "df2")?);
    apply(args, distribution)
}

fn student(args: &mut Args) -> Result<Value> {
    let distribution = StudentsT::new(0.0, 1.0, freedom(args, "df")?);
    apply(args, distribution)
}

fn exponential(args: &mut Args) -> Result<Value> {
    let distribution = Exp::new(args.or("rate", 1.0)?);
    apply(args, distribution)
}

fn apply(
    args: &mut Args,
    distribution: Result<impl ContinuousCDF<f64, f64>, impl ToString>,
) -> Result<Value> {
    apply_tail(
        args,
        distribution,
        |distribution, x, is_lower| match is_lower {
            true => distribution.cdf(x),
            false => distribution.sf(x),
        },
    )
}

/// Computes a distribution's lower or upper `tail`, or the inverse of that.
fn apply_tail<D: ContinuousCDF<f64, f64>>(
    args: &mut Args,
    distribution: Result<D, impl ToString>,
    tail: impl Fn(&D, f64, bool) -> f64,
) -> Result<Value> {
    let distribution = distribution.map_err(|cause| Error::invalid(cause.to_string()))?;
    let (is_inverse, is_lower) = (is_inverse(args), args.or("lower.tail", true)?);
    let tail = |x: f64| match x {
        _ if x.is_nan() => x,
        // The library panics where scaling `x` overflows or underflows.
        _ if x.abs() > 1e290 => f64::from((x > 0.0) == is_lower),
        _ if x.is_subnormal() => tail(&distribution, 0.0, is_lower),
        _ => tail(&distribution, x, is_lower),
    };
    let function = |x: f64| match x {
        _ if !is_inverse => tail(x),
        0.0 | 1.0 if (x == 1.0) == is_lower => distribution.max(),
        0.0 | 1.0 => distribution.min(),
        0.0..1.0 => first_where(|at| {
            if is_lower {
                tail(at) >= x
            } else {
                tail(at) <= x
            }
        }),
        _ => f64::NAN,
    };
    match args.get("target")? {
        Value::Matrix(matrix) => {
            let Some(cells) = args.collect(&matrix)? else {
                return Ok(args.session().fill(matrix.shape(), 1.0)?.forgotten().into());
            };
            let mapped: Vec<f64> = cells.to_vec().into_iter().map(function).collect();
            Ok(args
                .session()
                .matrix(Dense::new(matrix.shape(), mapped))
                .into())
        }
        scalar => Ok(function(scalar.double()?).into()),
    }
}

/// The least double at which a rising condition holds. Bisecting the bits takes 64 steps at any
/// scale.
fn first_where(holds: impl Fn(f64) -> bool) -> f64 {
    // Beyond this the distributions' own arithmetic overflows.
    const FAR: f64 = 1e150;
    let number = |rank: i64| f64::from_bits(rank.unsigned_abs()).copysign(rank as f64);
    let (mut low, mut high) = (-(FAR.to_bits() as i64), FAR.to_bits() as i64);
    while low + 1 < high {
        let middle = low.midpoint(high);
        // A median of exactly 0 has neighbours whose probability rounds to the same half.
        if middle == 0 && holds(0.0) && !holds(-1e-15) {
            return 0.0;
        }
        *(if holds(number(middle)) {
            &mut high
        } else {
            &mut low
        }) = middle;
    }
    number(high)
}
