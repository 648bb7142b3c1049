//! What a column is taken to hold, and the settings for single columns.

use fedmat::Level;
use fedmat::io::{self, Ambiguity, Problem, ReadOptions, WriteOptions};
use fedmat::matrix::{ColumnKind, Pool};

use super::{Sites, cells, folder, frame_shown, npy, read, shown};
use crate::support::{Installation, assert_mentions};

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn frame(text: &str, options: ReadOptions) -> String {
    shown(
        &read(
            "x.csv",
            text,
            &ReadOptions {
                frame: true,
                ..options
            },
        )
        .unwrap_or_else(|error| panic!("{text:?}: {error}")),
    )
}

#[test]
fn another_columns_text_does_not_choose_the_decimal_mark() {
    for separator in [",", ";", "\t"] {
        let text = "dose|teeth\n1.250|\"3,4\"\n2.500|\"1,2\"\n".replace('|', separator);
        let error = read("x.csv", &text, &ReadOptions::frame()).unwrap_err();
        assert!(
            matches!(error.problem(), Problem::Ambiguous(Ambiguity::Decimal)),
            "{error}"
        );
        assert_eq!(
            frame(
                &text,
                ReadOptions {
                    decimal: Some('.'),
                    ..ReadOptions::default()
                }
            ),
            "dose teeth | 1.25 3,4; 2.5 1,2"
        );
    }
    let mostly_words = "dose,teeth\n1.250,\"3,4\"\n2.500,none\n3.750,upper\n";
    assert_eq!(
        frame(mostly_words, ReadOptions::default()),
        "dose teeth | 1.25 3,4; 2.5 none; 3.75 upper"
    );
    assert!(
        read(
            "x.csv",
            "dose\tversion\n1,250\t3.4\n",
            &ReadOptions::frame()
        )
        .is_err()
    );
}

#[test]
fn a_few_other_cells_among_numbers_are_an_error_that_names_the_first() {
    for cell in ["<0.5", "(3.2)", "mg", "1.2.3", "see note"] {
        for before in [0, 5, 40_000] {
            let text = format!("y,x\n{}1,{cell}\n2,3.5\n4,5\n", "1,2.5\n".repeat(before));
            let error = read("x.csv", &text, &ReadOptions::frame()).unwrap_err();
            assert_eq!(
                (error.line(), error.column()),
                (Some(before as u64 + 2), Some("x"))
            );
            assert_mentions(&error, &["`naStrings`", "`textColumns`"]);
            assert!(!error.to_string().contains(cell));
        }
    }
    for cells in ["(1.5)\n(2.5)\n3.5", "1.5-\n2.5-\n3.5", "<0.5\n<0.5\n0.7"] {
        let error = read(
            "x.csv",
            format!("y,x\n1,{}\n", cells.replace('\n', "\n1,")),
            &ReadOptions::frame(),
        )
        .unwrap_err();
        assert!(matches!(error.problem(), Problem::MixedColumn), "{error}");
    }
    assert_eq!(
        frame("y,age\n1,<50\n2,50+\n3,<50\n", ReadOptions::default()),
        "y age | 1 <50; 2 50+; 3 <50"
    );
    let text = "stage,y\n1,1\n2,2\n4+,3\n";
    for settled in [
        ReadOptions {
            text_columns: names(&["Stage"]),
            ..ReadOptions::default()
        },
        ReadOptions {
            allow_mixed: true,
            ..ReadOptions::default()
        },
        ReadOptions {
            used_columns: Some(names(&["y"])),
            ..ReadOptions::default()
        },
    ] {
        assert_eq!(frame(text, settled), "stage y | 1 1; 2 2; 4+ 3");
    }
}

#[test]
fn a_frame_of_mixed_text_reads_back_as_it_was_written() {
    let (out, pool) = (folder(&[]), Pool::default());
    let table = read(
        "x.csv",
        "stage\n1\n2\n4+\n",
        &ReadOptions {
            allow_mixed: true,
            ..ReadOptions::frame()
        },
    )
    .unwrap();
    let path = out.path().join("x.csv");
    io::write(&path, &table, &WriteOptions::default(), &pool).unwrap();
    assert_eq!(
        shown(&io::read(&path, &ReadOptions::frame(), &pool).unwrap()),
        "stage | 1; 2; 4+"
    );
}

#[test]
fn a_lone_point_and_a_spreadsheets_errors_are_missing() {
    let table = read(
        "x.csv",
        "x,y\n.,1\n#DIV/0!,2\n#VALUE!,3\n1.5,4\n",
        &ReadOptions::frame(),
    )
    .unwrap();
    assert_eq!(shown(&table), "x y | _ 1; _ 2; _ 3; 1.5 4");
    assert_eq!(table.schema().kinds, Some(vec![ColumnKind::Numbers; 2]));
}

#[test]
fn codes_stay_apart() {
    let text = "zip,icd\n01234,250.10\n1234,250.1\n";
    assert_eq!(
        frame(text, ReadOptions::default()),
        "zip icd | 01234 250.1; 1234 250.1"
    );
    let declared = || ReadOptions {
        text_columns: names(&["icd"]),
        number_columns: names(&["zip"]),
        ..ReadOptions::default()
    };
    assert_eq!(frame(text, declared()), "zip icd | 1234 250.10; 1234 250.1");
    let described = folder(&[
        ("x", text.as_bytes()),
        ("x.mtd", br#"{"textColumns": ["icd"]}"#),
    ]);
    let table = io::read(
        described.path().join("x"),
        &ReadOptions::frame(),
        &Pool::default(),
    )
    .unwrap();
    assert_eq!(shown(&table), "zip icd | 01234 250.10; 1234 250.1");
    let late = format!("zip,y\n{}00501,0.5\n", "1234,0\n".repeat(30_000));
    assert!(frame(&late, ReadOptions::default()).ends_with("1234 0; 00501 0.5"));
    assert_eq!(
        shown(&read("x.csv", text, &ReadOptions::default()).unwrap()),
        "zip icd | 1234 250.1; 1234 250.1"
    );
    assert_mentions(
        read("x.csv", "a,b\n1,2\n", &declared()).unwrap_err(),
        &["\"icd\"", "does not have"],
    );
}

#[test]
fn a_code_for_one_column_leaves_the_others_and_the_usual_codes_alone() {
    let options = |entry: &str| ReadOptions {
        missing: Some(names(&[entry])),
        ..ReadOptions::default()
    };
    assert_eq!(
        frame("sex,age\n9,9\n1,NA\n", options("sex=9")),
        "sex age | _ 9; 1 _"
    );
    assert_eq!(frame("a,b\n<=1,2\n3,4\n", options("<=1")), "a b | _ 2; 3 4");
    let array = npy("'|i1'", false, "(2, 2)", &[9, 9, 1, 9]);
    assert_eq!(
        cells(&read("x", array, &options("C2=9")).unwrap().block),
        "9 _; 1 _"
    );
}

#[test]
fn separators_of_several_characters_are_read() {
    let described = |text: &str, description: &str| {
        let folder = folder(&[("x", text.as_bytes()), ("x.mtd", description.as_bytes())]);
        shown(
            &io::read(
                folder.path().join("x"),
                &ReadOptions::frame(),
                &Pool::default(),
            )
            .unwrap(),
        )
    };
    assert_eq!(
        described("a::b\n1::\"x::y\"\n2::z:\n", r#"{"sep": "::"}"#),
        "a b | 1 x::y; 2 z:"
    );
    assert_eq!(described("1, 2\n3, 4\n", r#"{"sep": ", "}"#), "1 2; 3 4");
    assert_eq!(
        described(
            "1,1::5,2::6\n0,2::7\n",
            r#"{"format": "libsvm", "sep": ",", "indSep": "::"}"#
        ),
        "5 6 1; 0 7 0"
    );
    assert_eq!(
        described(
            "%%MatrixMarket matrix coordinate real general\n2 2 0\n0 0 0\n",
            "{}"
        ),
        "0 0; 0 0"
    );
}

/// `column_types.py` wrote the file.
#[test]
fn parquet_decimals_durations_and_times_equal_their_text() {
    let bytes = include_bytes!("units.parquet");
    let expected = "wide,narrow,stay_ns,stay_us,stay_s,clock_ms,clock_ns\n\
        1.5,0.123456789012345678,90.5,90.5,90,13:45:00,13:45:00\n\
        100.25,7.000000000000000001,86400,86400,86400,00:00:01.500000,00:00:01.500000\n\
        -3,-98765.432109876543210987,0.000001,0.000001,0,23:59:59,23:59:59\n";
    assert_eq!(
        shown(&read("x", bytes, &ReadOptions::frame()).unwrap()),
        frame(expected, ReadOptions::default())
    );

    let mut spoilt = bytes.to_vec();
    let at = spoilt
        .windows(8)
        .position(|window| window == 90_500_000_000_i64.to_le_bytes())
        .unwrap();
    spoilt[at + 1] ^= 1;
    assert_mentions(
        read("x", spoilt, &ReadOptions::frame()).unwrap_err(),
        &["damaged", "stay_ns"],
    );
}

/// `column_types.py` wrote the file.
#[test]
fn parquet_lists_of_a_fixed_size_become_columns() {
    let (bytes, options) = (include_bytes!("lists.parquet"), ReadOptions::frame());
    assert_mentions(
        read("x", bytes, &options).unwrap_err(),
        &["ragged", "no fixed size"],
    );
    let used = ["id", "e1", "e2", "e3", "one1", "tag"].map(String::from);
    let options = ReadOptions {
        used_columns: Some(used.into()),
        skips_unused: true,
        ..options
    };
    assert_eq!(
        shown(&read("x", bytes, &options).unwrap()),
        "id e1 e2 e3 one1 tag ragged | 1 0.5 1 2 7 a _; 2 _ _ _ _ b _; 3 3 _ 4 _ c _; 4 5 6 7 8 d _"
    );
}

#[test]
fn only_the_columns_in_use_have_to_line_up() {
    let sites = Sites::new(
        Level::Rows,
        &[
            "age,bmi,note\n50,20,1\n51,21,2\n52,22,<3\n",
            "sex,Age\nf,60\n",
        ],
    );
    assert!(sites.frame().is_err());
    let open = |used: &[&str]| {
        let options = ReadOptions {
            used_columns: Some(names(used)),
            ..ReadOptions::default()
        };
        sites
            .session
            .federated_frame_with(&sites.addresses, None, &options)
    };
    assert_eq!(frame_shown(open(&["age"])), "age | 50; 51; 52; 60");
    assert_mentions(
        open(&["age", "bmi"]).unwrap_err(),
        &["no column \"bmi\"", "s1/x"],
    );
}

#[test]
fn a_label_that_nobody_has_leaves_a_notice() {
    let sites = Sites::new(Level::Rows, &["smokes,n\nyes,1\nno,2\n"]);
    let smokes = sites.frame().unwrap().columns(&["smokes"]).unwrap();
    smokes.equals("yes").unwrap();
    assert_eq!(sites.session.take_notices(), []);
    smokes.equals("Yes").unwrap();
    assert_mentions(
        &sites.session.take_notices()[0].message,
        &["no record", "\"Yes\""],
    );
}

#[test]
fn the_commands_name_their_own_flags() {
    let analyst = Installation::new();
    for (site, yes, dose) in [("a", "yes", "<0.5"), ("b", "Yes", "0.5")] {
        let record = |row: usize| {
            format!(
                "{},{},{}\n",
                row * row % 17,
                ["no", yes][row % 2],
                if row < 5 {
                    dose.to_owned()
                } else {
                    row.to_string()
                }
            )
        };
        analyst.write(
            &format!("{site}/x.csv"),
            "y,smokes,dose\n".to_owned() + &String::from_iter((0..40).map(record)),
        );
    }
    let run = |args: &[&str]| {
        analyst.run(&[args, &["--data=x.csv", "--site=a=a", "--site=b=b"]].concat())
    };
    assert_mentions(
        run(&["glm", "y ~ dose"]).failure(),
        &["line 2", "\"dose\"", "`--na`", "`--text`"],
    );
    assert_mentions(
        run(&["glm", "y ~ dose", "--na", "dose=<0.5"]).success(),
        &["75 used, 5 dropped"],
    );
    assert_mentions(
        run(&["glm", "y ~ smokes"]).stderr,
        &["\"Yes\" and \"yes\"", "`--lowercase`"],
    );
    let merged = run(&["glm", "y ~ smokes", "--lowercase", "smokes"]);
    assert_eq!(
        (
            merged.stderr.as_str(),
            merged.stdout.matches("\nsmokes").count()
        ),
        ("", 1)
    );
}

#[test]
fn a_site_decodes_only_the_parquet_columns_in_use() {
    let cells = ndarray::Array2::from_shape_fn((20_000, 40), |(row, col)| (row * col) as f64);
    let table = fedmat::io::Table {
        block: fedmat::matrix::Dense::from(cells).into(),
        names: Some((0..40).map(|col| format!("x{col}")).collect()),
    };
    let out = folder(&[]);
    fedmat::io::write(
        out.path().join("t.parquet"),
        &table,
        &Default::default(),
        &Pool::default(),
    )
    .unwrap();
    let analyst = fedmat::net::Identity::generate();
    let grant = fedmat::worker::Grant::new(analyst.id(), "t.parquet").level(Level::Rows);
    let worker = fedmat::Worker::builder()
        .data(out.path())
        .grant(grant)
        .start()
        .unwrap();
    let site = worker.site("a").unwrap();
    let session = fedmat::Session::builder()
        .identity(analyst)
        .site(site)
        .build()
        .unwrap();
    let options = ReadOptions {
        used_columns: Some(names(&["X3"])),
        ..ReadOptions::default()
    };
    let column = session
        .federated_frame_with(&["a/t.parquet"], None, &options)
        .unwrap()
        .to_matrix()
        .unwrap();
    assert_eq!(
        column.sum(fedmat::Over::All).unwrap().to_scalar().unwrap(),
        3.0 * 199_990_000.0
    );
    assert!(
        worker.metrics().memory_bytes < 10 * 20_000 * 8,
        "{:?}",
        worker.metrics()
    );
}
