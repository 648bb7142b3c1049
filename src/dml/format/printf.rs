//! The formats of `print("%5.2f", x)`, which are those of Java's `Formatter`.

use super::MAX_WIDTH;
use super::number::{Digits, double};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::value::Value;

/// Fills the `%` fields of `format` from `values`, which are settled scalars.
pub fn printf(format: &str, values: &[Value]) -> Result<String> {
    let mut values = values.iter();
    let (mut text, mut rest) = (String::new(), format);
    while let Some((plain, after)) = rest.split_once('%') {
        text += plain;
        let (field, after) = Field::parse(after)?;
        rest = after;
        match field.conversion {
            '%' => text.push('%'),
            'n' => text.push('\n'),
            _ => {
                let too_few = || Error::invalid("the format has more fields than there are values");
                text += &field.fill(values.next().ok_or_else(too_few)?)?;
            }
        }
    }
    Ok(text + rest)
}

struct Field<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

impl<'a> Field<'a> {
    /// The field after a `%`, and the text after the field.
    fn parse(text: &'a str) -> Result<(Self, &'a str)> {
        let number = |text: &'a str| {
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = text[..text.len() - rest.len()].bytes();
            match digits.fold(0, |number, digit| {
                (number * 10 + usize::from(digit - b'0')).min(MAX_WIDTH + 1)
            }) {
                number @ ..=MAX_WIDTH => Ok((number, rest)),
                _ => Err(ErrorKind::Limit {
                    what: "characters in a field",
                    most: MAX_WIDTH,
                }),
            }
        };
        let after_flags = text.trim_start_matches(['-', '+', ' ', '0', ',']);
        let (width, rest) = number(after_flags)?;
        let precision = rest.strip_prefix('.').map(number).transpose()?;
        let mut rest = precision.map_or(rest, |(_, rest)| rest).chars();
        let conversion = rest
            .next()
            .ok_or_else(|| Error::invalid("the format ends in the middle of a `%` field"))?;
        let flags = &text[..text.len() - after_flags.len()];
        Ok((
            Self {
                flags,
                width,
                precision: precision.map(|(digits, _)| digits),
                conversion,
            },
            rest.as_str(),
        ))
    }

    fn fill(&self, value: &Value) -> Result<String> {
        let text = match (self.conversion.to_ascii_lowercase(), value) {
            ('s' | 'b', Value::Bool(flag)) => flag.to_string(),
            ('b', _) => true.to_string(),
            ('s', _) => value
                .text()?
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect(),
            ('d', Value::Int(whole)) => self.signed(*whole < 0, &whole.unsigned_abs().to_string()),
            ('x', Value::Int(whole)) => self.signed(false, &format!("{whole:x}")),
            ('o', Value::Int(whole)) => self.signed(false, &format!("{whole:o}")),
            ('d' | 'x' | 'o', _) => {
                return Err(value
                    .mismatch("an integer")
                    .label(format!("for `%{}`", self.conversion)));
            }
            (style @ ('f' | 'e' | 'g'), _) => self.real(style, value.double()?),
            _ => {
                return Err(Error::invalid(format!(
                    "`%{}` is not a format",
                    self.conversion
                )));
            }
        };
        let text = if self.conversion.is_ascii_uppercase() {
            text.to_uppercase()
        } else {
            text
        };
        let width = self.width;
        Ok(if self.flags.contains('-') {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        })
    }

    fn real(&self, style: char, x: f64) -> String {
        if !x.is_finite() {
            return double(x);
        }
        let precision = self.precision.unwrap_or(6);
        let digits = Digits::of(x);
        let significant = match style {
            'f' => digits.exponent() + 1 + precision as i64,
            'e' => 1 + precision as i64,
            _ => precision.max(1) as i64,
        };
        let digits = digits.rounded(significant);
        let exponent = digits.exponent();
        let magnitude = match style {
            'f' => digits.fixed(precision),
            'g' if (-4..significant).contains(&exponent) => {
                digits.fixed((significant - 1 - exponent) as usize)
            }
            _ => format!(
                "{}e{exponent:+03}",
                digits.mantissa().fixed(significant as usize - 1)
            ),
        };
        self.signed(x.is_sign_negative(), &magnitude)
    }

    /// Applies the flags for sign, thousands and leading zeros.
    fn signed(&self, negative: bool, magnitude: &str) -> String {
        let sign = if negative {
            "-"
        } else {
            ["+", " "]
                .into_iter()
                .find(|flag| self.flags.contains(flag))
                .unwrap_or("")
        };
        let mut magnitude = magnitude.to_owned();
        if self.flags.contains(',') {
            let whole = magnitude.bytes().take_while(u8::is_ascii_digit).count();
            (3..whole)
                .step_by(3)
                .for_each(|from_end| magnitude.insert(whole - from_end, ','));
        }
        let width = if self.flags.contains('0') {
            self.width.saturating_sub(sign.len())
        } else {
            0
        };
        format!("{sign}{magnitude:0>width$}")
    }
}
