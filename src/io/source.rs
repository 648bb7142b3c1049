//! A file's bytes, which several threads read a window at a time.
//!
//! Files are not mapped: mapped pages would count toward the process's memory, and a file that is
//! cut short while it is mapped kills the process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;

use super::{Problem, ReadError};
use crate::matrix::Pool;

/// The bytes that one thread parses at a time: few enough to stay in its cache.
const CHUNK: u64 = 1 << 19;
const PAGE: u64 = 1 << 12;

pub(super) enum Source {
    File(File, u64),
    Unzipped(Bytes),
}

impl Source {
    /// Takes over `file`, and unpacks it if it is gzipped.
    pub fn open(file: File, pool: &Pool) -> Result<Self, ReadError> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Problem::Unsupported("a folder or a device").into());
        }
        let source = Self::File(file, metadata.len());
        match (source.head()?.starts_with(&[0x1f, 0x8b]), source) {
            (true, Self::File(mut file, _)) => {
                file.rewind()?;
                Ok(Self::Unzipped(unzip(file, pool)?.into()))
            }
            (_, source) => Ok(source),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File(_, len) => *len,
            Self::Unzipped(bytes) => bytes.len() as u64,
        }
    }

    /// The first bytes, which are enough to tell the format.
    pub fn head(&self) -> io::Result<Vec<u8>> {
        Ok(self.window(0..PAGE, &mut Vec::new())?.to_vec())
    }

    /// Where the text starts: after the byte-order mark, if there is one.
    pub fn text_start(&self) -> Result<u64, ReadError> {
        match &self.head()?[..] {
            [0xef, 0xbb, 0xbf, ..] => Ok(3),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Problem::NotUtf8.into()),
            _ => Ok(0),
        }
    }

    /// A carriage return if the first line ends in one alone, and otherwise a line feed.
    pub fn newline(&self) -> io::Result<u8> {
        let Some(end) = self.find(0, |bytes| memchr::memchr2(b'\n', b'\r', bytes))? else {
            return Ok(b'\n');
        };
        Ok(match self.window(end..end + 3, &mut Vec::new())? {
            [b'\n', ..] | [b'\r', b'\n', ..] | [b'\r', b'\r', b'\n'] => b'\n',
            _ => b'\r',
        })
    }

    /// Fills `out` with the bytes from `start` on.
    pub fn fill(&self, start: u64, out: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(file, _) => read_exact_at(file, out, start),
            Self::Unzipped(bytes) => bytes
                .get(start as usize..)
                .unwrap_or_default()
                .read_exact(out),
        }
    }

    /// As much of `range` as the file has.
    pub fn window<'a>(
        &'a self,
        range: Range<u64>,
        scratch: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        let (start, end) = (range.start.min(self.len()), range.end.min(self.len()));
        if let Self::Unzipped(bytes) = self {
            return Ok(&bytes[start as usize..end as usize]);
        }
        let len = (end - start) as usize;
        if scratch.len() < len {
            scratch.resize(len, 0);
        }
        self.fill(start, &mut scratch[..len])?;
        Ok(&scratch[..len])
    }

    /// The first position from `start` on that `search` finds.
    pub fn find(
        &self,
        start: u64,
        search: impl Fn(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u64>> {
        let mut scratch = Vec::new();
        for page in (start..self.len()).step_by(PAGE as usize) {
            if let Some(at) = search(self.window(page..page + PAGE, &mut scratch)?) {
                return Ok(Some(page + at as u64));
            }
        }
        Ok(None)
    }

    /// The start of the line after the one that holds `position`.
    pub fn next_line(&self, position: u64, newline: u8) -> io::Result<u64> {
        Ok(self
            .find(position, |bytes| memchr::memchr(newline, bytes))?
            .map_or(self.len(), |at| at + 1))
    }

    /// The file from `start` on, cut at the ends of lines.
    pub fn chunks(&self, mut start: u64, newline: u8) -> io::Result<Vec<Range<u64>>> {
        let mut chunks = Vec::new();
        while start < self.len() {
            let end = self.next_line(start + CHUNK, newline)?;
            chunks.push(start..end);
            start = end;
        }
        Ok(chunks)
    }

    /// `error`, placed on the line that holds `position`. Lines are counted only now, so parsing
    /// need not.
    pub fn blame(&self, position: u64, newline: u8, error: impl Into<ReadError>) -> ReadError {
        let mut scratch = Vec::new();
        let ends = (0..position).step_by(CHUNK as usize).map(|start| {
            let bytes = self
                .window(start..position.min(start + CHUNK), &mut scratch)
                .ok()?;
            Some(memchr::memchr_iter(newline, bytes).count() as u64)
        });
        error
            .into()
            .on_line(ends.sum::<Option<u64>>().map(|ends| ends + 1))
    }
}

fn unzip(file: File, pool: &Pool) -> Result<Vec<u8>, Problem> {
    let (mut decoder, mut bytes) = (MultiGzDecoder::new(file), Vec::new());
    loop {
        let step = (&mut decoder).take(CHUNK).read_to_end(&mut bytes);
        if step.map_err(|_| Problem::Damaged("its gzip data is cut short or corrupt"))? == 0 {
            return Ok(bytes);
        }
        pool.check(bytes.len())?;
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], start: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, start)
}

#[cfg(windows)]
fn read_exact_at(file: &File, out: &mut [u8], start: u64) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut out[done..], start + done as u64)?
        {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}
