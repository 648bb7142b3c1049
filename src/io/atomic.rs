//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

/// As on Linux, a longer chain of links is taken for a loop.
const MAX_LINKS: usize = 40;

/// Whether `path` leads to a pipe, a terminal or the like, which can be written to but not
/// replaced.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor = |link: &PathBuf| {
        ["/dev/fd", "/proc/self/fd"]
            .iter()
            .any(|folder| link.starts_with(folder))
    };
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
        || links(path).any(|link| is_descriptor(&link))
}

/// `path`, and each place that a link leads to from there. The last may not exist yet.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS)
}

/// Makes a file at `path`, and any folders above it, from what `fill` writes. No reader sees half
/// of it. If `path` is a link, its target is written.
pub fn write_atomically<E: From<io::Error>>(
    path: impl AsRef<Path>,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>,
) -> Result<(), E> {
    let write = |file: &File| {
        let mut out = BufWriter::new(file);
        fill(&mut out)?;
        Ok::<_, E>(out.flush()?)
    };
    if is_stream(path.as_ref()) {
        return write(&File::options().append(true).open(path)?);
    }
    let path = links(path.as_ref())
        .last()
        .filter(|target| !target.is_symlink());
    let path = path.ok_or_else(|| io::Error::other("its links go round in a loop"))?;
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let draft = Draft::new(folder)?;
    if let Ok(earlier) = fs::metadata(&path)
        && earlier.is_file()
    {
        draft.file().set_permissions(earlier.permissions())?;
    }
    write(draft.file())?;
    draft.file().sync_data()?;
    Ok(draft.persist(folder, &path)?)
}

/// A file that is being written.
enum Draft {
    /// It has no name yet, so nothing stays behind if the process is killed.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    Named(NamedTempFile),
}

#[cfg(target_os = "linux")]
const DESCRIPTORS: &str = "/proc/self/fd";

impl Draft {
    fn new(folder: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{Mode, OFlags, open};
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            // Some file systems have no such files.
            if Path::new(DESCRIPTORS).is_dir()
                && let Ok(file) = open(folder, flags, Mode::from(0o666))
            {
                return Ok(Self::Unnamed(file.into()));
            }
        }
        Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map(Self::Named)
    }

    fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => file,
            Self::Named(named) => named.as_file(),
        }
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    fn persist(self, folder: &Path, path: &Path) -> io::Result<()> {
        let named = match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => {
                use std::os::fd::AsRawFd;

                use rustix::fs::{AtFlags, CWD, linkat};
                // A link cannot replace a file, so the draft gets a name of its own first.
                let open = format!("{DESCRIPTORS}/{}", file.as_raw_fd());
                let link =
                    |name: &Path| Ok(linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                Builder::new().make_in(folder, link)?.into_temp_path()
            }
            Self::Named(named) => named.into_temp_path(),
        };
        named.persist(path).map_err(|failure| failure.error)
    }
}
