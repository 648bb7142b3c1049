//! `fedmat glm`.

pub mod progress;

use std::io::{self, Write};

use super::Outcome;
use super::describe::{TableArgs, with_flags};
use crate::coordinator::Ties;
use crate::models::{Family, Model};
use crate::net::printable;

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
            .level(self.level);
        let model = self.weights.into_iter().fold(
            self.link.into_iter().fold(model, Model::link),
            Model::weights,
        );
        let table = self.table.show(model.columns(), |data| {
            Ok(model.fit_with_progress(data, progress::spinner())?)
        })?;
        Ok(table.warnings.iter().try_for_each(|warning| {
            writeln!(io::stderr(), "warning: {}", with_flags(printable(warning)))
        })?)
    }
}
