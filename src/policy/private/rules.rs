//! What a site computes at `private`: only steps that go record by record and cannot fail on a
//! value, and noisy sums of those. Every verdict here follows from public facts.

use crate::engine::Value;
use crate::matrix::{Axis, Column, ColumnKind, Columns};
use crate::ops::{Code, FrameOp, Guarded, Op};
use crate::policy::{Label, Reason, Verdict};

/// Why a step that reads records is not computed, given the `label` and `verdict` that it gets.
pub fn objection(op: &Op, label: &Label, verdict: &Verdict) -> Option<Reason> {
    let is_total = op.is_elementwise()
        || matches!(
            op,
            Op::Reduce(..)
                | Op::MatMul { .. }
                | Op::ArgExtreme { .. }
                | Op::Slice(_)
                | Op::Assign(_)
                | Op::Bind(_)
                | Op::Transpose
                | Op::Frame(_)
                | Op::Guarded(Guarded::Folds { .. })
        );
    match verdict {
        Verdict::Noisy => None,
        Verdict::NeedsRows(reason) if matches!(op, Op::Guarded(op) if op.cost().is_some()) => {
            Some(reason.clone())
        }
        Verdict::Harmless if is_total && label.is_record_by_record() => None,
        Verdict::Harmless => Some(Reason::NotByRecord(op.to_string())),
        Verdict::Aggregate | Verdict::NeedsRows(_) => Some(Reason::Exact(op.to_string())),
    }
}

/// What each column of a value holds, if it is a frame. Whether some text spells a number depends on
/// the records, so text is never read as numbers.
#[derive(Clone, Default)]
pub struct Kinds(Option<Vec<ColumnKind>>);

impl Kinds {
    pub fn of(value: &Value) -> Self {
        let kinds = |frame: Columns| frame.columns().iter().map(Column::stored_kind).collect();
        Self(value.empty_frame().map(kinds))
    }

    fn at(&self, col: usize) -> ColumnKind {
        self.0
            .as_ref()
            .map_or(ColumnKind::Numbers, |kinds| kinds[col])
    }

    pub fn has_text(&self) -> bool {
        self.0
            .iter()
            .flatten()
            .any(|&kind| kind == ColumnKind::Text)
    }

    /// For the result of `op` on `inputs`, each with its width.
    pub fn after(op: &Op, inputs: &[(&Self, usize)]) -> Result<Self, Reason> {
        let is_frame = inputs.iter().any(|(kinds, _)| kinds.0.is_some());
        let all =
            |&(kinds, cols): &(&Self, usize)| Vec::from_iter((0..cols).map(|col| kinds.at(col)));
        let of_first = |col: usize| inputs[0].0.at(col);
        let kinds = match op {
            Op::Frame(FrameOp::Decode(codings)) if !inputs[0].0.has_text() => {
                Some(vec![ColumnKind::Text; codings.len()])
            }
            _ if !is_frame => None,
            Op::Frame(FrameOp::Blank) if !inputs[1].0.has_text() => inputs[0].0.0.clone(),
            Op::Frame(FrameOp::ToFrame) => inputs[0].0.0.clone(),
            Op::Frame(FrameOp::Select(cols)) => {
                Some(cols.iter().map(|&col| of_first(col)).collect())
            }
            Op::Slice(rect) => Some(rect.cols.range().map(of_first).collect()),
            Op::Bind(Axis::Cols) => Some(inputs.iter().flat_map(all).collect()),
            // Numbers that are stacked on text become labels, which would take more or less memory.
            Op::Bind(Axis::Rows) if inputs.iter().all(|input| all(input) == all(&inputs[0])) => {
                inputs[0].0.0.clone()
            }
            Op::Frame(FrameOp::Encode(codings)) => {
                let is_total = |source: usize, code: &Code| {
                    of_first(source) != ColumnKind::Text
                        || matches!(code, Code::Levels(_) | Code::Hash(_))
                };
                if !codings
                    .iter()
                    .all(|coding| is_total(coding.source, &coding.code))
                {
                    return Err(Reason::Text);
                }
                None
            }
            Op::Frame(FrameOp::Missing)
            | Op::Guarded(Guarded::NoisyLevels { .. } | Guarded::Folds { .. }) => None,
            Op::Bind(_) | Op::Assign(_)
                if inputs
                    .iter()
                    .flat_map(all)
                    .any(|kind| kind != ColumnKind::Numbers) =>
            {
                return Err(Reason::Text);
            }
            _ if inputs.iter().any(|(kinds, _)| kinds.has_text()) => return Err(Reason::Text),
            _ => None,
        };
        Ok(Self(kinds))
    }
}
