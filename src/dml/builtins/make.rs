//! Functions that make matrices.

use super::{Args, Builtin, row};
use crate::coordinator::Matrix;
use crate::dml::error::{Error, Result};
use crate::dml::interpreter::operators::operand;
use crate::dml::value::Value;
use crate::matrix::{Dense, Shape};
use crate::ops::{Distribution, Number};

pub const TABLE: &[Builtin] = &[
    row("matrix(data, rows, cols, byrow?, dimnames?)", matrix),
    row("seq(from, to, incr?)", seq),
    row(
        "rand|Rand(rows?, cols?, min?, max?, sparsity?, pdf?, seed?, lambda?)",
        random,
    ),
    row("sample(range, size, replace?, seed?)", sample),
];

fn matrix(args: &mut Args) -> Result<Value> {
    let shape = Shape::new(args.get("rows")?, args.get("cols")?);
    Ok(match args.get("data")? {
        Value::Matrix(cells) if args.or("byrow", true)? => cells.reshape(shape)?,
        Value::Matrix(cells) => cells.t().reshape(shape.transposed())?.t(),
        Value::Str(text) => args.session().matrix(parse(&text, shape)?),
        number => operand(args.session(), &number)?.repeat(shape)?,
    }
    .into())
}

fn parse(text: &str, shape: Shape) -> Result<Dense> {
    let number = |word: &str| {
        word.parse()
            .map_err(|_| Error::invalid(format!("{word:?} is not a number")))
    };
    let values: Vec<f64> = text.split_whitespace().map(number).collect::<Result<_>>()?;
    if values.len() != shape.cells() {
        return Err(Error::invalid(format!(
            "{} numbers do not fill a {shape} matrix",
            values.len()
        )));
    }
    Ok(Dense::new(shape, values))
}

fn seq(args: &mut Args) -> Result<Value> {
    let (from, to, step): (f64, f64, f64) =
        (args.get("from")?, args.get("to")?, args.or("incr", 1.0)?);
    // SystemDS cannot tell a step of 1 from no step, and counts down with either.
    Ok(args
        .session()
        .seq(from, to, if step == 1.0 && from > to { -1.0 } else { step })?
        .into())
}

/// A seed of -1 is none. A plan always has one, so that it reads the same each time.
fn seed_of(args: &Args, seed: Option<Value>) -> Result<Option<u64>> {
    let seed = seed
        .map(|seed| seed.int())
        .transpose()?
        .filter(|&seed| seed != -1)
        .map(i64::cast_unsigned);
    Ok(seed.or(args.is_planned().then_some(args.span.start.into())))
}

/// A plan must not follow the numbers that one draw happens to give.
fn drawn(args: &Args, numbers: Matrix) -> Result<Value> {
    Ok(if args.is_planned() {
        numbers.forgotten()
    } else {
        numbers
    }
    .into())
}

fn random(args: &mut Args) -> Result<Value> {
    let shape = Shape::new(args.or("rows", 1)?, args.or("cols", 1)?);
    let distributions = [
        (
            "uniform",
            Distribution::Uniform(Number(args.or("min", 0.0)?), Number(args.or("max", 1.0)?)),
        ),
        ("normal", Distribution::Normal),
        (
            "poisson",
            Distribution::Poisson(Number(args.or("lambda", 1.0)?)),
        ),
    ];
    let (distribution, density) = (
        args.choice("pdf", &distributions)?,
        args.or("sparsity", 1.0)?,
    );
    let seed = args.optional("seed")?;
    let numbers = args
        .session()
        .random(shape, distribution, density, seed_of(args, seed)?)?;
    drawn(args, numbers)
}

fn sample(args: &mut Args) -> Result<Value> {
    let (replace, seed) = match (args.optional::<Value>("replace")?, args.optional("seed")?) {
        (Some(seed @ (Value::Int(_) | Value::Double(_))), None) => (false, Some(seed)),
        (replace, seed) => (replace.map_or(Ok(false), |replace| replace.flag())?, seed),
    };
    let numbers = args.session().sample(
        args.get("range")?,
        args.get("size")?,
        replace,
        seed_of(args, seed)?,
    )?;
    drawn(args, numbers)
}
