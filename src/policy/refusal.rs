//! Why a value may not leave. A refusal quotes no cell, and no count that the rules protect.

use super::Level;
use crate::ops::Slot;

/// The rule that a value breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    /// The analyst's grant for a source has ended, or was lowered after the value was computed.
    #[error("the grant under which this value was computed no longer holds; open the data again")]
    GrantChanged,
    /// Rule 1.
    #[error(
        "rule 1: a value with one entry a record never leaves the site; \
         reduce it across records first, for instance with colSums or colMeans"
    )]
    Records,
    /// Rule 2.
    #[error(
        "rule 2: `{0}` is not one of the reductions whose result may leave; use sums, moments, products `t(A) %*% B` or tables"
    )]
    NotReleasable(String),
    /// Rule 3.
    #[error(
        "rule 3: this depends on the position of records, through {0}; select records by their values instead"
    )]
    Positional(String),
    /// Rule 4.
    #[error(
        "rule 4: a summary needs at least {0} records at this site; leave the site out, or select more records"
    )]
    FewRecords(usize),
    /// Rule 4.
    #[error(
        "rule 4: a summary of {cols} columns needs at least {needed} records at this site; use fewer columns"
    )]
    TooWide {
        /// The operand's columns.
        cols: usize,
        /// The records that so many columns need.
        needed: usize,
    },
    /// Rule 5.
    #[error(
        "rule 5: fewer than {group} records differ from the commonest value of {column}; leave that column out"
    )]
    RareValue {
        /// The column.
        column: String,
        /// The smallest group allowed.
        group: usize,
    },
    /// Rule 5, in a sum by group.
    #[error(
        "rule 5: in one group, fewer than {group} values of {column} differ from 0, or from 1; merge that group with another, or leave it out"
    )]
    RareInGroup {
        /// The column.
        column: String,
        /// The smallest group allowed.
        group: usize,
    },
    /// Rule 6.
    #[error("rule 6: a category of {column} has fewer than {group} records; merge rare categories")]
    SmallCell {
        /// The column.
        column: String,
        /// The smallest group allowed.
        group: usize,
    },
    /// Rule 7.
    #[error(
        "rule 7: fewer than {group} records share the minimum or maximum of {column}; use moments or approximate quantiles"
    )]
    LoneExtreme {
        /// The column.
        column: String,
        /// The smallest group allowed.
        group: usize,
    },
    /// Rule 8.
    #[error(
        "rule 8: a condition on {column} has fewer than {group} records on one side, so no sum may use it; move its threshold, or put it in --subset"
    )]
    RareCondition {
        /// The column.
        column: String,
        /// The smallest group allowed.
        group: usize,
    },
    /// Rule 9.
    #[error(
        "rule 9: one record makes up nearly all of the total of {column}; cap the values with `min`, or take logarithms"
    )]
    Dominated {
        /// The column.
        column: String,
    },
    /// A noisy sum would not bound what one record adds.
    #[error(
        "a noisy sum needs each record in one row that depends on no other record, which does not hold after {0}"
    )]
    Entangled(&'static str),
    /// Computing a noisy sum again would draw new noise, so it is not kept.
    #[error("a noisy sum can only be sent to the analyst, and not kept or used at the site")]
    KeptNoise,
    /// At `private`.
    #[error("`{0}` would give an exact value, and only noisy sums leave this site")]
    Exact(String),
    /// At `private`.
    #[error(
        "`{0}` does not work record by record here, or could fail on some record; a cohort is a weight of 0 or 1, and only noisy sums leave this site"
    )]
    NotByRecord(String),
    /// At `private`.
    #[error(
        "a column of text cannot be read as numbers or stacked on them here; recode it by a list of its levels"
    )]
    Text,
}

/// A site will not release, or not compute, a value.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal {
    /// The level that holds for the value.
    pub level: Level,
    /// The value.
    pub slot: Slot,
    /// The rule that it breaks.
    pub reason: Reason,
    /// The datasets that it comes from.
    pub datasets: Vec<String>,
    /// What was to be computed, for the audit log.
    pub computed: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { level, reason, .. } = self;
        write!(f, "refused at release level `{level}`, ")?;
        match (level, reason) {
            (_, Reason::GrantChanged | Reason::Entangled(_) | Reason::KeptNoise) => {
                write!(f, "{reason}")
            }
            (Level::Private, Reason::Records) => write!(
                f,
                "a value with one entry a record never leaves the site{PRIVATE_REMEDIES}"
            ),
            (Level::Private, _) => write!(f, "{reason}{PRIVATE_REMEDIES}"),
            _ => write!(
                f,
                "{reason}, or ask the site's owner for `rows` (--release rows)"
            ),
        }
    }
}

const PRIVATE_REMEDIES: &str = ". Ask for noise with --epsilon, or with `noisySum` in a script, or ask the site's owner for `summaries` (--release summaries)";
