//! Differential privacy. `docs/privacy.md` has the argument that these four parts make together.

mod budget;
mod ledger;
mod noise;
pub(super) mod rules;

pub use budget::{Balance, Budgets, Epsilon, InvalidEpsilon, Rho};
pub(crate) use ledger::{Ledger, LedgerError};
#[cfg(test)]
pub(crate) use noise::IS_SILENT;
pub use noise::Noise;
pub(crate) use noise::{check_terms, frequent_levels};
pub(crate) use rules::objection;
