//! The partial result of a step that folds rows together.

use super::non_modal::Tally;
use super::panel_product::{self, Cells};
use super::simd::Prefetcher;
use super::{Context, arrange, clipping, groups, magnitudes, reduce};
use crate::matrix::{Dense, Shape, View};
use crate::ops::{ComputeError, Op, Over, Pass, Reduction, Slot};

/// What a fold has made of some rows.
pub enum Fold {
    Reduce {
        member: Reduction,
        over: Over,
        totals: Vec<f64>,
    },
    /// A `swapped` product is computed as its transpose, which puts the wider operand on the right.
    Product {
        cells: Cells,
        swapped: bool,
        totals: Vec<f64>,
    },
    NonModalCount {
        enough: usize,
        columns: Vec<Tally>,
    },
    /// It is `swapped` as a product is.
    Clipped {
        swapped: bool,
        totals: Vec<f64>,
    },
    Deviations(Vec<f64>),
    Bins(Vec<f64>),
}

impl Fold {
    /// The fold of no rows, for the step `op` at `slot`.
    pub fn start(pass: &Pass, slot: Slot, op: &Op) -> Self {
        let shape = pass.shapes[slot];
        match *op {
            Op::Reduce(member, over) => Self::Reduce {
                member,
                over,
                totals: vec![member.identity(); shape.cells()],
            },
            Op::NonModalCount { enough } => Self::NonModalCount {
                enough,
                columns: vec![Tally::default(); shape.cols],
            },
            Op::ClippedSum => Self::Clipped {
                swapped: shape.rows > shape.cols,
                totals: vec![0.0; shape.cells()],
            },
            Op::GroupDeviations => Self::Deviations(vec![0.0; shape.cells()]),
            Op::BinCounts => Self::Bins(vec![0.0; shape.cells()]),
            _ => Self::Product {
                cells: if pass.is_symmetric(slot) {
                    Cells::Upper
                } else {
                    Cells::All
                },
                swapped: shape.rows > shape.cols,
                totals: vec![0.0; shape.cells()],
            },
        }
    }

    /// The numbers' worth of memory that a partial result of `op` takes, where it has `cells`.
    pub fn size(op: &Op, cells: usize) -> usize {
        let each = if let Op::NonModalCount { .. } = op {
            size_of::<Tally>().div_ceil(size_of::<f64>())
        } else {
            1
        };
        cells.saturating_mul(each)
    }

    /// Takes in a panel of each of the step's `arity` operands.
    pub fn add<'a>(
        &mut self,
        operand: impl Fn(usize) -> View<'a>,
        arity: usize,
        prefetcher: &mut Prefetcher,
    ) {
        let (first, last) = (operand(0), operand(arity - 1));
        match self {
            Self::Clipped { swapped, totals } => {
                let (narrow, wide) = match (arity, *swapped) {
                    (2, _) => (None, first),
                    (_, true) => (Some(operand(1)), first),
                    (_, false) => (Some(first), operand(1)),
                };
                clipping::add(narrow, wide, last.at(0, 0), totals, prefetcher);
            }
            Self::Deviations(totals) => groups::add_deviations(first, operand(1), last, totals),
            Self::Bins(counts) => groups::add_to_bins(first, last, counts),
            Self::Reduce {
                member,
                over,
                totals,
            } => reduce::accumulate(*member, *over, first, totals),
            Self::Product {
                cells,
                swapped,
                totals,
            } => {
                let (a, b) = if *swapped {
                    (last, first)
                } else {
                    (first, last)
                };
                panel_product::add_crossprod(a, b, *cells, totals, prefetcher);
            }
            Self::NonModalCount { enough, columns } => {
                columns
                    .iter_mut()
                    .enumerate()
                    .for_each(|(col, tally)| tally.add_column(first, col, *enough));
            }
        }
    }

    /// Takes the magnitudes of a panel into this column maximum, and into their `total`.
    pub fn add_magnitudes(&mut self, total: &mut Self, x: View) {
        let (
            Self::Reduce {
                totals: largest, ..
            },
            Self::Reduce { totals, .. },
        ) = (self, total)
        else {
            unreachable!("both steps of a pair are reductions")
        };
        magnitudes::add(x, largest, totals);
    }

    /// Whether more rows cannot change the result.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::NonModalCount { enough, columns } if columns.iter().all(|tally| tally.non_modal_count() >= *enough))
    }

    /// Takes in what the same step made of later rows.
    pub fn merge(&mut self, later: &Self) {
        let merge = |member, totals: &mut [f64], more: &[f64]| {
            reduce::accumulate(
                member,
                Over::Rows,
                View::new(more, Shape::new(1, more.len())),
                totals,
            );
        };
        match (self, later) {
            (Self::Reduce { member, totals, .. }, Self::Reduce { totals: more, .. }) => {
                merge(*member, totals, more)
            }
            (
                Self::Product { totals, .. }
                | Self::Clipped { totals, .. }
                | Self::Deviations(totals)
                | Self::Bins(totals),
                Self::Product { totals: more, .. }
                | Self::Clipped { totals: more, .. }
                | Self::Deviations(more)
                | Self::Bins(more),
            ) => merge(Reduction::Sum, totals, more),
            (
                Self::NonModalCount { enough, columns },
                Self::NonModalCount { columns: more, .. },
            ) => {
                columns
                    .iter_mut()
                    .zip(more)
                    .for_each(|(tally, more)| tally.merge(more, *enough));
            }
            _ => unreachable!("both folds come from one step"),
        }
    }

    /// The step's result.
    pub fn finish(self, shape: Shape, context: Context) -> Result<Dense, ComputeError> {
        let totals = match self {
            Self::Product {
                swapped: true,
                totals,
                ..
            }
            | Self::Clipped {
                swapped: true,
                totals,
            } => {
                return arrange::transpose(&Dense::new(shape.transposed(), totals), context);
            }
            Self::Product {
                cells: Cells::Upper,
                mut totals,
                ..
            } => {
                arrange::mirror_upper(&mut totals, shape.rows);
                totals
            }
            Self::Reduce { totals, .. }
            | Self::Clipped { totals, .. }
            | Self::Product { totals, .. }
            | Self::Deviations(totals)
            | Self::Bins(totals) => totals,
            Self::NonModalCount { enough, columns } => columns
                .iter()
                .map(|tally| tally.non_modal_count().min(enough) as f64)
                .collect(),
        };
        Ok(Dense::new(shape, totals))
    }
}
