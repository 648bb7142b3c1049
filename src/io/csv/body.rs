//! Counts a file's records chunk by chunk, so that each thread can then parse straight into its own
//! rows.

use std::ops::Range;

use rayon::prelude::*;

use super::cell::has_leading_zero;
use super::layout::Structure;
use super::records::{Cursor, Field, Gaps};
use crate::io::source::Source;
use crate::io::{Ambiguity, Problem, ReadError, ReadOptions};

/// A quote that stays open for longer than this was never meant to be closed.
const MAX_QUOTED_RECORD_LEN: u64 = 1 << 24;

const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// Whole records.
pub(super) struct Chunk {
    bytes: Range<u64>,
    pub rows: usize,
    first_gap: Option<u64>,
    last_record: Option<u64>,
    /// Why the record at the end of `bytes` could not be split.
    stop: Option<Problem>,
}

/// A file's records.
pub(super) struct Body<'a> {
    source: &'a Source<'a>,
    pub layout: &'a Structure,
    gaps: Gaps,
    pub chunks: Vec<Chunk>,
}

/// Receives the values of one chunk.
pub(super) trait Sink<'a> {
    /// Whether a number such as `007` is passed as a field.
    const SEES_LEADING_ZEROS: bool = false;

    /// Whether a bare number in this column is to be passed to [`Self::number`] unseen.
    fn takes_bare_numbers(&self, col: usize) -> bool;
    fn number(&mut self, row: usize, col: usize, value: f64);
    fn field(&mut self, row: usize, col: usize, field: Field<'a>) -> Result<(), Problem>;
}

impl<'a> Body<'a> {
    pub fn survey(
        source: &'a Source,
        layout: &'a Structure,
        options: &ReadOptions,
    ) -> Result<Self, ReadError> {
        let one_column = layout.kept.len() == 1;
        let keeping = |keep: bool| {
            let gaps = if !keep {
                Gaps::Rows
            } else if one_column {
                Gaps::None
            } else {
                Gaps::Lines
            };
            Self::with_gaps(source, layout, gaps)
        };
        let body = keeping(options.keep_empty_rows.unwrap_or(false))?;
        let first_gap = body
            .chunks
            .iter()
            .find_map(|chunk| chunk.first_gap)
            .filter(|_| options.keep_empty_rows.is_none());
        let last_record = body.chunks.iter().rev().find_map(|chunk| chunk.last_record);
        match (options.rows, first_gap, last_record) {
            (Some(rows), Some(_), _) if rows > body.rows() => keeping(true),
            (None, Some(gap), Some(last)) if one_column && gap < last => {
                Err(body.blame(gap, Ambiguity::EmptyLine))
            }
            (None, _, Some(last)) if body.is_total(last)? && !body.is_total_before(last)? => {
                Err(body.blame(last, Ambiguity::Totals))
            }
            _ => Ok(body),
        }
    }

    fn with_gaps(source: &'a Source, layout: &'a Structure, gaps: Gaps) -> Result<Self, ReadError> {
        let mut body = Self {
            source,
            layout,
            gaps,
            chunks: Vec::new(),
        };
        let cuts = source.chunks(layout.body, layout.dialect.newline)?;
        let guesses = cuts
            .par_iter()
            .map_init(Vec::new, |scratch, cut| body.count(cut.clone(), scratch));
        let guesses = guesses.collect::<Result<Vec<_>, _>>()?;
        // A cut may have fallen inside quotes. The chunk before it then stops short, and the next
        // is counted again.
        let mut start = layout.body;
        for (cut, guess) in cuts.into_iter().zip(guesses) {
            let mut chunk = if cut.start == start {
                guess
            } else {
                body.count(start..cut.end, &mut Vec::new())?
            };
            start = chunk.bytes.end;
            match chunk.stop.take() {
                Some(Problem::OpenQuote)
                    if cut.end < source.len() && cut.end - start < MAX_QUOTED_RECORD_LEN => {}
                Some(problem) => return Err(body.blame(start, problem)),
                None => {}
            }
            body.chunks.push(chunk);
        }
        Ok(body)
    }

    fn count(&self, bytes: Range<u64>, scratch: &mut Vec<u8>) -> Result<Chunk, ReadError> {
        let mut cursor = Cursor::new(
            self.source.window(bytes.clone(), scratch)?,
            self.layout.dialect,
        );
        let mut chunk = Chunk {
            bytes,
            rows: 0,
            first_gap: None,
            last_record: None,
            stop: None,
        };
        while !cursor.is_done() {
            let start = chunk.bytes.start + cursor.at as u64;
            if cursor.skip_gap(self.gaps) {
                chunk.first_gap.get_or_insert(start);
            } else if let Err(problem) = cursor.skip_record() {
                (chunk.bytes.end, chunk.stop) = (start, Some(problem));
                break;
            } else {
                (chunk.rows, chunk.last_record) = (chunk.rows + 1, Some(start));
            }
        }
        Ok(chunk)
    }

    fn is_total(&self, record: u64) -> Result<bool, ReadError> {
        let mut scratch = Vec::new();
        let mut cursor = Cursor::new(
            self.source.window(record..record + 32, &mut scratch)?,
            self.layout.dialect,
        );
        Ok(cursor
            .field()
            .is_ok_and(|field| !field.last && says_total(field)))
    }

    /// Whether an earlier record starts with such a word too, which makes it a category like any
    /// other.
    fn is_total_before(&self, last: u64) -> Result<bool, ReadError> {
        let mut scratch = Vec::new();
        for chunk in &self.chunks {
            let bytes = self.source.window(
                chunk.bytes.start..chunk.bytes.end.min(last).max(chunk.bytes.start),
                &mut scratch,
            )?;
            let mut cursor = Cursor::new(bytes, self.layout.dialect);
            while cursor.seek_record(self.gaps) {
                if says_total(cursor.record()?[0]) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn rows(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.rows).sum()
    }

    /// Fails if the records are too short to fill the table, before memory is taken for it.
    pub fn check_length(&self) -> Result<(), ReadError> {
        struct Discard;
        impl Sink<'_> for Discard {
            fn takes_bare_numbers(&self, _: usize) -> bool {
                false
            }
            fn number(&mut self, _: usize, _: usize, _: f64) {}
            fn field(&mut self, _: usize, _: usize, _: Field<'_>) -> Result<(), Problem> {
                Ok(())
            }
        }
        let too_short = |chunk: &Chunk| {
            chunk.rows.saturating_mul(self.layout.kept.len()) as u64
                > chunk.bytes.end - chunk.bytes.start + 1
        };
        let suspects = self
            .chunks
            .iter()
            .rposition(too_short)
            .map_or(0, |last| last + 1);
        self.chunks[..suspects]
            .iter()
            .try_for_each(|chunk| self.parse(chunk, &mut Vec::new(), &mut Discard))
    }

    /// Passes each value of `chunk` to `sink`, with rows counted from the chunk's first.
    pub fn parse<'s, S: Sink<'s>>(
        &'s self,
        chunk: &Chunk,
        scratch: &'s mut Vec<u8>,
        sink: &mut S,
    ) -> Result<(), ReadError> {
        let mut cursor = Cursor::new(
            self.source.window(chunk.bytes.clone(), scratch)?,
            self.layout.dialect,
        );
        let width = self.layout.kept.len();
        let spaced = self.layout.dialect.separator == b' ';
        for row in 0..chunk.rows {
            if !cursor.seek_record(self.gaps) {
                return Err(Problem::Changed.into());
            }
            let (start, mut col) = (cursor.at, 0);
            let blame = |problem| self.blame(chunk.bytes.start + start as u64, problem);
            for (at, &kept) in self.layout.kept.iter().enumerate() {
                let last = at + 1 == width;
                if kept
                    && !spaced
                    && sink.takes_bare_numbers(col)
                    && !(S::SEES_LEADING_ZEROS && has_leading_zero(cursor.rest()))
                    && let Some(value) = cursor.bare_number(last)
                {
                    sink.number(row, col, value);
                } else {
                    let field = cursor.field().map_err(blame)?;
                    if field.last != last {
                        cursor.at = start;
                        return Err(blame(Problem::Ragged {
                            expected: width,
                            found: cursor.record().map_err(blame)?.len(),
                        }));
                    }
                    if kept && let Err(problem) = sink.field(row, col, field) {
                        return Err(blame(problem)
                            .in_column(self.layout.name(col))
                            .holding(field.bytes));
                    }
                }
                col += usize::from(kept);
            }
        }
        Ok(())
    }

    #[cold]
    fn blame(&self, position: u64, problem: impl Into<ReadError>) -> ReadError {
        self.source
            .blame(position, self.layout.dialect.newline, problem)
    }
}

fn says_total(field: Field<'_>) -> bool {
    TOTALS
        .iter()
        .any(|word| field.bytes.eq_ignore_ascii_case(word.as_bytes()))
}
