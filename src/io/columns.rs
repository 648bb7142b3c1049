//! The settings for single columns, and their effect on a table that has been read.

use rustc_hash::FxHashMap;

use super::{Problem, ReadError, ReadOptions, Table, normalize};
use crate::matrix::{
    Block, Column, ColumnKind, Columns, Dense, DensifyError, OutOfMemory, Pool, Sparse, Text,
};

/// What the settings say of one column.
#[derive(Default)]
pub(super) struct Rule {
    pub kind: Option<ColumnKind>,
    /// The cells that are missing here, beside those that are so everywhere.
    pub missing: Vec<String>,
    lowercase: bool,
}

/// The settings for a table whose columns are known.
pub(super) struct Rules {
    /// The cells that are missing everywhere, in place of the usual ones.
    pub missing: Option<Vec<String>>,
    pub by_column: FxHashMap<usize, Rule>,
    pub hidden: Vec<usize>,
}

/// The column and the cell of an entry such as `sex=9`. One such as `<=0.5` is a cell as a whole.
pub(crate) fn for_one_column(entry: &str) -> Option<(&str, &str)> {
    entry
        .split_once('=')
        .filter(|(column, _)| column.contains(char::is_alphanumeric))
}

/// The positions of the columns called `name`. `C1`, `C2` and so on serve where there is none.
pub(super) fn positions(name: &str, names: Option<&[String]>, cols: usize) -> Vec<usize> {
    let named = |key: fn(&str) -> String| {
        let (wanted, names) = (key(name), names.unwrap_or_default());
        let found: Vec<usize> = (0..names.len())
            .filter(|&col| key(&names[col]) == wanted)
            .collect();
        (!found.is_empty()).then_some(found)
    };
    let numbered = || {
        name.strip_prefix('C')?
            .parse::<usize>()
            .ok()?
            .checked_sub(1)
            .filter(|&col| col < cols)
    };
    named(normalize)
        .or_else(|| named(|name| normalize(name).to_lowercase()))
        .unwrap_or_else(|| Vec::from_iter(numbered()))
}

impl Rules {
    pub fn new(
        options: &ReadOptions,
        names: Option<&[String]>,
        cols: usize,
    ) -> Result<Self, Problem> {
        let mut by_column = FxHashMap::<usize, Rule>::default();
        let mut set = |name: &str, change: &dyn Fn(&mut Rule)| {
            let found = positions(name, names, cols);
            found
                .iter()
                .for_each(|&col| change(by_column.entry(col).or_default()));
            if found.is_empty() {
                Err(Problem::NoColumn(name.to_owned()))
            } else {
                Ok(())
            }
        };
        for (names, kind) in [
            (&options.text_columns, ColumnKind::Text),
            (&options.number_columns, ColumnKind::Numbers),
        ] {
            names
                .iter()
                .try_for_each(|name| set(name, &|rule| rule.kind = Some(kind)))?;
        }
        options
            .lowercase_columns
            .iter()
            .try_for_each(|name| set(name, &|rule| rule.lowercase = true))?;
        let (entries, mut everywhere) =
            (options.missing.as_deref().unwrap_or_default(), Vec::new());
        for entry in entries {
            match for_one_column(entry) {
                Some((name, cell)) => set(name, &|rule| rule.missing.push(cell.trim().to_owned()))?,
                None => everywhere.push(entry.clone()),
            }
        }
        let replaces_the_usual =
            options.missing.is_some() && (entries.is_empty() || !everywhere.is_empty());
        let hidden: Vec<usize> = options
            .hidden_columns
            .iter()
            .flat_map(|name| positions(name, names, cols))
            .collect();
        by_column.retain(|col, _| !hidden.contains(col));
        Ok(Self {
            missing: replaces_the_usual.then_some(everywhere),
            by_column,
            hidden,
        })
    }

    /// The columns whose kind the reader has to work out, and has to be sure of.
    pub fn undeclared(
        &self,
        options: &ReadOptions,
        names: Option<&[String]>,
        cols: usize,
    ) -> Vec<usize> {
        let mut used: Vec<usize> = match &options.used_columns {
            _ if options.allow_mixed => Vec::new(),
            Some(used) => used
                .iter()
                .flat_map(|name| positions(name, names, cols))
                .collect(),
            None => (0..cols).collect(),
        };
        used.retain(|&col| self.kind(col).is_none() && !self.hidden.contains(&col));
        used
    }

    /// The kind that is set for a column.
    pub fn kind(&self, col: usize) -> Option<ColumnKind> {
        self.by_column.get(&col)?.kind
    }

    /// The cells that are missing in the column `col`, or with `None` in every column.
    fn codes(&self, col: Option<usize>) -> impl Iterator<Item = &String> {
        let own = col
            .and_then(|col| self.by_column.get(&col))
            .map(|rule| &rule.missing);
        self.missing.iter().chain(own).flatten()
    }

    fn numeric_codes(&self, col: Option<usize>) -> Vec<f64> {
        self.codes(col)
            .filter_map(|code| code.parse().ok())
            .collect()
    }

    /// `block` with a missing value in each cell that a code spells. Delimited text has had that
    /// done as it was read.
    pub fn blank(&self, block: Block, pool: &Pool) -> Result<Block, OutOfMemory> {
        let with_own = self
            .by_column
            .iter()
            .filter(|(_, rule)| !rule.missing.is_empty());
        let own: FxHashMap<usize, Vec<f64>> = with_own
            .map(|(&col, _)| (col, self.numeric_codes(Some(col))))
            .collect();
        if self.missing.is_none() && own.is_empty() {
            return Ok(block);
        }
        let everywhere = self.numeric_codes(None);
        let number = |col: usize, value: f64| {
            if own.get(&col).unwrap_or(&everywhere).contains(&value) {
                f64::NAN
            } else {
                value
            }
        };
        let dense = |cells: &Dense, first: usize| {
            let (mut blanked, cols) = (
                pool.take(cells.shape().cells())?,
                (first..first + cells.shape().cols).cycle(),
            );
            blanked
                .iter_mut()
                .zip(cells.view().cells().zip(cols))
                .for_each(|(to, (value, col))| *to = number(col, value));
            Ok(Dense::new(cells.shape(), blanked))
        };
        let column = |col: usize, column: &Column| match column {
            Column::Numbers(cells) => dense(cells, col).map(Column::Numbers),
            Column::Text(text) => {
                let label = |row| {
                    text.get(row)
                        .filter(|label| !self.codes(Some(col)).any(|code| code == label))
                };
                Text::from_cells((0..column.rows()).map(label), pool).map(Column::Text)
            }
        };
        let blanks_zeros = own
            .values()
            .chain([&everywhere])
            .any(|codes| codes.contains(&0.0));
        Ok(match &block {
            Block::Frame(frame) => with_columns(frame, pool, column)?.into(),
            _ if everywhere.is_empty() && own.is_empty() => block,
            Block::Dense(cells) => dense(cells, 0)?.into(),
            Block::Sparse(cells) if blanks_zeros => dense(&cells.to_dense(pool)?, 0)?.into(),
            Block::Sparse(cells) => Sparse::from_rows(
                cells.shape(),
                pool,
                |row| cells.entries(row).len(),
                |row, out| {
                    cells
                        .entries(row)
                        .for_each(|(col, value)| out.push(col, number(col, value)))
                },
            )?
            .into(),
        })
    }

    /// Gives each column of a frame the kind and the letter case that are set for it.
    pub fn convert(&self, table: &mut Table, pool: &Pool) -> Result<(), ReadError> {
        let (Block::Frame(frame), false) = (&table.block, self.by_column.is_empty()) else {
            return Ok(());
        };
        let convert = |col: usize, column: &Column| {
            let (rule, labels) = (
                self.by_column.get(&col),
                (0..column.rows()).map(|row| column.label(row)),
            );
            Ok::<_, ReadError>(match (column, rule.and_then(|rule| rule.kind)) {
                (_, Some(ColumnKind::Numbers)) => Column::Numbers(
                    column
                        .to_numbers(pool)
                        .map_err(|cause| not_numbers(cause).in_column(table.name(col)))?,
                ),
                (Column::Text(_), _) if rule.is_some_and(|rule| rule.lowercase) => Column::Text(
                    Text::from_cells(labels.map(|label| Some(label?.to_lowercase())), pool)?,
                ),
                (Column::Numbers(_), Some(ColumnKind::Text)) => {
                    Column::Text(Text::from_cells(labels, pool)?)
                }
                _ => column.clone(),
            })
        };
        table.block = with_columns(frame, pool, convert)?.into();
        Ok(())
    }
}

pub(super) fn not_numbers(error: DensifyError) -> ReadError {
    match error {
        DensifyError::Memory(error) => error.into(),
        DensifyError::Text => Problem::NotANumber.into(),
    }
}

pub(super) fn with_columns<E: From<OutOfMemory>>(
    frame: &Columns,
    pool: &Pool,
    replace: impl Fn(usize, &Column) -> Result<Column, E>,
) -> Result<Columns, E> {
    let reservation = Columns::reserve(frame.shape().cols, pool)?;
    let columns = frame
        .columns()
        .iter()
        .enumerate()
        .map(|(col, column)| replace(col, column))
        .collect::<Result<_, _>>()?;
    Ok(Columns::new(frame.shape().rows, columns)
        .expect("the columns keep their lengths")
        .holding(reservation))
}
