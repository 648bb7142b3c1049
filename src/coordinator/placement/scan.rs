//! Scans across sites: each part's total gives the carries, and then all parts are scanned at once.

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::placement::layout::{Part, Tile, cuts};
use crate::coordinator::{Matrix, Result, Session};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Number, Op, Over, Reduction, Scan};

impl Matrix {
    /// A cumulative scan down the rows. Each site receives one carry row, and the result stays
    /// where the input is.
    pub fn scan(&self, member: Scan) -> Result<Self> {
        let shape = Op::Scan(member).shape(&[self.shape()])?;
        self.by_strips(member, shape, |tiles| self.scan_strip(member, tiles))
    }

    /// A scan that starts again in each row where the column `keys` changes. NaN is a key like any
    /// other. A site receives a carry row only if a group runs on from the site above.
    pub fn scan_by(&self, member: Scan, keys: &Self) -> Result<Self> {
        let shape = Op::ScanBy(member).shape(&[self.shape(), keys.shape()])?;
        self.by_strips(member, shape, |tiles| {
            self.scan_strip_by(member, keys, tiles)
        })
    }

    /// The result whose parts `scan` gives for each list of tiles that lie one below another.
    fn by_strips(
        &self,
        member: Scan,
        shape: Shape,
        scan: impl Fn(&[Tile]) -> Result<Vec<Node>>,
    ) -> Result<Self> {
        let strip = |cols| {
            let strip = Rect::new(0..shape.rows, cols);
            let mut tiles = Vec::from_iter(
                self.tiles()
                    .filter_map(|(rect, place)| Some((rect.intersect(strip)?, place))),
            );
            tiles.sort_unstable();
            tiles
        };
        let strips = match member {
            Scan::SumProd => vec![self.bands(Axis::Rows)],
            _ => cuts(self.tiles().map(|(rect, _)| rect), Axis::Cols)
                .into_iter()
                .map(strip)
                .collect(),
        };
        let mut parts = Vec::new();
        for tiles in strips {
            parts.extend(
                tiles
                    .iter()
                    .zip(scan(&tiles)?)
                    .map(|(&(rect, _), node)| Part {
                        rect: rect.with_span(
                            Axis::Cols,
                            rect.cols.start..rect.cols.start + node.shape().cols,
                        ),
                        node,
                    }),
            );
        }
        Self::from_parts(&self.session, shape, parts)
    }

    /// A part's carry is the end of the scan of the last group above it, and that group's rows alone are
    /// scanned for it. So the parts need not wait for each other, unless one group fills a whole part.
    fn scan_strip_by(&self, member: Scan, keys: &Self, tiles: &[Tile]) -> Result<Vec<Node>> {
        let session = &self.session;
        let own_keys = |&(rect, place): &Tile| keys.gather(Rect::new(rect.rows, 0..1), place);
        let keys = tiles.iter().map(own_keys).collect::<Result<Vec<_>>>()?;
        let continued = session.continued_groups(&keys)?;
        let (mut results, mut carry) = (Vec::new(), None);
        for (index, (&(rect, place), keys)) in tiles.iter().zip(keys).enumerate() {
            let (x, above) = (self.gather(rect, place)?, carry.take());
            if let Some(&Some(start)) = continued.get(index) {
                let group = session.sliced(
                    &x,
                    x.shape()
                        .rect()
                        .with_span(Axis::Rows, start..x.shape().rows),
                )?;
                let inputs = [group]
                    .into_iter()
                    .chain(above.clone().filter(|_| start == 0));
                carry = Some(session.last_row(&session.node(
                    place,
                    Op::Scan(member),
                    Vec::from_iter(inputs),
                )?)?);
            }
            results.push(session.node(
                place,
                Op::ScanBy(member),
                Vec::from_iter([x, keys].into_iter().chain(above)),
            )?);
        }
        Ok(results)
    }

    /// Scans `tiles`, which lie one below another.
    fn scan_strip(&self, member: Scan, tiles: &[Tile]) -> Result<Vec<Node>> {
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
        let last_row = |x: &Node| session.last_row(x);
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
        Ok(results)
    }
}

impl Session {
    fn last_row(&self, x: &Node) -> Result<Node> {
        let rows = x.shape().rows;
        Ok(self.fetched(self.sliced(x, x.shape().rect().with_span(Axis::Rows, rows - 1..rows))?))
    }

    /// For each of the columns of `keys` but the last, the row at which its last group starts, if that
    /// group runs on into the next. A session that only plans takes it that all do.
    fn continued_groups(&self, keys: &[Node]) -> Result<Vec<Option<usize>>> {
        let seam = |pair: &[Node]| {
            let (above, place, rows) = (&pair[0], pair[0].place(), pair[0].shape().rows);
            let last = self.sliced(above, Rect::new(rows - 1..rows, 0..1))?;
            let first = self.fetched(self.sliced(&pair[1], Shape::SCALAR.rect())?);
            let runs_on = self.node(
                Place::Local,
                Op::Binary(Binary::Same),
                [self.fetched(last.clone()), first],
            )?;
            let is_last = self.node(place, Op::Binary(Binary::Same), [above.clone(), last])?;
            let from_the_end = self.node(
                place,
                Op::Seq {
                    from: Number(rows as f64 - 1.0),
                    step: Number(-1.0),
                    len: rows,
                },
                [],
            )?;
            let all = self.scalar(rows as f64).whole(place)?;
            let others = self.node(place, Op::IfElse, [is_last, all, from_the_end])?;
            let length =
                self.fetched(self.node(place, Op::Reduce(Reduction::Min, Over::All), [others])?);
            Ok(Matrix::of_node(
                self,
                self.node(Place::Local, Op::Bind(Axis::Rows), [runs_on, length])?,
            ))
        };
        let seams = keys.windows(2).map(seam).collect::<Result<Vec<_>>>()?;
        if seams.is_empty() {
            return Ok(Vec::new());
        }
        let found = Matrix::bind(Axis::Rows, &seams)?
            .peek()?
            .unwrap_or_else(|| vec![1.0; 2 * seams.len()]);
        let start = |(seam, keys): (&[f64], &Node)| {
            let rows = keys.shape().rows;
            (seam[0] == 1.0).then(|| rows - (seam[1] as usize).clamp(1, rows))
        };
        Ok(found.chunks(2).zip(keys).map(start).collect())
    }
}
