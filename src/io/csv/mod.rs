//! Delimited text, as people and spreadsheets save it.

mod body;
mod cell;
mod decimal;
mod frame;
mod header;
mod layout;
mod records;
mod sample;
mod write;

use rayon::prelude::*;

use self::body::{Body, Sink};
use self::cell::Spellings;
pub(crate) use self::cell::{as_cell, from_cell};
use self::layout::Structure;
use self::records::Field;
pub(super) use self::write::write;
use super::columns::Rules;
use super::source::Source;
use super::{Problem, ReadError, ReadOptions, Request, Table};
use crate::matrix::{Block, Dense, Pool, Shape};

/// The control character that stands in for a separator of several characters.
pub(super) const UNIT_SEPARATOR: u8 = 0x1f;

/// Reads a matrix or frame whose separator, unless a setting gives another, is `usual` or else is
/// detected.
pub(super) fn read(
    source: &Source,
    request: &Request<'_>,
    usual: Option<char>,
) -> Result<Table, ReadError> {
    let options = &request.options;
    let detect = |options: &ReadOptions| {
        Structure::detect(
            source,
            &ReadOptions {
                separator: options.separator.or(usual),
                ..options.clone()
            },
        )
    };
    let layout = detect(options);
    if let Some(own) = &request.binding {
        // Declaring that there is no header hides no record and shows none.
        let header = options.header.filter(|&header| !header).or(own.header);
        let own = ReadOptions {
            header,
            frame: options.frame,
            ..own.clone()
        };
        match (detect(&own), &layout) {
            (Ok(own), Ok(layout)) if own == *layout => {}
            (Err(error), Err(_)) => return Err(error),
            _ => return Err(Problem::OwnerDecides.into()),
        }
    }
    let layout = match (layout, options.rows.zip(options.cols)) {
        (Err(error), Some((rows, cols)))
            if matches!(error.problem(), Problem::Empty) && rows == 0 && cols <= 1 << 20 =>
        {
            return Ok(Dense::new(Shape::new(0, cols), Vec::new()).into());
        }
        (layout, _) => layout?,
    };
    let rules = Rules::new(options, layout.names.as_deref(), layout.cols())?;
    let spelling = Spellings::new(
        decimal::mark(source, &layout, options.decimal)?,
        options,
        &rules,
    );
    let body = Body::survey(source, &layout, options)?;
    body.check_length()?;
    let block: Block = match options.frame {
        true => frame::read(&body, &spelling, &rules, request)?.into(),
        false => read_matrix(&body, &spelling, request.pool)?.into(),
    };
    Ok(Table {
        block,
        names: layout.names,
    })
}

fn read_matrix(body: &Body<'_>, spelling: &Spellings, pool: &Pool) -> Result<Dense, ReadError> {
    let shape = Shape::new(body.rows(), body.layout.cols());
    let mut values = pool.take(shape.cells())?;
    let parts = split(
        &mut values,
        body.chunks.iter().map(|chunk| chunk.rows * shape.cols),
    );
    let parsed =
        body.chunks
            .par_iter()
            .zip(parts)
            .map_init(Vec::new, |scratch, (chunk, values)| {
                body.parse(
                    chunk,
                    scratch,
                    &mut Rows {
                        values,
                        cols: shape.cols,
                        spelling,
                    },
                )
            });
    parsed.find_map_first(Result::err).map_or(Ok(()), Err)?;
    Ok(Dense::new(shape, values))
}

/// `values`, cut into parts of these lengths.
fn split<T>(mut values: &mut [T], lens: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lens.map(|len| values.split_off_mut(..len).expect("the lengths add up"))
        .collect()
}

/// One chunk's rows of a matrix.
struct Rows<'a> {
    values: &'a mut [f64],
    cols: usize,
    spelling: &'a Spellings,
}

impl Sink<'_> for Rows<'_> {
    fn takes_bare_numbers(&self, col: usize) -> bool {
        self.spelling.of(col).is_plain
    }

    fn number(&mut self, row: usize, col: usize, value: f64) {
        self.values[row * self.cols + col] = value;
    }

    fn field(&mut self, row: usize, col: usize, field: Field<'_>) -> Result<(), Problem> {
        let value = self
            .spelling
            .of(col)
            .number(field)
            .or_else(|| cell::truth(field.bytes).map(f64::from));
        self.number(row, col, value.ok_or(Problem::NotANumber)?);
        Ok(())
    }
}
