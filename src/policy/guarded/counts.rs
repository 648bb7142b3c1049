//! The levels of a column, and counts of them from which no small one can be worked out.

use rustc_hash::FxHashMap;

use super::{Context, Result};
use crate::cpu::value_counts;
use crate::engine::Value;
use crate::matrix::{Block, Column, Columns, Dense, Pooled, Shape, Text};
use crate::ops::{Code, Coding, FrameOp, Op};
use crate::policy::Rho;
use crate::policy::private::frequent_levels;

const BYTES_A_LEVEL: usize = 128;

impl Context<'_> {
    /// The values that at least `least` records have, each with their number.
    fn levels(&self, x: &Value, least: usize) -> Result<Vec<(String, usize)>> {
        let (mut counts, mut reservation) = (
            FxHashMap::<String, usize>::default(),
            self.engine.pool().reserve(0)?,
        );
        self.engine.for_each_panel(x, self.cancel, |panel| {
            let least = if panel.shape() == x.shape() { least } else { 1 };
            for (level, count) in self.levels_in_memory(panel, least)? {
                *counts.entry(level).or_default() += count;
            }
            Ok(reservation.grow_to(counts.len() * BYTES_A_LEVEL)?)
        })?;
        Ok(counts
            .into_iter()
            .filter(|&(_, count)| count >= least)
            .collect())
    }

    fn levels_in_memory(&self, x: &Value, least: usize) -> Result<Vec<(String, usize)>> {
        let is_wanted = |count: usize| count >= least;

        let _reserved = self
            .engine
            .pool()
            .reserve(x.shape().rows.saturating_mul(BYTES_A_LEVEL))?;
        Ok(match &self.columns(x)?.columns()[0] {
            Column::Text(text) => {
                let wanted = text.levels().filter(|&(_, count)| is_wanted(count));
                wanted
                    .map(|(label, count)| (label.to_owned(), count))
                    .collect()
            }
            Column::Numbers(numbers) => {
                let wanted = value_counts(numbers)
                    .into_iter()
                    .filter(|&(_, count)| is_wanted(count));
                wanted
                    .map(|(bits, count)| (Text::label(f64::from_bits(bits)), count))
                    .collect()
            }
        })
    }

    /// The first of `levels` as a column of `rows` rows, in an order that tells nothing.
    fn listed(&self, mut levels: Vec<String>, rows: usize) -> Result<Value> {
        levels.truncate(rows);
        levels.sort_unstable();
        let text = Text::from_cells((0..rows).map(|row| levels.get(row)), self.engine.pool())?;
        Ok(Block::from(Columns::new(rows, vec![Column::Text(text)])?).into())
    }

    pub(super) fn common_levels(&self, x: &Value, most: usize) -> Result<Value> {
        let least = if self.is_too_few(x.shape().rows) {
            usize::MAX
        } else {
            self.min_group()
        };
        self.listed(
            self.levels(x, least)?
                .into_iter()
                .map(|(level, _)| level)
                .collect(),
            most,
        )
    }

    pub(super) fn noisy_levels(&self, x: &Value, most: usize, cost: Rho) -> Result<Value> {
        // This follows from the number of records alone, so running out of memory tells nothing.
        self.engine
            .pool()
            .check(x.shape().rows.saturating_mul(BYTES_A_LEVEL))?;
        self.listed(
            frequent_levels(
                self.levels(x, 1)?,
                x.shape().rows,
                cost,
                self.engine,
                self.cancel,
            )?,
            most,
        )
    }

    /// Each record's place among the levels of `coding`, from 0. A value that is not listed comes
    /// after those, and a missing one has none.
    pub(super) fn places(
        &self,
        x: &Value,
        coding: &Coding,
    ) -> Result<(impl Iterator<Item = Option<usize>> + use<>, usize)> {
        let encode = Op::Frame(FrameOp::Encode([coding.clone()].into()));
        let [codes] = self.run(vec![x.clone()], |program| [program.push(encode, [0])])?;
        let column = self.columns(x)?.columns()[coding.source].clone();
        let listed = listed(coding);
        let place = move |row: usize| match codes.view().at(row, 0) {
            code if code >= 1.0 => Some(code as usize - 1),
            _ => (!column.is_missing(row)).then_some(listed),
        };
        Ok(((0..x.shape().rows).map(place), listed + 1))
    }

    pub(super) fn counts(&self, x: &Value, codings: &[Coding]) -> Result<Dense> {
        let side = |coding: &Coding| listed(coding) + 1;
        let (rows, cols) = (side(&codings[0]), codings.get(1).map_or(1, side));
        let shape = Shape::new(rows, cols);
        let _reserved = self
            .engine
            .pool()
            .reserve(shape.bytes().saturating_mul(4))?;
        // Column by column. A group's size includes the records that have no level.
        let (mut counts, mut sizes) = (vec![0; shape.cells()], vec![0; cols]);
        self.engine.for_each_panel(x, self.cancel, |panel| {
            let mut groups = codings
                .get(1)
                .map(|coding| self.places(panel, coding))
                .transpose()?
                .map(|(places, _)| places);
            for level in self.places(panel, &codings[0])?.0 {
                if let Some(col) = groups
                    .as_mut()
                    .map_or(Some(0), |groups| groups.next().flatten())
                {
                    sizes[col] += 1;
                    level.inspect(|row| counts[col * rows + row] += 1);
                }
            }
            Ok(())
        })?;
        let (group, is_too_few) = (self.min_group(), self.is_too_few(x.shape().rows));
        let (mut is_hidden, mut is_size_hidden) =
            (vec![is_too_few; counts.len()], vec![false; cols]);
        suppress(&sizes, &mut is_size_hidden, group);
        for ((counts, is_hidden), is_size_hidden) in counts
            .chunks(rows)
            .zip(is_hidden.chunks_mut(rows))
            .zip(is_size_hidden)
        {
            if is_size_hidden {
                is_hidden.fill(true);
            }
            suppress(counts, is_hidden, group);
        }
        suppress(&counts, &mut is_hidden, group);
        let cell = |index: usize| match index % cols * rows + index / cols {
            at if is_hidden[at] => f64::NAN,
            at => counts[at] as f64,
        };
        Ok(Dense::new(
            shape,
            Pooled::collect(self.engine.pool(), (0..shape.cells()).map(cell))?,
        ))
    }
}

fn listed(coding: &Coding) -> usize {
    match &coding.code {
        Code::Levels(levels) => levels.len(),
        _ => 0,
    }
}

/// Hides the small `counts`, and then the next smallest until their total, which the others give
/// away, would fit a hidden one being a whole group.
fn suppress(counts: &[usize], is_hidden: &mut [bool], group: usize) {
    let mut order = Vec::from_iter((0..counts.len()).filter(|&index| counts[index] > 0));
    order.sort_by_key(|&index| (!is_hidden[index], counts[index]));
    let (mut cells, mut total) = (0, 0);
    let is_safe =
        |cells: usize, total: usize| cells == 0 || (cells > 1 && total + 1 >= cells + group);
    for index in order {
        if !is_hidden[index] && counts[index] >= group && is_safe(cells, total) {
            return;
        }
        is_hidden[index] = true;
        (cells, total) = (cells + 1, total + counts[index]);
    }
    if !is_safe(cells, total) {
        is_hidden.fill(true);
    }
}
