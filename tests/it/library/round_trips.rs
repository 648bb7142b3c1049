//! An iteration costs one round trip, and a whole fit only a few more.

use fedmat::dml::Script;
use fedmat::{Level, Matrix};

use super::{Study, noise, spread};

/// Asserts that `call` iterates at least `least` times, with one round trip from each iteration to
/// the next, and at most `overhead` others.
#[track_caller]
fn assert_one_each_on(inputs: &[(&str, Matrix)], call: &str, least: usize, overhead: u64) {
    let session = inputs[0].1.session();
    let trips = || session.stats().round_trips;
    let (script, mut marks, before) = (
        Script::parse(format!("out = {call}")).unwrap(),
        Vec::new(),
        trips(),
    );
    let run = inputs.iter().fold(script.on(session), |run, (name, x)| {
        run.input(*name, x.clone())
    });
    run.on_progress(|line| marks.extend((!line.is_empty()).then(trips)))
        .run(&["out"])
        .unwrap();
    assert!(
        marks.len() >= least && marks.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "{call}: {marks:?}"
    );
    let others = trips() - before - marks.len() as u64;
    assert!(others <= overhead, "{call}: {others} other round trips");
}

#[track_caller]
fn assert_one_each(call: &str, least: usize, overhead: u64) {
    assert_one_each_on(&Study::new().inputs(), call, least, overhead);
}

#[test]
fn conjugate_gradients_on_wide_data() {
    let data = spread(&noise(2000, 302), &[950, 1050], Level::Summaries);
    assert_one_each_on(
        &[("D", data)],
        "lmCG(D[, 1:301], D[, 302], icpt=1, maxi=6)",
        6,
        2,
    );
}

#[test]
fn conjugate_gradients_on_narrow_data_iterate_without_the_sites() {
    let study = Study::new();
    let before = study.session.stats().round_trips;
    study.run("out = lmCG(X, y, icpt=1, tol=1e-12)");
    assert_eq!(study.session.stats().round_trips - before, 3);
}

#[test]
fn newtons_method() {
    assert_one_each("glm(X, sick, dfam=2, icpt=1, verbose=FALSE)", 3, 2);
    assert_one_each(
        "glm(X, cost, vpow=2, link=1, lpow=0, icpt=1, verbose=FALSE)",
        3,
        2,
    );
    assert_one_each("glmTable(X, sick, family='binomial')", 3, 4);
    assert_one_each("coxTable(X, days, died)", 3, 2);
}

#[test]
fn quasi_newton_methods() {
    assert_one_each("multiLogReg(X, kind)", 4, 4);
    assert_one_each("msvm(X[, 1:3], kind, intercept=TRUE)", 2, 4);
}

#[test]
fn k_means_with_all_its_runs() {
    assert_one_each("kmeans(X, k=3, runs=4, seed=1)", 4, 7);
}

#[test]
fn a_summary_takes_no_more_round_trips_for_many_columns() {
    for level in [Level::Summaries, Level::Rows] {
        let data = spread(&noise(200, 20), &[80, 120], level);
        let before = data.session().stats().round_trips;
        data.column_summary().unwrap();
        assert!(data.session().stats().round_trips - before <= 13);
    }
}
