//! Contingency tables and aggregates by group. Each site tabulates its own records.

use super::layout::Part;
use crate::coordinator::{Error, Matrix, Operand, Result};
use crate::matrix::{Axis, Shape};
use crate::ops::{Binary, Code, Coding, FrameOp, Op, Over, Reduction, Unary};
use crate::policy::Level;

/// The names of this many fit in a request.
const MAX_LISTED_CATEGORIES: usize = 500_000;

/// What to compute for each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    /// The number of records, or their weight.
    Count,
    /// The total.
    Sum,
    /// The mean.
    Mean,
    /// The sample variance.
    Variance,
    /// The central moment of this order.
    Moment(u32),
    /// The smallest value.
    Min,
    /// The largest value.
    Max,
}

impl Matrix {
    /// The largest category in a column. A session that only plans takes it to be 2.
    fn categories(&self) -> Result<usize> {
        let largest = self
            .replace(f64::NAN, 1.0)?
            .reduce(Reduction::Max, Over::All)?;
        Ok(largest.peek()?.map_or(2, |largest| largest[0] as usize))
    }

    /// Whether this is the local column 1, 2, 3, ...
    fn is_counting(&self) -> Result<bool> {
        if self.awaits_sites() || self.shape().rows < 2 {
            return Ok(false);
        }
        let differences = self
            .binary(Binary::Ne, self.session.counting(self.shape().rows)?)?
            .sum(Over::All)?;
        Ok(differences.peek()?.is_none_or(|count| count[0] == 0.0))
    }

    /// A row for each record, with 1 in the column of its category.
    fn one_hot(&self, categories: usize) -> Result<Self> {
        /// With fewer, the dense form is small, and fuses with its readers.
        const MIN_SPARSE_CATEGORIES: usize = 64;
        if (MIN_SPARSE_CATEGORIES..=MAX_LISTED_CATEGORIES).contains(&categories) {
            let code = Code::Levels((1..=categories).map(|level| level.to_string()).collect());
            let coding = Coding {
                source: 0,
                fill: None,
                code,
                one_hot: true,
            };
            return Self::map_records(
                &Op::Frame(FrameOp::Encode([coding].into())),
                &[&self.unary(Unary::Floor)?],
            );
        }
        self.unary(Unary::Floor)?
            .binary(Binary::Eq, self.session.counting(categories)?.t())
    }

    /// The total `weight` at each pair of categories from this column and `other`, which count from
    /// 1.
    ///
    /// Without a `shape`, the table reaches to the largest categories. With one, entries outside it
    /// are dropped. Against the local column 1, 2, 3, ..., a federated column gives its one-hot
    /// coding, which stays at the sites.
    pub fn table(
        &self,
        other: impl Operand,
        weight: impl Operand,
        shape: Option<Shape>,
    ) -> Result<Self> {
        let (other, weight) = (
            other.into_matrix(&self.session),
            weight.into_matrix(&self.session),
        );
        let first = self
            .repeat(Shape::new(
                self.shape().rows.max(other.shape().rows),
                self.shape().cols,
            ))
            .unwrap_or_else(|_| self.clone());
        Op::Table(Shape::SCALAR).shape(&[first.shape(), other.shape(), weight.shape()])?;
        if first.is_federated() && other.is_counting()? {
            return Ok(other
                .table(first, weight, shape.map(Shape::transposed))?
                .t());
        }
        let rows = first.shape().rows;
        if other.is_federated()
            && shape.is_none_or(|shape| shape.rows == rows)
            && first.is_counting()?
        {
            let below_one = other.binary(Binary::Lt, 1.0)?.sum(Over::All)?;
            let cols = shape.map_or_else(|| other.categories(), |shape| Ok(shape.cols))?;
            if below_one.peek()?.is_some_and(|count| count[0] > 0.0) {
                return Err(Error::value("`table` needs categories of 1 or more"));
            }
            return other.one_hot(cols)?.if_else(weight, 0.0);
        }
        let shape = match shape {
            Some(shape) => shape,
            None => Shape::new(first.categories()?.max(1), other.categories()?.max(1)),
        };
        Self::sum_over_records(&Op::Table(shape), &[&first, &other, &weight])
    }

    /// A statistic of each column, with one row for each group. `groups` is a column of categories
    /// from 1, and `count` is how many there are if the largest should not decide. An empty group
    /// gives 0. Weights count as repeats.
    pub fn aggregate(
        &self,
        groups: &Self,
        statistic: Aggregate,
        weights: Option<&Self>,
        count: Option<usize>,
    ) -> Result<Self> {
        let count = count.map_or_else(|| groups.categories(), Ok)?;
        let is_weighted = weights.is_some();
        // With one value for all the tables, a site sees that they have the same groups.
        let one = self.session.scalar(1.0);
        let weights = weights.unwrap_or(&one).clone();
        self.slice_axis(Axis::Cols, 0..self.shape().cols.min(1))?
            .expect_columns("aggregate", &[Some(groups)])?;
        let shape = Shape::new(count, 1);
        let sizes = groups.table(&one, &weights, Some(shape))?;
        let fold = |member: Reduction, x: &Self| {
            let is_free = x.release_level().min(groups.release_level()) == Level::Rows;
            if is_free && (x.shape().cols == 1 || !x.nodes().any(|node| node.facts.may_be_sparse)) {
                return x.reduce_by_group(member, groups, count);
            }
            // Only tables and reductions of columns can be checked for small groups and lone extremes.
            let column = |col: usize| match (member, x.slice_axis(Axis::Cols, col..col + 1)?) {
                (Reduction::Sum, x) => groups.table(&one, x, Some(shape)),
                (_, x) if is_free => x.reduce_by_group(member, groups, count),
                (_, x) => Ok(groups
                    .one_hot(count)?
                    .if_else(&x, member.identity())?
                    .reduce(member, Over::Rows)?
                    .t()),
            };
            Self::bind(
                Axis::Cols,
                &(0..x.shape().cols)
                    .map(column)
                    .collect::<Result<Vec<_>>>()?,
            )
        };
        let total = |x: &Self| {
            fold(
                Reduction::Sum,
                &if is_weighted {
                    (x * &weights)?
                } else {
                    x.clone()
                },
            )
        };
        let x = self;
        let powers = |order: u32| {
            // A mean that is not finite would spread to the other groups through the product.
            let means = (total(x)? / &sizes)?;
            let finite = means
                .unary(Unary::Abs)?
                .binary(Binary::Lt, f64::INFINITY)?
                .if_else(&means, 0.0)?;
            total(
                &(x - groups.one_hot(count)?.matmul(&finite)?)?
                    .binary(Binary::Pow, f64::from(order))?,
            )
        };
        let values = match statistic {
            Aggregate::Count => sizes.repeat(Shape::new(count, x.shape().cols)),
            Aggregate::Sum => total(x),
            Aggregate::Mean => total(x)? / &sizes,
            Aggregate::Variance => {
                powers(2)?
                    / sizes
                        .binary(Binary::Eq, 1.0)?
                        .if_else(1.0, (&sizes - 1.0)?)?
            }
            Aggregate::Moment(order) => powers(order)? / &sizes,
            Aggregate::Min => fold(Reduction::Min, x),
            Aggregate::Max => fold(Reduction::Max, x),
        };
        sizes.if_else(values?, 0.0)
    }

    fn reduce_by_group(&self, member: Reduction, groups: &Self, count: usize) -> Result<Self> {
        let shape = Shape::new(count, self.shape().cols);
        let partials = Self::partials_by_site(&Op::GroupReduce(member, count), &[groups, self])?;
        let parts = partials.into_iter().map(|node| Part {
            rect: shape.rect(),
            node,
        });
        Self::from_partials(&self.session, shape, parts.collect(), member.merge())
    }

    /// For each cell of this column, how many of the ascending column `edges` are at most that cell. NaN
    /// is above every edge.
    pub fn count_edges(&self, edges: &Self) -> Result<Self> {
        let shape = Op::Rank.shape(&[edges.shape(), self.shape()])?;
        Self::from_tiles(&self.session, shape, self.tiles(), |rect, place| {
            self.session.node(
                place,
                Op::Rank,
                [edges.whole(place)?, self.gather(rect, place)?],
            )
        })
    }
}
