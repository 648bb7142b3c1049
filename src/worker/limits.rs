//! How much a worker takes on.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;

use crate::net::{Failure, FailureKind};
use crate::ops::Program;

/// A number of bytes, written as `512MiB`, `8GB` or `4096`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(pub u64);

/// Some text is not a [`ByteSize`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` is not a size: write it as 512MiB or 8GB")]
pub struct InvalidSize(String);

impl ByteSize {
    /// The number of bytes, up to the most that can be allocated.
    pub fn bytes(self) -> usize {
        isize::try_from(self.0).unwrap_or(isize::MAX) as usize
    }
}

impl FromStr for ByteSize {
    type Err = InvalidSize;

    fn from_str(text: &str) -> Result<Self, InvalidSize> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power = |units: [&str; 5], base: f64| {
            units.iter().zip(0..).find_map(|(known, power)| {
                known.eq_ignore_ascii_case(unit).then(|| base.powi(power))
            })
        };
        let scale = power(["", "KiB", "MiB", "GiB", "TiB"], 1024.0)
            .or_else(|| power(["B", "K", "M", "G", "T"], 1024.0))
            .or_else(|| power(["B", "kB", "MB", "GB", "TB"], 1000.0));
        match (number.trim().parse::<f64>(), scale) {
            (Ok(number), Some(scale)) if number >= 0.0 => Ok(Self((number * scale) as u64)),
            _ => Err(InvalidSize(text.to_owned())),
        }
    }
}

impl TryFrom<String> for ByteSize {
    type Error = InvalidSize;

    fn try_from(text: String) -> Result<Self, InvalidSize> {
        text.parse()
    }
}

/// Past a limit, the request or connection is refused and the others carry on.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The memory for datasets, results and uploads. By default, 80% of what the machine or its
    /// cgroup allows.
    pub memory: Option<ByteSize>,
    /// The connections at one time: 256 by default.
    pub connections: usize,
    /// The connections of one analyst at one time: 64 by default.
    pub connections_per_analyst: usize,
    /// The size of one request, with its uploads: 64 GiB by default.
    pub message: ByteSize,
    /// The inputs and steps of one fragment, and separately its outputs: 200,000 by default.
    pub steps: usize,
    /// The longest chain of steps in one fragment: 50,000 by default.
    pub depth: usize,
    /// The values held for one connection: 200,000 by default.
    pub values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: None,
            connections: 256,
            connections_per_analyst: 64,
            message: ByteSize(64 << 30),
            steps: 200_000,
            depth: 50_000,
            values: 200_000,
        }
    }
}

impl Limits {
    pub(crate) fn memory_bytes(&self) -> usize {
        let share = || available_memory(Path::new("/")).map(|bytes| bytes / 5 * 4);
        self.memory
            .unwrap_or_else(|| ByteSize(share().unwrap_or(u64::MAX)))
            .bytes()
    }

    pub(super) fn check_program(&self, program: &Program, outputs: usize) -> Result<(), Failure> {
        within(
            "steps",
            program
                .inputs
                .saturating_add(program.steps.len())
                .max(outputs),
            self.steps,
        )?;
        if program.steps.len() <= self.depth {
            return Ok(());
        }
        let mut depths = vec![0; program.inputs];
        for step in &program.steps {
            depths.push(
                1 + step
                    .inputs
                    .iter()
                    .filter_map(|&input| depths.get(input))
                    .max()
                    .unwrap_or(&0),
            );
        }
        within("depth", depths.into_iter().max().unwrap_or(0), self.depth)
    }

    pub(super) fn check_values(&self, held: usize) -> Result<(), Failure> {
        within("values", held, self.values)
    }
}

fn within(name: &str, wanted: usize, limit: usize) -> Result<(), Failure> {
    if wanted <= limit {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Limit,
        format!("the request needs {wanted} where the site's `{name}` limit is {limit}"),
    ))
}

/// The least of the machine's memory and the limits of this process's cgroups and their ancestors.
fn available_memory(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let kibibytes = |line: &str| {
        line.strip_prefix("MemTotal:")?
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    let mut bounds: Vec<u64> = read(Path::new("proc/meminfo"))
        .lines()
        .filter_map(kibibytes)
        .map(|k| k << 10)
        .collect();
    for line in read(Path::new("proc/self/cgroup")).lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let limit = |group: &Path| {
            read(&Path::new(mount).join(group).join(file))
                .trim()
                .parse::<u64>()
                .ok()
        };
        bounds.extend(
            Path::new(group.trim_start_matches('/'))
                .ancestors()
                .filter_map(limit),
        );
    }
    bounds.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_bounds_the_memory() {
        let root = tempfile::tempdir().unwrap();
        let after_writing = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            available_memory(root.path())
        };
        assert_eq!(
            after_writing(
                "proc/self/cgroup",
                "4:memory:/old\n0::/system.slice/fedmat.service\n"
            ),
            None
        );
        assert_eq!(
            after_writing("proc/meminfo", "MemTotal:       8 kB\nMemFree: 1 kB\n"),
            Some(8192)
        );
        assert_eq!(
            after_writing(
                "sys/fs/cgroup/system.slice/fedmat.service/memory.max",
                "max\n"
            ),
            Some(8192)
        );
        assert_eq!(
            after_writing("sys/fs/cgroup/system.slice/memory.max", "5000\n"),
            Some(5000)
        );
        assert_eq!(
            after_writing("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n"),
            Some(4000)
        );
    }
}
