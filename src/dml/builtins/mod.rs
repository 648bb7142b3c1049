//! The functions written in Rust. Each is one row of a table, and the tables are grouped by topic.

mod algebra;
mod args;
mod casts;
mod distributions;
mod elementwise;
mod files;
pub mod frames;
mod lists;
mod make;
mod reduce;
mod reshape;
mod statistics;
mod text;

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

pub use args::Args;

use super::error::Result;
use super::library;
use super::signature::Signature;
use super::value::Value;

const TABLES: &[(&[Builtin], Nature)] = &[
    (algebra::TABLE, Nature::Expensive),
    (casts::TABLE, Nature::Cheap),
    (distributions::TABLE, Nature::Cheap),
    (elementwise::TABLE, Nature::Cheap),
    (files::TABLE, Nature::Opaque),
    (frames::TABLE, Nature::Opaque),
    (lists::TABLE, Nature::Opaque),
    (make::TABLE, Nature::Opaque),
    (reduce::TABLE, Nature::Expensive),
    (reshape::TABLE, Nature::Cheap),
    (statistics::TABLE, Nature::Expensive),
    (text::TABLE, Nature::Opaque),
];

/// Whether two equal calls are worth making one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// It may have effects, or give another result each time.
    Opaque,
    /// Its result follows from its arguments, and costs less to compute again than to keep.
    Cheap,
    /// Its result follows from its arguments, and is worth keeping.
    Expensive,
}

/// What a function with no result returns.
pub const NOTHING: Value = Value::Bool(false);

type Run = fn(&mut Args) -> Result<Value>;

/// A row of a table.
pub struct Builtin {
    declaration: &'static str,
    run: Run,
}

/// Declares a function as `name|alias(required, optional?)`, or `name(...)` for any number of
/// arguments.
///
/// One with several results starts `[a, b] = ` and returns them by [`several`]. One with none
/// starts `[] = `.
pub const fn row(declaration: &'static str, run: Run) -> Builtin {
    Builtin { declaration, run }
}

/// Packs the results of a function that has several.
pub fn several<T: Into<Value>>(results: impl IntoIterator<Item = T>) -> Result<Value> {
    Ok(super::value::List::unnamed(results.into_iter().map(T::into))?.into())
}

/// A row under one of its names.
pub struct Native {
    pub signature: Arc<Signature>,
    pub run: Run,
    pub nature: Nature,
    pub in_library: bool,
}

impl Builtin {
    fn natives(
        &self,
        nature: Nature,
        in_library: bool,
    ) -> impl Iterator<Item = (&'static str, Native)> {
        let names = self
            .declaration
            .rsplit(" = ")
            .flat_map(|call| call.split('('))
            .take(1);
        names
            .flat_map(|names| names.split('|'))
            .map(move |name| (name, self.native(name, nature, in_library)))
    }

    fn native(&self, name: &str, nature: Nature, in_library: bool) -> Native {
        let words = |list: &'static str| {
            list.split([',', ' ', '[', ']', ')'])
                .filter(|word| !word.is_empty())
        };
        let (results, call) = self
            .declaration
            .split_once(" = ")
            .unwrap_or(("result", self.declaration));
        let (_, parameters) = call.split_once('(').expect("a declaration has parentheses");
        let parameter = |word: &str| (word.trim_end_matches('?').to_owned(), word.ends_with('?'));
        let signature = Signature {
            name: name.to_owned(),
            parameters: words(parameters)
                .filter(|word| *word != "...")
                .map(parameter)
                .collect(),
            variadic: parameters == "...)",
            results: words(results).map(str::to_owned).collect(),
        };
        Native {
            signature: Arc::new(signature),
            run: self.run,
            nature,
            in_library,
        }
    }
}

static BY_NAME: LazyLock<FxHashMap<&'static str, Native>> = LazyLock::new(|| {
    let members =
        elementwise::members().map(|(name, row)| (name, row.native(name, Nature::Cheap, false)));
    let language = TABLES
        .iter()
        .flat_map(|&(table, nature)| table.iter().flat_map(move |row| row.natives(nature, false)));
    let library = library::NATIVES
        .iter()
        .flat_map(|builtin| builtin.natives(Nature::Opaque, true));
    members.chain(language).chain(library).collect()
});

pub fn named(name: &str) -> Option<&'static Native> {
    BY_NAME.get(name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied()
}
