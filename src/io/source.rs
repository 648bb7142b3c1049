//! A file's bytes, which several threads read a window at a time.
//!
//! Files are not mapped: mapped pages would count toward the process's memory, and a file that is
//! cut short while it is mapped kills the process.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use flate2::Crc;
use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Problem, ReadError};
use crate::matrix::{OutOfMemory, Pool, Reservation};

/// The bytes that one thread parses at a time: few enough to stay in its cache.
const CHUNK: u64 = 1 << 19;
const PAGE: u64 = 1 << 12;
/// The most bytes under one checksum.
const MAX_CHECKED: usize = 1 << 20;

/// A checksum of each stretch of a file that a reading has seen.
#[derive(Default)]
pub(crate) struct Checksums(Mutex<Vec<(u64, usize, u32)>>);

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

impl Checksums {
    fn note(&self, start: u64, bytes: &[u8]) {
        let pieces = (start..)
            .step_by(MAX_CHECKED)
            .zip(bytes.chunks(MAX_CHECKED));
        let sums =
            Vec::from_iter(pieces.map(|(start, piece)| (start, piece.len(), checksum(piece))));
        self.0.lock().extend(sums);
    }

    /// Whether `file` now holds all that the reading saw.
    pub fn agree_with(&self, file: &File) -> bool {
        let mut seen = self.0.lock().clone();
        seen.sort_unstable();
        seen.dedup();
        let agrees = |scratch: &mut Vec<u8>, (start, len, sum): (u64, usize, u32)| {
            scratch.resize(len, 0);
            read_exact_at(file, scratch, start).is_ok() && checksum(scratch) == sum
        };
        seen.into_par_iter()
            .map_init(Vec::new, agrees)
            .all(|agrees| agrees)
    }
}

enum Contents {
    File(File, u64),
    Memory(Vec<u8>),
}

pub(super) struct Source<'a> {
    contents: Contents,
    checksums: Option<&'a Checksums>,
    /// For whatever the reading needs until it ends.
    scratch: Mutex<Reservation>,
    /// For the threads' windows, where a line is longer than a chunk.
    windows: Mutex<Reservation>,
}

/// A source from some byte to its end.
pub(super) struct Stream<S>(pub S, pub u64);

impl<'s, S: std::ops::Deref<Target = Source<'s>>> Read for Stream<S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = (self.0.len() - self.1).min(out.len() as u64);
        self.0.fill(self.1, &mut out[..len as usize])?;
        self.1 += len;
        Ok(len as usize)
    }
}

impl<'s> Source<'s> {
    /// Takes over `file`, and unpacks it if it is gzipped.
    pub fn open(
        file: File,
        checksums: Option<&'s Checksums>,
        pool: &Pool,
    ) -> Result<Self, ReadError> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Problem::Unsupported("a folder or a device").into());
        }
        let (scratch, windows) = (pool.reserve(0)?.into(), pool.reserve(0)?.into());
        let mut source = Self {
            contents: Contents::File(file, metadata.len()),
            checksums,
            scratch,
            windows,
        };
        if source.head()?.starts_with(&[0x1f, 0x8b]) {
            source.contents = Contents::Memory(source.unzipped()?);
        }
        Ok(source)
    }

    fn unzipped(&self) -> Result<Vec<u8>, Problem> {
        let (mut decoder, mut bytes) = (MultiGzDecoder::new(Stream(self, 0)), Vec::new());
        loop {
            let step = (&mut decoder).take(CHUNK).read_to_end(&mut bytes);
            match step.map_err(|_| Problem::Damaged("its gzip data is cut short or corrupt"))? {
                0 => return Ok(bytes),
                more => self.reserve(more)?,
            }
        }
    }

    /// Puts one byte in the place of each of some strings, wherever it stands outside quotes.
    pub fn replace(&mut self, replacements: &[(String, u8)]) -> Result<(), Problem> {
        if replacements
            .iter()
            .any(|(from, _)| from.is_empty() || from.contains(['"', '\n', '\r']))
        {
            return Err(Problem::Setting(
                "a separator must not be empty, nor hold a quote or a line break",
            ));
        }
        let mut bytes = self.to_vec()?;
        let (mut from, mut to, mut is_quoted) = (0, 0, false);
        while let Some(&byte) = bytes.get(from) {
            is_quoted ^= byte == b'"';
            let matching = replacements
                .iter()
                .filter(|(old, _)| !is_quoted && bytes[from..].starts_with(old.as_bytes()));
            let (len, new) = matching
                .map(|(old, new)| (old.len(), *new))
                .max()
                .unwrap_or((1, byte));
            bytes[to] = new;
            (from, to) = (from + len, to + 1);
        }
        bytes.truncate(to);
        self.contents = Contents::Memory(bytes);
        Ok(())
    }

    /// Counts `bytes` against the memory limit until the reading ends.
    pub fn reserve(&self, bytes: usize) -> Result<(), OutOfMemory> {
        self.scratch.lock().grow(bytes)
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        let mut scratch = self.scratch.lock();
        scratch.grow(bytes).map(|()| scratch.shrink(bytes)).is_ok()
    }

    /// A copy of the whole.
    pub fn to_vec(&self) -> Result<Vec<u8>, Problem> {
        self.reserve(self.len() as usize)?;
        let mut bytes = vec![0; self.len() as usize];
        self.fill(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn len(&self) -> u64 {
        match &self.contents {
            Contents::File(_, len) => *len,
            Contents::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// The first bytes, which are enough to tell the format.
    pub fn head(&self) -> Result<Vec<u8>, Problem> {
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
    pub fn newline(&self) -> Result<u8, Problem> {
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
        match &self.contents {
            Contents::File(file, _) => {
                read_exact_at(file, out, start)?;
                self.checksums
                    .inspect(|checksums| checksums.note(start, out));
                Ok(())
            }
            Contents::Memory(bytes) => bytes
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
    ) -> Result<&'a [u8], Problem> {
        let (start, end) = (range.start.min(self.len()), range.end.min(self.len()));
        if let Contents::Memory(bytes) = &self.contents {
            return Ok(&bytes[start as usize..end as usize]);
        }
        let len = (end - start) as usize;
        if scratch.len() < len {
            if len > 2 * CHUNK as usize {
                let at_once = rayon::current_num_threads().min(self.len() as usize / len);
                self.windows.lock().grow_to(len * at_once)?;
            }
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
    ) -> Result<Option<u64>, Problem> {
        let mut scratch = Vec::new();
        for page in (start..self.len()).step_by(PAGE as usize) {
            if let Some(at) = search(self.window(page..page + PAGE, &mut scratch)?) {
                return Ok(Some(page + at as u64));
            }
        }
        Ok(None)
    }

    /// The start of the line after the one that holds `position`.
    pub fn next_line(&self, position: u64, newline: u8) -> Result<u64, Problem> {
        Ok(self
            .find(position, |bytes| memchr::memchr(newline, bytes))?
            .map_or(self.len(), |at| at + 1))
    }

    /// The file from `start` on, cut at the ends of lines.
    pub fn chunks(&self, mut start: u64, newline: u8) -> Result<Vec<Range<u64>>, Problem> {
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
