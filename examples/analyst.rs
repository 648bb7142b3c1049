//! The Rust API: a ridge regression over two embedded sites, at the default release level.

use fedmat::{Axis, Over, Session, Shape};

fn main() -> fedmat::Result<()> {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/breast_cancer");
    let session = Session::builder()
        .folder("a", format!("{data}/site1"))
        .folder("b", format!("{data}/site2"))
        .build()?;
    let table = session.federated(&["a/tumours.csv", "b/tumours.csv"])?;

    let scaled = ((&table - table.mean(Over::Rows)?)? / table.sd(Over::Rows)?)?;
    let (radius, others) = (
        scaled.slice_axis(Axis::Cols, 0..1)?,
        scaled.slice_axis(Axis::Cols, 1..5)?,
    );
    let penalty = session.fill(Shape::new(4, 1), 1.0)?.diag()?;
    let coefficients =
        (others.t().matmul(&others)? + penalty)?.solve(&others.t().matmul(&radius)?)?;

    // Nothing has been computed before this line.
    println!("{:.4}", coefficients.to_array()?);
    println!("{} round trips", session.stats().round_trips);
    Ok(())
}
