//! Reads records into columns of numbers and of text.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::body::{Body, Sink};
use super::cell::Spelling;
use super::records::Field;
use super::split;
use crate::io::{INEXACT_FROM, Problem, ReadError};
use crate::matrix::{Buffer, Column, Columns, Dense, Labels, Pool, Pooled, Shape, Text};

/// A column is text if any of its cells is. The first records nearly always tell, and otherwise a
/// first pass does.
pub(super) fn read(
    body: &Body<'_>,
    spelling: &Spelling,
    pool: &Pool,
) -> Result<Columns, ReadError> {
    let mut texts = body.layout.texts.clone();
    // The sample was judged by the usual missing values, and the caller may have named others.
    if !spelling.has_usual_missing {
        texts.fill(false);
    }
    for _ in 0..2 {
        if let Some(columns) = attempt(body, spelling, &mut texts, pool)? {
            return Ok(Columns::new(body.rows(), columns)?);
        }
    }
    Err(Problem::Changed.into())
}

enum Store {
    Numbers(Buffer),
    Codes(Pooled<u32>),
}

/// Reads the columns as `texts` says, or corrects it.
fn attempt(
    body: &Body<'_>,
    spelling: &Spelling,
    texts: &mut [bool],
    pool: &Pool,
) -> Result<Option<Vec<Column>>, ReadError> {
    let rows = body.rows();
    let lens = || body.chunks.iter().map(|chunk| chunk.rows);
    let store = |&text: &bool| {
        if text {
            Pooled::take(pool, rows).map(Store::Codes)
        } else {
            pool.take(rows).map(Store::Numbers)
        }
    };
    let mut stores = texts.iter().map(store).collect::<Result<Vec<_>, _>>()?;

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
            };
            body.parse(chunk, scratch, &mut cells).map(|()| cells.found)
        });
    let found = found
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<Vec<Vec<Found>>, _>>()?;

    let misjudged: Vec<usize> = (0..texts.len())
        .filter(|&col| found.iter().any(|chunk| chunk[col].is_text))
        .collect();
    if !misjudged.is_empty() {
        misjudged.into_iter().for_each(|col| texts[col] = true);
        return Ok(None);
    }
    let finish = |(col, store)| match store {
        Store::Numbers(values) => Column::Numbers(Dense::new(Shape::new(rows, 1), values)),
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
            Column::Text(Text::new(codes, labels.into_vec()))
        }
    };
    Ok(Some(
        stores.into_par_iter().enumerate().map(finish).collect(),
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

struct Cells<'a, 'b> {
    parts: Vec<Part<'a>>,
    /// The code of each spelling, so that a label is decoded once a chunk.
    seen: Vec<FxHashMap<(&'b [u8], bool), u32>>,
    found: Vec<Found>,
    spelling: &'a Spelling,
}

impl<'b> Sink<'b> for Cells<'_, 'b> {
    fn takes_bare_numbers(&self, col: usize) -> bool {
        self.spelling.is_plain && matches!(self.parts[col], Part::Numbers(_))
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
            Part::Numbers(_) => match self.spelling.number(field) {
                // Whole numbers that float64 cannot keep apart are identifiers.
                Some(value) if value.abs() >= INEXACT_FROM && is_digits(field.bytes) => {
                    found.is_text = true
                }
                Some(value) => self.number(row, col, value),
                None => found.is_text = true,
            },
            Part::Codes(codes) => {
                let next = found.labels.len() as u32;
                codes[row] = *self.seen[col]
                    .entry((field.bytes, field.quoted))
                    .or_insert(next);
                if codes[row] == next {
                    found.labels.push(self.spelling.label(field)?);
                }
            }
        }
        Ok(())
    }
}
