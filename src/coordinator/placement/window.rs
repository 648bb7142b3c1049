//! Operations that read a few rows above each row. Those rows alone cross between sites, and the
//! result is split as its input is.

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::{Matrix, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Op, Window};

impl Matrix {
    /// For each cell, a statistic of it and the cells above it, `window` in all. The first
    /// `window - 1` rows are NaN, and so is a window with a NaN in it.
    pub fn rolling(&self, window: usize, member: Window) -> Result<Self> {
        let op = Op::Rolling(member, window);
        let shape = op.shape(&[self.shape()])?;
        Self::from_tiles(&self.session, shape, self.tiles(), |rect, place| {
            let top = rect.rows.start;
            let above = rect.with_span(Axis::Rows, top.saturating_sub(window - 1)..top);
            let mut inputs = vec![self.gather(rect, place)?];
            if above.shape().cells() > 0 {
                inputs.push(self.borrowed(above, place)?);
            }
            self.session.node(place, op.clone(), inputs)
        })
    }

    /// The rows moved down by `shift`, or up if that is negative, with NaN in those left empty.
    pub fn lag(&self, shift: i64) -> Result<Self> {
        let Shape { rows, cols } = self.shape();
        let empty = shift.unsigned_abs().min(rows as u64) as usize;
        let gap = self.session.fill(Shape::new(empty, cols), f64::NAN)?;
        let pieces = match shift >= 0 {
            true => [
                (0, gap),
                (empty, self.slice_axis(Axis::Rows, 0..rows - empty)?),
            ],
            false => [
                (0, self.slice_axis(Axis::Rows, empty..rows)?),
                (rows - empty, gap),
            ],
        };
        if empty == 0 || cols == 0 {
            return Ok(self.clone());
        }
        Self::from_tiles(&self.session, self.shape(), self.tiles(), |rect, place| {
            let shares = pieces.iter().filter_map(|(top, piece)| {
                let covered = piece.shape().rect().shifted(Axis::Rows, *top);
                Some(piece.borrowed(covered.intersect(rect)?.relative_to(covered), place))
            });
            self.session.node(
                place,
                Op::Bind(Axis::Rows),
                shares.collect::<Result<Vec<_>>>()?,
            )
        })
    }

    /// The cells `rect` at `place`, with no notice that those of other sites travel.
    fn borrowed(&self, rect: Rect, place: Place) -> Result<Node> {
        let fetched = |node: &Node| {
            Ok(if node.place() == place {
                node.clone()
            } else {
                self.session.fetched(node.clone())
            })
        };
        self.slice(rect)?.with_parts(fetched)?.whole(place)
    }
}
