//! Moments, quantiles, tables and groups.

use super::{Args, Builtin, reshape, row};
use crate::coordinator::{Aggregate, Matrix};
use crate::dml::error::{Error, Result};
use crate::dml::interpreter::operators::operand;
use crate::dml::syntax::ast::Type;
use crate::dml::value::Value;
use crate::matrix::Shape;

pub const TABLE: &[Builtin] = &[
    row("moment|centralMoment(x, weights?, order?)", |args| {
        let (weights, order) = weights_and(args, "order")?;
        let moment = args
            .matrix("x")?
            .moment(order_of(order)?, weights.as_ref())?;
        args.scalar(moment)
    }),
    row("cov(x, y, weights?)", |args| {
        let covariance = args
            .matrix("x")?
            .cov(&args.matrix("y")?, args.optional("weights")?.as_ref())?;
        args.scalar(covariance)
    }),
    row("median(x, weights?)", |args| {
        let median = args
            .matrix("x")?
            .quantile(0.5, args.optional("weights")?.as_ref())?;
        args.scalar(median)
    }),
    row("quantile(x, weights?, p?)", quantile),
    row("interQuartileMean(x, weights?)", |args| {
        let mean = args
            .matrix("x")?
            .inter_quartile_mean(args.optional("weights")?.as_ref())?;
        args.scalar(mean)
    }),
    row(
        "table|ctable(x, y, weights?, odim1?, odim2?, outputEmptyBlocks?)",
        table,
    ),
    row(
        "aggregate|groupedAggregate(target, groups, fn, weights?, ngroups?, order?)",
        aggregate,
    ),
];

/// The weights come before the `last` argument, yet are the one that a call may leave out.
fn weights_and(args: &mut Args, last: &str) -> Result<(Option<Matrix>, Value)> {
    match (args.peek("weights"), args.peek(last)) {
        (Some(_), None) => Ok((None, args.get("weights")?)),
        _ => Ok((args.optional("weights")?, args.get(last)?)),
    }
}

fn order_of(order: Value) -> Result<u32> {
    order
        .cast(Type::Int)?
        .int()?
        .try_into()
        .map_err(|_| Error::invalid("the order of a moment is from 0 to 4"))
}

fn quantile(args: &mut Args) -> Result<Value> {
    let (x, (weights, p)) = (args.matrix("x")?, weights_and(args, "p")?);
    let Value::Matrix(ps) = p else {
        return args.scalar(x.quantile(p.double()?, weights.as_ref())?);
    };
    let ps = args
        .collect(&ps)?
        .map_or_else(|| vec![0.5; ps.shape().cells()], |ps| ps.to_vec());
    Ok(x.quantiles(&ps, weights.as_ref())?.into())
}

fn table(args: &mut Args) -> Result<Value> {
    let (weights, rows, cols) = match (
        args.optional("weights")?,
        args.optional("odim1")?,
        args.optional("odim2")?,
    ) {
        (Some(rows), Some(cols), None) => (None, Some(rows), Some(cols)),
        given => given,
    };
    let size = |size: Option<Value>| {
        Ok::<_, Error>(
            size.map(|size| size.int())
                .transpose()?
                .and_then(|n| n.try_into().ok()),
        )
    };
    let shape = match (size(rows)?, size(cols)?) {
        (Some(rows), Some(cols)) => Some(Shape::new(rows, cols)),
        (None, None) => None,
        _ => {
            return Err(Error::invalid(
                "`table` needs both of its sizes, or neither",
            ));
        }
    };
    let weights = operand(args.session(), &weights.unwrap_or(Value::Int(1)))?;
    let [x, y, weights] =
        [args.operand("x")?, args.operand("y")?, weights].map(|cells| reshape::as_column(&cells));
    Ok(x?.table(y?, weights?, shape)?.into())
}

fn aggregate(args: &mut Args) -> Result<Value> {
    let order = args.optional("order")?.map_or(Ok(2), order_of)?;
    let statistics = [
        ("count", Aggregate::Count),
        ("sum", Aggregate::Sum),
        ("mean", Aggregate::Mean),
        ("variance", Aggregate::Variance),
        ("centralmoment", Aggregate::Moment(order)),
        ("min", Aggregate::Min),
        ("max", Aggregate::Max),
    ];
    let (target, groups) = (args.matrix("target")?, args.matrix("groups")?);
    let target = if target.shape() == groups.shape().transposed() {
        target.t()
    } else {
        target
    };
    let count = args
        .optional::<i64>("ngroups")?
        .and_then(|count| count.try_into().ok());
    Ok(target
        .aggregate(
            &groups,
            args.choice("fn", &statistics)?,
            args.optional("weights")?.as_ref(),
            count,
        )?
        .into())
}
