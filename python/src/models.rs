//! Model tables and summaries of columns, as dictionaries from which `fedmat/_models.py` builds
//! pandas frames.

use fedmat::coordinator::{Frame, Ties};
use fedmat::dml::Value;
use fedmat::models::{
    self, Bins, CrossTable, Description, Family, Histogram, Model, ModelTable, Report, Survival,
    TableOne,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Deserialize;

use crate::failure::Failure;
use crate::gate::{Handle, Held, warn};
use crate::script::Argument;
use crate::settings::{Parsed, Plain, plain};

/// The arguments of Python's `Report`. The warnings of `report` are raised.
fn rendered<'py>(py: Python<'py>, report: &impl Report) -> PyResult<Bound<'py, PyDict>> {
    report
        .warnings()
        .iter()
        .try_for_each(|warning| warn(py, warning))?;
    let (dict, grid) = (PyDict::new(py), report.grid());
    dict.set_item("figures", plain(py, report)?)?;
    dict.set_item("text", report.to_string())?;
    dict.set_item("csv", grid.to_csv())?;
    dict.set_item("markdown", grid.to_markdown())?;
    dict.set_item("svg", report.to_svg())?;
    dict.set_item("cells", [&[grid.headings][..], &grid.rows].concat())?;
    Ok(dict)
}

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
    dict.set_item("_report", rendered(py, &table)?)?;
    macro_rules! copy {
        ($($field:ident)*) => { $(dict.set_item(stringify!($field), table.$field)?;)* };
    }
    copy!(formula family link statistic level used dropped events deviance df null_deviance null_df);
    copy!(dispersion log_likelihood aic iterations converged covariance robust exponentiated epsilon left_out);
    Ok(dict)
}

/// The keywords of `Frame.fit`.
#[derive(Deserialize)]
pub struct Settings {
    link: Option<String>,
    weights: Option<String>,
    ties: String,
    level: f64,
    robust: bool,
    exponentiate: bool,
    partial: bool,
    epsilon: Option<f64>,
}

fn model(formula: &str, family: Family, settings: Settings) -> Result<Model, fedmat::dml::Error> {
    let model = Model::new(formula, family)?
        .ties(if settings.ties == "efron" {
            Ties::Efron
        } else {
            Ties::Breslow
        })
        .level(settings.level)
        .robust(settings.robust)
        .exponentiate(settings.exponentiate)
        .partial(settings.partial);
    let model = settings.link.into_iter().fold(model, Model::link);
    let model = settings.weights.into_iter().fold(model, Model::weights);
    Ok(settings.epsilon.into_iter().fold(model, Model::epsilon))
}

#[pyfunction]
pub fn fit(
    py: Python,
    frame: Held<Frame>,
    formula: String,
    family: Parsed<Family>,
    settings: Plain<Settings>,
) -> PyResult<Bound<PyDict>> {
    let fit = |_: &_| {
        model(&formula, family.0, settings.0)?.fit_with_progress(&frame, fedmat::cli::spinner())
    };
    to_dict(py, frame.gate.run(py, fit)?)
}

#[pyfunction]
pub fn fit_by_site(
    py: Python,
    frame: Held<Frame>,
    formula: String,
    family: Parsed<Family>,
    settings: Plain<Settings>,
) -> PyResult<Bound<PyDict>> {
    rendered(
        py,
        &frame.gate.run(py, |_| {
            model(&formula, family.0, settings.0)?.fit_by_site(&frame)
        })?,
    )
}

#[pyfunction]
pub fn derive(py: Python, frame: Held<Frame>, assignment: String) -> PyResult<Handle> {
    frame.gate.keep(
        frame
            .gate
            .run(py, |_| models::derive(&frame, &assignment))?,
    )
}

#[pyfunction]
pub fn subset(
    py: Python,
    frame: Held<Frame>,
    condition: String,
    for_noise: bool,
) -> PyResult<Handle> {
    let subset = if for_noise {
        models::subset_for_noise
    } else {
        models::subset
    };
    frame
        .gate
        .keep(frame.gate.run(py, |_| subset(&frame, &condition))?)
}

#[pyfunction]
pub fn table_one(
    py: Python,
    frame: Held<Frame>,
    by: String,
    columns: Vec<String>,
) -> PyResult<Bound<PyDict>> {
    rendered(
        py,
        &frame
            .gate
            .run(py, |_| TableOne::of(&frame, &by, &columns))?,
    )
}

#[pyfunction]
pub fn cross_table(
    py: Python,
    frame: Held<Frame>,
    row: String,
    column: Option<String>,
    epsilon: Option<f64>,
) -> PyResult<Bound<PyDict>> {
    let table = |_: &_| match epsilon {
        Some(epsilon) => CrossTable::noisy(&frame, &row, column.as_deref(), epsilon),
        None => CrossTable::of(&frame, &row, column.as_deref()),
    };
    rendered(py, &frame.gate.run(py, table)?)
}

#[derive(FromPyObject)]
pub enum Edges {
    Count(usize),
    At(Vec<f64>),
}

#[pyfunction]
pub fn histogram(
    py: Python,
    frame: Held<Frame>,
    column: String,
    bins: Option<Edges>,
    epsilon: Option<f64>,
) -> PyResult<Bound<PyDict>> {
    let bins = match bins {
        Some(Edges::Count(count)) => Bins::About(count),
        Some(Edges::At(edges)) => Bins::Edges(edges),
        None => Bins::default(),
    };
    let histogram = |_: &_| match epsilon {
        Some(epsilon) => Histogram::noisy(&frame, &column, &bins, epsilon),
        None => Histogram::of(&frame, &column, &bins),
    };
    rendered(py, &frame.gate.run(py, histogram)?)
}

#[pyfunction]
pub fn survival(
    py: Python,
    frame: Held<Frame>,
    formula: String,
    level: f64,
) -> PyResult<Bound<PyDict>> {
    rendered(
        py,
        &frame
            .gate
            .run(py, |_| Survival::of(&frame, &formula, level))?,
    )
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
pub fn describe(
    py: Python,
    frame: Held<Frame>,
    epsilon: Option<f64>,
) -> PyResult<(Vec<[f64; 7]>, bool)> {
    let description = frame.run(py, |frame| {
        epsilon.map_or_else(
            || Description::of(frame),
            |epsilon| Description::noisy(frame, epsilon),
        )
    })?;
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
