//! Finds where a sparse matrix multiplies an expression with a large product in it, as in
//! `(R != 0) * (U %*% t(V) - R)`. Only the sparse matrix's cells of that need computing.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::cpu::sparse::is_bounded;
use crate::matrix::Shape;
use crate::ops::{Binary, FrameOp, Op, Program, Slot};

const MAX_STEPS: usize = 32;

/// Such an expression as a program of its own, which ends with the multiplication.
pub struct Masked {
    /// Its first input is the mask.
    pub program: Program,
    /// The slots of its inputs in the whole program, and of its steps.
    pub inputs: Vec<Slot>,
    pub steps: Vec<Slot>,
}

/// By the slot of the multiplication.
pub fn find(program: &Program, shapes: &[Shape], is_dense: &[bool]) -> FxHashMap<Slot, Masked> {
    let mut may_be_sparse = Vec::from_iter(is_dense.iter().map(|is_dense| !is_dense));
    let (mut has_product, mut found) = (vec![false; program.inputs], FxHashMap::default());
    for (slot, step) in program.numbered() {
        let is_full = |input: Slot| shapes[input] == shapes[slot];
        let masked = match (&step.op, &step.inputs[..]) {
            (Op::Binary(Binary::Mul), &[a, b]) if is_full(a) && is_full(b) => {
                let fits = |&(mask, other): &(Slot, Slot)| {
                    may_be_sparse[mask] && !has_product[mask] && has_product[other]
                };
                [(a, b), (b, a)]
                    .into_iter()
                    .find(fits)
                    .and_then(|sides| expression(program, &has_product, slot, sides))
            }
            _ => None,
        };
        let inherits = is_bounded(&step.op)
            && step
                .inputs
                .iter()
                .any(|&input| has_product[input] && is_full(input));
        has_product.push(masked.is_none() && (inherits || program.expands(slot, shapes)));
        let makes_sparse = matches!(step.op, Op::Table(_) | Op::Frame(FrameOp::Encode(_)));
        may_be_sparse.push(makes_sparse || step.inputs.iter().any(|&input| may_be_sparse[input]));
        found.extend(masked.map(|masked| (slot, masked)));
    }
    found
}

fn expression(
    program: &Program,
    has_product: &[bool],
    last: Slot,
    (mask, other): (Slot, Slot),
) -> Option<Masked> {
    let (mut steps, mut inputs, mut waiting) = (BTreeSet::new(), vec![mask], vec![other]);
    while let Some(slot) = waiting.pop() {
        if !steps.insert(slot) {
            continue;
        }
        (steps.len() < MAX_STEPS).then_some(())?;
        let step = program.step(slot)?;
        for &input in &step.inputs {
            if has_product[input] && step.op.is_elementwise() {
                waiting.push(input);
            } else if !inputs.contains(&input) {
                inputs.push(input);
            }
        }
    }
    let steps = Vec::from_iter(steps.into_iter().chain([last]));
    let mut own = Program::new(inputs.len());
    for step in steps.iter().filter_map(|&slot| program.step(slot)) {
        // A product's factors are always inputs, even where the expression also computes one.
        let among_steps = |input: &Slot| {
            steps
                .iter()
                .position(|slot| slot == input)
                .filter(|_| step.op.is_elementwise())
        };
        let local = |input: &Slot| match among_steps(input) {
            Some(index) => Some(inputs.len() + index),
            None => inputs.iter().position(|slot| slot == input),
        };
        own.push(
            step.op.clone(),
            step.inputs.iter().map(local).collect::<Option<Vec<_>>>()?,
        );
    }
    Some(Masked {
        program: own,
        inputs,
        steps,
    })
}
