//! Functions of each cell, which work on scalars too.

use std::sync::Arc;

use super::{Args, Builtin, reduce, row};
use crate::dml::error::{Error, Result};
use crate::dml::interpreter::operators::operand;
use crate::dml::syntax::ast::Type;
use crate::dml::value::{Pending, Value};
use crate::ops::{Binary, Over, Reduction, Unary};

/// Each member of the element-wise families is a function under its own name, unless a row of some
/// table has that name.
pub fn members() -> impl Iterator<Item = (&'static str, Builtin)> {
    const NAMED: &str = "only a member's name leads here";
    let unary = || {
        row("member(x)", |args| {
            map(args, Unary::named(args.name()).expect(NAMED))
        })
    };
    let binary = || {
        row("member(x, y)", |args| {
            pair(args, Binary::named(args.name()).expect(NAMED))
        })
    };
    let members = Unary::ALL
        .iter()
        .map(move |member| (member.name(), unary()));
    let members = members.chain(
        Binary::ALL
            .iter()
            .map(move |member| (member.name(), binary())),
    );
    members.filter(|(name, _)| name.starts_with(char::is_alphabetic))
}

pub const TABLE: &[Builtin] = &[
    row("ceiling(x)", |args| map(args, Unary::Ceil)),
    row("is.na|is.nan|isNA|isNaN(x)", |args| {
        match args.get("x")? {
            Value::Frame(frame) => Ok(frame.missing()?.into()),
            x => args.interpreter.unary(Unary::IsNan, &x),
        }
    }),
    row("isInf(x)", |args| map(args, Unary::IsInfinite)),
    row("log(x, base?)", log),
    row("ppred(x, y, op)", |args| {
        named_operator(args).and_then(|operator| pair(args, operator))
    }),
    row("outer(x, y, op)", outer),
    row("min|pmin(...)", |args| extreme(args, Reduction::Min)),
    row("max|pmax(...)", |args| extreme(args, Reduction::Max)),
    row("ifelse(test, yes, no)", if_else),
    row("replace(target, pattern, replacement)", |args| {
        Ok(args
            .matrix("target")?
            .replace(args.operand("pattern")?, args.operand("replacement")?)?
            .into())
    }),
];

fn map(args: &mut Args, member: Unary) -> Result<Value> {
    let x = args.get("x")?;
    args.interpreter.unary(member, &x)
}

fn pair(args: &mut Args, member: Binary) -> Result<Value> {
    let (x, y) = (args.get("x")?, args.get("y")?);
    args.interpreter.binary(member, &x, &y)
}

fn log(args: &mut Args) -> Result<Value> {
    let natural = map(args, Unary::Log)?;
    let Some(base) = args.optional("base")? else {
        return Ok(natural);
    };
    args.interpreter.binary(
        Binary::Div,
        &natural,
        &args.interpreter.unary(Unary::Log, &base)?,
    )
}

fn named_operator(args: &mut Args) -> Result<Binary> {
    let name: Arc<str> = args.get("op")?;
    Binary::named(&name).ok_or_else(|| {
        Error::undefined(
            "the operator",
            &name,
            Binary::ALL.iter().map(|known| known.name()),
        )
    })
}

fn outer(args: &mut Args) -> Result<Value> {
    let (x, y) = (args.matrix("x")?, args.matrix("y")?);
    if x.shape().cols != 1 || y.shape().rows != 1 {
        return Err(Error::shapes(
            "outer",
            "a column and a row",
            &[x.shape(), y.shape()],
        ));
    }
    Ok(x.binary(named_operator(args)?, y)?.into())
}

fn extreme(args: &mut Args, member: Reduction) -> Result<Value> {
    match args.all()? {
        (Value::Matrix(only), rest) if rest.is_empty() => {
            reduce::finish(args, only.reduce(member, Over::All)?, Over::All)
        }
        (first, rest) => {
            // SystemDS keeps the type of two integers, but not of more.
            let first = if rest.len() != 1 && !matches!(first, Value::Matrix(_)) {
                first.cast(Type::Double)?
            } else {
                first
            };
            rest.iter().try_fold(first, |best, next| {
                args.interpreter.binary(member.merge(), &best, next)
            })
        }
    }
}

fn if_else(args: &mut Args) -> Result<Value> {
    let (test, yes, no): (Value, Value, Value) =
        (args.get("test")?, args.get("yes")?, args.get("no")?);
    let session = args.session();
    let is_matrix = |value: &Value| matches!(value, Value::Matrix(_));
    let is_double = |value: &Value| {
        matches!(
            value,
            Value::Double(_) | Value::Pending(Pending { is_bool: false, .. })
        )
    };
    // The result's type must not hang on a test that is left to the graph.
    let can_wait = is_matrix(&yes) || is_matrix(&no) || (is_double(&yes) && is_double(&no));
    if is_matrix(&test) || (matches!(test, Value::Pending(_)) && can_wait) {
        let result =
            operand(session, &test)?.if_else(operand(session, &yes)?, operand(session, &no)?)?;
        return args.interpreter.like(&[&test, &yes, &no], result, false);
    }
    match if test.flag()? { (yes, no) } else { (no, yes) } {
        (chosen, Value::Matrix(other)) if chosen.is_scalar() => {
            Ok(operand(session, &chosen)?.repeat(other.shape())?.into())
        }
        (chosen, _) => Ok(chosen),
    }
}
