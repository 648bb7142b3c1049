//! Scans across sites: each part's total gives the carries, and then all parts are scanned at once.

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::placement::layout::{Part, Tile, cuts};
use crate::coordinator::{Matrix, Result};
use crate::matrix::{Axis, Rect};
use crate::ops::{Op, Over, Reduction, Scan};

impl Matrix {
    /// A cumulative scan down the rows. Each site receives one carry row, and the result stays
    /// where the input is.
    pub fn scan(&self, member: Scan) -> Result<Self> {
        let shape = Op::Scan(member).shape(&[self.shape()])?;
        let mut parts = Vec::new();
        if member == Scan::SumProd {
            parts = self.scan_strip(member, &self.bands(Axis::Rows))?;
        } else {
            for cols in cuts(self.tiles().map(|(rect, _)| rect), Axis::Cols) {
                let strip = Rect::new(0..shape.rows, cols);
                let mut tiles: Vec<Tile> = self
                    .tiles()
                    .filter_map(|(rect, place)| Some((rect.intersect(strip)?, place)))
                    .collect();
                tiles.sort_unstable();
                parts.extend(self.scan_strip(member, &tiles)?);
            }
        }
        Self::from_parts(&self.session, shape, parts)
    }

    /// Scans `tiles`, which lie one below another.
    fn scan_strip(&self, member: Scan, tiles: &[Tile]) -> Result<Vec<Part>> {
        let session = &self.session;
        let inputs = tiles
            .iter()
            .map(|&(rect, place)| self.gather(rect, place))
            .collect::<Result<Vec<_>>>()?;
        let scan = |x: &Node, carry: Option<&Node>| {
            session.node(
                x.place(),
                Op::Scan(member),
                Vec::from_iter([x].into_iter().chain(carry).cloned()),
            )
        };
        let last_row = |x: &Node| {
            let rows = x.shape().rows;
            Ok::<_, crate::coordinator::Error>(session.fetched(
                session.sliced(x, x.shape().rect().with_span(Axis::Rows, rows - 1..rows))?,
            ))
        };
        // The one row that has the same effect on a carry as all of `x`.
        let total = |x: &Node| {
            let fold = |member, x: Node| {
                Ok::<_, crate::coordinator::Error>(session.fetched(session.node(
                    x.place(),
                    Op::Reduce(member, Over::Rows),
                    [x],
                )?))
            };
            match member.reduction() {
                Some(reduction) => fold(reduction, x.clone()),
                None => {
                    let factor = fold(
                        Reduction::Prod,
                        session.sliced(x, x.shape().rect().with_span(Axis::Cols, 1..2))?,
                    )?;
                    session.node(
                        Place::Local,
                        Op::Bind(Axis::Cols),
                        [last_row(&scan(x, None)?)?, factor],
                    )
                }
            }
        };
        let mut carries: Vec<Option<Node>> = vec![None];
        for x in &inputs[..inputs.len().saturating_sub(1)] {
            carries.push(Some(scan(&total(x)?, carries[carries.len() - 1].as_ref())?));
        }
        let mut results = inputs
            .iter()
            .zip(&carries)
            .map(|(x, carry)| scan(x, carry.as_ref()))
            .collect::<Result<Vec<_>>>()?;

        if member.multiplies() && results.len() > 1 {
            let mut ends = results[..results.len() - 1]
                .iter()
                .map(last_row)
                .collect::<Result<Vec<_>>>()?;
            let peek = |node: &Node| Self::of_node(session, node.clone()).peek();
            session.compute(
                &results
                    .iter()
                    .chain(&ends)
                    .map(|node| Self::of_node(session, node.clone()))
                    .collect::<Vec<_>>(),
            )?;
            for (index, carry) in carries.iter().flatten().enumerate() {
                let (Some(predicted), Some(real)) = (peek(carry)?, peek(&ends[index])?) else {
                    break;
                };
                if !predicted
                    .into_iter()
                    .zip(real)
                    .all(|(predicted, real)| member.accepts_carry(predicted, real))
                {
                    results[index + 1] = scan(&inputs[index + 1], Some(&ends[index]))?;
                    if let Some(end) = ends.get_mut(index + 1) {
                        *end = last_row(&results[index + 1])?;
                    }
                }
            }
        }
        let part = |(&(rect, _), node): (&Tile, Node)| Part {
            rect: rect.with_span(
                Axis::Cols,
                rect.cols.start..rect.cols.start + node.shape().cols,
            ),
            node,
        };
        Ok(tiles.iter().zip(results).map(part).collect())
    }
}
