//! The real `fedmat` binary, in folders of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use fedmat::net::{Home, PeerId, Site};
use tempfile::TempDir;

use super::eventually;

/// A temporary working folder with a `FEDMAT_HOME` inside it.
pub struct Installation(TempDir);

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Ran {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed without a panic.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "{self:?}");
        self.stderr
    }
}

impl Installation {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file in the working folder, making its parents.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), contents).unwrap();
    }

    pub fn home(&self) -> Home {
        Home::at(self.path("home"))
    }

    pub fn id(&self) -> PeerId {
        self.home().identity().unwrap().id()
    }

    /// `fedmat`, to be run in the working folder with its output captured.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fedmat"));
        command
            .current_dir(self.0.path())
            .env("FEDMAT_HOME", self.home().path());
        for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command().args(args).output().unwrap().into()
    }

    /// [`Self::plain_worker`], where `--allow` grants `summaries` unless `args` name a level.
    pub fn worker(&self, args: &[&str]) -> WorkerProcess {
        let has = |flag: &str| args.iter().any(|arg| arg.starts_with(flag));
        let level = if has("--allow") && !has("--release") {
            &["--release", "summaries"][..]
        } else {
            &[]
        };
        self.plain_worker(&[args, level].concat())
    }

    /// Starts `fedmat worker` and waits until it serves. Unless `args` say otherwise, it runs on the
    /// CPU and gets a free port.
    pub fn plain_worker(&self, args: &[&str]) -> WorkerProcess {
        let mut command = self.command();
        command
            .args(["worker", "--log-format", "json", "--metrics", "127.0.0.1:0"])
            .args(args);
        if !args.iter().any(|arg| arg.starts_with("--device")) {
            command.arg("--device=cpu");
        }
        if !args
            .iter()
            .any(|arg| ["--listen", "--join", "--relay"].contains(arg))
        {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        self.serve(command)
    }

    /// Starts a worker or a relay that logs JSON, and waits until it serves.
    pub fn serve(&self, mut command: Command) -> WorkerProcess {
        let log = self.path("worker.log");
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut worker = WorkerProcess {
            child,
            log,
            id: self.id(),
            serving: serde_json::Value::Null,
        };
        eventually("the worker serves", || {
            assert!(
                worker.child.try_wait().unwrap().is_none(),
                "{}",
                worker.log()
            );
            let log = worker.log();
            let mut events = log
                .lines()
                .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            worker.serving = events
                .find(|event| event["message"] == "serving")
                .unwrap_or_default();
            !worker.serving.is_null()
        });
        worker
    }
}

/// A running `fedmat worker`. Dropping it kills it.
pub struct WorkerProcess {
    child: Child,
    log: PathBuf,
    id: PeerId,
    serving: serde_json::Value,
}

impl WorkerProcess {
    pub fn address(&self) -> SocketAddr {
        self.serving["listen"].as_str().unwrap().parse().unwrap()
    }

    /// This worker as an analyst knows it.
    pub fn site(&self, name: &str) -> Site {
        Site::new(
            name,
            self.serving["listen"].as_str().map(str::to_owned),
            self.id,
        )
        .unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The whole HTTP response from its metrics port.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.serving["metrics"].as_str().unwrap()).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn metric(&self, name: &str) -> u64 {
        let prefix = format!("fedmat_{name} ");
        self.get("/metrics")
            .lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
            .unwrap()
    }

    /// Makes an allocation fail that would take its address space past `bytes`.
    #[cfg(target_os = "linux")]
    pub fn limit_address_space(&self, bytes: u64) {
        let limit = Command::new("prlimit")
            .arg(format!("--as={bytes}"))
            .arg(format!("--pid={}", self.child.id()))
            .status();
        assert!(limit.unwrap().success());
    }

    /// The most memory that it has had resident.
    #[cfg(target_os = "linux")]
    pub fn peak_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .expect("the worker is alive");
        line.split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    }

    pub fn signal(&self, name: &str) {
        signal(&self.child, name);
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Sends a signal, such as `TERM`, to a child.
pub fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", child.id()))
            .status()
            .unwrap()
            .success()
    );
}
