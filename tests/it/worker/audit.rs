//! The audit log, and `fedmat audit`.

use std::fs;

use fedmat::matrix::Shape;
use fedmat::net::{FailureKind, Identity};
use fedmat::worker::{Action, AuditEvent, AuditLog, Verdict};

use super::client::{Client, SUM, TOTAL, failure, host, site_with_records};
use crate::support::{Installation, assert_mentions};

fn events(log: &AuditLog) -> Vec<AuditEvent> {
    let text: String = log
        .files()
        .unwrap()
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn connections_releases_and_refusals_are_logged_and_summarised() {
    let (site, [analyst, stranger]) = (site_with_records(), [(); 2].map(|()| Identity::generate()));
    let worker = site.worker(&["--data", "data", "--allow", &analyst.id().to_string()]);
    Client::new(&stranger, worker.site("north"))
        .list()
        .unwrap_err();
    let client = Client::new(&analyst, worker.site("north"));
    let x = client.open("x.csv").unwrap();
    client.fetch(x, &[SUM]).unwrap();
    failure(FailureKind::Refused, client.fetch(x, &[]));
    drop(worker);

    let events = events(&AuditLog::new(site.home().audit_log()));
    assert_eq!(
        events
            .iter()
            .map(|event| (event.analyst, event.action, event.verdict))
            .collect::<Vec<_>>(),
        [
            (stranger.id(), Action::Connect, Verdict::Refused),
            (analyst.id(), Action::Connect, Verdict::Allowed),
            (analyst.id(), Action::Open, Verdict::Allowed),
            (analyst.id(), Action::Release, Verdict::Allowed),
            (analyst.id(), Action::Release, Verdict::Refused),
        ]
    );
    assert_eq!(
        (&events[3].datasets[..], events[3].shape),
        (&["x.csv".to_owned()][..], Some(Shape::SCALAR))
    );
    assert_eq!(events[3].computed.as_deref(), Some("sum(x.csv)"));
    assert_mentions(
        site.run(&["audit"]).success(),
        &[&stranger.id().to_string(), "x.csv", "refused 1x:  rule 1"],
    );
    let id = analyst.id().to_string();
    let summary: serde_json::Value = serde_json::from_str(
        &site
            .run(&["audit", "--json", "--since", "1h", "--analyst", &id])
            .success(),
    )
    .unwrap();
    assert_eq!(summary["events"], 4);
    let expected =
        serde_json::json!({"opens": 1, "releases": 1, "cells": 1, "saves": 0, "refusals": 1});
    assert_eq!(summary["analysts"][&id]["datasets"]["x.csv"], expected);
    assert_mentions(
        site.run(&["audit", "--since", "0s"]).success(),
        &["events: 0"],
    );
}

#[test]
fn nothing_is_released_while_the_log_cannot_be_written() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    let worker = site.worker(&[
        "--data",
        "data",
        "--allow",
        &analyst.id().to_string(),
        "--audit-log",
        "log/audit",
    ]);
    let client = Client::new(&analyst, worker.site("north"));
    let x = client.open("x.csv").unwrap();
    assert_mentions(worker.get("/health"), &["200 OK"]);
    fs::remove_dir_all(site.path("log")).unwrap();
    assert_mentions(
        failure(FailureKind::Internal, client.fetch(x, &[SUM])),
        &["audit log"],
    );
    assert_mentions(
        Client::new(&analyst, worker.site("north"))
            .list()
            .unwrap_err(),
        &["audit log"],
    );
    assert_mentions(worker.get("/health"), &["503"]);
    assert_eq!(worker.metric("releases_total"), 0);
    fs::create_dir(site.path("log")).unwrap();
    crate::support::eventually("it is healthy with no request", || {
        worker.get("/health").contains("200 OK")
    });
    assert_eq!(client.fetch(x, &[SUM]).unwrap(), [TOTAL]);
    assert_mentions(worker.get("/health"), &["200 OK"]);
}

#[test]
fn rotation_loses_no_line_unless_old_files_are_to_be_deleted() {
    for keep in [usize::MAX, 1] {
        let (analyst, site) = (Identity::generate(), Installation::new());
        let log = || {
            AuditLog::new(site.path("audit.jsonl"))
                .rotate_at(1000)
                .keep(keep)
        };
        let worker = host().allow(analyst.id()).audit_log(log()).start().unwrap();
        let client = Client::of(&analyst, &worker);
        (0..20).for_each(|_| assert_eq!(client.total("x").unwrap(), TOTAL));
        let (files, events) = (log().files().unwrap().len(), events(&log()));
        assert!(events.is_sorted_by_key(|event| &event.time));
        assert!(
            if keep == 1 {
                files == 2
            } else {
                files > 5 && events.len() == 41
            },
            "{files} files"
        );
    }
}

#[test]
fn two_workers_share_a_log_that_rotates() {
    let (analyst, site) = (Identity::generate(), Installation::new());
    let log = || AuditLog::new(site.path("audit")).rotate_at(400);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let worker = host().allow(analyst.id()).audit_log(log()).start().unwrap();
                let client = Client::of(&analyst, &worker);
                let x = client.open("x").unwrap();
                (0..300).for_each(|_| assert_eq!(client.fetch(x, &[SUM]).unwrap(), [TOTAL]));
            });
        }
    });
    assert_eq!(events(&log()).len(), 2 * (2 + 300));
}

#[test]
fn a_line_that_a_crash_cut_short_spoils_no_other() {
    let (analyst, site) = (Identity::generate(), Installation::new());
    site.write("audit.jsonl", "{\"version\":1,\"ti");
    let worker = host()
        .allow(analyst.id())
        .audit_log(AuditLog::new(site.path("audit.jsonl")))
        .start()
        .unwrap();
    Client::of(&analyst, &worker).list().unwrap();
    assert_mentions(
        site.run(&["audit", "audit.jsonl"]).success(),
        &["events: 2", "another version: 1"],
    );
}
