//! The cells of a frame: columns of numbers or of text. Names belong to whoever holds the frame.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Dense, DensifyError, Malformed, OutOfMemory, Pool, Pooled, Rect, Shape};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnKind {
    /// Numbers, where NaN is a missing value.
    Numbers,
    /// Text.
    Text,
    /// Nothing but missing values, so it agrees with either kind at another site.
    Empty,
}

impl fmt::Display for ColumnKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Numbers => "numbers",
            Self::Text => "text",
            Self::Empty => "empty",
        })
    }
}

/// Distinct labels, numbered in the order in which they were first seen.
#[derive(Default)]
pub struct Labels(FxHashMap<String, u32>);

impl Labels {
    /// The code of `label`, which is added if it is new.
    pub fn code(&mut self, label: &str) -> u32 {
        self.0.get(label).copied().unwrap_or_else(|| {
            let code = self.0.len() as u32;
            self.0.insert(label.to_owned(), code);
            code
        })
    }

    /// The labels, in the order of their codes.
    pub fn into_vec(self) -> Vec<String> {
        let mut labels = vec![String::new(); self.0.len()];
        self.0
            .into_iter()
            .for_each(|(label, code)| labels[code as usize] = label);
        labels
    }
}

/// A column of text, as a code for each row into a list of distinct labels.
///
/// After rows are selected, the list may hold labels that no row has.
#[derive(Clone)]
pub struct Text {
    codes: Arc<Pooled<u32>>,
    labels: Arc<[String]>,
}

impl Text {
    /// The code of a missing value. Any code past the last label means the same.
    pub const MISSING: u32 = u32::MAX;

    /// A column whose rows hold the labels that `codes` number from 0. The labels must differ from
    /// each other.
    pub fn new(codes: Pooled<u32>, labels: impl Into<Arc<[String]>>) -> Self {
        Self {
            codes: Arc::new(codes),
            labels: labels.into(),
        }
    }

    /// A column of these cells, where `None` is a missing value.
    pub fn from_cells<S: AsRef<str>>(
        cells: impl ExactSizeIterator<Item = Option<S>>,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        let mut labels = Labels::default();
        let codes =
            cells.map(|cell| cell.map_or(Self::MISSING, |label| labels.code(label.as_ref())));
        Ok(Self::new(Pooled::collect(pool, codes)?, labels.into_vec()))
    }

    /// The label of a number: its shortest digits, with no point if it is whole.
    pub fn label(number: f64) -> String {
        (number + 0.0).to_string()
    }

    /// The number that a label spells, where `TRUE` is 1 and `FALSE` is 0.
    pub fn number(label: &str) -> Option<f64> {
        label.parse().ok().or(["FALSE", "TRUE"]
            .iter()
            .position(|&truth| truth == label)
            .map(|truth| truth as f64))
    }

    /// The code of each row.
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    /// The labels, in the order of their codes.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// One row's text, unless it is missing.
    pub fn get(&self, row: usize) -> Option<&str> {
        self.labels
            .get(self.codes[row] as usize)
            .map(String::as_str)
    }

    /// The number of rows that have each label.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.labels.len() + 1];
        self.codes
            .iter()
            .for_each(|&code| counts[self.labels.len().min(code as usize)] += 1);
        counts.pop();
        counts
    }

    /// Each label that some row has, with the number of those rows.
    pub fn levels(&self) -> impl Iterator<Item = (&str, usize)> {
        self.labels
            .iter()
            .map(String::as_str)
            .zip(self.counts())
            .filter(|&(_, count)| count > 0)
    }
}

/// One column of a frame. Clones share storage.
#[derive(Clone)]
pub enum Column {
    /// A matrix of one column, where NaN is a missing value.
    Numbers(Dense),
    /// Text.
    Text(Text),
}

impl Column {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.shape().rows,
            Self::Text(text) => text.codes.len(),
        }
    }

    /// Whether one row has no value.
    pub fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.view().at(row, 0).is_nan(),
            Self::Text(text) => text.get(row).is_none(),
        }
    }

    /// One row's value as text, unless it is missing.
    pub fn label(&self, row: usize) -> Option<Cow<'_, str>> {
        match self {
            Self::Numbers(numbers) => {
                (!self.is_missing(row)).then(|| Text::label(numbers.view().at(row, 0)).into())
            }
            Self::Text(text) => text.get(row).map(Cow::from),
        }
    }

    /// What the column holds.
    pub fn kind(&self) -> ColumnKind {
        match self {
            _ if (0..self.rows()).all(|row| self.is_missing(row)) => ColumnKind::Empty,
            Self::Numbers(_) => ColumnKind::Numbers,
            Self::Text(_) => ColumnKind::Text,
        }
    }

    /// The given rows, which must exist.
    pub fn take(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        Ok(match self {
            Self::Numbers(numbers) => {
                let (from, mut values) = (numbers.view(), pool.take(rows.len())?);
                values
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(value, row)| *value = from.at(row, 0));
                Self::Numbers(Dense::new(Shape::new(values.len(), 1), values))
            }
            Self::Text(text) => {
                let codes = text.codes();
                Self::Text(Text::new(
                    Pooled::collect(pool, rows.map(|row| codes[row]))?,
                    text.labels.clone(),
                ))
            }
        })
    }

    /// The column as numbers. Text must spell numbers, `TRUE` or `FALSE`.
    pub fn to_numbers(&self, pool: &Pool) -> Result<Dense, DensifyError> {
        let text = match self {
            Self::Numbers(numbers) => return Ok(numbers.clone()),
            Self::Text(text) => text,
        };
        let numbers: Vec<Option<f64>> = text
            .labels
            .iter()
            .map(|label| Text::number(label))
            .collect();
        let mut values = pool.take(self.rows())?;
        for (value, &code) in values.iter_mut().zip(text.codes()) {
            *value = numbers
                .get(code as usize)
                .map_or(Ok(f64::NAN), |number| number.ok_or(DensifyError::Text))?;
        }
        Ok(Dense::new(Shape::new(self.rows(), 1), values))
    }
}

/// The columns of a frame, all of one length. Clones share storage.
#[derive(Clone)]
pub struct Columns {
    rows: usize,
    columns: Arc<[Column]>,
}

impl Columns {
    /// A frame of `columns`, each of which must have `rows` rows.
    pub fn new(rows: usize, columns: Vec<Column>) -> Result<Self, Malformed> {
        let single = |column: &Column| !matches!(column, Column::Numbers(numbers) if numbers.shape().cols != 1);
        if !columns
            .iter()
            .all(|column| column.rows() == rows && single(column))
        {
            return Err(Malformed("the columns differ in length"));
        }
        Ok(Self {
            rows,
            columns: columns.into(),
        })
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        Shape::new(self.rows, self.columns.len())
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The given columns, which must exist, sharing their storage.
    pub fn select(&self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self {
            rows: self.rows,
            columns: columns
                .into_iter()
                .map(|col| self.columns[col].clone())
                .collect(),
        }
    }

    /// The given rows, which must exist.
    pub fn take(
        &self,
        rows: impl ExactSizeIterator<Item = usize> + Clone + Sync,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        let columns: Result<Vec<_>, _> = self
            .columns
            .par_iter()
            .map(|column| column.take(rows.clone(), pool))
            .collect();
        Ok(Self {
            rows: rows.len(),
            columns: columns?.into(),
        })
    }

    /// The frame as a matrix, if every column [holds numbers](Column::to_numbers).
    pub fn to_dense(&self, pool: &Pool) -> Result<Dense, DensifyError> {
        /// Few enough rows that they stay in cache while each column is written into them.
        const PANEL: usize = 256;
        let columns = self
            .columns
            .iter()
            .map(|column| column.to_numbers(pool))
            .collect::<Result<Vec<_>, _>>()?;
        let cols = columns.len().max(1);
        let mut cells = pool.take(self.shape().cells())?;
        cells
            .par_chunks_mut(PANEL * cols)
            .enumerate()
            .for_each(|(panel, out)| {
                let rows = panel * PANEL..panel * PANEL + out.len() / cols;
                for (col, column) in columns.iter().enumerate() {
                    column
                        .view()
                        .slice_rows(rows.clone())
                        .copy_to(&mut out[col..], cols);
                }
            });
        Ok(Dense::new(self.shape(), cells))
    }
}

/// Shares the matrix's storage.
impl From<&Dense> for Columns {
    fn from(dense: &Dense) -> Self {
        let Shape { rows, cols } = dense.shape();
        let columns =
            (0..cols).map(|col| Column::Numbers(dense.slice(Rect::new(0..rows, col..col + 1))));
        Self {
            rows,
            columns: columns.collect(),
        }
    }
}

/// Shows no cell, so that none can reach a log or an error message.
impl fmt::Debug for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Columns({})", self.shape())
    }
}
