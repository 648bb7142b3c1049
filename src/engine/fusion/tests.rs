use insta::assert_snapshot;

use super::*;
use crate::matrix::Axis;
use crate::ops::{Binary, Over, Reduction, Unary};

const PRODUCT: Op = Op::MatMul {
    transpose_left: false,
    transpose_right: false,
};
const X: Shape = Shape::new(10_000, 20);

/// A line for each task. A `!` marks the last read of an input.
fn tasks(program: &Program, inputs: &[(Shape, bool)], outputs: &[Slot]) -> String {
    let shapes = program.shapes(inputs.iter().map(|input| input.0)).unwrap();
    let is_dense: Vec<bool> = inputs.iter().map(|input| input.1).collect();
    let mut lines = Vec::new();
    let record = |Task {
                      kind,
                      inputs,
                      outputs,
                      last_reads,
                      ..
                  }: Task| {
        let what = match kind {
            Kind::Whole => "whole".to_owned(),
            Kind::SparseChain => "sparse chain".to_owned(),
            Kind::Masked(program) => format!("masked, of {} steps", program.steps.len()),
            Kind::Pass(pass) => format!(
                "pass of {} over {} rows",
                pass.program.steps.len(),
                pass.rows
            ),
        };
        let marked = |input| {
            format!(
                "{input}{}",
                if last_reads.contains(input) { "!" } else { "" }
            )
        };
        let inputs: Vec<String> = inputs.iter().map(marked).collect();
        lines.push(format!("{what}: {} -> {outputs:?}", inputs.join(" ")));
        Ok::<_, ()>(vec![true; outputs.len()])
    };
    plan(program, &shapes, &is_dense, outputs, record).unwrap();
    lines.join("\n")
}

#[test]
fn a_newton_step_reads_the_records_once() {
    let mut program = Program::new(2);
    let scores = program.push(PRODUCT, [0, 1]);
    let weights = program.push(Op::Unary(Unary::Exp), [scores]);
    let gradient = program.push(Op::CROSSPROD, [0, weights]);
    let weighted = program.push(Op::Binary(Binary::Mul), [0, weights]);
    let hessian = program.push(Op::CROSSPROD, [0, weighted]);
    let inputs = [(X, true), (Shape::new(20, 1), true)];
    assert_snapshot!(tasks(&program, &inputs, &[gradient, hessian]), @"pass of 5 over 10000 rows: 0! 1! -> [6, 4]");
}

#[test]
fn a_step_that_needs_a_total_waits_for_a_second_pass() {
    let mut program = Program::new(1);
    let sums = program.push(Op::Reduce(Reduction::Sum, Over::Rows), [0]);
    let shifted = program.push(Op::Binary(Binary::Sub), [0, sums]);
    let gram = program.push(Op::Gram(Axis::Rows), [shifted]);
    program.push(Op::Unary(Unary::Log), [0]);
    assert_snapshot!(tasks(&program, &[(X, true)], &[gram]), @r"
    pass of 1 over 10000 rows: 0 -> [1]
    pass of 2 over 10000 rows: 0! 1! -> [3]
    ");
}

#[test]
fn a_sparse_mmchain_is_one_task_unless_its_middle_is_wanted() {
    let mut program = Program::new(2);
    let there = program.push(PRODUCT, [0, 1]);
    let back = program.push(Op::CROSSPROD, [0, there]);
    let inputs = [(X, false), (Shape::new(20, 1), true)];
    assert_snapshot!(tasks(&program, &inputs, &[back]), @"sparse chain: 0! 1! -> [3]");
    assert_snapshot!(tasks(&program, &inputs, &[there, back]), @r"
    whole: 0 1! -> [2]
    whole: 0! 2 -> [3]
    ");
}

#[test]
fn a_long_chain_is_cut_into_passes() {
    let mut program = Program::new(1);
    let end = (0..200).fold(0, |slot, _| program.push(Op::Unary(Unary::Abs), [slot]));
    assert_snapshot!(tasks(&program, &[(X, true)], &[end]), @r"
    pass of 128 over 10000 rows: 0! -> [128]
    pass of 72 over 10000 rows: 128! -> [200]
    ");
}
