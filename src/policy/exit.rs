//! The checks on the named exits.

use super::Reason;
use super::checks::{Checks, Operand};
use crate::ops::{Exit, Slot};

/// Adds the checks for `exit` at `slot`, whose `operands` have passed rule 4.
pub(super) fn guard(_checks: &mut Checks, exit: Exit, _slot: Slot, _operands: &[Operand]) -> Result<(), Reason> {
    match exit {}
}
