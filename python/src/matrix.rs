//! The methods of [`Matrix`], one function each. Members of families go by their names in DML.

use std::path::PathBuf;

use fedmat::coordinator::{Aggregate, Operand, Triangle};
use fedmat::ops::ArgRule;
use fedmat::{Axis, Binary, Matrix, Over, Reduction, Scan, Session, Shape, Unary, Window};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::failure::Failure;
use crate::gate::{Gate, Handle, Held};
use crate::settings::{Cells, FileOptions, axis, cells, rect};
use crate::table::{Given, to_numpy};

/// A matrix or a number.
pub enum Term {
    Matrix(Matrix),
    Number(f64),
}

impl FromPyObject<'_, '_> for Term {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        match object.is_instance_of::<Handle>() {
            true => Ok(Self::Matrix(object.extract::<Held<_>>()?.value)),
            false => object.extract().map(Self::Number),
        }
    }
}

impl Operand for Term {
    fn into_matrix(self, session: &Session) -> Matrix {
        match self {
            Self::Matrix(matrix) => matrix,
            Self::Number(number) => session.scalar(number),
        }
    }
}

fn member<T: Copy>(family: &[T], name_of: fn(T) -> &'static str, name: &str) -> Result<T, Failure> {
    let found = family
        .iter()
        .copied()
        .find(|&member| name_of(member) == name);
    found.ok_or_else(|| Failure::argument(format!("there is no operation `{name}`")))
}

fn over(number: Option<usize>) -> Over {
    number.map_or(Over::All, |number| axis(number).into())
}

pub fn values<T>(held: Vec<Held<T>>) -> Vec<T> {
    held.into_iter().map(|held| held.value).collect()
}

#[pyfunction]
pub fn local(py: Python, gate: &Gate, table: Given) -> PyResult<Handle> {
    gate.make(py, |session| Ok(session.block(table.0.block)))
}

#[pyfunction]
pub fn federated(
    py: Python,
    gate: &Gate,
    addresses: Vec<String>,
    ranges: Option<Vec<Cells>>,
    options: FileOptions,
) -> PyResult<Handle> {
    let ranges = ranges.map(|ranges| Vec::from_iter(ranges.into_iter().map(rect)));
    gate.make(py, |session| {
        session.federated_with(&addresses, ranges.as_deref(), &options.0)
    })
}

#[pyfunction]
pub fn read(py: Python, gate: &Gate, path: PathBuf, options: FileOptions) -> PyResult<Handle> {
    gate.make(py, |session| session.read(path, &options.0))
}

#[pyfunction]
pub fn write(py: Python, x: Held<Matrix>, path: PathBuf, options: FileOptions) -> PyResult<()> {
    let options = options.for_writing()?;
    x.run(py, |x| x.write(path, &options))
}

#[pyfunction]
pub fn save_at_sites(py: Python, x: Held<Matrix>, path: String) -> PyResult<Vec<(String, Cells)>> {
    let saved = x.run(py, |x| x.save_at_sites(&path, None))?;
    Ok(saved
        .into_iter()
        .map(|(address, rect)| (address, cells(rect)))
        .collect())
}

#[pyfunction]
pub fn shape(x: Held<Matrix>) -> (usize, usize) {
    (x.shape().rows, x.shape().cols)
}

#[pyfunction]
pub fn pieces(x: Held<Matrix>) -> Vec<(Option<String>, Cells)> {
    x.pieces()
        .into_iter()
        .map(|piece| (piece.site, cells(piece.rect)))
        .collect()
}

#[pyfunction]
pub fn collect(py: Python, x: Held<Matrix>) -> PyResult<Bound<PyAny>> {
    to_numpy(py, &x.run(py, Matrix::to_dense)?)
}

#[pyfunction]
pub fn scalar(py: Python, x: Held<Matrix>) -> PyResult<f64> {
    x.run(py, Matrix::to_scalar)
}

#[pyfunction]
pub fn transpose(x: Held<Matrix>) -> PyResult<Handle> {
    x.gate.keep(x.t())
}

#[pyfunction]
pub fn unary(py: Python, name: PyBackedStr, x: Held<Matrix>) -> PyResult<Handle> {
    let member = member(Unary::ALL, Unary::name, &name)?;
    x.make(py, |x| x.unary(member))
}

#[pyfunction]
pub fn binary(
    py: Python,
    gate: &Gate,
    name: PyBackedStr,
    left: Term,
    right: Term,
) -> PyResult<Handle> {
    let member = member(Binary::ALL, Binary::name, &name)?;
    gate.make(py, |session| {
        left.into_matrix(session).binary(member, right)
    })
}

#[pyfunction]
pub fn if_else(py: Python, test: Held<Matrix>, yes: Term, no: Term) -> PyResult<Handle> {
    test.make(py, |test| test.if_else(yes, no))
}

#[pyfunction]
pub fn reduce(
    py: Python,
    name: PyBackedStr,
    x: Held<Matrix>,
    along: Option<usize>,
) -> PyResult<Handle> {
    let member = member(Reduction::ALL, Reduction::name, &name)?;
    x.make(py, |x| x.reduce(member, over(along)))
}

#[pyfunction]
pub fn mean(py: Python, x: Held<Matrix>, along: Option<usize>) -> PyResult<Handle> {
    x.make(py, |x| x.mean(over(along)))
}

#[pyfunction]
pub fn variance(py: Python, x: Held<Matrix>, along: Option<usize>) -> PyResult<Handle> {
    x.make(py, |x| x.var(over(along)))
}

/// For each row, the position from 1 of its first largest or smallest cell, or of its first NaN.
#[pyfunction]
pub fn row_arg_extreme(py: Python, x: Held<Matrix>, largest: bool) -> PyResult<Handle> {
    x.make(py, |x| x.row_arg_extreme(largest, ArgRule::FirstOrNan))
}

#[pyfunction]
pub fn operation_names() -> Vec<&'static str> {
    fedmat::dml::operation_names()
}

/// The names of the functions of one cell.
#[pyfunction]
pub fn unary_names() -> Vec<&'static str> {
    Unary::ALL.iter().map(|member| member.name()).collect()
}

/// The values of each column at the ranks `ceil(p * count)`.
#[pyfunction]
pub fn quantiles(py: Python, x: Held<Matrix>, ps: Vec<f64>) -> PyResult<Handle> {
    x.make(py, |x| x.quantiles(&ps, None))
}

#[pyfunction]
pub fn scan(
    py: Python,
    name: PyBackedStr,
    x: Held<Matrix>,
    keys: Option<Held<Matrix>>,
) -> PyResult<Handle> {
    let member = member(Scan::ALL, Scan::name, &name)?;
    x.make(py, |x| {
        keys.as_deref()
            .map_or_else(|| x.scan(member), |keys| x.scan_by(member, keys))
    })
}

#[pyfunction]
pub fn rolling(py: Python, name: PyBackedStr, x: Held<Matrix>, window: usize) -> PyResult<Handle> {
    let member = member(Window::ALL, Window::name, &name)?;
    x.make(py, |x| x.rolling(window, member))
}

#[pyfunction]
pub fn lag(py: Python, x: Held<Matrix>, shift: i64) -> PyResult<Handle> {
    x.make(py, |x| x.lag(shift))
}

#[pyfunction]
pub fn roll(py: Python, x: Held<Matrix>, shift: i64) -> PyResult<Handle> {
    x.make(py, |x| x.roll(shift))
}

#[pyfunction]
pub fn unique_rows(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::unique_rows)
}

#[pyfunction]
pub fn count_edges(py: Python, x: Held<Matrix>, edges: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, |x| x.count_edges(&edges))
}

/// The total weight in each of `count` groups, which are numbered from 1.
#[pyfunction]
pub fn tabulate(py: Python, groups: Held<Matrix>, weights: Term, count: usize) -> PyResult<Handle> {
    groups.make(py, |groups| {
        groups.table(1.0, weights, Some(Shape::new(count, 1)))
    })
}

#[pyfunction]
pub fn aggregate(
    py: Python,
    name: PyBackedStr,
    x: Held<Matrix>,
    groups: Held<Matrix>,
    count: usize,
) -> PyResult<Handle> {
    let statistic = match &*name {
        "min" => Aggregate::Min,
        "max" => Aggregate::Max,
        _ => Aggregate::Sum,
    };
    x.make(py, |x| x.aggregate(&groups, statistic, None, Some(count)))
}

#[pyfunction]
pub fn sort_index(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, |x| x.sort_index(&[0], false))
}

/// The column 0, 1, 2 and so on, of at least one row.
#[pyfunction]
pub fn positions(py: Python, gate: &Gate, count: usize) -> PyResult<Handle> {
    gate.make(py, |session| session.seq(0.0, count as f64 - 1.0, 1.0))
}

#[pyfunction]
pub fn qr_factor(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::qr_factor)
}

#[pyfunction]
pub fn matmul(py: Python, left: Held<Matrix>, right: Held<Matrix>) -> PyResult<Handle> {
    left.make(py, |left| left.matmul(&right))
}

#[pyfunction]
pub fn slice(py: Python, x: Held<Matrix>, cells: Cells) -> PyResult<Handle> {
    x.make(py, |x| x.slice(rect(cells)))
}

#[pyfunction]
pub fn assign(py: Python, x: Held<Matrix>, cells: Cells, patch: Held<Matrix>) -> PyResult<Handle> {
    let cells = rect(cells);
    x.make(py, |x| {
        x.clone().assign(cells, patch.repeat(cells.shape())?)
    })
}

#[pyfunction]
pub fn take_rows(py: Python, x: Held<Matrix>, numbers: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, |x| x.take_rows(&numbers))
}

#[pyfunction]
pub fn filter_rows(py: Python, x: Held<Matrix>, keep: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, |x| x.remove_empty(Axis::Rows, Some(&keep)))
}

#[pyfunction]
pub fn reverse(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::rev)
}

#[pyfunction]
pub fn seq(py: Python, gate: &Gate, first: f64, last: f64, step: f64) -> PyResult<Handle> {
    gate.make(py, |session| session.seq(first, last, step))
}

#[pyfunction]
pub fn bind(
    py: Python,
    gate: &Gate,
    along: usize,
    matrices: Vec<Held<Matrix>>,
) -> PyResult<Handle> {
    gate.make(py, |_| Matrix::bind(axis(along), &values(matrices)))
}

#[pyfunction]
pub fn reshape(py: Python, x: Held<Matrix>, rows: usize, cols: usize) -> PyResult<Handle> {
    x.make(py, |x| x.reshape(Shape::new(rows, cols)))
}

#[pyfunction]
pub fn diag(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::diag)
}

#[pyfunction]
pub fn triangle(py: Python, x: Held<Matrix>, is_lower: bool) -> PyResult<Handle> {
    x.make(py, |x| {
        x.triangle(
            if is_lower {
                Triangle::Lower
            } else {
                Triangle::Upper
            },
            true,
        )
    })
}

#[pyfunction]
pub fn solve(py: Python, a: Held<Matrix>, b: Held<Matrix>) -> PyResult<Handle> {
    a.make(py, |a| a.solve(&b))
}

#[pyfunction]
pub fn inverse(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::inverse)
}

#[pyfunction]
pub fn cholesky(py: Python, x: Held<Matrix>) -> PyResult<Handle> {
    x.make(py, Matrix::cholesky)
}

#[pyfunction]
pub fn eigen(py: Python, x: Held<Matrix>) -> PyResult<(Handle, Handle)> {
    let (values, vectors) = x.run(py, Matrix::eigen)?;
    Ok((x.gate.keep(values)?, x.gate.keep(vectors)?))
}

#[pyfunction]
pub fn call_at_sites(
    py: Python,
    x: Held<Matrix>,
    name: String,
    others: Vec<Held<Matrix>>,
) -> PyResult<Handle> {
    x.make(py, |x| x.call(&name, &values(others)))
}

#[pyfunction]
pub fn noisy_sum(
    py: Python,
    x: Held<Matrix>,
    y: Option<Held<Matrix>>,
    bound: f64,
    epsilon: f64,
    share: f64,
) -> PyResult<Handle> {
    let cost = fedmat::policy::Rho::of_share(epsilon, share).map_err(Failure::argument)?;
    x.make(py, |x| x.noisy_sum(y.as_deref(), bound, cost))
}
