//! SystemDS's `federated` format: a JSON list of where a matrix's parts are.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::metadata::{self, Description};
use super::write::write_json;
use super::{Format, Problem, ReadError, ReadOptions, WriteError};
use crate::matrix::{Rect, Shape};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    data_type: String,
    address: String,
    filepath: String,
    begin: [usize; 2],
    end: [usize; 2],
}

/// The parts of a federated matrix or frame.
pub(crate) struct Federation {
    /// Each as `SITE/path`.
    pub addresses: Vec<String>,
    pub ranges: Vec<Rect>,
    pub frame: bool,
}

impl Federation {
    /// What the file at `path` describes, if it is in this format.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Option<Self>, ReadError> {
        let stated = options.format.or_else(|| {
            metadata::read(File::open(metadata::path_of(path)).ok()?)
                .ok()?
                .format
        });
        if !stated.map_or_else(
            || starts_like_one(path),
            |format| format == Format::Federated,
        ) {
            return Ok(None);
        }
        let failed = |error: ReadError| error.in_file(&path.display().to_string());
        let text = fs::read(path).map_err(|error| failed(error.into()))?;
        let parts: Vec<Part> = serde_json::from_slice(&text).map_err(|error| {
            failed(
                ReadError::from(Problem::Damaged(
                    "it is not a list of a federated matrix's parts",
                ))
                .holding(error.to_string()),
            )
        })?;
        Ok(Some(Self {
            addresses: parts
                .iter()
                .map(|part| format!("{}/{}", part.address, part.filepath))
                .collect(),
            ranges: parts
                .iter()
                .map(|Part { begin, end, .. }| Rect::new(begin[0]..end[0], begin[1]..end[1]))
                .collect(),
            frame: parts
                .iter()
                .any(|part| part.data_type.eq_ignore_ascii_case("frame")),
        }))
    }

    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        let part = |(address, Rect { rows, cols }): (&String, &Rect)| {
            let (site, file) = address.split_once('/').unwrap_or((address, ""));
            Part {
                data_type: if self.frame { "FRAME" } else { "MATRIX" }.to_owned(),
                address: site.to_owned(),
                filepath: file.to_owned(),
                begin: [rows.start, cols.start],
                end: [rows.end, cols.end],
            }
        };
        write_json(
            path,
            &self
                .addresses
                .iter()
                .zip(&self.ranges)
                .map(part)
                .collect::<Vec<_>>(),
        )?;
        let grow = |shape: Shape, rect: &Rect| {
            Shape::new(shape.rows.max(rect.rows.end), shape.cols.max(rect.cols.end))
        };
        let shape = self.ranges.iter().fold(Shape::new(0, 0), grow);
        Ok(write_json(
            &metadata::path_of(path),
            &Description::new(shape, self.frame, Format::Federated),
        )?)
    }

    /// What the sites call their parts of the file at `path`. Files of one name in different
    /// folders get different parts, and writing a file again replaces its parts.
    pub fn part_name(path: &Path) -> Result<String, WriteError> {
        let path = std::path::absolute(path)?;
        let name = path
            .file_name()
            .ok_or(io::Error::from(io::ErrorKind::InvalidFilename))?
            .to_string_lossy();
        let place = digest(&SHA256, path.as_os_str().as_encoded_bytes());
        Ok(format!("{name}-{}", HEXLOWER.encode(&place.as_ref()[..6])))
    }
}

fn starts_like_one(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(64).read_to_end(&mut head))
        .is_ok()
        && head
            .iter()
            .filter(|byte| !byte.is_ascii_whitespace())
            .take(3)
            .eq(b"[{\"")
}
