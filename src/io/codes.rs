//! Applies `naStrings` to formats other than delimited text, so that a code such as -99 is missing
//! at every site.

use crate::matrix::{Block, Column, Columns, Dense, OutOfMemory, Pool, Sparse, Text};

/// `block` with a missing value in each cell that one of the `codes` spells.
pub(super) fn blank(block: Block, codes: &[String], pool: &Pool) -> Result<Block, OutOfMemory> {
    let numbers: Vec<f64> = codes.iter().filter_map(|code| code.parse().ok()).collect();
    let number = |value: f64| {
        if numbers.contains(&value) {
            f64::NAN
        } else {
            value
        }
    };
    let dense = |cells: &Dense| {
        let mut blanked = pool.take(cells.shape().cells())?;
        blanked
            .iter_mut()
            .zip(cells.view().cells())
            .for_each(|(to, value)| *to = number(value));
        Ok(Dense::new(cells.shape(), blanked))
    };
    let column = |column: &Column| match column {
        Column::Numbers(cells) => dense(cells).map(Column::Numbers),
        Column::Text(text) => {
            let label = |row| {
                text.get(row)
                    .filter(|label| !codes.iter().any(|code| code == label))
            };
            Text::from_cells((0..column.rows()).map(label), pool).map(Column::Text)
        }
    };
    Ok(match &block {
        Block::Frame(frame) => {
            let columns = frame
                .columns()
                .iter()
                .map(column)
                .collect::<Result<_, _>>()?;
            Columns::new(frame.shape().rows, columns)
                .expect("the columns keep their lengths")
                .into()
        }
        _ if numbers.is_empty() => block,
        Block::Dense(cells) => dense(cells)?.into(),
        Block::Sparse(cells) if numbers.contains(&0.0) => dense(&cells.to_dense(pool)?)?.into(),
        Block::Sparse(cells) => Sparse::from_rows(
            cells.shape(),
            pool,
            |row| cells.entries(row).len(),
            |row, out| {
                cells
                    .entries(row)
                    .for_each(|(col, value)| out.push(col, number(value)))
            },
        )?
        .into(),
    })
}
