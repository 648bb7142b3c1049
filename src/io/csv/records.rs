//! Splits delimited text into records and cells, in place.
//!
//! The `csv` crate copies every cell and takes a quote after a space literally, so it only writes
//! here.

use std::borrow::Cow;

use crate::io::{INEXACT_FROM, Problem};

const QUOTE: u8 = b'"';

/// The bytes that end cells and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub separator: u8,
    /// `\n` or `\r`. The other counts as a space.
    pub newline: u8,
}

/// Which records count as empty, and so are passed over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gaps {
    None,
    /// Lines of nothing but spaces.
    Lines,
    /// Those, and rows of empty cells.
    Rows,
}

/// One cell, without its quotes and the spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub bytes: &'a [u8],
    pub quoted: bool,
    /// Whether it ends its record.
    pub last: bool,
}

impl<'a> Field<'a> {
    /// The cell's text, with doubled quotes made single.
    pub fn text(self) -> Result<Cow<'a, str>, Problem> {
        let text = str::from_utf8(self.bytes)
            .map_err(|_| Problem::NotUtf8)?
            .trim();
        let escaped = self.quoted && text.contains(['"', '\r']);
        Ok(if escaped {
            text.replace("\"\"", "\"").replace("\r\n", "\n").into()
        } else {
            text.into()
        })
    }
}

/// A position in text that starts at a record.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
    dialect: Dialect,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        Self {
            bytes,
            at: 0,
            dialect,
        }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.bytes.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    fn ends_field(&self, byte: u8) -> bool {
        byte == self.dialect.separator || byte == self.dialect.newline
    }

    fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' || (byte.is_ascii_whitespace() && !self.ends_field(byte))
    }

    fn skip_while(&mut self, skips: impl Fn(&Self, u8) -> bool) {
        self.at += self
            .rest()
            .iter()
            .take_while(|&&byte| skips(self, byte))
            .count();
    }

    /// Passes the separator or newline here, and tells whether the record has ended.
    fn pass_delimiter(&mut self) -> bool {
        if self.dialect.separator == b' ' {
            // Spaces that line up columns count as one separator, and those that end a line as
            // none.
            self.skip_while(Self::is_padding);
            if self
                .rest()
                .first()
                .is_some_and(|&byte| byte != self.dialect.newline)
            {
                return false;
            }
        }
        let last = self
            .rest()
            .first()
            .is_none_or(|&byte| byte == self.dialect.newline);
        self.at = self.bytes.len().min(self.at + 1);
        last
    }

    /// Takes the next cell.
    pub fn field(&mut self) -> Result<Field<'a>, Problem> {
        self.skip_while(Self::is_padding);
        let (start, quoted) = (self.at, self.rest().first() == Some(&QUOTE));
        let bytes = if quoted {
            self.quoted()?
        } else {
            self.skip_while(|cursor, byte| !cursor.ends_field(byte));
            &self.bytes[start..self.at]
        };
        Ok(Field {
            bytes: bytes.trim_ascii(),
            quoted,
            last: self.pass_delimiter(),
        })
    }

    fn quoted(&mut self) -> Result<&'a [u8], Problem> {
        let start = self.at + 1;
        while self.rest().first() == Some(&QUOTE) {
            self.at += 2 + memchr::memchr(QUOTE, &self.rest()[1..]).ok_or(Problem::OpenQuote)?;
        }
        let bytes = &self.bytes[start..self.at - 1];
        self.skip_while(|cursor, byte| cursor.is_padding(byte) && !cursor.ends_field(byte));
        if self
            .rest()
            .first()
            .is_some_and(|&byte| !self.ends_field(byte))
        {
            return Err(Problem::StrayQuote);
        }
        Ok(bytes)
    }

    /// Takes the next cell if it is a bare number, of ordinary size, that
    /// ends the record just where `last` says.
    #[inline(always)]
    pub fn bare_number(&mut self, last: bool) -> Option<f64> {
        let rest = self.rest();
        let (value, len) = fast_float2::parse_partial::<f64, _>(rest).ok()?;
        let end = if last {
            self.dialect.newline
        } else {
            self.dialect.separator
        };
        (rest.get(len) == Some(&end) && value.abs() < INEXACT_FROM).then(|| {
            self.at += len + 1;
            value
        })
    }

    /// Takes the rest of the record.
    pub fn record(&mut self) -> Result<Vec<Field<'a>>, Problem> {
        let mut fields = vec![self.field()?];
        while !fields[fields.len() - 1].last {
            fields.push(self.field()?);
        }
        Ok(fields)
    }

    /// Passes a record without looking into it further than its last quote.
    pub fn skip_record(&mut self) -> Result<(), Problem> {
        loop {
            let rest = self.rest();
            match memchr::memchr2(self.dialect.newline, QUOTE, rest) {
                Some(found) if rest[found] == QUOTE => {
                    let quote = self.at + found;
                    while self.at <= quote {
                        if self.field()?.last {
                            return Ok(());
                        }
                    }
                }
                found => {
                    self.at += found.map_or(rest.len(), |found| found + 1);
                    return Ok(());
                }
            }
        }
    }

    /// Passes the record here if it is one of `gaps`.
    #[inline]
    pub fn skip_gap(&mut self, gaps: Gaps) -> bool {
        let could_be_empty =
            |&byte: &u8| byte <= b' ' || byte == QUOTE || byte == self.dialect.separator;
        if gaps == Gaps::None || !self.rest().first().is_some_and(could_be_empty) {
            return false;
        }
        let (mut ahead, mut first) = (self.clone(), true);
        while let Some(field) = ahead.field().ok().filter(|field| field.bytes.is_empty()) {
            if field.last {
                // A lone `""` is how a missing value is written in a file of one column.
                let is_gap = if first {
                    !field.quoted
                } else {
                    gaps == Gaps::Rows
                };
                self.at = if is_gap { ahead.at } else { self.at };
                return is_gap;
            }
            first = false;
        }
        false
    }

    /// Passes any `gaps`, and tells whether a record follows.
    #[inline]
    pub fn seek_record(&mut self, gaps: Gaps) -> bool {
        while self.skip_gap(gaps) {}
        !self.is_done()
    }
}
