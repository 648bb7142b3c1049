//! The folder where an installation keeps its key and the sites that it knows.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use data_encoding::BASE64;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Identity, InvalidSite, PeerId, Site};

const FORMAT_VERSION: u32 = 1;

/// A file in the home folder cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HomeError {
    /// The platform names no folder for this user.
    #[error("this user has no home folder: set FEDMAT_HOME")]
    Homeless,
    /// The file cannot be read or written.
    #[error("cannot use {path}: {1}", path = .0.display())]
    Io(PathBuf, io::Error),
    /// The file is not in its format.
    #[error("{path} is damaged: {1}", path = .0.display())]
    Damaged(PathBuf, String),
    /// The file comes from a later release.
    #[error("{path} has format version {1}, and this fedmat reads version {FORMAT_VERSION}", path = .0.display())]
    Version(PathBuf, u32),
    /// Other users can read the private key.
    #[error("other users can read the private key: run `chmod 600 {}`", .0.display())]
    Exposed(PathBuf),
    /// The name is taken.
    #[error("a site named `{0}` is already known: run `fedmat site remove {0}` first")]
    Taken(String),
    /// No site has the name.
    #[error("no site is named `{0}`: `fedmat site list` shows the known ones")]
    Unknown(String),
    /// The site's name or address is not valid.
    #[error(transparent)]
    Site(#[from] InvalidSite),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    version: u32,
    ed25519_pkcs8: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SitesFile {
    version: u32,
    #[serde(default)]
    sites: BTreeMap<String, SiteEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SiteEntry {
    address: Option<String>,
    id: PeerId,
}

/// A group may read a key that is read-only or is root's, as a container's secrets are.
#[cfg(unix)]
fn is_exposed(key: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    let is_mounted = key.permissions().readonly() || key.uid() == 0;
    key.mode() & if is_mounted { 0o037 } else { 0o077 } != 0
}

/// Where an installation keeps its key, its known sites and its logs. Nothing is made until it is
/// needed.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `$FEDMAT_HOME`, or else the platform's folder for this user's application data.
    pub fn from_env() -> Result<Self, HomeError> {
        let usual = || {
            Some(
                directories::ProjectDirs::from("", "", "fedmat")?
                    .data_local_dir()
                    .to_owned(),
            )
        };
        let chosen = std::env::var_os("FEDMAT_HOME").filter(|folder| !folder.is_empty());
        chosen
            .map(PathBuf::from)
            .or_else(usual)
            .map(Self)
            .ok_or(HomeError::Homeless)
    }

    /// The given folder.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where a worker keeps its audit log unless it is told otherwise.
    pub fn audit_log(&self) -> PathBuf {
        self.0.join("audit.jsonl")
    }

    /// Where a worker with this installation's key records what its privacy budgets have paid.
    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger.json")
    }

    /// This installation's key, which is made at first use.
    pub fn identity(&self) -> Result<Identity, HomeError> {
        let path = self.0.join("key.toml");
        let failed = |cause| HomeError::Io(path.clone(), cause);
        if !path.exists() {
            let key = KeyFile {
                version: FORMAT_VERSION,
                ed25519_pkcs8: BASE64.encode(Identity::generate().pkcs8()),
            };
            // When two processes make a key at once, both go on with the one that arrived first.
            match self.draft(&key).map_err(failed)?.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => {
                    return Err(failed(lost.error));
                }
                _ => {}
            }
        }
        #[cfg(unix)]
        if is_exposed(&fs::metadata(&path).map_err(failed)?) {
            return Err(HomeError::Exposed(path));
        }
        let key: KeyFile = read(&path)?;
        let identity = BASE64
            .decode(key.ed25519_pkcs8.as_bytes())
            .ok()
            .and_then(|der| Identity::from_pkcs8(&der));
        let mut identity = identity
            .ok_or_else(|| HomeError::Damaged(path, "it holds no Ed25519 key".to_owned()))?;
        identity.home = Some(self.clone());
        Ok(identity)
    }

    /// The known sites, by name.
    pub fn sites(&self) -> Result<Vec<Site>, HomeError> {
        let sites = self.read_sites()?.sites.into_iter();
        sites
            .map(|(name, entry)| Ok(Site::new(name, entry.address, entry.id)?))
            .collect()
    }

    /// Remembers a site. A known name keeps its address and id, so that no pin changes by accident.
    pub fn add_site(&self, site: &Site) -> Result<(), HomeError> {
        let entry = SiteEntry {
            address: site.address().map(str::to_owned),
            id: site.id(),
        };
        self.edit_sites(|sites| match sites.insert(site.name().to_owned(), entry) {
            Some(old) if (old.address.as_deref(), old.id) != (site.address(), site.id()) => {
                Err(HomeError::Taken(site.name().to_owned()))
            }
            _ => Ok(()),
        })
    }

    /// Forgets a site.
    pub fn remove_site(&self, name: &str) -> Result<(), HomeError> {
        self.edit_sites(|sites| {
            sites
                .remove(name)
                .map(drop)
                .ok_or_else(|| HomeError::Unknown(name.to_owned()))
        })
    }

    fn sites_path(&self) -> PathBuf {
        self.0.join("sites.toml")
    }

    fn read_sites(&self) -> Result<SitesFile, HomeError> {
        let path = self.sites_path();
        if path.exists() {
            read(&path)
        } else {
            Ok(SitesFile {
                version: FORMAT_VERSION,
                sites: BTreeMap::new(),
            })
        }
    }

    fn edit_sites(
        &self,
        edit: impl FnOnce(&mut BTreeMap<String, SiteEntry>) -> Result<(), HomeError>,
    ) -> Result<(), HomeError> {
        let failed = |cause| HomeError::Io(self.sites_path(), cause);
        let lock = private_folder(&self.0)
            .and_then(|()| File::create(self.0.join("sites.lock")))
            .map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut file = self.read_sites()?;
        edit(&mut file.sites)?;
        self.draft(&file)
            .and_then(|draft| Ok(draft.persist(self.sites_path())?))
            .map(drop)
            .map_err(failed)
    }

    /// A finished temporary file that only its owner can read.
    fn draft(&self, contents: &impl Serialize) -> io::Result<NamedTempFile> {
        private_folder(&self.0)?;
        let mut draft = NamedTempFile::new_in(&self.0)?;
        draft.write_all(
            toml::to_string(contents)
                .map_err(io::Error::other)?
                .as_bytes(),
        )?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// Makes the folder and its parents, for their owner alone, unless they exist.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, HomeError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = fs::read_to_string(path).map_err(|cause| HomeError::Io(path.to_owned(), cause))?;
    // The full error quotes the line, which may hold the private key.
    let damaged =
        |cause: toml::de::Error| HomeError::Damaged(path.to_owned(), cause.message().to_owned());
    match toml::from_str::<Versioned>(&text).map_err(damaged)?.version {
        FORMAT_VERSION => toml::from_str(&text).map_err(damaged),
        other => Err(HomeError::Version(path.to_owned(), other)),
    }
}
