//! The site's record of who connected, what left, and what was refused: one JSON object a line.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::matrix::Shape;
use crate::net::{PeerId, private_folder};

/// One line of the audit log. It quotes no cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditEvent {
    /// The version of this format.
    pub version: u32,
    /// When, in RFC 3339 form and UTC.
    pub time: String,
    /// Who asked.
    pub analyst: PeerId,
    /// Where they asked from, once they are connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<SocketAddr>,
    /// What they asked for.
    pub action: Action,
    /// Whether they got it.
    pub verdict: Verdict,
    /// The datasets that it came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<String>,
    /// What was computed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub computed: Option<String>,
    /// The size of the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    /// What it took from the privacy budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rho: Option<f64>,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What an analyst asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// To connect.
    Connect,
    /// The names of the datasets.
    List,
    /// To open a dataset, which shows its size and its columns' names.
    Open,
    /// That a value leave the site.
    Release,
    /// That a value be written at the site.
    Save,
    /// Something past one of the worker's limits, or outside its data folder. It is always refused.
    Request,
}

/// Whether an analyst got what they asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// They did.
    Allowed,
    /// They did not.
    Refused,
}

impl AuditEvent {
    /// The version of the format that this release writes.
    pub const VERSION: u32 = 1;

    pub(super) fn new(analyst: PeerId, address: Option<SocketAddr>, action: Action) -> Self {
        Self {
            version: Self::VERSION,
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            analyst,
            address,
            action,
            verdict: Verdict::Allowed,
            datasets: Vec::new(),
            computed: None,
            shape: None,
            rho: None,
            reason: None,
        }
    }

    pub(super) fn refused(self, reason: impl ToString) -> Self {
        Self {
            verdict: Verdict::Refused,
            reason: Some(reason.to_string()),
            ..self
        }
    }
}

/// A file of [`AuditEvent`]s. When it is full it moves aside, with the time added to its name.
#[derive(Debug)]
pub struct AuditLog {
    path: PathBuf,
    rotate_at: u64,
    keep: usize,
    tail: Mutex<Tail>,
}

#[derive(Debug, Default)]
struct Tail {
    /// The last write failed, perhaps in the middle of a line.
    torn: bool,
    unsynced: bool,
}

impl AuditLog {
    /// The size at which the file moves aside, unless [`rotate_at`](Self::rotate_at) says
    /// otherwise.
    pub const DEFAULT_SIZE: u64 = 64 << 20;

    /// A log at `path`. Nothing is written until a worker starts with it, and no old file is ever
    /// deleted.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            rotate_at: Self::DEFAULT_SIZE,
            keep: usize::MAX,
            tail: Mutex::default(),
        }
    }

    /// Moves the file aside when it reaches this size.
    pub fn rotate_at(self, bytes: u64) -> Self {
        Self {
            rotate_at: bytes,
            ..self
        }
    }

    /// Deletes all but this many of the files that have moved aside.
    pub fn keep(self, files: usize) -> Self {
        Self {
            keep: files,
            ..self
        }
    }

    /// The current file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The log's files, oldest first.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = self.rotated()?;
        files.extend(self.path.exists().then(|| self.path.clone()));
        Ok(files)
    }

    /// Makes the file, and ends a line that a crash left open.
    pub(super) fn prepare(&self) -> io::Result<()> {
        use io::{Read, Seek};
        private_folder(self.folder())?;
        let mut last = [b'\n'];
        if self.open()?.metadata()?.len() > 0 {
            let mut file = File::open(&self.path)?;
            file.seek(io::SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        self.tail.lock().torn = last != [b'\n'];
        Ok(())
    }

    /// Hands the lines to the operating system, which keeps them even if this process is killed.
    pub(super) fn append(&self, events: &[AuditEvent]) -> io::Result<()> {
        let mut lines = vec![b'\n'];
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let mut tail = self.tail.lock();
        // Opening each time costs microseconds, and means that a deleted or moved file never
        // swallows a line.
        let mut file = self.open()?;
        if file.metadata()?.len() >= self.rotate_at {
            file.sync_data()?;
            // Another worker may share this log. Whichever locks the full file second finds that it
            // has moved aside already.
            file.lock().ok();
            if fs::metadata(&self.path).is_ok_and(|current| current.len() >= self.rotate_at) {
                self.rotate()?;
            }
            file = self.open()?;
        }
        let written = file.write_all(&lines[usize::from(!tail.torn)..]);
        *tail = Tail {
            torn: written.is_err(),
            unsynced: true,
        };
        written
    }

    /// Finds out whether lines can be written again, by ending the line that a failed write may
    /// have left open.
    pub(super) fn recover(&self) -> io::Result<()> {
        self.tail.lock().torn = true;
        self.append(&[])
    }

    /// Makes sure that what was appended is on the disk.
    pub(super) fn sync(&self) -> io::Result<()> {
        if std::mem::take(&mut self.tail.lock().unsynced) {
            self.open()?.sync_data()
        } else {
            Ok(())
        }
    }

    fn open(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.append(true).create(true).open(&self.path)
    }

    fn folder(&self) -> &Path {
        self.path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    fn rotated_prefix(&self) -> String {
        format!("{}.", self.path.file_name().unwrap_or_default().display())
    }

    fn rotated(&self) -> io::Result<Vec<PathBuf>> {
        let prefix = self.rotated_prefix();
        let is_stamp =
            |rest: &str| rest.ends_with('Z') && rest.starts_with(|c: char| c.is_ascii_digit());
        let mut files = Vec::new();
        for entry in fs::read_dir(self.folder())? {
            let entry = entry?;
            if entry
                .file_name()
                .to_string_lossy()
                .strip_prefix(&prefix)
                .is_some_and(is_stamp)
            {
                files.push(entry.path());
            }
        }
        files.sort();
        Ok(files)
    }

    fn rotate(&self) -> io::Result<()> {
        let stamp = humantime::format_rfc3339_nanos(SystemTime::now())
            .to_string()
            .replace(['-', ':'], "");
        let unless_gone = |outcome: io::Result<()>| match outcome {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        };
        unless_gone(fs::rename(
            &self.path,
            self.folder().join(self.rotated_prefix() + &stamp),
        ))?;
        self.rotated()?
            .iter()
            .rev()
            .skip(self.keep)
            .try_for_each(|old| unless_gone(fs::remove_file(old)))
    }
}
