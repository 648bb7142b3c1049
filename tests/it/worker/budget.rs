//! A default worker gives only noisy sums, and never more of them than its budget pays for.

use std::time::Duration;

use fedmat::matrix::Axis;
use fedmat::net::{FailureKind, Fragment, Identity, Input, LinkError, Save};
use fedmat::ops::{Guarded, Number, Op, Program, Unary};
use fedmat::policy::{Budgets, Level, Rho};

use super::client::{Client, SUM, chain, failure, host, records, site_with_records};
use crate::support::{Installation, WorkerProcess, assert_mentions, eventually};

fn epsilon(epsilon: f64) -> Rho {
    Rho::of_epsilon(epsilon).unwrap()
}

fn noisy_sum(cost: Rho) -> Op {
    Op::Guarded(Guarded::NoisySum {
        bound: Number(1.0),
        cost: (cost.value() * 1e12).round() as u64,
        draw: 0,
    })
}

fn spend(client: &Client, path: &str, cost: Rho) -> Result<Vec<f64>, LinkError> {
    client.fetch(client.open(path)?, &[noisy_sum(cost)])
}

/// How many sums it gets before one fails.
fn spend_all(client: &Client, path: &str, cost: Rho) -> usize {
    (0..5000)
        .take_while(|_| spend(client, path, cost).is_ok())
        .count()
}

fn start(site: &Installation, analyst: &Identity, more: &[&str]) -> (WorkerProcess, Client) {
    let id = analyst.id().to_string();
    let worker = site.plain_worker(&[&["--data", "data", "--allow", &id], more].concat());
    let client = Client::new(analyst, worker.site("north"));
    (worker, client)
}

#[test]
fn a_default_worker_refuses_exact_values_at_no_cost_and_pays_for_twelve_analyses() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (worker, client) = start(&site, &analyst, &[]);
    assert_mentions(worker.log(), &["private"]);
    let refusal = failure(FailureKind::Refused, client.total("x.csv"));
    assert_mentions(refusal, &["--epsilon", "`summaries`", "epsilon 4 "]);
    assert_eq!(spend_all(&client, "x.csv", epsilon(1.0)), 12);
    let refusal = failure(FailureKind::Refused, spend(&client, "x.csv", epsilon(1.0)));
    assert_mentions(refusal, &["budget has epsilon 0.87"]);
    assert_mentions(
        worker.get("/metrics"),
        &["fedmat_budget_left_epsilon", " 0.87"],
    );
    assert_mentions(site.run(&["audit"]).success(), &["0.87"]);
}

#[test]
fn no_record_enters_a_noisy_sum_in_two_rows() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (_worker, client) = start(&site, &analyst, &[]);
    let mut program = Program::new(2);
    let stacked = program.push(Op::Bind(Axis::Rows), [0, 1]);
    let fragment = Fragment {
        inputs: Vec::from(["x.csv", "./x.csv"].map(|path| Input::Held(client.open(path).unwrap()))),
        fetch: vec![program.push(noisy_sum(epsilon(1.0)), [stacked])],
        program,
        ..Fragment::default()
    };
    assert_mentions(
        failure(FailureKind::Refused, client.run(fragment)),
        &["record"],
    );
}

#[test]
fn workers_that_share_a_home_share_its_budget() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let workers = [0, 1].map(|_| start(&site, &analyst, &["--budget", "1"]).0);
    let answers: usize = std::thread::scope(|scope| {
        let threads = [0, 1, 0, 1].map(|at| {
            let client = Client::new(&analyst, workers[at].site("north"));
            scope.spawn(move || spend_all(&client, "x.csv", epsilon(1.0).share(1.0 / 40.5)))
        });
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(answers, 40);
}

#[test]
fn no_kill_restores_any_budget() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (cost, mut answers) = (epsilon(4.0).share(1.0 / 300.5), 0);
    for kill in 0..6 {
        let (worker, client) = start(&site, &analyst, &[]);
        answers += std::thread::scope(|scope| {
            let spender = scope.spawn(|| spend_all(&client, "x.csv", cost));
            eventually("it has answered", || {
                spender.is_finished() || worker.metric("releases_total") > kill
            });
            drop(worker);
            client.cancel.cancel();
            spender.join().unwrap()
        });
    }
    let (_worker, client) = start(&site, &analyst, &[]);
    answers += spend_all(&client, "x.csv", cost);
    // A kill can lose a reply that was paid for, and never the reverse.
    assert!((294..=300).contains(&answers), "{answers}");
}

#[test]
fn a_run_that_outlives_a_restart_pays_for_each_sum_once() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (worker, _) = start(&site, &analyst, &[]);
    let client = Client::retrying(&analyst, worker.site("north"), Duration::from_secs(60));
    let kept = client
        .keep(
            Input::Held(client.open("x.csv").unwrap()),
            &[Op::Unary(Unary::Sqrt)],
        )
        .unwrap();
    let sum = || client.fetch(kept, &[noisy_sum(epsilon(1.0))]);
    let mut answers = Vec::from_iter((0..5).map(|_| sum().unwrap()));
    let address = worker.address().to_string();
    worker.signal("TERM");
    drop(worker);
    let _again = start(&site, &analyst, &["--listen", &address]);
    answers.extend((0..20).map_while(|_| sum().ok()));
    assert_eq!(answers.len(), 12);
}

#[test]
fn a_saved_result_is_as_private_as_its_source_and_draws_on_its_budget() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (worker, client) = start(&site, &analyst, &["--output", "out"]);
    let mut save = chain(
        Input::Held(client.open("x.csv").unwrap()),
        &[Op::Unary(Unary::Sqrt)],
    );
    let path = "roots".to_owned();
    save.save = vec![(save.fetch.remove(0), Save { path, names: None })];
    client.run(save).unwrap();
    spend(&client, "x.csv", epsilon(3.0)).unwrap();
    drop(worker);

    let (_worker, client) = start(&site, &analyst, &["--output", "out"]);
    failure(
        FailureKind::Refused,
        client.fetch(client.open("roots").unwrap(), &[SUM]),
    );
    assert_eq!(spend_all(&client, "roots", epsilon(1.0)), 5);
    failure(FailureKind::Refused, spend(&client, "x.csv", epsilon(1.0)));
}

#[test]
fn a_damaged_ledger_releases_nothing() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    let (_worker, client) = start(&site, &analyst, &[]);
    spend(&client, "x.csv", epsilon(1.0)).unwrap();
    let whole = std::fs::read_to_string(site.path("home/ledger.json")).unwrap();
    let later = whole.replace("\"version\": 1", "\"version\": 2");
    for damaged in [
        "",
        &whole[..whole.len() / 2],
        &whole.replace("2435", "0435"),
        &later,
    ] {
        assert_ne!(damaged, whole);
        site.write("home/ledger.json", damaged);
        let refusal = failure(FailureKind::Refused, spend(&client, "x.csv", epsilon(0.1)));
        assert_mentions(refusal, &["ledger"]);
    }
}

#[test]
fn a_stored_ledger_keeps_what_was_spent() {
    let (site, analyst) = (site_with_records(), Identity::generate());
    site.write("home/ledger.json", include_str!("ledger1.json"));
    let (_worker, client) = start(&site, &analyst, &[]);
    assert_eq!(spend_all(&client, "x.csv", epsilon(1.0)), 11);
}

#[test]
fn datasets_and_analysts_can_have_budgets_of_their_own() {
    let [guest, member] = [0, 1].map(|_| Identity::generate());
    let budgets = Budgets::new(epsilon(2.0))
        .dataset("y", epsilon(3.0))
        .analyst(guest.id(), epsilon(1.0));
    let builder = host()
        .dataset("y", records())
        .budgets(budgets)
        .release(Level::Private);
    let worker = builder
        .allow(guest.id())
        .allow(member.id())
        .start()
        .unwrap();
    let [guest, member] = [guest, member].map(|analyst| Client::of(&analyst, &worker));
    assert_eq!(spend_all(&guest, "y", epsilon(1.0)), 1);
    assert_eq!(spend_all(&guest, "x", epsilon(1.0)), 0);
    assert_eq!(spend_all(&member, "y", epsilon(1.0)), 6);
    assert_eq!(spend_all(&member, "x", epsilon(1.0)), 3);
}
