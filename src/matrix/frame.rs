//! The cells of a frame: columns of numbers or of text. Names belong to whoever holds the frame.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    Dense, DensifyError, Malformed, OutOfMemory, Pool, Pooled, Rect, Reservation, Shape, date,
    parallel,
};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnKind {
    /// Numbers, where NaN is a missing value.
    Numbers,
    /// Text.
    Text,
    /// Nothing but missing values, so it agrees with any kind at another site.
    Empty,
    /// Dates, perhaps with times. They are stored as ISO text, and count as days since 1970.
    Dates,
}

impl fmt::Display for ColumnKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Numbers => "numbers",
            Self::Text => "text",
            Self::Empty => "empty",
            Self::Dates => "dates",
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
    labels: Arc<Vec<String>>,
    /// The code of each label. It is made when cells are first set in place.
    index: Option<Arc<FxHashMap<String, u32>>>,
    /// For the labels.
    reservation: Option<Arc<Reservation>>,
}

impl Text {
    /// The code of a missing value. Any code past the last label means the same.
    pub const MISSING: u32 = u32::MAX;

    /// A column whose rows hold the labels that `codes` number from 0. The labels must differ from
    /// each other.
    pub fn new(codes: Pooled<u32>, labels: impl Into<Vec<String>>) -> Self {
        Self {
            codes: Arc::new(codes),
            labels: Arc::new(labels.into()),
            index: None,
            reservation: None,
        }
    }

    /// A column of other `codes` into the same labels.
    pub(crate) fn with_codes(&self, codes: Pooled<u32>) -> Self {
        Self {
            codes: Arc::new(codes),
            ..self.clone()
        }
    }

    /// About the memory that `label` takes in a column.
    pub(crate) fn bytes_for(label: &str) -> usize {
        label.len() + 2 * size_of::<String>()
    }

    /// The same column, with its labels counted against the limit of `pool`.
    pub(crate) fn counted(self, pool: &Pool) -> Result<Self, OutOfMemory> {
        let bytes = self.labels.iter().map(|label| Self::bytes_for(label)).sum();
        Ok(Self {
            reservation: Some(Arc::new(pool.reserve(bytes)?)),
            ..self
        })
    }

    /// Sets the rows from `first` on to the labels of `patch`, unless another column shares this
    /// one's storage.
    fn paste(&mut self, first: usize, patch: &Column) -> Option<Result<(), OutOfMemory>> {
        let (codes, labels) = (
            Arc::get_mut(&mut self.codes)?,
            Arc::get_mut(&mut self.labels)?,
        );
        let reservation = Arc::get_mut(self.reservation.as_mut()?)?;
        let index = self
            .index
            .get_or_insert_with(|| Arc::new(labels.iter().cloned().zip(0..).collect()));
        let index = Arc::get_mut(index)?;
        let mut set = |row: usize| {
            codes[first + row] = match patch.label(row) {
                None => Self::MISSING,
                Some(label) if index.contains_key(&*label) => index[&*label],
                Some(label) => {
                    reservation.grow(2 * Self::bytes_for(&label))?;
                    index.insert(label.to_string(), labels.len() as u32);
                    labels.push(label.into_owned());
                    labels.len() as u32 - 1
                }
            };
            Ok(())
        };
        Some((0..patch.rows()).try_for_each(&mut set))
    }

    /// A column of these cells, where `None` is a missing value.
    pub fn from_cells<S: AsRef<str>>(
        cells: impl ExactSizeIterator<Item = Option<S>>,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        let mut labels = Labels::default();
        let codes =
            cells.map(|cell| cell.map_or(Self::MISSING, |label| labels.code(label.as_ref())));
        Self::new(Pooled::collect(pool, codes)?, labels.into_vec()).counted(pool)
    }

    /// The label of a number: its shortest digits, with no point if it is whole.
    pub fn label(number: f64) -> String {
        (number + 0.0).to_string()
    }

    /// The number that a label spells, where `TRUE` is 1, `FALSE` is 0, and a date is its days since
    /// 1970.
    pub fn number(label: &str) -> Option<f64> {
        let truth = || ["FALSE", "TRUE"].iter().position(|&truth| truth == label);
        label
            .parse()
            .ok()
            .or_else(|| Some(truth()? as f64))
            .or_else(|| date::days(label))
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
            _ => self.stored_kind(),
        }
    }

    /// What the column holds, whichever of its values are missing.
    pub(crate) fn stored_kind(&self) -> ColumnKind {
        let is_date = |label: &String| date::days(label).is_some();
        match self {
            Self::Numbers(_) => ColumnKind::Numbers,
            Self::Text(text) if !text.labels.is_empty() && text.labels.iter().all(is_date) => {
                ColumnKind::Dates
            }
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
                Self::Text(text.with_codes(Pooled::collect(pool, rows.map(|row| codes[row]))?))
            }
        })
    }

    /// Sets the rows from `first` on to `patch`, in place. It gives `false`, and changes nothing,
    /// if the storage is shared or the column would have to change its kind.
    pub(crate) fn paste(&mut self, first: usize, patch: &Self) -> Result<bool, OutOfMemory> {
        let pasted = match (self, patch) {
            (Self::Numbers(numbers), Self::Numbers(patch)) => numbers.as_mut_slice().map(|cells| {
                cells[first..]
                    .iter_mut()
                    .zip(patch.view().cells())
                    .for_each(|(cell, new)| *cell = new);
                Ok(())
            }),
            (Self::Text(text), _) if patch.rows() < text.codes.len() => text.paste(first, patch),
            _ => None,
        };
        Ok(pasted.transpose()?.is_some())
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
    /// For the list of columns.
    _reservation: Option<Arc<Reservation>>,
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
            _reservation: None,
        })
    }

    /// Reserves what `cols` columns cost beside their cells. A frame with no rows has that cost
    /// too.
    pub(crate) fn reserve(cols: usize, pool: &Pool) -> Result<Reservation, OutOfMemory> {
        pool.reserve(cols.saturating_mul(4 * size_of::<Column>()))
    }

    /// The same frame, which holds on to what was [reserved](Self::reserve) for it.
    pub(crate) fn holding(self, reservation: Reservation) -> Self {
        Self {
            _reservation: Some(Arc::new(reservation)),
            ..self
        }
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
            _reservation: None,
        }
    }

    /// The given rows, which must exist.
    pub fn take(
        &self,
        rows: impl ExactSizeIterator<Item = usize> + Clone + Sync,
        pool: &Pool,
    ) -> Result<Self, OutOfMemory> {
        let columns = parallel::map(self.columns.iter(), |column| {
            column.take(rows.clone(), pool)
        });
        let columns: Result<Vec<_>, _> = columns.into_iter().collect();
        Ok(Self {
            rows: rows.len(),
            columns: columns?.into(),
            _reservation: None,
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
        parallel::map(
            cells.chunks_mut(PANEL * cols).enumerate(),
            |(panel, out)| {
                let rows = panel * PANEL..panel * PANEL + out.len() / cols;
                for (col, column) in columns.iter().enumerate() {
                    column
                        .view()
                        .slice_rows(rows.clone())
                        .copy_to(&mut out[col..], cols);
                }
            },
        );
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
            _reservation: None,
        }
    }
}

/// Shows no cell, so that none can reach a log or an error message.
impl fmt::Debug for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Columns({})", self.shape())
    }
}
