//! What a file holds.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::matrix::{Block, Column, ColumnKind, Shape};

/// A matrix or frame, with its column names if it has any.
#[derive(Clone, Debug)]
pub struct Table {
    /// The cells.
    pub block: Block,
    /// A name for each column.
    pub names: Option<Vec<String>>,
}

/// What may be known about a [`Table`] without seeing a cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// Its size.
    pub shape: Shape,
    /// A name for each column.
    pub names: Option<Vec<String>>,
    /// What each column holds, if the table is a frame.
    pub kinds: Option<Vec<ColumnKind>>,
    /// If the table is sparse, its stored cells. The count is rounded up by as much as an eighth,
    /// which is close enough for planning and too coarse to count a few records by.
    pub nonzeros: Option<usize>,
}

impl Table {
    /// Its size, names and kinds.
    pub fn schema(&self) -> Schema {
        let kinds = match &self.block {
            Block::Frame(frame) => Some(frame.columns().iter().map(Column::kind).collect()),
            Block::Dense(_) | Block::Sparse(_) => None,
        };
        let nonzeros = self.block.nonzeros().map(|count| {
            count
                .max(1)
                .next_multiple_of(64.max(count.next_power_of_two() / 16))
        });
        Schema {
            shape: self.block.shape(),
            names: self.names.clone(),
            kinds,
            nonzeros,
        }
    }

    /// The name of a column, counted from 0. Without names, columns are `C1`, `C2` and so on.
    pub fn name(&self, col: usize) -> String {
        self.names
            .as_ref()
            .and_then(|names| names.get(col).cloned())
            .unwrap_or_else(|| Schema::default_name(col))
    }
}

impl Schema {
    /// The name of a column, counted from 0, that has none.
    pub fn default_name(col: usize) -> String {
        format!("C{}", col + 1)
    }
}

impl<B: Into<Block>> From<B> for Table {
    fn from(block: B) -> Self {
        Self {
            block: block.into(),
            names: None,
        }
    }
}

/// A name or label in the form in which sites compare them: trimmed, with accents composed and
/// plain spaces.
pub fn normalize(text: &str) -> String {
    let text = text.trim();
    if text.is_ascii() {
        text.to_owned()
    } else {
        text.nfc()
            .map(|c| if c == '\u{a0}' { ' ' } else { c })
            .collect()
    }
}
