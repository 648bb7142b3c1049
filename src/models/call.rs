//! One call of a library function, with Rust's types on both sides.

use super::{Family, ModelTable};
use crate::coordinator::{Matrix, Session, Ties};
use crate::dml::{Error, ErrorKind, List, Result, Script, Value};

type Listener<'a> = Box<dyn FnMut(&str) + Send + 'a>;

pub struct Call<'a> {
    function: &'static str,
    session: Session,
    arguments: Vec<(&'static str, Result<Value>)>,
    warn: Listener<'a>,
    progress: Listener<'a>,
}

impl<'a> Call<'a> {
    /// A call of `function` on the session of `data`, which is its parameter `name`.
    pub fn new(function: &'static str, name: &'static str, data: &Matrix) -> Self {
        let warn = Box::new(move |warning: &str| tracing::warn!("{function}: {warning}"));
        let session = data.session().clone();
        Self {
            function,
            session,
            arguments: Vec::new(),
            warn,
            progress: Box::new(|_| {}),
        }
        .with(name, data)
    }

    /// Sets a parameter, in place of any earlier value.
    pub fn with(mut self, name: &'static str, value: impl Argument) -> Self {
        self.arguments.retain(|(earlier, _)| *earlier != name);
        self.arguments.push((name, value.into_value()));
        self
    }

    pub fn on_warning(self, warn: impl FnMut(&str) + Send + 'a) -> Self {
        Self {
            warn: Box::new(warn),
            ..self
        }
    }

    pub fn on_progress(self, progress: impl FnMut(&str) + Send + 'a) -> Self {
        Self {
            progress: Box::new(progress),
            ..self
        }
    }

    pub fn run(self) -> Result<Results> {
        let Self {
            function,
            session,
            arguments,
            mut warn,
            progress,
        } = self;
        let named = arguments
            .into_iter()
            .map(|(name, value)| Ok((name.to_owned(), value?)))
            .collect::<Result<_>>()?;
        // The caller wrote no script, so the function's name and lines would mean nothing to them.
        let plain = |message: &str| {
            message
                .trim_start_matches(&format!("{function}: "))
                .to_owned()
        };
        let script = Script::empty();
        let run = script
            .on(&session)
            .on_progress(progress)
            .on_warning(|warning| warn(&plain(&warning.message())));
        let results =
            run.call(function, Vec::new(), named)
                .map_err(|error| match error.kind() {
                    ErrorKind::Stopped(message) => Error::invalid(plain(message)),
                    _ => error.unplaced(),
                })?;
        Ok(Results(results.into_iter()))
    }
}

/// A function's results, which are taken in order.
pub struct Results(std::vec::IntoIter<(String, Value)>);

impl Results {
    fn value(&mut self) -> Value {
        self.0
            .next()
            .expect("the library function has this result")
            .1
    }

    pub fn matrix(&mut self) -> Result<Matrix> {
        match self.value() {
            Value::Matrix(matrix) => Ok(matrix),
            other => Err(other.mismatch("a matrix")),
        }
    }

    /// From a matrix of coefficients and a list of the other figures.
    pub fn table(&mut self) -> Result<ModelTable> {
        match (self.matrix()?, self.value()) {
            (table, Value::List(fit)) => ModelTable::from_results(&table, &fit),
            (_, other) => Err(other.mismatch("a list")),
        }
    }
}

/// A Rust value that a library function can take.
pub trait Argument {
    fn into_value(self) -> Result<Value>;
}

macro_rules! arguments {
    ($($type:ty: |$this:ident| $value:expr;)*) => {
        $(impl Argument for $type {
            fn into_value(self) -> Result<Value> {
                let $this = self;
                Ok(Value::from($value))
            }
        })*
    };
}

arguments! {
    bool: |flag| flag;
    f64: |number| number;
    u32: |whole| i64::from(whole);
    &str: |text| text;
    &Matrix: |matrix| matrix.clone();
    &[String]: |names| List::unnamed(names.iter().map(|name| name.as_str().into()))?;
    Family: |family| family.name();
    Ties: |ties| if ties == Ties::Efron { "efron" } else { "breslow" };
    super::Intercept: |intercept| intercept as i64;
}
