//! `fedmat run` against worker processes: bad input, and faults as an analyst at a terminal meets
//! them.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::process::Child;

use fedmat::net::{Identity, Site};

use super::client::site_with_records;
use crate::support::{Installation, Ran, WorkerProcess, assert_mentions, eventually, signal};

const OPEN: &str = "X = federated(addresses=list('north/x.csv', 'south/x.csv'))\n";
/// Each line that it prints is the sum over both sites.
const ENDLESS_SUMS: &str = "while (TRUE) { print(sum(X * 1)) }";
/// One request that takes minutes, and holds memory meanwhile.
const LONG_JOB: &str = "W = X %*% matrix(0.001, 3, 1500); A = matrix(0.001, 1500, 1500)
    for (i in 1:100000) { W = sin(W %*% A) }
    print(sum(W))";

/// An analyst who knows the workers `north` and `south`, at `rows`.
struct Study {
    desk: Installation,
    workers: Vec<WorkerProcess>,
    sites: [Installation; 2],
}

impl Study {
    fn start() -> Self {
        let mut study = Self {
            desk: Installation::new(),
            workers: Vec::new(),
            sites: [(); 2].map(|()| site_with_records()),
        };
        for (site, name) in ["north", "south"].into_iter().enumerate() {
            study.workers.push(study.serve(site, "127.0.0.1:0"));
            study
                .desk
                .home()
                .add_site(&study.workers[site].site(name))
                .unwrap();
        }
        study
    }

    fn serve(&self, site: usize, listen: &str) -> WorkerProcess {
        let analyst = self.desk.id().to_string();
        self.sites[site].worker(&[
            "--data",
            "data",
            "--allow",
            &analyst,
            "--release",
            "rows",
            "--listen",
            listen,
        ])
    }

    fn run(&self, script: &str) -> Ran {
        Run::start(&self.desk, script, &[]).finish()
    }

    fn is_idle(&self) -> bool {
        self.workers
            .iter()
            .all(|worker| worker.metric("connections") + worker.metric("running_requests") == 0)
    }

    fn memory(&self) -> Vec<u64> {
        self.workers
            .iter()
            .map(|worker| worker.metric("memory_bytes"))
            .collect()
    }
}

/// A `fedmat run` in progress. Dropping it kills it.
struct Run<'a> {
    desk: &'a Installation,
    child: Child,
}

impl<'a> Run<'a> {
    fn start(desk: &'a Installation, script: &str, flags: &[&str]) -> Self {
        desk.write("script.dml", script);
        let mut command = desk.command();
        command
            .args(["run", "script.dml", "--device", "cpu"])
            .args(flags);
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(desk.path(name)).unwrap());
        Self {
            desk,
            child: command.stdout(stdout).stderr(stderr).spawn().unwrap(),
        }
    }

    fn so_far(&self, stream: &str) -> String {
        fs::read_to_string(self.desk.path(stream)).unwrap()
    }

    fn finish(mut self) -> Ran {
        eventually("the run ends", || self.child.try_wait().unwrap().is_some());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.so_far("stdout"),
            stderr: self.so_far("stderr"),
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn bad_input_names_its_cause_and_the_workers_keep_serving() {
    let study = Study::start();
    study.sites[1].write("data/ragged.csv", "1,2\n3,4\n5\n6,7\n");
    let ranged = |rows: &str| {
        format!("Y = federated(addresses=list('north/x.csv', 'south/x.csv'), ranges=list({rows}))")
    };
    let cases: [(&str, &[&str]); 10] = [
        ("Y = (X + ", &["expected"]),
        ("Y = X %*% X", &["80 x 3"]),
        ("Y = X[70:81, ]", &["81", "80"]),
        (
            "Y = federated(addresses=list('south/absent.csv'))",
            &["site `south`", "no dataset \"absent.csv\""],
        ),
        ("Y = read('absent.csv')", &["absent.csv"]),
        (
            "Y = federated(addresses=list('south/ragged.csv'))",
            &["site `south`", "ragged.csv", "line 3"],
        ),
        (
            "Y = federated(addresses=list('east/x.csv'))",
            &["`east` is not a known site"],
        ),
        (
            &ranged("list(0, 0), list(40, 3), list(40, 0), list(90, 3)"),
            &["south/x.csv", "40 x 3", "50 x 3"],
        ),
        (
            &ranged("list(0, 0), list(40, 3), list(41, 0), list(81, 3)"),
            &["gap"],
        ),
        (
            &ranged("list(0, 0), list(40, 3), list(39, 0), list(79, 3)"),
            &["overlap"],
        ),
    ];
    for (line, words) in cases {
        let complaint = study.run(&format!("{OPEN}{line}")).failure();
        assert_mentions(&complaint, &[words, &["script.dml:2"]].concat());
    }

    let stranger = Installation::new();
    study
        .desk
        .home()
        .sites()
        .unwrap()
        .iter()
        .for_each(|site| stranger.home().add_site(site).unwrap());
    assert_mentions(
        Run::start(&stranger, OPEN, &[]).finish().failure(),
        &["site `north`", "does not admit this key"],
    );
    let impostor = Site::new(
        "west",
        Some(study.workers[0].address().to_string()),
        Identity::generate().id(),
    )
    .unwrap();
    study.desk.home().add_site(&impostor).unwrap();
    assert_mentions(
        study.run(&OPEN.replace("north", "west")).failure(),
        &["site `west`", "not the expected one"],
    );

    assert_eq!(
        study.run(&format!("{OPEN}print(sum(X))")).success(),
        "14280.0\n"
    );
}

/// Starts a long job, sends its analyst a signal, and waits until the workers are as they were.
fn abandon_a_long_job(how: &str) -> Ran {
    let study = Study::start();
    study.run(OPEN).success();
    let baseline = study.memory();
    let run = Run::start(&study.desk, &format!("{OPEN}{LONG_JOB}"), &[]);
    eventually("both sites work", || {
        study
            .memory()
            .iter()
            .zip(&baseline)
            .all(|(now, before)| now > before)
    });
    signal(&run.child, how);
    let ran = run.finish();
    eventually("the workers stop", || study.is_idle());
    assert_eq!(study.memory(), baseline);
    ran
}

#[test]
fn ctrl_c_stops_the_workers_and_frees_their_memory() {
    assert_eq!(abandon_a_long_job("INT").code, Some(130));
}

#[test]
fn a_retrying_run_outlives_a_killed_worker_and_gives_the_same_result() {
    let mut study = Study::start();
    // It prints more than a pipe holds, so it cannot end before the test reads.
    let step = format!(
        "C = sqrt(C + X) + i; print(sum(C) + '{}')",
        " ".repeat(2000)
    );
    let script = format!("{OPEN}C = cumsum(X); for (i in 1:100) {{ {step} }}");
    let undisturbed = study.run(&script).success();
    let before = study.workers[1].metric("requests_total");
    let run = study
        .desk
        .command()
        .args(["run", "script.dml", "--device", "cpu", "--retry-for", "1m"])
        .spawn()
        .unwrap();
    eventually("the run is under way", || {
        study.workers[1].metric("requests_total") > before + 10
    });
    let address = study.workers.remove(1).address().to_string();
    let _restarted = study.serve(1, &address);
    let ran = Ran::from(run.wait_with_output().unwrap());
    assert_mentions(&ran.stderr, &["site `south`", "retrying for 1m"]);
    assert_eq!(ran.success(), undisturbed);
}

// The rest wait for a timeout, so one test in `faults` runs them all at once.

pub fn a_silenced_worker_fails_the_run(how: &str) {
    let study = Study::start();
    let run = Run::start(&study.desk, &format!("{OPEN}{ENDLESS_SUMS}"), &[]);
    eventually("the run is under way", || !run.so_far("stdout").is_empty());
    study.workers[1].signal(how);
    let ran = run.finish();
    assert!(
        ran.stdout.lines().all(|sum| sum == "14280.0"),
        "a partial sum was printed"
    );
    assert_mentions(ran.failure(), &["site `south`", "lost", "script.dml:2"]);
}

pub fn a_vanished_analyst_frees_the_workers() {
    assert_eq!(abandon_a_long_job("KILL").code, None);
}

pub fn an_unreachable_site_is_named() {
    let (desk, deaf) = (Installation::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = deaf.local_addr().unwrap().to_string();
    desk.run(&[
        "site",
        "add",
        "north",
        &address,
        &Identity::generate().id().to_string(),
    ])
    .success();
    let ran = Run::start(&desk, "X = federated(addresses=list('north/x.csv'))", &[]).finish();
    assert_mentions(
        ran.failure(),
        &[
            "site `north`",
            &address,
            "firewall blocks UDP",
            "script.dml:1",
        ],
    );
}

pub fn a_run_waits_for_a_site_to_dial_in() {
    let (desk, sites) = (Installation::new(), [(); 2].map(|()| site_with_records()));
    for (name, site) in ["north", "south"].into_iter().zip(&sites) {
        desk.run(&["site", "add", name, &site.id().to_string()])
            .success();
    }
    let run = Run::start(
        &desk,
        &format!("{OPEN}print(sum(X))"),
        &["--listen", "127.0.0.1:0"],
    );
    let hint = "a firewall blocks UDP to ";
    eventually("the run suspects the firewall", || {
        run.so_far("stderr")
            .split_once(hint)
            .is_some_and(|(_, rest)| rest.contains('\n'))
    });
    let address = run
        .so_far("stderr")
        .split_once(hint)
        .unwrap()
        .1
        .trim()
        .to_owned();
    let join = |site: &Installation| {
        site.worker(&[
            "--data",
            "data",
            "--allow",
            &desk.id().to_string(),
            "--join",
            &address,
        ])
    };
    let _north = join(&sites[0]);
    eventually("only one is missing", || {
        run.so_far("stderr").contains("to dial in: south\n")
    });
    let _south = join(&sites[1]);
    let ran = run.finish();
    assert_mentions(&ran.stderr, &["to dial in: north, south\n"]);
    assert_eq!(ran.success(), "14280.0\n");
}
