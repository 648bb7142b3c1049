//! Folders of parts, and datasets that are read from the disk for each pass.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use cap_std::fs::Dir;

use super::stamp::Stamp;
use super::{DatasetError, Datasets};
use crate::io::{Files, Parts, ReadOptions, Stream, Trust, find_parts};

/// A dataset's files, as they were when it was opened.
struct Stamped {
    root: Arc<Dir>,
    name: String,
    stamps: HashMap<String, Stamp>,
}

impl Stamped {
    fn now(&self, path: &str) -> Stamp {
        Stamp::of(&self.root, &self.name, &[path.to_owned()])
    }
}

impl Files for Stamped {
    fn open(&self, path: &str) -> io::Result<File> {
        self.root.open(path).map(cap_std::fs::File::into_std)
    }

    fn is_unchanged(&self, path: &str) -> bool {
        self.stamps.get(path) == Some(&self.now(path))
    }
}

impl Datasets {
    /// The files of a dataset, if `name` is one.
    pub(crate) fn paths(&self, name: &str) -> Option<Vec<String>> {
        let entry = |entry: io::Result<cap_std::fs::DirEntry>| {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, entry.file_name().into_string());
            // A link could lead to a file that is under a stricter grant.
            let name = name.ok().filter(|_| kind.is_dir() || kind.is_file());
            Ok((name.ok_or(io::ErrorKind::InvalidData)?, kind.is_dir()))
        };
        match self.root.is_file(name) {
            true => Some(vec![name.to_owned()]),
            false if name.is_empty() => None,
            false => find_parts(name, |folder| {
                self.root.read_dir(folder)?.map(entry).collect()
            }),
        }
    }

    pub(super) fn is_written_in_parts(&self, name: &str) -> bool {
        let is_part = |path: &String| {
            path.rsplit('/')
                .next()
                .is_some_and(|file| file.starts_with("part-") || file.starts_with("part."))
        };
        let is_marked = || self.root.is_file(format!("{name}/_SUCCESS"));
        self.root
            .symlink_metadata(name)
            .is_ok_and(|found| found.is_dir())
            && self
                .paths(name)
                .is_some_and(|paths| paths.iter().all(is_part) || is_marked())
    }

    pub(super) fn stamp(&self, name: &str) -> Stamp {
        Stamp::of(&self.root, name, &self.paths(name).unwrap_or_default())
    }

    pub(super) fn parts(&self, name: &str) -> Parts {
        let paths = self.paths(name).unwrap_or_else(|| vec![name.to_owned()]);
        let mut files = Stamped {
            root: self.root.clone(),
            name: name.to_owned(),
            stamps: HashMap::new(),
        };
        files.stamps = paths
            .iter()
            .map(|path| (path.clone(), files.now(path)))
            .collect();
        Parts {
            name: name.to_owned(),
            paths,
            files: Box::new(files),
        }
    }

    /// Whether the files of the dataset `name` are larger than the memory limit.
    pub(crate) fn is_too_large(&self, name: &str) -> bool {
        self.stamp(name).bytes() > self.pool.limit() as u64
    }

    /// The dataset `name` as a stream, with its fingerprint, if its format allows that.
    pub(crate) fn stream(
        &self,
        name: &str,
        options: &ReadOptions,
        trust: Trust,
    ) -> Result<Option<(Arc<Stream>, String)>, DatasetError> {
        let entry = self.entry(name);
        let (stamp, mut cached) = (self.stamp(name), entry.lock());
        cached.move_to(&stamp);
        cached
            .stream
            .take_if(|(read_with, as_trusted, _)| (&*read_with, *as_trusted) != (options, trust));
        if cached.stream.is_none() {
            stamp.settle();
            let stream = Stream::open(self.parts(name), options, trust, &self.pool)?;
            cached.stream = stream.map(|stream| (options.clone(), trust, Arc::new(stream)));
        }
        Ok(cached
            .stream
            .as_ref()
            .map(|(.., stream)| (stream.clone(), stamp.fingerprint(cached.rewrites))))
    }
}
