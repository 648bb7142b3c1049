//! The text of every file of a program, and positions in it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::error::{ErrorKind, Result};

/// The most text that a program's files may hold together.
pub const MAX_PROGRAM_BYTES: usize = 64 << 20;

/// What the names of fedmat's own DML files start with.
pub const LIBRARY_FOLDER: &str = "<library>/";

/// A stretch of text. Positions run on from one file to the next, so a span also names its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// For what the host program asks, and no script.
    pub const NOWHERE: Self = Self {
        start: u32::MAX,
        end: u32::MAX,
    };

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self {
            start: self.start,
            end: last.end,
        }
    }
}

/// The place in the script that made a node of the graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    pub span: Span,
    /// The call outside any function that led there.
    pub outermost_call: Option<Span>,
}

/// One file.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    base: usize,
    line_ends: OnceLock<Vec<usize>>,
}

impl Source {
    /// The span of a range of this file's bytes.
    pub fn span(&self, bytes: Range<usize>) -> Span {
        Span {
            start: (self.base + bytes.start) as u32,
            end: (self.base + bytes.end) as u32,
        }
    }

    /// The bytes of this file that `span` covers.
    pub fn range(&self, span: Span) -> Range<usize> {
        span.start as usize - self.base..span.end as usize - self.base
    }

    pub fn excerpt(&self, span: Span) -> &str {
        &self.text[self.range(span)]
    }

    /// The line that `span` starts on, without its indentation.
    pub fn line_text(&self, span: Span) -> &str {
        let (before, after) = self.text.split_at(self.range(span).start);
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        self.text[start..before.len() + after.find('\n').unwrap_or(after.len())].trim()
    }

    pub fn is_library(&self) -> bool {
        self.name.starts_with(LIBRARY_FOLDER)
    }

    /// The number, from 1, of the line that `span` starts on.
    pub fn line(&self, span: Span) -> usize {
        let line_ends = self
            .line_ends
            .get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect());
        1 + line_ends.partition_point(|&end| end < self.range(span).start)
    }
}

/// The files read so far.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<Arc<Source>>);

impl Sources {
    pub fn add(&mut self, name: String, text: String) -> Result<Arc<Source>> {
        // The gap of one keeps the end of a file apart from the start of the next.
        let base = self
            .0
            .last()
            .map_or(0, |last| last.base + last.text.len() + 1);
        if base + text.len() > MAX_PROGRAM_BYTES {
            return Err(ErrorKind::Limit {
                what: "bytes of script",
                most: MAX_PROGRAM_BYTES,
            }
            .into());
        }
        let source = Arc::new(Source {
            name,
            text,
            base,
            line_ends: OnceLock::new(),
        });
        self.0.push(source.clone());
        Ok(source)
    }

    /// The file that `span` lies in.
    pub fn of(&self, span: Span) -> &Source {
        &self.0[self
            .0
            .partition_point(|source| source.base <= span.start as usize)
            - 1]
    }
}
