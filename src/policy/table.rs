//! The checks on a table. With weights, each of its cells is a sum over a group of records.

use super::checks::{Check, Checks, Operand, Test};
use super::conditions::Nature;
use crate::matrix::Shape;
use crate::ops::{Binary, Op, Over, Reduction, Slot, Unary};

/// Adds the checks for the table at `slot`, whose `operands` have passed rule 4.
pub(super) fn guard(
    checks: &mut Checks,
    slot: Slot,
    shape: Shape,
    inputs: &[Slot],
    operands: &[Operand],
) {
    let mut table = Table {
        checks,
        slot,
        shape,
        categories: [inputs[0], inputs[1]],
    };
    // The sums of many columns by the same groups share these steps.
    let key = (table.categories, shape);
    let mut cells = table.checks.tables.remove(&key).unwrap_or_else(|| {
        table.guard_counts(operands[0]);
        None
    });
    for &operand in operands {
        let is_weight = operand.slot == inputs[2];
        let is_category = table.categories.contains(&operand.slot);
        // Counts of missing values are no small group.
        if is_category || operand.nature != Nature::Gaps {
            table.checks.require_no_rare_value(operand, slot);
        }
        if is_weight && operand.nature != Nature::Gaps {
            let cells = *cells.get_or_insert_with(|| table.cell_numbers());
            table.guard_sums(cells, operand.slot);
        }
    }
    table.checks.tables.insert(key, cells);
}

struct Table<'a> {
    checks: &'a mut Checks,
    slot: Slot,
    shape: Shape,
    categories: [Slot; 2],
}

impl Table<'_> {
    fn push<const N: usize>(&mut self, op: Op, inputs: [Slot; N]) -> Slot {
        self.checks.program.push(op, inputs)
    }

    fn with_number(&mut self, member: Binary, x: Slot, number: f64) -> Slot {
        let number = self.checks.constant(number);
        self.push(Op::Binary(member), [x, number])
    }

    /// Rule 6.
    fn guard_counts(&mut self, named: Operand) {
        let one = self.checks.constant(1.0);
        let [rows, cols] = self.categories;
        let counts = self.push(Op::Table(self.shape), [rows, cols, one]);
        // The records outside the table are a cell too, which subtraction would give. Those that lack
        // a category do not count.
        let both = self.push(Op::Binary(Binary::Min), self.categories);
        let is_present = self.push(Op::Binary(Binary::Eq), [both, both]);
        let [present, inside] =
            [is_present, counts].map(|x| self.push(Op::Reduce(Reduction::Sum, Over::All), [x]));
        let outside = self.push(Op::Binary(Binary::Sub), [present, inside]);
        for counts in [counts, outside] {
            self.checks
                .require(Test::Counts, counts, named.slot, self.slot);
        }
    }

    /// Rules 5 and 9 in each cell. The common values to look for are 0, which also stands in for a
    /// missing one, and the 1 of a flag.
    fn guard_sums(&mut self, cells: Slot, weights: Slot) {
        let count = self.shape.cells();
        for common in [0.0, 1.0] {
            let differs = self.with_number(Binary::Ne, weights, common);
            let counts = self.push(Op::GroupReduce(Reduction::Sum, count), [cells, differs]);
            self.checks
                .require(Test::CellCounts, counts, weights, self.slot);
        }
        let magnitudes = self.push(Op::Unary(Unary::Abs), [weights]);
        let results = [Reduction::Max, Reduction::Sum]
            .map(|member| self.push(Op::GroupReduce(member, count), [cells, magnitudes]));
        self.checks.list.push(Check {
            results: results.into(),
            test: Test::CellShare,
            operand: weights,
            aggregate: self.slot,
        });
    }

    /// A step with each record's cell, from 1 and row by row. Records outside the table get no cell's
    /// number.
    fn cell_numbers(&mut self) -> Slot {
        let width = self.shape.cols as f64;
        let [row, col] = self
            .categories
            .map(|x| self.push(Op::Unary(Unary::Floor), [x]));
        let rows_above = self.with_number(Binary::Sub, row, 1.0);
        let cells_above = self.with_number(Binary::Mul, rows_above, width);
        let number = self.push(Op::Binary(Binary::Add), [cells_above, col]);
        let is_inside = self.with_number(Binary::Le, col, width);
        self.push(Op::Binary(Binary::Mul), [number, is_inside])
    }
}
