//! `fedmat describe`, and the arguments that it shares with `fedmat glm`.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use super::session::SessionArgs;
use super::{Outcome, versioned_json};
use crate::coordinator::{Frame, Session};
use crate::io::{ReadOptions, Schema, for_one_column};
use crate::models::Description;

/// The version of the JSON output.
const VERSION: u32 = 1;

/// Messages call a setting by its name in DML. These have a flag here.
const FLAGS: [(&str, &str); 4] = [
    ("`naStrings`", "`--na`"),
    ("`textColumns`", "`--text`"),
    ("`lowercaseColumns`", "`--lowercase`"),
    ("`decimal`", "`--decimal`"),
];

/// `message` with the flags that the user can type.
pub(super) fn with_flags(message: String) -> String {
    FLAGS.iter().fold(message, |message, (setting, flag)| {
        message.replace(setting, flag)
    })
}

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
    /// A cell that means a missing value: in one column, or else everywhere and in place of the
    /// usual ones
    #[arg(long, value_name = "[COLUMN=]TEXT", allow_hyphen_values = true)]
    na: Vec<String>,
    /// Columns that hold text, even where it looks like numbers
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    text: Vec<String>,
    /// Columns that hold numbers, even with leading zeros
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    numbers: Vec<String>,
    /// Columns whose text is put in lower case, so that Yes and yes are one level
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    lowercase: Vec<String>,
    /// The decimal mark, where the files leave it open
    #[arg(long, value_name = "MARK")]
    decimal: Option<char>,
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
            .show(
                Some(self.columns.clone()).filter(|columns| !columns.is_empty()),
                |data| Ok(Description::of(&chosen(data)?)?),
            )
            .map(drop)
    }
}

impl TableArgs {
    /// Opens the table, or only its `used` columns, and prints what `work` makes of it.
    pub fn show<T: Display + Serialize>(
        &self,
        used: Option<Vec<String>>,
        work: impl FnOnce(&Frame) -> Outcome<T>,
    ) -> Outcome<T> {
        let session = self.session.start()?;
        let result = self.open(&session, used).and_then(|data| work(&data));
        let reported = self.session.report(&session);
        let result = result?;
        let text = match self.json {
            true => versioned_json(VERSION, &result)?,
            false => result.to_string(),
        };
        writeln!(io::stdout(), "{}", text.trim_end())?;
        reported.map(|()| result)
    }

    fn open(&self, session: &Session, used: Option<Vec<String>>) -> Outcome<Frame> {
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
        // The files know the columns that `--names` names only by their positions.
        let in_file = |column: &str| {
            let position = self
                .names
                .iter()
                .position(|name| name.eq_ignore_ascii_case(column));
            position.map_or_else(|| column.to_owned(), Schema::default_name)
        };
        let all_in_file =
            |columns: &[String]| columns.iter().map(|column| in_file(column)).collect();
        let code = |entry: &String| {
            for_one_column(entry).map_or_else(
                || entry.clone(),
                |(column, cell)| format!("{}={cell}", in_file(column)),
            )
        };
        let options = ReadOptions {
            missing: (!self.na.is_empty()).then(|| self.na.iter().map(code).collect()),
            text_columns: all_in_file(&self.text),
            number_columns: all_in_file(&self.numbers),
            lowercase_columns: all_in_file(&self.lowercase),
            decimal: self.decimal,
            used_columns: used.filter(|_| self.names.is_empty()),
            ..ReadOptions::default()
        };
        let data = session
            .federated_frame_with(&addresses, None, &options)
            .map_err(|cause| with_flags(cause.to_string()))?;
        Ok(if self.names.is_empty() {
            data
        } else {
            data.with_names(self.names.clone())?
        })
    }
}
