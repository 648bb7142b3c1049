//! Why a file cannot be read or written. A cell's content is kept apart, for the eyes of the file's
//! owner.

use std::{fmt, io};

use super::{Format, UnknownFormat};
use crate::matrix::{DensifyError, Malformed, OutOfMemory};

/// What is wrong with a file. No message quotes a cell.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The operating system refused.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The contents do not fit in memory.
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    /// There is no table in it.
    #[error("the file is empty")]
    Empty,
    /// Its text has another encoding.
    #[error("the file is not UTF-8 text: save it again as UTF-8")]
    NotUtf8,
    /// It is of a kind that cannot be read.
    #[error("the file is {0}")]
    Unsupported(&'static str),
    /// It breaks its format's rules.
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// A record is longer or shorter than the first.
    #[error("the row has {found} cells, but the table has {expected} columns")]
    Ragged {
        /// The cells in the first record.
        expected: usize,
        /// The cells in this one.
        found: usize,
    },
    /// A quoted cell never ends.
    #[error("a quote is not closed")]
    OpenQuote,
    /// A quoted cell goes on after its closing quote.
    #[error("a quoted cell goes on after its closing quote: write a quote inside a cell twice")]
    StrayQuote,
    /// A matrix holds text.
    #[error(
        "the cell is not a number: read a table with text as a frame, list a missing value in `naStrings`, \
         or set `decimal`"
    )]
    NotANumber,
    /// A frame's column holds mostly numbers, and some other cells.
    #[error(
        "the cell is not a number, though its column holds numbers: correct it, list it in `naStrings` if it means a missing value, or name the column in `textColumns`"
    )]
    MixedColumn,
    /// A frame's column holds mostly dates, and some other cells.
    #[error(
        "a cell is not a date, or is spelt unlike the column's other dates: correct it, list it in `naStrings` if it means a missing value, or name the column in `textColumns`"
    )]
    MixedDates,
    /// A setting names a column that is not there.
    #[error("a setting names the column {0:?}, which the file does not have")]
    NoColumn(String),
    /// It can be read in more than one way.
    #[error("{0}, in the call or in the file's .mtd file")]
    Ambiguous(#[from] Ambiguity),
    /// Its size is not the one that was stated.
    #[error("`{what}` is {stated} in the call or in the .mtd file, but the file has {found}")]
    OtherSize {
        /// `rows` or `cols`.
        what: &'static str,
        /// The size in the settings.
        stated: usize,
        /// The size in the file.
        found: usize,
    },
    /// It claims a size out of all proportion to its contents.
    #[error("the file claims {claimed} {what}, but one of its size may have at most {limit}")]
    TooLarge {
        /// What is counted.
        what: &'static str,
        /// The count in the file.
        claimed: usize,
        /// The largest count that is accepted.
        limit: usize,
    },
    /// A setting has a value that it cannot take.
    #[error("{0}")]
    Setting(&'static str),
    /// The `.mtd` file cannot be understood.
    #[error("its .mtd file is not valid: {0}")]
    Metadata(String),
    /// The caller's settings would change which parts of the file are records.
    #[error(
        "at this release level `format`, `header`, `sep`, `skip`, `rows` and `cols` cannot change how the file is read: \
         leave them out, or ask the site's owner to put them in the file's .mtd file"
    )]
    OwnerDecides,
    /// It changed while it was being read.
    #[error("the file changed while it was being read")]
    Changed,
    /// A column of an Arrow table has this type, which is not read.
    #[error("the column's type is {0}: cast it to numbers, dates or text")]
    ArrowType(String),
    /// One file of a folder does not have the columns of the others.
    #[error("the part has other columns than the parts before it")]
    OtherColumns,
    /// One file of a folder has numbers where another has text.
    #[error(
        "the column holds another kind of value than in the parts before it: correct it, or name it in `textColumns`"
    )]
    OtherKind,
}

/// A question that a file leaves open, with the setting that answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ambiguity {
    /// The first row.
    #[error("the row could be column names or a record: set `header`")]
    Header,
    /// The decimal mark.
    #[error("a point or comma could mark decimals or thousands: set `decimal` to \".\" or \",\"")]
    Decimal,
    /// The separator.
    #[error("each row could be one number or several: set `sep`")]
    Separator,
    /// An empty line in a file of one column.
    #[error("the empty line could be a missing value or a gap: set `keepEmptyRows`")]
    EmptyLine,
    /// The order of the day, the month and the year.
    #[error(
        "the dates can be read in more than one way: set `dateFormat`, such as \"%d/%m/%Y\" or \"%m/%d/%Y\""
    )]
    Dates,
    /// The last row.
    #[error(
        "the last row looks like a total, not a record: remove it, or keep it by setting `rows`"
    )]
    Totals,
}

/// A file could not be read. Neither `Display` nor `Debug` shows a cell.
pub struct ReadError(Box<Details>);

struct Details {
    file: String,
    line: Option<u64>,
    column: Option<String>,
    problem: Problem,
    content: Option<String>,
}

impl ReadError {
    /// What is wrong.
    pub fn problem(&self) -> &Problem {
        &self.0.problem
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The name of the column at fault.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// The message with the content at fault, for someone who may see the file.
    pub fn with_content(&self) -> String {
        match &self.0.content {
            Some(content) => format!("{self} (found {content:?})"),
            None => self.to_string(),
        }
    }

    /// The same, without what would tell of one record.
    pub(crate) fn without_record(mut self) -> Self {
        self.0.line = None;
        if let Problem::Ragged { .. } = self.0.problem {
            self.0.problem =
                Problem::Damaged("a row has more or fewer cells than the table has columns");
        }
        self
    }

    pub(crate) fn in_file(mut self, file: &str) -> Self {
        file.clone_into(&mut self.0.file);
        self
    }

    pub(super) fn on_line(mut self, line: Option<u64>) -> Self {
        self.0.line = line;
        self
    }

    pub(super) fn in_column(mut self, column: impl Into<String>) -> Self {
        self.0.column = Some(column.into());
        self
    }

    pub(super) fn holding(mut self, content: impl AsRef<[u8]>) -> Self {
        let content = content.as_ref();
        self.0.content =
            Some(String::from_utf8_lossy(&content[..content.len().min(200)]).into_owned());
        self
    }
}

impl<P: Into<Problem>> From<P> for ReadError {
    fn from(problem: P) -> Self {
        let problem = problem.into();
        Self(Box::new(Details {
            file: String::new(),
            line: None,
            column: None,
            problem,
            content: None,
        }))
    }
}

impl From<Malformed> for Problem {
    fn from(Malformed(how): Malformed) -> Self {
        Self::Damaged(how)
    }
}

impl From<UnknownFormat> for Problem {
    fn from(format: UnknownFormat) -> Self {
        Self::Metadata(format.to_string())
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            file,
            line,
            column,
            problem,
            ..
        } = &*self.0;
        write!(f, "cannot read {}", file.escape_debug())?;
        if let Some(line) = line {
            write!(f, ", line {line}")?;
        }
        if let Some(column) = column {
            write!(f, ", column {column:?}")?;
        }
        write!(f, ": {problem}")
    }
}

impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReadError({self})")
    }
}

impl std::error::Error for ReadError {}

/// A file could not be written. An earlier file of the same name is left as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The format holds only matrices, and the block has no such form.
    #[error(transparent)]
    Densify(#[from] DensifyError),
    /// The format can only be read.
    #[error("the format `{0}` can be read but not written")]
    ReadOnly(Format),
    /// The settings or the names do not suit the table.
    #[error("{0}")]
    Setting(&'static str),
}

impl From<OutOfMemory> for WriteError {
    fn from(error: OutOfMemory) -> Self {
        Self::Densify(error.into())
    }
}
