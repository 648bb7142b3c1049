//! Privacy loss in zero-concentrated form, where costs add, and its conversion to and from epsilon.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// An amount of privacy loss: the rho of zero-concentrated differential privacy.
///
/// It counts whole steps of 10^-12, so that sums and shares are exact.
///
/// ```
/// use fedmat::policy::Rho;
///
/// let [one, four] = [1.0, 4.0].map(|epsilon| Rho::of_epsilon(epsilon).unwrap());
/// assert_eq!((four.value() / one.value()).floor(), 12.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rho(pub(crate) u64);

/// A number cannot serve as an epsilon.
#[derive(Clone, Debug, thiserror::Error)]
#[error("epsilon must lie between 0.001 and 10,000,000, but is {0}")]
pub struct InvalidEpsilon(f64);

impl Rho {
    /// The delta at which every epsilon is stated.
    pub const DELTA: f64 = 1e-6;
    const STEP: f64 = 1e-12;
    const EPSILONS: std::ops::RangeInclusive<f64> = 1e-3..=1e7;

    /// The most loss that is still (`epsilon`, [`Self::DELTA`])-differentially private.
    pub fn of_epsilon(epsilon: f64) -> Result<Self, InvalidEpsilon> {
        if !Self::EPSILONS.contains(&epsilon) {
            return Err(InvalidEpsilon(epsilon));
        }
        let rho = -least_over_orders(|order| (overhead(order) - epsilon) / order);
        Ok(Self((rho / Self::STEP) as u64))
    }

    /// A `share`, from 0 to 1, of the loss of `epsilon`.
    #[doc(hidden)]
    pub fn of_share(epsilon: f64, share: f64) -> Result<Self, String> {
        let whole = Self::of_epsilon(epsilon).map_err(|cause| cause.to_string())?;
        match share {
            1.0 => Ok(whole),
            _ if share > 0.0 && share < 1.0 => Ok(whole.share(share)),
            _ => Err(format!(
                "`share` must be above 0 and at most 1, but is {share}"
            )),
        }
    }

    /// The epsilon that this loss amounts to, at [`Self::DELTA`].
    pub fn epsilon(self) -> f64 {
        least_over_orders(|order| order * self.value() + overhead(order)).max(0.0)
    }

    /// Rho as a number.
    pub fn value(self) -> f64 {
        self.0 as f64 * Self::STEP
    }

    /// A `share` of it, from 0 to 1. Shares that add up to 1 never cost more than the whole.
    pub fn share(self, share: f64) -> Self {
        Self(((self.0 as f64 * share * (1.0 - 1e-12)) as u64).min(self.0))
    }
}

/// What epsilon exceeds `order * rho` by, in the bound of Canonne, Kamath and Steinke (arXiv
/// 2004.00010, corollary 13). It holds for every order above 1.
fn overhead(order: f64) -> f64 {
    -(Rho::DELTA * order).ln() / (order - 1.0) + (-1.0 / order).ln_1p()
}

/// The least value of a function of the order that first falls and then rises.
fn least_over_orders(function: impl Fn(f64) -> f64) -> f64 {
    let at = |exponent: f64| function(1.0 + exponent.exp());
    let (mut low, mut high) = (-20.0, -Rho::DELTA.ln());
    for _ in 0..80 {
        let third = (high - low) / 3.0;
        if at(low + third) < at(high - third) {
            high -= third;
        } else {
            low += third;
        }
    }
    at(low)
}

impl std::ops::Add for Rho {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// It stops at 0.
impl std::ops::Sub for Rho {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Rho {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |total, amount| total + amount)
    }
}

/// As `epsilon 1 (rho 0.02436)`.
impl fmt::Display for Rho {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = |number: f64| format!("{number:.3e}").parse().unwrap_or(number);
        write!(
            f,
            "epsilon {} (rho {})",
            rounded(self.epsilon()),
            rounded(self.value())
        )
    }
}

/// A loss that a setting gives as its epsilon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Epsilon(pub Rho);

impl TryFrom<f64> for Epsilon {
    type Error = InvalidEpsilon;

    /// A budget may also be 0, which allows nothing.
    fn try_from(epsilon: f64) -> Result<Self, InvalidEpsilon> {
        if epsilon == 0.0 {
            Ok(Self(Rho::default()))
        } else {
            Rho::of_epsilon(epsilon).map(Self)
        }
    }
}

impl std::str::FromStr for Epsilon {
    type Err = Box<dyn std::error::Error + Send + Sync>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.parse::<f64>()?.try_into()?)
    }
}

/// How much privacy loss a worker allows, over all runs.
///
/// A dataset or an analyst with a budget of its own pays from that, and from both if both have one.
/// Everything else is paid from the worker's.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Budgets {
    worker: Rho,
    /// By the name of their account.
    own: BTreeMap<String, Rho>,
}

/// Epsilon 4 for the worker, and no other budget.
impl Default for Budgets {
    fn default() -> Self {
        Self::new(Rho::of_epsilon(4.0).expect("4 is a valid epsilon"))
    }
}

impl Budgets {
    const WORKER: &str = "worker";
    const DATASET: &str = "dataset ";

    /// From the settings of a worker: its own budget if that is not the default, and those of
    /// datasets and of analysts.
    #[doc(hidden)]
    pub fn from_settings<Id: fmt::Display>(
        worker: Option<Epsilon>,
        datasets: &BTreeMap<String, Epsilon>,
        analysts: &BTreeMap<Id, Epsilon>,
    ) -> Self {
        let budgets = worker.map_or_else(Self::default, |Epsilon(budget)| Self::new(budget));
        let budgets = datasets.iter().fold(budgets, |budgets, (path, budget)| {
            budgets.dataset(path, budget.0)
        });
        analysts.iter().fold(budgets, |budgets, (id, budget)| {
            budgets.analyst(id, budget.0)
        })
    }

    /// One budget for all datasets and analysts.
    pub fn new(worker: Rho) -> Self {
        Self {
            worker,
            own: BTreeMap::new(),
        }
    }

    /// Gives the dataset at `path` a budget of its own.
    pub fn dataset(mut self, path: &str, budget: Rho) -> Self {
        self.own.insert(Self::of_dataset(path), budget);
        self
    }

    /// Gives the analyst with this id a budget of their own.
    pub fn analyst(mut self, id: impl fmt::Display, budget: Rho) -> Self {
        self.own.insert(Self::of_analyst(id), budget);
        self
    }

    fn of_dataset(path: &str) -> String {
        format!("{}{path}", Self::DATASET)
    }

    fn of_analyst(id: impl fmt::Display) -> String {
        format!("analyst {id}")
    }

    /// Rewrites each dataset's path as the name that releases will give.
    pub(crate) fn resolve(self, canonical: impl Fn(&str) -> String) -> Self {
        let resolve = |(account, budget): (String, Rho)| match account.strip_prefix(Self::DATASET) {
            Some(path) => (Self::of_dataset(&canonical(path)), budget),
            None => (account, budget),
        };
        Self {
            own: self.own.into_iter().map(resolve).collect(),
            ..self
        }
    }

    /// Each account with its limit.
    pub(super) fn accounts(&self) -> impl Iterator<Item = (&str, Rho)> {
        let own = self
            .own
            .iter()
            .map(|(account, &limit)| (account.as_str(), limit));
        std::iter::once((Self::WORKER, self.worker)).chain(own)
    }

    /// The accounts that pay for what `analyst` learns of `dataset`.
    pub(super) fn payers(&self, analyst: &str, dataset: &str) -> Vec<String> {
        let (analyst, prefix) = (Self::of_analyst(analyst), Self::of_dataset(""));
        let pays = |account: &&String| {
            **account == analyst
                || account
                    .strip_prefix(&prefix)
                    .is_some_and(|path| crate::policy::overlap(path, dataset))
        };
        let mut own = Vec::from_iter(self.own.keys().filter(pays).cloned());
        // A folder's other parts have no budget of their own, and a part's does not cover them.
        let covers = |account: &String| {
            account
                .strip_prefix(&prefix)
                .is_none_or(|path| path.len() <= dataset.len())
        };
        if !own.iter().any(covers) {
            own.push(Self::WORKER.to_owned());
        }
        own
    }
}

/// The state of one budget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "Figures")]
pub struct Balance {
    /// `worker`, `dataset PATH` or `analyst ID`.
    pub account: String,
    /// What may be spent in all.
    pub limit: Rho,
    /// What has been.
    pub spent: Rho,
}

impl Balance {
    /// What may still be spent.
    pub fn left(&self) -> Rho {
        self.limit - self.spent
    }
}

/// A balance as reports give it.
#[derive(Serialize)]
struct Figures {
    account: String,
    epsilon: f64,
    epsilon_left: f64,
    rho: f64,
    rho_left: f64,
}

impl From<Balance> for Figures {
    fn from(balance: Balance) -> Self {
        Self {
            epsilon: balance.limit.epsilon(),
            epsilon_left: balance.left().epsilon(),
            rho: balance.limit.value(),
            rho_left: balance.left().value(),
            account: balance.account,
        }
    }
}
