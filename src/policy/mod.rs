//! What may leave a site. Every outgoing value passes [`Gate::run`]; `docs/release-policy.md` gives
//! the rules.

mod checks;
mod frame;
mod gate;
mod guarded;
mod label;
mod refusal;

use std::fmt;

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use gate::{Gate, GateError, Held, Outcome, Release};
pub use guarded::Withheld;
pub(crate) use guarded::run_unrestricted;
#[doc(hidden)]
pub use label::{Label, Verdict};
#[doc(hidden)]
pub use refusal::{Reason, Refusal};

/// What an analyst may receive from a dataset. The stricter level sorts first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Only checked reductions across records leave.
    #[default]
    Summaries,
    /// Anything may leave.
    Rows,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The fewest records that an aggregate may cover. The default is 10.
    pub min_records: usize,
    /// The records that an aggregate needs for each column of an operand. The default is 3.
    pub records_per_column: usize,
    /// The fewest records in any group that a released value sets apart. The default is 5.
    pub min_group: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            min_records: 10,
            records_per_column: 3,
            min_group: 5,
        }
    }
}
