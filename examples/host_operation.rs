//! A host registers an operation of its own, and an analyst calls it by name, from Rust and from
//! DML.

use fedmat::coordinator::Session;
use fedmat::dml::Script;
use fedmat::engine::CustomOp;
use fedmat::ops::{Extent, Over, ReleaseClass, Signature};
use ndarray::Array2;

/// From columns of weight in kilograms and height in metres.
fn body_mass_index() -> CustomOp {
    let signature = Signature {
        name: "bmi".to_owned(),
        inputs: 1,
        rows: Extent::RowsOf(0),
        cols: Extent::Fixed(1),
        class: ReleaseClass::PerRecord,
    };
    CustomOp::new(signature, |inputs, mut out| {
        if inputs[0].ncols() != 2 {
            return Err("it takes a column of weights and a column of heights".to_owned());
        }
        for (person, index) in inputs[0].rows().into_iter().zip(&mut out) {
            *index = person[0] / (person[1] * person[1]);
        }
        Ok(())
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let people = Array2::from_shape_fn((41, 2), |(row, col)| [80.0 + row as f64, 2.0][col]);
    let session = Session::builder()
        .embed("clinic", |worker| {
            worker
                .dataset("people", people)
                .operation(body_mass_index())
        })
        .build()?;

    let indexes = session.federated(&["clinic/people"])?.call("bmi", &[])?;
    assert_eq!(indexes.mean(Over::All)?.to_scalar()?, 25.0);
    // Its class says that it has one entry a record, so the values themselves stay at the site.
    assert!(indexes.to_array().is_err());

    let script = Script::parse(
        "m = mean(siteCall('bmi', federated(addresses=list('clinic/people')))); assert(m == 25)",
    )?;
    script.on(&session).run(&[])?;
    Ok(())
}
