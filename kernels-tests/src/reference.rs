//! Each operation as the plainest loop that computes it.

use fedmat::matrix::{Axis, Dense, Shape, View};
use fedmat::ops::{ArgRule, Binary, Op, Over, Program, Reduction, Scan, Unary, Window};

use crate::harness::matrix;

/// The value of every slot.
pub fn run(program: &Program, inputs: &[&Dense]) -> Vec<Dense> {
    let shapes = program
        .shapes(inputs.iter().map(|input| input.shape()))
        .unwrap();
    let mut slots: Vec<Dense> = inputs.iter().map(|&input| input.clone()).collect();
    for (slot, step) in program.numbered() {
        let operands: Vec<View> = step
            .inputs
            .iter()
            .map(|&input| slots[input].view())
            .collect();
        slots.push(apply(&step.op, &operands, shapes[slot]));
    }
    slots
}

/// Each function from the standard library, and none of fedmat's.
pub fn unary(member: Unary, x: f64) -> f64 {
    match member {
        Unary::Neg => -x,
        Unary::Not => f64::from(x == 0.0),
        Unary::Abs => x.abs(),
        Unary::Sign => {
            if x == 0.0 {
                0.0
            } else {
                x.signum()
            }
        }
        Unary::Square => x * x,
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Round => {
            if x.fract() == -0.5 {
                x.ceil()
            } else {
                x.round()
            }
        }
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Asin => x.asin(),
        Unary::Acos => x.acos(),
        Unary::Atan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Tanh => x.tanh(),
        Unary::NormalCdf => panic!("the standard library has no pnorm, so its test has a table"),
        Unary::IsNan => f64::from(x.is_nan()),
        Unary::IsInfinite => f64::from(x.is_infinite()),
        Unary::Log1p => x.ln_1p(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log10 => x.log10(),
        Unary::Log2 => x.log2(),
        Unary::Rint => x.round_ties_even(),
    }
}

pub fn binary(member: Binary, a: f64, b: f64) -> f64 {
    let floored = if a % b * b.signum() < 0.0 {
        a % b + b
    } else {
        a % b
    };
    match member {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Min | Binary::Max if a.is_nan() => a,
        Binary::Pow | Binary::Min | Binary::Max if b.is_nan() => b,
        Binary::Pow => a.powf(b),
        Binary::Mod => a % b,
        Binary::IntDiv => (a / b).trunc(),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Eq => f64::from(a == b),
        Binary::Ne => f64::from(a != b),
        Binary::Lt => f64::from(a < b),
        Binary::Le => f64::from(a <= b),
        Binary::Gt => f64::from(a > b),
        Binary::Ge => f64::from(a >= b),
        Binary::Same => f64::from(a == b || (a.is_nan() && b.is_nan())),
        Binary::And => f64::from(a != 0.0 && b != 0.0),
        Binary::Or => f64::from(a != 0.0 || b != 0.0),
        Binary::Xor => f64::from((a != 0.0) != (b != 0.0)),
        Binary::FloorMod => floored,
        Binary::FloorDiv if b == 0.0 => a / b,
        Binary::FloorDiv => {
            unary(Unary::Round, (a - a % b) / b) - f64::from(a % b * b.signum() < 0.0)
        }
    }
}

fn fold(reduction: Reduction, cells: impl Iterator<Item = f64>) -> f64 {
    cells.fold(identity(reduction), |total, cell| {
        merge(reduction, total, cell)
    })
}

fn identity(reduction: Reduction) -> f64 {
    [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY][reduction as usize]
}

fn merge(reduction: Reduction, a: f64, b: f64) -> f64 {
    binary(
        [Binary::Add, Binary::Mul, Binary::Min, Binary::Max][reduction as usize],
        a,
        b,
    )
}

/// One operation, whose result has this shape.
pub fn apply(op: &Op, inputs: &[View], Shape { rows, cols }: Shape) -> Dense {
    let x = inputs[0];
    let repeated = |input: usize, row: usize, col: usize| {
        inputs[input].at(
            row % inputs[input].shape().rows,
            col % inputs[input].shape().cols,
        )
    };
    let column = |col| (0..x.shape().rows).map(move |row| x.at(row, col));
    let product = |(left, flip_left): (View, bool), (right, flip_right): (View, bool), row, col| {
        let at = |x: View, flip, row, col| if flip { x.at(col, row) } else { x.at(row, col) };
        let depth = left.shape().transposed_if(flip_left).cols;
        (0..depth)
            .map(|k| at(left, flip_left, row, k) * at(right, flip_right, k, col))
            .sum()
    };
    if let &Op::Scan(scan) = op {
        return serial_scan(scan, x, None, inputs.get(1), Shape::new(rows, cols));
    }
    if let &Op::ScanBy(scan) = op {
        return serial_scan(
            scan,
            x,
            Some(inputs[1]),
            inputs.get(2),
            Shape::new(rows, cols),
        );
    }
    matrix(rows, cols, |row, col| match *op {
        Op::Unary(member) => unary(member, x.at(row, col)),
        Op::Binary(member) => binary(member, repeated(0, row, col), repeated(1, row, col)),
        Op::IfElse => repeated(if repeated(0, row, col) != 0.0 { 1 } else { 2 }, row, col),
        Op::Repeat(_) => repeated(0, row, col),
        Op::Reduce(reduction, Over::All) => fold(reduction, x.cells()),
        Op::Reduce(reduction, Over::Rows) => fold(reduction, column(col)),
        Op::Reduce(reduction, Over::Cols) => fold(reduction, x.row(row).iter().copied()),
        Op::NonModalCount { enough } => {
            let differing = |value| {
                column(col)
                    .filter(|&cell| binary(Binary::Same, cell, value) == 0.0)
                    .take(enough)
                    .count()
            };
            // A value that all but `enough` cells have is among the first few.
            column(col)
                .take(4 * enough)
                .map(differing)
                .min()
                .unwrap_or(0) as f64
        }
        Op::MatMul {
            transpose_left,
            transpose_right,
        } => product((x, transpose_left), (inputs[1], transpose_right), row, col),
        Op::Gram(axis) => product((x, axis == Axis::Rows), (x, axis == Axis::Cols), row, col),
        Op::ArgExtreme { largest, rule, set } => {
            let cells = &x.row(row)[col * set..][..set];
            let numbers = cells.iter().copied().filter(|cell| !cell.is_nan());
            let extreme = numbers.reduce(if largest { f64::max } else { f64::min });
            let mut equals = (0..set).filter(|&at| Some(cells[at]) == extreme);
            let first_nan = cells
                .iter()
                .position(|cell| cell.is_nan())
                .filter(|_| rule == ArgRule::FirstOrNan);
            (1 + first_nan
                .or(if rule == ArgRule::Last {
                    equals.next_back()
                } else {
                    equals.next()
                })
                .unwrap_or(0)) as f64
        }
        Op::GroupDeviations => {
            let (members, centre) = (rows / inputs[1].shape().cols, inputs[2].row(row));
            let is_member = |record: &usize| {
                inputs[1].at(*record, row / members).floor() == (1 + row % members) as f64
            };
            let term = |record| match col.checked_sub(centre.len()) {
                None => x.at(record, col) - centre[col],
                Some(0) => 1.0,
                Some(_) => x
                    .row(record)
                    .iter()
                    .zip(centre)
                    .map(|(cell, middle)| (cell - middle).powi(2))
                    .sum(),
            };
            (0..x.shape().rows).filter(is_member).map(term).sum()
        }
        Op::ClippedSum => {
            let [operands @ .., bound] = inputs else {
                unreachable!()
            };
            let length = |x: &View, row| {
                (0..x.shape().cols).fold(0.0, |sum: f64, col| sum.hypot(x.at(row, col)))
            };
            let is_finite =
                |x: &View, row| (0..x.shape().cols).all(|col| x.at(row, col).is_finite());
            let cols = &[row, col][2 - operands.len()..];
            let part = |record| {
                let lengths = Vec::from_iter(operands.iter().map(|x| length(x, record)));
                let units =
                    (0..operands.len()).map(|at| operands[at].at(record, cols[at]) / lengths[at]);
                units.product::<f64>() * lengths.iter().product::<f64>().min(bound.at(0, 0))
            };
            let counts = |&record: &usize| {
                operands
                    .iter()
                    .all(|x| is_finite(x, record) && length(x, record) > 0.0)
            };
            (0..x.shape().rows).filter(counts).map(part).sum()
        }
        Op::BinCounts => {
            let bin = |value: f64| {
                inputs[1]
                    .row(row)
                    .iter()
                    .filter(|&&edge| edge < value)
                    .count()
            };
            column(row)
                .filter(|&value| !value.is_nan() && bin(value) == col)
                .count() as f64
        }
        Op::Slice(rect) => x.at(rect.rows.start + row, rect.cols.start + col),
        Op::Transpose => x.at(col, row),
        Op::Rolling(member, window) => {
            let above = Vec::from_iter(inputs[1..].iter().flat_map(|above| above.rows()));
            let back = |steps: usize| match row.checked_sub(steps) {
                Some(row) => x.at(row, col),
                None => above
                    .len()
                    .checked_sub(steps - row)
                    .map_or(f64::NAN, |row| above[row][col]),
            };
            fold(member.reduction(), (0..window).map(back))
                / if member == Window::Mean {
                    window as f64
                } else {
                    1.0
                }
        }
        Op::Bind(axis) => {
            let (mut part, mut at) = (0, if axis == Axis::Rows { row } else { col });
            while at >= inputs[part].shape().len(axis) {
                at -= inputs[part].shape().len(axis);
                part += 1;
            }
            if axis == Axis::Rows {
                inputs[part].at(at, col)
            } else {
                inputs[part].at(row, at)
            }
        }
        _ => panic!("there is no reference for {op}"),
    })
}

fn serial_scan(
    scan: Scan,
    x: View,
    keys: Option<View>,
    carry: Option<&View>,
    shape: Shape,
) -> Dense {
    let mut running = carry.map_or(
        vec![scan.reduction().map_or(0.0, identity); shape.cols],
        |carry| carry.row(0).to_vec(),
    );
    let mut cells = Vec::new();
    for (index, row) in x.rows().enumerate() {
        if keys.is_some_and(|keys| {
            index > 0 && binary(Binary::Same, keys.at(index - 1, 0), keys.at(index, 0)) == 0.0
        }) {
            running.fill(scan.reduction().map_or(0.0, identity));
        }
        for (value, &cell) in running.iter_mut().zip(row) {
            *value = match scan.reduction() {
                Some(reduction) => merge(reduction, *value, cell),
                None => cell + row[1] * *value,
            };
        }
        cells.extend(&running);
    }
    Dense::new(shape, cells)
}
