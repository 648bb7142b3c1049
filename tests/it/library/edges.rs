//! Results at the edges: overflow, tails, whole numbers and many groups.

use fedmat::coordinator::Aggregate;
use fedmat::dml::{Loader, Script};
use fedmat::models::{Family, Model};
use fedmat::{Axis, Level, Over, Session};
use ndarray::{Array2, array};

use super::{Study, cells, noise, run, spread};
use crate::support::assert_mentions;

fn column(rows: usize, value: impl Fn(usize) -> f64) -> Array2<f64> {
    Array2::from_shape_fn((rows, 1), |(row, _)| value(row))
}

#[test]
fn a_variance_that_overflows_is_infinite() {
    let x = Session::builder()
        .build()
        .unwrap()
        .matrix(array![[1e200], [0.0], [3.0]]);
    assert_eq!(
        x.var(Over::All).unwrap().to_scalar().unwrap(),
        f64::INFINITY
    );
}

#[test]
fn a_formulas_logarithms_are_exact_at_powers_and_near_zero() {
    let records = Array2::from_shape_fn((40, 3), |(row, col)| {
        [
            [100.0, 1000.0][row % 2],
            [1e-17, 0.0][row % 2],
            (row % 2 * 5 + row / 2 % 2) as f64,
        ][col]
    });
    let data = spread(&records, &[40], Level::Rows).to_frame().unwrap();
    for (formula, slope) in [
        ("C3 ~ I(log10(C1) >= 3)", 5.0),
        ("C3 ~ I(log1p(C2) * 1e17)", -5.0),
    ] {
        let table = Model::new(formula, Family::Gaussian)
            .unwrap()
            .fit(&data)
            .unwrap();
        super::assert_close(&[table.coefficients[1].estimate], &[slope], 1e-12);
    }
}

#[test]
fn a_column_of_a_few_codes_is_summarised() {
    for codes in [[-1.0, 0.0, 999.0], [-999.0, 0.0, 1.0], [-1e-300, 0.0, 5.0]] {
        let x = spread(&column(15, |row| codes[row % 3]), &[15], Level::Summaries);
        let quartiles = x.column_summary().unwrap().remove(0).unwrap().quartiles;
        assert!(
            quartiles
                .iter()
                .zip(codes)
                .all(|(found, code)| (found - code).abs() < 1e-9),
            "{quartiles:?}"
        );
    }
}

#[test]
fn an_approximate_quantile_lies_among_the_records_or_is_marked() {
    let probabilities = [0.0, 0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0];
    for rows in [30, 90, 600] {
        let unit = noise(rows, 1).mapv(f64::abs);
        for records in [
            unit.mapv(|x| (21.0 + 59.0 * x.powi(3)).round()),
            unit.mapv(|x| (1.0 + 1e-3 - x).recip()),
        ] {
            let (least, greatest) = (
                records.fold(f64::MAX, |a, &b| a.min(b)),
                records.fold(0.0_f64, |a, &b| a.max(b)),
            );
            let x = spread(&records, &[rows / 3, rows - rows / 3], Level::Summaries);
            let found = cells(&x.approximate_quantiles(&probabilities).unwrap());
            assert!(
                found
                    .iter()
                    .all(|q| q.is_nan() || (least..=greatest).contains(q)),
                "{found:?}"
            );
            assert!(found[4..7].iter().all(|q| q.is_finite()), "{found:?}");
            assert!(
                rows < 600 || found[3..8].iter().all(|q| q.is_finite()),
                "{found:?}"
            );
        }
    }
}

#[test]
fn the_quartiles_of_a_score_are_whole_numbers() {
    let scores = noise(47, 6).mapv(|x| (x.abs() * 9.0).round());
    for summary in spread(&scores, &[20, 27], Level::Summaries)
        .column_summary()
        .unwrap()
    {
        let quartiles = summary.unwrap().quartiles;
        assert_eq!(quartiles, quartiles.map(f64::round));
    }
}

#[test]
fn binomial_weights_that_are_not_counts_get_a_warning() {
    let study = Study::new();
    let warnings = |weights| {
        Model::new("sick ~ a", Family::Binomial)
            .unwrap()
            .weights(weights)
            .fit(&study.data)
            .unwrap()
            .warnings
            .concat()
    };
    assert_mentions(warnings("cost"), &["not counts", "robust"]);
    assert_eq!(warnings("kind"), "");
}

#[test]
fn many_groups_need_no_dense_coding() {
    let (rows, count) = (60_000, 6000);
    let records = Array2::from_shape_fn((rows, 2), |(row, col)| {
        if col == 0 {
            (row % count + 1) as f64
        } else {
            -(row as f64)
        }
    });
    let site = |worker: fedmat::worker::WorkerBuilder| {
        let mut limits = fedmat::worker::Limits::default();
        limits.memory = Some("100MiB".parse().unwrap());
        worker.dataset("x", records).limits(limits)
    };
    let x = Session::builder()
        .release(Level::Rows)
        .embed("site", site)
        .build()
        .unwrap()
        .federated(&["site/x"])
        .unwrap();
    let [groups, values] = [0, 1].map(|col| x.slice_axis(Axis::Cols, col..col + 1).unwrap());
    let by_group =
        |value: fn(f64) -> f64| Vec::from_iter((0..count).map(|group| value(group as f64)));
    let aggregate = |statistic| cells(&values.aggregate(&groups, statistic, None, None).unwrap());
    assert_eq!(aggregate(Aggregate::Max), by_group(|group| -group));
    assert_eq!(
        aggregate(Aggregate::Min),
        by_group(|group| -group - 54_000.0)
    );
    assert_eq!(aggregate(Aggregate::Variance), by_group(|_| 330_000_000.0));
    let script = "H = table(seq(1, nrow(g)), g); out = t(H) %*% v + t(colSums(H))";
    let sums = run(
        x.session(),
        script,
        &[("g", groups.clone()), ("v", values.clone())],
    )
    .unwrap();
    assert_eq!(sums.out, by_group(|group| -10.0 * group - 270_000.0 + 10.0));
}

#[test]
fn a_permutation_of_the_records_counts_as_collecting_them() {
    let x = spread(&noise(40, 3), &[20, 20], Level::Rows);
    let shuffle = "out = table(seq(1, 40), sample(40, 40)) %*% X";
    assert_mentions(
        run(x.session(), shuffle, &[("X", x.clone())])
            .unwrap()
            .warnings,
        &["collects"],
    );
    let plan = |text: &str| {
        Script::parse(text)
            .unwrap()
            .on(x.session())
            .input("X", x.clone())
            .explain()
            .unwrap()
    };
    assert_mentions(plan(shuffle), &["only a run can tell at <script>:1"]);
    assert_eq!(
        plan(&shuffle.replace("))", "), 40, 40)"))
            .collecting()
            .count(),
        1
    );
    assert_eq!(
        run(
            x.session(),
            "out = t(seq(1, 40)) %*% X",
            &[("X", x.clone())]
        )
        .unwrap()
        .warnings,
        ""
    );
}

#[test]
fn a_refusal_tells_when_the_builtins_folder_hides_the_library() {
    let (folder, x) = (
        tempfile::tempdir().unwrap(),
        spread(&noise(40, 3), &[40], Level::Summaries),
    );
    std::fs::write(
        folder.path().join("kmeans.dml"),
        "m_kmeans = function(Matrix[Double] X) return (Double C) { C = max(X) }",
    )
    .unwrap();
    let script = Loader::default()
        .builtins(folder.path())
        .parse("s.dml", "print(kmeans(X))")
        .unwrap();
    assert_mentions(
        script
            .on(x.session())
            .input("X", x.clone())
            .run(&[])
            .unwrap_err(),
        &["--builtins", "`kmeans`"],
    );
}

#[test]
fn a_stray_semicolon_after_an_argument_is_passed_over() {
    let session = Session::builder().build().unwrap();
    assert_eq!(
        run(&session, "out = ifelse(FALSE, 1.5, n = ceil(2.5);)", &[])
            .unwrap()
            .out,
        [3.0]
    );
}
