//! Lists, and calls of functions by name.

use std::sync::Arc;

use super::{Args, Builtin, reshape, row, several};
use crate::dml::error::{Error, Result};
use crate::dml::interpreter::{index, operators};
use crate::dml::program::MAIN;
use crate::dml::value::{List, Value};
use crate::matrix::Axis;

pub const TABLE: &[Builtin] = &[
    row("list(...)", |args| {
        Ok(List::new(
            args.names
                .iter()
                .cloned()
                .zip(args.values.drain(..).flatten()),
        )?
        .into())
    }),
    row("append(...)", append),
    row("[rest, removed] = remove(x, position)", remove),
    row("eval(...)", eval),
    row("evalList(...)", |args| several(call_by_name(args)?)),
    row("siteCall(...)", site_call),
];

/// Adds to a list, joins strings as lines, or binds columns.
fn append(args: &mut Args) -> Result<Value> {
    match args.all()? {
        (Value::List(mut list), rest) => {
            rest.into_iter()
                .try_for_each(|value| Arc::make_mut(&mut list).push(None, value))?;
            Ok(Value::List(list))
        }
        (first @ Value::Str(_), rest) => rest
            .iter()
            .try_fold(first, |text, line| text.joined("\n", line)),
        (first, rest) => reshape::bind(Axis::Cols, first, rest),
    }
}

fn remove(args: &mut Args) -> Result<Value> {
    let mut list: Arc<List> = args.get("x")?;
    let at = index::list_range(&list, (&[args.get("position")?], &[]))?.start;
    let removed = List::new([Arc::make_mut(&mut list).remove(at)])?;
    several([Value::List(list), removed.into()])
}

/// As in SystemDS, a number comes back as a matrix.
fn eval(args: &mut Args) -> Result<Value> {
    let result = call_by_name(args)?
        .into_iter()
        .next()
        .ok_or_else(|| Error::invalid("the function has no result"))?;
    match result {
        Value::Str(_) => Ok(result),
        _ if result.is_scalar() => Ok(operators::operand(args.session(), &result)?.into()),
        _ => Ok(result),
    }
}

/// Calls the function that the first argument names, with the others, or with the items of the only
/// other.
fn call_by_name(args: &mut Args) -> Result<Vec<Value>> {
    let (name, rest) = args.all()?;
    let Value::Str(name) = name else {
        return Err(name.mismatch("the name of a function"));
    };
    let (names, arguments): (Vec<_>, _) = match rest.as_slice() {
        [Value::List(list)] => list.items().iter().cloned().unzip(),
        _ => (args.names[1..].to_vec(), rest),
    };
    // A library function that is handed a name must find the function in the script that named it.
    let program = &mut args.interpreter.program;
    let module = if program.defines(args.module, &name) {
        args.module
    } else {
        MAIN
    };
    let callee = program.find(module, &name)?;
    Ok(args
        .interpreter
        .invoke(&callee, args.module, &names, arguments, args.span)?
        .1)
}

/// Calls an operation that the sites' hosts have registered.
fn site_call(args: &mut Args) -> Result<Value> {
    let (name, rest) = args.all()?;
    let Value::Str(name) = name else {
        return Err(name.mismatch("the name of an operation"));
    };
    let inputs = rest
        .iter()
        .map(|input| operators::operand(args.session(), input))
        .collect::<Result<Vec<_>>>()?;
    let (first, others) = inputs
        .split_first()
        .ok_or_else(|| Error::invalid("`siteCall` needs a federated matrix"))?;
    Ok(first.call(&name, others)?.into())
}
