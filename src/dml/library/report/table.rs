//! The table of a fitted model.

use std::fmt;

use serde::Serialize;

use super::text::{significant, write_columns};
use crate::coordinator::Matrix;
use crate::dml::error::{Error, Result};
use crate::dml::value::{List, Value};
use crate::matrix::Shape;
use crate::net::printable;

/// One row of a [`ModelTable`]. The figures of a term that was left out, as constant or collinear,
/// are NaN.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coefficient {
    /// Its name, as R spells it.
    pub term: String,
    /// The estimate.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: f64,
    /// The estimate over its standard error.
    pub statistic: f64,
    /// The two-sided p-value.
    pub p_value: f64,
    /// The lower end of the Wald confidence interval.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

/// A fitted GLM or Cox model. It displays much as R's `summary` does.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelTable {
    /// The formula, if it came from one.
    pub formula: Option<String>,
    /// `gaussian`, `binomial`, `poisson`, `gamma` or `cox`.
    pub family: String,
    /// The link, or for a Cox model how ties were treated.
    pub link: String,
    /// The terms, with any intercept first.
    pub coefficients: Vec<Coefficient>,
    /// `z`, or `t` where the dispersion is estimated.
    pub statistic: String,
    /// The confidence level of the intervals.
    pub level: f64,
    /// The records that were used.
    pub used: usize,
    /// The records that were dropped, for a missing value or a weight of 0.
    pub dropped: usize,
    /// The events of a Cox model.
    pub events: Option<usize>,
    /// The residual deviance. For a Cox model, it is -2 times the partial log-likelihood.
    pub deviance: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// The deviance with no term but an intercept and an offset.
    pub null_deviance: f64,
    /// Its degrees of freedom.
    pub null_df: usize,
    /// Pearson's estimate, or 1 for counts and events.
    pub dispersion: f64,
    /// The log-likelihood.
    pub log_likelihood: f64,
    /// Akaike's criterion. As in R, an estimated dispersion counts as a parameter.
    pub aic: f64,
    /// The iterations, each of them one round trip.
    pub iterations: usize,
    /// False after separation, or if the iterations ran out.
    pub converged: bool,
    /// What the fit had to report, such as collinear terms.
    pub warnings: Vec<String>,
}

impl ModelTable {
    /// From the two results of the library's `glmTable` or `coxTable`.
    pub fn from_results(table: &Matrix, fit: &List) -> Result<Self> {
        let find = |name: &str| {
            fit.items()
                .iter()
                .find(|(key, _)| key.as_deref() == Some(name))
                .map(|(_, value)| value)
        };
        let item =
            |name: &str| find(name).ok_or_else(|| Error::undefined("the list item", name, []));
        let text = |name: &str| Ok::<_, Error>(item(name)?.text()?.to_string());
        let count = |name: &str| Ok::<_, Error>(item(name)?.int()? as usize);
        let Value::List(terms) = item("terms")? else {
            return Err(item("terms")?.mismatch("a list of terms"));
        };
        if table.shape() != Shape::new(terms.items().len(), 6) {
            return Err(Error::shapes(
                "formatTable",
                "six columns, and a row for each term",
                &[table.shape()],
            ));
        }
        let cells = table.to_dense()?.to_vec();
        let coefficient = |(term, &[estimate, std_error, statistic, p_value, lower, upper]): (
            &Value,
            &[f64; 6],
        )| {
            Ok(Coefficient {
                term: term.text()?.to_string(),
                estimate,
                std_error,
                statistic,
                p_value,
                lower,
                upper,
            })
        };
        Ok(Self {
            formula: None,
            family: text("family")?,
            link: text("link")?,
            coefficients: terms
                .values()
                .zip(cells.as_chunks().0)
                .map(coefficient)
                .collect::<Result<_>>()?,
            statistic: text("statistic")?,
            level: item("level")?.double()?,
            used: count("used")?,
            dropped: count("dropped")?,
            events: find("events").map(|_| count("events")).transpose()?,
            deviance: item("deviance")?.double()?,
            df: count("df")?,
            null_deviance: item("nullDeviance")?.double()?,
            null_df: count("nullDf")?,
            dispersion: item("dispersion")?.double()?,
            log_likelihood: item("logLikelihood")?.double()?,
            aic: item("aic")?.double()?,
            iterations: count("iterations")?,
            converged: item("converged")?.flag()?,
            warnings: Vec::new(),
        })
    }

    /// The row of the term with this name.
    pub fn coefficient(&self, term: &str) -> Option<&Coefficient> {
        self.coefficients
            .iter()
            .find(|coefficient| coefficient.term == term)
    }
}

impl Coefficient {
    fn cells(&self) -> [String; 8] {
        let marks = [(0.001, "***"), (0.01, "** "), (0.05, "*  "), (0.1, ".  ")];
        [
            self.term.clone(),
            significant(self.estimate, 9),
            significant(self.std_error, 9),
            significant(self.statistic, 4),
            if self.p_value < 2e-16 {
                "<2e-16".to_owned()
            } else {
                significant(self.p_value, 3)
            },
            significant(self.lower, 6),
            significant(self.upper, 6),
            marks
                .into_iter()
                .find(|&(below, _)| self.p_value < below)
                .map_or("", |(_, mark)| mark)
                .to_owned(),
        ]
    }
}

impl fmt::Display for ModelTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            family,
            link,
            statistic,
            used,
            dropped,
            df,
            null_df,
            iterations,
            ..
        } = self;
        let figure = |number| significant(number, 7);
        self.formula
            .iter()
            .try_for_each(|formula| writeln!(f, "Formula: {}", printable(formula)))?;
        match self.events {
            Some(events) => writeln!(
                f,
                "Cox regression stratified by site, {link} ties, {events} events"
            )?,
            None => writeln!(f, "Family: {family}, {link} link")?,
        }
        writeln!(f, "Records: {used} used, {dropped} dropped\n")?;
        let [lower, upper] =
            [-50.0, 50.0].map(|side| format!("{} %", significant(50.0 + side * self.level, 6)));
        let (value, p) = (format!("{statistic} value"), format!("Pr(>|{statistic}|)"));
        let headings = ["", "Estimate", "Std. Error", &value, &p, &lower, &upper, ""];
        write_columns(
            f,
            headings,
            self.coefficients.iter().map(Coefficient::cells),
        )?;
        writeln!(f, "---\np below: *** 0.001, ** 0.01, * 0.05, . 0.1")?;
        if self
            .coefficients
            .iter()
            .any(|coefficient| coefficient.estimate.is_nan())
        {
            writeln!(f, "NA: constant, or collinear with earlier terms")?;
        }
        if self.events.is_some() {
            writeln!(
                f,
                "\nPartial log-likelihood: {}",
                figure(self.log_likelihood)
            )?;
            let (ratio, terms) = (
                figure(self.null_deviance - self.deviance),
                null_df.saturating_sub(*df),
            );
            writeln!(f, "Likelihood ratio: {ratio} on {terms} degrees of freedom")?;
        } else {
            writeln!(
                f,
                "\nNull deviance: {} on {null_df} degrees of freedom",
                figure(self.null_deviance)
            )?;
            writeln!(
                f,
                "Residual deviance: {} on {df} degrees of freedom",
                figure(self.deviance)
            )?;
            writeln!(f, "Dispersion: {}", figure(self.dispersion))?;
        }
        writeln!(f, "AIC: {}", figure(self.aic))?;
        write!(
            f,
            "Iterations: {iterations}{}",
            if self.converged {
                ""
            } else {
                " (did not converge)"
            }
        )
    }
}
