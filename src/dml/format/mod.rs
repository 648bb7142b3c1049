//! Values as text, character for character as SystemDS prints them.

mod number;
mod printf;

pub use number::double;
pub use printf::printf;

use crate::matrix::{Column, Columns, Dense, Rect, Shape};

/// The most characters that a field's width or precision may ask for.
pub const MAX_WIDTH: usize = 1000;

/// How a missing value in a column of text is shown.
pub const MISSING_TEXT: &str = "null";

/// The settings of `toString`.
pub struct TextFormat {
    pub rows: usize,
    pub cols: usize,
    /// `None` gives up to three, without trailing zeros.
    pub decimals: Option<usize>,
    pub separator: String,
    pub line_end: String,
    /// Whether to list the non-zero cells, each with its row and column.
    pub sparse: bool,
}

impl Default for TextFormat {
    fn default() -> Self {
        Self {
            rows: 100,
            cols: 100,
            decimals: Some(3),
            separator: " ".into(),
            line_end: "\n".into(),
            sparse: false,
        }
    }
}

impl TextFormat {
    pub fn cell(&self, x: f64) -> String {
        match self.decimals {
            Some(decimals) => number::cell(x, decimals),
            None => number::cell(x, 3)
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned(),
        }
    }

    pub fn line(&self, fields: impl IntoIterator<Item = String>) -> String {
        fields.into_iter().collect::<Vec<_>>().join(&self.separator) + &self.line_end
    }

    /// The cells of a matrix or frame that are shown.
    pub fn corner(&self, whole: Shape) -> Rect {
        Shape::new(whole.rows.min(self.rows), whole.cols.min(self.cols)).rect()
    }

    /// The `corner` of a frame whose size is `whole`.
    pub fn frame(&self, whole: Shape, names: &[String], corner: &Columns) -> String {
        let heading = |words: Vec<String>| self.line(std::iter::once("#".to_owned()).chain(words));
        let kind = |column: &Column| {
            if matches!(column, Column::Text(_)) {
                "STRING"
            } else {
                "FP64"
            }
            .to_owned()
        };
        let cell = |column: &Column, row| match column {
            Column::Numbers(numbers) => self.cell(numbers.view().at(row, 0)),
            Column::Text(text) => inert(text.get(row).unwrap_or(MISSING_TEXT)),
        };
        let mut text = format!(
            "# FRAME: nrow = {}, ncol = {}{}",
            whole.rows, whole.cols, self.line_end
        );
        text.extend(
            [
                names.iter().map(|name| inert(name)).collect(),
                corner.columns().iter().map(kind).collect(),
            ]
            .map(heading),
        );
        text.extend(
            (0..corner.shape().rows)
                .map(|row| self.line(corner.columns().iter().map(|col| cell(col, row)))),
        );
        text
    }

    pub fn matrix(&self, cells: &Dense) -> String {
        let cells = cells.to_array();
        if !self.sparse {
            return cells
                .rows()
                .into_iter()
                .map(|row| self.line(row.iter().map(|&x| self.cell(x))))
                .collect();
        }
        let stored = cells.indexed_iter().filter(|(_, x)| **x != 0.0);
        stored
            .map(|((row, col), &x)| {
                self.line([(row + 1).to_string(), (col + 1).to_string(), self.cell(x)])
            })
            .collect()
    }
}

/// `text` without the control characters that a terminal would act on. It may come from a site.
fn inert(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t'),
        "\u{fffd}",
    )
}
