//! Scans that run inside a pass, so that their results need not be stored.

use std::ops::Range;

use super::run_pass;
use crate::cpu::Context;
use crate::cpu::scan::{Scanner, scan};
use crate::matrix::Dense;
use crate::ops::{ComputeError, Op, Pass, Step};

/// For a pass in which a task has started a scan from a wrong prediction.
pub fn scans_first(
    pass: &Pass,
    mut inputs: Vec<Dense>,
    context: Context,
) -> Result<Vec<Dense>, ComputeError> {
    let (scans, rest) = pass.without_scans().expect("the pass has a scan");
    for (step, shape) in scans {
        let Op::Scan(member) = step.op else { continue };
        let operand =
            |position: usize| step.inputs.get(position).map(|&input| inputs[input].view());
        inputs.push(scan(
            member,
            inputs[step.inputs[0]].view(),
            None,
            operand(1),
            shape,
            context,
        )?);
    }
    run_pass(&rest, inputs, context)
}

/// The scans among the steps of a pass, each cut at the same rows as the tasks.
pub struct Scans<'a> {
    pub tasks: &'a [Range<usize>],
    pub scanners: Vec<Scanner<'a>>,
}

impl<'a> Scans<'a> {
    pub fn of(pass: &Pass, inputs: &'a [Dense], tasks: &'a [Range<usize>]) -> Self {
        let scanner = |step: &Step| {
            let Op::Scan(member) = step.op else {
                return None;
            };
            let carry = step.inputs.get(1).map(|&input| inputs[input].view());
            Some(Scanner::new(
                member,
                inputs[step.inputs[0]].view(),
                None,
                carry,
                tasks.to_vec(),
            ))
        };
        Self {
            tasks,
            scanners: pass.program.steps.iter().filter_map(scanner).collect(),
        }
    }
}
