//! The C interface. It turns C's arguments into those of the Rust API, and has no logic of its own.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "all that is unsafe here rests on the caller's promises about pointers, which cbindgen.toml states once"
)]

mod boundary;
mod builder;
mod dataset;
mod identity;
mod session;
mod worker;

/// `FEDMAT_WRITE_HEADER=1` makes it current.
#[test]
fn the_header_is_current() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"));
    let (mut made, path) = (Vec::new(), folder.join("include/fedmat.h"));
    builder.generate().unwrap().write(&mut made);
    if std::env::var_os("FEDMAT_WRITE_HEADER").is_some() {
        std::fs::write(&path, &made).unwrap();
    }
    assert!(
        made == std::fs::read(path).unwrap(),
        "run this with FEDMAT_WRITE_HEADER=1"
    );
}
