//! Tells one version of a file from another without reading it.

use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata};
use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use crate::io::METADATA_SUFFIX;

/// File times advance in ticks, and a second write within one tick would go unnoticed.
const TICK: Duration = Duration::from_millis(12);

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

/// The versions of a file and of its `.mtd` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp([Option<Version>; 2]);

impl Stamp {
    pub fn of(folder: &Dir, name: &str) -> Self {
        let version = |name: String| {
            folder
                .metadata(name)
                .ok()
                .filter(Metadata::is_file)
                .map(Version::from)
        };
        Self([name.to_owned(), format!("{name}{METADATA_SUFFIX}")].map(version))
    }

    pub fn has_metadata(&self) -> bool {
        self.0[1].is_some()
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

    pub fn fingerprint(&self) -> String {
        fingerprint(&format!("{self:?}"))
    }
}

pub(super) fn fingerprint(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16])
}
