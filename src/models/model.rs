//! Models from R's formulas, with the tables that R prints, and summaries of columns.
//!
//! ```no_run
//! use fedmat::Session;
//! use fedmat::dml::models::{Family, Model};
//!
//! let session = Session::builder().folder("north", "data/north").folder("south", "data/south").build()?;
//! let patients = session.federated_frame(&["north/patients.csv", "south/patients.csv"])?;
//! let table = Model::new("diabetes ~ sex * bmi + log(hdl)", Family::Binomial)?.fit(&patients)?;
//! println!("{table}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library's other functions are reached by name, through [`Run::call`](crate::dml::Run::call).

mod description;
mod design;
mod formula;
mod table;
mod terms;
mod text;

pub use description::{ColumnDescription, Description};
pub use table::{Coefficient, ModelTable};
pub(super) use text::significant;

use self::design::Design;
use self::formula::Formula;
use crate::coordinator::{Frame, Ties};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::{List, Script, Value};

/// How the response is distributed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Family {
    /// A measurement.
    #[default]
    Gaussian,
    /// 0 or 1, a category whose first level is failure, or cbind(successes, failures).
    Binomial,
    /// A count.
    Poisson,
    /// A positive measurement whose spread grows with its mean.
    Gamma,
    /// Surv(time, event), with a baseline hazard for each site.
    Cox,
}

impl std::str::FromStr for Family {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let families = [Self::Gaussian, Self::Binomial, Self::Poisson, Self::Gamma, Self::Cox];
        families.into_iter().find(|family| format!("{family:?}").eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid(format!("the family is gaussian, binomial, poisson, gamma or cox, not {name:?}"))
        })
    }
}

/// A model to fit.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    formula: Formula,
    family: Family,
    link: Option<String>,
    weights: Option<String>,
    ties: Ties,
    level: f64,
}

impl Model {
    /// A model such as `y ~ a * b + log(c)`. One whose response is `Surv(time, event)` needs no [`Family::Cox`].
    pub fn new(formula: &str, family: Family) -> Result<Self> {
        let formula = Formula::parse(formula)?;
        let family = if family == Family::default() && formula.is_survival() { Family::Cox } else { family };
        if formula.is_survival() != (family == Family::Cox) {
            return Err(Error::invalid("the cox family, and no other, takes the response `Surv(time, event)`"));
        }
        Ok(Self { formula, family, link: None, weights: None, ties: Ties::Efron, level: 0.95 })
    }

    /// The link under its name in R, in place of the family's usual one.
    pub fn link(self, link: impl Into<String>) -> Self {
        Self { link: Some(link.into()), ..self }
    }

    /// The column that holds the records' weights.
    pub fn weights(self, column: impl Into<String>) -> Self {
        Self { weights: Some(column.into()), ..self }
    }

    /// How a Cox model treats events at the same time. The default is Efron's way.
    pub fn ties(self, ties: Ties) -> Self {
        Self { ties, ..self }
    }

    /// The confidence level of the intervals. The default is 0.95.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Fits it to the records of `data` that have every value that it needs.
    pub fn fit(&self, data: &Frame) -> Result<ModelTable> {
        self.fit_with_progress(data, |_| {})
    }

    /// Like [`Self::fit`], calling `progress` with a line about each iteration, and with an empty one at the end.
    pub fn fit_with_progress(&self, data: &Frame, progress: impl FnMut(&str) + Send) -> Result<ModelTable> {
        let design = Design::new(self, data)?;
        let (is_constant, complete) = (design.is_constant, design.x.shape().rows);
        let (function, arguments) = self.call(design)?;
        let (script, mut warnings) = (Script::parse("")?, Vec::new());
        let run = script.on(data.cells().session()).on_progress(progress);
        // The caller wrote no script, so the function's name and lines would mean nothing to them.
        let plain = |message: &str| message.trim_start_matches(&format!("{function}: ")).to_owned();
        let run = run.on_warning(|warning| warnings.push(plain(&warning.message())));
        let results = run.call(function, Vec::new(), arguments).map_err(|error| match error.kind() {
            ErrorKind::Stopped(message) => Error::invalid(plain(message)),
            _ => error.unplaced(),
        })?;
        let [(_, Value::Matrix(table)), (_, Value::List(fit))] = &results[..] else {
            unreachable!("`{function}` gives a table and a list")
        };
        let mut table = ModelTable::from_results(table, fit)?;
        if is_constant {
            (table.null_deviance, table.null_df) = (table.deviance, table.df);
        }
        if complete > table.used {
            let count = complete - table.used;
            warnings.push(format!("{count} complete records were dropped, for an undefined term or a weight of 0"));
        }
        let (formula, dropped) = (Some(self.formula.to_string()), data.shape().rows - table.used);
        Ok(ModelTable { formula, dropped, warnings, ..table })
    }

    /// The library function that fits it, and its arguments.
    fn call(&self, design: Design) -> Result<(&'static str, Vec<(String, Value)>)> {
        let names = List::unnamed(design.names.into_iter().map(Value::from))?;
        let mut arguments: Vec<(&str, Value)> = vec![
            ("X", design.x.into()),
            ("names", names.into()),
            ("level", self.level.into()),
            ("verbose", false.into()),
        ];
        arguments.extend(design.columns.into_iter().map(|(name, column)| (name, column.into())));
        let lowercase = |choice: &dyn std::fmt::Debug| Value::from(format!("{choice:?}").to_lowercase());
        let function = if self.family == Family::Cox {
            if self.link.is_some() || arguments.iter().any(|(name, _)| ["weights", "offset"].contains(name)) {
                return Err(Error::invalid("a Cox model takes no link, weights or offset"));
            }
            arguments.push(("ties", lowercase(&self.ties)));
            "coxTable"
        } else {
            let link = self.link.clone().unwrap_or_default().into();
            arguments.extend([
                ("family", lowercase(&self.family)),
                ("link", link),
                ("intercept", design.intercept.into()),
            ]);
            "glmTable"
        };
        Ok((function, arguments.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()))
    }
}
