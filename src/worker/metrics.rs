//! A worker's counts, and the port that shows them. None depends on a cell's value.

use std::io;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::policy::Balance;

const MAX_HTTP_REQUEST: u64 = 8 << 10;
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HTTP_CLIENTS: usize = 32;

/// Declares each count once, for the struct and for Prometheus.
macro_rules! metrics {
    ($($field:ident $kind:literal $help:literal,)*) => {
        /// What one worker is doing, and has done since it started.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct Metrics {
            /// Whether the worker takes connections and its audit log takes lines.
            pub healthy: bool,
            /// Each privacy budget. There are none while the ledger cannot be read.
            pub budgets: Vec<Balance>,
            /// How long requests took, from their first byte until their reply was ready.
            pub request_seconds: Latencies,
            $(#[doc = $help] pub $field: u64,)*
        }

        impl Metrics {
            /// The counts in Prometheus's text format.
            pub fn to_prometheus(&self) -> String {
                let healthy = sample("healthy", "gauge", "1 while the worker can serve.", self.healthy.into());
                [healthy, $(sample(stringify!($field), $kind, $help, self.$field),)* self.request_seconds.samples(), budget_samples(&self.budgets)].concat()
            }
        }
    };
}

metrics! {
    connections "gauge" "Connections that are open.",
    running_requests "gauge" "Requests that are being worked on.",
    memory_bytes "gauge" "Memory in datasets, results and uploads.",
    memory_limit_bytes "gauge" "The limit on that memory.",
    gpu_memory_bytes "gauge" "Memory in the buffers that are in use on the GPU.",
    accepted_connections "counter" "Connections that were accepted.",
    refused_connections "counter" "Connections that were turned away.",
    requests "counter" "Requests that were answered.",
    failed_requests "counter" "Requests that were answered with a failure.",
    releases "counter" "Values that left the site.",
    refusals "counter" "Requests that the grants, the release rules, the limits or the host refused.",
    received_bytes "counter" "Bytes of requests.",
    sent_bytes "counter" "Bytes of replies.",
    cpu_kernels "counter" "Kernels that ran on the CPU.",
    gpu_kernels "counter" "Kernels that ran on the GPU.",
}

fn sample(name: &str, kind: &str, help: &str, value: u64) -> String {
    let name = format!(
        "fedmat_{name}{}",
        if kind == "counter" { "_total" } else { "" }
    );
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
}

/// A histogram of durations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Latencies {
    /// How many were at most each of the [`BOUNDS`](Self::BOUNDS).
    pub at_most: [u64; Self::BOUNDS.len()],
    /// How many there were.
    pub count: u64,
    /// Their total.
    pub total_micros: u64,
}

impl Latencies {
    /// In seconds.
    pub const BOUNDS: [f64; 11] = [
        0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0,
    ];

    pub(super) fn add(&mut self, took: Duration) {
        self.count += 1;
        self.total_micros += took.as_micros() as u64;
        for (count, bound) in self.at_most.iter_mut().zip(Self::BOUNDS) {
            *count += u64::from(took.as_secs_f64() <= bound);
        }
    }

    fn samples(&self) -> String {
        let (name, count, sum) = (
            "fedmat_request_seconds",
            self.count,
            self.total_micros as f64 / 1e6,
        );
        let bucket = |(bound, count)| format!("{name}_bucket{{le=\"{bound}\"}} {count}\n");
        let buckets = String::from_iter(Self::BOUNDS.iter().zip(self.at_most).map(bucket));
        format!(
            "# HELP {name} How long requests took.\n# TYPE {name} histogram\n{buckets}\
             {name}_bucket{{le=\"+Inf\"}} {count}\n{name}_sum {sum}\n{name}_count {count}\n"
        )
    }
}

fn budget_samples(budgets: &[Balance]) -> String {
    let name = "fedmat_budget_left_epsilon";
    let line = |balance: &Balance| {
        let account = balance
            .account
            .replace('\\', r"\\")
            .replace('"', r#"\""#)
            .replace('\n', r"\n");
        format!(
            "{name}{{account=\"{account}\"}} {:.6}\n",
            balance.left().epsilon()
        )
    };
    let lines = String::from_iter(budgets.iter().map(line));
    format!("# HELP {name} What is left of each privacy budget.\n# TYPE {name} gauge\n{lines}")
}

/// Answers `GET /metrics` and `GET /health` until it is dropped.
pub(super) async fn serve(listener: TcpListener, read: impl Fn() -> Metrics) {
    let mut clients = JoinSet::new();
    loop {
        while clients.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, _)) if clients.len() < MAX_HTTP_CLIENTS => {
                clients.spawn(timeout(HTTP_TIMEOUT, answer(stream, read())));
            }
            _ => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(mut stream: TcpStream, metrics: Metrics) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_HTTP_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    let (status, body) = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => ("200 OK", metrics.to_prometheus()),
        ["GET", "/health", ..] if metrics.healthy => ("200 OK", "ok\n".to_owned()),
        ["GET", "/health", ..] => (
            "503 Service Unavailable",
            "stopping, or the audit log fails\n".to_owned(),
        ),
        _ => ("404 Not Found", "try /metrics or /health\n".to_owned()),
    };
    let headers = format!(
        "Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    stream
        .write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
        .await
}
