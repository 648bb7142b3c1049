//! A host supplies datasets on demand, from a store of its own.

use fedmat::coordinator::Session;
use fedmat::ops::Over;
use fedmat::worker::{DataSource, Dataset, SourceError};
use ndarray::Array2;

/// Stands for a database with a table for each year.
struct Archive;

impl DataSource for Archive {
    fn names(&self) -> Vec<String> {
        (2020..2025).map(|year| format!("visits/{year}")).collect()
    }

    fn load(&self, name: &str) -> Result<Dataset, SourceError> {
        let year: f64 = name.trim_start_matches("visits/").parse()?;
        let table = Array2::from_shape_fn((365, 2), |(day, col)| [year, day as f64][col]);
        Ok(Dataset::from(table)
            .with_names(["year", "day"])
            .with_version("final"))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::builder()
        .embed("clinic", |worker| worker.source(Archive))
        .build()?;
    let visits = session.federated(&["clinic/visits/2021", "clinic/visits/2023"])?;
    assert_eq!(
        visits.mean(Over::Rows)?.to_array()?,
        ndarray::array![[2022.0, 182.0]]
    );
    Ok(())
}
