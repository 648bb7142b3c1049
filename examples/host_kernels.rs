//! The kernels alone, with no worker and no network.

use fedmat::engine::{Cancel, Engine, EngineOptions};
use fedmat::matrix::{Axis, Dense};
use fedmat::ops::{Op, Program, Scan};
use ndarray::array;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // t(C) %*% C, where C is cumsum(X).
    let mut program = Program::new(1);
    let running = program.push(Op::Scan(Scan::Sum), [0]);
    let gram = program.push(Op::Gram(Axis::Rows), [running]);

    let engine = Engine::new(EngineOptions::default())?;
    let x = Dense::from(array![[1.0, 2.0], [3.0, 4.0]]);
    let results = engine.run(&program, vec![x.into()], &[gram], &Cancel::default())?;
    assert_eq!(
        engine.fetch(&results)?[0]
            .to_dense(engine.pool())?
            .to_array(),
        array![[17.0, 26.0], [26.0, 40.0]]
    );
    Ok(())
}
