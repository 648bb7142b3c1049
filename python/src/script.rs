//! DML scripts and functions.
//!
//! A value crosses as a scalar, as a tuple of `"matrix"` or `"frame"` and a handle, or as a list of
//! pairs of a name and a value.

use std::io::{self, Write};
use std::path::PathBuf;

use fedmat::dml::{self, List, Loader, Run, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyList, PyString, PyTuple};

use crate::failure::Failure;
use crate::gate::{Gate, Held, warn};

pub struct Argument(pub Value);

impl FromPyObject<'_, '_> for Argument {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(if object.is_instance_of::<PyBool>() {
            Value::Bool(object.extract()?)
        } else if object.is_instance_of::<PyInt>() {
            Value::Int(object.extract()?)
        } else if object.is_instance_of::<PyString>() {
            object.extract::<String>()?.into()
        } else if object.is_instance_of::<PyList>() {
            let items: Vec<(Option<String>, Self)> = object.extract()?;
            let items = items
                .into_iter()
                .map(|(name, item)| (name.map(Into::into), item.0));
            List::new(items).map_err(Failure::from)?.into()
        } else if object.is_instance_of::<PyTuple>() {
            match object.extract::<(String, Bound<PyAny>)>()? {
                (kind, handle) if kind == "frame" => {
                    Value::Frame(handle.extract::<Held<_>>()?.value)
                }
                (_, handle) => Value::Matrix(handle.extract::<Held<_>>()?.value),
            }
        } else {
            Value::Double(object.extract()?)
        }))
    }
}

fn to_python(py: Python, gate: &Gate, value: &Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Bool(flag) => flag.into_py_any(py),
        Value::Int(whole) => whole.into_py_any(py),
        Value::Double(number) => number.into_py_any(py),
        Value::Str(text) => text.into_py_any(py),
        Value::Matrix(matrix) => ("matrix", gate.keep(matrix.clone())?).into_py_any(py),
        Value::Frame(frame) => ("frame", gate.keep(frame.clone())?).into_py_any(py),
        Value::List(list) => {
            let items = list
                .items()
                .iter()
                .map(|(name, item)| Ok((name.as_deref(), to_python(py, gate, item)?)));
            items.collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
        other => Err(Failure::argument(format!("{other:?} has no form in Python")).into()),
    }
}

/// `sys.stdout`, so that notebooks and redirections get what a script prints.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let print = |py: Python| {
            let stdout = py.import("sys")?.getattr("stdout")?;
            stdout
                .call_method1("write", (String::from_utf8_lossy(bytes),))
                .map(|_| bytes.len())
        };
        Python::try_attach(print)
            .ok_or(io::ErrorKind::BrokenPipe)?
            .map_err(Into::into)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A script's file or else its text, the folder of extra functions, its `$` arguments and its input
/// variables.
type Job = (
    Option<PathBuf>,
    String,
    Option<PathBuf>,
    Vec<(String, Argument)>,
    Vec<(String, Argument)>,
);

fn interpret<T: Send>(
    py: Python,
    gate: &Gate,
    (path, text, builtins, arguments, inputs): Job,
    finish: impl FnOnce(Run) -> Result<T, dml::Error> + Send,
) -> PyResult<T> {
    let (mut warnings, is_call) = (Vec::new(), path.is_none() && text.is_empty());
    let result = gate.run(py, |session| {
        let loader = builtins
            .into_iter()
            .fold(Loader::default(), Loader::builtins);
        let script =
            path.map_or_else(|| loader.parse("<script>", text), |path| loader.open(path))?;
        let mut stdout = Stdout;
        let run = script
            .on(session)
            .print_to(&mut stdout)
            .on_progress(fedmat::cli::spinner());
        // The caller of a library function has no use for the library's own lines.
        let run = run.on_warning(|warning| {
            warnings.push(if is_call {
                warning.message()
            } else {
                warning.to_string()
            })
        });
        let run = arguments
            .into_iter()
            .fold(run, |run, (name, value)| run.argument(name, value.0));
        finish(
            inputs
                .into_iter()
                .fold(run, |run, (name, value)| run.input(name, value.0)),
        )
    });
    let warned = warnings
        .into_iter()
        .try_for_each(|text| warn(py, text.trim_start_matches("warning: ")));
    result.and_then(|value| warned.map(|()| value))
}

#[pyfunction]
pub fn run_script(
    py: Python,
    gate: &Gate,
    job: Job,
    outputs: Vec<String>,
) -> PyResult<Vec<Py<PyAny>>> {
    let values = interpret(py, gate, job, |run| {
        run.run(&Vec::from_iter(outputs.iter().map(String::as_str)))
    })?;
    values
        .iter()
        .map(|value| to_python(py, gate, value))
        .collect()
}

#[pyfunction]
pub fn call_function(
    py: Python,
    gate: &Gate,
    job: Job,
    name: String,
    positional: Vec<Argument>,
    named: Vec<(String, Argument)>,
) -> PyResult<Vec<(String, Py<PyAny>)>> {
    let positional = positional.into_iter().map(|value| value.0).collect();
    let named = named
        .into_iter()
        .map(|(name, value)| (name, value.0))
        .collect();
    let results = interpret(py, gate, job, |run| run.call(&name, positional, named))?;
    results
        .into_iter()
        .map(|(name, value)| Ok((name, to_python(py, gate, &value)?)))
        .collect()
}

/// The plan as text and for Graphviz, the lines that a site will refuse, and those that collect
/// records.
#[pyfunction]
pub fn explain_script(
    py: Python,
    gate: &Gate,
    job: Job,
) -> PyResult<(String, String, Vec<usize>, Vec<usize>)> {
    let plan = interpret(py, gate, job, |run| run.explain())?;
    let line = |step: &dml::Step| step.called_from.unwrap_or(step.line);
    Ok((
        plan.to_string(),
        plan.to_dot(),
        plan.refused().map(line).collect(),
        plan.collecting().map(line).collect(),
    ))
}
