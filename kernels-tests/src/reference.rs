//! Each operation as the plainest loop that computes it.

use fedmat::matrix::{Axis, Dense, Shape, View};
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Scan, Unary};

use crate::harness::matrix;

/// The value of every slot.
pub fn run(program: &Program, inputs: &[&Dense]) -> Vec<Dense> {
    let shapes = program.shapes(inputs.iter().map(|input| input.shape())).unwrap();
    let mut slots: Vec<Dense> = inputs.iter().map(|&input| input.clone()).collect();
    for (slot, step) in program.numbered() {
        let operands: Vec<View> = step.inputs.iter().map(|&input| slots[input].view()).collect();
        slots.push(apply(&step.op, &operands, shapes[slot]));
    }
    slots
}

/// The standard library's function, where fedmat has one of its own.
fn unary(member: Unary, x: f64) -> f64 {
    match member {
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        _ => member.apply(x),
    }
}

fn fold(reduction: Reduction, cells: impl Iterator<Item = f64>) -> f64 {
    cells.fold(reduction.identity(), |total, cell| reduction.merge().apply((total, cell)))
}

/// One operation, whose result has this shape.
pub fn apply(op: &Op, inputs: &[View], Shape { rows, cols }: Shape) -> Dense {
    let x = inputs[0];
    let repeated = |input: usize, row: usize, col: usize| {
        inputs[input].at(row % inputs[input].shape().rows, col % inputs[input].shape().cols)
    };
    let column = |col| (0..x.shape().rows).map(move |row| x.at(row, col));
    let product = |(left, flip_left): (View, bool), (right, flip_right): (View, bool), row, col| {
        let at = |x: View, flip, row, col| if flip { x.at(col, row) } else { x.at(row, col) };
        let depth = left.shape().transposed_if(flip_left).cols;
        (0..depth).map(|k| at(left, flip_left, row, k) * at(right, flip_right, k, col)).sum()
    };
    if let &Op::Scan(scan) = op {
        return serial_scan(scan, x, inputs.get(1), Shape::new(rows, cols));
    }
    matrix(rows, cols, |row, col| match *op {
        Op::Unary(member) => unary(member, x.at(row, col)),
        Op::Binary(member) => member.apply((repeated(0, row, col), repeated(1, row, col))),
        Op::IfElse => repeated(if repeated(0, row, col) != 0.0 { 1 } else { 2 }, row, col),
        Op::Repeat(_) => repeated(0, row, col),
        Op::Reduce(reduction, Over::All) => fold(reduction, x.cells()),
        Op::Reduce(reduction, Over::Rows) => fold(reduction, column(col)),
        Op::Reduce(reduction, Over::Cols) => fold(reduction, x.row(row).iter().copied()),
        Op::Dissent { enough } => {
            let differing =
                |value| column(col).filter(|&cell| Binary::Same.apply((cell, value)) == 0.0).take(enough).count();
            // A value that all but `enough` cells have is among the first few.
            column(col).take(4 * enough).map(differing).min().unwrap_or(0) as f64
        }
        Op::MatMul { transpose_left, transpose_right } => {
            product((x, transpose_left), (inputs[1], transpose_right), row, col)
        }
        Op::Gram(axis) => product((x, axis == Axis::Rows), (x, axis == Axis::Cols), row, col),
        Op::Slice(rect) => x.at(rect.rows.start + row, rect.cols.start + col),
        Op::Transpose => x.at(col, row),
        Op::Bind(axis) => {
            let (mut part, mut at) = (0, if axis == Axis::Rows { row } else { col });
            while at >= inputs[part].shape().len(axis) {
                at -= inputs[part].shape().len(axis);
                part += 1;
            }
            if axis == Axis::Rows { inputs[part].at(at, col) } else { inputs[part].at(row, at) }
        }
        _ => panic!("there is no reference for {op}"),
    })
}

fn serial_scan(scan: Scan, x: View, carry: Option<&View>, shape: Shape) -> Dense {
    let mut running = carry.map_or(vec![scan.identity(); shape.cols], |carry| carry.row(0).to_vec());
    let mut cells = Vec::new();
    for row in x.rows() {
        for (value, &cell) in running.iter_mut().zip(row) {
            *value = match scan.reduction() {
                Some(reduction) => reduction.merge().apply((*value, cell)),
                None => cell + row[1] * *value,
            };
        }
        cells.extend(&running);
    }
    Dense::new(shape, cells)
}
