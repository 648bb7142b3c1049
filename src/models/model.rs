//! A model from one of R's formulas.

use super::call::Call;
use super::design::{Design, Levels};
use super::formula::Formula;
use super::objections::{self, Objection};
use super::report::{budget, take_warnings};
use super::{BySite, ModelTable};
use crate::coordinator::{self, Frame, Ties};
use crate::dml::{Error, ErrorKind, Result};
use crate::matrix::{Dense, Shape};
use crate::policy::Level;

/// The most of its budget that a noisy fit spends on the names of levels that nobody has listed.
const LEVELS_SHARE: f64 = 0.15;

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
    /// A count whose variance is some multiple of its mean.
    #[cfg_attr(feature = "cli", value(name = "quasipoisson", alias = "quasi-poisson"))]
    QuasiPoisson,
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
            Self::QuasiPoisson => "quasipoisson",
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
            Self::QuasiPoisson,
            Self::Gamma,
            Self::Cox,
        ];
        families
            .into_iter()
            .find(|family| family.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "the family is gaussian, binomial, poisson, quasipoisson, gamma or cox, not {name:?}"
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
    is_robust: bool,
    is_exponentiated: bool,
    is_partial: bool,
    epsilon: Option<f64>,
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
            is_robust: false,
            is_exponentiated: false,
            is_partial: false,
            epsilon: None,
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

    /// Whether to give sandwich errors: HC0, or Lin and Wei's for a Cox model.
    pub fn robust(self, is_robust: bool) -> Self {
        Self { is_robust, ..self }
    }

    /// Whether to give odds, rate or hazard ratios in place of their logarithms.
    pub fn exponentiate(self, is_exponentiated: bool) -> Self {
        Self {
            is_exponentiated,
            ..self
        }
    }

    /// Whether to go on without the records of a rare level, or else without the site, where a site
    /// refuses. The table then says what was left out.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    /// Fits it with differential privacy, at this cost. The family must be Gaussian or binomial.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self {
            epsilon: Some(epsilon),
            ..self
        }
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
        mut progress: impl FnMut(&str) + Send,
    ) -> Result<ModelTable> {
        let (mut table, left_out) = match self.epsilon {
            Some(epsilon) => (
                self.fit_with_noise(data, epsilon, &mut progress)?,
                Vec::new(),
            ),
            None => self.unless_refused(data, |design| self.table(design, &mut progress))?,
        };
        table.warnings.splice(..0, take_warnings(data));
        (table.left_out, table.dropped) = (left_out, data.shape().rows.saturating_sub(table.used));
        if self.is_exponentiated {
            require_ratios(&table)?;
            table
                .coefficients
                .iter_mut()
                .for_each(|coefficient| coefficient.exponentiate());
            table.exponentiated = true;
        }
        Ok(table)
    }

    /// Fits it at each site alone, and pools the estimates with random effects.
    pub fn fit_by_site(&self, data: &Frame) -> Result<BySite> {
        if self.epsilon.is_some() {
            return Err(Error::invalid("a fit at each site takes no epsilon"));
        }
        let fit_each = |design: &Design| {
            let fit = |(site, design): (String, Design)| match self.table(&design, &mut |_| {}) {
                Err(error) if !matches!(error.kind(), ErrorKind::Matrix(_)) => {
                    Err(error.help(format!("this is at site `{site}` alone")))
                }
                table => Ok((site, table?)),
            };
            design
                .by_site()?
                .into_iter()
                .map(fit)
                .collect::<Result<Vec<_>>>()
        };
        let (fits, left_out) = self.unless_refused(data, fit_each)?;
        if self.is_exponentiated {
            require_ratios(&fits[0].1)?;
        }
        Ok(BySite::new(
            fits,
            self.is_exponentiated,
            left_out,
            take_warnings(data),
        ))
    }

    /// What `fit` makes of the design, and what was left out so that the sites allow it.
    fn unless_refused<T>(
        &self,
        data: &Frame,
        mut fit: impl FnMut(&Design) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        let (mut data, mut left_out) = (data.clone(), Vec::new());
        // Each round drops records, so this ends.
        loop {
            let error = match Design::new(self, &data, Levels::All).and_then(|design| fit(&design))
            {
                Ok(fitted) => return Ok((fitted, left_out)),
                Err(error) => error,
            };
            let site = match error.kind() {
                ErrorKind::Matrix(cause) if cause.kind() == coordinator::ErrorKind::Refused => {
                    cause.site()
                }
                _ => None,
            };
            let Some(site) = site.filter(|_| data.cells().release_level() == Level::Summaries)
            else {
                return Err(error);
            };
            let Ok(design) = Design::new(self, &data, Levels::Common) else {
                return Err(error);
            };
            let mut objections = objections::find(&design)?;
            match (objections.is_empty(), self.is_partial) {
                (true, false) => return Err(error.help("--partial goes on without this site")),
                (true, true) => objections.push(Objection::unexplained(site)),
                (false, false) => return Err(objections::refusal(&objections)),
                (false, true) => {}
            }
            let (fewer, more) = objections::get_round(&design, &objections)?;
            if more.is_empty() {
                return Err(error);
            }
            data = fewer;
            left_out.extend(more);
        }
    }

    fn table(
        &self,
        design: &Design,
        progress: &mut (impl FnMut(&str) + Send),
    ) -> Result<ModelTable> {
        let has = |column: &str| design.columns.iter().any(|(name, ..)| *name == column);
        let call = match self.family {
            Family::Cox if self.link.is_some() || has("offset") => {
                return Err(Error::invalid("a Cox model takes no link or offset"));
            }
            Family::Cox => Call::new("coxTable", "X", &design.x()?).with("ties", self.ties),
            family => Call::new("glmTable", "X", &design.x()?)
                .with("family", family)
                .with("link", self.link.as_deref().unwrap_or_default())
                .with("intercept", design.intercept),
        };
        let mut table = self.run(call.with("robust", self.is_robust), design, progress)?;
        if design.is_constant {
            (table.null_deviance, table.null_df) = (table.deviance, table.df);
        }
        if let count @ 1.. = design.data.shape().rows - table.used {
            table.warnings.push(format!(
                "{count} complete records were dropped, for an undefined term or a weight of 0"
            ));
        }
        Ok(table)
    }

    fn fit_with_noise(
        &self,
        data: &Frame,
        epsilon: f64,
        progress: &mut (impl FnMut(&str) + Send),
    ) -> Result<ModelTable> {
        let is_canonical = matches!(
            (self.family, self.link.as_deref()),
            (Family::Gaussian, None | Some("identity")) | (Family::Binomial, None | Some("logit"))
        );
        let unsupported = || {
            Error::invalid("with noise, a model is linear or logistic, of one response column, with no weights, offset or robust errors")
                .help("other models need the site's owner to grant `summaries`")
        };
        let whole = budget(data, epsilon)?;
        if !is_canonical
            || self.is_robust
            || self.weights.is_some()
            || self.formula.has_call(&["offset", "cbind"])
        {
            return Err(unsupported());
        }
        if self.is_exponentiated && self.family == Family::Gaussian {
            return Err(no_ratios("identity"));
        }
        let design = Design::new(self, data, Levels::Noisy(whole.share(LEVELS_SHARE)))?;
        let flags = Vec::from_iter(
            design
                .predictors
                .iter()
                .map(|predictor| f64::from(predictor.is_indicator)),
        );
        let flags = data
            .cells()
            .session()
            .matrix(Dense::new(Shape::new(1, flags.len()), flags));
        let call = Call::new("noisyGlmTable", "X", &design.x()?)
            .with("epsilon", epsilon)
            .with("share", (whole - design.spent).value() / whole.value())
            .with("family", self.family)
            .with("intercept", design.intercept)
            .with("indicators", &flags);
        self.run(call, &design, progress)
    }

    /// Makes a `call` of the library's function, with what all models pass.
    fn run(
        &self,
        call: Call,
        design: &Design,
        progress: &mut (impl FnMut(&str) + Send),
    ) -> Result<ModelTable> {
        let names = Vec::from_iter(
            design
                .predictors
                .iter()
                .map(|predictor| predictor.name.clone()),
        );
        let mut warnings = Vec::new();
        let call = design
            .columns
            .iter()
            .fold(call, |call, (name, _, column)| call.with(name, column));
        let table = call
            .with("names", &names[..])
            .with("level", self.level)
            .with("verbose", false)
            .on_progress(progress)
            .on_warning(|warning| warnings.push(warning.to_owned()))
            .run()?
            .table()?;
        Ok(ModelTable {
            formula: Some(self.formula.to_string()),
            warnings,
            ..table
        })
    }
}

fn no_ratios(link: &str) -> Error {
    Error::invalid(format!(
        "with the {link} link the coefficients are no logarithms, so they cannot be exponentiated"
    ))
}

fn require_ratios(table: &ModelTable) -> Result<()> {
    table
        .ratio()
        .map(drop)
        .ok_or_else(|| no_ratios(&table.link))
}
