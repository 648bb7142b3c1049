//! Splits text into tokens. A newline is white space like any other.

use crate::dml::error::{Error, Result};
use crate::dml::source::{Source, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name or keyword, with its namespace if it has one.
    Word,
    Number,
    /// A string, with its quotes.
    Quoted,
    /// `$name` or `$1`.
    Argument,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

const LONG_SYMBOLS: &[&str] = &["%*%", "%/%", "%%", "<=", ">=", "==", "!=", "+=", "&&", "||"];
const SHORT_SYMBOLS: &[u8] = b"+-*/^<>=!&|()[]{},;:";

/// The tokens of `source`, of which the last is [`Kind::End`].
pub fn tokenize(source: &Source) -> Result<Vec<Token<'_>>> {
    let text = source.text.as_str();
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let fail = |message: String| Error::syntax(message, source.span(at..at + first.len_utf8()));
        let (kind, len) = match rest.as_bytes() {
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            [b'#', ..] => (None, rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => (
                None,
                4 + rest[2..]
                    .find("*/")
                    .ok_or_else(|| fail("this comment never ends".into()))?,
            ),
            [b'"' | b'\'', ..] => (
                Some(Kind::Quoted),
                quoted(rest).ok_or_else(|| fail("this string never ends".into()))?,
            ),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                (Some(Kind::Number), number(rest.as_bytes()))
            }
            [b'$', next, ..] if next.is_ascii_alphanumeric() => {
                (Some(Kind::Argument), 1 + name(&rest[1..]))
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (Some(Kind::Word), qualified_name(rest)),
            _ => {
                let unexpected =
                    || fail(format!("unexpected character `{}`", first.escape_debug()));
                (Some(Kind::Symbol), symbol(rest).ok_or_else(unexpected)?)
            }
        };
        tokens.extend(kind.map(|kind| Token {
            kind,
            text: &rest[..len],
            span: source.span(at..at + len),
        }));
        at += len;
    }
    let end = tokens.last().map_or(0, |last| source.range(last.span).end);
    tokens.push(Token {
        kind: Kind::End,
        text: "",
        span: source.span(end..end),
    });
    Ok(tokens)
}

fn symbol(text: &str) -> Option<usize> {
    let long = LONG_SYMBOLS
        .iter()
        .find(|symbol| text.starts_with(**symbol))
        .map(|symbol| symbol.len());
    long.or_else(|| SHORT_SYMBOLS.contains(&text.as_bytes()[0]).then_some(1))
}

fn name(text: &str) -> usize {
    text.bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
        .count()
}

fn qualified_name(text: &str) -> usize {
    let len = name(text);
    text[len..]
        .strip_prefix("::")
        .map_or(len, |rest| len + 2 + name(rest))
}

fn number(text: &[u8]) -> usize {
    let digits_from = |start: usize| {
        start
            + text[start..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count()
    };
    let whole = digits_from(0);
    let mantissa = if text.get(whole) == Some(&b'.') {
        digits_from(whole + 1)
    } else {
        whole
    };
    match text[mantissa..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(mantissa + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(mantissa + 2),
        _ => mantissa,
    }
}

fn quoted(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    loop {
        match bytes.next()? {
            (_, b'\\') => drop(bytes.next()),
            (at, byte) if byte == quote => return Some(at + 1),
            _ => {}
        }
    }
}

/// The string that a [`Kind::Quoted`] token stands for. As in SystemDS, any other pair stays, even
/// `\\`.
pub fn unquote(token: &str) -> String {
    let mut text = String::new();
    let mut chars = token[1..token.len() - 1].chars();
    while let Some(next) = chars.next() {
        match (next == '\\').then(|| chars.next()).flatten() {
            None => text.push(next),
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some('b') => text.push('\u{8}'),
            Some('f') => text.push('\u{c}'),
            Some(plain @ ('"' | '\'')) => text.push(plain),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}
