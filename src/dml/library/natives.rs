//! The aggregates of the Rust API as DML functions, and the little else that the library cannot say
//! in DML.

use std::sync::Arc;

use super::report::{Description, ModelTable, significant};
use crate::coordinator::{self, CentreSums, CoxOptions, CoxSums, Matrix, Scale, Ties};
use crate::dml::builtins::{Args, Builtin, NOTHING, row, several};
use crate::dml::error::{Error, Result};
use crate::dml::source::Span;
use crate::dml::value::{List, Value};
use crate::matrix::{Dense, Shape};
use crate::policy::{Level, Rho};

/// Functions written in Rust. `--builtins` overrides them, as it does those written in DML.
pub const NATIVES: &[Builtin] = &[
    row("qrFactor(X)", |args| {
        Ok(args.matrix("X")?.qr_factor()?.into())
    }),
    row(
        "[sums, counts, squares, moved] = nearestCentreSums(X, C, k?)",
        |args| {
            let centres = args.matrix("C")?;
            let in_a_set = args.or("k", centres.shape().rows)?;
            let CentreSums {
                sums,
                counts,
                squares,
                moved,
            } = args.matrix("X")?.nearest_centre_sums(&centres, in_a_set)?;
            several([sums, counts, squares, moved])
        },
    ),
    row(
        "[likelihood, score, information] = coxSums(X, time, event, beta, ties?, weights?, strata?, residuals?)",
        cox_sums,
    ),
    row("approxQuantile(X, p)", approximate_quantiles),
    row(
        "[summary, approximate] = columnSummary(X, names?, verbose?)",
        column_summary,
    ),
    row("siteFolds(X, seed?)", |args| {
        let seed = args
            .optional::<i64>("seed")?
            .filter(|&seed| seed != -1)
            .map(i64::cast_unsigned);
        Ok(args.matrix("X")?.site_folds(seed)?.into())
    }),
    row("sharedHinge(X)", |args| {
        Ok(args.matrix("X")?.shared_hinge()?.into())
    }),
    row("noisySum(X, Y?, bound?, epsilon?, share?)", noisy_sum),
    row("noiseSd(X, bound, epsilon, share?)", |args| {
        Ok(args
            .matrix("X")?
            .noise_sd(args.get("bound")?, cost(args)?)?
            .into())
    }),
    row(
        "[centres, spreads, spent] = noisyScale(X, epsilon, share?)",
        noisy_scale,
    ),
    row("[] = requireBudget(X, epsilon, share?)", |args| {
        args.matrix("X")?.require_budget(cost(args)?)?;
        Ok(NOTHING)
    }),
    row("releasesRows(X)", |args| {
        Ok((args.matrix("X")?.release_level() == Level::Rows).into())
    }),
    row("isRefused(X)", |args| {
        Ok(refusal(&args.matrix("X")?)?.is_some().into())
    }),
    row("released(X, advice)", |args| {
        let (summary, advice) = (args.matrix("X")?, args.get::<String>("advice")?);
        refusal(&summary)?.map_or(Ok(summary.into()), |refusal| {
            Err(Error::from(refusal).help(advice))
        })
    }),
    row("formatTable(table, fit)", |args| {
        let (table, fit) = (args.matrix("table")?, args.get::<Arc<List>>("fit")?);
        Ok(if args.is_planned() {
            String::new()
        } else {
            ModelTable::from_results(&table, &fit)?.to_string()
        }
        .into())
    }),
    row("[] = warn(message)", |args| {
        let message = args.get::<Value>("message")?.text()?;
        warn(args, message.to_string());
        Ok(NOTHING)
    }),
    row(
        "[] = progress(name?, iteration?, measure?, value?)",
        progress,
    ),
];

/// Marks the user's own call, since the library's line would tell them nothing.
fn warn(args: &mut Args, message: String) {
    let sources = &args.interpreter.program.sources;
    let is_outside =
        |span: &Span| *span == Span::NOWHERE || !sources.of(*span).name.starts_with("<library>");
    let call = args
        .interpreter
        .calls
        .iter()
        .copied()
        .chain([args.span])
        .rfind(is_outside);
    args.interpreter.warn(message, call.unwrap_or(args.span));
}

/// Computes `summary`, and gives the refusal if a site makes one.
fn refusal(summary: &Matrix) -> Result<Option<coordinator::Error>> {
    match summary.session().compute([summary]) {
        Err(error) if error.kind() == coordinator::ErrorKind::Refused => Ok(Some(error)),
        outcome => Ok(outcome.map(|()| None)?),
    }
}

fn cox_sums(args: &mut Args) -> Result<Value> {
    let ties = args.choice(
        "ties",
        &[("efron", Ties::Efron), ("breslow", Ties::Breslow)],
    )?;
    let (time, event, beta) = (
        args.matrix("time")?,
        args.matrix("event")?,
        args.matrix("beta")?,
    );
    let options = CoxOptions {
        weights: args.optional("weights")?,
        strata: args.optional("strata")?,
        residuals: args.or("residuals", false)?,
    };
    let CoxSums {
        likelihood,
        score,
        information,
    } = args
        .matrix("X")?
        .cox_sums_with(&time, &event, &beta, ties, &options)?;
    several([args.scalar(likelihood)?, score.into(), information.into()])
}

/// The `share` of `epsilon`.
fn cost(args: &mut Args) -> Result<Rho> {
    Rho::of_share(args.get("epsilon")?, args.or("share", 1.0)?).map_err(Error::invalid)
}

fn noisy_sum(args: &mut Args) -> Result<Value> {
    // In `noisySum(X, 2, 0.5)`, each number has landed one place early.
    if args.peek("Y").is_some_and(Value::is_scalar) {
        let free = (2..args.values.len()).find(|&at| args.values[at].is_none());
        free.inspect(|&free| args.values[1..=free].rotate_right(1));
    }
    let (x, y) = (args.matrix("X")?, args.optional::<Matrix>("Y")?);
    Ok(x.noisy_sum(y.as_ref(), args.get("bound")?, cost(args)?)?
        .into())
}

/// Rows with NaN for a column that the noise hides, and the part of the share that was spent.
fn noisy_scale(args: &mut Args) -> Result<Value> {
    let budget = cost(args)?;
    let (scales, spent) = args.matrix("X")?.noisy_scales(budget)?;
    let row = |figure: fn(&Scale) -> f64| {
        let cells = Vec::from_iter(
            scales
                .iter()
                .map(|scale| scale.as_ref().map_or(f64::NAN, figure)),
        );
        computed(
            args,
            args.session()
                .matrix(Dense::new(Shape::new(1, cells.len()), cells)),
        )
    };
    several([
        row(|scale| scale.centre),
        row(|scale| scale.spread),
        (spent.value() / budget.value()).into(),
    ])
}

/// A matrix whose cells a plan must not rely on.
fn computed(args: &Args, matrix: Matrix) -> Value {
    if args.is_planned() {
        matrix.forgotten()
    } else {
        matrix
    }
    .into()
}

fn approximate_quantiles(args: &mut Args) -> Result<Value> {
    let (x, wanted) = (args.matrix("X")?, args.operand("p")?);
    let probabilities = args
        .collect(&wanted)?
        .map_or_else(|| vec![0.5; wanted.shape().cells()], |p| p.to_vec());
    Ok(computed(args, x.approximate_quantiles(&probabilities)?))
}

/// A row for each column: count, missing, mean, standard deviation and quartiles.
fn column_summary(args: &mut Args) -> Result<Value> {
    let matrix = if let Some(Value::Frame(_)) = args.peek("X") {
        None
    } else {
        Some(args.matrix("X")?)
    };
    let mut frame = matrix
        .as_ref()
        .map_or_else(|| args.get("X"), |matrix| Ok(matrix.to_frame()?))?;
    if let Some(names) = args.optional("names")? {
        frame = frame.with_names(names)?;
    }
    // A matrix is described as it is, so that it stays on its device. The frame then only names its
    // columns.
    let description = matrix.map_or_else(
        || Description::of(&frame),
        |matrix| Description::of_cells(&frame, &matrix),
    )?;
    if args.or("verbose", false)? {
        write!(args.interpreter.output, "{description}")?;
    }
    description
        .withheld()
        .for_each(|message| warn(args, format!("columnSummary: {message}")));
    let cells: Vec<f64> = description
        .columns
        .iter()
        .flat_map(|column| column.figures())
        .collect();
    let summary = args
        .session()
        .matrix(Dense::new(Shape::new(description.columns.len(), 7), cells));
    several([computed(args, summary), description.approximate.into()])
}

/// Without arguments, it says that the fit has ended.
fn progress(args: &mut Args) -> Result<Value> {
    if !args.is_planned() {
        let line = match args.optional::<String>("name")? {
            Some(name) => {
                let (iteration, measure) = (
                    args.get::<i64>("iteration")?,
                    args.get::<String>("measure")?,
                );
                format!(
                    "{name}: iteration {iteration}, {measure} {}",
                    significant(args.get("value")?, 8)
                )
            }
            None => String::new(),
        };
        (args.interpreter.progress)(&line);
    }
    Ok(NOTHING)
}
