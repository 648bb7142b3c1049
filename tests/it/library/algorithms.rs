//! The functions that SystemDS also has.

use fedmat::dml::Script;
use fedmat::{Level, Rect};
use ndarray::{Array1, Array2, Axis, concatenate};

use super::{REFERENCE, SITES, Study, assert_close, figures, noise, on_each_device, run, spread};
use crate::support::assert_mentions;

on_each_device!(
    least_squares,
    generalised_models,
    multinomial,
    support_vectors,
    clusters,
    preparation
);

fn known(name: &str) -> Vec<f64> {
    figures(&REFERENCE[name])
}

/// A reference table's estimates, with the intercept last.
fn estimates(name: &str) -> Vec<f64> {
    let mut estimates: Vec<f64> = figures(&REFERENCE[name]["rows"])
        .into_iter()
        .step_by(6)
        .collect();
    estimates.rotate_left(1);
    estimates
}

fn least_squares(study: &Study) {
    study.check(
        "out = lm(X, y, icpt=1, reg=0)",
        &estimates("gaussian identity"),
        1e-10,
    );
    for (solver, tolerance) in [("lmDS(", 1e-10), ("lmCG(tol=1e-12, ", 1e-8)] {
        study.check(
            &format!("out = {solver}X=X, y=y, reg=30)"),
            &known("ridge"),
            tolerance,
        );
        study.check(
            &format!("out = {solver}X=X, y=y, icpt=1, reg=30)"),
            &known("ridge with intercept"),
            tolerance,
        );
    }
    let predicted = "out = mean(y - lmPredict(X, lm(X, y, icpt=2, reg=30), icpt=2)) + 1";
    study.check(predicted, &[1.0], 1e-10);
}

#[test]
fn generalised_models_with_other_links_and_responses() {
    let study = Study::new();
    for (name, arguments) in [
        ("gaussian identity", "y"),
        ("gaussian log", "cost, link=1, lpow=0"),
        ("binomial logit", "2 * sick - 1, dfam=2, yneg=-1"),
        ("binomial probit", "cbind(sick, 1 - sick), dfam=2, link=3"),
        ("poisson log", "visits, vpow=1"),
        ("gamma inverse", "cost, vpow=2"),
    ] {
        study.check(
            &format!("out = glm(X, {arguments}, icpt=1)"),
            &estimates(name),
            1e-5,
        );
    }
    for (name, arguments) in [
        ("logistic through 0", "sick, dfam=2"),
        ("gamma through 0", "cost, vpow=2, link=1, lpow=0"),
    ] {
        study.check(
            &format!("out = glm(X[, 1:3], {arguments})"),
            &known(name),
            1e-5,
        );
    }
}

fn generalised_models(study: &Study) {
    let both = known("penalised logistic")
        .into_iter()
        .zip(known("standard logistic"))
        .flat_map(<[f64; 2]>::from);
    study.check(
        "out = glm(X, sick, dfam=2, icpt=2, reg=20, verbose=FALSE)",
        &Vec::from_iter(both),
        1e-7,
    );
    // With the canonical link and an intercept, the fitted means add up to the responses.
    let fitted = "M = glmPredict(X, glm(X, sick, dfam=2, icpt=1, verbose=FALSE), dfam=2)";
    study.check(
        &format!("{fitted}; out = colSums(M) / colSums(cbind(sick, 1 - sick))"),
        &[1.0, 1.0],
        1e-8,
    );
}

fn multinomial(study: &Study) {
    let fit = "B = multiLogReg(X, kind, reg=0, tol=1e-10)";
    study.check(&format!("{fit}; out = B"), &known("softmax"), 1e-6);
    study.check(
        &format!("{fit}; [M, P, out] = multiLogRegPredict(X, B, kind)"),
        &known("softmax accuracy"),
        1e-12,
    );
    study.check(
        "out = multiLogReg(X, sick, reg=20)",
        &known("penalised logistic"),
        1e-4,
    );
}

fn support_vectors(study: &Study) {
    let settings = "intercept=TRUE, reg=2, epsilon=1e-9";
    let fit = format!("W = l2svm(X[, 1:3], sick + 1, {settings})");
    study.check(&format!("{fit}; out = W"), &known("l2svm"), 1e-5);
    study.check(
        &format!("{fit}; [S, P] = l2svmPredict(X[, 1:3], W); out = sum(P)"),
        &known("l2svm positives"),
        0.0,
    );
    let fit = format!("W = msvm(X[, 1:3], kind, {settings})");
    study.check(&format!("{fit}; out = W"), &known("msvm"), 1e-5);
    let matched = format!("{fit}; [S, P] = msvmPredict(X[, 1:3], W); out = mean(P == kind)");
    study.check(&matched, &known("msvm accuracy"), 1e-12);
}

fn clusters(study: &Study) {
    let fit = "P = cbind(east, north); [C, Y] = kmeans(P, k=5, runs=3, seed=1)";
    study.check(
        &format!("{fit}; out = order(target=C, by=1)"),
        &known("centres"),
        1e-10,
    );
    study.check(
        &format!("{fit}; out = sum((P - (Y == t(seq(1, 5))) %*% C) ^ 2)"),
        &known("inertia"),
        1e-10,
    );
}

fn preparation(study: &Study) {
    study.check("[S, out] = scale(X)", &known("means"), 1e-12);
    study.check("[S, C, out] = scale(X + 1e6)", &known("deviations"), 1e-9);
    study.check(
        "[S, C, F] = scale(X); out = colSds(S) + colMeans(scaleApply(X, C, F))",
        &[1.0; 4],
        1e-12,
    );
    study.check("out = cor(X)", &known("correlations"), 1e-11);
    study.check("[R, out] = pca(X)", &known("components"), 1e-9);
    study.check(
        "[R, out] = pca(X, center=FALSE, scale=FALSE)",
        &known("uncentred components"),
        1e-8,
    );
    study.check(
        "R = pca(X); out = colVars(R)",
        &known("component variances"),
        1e-11,
    );
    study.check(
        "[R, V, C, F] = pca(X, K=4); out = colSums(pcaInverse(R, V, C, F) * X) / colSums(X ^ 2)",
        &[1.0; 4],
        1e-12,
    );
}

#[test]
fn glm_and_its_prediction_print_the_deviance() {
    let (study, mut printed) = (Study::new(), Vec::new());
    let script =
        Script::parse("M = glmPredict(X, glm(X, sick, dfam=2, icpt=1), sick, dfam=2)").unwrap();
    let run = script
        .on(&study.session)
        .input("X", study.columns(&["a", "b", "flag", "age"]));
    run.input("sick", study.columns(&["sick"]))
        .print_to(&mut printed)
        .run(&[])
        .unwrap();
    let deviance = &figures(&REFERENCE["binomial logit"]["figures"])[0].to_string()[..9];
    let lines = [
        format!("DEVIANCE_UNSCALED,{deviance}"),
        format!("DEVIANCE_G2,,FALSE,{deviance}"),
    ];
    assert_mentions(String::from_utf8(printed).unwrap(), &[&lines[0], &lines[1]]);
}

#[test]
fn predictions_stay_at_the_sites_unless_they_release_rows() {
    let ridge = "out = lmPredict(X, lm(X, y, icpt=2, reg=30))";
    let refusal = Study::new()
        .try_run(&format!("{ridge}; print(toString(out))"))
        .err()
        .unwrap();
    assert_mentions(refusal, &["rule 1"]);
    let study = Study::at(Level::Rows);
    assert_close(
        &study.run(ridge).out[..20],
        &known("ridge standardised"),
        1e-10,
    );
    let probabilities = study
        .run("M = multiLogRegPredict(X, multiLogReg(X, sick, reg=20, tol=1e-10)); out = M[, 1]");
    assert_close(&probabilities.out[..20], &known("probabilities"), 1e-7);
}

#[test]
fn at_rows_the_analyst_may_hold_the_labels_and_sites_may_hold_columns() {
    let study = Study::at(Level::Rows);
    let local = |names: &[&str]| {
        study
            .session
            .matrix(study.columns(names).to_dense().unwrap())
    };
    let by_columns = |names: &[&str], cut: usize| {
        let ranges = [
            Rect::new(0..500, 0..cut),
            Rect::new(0..500, cut..names.len()),
        ];
        local(names)
            .distribute(&[SITES[0].0, SITES[1].0], &ranges)
            .unwrap()
    };
    let features = ["a", "b", "flag", "age"];
    for (x, p) in [
        (study.columns(&features), study.columns(&["east", "north"])),
        (by_columns(&features, 1), by_columns(&["east", "north"], 1)),
        (local(&features), local(&["east", "north"])),
    ] {
        let inputs = [
            ("X", x),
            ("P", p),
            ("y", local(&["y"])),
            ("sick", local(&["sick"])),
            ("kind", local(&["kind"])),
        ];
        for (text, expected) in [
            (
                "out = lm(X, y, icpt=1, reg=30)",
                known("ridge with intercept"),
            ),
            (
                "out = lmCG(X, y, icpt=1, reg=30, tol=1e-12)",
                known("ridge with intercept"),
            ),
            (
                "out = glm(X, sick, dfam=2, icpt=1)",
                estimates("binomial logit"),
            ),
            (
                "out = glmTable(X, y)",
                figures(&REFERENCE["gaussian identity"]["rows"]),
            ),
            (
                "out = multiLogReg(X, kind, reg=0, tol=1e-10)",
                known("softmax"),
            ),
            (
                "out = msvm(X[, 1:3], kind, intercept=TRUE, reg=2, epsilon=1e-9)",
                known("msvm"),
            ),
            (
                "C = kmeans(P, k=5, runs=1, seed=1); out = order(target=C, by=1)",
                known("centres"),
            ),
            ("[R, out] = pca(X)", known("components")),
        ] {
            assert_close(
                &run(&study.session, text, &inputs).unwrap().out,
                &expected,
                1e-5,
            );
        }
    }
}

#[test]
fn least_squares_keeps_the_digits_that_normal_equations_lose() {
    // A polynomial with every coefficient 1, whose values are exact.
    let powers = Array2::from_shape_fn((21, 6), |(x, power)| (x as f64).powi(power as i32));
    let records = concatenate![
        Axis(1),
        powers,
        powers.sum_axis(Axis(1)).insert_axis(Axis(1))
    ];
    let data = spread(&records, &[10, 11], Level::Rows);
    for call in [
        "lmDS(D[, 1:6], D[, 7], reg=0)",
        "lmDS(D[, 2:6], D[, 7], icpt=1, reg=0)",
    ] {
        let found = run(
            data.session(),
            &format!("out = {call}"),
            &[("D", data.clone())],
        )
        .unwrap();
        assert_close(&found.out, &[1.0; 6], 1e-9);
    }
}

#[test]
#[cfg(feature = "gpu")]
fn the_coordinator_may_be_on_the_gpu_too() {
    super::on_gpu(
        fedmat::engine::DeviceChoice::Gpu,
        &[|study| {
            study.check(
                "out = lm(X, y, icpt=1, reg=0)",
                &estimates("gaussian identity"),
                1e-10,
            );
        }],
    );
}

#[test]
#[cfg(feature = "gpu")]
fn kmeans_and_column_summaries_pass_over_the_data_on_the_gpu() {
    fn runs_on_the_gpu(study: &Study) {
        let north = || {
            study
                .session
                .stats()
                .sites
                .into_iter()
                .find(|site| site.name == "north")
                .unwrap()
        };
        let x = [("X", study.columns(&["east", "north"]))];
        study.session.compute([&x[0].1]).unwrap();
        for script in [
            "[out, Y] = kmeans(X, k=5, runs=3, seed=1)",
            "[out, approximate] = columnSummary(X)",
        ] {
            let before = north();
            run(&study.session, script, &x).unwrap();
            let after = north();
            assert!(after.gpu_kernels > before.gpu_kernels, "{script}");
            assert_eq!(after.cpu_kernels, before.cpu_kernels, "{script}");
        }
    }
    super::on_gpu(fedmat::engine::DeviceChoice::Cpu, &[runs_on_the_gpu]);
}

#[test]
fn conjugate_gradients_on_wide_data_find_the_coefficients_that_made_it() {
    let (features, truth) = (noise(1000, 301), noise(301, 1));
    let records = concatenate![Axis(1), features, features.dot(&truth) + 7.0];
    let data = spread(&records, &[400, 600], Level::Rows);
    let found = run(
        data.session(),
        "out = lmCG(D[, 1:301], D[, 302], icpt=1, tol=1e-12)",
        &[("D", data.clone())],
    );
    assert_close(
        &found.unwrap().out,
        &Vec::from_iter(truth.into_iter().chain([7.0])),
        1e-5,
    );
}

#[test]
fn a_glm_on_much_wide_data_reaches_the_estimates_of_plain_scoring() {
    let mut records = noise(25_000, 42);
    for mut row in records.rows_mut() {
        row[40] = f64::from(2.0 * row[0] - row[1] + 3.0 * row[41] > 0.5);
    }
    let data = spread(&records, &[5_000, 20_000], Level::Summaries);
    let fit = |text: &str| {
        run(data.session(), text, &[("D", data.clone())])
            .unwrap()
            .out
    };
    let exact = fit(
        "T = glmTable(D[, 1:40], D[, 41], family='binomial'); out = rbind(T[2:41, 1], T[1, 1])",
    );
    assert_close(
        &fit("out = glm(D[, 1:40], D[, 41], dfam=2, icpt=1, verbose=FALSE)"),
        &exact,
        1e-4,
    );
}

#[test]
fn a_split_at_summaries_can_be_fitted_and_tested_on() {
    let study = Study::new();
    let parts = "[A, B, u, v] = split(X, X[, 1], f=0.8, cont=FALSE, seed=4)";
    study.check(
        &format!("{parts}; out = as.matrix(list(nrow(A), nrow(B), nrow(u), nrow(v)))"),
        &[400.0, 100.0, 400.0, 100.0],
        0.0,
    );
    // The sites' new keys draw the parts, so a small one could hold too few of the 0-or-1 column's
    // ones to be released. With the first column added to it, no value is common.
    let total = "(colSums(A) + colSums(B + v) - sum(v)) / 500";
    study.check(&format!("{parts}; out = {total}"), &known("means"), 1e-12);
    // The labels are the first feature, so they show whether each stayed with its record.
    study.check(
        &format!("{parts}; out = sum(B[, 1] * v) / sum(v ^ 2) + as.scalar(lm(A[, 1], u, reg=0))"),
        &[2.0],
        1e-12,
    );
    let total = |seed: u8| study.run(&format!("A = split(X, y, seed={seed}); out = sum(A)"));
    assert_eq!(total(1).out, total(1).out);
    assert_ne!(total(1).out, total(2).out);
    assert_mentions(total(1).warnings, &["at random"]);
}

#[test]
fn a_split_at_rows_is_contiguous_by_default() {
    let data = spread(
        &Array1::range(0.0, 10.0, 1.0).insert_axis(Axis(1)),
        &[4, 6],
        Level::Rows,
    );
    let answer = run(
        data.session(),
        "[A, out] = split(D, D)",
        &[("D", data.clone())],
    )
    .unwrap();
    assert_eq!(
        (answer.out, answer.warnings),
        (vec![7.0, 8.0, 9.0], String::new())
    );
}

#[test]
fn kmeans_finds_many_clusters_of_uneven_size_without_sampling() {
    let (k, cols) = (12, 8);
    let centres = noise(k, cols) * 30.0 + 1e7;
    let cluster = |row: usize| {
        if row.is_multiple_of(2) {
            0
        } else {
            row / 2 % k
        }
    };
    let mut records = noise(1200, cols);
    records
        .rows_mut()
        .into_iter()
        .enumerate()
        .for_each(|(row, mut cells)| cells += &centres.row(cluster(row)));
    let data = spread(&records, &[300, 900], Level::Summaries);
    for seed in 1..=3 {
        let text =
            format!("C = kmeans(D, k={k}, runs=2, seed={seed}); out = order(target=C - 1e7, by=2)");
        let found = run(data.session(), &text, &[("D", data.clone())])
            .unwrap()
            .out;
        let is_found = |centre: ndarray::ArrayView1<f64>| {
            found.chunks(cols).any(|near| {
                near.iter()
                    .zip(centre)
                    .all(|(a, b)| (a + 1e7 - b).abs() < 0.5)
            })
        };
        assert!(centres.rows().into_iter().all(is_found), "seed {seed}");
    }
}
