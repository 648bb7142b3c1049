//! Turns a frame's columns into numbers by given dictionaries, and back.

use rustc_hash::FxHashMap;

use super::key;
use crate::cpu::Context;
use crate::matrix::{
    Block, Column, Columns, Dense, DensifyError, Labels, Pooled, Shape, Sparse, Text, View,
};
use crate::ops::{Code, Coding, ComputeError, Number};

/// Gives each row of one column its code.
enum Coder<'a> {
    /// The code of each label, and last that of a missing value.
    Labels { rows: &'a [u32], codes: Vec<f64> },
    Numbers {
        rows: View<'a>,
        code: NumberCode<'a>,
        missing: f64,
    },
}

enum NumberCode<'a> {
    Value,
    Known(FxHashMap<u64, f64>),
    Bins(&'a [Number]),
}

impl<'a> Coder<'a> {
    fn new(column: &'a Column, coding: &'a Coding) -> Result<Self, ComputeError> {
        let levels = if let Code::Levels(levels) = &coding.code {
            &levels[..]
        } else {
            &[]
        };
        let numbered = || levels.iter().map(String::as_str).zip((1..).map(f64::from));
        let places: FxHashMap<&str, f64> = numbered().collect();
        let of_label = |label: &str| match &coding.code {
            Code::Value => Text::number(label).ok_or(DensifyError::Text),
            Code::Levels(_) => Ok(places.get(label).copied().unwrap_or(f64::NAN)),
            Code::Bins(edges) => Text::number(label)
                .map(|number| bin(edges, number))
                .ok_or(DensifyError::Text),
            &Code::Hash(buckets) => Ok(hash(label, buckets)),
        };
        let missing = coding.fill.as_deref().map_or(Ok(f64::NAN), of_label)?;
        Ok(match column {
            Column::Text(text) => {
                // A label that no row has any longer need not be a number.
                let code = |(label, count): (&String, usize)| {
                    if count > 0 {
                        of_label(label)
                    } else {
                        Ok(f64::NAN)
                    }
                };
                let codes = text
                    .labels()
                    .iter()
                    .zip(text.counts())
                    .map(code)
                    .chain([Ok(missing)]);
                Self::Labels {
                    rows: text.codes(),
                    codes: codes.collect::<Result<_, _>>()?,
                }
            }
            Column::Numbers(numbers) => {
                let code = match &coding.code {
                    Code::Value => NumberCode::Value,
                    Code::Bins(edges) => NumberCode::Bins(edges),
                    Code::Levels(_) => NumberCode::Known(
                        numbered()
                            .filter_map(|(label, code)| Some((key(Text::number(label)?), code)))
                            .collect(),
                    ),
                    &Code::Hash(buckets) => {
                        let hashed = |key| (key, hash(&Text::label(f64::from_bits(key)), buckets));
                        // `encode` has reserved room for this.
                        let counts = super::value_counts(numbers);
                        NumberCode::Known(counts.into_keys().map(hashed).collect())
                    }
                };
                Self::Numbers {
                    rows: numbers.view(),
                    code,
                    missing,
                }
            }
        })
    }

    #[inline]
    fn code(&self, row: usize) -> f64 {
        match self {
            Self::Labels { rows, codes } => codes[(rows[row] as usize).min(codes.len() - 1)],
            Self::Numbers {
                rows,
                code,
                missing,
            } => match (rows.at(row, 0), code) {
                (value, _) if value.is_nan() => *missing,
                (value, NumberCode::Value) => value,
                (value, NumberCode::Known(codes)) => {
                    codes.get(&key(value)).copied().unwrap_or(f64::NAN)
                }
                (value, NumberCode::Bins(edges)) => bin(edges, value),
            },
        }
    }
}

fn bin(edges: &[Number], value: f64) -> f64 {
    if value.is_nan() {
        value
    } else {
        (edges[1..edges.len() - 1].partition_point(|edge| edge.0 < value) + 1) as f64
    }
}

fn hash(label: &str, buckets: u32) -> f64 {
    let hash = label.encode_utf16().fold(0i32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    f64::from(hash.unsigned_abs() % buckets + 1)
}

/// The first column that each coding makes.
fn offsets(codings: &[Coding]) -> impl Iterator<Item = usize> {
    codings.iter().scan(0, |next, coding| {
        Some(std::mem::replace(next, *next + coding.width()))
    })
}

pub fn encode(
    frame: &Columns,
    codings: &[Coding],
    shape: Shape,
    context: Context,
) -> Result<Block, ComputeError> {
    let table_size = |coding: &Coding| match (&frame.columns()[coding.source], &coding.code) {
        (Column::Text(text), _) => text.labels().len() * size_of::<f64>(),
        (Column::Numbers(_), Code::Hash(_)) => shape.rows * 4 * size_of::<(u64, f64)>(),
        (Column::Numbers(_), _) => 0,
    };
    let _reserved = context.pool.reserve(
        codings
            .iter()
            .map(table_size)
            .fold(0, usize::saturating_add),
    )?;
    let coders = context.map(codings.iter().collect(), |coding| {
        Coder::new(&frame.columns()[coding.source], coding)
    })?;
    let placed = |((coder, coding), offset): ((Result<_, _>, &Coding), _)| {
        Ok((coder?, coding.one_hot, offset))
    };
    let coders: Vec<(Coder<'_>, bool, usize)> = coders
        .into_iter()
        .zip(codings)
        .zip(offsets(codings))
        .map(placed)
        .collect::<Result<_, ComputeError>>()?;
    let cells = |row: usize| {
        coders
            .iter()
            .filter_map(
                move |&(ref coder, one_hot, offset)| match (coder.code(row), one_hot) {
                    (code, false) => Some((offset, code)),
                    (code, true) => (!code.is_nan()).then(|| (offset + code as usize - 1, 1.0)),
                },
            )
    };
    if Sparse::suits(shape, shape.rows.saturating_mul(codings.len())) {
        let sparse = Sparse::from_rows(
            shape,
            context.pool,
            |_| codings.len(),
            |row, out| {
                cells(row).for_each(|(col, value)| out.push(col, value));
            },
        );
        return Ok(sparse?.into());
    }
    let dense = context.build(shape, |rows, out| {
        for (row, out) in rows.zip(out.chunks_exact_mut(shape.cols)) {
            out.fill(0.0);
            cells(row).for_each(|(col, value)| out[col] = value);
        }
    });
    dense.map(Block::from)
}

pub fn decode(
    x: &Block,
    codings: &[Coding],
    context: Context,
) -> Result<Vec<Column>, ComputeError> {
    let x = if let Block::Frame(_) = x {
        &Block::from(x.to_dense(context.pool)?)
    } else {
        x
    };
    let column = |(coding, offset): (&Coding, usize)| {
        let code = |row| match (
            first_entry(x, row, offset..offset + coding.width()),
            coding.one_hot,
        ) {
            (entry, false) => entry.map_or(0.0, |(_, value)| value),
            (entry, true) => entry
                .filter(|(_, value)| !value.is_nan())
                .map_or(f64::NAN, |(col, _)| (col - offset + 1) as f64),
        };
        decode_column((0..x.shape().rows).map(code), &coding.code, context)
    };
    context
        .map(codings.iter().zip(offsets(codings)).collect(), column)?
        .into_iter()
        .collect()
}

/// The first cell other than 0 among some columns of a row.
fn first_entry(x: &Block, row: usize, mut cols: std::ops::Range<usize>) -> Option<(usize, f64)> {
    match x {
        Block::Sparse(x) => x
            .entries(row)
            .find(|&(col, value)| cols.contains(&col) && value != 0.0),
        _ => {
            let row = x.as_dense()?.view().row(row);
            cols.find(|&col| row[col] != 0.0).map(|col| (col, row[col]))
        }
    }
}

/// A bin becomes its midpoint, and a hash stays as it is.
fn decode_column(
    codes: impl ExactSizeIterator<Item = f64>,
    code: &Code,
    context: Context,
) -> Result<Column, ComputeError> {
    let index = |code: f64| (code >= 0.5).then(|| code.round() as usize - 1);
    let values = match (code, code.values()) {
        (Code::Levels(levels), None) => {
            let mut labels = Labels::default();
            let distinct: Vec<u32> = levels.iter().map(|label| labels.code(label)).collect();
            let rows = codes.map(|code| {
                *index(code)
                    .and_then(|index| distinct.get(index))
                    .unwrap_or(&Text::MISSING)
            });
            return Ok(Column::Text(Text::new(
                Pooled::collect(context.pool, rows)?,
                labels.into_vec(),
            )));
        }
        (_, values) => values.unwrap_or_default(),
    };
    let value = |number| match code {
        Code::Value | Code::Hash(_) => number,
        Code::Levels(_) | Code::Bins(_) => *index(number)
            .and_then(|index| values.get(index))
            .unwrap_or(&f64::NAN),
    };
    let cells = Pooled::collect(context.pool, codes.map(value))?;
    Ok(Column::Numbers(Dense::new(
        Shape::new(cells.len(), 1),
        cells,
    )))
}
