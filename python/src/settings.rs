//! Small arguments, as Python writes them.

use std::fmt::Display;
use std::str::FromStr;

use fedmat::io::{Format, ReadOptions, WriteOptions};
use fedmat::{Axis, Rect};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use serde::de::DeserializeOwned;

use crate::failure::Failure;

/// An argument that is given as text.
pub struct Parsed<T>(pub T);

impl<T: FromStr<Err: Display>> FromPyObject<'_, '_> for Parsed<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(
            object
                .extract::<PyBackedStr>()?
                .parse()
                .map_err(Failure::argument)?,
        ))
    }
}

/// An argument that is given as dictionaries, lists and scalars, and read as a configuration file's
/// keys are.
pub struct Plain<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Plain<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let json: PyBackedStr = object
            .py()
            .import("json")?
            .call_method1("dumps", (object,))?
            .extract()?;
        // Going through a value keeps positions in the JSON, which the caller never saw, out of the
        // message.
        Ok(Self(
            serde_json::from_str(&json)
                .and_then(serde_json::from_value)
                .map_err(Failure::argument)?,
        ))
    }
}

/// `value` as dictionaries, lists and scalars.
pub fn plain<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1(
        "loads",
        (serde_json::to_string(value).map_err(Failure::argument)?,),
    )
}

/// The start and end of some rows, and of some columns.
pub type Cells = ((usize, usize), (usize, usize));

pub fn rect((rows, cols): Cells) -> Rect {
    Rect::new(rows.0..rows.1, cols.0..cols.1)
}

pub fn cells(Rect { rows, cols }: Rect) -> Cells {
    ((rows.start, rows.end), (cols.start, cols.end))
}

pub fn axis(number: usize) -> Axis {
    if number == 0 { Axis::Rows } else { Axis::Cols }
}

/// The keyword arguments for reading or writing a file.
pub struct FileOptions(pub ReadOptions);

impl FromPyObject<'_, '_> for FileOptions {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let mut options = ReadOptions::default();
        for (name, value) in object.cast::<pyo3::types::PyDict>()?.iter() {
            match &*name.extract::<PyBackedStr>()? {
                "format" => {
                    options.format = value
                        .extract::<Option<Parsed<Format>>>()?
                        .map(|format| format.0)
                }
                "header" => options.header = value.extract()?,
                "sep" => {
                    value
                        .extract::<Option<PyBackedStr>>()?
                        .inspect(|separator| options.set_separator(separator));
                }
                "text_columns" => options.text_columns = value.extract()?,
                "number_columns" => options.number_columns = value.extract()?,
                "lowercase_columns" => options.lowercase_columns = value.extract()?,
                "allow_mixed" => options.allow_mixed = value.extract()?,
                "used_columns" => options.used_columns = value.extract()?,
                "decimal" => options.decimal = value.extract()?,
                "date_format" => options.date_format = value.extract()?,
                "na_values" => options.missing = value.extract()?,
                "skip" => options.skip = value.extract()?,
                "keep_empty_rows" => options.keep_empty_rows = value.extract()?,
                other => {
                    return Err(
                        Failure::argument(format!("`{other}` is not a setting for files")).into(),
                    );
                }
            }
        }
        Ok(Self(options))
    }
}

impl FileOptions {
    pub fn for_writing(self) -> Result<WriteOptions, Failure> {
        if self.0.long_separator.is_some() {
            return Err(Failure::argument(
                "a file is written with a `sep` of one character",
            ));
        }
        Ok(WriteOptions {
            format: self.0.format,
            header: self.0.header,
            separator: self.0.separator,
        })
    }
}
