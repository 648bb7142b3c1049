//! An iteration costs one round trip, and a whole fit only a few more.

use fedmat::dml::Script;

use super::Study;

/// Asserts that `call` iterates at least `least` times, with one round trip from each iteration to the next, and at
/// most `overhead` others.
#[track_caller]
fn assert_one_each(call: &str, least: usize, overhead: u64) {
    let study = Study::new();
    let trips = || study.session.stats().round_trips;
    let (script, mut marks) = (Script::parse(format!("out = {call}")).unwrap(), Vec::new());
    let mut run = script.on(&study.session).input("X", study.columns(&["a", "b", "flag", "age"]));
    for name in ["y", "sick", "cost", "kind", "days", "died"] {
        run = run.input(name, study.columns(&[name]));
    }
    let before = trips();
    run.on_progress(|line| marks.extend((!line.is_empty()).then(trips))).run(&["out"]).unwrap();
    assert!(marks.len() >= least && marks.windows(2).all(|pair| pair[1] == pair[0] + 1), "{call}: {marks:?}");
    let others = trips() - before - marks.len() as u64;
    assert!(others <= overhead, "{call}: {others} other round trips");
}

#[test]
fn conjugate_gradients() {
    assert_one_each("lmCG(X, y, icpt=1, tol=1e-12)", 4, 3);
}

#[test]
fn newtons_method() {
    assert_one_each("glm(X, sick, dfam=2, icpt=1, verbose=FALSE)", 3, 2);
    assert_one_each("glm(X, cost, vpow=2, link=1, lpow=0, icpt=1, verbose=FALSE)", 3, 2);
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
