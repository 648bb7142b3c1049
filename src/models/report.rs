//! What every table of results can do.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use super::{Description, Grid, ModelTable};
use crate::coordinator::{Count, Frame};
use crate::dml::{Error, Result};
use crate::io::write_atomically;
use crate::policy::Rho;

/// A result that displays as a table, serialises as its command's JSON, and can be saved.
pub trait Report: Display + Serialize {
    /// Its main table.
    fn grid(&self) -> Grid;

    /// What the analyst should know of how it came about.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// Its picture, if it has one.
    #[cfg(feature = "plots")]
    fn to_svg(&self) -> Option<String> {
        None
    }

    /// Writes its table to a `.csv` or `.md` file, or its picture to an `.svg` file.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let extension = path
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        let text = match extension.as_deref() {
            Some("csv") => self.grid().to_csv(),
            Some("md") => self.grid().to_markdown(),
            #[cfg(feature = "plots")]
            Some("svg") => self
                .to_svg()
                .ok_or_else(|| Error::invalid("this result has no picture"))?,
            _ => {
                return Err(Error::invalid(format!(
                    "{} ends in none of .csv, .md and .svg",
                    path.display()
                )));
            }
        };
        write_atomically(path, |out| out.write_all(text.as_bytes())).map_err(
            |cause: std::io::Error| {
                Error::invalid(format!("cannot write {}: {cause}", path.display()))
            },
        )
    }
}

impl Report for Description {
    fn grid(&self) -> Grid {
        self.grid()
    }
}

impl Report for ModelTable {
    fn grid(&self) -> Grid {
        self.grid()
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[cfg(feature = "plots")]
    fn to_svg(&self) -> Option<String> {
        super::plot::coefficients(self)
    }
}

/// The notices that the session of `data` has gathered.
pub(super) fn take_warnings(data: &Frame) -> Vec<String> {
    let notices = data.cells().session().take_notices();
    notices.into_iter().map(|notice| notice.message).collect()
}

/// The cost of `epsilon`, if every site of `data` can pay it.
pub(super) fn budget(data: &Frame, epsilon: f64) -> Result<Rho> {
    let cost = Rho::of_epsilon(epsilon).map_err(|cause| Error::invalid(cause.to_string()))?;
    data.cells().require_budget(cost)?;
    Ok(cost)
}

/// Stands for the values that no site names.
pub(super) const OTHER: &str = "(other)";

/// Explains [`spell`], if some of `sites` hide a count.
pub(super) fn hiding_note(sites: &[String]) -> Option<String> {
    let sites = Vec::from_iter(sites.iter().map(|site| format!("`{site}`"))).join(", ");
    (!sites.is_empty()).then(|| format!("Small counts, and others that would give them away, are hidden by {sites}. A count after ≥ is that of the other sites."))
}

impl Count {
    pub(super) fn exact(self) -> Option<usize> {
        (!self.is_hidden).then_some(self.given)
    }

    pub(super) fn is_zero(self) -> bool {
        self.exact() == Some(0)
    }
}

/// A count as a table shows it.
pub(super) fn spell(count: Option<usize>, at_least: usize) -> String {
    match (count, at_least) {
        (Some(count), _) => count.to_string(),
        (None, 0) => "hidden".to_owned(),
        (None, least) => format!("≥{least}"),
    }
}
