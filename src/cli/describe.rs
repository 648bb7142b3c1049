//! `fedmat describe`, and the arguments that it shares with `fedmat glm`.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use super::session::SessionArgs;
use super::{Outcome, versioned_json};
use crate::coordinator::{Frame, Session};
use crate::io::ReadOptions;
use crate::models::Description;

/// The version of the JSON output.
const VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub(super) struct DescribeArgs {
    /// The columns to describe [default: all]
    columns: Vec<String>,
    #[command(flatten)]
    table: TableArgs,
}

/// The table that a command reads, and how it prints its result.
#[derive(Debug, clap::Args)]
pub(super) struct TableArgs {
    /// The file at each known site, or at each --site. Or give NAME/FILE once for each site
    #[arg(long, value_name = "FILE", required = true)]
    data: Vec<String>,
    /// Name the columns, in place of the file's header or C1, C2, ...
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    names: Vec<String>,
    /// A cell that means a missing value, in place of the usual ones
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    na: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: SessionArgs,
}

impl DescribeArgs {
    pub fn run(self) -> Outcome {
        let chosen = |data: &Frame| {
            if self.columns.is_empty() {
                Ok(data.clone())
            } else {
                data.columns(&self.columns)
            }
        };
        self.table
            .show(|data| Ok(Description::of(&chosen(data)?)?))
            .map(drop)
    }
}

impl TableArgs {
    /// Opens the table, and prints what `work` makes of it.
    pub fn show<T: Display + Serialize>(
        &self,
        work: impl FnOnce(&Frame) -> Outcome<T>,
    ) -> Outcome<T> {
        let session = self.session.start()?;
        let result = self.open(&session).and_then(|data| work(&data));
        let reported = self.session.report(&session);
        let result = result?;
        let text = match self.json {
            true => versioned_json(VERSION, &result)?,
            false => result.to_string(),
        };
        writeln!(io::stdout(), "{}", text.trim_end())?;
        reported.map(|()| result)
    }

    fn open(&self, session: &Session) -> Outcome<Frame> {
        let links = session.links();
        let mut sites = self.session.embedded_names();
        if sites.is_empty() {
            sites = links.sites().map(|(_, site)| site.name()).collect();
        }
        if sites.is_empty() {
            return Err(
                "no site is known: add one with `fedmat site add`, or pass `--site NAME=DIR`"
                    .into(),
            );
        }
        let addresses = |file: &String| match links.resolve(file) {
            Ok(_) => vec![file.clone()],
            Err(_) => sites.iter().map(|site| format!("{site}/{file}")).collect(),
        };
        let addresses: Vec<String> = self.data.iter().flat_map(addresses).collect();
        if let Some(repeated) =
            (1..addresses.len()).find(|&index| addresses[..index].contains(&addresses[index]))
        {
            return Err(format!("--data names `{}` twice", addresses[repeated]).into());
        }
        let options = ReadOptions {
            missing: (!self.na.is_empty()).then(|| self.na.clone()),
            ..ReadOptions::default()
        };
        let data = session.federated_frame_with(&addresses, None, &options)?;
        Ok(if self.names.is_empty() {
            data
        } else {
            data.with_names(self.names.clone())?
        })
    }
}
