//! Element-wise operations and reductions.

use crate::coordinator::graph::node::Place;
use crate::coordinator::placement::layout::{Part, broadcast_rect};
use crate::coordinator::{Matrix, Result, Session};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Op, Over, Reduction, ShapeError, Unary};

/// A matrix or a number, as an operand.
pub trait Operand {
    /// The operand as a matrix of `session`.
    fn into_matrix(self, session: &Session) -> Matrix;
}

impl Operand for f64 {
    fn into_matrix(self, session: &Session) -> Matrix {
        session.scalar(self)
    }
}

impl Operand for Matrix {
    fn into_matrix(self, _: &Session) -> Matrix {
        self
    }
}

impl Operand for &Matrix {
    fn into_matrix(self, _: &Session) -> Matrix {
        self.clone()
    }
}

impl Matrix {
    /// Each cell is computed where a federated operand has it, and the other operands go there.
    fn elementwise(op: Op, operands: &[&Self]) -> Result<Self> {
        let shape = op.shape(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>())?;
        let stretch = |rect: Rect, x: &Self| {
            let repeated = [Axis::Rows, Axis::Cols]
                .into_iter()
                .filter(|&axis| x.shape().len(axis) != shape.len(axis));
            repeated.fold(rect, |rect, axis| rect.with_span(axis, 0..shape.len(axis)))
        };
        // One record that is repeated over a matrix does not draw that matrix to its site.
        let offer = |x: &Self| {
            let leads = x
                .record_axis()
                .is_some_and(|axis| x.shape().len(axis) == shape.len(axis));
            leads.then(|| {
                x.tiles()
                    .map(|(rect, place)| (stretch(rect, x), place))
                    .collect()
            })
        };
        let (flip, tiles) =
            match Self::cheapest_tiling(operands, offer, |rect, x| broadcast_rect(rect, x.shape()))
            {
                Some((anchor, tiles)) => (anchor.transposed, tiles),
                None => {
                    let largest = operands.iter().max_by_key(|x| x.shape().cells());
                    (
                        largest.is_some_and(|x| x.transposed),
                        vec![(shape.rect(), Place::Local)],
                    )
                }
            };
        // Working in the anchor's stored orientation spares it a transpose.
        let tiles = tiles
            .into_iter()
            .map(|(rect, place)| (if flip { rect.transposed() } else { rect }, place));
        let session = &operands[0].session;
        let result = Self::from_tiles(session, shape.transposed_if(flip), tiles, |rect, place| {
            let gather = |x: Self| x.gather(broadcast_rect(rect, x.shape()), place);
            let inputs = operands
                .iter()
                .map(|x| gather(x.t_if(flip)))
                .collect::<Result<Vec<_>>>()?;
            session.node(
                place,
                if let Op::Repeat(_) = op {
                    Op::Repeat(rect.shape())
                } else {
                    op.clone()
                },
                inputs,
            )
        })?;
        Ok(result.t_if(flip))
    }

    /// A function of each cell.
    pub fn unary(&self, member: Unary) -> Result<Self> {
        Self::elementwise(Op::Unary(member), &[self])
    }

    /// A function of each pair of cells. A single row, column or number is repeated to fit the
    /// other operand, so a column with a row gives every pair. `+`, `-`, `*` and `/` on references
    /// do the same.
    pub fn binary(&self, member: Binary, other: impl Operand) -> Result<Self> {
        let other = other.into_matrix(&self.session);
        let number = other
            .nodes()
            .next()
            .filter(|_| other.shape() == Shape::SCALAR)
            .and_then(|node| node.dense());
        match (member, number.map(|number| number.view().at(0, 0))) {
            (Binary::Pow, Some(1.0)) => Ok(self.clone()),
            (Binary::Pow, Some(2.0)) => self.unary(Unary::Square),
            (Binary::Pow, Some(3.0)) => self.unary(Unary::Square)? * self,
            (Binary::Pow, Some(4.0)) => self.unary(Unary::Square)?.unary(Unary::Square),
            _ => Self::elementwise(Op::Binary(member), &[self, &other]),
        }
    }

    /// `yes` where this matrix is not 0, and `no` elsewhere.
    pub fn if_else(&self, yes: impl Operand, no: impl Operand) -> Result<Self> {
        Self::elementwise(
            Op::IfElse,
            &[
                self,
                &yes.into_matrix(&self.session),
                &no.into_matrix(&self.session),
            ],
        )
    }

    /// Puts `replacement` in each cell that holds `pattern`, which may be NaN.
    pub fn replace(&self, pattern: impl Operand, replacement: impl Operand) -> Result<Self> {
        self.binary(Binary::Same, pattern)?
            .if_else(replacement, self)
    }

    /// A single row, column or number, repeated to fill `shape`.
    pub fn repeat(&self, shape: Shape) -> Result<Self> {
        if shape == self.shape() {
            Ok(self.clone())
        } else {
            Self::elementwise(Op::Repeat(shape), &[self])
        }
    }

    /// Folds cells together. Each site folds its own part.
    pub fn reduce(&self, member: Reduction, over: Over) -> Result<Self> {
        if self.transposed {
            return Ok(self.t().reduce(member, over.transposed())?.t());
        }
        let x = match self.record_axis().filter(|&axis| over.folds(axis)) {
            Some(axis) => &self.by_sites(axis)?,
            None => self,
        };
        let partials = x.tiles().zip(x.nodes()).map(|((rect, place), node)| {
            let node = self
                .session
                .node(place, Op::Reduce(member, over), [node.clone()])?;
            Ok(Part {
                rect: broadcast_rect(rect, over.shape(self.shape())),
                node,
            })
        });
        Self::from_partials(
            &self.session,
            over.shape(self.shape()),
            partials.collect::<Result<_>>()?,
            member.merge(),
        )
    }

    /// The sum of all cells, of each column ([`Over::Rows`]) or of each row ([`Over::Cols`]).
    pub fn sum(&self, over: Over) -> Result<Self> {
        self.reduce(Reduction::Sum, over)
    }

    /// The sum of the diagonal of a square matrix.
    pub fn trace(&self) -> Result<Self> {
        if self.shape().rows != self.shape().cols {
            return Err(ShapeError::new("trace", "a square matrix", &[self.shape()]).into());
        }
        self.diag()?.sum(Over::All)
    }

    /// 1 if any cell is the number `pattern`, or any row is the row `pattern`, and otherwise 0.
    pub fn contains(&self, pattern: impl Operand) -> Result<Self> {
        let pattern = pattern.into_matrix(&self.session);
        if ![Shape::SCALAR, Shape::new(1, self.shape().cols)].contains(&pattern.shape()) {
            let shapes = [self.shape(), pattern.shape()];
            return Err(
                ShapeError::new("contains", "a number or one row as its pattern", &shapes).into(),
            );
        }
        let mut matches = self.binary(Binary::Same, &pattern)?;
        if pattern.shape() != Shape::SCALAR {
            matches = matches.reduce(Reduction::Min, Over::Cols)?;
        }
        matches.sum(Over::All)?.binary(Binary::Gt, 0.0)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Operand> std::ops::$operator<T> for &Matrix {
            type Output = Result<Matrix>;

            fn $method(self, other: T) -> Result<Matrix> {
                self.binary(Binary::$operator, other)
            }
        }

        impl<T: Operand> std::ops::$operator<T> for Matrix {
            type Output = Result<Matrix>;

            fn $method(self, other: T) -> Result<Matrix> {
                self.binary(Binary::$operator, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
