//! The DML language: text-file cases, errors, plans, the Rust API and the commands.

mod api;
mod cases;
mod commands;
mod errors;
mod files;
mod fuzz;
mod plans;
mod profile;

use std::path::{Path, PathBuf};

use fedmat::coordinator::{Session, SessionBuilder};
use fedmat::dml::{Error, Run, Script};
use fedmat::net::Identity;

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/dml")
        .join(name)
}

/// The scripts in one of the folders under `tests/dml`, by name.
fn scripts(name: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder(name))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut scripts: Vec<PathBuf> = entries
        .filter(|path| path.extension().is_some_and(|ext| ext == "dml"))
        .collect();
    scripts.sort();
    assert!(!scripts.is_empty());
    scripts
}

/// Settings that leave the installation's own key and sites alone.
fn builder() -> SessionBuilder {
    Session::builder().identity(Identity::generate())
}

fn local() -> Session {
    builder().build().unwrap()
}

fn printed_by(run: Run) -> Result<String, Error> {
    let mut printed = Vec::new();
    run.print_to(&mut printed).run(&[])?;
    Ok(String::from_utf8(printed).unwrap())
}

fn printed(session: &Session, text: &str) -> Result<String, Error> {
    printed_by(Script::parse(text)?.on(session))
}
