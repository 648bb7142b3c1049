//! `fedmat run` and `fedmat explain`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::Outcome;
use super::session::SessionArgs;
use crate::Session;
use crate::dml::{self, ErrorKind, Loader, Run, Script, Value};

#[derive(Debug, clap::Args)]
pub(super) struct ScriptArgs {
    /// The DML script
    script: PathBuf,
    #[command(flatten)]
    options: RunOptions,
}

/// The flags of `run`.
#[derive(Debug, clap::Args)]
pub(super) struct RunOptions {
    /// Set $NAME. As in SystemDS, `-nvargs a=1 b=2` sets several
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    nvargs: Vec<(String, String)>,
    /// Set the next of $1, $2, ... As in SystemDS, `-args x y` sets several
    #[arg(long, value_name = "VALUE")]
    args: Vec<String>,
    /// Look for a function NAME that the language lacks in DIR/NAME.dml
    #[arg(long, value_name = "DIR")]
    builtins: Option<PathBuf>,
    #[command(flatten)]
    pub session: SessionArgs,
}

#[derive(Debug, clap::Args)]
pub(super) struct ExplainArgs {
    /// Write the plan as a Graphviz graph
    #[arg(long)]
    dot: bool,
    #[command(flatten)]
    script: ScriptArgs,
}

impl ScriptArgs {
    pub fn run(self) -> Outcome {
        self.with_script(|run| {
            let warn = |warning: dml::Warning| {
                eprintln!(
                    "{}",
                    if has_colour() {
                        warning.styled()
                    } else {
                        warning.to_string()
                    }
                )
            };
            run.print_to(io::stdout())
                .on_warning(warn)
                .on_progress(super::spinner())
                .run(&[])
                .map(drop)
        })
    }

    /// The script is checked first, so that a mistake in it shows before any worker starts.
    fn with_script(self, work: impl FnOnce(Run) -> Result<(), dml::Error>) -> Outcome {
        let (script, options) = (self.options.load(&self.script)?, self.options);
        let session = options.session.start()?;
        let outcome = work(options.prepare(&script, &session));
        let reported = options.session.report(&session);
        outcome.map_err(shown).and(reported)
    }
}

impl RunOptions {
    pub fn load(&self, path: &Path) -> Outcome<Script> {
        let loader = self
            .builtins
            .iter()
            .fold(Loader::default(), Loader::builtins);
        loader.open(path).map_err(shown)
    }

    pub fn prepare<'a>(&self, script: &'a Script, session: &'a Session) -> Run<'a> {
        let positional = (1..)
            .map(|position: usize| position.to_string())
            .zip(self.args.clone());
        positional
            .chain(self.nvargs.clone())
            .fold(script.on(session), |run, (name, text)| {
                run.argument(name, Value::from_argument(&text))
            })
    }
}

impl ExplainArgs {
    pub fn run(self) -> Outcome {
        self.script.with_script(|run| {
            let plan = run.explain()?;
            Ok(io::stdout().write_all(
                if self.dot {
                    plan.to_dot()
                } else {
                    plan.to_string()
                }
                .as_bytes(),
            )?)
        })
    }
}

fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

fn shown(error: dml::Error) -> Box<dyn std::error::Error + Send + Sync> {
    match error.kind() {
        ErrorKind::System(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            io::Error::from(cause.kind()).into()
        }
        _ if has_colour() => error.styled().into(),
        _ => error.into(),
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Turns SystemDS's `-nvargs a=1 b=2` and `-args x y` into one long option a value. The next
/// `--option` ends a list.
pub(super) fn expand_lists(args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut list = None;
    let expand = |arg: OsString| {
        match arg.to_str() {
            Some("-nvargs") => list = Some("--nvargs="),
            Some("-args") => list = Some("--args="),
            text => {
                list = list.filter(|_| !text.is_some_and(|text| text.starts_with("--")));
                return Some(
                    [list.unwrap_or_default().into(), arg]
                        .into_iter()
                        .collect::<OsString>(),
                );
            }
        }
        None
    };
    args.into_iter().filter_map(expand).collect()
}
