//! Formats, and the settings for reading and writing them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::ops::Number;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    /// Delimited text, with any separator.
    Csv,
    /// Delimited text with tabs.
    Tsv,
    /// NumPy's array format.
    Npy,
    /// Apache Parquet.
    Parquet,
    /// Matrix Market, as coordinates or as an array.
    MatrixMarket,
    /// LIBSVM. The label becomes the last column.
    Libsvm,
    /// SystemDS's lines of row, column and value.
    Text,
    /// SystemDS's list of where the parts of a federated matrix are.
    Federated,
}

/// Each format with its name in DML and its file extensions.
const FORMATS: [(Format, &str, &[&str]); 8] = [
    (Format::Csv, "csv", &["csv"]),
    (Format::Tsv, "tsv", &["tsv", "tab"]),
    (Format::Npy, "npy", &["npy"]),
    (Format::Parquet, "parquet", &["parquet", "pq"]),
    (Format::MatrixMarket, "mm", &["mtx", "mm"]),
    (Format::Libsvm, "libsvm", &["libsvm", "svm"]),
    (Format::Text, "text", &["ijv"]),
    (Format::Federated, "federated", &[]),
];

/// A name that no [`Format`] has.
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown format {0:?}: the formats are {names}", names = FORMATS.map(|(_, name, _)| name).join(", "))]
pub struct UnknownFormat(pub String);

impl Format {
    /// The format that a path's extension stands for.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?.to_str()?.to_ascii_lowercase();
        FORMATS
            .iter()
            .find(|(.., extensions)| extensions.contains(&&*extension))
            .map(|&(format, ..)| format)
    }

    /// The format that a file's first bytes declare.
    pub(super) fn of_signature(head: &[u8]) -> Result<Option<Self>, Problem> {
        match head {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(Some(Self::Npy)),
            // A header may begin with a column called PAR1, but not with a control character after
            // it.
            [b'P', b'A', b'R', b'1', next, ..] if *next < b' ' && !next.is_ascii_whitespace() => {
                Ok(Some(Self::Parquet))
            }
            [b'P', b'K', 3, 4, ..] => Err(Problem::Unsupported(
                "a workbook or zip archive: save the table as CSV",
            )),
            [b'S', b'E', b'Q', 6, ..] => Err(Problem::Unsupported(
                "in SystemDS's binary format: write it as CSV",
            )),
            _ if head
                .get(..14)
                .is_some_and(|start| start.eq_ignore_ascii_case(b"%%MatrixMarket")) =>
            {
                Ok(Some(Self::MatrixMarket))
            }
            _ => Ok(None),
        }
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = FORMATS
            .iter()
            .find(|(_, known, _)| known.eq_ignore_ascii_case(name));
        known
            .map(|&(format, ..)| format)
            .ok_or_else(|| UnknownFormat(name.to_owned()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMATS[*self as usize].1)
    }
}

/// How to read a file. Whatever is `None` comes from its `.mtd` file, or else from its contents.
///
/// Each setting's name in DML and in `.mtd` files, by which messages call it, is given in brackets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReadOptions {
    /// The format (`format`).
    pub format: Option<Format>,
    /// Whether to read a frame, whose columns may hold text, instead of a matrix (`data_type`).
    pub frame: bool,
    /// Whether the table's first row names its columns (`header`).
    pub header: Option<bool>,
    /// The character between cells (`sep`).
    pub separator: Option<char>,
    /// The decimal mark, a point or a comma (`decimal`).
    pub decimal: Option<char>,
    /// How dates that are not ISO's are spelt, as for `strftime`: `%d/%m/%Y` (`dateFormat`).
    pub date_format: Option<String>,
    /// The cells that mean a missing value, in place of the usual ones (`naStrings`). An entry such
    /// as `sex=9` is for that column alone, and leaves the usual ones in force.
    pub missing: Option<Vec<String>>,
    /// The number that an empty cell stands for, in place of a missing value (`fill` and
    /// `default`).
    pub fill: Option<Number>,
    /// The number of lines above the table (`skip`).
    pub skip: Option<usize>,
    /// Whether a row of empty cells is a record with every value missing (`keepEmptyRows`).
    pub keep_empty_rows: Option<bool>,
    /// The number of rows (`rows`). It is checked, or supplied where the format does not state it.
    pub rows: Option<usize>,
    /// The number of columns (`cols`), likewise.
    pub cols: Option<usize>,
    /// A separator of several characters (`sep`). [`Self::set_separator`] picks between this and
    /// `separator`.
    pub long_separator: Option<String>,
    /// What stands between an index and its value in LIBSVM (`indSep`).
    pub index_separator: Option<String>,
    /// The columns of a frame that hold text, even where it looks like numbers (`textColumns`).
    pub text_columns: Vec<String>,
    /// The columns of a frame that hold numbers, even with leading zeros (`numberColumns`).
    pub number_columns: Vec<String>,
    /// The columns whose text is put in lower case, so that `Yes` and `yes` are one level
    /// (`lowercaseColumns`).
    pub lowercase_columns: Vec<String>,
    /// Whether a frame's column of mostly numbers and some other cells is text, and no error
    /// (`allowMixed`).
    pub allow_mixed: bool,
    /// The only columns that a federated frame is to have. The others need not be clean, nor the
    /// same at all sites.
    pub used_columns: Option<Vec<String>>,
    /// The columns that a worker will hide. No error tells of their cells, and no setting applies
    /// to them.
    #[doc(hidden)]
    #[serde(skip)]
    pub hidden_columns: Vec<String>,
    /// Whether a reader may leave all but the used columns empty, since no one will see them.
    #[doc(hidden)]
    #[serde(skip)]
    pub skips_unused: bool,
}

impl ReadOptions {
    /// Reads a frame, with no other setting.
    pub fn frame() -> Self {
        Self {
            frame: true,
            ..Self::default()
        }
    }

    /// Sets what stands between cells. Spaces around it make no difference.
    pub fn set_separator(&mut self, separator: &str) {
        let trimmed = separator.trim_matches(' ');
        let separator = if trimmed.is_empty() && !separator.is_empty() {
            " "
        } else {
            trimmed
        };
        self.separator = separator.parse().ok();
        self.long_separator = self.separator.is_none().then(|| separator.to_owned());
    }

    /// These settings, with those of `other` where they are open.
    pub(super) fn or(&self, other: &Self) -> Self {
        let separating = if self.separator.is_some() || self.long_separator.is_some() {
            self
        } else {
            other
        };
        let both = |list: fn(&Self) -> &Vec<String>| [&list(other)[..], list(self)].concat();
        let mut number_columns = both(|options| &options.number_columns);
        number_columns.retain(|name| !self.text_columns.contains(name));
        Self {
            long_separator: separating.long_separator.clone(),
            index_separator: self
                .index_separator
                .clone()
                .or_else(|| other.index_separator.clone()),
            text_columns: both(|options| &options.text_columns),
            number_columns,
            lowercase_columns: both(|options| &options.lowercase_columns),
            allow_mixed: self.allow_mixed || other.allow_mixed,
            used_columns: self.used_columns.clone(),
            hidden_columns: self.hidden_columns.clone(),
            skips_unused: self.skips_unused,
            format: self.format.or(other.format),
            frame: self.frame,
            header: self.header.or(other.header),
            separator: separating.separator,
            decimal: self.decimal.or(other.decimal),
            date_format: self
                .date_format
                .clone()
                .or_else(|| other.date_format.clone()),
            missing: self.missing.clone().or_else(|| other.missing.clone()),
            fill: self.fill.or(other.fill),
            skip: self.skip.or(other.skip),
            keep_empty_rows: self.keep_empty_rows.or(other.keep_empty_rows),
            rows: self.rows.or(other.rows),
            cols: self.cols.or(other.cols),
        }
    }
}

/// How far a reader's settings may change which parts of a file are records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The reader may see every record, so any setting is allowed.
    Full,
    /// Settings must agree with the file and its `.mtd` file. Otherwise `header` and `skip` could
    /// show a record as column names, or leave one out of a sum, and `rows` could pad a small file.
    Guarded,
}

/// How to write a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriteOptions {
    /// The format. By default the path's extension gives it, or else it is CSV.
    pub format: Option<Format>,
    /// Whether delimited text starts with the column names. By default it does if there are any.
    pub header: Option<bool>,
    /// The character between cells. By default it is a comma.
    pub separator: Option<char>,
}
