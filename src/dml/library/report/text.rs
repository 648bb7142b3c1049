//! Numbers and tables as text.

use std::fmt;

use crate::net::printable;

/// `number` to so many significant digits, without the zeros that would end it.
pub fn significant(number: f64, digits: usize) -> String {
    let rounded: f64 = format!("{number:.*e}", digits - 1)
        .parse()
        .unwrap_or(number);
    match rounded.abs() {
        size if size.is_nan() => "NA".to_owned(),
        0.0 | 1e-4..1e12 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// Writes `rows` with their first cells aligned left and the others right. Names come from the
/// sites, so control characters are replaced.
pub fn write_columns<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<[String; N]> = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| printable(&cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|col| {
        rows.iter()
            .map(|row| row[col].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in rows {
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
            row.iter()
                .enumerate()
                .map(pad)
                .collect::<Vec<_>>()
                .join("  ")
                .trim_end()
        )?;
    }
    Ok(())
}
