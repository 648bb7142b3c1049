//! What an encoding must know of a frame's columns. Sites summarise their records, and the
//! coordinator merges.

use rustc_hash::FxHashMap;

use super::Frame;
use crate::coordinator::graph::node::Node;
use crate::coordinator::{Error, Matrix, Result};
use crate::matrix::{Axis, Column, ColumnKind, Text};
use crate::ops::{Coding, FrameOp, Number, Op, Over, Reduction, Unary};
use crate::policy::Level;

/// The levels that a plan assumes where a run would ask the sites.
const ASSUMED_LEVELS: [&str; 2] = ["1", "2"];

impl Frame {
    /// The distinct values of each of `cols` over all sites, in ascending order. Missing is no
    /// value.
    ///
    /// At `summaries`, a site refuses a column in which too few of its records have some value. At
    /// `private`, they are those that are [listed](Self::with_levels).
    pub fn levels(&self, cols: &[usize]) -> Result<Vec<Vec<String>>> {
        if self.cells.release_level() == Level::Private
            && cols.iter().all(|&col| {
                self.listed
                    .get(col)
                    .is_some_and(|listed| !listed.is_empty())
            })
        {
            return Ok(cols.iter().map(|&col| self.listed[col].to_vec()).collect());
        }
        let session = &self.cells.session;
        let fetch = |op, part: &Node| {
            Ok(Matrix::of_node(
                session,
                session.fetched(session.node(part.place(), Op::Frame(op), [part.clone()])?),
            ))
        };
        let mut parts: Vec<(usize, Node)> = Vec::new();
        for (index, &col) in cols.iter().enumerate() {
            let column = self.select(&[col])?.cells.by_sites(Axis::Rows)?;
            for (rect, place) in column.tiles().filter(|(rect, _)| !rect.rows.is_empty()) {
                parts.push((index, column.gather(rect, place)?));
            }
        }
        let counts = parts
            .iter()
            .map(|(_, part)| fetch(FrameOp::LevelCount, part))
            .collect::<Result<Vec<_>>>()?;
        let Some(counts) = peek_all(&counts)? else {
            return Ok(vec![ASSUMED_LEVELS.map(String::from).to_vec(); cols.len()]);
        };
        let lists = parts
            .iter()
            .zip(counts)
            .map(|((_, part), count)| fetch(FrameOp::Levels(count as usize), part));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        session.compute(&lists)?;

        let mut merged = vec![Vec::new(); cols.len()];
        for ((index, _), list) in parts.iter().zip(lists) {
            let list = Frame::new(list, None, None)?.labels()?.remove(0);
            merged[*index].extend(list);
        }
        merged
            .iter_mut()
            .zip(cols)
            .for_each(|(levels, &col)| self.sort_levels(col, levels));
        for (levels, &col) in merged.iter().zip(cols) {
            self.note_variants(col, levels);
        }
        Ok(merged)
    }

    /// Leaves a notice if two of a column's `levels` differ only in letter case.
    pub(super) fn note_variants(&self, col: usize, levels: &[String]) {
        let (mut seen, session) = (FxHashMap::default(), &self.cells.session);
        let twins = levels
            .iter()
            .find_map(|level| Some((seen.insert(level.to_lowercase(), level)?, level)));
        if let Some((first, second)) = twins {
            session.notify(format!("column {:?} has both the levels {first:?} and {second:?}: to merge them, name it in `lowercaseColumns`", self.names[col]));
        }
    }

    /// Puts labels of the column `col` in order, each once.
    pub(super) fn sort_levels(&self, col: usize, levels: &mut Vec<String>) {
        if self.kinds[col] == ColumnKind::Numbers {
            let number = |label: &String| Text::number(label).unwrap_or(f64::NAN);
            levels.sort_by(|a, b| number(a).total_cmp(&number(b)).then_with(|| a.cmp(b)));
        } else {
            levels.sort();
        }
        levels.dedup();
        let listed: FxHashMap<&String, usize> = self.listed[col].iter().zip(0..).collect();
        levels.sort_by_key(|level| listed.get(level).copied().unwrap_or(usize::MAX));
    }

    /// The values of each column as text, without those that are missing.
    pub(super) fn labels(&self) -> Result<Vec<Vec<String>>> {
        let labels = |column: &Column| {
            (0..column.rows())
                .filter_map(|row| column.label(row))
                .map(String::from)
                .collect()
        };
        Ok(self.columns_here()?.columns().iter().map(labels).collect())
    }

    /// A column of numbers, and a column with 1 where it has a value.
    fn numbers(&self, col: usize) -> Result<(Matrix, Matrix)> {
        let values = self.select(&[col])?.to_matrix()?;
        let present = values.unary(Unary::IsNan)?.unary(Unary::Not)?;
        Ok((values, present))
    }

    /// The mean of a column's values.
    pub(super) fn mean(&self, col: usize) -> Result<Matrix> {
        let (values, present) = self.numbers(col)?;
        present.if_else(values, 0.0)?.sum(Over::All)? / present.sum(Over::All)?
    }

    /// How many records have each of a column's `levels`.
    pub(super) fn level_sizes(&self, col: usize, levels: &[String]) -> Result<Matrix> {
        let coding = Coding::of_levels(col, levels).one_hot();
        Ok(self.encode(&[coding])?.sum(Over::Rows)?.t())
    }

    /// A column's least value above its greatest.
    pub(super) fn range(&self, col: usize) -> Result<Matrix> {
        let (values, present) = self.numbers(col)?;
        let extreme = |member: Reduction| {
            present
                .if_else(&values, member.identity())?
                .reduce(member, Over::All)
        };
        Matrix::bind(
            Axis::Rows,
            &[extreme(Reduction::Min)?, extreme(Reduction::Max)?],
        )
    }

    /// The edges of `bins` bins that hold equally many of a column's values.
    pub(super) fn quantile_edges(&self, col: usize, bins: usize) -> Result<Matrix> {
        let (values, present) = self.numbers(col)?;
        let values = values.remove_empty(Axis::Rows, Some(&present))?;
        let count = values.shape().rows;
        if count == 0 {
            return Err(self.valueless(col));
        }
        // Half a rank short of each edge's, so that rounding cannot tip it over to the next.
        let share =
            |edge: usize| ((count * edge).div_ceil(bins).max(1) as f64 - 0.5) / count as f64;
        values.quantiles(&(0..=bins).map(share).collect::<Vec<_>>(), None)
    }

    pub(super) fn valueless(&self, col: usize) -> Error {
        Error::value(format!(
            "column {:?} needs finite values to be binned or imputed",
            self.names[col]
        ))
    }
}

/// The edges of `bins` bins of one width.
pub(super) fn even_edges(least: f64, greatest: f64, bins: usize) -> Vec<Number> {
    let edge = |edge: usize| (least + edge as f64 * (greatest - least) / bins as f64).min(greatest);
    (0..bins).map(edge).chain([greatest]).map(Number).collect()
}

/// The cells of `columns`, one after another and in as few round trips as one needs. A plan may not
/// have them.
pub(super) fn peek_all(columns: &[Matrix]) -> Result<Option<Vec<f64>>> {
    if columns.is_empty() {
        Ok(Some(Vec::new()))
    } else {
        Matrix::bind(Axis::Rows, columns)?.peek()
    }
}
