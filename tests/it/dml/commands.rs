//! `fedmat run` and `fedmat explain`.

use std::fs;

use crate::support::{Installation, assert_mentions};

pub const SITES: [&str; 4] = ["--site", "north=north", "--site", "south=south"];
pub const OPEN: &str = "X = federated(addresses=list('north/X.csv', 'south/X.csv'))\n";

/// Two folders that hold the numbers 1 to 12 and 13 to 24.
pub fn with_sites(script: &str) -> Installation {
    let desk = Installation::new();
    for (site, numbers) in [("north", 1..=12), ("south", 13..=24)] {
        desk.write(
            &format!("{site}/X.csv"),
            numbers
                .map(|number| format!("{number}\n"))
                .collect::<String>(),
        );
    }
    desk.write("script.dml", script);
    desk
}

#[test]
fn arguments_are_typed_as_systemds_types_them() {
    let desk = with_sites(
        "print($1 + 1); print($2 + 1); print($rate * 2); print(!$flag); print($name + 1); print($3 + $eq)",
    );
    let args =
        "run script.dml -args -4 1e2 inf -nvargs rate=0.25 flag=TRUE name=abc eq=a=b --device cpu";
    assert_eq!(
        desk.run(&Vec::from_iter(args.split(' '))).success(),
        "-3\n101.0\n0.5\nFALSE\nabc1\ninfa=b\n"
    );
}

#[test]
fn standard_output_carries_only_what_the_script_prints() {
    let desk = with_sites(&format!("{OPEN}print(sum(X))"));
    let ran = desk.run(
        &[
            &["run", "script.dml", "--stats", "--stats-json", "stats.json"],
            &SITES[..],
        ]
        .concat(),
    );
    assert_mentions(&ran.stderr, &["2 round trips"]);
    assert_eq!(ran.success(), "300.0\n");
    let stats: serde_json::Value =
        serde_json::from_slice(&fs::read(desk.path("stats.json")).unwrap()).unwrap();
    assert_eq!(stats["round_trips"], 2);
}

#[test]
fn a_refusal_names_the_site_and_the_line_and_explain_foresees_it() {
    let desk = with_sites(&format!("{OPEN}print('before')\nprint(toString(X))"));
    let ran = desk.run(&[&["run", "script.dml"], &SITES[..]].concat());
    assert_eq!(ran.stdout, "before\n");
    assert_mentions(ran.failure(), &["site `", "rule 1", "script.dml:3"]);
    let plan = desk
        .run(&[&["explain", "script.dml"], &SITES[..]].concat())
        .success();
    assert_mentions(&plan, &["REFUSED", "Foreseen refusals: script.dml:3"]);
    assert!(
        desk.run(&[&["explain", "script.dml", "--dot"], &SITES[..]].concat())
            .success()
            .starts_with("digraph")
    );
}

#[test]
fn a_federated_matrix_is_saved_at_its_sites_and_read_again() {
    let script = "write(cumsum(X), 'out/Y', format='federated'); Y = read('out/Y'); print(toString(t(Y[12:13, ])))";
    let desk = with_sites(&format!("{OPEN}{script}"));
    let run = [&["run", "script.dml", "--release", "rows"], &SITES[..]].concat();
    assert_mentions(desk.run(&run).failure(), &["site `", "output"]);
    assert_eq!(
        desk.run(&[&run[..], &["--site-output", "saved"]].concat())
            .success(),
        "78.000 91.000\n\n"
    );
    assert!(
        ["saved/north", "saved/south"]
            .iter()
            .all(|site| fs::read_dir(desk.path(site)).unwrap().count() > 0)
    );
}

#[test]
fn a_script_that_cannot_be_read_is_named() {
    let desk = with_sites("");
    assert_mentions(
        desk.run(&["run", "absent.dml"]).failure(),
        &["cannot read absent.dml"],
    );
    assert_mentions(
        desk.run(&["run", "script.dml", "--builtins", "nowhere"])
            .failure(),
        &["cannot read nowhere"],
    );
}
