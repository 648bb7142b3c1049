//! Rules 4 to 7 and 9: checks on what enters an aggregate. Those on the data are extra steps of the
//! program, so they run in the same pass as the aggregate, on whichever device that takes.

use std::collections::HashMap;

use super::conditions::Nature;
use super::{Label, Reason, Thresholds, frame, table};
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
    /// Rule 9: the largest magnitude in each column, and then the total of them.
    Share,
    /// Rule 5 in each cell of a table: each count of weights is 0, or a whole group.
    CellCounts,
    /// Rule 9 in each cell of a table.
    CellShare,
}

pub(super) struct Check {
    /// The steps whose results are tested.
    pub results: Vec<Slot>,
    pub test: Test,
    /// The value whose column a refusal names.
    pub operand: Slot,
    /// The aggregate that a refusal stops.
    pub aggregate: Slot,
}

impl Check {
    /// The rule that its `results` break, if any.
    pub fn verify(
        &self,
        results: &[View],
        operand: &Label,
        thresholds: Thresholds,
    ) -> Result<(), Reason> {
        let group = thresholds.min_group;
        let fails = |(first, last): (f64, f64)| match self.test {
            Test::Share | Test::CellShare => thresholds.is_dominated(first, last),
            Test::Shared => first < group as f64,
            Test::NonModalCount | Test::Counts | Test::CellCounts => thresholds.is_small(first),
        };
        let Some(index) = results[0]
            .cells()
            .zip(results[results.len() - 1].cells())
            .position(fails)
        else {
            return Ok(());
        };
        Err(match self.test {
            Test::Share => Reason::Dominated {
                column: operand.column(index),
            },
            Test::CellShare => Reason::Dominated {
                column: format!("{} in one group", operand.column(0)),
            },
            Test::CellCounts => Reason::RareInGroup {
                column: operand.column(0),
                group,
            },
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
    /// For the categories and shape of each table that is checked, the step with each record's cell,
    /// once that is needed.
    pub tables: HashMap<([Slot; 2], Shape), Option<Slot>>,
}

/// An aggregate's operand that has one entry a record.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub slot: Slot,
    pub shape: Shape,
    pub axis: Axis,
    pub nature: Nature,
    /// Whether it has passed rules 5 and 9 in an earlier program.
    pub is_screened: bool,
}

/// Whether `op` withholds what is small and gives the rest, so that it needs no check.
pub(crate) fn guards_itself(op: &Op) -> bool {
    use Guarded::{Bins, CohortChange, CommonLevels, Counts, LifeTable, Summary};
    matches!(
        op,
        Op::Guarded(Bins | Summary | CommonLevels { .. } | Counts(_) | CohortChange | LifeTable(_))
    )
}

/// Whether an aggregate by `op` only counts missing values, which are no small group, or a cohort,
/// whose size the site has chosen.
fn counts_gaps(op: &Op, operands: &[Operand]) -> bool {
    let natures = || operands.iter().map(|operand| operand.nature);
    matches!(op, Op::Reduce(..) | Op::Gram(_) | Op::MatMul { .. })
        && (natures().all(|nature| nature == Nature::Gaps) || natures().eq([Nature::Cohort]))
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
            results: vec![counts],
            test,
            operand,
            aggregate,
        });
    }

    /// Whether `operand` is known to pass `test`, or is going to be tested.
    fn has(&self, test: Test, operand: Operand) -> bool {
        operand.is_screened
            || self
                .list
                .iter()
                .any(|check| check.test == test && check.operand == operand.slot)
    }

    /// A step that holds `slot`, whose records lie along `axis`, with a row for each.
    pub fn by_rows(&mut self, slot: Slot, axis: Axis) -> Slot {
        if axis == Axis::Rows {
            slot
        } else {
            self.program.push(Op::Transpose, [slot])
        }
    }

    /// A step that counts the records which differ from each column's commonest value.
    pub fn non_modal_count(&mut self, slot: Slot, axis: Axis) -> Slot {
        let (by_rows, enough) = (self.by_rows(slot, axis), self.thresholds.min_group);
        self.program.push(Op::NonModalCount { enough }, [by_rows])
    }

    /// Rule 5.
    pub fn require_no_rare_value(&mut self, operand: Operand, aggregate: Slot) {
        if !self.has(Test::NonModalCount, operand) {
            let counts = self.non_modal_count(operand.slot, operand.axis);
            self.require(Test::NonModalCount, counts, operand.slot, aggregate);
        }
    }

    /// Rule 9. Rule 5 implies it for a column of 0 and 1.
    fn require_no_dominant_record(&mut self, operand: Operand, aggregate: Slot) {
        if self.has(Test::Share, operand)
            || operand.nature == Nature::Condition
            || self.thresholds.max_share >= 1.0
        {
            return;
        }
        let magnitudes = self.program.push(Op::Unary(Unary::Abs), [operand.slot]);
        let results = [Reduction::Max, Reduction::Sum].map(|member| {
            self.program
                .push(Op::Reduce(member, operand.axis.into()), [magnitudes])
        });
        self.list.push(Check {
            results: results.into(),
            test: Test::Share,
            operand: operand.slot,
            aggregate,
        });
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
        if !matches!(mask.nature, Nature::Gaps | Nature::Cohort) {
            let dropped = self.program.push(Op::Unary(Unary::Not), [mask.slot]);
            let counts = self.non_modal_count(dropped, Axis::Rows);
            self.require(Test::Counts, counts, mask.slot, slot);
        }
    }

    /// Adds what the aggregate at `slot` needs, given those of its `operands` that hold records.
    pub fn guard_aggregate(&mut self, slot: Slot, operands: &[Operand]) -> Result<(), Reason> {
        let first = operands[0];
        let step = self.program.steps[slot - self.program.inputs].clone();
        // A site with no records adds nothing.
        if first.shape.len(first.axis) == 0
            || guards_itself(&step.op)
            || counts_gaps(&step.op, operands)
        {
            return Ok(());
        }
        for operand in operands {
            self.thresholds.check_size(operand.shape, operand.axis)?;
        }
        let group = self.thresholds.min_group;
        match step.op {
            Op::Frame(_) => return frame::guard(self, slot, operands),
            Op::Guarded(_) | Op::QrFactor | Op::Cox(..) if first.shape.rows < group => {
                return Err(Reason::FewRecords(group));
            }

            Op::Cox(..) => {
                let strata = operands
                    .iter()
                    .filter(|operand| operand.slot == step.inputs[4]);
                frame::guard(self, slot, &Vec::from_iter(strata.copied()))?;
            }
            Op::Table(shape) => {
                table::guard(self, slot, shape, &step.inputs, operands);
                return Ok(());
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
        for &operand in operands {
            self.require_no_rare_value(operand, slot);
            let is_summed = match step.op {
                Op::Reduce(member, _) => member == Reduction::Sum,
                Op::Cox(..) => [step.inputs[0], step.inputs[3]].contains(&operand.slot),
                _ => true,
            };
            if is_summed {
                self.require_no_dominant_record(operand, slot);
            }
        }
        // Any value but 0 flags an event, so the flags can vary widely though the events are few.
        let is_flags =
            |operand: &&Operand| matches!(step.op, Op::Cox(..)) && operand.slot == step.inputs[2];
        operands
            .iter()
            .find(is_flags)
            .inspect(|&&flags| self.guard_filter(slot, flags));
        Ok(())
    }
}
