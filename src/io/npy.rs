//! NumPy's `.npy` files of any real numeric type, in either order.

use std::io::{self, Write};
use std::ops::Range;

use half::f16;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use rayon::prelude::*;

use super::source::Source;
use super::{Problem, ReadError, Table};
use crate::matrix::{Dense, Pool, Shape};

/// The cells that one thread reads at a time.
const PANEL: usize = 1 << 17;

/// Turns a file's bytes into as many numbers.
type Decode = fn(&[u8], &mut [f64]);

/// The size and decoder of the type that NumPy spells `descriptor`.
fn element(descriptor: &str) -> Option<(usize, Decode)> {
    let (order, code) = descriptor.split_at_checked(1)?;
    macro_rules! decoder {
        ($stored:ty, $from:ident, $widen:expr) => {
            Some((size_of::<$stored>(), |bytes, out| {
                let stored = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| <$stored>::$from(bytes));
                out.iter_mut()
                    .zip(stored.map($widen))
                    .for_each(|(cell, value)| *cell = value);
            }))
        };
    }
    macro_rules! decoders {
        ($($code:pat => $stored:ty, $widen:expr;)*) => {
            match (code, order) {
                $(($code, "<" | "|") => decoder!($stored, from_le_bytes, $widen),
                  ($code, ">") => decoder!($stored, from_be_bytes, $widen),)*
                _ => None,
            }
        };
    }
    decoders! {
        "f8" => f64, f64::from;
        "f4" => f32, f64::from;
        "f2" => f16, f64::from;
        "i8" => i64, |number| number as f64;
        "i4" => i32, f64::from;
        "i2" => i16, f64::from;
        "i1" => i8, f64::from;
        "u8" => u64, |number| number as f64;
        "u4" => u32, f64::from;
        "u2" => u16, f64::from;
        "u1" | "b1" => u8, f64::from;
    }
}

/// The header and its length.
fn header(head: &[u8]) -> Result<(Header, usize), Problem> {
    const DAMAGED: Problem = Problem::Damaged("its .npy header is not valid");
    let claimed = match *head.get(6..12).ok_or(DAMAGED)? {
        [1, _, a, b, ..] => 10 + usize::from(u16::from_le_bytes([a, b])),
        [_, _, a, b, c, d] => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => return Err(DAMAGED),
    };
    // The library allocates whatever length is claimed, and its time grows steeply with nested
    // brackets.
    let mut text = head.get(..claimed).ok_or(DAMAGED)?;
    if text[10..]
        .iter()
        .filter(|byte| b"([{".contains(byte))
        .count()
        > 3
    {
        return Err(Problem::Unsupported(
            "an array of records: save an array of plain numbers",
        ));
    }
    Ok((
        Header::from_reader(&mut text).map_err(|_| DAMAGED)?,
        claimed,
    ))
}

pub(super) fn read(source: &Source, pool: &Pool) -> Result<Table, ReadError> {
    let array = Array::open(source)?;
    Ok(array.read(source, 0..array.shape.rows, pool)?.into())
}

/// What a file's header says.
pub(super) struct Array {
    pub shape: Shape,
    start: usize,
    size: usize,
    decode: Decode,
    is_native: bool,
    is_by_columns: bool,
}

impl Array {
    pub fn open(source: &Source) -> Result<Self, ReadError> {
        let (header, start) = header(&source.head()?)?;
        let descriptor = header
            .type_descriptor
            .as_string()
            .map_or("", String::as_str);
        let (size, decode) = element(descriptor).ok_or(Problem::Unsupported(
            "an array of something other than real numbers",
        ))?;
        let shape = match header.shape[..] {
            [] => Shape::SCALAR,
            [rows] => Shape::new(rows, 1),
            [rows, cols] => Shape::new(rows, cols),
            _ => return Err(Problem::Unsupported("an array of more than two dimensions").into()),
        };
        if shape.cells().saturating_mul(size) as u64 != source.len() - start as u64 {
            return Err(Problem::Damaged("its length is not what its header says").into());
        }
        super::check_claim(shape, source.len())?;

        Ok(Self {
            shape,
            start,
            size,
            decode,
            is_native: cfg!(target_endian = "little") && descriptor == "<f8",
            is_by_columns: header.layout.is_fortran() && shape.rows.min(shape.cols) > 1,
        })
    }

    pub fn read(
        &self,
        source: &Source,
        wanted: Range<usize>,
        pool: &Pool,
    ) -> Result<Dense, ReadError> {
        let Self {
            shape,
            start,
            size,
            decode,
            ..
        } = *self;
        let mut values = pool.take(wanted.len() * shape.cols)?;
        let fetch = |first: usize, out: &mut [f64], scratch: &mut Vec<u8>| {
            let from = (start + first * size) as u64;
            if self.is_native {
                return Ok(source.fill(from, bytemuck::cast_slice_mut(out))?);
            }
            source
                .window(from..from + (out.len() * size) as u64, scratch)
                .map(|bytes| decode(bytes, out))
        };
        if self.is_by_columns {
            // Each thread gathers a stretch of a few columns at a time, and deals them out to its rows.
            const GROUP: usize = 16;
            let rows = PANEL / GROUP;
            values
                .par_chunks_mut(rows * shape.cols)
                .enumerate()
                .try_for_each(|(panel, out)| {
                    let (len, mut scratch) = (out.len() / shape.cols, Vec::new());
                    let mut gathered = vec![0.0; len * GROUP];
                    (0..shape.cols).step_by(GROUP).try_for_each(|first| {
                        let cols = first..shape.cols.min(first + GROUP);
                        for (col, stretch) in cols.clone().zip(gathered.chunks_mut(len)) {
                            fetch(
                                col * shape.rows + wanted.start + panel * rows,
                                stretch,
                                &mut scratch,
                            )?;
                        }
                        for (row, out) in out.chunks_mut(shape.cols).enumerate() {
                            out[cols.clone()]
                                .iter_mut()
                                .zip(gathered[row..].iter().step_by(len))
                                .for_each(|(to, &from)| *to = from);
                        }
                        Ok::<_, Problem>(())
                    })
                })?;
        } else {
            let panels = values.par_chunks_mut(PANEL).enumerate();
            panels.try_for_each_init(Vec::new, |scratch, (panel, out)| {
                fetch(wanted.start * shape.cols + panel * PANEL, out, scratch)
            })?;
        }
        Ok(Dense::new(Shape::new(wanted.len(), shape.cols), values))
    }
}

pub(super) fn write(out: &mut dyn Write, dense: &Dense) -> io::Result<()> {
    let Shape { rows, cols } = dense.shape();
    let header = Header {
        type_descriptor: f64::type_descriptor(),
        layout: Layout::Standard,
        shape: vec![rows, cols],
    };
    out.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    match dense.view().as_slice() {
        Some(all) => out.write_all(bytemuck::cast_slice(all)),
        None => dense
            .view()
            .rows()
            .try_for_each(|row| out.write_all(bytemuck::cast_slice(row))),
    }
}
