//! How cells spell numbers, labels and missing values.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::records::Field;
use crate::io::columns::Rules;
use crate::io::{Problem, ReadOptions, normalize};

const USUALLY_MISSING: &[&str] = &[
    "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "\\N",
    // SAS and Stata
    ".", // A spreadsheet's errors
    "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
];

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Spaces and apostrophes that group digits, whatever the decimal mark.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// A point, so that commas may group digits.
    Point,
    /// A comma, so that points may group digits.
    Comma,
    /// A point, for want of any sign to the contrary. A comma in a number is then an error.
    Presumed,
}

/// The spelling of each column.
pub(super) struct Spellings {
    common: Spelling,
    own: FxHashMap<usize, Spelling>,
}

impl Spellings {
    pub fn new(mark: Mark, options: &ReadOptions, rules: &Rules) -> Self {
        let spelling = |own: &[String]| Spelling::new(mark, options, rules.missing.as_deref(), own);
        let with_own = rules
            .by_column
            .iter()
            .filter(|(_, rule)| !rule.missing.is_empty());
        Self {
            common: spelling(&[]),
            own: with_own
                .map(|(&col, rule)| (col, spelling(&rule.missing)))
                .collect(),
        }
    }

    #[inline]
    pub fn of(&self, col: usize) -> &Spelling {
        if self.own.is_empty() {
            &self.common
        } else {
            self.own.get(&col).unwrap_or(&self.common)
        }
    }
}

/// The rules by which one column's cells are read.
pub(super) struct Spelling {
    mark: Mark,
    missing: Vec<String>,
    /// The numbers that mean a missing value, such as -99, however they are spelt.
    codes: Vec<f64>,
    fill: f64,
    /// Whether a cell that Rust reads as a number is that number.
    pub is_plain: bool,
    pub has_usual_missing: bool,
}

impl Spelling {
    fn new(
        mark: Mark,
        options: &ReadOptions,
        everywhere: Option<&[String]>,
        own: &[String],
    ) -> Self {
        let usual = || {
            USUALLY_MISSING
                .iter()
                .map(|&cell| cell.to_owned())
                .collect()
        };
        let mut missing: Vec<String> = everywhere.map_or_else(usual, <[String]>::to_vec);
        missing.extend_from_slice(own);
        let code = |cell: &String| {
            parse(cell, mark)
                .or(cell.parse().ok())
                .filter(|number| !number.is_nan())
        };
        let codes: Vec<f64> = missing.iter().filter_map(code).collect();
        let fill = options.fill.map_or(f64::NAN, |fill| fill.0);
        let is_plain = mark != Mark::Comma && codes.is_empty();
        Self {
            mark,
            missing,
            codes,
            fill,
            is_plain,
            has_usual_missing: everywhere.is_none() && own.is_empty(),
        }
    }

    /// The cell's number, which is NaN if it is missing, or `None` if it is text.
    pub fn number(&self, field: Field<'_>) -> Option<f64> {
        let uncoded = |number| {
            if self.codes.contains(&number) {
                f64::NAN
            } else {
                number
            }
        };
        if let Some(number) = ungrouped(field.bytes, self.mark) {
            return Some(uncoded(number));
        }
        let text = str::from_utf8(field.bytes).ok()?.trim();
        if text.is_empty() {
            return Some(self.fill);
        }
        if self.missing.iter().any(|cell| cell == text) {
            return Some(f64::NAN);
        }
        parse(text, self.mark).map(uncoded)
    }

    /// The cell as a category's label, unless it is missing.
    pub fn label(&self, field: Field<'_>) -> Result<Option<String>, Problem> {
        let text = field.text()?;
        Ok(match truth(field.bytes) {
            _ if text.is_empty() || self.missing.iter().any(|cell| *cell == text) => None,
            Some(truth) => Some(if truth { "TRUE" } else { "FALSE" }.to_owned()),
            None => Some(tidy(&text)),
        })
    }
}

/// What a cell seems to be before anything is known about its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Missing,
    Number,
    Text,
}

impl Look {
    pub fn of(field: Field<'_>) -> Self {
        match str::from_utf8(field.bytes).map(str::trim) {
            Ok(text) if text.is_empty() || USUALLY_MISSING.contains(&text) => Self::Missing,
            Ok(text)
                if parse(text, Mark::Point)
                    .or_else(|| parse(text, Mark::Comma))
                    .is_some() =>
            {
                Self::Number
            }
            _ if truth(field.bytes).is_some() => Self::Number,
            _ => Self::Text,
        }
    }
}

/// Whether a cell such as `01234` is a code, which would lose its zero as a number.
#[inline]
pub(super) fn has_leading_zero(cell: &[u8]) -> bool {
    // One branch, since many numbers start with 0 and the next byte is seldom a digit.
    matches!(cell, [first, second, ..] if (*first == b'0') & second.is_ascii_digit())
}

/// The value of `TRUE` or `FALSE`, in any case.
pub(super) fn truth(cell: &[u8]) -> Option<bool> {
    [(&b"true"[..], true), (b"false", false)]
        .iter()
        .find(|(word, _)| cell.eq_ignore_ascii_case(word))
        .map(|pair| pair.1)
}

/// A quick way to the number in `cell`, if that has nothing but a sign, digits, the decimal mark
/// and an exponent.
#[inline]
fn ungrouped(cell: &[u8], mark: Mark) -> Option<f64> {
    if mark != Mark::Comma {
        return fast_float2::parse(cell).ok();
    }
    let mut room = [0; 32];
    let swapped = room.get_mut(..cell.len())?;
    for (to, &byte) in swapped.iter_mut().zip(cell) {
        *to = match byte {
            b',' => b'.',
            b'.' => b',',
            _ => byte,
        };
    }
    fast_float2::parse(swapped).ok()
}

/// The number that `text` spells. Grouped digits must come in threes.
pub(super) fn parse(text: &str, mark: Mark) -> Option<f64> {
    let (decimal, grouper) = match mark {
        Mark::Point => ('.', ','),
        Mark::Comma => (',', '.'),
        Mark::Presumed => ('.', ' '),
    };
    let groups = |c: char| c == grouper || GROUPERS.contains(&c);
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(decimal).unwrap_or((unsigned, ""));
    if fraction.contains(groups) || unsigned.starts_with(['-', '−', '+']) {
        return None;
    }
    if whole.contains(groups) {
        let mut lens = whole.split(groups).map(|group| {
            group
                .bytes()
                .all(|b| b.is_ascii_digit())
                .then_some(group.len())
        });
        if whole.starts_with('0')
            || !matches!(lens.next(), Some(Some(1..=3)))
            || lens.any(|len| len != Some(3))
        {
            return None;
        }
    }
    let mut plain = [0; 128];
    let mut len = 0;
    for c in text.chars().filter(|&c| !groups(c)) {
        let c = if c == decimal {
            '.'
        } else if c == '−' {
            '-'
        } else {
            c
        };
        *plain.get_mut(len)? = u8::try_from(c).ok()?;
        len += 1;
    }
    fast_float2::parse(&plain[..len]).ok()
}

/// A name or label, [normalised](normalize) and without its guard against formulas.
pub(super) fn tidy(text: &str) -> String {
    normalize(unguarded(text))
}

fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .unwrap_or(text)
}

/// `text` as the only cell of a file. Quotes keep what follows a separator or a line break from
/// starting a cell.
pub(crate) fn as_cell(text: &str) -> String {
    let guarded = guard(text);
    if guarded.contains(['"', ',', ';', '\t', '\r', '\n']) {
        format!("\"{}\"", guarded.replace('"', "\"\""))
    } else {
        guarded.into()
    }
}

/// The text that [`as_cell`] was given.
pub(crate) fn from_cell(cell: &str) -> String {
    let quoted = cell
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    unguarded(&quoted.map_or_else(|| cell.to_owned(), |inside| inside.replace("\"\"", "\"")))
        .to_owned()
}

/// `text`, behind an apostrophe if a spreadsheet would run it. [`tidy`] takes the apostrophe off
/// again.
pub(super) fn guard(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' '])
        .starts_with(FORMULA_STARTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_by_the_files_decimal_mark() {
        let cases = [
            ("1,5", None, Some(1.5)),
            ("1.5", Some(1.5), None),
            ("1,234", Some(1234.0), Some(1.234)),
            ("0,234", None, Some(0.234)),
            ("-1.234,5", None, Some(-1234.5)),
            ("1,234,567.25", Some(1_234_567.25), None),
            ("12\u{202f}345,5", None, Some(12345.5)),
            ("−2,5e-1", None, Some(-0.25)),
            ("1.2.3", None, None),
            ("12 34", None, None),
            ("-", None, None),
        ];
        for (text, point, comma) in cases {
            assert_eq!(
                (parse(text, Mark::Point), parse(text, Mark::Comma)),
                (point, comma),
                "{text}"
            );
        }
        assert_eq!(parse("1,234", Mark::Presumed), None);
    }
}
