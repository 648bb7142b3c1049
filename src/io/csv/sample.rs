//! The first records of a file, and what they show about its separator.

use rustc_hash::FxHashMap;

use super::cell::{self, Look, Mark};
use super::records::{Cursor, Dialect, Field, Gaps};
use crate::io::{Ambiguity, Problem};

const MAX_RECORDS: usize = 256;

/// In order of precedence: a comma comes last, since it also marks decimals between the others.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];

/// One record, and the bytes of the sample that it covers.
pub(super) struct Row<'a> {
    pub start: usize,
    pub end: usize,
    pub fields: Vec<Field<'a>>,
}

impl Row<'_> {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// The number of cells that are not empty.
    pub fn filled(&self) -> usize {
        self.fields
            .iter()
            .filter(|field| !field.bytes.is_empty())
            .count()
    }

    pub fn looks(&self) -> impl Iterator<Item = Look> {
        self.fields.iter().copied().map(Look::of)
    }
}

/// The leading records that are not empty, up to the first that cannot be split.
pub(super) fn rows(bytes: &[u8], dialect: Dialect) -> Vec<Row<'_>> {
    let mut cursor = Cursor::new(bytes, dialect);
    let next = || {
        let start = cursor.seek_record(Gaps::Rows).then_some(cursor.at)?;
        let fields = cursor.record().ok()?;
        Some(Row {
            start,
            end: cursor.at,
            fields,
        })
    };
    std::iter::from_fn(next).take(MAX_RECORDS).collect()
}

/// How many rows share the commonest number of cells, and that number.
pub(super) fn usual_width(rows: &[Row<'_>]) -> (usize, usize) {
    let mut counts = FxHashMap::<usize, usize>::default();
    rows.iter()
        .for_each(|row| *counts.entry(row.len()).or_default() += 1);
    counts
        .into_iter()
        .map(|(width, count)| (count, width))
        .max()
        .unwrap_or_default()
}

/// The separator that cuts the most rows into equally many cells.
pub(super) fn separator(bytes: &[u8], newline: u8, decimal: Option<char>) -> Result<u8, Problem> {
    let split = |separator| rows(bytes, Dialect { separator, newline });
    // Commas cannot both separate cells and mark decimals, except inside quotes.
    let commas_are_decimal = decimal == Some(',') && !bytes.contains(&b'"');
    let candidates = SEPARATORS
        .into_iter()
        .filter(|&byte| bytes.contains(&byte) && !(byte == b',' && commas_are_decimal));
    let scored = candidates.filter_map(|byte| {
        let (count, width) = usual_width(&split(byte));
        (width > 1).then_some((count, byte))
    });
    let lines = split(b'\t');
    let one_number = |mark| {
        move |line: &Row<'_>| {
            line.fields[0]
                .text()
                .is_ok_and(|text| cell::parse(&text, mark).is_some())
        }
    };
    let below_first = lines.get(1..).unwrap_or_default();
    match scored.rev().max_by_key(|&(count, _)| count) {
        Some((_, b',')) => {
            let one_name = lines
                .first()
                .is_some_and(|first| !first.fields[0].bytes.contains(&b','));
            let one_column = one_name
                && !below_first.is_empty()
                && below_first.iter().all(one_number(Mark::Comma));
            let named = lines
                .first()
                .is_some_and(|first| Look::of(first.fields[0]) == Look::Text);
            if one_column && named && decimal.is_none() {
                Err(Ambiguity::Separator.into())
            } else {
                Ok(b',')
            }
        }
        Some((_, separator)) => Ok(separator),
        None => {
            let words = split(b' ');
            let numbers =
                |row: &Row<'_>| row.len() > 1 && row.looks().all(|look| look != Look::Text);
            let records = &words[words.len().min(2).saturating_sub(1)..];
            if words.len() > lines.len() {
                // Only spaces explain its quotes.
                Ok(b' ')
            } else if records.is_empty() || !records.iter().all(numbers) {
                // There is one column. A stray comma in it must not pass for part of a number.
                Ok(if commas_are_decimal { b';' } else { b',' })
            } else if lines.iter().all(one_number(Mark::Point)) {
                Err(Ambiguity::Separator.into())
            } else {
                Ok(b' ')
            }
        }
    }
}
