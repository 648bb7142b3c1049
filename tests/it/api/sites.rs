//! However many pieces a site holds, it counts as one site.

use fedmat::coordinator::Ties;
use fedmat::{Axis, ErrorKind, Level, Matrix, Over, Session, models};
use ndarray::{Array2, s};

use super::{assert_close, random};

/// Sites that each hold the next few parts of `records`, with so many rows in each part.
fn in_parts(records: &Array2<f64>, sites: &[&[usize]], level: Level) -> Matrix {
    let (mut builder, mut addresses, mut start) =
        (Session::builder().release(level), Vec::new(), 0);
    for (site, parts) in sites.iter().enumerate() {
        for (part, rows) in parts.iter().enumerate() {
            let cells = records.slice(s![start..start + rows, ..]).to_owned();
            builder = builder.dataset(format!("s{site}"), format!("p{part}"), cells);
            addresses.push(format!("s{site}/p{part}"));
            start += rows;
        }
    }
    builder.build().unwrap().federated(&addresses).unwrap()
}

/// The value of `result`, and the bytes that each site sent for it.
fn traffic(result: &Matrix) -> (Array2<f64>, Vec<u64>) {
    let received = || {
        result
            .session()
            .stats()
            .sites
            .into_iter()
            .map(|site| site.bytes_received)
    };
    let (before, value) = (received(), result.to_array().unwrap());
    (
        value,
        received()
            .zip(before)
            .map(|(after, before)| after - before)
            .collect(),
    )
}

#[track_caller]
fn assert_one_value_a_site(bytes: &[u64], cells: u64) {
    assert!(
        bytes
            .iter()
            .all(|bytes| (8 * cells..8 * cells + 64).contains(bytes)),
        "{bytes:?} for {cells} cells"
    );
}

#[test]
fn a_cox_fit_over_three_files_is_the_fit_over_one() {
    let mut records = random(240, 4, 1);
    for (index, mut record) in records.rows_mut().into_iter().enumerate() {
        // Later files have later times and greater covariates, so a stratum for each file would
        // change the fit.
        let file = (index / 80) as f64;
        record[0] += file;
        record[2] = (record[2] + 0.5 * record[0] + file).exp();
        record[3] = f64::from(record[3] > -1.0);
    }
    let fit = |sites: &[&[usize]]| {
        let data = in_parts(&records, sites, Level::Summaries);
        let [x, time, event] =
            [0..2, 2..3, 3..4].map(|cols| data.slice_axis(Axis::Cols, cols).unwrap());
        let table = models::cox_table(&x, &time, &event)
            .ties(Ties::Efron)
            .run()
            .unwrap();
        Array2::from(Vec::from_iter(
            table
                .coefficients
                .iter()
                .map(|row| [row.estimate, row.std_error]),
        ))
    };
    let whole = fit(&[&[240]]);
    assert_close(&fit(&[&[80, 80, 80]]), &whole, "three files");
    assert!((fit(&[&[80], &[80], &[80]])[[0, 0]] - whole[[0, 0]]).abs() > 0.01);
}

#[test]
fn twenty_parts_send_one_gram_matrix() {
    let records = random(400, 12, 2);
    let x = in_parts(&records, &[&[20; 20]], Level::Summaries);
    let (gram, bytes) = traffic(&x.t().matmul(&x).unwrap());
    assert_close(&gram, &records.t().dot(&records), "the Gram matrix");
    assert_one_value_a_site(&bytes, 12 * 12);
}

#[test]
fn parts_that_alternate_between_sites_send_one_sum_a_site() {
    let records = random(120, 30, 3);
    let x = in_parts(&records, &[&[30, 30], &[30, 30]], Level::Rows);
    let quarters = [0, 2, 1, 3].map(|quarter| {
        x.slice_axis(Axis::Rows, 30 * quarter..30 * quarter + 30)
            .unwrap()
    });
    let (sums, bytes) = traffic(
        &Matrix::bind(Axis::Rows, &quarters)
            .unwrap()
            .sum(Over::Rows)
            .unwrap(),
    );
    assert_close(
        &sums,
        &records
            .sum_axis(ndarray::Axis(0))
            .insert_axis(ndarray::Axis(0)),
        "the sums",
    );
    assert_one_value_a_site(&bytes, 30);
}

#[test]
fn a_gradient_over_picked_rows_is_one_gradient_a_site() {
    let (records, weights) = (random(3000, 40, 4), random(40, 1, 5));
    let x = in_parts(&records, &[&[1000], &[1200], &[800]], Level::Rows);
    let picks: Vec<usize> = (0..256).map(|pick| pick * 1237 % 3000).collect();
    let expected = records.select(ndarray::Axis(0), &picks);
    let numbers = Array2::from_shape_fn((256, 1), |(pick, _)| (picks[pick] + 1) as f64);
    let rows: Vec<Matrix> = picks
        .iter()
        .map(|&row| x.slice_axis(Axis::Rows, row..row + 1).unwrap())
        .collect();
    for batch in [
        x.take_rows(&x.session().matrix(numbers)),
        Matrix::bind(Axis::Rows, &rows),
    ] {
        let batch = batch.unwrap();
        let scores = batch.matmul(&x.session().matrix(weights.clone())).unwrap();
        let (gradient, bytes) = traffic(&batch.t().matmul(&scores).unwrap());
        assert_close(
            &gradient,
            &expected.t().dot(&expected.dot(&weights)),
            "the gradient",
        );
        assert_one_value_a_site(&bytes, 40);
    }
}

#[test]
fn thresholds_count_all_of_a_sites_records() {
    let records = random(12, 1, 6);
    let total = in_parts(&records, &[&[4, 4, 4]], Level::Summaries)
        .sum(Over::All)
        .unwrap();
    assert!((total.to_scalar().unwrap() - records.sum()).abs() < 1e-12);
}

#[test]
fn a_record_never_counts_twice() {
    let x = in_parts(&random(4, 1, 7), &[&[4]], Level::Summaries);
    let session = x.session();
    let first = x.slice_axis(Axis::Rows, 0..1).unwrap();
    let reopened: Vec<Matrix> = (0..5)
        .map(|_| session.federated(&["s0/p0"]).unwrap())
        .collect();
    let shifted: Vec<Matrix> = (0..5)
        .map(|shift| (&x + f64::from(shift)).unwrap())
        .collect();
    let copies = [
        Matrix::bind(Axis::Rows, &vec![x.clone(); 5]),
        Matrix::bind(Axis::Rows, &vec![first; 20]),
        Matrix::bind(Axis::Rows, &reopened),
        Matrix::bind(Axis::Rows, &shifted),
        session.federated(&["s0/p0"; 5]),
    ];
    for (index, copies) in copies.into_iter().enumerate() {
        let total = copies.and_then(|copies| copies.sum(Over::All)?.to_scalar());
        assert_eq!(
            total.map_err(|error| error.kind()),
            Err(ErrorKind::Refused),
            "case {index}"
        );
    }
}

#[test]
fn a_file_counts_once_however_its_path_is_spelt() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("few.csv"), "a\n1\n2\n3\n4\n5\n6\n").unwrap();
    // Where letter case matters, this second file stands in for the first under another spelling.
    std::fs::write(folder.path().join("FEW.csv"), "a\n1\n2\n3\n4\n5\n6\n").unwrap();
    let mut spellings = vec!["./few.csv", "FEW.csv"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("few.csv", folder.path().join("link.csv")).unwrap();
        spellings.push("link.csv");
    }
    let session = Session::builder()
        .folder("north", folder.path())
        .build()
        .unwrap();
    for spelling in spellings {
        let twice = session.federated(&["north/few.csv".to_owned(), format!("north/{spelling}")]);
        let total = twice.and_then(|twice| twice.sum(Over::All)?.to_scalar());
        assert!(total.is_err(), "{spelling} gave {total:?}");
    }
}
