//! A model at each site, and the sites' estimates pooled with random effects.

use std::fmt;

use serde::Serialize;

use super::distributions::{chi_squared_tail, normal_reach};
use super::{Coefficient, Grid, ModelTable, Report};
use crate::dml::report::significant;
use crate::net::printable;

/// What [`Model::fit_by_site`](super::Model::fit_by_site) gives.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BySite {
    /// Each site's own fit.
    pub sites: Vec<SiteFit>,
    /// For each term, the pool of DerSimonian and Laird.
    pub pooled: Vec<Pooled>,
    /// The sites and records that a partial fit went on without.
    pub left_out: Vec<String>,
    /// What the fits had to report.
    pub warnings: Vec<String>,
}

/// One site's fit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SiteFit {
    /// The site.
    pub site: String,
    /// Its table.
    #[serde(flatten)]
    pub table: ModelTable,
}

/// One term, over the sites whose fit has converged and estimates it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pooled {
    /// The mean of the sites' effects.
    #[serde(flatten)]
    pub coefficient: Coefficient,
    /// The variance of the sites' effects.
    pub tau_squared: f64,
    /// The share of the estimates' variance that chance does not explain, from 0 to 1.
    pub i_squared: f64,
    /// Cochran's statistic.
    pub q: f64,
    /// Its p-value.
    pub q_p_value: f64,
}

impl Pooled {
    fn new(term: &str, estimates: &[&Coefficient], level: f64) -> Self {
        let weights = |extra: f64| {
            estimates
                .iter()
                .map(move |site| (site.estimate, 1.0 / (site.std_error.powi(2) + extra)))
        };
        let mean = |extra: f64| {
            let total: f64 = weights(extra).map(|(_, weight)| weight).sum();
            (
                weights(extra)
                    .map(|(estimate, weight)| estimate * weight)
                    .sum::<f64>()
                    / total,
                total,
            )
        };
        let ((common, total), df) = (mean(0.0), estimates.len() as f64 - 1.0);
        let q: f64 = weights(0.0)
            .map(|(estimate, weight)| weight * (estimate - common).powi(2))
            .sum();
        let squares: f64 = weights(0.0).map(|(_, weight)| weight * weight).sum();
        let tau_squared = if df > 0.0 {
            (q - df).max(0.0) / (total - squares / total)
        } else {
            0.0
        };
        let (estimate, total) = mean(tau_squared);
        let (std_error, reach) = (total.sqrt().recip(), normal_reach(level));
        let coefficient = Coefficient {
            term: term.to_owned(),
            estimate,
            std_error,
            statistic: estimate / std_error,
            p_value: chi_squared_tail((estimate / std_error).powi(2), 1.0),
            lower: estimate - reach * std_error,
            upper: estimate + reach * std_error,
        };
        let i_squared = if df > 0.0 {
            (1.0 - df / q).max(0.0)
        } else {
            f64::NAN
        };
        Self {
            coefficient,
            tau_squared,
            i_squared,
            q,
            q_p_value: chi_squared_tail(q, df),
        }
    }
}

impl BySite {
    pub(super) fn new(
        fits: Vec<(String, ModelTable)>,
        exponentiate: bool,
        left_out: Vec<String>,
        mut warnings: Vec<String>,
    ) -> Self {
        let mut sites = Vec::from_iter(
            fits.into_iter()
                .map(|(site, table)| SiteFit { site, table }),
        );
        for SiteFit { site, table } in &sites {
            warnings.extend(
                table
                    .warnings
                    .iter()
                    .map(|warning| format!("at site `{site}`: {warning}")),
            );
        }
        let pool = |(index, first): (usize, &Coefficient)| {
            let estimates = sites
                .iter()
                .filter(|fit| fit.table.converged)
                .map(|fit| &fit.table.coefficients[index]);
            Pooled::new(
                &first.term,
                &Vec::from_iter(estimates.filter(|site| site.std_error > 0.0)),
                sites[0].table.level,
            )
        };
        let mut pooled = Vec::from_iter(sites[0].table.coefficients.iter().enumerate().map(pool));
        if exponentiate {
            sites
                .iter_mut()
                .for_each(|fit| fit.table.exponentiated = true);
            let own = sites.iter_mut().flat_map(|fit| &mut fit.table.coefficients);
            own.chain(pooled.iter_mut().map(|pooled| &mut pooled.coefficient))
                .for_each(Coefficient::exponentiate);
        }
        Self {
            sites,
            pooled,
            left_out,
            warnings,
        }
    }
}

impl Report for BySite {
    fn grid(&self) -> Grid {
        let first = &self.sites[0].table;
        let row = |of: &Coefficient, site: &str, used: usize| {
            let figures = [
                (of.estimate, 6),
                (of.std_error, 6),
                (of.lower, 6),
                (of.upper, 6),
                (of.p_value, 3),
            ];
            let named = [of.term.clone(), site.to_owned(), used.to_string()].into_iter();
            Vec::from_iter(named.chain(figures.map(|(figure, digits)| significant(figure, digits))))
        };
        let mut rows = Vec::new();
        for (index, pooled) in self.pooled.iter().enumerate() {
            rows.extend(
                self.sites
                    .iter()
                    .map(|fit| row(&fit.table.coefficients[index], &fit.site, fit.table.used)),
            );
            let mut last = row(
                &pooled.coefficient,
                "(pooled)",
                self.sites.iter().map(|fit| fit.table.used).sum(),
            );
            last.extend([
                significant(pooled.tau_squared, 3),
                significant(100.0 * pooled.i_squared, 3),
                significant(pooled.q_p_value, 3),
            ]);
            rows.push(last);
        }
        let ([lower, upper], error) = (
            first.ends(),
            if first.exponentiated {
                "SE of log"
            } else {
                "Std. Error"
            },
        );
        let headings = [
            "",
            "site",
            "records",
            first.measure(),
            error,
            &lower,
            &upper,
            "p",
            "tau squared",
            "I squared (%)",
            "p of Q",
        ];
        let notes =
            ["The pool has random effects, by the method of DerSimonian and Laird.".to_owned()]
                .into_iter();
        Grid::new(headings, rows).with_notes(
            notes.chain(
                self.left_out
                    .iter()
                    .map(|what| format!("Left out: {what}.")),
            ),
        )
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[cfg(feature = "plots")]
    fn to_svg(&self) -> Option<String> {
        super::plot::by_site(self)
    }
}

impl fmt::Display for BySite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let formula = self.sites[0].table.formula.as_deref().unwrap_or_default();
        write!(f, "Formula: {}\n\n{}", printable(formula), self.grid())
    }
}
