//! JSON as SystemDS accepts it. JSON5 will not do, since it leaves only keys without quotes.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads JSON in which a word may have single quotes or none, and a list may end in a comma.
pub(crate) fn from_lax_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let (mut strict, mut rest) = (
        String::new(),
        text.trim_start_matches('\u{feff}').trim_start(),
    );
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '{' | '}' | '[' | ']' | ':' | ',' => 1,
            '"' | '\'' => {
                let mut escaped = false;
                let closes = |c| {
                    let closes = c == first && !escaped;
                    escaped = c == '\\' && !escaped;
                    closes
                };
                rest[1..].find(closes).map_or(rest.len(), |end| end + 2)
            }
            _ => rest
                .find(['{', '}', '[', ']', ':', ',', '"'])
                .unwrap_or(rest.len()),
        };
        let token = rest[..len].trim_end();
        rest = rest[len..].trim_start();
        match first {
            ',' if rest.starts_with(['}', ']']) => {}
            '{' | '}' | '[' | ']' | ':' | ',' | '"' => strict += token,
            '\'' => {
                strict += &Value::from(token.trim_matches('\'').replace("\\'", "'")).to_string()
            }
            _ if token.to_lowercase().parse::<Value>().is_ok() && !rest.starts_with(':') => {
                strict += &token.to_lowercase()
            }
            _ => strict += &Value::from(token).to_string(),
        }
    }
    // By way of a value, so that an error gives no position in text that its author never saw.
    serde_json::from_value(strict.parse()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_need_no_quotes() {
        let text = r#"{ids: TRUE, a: [body mass, 'x, y', "q\"]", -1.5,], m: equi-width}"#;
        let expected =
            json!({"ids": true, "a": ["body mass", "x, y", "q\"]", -1.5], "m": "equi-width"});
        assert_eq!(from_lax_json::<Value>(text).unwrap(), expected);
        assert!(from_lax_json::<Value>(&"[".repeat(100_000)).is_err());
    }
}
