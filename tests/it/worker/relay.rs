//! Analysts and workers that meet at a relay, directly or through a proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::client::site_with_records;
use crate::support::{Installation, Ran, WorkerProcess, assert_mentions, eventually};

/// Moves 8 MB each way, and prints 7140 and 0.
const SCRIPT: &str = "X = federated(addresses=list('north/x.csv'))
    W = cumsum(rand(rows=3, cols=300000, seed=1))
    print(sum(X)); print(max(abs(colSums(X %*% W) - colSums(X) %*% W)) > 1e-6)";

/// A proxy that knows one host, `relay.test`, and wants a password.
struct Proxy {
    url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    /// Towards the relay, it alters each read of over 200 bytes after the first `intact` bytes.
    fn start(relay: SocketAddr, intact: usize) -> Self {
        let (listener, tunnels) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<AtomicUsize>::default(),
        );
        let (url, count) = (
            format!("http://ann:secret@{}", listener.local_addr().unwrap()),
            tunnels.clone(),
        );
        let copy = |mut from: &TcpStream, mut to: &TcpStream, intact: usize| {
            let (mut buffer, mut passed) = (vec![0; 1 << 16], 0);
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                buffer[len - 1] ^= u8::from(passed > intact && len > 200);
                passed += len;
                to.write_all(&buffer[..len]).ok();
            }
            to.shutdown(Shutdown::Both).ok();
        };
        let tunnel = move |mut near: TcpStream| {
            let lines = BufReader::new(&near).lines().map_while(Result::ok);
            let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
            if !head.starts_with("CONNECT relay.test:") || !head.contains("YW5uOnNlY3JldA==") {
                return near.write_all(b"HTTP/1.1 407 Who\r\n\r\n");
            }
            let far = TcpStream::connect(relay)?;
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            thread::scope(|scope| {
                scope.spawn(|| copy(&far, &near, usize::MAX));
                copy(&near, &far, intact);
            });
            Ok(())
        };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::Relaxed);
                thread::spawn(move || tunnel(near));
            }
        });
        Self { url, tunnels }
    }
}

struct Scene {
    host: Installation,
    site: Installation,
    analyst: Installation,
}

impl Scene {
    fn new() -> Self {
        let analyst = Installation::new();
        analyst.write("s.dml", SCRIPT);
        Self {
            host: Installation::new(),
            site: site_with_records(),
            analyst,
        }
    }

    fn relay(&self, address: &str, more: &[&str]) -> WorkerProcess {
        let mut command = self.host.command();
        let allowed = [&self.site, &self.analyst].map(|end| format!("--allow={}", end.id()));
        command
            .args(["relay", "--log-format=json", "--listen", address])
            .args(allowed)
            .args(more);
        self.host.serve(command)
    }

    fn worker(&self, url: &str, environment: &[(&str, &str)]) -> WorkerProcess {
        let mut command = self.site.command();
        command.args([
            "worker",
            "--log-format=json",
            "--device=cpu",
            "--data=data",
            "--release=rows",
            "--relay",
            url,
        ]);
        command
            .arg(format!("--allow={}", self.analyst.id()))
            .envs(environment.iter().copied());
        self.analyst
            .run(&["site", "add", "north", url, &self.site.id().to_string()])
            .success();
        self.site.serve(command)
    }

    fn script(&self, environment: &[(&str, &str)]) -> Command {
        let mut command = self.analyst.command();
        command
            .args(["run", "s.dml", "--device=cpu"])
            .envs(environment.iter().copied());
        command
    }

    fn run(&self, environment: &[(&str, &str)]) -> Ran {
        self.script(environment).output().unwrap().into()
    }
}

#[test]
fn both_ends_reach_a_relay_with_a_certificate_through_a_proxy() {
    let scene = Scene::new();
    let made = rcgen::generate_simple_self_signed(["relay.test".to_owned()]).unwrap();
    scene.host.write("cert.pem", made.cert.pem());
    scene
        .host
        .write("key.pem", made.signing_key.serialize_pem());
    let relay = scene.relay("127.0.0.1:0", &["--cert=cert.pem", "--key=key.pem"]);
    let (proxy, certificate) = (
        Proxy::start(relay.address(), usize::MAX),
        scene.host.path("cert.pem"),
    );
    let environment = [
        ("HTTPS_PROXY", &*proxy.url),
        ("SSL_CERT_FILE", certificate.to_str().unwrap()),
    ];
    let worker = scene.worker("https://relay.test", &environment);
    assert_eq!(scene.run(&environment).success(), "7140.0\nFALSE\n");
    assert!(proxy.tunnels.load(Ordering::Relaxed) >= 2 && !worker.log().contains("\"listen\""));

    assert_mentions(
        scene.run(&environment[..1]).failure(),
        &["north", "certificate"],
    );
    let guess = proxy.url.replace("secret", "guess");
    let refusal = scene.run(&[("HTTPS_PROXY", &guess)]).failure();
    assert_mentions(&refusal, &["proxy", "authorization"]);
    assert!(!refusal.contains("guess"));
}

#[test]
fn many_runs_share_a_worker_and_a_stranger_is_turned_away() {
    let scene = Scene::new();
    let relay = scene.relay("127.0.0.1:0", &[]);
    let url = format!("http://{}", relay.address());
    let _worker = scene.worker(&url, &[]);
    scene.analyst.write(
        "s.dml",
        "print(sum(federated(addresses=list('north/x.csv'))))",
    );
    for run in [(); 12].map(|()| scene.script(&[]).spawn().unwrap()) {
        assert_eq!(
            Ran::from(run.wait_with_output().unwrap()).success(),
            "7140.0\n"
        );
    }

    let stranger = Installation::new();
    stranger
        .run(&["site", "add", "north", &url, &scene.site.id().to_string()])
        .success();
    assert_mentions(
        stranger.run(&["datasets"]).failure(),
        &["the relay does not admit this key"],
    );
    assert_mentions(relay.log(), &["turned away", &stranger.id().to_string()]);
    scene
        .analyst
        .run(&["site", "add", "south", &url, &stranger.id().to_string()])
        .success();
    assert_mentions(
        scene.analyst.run(&["datasets", "south"]).failure(),
        &["not at the relay"],
    );
}

#[test]
fn a_run_survives_a_restart_of_the_relay() {
    let scene = Scene::new();
    let relay = scene.relay("127.0.0.1:0", &[]);
    let address = relay.address().to_string();
    let worker = scene.worker(&format!("http://{address}"), &[]);
    let text = "X = federated(addresses=list('north/x.csv')) + 1; total = 0
        for (i in 1:2000) { total = total + sum(X * i); if (total < 0) stop('wrong') }
        print(total / 2001000)";
    scene.analyst.write("s.dml", text);
    let run = scene.script(&[]).arg("--retry-for=60s").spawn().unwrap();
    eventually("the run has begun", || {
        worker.log().contains("\"connected\"")
    });
    drop(relay);
    let again = scene.relay(&address, &[]);
    assert_eq!(
        Ran::from(run.wait_with_output().unwrap()).success(),
        "7260.0\n"
    );
    assert_mentions(again.log(), &["joined"]);
}

#[test]
fn altered_bytes_give_an_error() {
    let scene = Scene::new();
    let relay = scene.relay("127.0.0.1:0", &[]);
    let clean = Proxy::start(relay.address(), usize::MAX);
    let _worker = scene.worker("http://relay.test", &[("HTTPS_PROXY", &clean.url)]);
    thread::scope(|scope| {
        let runs = [700, 1 << 20].map(|intact| {
            let proxy = Proxy::start(relay.address(), intact);
            let mut script = scene.script(&[("HTTPS_PROXY", &proxy.url)]);
            scope.spawn(move || Ran::from(script.output().unwrap()))
        });
        for run in runs {
            assert_mentions(run.join().unwrap().failure(), &["north"]);
        }
    });
}
