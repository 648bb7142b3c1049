//! A worker on a GPU, as an analyst at `summaries` sees it.

use fedmat::engine::{DeviceChoice, DeviceOptions, GpuOptions};
use fedmat::matrix::Dense;
use fedmat::net::Identity;
use fedmat::ops::{Op, Program, Unary};
use fedmat::{Matrix, Session, Worker};

use crate::faults::hosts_own;
use crate::harness::{GPU, assert_close, matrix, noise, present};
use crate::reference;

const COLS: usize = 7;

fn records() -> Dense {
    matrix(20_001, COLS, noise)
}

/// A worker that serves [`records`], and an analyst's view of them.
fn serve(gpu: GpuOptions) -> (Worker, Matrix) {
    let (analyst, device) = (
        Identity::generate(),
        DeviceOptions {
            choice: DeviceChoice::Gpu,
            gpu,
        },
    );
    let worker = Worker::builder()
        .device(device)
        .dataset("x", records())
        .allow(analyst.id())
        .release(fedmat::Level::Summaries)
        .start()
        .unwrap();
    let session = Session::builder()
        .identity(analyst)
        .site(worker.site("lab").unwrap())
        .build()
        .unwrap();
    (worker, session.federated(&["lab/x"]).unwrap())
}

/// Checks `t(X) %*% exp(X %*% v)`, for a v that `seed` fixes.
fn check_gradient(x: &Matrix, seed: usize) {
    let v = matrix(COLS, 1, |row, _| noise(row, seed));
    let weights = x
        .matmul(&x.session().matrix(v.clone()))
        .unwrap()
        .unary(Unary::Exp)
        .unwrap();
    let result = x.t().matmul(&weights).unwrap().to_dense().unwrap();

    let mut program = Program::new(2);
    let score = program.push(Op::MATMUL, [0, 1]);
    let weights = program.push(Op::Unary(Unary::Exp), [score]);
    let gradient = program.push(Op::CROSSPROD, [0, weights]);
    assert_close(
        &result,
        &reference::run(&program, &[&records(), &v])[gradient],
        1e-12,
        "the gradient",
    );
}

#[test]
fn a_request_with_its_release_checks_is_one_submit_on_data_that_stayed() {
    let Some(_) = present(&GPU) else { return };
    let (worker, x) = serve(GpuOptions::default());
    let devices = worker.engine().devices();
    let [_, before, after] = [1, 2, 3].map(|seed| {
        check_gradient(&x, seed);
        devices.gpu_counters()
    });
    assert_eq!(
        [
            after.submits - before.submits,
            after.read_backs - before.read_backs
        ],
        [1, 1]
    );
    assert_eq!(
        [after.allocations, after.compilations],
        [before.allocations, before.compilations]
    );
    assert_eq!(
        after.bytes_uploaded - before.bytes_uploaded,
        8 * COLS as u64,
        "only v travels"
    );
    assert_eq!(devices.kernel_counts().cpu, 0);
}

#[test]
fn the_analyst_gets_the_same_answers_after_the_gpu_is_lost() {
    let Some((device, queue, _)) = hosts_own() else {
        return;
    };
    let (worker, x) = serve(GpuOptions {
        device: Some((device.clone(), queue)),
        ..GpuOptions::default()
    });
    let only_on_card = x
        .unary(Unary::Square)
        .unwrap()
        .unary(Unary::Sqrt)
        .unwrap()
        .unary(Unary::Exp)
        .unwrap();
    let only_on_card = only_on_card.unary(Unary::Log).unwrap();
    x.session().compute([&only_on_card]).unwrap();
    check_gradient(&only_on_card, 1);
    assert_eq!(worker.metrics().cpu_kernels, 0);

    device.destroy();
    check_gradient(&only_on_card, 2);
    check_gradient(&x, 3);
    assert_eq!(x.session().stats().sites[0].device, "cpu");
}
