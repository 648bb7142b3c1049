//! What a request asks of the device. The counts are the same on every adapter.

use fedmat::engine::{GpuOptions, Value};
use fedmat::gpu::Counters;
use fedmat::matrix::Dense;
use fedmat::ops::{Binary, Op, Over, Program, Reduction, Scan, Slot, Unary};

use crate::harness::{Rig, matrix, quarters, values};
use crate::passes::{newton, newton_inputs};

/// What the third request adds to the counters, when each brings fresh copies of the inputs from
/// `fresh` on.
fn third_request(
    rig: &Rig,
    inputs: &[&Dense],
    fresh: usize,
    build: impl FnOnce(&mut Program) -> Vec<Slot>,
) -> Counters {
    let mut program = Program::new(inputs.len());
    let (outputs, resident) = (build(&mut program), values(&inputs[..fresh]));
    let [_, before, after] = [1.0, 2.0, 3.0].map(|lap| {
        let changed = |x: &&Dense| {
            Value::from(matrix(x.shape().rows, x.shape().cols, |row, col| {
                x.view().at(row, col) / lap
            }))
        };
        let all: Vec<Value> = resident
            .iter()
            .cloned()
            .chain(inputs[fresh..].iter().map(changed))
            .collect();
        rig.fetch(&rig.start(&program, &all, &outputs));
        rig.engine.devices().gpu_counters()
    });
    let added = |count: fn(Counters) -> u64| count(after) - count(before);
    assert_eq!(
        [added(|x| x.submits), added(|x| x.read_backs)],
        [1, 1],
        "submits and read-backs"
    );
    assert_eq!(
        [
            added(|x| x.allocations),
            added(|x| x.compilations),
            added(|x| x.bytes_in_use)
        ],
        [0, 0, 0]
    );
    Counters {
        dispatches: added(|x| x.dispatches),
        bytes_uploaded: added(|x| x.bytes_uploaded),
        ..after
    }
}

#[test]
fn a_request_is_one_submit_with_no_allocation_or_compilation() {
    let Some(rig) = Rig::private(GpuOptions::default()) else {
        return;
    };
    let counted = third_request(&rig, &newton_inputs(3001, 7).each_ref(), 2, |program| {
        let scanned = program.push(Op::Scan(Scan::Sum), [0]);
        [
            newton(program),
            vec![program.push(Op::Reduce(Reduction::Max, Over::Rows), [scanned])],
        ]
        .concat()
    });
    assert_eq!(
        counted.bytes_uploaded,
        7 * 8,
        "only the coefficients travel"
    );
}

#[test]
fn a_chain_and_its_reduction_are_one_shader_whatever_the_numbers() {
    let Some(rig) = Rig::private(GpuOptions::default()) else {
        return;
    };
    let counted = third_request(
        &rig,
        &[&quarters(200, 7), &Dense::scalar(0.7)],
        1,
        |program| {
            let shifted = program.push(Op::Binary(Binary::Sub), [0, 1]);
            let size = program.push(Op::Unary(Unary::Abs), [shifted]);
            vec![program.push(Op::Reduce(Reduction::Sum, Over::All), [size])]
        },
    );
    assert_eq!((counted.dispatches, counted.bytes_uploaded), (1, 0));
}

/// The rows are few enough for one workgroup, so a second dispatch could only be a second read.
#[test]
fn a_product_with_a_function_of_a_product_reads_its_matrix_once() {
    let Some(rig) = Rig::private(GpuOptions::default()) else {
        return;
    };
    for (rows, cols) in [(200, 7), (4, 2000)] {
        let counted = third_request(&rig, &newton_inputs(rows, cols).each_ref(), 2, |program| {
            let score = program.push(Op::MATMUL, [0, 2]);
            let grown = program.push(Op::Unary(Unary::Exp), [score]);
            let weighted = program.push(Op::Binary(Binary::Mul), [1, grown]);
            vec![program.push(Op::CROSSPROD, [0, weighted])]
        });
        assert_eq!(counted.dispatches, 1);
    }
}

#[test]
fn a_large_result_stays_on_the_card_until_it_is_fetched() {
    let Some(rig) = Rig::private(GpuOptions::default()) else {
        return;
    };
    let (x, mut program) = (values(&[&quarters(20_001, 7)]), Program::new(1));
    let outputs = [program.push(Op::Unary(Unary::Neg), [0])];
    let twice = rig.start(&program, &rig.start(&program, &x, &outputs), &outputs);
    let counters = rig.engine.devices().gpu_counters();
    assert_eq!(
        (
            counters.submits,
            counters.read_backs,
            counters.bytes_uploaded
        ),
        (2, 0, 20_001 * 7 * 8)
    );
    assert_eq!(rig.fetch(&twice)[0].to_vec(), quarters(20_001, 7).to_vec());
    drop((x, twice));
    assert_eq!(rig.engine.devices().gpu_counters().bytes_in_use, 0);
}
