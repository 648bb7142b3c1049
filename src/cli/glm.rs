//! `fedmat glm`.

use super::Outcome;
use super::study::{PlotArgs, TableArgs};
use crate::coordinator::Ties;
use crate::models::{Family, Model};

#[derive(Debug, clap::Args)]
pub(super) struct GlmArgs {
    /// The model as R writes it, such as "y ~ a * b + log(c)"
    formula: String,
    /// How the response is distributed
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    family: Family,
    /// The link, in place of the family's usual one
    #[arg(long, value_parser = ["identity", "log", "inverse", "sqrt", "logit", "probit", "cloglog", "cauchit"])]
    link: Option<String>,
    /// The column that holds the records' weights
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,
    /// How a Cox model treats events at the same time
    #[arg(long, default_value = "efron", value_parser = ["efron", "breslow"])]
    ties: String,
    /// The confidence level of the intervals
    #[arg(long, default_value_t = 0.95)]
    level: f64,
    /// Give sandwich errors: HC0, or Lin and Wei's for a Cox model
    #[arg(long)]
    robust: bool,
    /// Give odds, rate or hazard ratios in place of their logarithms
    #[arg(long)]
    exponentiate: bool,
    /// Where a site refuses, go on without the records of a rare level, or else without the site
    #[arg(long)]
    partial: bool,
    /// Fit the model at each site alone, and pool the estimates with random effects
    #[arg(long)]
    by_site: bool,
    #[command(flatten)]
    picture: PlotArgs,
    #[command(flatten)]
    table: TableArgs,
}

impl GlmArgs {
    pub fn run(self) -> Outcome {
        let ties = if self.ties == "efron" {
            Ties::Efron
        } else {
            Ties::Breslow
        };
        let model = Model::new(&self.formula, self.family)?
            .ties(ties)
            .level(self.level)
            .robust(self.robust)
            .exponentiate(self.exponentiate)
            .partial(self.partial);
        let model = self.table.epsilon.into_iter().fold(model, Model::epsilon);
        let model = self.weights.into_iter().fold(
            self.link.into_iter().fold(model, Model::link),
            Model::weights,
        );
        if self.by_site {
            return self.table.show(model.columns(), &self.picture, |data| {
                Ok(model.fit_by_site(data)?)
            });
        }
        self.table.show(model.columns(), &self.picture, |data| {
            Ok(model.fit_with_progress(data, super::spinner())?)
        })
    }
}
