//! Holds the layering that `docs/architecture.md` states.

use std::fs;
use std::path::{Path, PathBuf};

/// Each layer imports only from those before it.
const LAYERS: [&str; 14] = [
    "matrix",
    "ops",
    "cpu",
    "gpu",
    "engine",
    "io",
    "policy",
    "net",
    "worker",
    "coordinator",
    "dml",
    "models",
    "bench",
    "cli",
];

/// Text that may appear in one layer alone.
const CONFINED: [(&str, &str); 8] = [
    ("wgpu::", "gpu"),
    ("quinn::", "net"),
    ("rustls::", "net"),
    ("println!", "cli"),
    ("process::exit", "cli"),
    ("signal::", "cli"),
    ("tracing_subscriber", "cli"),
    ("build_global", "cli"),
];

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| {
        if path.is_dir() {
            rust_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// Words, `::` and single signs, with comments left out.
fn tokens(source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for line in source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
    {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest
                .find(|c: char| !c.is_alphanumeric() && c != '_')
                .unwrap_or(rest.len());
            let (token, after) = rest.split_at(if rest.starts_with("::") {
                2
            } else {
                word.max(first.len_utf8())
            });
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// The items of the crate's root that `source` names, where it is the file of a module `depth`
/// levels down.
fn root_items(source: &str, depth: usize) -> Vec<&str> {
    let (tokens, mut items) = (tokens(source), Vec::new());
    // The nesting of braces at which each inline module that is open began.
    let (mut nesting, mut modules) = (0, Vec::new());
    for at in 0..tokens.len() {
        match tokens[at..] {
            ["mod", _, "{", ..] => modules.push(nesting),
            ["{", ..] => nesting += 1,
            ["}", ..] => {
                nesting -= 1;
                modules.retain(|&began| began < nesting);
            }
            ["crate", "::", ..] => items.extend(heads(&tokens[at + 2..])),
            _ => {
                let up = ["super", "::"].repeat(depth + modules.len());
                items.extend(
                    tokens[at..]
                        .strip_prefix(&up[..])
                        .map(heads)
                        .unwrap_or_default(),
                );
            }
        }
    }
    items
}

/// The first name of the path at the start of `tokens`, or of each path if they start with a group
/// in braces.
fn heads<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let ["{", inside @ ..] = tokens else {
        return vec![tokens[0]];
    };
    let (mut found, mut nesting) = (heads(inside), 0);
    for (at, &token) in inside.iter().enumerate() {
        match token {
            "{" => nesting += 1,
            "}" if nesting == 0 => break,
            "}" => nesting -= 1,
            "," if nesting == 0 && inside[at + 1] != "}" => found.extend(heads(&inside[at + 1..])),
            _ => {}
        }
    }
    found
}

#[test]
fn every_form_of_use_is_seen() {
    let source = "
        use crate::a::Thing;
        use crate::{b::{One, Two}, c, {d::Three},
            Reexported,
        };
        use super::sibling;
        use super::super::{e, f::*};
        // use crate::commented;
        #[cfg(test)]
        mod tests {
            use super::super::sibling;
            use super::super::super::g;
        }
        fn after() -> crate :: h :: Thing { super::super::i::make() }
        use crate::*;";
    assert_eq!(
        root_items(source, 2),
        [
            "a",
            "b",
            "c",
            "d",
            "Reexported",
            "e",
            "f",
            "g",
            "h",
            "i",
            "*"
        ]
    );
}

#[test]
fn each_layer_knows_only_what_it_may() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders = fs::read_dir(&src)
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(
        folders.count(),
        LAYERS.len(),
        "each folder of src/ is a layer"
    );
    let mut breaches = Vec::new();
    for (index, layer) in LAYERS.into_iter().enumerate() {
        // The root re-exports from the coordinator and below, so only the layers above that may go
        // through it.
        let is_above_the_root = LAYERS[..index].contains(&"coordinator");
        let is_allowed = |item: &&str| {
            LAYERS[..=index].contains(item) || (is_above_the_root && !LAYERS.contains(item))
        };
        for path in rust_files(&src.join(layer)) {
            let source = fs::read_to_string(&path).unwrap();
            let depth = path.strip_prefix(&src).unwrap().iter().count()
                - usize::from(path.ends_with("mod.rs"));
            let imported = root_items(&source, depth)
                .into_iter()
                .filter(|item| !is_allowed(item));
            let code = tokens(&source).concat();
            let confined = CONFINED
                .iter()
                .filter(|(text, owner)| *owner != layer && code.contains(text));
            let named = imported.chain(confined.map(|(text, _)| *text));
            breaches.extend(named.map(|name| format!("{}: {name}", path.display())));
        }
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}
