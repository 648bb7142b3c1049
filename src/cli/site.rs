//! `fedmat site`.

use std::io;

use super::Outcome;
use super::datasets::DatasetsArgs;
use super::table::write_table;
use crate::net::{Home, Site};

#[derive(clap::Subcommand)]
pub(super) enum SiteCommand {
    /// Remember a site and pin its id
    #[command(override_usage = "fedmat site add <NAME> [HOST:PORT | URL] <ID>")]
    Add {
        /// What scripts will call it, as in NAME/file.csv
        name: String,
        /// Its HOST:PORT or its relay's URL, unless it dials in, and then what `fedmat id` prints there
        #[arg(value_name = "ID", num_args = 1..=2, required = true)]
        address_and_id: Vec<String>,
    },
    /// Show the known sites
    List,
    /// Forget a site
    Remove {
        /// The site's name
        name: String,
    },
    /// Connect to the sites, and show what each offers you
    Check(DatasetsArgs),
}

impl SiteCommand {
    pub fn run(self) -> Outcome {
        let home = Home::from_env()?;
        match self {
            Self::Add {
                name,
                mut address_and_id,
            } => {
                let id = address_and_id.pop().unwrap_or_default();
                let id = id.parse().map_err(|cause| format!("`{id}`: {cause}"))?;
                Ok(home.add_site(&Site::new(name, address_and_id.pop(), id)?)?)
            }
            Self::List => {
                let row = |site: Site| {
                    [
                        site.name().to_owned(),
                        site.address().unwrap_or("(dials in)").to_owned(),
                        site.id().to_string(),
                    ]
                };
                Ok(write_table(
                    &mut io::stdout(),
                    home.sites()?.into_iter().map(row),
                )?)
            }
            Self::Remove { name } => Ok(home.remove_site(&name)?),
            Self::Check(args) => args.check(),
        }
    }
}
