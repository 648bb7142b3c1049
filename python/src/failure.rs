//! Failures as the exceptions in `fedmat/_errors.py`.

use std::fmt::Display;

use fedmat::{ErrorKind, dml};
use pyo3::prelude::*;

/// Messages call the settings for files by their names in DML. These are the ones that differ here.
const KEYWORDS: [(&str, &str); 4] = [
    ("`naStrings`", "`na_values`"),
    ("`textColumns`", "`text_columns`"),
    ("`lowercaseColumns`", "`lowercase_columns`"),
    ("`keepEmptyRows`", "`keep_empty_rows`"),
];

/// What went wrong while the interpreter lock was released.
pub struct Failure {
    class: &'static str,
    message: String,
    site: Option<String>,
    pub origin: Option<u32>,
}

impl Failure {
    /// An error with `cause` as its message, of the class that stands for `kind`.
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        let class = match kind {
            ErrorKind::Shape => "ShapeError",
            ErrorKind::Value => "ArgumentError",
            ErrorKind::Data => "DataError",
            ErrorKind::Refused => "RefusedError",
            ErrorKind::Limit => "LimitError",
            ErrorKind::Connection => "SiteError",
            ErrorKind::Cancelled => "CancelledError",
            ErrorKind::Unknown => "PlanningError",
            _ => "FedmatError",
        };
        Self {
            class,
            message: cause.to_string(),
            site: None,
            origin: None,
        }
    }

    pub fn argument(cause: impl Display) -> Self {
        Self::new(ErrorKind::Value, cause)
    }

    fn of(error: &fedmat::Error) -> Self {
        Self {
            site: error.site().map(str::to_owned),
            origin: error.origin(),
            ..Self::new(error.kind(), error)
        }
    }
}

impl From<fedmat::Error> for Failure {
    fn from(error: fedmat::Error) -> Self {
        let failure = Self::of(&error);
        let rename =
            |message: String, (setting, keyword): &(&str, &str)| message.replace(setting, keyword);
        Self {
            message: KEYWORDS.iter().fold(failure.message, rename),
            ..failure
        }
    }
}

/// An operation that fails in a script gives the class that it gives anywhere, with the script's
/// line in the message.
impl From<dml::Error> for Failure {
    fn from(error: dml::Error) -> Self {
        match error.kind() {
            dml::ErrorKind::Matrix(cause) => Self {
                message: error.to_string(),
                ..Self::of(cause)
            },
            dml::ErrorKind::Cancelled => Self::new(ErrorKind::Cancelled, error),
            dml::ErrorKind::Limit { .. } => Self::new(ErrorKind::Limit, error),
            _ => Self {
                class: "ScriptError",
                ..Self::argument(error)
            },
        }
    }
}

impl From<Failure> for PyErr {
    fn from(
        Failure {
            class,
            message,
            site,
            ..
        }: Failure,
    ) -> Self {
        let message = message.strip_prefix("error: ").unwrap_or(&message);
        Python::attach(|py| {
            let exception = py
                .import("fedmat._errors")
                .and_then(|errors| errors.call_method1(class, (message, site)));
            exception.map_or_else(|error| error, PyErr::from_value)
        })
    }
}
