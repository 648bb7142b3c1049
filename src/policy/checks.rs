//! Rules 4 to 7: checks on what enters an aggregate. Those on the data are extra steps of the
//! program, so they run in the same pass as the aggregate, on whichever device that takes.

use super::{Label, Reason, Thresholds, frame};
use crate::matrix::{Axis, Shape, View};
use crate::ops::{Binary, Guarded, Number, Op, Over, Program, Reduction, Slot, Unary};

/// What the result of a check step must satisfy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    /// Rule 5: each column's count of records that differ from its commonest value is 0, or a whole
    /// group.
    NonModalCount,
    /// Rule 6: each count is 0, or a whole group.
    Counts,
    /// Rule 7: each column's extreme is shared by a whole group.
    Shared,
}

pub(super) struct Check {
    /// The step whose result is tested.
    pub counts: Slot,
    test: Test,
    /// The value whose column a refusal names.
    pub operand: Slot,
    /// The aggregate that a refusal stops.
    pub aggregate: Slot,
}

impl Check {
    /// The rule that `counts` break, if any.
    pub fn verify(
        &self,
        counts: View,
        operand: &Label,
        thresholds: Thresholds,
    ) -> Result<(), Reason> {
        let group = thresholds.min_group;
        let passes =
            |count: f64| count >= group as f64 || (count == 0.0 && self.test != Test::Shared);
        let Some(index) = counts.cells().position(|count| !passes(count)) else {
            return Ok(());
        };
        Err(match self.test {
            Test::NonModalCount => Reason::RareValue {
                column: operand.column(index),
                group,
            },
            Test::Counts => Reason::SmallCell {
                column: operand.column(0),
                group,
            },
            Test::Shared => Reason::LoneExtreme {
                column: operand.column(index),
                group,
            },
        })
    }
}

/// A program, as check steps are added to its end.
pub(super) struct Checks {
    pub program: Program,
    pub thresholds: Thresholds,
    pub list: Vec<Check>,
}

/// An aggregate's operand that has one entry a record.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub slot: Slot,
    pub shape: Shape,
    pub axis: Axis,
}

impl Thresholds {
    /// Rule 4, for an operand with its records along `axis`.
    pub(crate) fn check_size(self, shape: Shape, axis: Axis) -> Result<(), Reason> {
        let (records, cols) = (shape.len(axis), shape.len(axis.other()));
        let needed = cols.saturating_mul(self.records_per_column);
        match records {
            0 => Ok(()),
            _ if records < self.min_records => Err(Reason::FewRecords(self.min_records)),
            _ if records < needed => Err(Reason::TooWide { cols, needed }),
            _ => Ok(()),
        }
    }
}

impl Checks {
    /// Has the result of the step `counts` tested before anything leaves or is kept.
    pub fn require(&mut self, test: Test, counts: Slot, operand: Slot, aggregate: Slot) {
        self.list.push(Check {
            counts,
            test,
            operand,
            aggregate,
        });
    }

    /// Rule 5.
    pub fn require_no_rare_value(&mut self, operand: Operand, aggregate: Slot) {
        if self
            .list
            .iter()
            .any(|check| check.test == Test::NonModalCount && check.operand == operand.slot)
        {
            return;
        }
        let by_rows = if operand.axis == Axis::Rows {
            operand.slot
        } else {
            self.program.push(Op::Transpose, [operand.slot])
        };
        let counts = self.program.push(
            Op::NonModalCount {
                enough: self.thresholds.min_group,
            },
            [by_rows],
        );
        self.require(Test::NonModalCount, counts, operand.slot, aggregate);
    }

    /// A 1 x 1 step that holds `value`.
    pub fn constant(&mut self, value: f64) -> Slot {
        self.program.push(
            Op::Seq {
                from: Number(value),
                step: Number(0.0),
                len: 1,
            },
            [],
        )
    }

    /// The step at `slot` tells how many cells of `mask` are 0 and how many are not, so both counts
    /// fall under rule 6.
    pub fn guard_filter(&mut self, slot: Slot, mask: Operand) {
        let dropped = self.program.push(Op::Unary(Unary::Not), [mask.slot]);
        let counts = self.program.push(
            Op::NonModalCount {
                enough: self.thresholds.min_group,
            },
            [dropped],
        );
        self.require(Test::Counts, counts, mask.slot, slot);
    }

    /// Adds what the aggregate at `slot` needs, given those of its `operands` that hold records.
    pub fn guard_aggregate(&mut self, slot: Slot, operands: &[Operand]) -> Result<(), Reason> {
        let first = operands[0];
        // A site with no records adds nothing.
        if first.shape.len(first.axis) == 0 {
            return Ok(());
        }
        for operand in operands {
            self.thresholds.check_size(operand.shape, operand.axis)?;
        }
        let step = self.program.steps[slot - self.program.inputs].clone();
        let group = self.thresholds.min_group;
        match step.op {
            Op::Frame(op) => return frame::guard(self, op, slot, operands),
            Op::Guarded(_) | Op::QrFactor | Op::Cox(_) if first.shape.rows < group => {
                return Err(Reason::FewRecords(group));
            }
            // These two withhold a column that fails, and give the others.
            Op::Guarded(Guarded::Bins | Guarded::Summary) => return Ok(()),
            Op::Table(_) => {
                let (one, all) = (self.constant(1.0), self.constant(first.shape.rows as f64));
                let counts = self
                    .program
                    .push(step.op.clone(), [step.inputs[0], step.inputs[1], one]);
                self.require(Test::Counts, counts, first.slot, slot);
                // The records outside the table are a cell too, which subtraction would give.
                let inside = self
                    .program
                    .push(Op::Reduce(Reduction::Sum, Over::All), [counts]);
                let outside = self.program.push(Op::Binary(Binary::Sub), [all, inside]);
                self.require(Test::Counts, outside, first.slot, slot);
            }
            Op::Reduce(Reduction::Min | Reduction::Max, over) => {
                let mut shares = self
                    .program
                    .push(Op::Binary(Binary::Same), [first.slot, slot]);
                if over == Over::All {
                    shares = self.program.push(
                        Op::Reduce(Reduction::Max, first.axis.other().into()),
                        [shares],
                    );
                }
                let counts = self
                    .program
                    .push(Op::Reduce(Reduction::Sum, over), [shares]);
                self.require(Test::Shared, counts, first.slot, slot);
            }
            _ => {}
        }
        operands
            .iter()
            .for_each(|&operand| self.require_no_rare_value(operand, slot));
        // Any value but 0 flags an event, so the flags can vary widely though the events are few.
        let is_flags =
            |operand: &&Operand| matches!(step.op, Op::Cox(_)) && operand.slot == step.inputs[2];
        operands
            .iter()
            .find(is_flags)
            .inspect(|&&flags| self.guard_filter(slot, flags));
        Ok(())
    }
}
