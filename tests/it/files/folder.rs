//! A site's data folder and output folder.

use std::fs;

use fedmat::io::{ReadOptions, Trust};
use fedmat::matrix::Pool;
use fedmat::worker::datasets::{DatasetError, Datasets};

use super::{folder, read, shown};

fn load(site: &Datasets, path: &str) -> Result<String, DatasetError> {
    site.load(path, &ReadOptions::default(), Trust::Guarded)
        .map(|dataset| shown(&dataset.table))
}

#[cfg(unix)]
#[test]
fn nothing_outside_the_folder_opens() {
    use std::os::unix::fs::symlink;
    let root = folder(&[
        ("data/sub/x.csv", b"1\n"),
        ("data/sub/x.csv.mtd", b"{}"),
        ("data/.hidden", b"2\n"),
        ("other.csv", b"3\n"),
    ]);
    let (data, other) = (root.path().join("data"), root.path().join("other.csv"));
    symlink("../other.csv", data.join("up.csv")).unwrap();
    symlink(&other, data.join("absolute.csv")).unwrap();
    symlink("..", data.join("parent")).unwrap();
    symlink("sub/x.csv", data.join("alias.csv")).unwrap();
    let site = Datasets::open(&data, Pool::default()).unwrap();

    for path in [
        "../other.csv",
        "sub/../../other.csv",
        other.to_str().unwrap(),
    ] {
        assert!(
            matches!(load(&site, path), Err(DatasetError::Outside(_))),
            "{path}"
        );
    }
    for path in [
        "up.csv",
        "absolute.csv",
        "parent/other.csv",
        ".hidden",
        "sub/x.csv.mtd",
        "parent",
        "",
        "a\0b",
    ] {
        assert!(
            matches!(load(&site, path), Err(DatasetError::NotFound(_))),
            "{path}"
        );
    }
    for path in ["./sub//x.csv", "alias.csv"] {
        assert_eq!(
            (
                site.name(path).unwrap().as_str(),
                load(&site, path).unwrap().as_str()
            ),
            ("sub/x.csv", "1")
        );
    }
    assert_eq!(
        site.list()
            .into_iter()
            .map(|file| (file.name, file.bytes))
            .collect::<Vec<_>>(),
        [("sub/x.csv".into(), 2)]
    );
}

#[test]
fn a_file_is_read_once_until_it_changes() {
    let (data, pool) = (folder(&[("x.csv", b"1,2\n3,4\n")]), Pool::default());
    let site = Datasets::open(data.path(), pool.clone()).unwrap();
    let open = || {
        site.load("x.csv", &ReadOptions::default(), Trust::Guarded)
            .unwrap()
    };
    let (first, second) = (open(), open());
    assert_eq!(
        (pool.in_use(), &first.fingerprint),
        (32, &second.fingerprint)
    );

    fs::write(data.path().join("x.csv"), "5,6\n7,8\n").unwrap();
    let third = open();
    assert_eq!(
        (shown(&first.table).as_str(), shown(&third.table).as_str()),
        ("1 2; 3 4", "5 6; 7 8")
    );
    assert_ne!(first.fingerprint, third.fingerprint);
    fs::write(data.path().join("x.csv.mtd"), r#"{"header": true}"#).unwrap();
    assert_eq!(shown(&open().table), "5 6 | 7 8");
}

#[test]
fn cached_files_make_room_for_others() {
    let rows = 500_000;
    let data = folder(&[
        ("a.csv", "1,2\n".repeat(rows).as_bytes()),
        ("b.csv", "3,4\n".repeat(rows).as_bytes()),
    ]);
    // Room for one and a half of them.
    let site = Datasets::open(data.path(), Pool::with_limit(24 * rows)).unwrap();
    for (name, first) in [("a.csv", 1.0), ("b.csv", 3.0)] {
        let dataset = site
            .load(name, &ReadOptions::default(), Trust::Guarded)
            .unwrap();
        assert_eq!(
            dataset
                .table
                .block
                .as_dense()
                .unwrap()
                .view()
                .at(rows - 1, 0),
            first
        );
    }
}

#[test]
fn a_guarded_reader_cannot_turn_a_record_into_names_or_leave_it_out() {
    let data = folder(&[
        ("x.csv", b"61.5,7.25\n47.5,8.25\n50.5,9.25\n"),
        ("t", b"1 1 61.5\n"),
        ("named.csv", b",a,b\n1,1,2\n"),
    ]);
    let site = Datasets::open(data.path(), Pool::default()).unwrap();
    let plain = ReadOptions::default;
    for (path, options) in [
        (
            "x.csv",
            ReadOptions {
                header: Some(true),
                ..plain()
            },
        ),
        (
            "x.csv",
            ReadOptions {
                skip: Some(1),
                ..plain()
            },
        ),
        (
            "x.csv",
            ReadOptions {
                separator: Some('|'),
                header: Some(true),
                frame: true,
                ..plain()
            },
        ),
        (
            "named.csv",
            ReadOptions {
                cols: Some(3),
                ..plain()
            },
        ),
        (
            "t",
            ReadOptions {
                rows: Some(100),
                ..plain()
            },
        ),
        (
            "t",
            ReadOptions {
                format: "csv".parse().ok(),
                ..plain()
            },
        ),
    ] {
        assert!(
            site.load(path, &options, Trust::Full).is_ok(),
            "{options:?}"
        );
        let refusal = site
            .load(path, &options, Trust::Guarded)
            .unwrap_err()
            .to_string();
        assert!(!refusal.contains("61.5"), "{refusal}");
    }
    let agreeing = ReadOptions {
        header: Some(true),
        separator: Some(','),
        format: "csv".parse().ok(),
        ..plain()
    };
    assert_eq!(
        shown(
            &site
                .load("named.csv", &agreeing, Trust::Guarded)
                .unwrap()
                .table
        ),
        "a b | 1 2"
    );
}

#[test]
fn a_saved_result_keeps_its_label_and_belongs_to_its_analyst() {
    let (data, output) = (folder(&[]), folder(&[]));
    let open = || Datasets::open(data.path(), Pool::default()).unwrap();
    let dense = read("x.csv", "a,b\n1,2\n", &ReadOptions::default()).unwrap();
    let sparse = read("x", "2 100 5\n", &ReadOptions::default()).unwrap();
    let frame = read("x.csv", "a,b\nx,2\nNA,3\n", &ReadOptions::frame()).unwrap();
    assert!(matches!(
        open().save("ann", "out", &dense, &0),
        Err(DatasetError::NoOutput)
    ));
    assert!(matches!(
        open().with_output(data.path().join("out")),
        Err(DatasetError::NestedOutput)
    ));

    let site = open().with_output(output.path()).unwrap();
    for (label, table) in [dense, sparse, frame].iter().enumerate() {
        site.save("ann", "out/x", table, &label).unwrap();
        let (saved, found) = site.load_saved::<usize>("ann", "out/x").unwrap().unwrap();
        assert_eq!(
            (shown(&saved.table), saved.table.schema(), found),
            (shown(table), table.schema(), label)
        );
    }
    assert!(site.load_saved::<usize>("bo", "out/x").unwrap().is_none());
    let anns = fs::read_dir(output.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(
        fs::read_dir(anns).unwrap().count(),
        2,
        "replaced results are removed"
    );
}
