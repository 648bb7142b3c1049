//! What has been spent of each budget.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{Balance, Budgets, Rho};
use crate::io::write_json;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Account {
    /// As the worker that wrote the ledger last had it, for `fedmat audit`.
    limit: Rho,
    spent: Rho,
}

type Accounts = BTreeMap<String, Account>;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    accounts: Accounts,
    /// Shows damage that leaves the file valid JSON.
    sha256: String,
}

/// A charge was not made, so its reply must not leave.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "this costs {cost}, and the site's privacy budget has {left} left: spend less, or ask the site's owner for a larger budget or for `summaries`"
    )]
    Exhausted { cost: Rho, left: Rho },
    #[error("the privacy ledger is damaged, or from a later fedmat")]
    Damaged,
    #[error("the privacy ledger cannot be used: {0}")]
    Io(#[from] io::Error),
}

/// The accounts of one worker's budgets.
pub struct Ledger {
    budgets: Budgets,
    /// Without one, the accounts end with the worker.
    path: Option<PathBuf>,
    memory: Mutex<Accounts>,
}

impl Ledger {
    pub fn new(budgets: Budgets, path: Option<PathBuf>) -> Self {
        Self {
            budgets,
            path,
            memory: Mutex::default(),
        }
    }

    /// The balances in the ledger at `path`.
    #[cfg(feature = "cli")]
    pub fn balances_at(path: &Path) -> Result<Vec<Balance>, LedgerError> {
        let balance = |(account, Account { limit, spent })| Balance {
            account,
            limit,
            spent,
        };
        Ok(read(path)?.into_iter().map(balance).collect())
    }

    /// The balance of each of the worker's budgets.
    pub fn balances(&self) -> Result<Vec<Balance>, LedgerError> {
        let accounts = self.accounts(&self.memory.lock())?;
        let balance = |(account, limit): (&str, Rho)| Balance {
            account: account.to_owned(),
            limit,
            spent: accounts[account].spent,
        };
        Ok(self.budgets.accounts().map(balance).collect())
    }

    /// What `analyst` can still spend on a value from `datasets`.
    pub fn left(&self, analyst: &str, datasets: &[String]) -> Result<Rho, LedgerError> {
        let (payers, balances) = (self.payers(analyst, datasets), self.balances()?);
        let paying = balances
            .iter()
            .filter(|balance| payers.contains(&balance.account));
        Ok(paying.map(Balance::left).min().unwrap_or_default())
    }

    /// Makes all of the `charges`, each for a value from some datasets, or none. They are on the
    /// disk when this returns.
    pub fn charge(&self, analyst: &str, charges: &[(Rho, &[String])]) -> Result<(), LedgerError> {
        let mut costs = BTreeMap::<String, Rho>::new();
        for &(cost, datasets) in charges {
            for payer in self.payers(analyst, datasets) {
                let total = costs.entry(payer).or_default();
                *total = *total + cost;
            }
        }
        let mut memory = self.memory.lock();
        let _other_workers = self.path.as_deref().map(lock).transpose()?;
        let mut accounts = self.accounts(&memory)?;
        for (payer, cost) in costs {
            let account = accounts.entry(payer).or_default();
            let left = account.limit - account.spent;
            if cost > left {
                return Err(LedgerError::Exhausted { cost, left });
            }
            account.spent = account.spent + cost;
        }
        match &self.path {
            Some(path) => write(path, accounts)?,
            None => *memory = accounts,
        }
        Ok(())
    }

    fn payers(&self, analyst: &str, datasets: &[String]) -> BTreeSet<String> {
        datasets
            .iter()
            .flat_map(|dataset| self.budgets.payers(analyst, dataset))
            .collect()
    }

    /// The accounts as they stand now, with this worker's limits.
    fn accounts(&self, memory: &Accounts) -> Result<Accounts, LedgerError> {
        let mut accounts = self
            .path
            .as_deref()
            .map_or_else(|| Ok(memory.clone()), read)?;
        for (account, limit) in self.budgets.accounts() {
            accounts.entry(account.to_owned()).or_default().limit = limit;
        }
        Ok(accounts)
    }
}

fn checksum(accounts: &Accounts) -> String {
    let text = serde_json::to_vec(accounts).expect("accounts are plain data");
    HEXLOWER.encode(digest(&SHA256, &text).as_ref())
}

fn read(path: &Path) -> Result<Accounts, LedgerError> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Accounts::new()),
        text => text?,
    };
    let stored = serde_json::from_slice::<Stored>(&text).ok();
    let whole = stored
        .filter(|stored| stored.version == VERSION && stored.sha256 == checksum(&stored.accounts));
    Ok(whole.ok_or(LedgerError::Damaged)?.accounts)
}

fn write(path: &Path, accounts: Accounts) -> io::Result<()> {
    write_json(
        path,
        &Stored {
            version: VERSION,
            sha256: checksum(&accounts),
            accounts,
        },
    )?;
    // The new file has its name for good only once its folder is on the disk too.
    #[cfg(unix)]
    File::open(path.with_file_name("."))?.sync_all()?;
    Ok(())
}

/// The ledger is replaced at each charge, so the lock is on a file beside it.
fn lock(ledger: &Path) -> io::Result<File> {
    let file = File::options()
        .append(true)
        .create(true)
        .open(ledger.with_extension("lock"))?;
    file.lock().map(|()| file)
}
