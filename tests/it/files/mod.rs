//! File formats, the data folder, sparse matrices and frames.

mod columns;
mod csv;
mod damage;
mod folder;
mod formats;
mod frames;
mod sites;
mod sparse;
mod staleness;
mod transform;
#[cfg(unix)]
mod writing;

use std::path::PathBuf;

use fedmat::io::{self, ReadError, ReadOptions, Table};
use fedmat::matrix::{Block, Pool};
use fedmat::{Frame, Level, Matrix, Session};
use tempfile::TempDir;

/// A folder of these files.
fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path: PathBuf = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

/// Reads `bytes` from a file called `name`.
fn read(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Table, ReadError> {
    io::read(
        folder(&[(name, bytes.as_ref())]).path().join(name),
        options,
        &Pool::default(),
    )
}

/// The cells as `a b; c d`, with `_` for a missing value.
fn cells(block: &Block) -> String {
    let frame = block.to_columns(&Pool::default()).unwrap();
    let row = |row| {
        frame
            .columns()
            .iter()
            .map(|column| column.label(row).unwrap_or("_".into()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    (0..frame.shape().rows)
        .map(row)
        .collect::<Vec<_>>()
        .join("; ")
}

/// The names, if there are any, and then the [`cells`].
fn shown(table: &Table) -> String {
    table
        .names
        .iter()
        .map(|names| names.join(" ") + " | ")
        .collect::<String>()
        + &cells(&table.block)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zipped, bytes).unwrap();
    zipped.finish().unwrap()
}

/// An `.npy` file with any header.
fn npy(descriptor: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': {descriptor}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// Embedded sites `s0`, `s1` and so on, each with one file and an output folder.
struct Sites {
    session: Session,
    addresses: Vec<String>,
    root: TempDir,
}

impl Sites {
    fn new(level: Level, files: &[impl AsRef<[u8]>]) -> Self {
        let paths: Vec<String> = (0..files.len()).map(|site| format!("s{site}/x")).collect();
        let root = folder(
            &paths
                .iter()
                .zip(files)
                .map(|(path, file)| (&path[..], file.as_ref()))
                .collect::<Vec<_>>(),
        );
        let builder = (0..files.len()).fold(Session::builder().release(level), |builder, site| {
            let (name, output) = (
                format!("s{site}"),
                root.path().join(format!("output{site}")),
            );
            builder.embed(&name, |worker| {
                worker.data(root.path().join(&name)).output(output)
            })
        });
        Self {
            session: builder.build().unwrap(),
            addresses: paths,
            root,
        }
    }

    fn matrix(&self) -> fedmat::Result<Matrix> {
        self.session.federated(&self.addresses)
    }

    fn frame(&self) -> fedmat::Result<Frame> {
        self.session.federated_frame(&self.addresses)
    }

    /// A local frame.
    fn local(&self, csv: &str) -> Frame {
        self.session
            .frame(
                read(
                    "x.csv",
                    csv,
                    &ReadOptions {
                        header: Some(true),
                        ..ReadOptions::frame()
                    },
                )
                .unwrap(),
            )
            .unwrap()
    }
}

fn matrix_shown(matrix: fedmat::Result<Matrix>) -> String {
    cells(&matrix.unwrap().collect().unwrap())
}

fn frame_shown(frame: fedmat::Result<Frame>) -> String {
    shown(&frame.unwrap().collect().unwrap())
}
