//! Holds the layering that `docs/architecture.md` states.

use std::fs;
use std::path::{Path, PathBuf};

/// Each layer imports only from those before it.
const LAYERS: [&str; 12] =
    ["matrix", "ops", "cpu", "gpu", "engine", "io", "policy", "net", "worker", "coordinator", "dml", "cli"];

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
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn each_layer_knows_only_what_it_may() {
    let mut breaches = Vec::new();
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let later = LAYERS[index + 1..].iter().map(|later| format!("crate::{later}"));
        let confined = CONFINED.iter().filter(|(_, owner)| *owner != layer).map(|(text, _)| text.to_string());
        let forbidden: Vec<String> = later.chain(confined).collect();
        for path in rust_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let source = fs::read_to_string(&path).unwrap();
            let code = source.lines().take_while(|line| *line != "#[cfg(test)]");
            for line in code.filter(|line| !line.trim_start().starts_with("//")) {
                if forbidden.iter().any(|text| line.contains(text)) {
                    breaches.push(format!("{}: {}", path.display(), line.trim()));
                }
            }
        }
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}
