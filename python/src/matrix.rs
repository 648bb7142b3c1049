//! The methods of [`Matrix`], one function each. Members of families go by their names in DML.

use std::path::PathBuf;

use fedmat::coordinator::{Operand, Triangle};
use fedmat::{Axis, Binary, Matrix, Over, Reduction, Scan, Session, Shape, Unary};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyCapsule;

use crate::capsule::Capsule;
use crate::failure::Failure;
use crate::gate::{Gate, Handle, Held};
use crate::settings::{Cells, FileOptions, axis, cells, rect};
use crate::table::{Given, to_numpy};

/// A matrix or a number.
enum Term {
    Matrix(Matrix),
    Number(f64),
}

impl FromPyObject<'_, '_> for Term {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        match object.is_instance_of::<PyCapsule>() {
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
    let found = family.iter().copied().find(|&member| name_of(member) == name);
    found.ok_or_else(|| Failure::argument(format!("there is no operation `{name}`")))
}

fn over(number: Option<usize>) -> Over {
    number.map_or(Over::All, |number| axis(number).into())
}

pub fn values<T>(held: Vec<Held<T>>) -> Vec<T> {
    held.into_iter().map(|held| held.value).collect()
}

exports! {
    fn local(py, gate: Capsule<Gate>, table: Given) -> PyResult<Handle> {
        gate.make(py, |session| Ok(session.block(table.0.block)))
    }

    fn federated(
        py, gate: Capsule<Gate>, addresses: Vec<String>, ranges: Option<Vec<Cells>>, options: FileOptions
    ) -> PyResult<Handle> {
        let ranges = ranges.map(|ranges| Vec::from_iter(ranges.into_iter().map(rect)));
        gate.make(py, |session| session.federated_with(&addresses, ranges.as_deref(), &options.0))
    }

    fn read(py, gate: Capsule<Gate>, path: PathBuf, options: FileOptions) -> PyResult<Handle> {
        gate.make(py, |session| session.read(path, &options.0))
    }

    fn write(py, x: Held<Matrix>, path: PathBuf, options: FileOptions) -> PyResult<()> {
        x.run(py, |x| x.write(path, &options.for_writing()))
    }

    fn save_at_sites(py, x: Held<Matrix>, path: String) -> PyResult<Vec<(String, Cells)>> {
        let saved = x.run(py, |x| x.save_at_sites(&path, None))?;
        Ok(saved.into_iter().map(|(address, rect)| (address, cells(rect))).collect())
    }

    fn shape(_py, x: Held<Matrix>) -> PyResult<(usize, usize)> {
        Ok((x.shape().rows, x.shape().cols))
    }

    fn pieces(_py, x: Held<Matrix>) -> PyResult<Vec<(Option<String>, Cells)>> {
        Ok(x.pieces().into_iter().map(|piece| (piece.site, cells(piece.rect))).collect())
    }

    fn collect(py, x: Held<Matrix>) -> PyResult<Bound<'py, PyAny>> {
        to_numpy(py, &x.run(py, Matrix::to_dense)?)
    }

    fn scalar(py, x: Held<Matrix>) -> PyResult<f64> {
        x.run(py, Matrix::to_scalar)
    }

    fn transpose(_py, x: Held<Matrix>) -> PyResult<Handle> {
        x.gate.keep(x.t())
    }

    fn unary(py, name: PyBackedStr, x: Held<Matrix>) -> PyResult<Handle> {
        let member = member(Unary::ALL, Unary::name, &name)?;
        x.make(py, |x| x.unary(member))
    }

    fn binary(py, gate: Capsule<Gate>, name: PyBackedStr, left: Term, right: Term) -> PyResult<Handle> {
        let member = member(Binary::ALL, Binary::name, &name)?;
        gate.make(py, |session| left.into_matrix(session).binary(member, right))
    }

    fn if_else(py, test: Held<Matrix>, yes: Term, no: Term) -> PyResult<Handle> {
        test.make(py, |test| test.if_else(yes, no))
    }

    fn reduce(py, name: PyBackedStr, x: Held<Matrix>, along: Option<usize>) -> PyResult<Handle> {
        let member = member(Reduction::ALL, Reduction::name, &name)?;
        x.make(py, |x| x.reduce(member, over(along)))
    }

    fn mean(py, x: Held<Matrix>, along: Option<usize>) -> PyResult<Handle> {
        x.make(py, |x| x.mean(over(along)))
    }

    fn variance(py, x: Held<Matrix>, along: Option<usize>) -> PyResult<Handle> {
        x.make(py, |x| x.var(over(along)))
    }

    /// The values of a column at the ranks `ceil(p * count)`.
    fn quantiles(py, x: Held<Matrix>, ps: Vec<f64>) -> PyResult<Handle> {
        x.make(py, |x| x.quantiles(&ps, None))
    }

    fn scan(py, name: PyBackedStr, x: Held<Matrix>) -> PyResult<Handle> {
        let member = member(Scan::ALL, Scan::name, &name)?;
        x.make(py, |x| x.scan(member))
    }

    fn matmul(py, left: Held<Matrix>, right: Held<Matrix>) -> PyResult<Handle> {
        left.make(py, |left| left.matmul(&right))
    }

    fn slice(py, x: Held<Matrix>, cells: Cells) -> PyResult<Handle> {
        x.make(py, |x| x.slice(rect(cells)))
    }

    fn assign(py, x: Held<Matrix>, cells: Cells, patch: Held<Matrix>) -> PyResult<Handle> {
        let cells = rect(cells);
        x.make(py, |x| x.clone().assign(cells, patch.repeat(cells.shape())?))
    }

    fn take_rows(py, x: Held<Matrix>, numbers: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, |x| x.take_rows(&numbers))
    }

    fn filter_rows(py, x: Held<Matrix>, keep: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, |x| x.remove_empty(Axis::Rows, Some(&keep)))
    }

    fn reverse(py, x: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, Matrix::rev)
    }

    fn bind(py, gate: Capsule<Gate>, along: usize, matrices: Vec<Held<Matrix>>) -> PyResult<Handle> {
        gate.make(py, |_| Matrix::bind(axis(along), &values(matrices)))
    }

    fn reshape(py, x: Held<Matrix>, rows: usize, cols: usize) -> PyResult<Handle> {
        x.make(py, |x| x.reshape(Shape::new(rows, cols)))
    }

    fn diag(py, x: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, Matrix::diag)
    }

    fn triangle(py, x: Held<Matrix>, is_lower: bool) -> PyResult<Handle> {
        x.make(py, |x| x.triangle(if is_lower { Triangle::Lower } else { Triangle::Upper }, true))
    }

    fn solve(py, a: Held<Matrix>, b: Held<Matrix>) -> PyResult<Handle> {
        a.make(py, |a| a.solve(&b))
    }

    fn inverse(py, x: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, Matrix::inverse)
    }

    fn cholesky(py, x: Held<Matrix>) -> PyResult<Handle> {
        x.make(py, Matrix::cholesky)
    }

    fn eigen(py, x: Held<Matrix>) -> PyResult<(Handle, Handle)> {
        let (values, vectors) = x.run(py, Matrix::eigen)?;
        Ok((x.gate.keep(values)?, x.gate.keep(vectors)?))
    }

    fn call_at_sites(py, x: Held<Matrix>, name: String, others: Vec<Held<Matrix>>) -> PyResult<Handle> {
        x.make(py, |x| x.call(&name, &values(others)))
    }
}
