//! A model from one of R's formulas.

use super::ModelTable;
use super::call::Call;
use super::design::Design;
use super::formula::Formula;
use crate::coordinator::{Frame, Ties};
use crate::dml::{Error, Result};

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

impl Family {
    /// Its name in R and in the library.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaussian => "gaussian",
            Self::Binomial => "binomial",
            Self::Poisson => "poisson",
            Self::Gamma => "gamma",
            Self::Cox => "cox",
        }
    }
}

impl std::str::FromStr for Family {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let families = [
            Self::Gaussian,
            Self::Binomial,
            Self::Poisson,
            Self::Gamma,
            Self::Cox,
        ];
        families
            .into_iter()
            .find(|family| family.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "the family is gaussian, binomial, poisson, gamma or cox, not {name:?}"
                ))
            })
    }
}

/// A model to fit.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    pub(super) formula: Formula,
    pub(super) family: Family,
    link: Option<String>,
    pub(super) weights: Option<String>,
    ties: Ties,
    level: f64,
}

impl Model {
    /// A model such as `y ~ a * b + log(c)`. One whose response is `Surv(time, event)` needs no
    /// [`Family::Cox`].
    pub fn new(formula: &str, family: Family) -> Result<Self> {
        let formula = Formula::parse(formula)?;
        let family = if family == Family::default() && formula.is_survival() {
            Family::Cox
        } else {
            family
        };
        if formula.is_survival() != (family == Family::Cox) {
            return Err(Error::invalid(
                "the cox family, and no other, takes the response `Surv(time, event)`",
            ));
        }
        Ok(Self {
            formula,
            family,
            link: None,
            weights: None,
            ties: Ties::Efron,
            level: 0.95,
        })
    }

    /// The link under its name in R, in place of the family's usual one.
    pub fn link(self, link: impl Into<String>) -> Self {
        Self {
            link: Some(link.into()),
            ..self
        }
    }

    /// The column that holds the records' weights.
    pub fn weights(self, column: impl Into<String>) -> Self {
        Self {
            weights: Some(column.into()),
            ..self
        }
    }

    /// How a Cox model treats events at the same time. The default is Efron's way.
    pub fn ties(self, ties: Ties) -> Self {
        Self { ties, ..self }
    }

    /// The confidence level of the intervals. The default is 0.95.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// The columns that it reads, or `None` if that is all of them.
    pub fn columns(&self) -> Option<Vec<String>> {
        Some(
            self.formula
                .columns()?
                .into_iter()
                .chain(self.weights.clone())
                .collect(),
        )
    }

    /// Fits it to the records of `data` that have every value that it needs.
    pub fn fit(&self, data: &Frame) -> Result<ModelTable> {
        self.fit_with_progress(data, |_| {})
    }

    /// Like [`Self::fit`], calling `progress` with a line about each iteration, and with an empty
    /// one at the end.
    pub fn fit_with_progress(
        &self,
        data: &Frame,
        progress: impl FnMut(&str) + Send,
    ) -> Result<ModelTable> {
        let design = Design::new(self, data)?;
        let (is_constant, complete) = (design.is_constant, design.x.shape().rows);
        let notices = data.cells().session().take_notices();
        let mut warnings: Vec<String> = notices.into_iter().map(|notice| notice.message).collect();
        let call = self
            .call(design)?
            .on_progress(progress)
            .on_warning(|warning| warnings.push(warning.to_owned()));
        let mut table = call.run()?.table()?;
        if is_constant {
            (table.null_deviance, table.null_df) = (table.deviance, table.df);
        }
        if complete > table.used {
            let count = complete - table.used;
            warnings.push(format!(
                "{count} complete records were dropped, for an undefined term or a weight of 0"
            ));
        }
        let (formula, dropped) = (
            Some(self.formula.to_string()),
            data.shape().rows - table.used,
        );
        Ok(ModelTable {
            formula,
            dropped,
            warnings,
            ..table
        })
    }

    /// The call of the library function that fits it.
    fn call<'a>(&self, design: Design) -> Result<Call<'a>> {
        let call = if self.family == Family::Cox {
            if self.link.is_some()
                || design
                    .columns
                    .iter()
                    .any(|(name, _)| ["weights", "offset"].contains(name))
            {
                return Err(Error::invalid(
                    "a Cox model takes no link, weights or offset",
                ));
            }
            Call::new("coxTable", "X", &design.x).with("ties", self.ties)
        } else {
            Call::new("glmTable", "X", &design.x)
                .with("family", self.family)
                .with("link", self.link.as_deref().unwrap_or_default())
                .with("intercept", design.intercept)
        };
        let call = design
            .columns
            .iter()
            .fold(call, |call, (name, column)| call.with(name, column));
        Ok(call
            .with("names", &design.names[..])
            .with("level", self.level)
            .with("verbose", false))
    }
}
