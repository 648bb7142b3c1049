//! Keys, dialling in, and what a round trip promises.

use std::net::UdpSocket;
use std::time::Duration;

use fedmat::coordinator::{Session, SessionBuilder};
use fedmat::engine::Cancel;
use fedmat::matrix::{Dense, Rect, Shape};
use fedmat::net::{
    FailureKind, Fragment, Identity, Input, LinkError, LinkOptions, Links, Open, Request, Site,
};
use fedmat::ops::{Op, Scan};
use fedmat::policy::Level;
use ndarray::{Axis, concatenate};

use super::client::{Client, SUM, TOTAL, cells, chain, failure, host, records, site_with_records};
use crate::support::{assert_mentions, eventually};

#[test]
fn a_worker_turns_an_unknown_key_away_and_goes_on_serving() {
    let [analyst, stranger] = [(); 2].map(|()| Identity::generate());
    let worker = host().allow(analyst.id()).start().unwrap();
    assert_mentions(
        Client::of(&stranger, &worker).list().unwrap_err(),
        &["north", "does not admit", "fedmat id"],
    );
    assert_eq!(Client::of(&analyst, &worker).total("x").unwrap(), TOTAL);
    assert_eq!(
        (
            worker.metrics().refused_connections,
            worker.metrics().accepted_connections
        ),
        (1, 1)
    );
}

#[test]
fn an_analyst_refuses_a_worker_with_another_key() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let pinned = Site::new(
        "north",
        worker.address().map(|at| at.to_string()),
        Identity::generate().id(),
    )
    .unwrap();
    assert_mentions(
        Client::new(&analyst, pinned).list().unwrap_err(),
        &["north", &worker.id().to_string()],
    );
    assert_eq!(worker.metrics().accepted_connections, 0);
}

#[test]
fn addresses_name_a_site_or_its_host_and_port() {
    let site = |name, address: &str| {
        Site::new(name, Some(address.to_owned()), Identity::generate().id()).unwrap()
    };
    let sites = vec![site("north", "127.0.0.1:1"), site("south", "127.0.0.1:2")];
    let links = Links::new(Identity::generate(), sites, LinkOptions::default()).unwrap();
    for address in [
        "south/a/b.csv",
        "127.0.0.1:2/a/b.csv",
        "localhost:2/a/b.csv",
    ] {
        let (site, path) = links.resolve(address).unwrap();
        assert_eq!((links.name(site), path.as_str()), ("south", "a/b.csv"));
    }
    assert_mentions(
        links.resolve("east/x").unwrap_err(),
        &["`east`", "north, south"],
    );
    assert!(matches!(links.resolve("north"), Err(LinkError::Address(_))));
}

#[test]
fn blocks_of_every_layout_arrive_bit_for_bit() {
    let analyst = Identity::generate();
    let worker = host().allow(analyst.id()).start().unwrap();
    let client = Client::of(&analyst, &worker);
    let bits =
        (0..900_000_u64).map(|cell| f64::from_bits(cell.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let whole = Dense::new(Shape::new(300_000, 3), bits.collect::<Vec<_>>());
    for (rows, cols) in [
        (0..0, 0..3),
        (0..5, 1..1),
        (7..8, 2..3),
        (1..9, 0..2),
        (0..300_000, 0..3),
        (3..299_999, 1..3),
    ] {
        let sent = whole.slice(Rect::new(rows, cols));
        let back = client
            .run(chain(Input::Upload(sent.clone().into()), &[]))
            .unwrap()
            .remove(0);
        assert_eq!(back.shape(), sent.shape());
        assert!(
            cells(&back)
                .iter()
                .zip(sent.to_vec())
                .all(|(a, b)| a.to_bits() == b.to_bits())
        );
    }
    let stats = client.links.stats();
    assert_eq!(
        (stats.round_trips, stats.bytes_sent),
        (6, worker.metrics().received_bytes)
    );
    assert!(
        (stats.bytes_received / 8).abs_diff(900_000 + 2 * 299_996) < 100,
        "{stats:?}"
    );
}

#[test]
fn a_round_trip_that_fails_at_one_site_leaves_nothing_at_the_other() {
    let analyst = Identity::generate();
    let workers = [Level::Rows, Level::Summaries]
        .map(|level| host().allow(analyst.id()).release(level).start().unwrap());
    let sites = vec![
        workers[0].site("open").unwrap(),
        workers[1].site("strict").unwrap(),
    ];
    let links = Links::new(analyst, sites, LinkOptions::default()).unwrap();
    let to_all = |request: Request| {
        links.exchange(
            links.sites().map(|(id, _)| (id, request.clone())).collect(),
            &Cancel::default(),
        )
    };
    to_all(Request::Open(vec![Open {
        path: "x".to_owned(),
        options: Default::default(),
        id: 0,
    }]))
    .unwrap();
    let error = to_all(Request::Run(Fragment {
        keep: vec![(1, 1)],
        ..chain(Input::Held(0), &[Op::Reverse])
    }))
    .unwrap_err();
    assert_eq!(
        (error.site(), error.failure().unwrap().slot),
        (Some("strict"), Some(1))
    );
    assert!(workers[0].metrics().memory_bytes > 0);
    to_all(Request::Run(Fragment::default())).unwrap();
    assert_eq!(
        workers
            .each_ref()
            .map(|worker| worker.metrics().memory_bytes),
        [0, 0]
    );
    assert_mentions(
        failure(
            FailureKind::Dataset,
            to_all(Request::Run(chain(Input::Held(1), &[SUM]))),
        ),
        &["no longer"],
    );
}

#[test]
fn one_analyst_drives_64_workers() {
    let parts: Vec<_> = (1..=64).map(|site| records() * f64::from(site)).collect();
    let pooled = concatenate(
        Axis(0),
        &parts.iter().map(|part| part.view()).collect::<Vec<_>>(),
    )
    .unwrap();
    let embed =
        |builder: SessionBuilder, (part, site)| builder.dataset(format!("site{site}"), "x", part);
    let session = parts
        .into_iter()
        .zip(0..)
        .fold(Session::builder().release(Level::Rows), embed)
        .build()
        .unwrap();
    let x = session
        .federated(&Vec::from_iter((0..64).map(|site| format!("site{site}/x"))))
        .unwrap();
    assert_eq!(
        x.t().matmul(&x).unwrap().to_array().unwrap(),
        pooled.t().dot(&pooled)
    );
    assert_eq!(
        (session.stats().round_trips, session.stats().sites.len()),
        (2, 64)
    );
    let mut running = pooled;
    running.accumulate_axis_inplace(Axis(0), |above, cell| *cell += above);
    assert_eq!(x.scan(Scan::Sum).unwrap().to_array().unwrap(), running);
}

fn listening(analyst: &Identity, site: Site, socket: &UdpSocket, wait_for: Duration) -> Client {
    let mut options = LinkOptions::default();
    (options.listener, options.wait_for) = (Some(socket.try_clone().unwrap()), wait_for);
    Client::with(analyst, site, options)
}

#[test]
fn a_site_with_no_open_port_dials_in_for_one_run_after_another() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let worker = site.worker(&[
        "--data",
        "data",
        "--allow",
        &analyst.id().to_string(),
        "--join",
        &address,
    ]);
    assert_eq!(worker.site("north").address(), None);
    for _ in 0..2 {
        let client = listening(
            &analyst,
            worker.site("north"),
            &socket,
            Duration::from_secs(60),
        );
        assert_eq!(client.total("x.csv").unwrap(), TOTAL);
    }
}

#[test]
fn dialling_in_checks_both_keys_and_the_missing_site_is_named() {
    let [analyst, other] = [(); 2].map(|()| Identity::generate());
    for (admitted, pinned) in [(other.id(), None), (analyst.id(), Some(other.id()))] {
        let (site, socket) = (site_with_records(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let known = Site::new("north", None, pinned.unwrap_or(site.id())).unwrap();
        let client = listening(&analyst, known, &socket, Duration::from_millis(100));
        let address = socket.local_addr().unwrap().to_string();
        let worker = site.worker(&[
            "--data",
            "data",
            "--allow",
            &admitted.to_string(),
            "--join",
            &address,
        ]);
        let complaint = if pinned.is_some() {
            "does not admit"
        } else {
            "not the expected one"
        };
        eventually("the worker says why it cannot join", || {
            worker.log().contains(complaint)
        });
        assert_mentions(client.list().unwrap_err(), &["dial in: north"]);
    }
}
