//! What a variable can hold, and the conversions between kinds of value.

use std::fmt;
use std::sync::Arc;

use super::error::{Error, ErrorKind, Result};
use super::explain::Candidates;
use super::format;
use super::syntax::ast::Type;
use crate::coordinator::{Frame, Matrix};

/// How deeply lists may nest.
const MAX_LIST_DEPTH: usize = 100;
/// The most bytes in a string.
const MAX_STRING_BYTES: usize = 1 << 30;

/// A value of DML. Clones share their contents.
#[derive(Clone)]
#[non_exhaustive]
pub enum Value {
    /// `TRUE` or `FALSE`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A float64 number.
    Double(f64),
    /// Text.
    Str(Arc<str>),
    /// A local or federated matrix.
    Matrix(Matrix),
    /// A local or federated frame.
    Frame(Frame),
    /// A list.
    List(Arc<List>),
    /// Exists only while a script runs.
    #[doc(hidden)]
    Pending(Pending),
    /// Exists only while a script is planned.
    #[doc(hidden)]
    OneOf(Arc<Candidates>),
}

/// A scalar that the sites have yet to compute. Arithmetic on it joins the graph and costs no round
/// trip.
#[derive(Clone)]
pub struct Pending {
    pub(super) cell: Matrix,
    pub(super) is_bool: bool,
}

/// Values in order, each with a name or without.
#[derive(Clone, Debug, Default)]
pub struct List {
    items: Vec<(Option<Arc<str>>, Value)>,
    /// At least the depth of the lists inside it.
    depth: usize,
}

impl List {
    /// A list of `items`. It is an error for lists to nest more than 100 deep.
    pub fn new(items: impl IntoIterator<Item = (Option<Arc<str>>, Value)>) -> Result<Self, Error> {
        let mut list = Self::default();
        items
            .into_iter()
            .try_for_each(|(name, value)| list.push(name, value))?;
        Ok(list)
    }

    /// Its names and values.
    pub fn items(&self) -> &[(Option<Arc<str>>, Value)] {
        &self.items
    }

    /// Its values.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.items.iter().map(|(_, value)| value)
    }

    pub(crate) fn unnamed(values: impl IntoIterator<Item = Value>) -> Result<Self> {
        Self::new(values.into_iter().map(|value| (None, value)))
    }

    pub(super) fn push(&mut self, name: Option<Arc<str>>, value: Value) -> Result<()> {
        self.admit(&value)?;
        self.items.push((name, value));
        Ok(())
    }

    pub(super) fn set(&mut self, at: usize, value: Value) -> Result<()> {
        self.admit(&value)?;
        self.items[at].1 = value;
        Ok(())
    }

    pub(super) fn remove(&mut self, at: usize) -> (Option<Arc<str>>, Value) {
        self.items.remove(at)
    }

    fn admit(&mut self, value: &Value) -> Result<()> {
        if let Value::List(inner) = value {
            if inner.depth == MAX_LIST_DEPTH {
                return Err(ErrorKind::Limit {
                    what: "levels of lists",
                    most: MAX_LIST_DEPTH,
                }
                .into());
            }
            self.depth = self.depth.max(inner.depth + 1);
        }
        Ok(())
    }
}

impl Value {
    /// A command-line argument as SystemDS reads it: an integer, a double, `TRUE` or `FALSE`, or
    /// else a string.
    pub fn from_argument(text: &str) -> Self {
        let is_double = !text.contains(char::is_alphabetic)
            || text.contains(|c: char| c.is_ascii_digit())
            || matches!(text, "NaN" | "Infinity" | "-Infinity");
        match (text, text.parse(), text.parse()) {
            ("TRUE" | "FALSE", ..) => Self::Bool(text == "TRUE"),
            (_, Ok(whole), _) => Self::Int(whole),
            (_, _, Ok(number)) if is_double => Self::Double(number),
            _ => text.into(),
        }
    }

    pub(super) fn is_scalar(&self) -> bool {
        matches!(
            self,
            Self::Bool(_) | Self::Int(_) | Self::Double(_) | Self::Str(_) | Self::Pending(_)
        )
    }

    /// The type that picks among the versions of a script builtin.
    pub(super) fn family(&self) -> Type {
        match self {
            Self::OneOf(candidates) => candidates.values.first().map_or(Type::Matrix, Self::family),
            Self::Frame(_) => Type::Frame,
            _ if self.is_scalar() => Type::Any,
            _ => Type::Matrix,
        }
    }

    /// Its kind and size, and nothing of its contents.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Bool(_) | Self::Pending(Pending { is_bool: true, .. }) => "a boolean".to_owned(),
            Self::Int(_) => "an integer".to_owned(),
            Self::Double(_) | Self::Pending(_) => "a double".to_owned(),
            Self::Str(_) => "a string".to_owned(),
            Self::Matrix(matrix) => format!("a {} matrix", matrix.shape()),
            Self::Frame(frame) => format!("a {} frame", frame.shape()),
            Self::List(list) => format!("a list of {}", list.items.len()),
            Self::OneOf(_) => "a value that only the run decides".to_owned(),
        }
    }

    pub(crate) fn mismatch(&self, expected: &'static str) -> Error {
        let error = Error::from(ErrorKind::Type {
            expected,
            found: self.describe(),
        });
        match self {
            Self::Matrix(matrix) if matrix.shape().cells() == 1 => {
                error.help("`as.scalar` takes the number out of it")
            }
            Self::Frame(_) if expected.contains("matrix") => error.help(
                "`as.matrix` converts a frame of numbers, and `transformencode` one with text",
            ),
            Self::List(list) if list.items.len() == 1 => error.help(
                "`as.scalar`, `as.matrix`, `as.frame` or `as.list` takes the value out of it",
            ),
            _ => error,
        }
    }

    /// The same value with nothing left to wait for in a scalar.
    pub(super) fn settled(self) -> Result<Self> {
        Ok(match &self {
            Self::Pending(Pending { is_bool: true, .. }) => Self::Bool(self.flag()?),
            Self::Pending(_) => Self::Double(self.double()?),
            Self::List(list) => {
                let items = list
                    .items
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), value.clone().settled()?)));
                List::new(items.collect::<Result<Vec<_>>>()?)?.into()
            }
            _ => self,
        })
    }

    /// Adds the handles that it holds to `found`.
    pub(super) fn matrices(&self, found: &mut Vec<Matrix>) {
        match self {
            Self::Matrix(matrix) | Self::Pending(Pending { cell: matrix, .. }) => {
                found.push(matrix.clone())
            }
            Self::Frame(frame) => found.push(frame.cells().clone()),
            Self::List(list) => list.values().for_each(|value| value.matrices(found)),
            Self::OneOf(candidates) => candidates
                .values
                .iter()
                .for_each(|value| value.matrices(found)),
            _ => {}
        }
    }

    pub(crate) fn double(&self) -> Result<f64> {
        match self {
            Self::Bool(flag) => Ok(f64::from(*flag)),
            Self::Int(whole) => Ok(*whole as f64),
            Self::Double(number) => Ok(*number),
            Self::Pending(pending) => Ok(pending.cell.to_scalar()?),
            _ => Err(self.mismatch("a number")),
        }
    }

    /// A number without its fraction, as sizes and indexes take it.
    pub(super) fn int(&self) -> Result<i64> {
        if let Self::Int(whole) = self {
            return Ok(*whole);
        }
        match self.double()? {
            number if number.is_nan() => Err(ErrorKind::Type {
                expected: "a whole number",
                found: "NaN".into(),
            }
            .into()),
            number => Ok(number as i64),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            Self::Str(text) if text.eq_ignore_ascii_case("true") => Ok(true),
            Self::Str(text) if text.eq_ignore_ascii_case("false") => Ok(false),
            Self::Int(_) | Self::Double(_) | Self::Pending(_) => Ok(self.double()? != 0.0),
            _ => Err(self.mismatch("a boolean")),
        }
    }

    /// A scalar as `print` shows it.
    pub(super) fn text(&self) -> Result<Arc<str>> {
        Ok(match self {
            Self::Bool(flag) => (if *flag { "TRUE" } else { "FALSE" }).into(),
            Self::Int(whole) => whole.to_string().into(),
            Self::Double(number) => format::double(*number).into(),
            Self::Str(text) => text.clone(),
            Self::Pending(_) => self.clone().settled()?.text()?,
            _ => {
                return Err(self
                    .mismatch("a scalar")
                    .help("`toString` turns it into text"));
            }
        })
    }

    /// The texts of two scalars, with `between` them.
    pub(super) fn joined(&self, between: &str, other: &Self) -> Result<Self> {
        let (left, right) = (self.text()?, other.text()?);
        if left.len() + right.len() > MAX_STRING_BYTES {
            return Err(ErrorKind::Limit {
                what: "bytes in a string",
                most: MAX_STRING_BYTES,
            }
            .into());
        }
        Ok([&*left, between, &*right].concat().into())
    }

    /// Converts a scalar to a declared type. Matrices, frames and lists may stand for each other,
    /// as in SystemDS.
    pub(super) fn cast(self, declared: Type) -> Result<Self> {
        let number = |value: Self| match &value {
            Self::Str(text) => Some(Self::from_argument(text.trim()))
                .filter(|parsed| !matches!(parsed, Self::Str(_)))
                .ok_or_else(|| Error::invalid("this string is not a number")),
            _ => Ok(value),
        };
        Ok(match (declared, &self) {
            (Type::Any, _) | (Type::Double, Self::Pending(Pending { is_bool: false, .. })) => self,
            (Type::Bool, Self::Pending(Pending { is_bool: true, .. })) => self,
            (Type::Bool, _) => Self::Bool(self.flag()?),
            (Type::Int, Self::Double(number)) => Self::Int(*number as i64),
            (Type::Int, Self::Pending(_)) => self.settled()?.cast(declared)?,
            (Type::Int, _) => Self::Int(number(self)?.int()?),
            (Type::Double, _) => Self::Double(number(self)?.double()?),
            (Type::Str, _) => Self::Str(self.text()?),
            (_, value) if !value.is_scalar() => self,
            (Type::Matrix, _) => return Err(self.mismatch("a matrix")),
            (Type::Frame, _) => return Err(self.mismatch("a frame")),
            (Type::List, _) => return Err(self.mismatch("a list")),
        })
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(whole) => whole.fmt(f),
            Self::Double(number) => number.fmt(f),
            Self::Str(text) => text.fmt(f),
            Self::List(list) => list.items.fmt(f),
            _ => f.write_str(&self.describe()),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident,)*) => {
        $(impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        })*
    };
}

value_from! {
    bool => Bool,
    i64 => Int,
    f64 => Double,
    &str => Str,
    String => Str,
    Matrix => Matrix,
    Frame => Frame,
    List => List,
}
