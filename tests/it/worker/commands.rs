//! `fedmat id`, `site`, `datasets` and `worker`, as a user meets them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use fedmat::net::Identity;

use super::client::site_with_records;
use crate::support::{Installation, Ran, assert_mentions};

#[test]
fn the_key_is_made_once_and_kept_private() {
    let me = Installation::new();
    let racing: Vec<_> = (0..4)
        .map(|_| me.command().arg("id").spawn().unwrap())
        .collect();
    for child in racing {
        assert_eq!(
            Ran::from(child.wait_with_output().unwrap()).success(),
            format!("{}\n", me.id())
        );
    }
    let key = me.path("home/key.toml");
    assert_eq!(
        fs::metadata(&key).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let text = fs::read_to_string(&key).unwrap();
    for (spoilt, words) in [
        (text.replace("= 1", "= 2"), "version 2"),
        (text.replace("\"\n", "\n"), "damaged"),
    ] {
        fs::write(&key, spoilt).unwrap();
        let complaint = me.run(&["id"]).failure();
        assert_mentions(&complaint, &["key.toml", words]);
        assert!(!complaint.contains(text.split('"').nth(1).unwrap()));
    }
    fs::set_permissions(&key, Permissions::from_mode(0o644)).unwrap();
    assert_mentions(me.run(&["id"]).failure(), &["chmod 600"]);
}

#[test]
fn sites_are_added_listed_and_removed() {
    let (me, [id, other]) = (
        Installation::new(),
        [(); 2].map(|()| Identity::generate().id().to_string()),
    );
    me.run(&["site", "add", "north", "127.0.0.1:4040", &id])
        .success();
    me.run(&["site", "add", "north", "127.0.0.1:4040", &id])
        .success();
    me.run(&["site", "add", "ward", &other]).success();
    for (args, words) in [
        (["north", "127.0.0.1:4040", &other], "already known"),
        (["a/b", "127.0.0.1:4040", &id], "cannot name a site"),
        (["east", "127.0.0.1", &id], "HOST:PORT"),
        (["east", "127.0.0.1:4040", &id[..50]], "not an id"),
    ] {
        assert_mentions(
            me.run(&[&["site", "add"][..], &args].concat()).failure(),
            &[words],
        );
    }
    assert_eq!(
        me.run(&["site", "list"]).success(),
        format!("north  127.0.0.1:4040  {id}\nward   (dials in)      {other}\n")
    );
    me.run(&["site", "remove", "north"]).success();
    assert_mentions(
        me.run(&["site", "remove", "north"]).failure(),
        &["no site is named `north`"],
    );
    assert_mentions(
        me.run(&["site", "check"]).failure(),
        &["`ward`", "--listen"],
    );
}

#[test]
fn a_check_shows_what_each_site_offers_and_names_those_that_fail() {
    let (me, open, closed) = (
        Installation::new(),
        site_with_records(),
        site_with_records(),
    );
    open.write(
        "data/wards/people.csv",
        format!("age,sex\n{}", "31,f\n47,m\n".repeat(6)),
    );
    open.write("data/ragged.csv", "1,2\n3,4\n5\n");
    let workers = [(&open, me.id()), (&closed, open.id())]
        .map(|(site, analyst)| site.worker(&["--data", "data", "--allow", &analyst.to_string()]));
    me.home().add_site(&workers[0].site("open")).unwrap();
    me.home().add_site(&workers[1].site("closed")).unwrap();
    let check = me.run(&["site", "check"]);
    assert_mentions(
        &check.stdout,
        &[
            "open: ok",
            "3 datasets",
            "open/x.csv: 40 x 3 matrix",
            "open/ragged.csv: ",
        ],
    );
    assert_mentions(check.failure(), &["site `closed`", "does not admit"]);
    assert_eq!(
        me.run(&["datasets", "open/wards/people.csv"]).success(),
        "open/wards/people.csv: 12 x 2 frame, release level summaries, privacy budget left: epsilon 4 (rho 0.3111)\n  1  age  numbers\n  2  sex  text\n"
    );
    assert!(
        !workers[0].log().contains("people.csv"),
        "a sound table is no cause for a warning"
    );
    assert_mentions(
        open.run(&["datasets", "--site", "here=data"]).success(),
        &["here/x.csv: 40 x 3"],
    );
}

#[test]
fn a_worker_that_is_set_up_wrongly_says_why_and_does_not_start() {
    let site = site_with_records();
    let id = site.id().to_string();
    let taken = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let allowing = |more: &[&str]| {
        site.run(&[&["worker", "--allow", &id, "--device", "cpu"], more].concat())
            .failure()
    };
    let free = "--listen=127.0.0.1:0";
    assert_mentions(
        site.run(&["worker", "--data", "data", free]).failure(),
        &["--allow"],
    );
    assert_mentions(allowing(&[free]), &["--data"]);
    assert_mentions(allowing(&[free, "--data", "absent"]), &["absent"]);
    assert_mentions(allowing(&[free, "--data", "."]), &["key", "data folder"]);
    assert_mentions(
        allowing(&[free, "--data", "data", "--audit-log", "data/new/log"]),
        &["audit log", "data folder"],
    );
    assert_mentions(
        allowing(&[free, "--data", "data", "--audit-log", "home"]),
        &["cannot write the audit log"],
    );
    assert_mentions(
        allowing(&[free, "--data", "data", "--relay", "relay:443"]),
        &["https://HOST"],
    );
    assert_mentions(
        allowing(&["--data", "data", "--listen", &taken]),
        &["cannot listen", &taken],
    );
    for (config, words) in [
        ("relase = \"rows\"", "`relase`"),
        ("release = \"all\"", "`private`, `summaries`, `rows`"),
        ("version = 2", "version 2"),
        ("[limits]\nmemmory = \"1GiB\"", "`memmory`"),
        ("[thresholds]\nmin_grup = 3", "`min_grup`"),
        (&format!("[[grant]]\nanalyst = \"{id}\""), "`dataset`"),
    ] {
        site.write("site.toml", config);
        assert_mentions(
            allowing(&[free, "--data", "data", "--config", "site.toml"]),
            &["site.toml", words],
        );
    }
}
