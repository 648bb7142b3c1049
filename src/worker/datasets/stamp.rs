//! Tells one version of a file from another without reading it.

use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata};
use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use crate::io::METADATA_SUFFIX;

/// File times advance in ticks, and a second write within one tick would go unnoticed.
const TICK: Duration = Duration::from_millis(12);

/// For this long after its time was last set, a file can change without getting a new one. A long
/// write sets the time as it starts. A mapped page sets it when first written, and not again until
/// Linux has flushed the page, about half a minute later.
const UNSETTLED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Version {
    bytes: u64,
    modified: Option<SystemTime>,
    /// What a copy that keeps the size and the time of modification still changes.
    identity: (u64, i64, i64),
}

impl From<Metadata> for Version {
    fn from(metadata: Metadata) -> Self {
        #[cfg(unix)]
        let identity = {
            use cap_std::fs::MetadataExt;
            (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let identity = (0, 0, 0);
        Self {
            bytes: metadata.len(),
            modified: metadata.modified().ok().map(|time| time.into_std()),
            identity,
        }
    }
}

/// The versions of a dataset's `.mtd` file, and then of its file or its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp(Vec<Option<Version>>);

impl Stamp {
    pub fn of(folder: &Dir, name: &str, paths: &[String]) -> Self {
        let version = |name: String| {
            folder
                .metadata(name)
                .ok()
                .filter(Metadata::is_file)
                .map(Version::from)
        };
        Self(
            [format!("{name}{METADATA_SUFFIX}")]
                .into_iter()
                .chain(paths.iter().cloned())
                .map(version)
                .collect(),
        )
    }

    pub fn has_metadata(&self) -> bool {
        self.0[0].is_some()
    }

    /// The size of the data.
    pub fn bytes(&self) -> u64 {
        self.0[1..]
            .iter()
            .flatten()
            .map(|version| version.bytes)
            .sum()
    }

    /// Whether the file may be changing now, although its stamp stays the same.
    pub fn is_recent(&self) -> bool {
        let modified = self.0[1..]
            .iter()
            .flatten()
            .filter_map(|version| version.modified)
            .max();
        // A file server's clock may be ahead.
        modified
            .is_none_or(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < UNSETTLED)
    }

    /// Waits until any further write would change the stamp.
    pub fn settle(&self) {
        let youngest = self
            .0
            .iter()
            .flatten()
            .filter_map(|version| version.modified?.elapsed().ok())
            .min();
        if let Some(wait) = youngest.and_then(|age| TICK.checked_sub(age)) {
            std::thread::sleep(wait);
        }
    }

    /// `rewrites` counts the changes that left the stamp as it was.
    pub fn fingerprint(&self, rewrites: usize) -> String {
        fingerprint(&format!("{self:?} {rewrites}"))
    }
}

pub(super) fn fingerprint(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16])
}
