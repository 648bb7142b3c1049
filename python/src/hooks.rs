//! A host's Python functions, called from a worker's threads.

use fedmat::engine::CustomOp;
use fedmat::matrix::Dense;
use fedmat::ops::Signature;
use fedmat::worker::{DataSource, Dataset, SourceError, WorkerBuilder};
use pyo3::prelude::*;

use crate::settings::{Plain, plain};
use crate::table::{Given, lend, to_numpy};

/// The operations, the names of the sources with the function that loads any, and the audit hook.
pub type Hooks = (
    Vec<(Plain<Signature>, Py<PyAny>)>,
    (Vec<String>, Py<PyAny>),
    Option<Py<PyAny>>,
);

/// An exception's text can quote a cell, so it goes to Python's own hook for such exceptions. The
/// error has only its class.
fn call<T>(
    function: &Py<PyAny>,
    work: impl FnOnce(&Bound<PyAny>) -> PyResult<T>,
) -> Result<T, String> {
    let attached = Python::try_attach(|py| {
        work(function.bind(py)).map_err(|error| {
            let class = error.get_type(py).name().map(|name| name.to_string());
            error.write_unraisable(py, Some(function.bind(py)));
            format!("it raised {}", class.unwrap_or_default())
        })
    });
    attached.unwrap_or_else(|| Err("Python is exiting".to_owned()))
}

struct Sources(Vec<String>, Py<PyAny>);

impl DataSource for Sources {
    fn names(&self) -> Vec<String> {
        self.0.clone()
    }

    fn load(&self, name: &str) -> Result<Dataset, SourceError> {
        Ok(
            call(&self.1, |load| load.call1((name,))?.extract::<Given>())?
                .0
                .into(),
        )
    }
}

fn operation(signature: Signature, function: Py<PyAny>) -> CustomOp {
    CustomOp::new(signature, move |inputs, mut result| {
        let cells = call(&function, |function| {
            let inputs = inputs
                .iter()
                .map(|&input| to_numpy(function.py(), &Dense::from(input)));
            lend(&function.call1((inputs.collect::<PyResult<Vec<_>>>()?, result.dim()))?)
        })?;
        result
            .iter_mut()
            .zip(cells.view().cells())
            .for_each(|(out, cell)| *out = cell);
        Ok(())
    })
}

pub fn attach(
    mut builder: WorkerBuilder,
    (operations, (names, load), on_audit): Hooks,
) -> WorkerBuilder {
    for (signature, function) in operations {
        builder = builder.operation(operation(signature.0, function));
    }
    if let Some(hear) = on_audit {
        builder = builder.on_audit(move |event| {
            call(&hear, |hear| {
                hear.call1((plain(hear.py(), event)?,)).map(drop)
            })
            .map_err(std::io::Error::other)
        });
    }
    builder.source(Sources(names, load))
}
