//! Each typed function, with every setting changed, gives what the same call in DML gives.

use fedmat::coordinator::Ties;
use fedmat::models::{self, Family, Intercept, ModelTable};
use fedmat::{Level, Matrix};

use super::{Study, assert_close, cells};
use crate::support::assert_mentions;

#[track_caller]
fn assert_same(study: &Study, typed: &Matrix, script: &str) {
    assert_close(&cells(typed), &study.run(script).out, 1e-12);
}

#[test]
fn regressions() -> Result<(), fedmat::dml::Error> {
    let study = &Study::at(Level::Rows);
    let (x, y, sick) = (
        &study.columns(&["a", "b", "flag", "age"]),
        &study.columns(&["y"]),
        &study.columns(&["sick"]),
    );
    let b = models::lm(x, y)
        .intercept(Intercept::Fitted)
        .regularization(3.0)
        .tolerance(0.1)
        .max_iterations(2)
        .run()?;
    assert_same(study, &b, "out = lm(X, y, icpt=1, reg=3, tol=0.1, maxi=2)");
    assert_same(
        study,
        &models::lm_predict(x, &b).run()?,
        "out = lmPredict(X, lm(X, y, icpt=1, reg=3), icpt=1)",
    );
    let b = models::lm_ds(x, y)
        .intercept(Intercept::Standardized)
        .regularization(3.0)
        .run()?;
    assert_same(study, &b, "out = lmDS(X, y, icpt=2, reg=3)");
    let fit = models::lm_cg(x, y)
        .intercept(Intercept::None)
        .regularization(3.0);
    assert_same(
        study,
        &fit.tolerance(0.1).max_iterations(2).run()?,
        "out = lmCG(X, y, reg=3, tol=0.1, maxi=2)",
    );

    let fit = models::glm(x, &((sick * -1.0)? + 2.0)?);
    let fit = fit
        .family(2)
        .link(3)
        .negative_label(2.0)
        .intercept(Intercept::Fitted);
    let b = fit
        .regularization(2.0)
        .tolerance(1e-3)
        .max_iterations(9)
        .run()?;
    let script = "B = glm(X, 2 - sick, dfam=2, link=3, yneg=2, icpt=1, reg=2, tol=1e-3, moi=9)";
    assert_same(study, &b, &format!("{script}; out = B"));
    let means = models::glm_predict(x, &b).family(2).link(3).run()?;
    assert_same(
        study,
        &means,
        &format!("{script}; out = glmPredict(X, B, dfam=2, link=3)"),
    );
    let b = models::glm(x, &study.columns(&["cost"]))
        .variance_power(2.0)
        .link(1)
        .link_power(0.0)
        .run()?;
    let means = models::glm_predict(x, &b)
        .variance_power(2.0)
        .link(1)
        .link_power(0.0)
        .run()?;
    let family = "vpow=2, link=1, lpow=0";
    assert_same(
        study,
        &means,
        &format!("out = glmPredict(X, glm(X, cost, {family}), {family})"),
    );
    Ok(())
}

#[test]
fn tables() -> Result<(), fedmat::dml::Error> {
    let study = &Study::new();
    let [a, cost, visits, sick] =
        &["a", "cost", "visits", "sick"].map(|name| study.columns(&[name]));
    let names = ["dose".to_owned()];
    let lower = |table: ModelTable| [table.coefficient("dose").unwrap().lower];
    let fit = models::glm_table(a, visits)
        .family(Family::Poisson)
        .link("log")
        .intercept(false)
        .weights(cost);
    let table = fit
        .offset(sick)
        .names(&names)
        .level(0.8)
        .max_iterations(50)
        .run()?;
    let settings = r#"family="poisson", intercept=FALSE, weights=cost, offset=sick, level=0.8"#;
    assert_close(
        &lower(table),
        &study
            .run(&format!(
                "T = glmTable(a, visits, {settings}); out = T[1, 5]"
            ))
            .out,
        1e-12,
    );
    let table = models::cox_table(a, visits, sick)
        .ties(Ties::Breslow)
        .names(&names)
        .level(0.8)
        .max_iterations(9)
        .run()?;
    let script = r#"T = coxTable(a, visits, sick, ties="breslow", level=0.8); out = T[1, 5]"#;
    assert_close(&lower(table), &study.run(script).out, 1e-12);
    Ok(())
}

#[test]
fn classifiers() -> Result<(), fedmat::dml::Error> {
    let study = &Study::at(Level::Rows);
    let (x, sick, kind) = (
        &study.columns(&["a"]),
        &study.columns(&["sick"]),
        &study.columns(&["kind"]),
    );
    let fit = models::multi_log_reg(x, kind)
        .intercept(Intercept::Fitted)
        .regularization(3.0);
    let b = fit.tolerance(1e-3).max_iterations(40).run()?;
    let script =
        "[P, L] = multiLogRegPredict(a, multiLogReg(a, kind, icpt=1, reg=3, tol=1e-3, maxi=40))";
    let predicted = models::multi_log_reg_predict(x, &b).run()?;
    assert_same(study, &predicted.scores, &format!("{script}; out = P"));
    assert_same(study, &predicted.labels, &format!("{script}; out = L"));

    let settings = "intercept=TRUE, reg=3, epsilon=0.01, maxIterations=40";
    let w = models::l2svm(x, sick)
        .intercept(true)
        .regularization(3.0)
        .tolerance(0.01)
        .max_iterations(40)
        .run()?;
    let scores = models::l2svm_predict(x, &w).run()?.scores;
    assert_same(
        study,
        &scores,
        &format!("out = l2svmPredict(a, l2svm(a, sick, {settings}))"),
    );
    let w = models::msvm(x, kind)
        .intercept(true)
        .regularization(3.0)
        .tolerance(0.01)
        .max_iterations(40)
        .run()?;
    let scores = models::msvm_predict(x, &w).run()?.scores;
    assert_same(
        study,
        &scores,
        &format!("out = msvmPredict(a, msvm(a, kind, {settings}))"),
    );
    Ok(())
}

#[test]
fn clusters_and_preparation() -> Result<(), fedmat::dml::Error> {
    let study = &Study::at(Level::Rows);
    let (x, y) = (
        &study.columns(&["a", "b", "flag", "age"]),
        &study.columns(&["y"]),
    );
    let clusters = models::kmeans(x)
        .k(3)
        .runs(2)
        .tolerance(1e-3)
        .max_iterations(50)
        .seed(4)
        .run()?;
    assert_same(
        study,
        &clusters.centres,
        "out = kmeans(X, k=3, runs=2, eps=1e-3, max_iter=50, seed=4)",
    );
    assert_eq!(
        cells(&models::kmeans_predict(x, &clusters.centres).run()?),
        cells(&clusters.labels)
    );

    let pca = models::pca(x).k(4).center(true).scale(true).run()?;
    assert_same(study, &pca.components, "[S, out] = pca(X, K=4)");
    let scores = models::pca_transform(x, &pca.components)
        .centering(&pca.centering)
        .scale_factor(&pca.scale_factor);
    assert_close(&cells(&scores.run()?), &cells(&pca.scores), 1e-9);
    let back = models::pca_inverse(&pca.scores, &pca.components).centering(&pca.centering);
    assert_close(
        &cells(&back.scale_factor(&pca.scale_factor).run()?),
        &cells(x),
        1e-9,
    );

    let scaled = models::scale(x).center(false).scale(true).run()?;
    assert_same(study, &scaled.scaled, "out = scale(X, center=FALSE)");
    let applied = models::scale_apply(x, &scaled.centering, &scaled.scale_factor).run()?;
    assert_close(&cells(&applied), &cells(&scaled.scaled), 1e-12);
    assert_same(study, &models::cor(x).run()?, "out = cor(X)");

    let parts = models::split(x, y)
        .fraction(0.5)
        .contiguous(true)
        .seed(1)
        .run()?;
    for (part, name) in [
        (parts.x_train, "A"),
        (parts.x_test, "B"),
        (parts.y_train, "C"),
        (parts.y_test, "D"),
    ] {
        assert_same(
            study,
            &part,
            &format!("[A, B, C, D] = split(X, y, f=0.5); out = {name}"),
        );
    }
    Ok(())
}

#[test]
fn warnings_and_errors_reach_the_caller() {
    let study = Study::new();
    let (x, sick, mut warnings) = (
        study.columns(&["a", "b"]),
        study.columns(&["sick"]),
        String::new(),
    );
    models::glm(&x, &sick)
        .family(2)
        .max_iterations(1)
        .on_warning(|warning| warnings += warning)
        .run()
        .unwrap();
    assert_mentions(warnings, &["converge"]);
    assert_mentions(models::kmeans(&x).k(0).run().unwrap_err(), &["k"]);
}
