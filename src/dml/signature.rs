//! Matches the arguments of a call to the parameters of a function, by name and by position.

use std::sync::Arc;

use super::error::{Error, Result};
use super::syntax::ast::Function;

/// What a function takes and gives.
pub struct Signature {
    pub name: String,
    /// Each name, and whether a call may leave it out.
    pub parameters: Vec<(String, bool)>,
    /// Whether it takes any number of arguments, in place of parameters.
    pub variadic: bool,
    pub results: Vec<String>,
}

impl Signature {
    pub fn of(function: &Function) -> Self {
        let name = |slot: usize| function.variables[slot].name.clone();
        Self {
            name: function.name.clone(),
            parameters: function
                .parameters
                .iter()
                .map(|input| (name(input.slot), input.default.is_some()))
                .collect(),
            variadic: false,
            results: function
                .results
                .iter()
                .map(|result| name(result.slot))
                .collect(),
        }
    }

    pub fn position(&self, parameter: &str) -> Option<usize> {
        self.parameters
            .iter()
            .position(|(name, _)| name == parameter)
    }

    /// The one parameter that starts with `prefix`, as in R. Where a parameter may be left out, a
    /// misspelt name could pass for it, so the name must be whole.
    fn completed(&self, prefix: &str) -> Option<usize> {
        let parameters = self.parameters.iter().enumerate();
        let mut matches = parameters.filter(|(_, (name, _))| name.starts_with(prefix));
        let (at, _) = matches.next()?;
        let needs_all = self.parameters.iter().all(|(_, optional)| !optional);
        (needs_all && matches.next().is_none()).then_some(at)
    }

    /// The arguments in the order of the parameters. Unnamed ones fill the places that named ones
    /// leave.
    pub fn bind<T>(&self, names: &[Option<Arc<str>>], values: Vec<T>) -> Result<Vec<Option<T>>> {
        if self.variadic {
            return Ok(values.into_iter().map(Some).collect());
        }
        let mut bound: Vec<Option<T>> = self.parameters.iter().map(|_| None).collect();
        let mut unnamed = Vec::new();
        for (name, value) in names.iter().zip(values) {
            let Some(name) = name else {
                unnamed.push(value);
                continue;
            };
            let known = self.parameters.iter().map(|(name, _)| name.as_str());
            let at = self
                .position(name)
                .or_else(|| self.completed(name))
                .ok_or_else(|| self.advise(Error::undefined("the parameter", name, known)))?;
            if bound[at].replace(value).is_some() {
                return Err(Error::invalid(format!("`{name}` is given twice")));
            }
        }
        let mut unnamed = unnamed.into_iter();
        for (place, (name, optional)) in bound
            .iter_mut()
            .zip(&self.parameters)
            .filter(|(place, _)| place.is_none())
        {
            *place = unnamed.next();
            if place.is_none() && !optional {
                return Err(self.advise(Error::invalid(format!(
                    "`{}` needs the argument `{name}`",
                    self.name
                ))));
            }
        }
        match unnamed.next() {
            None => Ok(bound),
            Some(_) => Err(self.advise(Error::invalid(format!(
                "too many arguments for `{}`",
                self.name
            )))),
        }
    }

    /// Checks that there are as many results as a caller takes.
    pub fn gives(&self, taken: usize) -> Result<()> {
        match self.results.len() {
            given if given >= taken => Ok(()),
            0 => Err(Error::invalid(format!("`{}` has no result", self.name))),
            given => Err(Error::invalid(format!(
                "the call takes {taken} results, but `{}` has {given}",
                self.name
            ))),
        }
    }

    fn advise(&self, error: Error) -> Error {
        let shown = |(name, optional): &(String, bool)| {
            if *optional {
                format!("[{name}]")
            } else {
                name.clone()
            }
        };
        let parameters: Vec<String> = self.parameters.iter().map(shown).collect();
        error.help(format!(
            "the call is `{}({})`",
            self.name,
            parameters.join(", ")
        ))
    }
}
