//! The Rust API over real workers.

mod graph;
mod policy;
mod sites;
mod splits;
mod thresholds;
mod traffic;
mod values;

use fedmat::{Level, Matrix, Session};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn random(rows: usize, cols: usize, seed: u64) -> Array2<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, cols), || rng.random_range(-2.0..2.0))
}

/// One embedded site for each of `parts`, named `s0`, `s1` and so on, and the parts stacked by
/// rows.
fn stacked(parts: &[Array2<f64>], level: Level) -> Matrix {
    let builder = Session::builder().release(level);
    let builder = parts.iter().enumerate().fold(builder, |b, (i, part)| {
        b.dataset(format!("s{i}"), "x", part.clone())
    });
    let addresses: Vec<String> = (0..parts.len()).map(|i| format!("s{i}/x")).collect();
    builder.build().unwrap().federated(&addresses).unwrap()
}

fn pooled(parts: &[Array2<f64>]) -> Array2<f64> {
    ndarray::concatenate(
        ndarray::Axis(0),
        &parts.iter().map(|part| part.view()).collect::<Vec<_>>(),
    )
    .unwrap()
}

#[track_caller]
fn assert_close(actual: &Array2<f64>, expected: &Array2<f64>, what: &str) {
    assert_eq!(actual.dim(), expected.dim(), "{what}");
    for (&a, &b) in actual.iter().zip(expected) {
        let close = a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && (a - b).abs() <= 1e-10 * (1.0 + b.abs()));
        assert!(close, "{what}: {a} is not {b}\n{actual}\n{expected}");
    }
}
