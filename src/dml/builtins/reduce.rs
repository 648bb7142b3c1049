//! Reductions of all cells, of each row or of each column, and scans.

use super::{Args, Builtin, reshape, row};
use crate::coordinator::{self, Matrix};
use crate::dml::error::Result;
use crate::dml::value::Value;
use crate::ops::{Over, Reduction, Scan, Window};

pub const TABLE: &[Builtin] = &[
    row("sum|rowSums|colSums(x)", |args| fold(args, Matrix::sum)),
    row("prod|rowProds|colProds(x)", |args| {
        fold(args, |x, over| x.reduce(Reduction::Prod, over))
    }),
    row("rowMins|colMins(x)", |args| {
        fold(args, |x, over| x.reduce(Reduction::Min, over))
    }),
    row("rowMaxs|colMaxs(x)", |args| {
        fold(args, |x, over| x.reduce(Reduction::Max, over))
    }),
    row("mean|avg|rowMeans|colMeans(x, weights?)", mean),
    row("var|rowVars|colVars(x)", |args| fold(args, Matrix::var)),
    row("sd|rowSds|colSds(x)", |args| fold(args, Matrix::sd)),
    row("rowIndexMax(x)", |args| {
        Ok(args.matrix("x")?.row_index_max()?.into())
    }),
    row("rowIndexMin(x)", |args| {
        Ok(args.matrix("x")?.row_index_min()?.into())
    }),
    row("trace|tr(x)", trace),
    row("contains(target, pattern)", contains),
    row("countDistinct(x)", |args| {
        Ok(Value::Int(
            reshape::as_column(&args.matrix("x")?)?
                .unique_rows()?
                .shape()
                .rows as i64,
        ))
    }),
    row("cumsum(x, by?)", |args| scan(args, Scan::Sum)),
    row("cumprod(x, by?)", |args| scan(args, Scan::Prod)),
    row("cummin(x, by?)", |args| scan(args, Scan::Min)),
    row("cummax(x, by?)", |args| scan(args, Scan::Max)),
    row("cumsumprod(x, by?)", |args| scan(args, Scan::SumProd)),
    row("rolling(x, window, fn)", |args| {
        let members = Vec::from_iter(Window::ALL.iter().map(|&member| (member.name(), member)));
        Ok(args
            .matrix("x")?
            .rolling(args.get("window")?, args.choice("fn", &members)?)?
            .into())
    }),
    row("lag(x, k?)", |args| {
        Ok(args.matrix("x")?.lag(args.or("k", 1)?)?.into())
    }),
    row("rowcumsum(x)", |args| {
        Ok(args.matrix("x")?.t().scan(Scan::Sum)?.t().into())
    }),
];

/// The start of the function's name says which cells it folds together.
fn fold(
    args: &mut Args,
    reduce: impl Fn(&Matrix, Over) -> coordinator::Result<Matrix>,
) -> Result<Value> {
    let over = match args.name().get(..3) {
        Some("row") => Over::Cols,
        Some("col") => Over::Rows,
        _ => Over::All,
    };
    let result = reduce(&args.operand("x")?, over)?;
    finish(args, result, over)
}

pub fn finish(args: &Args, result: Matrix, over: Over) -> Result<Value> {
    if over == Over::All {
        args.scalar(result)
    } else {
        Ok(result.into())
    }
}

fn mean(args: &mut Args) -> Result<Value> {
    match args.optional::<Matrix>("weights")? {
        Some(weights) => fold(args, |x, over| {
            (x * &weights)?.sum(over)? / weights.repeat(x.shape())?.sum(over)?
        }),
        None => fold(args, Matrix::mean),
    }
}

fn trace(args: &mut Args) -> Result<Value> {
    let trace = args.matrix("x")?.trace()?;
    args.scalar(trace)
}

fn contains(args: &mut Args) -> Result<Value> {
    let found = args.matrix("target")?.contains(args.operand("pattern")?)?;
    args.interpreter.scalar(found, true)
}

fn scan(args: &mut Args, member: Scan) -> Result<Value> {
    let x = args.matrix("x")?;
    Ok(match args.optional::<Matrix>("by")? {
        Some(keys) => x.scan_by(member, &keys)?.into(),
        None => x.scan(member)?.into(),
    })
}
