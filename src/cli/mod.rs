//! The `fedmat` command. Unlike the rest of the crate it prints, and installs a logger and signal
//! handlers.

mod audit;
mod bench;
mod config;
mod datasets;
mod describe;
mod device_args;
#[cfg(feature = "gpu")]
mod devices;
mod glm;
mod logging;
mod progress;
mod relay;
mod script;
mod session;
mod signals;
mod site;
mod study;
mod table;
mod worker;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Parser, Subcommand};
use serde::Serialize;

#[doc(hidden)]
pub use self::progress::spinner;
use crate::net::Home;

/// What a command ends with. The error's text is all that the user sees of it.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// `contents`, which is a struct or a map, as a JSON object that starts with the version of its
/// format.
fn versioned_json(version: u32, contents: &impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        contents: T,
    }
    serde_json::to_string_pretty(&Versioned { version, contents })
}

/// Computes on matrices and tables that stay at their sites.
#[derive(Parser)]
#[command(name = "fedmat", bin_name = "fedmat", version)]
#[command(
    after_help = "Keys, known sites and logs live in $FEDMAT_HOME, by default the platform's usual folder."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a DML script
    Run(script::ScriptArgs),
    /// Show where each step of a DML script would run, without running it
    Explain(script::ExplainArgs),
    /// Fit a regression model over the sites, and print its table
    Glm(glm::GlmArgs),
    /// Summarise each column of a table over the sites
    Describe(describe::DescribeArgs),
    /// Count the records at each level of a column, or at each pair of levels of two
    Table(describe::CrossTableArgs),
    /// Count a column's values in bins
    Hist(describe::HistogramArgs),
    /// Estimate survival curves, and compare them
    Survival(describe::SurvivalArgs),
    /// Serve a site's data to the analysts that it admits
    Worker(worker::WorkerArgs),
    /// Join analysts to workers where neither can be reached by UDP
    Relay(relay::RelayArgs),
    /// Print this installation's public id, making its key at first use
    Id,
    /// Keep the list of known sites
    #[command(subcommand)]
    Site(site::SiteCommand),
    /// Show the datasets that the sites offer you, with their columns
    Datasets(datasets::DatasetsArgs),
    /// List the GPU adapters, say which one `auto` takes and why, and run a self-test
    #[cfg(feature = "gpu")]
    Devices(device_args::DeviceArgs),
    /// Summarise a worker's audit log
    Audit(audit::AuditArgs),
    /// Time kernels and algorithms, or your own script, on the CPU against the GPU
    Bench(bench::BenchArgs),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Run(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Glm(args) => args.run(),
            Self::Describe(args) => args.run(),
            Self::Table(args) => args.run(),
            Self::Hist(args) => args.run(),
            Self::Survival(args) => args.run(),
            Self::Worker(args) => args.run(),
            Self::Relay(args) => args.run(),
            Self::Id => Ok(writeln!(
                io::stdout(),
                "{}",
                Home::from_env()?.identity()?.id()
            )?),
            Self::Site(command) => command.run(),
            Self::Datasets(args) => args.run(),
            #[cfg(feature = "gpu")]
            Self::Devices(args) => devices::run(&args),
            Self::Audit(args) => args.run(),
            Self::Bench(args) => args.run(),
        }
    }
}

/// Runs the command in `args`, the first of which is the program's name, and returns its exit code:
/// 0 for success, 1 for a failure, 2 for wrong arguments and 130 after Ctrl-C.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args = script::expand_lists(args.into_iter().map(Into::into));
    let command = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments.command,
        Err(usage) => {
            usage.print().ok();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let Err(error) = command.run() else { return 0 };
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return 0;
    }
    let text = error.to_string();
    eprintln!(
        "{}{}",
        if text.starts_with("error") || text.starts_with('\x1b') {
            ""
        } else {
            "error: "
        },
        text.trim_end()
    );
    if signals::was_interrupted() {
        signals::INTERRUPTED
    } else {
        1
    }
}
