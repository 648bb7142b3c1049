//! Workers, analysts and networks that fail.

use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use fedmat::matrix::{Dense, Shape};
use fedmat::net::{FailureKind, Identity, Input, LinkError, Site};
use fedmat::ops::{Guarded, Op, Scan, Unary};
use fedmat::worker::Worker;

use super::client::{
    Client, SUM, TOTAL, cells, chain, endless, failure, host, side_effect, site_with_records,
};
use super::runs;
use crate::support::{Conditions, Installation, Relay, WorkerProcess, assert_mentions, eventually};

const PATIENCE: Duration = Duration::from_secs(60);

fn serve(site: &Installation, analyst: &Identity, listen: &str) -> WorkerProcess {
    site.worker(&[
        "--data",
        "data",
        "--allow",
        &analyst.id().to_string(),
        "--release",
        "rows",
        "--listen",
        listen,
    ])
}

fn behind_relay(analyst: &Identity, worker: &Worker, conditions: Conditions) -> (Relay, Client) {
    let relay = Relay::start(worker.address().unwrap(), conditions);
    let client = Client::new(
        analyst,
        Site::new("north", Some(relay.address().to_string()), worker.id()).unwrap(),
    );
    (relay, client)
}

/// Each of these waits for a timeout and does little else, so they wait together.
#[test]
fn silence_ends_a_connection_and_slowness_does_not() {
    scope(|scope| {
        scope.spawn(|| runs::a_silenced_worker_fails_the_run("KILL"));
        scope.spawn(|| runs::a_silenced_worker_fails_the_run("STOP"));
        scope.spawn(runs::a_vanished_analyst_frees_the_workers);
        scope.spawn(runs::an_unreachable_site_is_named);
        scope.spawn(runs::a_run_waits_for_a_site_to_dial_in);
        scope.spawn(a_cut_link_fails_the_run_and_frees_the_worker);
        scope.spawn(a_computation_may_outlast_the_idle_timeout);
        scope.spawn(an_analyst_may_think_for_longer_than_the_idle_timeout);
        scope.spawn(an_outage_of_a_few_seconds_passes);
        scope.spawn(blocked_udp_is_named_at_both_ends);
    });
}

fn a_cut_link_fails_the_run_and_frees_the_worker() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let (relay, client) = behind_relay(&analyst, &worker, Conditions::default());
    let kept = client
        .keep(
            Input::Held(client.open("x").unwrap()),
            &[Op::Unary(Unary::Abs)],
        )
        .unwrap();
    assert!(worker.metrics().memory_bytes > 0);
    relay.set(Conditions {
        loss: 1.0,
        ..Conditions::default()
    });
    assert_mentions(
        client.fetch(kept, &[SUM]).unwrap_err(),
        &["site `north`", "lost"],
    );
    eventually("the worker lets go", || worker.metrics().connections == 0);
    assert_eq!(worker.metrics().memory_bytes, 0);
}

fn a_computation_may_outlast_the_idle_timeout() {
    let (analyst, (custom, slow)) = (
        Identity::generate(),
        side_effect(|| sleep(Duration::from_secs(13))),
    );
    let worker = host()
        .allow(analyst.id())
        .operation(custom)
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    assert_eq!(
        client.fetch(client.open("x").unwrap(), &[slow]).unwrap(),
        [1.0]
    );
}

fn an_analyst_may_think_for_longer_than_the_idle_timeout() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let client = Client::of(&analyst, &worker);
    let x = client.open("x").unwrap();
    sleep(Duration::from_secs(13));
    assert_eq!(client.fetch(x, &[SUM]).unwrap(), [TOTAL]);
}

fn an_outage_of_a_few_seconds_passes() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let (relay, client) = behind_relay(&analyst, &worker, Conditions::default());
    let x = client.open("x").unwrap();
    relay.set(Conditions {
        loss: 1.0,
        ..Conditions::default()
    });
    scope(|scope| {
        let asked = scope.spawn(|| client.fetch(x, &[SUM]));
        sleep(Duration::from_secs(5));
        relay.set(Conditions::default());
        assert_eq!(asked.join().unwrap().unwrap(), [TOTAL]);
    });
}

fn blocked_udp_is_named_at_both_ends() {
    let (analyst, site, deaf) = (
        Identity::generate(),
        site_with_records(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = deaf.local_addr().unwrap().to_string();
    let worker = site.worker(&[
        "--data",
        "data",
        "--allow",
        &analyst.id().to_string(),
        "--join",
        &address,
    ]);
    let client = Client::new(
        &analyst,
        Site::new("north", Some(address.clone()), site.id()).unwrap(),
    );
    assert_mentions(
        client.list().unwrap_err(),
        &["site `north`", &address, "firewall blocks UDP"],
    );
    eventually("the worker suspects the firewall", || {
        worker.log().contains("firewall blocks UDP")
    });
}

#[test]
fn loss_reordering_and_a_shrinking_mtu_change_no_value() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let (relay, client) = behind_relay(&analyst, &worker, Conditions::default());
    let sent = Dense::new(
        Shape::new(20_000, 2),
        (0..40_000).map(f64::from).collect::<Vec<_>>(),
    );
    let bad = Conditions {
        loss: 0.05,
        jitter: Duration::from_millis(3),
        ..Conditions::default()
    };
    for conditions in [
        Conditions::default(),
        bad,
        Conditions {
            mtu: Some(1200),
            ..bad
        },
    ] {
        relay.set(conditions);
        assert!(
            cells(
                &client
                    .run(chain(Input::Upload(sent.clone().into()), &[]))
                    .unwrap()[0]
            ) == sent.to_vec()
        );
    }
}

#[test]
fn a_burst_of_loss_that_leaves_thousands_of_gaps_changes_no_value() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let long = Conditions {
        delay: Duration::from_millis(150),
        mtu: Some(1200),
        ..Conditions::default()
    };
    let (relay, client) = behind_relay(&analyst, &worker, long);
    let count = 2 << 20;
    let upload = || Input::Upload(Dense::column((0..count).map(f64::from).collect()).into());
    let weighted_total = || {
        cells(
            &client
                .run(chain(upload(), &[Op::Scan(Scan::Sum), SUM]))
                .unwrap()[0],
        )
    };
    // The first transfer opens the congestion window.
    let undisturbed = weighted_total();
    let before = relay.offered();
    relay.set(Conditions { loss: 0.5, ..long });
    scope(|scope| {
        let disturbed = scope.spawn(weighted_total);
        eventually("the burst is over", || {
            relay.offered() > before + (14 << 20) || disturbed.is_finished()
        });
        relay.set(Conditions::default());
        assert_eq!(disturbed.join().unwrap(), undisturbed);
    });
}

#[test]
fn a_restarted_worker_is_given_its_values_again() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    let mut worker = serve(&site, &analyst, "127.0.0.1:0");
    let (client, address) = (
        Client::retrying(&analyst, worker.site("north"), PATIENCE),
        worker.address().to_string(),
    );
    let mut value = client.open("x.csv").unwrap();
    for op in [Op::Scan(Scan::Sum), Op::Unary(Unary::Sqrt), Op::Reverse] {
        let next = client.keep(Input::Held(value), &[op]).unwrap();
        client.free(std::mem::replace(&mut value, next));
    }
    let uploaded = client
        .keep(Input::Upload(Dense::scalar(7.0).into()), &[])
        .unwrap();
    let (before, memory) = (
        client.fetch(value, &[]).unwrap(),
        worker.metric("memory_bytes"),
    );
    for _ in 0..2 {
        drop(worker);
        worker = scope(|scope| {
            let asked = scope.spawn(|| client.fetch(value, &[]).unwrap());
            let restarted = serve(&site, &analyst, &address);
            assert_eq!(asked.join().unwrap(), before);
            restarted
        });
        assert_eq!(client.fetch(uploaded, &[]).unwrap(), [7.0]);
        assert_eq!(
            (
                worker.metric("memory_bytes"),
                worker.metric("releases_total")
            ),
            (memory, 2)
        );
    }
}

#[test]
fn a_site_draws_its_own_folds_and_the_same_after_a_restart() {
    let (analyst, sites) = (Identity::generate(), [(); 2].map(|()| site_with_records()));
    let folds = |site| {
        let worker = serve(site, &analyst, "127.0.0.1:0");
        let client = Client::new(&analyst, worker.site("north"));
        client
            .fetch(
                client.open("x.csv").unwrap(),
                &[Op::Guarded(Guarded::Folds { seed: 1 })],
            )
            .unwrap()
    };
    let first = folds(&sites[0]);
    assert_eq!(folds(&sites[0]), first);
    assert_ne!(folds(&sites[1]), first);
}

#[test]
fn a_retry_stops_if_the_data_has_changed() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    let worker = serve(&site, &analyst, "127.0.0.1:0");
    let (client, address) = (
        Client::retrying(&analyst, worker.site("north"), PATIENCE),
        worker.address().to_string(),
    );
    let x = client.open("x.csv").unwrap();
    drop(worker);
    site.write(
        "data/x.csv",
        std::fs::read_to_string(site.path("data/x.csv"))
            .unwrap()
            .replace("119", "118"),
    );
    let _worker = serve(&site, &analyst, &address);
    for _ in 0..2 {
        assert_mentions(
            client.fetch(x, &[SUM]).unwrap_err(),
            &["site `north`", "`x.csv` changed"],
        );
    }
}

#[test]
fn cancelled_work_stops_and_a_long_job_holds_nobody_else_up() {
    let [busy, brief] = [(); 2].map(|()| Identity::generate());
    let worker = host().allow(busy.id()).allow(brief.id()).start().unwrap();
    let client = Client::of(&busy, &worker);
    scope(|scope| {
        let job = scope.spawn(|| client.run(endless()));
        eventually("the job holds memory", || worker.metrics().memory_bytes > 0);
        let other = Client::of(&brief, &worker);
        let large = Dense::new(Shape::new(1 << 20, 1), vec![1.0; 1 << 20]);
        assert_eq!(
            cells(
                &other
                    .run(chain(Input::Upload(large.into()), &[SUM]))
                    .unwrap()[0]
            ),
            [f64::from(1 << 20)]
        );
        client.cancel.cancel();
        assert!(matches!(job.join().unwrap(), Err(LinkError::Cancelled)));
    });
    eventually("the job stops", || worker.metrics().running_requests == 0);
    assert_eq!(worker.metrics().memory_bytes, 0);
    client.cancel.reset();
    assert_eq!(client.total("x").unwrap(), TOTAL);
}

#[test]
fn a_panic_fails_one_request_and_its_words_stay_at_the_site() {
    let (analyst, (custom, broken)) = (
        Identity::generate(),
        side_effect(|| panic!("the cell is 31337")),
    );
    let worker = host()
        .allow(analyst.id())
        .operation(custom)
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    let x = client.open("x").unwrap();
    assert!(!failure(FailureKind::Internal, client.fetch(x, &[broken])).contains("31337"));
    assert_eq!(client.fetch(x, &[SUM]).unwrap(), [TOTAL]);
    assert_eq!(worker.metrics().running_requests, 0);
}

#[test]
fn a_draining_worker_finishes_its_request_and_takes_no_new_analyst() {
    let go_on = Arc::new(AtomicBool::new(false));
    let gate = go_on.clone();
    let (custom, held_up) =
        side_effect(move || eventually("the test lets go", || gate.load(Ordering::SeqCst)));
    let analyst = Identity::generate();
    let worker = host()
        .allow(analyst.id())
        .operation(custom)
        .start()
        .unwrap();
    let (client, site) = (Client::of(&analyst, &worker), worker.site("north").unwrap());
    let x = client.open("x").unwrap();
    scope(|scope| {
        let job = scope.spawn(|| client.fetch(x, &[held_up]));
        eventually("the job runs", || worker.metrics().running_requests == 1);
        scope.spawn(|| worker.shutdown());
        let is_turned_away = |error: LinkError| error.to_string().contains("shutting down");
        eventually("it drains", || {
            Client::new(&analyst, site.clone())
                .list()
                .is_err_and(is_turned_away)
        });
        go_on.store(true, Ordering::SeqCst);
        assert_eq!(job.join().unwrap().unwrap(), [1.0]);
    });
}

#[test]
fn sigterm_ends_the_worker_with_0_and_the_analyst_hears_why() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    let worker = serve(&site, &analyst, "127.0.0.1:0");
    let client = Client::new(&analyst, worker.site("north"));
    let x = client.open("x.csv").unwrap();
    worker.signal("TERM");
    assert_eq!(worker.exit_code(), Some(0));
    assert_mentions(
        client.fetch(x, &[SUM]).unwrap_err(),
        &["site `north`", "shutting down"],
    );
}
