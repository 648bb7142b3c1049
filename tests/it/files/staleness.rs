//! A worker never goes on serving a version of a file that is no longer there.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use fedmat::io::{ReadOptions, Trust};
use fedmat::matrix::{Dense, Pool};
use fedmat::worker::datasets::Datasets;

use super::{folder, npy};

fn filled(rows: usize, value: f64) -> Vec<u8> {
    npy(
        "'<f8'",
        false,
        &format!("({rows}, 1)"),
        bytemuck::cast_slice(&vec![value; rows]),
    )
}

fn load(site: &Datasets) -> Option<(Dense, String)> {
    let dataset = site
        .load("x.npy", &ReadOptions::default(), Trust::Full)
        .ok()?;
    Some((dataset.table.block.as_dense()?.clone(), dataset.fingerprint))
}

#[test]
fn a_second_change_to_a_mapped_page_is_seen() {
    let data = folder(&[("x.npy", &filled(4, 1.0))]);
    let site = Datasets::open(data.path(), Pool::default()).unwrap();
    let file = File::options()
        .read(true)
        .write(true)
        .open(data.path().join("x.npy"))
        .unwrap();
    // SAFETY: nothing else changes or shortens the file meanwhile.
    let mut mapped = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    let mut fingerprints = Vec::new();
    for value in [2.0_f64, 3.0, 4.0] {
        let last = mapped.len() - 8;
        mapped[last..].copy_from_slice(&value.to_le_bytes());
        let (cells, fingerprint) = load(&site).unwrap();
        assert_eq!(cells.to_vec(), [1.0, 1.0, 1.0, value]);
        assert!(!fingerprints.contains(&fingerprint));
        fingerprints.push(fingerprint);
    }
}

#[test]
#[cfg(unix)]
fn overwrites_during_reads_leave_no_later_reading_wrong() {
    use std::os::unix::fs::FileExt;
    const ROWS: usize = 3_000_000;
    let data = folder(&[("x.npy", &filled(ROWS, 0.0))]);
    let site = Datasets::open(data.path(), Pool::default()).unwrap();
    let file = File::options()
        .write(true)
        .open(data.path().join("x.npy"))
        .unwrap();
    for value in (1..=100).map(f64::from) {
        let bytes = filled(ROWS, value);
        std::thread::scope(|scope| {
            let writing = scope.spawn(|| file.write_all_at(&bytes, 0).unwrap());
            while !writing.is_finished() {
                load(&site);
            }
        });
        let (cells, _) = load(&site).unwrap();
        assert!(
            (0..ROWS)
                .step_by(499)
                .all(|row| cells.view().at(row, 0) == value)
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_old_file_is_not_read_again() {
    let data = folder(&[("x.npy", &filled(100_000, 1.0))]);
    let file = File::options()
        .write(true)
        .open(data.path().join("x.npy"))
        .unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3600))
        .unwrap();
    let site = Datasets::open(data.path(), Pool::default()).unwrap();
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    // With one thread, all reading shows in that thread's own count.
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap()
        .install(|| {
            let cost = || {
                let before = bytes_read();
                load(&site).unwrap();
                bytes_read() - before
            };
            assert!(cost() >= 800_000);
            assert!(cost() < 1000);
        });
}
