//! A worker inside a Rust host.

use std::io;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use fedmat::net::{FailureKind, Identity, PeerId};
use fedmat::policy::Level;
use fedmat::worker::{Access, Action, Admission, DataSource, Dataset, SourceError};

use super::client::{Client, SUM, TOTAL, failure, host, records};
use crate::support::assert_mentions;

#[test]
fn an_array_is_shared_with_the_host_and_can_be_replaced() {
    let (analyst, shared) = (Identity::generate(), records().into_shared());
    let worker = host()
        .dataset("x", shared.clone())
        .allow(analyst.id())
        .start()
        .unwrap();
    assert!(!shared.is_unique());
    let client = Client::of(&analyst, &worker);
    let earlier = client.open("x").unwrap();
    worker.set_dataset(
        "x",
        Dataset::from(records() * 2.0).with_names(["a", "b", "c"]),
    );
    assert_eq!(
        (
            client.fetch(earlier, &[SUM]).unwrap()[0],
            client.total("x").unwrap()
        ),
        (TOTAL, 2.0 * TOTAL)
    );
    client.free(earlier);
    assert!(shared.is_unique());
    worker.remove_dataset("x");
    failure(FailureKind::Dataset, client.open("x"));
}

#[test]
fn a_hosts_source_is_served_and_its_errors_stay_at_the_site() {
    struct Store;
    impl DataSource for Store {
        fn names(&self) -> Vec<String> {
            vec!["good".to_owned(), "bad".to_owned()]
        }

        fn load(&self, name: &str) -> Result<Dataset, SourceError> {
            if name == "good" {
                Ok(records().into())
            } else {
                Err("row 3 holds 31337".into())
            }
        }
    }
    let analyst = Identity::generate();
    let worker = host().source(Store).allow(analyst.id()).start().unwrap();
    let client = Client::of(&analyst, &worker);
    assert_eq!(client.list().unwrap(), ["bad", "good", "x"]);
    assert_eq!(client.total("good").unwrap(), TOTAL);
    assert!(!failure(FailureKind::Dataset, client.open("bad")).contains("31337"));
}

#[test]
fn a_host_decides_who_is_admitted_and_can_change_its_mind() {
    struct OpeningHours(Arc<AtomicBool>);
    impl Admission for OpeningHours {
        fn admits(&self, _: PeerId) -> bool {
            true
        }

        fn access(&self, _: PeerId, _: &str) -> Option<Access> {
            self.0
                .load(Ordering::SeqCst)
                .then(|| Level::Summaries.into())
        }
    }
    let is_open = Arc::new(AtomicBool::new(true));
    let worker = host()
        .admission(OpeningHours(is_open.clone()))
        .start()
        .unwrap();
    let client = Client::of(&Identity::generate(), &worker);
    let x = client.open("x").unwrap();
    is_open.store(false, Ordering::SeqCst);
    assert_mentions(client.fetch(x, &[SUM]).unwrap_err(), &["withdrew"]);
    assert_eq!(worker.metrics().releases, 0);
}

#[test]
fn a_hook_hears_each_event_and_its_failure_stops_a_release() {
    let (analyst, (sender, heard)) = (Identity::generate(), mpsc::channel());
    let hooked = host().on_audit(move |event| sender.send(event.action).map_err(io::Error::other));
    let worker = hooked.allow(analyst.id()).start().unwrap();
    let client = Client::of(&analyst, &worker);
    let x = client.open("x").unwrap();
    client.fetch(x, &[SUM]).unwrap();
    assert_eq!(
        heard.try_iter().collect::<Vec<_>>(),
        [Action::Connect, Action::Open, Action::Release]
    );
    drop(heard);
    failure(FailureKind::Internal, client.fetch(x, &[SUM]));
}

#[test]
fn two_workers_in_one_process_share_nothing_and_give_their_ports_back() {
    let [first, second] = [(); 2].map(|()| Identity::generate());
    let [north, south] =
        [&first, &second].map(|analyst| host().allow(analyst.id()).start().unwrap());
    assert_eq!(Client::of(&first, &north).total("x").unwrap(), TOTAL);
    assert_mentions(
        Client::of(&first, &south).list().unwrap_err(),
        &["does not admit"],
    );
    assert_eq!((north.metrics().releases, south.metrics().releases), (1, 0));
    let address = north.address().unwrap();
    north.shutdown();
    UdpSocket::bind(address).unwrap();
    assert_eq!(Client::of(&second, &south).total("x").unwrap(), TOTAL);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_host_brings_its_own_runtime_and_socket() {
    let (analyst, socket) = (
        Identity::generate(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = socket.local_addr().unwrap();
    let worker = host()
        .runtime(tokio::runtime::Handle::current())
        .socket(socket)
        .allow(analyst.id())
        .start()
        .unwrap();
    assert_eq!(worker.address(), Some(address));
    assert_eq!(Client::of(&analyst, &worker).total("x").unwrap(), TOTAL);
    worker.shutdown_async().await;
}
