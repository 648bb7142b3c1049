//! Who may use which dataset, at which level, without which columns.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::net::PeerId;
use crate::policy::{Level, overlap};

/// A site's decisions about its analysts. [`Grants`] is the usual one, and a host can supply its
/// own.
///
/// The worker asks again before every request and every release, so the answers must be quick. A
/// connection ends when an answer that it relied on gets stricter.
pub trait Admission: Send + Sync + 'static {
    /// Whether the holder of this key may connect.
    fn admits(&self, analyst: PeerId) -> bool;

    /// What the analyst gets of a dataset. With `None`, it does not exist for them.
    fn access(&self, analyst: PeerId, dataset: &str) -> Option<Access>;
}

/// What one analyst gets of one dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// What may leave the site.
    pub level: Level,
    /// The columns that are removed before the analyst sees anything. If one is missing, the
    /// dataset does not open.
    pub hidden: BTreeSet<ColumnRef>,
}

impl From<Level> for Access {
    fn from(level: Level) -> Self {
        Self {
            level,
            hidden: BTreeSet::new(),
        }
    }
}

impl Access {
    /// Whether this allows everything that `earlier` did.
    pub(super) fn covers(&self, earlier: &Self) -> bool {
        self.level >= earlier.level && self.hidden.is_subset(&earlier.hidden)
    }
}

/// A column of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged, expecting = "a column's name, or its number from 1")]
pub enum ColumnRef {
    /// The column with this name.
    Name(String),
    /// The column with this number, counted from 1.
    Number(usize),
}

impl From<&str> for ColumnRef {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl fmt::Display for ColumnRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "column `{name}`"),
            Self::Number(number) => write!(f, "column {number}"),
        }
    }
}

/// Lets one analyst use a dataset, a folder of them, or all.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    analyst: PeerId,
    dataset: String,
    #[serde(default, alias = "release")]
    level: Level,
    #[serde(default)]
    hide: Vec<ColumnRef>,
}

impl Grant {
    /// Stands for every dataset.
    pub const ALL: &str = "*";

    /// A grant at [`Level::Private`]. `dataset` is the path of a file or folder in the data
    /// folder, or [`Self::ALL`].
    pub fn new(analyst: PeerId, dataset: impl Into<String>) -> Self {
        Self {
            analyst,
            dataset: dataset.into(),
            level: Level::default(),
            hide: Vec::new(),
        }
    }

    /// Sets what may leave.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Hides a column.
    pub fn hide(mut self, column: impl Into<ColumnRef>) -> Self {
        self.hide.push(column.into());
        self
    }

    /// How many of the dataset's leading path components this grant names, if it covers the
    /// dataset.
    fn specificity(&self, dataset: &str) -> Option<usize> {
        let named = self
            .dataset
            .split('/')
            .filter(|part| !["", "."].contains(part) && self.dataset != Self::ALL);
        let mut parts = dataset.split('/');
        named
            .map(|part| (parts.next() == Some(part)).then_some(1))
            .sum()
    }
}

/// A list of grants. Where several cover a dataset, the most specific sets the level, the stricter
/// breaking a tie, and a column that any of them hides is hidden.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(Vec<Grant>);

impl Grants {
    /// Whether nobody is admitted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn log(&self) {
        for Grant {
            analyst,
            dataset,
            level,
            ..
        } in &self.0
        {
            tracing::info!(%analyst, dataset, release = %level, "grant");
        }
    }

    /// Rewrites each grant's path, so that one which names a link covers the link's target.
    pub(super) fn resolve(mut self, canonical: impl Fn(&str) -> Option<String>) -> Self {
        for grant in self
            .0
            .iter_mut()
            .filter(|grant| grant.dataset != Grant::ALL)
        {
            match canonical(&grant.dataset) {
                Some(name) => grant.dataset = name,
                None => tracing::warn!(
                    dataset = grant.dataset,
                    "a grant names a dataset that does not exist"
                ),
            }
        }
        self
    }
}

impl FromIterator<Grant> for Grants {
    fn from_iter<I: IntoIterator<Item = Grant>>(grants: I) -> Self {
        Self(grants.into_iter().collect())
    }
}

impl Admission for Grants {
    fn admits(&self, analyst: PeerId) -> bool {
        self.0.iter().any(|grant| grant.analyst == analyst)
    }

    fn access(&self, analyst: PeerId, dataset: &str) -> Option<Access> {
        let theirs = self.0.iter().filter(|grant| grant.analyst == analyst);
        // A folder of parts gives no more than the grants for the files inside it.
        let inner = theirs.clone().filter(|grant| {
            grant.specificity(dataset).is_none() && overlap(&grant.dataset, dataset)
        });
        let covering = theirs.filter_map(|grant| Some((grant.specificity(dataset)?, grant)));
        let (_, deciding) = covering
            .clone()
            .min_by_key(|&(depth, grant)| (std::cmp::Reverse(depth), grant.level))?;
        Some(Access {
            level: inner
                .clone()
                .map(|grant| grant.level)
                .fold(deciding.level, Level::min),
            hidden: covering
                .map(|(_, grant)| grant)
                .chain(inner)
                .flat_map(|grant| grant.hide.clone())
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Identity;

    #[test]
    fn the_most_specific_grant_sets_the_level_and_all_of_them_hide() {
        let [analyst, other] = [(); 2].map(|()| Identity::generate().id());
        let grants = Grants::from_iter([
            Grant::new(analyst, Grant::ALL),
            Grant::new(analyst, "./open/")
                .level(Level::Rows)
                .hide("name"),
            Grant::new(analyst, "open/tied.csv").level(Level::Rows),
            Grant::new(analyst, "open/tied.csv").hide("age"),
            Grant::new(other, "open/a.csv"),
        ]);
        let access = |analyst, dataset| {
            grants
                .access(analyst, dataset)
                .map(|access| (access.level, access.hidden.len()))
        };
        assert_eq!(access(analyst, "opened.csv"), Some((Level::Private, 0)));
        assert_eq!(access(analyst, "open/a.csv"), Some((Level::Rows, 1)));
        assert_eq!(access(analyst, "open/tied.csv"), Some((Level::Private, 2)));
        assert_eq!(access(other, "open/a.csv"), Some((Level::Private, 0)));
        assert_eq!(access(other, "open/a.csv.bak"), None);
    }
}
