//! What an earlier release stored must go on working. `docs/formats.md` lists the formats.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use fedmat::io::ReadOptions;
use fedmat::matrix::{Block, Column};
use fedmat::net::{FailureKind, Input};
use serde_json::Value;

use super::client::{Client, SUM, cells, chain, failure};
use crate::support::{Installation, assert_mentions};

const ID: &str = "fm1t6xzduxhgtshzsvvf6psx3aff2c5gnagfq5dg3iwjn4cmvxo7mpspp4j";

/// A copy of the stored files. One key is both the site's and its analyst's.
fn version_1() -> Installation {
    let (site, stored) = (
        Installation::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/worker/version1/."),
    );
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(stored)
            .arg(site.path(""))
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(site.path("home/key.toml"), Permissions::from_mode(0o600)).unwrap();
    site
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn stored_report(site: &Installation, name: &str) -> Value {
    json(&fs::read_to_string(site.path(&format!("reports/{name}.json"))).unwrap())
}

/// Asserts that `now` has each field of `then`, with the same type unless one is null.
fn assert_has_fields(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then.iter().for_each(|(key, then)| {
            assert_has_fields(
                now.get(key).unwrap_or_else(|| panic!("`{key}` is gone")),
                then,
            )
        }),
        (Value::Array(now), Value::Array(then)) => now
            .iter()
            .zip(then)
            .for_each(|(a, b)| assert_has_fields(a, b)),
        (Value::Null, _) | (_, Value::Null) => {}
        _ => assert_eq!(
            std::mem::discriminant(now),
            std::mem::discriminant(then),
            "{now} was {then}"
        ),
    }
}

#[test]
fn the_key_and_the_known_sites_open() {
    let me = version_1();
    assert_eq!(me.run(&["id"]).success(), format!("{ID}\n"));
    assert_eq!(
        me.run(&["site", "list"]).success(),
        format!("north  127.0.0.1:47411  {ID}\nward   (dials in)       {ID}\n")
    );
    me.write("home/sites.toml", "version = 2\n");
    assert_mentions(
        me.run(&["site", "list"]).failure(),
        &["sites.toml", "version 2"],
    );
}

#[test]
fn the_audit_log_gives_the_same_summary() {
    let site = version_1();
    let (now, then) = (
        json(&site.run(&["audit", "--json"]).success()),
        stored_report(&site, "audit"),
    );
    assert_has_fields(&now, &then);
    assert_eq!(
        (&now["events"], &now["unreadable_lines"]),
        (&19.into(), &0.into())
    );
    assert_eq!(
        now["analysts"][ID]["datasets"]["x.csv"],
        then["analysts"][ID]["datasets"]["x.csv"]
    );
}

#[test]
fn the_configuration_holds_and_saved_results_keep_their_values_and_their_rules() {
    let site = version_1();
    let worker = site.worker(&["--config", "site.toml"]);
    let client = Client::new(&site.home().identity().unwrap(), worker.site("north"));
    assert_eq!(worker.metric("memory_limit_bytes"), 1 << 30);
    assert_eq!(
        client
            .open_with("people.csv", ReadOptions::frame())
            .unwrap()
            .1
            .schema
            .names
            .unwrap(),
        ["age", "sex"]
    );

    let doubled = client.open("doubled-458324567cbe").unwrap();
    assert_eq!(client.fetch(doubled, &[SUM]).unwrap(), [2.0 * 728.0]);
    assert_mentions(
        failure(FailureKind::Refused, client.fetch(doubled, &[])),
        &["rule 1"],
    );
    assert_mentions(
        failure(FailureKind::Refused, client.total("running-04c6c2ba0cc1")),
        &["rule 3", "cumsum"],
    );

    let whole = |path, options| {
        let (id, _) = client.open_with(path, options).unwrap();
        client.run(chain(Input::Held(id), &[])).unwrap().remove(0)
    };
    let sparse = whole("sparse-98fbb67fc44f", ReadOptions::default());
    assert_eq!(
        (sparse.nonzeros(), cells(&sparse)[0], cells(&sparse)[479]),
        (Some(2), 5.0, 7.0)
    );
    let Block::Frame(frame) = whole("frame-39be9bd82e83", ReadOptions::frame()) else {
        panic!("not a frame")
    };
    let [Column::Numbers(age), Column::Text(sex)] = frame.columns() else {
        panic!("other columns")
    };
    assert_eq!((age.to_vec()[11], sex.get(11)), (41.0, Some("m")));
}

#[test]
fn reports_keep_their_fields() {
    let desk = version_1();
    let table = [
        "--site",
        "north=data",
        "--data",
        "x.csv",
        "--device",
        "cpu",
        "--json",
        "--stats-json",
        "stats.json",
    ];
    let printed = |args: &[&[&str]]| desk.run(&args.concat()).success();
    for (name, report) in [
        ("describe", printed(&[&["describe"], &table])),
        ("glm", printed(&[&["glm", "b ~ a"], &table])),
        (
            "stats",
            fs::read_to_string(desk.path("stats.json")).unwrap(),
        ),
        (
            "bench",
            printed(&[&[
                "bench", "--device", "cpu", "--only", "sum", "--shape", "10x2", "--json",
            ]]),
        ),
    ] {
        assert_eq!(json(&report)["version"], 1, "{name}");
        assert_has_fields(&json(&report), &stored_report(&desk, name));
    }
}
