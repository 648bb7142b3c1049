//! The arguments of every command that analyses a table: its files, its cohort, and where the result
//! goes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::session::SessionArgs;
use super::{Outcome, versioned_json};
use crate::coordinator::{Frame, Session};
use crate::io::{ReadOptions, Schema, for_one_column};
use crate::models::{self, Report};
use crate::net::printable;

/// The version of the JSON output.
const VERSION: u32 = 1;

/// Messages call a setting by its name in DML. These have a flag here.
const FLAGS: [(&str, &str); 6] = [
    ("`robust`", "--robust"),
    ("`dateFormat`", "`--date-format`"),
    ("`naStrings`", "`--na`"),
    ("`textColumns`", "`--text`"),
    ("`lowercaseColumns`", "`--lowercase`"),
    ("`decimal`", "`--decimal`"),
];

/// `message` with the flags that the user can type.
fn with_flags(message: String) -> String {
    FLAGS.iter().fold(message, |message, (setting, flag)| {
        message.replace(setting, flag)
    })
}

/// A path that ends in one of `extensions`, so that a mistake shows before any budget is spent.
fn ending_in(
    extensions: &'static [&'static str],
) -> impl Fn(&str) -> Result<PathBuf, String> + Clone {
    move |text| {
        let extension = Path::new(text)
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        let is_known = extension.is_some_and(|extension| extensions.contains(&extension.as_str()));
        is_known
            .then(|| text.into())
            .ok_or_else(|| format!("the name must end in .{}", extensions.join(" or .")))
    }
}

fn column_and_levels(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (column, levels) = text.split_once('=').ok_or("write it as COLUMN=A,B,...")?;
    Ok((
        column.to_owned(),
        levels.split(',').map(str::to_owned).collect(),
    ))
}

/// Where a command's picture goes.
#[derive(Debug, Default, clap::Args)]
pub(super) struct PlotArgs {
    /// Draw the result in this .svg file
    #[arg(long, value_name = "FILE", value_parser = ending_in(&["svg"]))]
    plot: Option<PathBuf>,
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
    /// How the files spell dates, where they leave it open, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// Add a column, such as "stay = discharged - admitted". It may be repeated
    #[arg(long, value_name = "NAME=EXPRESSION")]
    derive: Vec<String>,
    /// Use only the records that meet a condition, such as "age >= 18 & sex == 'f'"
    #[arg(long, value_name = "CONDITION")]
    subset: Vec<String>,
    /// A column's categories in their order. With --epsilon, their names then cost nothing
    #[arg(long, value_name = "COLUMN=A,B,...", value_parser = column_and_levels)]
    levels: Vec<(String, Vec<String>)>,
    /// Ask for noisy figures with differential privacy, at this cost to each site's budget
    #[arg(long, allow_negative_numbers = true)]
    pub epsilon: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also save the table in this .csv or .md file
    #[arg(long, value_name = "FILE", value_parser = ending_in(&["csv", "md"]))]
    output: Vec<PathBuf>,
    #[command(flatten)]
    session: SessionArgs,
}

impl TableArgs {
    /// Opens the table, or only what its `used` columns need, and shows what `work` makes of it.
    pub fn show<T: Report>(
        &self,
        used: Option<Vec<String>>,
        picture: &PlotArgs,
        work: impl FnOnce(&Frame) -> Outcome<T>,
    ) -> Outcome {
        let used = used
            .map(|used| models::columns_needed(&self.derive, &self.subset, used))
            .transpose()?;
        let session = self.session.start()?;
        let result = self
            .open(&session, used)
            .and_then(|data| work(&self.prepare(data)?));
        let reported = self.session.report(&session);
        let result = result?;
        let text = match self.json {
            true => versioned_json(VERSION, &result)?,
            false => result.to_string(),
        };
        writeln!(io::stdout(), "{}", text.trim_end())?;
        let notices = session
            .take_notices()
            .into_iter()
            .map(|notice| notice.message);
        for warning in notices.chain(result.warnings().iter().cloned()) {
            writeln!(io::stderr(), "warning: {}", with_flags(printable(&warning)))?;
        }
        self.output
            .iter()
            .chain(&picture.plot)
            .try_for_each(|path| result.save(path))?;
        reported
    }

    /// Fails if noise was asked of a command that has none.
    pub fn refuse_noise(&self, what: &str) -> Outcome {
        match self.epsilon {
            Some(_) => Err(format!(
                "{what} takes no --epsilon: it needs the sites' owners to grant `summaries`"
            )
            .into()),
            None => Ok(()),
        }
    }

    /// `data` with its derived columns, its listed levels and only its cohort.
    fn prepare(&self, mut data: Frame) -> Outcome<Frame> {
        for assignment in &self.derive {
            data = models::derive(&data, assignment)?;
        }
        for (column, levels) in &self.levels {
            data = data.with_levels(data.position(column)?, levels);
        }
        let subset = if self.epsilon.is_some() {
            models::subset_for_noise
        } else {
            models::subset
        };
        Ok(self
            .subset
            .iter()
            .try_fold(data, |data, condition| subset(&data, condition))?)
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
            date_format: self.date_format.clone(),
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
