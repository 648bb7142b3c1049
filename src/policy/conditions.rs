//! Rule 8: a condition that sets a few records apart marks everything that is computed from it.
//!
//! Each condition is counted where it is computed, and the marks are handed on once the counts are
//! in. Values that are missing in the file set no records apart.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::checks::Checks;
use super::{Label, Thresholds, frame};
use crate::matrix::{Axis, Shape, View};
use crate::ops::{Binary, Code, FrameOp, Guarded, Op, Over, Reduction, Slot, Step, Unary};

/// What the cells of a value with one entry a record can be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Nature {
    #[default]
    Values,
    /// 0 or 1, from a condition that has been counted.
    Condition,
    /// They follow from which values are missing, and from nothing else.
    Gaps,
    /// 0 or 1, where a side can be small only through missing values.
    Cohort,
}

fn is_condition(op: &Op) -> bool {
    use Binary::{And, Eq, Ge, Gt, Le, Lt, Ne, Or, Same, Xor};
    match op {
        Op::Unary(member) => matches!(member, Unary::Not | Unary::IsInfinite),
        Op::Binary(member) => matches!(member, Eq | Ne | Lt | Le | Gt | Ge | Same | And | Or | Xor),
        Op::Frame(FrameOp::Encode(codings)) => codings
            .iter()
            .all(|coding| coding.one_hot && coding.width() == 1),
        _ => false,
    }
}

/// Whether the result of `op` shows which of its input's values are NaN.
fn sees_nan(op: &Op) -> bool {
    is_condition(op)
        || matches!(
            op,
            Op::Unary(Unary::IsNan)
                | Op::Frame(FrameOp::Missing)
                | Op::Table(_)
                | Op::Rank
                | Op::Guarded(_)
        )
}

impl Nature {
    pub fn after(op: &Op, inputs: &[&Label]) -> Self {
        let natures = || {
            inputs
                .iter()
                .filter(|input| input.record_axis().is_some())
                .map(|input| input.nature)
        };
        match op {
            Op::Unary(Unary::IsNan) | Op::Frame(FrameOp::Missing) => Self::Gaps,
            Op::Guarded(Guarded::Cohort) => Self::Cohort,
            Op::Guarded(_) | Op::Custom(_) => Self::Values,
            _ if natures().all(|nature| nature == Self::Gaps) => Self::Gaps,
            _ if is_condition(op) && natures().eq([Self::Cohort]) => Self::Cohort,
            _ if is_condition(op) => Self::Condition,
            _ => Self::Values,
        }
    }
}

/// The columns of a value that are marked, each with the name of the column that caused it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Marked(BTreeMap<usize, Arc<str>>);

impl Marked {
    const EVERY_COLUMN: usize = usize::MAX;

    pub fn first(&self) -> Option<&Arc<str>> {
        self.0.values().next()
    }

    pub fn at(&self, col: usize) -> Option<&Arc<str>> {
        self.0.get(&col).or_else(|| self.0.get(&Self::EVERY_COLUMN))
    }

    /// Takes on the marks of the input at `position`, whose columns are the result's if
    /// `by_columns`.
    fn inherit(
        &mut self,
        marked: &Self,
        step: &Step,
        position: usize,
        shapes: &[Shape],
        output: Shape,
        by_columns: bool,
    ) {
        let width = |position: usize| shapes[step.inputs[position]].cols;
        for (&col, cause) in &marked.0 {
            let from_column = |op| {
                (0..output.cols).filter(move |&out| {
                    frame::source_column(op, out).is_none_or(|source| source == col)
                })
            };
            let cols: Vec<usize> = match &step.op {
                _ if col == Self::EVERY_COLUMN && step.op == Op::Bind(Axis::Cols) && by_columns => {
                    let first: usize = (0..position).map(width).sum();
                    (first..first + width(position)).collect()
                }
                _ if col == Self::EVERY_COLUMN || !by_columns => vec![Self::EVERY_COLUMN],
                Op::Slice(rect) => rect
                    .cols
                    .range()
                    .position(|kept| kept == col)
                    .into_iter()
                    .collect(),
                Op::Bind(Axis::Cols) => vec![(0..position).map(width).sum::<usize>() + col],
                Op::Frame(op) if position == 0 => from_column(op).collect(),
                Op::Bind(Axis::Rows) | Op::Filter { .. } if width(position) == output.cols => {
                    vec![col]
                }
                op if op.is_elementwise() && width(position) == output.cols => vec![col],
                _ => vec![Self::EVERY_COLUMN],
            };
            self.0
                .extend(cols.into_iter().map(|col| (col, cause.clone())));
        }
    }
}

/// What the counts have shown of a value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Marks {
    /// It rests on a condition with a few records on one side.
    rare: Marked,
    /// A function is undefined for a few records, so a test for NaN would be such a condition.
    undefined: Marked,
}

impl Marks {
    /// The columns of the value that may not enter an aggregate by `op`.
    pub fn barring(&self, op: &Op) -> Marked {
        let undefined = self.undefined.0.iter().filter(|_| sees_nan(op));
        Marked(
            undefined
                .chain(&self.rare.0)
                .map(|(&col, cause)| (col, cause.clone()))
                .collect(),
        )
    }

    /// The marks that the result of `step` gets from its inputs.
    pub fn inherited(step: &Step, labels: &[Label], shapes: &[Shape], output: Shape) -> Self {
        let mut marks = Self::default();
        for (position, input) in step.inputs.iter().map(|&input| &labels[input]).enumerate() {
            // The cohort is padded where the condition is rare.
            if position == 0 && step.op == Op::Guarded(Guarded::Cohort) {
                continue;
            }
            let by_columns = input.record_axis() == Some(Axis::Rows);
            marks.rare.inherit(
                &input.marks.barring(&step.op),
                step,
                position,
                shapes,
                output,
                by_columns,
            );
            marks.undefined.inherit(
                &input.marks.undefined,
                step,
                position,
                shapes,
                output,
                by_columns,
            );
        }
        marks
    }

    /// Marks the columns for which `counts`, the results of `count`, show a small side.
    pub fn add(
        &mut self,
        count: &Count,
        counts: &[View],
        label: &Label,
        shape: Shape,
        thresholds: Thresholds,
    ) {
        let marked = if count.is_of_nan {
            &mut self.undefined
        } else {
            &mut self.rare
        };
        // One column of flags can decide a whole row.
        let by_columns =
            label.record_axis() == Some(Axis::Rows) && counts[0].shape().cols == shape.cols;
        for col in 0..counts[0].shape().cols {
            let least = counts
                .iter()
                .map(|counts| counts.at(0, col))
                .fold(f64::INFINITY, f64::min);
            if thresholds.is_small(least) {
                marked.0.insert(
                    if by_columns {
                        col
                    } else {
                        Marked::EVERY_COLUMN
                    },
                    label.column(col).into(),
                );
            }
        }
    }
}

/// Steps that count the records which one step of the analyst's sets apart.
pub(super) struct Count {
    pub step: Slot,
    /// Rows of counts. The least one for a column decides.
    pub results: Vec<Slot>,
    is_of_nan: bool,
}

impl Checks {
    /// The counts that the analyst's steps need. `is_guarded` tells the slots at `summaries`.
    pub fn count_conditions(
        &mut self,
        labels: &[Label],
        shapes: &[Shape],
        keep: &[Slot],
        is_guarded: impl Fn(Slot) -> bool,
    ) -> Vec<Count> {
        // Whether NaN in a value can come to be seen, here or in a later program.
        let mut is_seen = vec![false; labels.len()];
        keep.iter().for_each(|&slot| is_seen[slot] = true);
        let mut counts = Vec::new();
        for slot in (self.program.inputs..labels.len()).rev() {
            let step = &self.program.steps[slot - self.program.inputs];
            let sees = is_seen[slot] || sees_nan(&step.op);
            step.inputs.iter().for_each(|&input| is_seen[input] |= sees);
            let label = &labels[slot];
            let Some(axis) = label
                .record_axis()
                .filter(|_| label.is_summable() && shapes[slot].cells() > 0 && is_guarded(slot))
            else {
                continue;
            };
            let step = step.clone();
            if let Some(flags) = self.condition_of(slot, &step, labels) {
                let results = flags
                    .into_iter()
                    .map(|flags| self.non_modal_count(flags, axis))
                    .collect();
                counts.push(Count {
                    step: slot,
                    results,
                    is_of_nan: false,
                });
            }
            if is_seen[slot] && may_be_undefined(&step, labels) {
                let (test, operands) = match &step.op {
                    Op::Frame(FrameOp::Decode(codings))
                        if codings.iter().any(|coding| coding.one_hot) =>
                    {
                        (Op::Frame(FrameOp::Missing), &[][..])
                    }
                    Op::Frame(_) => (Op::Frame(FrameOp::Missing), &step.inputs[..]),
                    _ => (Op::Unary(Unary::IsNan), &step.inputs[..]),
                };
                let is_nan = self.program.push(test, [slot]);
                let gaps = self.gaps(&step.op, operands, labels);
                let is_new = gaps.map_or(is_nan, |gaps| {
                    self.program.push(Op::Binary(Binary::Gt), [is_nan, gaps])
                });
                let by_rows = self.by_rows(is_new, axis);
                let results = vec![
                    self.program
                        .push(Op::Reduce(Reduction::Sum, Over::Rows), [by_rows]),
                ];
                counts.push(Count {
                    step: slot,
                    results,
                    is_of_nan: true,
                });
            }
        }
        counts
    }

    /// The flags of the condition in `step`, if it has one that is not counted yet. They come a
    /// second time with the missing values on the other side, so that those decide nothing.
    fn condition_of(&mut self, slot: Slot, step: &Step, labels: &[Label]) -> Option<Vec<Slot>> {
        let is_plain = |input: Slot| {
            labels[input].record_axis().is_some() && labels[input].nature == Nature::Values
        };
        let (flags, operands) = match step.op {
            Op::IfElse if is_plain(step.inputs[0]) => (
                self.program.push(Op::Unary(Unary::Not), [step.inputs[0]]),
                &step.inputs[..1],
            ),
            Op::Frame(FrameOp::Blank) if is_plain(step.inputs[1]) => (
                self.program.push(Op::Unary(Unary::Not), [step.inputs[1]]),
                &step.inputs[1..],
            ),
            Op::Guarded(Guarded::IsCommon) => (slot, &[][..]),
            _ if labels[slot].nature == Nature::Condition => (slot, &step.inputs[..]),
            _ => return None,
        };
        let gaps = self.gaps(&step.op, operands, labels);
        let flipped = gaps.map(|gaps| self.program.push(Op::Binary(Binary::Xor), [flags, gaps]));
        Some([flags].into_iter().chain(flipped).collect())
    }

    /// A step with 1 where a record lacks one of the `operands` of `op`, if any can be missing.
    fn gaps(&mut self, op: &Op, operands: &[Slot], labels: &[Label]) -> Option<Slot> {
        if let Op::Frame(FrameOp::Encode(codings)) = op {
            let sources = codings.iter().map(|coding| coding.source).collect();
            let columns = self
                .program
                .push(Op::Frame(FrameOp::Select(sources)), operands);
            return Some(self.program.push(Op::Frame(FrameOp::Missing), [columns]));
        }
        let may_be_nan = |&&input: &&Slot| {
            labels[input].record_axis().is_some() && labels[input].nature == Nature::Values
        };
        operands
            .iter()
            .filter(may_be_nan)
            .fold(None, |earlier, &input| {
                let is_nan = self.program.push(Op::Unary(Unary::IsNan), [input]);
                Some(earlier.map_or(is_nan, |earlier| {
                    self.program.push(Op::Binary(Binary::Or), [earlier, is_nan])
                }))
            })
    }
}

/// Whether `step` can give NaN for some ordinary values and not for others.
fn may_be_undefined(step: &Step, labels: &[Label]) -> bool {
    use Unary::{Acos, Asin, Log, Log1p, Log2, Log10, Sqrt};
    let input = |position: usize| &labels[step.inputs[position]];
    match &step.op {
        Op::Unary(member) => matches!(member, Sqrt | Log | Log1p | Log2 | Log10 | Asin | Acos),
        Op::Binary(Binary::Pow) | Op::Frame(FrameOp::Decode(_)) => true,
        Op::Binary(
            Binary::Div | Binary::Mod | Binary::IntDiv | Binary::FloorMod | Binary::FloorDiv,
        ) => input(1).record_axis().is_some(),
        Op::IfElse => input(0).record_axis().is_some() && input(0).nature != Nature::Gaps,
        Op::Frame(FrameOp::Encode(codings)) => {
            codings.iter().all(|coding| !coding.one_hot)
                && codings
                    .iter()
                    .any(|coding| matches!(coding.code, Code::Levels(_)))
        }
        _ => false,
    }
}
