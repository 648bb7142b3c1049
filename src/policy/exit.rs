//! The checks on the named exits.

use super::checks::{Checks, Operand, Test};
use super::{Reason, Thresholds};
use crate::ops::{Exit, Op, Slot, Unary};

/// Adds the checks for `exit` at `slot`, whose `operands` have passed rule 4. Where the kernel keeps groups large
/// itself, it gets the owner's thresholds in place of whatever the analyst sent.
pub(super) fn guard(checks: &mut Checks, exit: Exit, slot: Slot, operands: &[Operand]) -> Result<(), Reason> {
    let Thresholds { min_group: group, min_records: least, .. } = checks.thresholds;
    if operands[0].shape.rows < group {
        return Err(Reason::FewRecords(group));
    }
    let index = slot - checks.program.inputs;
    let imposed = match exit {
        Exit::NearestCentre { centres, .. } => Exit::NearestCentre { centres, group },
        Exit::Bins { .. } => Exit::Bins { group, least },
        Exit::Summary { .. } => Exit::Summary { group, least },
        _ => exit,
    };
    checks.program.steps[index].op = Op::Exit(imposed);
    // These two withhold a column that fails, and give the others.
    if !matches!(exit, Exit::Bins { .. } | Exit::Summary { .. }) {
        operands.iter().for_each(|&operand| checks.require_no_rare_value(operand, slot));
    }
    if let Exit::Cox(_) = exit {
        // Any value but 0 flags an event, so the flags can vary widely though the events are few.
        let flags = checks.program.steps[index].inputs[2];
        if let Some(&flags) = operands.iter().find(|operand| operand.slot == flags) {
            let censored = checks.program.push(Op::Unary(Unary::Not), [flags.slot]);
            let counts = checks.program.push(Op::Dissent { enough: group }, [censored]);
            checks.require(Test::Counts, counts, flags.slot, slot);
        }
    }
    Ok(())
}
