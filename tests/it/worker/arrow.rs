//! Arrow tables, and sources that load them on demand.

use std::sync::Arc;

use fedmat::arrow::types::{Float64Type, Int8Type};
use fedmat::arrow::{self, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader};
use fedmat::io::{ReadOptions, from_arrow};
use fedmat::matrix::{Column, Pool};
use fedmat::net::Identity;
use fedmat::worker::{AsyncDataSource, Dataset, Grant, SourceError};

use super::client::{Client, SUM, host};
use crate::support::assert_mentions;

fn reader(batches: Vec<RecordBatch>) -> impl RecordBatchReader {
    let schema = batches[0].schema();
    RecordBatchIterator::new(batches.into_iter().map(Ok), schema)
}

fn batch(array: impl arrow::Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([(" x ", Arc::new(array) as ArrayRef)]).unwrap()
}

/// The kind and the cells of each column, from all rows but the first, and then that one.
fn shown(batch: RecordBatch) -> String {
    let pieces = vec![batch.slice(1, batch.num_rows() - 1), batch.slice(0, 1)];
    let table = from_arrow(reader(pieces), &Pool::default()).unwrap();
    let show = |column: &Column| {
        let cells = (0..column.rows()).map(|row| column.label(row).unwrap_or("NA".into()));
        format!("{}: {}; ", column.kind(), Vec::from_iter(cells).join(" | "))
    };
    table
        .block
        .to_columns(&Pool::default())
        .unwrap()
        .columns()
        .iter()
        .map(show)
        .collect()
}

#[test]
fn each_type_holds_what_a_file_would() {
    let lists = [Some([Some(1.0), Some(2.0)]), None, Some([Some(3.0), None])];
    let cases = [
        (
            batch(arrow::Int8Array::from(vec![Some(-1), None, Some(3)])),
            "numbers: NA | 3 | -1; ",
        ),
        (
            batch(arrow::UInt64Array::from(vec![(1 << 53) + 1, 7])),
            "text: 7 | 9007199254740993; ",
        ),
        (
            batch(arrow::Float32Array::from(vec![0.5, f32::NAN])),
            "numbers: NA | 0.5; ",
        ),
        (
            batch(
                arrow::Decimal128Array::from(vec![1234, -7])
                    .with_precision_and_scale(9, 2)
                    .unwrap(),
            ),
            "numbers: -0.07 | 12.34; ",
        ),
        (
            batch(arrow::DurationMillisecondArray::from(vec![1500, 0])),
            "numbers: 0 | 1.5; ",
        ),
        (
            batch(arrow::BooleanArray::from(vec![true, false])),
            "numbers: 0 | 1; ",
        ),
        (
            batch(arrow::StringViewArray::from(vec![" e\u{301} ", ""])),
            "text: NA | \u{e9}; ",
        ),
        (
            batch(arrow::Date32Array::from(vec![19_782, 0])),
            "dates: 1970-01-01 | 2024-02-29; ",
        ),
        (
            batch(arrow::TimestampSecondArray::from(vec![3600, 86_400])),
            "dates: 1970-01-02 | 1970-01-01 01:00:00; ",
        ),
        (
            batch(arrow::DictionaryArray::<Int8Type>::from_iter([
                Some("b"),
                None,
                Some("a"),
            ])),
            "text: NA | a | b; ",
        ),
        (batch(arrow::NullArray::new(2)), "empty: NA | NA; "),
        (
            batch(arrow::FixedSizeListArray::from_iter_primitive::<
                Float64Type,
                _,
                _,
            >(lists, 2)),
            "numbers: NA | 3 | 1; numbers: NA | NA | 2; ",
        ),
    ];
    for (batch, expected) in cases {
        assert_eq!(shown(batch), expected);
    }
    let bytes = batch(arrow::BinaryArray::from_vec(vec![b"x"]));
    assert_mentions(
        Dataset::from_arrow(reader(vec![bytes])).unwrap_err(),
        &["\"x\"", "Binary"],
    );
}

#[test]
fn a_single_batch_of_float64_is_not_copied() {
    let (numbers, pool) = (
        arrow::Float64Array::from(vec![1.0; 1000]),
        Pool::with_limit(0),
    );
    let lists = arrow::FixedSizeListArray::from_iter_primitive::<Float64Type, _, _>(
        [Some([Some(1.0); 4]); 50],
        4,
    );
    let table = from_arrow(reader(vec![batch(lists)]), &pool).unwrap();
    assert_eq!(table.block.as_dense().unwrap().to_vec(), [1.0; 200]);
    let table = from_arrow(reader(vec![batch(numbers.clone())]), &pool).unwrap();
    let frame = table.block.to_columns(&pool).unwrap();
    let cells = frame.columns()[0].to_numbers(&pool).unwrap();
    assert_eq!(
        cells.view().as_slice().unwrap().as_ptr(),
        numbers.values().as_ptr()
    );
}

#[test]
fn an_async_source_hears_which_columns_are_wanted_unless_some_are_hidden() {
    struct Store;
    impl AsyncDataSource for Store {
        fn names(&self) -> Vec<String> {
            vec!["t".to_owned()]
        }

        async fn load(&self, _: &str, wanted: Option<&[String]>) -> Result<Dataset, SourceError> {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            let names = wanted.map_or(vec!["a", "b", "c"], |names| {
                names.iter().map(String::as_str).collect()
            });
            Ok(Dataset::from(ndarray::Array2::ones((20, names.len()))).with_names(names))
        }
    }
    let [trusted, other] = [(); 2].map(|()| Identity::generate());
    let hiding = Grant::new(other.id(), "t")
        .level(fedmat::Level::Summaries)
        .hide("c");
    let worker = host()
        .async_source(Store)
        .allow(trusted.id())
        .grant(hiding)
        .start()
        .unwrap();
    let total = |analyst, wanted: Option<&str>| {
        let (client, mut options) = (Client::of(analyst, &worker), ReadOptions::default());
        options.used_columns = wanted.map(|name| vec![name.to_owned()]);
        client
            .fetch(client.open_with("t", options).unwrap().0, &[SUM])
            .unwrap()[0]
    };
    assert_eq!(
        [
            total(&trusted, None),
            total(&trusted, Some("b")),
            total(&trusted, Some("C2")),
            total(&other, Some("b"))
        ],
        [60.0, 20.0, 60.0, 40.0]
    );
}
