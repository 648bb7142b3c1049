//! What the library says of data that a model cannot be trusted on.

use fedmat::Level;
use fedmat::models::{Family, Model};
use ndarray::{Axis, concatenate};

use super::{REFERENCE, Study, assert_close, figures, noise, run, spread};
use crate::support::assert_mentions;

#[test]
fn constant_and_collinear_columns_are_named() {
    let study = Study::new();
    let columns = "Z = cbind(a, 0 * a + 0.1, b, a / 3 - b + 1e3, flag, age)";
    for call in [
        "lm(Z, y, icpt=1)",
        "lmDS(Z, y, icpt=1, reg=0)",
        "glm(Z, sick, dfam=2, icpt=1)",
        "lmCG(Z, y, icpt=1)",
        "multiLogReg(Z, kind)",
        "coxTable(Z, days, died, verbose=FALSE); out = out[1, ]",
    ] {
        let answer = study.run(&format!("{columns}; out = {call}"));
        let [second, fourth] = if call.starts_with("cox") {
            ["`X2`", "`X4`"]
        } else {
            ["column 2", "column 4"]
        };
        assert_mentions(
            &answer.warnings,
            &[
                &format!("{second} is constant"),
                &format!("{fourth} is collinear"),
            ],
        );
        assert!(answer.out.iter().all(|cell| cell.is_finite()), "{call}");
    }
    for call in ["cor(Z)", "colSums(scale(Z))", "colSums(pca(Z))"] {
        assert_mentions(
            study.run(&format!("{columns}; out = {call}")).warnings,
            &["column 2 is constant"],
        );
    }
}

#[test]
fn a_collinear_term_is_left_out_as_in_r() {
    let model = Model::new("sick ~ a + b + I(a - b) + flag + age", Family::Binomial).unwrap();
    let mut table = model.fit(&Study::new().data).unwrap();
    assert_mentions(&table.warnings[0], &["`I(a - b)` is collinear"]);
    assert!(table.coefficients.remove(3).estimate.is_nan());
    let found: Vec<f64> = table.coefficients.iter().map(|row| row.std_error).collect();
    let expected: Vec<f64> = figures(&REFERENCE["binomial logit"]["rows"])
        .into_iter()
        .skip(1)
        .step_by(6)
        .collect();
    assert_close(&found, &expected, 1e-7);
}

#[test]
fn missing_values_are_named() {
    let study = Study::new();
    for call in [
        "lm(Z, y)",
        "lmCG(Z, y)",
        "glm(Z, y)",
        "l2svm(Z, sick)",
        "kmeans(Z, k=2)",
        "pca(Z)",
    ] {
        let error = study
            .try_run(&format!("Z = cbind(a, bmi); out = {call}"))
            .err()
            .unwrap();
        assert_mentions(error, &["missing or infinite values in column 2"]);
    }
    for call in [
        "lm(X, bmi)",
        "glm(X, bmi, dfam=2)",
        "multiLogReg(X, sick + 0 * bmi)",
    ] {
        assert_mentions(
            study.try_run(&format!("out = {call}")).err().unwrap(),
            &["missing or infinite values"],
        );
    }
    for call in [
        "multiLogReg(Z, kind)",
        "msvm(Z, kind)",
        "cor(Z)",
        "colSums(scale(Z))",
    ] {
        assert_mentions(
            study
                .run(&format!("Z = cbind(a, bmi); out = {call}"))
                .warnings,
            &["column 2", "missing"],
        );
    }
}

#[test]
fn separation_is_named() {
    let study = Study::new();
    for (formula, family, culprit) in [
        ("I(a > 0) ~ a + age", Family::Binomial, "`a`"),
        ("I(sick * flag) ~ a + flag", Family::Binomial, "`flag`"),
        ("I(visits * flag) ~ a + flag", Family::Poisson, "`flag`"),
        ("Surv(days, died * flag) ~ a + flag", Family::Cox, "`flag`"),
    ] {
        let table = Model::new(formula, family)
            .unwrap()
            .fit(&study.data)
            .unwrap();
        assert!(!table.converged);
        assert_mentions(
            table.warnings.join("\n"),
            &[&format!("separation by {culprit}:")],
        );
    }
    for call in [
        "glm(Z, sick * flag, dfam=2, icpt=1)",
        "multiLogReg(Z, sick * flag, reg=0)",
        "multiLogReg(Z, a > 0, reg=0)",
    ] {
        let warnings = study
            .run(&format!("Z = cbind(a, flag); out = {call}"))
            .warnings;
        assert_mentions(format!("{call}: {warnings}"), &["separation by column"]);
    }
}

#[test]
fn running_out_of_iterations_is_reported() {
    let study = Study::new();
    for call in [
        "lmCG(X, y, maxi=2)",
        "glm(X, sick, dfam=2, moi=2)",
        "multiLogReg(X, kind, maxi=1)",
        "l2svm(X, a > 0.3, maxIterations=1)",
        "kmeans(X, k=3, runs=1, max_iter=1)",
        "coxTable(X, days, died, maxi=2)",
    ] {
        assert_mentions(
            study.run(&format!("out = {call}")).warnings,
            &["did not converge"],
        );
    }
}

#[test]
fn a_rare_outcome_is_refused_by_name() {
    let error = Model::new("I(a > 2.2) ~ b", Family::Binomial)
        .unwrap()
        .fit(&Study::new().data)
        .unwrap_err();
    assert_mentions(
        error,
        &[
            "site `north`: `I(a > 2.2)` has a rare outcome",
            "site `west`",
            "--partial",
        ],
    );
}

#[test]
fn one_incomplete_record_is_no_small_group() {
    let mut records = noise(80, 3);
    records[[50, 2]] = f64::NAN;
    let fit = |level| {
        Model::new("C1 ~ C2 + C3", Family::Gaussian)?
            .fit(&spread(&records, &[40, 40], level).to_frame()?)
    };
    let [guarded, open] = [Level::Summaries, Level::Rows].map(|level| fit(level).unwrap());
    assert_eq!((guarded.used, guarded.dropped), (79, 1));
    assert_eq!(guarded.coefficients, open.coefficients);
}

#[test]
fn a_link_that_no_coefficients_suit_is_not_taken_for_separation() {
    let model = Model::new("visits ~ 0 + a", Family::Poisson)
        .unwrap()
        .link("identity");
    assert_mentions(
        model.fit(&Study::new().data).unwrap_err(),
        &["add an intercept"],
    );
}

#[test]
fn values_that_cannot_be_squared_give_no_figures() {
    let study = Study::new();
    for factor in ["1e200", "1e-200"] {
        for call in [
            "lm(Z, y)",
            "lm(X, Z[, 2])",
            "glmTable(X, Z[, 2])",
            "kmeans(Z)",
            "cor(Z)",
        ] {
            let error = study
                .try_run(&format!("Z = cbind(a, {factor} * b); out = {call}"))
                .err()
                .unwrap();
            assert_mentions(error, &["too large or too small"]);
        }
        assert!(
            study.run(&format!("out = columnSummary({factor} * b)")).out[3..]
                .iter()
                .all(|cell| cell.is_nan())
        );
    }
}

#[test]
fn a_perfect_fit_and_undefined_terms_are_reported() {
    let study = Study::new();
    for (formula, expected) in [
        ("I(2 * a + 1) ~ a + b", "perfect"),
        ("y ~ sqrt(a)", "undefined term"),
    ] {
        let table = Model::new(formula, Family::Gaussian)
            .unwrap()
            .fit(&study.data)
            .unwrap();
        assert_mentions(table.warnings.concat(), &[expected]);
    }
}

#[test]
fn an_svm_with_few_support_vectors_is_fitted_without_giving_them_away() {
    let mut features = noise(120, 2);
    let labels = features.column(0).mapv(f64::signum).insert_axis(Axis(1));
    features
        .column_mut(0)
        .mapv_inplace(|x| 10.0 * x + x.signum());
    let records = concatenate![Axis(1), features, labels];
    let text = "W = l2svm(D[, 1:2], D[, 3]); [S, P] = l2svmPredict(D[, 1:2], W); out = mean(P == (D[, 3] > 0))";
    for level in [Level::Summaries, Level::Rows] {
        let data = spread(&records, &[40, 80], level);
        let answer = run(data.session(), text, &[("D", data.clone())]).unwrap();
        assert_eq!(answer.out, [1.0]);
        assert_eq!(
            answer.warnings.contains("not the exact optimum"),
            level == Level::Summaries,
            "{}",
            answer.warnings
        );
    }
}

#[test]
fn an_absent_class_is_never_predicted() {
    let answer = Study::new()
        .run("W = msvm(X, 2 * sick + 1); [S, P] = msvmPredict(-X, W); out = sum(P == 2)");
    assert_eq!(answer.out, [0.0]);
}

#[test]
fn every_function_can_be_planned() {
    let study = Study::new();
    let calls = "lm(X, y); lmCG(X, y); glm(X, y, dfam=2); multiLogReg(X, y); l2svm(X, y); msvm(X, y); kmeans(X); pca(X); \
                 cor(X); split(X, y); glmTable(X, y); coxTable(X, y, y); columnSummary(X)";
    for call in calls.split("; ") {
        let script = fedmat::dml::Script::parse(format!("out = {call}; print(sum(out))")).unwrap();
        let run = script
            .on(&study.session)
            .input("X", study.columns(&["a", "b"]))
            .input("y", study.columns(&["sick"]));
        let before = study.session.stats().round_trips;
        assert_mentions(run.explain().unwrap(), &["north"]);
        assert_eq!(study.session.stats().round_trips, before);
    }
}
