//! Matrix products.

use std::sync::Arc;

use crate::coordinator::graph::node::{Node, Place};
use crate::coordinator::placement::layout::{Part, Tile};
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Op, ReleaseClass};

/// One machine's share of a product: which cells of each operand it multiplies.
struct Share {
    left: Rect,
    right: Rect,
    place: Place,
}

impl Share {
    fn result(&self) -> Rect {
        Rect::new(self.left.rows, self.right.cols)
    }
}

impl Matrix {
    /// The matrix product. Transposes are read as they are stored, and `t(X) %*% X` and
    /// `X %*% t(X)` compute one triangle.
    pub fn matmul(&self, right: &Self) -> Result<Self> {
        let shape = Op::MATMUL.shape(&[self.shape(), right.shape()])?;
        if let Some(order) = self
            .site_order(Axis::Cols)
            .or_else(|| right.site_order(Axis::Rows))
        {
            return self
                .reordered(Axis::Cols, &order)?
                .product(&right.reordered(Axis::Rows, &order)?, shape);
        }
        self.product(right, shape)
    }

    fn product(&self, right: &Self, shape: Shape) -> Result<Self> {
        let (depth, all_left, all_right) =
            (self.shape().cols, self.shape().rect(), right.shape().rect());
        let is_gram =
            Arc::ptr_eq(&self.layout, &right.layout) && self.transposed != right.transposed;
        if is_gram && self.is_federated() && self.tiles().all(|(rect, _)| rect.cols.len() == depth)
        {
            return self.gram_by_blocks();
        }
        // Either operand can stay where it is, while the matching cells of the other go to it.
        let left_stays = |(left, place): Tile| Share {
            left,
            right: all_right.with_span(Axis::Rows, left.cols),
            place,
        };
        let right_stays = |(right, place): Tile| Share {
            left: all_left.with_span(Axis::Cols, right.rows),
            right,
            place,
        };
        let strategies: [Option<Vec<Share>>; 2] = [
            self.is_federated()
                .then(|| self.tiles().map(left_stays).collect()),
            right
                .is_federated()
                .then(|| right.tiles().map(right_stays).collect()),
        ];
        let cost = |share: &Share| {
            let partial = if share.left.cols.len() < depth {
                share.result().shape().bytes()
            } else {
                0
            };
            self.cost(share.left, share.place)
                .saturating_add(right.cost(share.right, share.place))
                .saturating_add(partial)
        };
        let cheapest = strategies
            .into_iter()
            .flatten()
            .min_by_key(|shares| shares.iter().map(cost).fold(0, usize::saturating_add));
        let shares = cheapest.unwrap_or_else(|| {
            vec![Share {
                left: all_left,
                right: all_right,
                place: Place::Local,
            }]
        });
        let partials = shares.iter().map(|share| {
            Ok(Part {
                rect: share.result(),
                node: self.multiply(right, share)?,
            })
        });
        Self::from_partials(
            &self.session,
            shape,
            partials.collect::<Result<_>>()?,
            Binary::Add,
        )
    }

    fn multiply(&self, right: &Self, share: &Share) -> Result<Node> {
        let (a, b) = (
            self.gather_stored(share.left, share.place)?,
            right.gather_stored(share.right, share.place)?,
        );
        let (transpose_left, transpose_right) = (self.transposed, right.transposed);
        if a.id == b.id && transpose_left != transpose_right {
            return self.session.node(
                share.place,
                Op::Gram(if transpose_left {
                    Axis::Rows
                } else {
                    Axis::Cols
                }),
                [a],
            );
        }
        self.session.node(
            share.place,
            Op::MatMul {
                transpose_left,
                transpose_right,
            },
            [a, b],
        )
    }

    /// This matrix times its transpose, where each part has whole rows. Each pair of parts meets
    /// once, where that moves less, and the block across the diagonal is its mirror image.
    fn gram_by_blocks(&self) -> Result<Self> {
        let (tiles, right): (Vec<Tile>, Self) = (self.tiles().collect(), self.t());
        let mut parts = Vec::new();
        for (index, &first) in tiles.iter().enumerate() {
            for &second in &tiles[index..] {
                let first_stays = self.cost(second.0, first.1) <= self.cost(first.0, second.1);
                let ((left, place), (other, _)) = if first_stays {
                    (first, second)
                } else {
                    (second, first)
                };
                let share = Share {
                    left,
                    right: other.transposed(),
                    place,
                };
                let node = self.session.homed(self.multiply(&right, &share)?);
                if first != second {
                    let mirror = self
                        .session
                        .node(node.place(), Op::Transpose, [node.clone()])?;
                    parts.push(Part {
                        rect: share.result().transposed(),
                        node: mirror,
                    });
                }
                parts.push(Part {
                    rect: share.result(),
                    node,
                });
            }
        }
        Self::from_parts(
            &self.session,
            Shape::new(self.shape().rows, self.shape().rows),
            parts,
        )
    }

    /// The product of several matrices, in the order of multiplication that takes the fewest
    /// operations.
    pub fn chain(factors: &[Self]) -> Result<Self> {
        /// Finding the best order takes cubic time, so longer chains are cut.
        const LONGEST: usize = 64;
        let count = factors.len();
        match factors {
            [] => return Err(Error::value("a product needs at least one matrix")),
            _ if count > LONGEST => {
                return Self::chain(
                    &factors
                        .chunks(LONGEST)
                        .map(Self::chain)
                        .collect::<Result<Vec<_>>>()?,
                );
            }
            _ => factors.windows(2).try_for_each(|pair| {
                Op::MATMUL
                    .shape(&[pair[0].shape(), pair[1].shape()])
                    .map(drop)
            })?,
        }
        // For the factors from `first` to `last`: the least cost, and the last factor of the left
        // half.
        let mut best = vec![vec![(0.0, 0); count]; count];
        for first in (0..count).rev() {
            for last in first + 1..count {
                let outer = factors[first].shape().rows as f64 * factors[last].shape().cols as f64;
                let split = |end: usize| {
                    (
                        best[first][end].0
                            + best[end + 1][last].0
                            + outer * factors[end].shape().cols as f64,
                        end,
                    )
                };
                best[first][last] = (first..last)
                    .rev()
                    .map(split)
                    .min_by(|a, b| a.0.total_cmp(&b.0))
                    .unwrap_or_default();
            }
        }
        fn multiply(
            factors: &[Matrix],
            best: &[Vec<(f64, usize)>],
            first: usize,
            last: usize,
        ) -> Result<Matrix> {
            if first == last {
                return Ok(factors[first].clone());
            }
            let end = best[first][last].1;
            multiply(factors, best, first, end)?.matmul(&multiply(factors, best, end + 1, last)?)
        }
        multiply(factors, &best, 0, count - 1)
    }

    /// Calls the operation `name`, which the hosts of this matrix's sites have registered, with
    /// this matrix first.
    pub fn call(&self, name: &str, others: &[Self]) -> Result<Self> {
        let signature = self.tiles().find_map(|(_, place)| {
            let Place::Site(site) = place else {
                return None;
            };
            self.session
                .0
                .resources
                .sites
                .lock()
                .get(&site)?
                .operations
                .iter()
                .find(|signature| signature.name == name)
                .cloned()
        });
        let signature = signature.ok_or_else(|| {
            Error::value(format!(
                "no site of this matrix offers an operation `{name}`"
            ))
        })?;
        let operands: Vec<&Self> = std::iter::once(self).chain(others).collect();
        let place = if signature.class == ReleaseClass::Sum {
            Self::sum_over_records
        } else {
            Self::map_records
        };
        place(&Op::Custom(Box::new(signature)), &operands)
    }
}
