//! Text formats that list a matrix's cells other than 0: Matrix Market, LIBSVM and SystemDS's text.

use std::io::Write;

use rayon::prelude::*;

use super::source::Source;
use super::write::{push_number, write_rows};
use super::{Format, Problem, ReadError, Request, Table, WriteError, check_claim};
use crate::matrix::{Block, Pool, Shape, Sparse};

const OUT_OF_BOUNDS: Problem = Problem::Damaged("a cell lies outside the stated `rows` and `cols`");

/// The line with which SystemDS writes a matrix of zeros.
const NO_ENTRIES: &[u8] = b"0 0 0";

/// A row, a column and a value.
type Entry = (u32, u32, f64);

/// The words of one line.
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.0.trim_ascii_start();
        let word;
        (word, self.0) = rest.split_at(
            rest.iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(rest.len()),
        );
        (!word.is_empty()).then_some(word)
    }
}

impl Words<'_> {
    fn whole(&mut self) -> Result<u32, Problem> {
        whole(self.next().unwrap_or_default())
    }

    fn number(&mut self) -> Result<f64, Problem> {
        number(self.next().unwrap_or_default())
    }

    fn end(mut self) -> Result<(), Problem> {
        self.next().map_or(Ok(()), |_| {
            Err(Problem::Damaged("the line has too many values"))
        })
    }

    /// A row and a column, counted from 1 in the file and from 0 here.
    fn position(&mut self, within: Shape) -> Result<(u32, u32), Problem> {
        let mut index = |len: usize| match self.whole()?.checked_sub(1) {
            None => Err(Problem::Damaged("rows and columns must be counted from 1")),
            Some(index) if index as usize >= len => Err(OUT_OF_BOUNDS),
            Some(index) => Ok(index),
        };
        Ok((index(within.rows)?, index(within.cols)?))
    }
}

fn whole(word: &[u8]) -> Result<u32, Problem> {
    let parsed = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
    parsed.ok_or(Problem::Damaged(
        "an index or size is not a whole number below 2^32",
    ))
}

fn number(word: &[u8]) -> Result<f64, Problem> {
    fast_float2::parse(word).map_err(|_| Problem::Damaged("a value is missing or is not a number"))
}

/// A line's words, unless it is empty or a comment.
fn words(line: &[u8]) -> Option<Words<'_>> {
    let line = line[..memchr::memchr2(b'%', b'#', line).unwrap_or(line.len())].trim_ascii();
    (!line.is_empty()).then_some(Words(line))
}

/// The format of a file that starts with `head`, if its lines are LIBSVM records or triples.
pub(super) fn recognise(head: &[u8]) -> Option<Format> {
    let end = memchr::memrchr2(b'\n', b'\r', head)
        .or_else(|| memchr::memrchr(b':', head).map(|colon| colon + 1));
    let lines = || {
        head[..end.unwrap_or(head.len())]
            .split(|byte| b"\r\n".contains(byte))
            .filter_map(words)
    };
    let is_record =
        |mut line: Words<'_>| line.number().is_ok() && line.all(|word| word.contains(&b':'));
    let is_triple = |mut line: Words<'_>| {
        !line.0.contains(&b'\t')
            && line
                .whole()
                .and(line.whole())
                .and(line.number())
                .and(line.end())
                .is_ok()
    };
    if lines().all(is_record) && lines().any(|line| line.0.contains(&b':')) {
        Some(Format::Libsvm)
    } else {
        (lines().next().is_some() && lines().all(is_triple)).then_some(Format::Text)
    }
}

/// Everything that `parse` makes of the lines from `start` on, in order.
fn parse_lines<T: Copy + Send>(
    source: &Source,
    start: u64,
    parse: impl Fn(Words<'_>, &mut Vec<T>) -> Result<(), Problem> + Sync,
) -> Result<Vec<T>, ReadError> {
    let newline = source.newline()?;
    let parts =
        source
            .chunks(start, newline)?
            .into_par_iter()
            .map_init(Vec::new, |scratch, chunk| {
                let (mut position, mut items) = (chunk.start, Vec::new());
                let bytes = source.window(chunk, scratch)?;
                // Each line and each colon makes at most one entry. All are copied once, sorted,
                // and perhaps mirrored.
                let most = 1 + memchr::memchr2_iter(newline, b':', bytes).count();
                source.reserve(3 * most * size_of::<Entry>())?;
                for line in bytes.split(|&byte| byte == newline) {
                    let parsed = words(line).map_or(Ok(()), |words| parse(words, &mut items));
                    parsed.map_err(|problem| {
                        source.blame(position, newline, problem).holding(line)
                    })?;
                    position += line.len() as u64 + 1;
                }
                Ok(items)
            });
    Ok(parts
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<Vec<_>, ReadError>>()?
        .concat())
}

/// The matrix of `entries`, which lie inside `shape`. Entries for one cell add up if `adds` is set.
fn assemble(
    source: &Source,
    shape: Shape,
    mut entries: Vec<Entry>,
    adds: bool,
    pool: &Pool,
) -> Result<Table, ReadError> {
    check_claim(shape, source.len())?;
    let cell = |&(row, col, _): &Entry| (row, col);
    entries.par_sort_by_key(cell);
    if !adds
        && entries
            .windows(2)
            .any(|pair| cell(&pair[0]) == cell(&pair[1]))
    {
        return Err(Problem::Damaged("a cell is listed twice").into());
    }
    let listed = entries.len();
    let sparse = Sparse::from_entries(shape, entries, pool)?;
    let justified = shape.cells() <= (1 << 16).max(listed * 32);
    Ok(if Sparse::suits(shape, listed) || !justified {
        sparse.into()
    } else {
        sparse.to_dense(pool)?.into()
    })
}

pub(super) fn read_text(source: &Source, request: &Request<'_>) -> Result<Table, ReadError> {
    // Stating more rows adds records of zeros.
    let rows = request
        .binding
        .as_ref()
        .map_or(request.options.rows, |own| own.rows);
    let within = Shape::new(
        rows.unwrap_or(usize::MAX),
        request.options.cols.unwrap_or(usize::MAX),
    );
    let entries = parse_lines(source, source.text_start()?, |mut line, entries| {
        if line.0 != NO_ENTRIES {
            let (row, col) = line.position(within)?;
            entries.push((row, col, line.number()?));
            line.end()?;
        }
        Ok(())
    })?;
    let extent =
        |index: fn(&Entry) -> u32| entries.iter().map(|entry| index(entry) as usize + 1).max();
    let rows = rows.or_else(|| extent(|entry| entry.0));
    let cols = request.options.cols.or_else(|| extent(|entry| entry.1));
    let (rows, cols) = rows.zip(cols).ok_or(Problem::Empty)?;
    assemble(source, Shape::new(rows, cols), entries, false, request.pool)
}

pub(super) fn read_libsvm(source: &Source, request: &Request<'_>) -> Result<Table, ReadError> {
    const LABEL: u32 = u32::MAX;
    let mut entries = parse_lines(source, source.text_start()?, |mut line, entries| {
        entries.push((0, LABEL, line.number()?));
        line.filter(|word| !word.starts_with(b"qid:"))
            .try_for_each(|word| {
                let colon = memchr::memchr(b':', word)
                    .ok_or(Problem::Damaged("a feature is not written as index:value"))?;
                let index = Some(whole(&word[..colon])?)
                    .filter(|&index| index != LABEL)
                    .ok_or(OUT_OF_BOUNDS)?;
                entries.push((0, index, number(&word[colon + 1..])?));
                Ok(())
            })
    })?;
    let indexes = || {
        entries
            .iter()
            .map(|entry| entry.1)
            .filter(|&index| index != LABEL)
    };
    let first = u32::from(indexes().all(|index| index > 0));
    let features = indexes()
        .max()
        .map_or(0, |last| (last - first) as usize + 1);
    let cols = match request.options.cols {
        // Sites share a width through `cols`, and one that happens to lack feature 0 would be
        // shifted by one.
        Some(_) if first == 0 => {
            return Err(Problem::Setting("with `cols`, features must be counted from 1").into());
        }
        Some(cols) if cols <= features => return Err(OUT_OF_BOUNDS.into()),
        stated => stated.unwrap_or(features + 1),
    };
    let mut rows = 0;
    for (row, col, _) in &mut entries {
        rows += usize::from(*col == LABEL);
        (*row, *col) = (
            (rows - 1) as u32,
            if *col == LABEL {
                (cols - 1) as u32
            } else {
                *col - first
            },
        );
    }
    if rows == 0 && request.options.cols.is_none() {
        return Err(Problem::Empty.into());
    }
    assemble(source, Shape::new(rows, cols), entries, false, request.pool)
}

pub(super) fn read_matrix_market(source: &Source, pool: &Pool) -> Result<Table, ReadError> {
    let (mut start, mut scratch) = (source.text_start()?, Vec::new());
    let mut next_line = || -> Result<Vec<u8>, Problem> {
        let line = start..source.next_line(start, source.newline()?)?;
        start = Some(line.end)
            .filter(|_| !line.is_empty())
            .ok_or(Problem::Damaged("it ends before its size is given"))?;
        source.reserve((line.end - line.start) as usize)?;
        Ok(source.window(line, &mut scratch)?.to_ascii_lowercase())
    };
    let banner = next_line()?;
    let [b"%%matrixmarket", b"matrix", layout, field, symmetry] =
        Words(&banner).take(6).collect::<Vec<_>>()[..]
    else {
        return Err(Problem::Damaged("its first line is not a Matrix Market banner").into());
    };
    let unsupported =
        Problem::Unsupported("a Matrix Market file of something other than real numbers");
    let (is_array, is_pattern, mirror) = match (layout, field, symmetry) {
        (b"array" | b"coordinate", b"real" | b"double" | b"integer" | b"unsigned-integer", _)
        | (b"coordinate", b"pattern", _) => {
            let mirror = match symmetry {
                b"general" => None,
                b"symmetric" => Some(1.0),
                b"skew-symmetric" => Some(-1.0),
                _ => return Err(unsupported.into()),
            };
            (layout == b"array", field == b"pattern", mirror)
        }
        _ => return Err(unsupported.into()),
    };
    let sizes = std::iter::repeat_with(&mut next_line)
        .find(|line| line.as_ref().map_or(true, |line| words(line).is_some()));
    let sizes = sizes.ok_or(Problem::Empty)??;
    let mut sizes = Words(&sizes);
    let shape = Shape::new(sizes.whole()? as usize, sizes.whole()? as usize);
    check_claim(shape, source.len())?;
    if mirror.is_some() && shape.rows != shape.cols {
        return Err(Problem::Damaged("a symmetric matrix must be square").into());
    }

    let miscounted = Problem::Damaged("it does not have as many entries as its header says");
    let mut entries: Vec<Entry> = if is_array {
        let values = parse_lines(source, start, |mut line, values| {
            values.push(line.number()?);
            line.end()
        })?;
        // Column by column, and of a symmetric matrix only from the diagonal down.
        let first_row = |col: u32| mirror.map_or(0, |sign| col + u32::from(sign < 0.0));
        let mut cells = (0..shape.cols as u32)
            .flat_map(|col| (first_row(col)..shape.rows as u32).map(move |row| (row, col)));
        let entries: Vec<Entry> = values
            .iter()
            .zip(&mut cells)
            .map(|(&value, (row, col))| (row, col, value))
            .collect();
        (entries.len() == values.len() && cells.next().is_none())
            .then_some(entries)
            .ok_or(miscounted)?
    } else {
        let count = sizes.whole()? as usize;
        let entries = parse_lines(source, start, |mut line, entries| {
            if count == 0 && line.0 == NO_ENTRIES {
                return Ok(());
            }
            let (row, col) = line.position(shape)?;
            entries.push((row, col, if is_pattern { 1.0 } else { line.number()? }));
            line.end()
        })?;
        (entries.len() == count)
            .then_some(entries)
            .ok_or(miscounted)?
    };
    if let Some(sign) = mirror {
        let off_diagonal = entries.iter().filter(|entry| entry.0 != entry.1);
        entries.extend(
            off_diagonal
                .map(|&(row, col, value)| (col, row, sign * value))
                .collect::<Vec<_>>(),
        );
    }
    entries.retain(|entry| entry.2 != 0.0);
    assemble(source, shape, entries, true, pool)
}

pub(super) fn write(
    out: &mut dyn Write,
    block: &Block,
    format: Format,
    pool: &Pool,
) -> Result<(), WriteError> {
    let sparse = match block {
        Block::Sparse(sparse) => sparse.clone(),
        _ => Sparse::from_dense(block.to_dense(pool)?.view(), pool)?,
    };
    let Shape { rows, cols } = sparse.shape();
    if format == Format::MatrixMarket {
        writeln!(
            out,
            "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {}",
            sparse.nonzeros()
        )?;
    }
    write_rows(out, rows, sparse.nonzeros() / rows.max(1), |run, text| {
        for (row, (col, value)) in
            run.flat_map(|row| sparse.entries(row).map(move |entry| (row, entry)))
        {
            write!(text, "{} {} ", row + 1, col + 1)?;
            push_number(text, value);
            text.push(b'\n');
        }
        Ok(())
    })?;
    // The last cell is always listed, so that the size is known without the .mtd file.
    if format == Format::Text
        && rows * cols > 0
        && sparse
            .entries(rows - 1)
            .last()
            .is_none_or(|last| last.0 + 1 < cols)
    {
        writeln!(out, "{rows} {cols} 0")?;
    }
    Ok(())
}
