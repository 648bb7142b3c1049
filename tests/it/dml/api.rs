//! Scripts from Rust, and what their laziness costs in round trips.

use std::fs;

use fedmat::coordinator::Session;
use fedmat::dml::{ErrorKind, Loader, Script, Value};
use fedmat::policy::Level;
use ndarray::{Array2, array};

use super::{builder, local, printed, printed_by};

const OPEN: &str = r#"X = federated(addresses=list("north/X", "south/X"));"#;

fn two_sites() -> Session {
    let settings =
        builder()
            .release(Level::Rows)
            .dataset("north", "X", array![[1.0, 2.0], [3.0, 4.0]]);
    settings
        .dataset("south", "X", array![[5.0, 7.0]])
        .build()
        .unwrap()
}

fn cells(value: &Value) -> Array2<f64> {
    let Value::Matrix(matrix) = value else {
        panic!("{value:?} is not a matrix")
    };
    matrix.to_array().unwrap()
}

#[test]
fn inputs_and_arguments_go_in_and_outputs_come_out() {
    let session = two_sites();
    let x = session.federated(&["north/X", "south/X"]).unwrap();
    let script =
        Script::parse("X[1, 1] = $corner; total = sum(X); both = list(total > 0, $1)").unwrap();
    let run = script
        .on(&session)
        .input("X", x.clone())
        .argument("corner", 10)
        .argument("1", "one");
    let outputs = run.run(&["X", "total", "both"]).unwrap();
    assert_eq!(
        cells(&outputs[0]),
        array![[10.0, 2.0], [3.0, 4.0], [5.0, 7.0]]
    );
    assert_eq!(
        format!("{:?}", &outputs[1..]),
        r#"[31.0, [(None, true), (None, "one")]]"#
    );
    assert_eq!(
        x.to_array().unwrap()[(0, 0)],
        1.0,
        "the caller's matrix stays as it was"
    );
    let error = Script::parse("total = 1")
        .unwrap()
        .on(&session)
        .run(&["totl"])
        .unwrap_err();
    assert!(
        error.to_string().contains("did you mean `total`?"),
        "{error}"
    );
}

#[test]
fn a_function_is_called_without_the_scripts_statements() {
    let session = local();
    let text = "stop('never'); f = function(Matrix[Double] M, Double by = 1) return (Matrix[Double] S, Int n) { S = M * by; n = ncol(M) }";
    let (script, m) = (
        Script::parse(text).unwrap(),
        Value::from(session.matrix(array![[1.0, 2.0]])),
    );
    let results = script
        .on(&session)
        .call("f", vec![m.clone()], vec![("by".to_owned(), 3.into())])
        .unwrap();
    assert_eq!(
        (results[0].0.as_str(), cells(&results[0].1)),
        ("S", array![[3.0, 6.0]])
    );
    assert!(matches!(&results[1], (name, Value::Int(2)) if name == "n"));
    assert!(matches!(
        script.on(&session).call("sum", vec![m], vec![]).unwrap()[0].1,
        Value::Double(3.0)
    ));
    let error = script
        .on(&session)
        .call("f", vec![1.into()], vec![])
        .unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Type { .. }) && error.location().is_none(),
        "{error}"
    );
}

#[test]
fn script_builtins_are_picked_by_their_first_argument() {
    let folder = tempfile::tempdir().unwrap();
    let twice = "m_twice = function(Matrix[Double] X) return (Matrix[Double] Y) { Y = rbind(X, X) }
                 s_twice = function(String s) return (String t) { t = s + s }
                 unused = function() { conv2d(1) }";
    fs::write(folder.path().join("twice.dml"), twice).unwrap();
    fs::write(
        folder.path().join("late.dml"),
        "m_late = function(Matrix[Double] X) return (Matrix[Double] Y) { Y = twice(X) }",
    )
    .unwrap();
    let text = "M = matrix(1, 2, 1); print(twice('ab') + nrow(twice(M)) + nrow(eval('la' + 'te', twice(M))))";
    let script = Loader::default()
        .builtins(folder.path())
        .parse("main.dml", text)
        .unwrap();
    assert_eq!(printed_by(script.on(&local())).unwrap(), "abab48\n");
}

#[test]
fn cancelling_the_session_stops_an_endless_loop() {
    let session = local();
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| printed(&session, "while (TRUE) {}"));
        session.cancel().cancel();
        assert!(matches!(
            endless.join().unwrap().unwrap_err().kind(),
            ErrorKind::Cancelled
        ));
    });
}

#[test]
fn an_iteration_costs_one_round_trip() {
    let round_trips = |laps: usize| {
        let session = two_sites();
        let step = "q = t(X) %*% (X %*% p); size = sqrt(sum(q * q)); more = size > 0 & sum(X) > 0; p = q / max(size, 1)";
        printed(
            &session,
            &format!("{OPEN} p = matrix(1, 2, 1); for (i in 1:{laps}) {{ {step}; if (more) print(size) }}"),
        )
        .unwrap();
        session.stats().round_trips
    };
    assert_eq!(round_trips(15) - round_trips(5), 10);
}

#[test]
fn a_barrier_computes_what_is_read_later_and_nothing_else() {
    let kernels = |rest: &str| {
        let session = two_sites();
        printed(
            &session,
            &format!("{OPEN} Y = cumsum(X); while (FALSE) {{}}; {rest}"),
        )
        .unwrap();
        session
            .stats()
            .sites
            .iter()
            .map(|site| site.cpu_kernels + site.gpu_kernels)
            .sum::<u64>()
    };
    assert_eq!(kernels("Y = X; print(nrow(Y))"), 0);
    assert!(kernels("print(nrow(Y))") > 0);
}

#[test]
fn a_step_that_collects_says_so_once() {
    let (session, mut warnings) = (two_sites(), Vec::new());
    let script = Script::parse(format!(
        "{OPEN}\nprint(sum(X))\nfor (i in 1:3) [U, S, V] = svd(X * i)"
    ))
    .unwrap();
    script
        .on(&session)
        .on_warning(|warning| warnings.push(warning.to_string()))
        .run(&[])
        .unwrap();
    assert!(
        matches!(&warnings[..], [only] if only.contains("collects") && only.contains("<script>:3")),
        "{warnings:?}"
    );
}

#[test]
fn a_local_matrix_can_be_sent_to_the_sites() {
    let text = r#"F = federated(local_matrix=matrix(seq(1, 6), 3, 2), addresses=list("north", "south"),
                                ranges=list(list(0, 0), list(1, 2), list(1, 0), list(3, 2))); Y = cumsum(F)"#;
    let outputs = Script::parse(text)
        .unwrap()
        .on(&two_sites())
        .run(&["Y"])
        .unwrap();
    assert!(matches!(&outputs[0], Value::Matrix(y) if y.is_federated()));
    assert_eq!(
        cells(&outputs[0]),
        array![[1.0, 2.0], [4.0, 6.0], [9.0, 12.0]]
    );
}

#[test]
fn what_is_written_reads_back() {
    let (session, folder) = (local(), tempfile::tempdir().unwrap());
    let at = |name: &str| folder.path().join(name);
    for format in ["text", "csv", "mm", "npy", "parquet", "binary"] {
        let text = format!(
            "A = matrix('0.1 0 -3 0 1e300 0', 2, 3); write(A, {0:?}, format='{format}'); print(sum(read({0:?}) == A))",
            at(format)
        );
        assert_eq!(printed(&session, &text).unwrap(), "6.0\n", "{format}");
    }
    for (scalar, shown) in [
        ("0.25", "0.25"),
        ("7", "7"),
        ("TRUE", "TRUE"),
        ("'a b'", "a b"),
    ] {
        let text = format!("write({scalar}, {0:?}); print(read({0:?}))", at("scalar"));
        assert_eq!(printed(&session, &text).unwrap().trim_end(), shown);
    }
    printed(
        &session,
        &format!("write(matrix('0 5', 1, 2), {:?})", at("default")),
    )
    .unwrap();
    assert_eq!(
        fs::read_to_string(at("default"))
            .unwrap()
            .split_whitespace()
            .take(2)
            .collect::<Vec<_>>(),
        ["1", "2"]
    );
}

#[test]
fn a_repeated_expression_is_computed_once_unless_its_operands_change() {
    let session = two_sites();
    let trips = |text: &str| {
        let before = session.stats().round_trips;
        (
            printed(&session, &format!("{OPEN} {text}")).unwrap(),
            session.stats().round_trips - before - 1,
        )
    };
    assert_eq!(
        trips("print(sum(t(X) %*% X)); print(trace(t(X) %*% X))"),
        ("202.0\n104.0\n".to_owned(), 1)
    );
    assert_eq!(
        trips("print(max(X + 1)); print(max(X + 1) / 2)"),
        ("8.0\n4.0\n".to_owned(), 1)
    );
    assert_eq!(
        trips("print(sum(X)); X[1, 1] = 2; print(sum(X))"),
        ("22.0\n23.0\n".to_owned(), 2)
    );
    assert_eq!(
        trips("print(sum(X)); if (TRUE) X = -X; print(sum(X))"),
        ("22.0\n-22.0\n".to_owned(), 2)
    );
    assert_eq!(trips("print(sum(X)); while (FALSE) {} print(sum(X))").1, 2);
    assert_eq!(
        trips("print(sum(rand(rows=9)) == sum(rand(rows=9)))").0,
        "FALSE\n"
    );
    let own = "sd = function(Matrix[Double] M) return (Int n) { print('ran'); n = 1 }; print(sd(X) + sd(X))";
    assert_eq!(trips(own).0, "ran\nran\n2\n");
}
