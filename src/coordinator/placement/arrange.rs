//! Operations that pick, join and reorder cells.

use crate::coordinator::graph::node::Place;
use crate::coordinator::placement::layout::{Part, cuts};
use crate::coordinator::{Error, Matrix, Operand, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Number, Op, Over, Reduction, ShapeError, Unary};

/// One side of a matrix's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// Below it.
    Lower,
    /// Above it.
    Upper,
}

impl Matrix {
    /// The cells in `rect`. Sites outside it get no request, and the others keep their share.
    pub fn slice(&self, rect: Rect) -> Result<Self> {
        let shape = Op::Slice(rect).shape(&[self.shape()])?;
        match (shape == self.shape(), self.transposed) {
            (true, _) => return Ok(self.clone()),
            (_, true) => return Ok(self.t().slice(rect.transposed())?.t()),
            _ => {}
        }
        let tiles = self
            .tiles()
            .filter_map(|(part, place)| Some((part.intersect(rect)?.relative_to(rect), place)));
        Self::from_tiles(&self.session, shape, tiles, |tile, place| {
            self.gather(
                tile.shifted(Axis::Rows, rect.rows.start)
                    .shifted(Axis::Cols, rect.cols.start),
                place,
            )
        })
    }

    /// The given positions along `axis`, whole across it.
    pub fn slice_axis(&self, axis: Axis, range: std::ops::Range<usize>) -> Result<Self> {
        self.slice(self.shape().rect().with_span(axis, range))
    }

    /// This matrix with `patch`, or a number, in the cells `rect`. A local matrix with no other
    /// handle is changed in place.
    pub fn assign(self, rect: Rect, patch: impl Operand) -> Result<Self> {
        let (session, shape) = (self.session.clone(), self.shape());
        let mut patch = patch.into_matrix(&session);
        if patch.shape() == Shape::SCALAR && shape.rect().covers(rect) {
            patch = patch.repeat(rect.shape())?;
        }
        Op::Assign(rect).shape(&[shape, patch.shape()])?;
        if rect.shape() == shape {
            return Ok(patch);
        }
        if self.transposed {
            return Ok(Self {
                transposed: false,
                ..self
            }
            .assign(rect.transposed(), patch.t())?
            .t());
        }
        if !(self.awaits_sites() || patch.awaits_sites() || session.is_planning()) {
            let nodes = [self.whole(Place::Local)?, patch.whole(Place::Local)?];
            session.evaluate(&nodes)?;
            let values = nodes.into_iter().filter_map(|node| node.value()).collect();
            drop(self);
            return Ok(Self::of_node(
                &session,
                session.run_now(Op::Assign(rect), values)?,
            ));
        }
        let tiles = match patch.record_axis() {
            // Federated columns that are written into a local matrix draw it to their sites.
            Some(axis) if !self.is_federated() && rect.span(axis).len() == shape.len(axis) => patch
                .bands(axis)
                .into_iter()
                .map(|(band, place)| (shape.rect().with_span(axis, band.span(axis)), place))
                .collect(),
            _ => Vec::from_iter(self.tiles()),
        };
        Self::from_tiles(&session, shape, tiles, |tile, place| {
            let node = self.gather(tile, place)?;
            let Some(shared) = tile.intersect(rect) else {
                return Ok(node);
            };
            session.node(
                place,
                Op::Assign(shared.relative_to(tile)),
                [node, patch.gather(shared.relative_to(rect), place)?],
            )
        })
    }

    /// `matrices` one after another along `axis`: `rbind` for rows and `cbind` for columns. No
    /// site's cells move.
    pub fn bind(axis: Axis, matrices: &[Self]) -> Result<Self> {
        let shape = Op::Bind(axis).shape(&matrices.iter().map(Self::shape).collect::<Vec<_>>())?;
        let (session, across) = (&matrices[0].session, axis.other());
        let operands: Vec<&Self> = matrices.iter().filter(|x| x.shape().cells() > 0).collect();
        match (&operands[..], operands.iter().find(|x| x.is_federated())) {
            ([], _) => return Self::from_parts(session, shape, Vec::new()),
            ([only], _) => return Ok((*only).clone()),
            (_, None) => return Self::at_one_place(Place::Local, Op::Bind(axis), &operands),
            (_, Some(anchor)) if anchor.transposed => {
                return Ok(
                    Self::bind(across, &matrices.iter().map(Self::t).collect::<Vec<_>>())?.t(),
                );
            }
            _ => {}
        }
        // More values for the same records join them at their sites, if only local ones have to
        // move for that.
        let reads = |band: Rect, x: &Self| x.shape().rect().with_span(across, band.span(across));
        let offer = |x: &Self| {
            let bands = x.bands(across);
            let in_place = |other: &&Self| {
                !other.is_federated()
                    || bands
                        .iter()
                        .all(|&(band, place)| other.cost(reads(band, other), place) == 0)
            };
            (x.record_axis() == Some(across) && operands.iter().all(in_place)).then_some(bands)
        };
        if let Some((_, bands)) = Self::cheapest_tiling(&operands, offer, reads) {
            let tiles = bands
                .into_iter()
                .map(|(band, place)| (shape.rect().with_span(across, band.span(across)), place));
            return Self::from_tiles(session, shape, tiles, |band, place| {
                let inputs = operands
                    .iter()
                    .map(|x| x.gather(reads(band, x), place))
                    .collect::<Result<Vec<_>>>()?;
                session.node(place, Op::Bind(axis), inputs)
            });
        }
        let (mut parts, mut offset) = (Vec::new(), 0);
        for x in operands {
            for (rect, place) in x.tiles() {
                parts.push(Part {
                    rect: rect.shifted(axis, offset),
                    node: x.gather(rect, place)?,
                });
            }
            offset += x.shape().len(axis);
        }
        Self::from_parts(session, shape, parts)
    }

    /// The same cells, row by row, in another shape. It stays federated if each site's cells make
    /// whole rows.
    pub fn reshape(&self, shape: Shape) -> Result<Self> {
        let (cols, op) = (self.shape().cols, Op::Reshape(shape));
        op.shape(&[self.shape()])?;
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let bands = self.bands(Axis::Rows);
        if shape.cells() == 0
            || bands
                .iter()
                .any(|(band, _)| band.rows.end * cols % shape.cols != 0)
        {
            return Self::at_one_place(Place::Local, op, &[self]);
        }
        let parts = bands.into_iter().map(|(band, place)| {
            let rect = Rect::new(
                band.rows.start * cols / shape.cols..band.rows.end * cols / shape.cols,
                0..shape.cols,
            );
            Ok(Part {
                rect,
                node: self.session.node(
                    place,
                    Op::Reshape(rect.shape()),
                    [self.gather(band, place)?],
                )?,
            })
        });
        Self::from_parts(&self.session, shape, parts.collect::<Result<_>>()?)
    }

    /// The rows in reverse order.
    pub fn rev(&self) -> Result<Self> {
        let rows = self.shape().rows;
        let mirror =
            |rect: Rect| rect.with_span(Axis::Rows, rows - rect.rows.end..rows - rect.rows.start);
        Self::from_tiles(
            &self.session,
            self.shape(),
            self.tiles().map(|(rect, place)| (mirror(rect), place)),
            |rect, place| {
                self.session
                    .node(place, Op::Reverse, [self.gather(mirror(rect), place)?])
            },
        )
    }

    /// The rows moved down by `shift`. Those that fall off one end come in at the other.
    pub fn roll(&self, shift: i64) -> Result<Self> {
        let rows = self.shape().rows;
        let cut = rows - shift.rem_euclid(rows.max(1) as i64) as usize;
        Self::bind(
            Axis::Rows,
            &[
                self.slice_axis(Axis::Rows, cut..rows)?,
                self.slice_axis(Axis::Rows, 0..cut)?,
            ],
        )
    }

    /// A column as a diagonal matrix, or the diagonal of a square matrix as a column.
    pub fn diag(&self) -> Result<Self> {
        let (session, shape) = (&self.session, Op::Diagonal.shape(&[self.shape()])?);
        if !self.is_federated() {
            return Self::at_one_place(Place::Local, Op::Diagonal, &[self]);
        }
        if self.shape().cols > 1 {
            let edges = self.tiles().flat_map(|(rect, _)| [rect, rect.transposed()]);
            let pieces = cuts(edges, Axis::Rows).into_iter().map(|span| {
                let square = self.slice(Rect::new(span, span))?;
                Self::at_one_place(square.sole_place(), Op::Diagonal, &[&square])
            });
            return Self::bind(Axis::Rows, &pieces.collect::<Result<Vec<_>>>()?);
        }
        let tiles = self
            .tiles()
            .map(|(rect, place)| (Rect::new(rect.rows, 0..shape.cols), place));
        Self::from_tiles(session, shape, tiles, |band, place| {
            let zeros = session.node(
                place,
                Op::Repeat(band.shape()),
                [session.scalar(0.0).whole(place)?],
            )?;
            let square = session.node(
                place,
                Op::Diagonal,
                [self.gather(Rect::new(band.rows, 0..1), place)?],
            )?;
            session.node(
                place,
                Op::Assign(Rect::new(0..band.rows.len(), band.rows)),
                [zeros, square],
            )
        })
    }

    /// The cells of one triangle, with or without the diagonal, and 0 elsewhere.
    pub fn triangle(&self, side: Triangle, with_diagonal: bool) -> Result<Self> {
        let inside = match (side, with_diagonal) {
            (Triangle::Lower, true) => Binary::Ge,
            (Triangle::Lower, false) => Binary::Gt,
            (Triangle::Upper, true) => Binary::Le,
            (Triangle::Upper, false) => Binary::Lt,
        };
        let session = &self.session;
        Self::from_tiles(session, self.shape(), self.tiles(), |rect, place| {
            let numbers = |axis| {
                let span = rect.span(axis);
                session.node(
                    place,
                    Op::Seq {
                        from: Number(span.start as f64),
                        step: Number(1.0),
                        len: span.len(),
                    },
                    [],
                )
            };
            let cols = session.node(place, Op::Transpose, [numbers(Axis::Cols)?])?;
            let mask = session.node(place, Op::Binary(inside), [numbers(Axis::Rows)?, cols])?;
            session.node(
                place,
                Op::IfElse,
                [
                    mask,
                    self.gather(rect, place)?,
                    session.scalar(0.0).whole(place)?,
                ],
            )
        })
    }

    /// The row numbers, from 1, that sort the rows by the columns `by` in turn. Ties keep their
    /// order. Keys that lie at several sites are collected.
    pub fn sort_index(&self, by: &[usize], decreasing: bool) -> Result<Self> {
        let keys = by
            .iter()
            .map(|&col| self.slice_axis(Axis::Cols, col..col.saturating_add(1)));
        let keys = Self::bind(Axis::Cols, &keys.collect::<Result<Vec<_>>>()?)?;
        Self::at_one_place(keys.sole_place(), Op::SortIndex { decreasing }, &[&keys])
    }

    /// The rows that `numbers`, a column of row numbers from 1, names. A batch of up to 4,096 rows
    /// stays at its sites, and so do rows that are named in ascending order.
    /// Otherwise rows that lie at several sites are collected.
    pub fn take_rows(&self, numbers: &Self) -> Result<Self> {
        let shape = Op::TakeRows.shape(&[self.shape(), numbers.shape()])?;
        // A small local table goes to the sites whose records look it up.
        if !self.is_federated() && numbers.is_federated() && self.shape().rows < shape.rows {
            let tiles = numbers
                .tiles()
                .map(|(rect, place)| (Rect::new(rect.rows, 0..shape.cols), place));
            return Self::from_tiles(&self.session, shape, tiles, |tile, place| {
                let own = numbers.gather(Rect::new(tile.rows, 0..1), place)?;
                self.session
                    .node(place, Op::TakeRows, [self.whole(place)?, own])
            });
        }
        if let Some(batch) = self.pick_at_sites(numbers)? {
            return Ok(batch);
        }
        let tiles = self.bands(Axis::Cols).into_iter().map(|(strip, place)| {
            (
                Rect::new(0..shape.rows, strip.cols),
                if self.cost(strip, place) == 0 {
                    place
                } else {
                    Place::Local
                },
            )
        });
        Self::from_tiles(&self.session, shape, tiles, |tile, place| {
            let strip = self.gather(Rect::new(0..self.shape().rows, tile.cols), place)?;
            self.session
                .node(place, Op::TakeRows, [strip, numbers.whole(place)?])
        })
    }

    /// The rows sorted by the columns `by`, as [`Self::sort_index`] orders them.
    pub fn order(&self, by: &[usize], decreasing: bool) -> Result<Self> {
        self.take_rows(&self.sort_index(by, decreasing)?)
    }

    /// The rows, or columns, for which the vector `select` is not 0. Without one, those that are
    /// not all 0. The sites release how many each keeps, which takes a round trip.
    pub fn remove_empty(&self, axis: Axis, select: Option<&Self>) -> Result<Self> {
        if axis == Axis::Cols {
            return Ok(self.t().remove_empty(Axis::Rows, select)?.t());
        }
        let (session, Shape { rows, cols }) = (&self.session, self.shape());
        let select = match select {
            Some(select) => select.t_if(select.shape().cols != 1),
            None => self.binary(Binary::Ne, 0.0)?.sum(Over::Cols)?,
        };
        if select.shape() != Shape::new(rows, 1) {
            return Err(ShapeError::new(
                "removeEmpty",
                format!("a selector with {rows} entries"),
                &[select.shape()],
            )
            .into());
        }
        let mask = select.binary(Binary::Ne, 0.0)?;
        // A local matrix follows a federated selector to its sites.
        let tiles: Vec<_> = if self.is_federated() {
            self.tiles().collect()
        } else {
            mask.tiles()
                .map(|(rect, place)| (Rect::new(rect.rows, 0..cols), place))
                .collect()
        };
        let spans = cuts(tiles.iter().map(|&(rect, _)| rect), Axis::Rows);
        let counts = spans
            .iter()
            .map(|span| mask.slice_axis(Axis::Rows, span.range())?.sum(Over::All))
            .collect::<Result<Vec<_>>>()?;
        let counts = if counts.is_empty() {
            None
        } else {
            Self::bind(Axis::Rows, &counts)?.peek()?
        };
        let kept = |index: usize| {
            counts
                .as_ref()
                .map_or(spans[index].len(), |counts| counts[index] as usize)
        };
        let kept_above = |row: usize| {
            (0..spans.len())
                .filter(|&index| spans[index].end <= row)
                .map(kept)
                .fold(0, usize::saturating_add)
        };
        let parts = tiles.into_iter().map(|(tile, place)| {
            let rect = tile.with_span(
                Axis::Rows,
                kept_above(tile.rows.start)..kept_above(tile.rows.end),
            );
            if counts.is_some() && rect.rows.len() == tile.rows.len() {
                return Ok(Part {
                    rect,
                    node: self.gather(tile, place)?,
                });
            }
            let inputs = [
                self.gather(tile, place)?,
                mask.gather(Rect::new(tile.rows, 0..1), place)?,
            ];
            Ok(Part {
                rect,
                node: session.node(
                    place,
                    Op::Filter {
                        rows: rect.rows.len(),
                    },
                    inputs,
                )?,
            })
        });
        Self::from_parts(
            session,
            Shape::new(kept_above(rows), cols),
            parts.collect::<Result<_>>()?,
        )
    }

    /// The distinct rows, sorted. Where they lie at several sites, each sends its own distinct rows.
    pub fn unique_rows(&self) -> Result<Self> {
        let distinct = |(band, _): (Rect, Place)| self.slice(band)?.sorted_without_repeats();
        match &self.bands(Axis::Rows)[..] {
            [] | [_] => self.sorted_without_repeats(),
            bands => {
                let parts = bands
                    .iter()
                    .copied()
                    .map(distinct)
                    .collect::<Result<Vec<_>>>()?;
                Self::bind(Axis::Rows, &parts)?
                    .with_parts(|node| Ok(self.session.fetched(node.clone())))?
                    .sorted_without_repeats()
            }
        }
    }

    fn sorted_without_repeats(&self) -> Result<Self> {
        let Shape { rows, cols } = self.shape();
        match (rows, cols) {
            (0 | 1, _) => return Ok(self.clone()),
            (_, 0) => return Err(Error::value("`unique` needs at least one column")),
            _ => {}
        }
        let sorted = match cols {
            1 => Self::at_one_place(self.sole_place(), Op::Sort, &[self])?,
            _ => self.order(&Vec::from_iter(0..cols), false)?,
        };
        let (above, below) = (
            sorted.slice_axis(Axis::Rows, 0..rows - 1)?,
            sorted.slice_axis(Axis::Rows, 1..rows)?,
        );
        let is_new = below
            .binary(Binary::Same, above)?
            .reduce(Reduction::Min, Over::Cols)?
            .unary(Unary::Not)?;
        sorted.remove_empty(
            Axis::Rows,
            Some(&Self::bind(
                Axis::Rows,
                &[self.session.scalar(1.0), is_new],
            )?),
        )
    }
}
