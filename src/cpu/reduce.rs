//! Reductions on one panel. Each keeps many partial results side by side, which lets it use
//! vectors.

use super::simd::{LINE, by_width, far_apart, vectorized};
use crate::matrix::{Shape, View};
use crate::ops::{BinaryKernel, Over, Reduction};

/// Partial results enough to keep the vector units busy.
const LANES: usize = 32;

/// Merges the cells of `x` into `totals`: one for all cells, one a column or one a row.
pub fn accumulate(member: Reduction, over: Over, x: View, totals: &mut [f64]) {
    member.specialize(Accumulate {
        identity: member.identity(),
        over,
        x,
        totals,
    });
}

struct Accumulate<'a> {
    identity: f64,
    over: Over,
    x: View<'a>,
    totals: &'a mut [f64],
}

trait Merge: Fn((f64, f64)) -> f64 + Copy {}
impl<F: Fn((f64, f64)) -> f64 + Copy> Merge for F {}

impl BinaryKernel for Accumulate<'_> {
    type Output = ();

    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) {
        let Self {
            identity,
            over,
            x,
            totals,
        } = self;
        let cols = x.shape().cols;
        vectorized!(match (over, x.as_slice()) {
            (Over::All, Some(cells)) => totals[0] = f((totals[0], fold_long(cells, identity, f))),
            (Over::All, None) => {
                let mut columns = vec![identity; cols];
                down_rows(x, &mut columns, f);
                totals[0] = f((totals[0], fold(&columns, identity, f)));
            }
            (Over::Rows, Some(cells)) if cols < LANES =>
                down_narrow_rows(cells, identity, totals, f),
            (Over::Rows, _) => down_rows(x, totals, f),
            (Over::Cols, Some(cells)) if cols < LINE => by_width!(
                cols,
                COLS => for (total, row) in totals.iter_mut().zip(cells.as_chunks::<COLS>().0) {
                    *total = row.iter().fold(*total, |total, &cell| f((total, cell)));
                },
                _ => {},
            ),
            (Over::Cols, None) if cols < LINE => {
                for col in 0..cols {
                    for (total, row) in totals
                        .iter_mut()
                        .zip(x.with_gaps()[col..].chunks(x.stride()))
                    {
                        *total = f((*total, row[0]));
                    }
                }
            }
            (Over::Cols, _) => {
                for (row, total) in totals.iter_mut().enumerate() {
                    *total = f((*total, fold(x.row(row), identity, f)));
                }
            }
        });
    }
}

#[inline(always)]
fn merge_into(totals: &mut [f64], cells: &[f64], f: impl Merge) {
    for (total, &cell) in totals.iter_mut().zip(cells) {
        *total = f((*total, cell));
    }
}

#[inline(always)]
fn fold(cells: &[f64], identity: f64, f: impl Merge) -> f64 {
    let (groups, rest) = cells.as_chunks::<LINE>();
    let mut total = identity;
    if let Some((first, others)) = groups.split_first() {
        let mut lanes = *first;
        for group in others {
            merge_into(&mut lanes, group, f);
        }
        let mut width = LINE / 2;
        while width > 0 {
            for lane in 0..width {
                lanes[lane] = f((lanes[lane], lanes[lane + width]));
            }
            width /= 2;
        }
        total = lanes[0];
    }
    for &cell in rest {
        total = f((total, cell));
    }
    total
}

#[inline(always)]
fn fold_long(cells: &[f64], identity: f64, f: impl Merge) -> f64 {
    let (lines, mut lanes) = (cells.as_chunks::<LINE>().0, [identity; LINE]);
    let (groups, left_over) = far_apart(lines.len());
    for [a, b, c, d] in groups {
        let (a, b, c, d) = (lines[a], lines[b], lines[c], lines[d]);
        for lane in 0..LINE {
            lanes[lane] = f((
                lanes[lane],
                f((f((a[lane], b[lane])), f((c[lane], d[lane])))),
            ));
        }
    }
    f((
        fold(&lanes, identity, f),
        fold(&cells[left_over.start * LINE..], identity, f),
    ))
}

/// Takes four rows at a time, so that the totals are loaded and stored a quarter as often.
#[inline(always)]
fn down_rows(x: View, totals: &mut [f64], f: impl Merge) {
    let Shape { rows, cols } = x.shape();
    let totals = &mut totals[..cols];
    let (groups, left_over) = far_apart(rows);
    for [a, b, c, d] in groups {
        let (a, b, c, d) = (x.row(a), x.row(b), x.row(c), x.row(d));
        for col in 0..cols {
            totals[col] = f((totals[col], f((f((a[col], b[col])), f((c[col], d[col]))))));
        }
    }
    for row in left_over {
        merge_into(totals, x.row(row), f);
    }
}

/// Reads several short rows as one long one, so that vectors run down the rows too.
#[inline(always)]
fn down_narrow_rows(cells: &[f64], identity: f64, totals: &mut [f64], f: impl Merge) {
    let cols = totals.len();
    let width = cols * (LANES / cols).next_multiple_of(8);
    let (grouped, rest) = cells.split_at(cells.len() - cells.len() % width);
    let lanes = &mut [identity; 8 * LANES][..if grouped.is_empty() { 0 } else { width }];
    down_rows(
        View::new(grouped, Shape::new(grouped.len() / width, lanes.len())),
        lanes,
        f,
    );
    for row in lanes.chunks_exact(cols).chain(rest.chunks_exact(cols)) {
        merge_into(totals, row, f);
    }
}
