//! Who gets what, and what happens when that changes.

use std::thread::scope;

use fedmat::io::ReadOptions;
use fedmat::net::{FailureKind, Fragment, Identity, Input, Save};
use fedmat::ops::{Op, Over, Reduction, Unary};
use fedmat::policy::Level;
use fedmat::worker::{Grant, Grants};

use super::client::{
    Client, SUM, TOTAL, chain, endless, failure, host, records, site_with_records,
};
use crate::support::{assert_mentions, eventually};

#[test]
fn a_dataset_without_a_grant_looks_like_no_dataset() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    site.write("data/secret.csv", "1,2\n3\n");
    let worker = host()
        .data(site.path("data"))
        .grant(Grant::new(analyst.id(), "x.csv").level(Level::Summaries))
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    assert_eq!(client.list().unwrap(), ["x.csv"]);
    let answer =
        |path: &str| failure(FailureKind::Dataset, client.open(path)).replace(path, "PATH");
    assert_eq!(answer("secret.csv"), answer("absent.csv"));
    assert_eq!(client.total("./x.csv").unwrap(), TOTAL);
    assert_eq!(worker.metrics().refusals, 1);
}

#[test]
fn nothing_outside_the_data_folder_opens() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    site.write("outside.csv", "1\n");
    std::os::unix::fs::symlink(site.path("outside.csv"), site.path("data/link.csv")).unwrap();
    let worker = host()
        .data(site.path("data"))
        .allow(analyst.id())
        .release(Level::Rows)
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    for path in [
        "../outside.csv",
        site.path("outside.csv").to_str().unwrap(),
        "link.csv",
    ] {
        failure(FailureKind::Dataset, client.open(path));
    }
    assert_eq!(
        worker.metrics().refusals,
        2,
        "the two paths that plainly lead outside are on record"
    );
}

#[test]
fn each_analyst_gets_their_own_level() {
    let [trusted, ordinary] = [(); 2].map(|()| Identity::generate());
    let worker = host()
        .allow(ordinary.id())
        .grant(Grant::new(trusted.id(), "x").level(Level::Rows))
        .start()
        .unwrap();
    let rows = |analyst| {
        let client = Client::of(analyst, &worker);
        client.fetch(client.open("x").unwrap(), &[])
    };
    assert_eq!(rows(&trusted).unwrap(), records().as_slice().unwrap());
    assert_mentions(
        failure(FailureKind::Refused, rows(&ordinary)),
        &["site `north`", "rule 1"],
    );
}

#[test]
fn a_hidden_column_cannot_be_reached_by_any_way_of_reading() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    site.write("data/people.csv", "age, Name\n31,Marker\n47,Other\n");
    std::os::unix::fs::symlink("people.csv", site.path("data/link.csv")).unwrap();
    let hiding = |dataset, column| {
        Grant::new(analyst.id(), dataset)
            .level(Level::Rows)
            .hide(column)
    };
    let builder = host()
        .data(site.path("data"))
        .allow(analyst.id())
        .release(Level::Rows);
    let worker = builder
        .grant(hiding("link.csv", "name"))
        .grant(hiding("x.csv", "misspelt"))
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    let (people, opened) = client
        .open_with("people.csv", ReadOptions::default())
        .unwrap();
    assert_eq!(opened.schema.names.unwrap(), ["age"]);
    assert_eq!(client.fetch(people, &[]).unwrap(), [31.0, 47.0]);
    for options in [
        ReadOptions {
            header: Some(false),
            ..ReadOptions::frame()
        },
        ReadOptions {
            separator: Some(';'),
            ..ReadOptions::frame()
        },
        ReadOptions {
            skip: Some(1),
            ..ReadOptions::frame()
        },
    ] {
        assert!(
            !client
                .open_with("link.csv", options)
                .unwrap_err()
                .to_string()
                .contains("Marker")
        );
    }
    assert!(!failure(FailureKind::Refused, client.open("x.csv")).contains("misspelt"));
}

#[test]
fn editing_the_file_grants_and_revokes_without_a_restart() {
    let (site, [first, second]) = (site_with_records(), [(); 2].map(|()| Identity::generate()));
    let config = |analyst: &Identity| {
        format!(
            "data = \"../data\"\n[[grant]]\nanalyst = \"{}\"\ndataset = \"x.csv\"\nlevel = \"summaries\"\nhide = [\"b\", 3]\n",
            analyst.id()
        )
    };
    site.write("etc/site.toml", config(&first));
    let worker = site.worker(&["--config", "etc/site.toml"]);
    let client = Client::new(&first, worker.site("north"));
    assert_eq!(client.total("x.csv").unwrap(), records().column(0).sum());

    site.write("etc/site.toml", config(&second).replace("hide", "hid"));
    eventually("the mistake is logged", || {
        worker.log().contains("unknown field `hid`")
    });
    worker.signal("HUP");
    scope(|scope| {
        let job = scope.spawn(|| client.run(endless()));
        eventually("the job runs", || worker.metric("running_requests") == 1);
        site.write("etc/site.toml", config(&second));
        assert_mentions(
            job.join().unwrap().unwrap_err(),
            &["site `north`", "withdrew"],
        );
    });
    eventually("the job stops", || worker.metric("running_requests") == 0);
    assert_mentions(client.list().unwrap_err(), &["does not admit"]);
    assert_eq!(
        Client::new(&second, worker.site("north")).list().unwrap(),
        ["x.csv"]
    );
}

#[test]
fn a_reload_follows_a_granted_link_to_its_new_target() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    site.write("data/y.csv", "1\n".repeat(20));
    let link = |target| std::os::unix::fs::symlink(target, site.path("data/latest.csv")).unwrap();
    link("x.csv");
    // As Notepad saves it.
    let grant = format!(
        "[[grant]]\r\nanalyst = \"{}\"\r\ndataset = \"latest.csv\"\r\nlevel = \"summaries\"\r\n",
        analyst.id()
    );
    site.write("site.toml", format!("\u{feff}data = \"data\"\r\n{grant}"));
    let worker = site.worker(&["--config", "site.toml"]);
    let total = || Client::new(&analyst, worker.site("north")).total("latest.csv");
    assert_eq!(total().unwrap(), TOTAL);
    std::fs::remove_file(site.path("data/latest.csv")).unwrap();
    link("y.csv");
    failure(FailureKind::Dataset, total());
    worker.signal("HUP");
    eventually("the grants are reloaded", || {
        worker.log().contains("grants reloaded")
    });
    assert_eq!(total().unwrap(), 20.0);
}

#[test]
fn only_a_narrower_grant_ends_a_connection() {
    let analyst = Identity::generate();
    let x = Grant::new(analyst.id(), "x").level(Level::Rows);
    for (after, survives) in [
        (
            Grant::new(analyst.id(), Grant::ALL).level(Level::Rows),
            true,
        ),
        (x.clone().level(Level::Summaries), false),
        (x.clone().hide("a"), false),
        (Grant::new(analyst.id(), "y").level(Level::Summaries), false),
    ] {
        let worker = host().grant(x.clone()).start().unwrap();
        let client = Client::of(&analyst, &worker);
        let held = client.open("x").unwrap();
        worker.set_grants(Grants::from_iter([after]));
        assert_eq!(client.fetch(held, &[SUM]).is_ok(), survives);
    }
}

#[test]
fn analysts_who_use_the_same_ids_never_meet() {
    let [first, second] = [(); 2].map(|()| Identity::generate());
    let worker = host()
        .dataset("y", -records())
        .allow(first.id())
        .allow(second.id())
        .start()
        .unwrap();
    let clients = [&first, &second].map(|analyst| Client::of(analyst, &worker));
    assert_eq!(
        [clients[0].open("x").unwrap(), clients[1].open("y").unwrap()],
        [0, 0]
    );
    assert_eq!(clients[1].fetch(0, &[SUM]).unwrap(), [-TOTAL]);
    clients[1].free(0);
    assert_eq!(clients[0].fetch(0, &[SUM]).unwrap(), [TOTAL]);
}

#[test]
fn a_saved_result_stays_with_its_analyst_and_under_its_grant() {
    let (site, [owner, other]) = (site_with_records(), [(); 2].map(|()| Identity::generate()));
    let grants = |owners: Grant| {
        Grants::from_iter([
            owners,
            Grant::new(other.id(), Grant::ALL).level(Level::Rows),
        ])
    };
    let worker = host()
        .data(site.path("data"))
        .output(site.path("out"))
        .start()
        .unwrap();
    worker.set_grants(grants(
        Grant::new(owner.id(), "x.csv").level(Level::Summaries),
    ));
    let client = Client::of(&owner, &worker);
    let absolute = chain(
        Input::Held(client.open("x.csv").unwrap()),
        &[Op::Unary(Unary::Abs)],
    );
    let saving = |path: &str| {
        client.run(Fragment {
            fetch: vec![],
            save: vec![(
                1,
                Save {
                    path: path.to_owned(),
                    names: None,
                },
            )],
            ..absolute.clone()
        })
    };
    saving("kept").unwrap();
    assert_mentions(
        failure(FailureKind::Dataset, saving("x.csv")),
        &["another name"],
    );

    let later = Client::of(&owner, &worker);
    let kept = later.open("kept").unwrap();
    assert_eq!(
        later
            .fetch(kept, &[Op::Reduce(Reduction::Sum, Over::Rows)])
            .unwrap(),
        [2340.0, 2380.0, 2420.0]
    );
    failure(FailureKind::Refused, later.fetch(kept, &[]));
    failure(
        FailureKind::Dataset,
        Client::of(&other, &worker).open("kept"),
    );
    worker.set_grants(grants(
        Grant::new(owner.id(), "x.csv")
            .level(Level::Summaries)
            .hide("b"),
    ));
    failure(
        FailureKind::Dataset,
        Client::of(&owner, &worker).open("kept"),
    );
}
