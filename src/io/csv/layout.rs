//! Where a file's table starts, and which of its cells are values.

use super::cell::{self, Look};
use super::header;
use super::records::{Cursor, Dialect, Field, Gaps};
use super::sample::{self, Row};
use crate::io::source::Source;
use crate::io::{Ambiguity, Problem, ReadError, ReadOptions, Schema};

/// The sample holds this many bytes and then this many more lines.
const SAMPLE: (u64, usize) = (1 << 15, 3);

const BYTES_A_SAMPLED_CELL: usize = 96;

#[derive(PartialEq, Eq)]
pub(super) struct Structure {
    pub dialect: Dialect,
    /// Where the records start.
    pub body: u64,
    /// For each cell of a record, whether it is a value: row names and unnamed empty columns are
    /// not.
    pub kept: Vec<bool>,
    /// A name for each value.
    pub names: Option<Vec<String>>,
    /// For each value, whether the first records have text there.
    pub texts: Vec<bool>,
}

impl Structure {
    pub fn detect(source: &Source, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut start = source.text_start()?;
        let newline = source.newline()?;
        let mut separator = options.separator.map(separator_byte).transpose()?;
        if let Some(declared) = declared_separator(&source.head()?[start as usize..]) {
            (separator, start) = (
                separator.or(Some(declared)),
                source.next_line(start, newline)?,
            );
        }
        for _ in 0..(options.skip.unwrap_or(0) as u64) {
            start = source.next_line(start, newline)?;
            if start == source.len() {
                break;
            }
        }
        let end =
            (0..SAMPLE.1).try_fold(start + SAMPLE.0, |end, _| source.next_line(end, newline))?;
        let mut scratch = Vec::new();
        let bytes = source.window(start..end, &mut scratch)?;
        let blame = |at: usize, problem: Problem| source.blame(start + at as u64, newline, problem);
        if let Some(at) = memchr::memchr(0, bytes) {
            return Err(blame(at, Problem::NotUtf8));
        }

        // Each way of splitting the sample lists its cells, and a header's become names.
        let most_cells = bytes
            .iter()
            .filter(|byte| b",;| \t".contains(byte) || Some(**byte) == separator)
            .count();
        source.reserve(bytes.len() + most_cells * BYTES_A_SAMPLED_CELL)?;
        let separator =
            separator.map_or_else(|| sample::separator(bytes, newline, options.decimal), Ok)?;
        let dialect = Dialect { separator, newline };
        let rows = sample::rows(bytes, dialect);
        let titles = match options.skip {
            Some(_) => 0,
            None => header::title_rows(&rows, sample::usual_width(&rows).1, options.header),
        };
        let Some((first, rest)) = rows[titles..].split_first() else {
            let mut cursor = Cursor::new(bytes, dialect);
            cursor.seek_record(Gaps::Rows);
            let at = cursor.at;
            return Err(cursor
                .record()
                .map_or_else(|problem| blame(at, problem), |_| Problem::Empty.into()));
        };
        let headed = options.header.or_else(|| header::is_header(first, rest));
        let headed = headed.ok_or_else(|| blame(first.start, Ambiguity::Header.into()))?;

        let (records, body) = match (headed, titles) {
            (true, _) => (rest, first.end),
            (false, 0) => (&rows[..], 0),
            (false, _) => (&rows[titles..], first.start),
        };
        let names = headed
            .then(|| names(first, records))
            .transpose()
            .map_err(|problem| blame(first.start, problem))?;
        let kept = vec![true; names.as_ref().map_or(first.len(), Vec::len)];
        let mut layout = Self {
            dialect,
            body: start + body as u64,
            kept,
            names: None,
            texts: Vec::new(),
        };
        if options.cols != Some(layout.kept.len()) {
            layout.drop_unnamed(source, names.as_deref(), records)?;
        }
        let values = || (0..layout.kept.len()).filter(|&at| layout.kept[at]);
        let is_text = |at| {
            records
                .iter()
                .filter_map(|row| row.fields.get(at))
                .any(|&field| Look::of(field) == Look::Text || cell::has_leading_zero(field.bytes))
        };
        // Only frames need to know, and looking costs time where rows are very long.
        layout.texts = values().map(|at| options.frame && is_text(at)).collect();
        layout.names = names.map(|names| {
            let named = |(col, at): (usize, usize)| match &names[at] {
                name if name.is_empty() => Schema::default_name(col),
                name => name.clone(),
            };
            values().enumerate().map(named).collect()
        });
        Ok(layout)
    }

    /// The number of values in a record.
    pub fn cols(&self) -> usize {
        self.texts.len()
    }

    /// What messages call a column.
    pub fn name(&self, col: usize) -> String {
        self.names
            .as_ref()
            .map_or_else(|| Schema::default_name(col), |names| names[col].clone())
    }

    /// Drops row names, and columns with no name and no value, such as the one after a trailing
    /// separator.
    fn drop_unnamed(
        &mut self,
        source: &Source,
        names: Option<&[String]>,
        records: &[Row<'_>],
    ) -> Result<(), ReadError> {
        let width = self.kept.len();
        let unnamed = |at: usize| names.map_or(at + 1 == width, |names| names[at].is_empty());
        let is_empty = |fields: &[Field<'_>], at: usize| {
            fields.get(at).is_none_or(|field| field.bytes.is_empty())
        };
        let mut unused: Vec<usize> = (1..width).filter(|&at| unnamed(at)).collect();
        unused.retain(|&at| records.iter().all(|row| is_empty(&row.fields, at)));
        self.scan(source, |_, cursor| {
            while !unused.is_empty()
                && let (true, Ok(fields)) = (cursor.seek_record(Gaps::Rows), cursor.record())
            {
                unused.retain(|&at| is_empty(&fields, at));
            }
            !unused.is_empty()
        })?;
        unused.into_iter().for_each(|at| self.kept[at] = false);
        self.kept[0] = !(names.is_some() && width > 1 && unnamed(0));
        Ok(())
    }

    /// Shows `visit` the records a chunk at a time, for as long as it asks for more.
    pub fn scan(
        &self,
        source: &Source,
        mut visit: impl FnMut(&[u8], &mut Cursor<'_>) -> bool,
    ) -> Result<(), ReadError> {
        let (mut start, mut scratch) = (self.body, Vec::new());
        while start < source.len() {
            let end = source.next_line(start + SAMPLE.0, self.dialect.newline)?;
            let bytes = source.window(start..end, &mut scratch)?;
            if !visit(bytes, &mut Cursor::new(bytes, self.dialect)) {
                break;
            }
            start = end;
        }
        Ok(())
    }
}

/// A name for each cell of a record, which is empty where the header has none.
fn names(header: &Row<'_>, records: &[Row<'_>]) -> Result<Vec<String>, Problem> {
    let names = header
        .fields
        .iter()
        .map(|field| Ok(cell::tidy(&field.text()?)));
    let mut names = names.collect::<Result<Vec<String>, Problem>>()?;
    // NumPy writes its header as a comment.
    if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.to_owned();
    }
    let ends_in_separator =
        |row: &Row<'_>| row.len() == header.len() + 1 && row.fields[header.len()].bytes.is_empty();
    if header::has_row_names(header, records) {
        names.insert(0, String::new());
    } else if !records.is_empty() && records.iter().all(ends_in_separator) {
        names.push(String::new());
    }
    Ok(names)
}

/// The separator in a first line such as `sep=;`, which Excel understands.
fn declared_separator(head: &[u8]) -> Option<u8> {
    match head {
        [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => {
            separator_byte(char::from(*separator)).ok()
        }
        _ => None,
    }
}

pub(super) fn separator_byte(separator: char) -> Result<u8, Problem> {
    let usable = matches!(separator, ' ' | '\t')
        || separator == char::from(super::UNIT_SEPARATOR)
        || (separator.is_ascii_punctuation() && !"\".+-".contains(separator));
    usable
        .then_some(separator as u8)
        .ok_or(Problem::Setting(BAD_SEPARATOR))
}

pub(super) const BAD_SEPARATOR: &str =
    "`sep` must be a space, a tab, or a punctuation mark that is not part of numbers";
