//! The methods of [`Frame`], one function each.

use std::path::PathBuf;

use fedmat::coordinator::{Frame, TransformSpec};
use fedmat::matrix::Block;
use fedmat::{Axis, Matrix};
use pyo3::prelude::*;

use crate::gate::{Gate, Handle, Held};
use crate::settings::{Cells, FileOptions, Parsed, rect};
use crate::table::{Given, to_columns};

#[pyfunction]
pub fn local_frame(py: Python, gate: &Gate, table: Given) -> PyResult<Handle> {
    gate.make(py, |session| session.frame(table.0))
}

#[pyfunction]
pub fn federated_frame(
    py: Python,
    gate: &Gate,
    addresses: Vec<String>,
    ranges: Option<Vec<Cells>>,
    options: FileOptions,
) -> PyResult<Handle> {
    let ranges = ranges.map(|ranges| Vec::from_iter(ranges.into_iter().map(rect)));
    gate.make(py, |session| {
        session.federated_frame_with(&addresses, ranges.as_deref(), &options.0)
    })
}

#[pyfunction]
pub fn read_frame(
    py: Python,
    gate: &Gate,
    path: PathBuf,
    options: FileOptions,
) -> PyResult<Handle> {
    gate.make(py, |session| session.read_frame(path, &options.0))
}

#[pyfunction]
pub fn write_frame(
    py: Python,
    frame: Held<Frame>,
    path: PathBuf,
    options: FileOptions,
) -> PyResult<()> {
    let options = options.for_writing()?;
    frame.run(py, |frame| frame.write(path, &options))
}

/// Each column's name and kind.
#[pyfunction]
pub fn frame_columns(frame: Held<Frame>) -> PyResult<Vec<(String, String)>> {
    Ok(frame
        .names()
        .iter()
        .cloned()
        .zip(frame.kinds().iter().map(ToString::to_string))
        .collect())
}

#[pyfunction]
pub fn to_frame(py: Python, x: Held<Matrix>, names: Option<Vec<String>>) -> PyResult<Handle> {
    x.make(py, |x| {
        names
            .into_iter()
            .try_fold(x.to_frame()?, |frame, names| frame.with_names(names))
    })
}

#[pyfunction]
pub fn frame_cells(frame: Held<Frame>) -> PyResult<Handle> {
    frame.gate.keep(frame.cells().clone())
}

#[pyfunction]
pub fn collect_frame(py: Python, frame: Held<Frame>) -> PyResult<Vec<Bound<PyAny>>> {
    let Block::Frame(columns) = frame.run(py, Frame::collect)?.block else {
        unreachable!("a frame gives columns")
    };
    to_columns(py, &columns)
}

#[pyfunction]
pub fn select(py: Python, frame: Held<Frame>, names: Vec<String>) -> PyResult<Handle> {
    frame.make(py, |frame| frame.columns(&names))
}

#[pyfunction]
pub fn slice_frame(py: Python, frame: Held<Frame>, start: usize, end: usize) -> PyResult<Handle> {
    frame.make(py, |frame| {
        frame.slice(frame.shape().rect().with_span(Axis::Rows, start..end))
    })
}

#[pyfunction]
pub fn filter_frame(py: Python, frame: Held<Frame>, keep: Held<Matrix>) -> PyResult<Handle> {
    frame.make(py, |frame| frame.filter(&keep))
}

#[pyfunction]
pub fn complete(py: Python, frame: Held<Frame>, names: Vec<String>) -> PyResult<Handle> {
    frame.make(py, |frame| {
        frame.complete(
            &names
                .iter()
                .map(|name| frame.position(name))
                .collect::<Result<Vec<_>, _>>()?,
        )
    })
}

#[pyfunction]
pub fn missing(py: Python, frame: Held<Frame>) -> PyResult<Handle> {
    frame.make(py, Frame::missing)
}

#[pyfunction]
pub fn equals(py: Python, frame: Held<Frame>, label: String) -> PyResult<Handle> {
    frame.make(py, |frame| frame.equals(&label))
}

#[pyfunction]
pub fn levels(py: Python, frame: Held<Frame>) -> PyResult<Vec<Vec<String>>> {
    frame.run(py, |frame| {
        frame.levels(&Vec::from_iter(0..frame.shape().cols))
    })
}

#[pyfunction]
pub fn to_matrix(py: Python, frame: Held<Frame>) -> PyResult<Handle> {
    frame.make(py, Frame::to_matrix)
}

#[pyfunction]
pub fn transform_encode(
    py: Python,
    frame: Held<Frame>,
    spec: Parsed<TransformSpec>,
) -> PyResult<(Handle, Handle)> {
    let (encoded, meta) = frame.run(py, |frame| frame.transform_encode(&spec.0))?;
    Ok((frame.gate.keep(encoded)?, frame.gate.keep(meta)?))
}

#[pyfunction]
pub fn transform_apply(
    py: Python,
    frame: Held<Frame>,
    spec: Parsed<TransformSpec>,
    meta: Held<Frame>,
) -> PyResult<Handle> {
    frame.make(py, |frame| frame.transform_apply(&spec.0, &meta))
}

#[pyfunction]
pub fn with_column(
    py: Python,
    frame: Held<Frame>,
    name: String,
    values: Held<Frame>,
) -> PyResult<Handle> {
    frame.make(py, |frame| frame.with_column(&name, &values))
}

#[pyfunction]
pub fn with_levels(
    py: Python,
    frame: Held<Frame>,
    name: String,
    levels: Vec<String>,
) -> PyResult<Handle> {
    frame.make(py, |frame| {
        Ok(frame.with_levels(frame.position(&name)?, &levels))
    })
}

#[pyfunction]
pub fn constant_column(py: Python, frame: Held<Frame>, value: f64) -> PyResult<Handle> {
    frame.make(py, |frame| frame.constant_column(value))
}
