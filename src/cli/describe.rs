//! `fedmat describe`, `table`, `hist` and `survival`.

use super::Outcome;
use super::study::{PlotArgs, TableArgs};
use crate::matrix::Text;
use crate::models::{Bins, CrossTable, Description, Histogram, Survival, TableOne};

#[derive(Debug, clap::Args)]
pub(super) struct DescribeArgs {
    /// The columns to describe [default: all]
    columns: Vec<String>,
    /// Describe them within each level of this column, and compare those groups
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    #[command(flatten)]
    table: TableArgs,
}

impl DescribeArgs {
    pub fn run(self) -> Outcome {
        let Self { columns, by, table } = self;
        let used = (!columns.is_empty()).then(|| columns.iter().chain(&by).cloned().collect());
        if let Some(by) = by {
            table.refuse_noise("`describe --by`")?;
            return table.show(used, &PlotArgs::default(), |data| {
                Ok(TableOne::of(data, &by, &columns)?)
            });
        }
        table.show(used, &PlotArgs::default(), |data| {
            let chosen = if columns.is_empty() {
                data.clone()
            } else {
                data.columns(&columns)?
            };
            Ok(table.epsilon.map_or_else(
                || Description::of(&chosen),
                |epsilon| Description::noisy(&chosen, epsilon),
            )?)
        })
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct CrossTableArgs {
    /// The column whose levels go down the side
    row: String,
    /// The column whose levels go along the top
    column: Option<String>,
    #[command(flatten)]
    table: TableArgs,
}

impl CrossTableArgs {
    pub fn run(self) -> Outcome {
        let (row, column) = (&self.row, self.column.as_deref());
        let used = [row].into_iter().chain(&self.column).cloned().collect();
        self.table.show(Some(used), &PlotArgs::default(), |data| {
            match self.table.epsilon {
                Some(epsilon) => Ok(CrossTable::noisy(data, row, column, epsilon)?),
                None => Ok(CrossTable::of(data, row, column)?),
            }
        })
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct HistogramArgs {
    /// A column of numbers or dates
    column: String,
    /// About how many bins there are [default: 12]
    #[arg(long, value_name = "N")]
    bins: Option<usize>,
    /// The edges of the bins, in place of round numbers
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true, conflicts_with = "bins", value_parser = edge)]
    edges: Vec<f64>,
    #[command(flatten)]
    picture: PlotArgs,
    #[command(flatten)]
    table: TableArgs,
}

fn edge(text: &str) -> Result<f64, &'static str> {
    Text::number(text.trim()).ok_or("an edge is a number, or a date such as 2024-02-29")
}

impl HistogramArgs {
    pub fn run(self) -> Outcome {
        let bins = if self.edges.is_empty() {
            self.bins.map(Bins::About).unwrap_or_default()
        } else {
            Bins::Edges(self.edges)
        };
        self.table.show(
            Some(vec![self.column.clone()]),
            &self.picture,
            |data| match self.table.epsilon {
                Some(epsilon) => Ok(Histogram::noisy(data, &self.column, &bins, epsilon)?),
                None => Ok(Histogram::of(data, &self.column, &bins)?),
            },
        )
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct SurvivalArgs {
    /// The curves as R writes them: "Surv(time, event) ~ arm", or "Surv(time, event) ~ 1"
    formula: String,
    /// The confidence level of the intervals
    #[arg(long, default_value_t = 0.95)]
    level: f64,
    #[command(flatten)]
    picture: PlotArgs,
    #[command(flatten)]
    table: TableArgs,
}

impl SurvivalArgs {
    pub fn run(self) -> Outcome {
        self.table.refuse_noise("`survival`")?;
        let used = Survival::columns(&self.formula)?;
        self.table.show(used, &self.picture, |data| {
            Ok(Survival::of(data, &self.formula, self.level)?)
        })
    }
}
