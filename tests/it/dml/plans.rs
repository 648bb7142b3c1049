//! `explain`: snapshots of plans, and their agreement with what a run does.

use std::fs;

use fedmat::coordinator::Session;
use fedmat::dml::{ErrorKind, Loader, Plan, Script};
use fedmat::engine::{DeviceChoice, DeviceOptions};
use fedmat::policy::Level;
use ndarray::Array2;

use super::{builder, printed, scripts};

const OPEN: &str = r#"X = federated(addresses=list("north/X", "south/X"));"#;

fn two_sites(level: Level) -> Session {
    let cells = |rows, cols| {
        Array2::from_shape_fn((rows, cols), |(row, col)| {
            ((row * 7 + 1) as f64 * (col + 1) as f64).sin()
        })
    };
    let settings = builder().release(level).device(DeviceOptions {
        choice: DeviceChoice::Cpu,
        ..DeviceOptions::default()
    });
    let sites = [("north", 30), ("south", 40)].into_iter();
    let settings = sites.fold(settings, |all, (site, rows)| {
        all.dataset(site, "X", cells(rows, 3))
            .dataset(site, "y", cells(rows, 1))
    });
    settings.build().unwrap()
}

fn plan(session: &Session, text: &str) -> Plan {
    Script::parse(text).unwrap().on(session).explain().unwrap()
}

#[test]
fn a_session_computes_while_it_is_planned_for() {
    let session = two_sites(Level::Summaries);
    let x = session.federated(&["north/X", "south/X"]).unwrap();
    let total = |factor: f64| {
        (&x * factor)
            .unwrap()
            .sum(fedmat::Over::All)
            .unwrap()
            .to_scalar()
            .unwrap()
    };
    let (expected, script) = (total(1.0), Script::parse("print(sum(X * 2))").unwrap());
    std::thread::scope(|scope| {
        let computing =
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(total(2.0), 2.0 * expected)));
        while !computing.is_finished() {
            let plan = script.on(&session).input("X", x.clone()).explain().unwrap();
            assert!(plan.to_string().contains("sum"), "{plan}");
        }
    });
}

#[test]
fn plans_read_as_expected() {
    let session = two_sites(Level::Summaries);
    for path in scripts("plans") {
        let name = path.file_name().unwrap();
        let script = Loader::default()
            .parse(name, fs::read_to_string(&path).unwrap())
            .unwrap();
        let plan = script.on(&session).explain().unwrap();
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), plan);
        if name == "refusals.dml" {
            insta::assert_snapshot!("refusals_as_dot", plan.to_dot());
        }
    }
    assert!(
        session
            .stats()
            .sites
            .iter()
            .all(|site| site.cpu_kernels == 0),
        "a plan runs nothing at the sites"
    );
}

#[test]
fn a_plan_foresees_just_the_refusals_that_a_run_meets() {
    let session = two_sites(Level::Summaries);
    let expressions = [
        ("colSums(X)", false),
        ("t(X) %*% (X * 2)", false),
        ("colSds(cbind(X, matrix(1, 70, 1)) * X[, 1])", false),
        ("X", true),
        ("sum(cumsum(X))", true),
        ("sum(X * seq(1, 70))", true),
        ("sum(X %*% t(X))", true),
        ("prod(X)", true),
        ("median(X[, 1])", true),
    ];
    for (expression, is_refused) in expressions {
        let text = format!("{OPEN} print({expression})");
        assert_eq!(
            plan(&session, &text).refused().count() > 0,
            is_refused,
            "the plan of {expression}"
        );
        assert_eq!(
            printed(&session, &text).is_err(),
            is_refused,
            "the run of {expression}"
        );
    }
}

#[test]
fn a_refusal_that_only_a_later_lap_meets_is_foreseen() {
    let text = format!(
        "{OPEN} A = X; B = X; C = X; for (i in 1:5) {{ print(sum(A)); A = B; B = C; C = cumsum(C) }}"
    );
    let plan = plan(&two_sites(Level::Summaries), &text);
    assert!(plan.refused().any(|step| step.code == "sum(A)"), "{plan}");
}

#[test]
fn at_rows_a_collection_is_flagged_and_not_refused() {
    let plan = plan(
        &two_sites(Level::Rows),
        &format!("{OPEN} [U, S, V] = svd(X)"),
    );
    assert_eq!(plan.refused().count(), 0);
    let way = &plan.collecting().next().unwrap().ways[0];
    assert_eq!(
        (way.collects.as_slice(), way.bytes_received),
        (["north", "south"].map(String::from).as_slice(), 70 * 3 * 8)
    );
}

#[test]
fn a_certain_failure_is_an_error_and_a_plan_has_no_effects() {
    let (session, scratch) = (two_sites(Level::Rows), tempfile::tempdir().unwrap());
    let path = scratch.path().join("X.csv");
    let text = format!("{OPEN} write(X, {path:?}, format='csv'); Y = read({path:?}); Z = Y %*% Y");
    let error = Script::parse(text)
        .unwrap()
        .on(&session)
        .explain()
        .unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Matrix(_))
            && error.to_string().contains("70 x 3 and 70 x 3"),
        "{error}"
    );
    assert!(!path.exists());
}

#[test]
fn every_case_can_be_planned() {
    let session = super::local();
    for path in scripts("cases") {
        let plan = Script::open(&path).unwrap().on(&session).explain().unwrap();
        assert!(
            plan.steps.iter().all(|step| step.may_fail.is_none()),
            "{plan}"
        );
    }
}

#[test]
fn a_size_that_only_the_run_knows_raises_no_false_alarm() {
    let session = two_sites(Level::Rows);
    let text = format!(
        "{OPEN} T = table(1 + 4 * (X[, 1] > 0), 1); print(sum(T[5, ])); if (sum(T) > 0) Y = X %*% X"
    );
    let plan = plan(&session, &text);
    let failing = plan.steps.iter().filter(|step| step.may_fail.is_some());
    assert_eq!(
        failing.map(|step| step.code.as_str()).collect::<Vec<_>>(),
        ["X %*% X"],
        "{plan}"
    );
}
