//! How a matrix is cut into parts, and the few moves from which every placement rule is built.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::{Matrix, Result, Session};
use crate::matrix::{Axis, Dense, Rect, Shape, Span};
use crate::ops::{Binary, Op};
use crate::policy::Level;

/// A longer chain of pending nodes is computed, so that a long loop does not grow the graph without
/// bound.
const MAX_GRAPH_DEPTH: usize = 1000;
const MAX_PENDING_NODES: usize = 40_000;
/// A moved piece with this many cells stays at its destination while its matrix lives, so that a
/// loop sends it once.
const MIN_KEPT_COPY: usize = 1 << 12;
const MAX_KEPT_COPIES: usize = 256;
/// What a byte counts for if its site will refuse to send it.
const REFUSED: usize = 1 << 20;

/// A node, and the cells of a matrix that it holds.
#[derive(Clone)]
pub(crate) struct Part {
    pub rect: Rect,
    pub node: Node,
}

/// A rectangle of a result, and the machine that is to compute it.
pub(crate) type Tile = (Rect, Place);

/// Parts that cover a shape without overlap. Only an empty matrix has an empty part.
pub(crate) struct Layout {
    pub shape: Shape,
    parts: Vec<Part>,
    copies: Mutex<Vec<Part>>,
    /// The same cells with each site's records together, and the order of spans that gave it.
    pub reordered: Mutex<Option<(Axis, Vec<Span>, Matrix)>>,
}

/// The spans into which the edges of `rects` cut `axis`.
pub(crate) fn cuts(rects: impl IntoIterator<Item = Rect>, axis: Axis) -> Vec<Span> {
    let mut edges: Vec<usize> = rects
        .into_iter()
        .flat_map(|rect| [rect.span(axis).start, rect.span(axis).end])
        .collect();
    edges.sort_unstable();
    edges.dedup();
    edges
        .windows(2)
        .map(|edge| (edge[0]..edge[1]).into())
        .collect()
}

/// The cells of an operand of `shape` that the cells `rect` of a result read, where single rows and
/// columns repeat.
pub(crate) fn broadcast_rect(rect: Rect, shape: Shape) -> Rect {
    [Axis::Rows, Axis::Cols]
        .into_iter()
        .fold(rect, |rect, axis| {
            if shape.len(axis) == 1 {
                rect.with_span(axis, 0..1)
            } else {
                rect
            }
        })
}

impl Session {
    /// A summary belongs at the coordinator. Values with one entry a record stay at their site.
    pub(crate) fn homed(&self, node: Node) -> Node {
        if node.record_axis().is_some() {
            node
        } else {
            self.collected(node)
        }
    }

    fn bound(&self, place: Place, axis: Axis, mut nodes: Vec<Node>) -> Result<Node> {
        if nodes.len() == 1 {
            self.moved(nodes.remove(0), place)
        } else {
            self.node(place, Op::Bind(axis), nodes)
        }
    }
}

impl Matrix {
    pub(crate) fn of_node(session: &Session, node: Node) -> Self {
        Self::of_tiling(
            session,
            node.shape(),
            vec![Part {
                rect: node.shape().rect(),
                node,
            }],
        )
    }

    fn of_tiling(session: &Session, shape: Shape, parts: Vec<Part>) -> Self {
        Self {
            session: session.clone(),
            layout: Arc::new(Layout {
                shape,
                parts,
                copies: Mutex::default(),
                reordered: Mutex::default(),
            }),
            transposed: false,
        }
    }

    /// The matrix that `parts` cover. Summaries among them come to the coordinator, and local parts
    /// become one. So do neighbouring parts of one site's records.
    pub(crate) fn from_parts(
        session: &Session,
        shape: Shape,
        mut parts: Vec<Part>,
    ) -> Result<Self> {
        parts.retain(|part| part.rect.shape().cells() > 0 || part.rect == shape.rect());
        if shape.cells() == 0 {
            let node = parts.pop().map_or_else(
                || session.constant(Dense::new(shape, Vec::new())),
                |part| part.node,
            );
            return Ok(Self::of_node(session, session.homed(node)));
        }
        let parts = parts
            .into_iter()
            .map(|Part { rect, node }| Part {
                rect,
                node: session.homed(node),
            })
            .collect();
        let mut matrix = Self::of_tiling(session, shape, session.join_neighbours(parts)?);
        if !matrix.is_federated() && matrix.layout.parts.len() > 1 {
            matrix = Self::of_node(session, matrix.whole(Place::Local)?);
        }
        let depth = matrix
            .nodes()
            .map(|node| node.facts.depth)
            .max()
            .unwrap_or(0);
        if depth > MAX_GRAPH_DEPTH
            || (depth > 1 && session.0.pending.lock().len() > MAX_PENDING_NODES)
        {
            session.compute([&matrix])?;
        }
        Ok(matrix)
    }

    /// The matrix with one part for each of `tiles`, as `compute` makes it.
    pub(crate) fn from_tiles(
        session: &Session,
        shape: Shape,
        tiles: impl IntoIterator<Item = Tile>,
        mut compute: impl FnMut(Rect, Place) -> Result<Node>,
    ) -> Result<Self> {
        let parts = tiles.into_iter().map(|(rect, place)| {
            Ok(Part {
                rect,
                node: compute(rect, place)?,
            })
        });
        Self::from_parts(session, shape, parts.collect::<Result<_>>()?)
    }

    /// The matrix that results from merging `partials`. Cells that one alone covers stay where they
    /// are, and the others are merged at the coordinator, in the order given.
    pub(crate) fn from_partials(
        session: &Session,
        shape: Shape,
        partials: Vec<Part>,
        merge: Binary,
    ) -> Result<Self> {
        let rects = || partials.iter().map(|part| part.rect);
        let cols = cuts(rects(), Axis::Cols);
        let cells = cuts(rects(), Axis::Rows)
            .into_iter()
            .flat_map(|rows| cols.iter().map(move |&cols| Rect { rows, cols }));
        let parts = cells.map(|rect| {
            let mut pieces = partials
                .iter()
                .filter(|part| part.rect.covers(rect))
                .map(|part| {
                    session.sliced(
                        &session.homed(part.node.clone()),
                        rect.relative_to(part.rect),
                    )
                });
            let first = pieces.next().expect("the partials cover the result");
            let node = pieces.try_fold(first?, |total, piece| {
                session.node(Place::Local, Op::Binary(merge), [total, piece?])
            })?;
            Ok(Part { rect, node })
        });
        Self::from_parts(session, shape, parts.collect::<Result<_>>()?)
    }

    /// `op` on whole `operands` at `place`.
    pub(crate) fn at_one_place(place: Place, op: Op, operands: &[&Self]) -> Result<Self> {
        let session = &operands[0].session;
        let shape = op.shape(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>())?;
        let inputs = operands
            .iter()
            .map(|x| x.whole(place))
            .collect::<Result<Vec<_>>>()?;
        Self::from_parts(
            session,
            shape,
            vec![Part {
                rect: shape.rect(),
                node: session.node(place, op, inputs)?,
            }],
        )
    }

    /// The same layout with other nodes, of the same shapes.
    pub(crate) fn with_parts(
        &self,
        mut replace: impl FnMut(&Node) -> Result<Node>,
    ) -> Result<Self> {
        let parts = self.layout.parts.iter().map(|part| {
            Ok(Part {
                rect: part.rect,
                node: replace(&part.node)?,
            })
        });
        Ok(Self::from_parts(
            &self.session,
            self.layout.shape,
            parts.collect::<Result<_>>()?,
        )?
        .t_if(self.transposed))
    }

    /// The nodes, as stored.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.layout.parts.iter().map(|part| &part.node)
    }

    fn oriented(&self, rect: Rect) -> Rect {
        if self.transposed {
            rect.transposed()
        } else {
            rect
        }
    }

    /// The cells and the place of each part.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile> {
        self.layout
            .parts
            .iter()
            .map(|part| (self.oriented(part.rect), part.node.place()))
    }

    /// The axis along which the sites' parts have one entry a record.
    pub(crate) fn record_axis(&self) -> Option<Axis> {
        let axis = self.nodes().find_map(|node| node.record_axis())?;
        Some(if self.transposed { axis.other() } else { axis })
    }

    /// The one place that holds all of it, or else the coordinator.
    pub(crate) fn sole_place(&self) -> Place {
        self.nodes()
            .map(|node| node.place())
            .reduce(|a, b| if a == b { a } else { Place::Local })
            .unwrap_or(Place::Local)
    }

    /// Bands that cut `axis` at every part's edge and are whole across it, each at the place that
    /// it is cheapest to bring it to.
    pub(crate) fn bands(&self, axis: Axis) -> Vec<Tile> {
        let band = |span| {
            let rect = self.shape().rect().with_span(axis, span);
            let holders = self
                .tiles()
                .filter(|(part, _)| part.intersect(rect).is_some())
                .map(|(_, place)| place);
            (
                rect,
                holders
                    .min_by_key(|&place| (place == Place::Local, self.cost(rect, place)))
                    .unwrap_or(Place::Local),
            )
        };
        if self.shape().cells() == 0 {
            self.tiles().collect()
        } else {
            cuts(self.tiles().map(|(rect, _)| rect), axis)
                .into_iter()
                .map(band)
                .collect()
        }
    }

    /// What it costs to have the cells `rect` at `place`: the bytes that cross the network, and far
    /// more where a site will refuse.
    pub(crate) fn cost(&self, rect: Rect, place: Place) -> usize {
        let cost = |part: &Part| {
            let hops = match (part.node.place(), place) {
                (from, to) if from == to => 0,
                _ if part.node.facts.level != Level::Rows => REFUSED,
                (Place::Site(_), Place::Site(_)) => 2,
                _ => 1,
            };
            part.rect
                .intersect(self.oriented(rect))
                .map_or(0, |shared| shared.shape().bytes().saturating_mul(hops))
        };
        self.layout
            .parts
            .iter()
            .map(cost)
            .fold(0, usize::saturating_add)
    }

    /// All cells as one node at `place`.
    pub(crate) fn whole(&self, place: Place) -> Result<Node> {
        self.gather(self.shape().rect(), place)
    }

    /// The cells `rect` as one node at `place`.
    pub(crate) fn gather(&self, rect: Rect, place: Place) -> Result<Node> {
        let stored = self.gather_stored(rect, place)?;
        if self.transposed && rect.shape() != Shape::SCALAR {
            self.session.node(place, Op::Transpose, [stored])
        } else {
            Ok(stored)
        }
    }

    /// Like [`Self::gather`], but the node is the transpose if this matrix is stored that way.
    pub(crate) fn gather_stored(&self, rect: Rect, place: Place) -> Result<Node> {
        let (session, layout, rect) = (&self.session, &self.layout, self.oriented(rect));
        let copy = layout
            .copies
            .lock()
            .iter()
            .find(|copy| (copy.rect, copy.node.place()) == (rect, place))
            .cloned();
        if let Some(copy) = copy {
            return Ok(copy.node);
        }
        let piece =
            |part: &Part, rect: Rect| session.sliced(&part.node, rect.relative_to(part.rect));
        let node = if let Some(part) = layout.parts.iter().find(|part| part.rect.covers(rect)) {
            session.brought(&part.node, rect.relative_to(part.rect), place)?
        } else if rect.shape().cells() == 0 {
            session.moved(
                session.constant(Dense::new(rect.shape(), Vec::new())),
                place,
            )?
        } else {
            let band = |rows| {
                let band = Rect { rows, ..rect };
                let mut pieces: Vec<_> = layout
                    .parts
                    .iter()
                    .filter_map(|part| Some((part.rect.intersect(band)?, part)))
                    .collect();
                pieces.sort_unstable_by_key(|(shared, _)| shared.cols);
                session.bound(
                    place,
                    Axis::Cols,
                    pieces
                        .into_iter()
                        .map(|(shared, part)| piece(part, shared))
                        .collect::<Result<_>>()?,
                )
            };
            let bands = cuts(
                layout
                    .parts
                    .iter()
                    .filter_map(|part| part.rect.intersect(rect)),
                Axis::Rows,
            );
            session.bound(
                place,
                Axis::Rows,
                bands.into_iter().map(band).collect::<Result<_>>()?,
            )?
        };
        if rect.shape().cells() >= MIN_KEPT_COPY && self.cost(self.oriented(rect), place) > 0 {
            let mut copies = layout.copies.lock();
            if copies.len() < MAX_KEPT_COPIES {
                copies.push(Part {
                    rect,
                    node: node.clone(),
                });
            }
        }
        Ok(node)
    }

    /// Among the tilings that the federated `operands` offer, the one that is cheapest to bring all
    /// operands to. `reads` gives the cells of an operand that a tile needs. Without such an
    /// operand, the coordinator does the work.
    pub(crate) fn cheapest_tiling<'a>(
        operands: &[&'a Self],
        offer: impl Fn(&Self) -> Option<Vec<Tile>>,
        reads: impl Fn(Rect, &Self) -> Rect,
    ) -> Option<(&'a Self, Vec<Tile>)> {
        let cost = |tiles: &[Tile]| {
            let costs = tiles
                .iter()
                .flat_map(|&(rect, place)| operands.iter().map(move |x| (x, rect, place)));
            costs
                .map(|(x, rect, place)| x.cost(reads(rect, x), place))
                .fold(0, usize::saturating_add)
        };
        let offers: Vec<_> = operands
            .iter()
            .filter(|x| x.is_federated())
            .filter_map(|&x| Some((x, offer(x)?)))
            .collect();
        if offers.len() == 1 {
            offers.into_iter().next()
        } else {
            offers.into_iter().min_by_key(|(_, tiles)| cost(tiles))
        }
    }

    /// `op` on each site's records, as partial results. The first operand's rows are the records;
    /// others with as many rows are split in the same way, and the rest go to each site whole. Each
    /// partial comes with its rows.
    fn by_records(op: &Op, operands: &[&Self]) -> Result<Vec<(Span, Node)>> {
        let rows = operands[0].shape().rows;
        let reads = |band: Rect, x: &Self| {
            if x.shape().rows == rows {
                x.shape().rect().with_span(Axis::Rows, band.rows)
            } else {
                x.shape().rect()
            }
        };
        let offer = |x: &Self| (x.shape().rows == rows).then(|| x.bands(Axis::Rows));
        let bands = Self::cheapest_tiling(operands, offer, reads).map_or_else(
            || vec![(operands[0].shape().rect(), Place::Local)],
            |(_, bands)| bands,
        );
        let partial = |(band, place): Tile| {
            let inputs = operands
                .iter()
                .map(|x| x.gather(reads(band, x), place))
                .collect::<Result<Vec<_>>>()?;
            Ok((
                band.rows,
                operands[0].session.node(place, op.clone(), inputs)?,
            ))
        };
        bands.into_iter().map(partial).collect()
    }

    /// `op` [by records](Self::by_records), with each site's records together, in any order.
    pub(crate) fn partials_by_site(op: &Op, operands: &[&Self]) -> Result<Vec<Node>> {
        let has_records = |x: &Self| x.shape().rows == operands[0].shape().rows;
        let order = operands
            .iter()
            .filter(|x| has_records(x))
            .find_map(|x| x.site_order(Axis::Rows));
        let reordered = |&x: &&Self| match &order {
            Some(order) if has_records(x) => x.reordered(Axis::Rows, order),
            _ => Ok(x.clone()),
        };
        let operands = operands.iter().map(reordered).collect::<Result<Vec<_>>>()?;
        Ok(Self::by_records(op, &operands.iter().collect::<Vec<_>>())?
            .into_iter()
            .map(|(_, node)| node)
            .collect())
    }

    /// The sum of the [partial results](Self::partials_by_site) of `op`.
    pub(crate) fn sum_over_records(op: &Op, operands: &[&Self]) -> Result<Self> {
        let shape = op.shape(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>())?;
        let partials = Self::partials_by_site(op, operands)?
            .into_iter()
            .map(|node| Part {
                rect: shape.rect(),
                node,
            });
        Self::from_partials(&operands[0].session, shape, partials.collect(), Binary::Add)
    }

    /// `op` [by records](Self::by_records), which gives one row a record.
    pub(crate) fn map_records(op: &Op, operands: &[&Self]) -> Result<Self> {
        let shape = op.shape(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>())?;
        let parts = Self::by_records(op, operands)?
            .into_iter()
            .map(|(rows, node)| Part {
                rect: Rect::new(rows, 0..shape.cols),
                node,
            });
        Self::from_parts(&operands[0].session, shape, parts.collect())
    }
}
