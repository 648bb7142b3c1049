//! What may leave a site. Every outgoing value passes the one gate; `docs/release-policy.md` gives
//! the rules, and `docs/privacy.md` the argument for the guarantee at [`Level::Private`].

mod checks;
mod conditions;
mod frame;
mod gate;
mod guarded;
mod label;
pub(crate) mod private;
mod refusal;
mod review;
mod table;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use checks::guards_itself;
#[doc(hidden)]
pub use gate::{Gate, GateError, Held, Outcome, Release};
pub use guarded::Withheld;
pub(crate) use guarded::run_unrestricted;
#[doc(hidden)]
pub(crate) use label::overlap;
#[doc(hidden)]
pub use label::{Label, Verdict};
#[doc(hidden)]
pub use private::Epsilon;
#[cfg(test)]
pub(crate) use private::IS_SILENT;
pub use private::{Balance, Budgets, InvalidEpsilon, Noise, Rho};
pub use refusal::{Reason, Refusal};

/// What an analyst may receive from a dataset. The stricter level sorts first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Only noisy sums leave, within a budget of differential privacy.
    #[default]
    Private,
    /// Exact reductions across records leave, once they have passed checks.
    Summaries,
    /// Anything may leave.
    Rows,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Private => "private",
            Self::Summaries => "summaries",
            Self::Rows => "rows",
        })
    }
}

impl std::str::FromStr for Level {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

/// The numbers in the rules at [`Level::Summaries`], which a site's owner may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The fewest records that an aggregate may cover. The default is 10.
    pub min_records: usize,
    /// The records that an aggregate needs for each column of an operand. The default is 3.
    pub records_per_column: usize,
    /// The fewest records in any group that a released value sets apart. The default is 5.
    pub min_group: usize,
    /// The most of a column's absolute total that one record may make up. The default is 0.9, and 1
    /// allows any.
    #[serde(deserialize_with = "share")]
    pub max_share: f64,
}

fn share<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    match f64::deserialize(deserializer)? {
        share if share > 0.0 && share <= 1.0 => Ok(share),
        _ => Err(serde::de::Error::custom(
            "`max_share` is above 0 and at most 1",
        )),
    }
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            min_records: 10,
            records_per_column: 3,
            min_group: 5,
            max_share: 0.9,
        }
    }
}

impl Thresholds {
    /// Whether `count` records are some, but fewer than a group.
    fn is_small(self, count: f64) -> bool {
        count > 0.0 && count < self.min_group as f64
    }

    /// Rule 9, for a column with this `largest` magnitude and `total` of magnitudes.
    fn is_dominated(self, largest: f64, total: f64) -> bool {
        self.max_share < 1.0 && largest > self.max_share * total
    }
}
