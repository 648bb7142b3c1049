//! Model tables and summaries of columns, as dictionaries from which `fedmat/_models.py` builds
//! pandas frames.

use fedmat::coordinator::{Frame, Ties};
use fedmat::dml::Value;
use fedmat::models::{Description, Family, Model, ModelTable};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::failure::Failure;
use crate::gate::{Held, warn};
use crate::script::Argument;
use crate::settings::Parsed;

/// Field by field, since JSON would lose the difference between NaN and infinity.
fn to_dict(py: Python, table: ModelTable) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    let rows = table.coefficients.iter().map(|row| {
        (
            &row.term,
            [
                row.estimate,
                row.std_error,
                row.statistic,
                row.p_value,
                row.lower,
                row.upper,
            ],
        )
    });
    dict.set_item("coefficients", Vec::from_iter(rows))?;
    dict.set_item("_text", table.to_string())?;
    macro_rules! copy {
        ($($field:ident)*) => { $(dict.set_item(stringify!($field), table.$field)?;)* };
    }
    copy!(formula family link statistic level used dropped events deviance df null_deviance null_df);
    copy!(dispersion log_likelihood aic iterations converged);
    Ok(dict)
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn fit(
    py: Python,
    frame: Held<Frame>,
    formula: String,
    family: Parsed<Family>,
    link: Option<String>,
    weights: Option<String>,
    is_efron: bool,
    level: f64,
) -> PyResult<Bound<PyDict>> {
    let table = frame.gate.run(py, |_| {
        let model = Model::new(&formula, family.0)?.ties(if is_efron {
            Ties::Efron
        } else {
            Ties::Breslow
        });
        let model = weights
            .into_iter()
            .fold(link.into_iter().fold(model, Model::link), Model::weights);
        model
            .level(level)
            .fit_with_progress(&frame, fedmat::cli::spinner())
    })?;
    table
        .warnings
        .iter()
        .try_for_each(|warning| warn(py, warning))?;
    to_dict(py, table)
}

/// From the two results of `glmTable` or `coxTable`.
#[pyfunction]
pub fn model_table(
    py: Python,
    table: Held<fedmat::Matrix>,
    fit: Argument,
) -> PyResult<Bound<PyDict>> {
    let Value::List(fit) = fit.0 else {
        return Err(Failure::argument("a fit is a list").into());
    };
    to_dict(
        py,
        table
            .gate
            .run(py, |_| ModelTable::from_results(&table, &fit))?,
    )
}

/// Each column's figures, and whether the quartiles are approximate.
#[pyfunction]
pub fn describe(py: Python, frame: Held<Frame>) -> PyResult<(Vec<[f64; 7]>, bool)> {
    let description = frame.run(py, Description::of)?;
    description
        .withheld()
        .try_for_each(|message| warn(py, &message))?;
    Ok((
        description
            .columns
            .iter()
            .map(|column| column.figures())
            .collect(),
        description.approximate,
    ))
}
