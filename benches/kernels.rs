//! The cases of `fedmat bench` under criterion, for comparing one build with another.
//!
//! `cargo bench --bench kernels -- tsmm/CPU` runs those whose `case/device/shape` matches.

use std::time::Duration;

use criterion::{
    BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use fedmat::bench::{Case, Device};
use fedmat::engine::DeviceOptions;

/// Standard sizes, each with its columns: one that fits in cache, and a wide and a narrow one that
/// do not.
const SIZES: [(u32, usize); 3] = [(1, 100), (4, 100), (4, 8)];

fn kernels(criterion: &mut Criterion) {
    let adapter = Device::adapter(DeviceOptions::default())
        .inspect_err(|why| eprintln!("timing the CPU alone: {why}"));
    let devices: Vec<Device> = [Device::cpu().unwrap()]
        .into_iter()
        .chain(adapter)
        .collect();
    for case in Case::all() {
        let mut group = criterion.benchmark_group(case.name);
        group.sampling_mode(SamplingMode::Flat);
        let mut shapes = SIZES
            .map(|(size, cols)| case.standard_shape(size, cols))
            .to_vec();
        shapes.dedup();
        for shape in shapes {
            let work = case.work(shape);
            let bytes = (work.read + work.written) as u64 * size_of::<f64>() as u64;
            group.throughput(Throughput::ElementsAndBytes {
                elements: work.flops as u64,
                bytes,
            });
            for device in &devices {
                // Made at first use, so that a benchmark that the filter leaves out costs nothing.
                let mut loaded = None;
                let load_and_check = || {
                    let cells = case.generate(shape);
                    let inputs = device.load(&cells);
                    let result = device
                        .lap(case, &inputs)
                        .and_then(|result| result.to_dense())
                        .unwrap();
                    let error = case.expected(&cells).error_of(&result);
                    assert!(
                        error <= device.tolerance(),
                        "{} at {shape} is wrong by {error:e}",
                        case.name
                    );
                    inputs
                };
                let id = BenchmarkId::new(device.label(), format!("{}x{}", shape.rows, shape.cols));
                group.bench_function(id, |bencher| {
                    let inputs = loaded.get_or_insert_with(load_and_check);
                    bencher.iter(|| device.lap(case, inputs).unwrap());
                });
            }
        }
    }
}

fn settings() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
}

criterion_group!(name = benches; config = settings(); targets = kernels);
criterion_main!(benches);
