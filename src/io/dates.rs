//! Respells a frame's dates in ISO's form, where only one reading fits them.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime};

use super::columns::{Rules, with_columns};
use super::{Ambiguity, Problem, ReadError, ReadOptions, Table};
use crate::matrix::{Block, Column, ColumnKind, Pool, Text, date};

/// A year of two digits leaves the century open, so it needs a setting.
const SPELLINGS: [&str; 17] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
];
const SHORT_SPELLINGS: [&str; 4] = ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"];
const CLOCKS: [&str; 4] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"];
/// So many labels show which spellings are worth trying on all.
const SAMPLED: usize = 20;

fn parse(label: &str, spelling: &str) -> Option<NaiveDateTime> {
    let (day, rest) = NaiveDate::parse_and_remainder(label, spelling).ok()?;
    let time = match rest {
        "" => NaiveDateTime::parse_from_str(label, spelling)
            .map_or(NaiveTime::MIN, |moment| moment.time()),
        _ => CLOCKS
            .iter()
            .find_map(|clock| NaiveTime::parse_from_str(rest, clock).ok())?,
    };
    (1000..=9999)
        .contains(&day.year())
        .then(|| day.and_time(time))
}

/// Each of `labels` in ISO's form, if they are dates that are spelt otherwise.
fn iso_labels(labels: &[String], setting: Option<&str>) -> Result<Option<Vec<String>>, Problem> {
    let is_iso = |label: &String| date::days(label).is_some();
    if labels.iter().all(is_iso) {
        return Ok(None);
    }
    let read = |spelling: &&str| -> Option<Vec<_>> {
        labels
            .iter()
            .map(|label| parse(label, spelling).map(date::label))
            .collect()
    };
    if let Some(dates) = setting.as_ref().and_then(read) {
        return Ok(Some(dates));
    }
    let known = || SPELLINGS.iter().chain(&SHORT_SPELLINGS).chain(&setting);
    let is_date =
        |label: &&String| is_iso(label) || known().any(|spelling| parse(label, spelling).is_some());
    let sample = &labels[..labels.len().min(SAMPLED)];
    if 2 * sample.iter().filter(is_date).count() <= sample.len() {
        return Ok(None);
    }
    let mut readings = Vec::from_iter(SPELLINGS.iter().filter_map(read));
    readings.dedup();
    match readings.len() {
        1 => Ok(readings.pop()),
        0 if SHORT_SPELLINGS.iter().find_map(read).is_none() => Err(Problem::MixedDates),
        _ => Err(Ambiguity::Dates.into()),
    }
}

/// A column that nobody is going to use stays text where its dates are in doubt.
pub(super) fn respell(
    table: &mut Table,
    options: &ReadOptions,
    rules: &Rules,
    pool: &Pool,
) -> Result<(), ReadError> {
    let Block::Frame(frame) = &table.block else {
        return Ok(());
    };
    if !frame
        .columns()
        .iter()
        .any(|column| matches!(column, Column::Text(_)))
    {
        return Ok(());
    }
    let used = rules.undeclared(options, table.names.as_deref(), frame.shape().cols);
    let respell = |col: usize, column: &Column| {
        let (Column::Text(text), false) = (column, rules.kind(col) == Some(ColumnKind::Text))
        else {
            return Ok(column.clone());
        };
        match iso_labels(text.labels(), options.date_format.as_deref()) {
            Ok(Some(labels)) => {
                let cells = text.codes().iter().map(|&code| labels.get(code as usize));
                Ok(Column::Text(Text::from_cells(cells, pool)?))
            }
            Err(problem) if used.contains(&col) => {
                Err(ReadError::from(problem).in_column(table.name(col)))
            }
            _ => Ok(column.clone()),
        }
    };
    table.block = with_columns(frame, pool, respell)?.into();
    Ok(())
}
