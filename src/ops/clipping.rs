//! [`Op::ClippedSum`] as general steps, which a GPU fuses with the rest of its pass.

use super::{Binary, Op, Over, Pass, Program, Reduction, Slot, Unary};

impl Pass {
    /// The same pass with each clipped sum spelt out, if it has any.
    pub fn with_clipping_spelt_out(&self) -> Option<Self> {
        let steps = &self.program.steps;
        steps.iter().find(|step| step.op == Op::ClippedSum)?;
        let mut program = Program::new(self.program.inputs);
        let mut slots = Vec::from_iter(0..program.inputs);
        for step in steps {
            let inputs = Vec::from_iter(step.inputs.iter().map(|&input| slots[input]));
            slots.push(match (&step.op, &inputs[..]) {
                (Op::ClippedSum, [operands @ .., bound]) => {
                    clipped_sum(&mut program, operands, *bound)
                }
                (op, _) => program.push(op.clone(), inputs),
            });
        }
        let shapes = program.shapes(self.shapes[..program.inputs].iter().copied());
        Some(Self {
            rows: self.rows,
            shapes: shapes.expect("the steps have the shapes of the sum that they replace"),
            outputs: self.outputs.iter().map(|&slot| slots[slot]).collect(),
            program,
        })
    }
}

/// Each row is divided by its largest cell, so that no square overflows or vanishes. A row of zeros,
/// or with NaN or an infinity, then has NaN for its weight.
fn clipped_sum(program: &mut Program, operands: &[Slot], bound: Slot) -> Slot {
    let across = |member| Op::Reduce(member, Over::Cols);
    let (mut units, mut sizes, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for &x in operands {
        let magnitudes = program.push(Op::Unary(Unary::Abs), [x]);
        let size = program.push(across(Reduction::Max), [magnitudes]);
        let unit = program.push(Op::Binary(Binary::Div), [x, size]);
        let squares = program.push(Op::Unary(Unary::Square), [unit]);
        let total = program.push(across(Reduction::Sum), [squares]);
        lengths.push(program.push(Op::Unary(Unary::Sqrt), [total]));
        sizes.push(size);
        units.push(unit);
    }
    let [size, length] = [sizes, lengths].map(|factors| match factors[..] {
        [only] => only,
        _ => program.push(Op::Binary(Binary::Mul), factors),
    });
    let room = program.push(Op::Binary(Binary::Div), [bound, length]);
    let weight = program.push(Op::Binary(Binary::Min), [size, room]);
    let is_left_out = program.push(Op::Unary(Unary::IsNan), [weight]);
    let zeros = program.push(Op::Binary(Binary::Xor), [is_left_out, is_left_out]);
    let last = units.len() - 1;
    units[last] = program.push(Op::Binary(Binary::Mul), [units[last], weight]);
    for unit in &mut units {
        *unit = program.push(Op::IfElse, [is_left_out, zeros, *unit]);
    }
    match units[..] {
        [_] => program.push(Op::Reduce(Reduction::Sum, Over::Rows), units),
        _ => program.push(Op::CROSSPROD, units),
    }
}
