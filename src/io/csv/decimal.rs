//! Finds a file's decimal mark.
//!
//! Most numbers show it, as `2.5` does. But `1.250` and `1,250` can each be read in two ways, and
//! what another column shows may be no number at all: `3,4` can be a list of teeth. So other
//! columns settle such a cell only where the separator points the same way.

use super::cell::{self, Look, Mark};
use super::layout::Structure;
use super::records::Field;
use crate::io::source::Source;
use crate::io::{Ambiguity, Problem, ReadError};

/// What the cells of one column show.
#[derive(Clone, Default)]
struct Evidence {
    /// Whether some number is explained by a decimal point alone, and by a decimal comma alone.
    point: bool,
    comma: bool,
    /// Whether some number has no mark, as those below 1,000 have none where digits are grouped.
    unmarked: bool,
    /// The numbers less the other cells.
    surplus: i64,
    /// The place and the text of the first number that both marks explain.
    doubtful: Option<(u64, Box<str>)>,
}

impl Evidence {
    fn add(&mut self, field: Field<'_>, position: u64) {
        let look = Look::of(field);
        let (Look::Number, Ok(text)) = (look, str::from_utf8(field.bytes)) else {
            self.surplus -= i64::from(look == Look::Text);
            return;
        };
        self.surplus += 1;
        match [Mark::Point, Mark::Comma].map(|mark| cell::parse(text, mark)) {
            [Some(_), None] => self.point = true,
            [None, Some(_)] => self.comma = true,
            [Some(a), Some(b)] if a != b && !a.is_nan() => {
                self.doubtful.get_or_insert_with(|| (position, text.into()));
            }
            _ => self.unmarked = true,
        }
    }
}

/// What the columns show together.
enum Finding<'a> {
    Settled(Mark),
    /// No number has a mark yet.
    Open,
    Doubtful(&'a (u64, Box<str>)),
    Conflict,
}

fn finding(columns: &[Evidence], separator: u8) -> Finding<'_> {
    let of_numbers = || columns.iter().filter(|column| column.surplus >= 0);
    let mark = match (
        of_numbers().any(|column| column.point),
        of_numbers().any(|column| column.comma),
    ) {
        (true, true) if separator == b',' => return Finding::Settled(Mark::Presumed),
        (true, true) => return Finding::Conflict,
        (true, false) => Some(Mark::Point),
        (false, true) => Some(Mark::Comma),
        (false, false) => None,
    };
    let is_settled = |column: &Evidence, has_comma: bool| match (mark, has_comma) {
        (None, false) => separator != b';',
        (None, true) => false,
        (Some(Mark::Comma), true) => separator == b';',
        (Some(Mark::Comma), false) => separator == b';' && column.unmarked,
        (Some(_), true) => separator == b',' || column.unmarked,
        (Some(_), false) => true,
    };
    let without_their_own = of_numbers().filter(|column| !column.point && !column.comma);
    let mut doubts = without_their_own.filter_map(|column| {
        column
            .doubtful
            .as_ref()
            .filter(|(_, text)| !is_settled(column, text.contains(',')))
    });
    doubts.next().map_or(
        mark.map_or(Finding::Open, Finding::Settled),
        Finding::Doubtful,
    )
}

/// A quick test for a point, or for a comma that separates no cells.
fn may_have_marks(bytes: &[u8], separator: u8) -> bool {
    if separator != b',' {
        return memchr::memchr2(b'.', b',', bytes).is_some();
    }
    let mut is_quoted = false;
    let is_quoted_comma = |&byte: &u8| {
        is_quoted ^= byte == b'"';
        is_quoted & (byte == b',')
    };
    memchr::memchr(b'.', bytes).is_some() || bytes.iter().any(is_quoted_comma)
}

/// The `stated` mark, or else the one that the first numbers show.
pub(super) fn mark(
    source: &Source,
    layout: &Structure,
    stated: Option<char>,
) -> Result<Mark, ReadError> {
    match stated {
        Some('.') => return Ok(Mark::Point),
        Some(',') => return Ok(Mark::Comma),
        Some(_) => return Err(Problem::Setting("`decimal` must be \".\" or \",\"").into()),
        None => {}
    }
    let (separator, mut position) = (layout.dialect.separator, layout.body);
    let mut columns = vec![Evidence::default(); layout.kept.len()];
    layout.scan(source, |bytes, cursor| {
        let has_marks = may_have_marks(bytes, separator);
        let mut col = 0;
        while (has_marks || position == layout.body)
            && !cursor.is_done()
            && let (at, Ok(field)) = (cursor.at, cursor.field())
        {
            if let Some(column) = columns.get_mut(col).filter(|_| layout.kept[col]) {
                column.add(field, position + at as u64);
            }
            col = if field.last { 0 } else { col + 1 };
        }
        position += bytes.len() as u64;
        match finding(&columns, separator) {
            Finding::Settled(_) | Finding::Conflict => false,
            Finding::Open => separator != b',' || bytes.contains(&b'"'),
            Finding::Doubtful(_) => true,
        }
    })?;
    match finding(&columns, separator) {
        Finding::Settled(mark) => Ok(mark),
        Finding::Open => Ok(Mark::Presumed),
        Finding::Conflict => Err(Ambiguity::Decimal.into()),
        Finding::Doubtful((at, text)) => Err(source
            .blame(*at, layout.dialect.newline, Ambiguity::Decimal)
            .holding(&**text)),
    }
}
