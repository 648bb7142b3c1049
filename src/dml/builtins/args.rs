//! The arguments of one call of a native function, converted as it asks for them.

use std::sync::Arc;

use super::Native;
use crate::coordinator::{self, Frame, Matrix, Session};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::interpreter::{Interpreter, operators};
use crate::dml::program::ModuleId;
use crate::dml::source::Span;
use crate::dml::value::{List, Value};
use crate::matrix::Dense;

pub struct Args<'a, 'run> {
    pub interpreter: &'a mut Interpreter<'run>,
    pub native: &'static Native,
    /// By parameter, or as written where the function takes any number.
    pub values: Vec<Option<Value>>,
    /// As written.
    pub names: &'a [Option<Arc<str>>],
    pub module: ModuleId,
    pub span: Span,
}

impl<'run> Args<'_, 'run> {
    pub fn session(&self) -> &'run Session {
        self.interpreter.session
    }

    /// The name that the function was called by.
    pub fn name(&self) -> &'static str {
        &self.native.signature.name
    }

    /// Whether the call is only being planned, and so must have no effect.
    pub fn is_planned(&self) -> bool {
        self.interpreter.planner.is_some()
    }

    fn position(&self, parameter: &str) -> usize {
        self.native
            .signature
            .position(parameter)
            .expect("a function asks only for parameters that it declares")
    }

    pub fn peek(&self, parameter: &str) -> Option<&Value> {
        self.values[self.position(parameter)].as_ref()
    }

    /// Takes an argument that the call may leave out.
    pub fn optional<T: FromValue>(&mut self, parameter: &str) -> Result<Option<T>> {
        let at = self.position(parameter);
        let converted = self.values[at].take().map(T::from_value).transpose();
        converted.map_err(|error| error.label(format!("for the argument `{parameter}`")))
    }

    /// Takes an argument.
    pub fn get<T: FromValue>(&mut self, parameter: &str) -> Result<T> {
        let name = self.name();
        self.optional(parameter)?
            .ok_or_else(|| Error::invalid(format!("`{name}` needs the argument `{parameter}`")))
    }

    pub fn or<T: FromValue>(&mut self, parameter: &str, default: T) -> Result<T> {
        Ok(self.optional(parameter)?.unwrap_or(default))
    }

    pub fn matrix(&mut self, parameter: &str) -> Result<Matrix> {
        self.get(parameter)
    }

    /// Takes a matrix, or a number as a 1 x 1 matrix.
    pub fn operand(&mut self, parameter: &str) -> Result<Matrix> {
        operators::operand(self.session(), &self.get(parameter)?)
    }

    /// Takes a string that names one of the `choices`, or gives the first if the call leaves it
    /// out.
    pub fn choice<T: Copy>(&mut self, parameter: &str, choices: &[(&str, T)]) -> Result<T> {
        self.choice_or(parameter, choices, "")
    }

    /// Like [`Self::choice`], but the one named `default`, if there is one, comes before the first.
    pub fn choice_or<T: Copy>(
        &mut self,
        parameter: &str,
        choices: &[(&str, T)],
        default: &str,
    ) -> Result<T> {
        let named = |asked: &str| {
            choices
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(asked))
                .map(|(_, choice)| *choice)
        };
        let Some(asked) = self.optional::<Arc<str>>(parameter)? else {
            return Ok(named(default).unwrap_or(choices[0].1));
        };
        named(&asked).ok_or_else(|| {
            let names: Vec<String> = choices
                .iter()
                .map(|(name, _)| format!("{name:?}"))
                .collect();
            Error::invalid(format!("`{parameter}` cannot be {asked:?}"))
                .help(format!("it is one of {}", names.join(", ")))
        })
    }

    /// Takes every argument of a function that has any number, and needs at least one.
    pub fn all(&mut self) -> Result<(Value, Vec<Value>)> {
        let name = self.name();
        let mut values = self.values.drain(..).flatten();
        let first = values
            .next()
            .ok_or_else(|| Error::invalid(format!("`{name}` needs an argument")))?;
        Ok((first, values.collect()))
    }

    /// The cells of a matrix, unless the call is planned and only a run could give them.
    pub fn collect(&self, matrix: &Matrix) -> Result<Option<Dense>> {
        if_known(matrix.to_dense())
    }

    /// The number in a 1 x 1 matrix, as a double.
    pub fn scalar(&self, cell: Matrix) -> Result<Value> {
        self.interpreter.scalar(cell, false)
    }
}

/// The cells that were asked for, or `None` if the session is planning and only a run could give
/// them.
pub fn if_known<T>(cells: coordinator::Result<T>) -> Result<Option<T>> {
    match cells {
        Err(error) if error.kind() == coordinator::ErrorKind::Unknown => Ok(None),
        cells => Ok(Some(cells?)),
    }
}

/// A type that an argument converts to.
pub trait FromValue: Sized {
    fn from_value(value: Value) -> Result<Self>;
}

macro_rules! from_value {
    ($value:ident: $($target:ty => $convert:expr,)*) => {
        $(impl FromValue for $target {
            fn from_value($value: Value) -> Result<Self> {
                $convert
            }
        })*
    };
}

from_value! { value:
    Value => Ok(value),
    bool => value.flag(),
    i64 => value.int(),
    f64 => value.double(),
    usize => {
        let whole = value.int()?;
        whole.try_into().map_err(|_| ErrorKind::Type { expected: "a size", found: whole.to_string() }.into())
    },
    Arc<str> => if let Value::Str(text) = value { Ok(text) } else { Err(value.mismatch("a string")) },
    String => Ok(Arc::<str>::from_value(value)?.to_string()),
    char => {
        let text = Arc::<str>::from_value(value)?;
        text.parse().map_err(|_| ErrorKind::Type { expected: "one character", found: format!("{text:?}") }.into())
    },
    Matrix => if let Value::Matrix(matrix) = value { Ok(matrix) } else { Err(value.mismatch("a matrix")) },
    Frame => if let Value::Frame(frame) = value { Ok(frame) } else { Err(value.mismatch("a frame")) },
    Arc<List> => if let Value::List(list) = value { Ok(list) } else { Err(value.mismatch("a list")) },
}

/// A list of like values, or one alone.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::List(list) => list.values().cloned().map(T::from_value).collect(),
            _ => Ok(vec![T::from_value(value)?]),
        }
    }
}
