//! A host serves a query of its SQLite database, and reads only the columns that an analysis uses.

use std::sync::{Arc, Mutex};

use fedmat::Session;
use fedmat::arrow::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, StringArray};
use fedmat::io::ReadOptions;
use fedmat::models::{Family, Model};
use fedmat::worker::{DataSource, Dataset, SourceError};
use rusqlite::Connection;
use rusqlite::types::Value;

const COLUMNS: [&str; 3] = ["age", "ward", "days"];

struct Clinic(Mutex<Connection>);

impl DataSource for Clinic {
    fn names(&self) -> Vec<String> {
        vec!["adults".to_owned()]
    }

    fn load(&self, name: &str) -> Result<Dataset, SourceError> {
        self.load_columns(name, &COLUMNS.map(str::to_owned))
    }

    fn load_columns(&self, _: &str, wanted: &[String]) -> Result<Dataset, SourceError> {
        // The analyst chooses `wanted`, so only the host's own names go into the query.
        let is_wanted = |name: &&str| wanted.iter().any(|other| other.eq_ignore_ascii_case(name));
        let names = Vec::from_iter(COLUMNS.into_iter().filter(is_wanted));
        let query = format!(
            "SELECT {} FROM stays WHERE age >= 18 ORDER BY id",
            names.join(", ")
        );
        let database = self.0.lock().map_err(|cause| cause.to_string())?;
        let mut statement = database.prepare(&query)?;
        let rows =
            statement.query_map([], |row| (0..names.len()).map(|col| row.get(col)).collect())?;
        let rows: Vec<Vec<Value>> = rows.collect::<Result<_, _>>()?;

        let column = |(col, name)| {
            let cells = rows
                .iter()
                .map(|row: &Vec<Value>| rusqlite::types::ValueRef::from(&row[col]));
            let array: ArrayRef = match name {
                "ward" => Arc::new(StringArray::from_iter(cells.map(|cell| cell.as_str().ok()))),
                _ => Arc::new(Float64Array::from_iter(
                    cells.map(|cell| cell.as_f64().ok()),
                )),
            };
            (name, array)
        };
        let batch = RecordBatch::try_from_iter(names.iter().copied().enumerate().map(column))?;
        let schema = batch.schema();
        Ok(Dataset::from_arrow(RecordBatchIterator::new(
            [Ok(batch)],
            schema,
        ))?)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE stays (id INTEGER PRIMARY KEY, age REAL, ward TEXT, days REAL);
         WITH RECURSIVE ids(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id < 399)
         INSERT INTO stays SELECT id, id / 4, iif(id % 2, 'west', 'east'), 3 + 2 * (id % 2) + id / 2 % 2 FROM ids",
    )?;
    let session = Session::builder()
        .embed("clinic", |worker| {
            worker.source(Clinic(Mutex::new(database)))
        })
        .build()?;

    let model = Model::new("days ~ ward", Family::Gaussian)?;
    let mut options = ReadOptions::frame();
    options.used_columns = model.columns();
    let table = model.fit(&session.federated_frame_with(&["clinic/adults"], None, &options)?)?;
    println!("{table}");
    assert_eq!(table.used, 328);
    assert!((table.coefficients[1].estimate - 2.0).abs() < 1e-9);
    Ok(())
}
