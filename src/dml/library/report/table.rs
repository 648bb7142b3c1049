//! The table of a fitted model.

use std::fmt;

use serde::Serialize;

use super::{Grid, noise_note, significant};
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
    /// `gaussian`, `binomial`, `poisson`, `quasipoisson`, `gamma` or `cox`.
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
    /// The covariance matrix of the coefficients, a row for each term. It is never exponentiated.
    pub covariance: Vec<Vec<f64>>,
    /// Whether the errors are the sandwich's, which hold whatever the response's variance.
    pub robust: bool,
    /// Whether the estimates and the ends of their intervals are ratios, and not their logarithms.
    pub exponentiated: bool,
    /// What it cost, if its figures are noisy.
    pub epsilon: Option<f64>,
    /// The sites and records that a partial fit went on without.
    pub left_out: Vec<String>,
    /// What the fit had to report, such as collinear terms.
    pub warnings: Vec<String>,
}

impl ModelTable {
    /// From the two results of the library's `glmTable`, `coxTable` or `noisyGlmTable`.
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
        let covariance = match find("covariance") {
            Some(Value::Matrix(cells)) => cells
                .to_dense()?
                .view()
                .rows()
                .map(<[f64]>::to_vec)
                .collect(),
            _ => Vec::new(),
        };
        Ok(Self {
            formula: None,
            covariance,
            robust: find("robust").map_or(Ok(false), Value::flag)?,
            exponentiated: false,
            epsilon: find("epsilon").map(Value::double).transpose()?,
            left_out: Vec::new(),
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

    /// What a coefficient is the logarithm of, if it is one.
    pub(crate) fn ratio(&self) -> Option<&'static str> {
        match (self.family.as_str(), self.link.as_str()) {
            ("cox", _) | (_, "cloglog") => Some("Hazard ratio"),
            (_, "logit") => Some("Odds ratio"),
            ("binomial", "log") => Some("Risk ratio"),
            ("poisson" | "quasipoisson", "log") => Some("Rate ratio"),
            (_, "log") => Some("Ratio"),
            _ => None,
        }
    }

    /// What the estimates are.
    pub(crate) fn measure(&self) -> &'static str {
        self.ratio()
            .filter(|_| self.exponentiated)
            .unwrap_or("Estimate")
    }

    /// The headings of the ends of the intervals.
    pub(crate) fn ends(&self) -> [String; 2] {
        [-50.0, 50.0].map(|side| format!("{} %", significant(50.0 + side * self.level, 6)))
    }

    /// The coefficients, as a table to save.
    pub fn grid(&self) -> Grid {
        let ([lower, upper], statistic) = (self.ends(), &self.statistic);
        let error = match (self.robust, self.exponentiated) {
            (false, false) => "Std. Error",
            (true, false) => "Robust SE",
            (false, true) => "SE of log",
            (true, true) => "Robust SE of log",
        };
        let (value, p) = (format!("{statistic} value"), format!("Pr(>|{statistic}|)"));
        let left_out = self
            .left_out
            .iter()
            .map(|what| format!("Left out: {what}."));
        Grid::new(
            ["", self.measure(), error, &value, &p, &lower, &upper],
            self.coefficients.iter().map(Coefficient::cells),
        )
        .with_notes(left_out.chain(self.epsilon.map(noise_note)))
    }

    /// The row of the term with this name.
    pub fn coefficient(&self, term: &str) -> Option<&Coefficient> {
        self.coefficients
            .iter()
            .find(|coefficient| coefficient.term == term)
    }
}

impl Coefficient {
    /// Turns the estimate and its interval into ratios.
    pub(crate) fn exponentiate(&mut self) {
        [self.estimate, self.lower, self.upper] =
            [self.estimate, self.lower, self.upper].map(f64::exp);
    }

    fn cells(&self) -> [String; 7] {
        [
            self.term.clone(),
            significant(self.estimate, 9),
            significant(self.std_error, 9),
            significant(self.statistic, 4),
            significant(self.p_value, 3),
            significant(self.lower, 6),
            significant(self.upper, 6),
        ]
    }
}

impl fmt::Display for ModelTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            family,
            link,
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
        let about = if self.epsilon.is_some() { "about " } else { "" };
        writeln!(f, "Records: {about}{used} used, {about}{dropped} dropped")?;
        let mut grid = self.grid();
        std::mem::take(&mut grid.notes)
            .iter()
            .try_for_each(|note| writeln!(f, "{}", printable(note)))?;
        grid.headings.push(String::new());
        for (row, &Coefficient { p_value, .. }) in grid.rows.iter_mut().zip(&self.coefficients) {
            let marks = [(0.001, "***"), (0.01, "** "), (0.05, "*  "), (0.1, ".  ")];
            row.extend(
                marks
                    .into_iter()
                    .find(|&(below, _)| p_value < below)
                    .map(|(_, mark)| mark.to_owned()),
            );
            if p_value < 2e-16 {
                row[4] = "<2e-16".to_owned();
            }
        }
        write!(f, "\n{grid}")?;
        writeln!(f, "---\np below: *** 0.001, ** 0.01, * 0.05, . 0.1")?;
        if self
            .coefficients
            .iter()
            .any(|coefficient| coefficient.estimate.is_nan())
        {
            writeln!(f, "NA: constant, or collinear with earlier terms")?;
        }
        if self.epsilon.is_some() {
            return write!(f, "\nThe errors and intervals include the noise.");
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
