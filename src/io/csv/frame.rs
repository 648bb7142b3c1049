//! Reads records into columns of numbers and of text.

use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::body::{Body, Sink};
use super::cell::{Spelling, Spellings, has_leading_zero};
use super::records::Field;
use super::split;
use crate::io::columns::Rules;
use crate::io::{INEXACT_FROM, Problem, ReadError, Request};
use crate::matrix::{
    Buffer, Column, ColumnKind, Columns, Dense, Labels, Pool, Pooled, Shape, Text,
};

/// A column is text if any of its cells is. The first records nearly always tell, and otherwise a
/// first pass does.
pub(super) fn read(
    body: &Body<'_>,
    spelling: &Spellings,
    rules: &Rules,
    request: &Request<'_>,
) -> Result<Columns, ReadError> {
    let (cols, pool) = (body.layout.cols(), request.pool);
    let reservation = Columns::reserve(cols, pool)?;

    // The sample was judged by the usual missing values, and the caller may have named others.
    let seems_text = |col: usize| body.layout.texts[col] && spelling.of(col).has_usual_missing;
    let first_guess = |col| match rules.kind(col) {
        Some(ColumnKind::Numbers) => Reading::OnlyNumbers,
        Some(_) => Reading::Text,
        None if seems_text(col) => Reading::Text,
        None => Reading::Numbers,
    };
    let mut readings: Vec<Reading> = (0..cols).map(first_guess).collect();
    let columns = match attempt(body, spelling, &mut readings, pool)? {
        Some(columns) => columns,
        None => attempt(body, spelling, &mut readings, pool)?.ok_or(Problem::Changed)?,
    };
    let used = rules.undeclared(&request.options, body.layout.names.as_deref(), cols);
    let is_mixed = |&&col: &&usize| is_mostly_numbers(&columns[col], spelling.of(col));
    if let Some(&col) = used.par_iter().find_first(is_mixed) {
        let mut search = FirstText {
            col,
            spelling: spelling.of(col),
        };
        body.chunks
            .iter()
            .try_for_each(|chunk| body.parse(chunk, &mut Vec::new(), &mut search))?;
    }
    Ok(Columns::new(body.rows(), columns)?.holding(reservation))
}

/// How a column is read.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Text,
    /// As numbers, until a cell shows otherwise.
    Numbers,
    /// As numbers, where any other cell is an error.
    OnlyNumbers,
}

/// Whether `cell`, which spells `value`, is a code: one with a leading zero, or a whole number that
/// float64 cannot keep apart from its neighbours.
fn is_code(cell: &[u8], value: f64) -> bool {
    has_leading_zero(cell) || (value.abs() >= INEXACT_FROM && is_digits(cell))
}

/// Whether a column is text though it holds numbers, and most of its cells are numbers or look like
/// one, as `<0.5` and `(3.2)` do.
fn is_mostly_numbers(column: &Column, spelling: &Spelling) -> bool {
    /// So many rows, spread over the column, show plain text without a look at every label.
    const SAMPLED: usize = 1000;
    let Column::Text(text) = column else {
        return false;
    };
    let number = |label: &str| {
        spelling.number(Field {
            bytes: label.as_bytes(),
            quoted: false,
            last: false,
        })
    };
    let looks_numeric = |label: &str| {
        number(label.trim_matches(|c: char| !c.is_alphanumeric())).is_some_and(f64::is_finite)
    };
    let sample = Vec::from_iter(
        (0..column.rows())
            .step_by(column.rows() / SAMPLED + 1)
            .filter_map(|row| text.get(row)),
    );
    if sample.len() > SAMPLED / 4
        && 4 * sample.iter().filter(|label| looks_numeric(label)).count() < sample.len()
    {
        return false;
    }
    let (mut numbers, mut lookalikes, mut others) = (0, 0, 0);
    for (label, count) in text.levels() {
        match number(label) {
            Some(value) if is_code(label.as_bytes(), value) => return false,
            Some(_) => numbers += count,
            None if looks_numeric(label) => lookalikes += count,
            None => others += count,
        }
    }
    numbers > 0 && numbers + lookalikes > others
}

/// Fails at the first cell of one column that is no number.
struct FirstText<'a> {
    col: usize,
    spelling: &'a Spelling,
}

impl Sink<'_> for FirstText<'_> {
    fn takes_bare_numbers(&self, _: usize) -> bool {
        false
    }

    fn number(&mut self, _: usize, _: usize, _: f64) {}

    fn field(&mut self, _: usize, col: usize, field: Field<'_>) -> Result<(), Problem> {
        if col == self.col && self.spelling.number(field).is_none() {
            Err(Problem::MixedColumn)
        } else {
            Ok(())
        }
    }
}

enum Store {
    Numbers(Buffer),
    Codes(Pooled<u32>),
}

/// Reads the columns as `readings` says, or corrects those.
fn attempt(
    body: &Body<'_>,
    spelling: &Spellings,
    readings: &mut [Reading],
    pool: &Pool,
) -> Result<Option<Vec<Column>>, ReadError> {
    let rows = body.rows();
    let lens = || body.chunks.iter().map(|chunk| chunk.rows);
    let store = |&reading: &Reading| {
        if reading == Reading::Text {
            Pooled::take(pool, rows).map(Store::Codes)
        } else {
            pool.take(rows).map(Store::Numbers)
        }
    };
    // Each chunk has a part of each column, and labels of its own until they are merged.
    let _parts = pool.reserve(
        (body.chunks.len() * readings.len()).saturating_mul(size_of::<(Part, Found, Seen)>()),
    )?;
    let labels = Mutex::new(pool.reserve(0)?);
    let mut stores = readings.iter().map(store).collect::<Result<Vec<_>, _>>()?;

    let mut parts: Vec<Vec<Part<'_>>> = lens().map(|_| Vec::new()).collect();
    for store in &mut stores {
        let of_column: Vec<_> = match store {
            Store::Numbers(values) => split(values, lens())
                .into_iter()
                .map(Part::Numbers)
                .collect(),
            Store::Codes(codes) => split(codes, lens()).into_iter().map(Part::Codes).collect(),
        };
        parts
            .iter_mut()
            .zip(of_column)
            .for_each(|(parts, part)| parts.push(part));
    }
    let found = body
        .chunks
        .par_iter()
        .zip(parts)
        .map_init(Vec::new, |scratch, (chunk, parts)| {
            let found = parts.iter().map(|_| Found::default()).collect();
            let seen = parts.iter().map(|_| FxHashMap::default()).collect();
            let mut cells = Cells {
                parts,
                seen,
                found,
                spelling,
                readings,
            };
            body.parse(chunk, scratch, &mut cells)?;
            let found = cells.found.iter().flat_map(|found| &found.labels).flatten();
            labels
                .lock()
                .grow(2 * found.map(|label| Text::bytes_for(label)).sum::<usize>())?;
            Ok(cells.found)
        });
    let found = found
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<Vec<Vec<Found>>, ReadError>>()?;

    let misjudged: Vec<usize> = (0..readings.len())
        .filter(|&col| found.iter().any(|chunk| chunk[col].is_text))
        .collect();
    if !misjudged.is_empty() {
        misjudged
            .into_iter()
            .for_each(|col| readings[col] = Reading::Text);
        return Ok(None);
    }
    let finish = |(col, store)| match store {
        Store::Numbers(values) => Ok(Column::Numbers(Dense::new(Shape::new(rows, 1), values))),
        Store::Codes(mut codes) => {
            let mut labels = Labels::default();
            for (codes, chunk) in split(&mut codes, lens()).into_iter().zip(&found) {
                let chunk: &Found = &chunk[col];
                let code = |label: &Option<String>| {
                    label
                        .as_ref()
                        .map_or(Text::MISSING, |label| labels.code(label))
                };
                let merged: Vec<u32> = chunk.labels.iter().map(code).collect();
                codes
                    .iter_mut()
                    .for_each(|code| *code = merged[*code as usize]);
            }
            Text::new(codes, labels.into_vec())
                .counted(pool)
                .map(Column::Text)
        }
    };
    Ok(Some(
        stores
            .into_par_iter()
            .enumerate()
            .map(finish)
            .collect::<Result<_, _>>()?,
    ))
}

fn is_digits(cell: &[u8]) -> bool {
    matches!(cell, [b'-' | b'0'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit))
}

/// One chunk's rows of a column.
enum Part<'a> {
    Numbers(&'a mut [f64]),
    Codes(&'a mut [u32]),
}

/// What a chunk holds in one column.
#[derive(Default)]
struct Found {
    /// The label of each of the chunk's own codes.
    labels: Vec<Option<String>>,
    /// Whether text turned up among numbers.
    is_text: bool,
}

/// The code of each spelling, so that a label is decoded once a chunk.
type Seen<'a> = FxHashMap<(&'a [u8], bool), u32>;

struct Cells<'a, 'b> {
    parts: Vec<Part<'a>>,
    seen: Vec<Seen<'b>>,
    found: Vec<Found>,
    spelling: &'a Spellings,
    readings: &'a [Reading],
}

impl<'b> Sink<'b> for Cells<'_, 'b> {
    const SEES_LEADING_ZEROS: bool = true;

    fn takes_bare_numbers(&self, col: usize) -> bool {
        self.spelling.of(col).is_plain && matches!(self.parts[col], Part::Numbers(_))
    }

    fn number(&mut self, row: usize, col: usize, value: f64) {
        if let Part::Numbers(values) = &mut self.parts[col] {
            values[row] = value;
        }
    }

    fn field(&mut self, row: usize, col: usize, field: Field<'b>) -> Result<(), Problem> {
        let found = &mut self.found[col];
        match &mut self.parts[col] {
            Part::Numbers(_) if found.is_text => {}
            Part::Numbers(_) => match self.spelling.of(col).number(field) {
                number if self.readings[col] == Reading::OnlyNumbers => {
                    self.number(row, col, number.ok_or(Problem::NotANumber)?)
                }
                Some(value) if is_code(field.bytes, value) => found.is_text = true,
                Some(value) => self.number(row, col, value),
                None => found.is_text = true,
            },
            Part::Codes(codes) => {
                let next = found.labels.len() as u32;
                codes[row] = *self.seen[col]
                    .entry((field.bytes, field.quoted))
                    .or_insert(next);
                if codes[row] == next {
                    found.labels.push(self.spelling.of(col).label(field)?);
                }
            }
        }
        Ok(())
    }
}
