//! Formats other than CSV, and writing.

use std::fs;

use fedmat::io::{self, Format, ReadOptions, Table, WriteOptions};
use fedmat::matrix::{Dense, Pool, Shape};

use super::{cells, folder, gzip, npy, read, shown};

fn matrix(name: &str, bytes: impl AsRef<[u8]>) -> String {
    shown(&read(name, bytes, &ReadOptions::default()).unwrap())
}

fn failure(name: &str, bytes: impl AsRef<[u8]>) -> String {
    read(name, bytes, &ReadOptions::default())
        .unwrap_err()
        .to_string()
}

#[test]
fn npy_takes_every_real_type_in_either_byte_order() {
    macro_rules! check {
        ($($code:literal $value:expr => $shown:literal,)*) => {$(
            assert_eq!(matrix("x", npy(concat!("'<", $code, "'"), false, "(1,)", &$value.to_le_bytes())), $shown);
            assert_eq!(matrix("x", npy(concat!("'>", $code, "'"), false, "()", &$value.to_be_bytes())), $shown);
        )*};
    }
    check! {
        "f8" -1.5f64 => "-1.5",
        "f4" 0.25f32 => "0.25",
        "f2" 0x3e00u16 => "1.5",
        "i8" (-5i64) => "-5",
        "i4" (-70_000i32) => "-70000",
        "i2" (-300i16) => "-300",
        "i1" (-3i8) => "-3",
        "u8" (1u64 << 63) => "9223372036854776000",
        "u4" 4_000_000_000u32 => "4000000000",
        "u2" 60_000u16 => "60000",
        "u1" 200u8 => "200",
        "b1" 1u8 => "1",
    }
    assert!(
        failure("x", npy("'<c16'", false, "(1,)", &[0; 16])).contains("other than real numbers")
    );
    assert!(
        failure("x", npy("'|u1'", false, "(1, 1, 1)", &[0])).contains("more than two dimensions")
    );
    assert!(failure("x", npy("[('a', '<f8')]", false, "(1,)", &[0; 8])).contains("records"));
}

#[test]
fn npy_takes_either_memory_order() {
    assert_eq!(
        matrix("x", npy("'|u1'", false, "(2, 3)", &[1, 2, 3, 4, 5, 6])),
        "1 2 3; 4 5 6"
    );
    assert_eq!(
        matrix("x", npy("'|u1'", true, "(2, 3)", &[1, 2, 3, 4, 5, 6])),
        "1 3 5; 2 4 6"
    );
    let (rows, cols) = (8200, 19);
    let data: Vec<u8> = (0..rows * cols)
        .flat_map(|at: u32| at.to_le_bytes())
        .collect();
    let table = read(
        "x",
        npy("'<u4'", true, "(8200, 19)", &data),
        &ReadOptions::default(),
    )
    .unwrap();
    let expected = (0..rows).flat_map(|row| (0..cols).map(move |col| f64::from(col * rows + row)));
    assert!(table.block.as_dense().unwrap().view().cells().eq(expected));
}

#[test]
fn matrix_market_takes_each_layout_and_symmetry() {
    let market = |kind: &str, body: &str| {
        matrix(
            "x",
            format!("%%MatrixMarket matrix {kind}\r\n% note\n\n{body}"),
        )
    };
    assert_eq!(
        market("coordinate real general", "2 3 3\n2 3 1.5\n1 1 -1\n2 3 1\n"),
        "-1 0 0; 0 0 2.5"
    );
    assert_eq!(
        market("coordinate pattern symmetric", "2 2 2\n1 1\n2 1\n"),
        "1 1; 1 0"
    );
    assert_eq!(
        market("coordinate integer skew-symmetric", "2 2 1\n2 1 3\n"),
        "0 -3; 3 0"
    );
    assert_eq!(
        market("array real general", "2 2\n1\n2\n3\n4\n"),
        "1 3; 2 4"
    );
    assert_eq!(market("array real symmetric", "2 2\n1\n2\n3\n"), "1 2; 2 3");
    let banner = "%%MatrixMarket matrix coordinate real general\n";
    assert!(failure("x", format!("{banner}2 2 2\n1 1 1\n")).contains("as many entries"));
    assert!(
        failure("x", format!("{banner}2 2 1\n3 1 1\n"))
            .contains("line 3: the file is damaged: a cell lies outside")
    );
}

#[test]
fn libsvm_and_triples_need_no_description() {
    assert_eq!(
        matrix("x", "+1 1:0.5 3:2 # note\n-1 qid:4 2:1\n0\n"),
        "0.5 0 2 1; 0 1 0 -1; 0 0 0 0"
    );
    assert_eq!(matrix("x", "\u{feff}1 1:5 # note\r0 1:6\r"), "5 1; 6 0");
    assert_eq!(matrix("x", "1 0:5 1:6\n"), "5 6 1");
    let wider = ReadOptions {
        cols: Some(4),
        ..ReadOptions::default()
    };
    assert_eq!(shown(&read("x", "7 2:1\n", &wider).unwrap()), "0 1 0 7");
    assert_eq!(matrix("x", "1 1 0.5\n2 3 4\n"), "0.5 0 0; 0 0 4");
    assert_eq!(matrix("x.gz", gzip(b"2 2 1\n")), "0 0; 0 1");
    assert_eq!(matrix("x.csv", "1 1 0.5\n2 3 4\n"), "1 1 0.5; 2 3 4");
    assert!(failure("x", "1 1 1\n1 1 2\n").contains("listed twice"));
    assert_eq!(
        read("x", "1 90000 1\n70000 2 3\n", &ReadOptions::default())
            .unwrap()
            .block
            .nonzeros(),
        Some(2)
    );
}

#[test]
fn a_written_matrix_reads_back_to_the_same_bits() {
    let values = [
        0.1,
        -1e300,
        f64::NAN,
        f64::INFINITY,
        5e-324,
        1.234,
        1e21,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
    ];
    let (dense, folder, pool) = (
        Dense::new(Shape::new(4, 3), values.to_vec()),
        folder(&[]),
        Pool::default(),
    );
    for name in [
        "x.csv",
        "x.tsv",
        "x.npy",
        "x.parquet",
        "x.mtx",
        "deep/x.ijv",
    ] {
        let path = folder.path().join(name);
        io::write(
            &path,
            &dense.clone().into(),
            &WriteOptions::default(),
            &pool,
        )
        .unwrap();
        for _ in ["with its description", "without"] {
            let back = io::read(&path, &ReadOptions::default(), &pool)
                .unwrap()
                .block
                .to_dense(&pool)
                .unwrap();
            assert_eq!(
                format!("{:?} {}", back.to_vec(), back.shape()),
                format!("{values:?} 4 x 3"),
                "{name}"
            );
            fs::remove_file(folder.path().join(format!("{name}.mtd"))).ok();
        }
    }
}

#[test]
fn a_written_frame_reads_back_and_runs_no_formula() {
    let text = "=name,n\n=1+1,-1\n@cmd,NA\n\"a,\"\"b\"\"\",2\nNA,NA\n-5 to 0,3\n";
    let (table, folder, pool) = (
        read("x.csv", text, &ReadOptions::frame()).unwrap(),
        folder(&[]),
        Pool::default(),
    );
    for name in ["x.csv", "x.parquet"] {
        io::write(
            folder.path().join(name),
            &table,
            &WriteOptions::default(),
            &pool,
        )
        .unwrap();
        assert_eq!(
            shown(&io::read(folder.path().join(name), &ReadOptions::frame(), &pool).unwrap()),
            shown(&table)
        );
    }
    let written = fs::read_to_string(folder.path().join("x.csv")).unwrap();
    assert_eq!(
        written,
        "'=name,n\n'=1+1,-1\n'@cmd,NA\n\"a,\"\"b\"\"\",2\nNA,NA\n'-5 to 0,3\n"
    );
    let error = io::read(
        folder.path().join("x.parquet"),
        &ReadOptions::default(),
        &pool,
    )
    .unwrap_err();
    assert_eq!(error.column(), Some("=name"));
}

#[test]
fn a_failed_write_leaves_the_earlier_file_alone() {
    let (folder, pool) = (folder(&[("x", b"1,2\n")]), Pool::default());
    let text: Table = read("t.csv", "a,1\n", &ReadOptions::frame()).unwrap();
    let options = WriteOptions {
        format: Some(Format::Npy),
        ..WriteOptions::default()
    };
    assert!(io::write(folder.path().join("x"), &text, &options, &pool).is_err());
    assert_eq!(
        cells(
            &io::read(folder.path().join("x"), &ReadOptions::default(), &pool)
                .unwrap()
                .block
        ),
        "1 2"
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

/// `column_types.py` beside the file wrote it with pyarrow.
#[test]
fn parquet_types_become_what_a_csv_file_would_give() {
    let table = read(
        "x",
        include_bytes!("column_types.parquet"),
        &ReadOptions::frame(),
    )
    .unwrap();
    let expected = "f32 i8 u64 price ill city day born seen | \
                    0.5 -3 9223372036854775808 -12.34 TRUE Zürich 2024-02-29 2024-02-29 2024-02-29 00:00:00; \
                    _ _ _ _ _ _ _ _ _; 2 4 1 0.05 FALSE Oslo 1969-12-31 1969-12-31 1999-01-02 03:04:05";
    assert_eq!(shown(&table), expected);
}

#[test]
fn a_tsv_file_that_was_saved_again_with_another_separator_is_still_read() {
    let named = ReadOptions::default();
    assert_eq!(
        shown(&read("x.tsv", "a;b\n1,5;2\n", &named).unwrap()),
        "a b | 1.5 2"
    );
    let stated = ReadOptions {
        format: Some(io::Format::Tsv),
        header: Some(true),
        ..ReadOptions::frame()
    };
    assert_eq!(
        shown(&read("x.tsv", "a;b\nc;d\n", &stated).unwrap()),
        "a;b | c;d"
    );
}

#[test]
fn a_code_for_missing_applies_in_every_format() {
    let options = ReadOptions {
        missing: Some(vec!["-3".to_owned(), "Oslo".to_owned()]),
        ..ReadOptions::default()
    };
    let blanked = |bytes: &[u8]| cells(&read("x", bytes, &options).unwrap().block);
    assert_eq!(blanked(&npy("'|i1'", false, "(1, 2)", &[253, 3])), "_ 3");
    assert_eq!(
        blanked(b"1 1 -3\n1 2 3\n1 40 0\n"),
        format!("_ 3{}", " 0".repeat(38))
    );
    let table = read(
        "x",
        include_bytes!("column_types.parquet"),
        &ReadOptions {
            frame: true,
            ..options
        },
    )
    .unwrap();
    assert_eq!(
        cells(
            &table
                .block
                .to_columns(&Pool::default())
                .unwrap()
                .select([1, 5])
                .into()
        ),
        "_ Zürich; _ _; 4 _"
    );
}
