//! A host makes its own decisions about analysts, receives audit events, and reads metrics.

use std::io::Write;

use fedmat::coordinator::{ErrorKind, Session};
use fedmat::net::{Identity, PeerId};
use fedmat::ops::Over;
use fedmat::policy::Level;
use fedmat::worker::{Access, Admission, Worker};
use ndarray::Array2;

/// Stands for the host's register of data-use agreements.
struct Agreements(Vec<PeerId>);

impl Admission for Agreements {
    fn admits(&self, analyst: PeerId) -> bool {
        self.0.contains(&analyst)
    }

    fn access(&self, _: PeerId, dataset: &str) -> Option<Access> {
        Some(
            if dataset.starts_with("public/") {
                Level::Rows
            } else {
                Level::Summaries
            }
            .into(),
        )
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let analyst = Identity::generate();
    let worker = Worker::builder()
        .dataset("public/prices", Array2::<f64>::ones((20, 1)))
        .dataset("patients", Array2::<f64>::ones((50, 2)))
        .admission(Agreements(vec![analyst.id()]))
        .on_audit(|event| {
            writeln!(
                std::io::stdout(),
                "{:?} {:?}: {:?}",
                event.action,
                event.datasets,
                event.verdict
            )
        })
        .start()?;

    let session = Session::builder()
        .identity(analyst)
        .site(worker.site("here")?)
        .build()?;
    assert_eq!(
        session
            .federated(&["here/public/prices"])?
            .to_array()?
            .len(),
        20
    );
    let patients = session.federated(&["here/patients"])?;
    assert_eq!(patients.sum(Over::All)?.to_scalar()?, 100.0);
    assert_eq!(
        patients.to_array().map_err(|error| error.kind()),
        Err(ErrorKind::Refused)
    );
    assert_eq!(worker.metrics().releases, 2);

    worker.set_admission(Agreements(Vec::new()));
    assert!(session.federated(&["here/patients"]).is_err());
    Ok(())
}
