//! The choice of adapter, the tuning cache, and where `auto` places work.

use std::path::Path;

use fedmat::engine::{DeviceChoice, GpuOptions, Value};
use fedmat::matrix::{Dense, Rect, Shape};
use fedmat::ops::{Op, Over, Program, Reduction, Unary};
use serde_json::json;

use crate::harness::{GPU, Rig, one_step, present, quarters, values};

fn unstarted(cache: &Path) -> Rig {
    let options = GpuOptions {
        cache: Some(cache.into()),
        software_counts_as_hardware: true,
        ..GpuOptions::default()
    };
    Rig::new(DeviceChoice::Auto, options).unwrap()
}

fn auto(cache: &Path) -> Rig {
    let rig = unstarted(cache);
    let line = rig.engine.devices().start();
    assert!(line.starts_with("using the GPU"), "{line}");
    rig
}

fn was_tuned(rig: &Rig) -> bool {
    rig.engine.devices().gpu_counters().dispatches > 0
}

/// For each of `laps` sums of `x`, whether the GPU ran it.
fn placements(rig: &Rig, x: &[Value], laps: usize) -> Vec<bool> {
    let mut program = Program::new(1);
    let outputs = [program.push(Op::Reduce(Reduction::Sum, Over::All), [0])];
    let lap = |_| {
        let before = rig.engine.devices().thread_counts().gpu;
        rig.start(&program, x, &outputs);
        rig.engine.devices().thread_counts().gpu > before
    };
    (0..laps).map(lap).collect()
}

#[test]
fn auto_does_not_start_a_gpu_for_small_work_nor_take_a_software_one() {
    let rig = Rig::new(
        DeviceChoice::Auto,
        GpuOptions {
            software_counts_as_hardware: true,
            ..GpuOptions::default()
        },
    )
    .unwrap();
    assert!(!placements(&rig, &values(&[&quarters(301, 7)]), 1000).contains(&true));
    assert_eq!(rig.engine.devices().name(), "cpu");

    if present(&GPU).is_some_and(|gpu| gpu.engine.devices().adapter().unwrap().software) {
        let line = Rig::new(DeviceChoice::Auto, GpuOptions::default())
            .unwrap()
            .engine
            .devices()
            .start();
        assert!(
            line.starts_with("using the CPU")
                && line.contains("software adapter")
                && !line.contains('\n'),
            "{line}"
        );
    }
}

/// The test holds the cache as another process that tunes would, so the start could never end by
/// itself.
#[test]
fn auto_starts_the_gpu_beside_large_work_and_does_not_wait_for_it() {
    let Some(_) = present(&GPU) else { return };
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("lock");
    std::fs::write(&lock, "not yet opened").unwrap();
    let held = std::fs::File::open(&lock).unwrap();
    held.lock().unwrap();

    let rig = unstarted(folder.path());
    // Of all large work, a slice takes the least time.
    let (program, outputs) = one_step(Op::Slice(Rect::new(1..4000, 0..1000)), 1);
    let x = values(&[&Dense::new(Shape::new(4000, 1000), vec![0.0; 4_000_000])]);
    let has_started = (0..60_000).any(|_| {
        rig.start(&program, &x, &outputs);
        std::thread::sleep(std::time::Duration::from_millis(1));
        lock.metadata().unwrap().len() == 0
    });
    assert!(has_started && rig.engine.devices().kernel_counts().gpu == 0);
    drop(rig);
    assert_eq!(
        folder.path().read_dir().unwrap().count(),
        1,
        "nothing was tuned"
    );
}

#[test]
fn an_adapter_that_does_not_exist_is_an_error() {
    let error = Rig::new(
        DeviceChoice::Gpu,
        GpuOptions {
            index: Some(99),
            ..GpuOptions::default()
        },
    )
    .err()
    .unwrap();
    assert!(error.contains("there is no adapter 99"), "{error}");
}

/// One test, because the first tuning takes a while.
#[test]
fn tuning_is_cached_and_its_speeds_place_the_work() {
    let Some(_) = present(&GPU) else { return };
    let folder = tempfile::tempdir().unwrap();
    let tuned = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| was_tuned(&auto(folder.path()))))
            .map(|start| start.join().unwrap())
    });
    assert!(
        tuned[0] != tuned[1],
        "of two engines that start together, one tunes: {tuned:?}"
    );
    let mut files = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let file = files
        .find(|path| path.extension().is_some_and(|ending| ending == "json"))
        .unwrap();
    let stored: serde_json::Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let restart_with = |key: &str, value| {
        let mut changed = stored.clone();
        *changed.pointer_mut(key).unwrap() = value;
        std::fs::write(&file, changed.to_string()).unwrap();
        auto(folder.path())
    };
    let cached = restart_with("/variant/scan_chunk", json!(16));
    assert!(!was_tuned(&cached) && cached.engine.devices().variant().unwrap().scan_chunk == 16);

    // A sum of 800 kB takes 800 us on this CPU and 108 us on this GPU, and the upload takes 2,000
    // us.
    let speeds = |gpu_bytes: f64, compile_seconds: f64| {
        json!({
            "cpu": {"bytes_per_second": 1e9, "operations_per_second": 1e12},
            "gpu": {"bytes_per_second": gpu_bytes, "operations_per_second": 1e12},
            "upload_bytes_per_second": 4e8, "download_bytes_per_second": 4e8,
            "latency_seconds": 1e-4, "compile_seconds": compile_seconds,
        })
    };
    let large = || values(&[&quarters(100_000, 1)]);
    let quick = restart_with("/speeds", speeds(1e11, 0.0));
    let resident = large();
    assert_eq!(
        placements(&quick, &resident, 4),
        [false, false, true, true],
        "the third lap pays for the upload"
    );
    assert_eq!(
        placements(&quick, &large(), 1),
        [false],
        "data that is read once is not worth sending"
    );
    assert_eq!(
        placements(&quick, &values(&[&quarters(1000, 1)]), 50),
        [false; 50],
        "small work"
    );
    assert_eq!(
        placements(&restart_with("/speeds", speeds(1e11, 3e-3)), &large(), 5),
        [false, false, false, false, true]
    );
    assert_eq!(
        placements(&restart_with("/speeds", speeds(5e8, 0.0)), &large(), 20),
        [false; 20],
        "a slow card"
    );

    // Two maps save 6 ms, and bringing their result back takes 16 ms. Six laps on the CPU pay for
    // that loss.
    let mut slow_download = speeds(1e11, 0.0);
    slow_download["download_bytes_per_second"] = json!(1e8);
    let (rig, x) = (
        restart_with("/speeds", slow_download),
        values(&[&quarters(200_000, 1)]),
    );
    rig.engine.devices().upload(&x[0]).unwrap();
    let (negate, outputs) = one_step(Op::Unary(Unary::Neg), 1);
    let stays_on_card = |fetch: bool| {
        let result = rig.start(&negate, &rig.start(&negate, &x, &outputs), &outputs);
        let on_card = result[0].on_host().is_none();
        fetch.then(|| rig.fetch(&result));
        on_card
    };
    assert!(
        (0..5).all(|_| stays_on_card(false)),
        "results that stay on the card"
    );
    assert_eq!(
        (0..28).filter(|_| stays_on_card(true)).count(),
        4,
        "results that the host needs"
    );

    assert!(
        was_tuned(&restart_with("/variant/gemm_sums", json!(0))),
        "an impossible variant is ignored"
    );
    std::fs::write(&file, &stored.to_string()[..40]).unwrap();
    assert!(
        was_tuned(&auto(folder.path())),
        "a truncated file is ignored"
    );
}
