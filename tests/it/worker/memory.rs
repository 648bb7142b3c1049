//! No request and no file takes a worker far past its memory limit, or keeps it from other
//! analysts.

use std::io::Write;
use std::time::Duration;

use fedmat::dml::Script;
use fedmat::net::Identity;
use fedmat::{Over, Session};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Installation, WorkerProcess, assert_mentions};

const OPEN: &str = r#"X = federated(addresses=list("site/x.csv"));"#;

struct Site {
    folder: Installation,
    worker: WorkerProcess,
    analysts: [Identity; 2],
}

impl Site {
    fn new() -> Self {
        Self::on("cpu")
    }

    fn on(device: &str) -> Self {
        let (folder, analysts) = (Installation::new(), [(); 2].map(|()| Identity::generate()));
        folder.write(
            "data/x.csv",
            String::from_iter((1..=1000).map(|row| format!("{row},{}\n", row % 7 + 1))),
        );
        let allowed = analysts
            .each_ref()
            .map(|analyst| format!("--allow={}", analyst.id()));
        let worker = folder.worker(&[
            "--data=data",
            "--memory=200MiB",
            "--release=rows",
            "--threads=2",
            &format!("--device={device}"),
            &allowed[0],
            &allowed[1],
        ]);
        worker.limit_address_space(8 << 30);
        Self {
            folder,
            worker,
            analysts,
        }
    }

    fn session(&self, analyst: usize) -> Session {
        Session::builder()
            .identity(self.analysts[analyst].clone())
            .site(self.worker.site("site"))
            .build()
            .unwrap()
    }

    /// Runs `script`, and cancels it if it is still computing after `patience`.
    fn run(&self, script: &str, patience: Duration) -> Result<(), String> {
        let (session, script) = (self.session(0), Script::parse(script).unwrap());
        let (done, has_ended) = std::sync::mpsc::channel::<()>();
        let cancel = session.cancel().clone();
        std::thread::spawn(move || {
            has_ended
                .recv_timeout(patience)
                .map_err(|_| cancel.cancel())
        });
        let outcome = script
            .on(&session)
            .run(&[])
            .map(drop)
            .map_err(|error| error.to_string());
        drop(done);
        outcome
    }

    #[track_caller]
    fn assert_unharmed(&self, after: &str) {
        assert!(
            self.worker.peak_bytes() < 300_000_000,
            "{} bytes after {after}",
            self.worker.peak_bytes()
        );
        crate::support::eventually("another analyst gets an answer", || {
            let total = self
                .session(1)
                .federated(&["site/x.csv"])
                .and_then(|x| x.sum(Over::All)?.to_scalar());
            total.is_ok_and(|total| total == 504_503.0)
        });
    }
}

const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn working_memory_counts() {
    let site = Site::new();
    for script in [
        "A = X[, 1]; for (i in 1:31) A = cbind(A, A); print(sum(rowSums(A)))",
        r#"print(sum(rowSums(outer(X[, 1], t(seq(1, 1e7)), "<") * 2 + 1)))"#,
        "A = as.frame(X); for (i in 1:19) A = cbind(A, A); print(sum(is.na(A)))",
    ] {
        assert_mentions(
            site.run(&format!("{OPEN}{script}"), PATIENCE).unwrap_err(),
            &["out of memory"],
        );
        site.assert_unharmed(script);
    }
    let local = site.run("print(sum(matrix(1, 4e9, 4e9)))", PATIENCE);
    assert_mentions(local.unwrap_err(), &["out of memory"]);
}

#[test]
fn jobs_at_the_same_time_share_the_limit() {
    sort_at_the_same_time(&Site::new());
}

#[test]
fn an_adapter_in_the_hosts_memory_shares_the_limit() {
    if crate::support::has_adapter() {
        sort_at_the_same_time(&Site::on("gpu"));
    }
}

fn sort_at_the_same_time(site: &Site) {
    let script = format!(
        "{OPEN} A = matrix(X[, 1] + matrix(0, 1, 1000), 1e6, 1); print(sum(order(target=A)))"
    );
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                site.run(&script, PATIENCE)
                    .map_err(|error| assert_mentions(error, &["out of memory"]))
            });
        }
    });
    site.assert_unharmed("twelve sorts");
}

#[test]
fn small_files_that_unpack_to_much_are_refused() {
    let site = Site::new();
    let repeated = |start: &str, piece: &str, times: usize| {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipped.write_all(start.as_bytes()).unwrap();
        let thousand = piece.repeat(1000);
        (0..times / 1000).for_each(|_| zipped.write_all(thousand.as_bytes()).unwrap());
        zipped.finish().unwrap()
    };
    let market = "%%MatrixMarket matrix coordinate real general\n9 9 10000000\n";
    for (name, kind, bytes) in [
        ("line.csv.gz", "matrix", repeated("1", ",1", 16_000_000)),
        (
            "endless.csv.gz",
            "matrix",
            repeated("", "1,2\n", 80_000_000),
        ),
        ("wide.csv", "frame", "1,".repeat(5_000_000).into_bytes()),
        ("x.libsvm.gz", "matrix", repeated("", "1 1:1\n", 10_000_000)),
        (
            "x.mtx.gz",
            "matrix",
            repeated(market, "1 1 1\n", 10_000_000),
        ),
    ] {
        site.folder.write(&format!("data/{name}"), bytes);
        let script = format!(r#"X = federated(addresses=list("site/{name}"), type="{kind}")"#);
        assert_mentions(site.run(&script, PATIENCE).unwrap_err(), &["out of memory"]);
        site.assert_unharmed(name);
    }
}

/// `FEDMAT_TEST_PROGRAMS` sets how many.
#[test]
fn programs_with_huge_shapes_stay_within_the_limit() {
    const GROWING: [&str; 5] = [
        "A = A[, 1] + matrix(0, 1, SIZE)",
        "A = matrix(X[, 1] + matrix(0, 1, SIZE), 1000 * SIZE, 1)",
        "A = matrix(X[, 1] + matrix(0, 1, SIZE), 1, 1000 * SIZE)",
        "A = A[1:2, 1] + matrix(0, 1, 100 * SIZE)",
        "A = table(seq(1, 1000), X[, 2], 1000, 100 * SIZE)",
    ];
    const USING: [&str; 20] = [
        "A = exp(A) * A + rowSums(A)",
        "A = cbind(A, A, A)",
        "A = rbind(A, A, A)",
        "A = t(A)",
        "A = t(A) %*% A",
        "A = A %*% t(A)",
        "A = cumsum(A)",
        "A = colVars(A)",
        "A = rowIndexMax(A)",
        "A = order(target=A, by=1)",
        "A = rev(A)",
        "A = diag(A[, 1])",
        "A = qrFactor(A)",
        "A = columnSummary(A)",
        "A = approxQuantile(A, 0.5)",
        "A = sharedHinge(A)",
        "A = as.matrix(as.frame(A))",
        "A = removeEmpty(target=A, margin=\"rows\")",
        "A = table(A[, 1] + 1, A[, 1] + 1, SIZE, SIZE)",
        "[l, s, A] = coxSums(A, A[, 1], A[, 1], matrix(0, ncol(A), 1))",
    ];
    let (site, mut random) = (Site::new(), StdRng::seed_from_u64(1));
    let programs = std::env::var("FEDMAT_TEST_PROGRAMS").map_or(40, |count| count.parse().unwrap());
    let mut refused = 0;
    for _ in 0..programs {
        let size = (10_f64.powf(random.random_range(3.0..5.0)) as usize).to_string();
        let steps = [&GROWING[..], &USING, &USING].map(|steps| *steps.choose(&mut random).unwrap());
        let script =
            format!("{OPEN} A = X; {}; print(sum(A))", steps.join("; ")).replace("SIZE", &size);
        let outcome = site.run(&script, Duration::from_millis(500));
        refused += usize::from(outcome.is_err_and(|error| error.contains("out of memory")));
        site.assert_unharmed(&script);
    }
    assert!(refused > 0);
}
