//! Makes a large local value again at a site, where what it is made from is far smaller: a seed, a
//! repeated row, or the factors of a product.

use super::layout::broadcast_rect;
use crate::coordinator::graph::node::{Derivation, Facts, Node, Place};
use crate::coordinator::{Result, Session};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Distribution, Number, Op};

/// The longest chain of steps that is made again.
const MAX_DEPTH: usize = 6;
const MIN_CELLS: usize = 1 << 12;
/// How many times fewer cells must travel.
const MIN_SAVING: usize = 4;

/// How some cells of a local node get to a site.
enum Recipe {
    Upload(Node, Rect),
    /// An operation there, with the origin of the node that it stands for.
    Step(Op, Vec<Recipe>, u32),
}

impl Recipe {
    fn uploaded_cells(&self) -> usize {
        match self {
            Self::Upload(_, rect) => rect.shape().cells(),
            Self::Step(_, inputs, _) => inputs
                .iter()
                .map(Self::uploaded_cells)
                .fold(0, usize::saturating_add),
        }
    }

    fn cheapest(node: &Node, rect: Rect, depth: usize) -> Self {
        let cells = rect.shape().cells();
        let step = (depth > 0 && cells >= MIN_CELLS).then(|| Self::step(node, rect, depth - 1));
        let saving = step
            .flatten()
            .filter(|step| step.uploaded_cells() <= cells / MIN_SAVING);
        saving.unwrap_or_else(|| Self::Upload(node.clone(), rect))
    }

    fn step(node: &Node, rect: Rect, depth: usize) -> Option<Self> {
        let (Derivation::Op(op), inputs) = node.pending()? else {
            return None;
        };
        let step = |op, inputs| Self::Step(op, inputs, node.facts.origin);
        Some(match (op, &inputs[..]) {
            // Equal cells travel as one, which also shows the site that they do not vary by record.
            (
                Op::Random {
                    distribution: Distribution::Uniform(least, most),
                    ..
                },
                _,
            ) if least == most => return None,
            (
                Op::Random {
                    shape,
                    distribution,
                    density,
                    seed,
                },
                _,
            ) if density.0 > 0.0 => {
                let shape = Shape::new(rect.rows.len(), shape.cols);
                let rows = step(
                    Op::RandomRows {
                        first: rect.rows.start,
                        shape,
                        distribution,
                        density,
                        seed,
                    },
                    Vec::new(),
                );
                match shape == rect.shape() {
                    true => rows,
                    false => step(
                        Op::Slice(rect.with_span(Axis::Rows, 0..shape.rows)),
                        vec![rows],
                    ),
                }
            }
            // Only whole numbers come out the same from another start.
            (
                Op::Seq {
                    from,
                    step: by,
                    len,
                },
                _,
            ) if from.0.fract() == 0.0
                && by.0.fract() == 0.0
                && from.0.abs() + by.0.abs() * (len as f64) < 1e15 =>
            {
                step(
                    Op::Seq {
                        from: Number(from.0 + by.0 * rect.rows.start as f64),
                        step: by,
                        len: rect.rows.len(),
                    },
                    Vec::new(),
                )
            }
            (Op::Slice(outer), [x]) => Self::step(
                x,
                rect.shifted(Axis::Rows, outer.rows.start)
                    .shifted(Axis::Cols, outer.cols.start),
                depth.checked_sub(1)?,
            )?,
            (
                op @ Op::MatMul {
                    transpose_left,
                    transpose_right,
                },
                [left, right],
            ) => {
                let factor = |x: &Node, transposed: bool, axis: Axis| {
                    let stored = if transposed { axis.other() } else { axis };
                    Self::cheapest(
                        x,
                        x.shape().rect().with_span(stored, rect.span(axis)),
                        depth,
                    )
                };
                step(
                    op,
                    vec![
                        factor(left, transpose_left, Axis::Rows),
                        factor(right, transpose_right, Axis::Cols),
                    ],
                )
            }
            (op, [_, ..]) if op.is_elementwise() => {
                let operands = inputs
                    .iter()
                    .map(|x| Self::cheapest(x, broadcast_rect(rect, x.shape()), depth));
                step(
                    if let Op::Repeat(_) = op {
                        Op::Repeat(rect.shape())
                    } else {
                        op
                    },
                    operands.collect(),
                )
            }
            _ => return None,
        })
    }
}

impl Facts {
    /// Whether the node may become part of a recipe, which then needs its inputs.
    pub(crate) fn may_be_remade(&self, work: &Derivation) -> bool {
        let has_recipe =
            |op: &Op| op.is_elementwise() || matches!(op, Op::MatMul { .. } | Op::Slice(_));
        let is_large_and_near = self.shape.cells() >= MIN_CELLS && self.depth <= MAX_DEPTH;
        self.place == Place::Local
            && is_large_and_near
            && matches!(work, Derivation::Op(op) if has_recipe(op))
    }
}

impl Session {
    /// The cells `rect` of `node` at `place`.
    pub(super) fn brought(&self, node: &Node, rect: Rect, place: Place) -> Result<Node> {
        let goes_out = node.place() == Place::Local && place != Place::Local;
        self.follow(
            Recipe::cheapest(node, rect, if goes_out { MAX_DEPTH } else { 0 }),
            place,
        )
    }

    fn follow(&self, recipe: Recipe, place: Place) -> Result<Node> {
        match recipe {
            Recipe::Upload(node, rect) => self.moved(self.sliced(&node, rect)?, place),
            Recipe::Step(op, inputs, origin) => {
                let inputs = inputs.into_iter().map(|input| self.follow(input, place));
                let (inputs, running) = (inputs.collect::<Result<Vec<_>>>()?, self.origin());
                self.set_origin(origin);
                let node = self.node(place, op, inputs);
                self.set_origin(running);
                node
            }
        }
    }
}
