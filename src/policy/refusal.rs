//! Why a value may not leave. A refusal quotes no cell, and no count that the rules protect.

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
}

/// A site will not release, or not compute, a value.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "refused at release level `summaries`, {reason}, or ask the site's owner for `rows` (--release rows)"
)]
pub struct Refusal {
    /// The value.
    pub slot: Slot,
    /// The rule that it breaks.
    pub reason: Reason,
    /// The datasets that it comes from.
    pub datasets: Vec<String>,
    /// What was to be computed, for the audit log.
    pub computed: String,
}
