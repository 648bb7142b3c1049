//! The report on a terminal.

use std::io::{self, Write};

use super::figures::{self, Table};
use super::report::Report;
use crate::net::printable;

/// The warnings come last, where a terminal leaves them in view.
pub(crate) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let crossovers = report
        .adapter()
        .map(|adapter| figures::crossovers(report, adapter));
    let tables = [
        Some(figures::measurements(report)),
        crossovers,
        Some(figures::devices(report)),
    ];
    write_tables(
        out,
        tables.into_iter().flatten(),
        report.notes.iter().chain(&report.warnings),
    )
}

pub(super) fn write_tables<'a>(
    out: &mut impl Write,
    tables: impl IntoIterator<Item = Table>,
    remarks: impl IntoIterator<Item = &'a String>,
) -> io::Result<()> {
    tables
        .into_iter()
        .try_for_each(|table| write_figures(out, table))?;
    remarks
        .into_iter()
        .try_for_each(|line| writeln!(out, "{}", printable(line)))
}

/// Names go to the left and figures to the right.
fn write_figures(out: &mut impl Write, mut table: Table) -> io::Result<()> {
    table
        .iter_mut()
        .flatten()
        .for_each(|cell| *cell = printable(cell));
    let width = |col: usize| {
        table
            .iter()
            .map(|row| row[col].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..table[0].len()).map(width).collect();
    for row in &table {
        let figures = row
            .iter()
            .zip(&widths)
            .skip(1)
            .map(|(cell, width)| format!("  {cell:>width$}"));
        writeln!(
            out,
            "{:2$}{}",
            row[0],
            figures.collect::<String>(),
            widths[0]
        )?;
    }
    writeln!(out)
}
