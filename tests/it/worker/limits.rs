//! Each limit refuses what is past it, and the worker carries on.

use fedmat::matrix::{Dense, Shape};
use fedmat::net::{FailureKind, Fragment, Identity, Input};
use fedmat::ops::{Op, Unary};
use fedmat::worker::{ByteSize, Limits, Worker};

use super::client::{Client, SUM, TOTAL, chain, failure, host, site_with_records};
use crate::support::{assert_mentions, eventually};

fn limited(analysts: &[&Identity], set: impl FnOnce(&mut Limits)) -> Worker {
    let mut limits = Limits::default();
    set(&mut limits);
    analysts
        .iter()
        .fold(host().limits(limits), |builder, analyst| {
            builder.allow(analyst.id())
        })
        .start()
        .unwrap()
}

fn ones(rows: usize) -> Input {
    Input::Upload(Dense::column(vec![1.0; rows]).into())
}

#[test]
fn a_request_past_a_limit_is_refused_by_name_and_the_next_is_served() {
    let abs = |times| chain(ones(1), &vec![Op::Unary(Unary::Abs); times]);
    let keeping = Fragment {
        keep: (100..111).map(|id| (0, id)).collect(),
        ..abs(0)
    };
    let huge = chain(
        ones(1),
        &[Op::Repeat(Shape::new(1 << 20, 1 << 20)), Op::Reverse, SUM],
    );
    type Tighten = fn(&mut Limits);
    let cases: [(Tighten, Fragment, &str); 6] = [
        (|limits| limits.steps = 50, abs(50), "`steps` limit is 50"),
        (|limits| limits.depth = 50, abs(51), "`depth` limit is 50"),
        (|limits| limits.values = 10, keeping, "`values` limit is 10"),
        (
            |limits| limits.message = ByteSize(1 << 20),
            chain(ones(5 << 20), &[SUM]),
            "the limit is 1048576",
        ),
        (
            |limits| limits.memory = Some(ByteSize(1 << 20)),
            chain(ones(1 << 18), &[SUM]),
            "at most 1048576",
        ),
        (
            |limits| limits.memory = Some(ByteSize(1 << 20)),
            huge,
            "at most 1048576",
        ),
    ];
    for (set, fragment, words) in cases {
        let analyst = Identity::generate();
        let worker = limited(&[&analyst], set);
        let client = Client::of(&analyst, &worker);
        assert_mentions(
            failure(FailureKind::Limit, client.run(fragment)),
            &["site `north`", words],
        );
        assert_eq!(
            (worker.metrics().memory_bytes, worker.metrics().refusals),
            (0, 1)
        );
        assert_eq!(client.total("x").unwrap(), TOTAL);
        client.run(abs(49)).unwrap();
    }
}

#[test]
fn a_full_worker_can_still_be_told_to_free_memory() {
    let analyst = Identity::generate();
    let worker = limited(&[&analyst], |limits| limits.memory = Some(ByteSize(8000)));
    let client = Client::of(&analyst, &worker);
    let all = client.keep(ones(1000), &[]).unwrap();
    failure(FailureKind::Limit, client.keep(ones(1), &[]));
    client
        .run(Fragment {
            free: vec![all],
            ..chain(ones(1), &[])
        })
        .unwrap();
    client.keep(ones(1000), &[]).unwrap();
}

#[test]
fn files_that_nobody_holds_make_way_for_work() {
    let (analyst, site) = (Identity::generate(), site_with_records());
    site.write("data/long.csv", "1\n".repeat(500_000));
    let mut limits = Limits::default();
    limits.memory = Some(ByteSize(16 << 20));
    let worker = host()
        .data(site.path("data"))
        .limits(limits)
        .allow(analyst.id())
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    for (input, ops) in [
        (ones(1), vec![Op::Repeat(Shape::new(1_800_000, 1))]),
        (ones(1_800_000), vec![]),
    ] {
        client.free(client.open("long.csv").unwrap());
        assert!(worker.metrics().memory_bytes >= 4_000_000);
        client.free(client.keep(input, &ops).unwrap());
    }
}

#[test]
fn connections_are_limited_in_all_and_for_each_analyst() {
    let [greedy, second, third] = [(); 3].map(|()| Identity::generate());
    let worker = limited(&[&greedy, &second, &third], |limits| {
        (limits.connections, limits.connections_per_analyst) = (3, 2)
    });
    let connect = |(analyst, limit)| {
        let client = Client::of(analyst, &worker);
        client
            .list()
            .map(|_| client)
            .map_err(|error| {
                assert_mentions(
                    error,
                    &["north", &format!("limit of connections, which is {limit}")],
                )
            })
            .ok()
    };
    let clients = [
        (&greedy, 2),
        (&greedy, 2),
        (&greedy, 2),
        (&second, 3),
        (&third, 3),
    ]
    .map(connect);
    assert_eq!(
        clients.each_ref().map(Option::is_some),
        [true, true, false, true, false]
    );
    drop(clients);
    eventually("the places are free", || worker.metrics().connections == 0);
    assert!(connect((&third, 3)).is_some());
}

#[test]
fn sizes_are_read_in_binary_and_decimal_units() {
    let sizes = [
        "4096",
        "1.5KiB",
        "2 MB",
        "8gib",
        "3G",
        "",
        "-1",
        "3 parsecs",
    ]
    .map(|text| text.parse().ok().map(|ByteSize(n)| n));
    assert_eq!(
        sizes,
        [
            Some(4096),
            Some(1536),
            Some(2_000_000),
            Some(8 << 30),
            Some(3 << 30),
            None,
            None,
            None
        ]
    );
}
