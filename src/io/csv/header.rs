//! Tells titles and column names from records.
//!
//! Names go to the analyst, and a record taken for names is lost, so a row is a header only on
//! evidence.

use rustc_hash::FxHashSet;

use super::cell::Look;
use super::sample::Row;

const MAX_TITLE_ROWS: usize = 32;

/// What lies below one cell of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Below {
    Nothing,
    /// The same text again.
    Itself,
    Numbers,
    /// A few labels that repeat.
    Categories,
    Text,
}

fn below(row: &Row<'_>, col: usize, rest: &[Row<'_>]) -> Below {
    // R's `write.table` gives the column of row names no cell in the header.
    let cells = rest.iter().filter_map(|other| {
        other
            .fields
            .get(col + usize::from(other.len() == row.len() + 1))
    });
    let cells: Vec<_> = cells
        .map(|&field| (field.bytes, Look::of(field)))
        .filter(|cell| cell.1 != Look::Missing)
        .collect();
    let distinct: FxHashSet<_> = cells.iter().map(|cell| cell.0).collect();
    match cells.iter().filter(|cell| cell.1 == Look::Number).count() {
        _ if cells.is_empty() => Below::Nothing,
        _ if distinct.contains(row.fields[col].bytes) => Below::Itself,
        numbers if 2 * numbers >= cells.len() => Below::Numbers,
        _ if 2 * distinct.len() <= cells.len() => Below::Categories,
        _ => Below::Text,
    }
}

/// Whether `row` names the columns of `rest`, if that can be told.
pub(super) fn is_header(row: &Row<'_>, rest: &[Row<'_>]) -> Option<bool> {
    let texts = row
        .looks()
        .enumerate()
        .filter(|&(_, look)| look == Look::Text);
    let belows: Vec<Below> = texts.map(|(col, _)| below(row, col, rest)).collect();
    let has = |kind| belows.contains(&kind);
    if belows.is_empty() || row.looks().any(|look| look == Look::Number) {
        return (!has(Below::Numbers) && !numbers_columns(row, rest)).then_some(false);
    }
    let stands_out = has(Below::Numbers)
        || has(Below::Categories)
        || belows.iter().all(|&kind| kind == Below::Nothing);
    match (stands_out, has(Below::Itself)) {
        (true, true) if has(Below::Numbers) => Some(true),
        (true, true) | (false, false) => None,
        (is_header, _) => Some(is_header),
    }
}

/// Whether a row counts up from 0, as pandas names columns by default, or through years, unlike the
/// row below.
fn numbers_columns(row: &Row<'_>, rest: &[Row<'_>]) -> bool {
    let whole = |bytes: &[u8]| str::from_utf8(bytes).ok()?.parse::<i64>().ok();
    let numbers = |row: &Row<'_>| -> Option<Vec<i64>> {
        row.fields
            .iter()
            .filter(|&&field| Look::of(field) == Look::Number)
            .map(|field| whole(field.bytes))
            .collect()
    };
    let (Some(names), Some(next)) = (numbers(row), rest.first()) else {
        return false;
    };
    let counts_up = names.len() > 1
        && names
            .windows(2)
            .all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let is_year = |number: &i64| (1900..2100).contains(number);
    counts_up
        && match numbers(next) {
            _ if names[0] == 0 && row.looks().any(|look| look == Look::Text) => false,
            None => names[0] == 0 || is_year(&names[0]),
            Some(next) => is_year(&names[0]) && !next.iter().any(is_year),
        }
}

/// The number of rows above a table that is `width` cells wide. Unless `headed` is false, it may
/// have a header.
pub(super) fn title_rows(rows: &[Row<'_>], width: usize, headed: Option<bool>) -> usize {
    let starts_with_text = |row: &Row<'_>| row.looks().next() == Some(Look::Text);
    let heads_table = |&at: &usize| {
        let (names, filled) = (&rows[at], rows[at].filled());
        let sparse = |row: &Row<'_>| row.filled() <= 2.max(filled / 2) || row.len() + 1 < width;
        rows[..at]
            .iter()
            .all(|row| starts_with_text(row) && row.filled() < filled && sparse(row))
            && names.len() + 1 >= width
            && names.looks().all(|look| look != Look::Number)
            && is_header(names, &rows[at + 1..]) != Some(false)
    };
    // With no header after it, a row is a title only if it can be neither a record nor the header.
    let is_remark = |&(at, row): &(usize, &Row<'_>)| {
        let comment = row.fields[0].bytes.starts_with(b"#") && row.len() != width;
        let rest = &rows[at + 1..];
        let padded = || {
            headed.is_none()
                && below(row, 0, rest) == Below::Numbers
                && rest.iter().any(|row| row.filled() > 1)
        };
        comment
            || (row.filled() == 1
                && width > 1
                && starts_with_text(row)
                && (row.len() == 1 || padded()))
    };
    let remarks = rows.iter().enumerate().take_while(is_remark).count();
    let above_header = (1..rows.len().min(MAX_TITLE_ROWS))
        .rfind(heads_table)
        .filter(|_| headed != Some(false));
    match above_header {
        Some(at) => at.max(remarks),
        None if remarks > 0
            && headed != Some(false)
            && has_row_names(&rows[remarks - 1], &rows[remarks..]) =>
        {
            remarks - 1
        }
        None => remarks,
    }
}

/// Whether `records` start with row names for which `header` has no cell: in quotes, or counting
/// from 1.
pub(super) fn has_row_names(header: &Row<'_>, records: &[Row<'_>]) -> bool {
    let is_named = |(index, row): (usize, &Row<'_>)| {
        let name = row.fields[0];
        row.len() == header.len() + 1
            && (name.quoted || name.bytes == (index + 1).to_string().as_bytes())
    };
    let last_is_used = records
        .iter()
        .any(|row| !row.fields[row.len() - 1].bytes.is_empty());
    last_is_used && records.iter().enumerate().all(is_named)
}
