//! A table of text, for a terminal, a spreadsheet or a page.

use std::fmt;

use crate::io::as_cell;
use crate::net::printable;

/// Rows of text under their headings. It displays in aligned columns.
///
/// Names and labels come from the sites, so each form keeps them as plain text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// One for each column.
    pub headings: Vec<String>,
    /// The cells. A short row ends in empty ones.
    pub rows: Vec<Vec<String>>,
    /// Sentences that belong under the table.
    pub notes: Vec<String>,
}

impl Grid {
    pub(crate) fn new(
        headings: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = impl Into<Vec<String>>>,
    ) -> Self {
        Self {
            headings: headings
                .into_iter()
                .map(|heading| heading.to_string())
                .collect(),
            rows: rows.into_iter().map(Into::into).collect(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn with_notes(self, notes: impl IntoIterator<Item = String>) -> Self {
        Self {
            notes: notes.into_iter().collect(),
            ..self
        }
    }

    /// The headings and then each row, all of one length, as `escape` spells their cells.
    fn lines(&self, escape: impl Fn(&str) -> String) -> Vec<Vec<String>> {
        let line = |row: &Vec<String>| {
            (0..self.headings.len())
                .map(|col| escape(row.get(col).map_or("", String::as_str)))
                .collect()
        };
        [&self.headings]
            .into_iter()
            .chain(&self.rows)
            .map(line)
            .collect()
    }

    /// As CSV, without the notes. No spreadsheet takes a cell for a formula.
    pub fn to_csv(&self) -> String {
        self.lines(|cell| as_cell(cell.trim()))
            .into_iter()
            .map(|line| line.join(",") + "\n")
            .collect()
    }

    /// As a Markdown table, with the notes under it.
    pub fn to_markdown(&self) -> String {
        let escape = |text: &str| {
            let escaped = |c: char| {
                r"\`*_[]<>|&~!#$"
                    .contains(c)
                    .then_some('\\')
                    .into_iter()
                    .chain([c])
            };
            String::from_iter(printable(text.trim_end()).chars().flat_map(escaped))
        };
        // Markdown drops the spaces that indent a level under its variable.
        let mut lines = self.lines(|cell| {
            cell.strip_prefix("  ")
                .map_or_else(|| escape(cell), |level| format!("&emsp;{}", escape(level)))
        });
        lines.insert(
            1,
            (0..self.headings.len())
                .map(|col| if col == 0 { ":--" } else { "--:" }.to_owned())
                .collect(),
        );
        let table = lines
            .into_iter()
            .map(|line| format!("| {} |\n", line.join(" | ")));
        table
            .chain(
                self.notes
                    .iter()
                    .map(|note| format!("\n{}\n", escape(note))),
            )
            .collect()
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines(printable);
        let width = |col: usize| {
            lines
                .iter()
                .map(|line| line[col].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths = Vec::from_iter((0..self.headings.len()).map(width));
        for line in &lines {
            let pad = |(col, cell): (usize, &String)| {
                let padding = " ".repeat(widths[col] - cell.chars().count());
                if col == 0 {
                    cell.clone() + &padding
                } else {
                    padding + cell
                }
            };
            writeln!(
                f,
                "{}",
                Vec::from_iter(line.iter().enumerate().map(pad))
                    .join("  ")
                    .trim_end()
            )?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{}", printable(note)))
    }
}
