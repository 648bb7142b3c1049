//! Cells on their way between NumPy and Rust. `fedmat/_tables.py` is the other half.

use std::ptr::NonNull;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use fedmat::io::{Problem, Table, from_arrow, normalize};
use fedmat::matrix::{Block, Column, Columns, Dense, Labels, Pool, Pooled, Sparse, Text};
use fedmat::{ErrorKind, Shape};
use pyo3::IntoPyObjectExt;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyList, PyMemoryView, PyTuple};

use crate::failure::Failure;

/// The memory of a NumPy array.
struct Lent {
    cells: NonNull<[f64]>,
    /// Holds the array in place. Unlike a `PyBuffer`, it can be dropped on a worker's thread
    /// without the lock.
    _view: Py<PyMemoryView>,
}

// SAFETY: the cells are only read, and they belong to no thread.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl AsRef<[f64]> for Lent {
    fn as_ref(&self) -> &[f64] {
        // SAFETY: the view keeps the memory alive, and the package passes a copy of its own unless
        // the caller has promised not to write to the array.
        unsafe { self.cells.as_ref() }
    }
}

/// A row-major float64 array of two dimensions, without a copy.
pub fn lend(array: &Bound<PyAny>) -> PyResult<Dense> {
    let (rows, cols) = array.getattr("shape")?.extract()?;
    let shape = Shape::new(rows, cols);
    if shape.cells() == 0 {
        return Ok(Dense::new(shape, Vec::new()));
    }
    let view = PyMemoryView::from(array)?;
    let cells = PyBuffer::get(&view)?
        .as_slice_ptr()
        .ok_or_else(|| Failure::argument("the array is not row-major"))?;
    Ok(Dense::lent(
        shape,
        Lent {
            cells,
            _view: view.unbind(),
        },
    ))
}

/// An array of numbers, or a pair of codes and labels. Labels are tidied as those in files are.
fn column(object: &Bound<PyAny>) -> PyResult<Column> {
    if !object.is_instance_of::<PyTuple>() {
        return lend(object).map(Column::Numbers);
    }
    let (codes, given): (Bound<PyAny>, Vec<String>) = object.extract()?;
    let mut labels = Labels::default();
    let tidied: Vec<u32> = given
        .iter()
        .map(|label| labels.code(&normalize(label)))
        .collect();
    let codes = PyBuffer::<u32>::get(&codes)?.to_vec(object.py())?;
    let codes = codes
        .into_iter()
        .map(|code| tidied.get(code as usize).copied().unwrap_or(Text::MISSING));
    let codes = Pooled::collect(&Pool::default(), codes)
        .map_err(|cause| Failure::new(ErrorKind::Limit, cause))?;
    Ok(Column::Text(Text::new(codes, labels.into_vec())))
}

/// The table in the capsule of an Arrow stream. Unless it `may_copy`, it shares all its memory.
fn arrow(capsule: &Bound<PyCapsule>, may_copy: bool) -> PyResult<Table> {
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: Arrow's Python protocol puts a stream in a capsule of this name, and lets its consumer move it out.
    let batches = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) }
        .map_err(Failure::argument)?;
    let pool = if may_copy {
        Pool::default()
    } else {
        Pool::with_limit(0)
    };
    // The producer may have threads of its own that need the interpreter.
    let mut table =
        capsule
            .py()
            .detach(|| from_arrow(batches, &pool))
            .map_err(|cause| match cause.problem() {
                Problem::Memory(_) => Failure::argument(
                    "with `copy=False`, an Arrow table must be one batch of float64 with no nulls",
                ),
                _ => Failure::argument(cause),
            })?;
    // Arrow's memory can be a NumPy array's, which its owner may change.
    if may_copy {
        let frame = table
            .block
            .to_columns(&pool)
            .and_then(|frame| frame.take(0..frame.shape().rows, &pool));
        table.block = frame
            .map_err(|cause| Failure::new(ErrorKind::Limit, cause))?
            .into();
    }
    Ok(table)
}

/// The number of columns and the three arrays of a matrix in compressed sparse rows.
fn sparse(parts: &Bound<PyAny>) -> PyResult<Sparse> {
    fn copy<T: Element + bytemuck::Pod>(array: &Bound<PyAny>) -> PyResult<Pooled<T>> {
        let cells = PyBuffer::<T>::get(array)?.to_vec(array.py())?;
        Ok(Pooled::collect(&Pool::default(), cells.into_iter())
            .map_err(|cause| Failure::new(ErrorKind::Limit, cause))?)
    }
    let (cols, starts, columns, values): (usize, Bound<PyAny>, Bound<PyAny>, Bound<PyAny>) =
        parts.extract()?;
    Ok(
        Sparse::new(cols, copy(&starts)?, copy(&columns)?, copy(&values)?)
            .map_err(Failure::argument)?,
    )
}

/// A `Table` of `_tables.py`: an array, a list of columns or a sparse matrix, and the columns' names
/// if they have any. Or an Arrow stream, and whether it may be copied.
pub struct Given(pub Table);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if let Ok((capsule, may_copy)) = object.extract::<(Bound<PyCapsule>, bool)>() {
            return arrow(&capsule, may_copy).map(Self);
        }
        let (cells, names): (Bound<PyAny>, Option<Vec<String>>) = object.extract()?;
        let block = match cells.cast::<PyList>() {
            Ok(list) => {
                let columns = list
                    .iter()
                    .map(|item| column(&item))
                    .collect::<PyResult<Vec<_>>>()?;
                Columns::new(columns.first().map_or(0, Column::rows), columns)
                    .map_err(Failure::argument)?
                    .into()
            }
            Err(_) if cells.is_instance_of::<PyTuple>() => sparse(&cells)?.into(),
            Err(_) => Block::from(lend(&cells)?),
        };
        Ok(Self(Table {
            block,
            names: names.map(|names| names.iter().map(|name| normalize(name)).collect()),
        }))
    }
}

fn array<'py, T: Element>(
    py: Python<'py>,
    shape: Shape,
    dtype: &str,
    cells: &[T],
) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = EMPTY
        .import(py, "numpy", "empty")?
        .call1(((shape.rows, shape.cols), dtype))?;
    if !cells.is_empty() {
        PyBuffer::get(&array)?.copy_from_slice(py, cells)?;
    }
    Ok(array)
}

/// A copy as a NumPy array of two dimensions.
pub fn to_numpy<'py>(py: Python<'py>, dense: &Dense) -> PyResult<Bound<'py, PyAny>> {
    match dense.view().as_slice() {
        Some(cells) => array(py, dense.shape(), "float64", cells),
        None => array(py, dense.shape(), "float64", &dense.to_vec()),
    }
}

/// A copy of each column, in the form that [`Given`] reads.
pub fn to_columns<'py>(py: Python<'py>, frame: &Columns) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let convert = |column: &Column| match column {
        Column::Numbers(numbers) => to_numpy(py, numbers),
        Column::Text(text) => {
            let codes = array(py, Shape::new(column.rows(), 1), "uint32", text.codes())?;
            (codes, text.labels()).into_bound_py_any(py)
        }
    };
    frame.columns().iter().map(convert).collect()
}
