//! CSV as people save it.

use fedmat::io::{self, Ambiguity, Problem, ReadOptions};
use fedmat::matrix::{ColumnKind, Pool};
use fedmat::ops::Number;

use super::{cells, folder, gzip, read, shown};

fn matrix(text: &str) -> String {
    shown(
        &read("x.csv", text, &ReadOptions::default())
            .unwrap_or_else(|error| panic!("{text:?}: {error}")),
    )
}

fn frame(text: &str) -> String {
    shown(
        &read("x.csv", text, &ReadOptions::frame())
            .unwrap_or_else(|error| panic!("{text:?}: {error}")),
    )
}

#[test]
fn every_way_to_save_a_table_gives_the_clean_result() {
    for text in [
        "age,dose\n61,1.5\n47,-0.25\n",
        "age,dose\n61,1.5\n47,-0.25",
        "age\tdose\n61\t1.5\n47\t-0.25\n",
        "age;dose\n61;1.5\n47;-0.25\n",
        "age|dose\n61|1.5\n47|-0.25\n",
        "age   dose\n 61    1.5 \n 47  -0.25\n",
        "age;dose\n61;1,5\n47;-0,25\n",
        "age\tdose\n61\t1,5\n47\t−0,25\n",
        "age,dose\n61,\"1,5\"\n47,\"-0,25\"\n",
        "\"age\",\"dose\"\n\"61\",\"1.5\"\n\"47\",\"-0.25\"\n",
        "\u{feff}age,dose\r\n61,1.5\r\n47,-0.25\r\n",
        "age,dose\r61,1.5\r47,-0.25\r",
        "age,dose\r\r\n61,1.5\r\r\n47,-0.25\r\r\n",
        "sep=;\nage;dose\n61;1,5\n47;-0,25\n",
        "Trial of 2024\n\nage,dose\n61,1.5\n47,-0.25\n",
        "Trial of 2024,\n,\nage,dose\n61,1.5\n47,-0.25\n",
        "# age,dose\n61,1.5\n47,-0.25\n",
        "\n\nage,dose\n\n61,1.5\n,\n  \n47,-0.25\n\"\",\"\"\n\n",
        ",age,dose\n1,61,1.5\n2,47,-0.25\n",
        "\"\",\"age\",\"dose\"\n\"Ann\",61,1.5\n\"Bo\",47,-0.25\n",
        "\"age\" \"dose\"\n\"1\" 61 1.5\n\"2\" 47 -0.25\n",
        "\"age\",\"dose\"\n\"1\",61,1.5\n\"2\",47,-0.25\n",
        " age , \"dose \"\n 61 ,\u{a0}1.5\n47, \"-0.25\" \n",
        "age,dose,\n61,1.5,\n47,-0.25,\n",
        "age,dose\n61,1.5,\n47,-0.25,\n",
        "age,,dose\n61,,1.5\n47,,-0.25\n",
        "age,dose\n61.0,15E-1\n+47,-.25\n",
    ] {
        assert_eq!(matrix(text), "age dose | 61 1.5; 47 -0.25", "{text:?}");
        assert_eq!(frame(text), "age dose | 61 1.5; 47 -0.25", "{text:?}");
    }
}

#[test]
fn titles_and_notes_above_the_header_are_passed_over() {
    assert_eq!(
        matrix("Trial,,\nExported:,2024-05-01,\n,,\na,b,c\n1,2,3\n4,5,6\n"),
        "a b c | 1 2 3; 4 5 6"
    );
    assert_eq!(
        matrix("Results, by site\na;b;c\n1,5;2;3\n4,5;5;6\n"),
        "a b c | 1.5 2 3; 4.5 5 6"
    );
    assert_eq!(matrix("Trial,,\n,,\n1,2,3\n4,5,6\n"), "1 2 3; 4 5 6");
    assert_eq!(matrix("# made by hand\n1,2,3\n4,5,6\n"), "1 2 3; 4 5 6");
}

#[test]
fn a_table_may_have_no_header_or_no_records() {
    assert_eq!(matrix("1,2\n3,4\n"), "1 2; 3 4");
    assert_eq!(matrix("1,5;2\n3;4,25\n"), "1.5 2; 3 4.25");
    assert_eq!(matrix("?,2\n3,4\n"), "_ 2; 3 4");
    assert_eq!(matrix("0,1,2\n3,4,5\n"), "0 1 2; 3 4 5");
    assert_eq!(matrix("7"), "7");
    assert_eq!(frame("Ann,61\nBo,47\n"), "Ann 61; Bo 47");
    assert_eq!(frame("f,yes\nm,no\nf,yes\n"), "f yes; m no; f yes");
    assert_eq!(
        frame("sex,smokes\nf,yes\nm,no\nf,no\nm,no\n"),
        "sex smokes | f yes; m no; f no; m no"
    );
    let empty = read("x.csv", "age,dose\n", &ReadOptions::frame()).unwrap();
    assert_eq!(
        (shown(&empty).as_str(), empty.schema().kinds),
        ("age dose | ", Some(vec![ColumnKind::Empty; 2]))
    );
}

#[test]
fn missing_is_nan_unless_a_setting_says_otherwise() {
    assert_eq!(
        matrix("a,b,c,d,e,f\n,NA,NaN,NULL,?,1\n"),
        "a b c d e f | _ _ _ _ _ 1"
    );
    assert_eq!(matrix("y\n1\n\"\"\nNA\n2\n\n"), "y | 1; _; _; 2");
    let fill = ReadOptions {
        fill: Some(Number(0.0)),
        ..ReadOptions::default()
    };
    assert_eq!(shown(&read("x.csv", "1,,NA\n", &fill).unwrap()), "1 0 _");
    let coded = ReadOptions {
        missing: Some(vec!["-99".into(), "unknown".into()]),
        ..ReadOptions::frame()
    };
    let table = read(
        "x.csv",
        "a,land\n-99,NA\n-99.0,DE\nunknown,unknown\n1,DE\n",
        &coded,
    )
    .unwrap();
    assert_eq!(shown(&table), "a land | _ NA; _ DE; _ _; 1 DE");
    assert_eq!(
        table.schema().kinds,
        Some(vec![ColumnKind::Numbers, ColumnKind::Text])
    );
}

#[test]
fn text_keeps_its_meaning_in_any_script() {
    let text = "Größe,город\n1,\"Zu\u{308}rich\"\n2, Zürich \n3,東京\n4,\"a, \"\"b\"\"\r\nc\"\n5,5'10\"\n6,true\n7,Nan\n";
    assert_eq!(
        frame(text),
        "Größe город | 1 Zürich; 2 Zürich; 3 東京; 4 a, \"b\"\nc; 5 5'10\"; 6 TRUE; 7 Nan"
    );
    assert_eq!(matrix("ill,n\nTRUE,1\nfalse,2\n"), "ill n | 1 1; 0 2");
}

#[test]
fn long_identifiers_stay_apart_in_a_frame() {
    let table = read(
        "x.csv",
        "id,size\n7,1e20\n9007199254740992,2\n9007199254740993,3\n",
        &ReadOptions::frame(),
    )
    .unwrap();
    assert_eq!(
        cells(&table.block),
        "7 100000000000000000000; 9007199254740992 2; 9007199254740993 3"
    );
    assert_eq!(
        table.schema().kinds,
        Some(vec![ColumnKind::Text, ColumnKind::Numbers])
    );
}

#[test]
fn grouped_digits_are_read_once_the_decimal_mark_is_known() {
    assert_eq!(matrix("a;b\n1.234;2,5\n987;3\n"), "a b | 1234 2.5; 987 3");
    assert_eq!(
        matrix("a;b\n1.234;2\n1.000,5;3\n"),
        "a b | 1234 2; 1000.5 3"
    );
    assert_eq!(matrix("a,b\n\"1,234\",2.5\n"), "a b | 1234 2.5");
    assert_eq!(matrix("a;b\n1 234,5;2\n"), "a b | 1234.5 2");
    let late = format!("a;b\n{}1,5;2\n", "1;2\n".repeat(20_000));
    assert!(matrix(&late).ends_with("1 2; 1.5 2"));
}

#[test]
fn an_ambiguous_file_names_the_setting_that_settles_it() {
    let unset = ReadOptions::frame;
    let cases = [
        (
            "a;b\n1,234;2\n",
            Ambiguity::Decimal,
            ReadOptions {
                decimal: Some(','),
                ..unset()
            },
            "a b | 1.234 2",
        ),
        (
            "a;b\n1.234;2\n",
            Ambiguity::Decimal,
            ReadOptions {
                decimal: Some('.'),
                ..unset()
            },
            "a b | 1.234 2",
        ),
        (
            "x\n1,5\n2,25\n",
            Ambiguity::Separator,
            ReadOptions {
                decimal: Some(','),
                ..unset()
            },
            "x | 1.5; 2.25",
        ),
        (
            "100 200\n300 400\n",
            Ambiguity::Separator,
            ReadOptions {
                separator: Some(' '),
                ..unset()
            },
            "100 200; 300 400",
        ),
        (
            "id,7\n1,2\n",
            Ambiguity::Header,
            ReadOptions {
                header: Some(true),
                ..unset()
            },
            "id 7 | 1 2",
        ),
        (
            "0,1\n0.5,2\n",
            Ambiguity::Header,
            ReadOptions {
                header: Some(true),
                ..unset()
            },
            "0 1 | 0.5 2",
        ),
        (
            "land,2019,2020\nDE,3,4\n",
            Ambiguity::Header,
            ReadOptions {
                header: Some(true),
                ..unset()
            },
            "land 2019 2020 | DE 3 4",
        ),
        (
            "Ann,Rome\nBo,Oslo\n",
            Ambiguity::Header,
            ReadOptions {
                header: Some(false),
                ..unset()
            },
            "Ann Rome; Bo Oslo",
        ),
        (
            "1\n\n2\n",
            Ambiguity::EmptyLine,
            ReadOptions {
                keep_empty_rows: Some(true),
                ..unset()
            },
            "1; _; 2",
        ),
        (
            "who,n\nAnn,1\nTotal,1\n",
            Ambiguity::Totals,
            ReadOptions {
                rows: Some(2),
                ..unset()
            },
            "who n | Ann 1; Total 1",
        ),
    ];
    for (text, ambiguity, settled, expected) in cases {
        let error = read("x.csv", text, &unset())
            .map(|table| shown(&table))
            .unwrap_err();
        assert!(
            matches!(error.problem(), Problem::Ambiguous(found) if *found == ambiguity),
            "{text:?}: {error}"
        );
        assert_eq!(shown(&read("x.csv", text, &settled).unwrap()), expected);
    }
}

#[test]
fn a_bad_cell_is_placed_but_not_quoted() {
    let error = read(
        "x.csv",
        "Title\n\nage,dose\n61,1\n\n47,secret\n50,3\n",
        &ReadOptions::default(),
    )
    .unwrap_err();
    assert_eq!((error.line(), error.column()), (Some(6), Some("dose")));
    assert!(
        error
            .to_string()
            .contains("x.csv, line 6, column \"dose\": the cell is not a number"),
        "{error}"
    );
    assert!(!format!("{error} {error:?}").contains("secret"));
    assert!(error.with_content().contains("secret"));
}

#[test]
fn broken_files_are_refused_with_the_cause() {
    let cases: [(&[u8], &str); 8] = [
        (
            b"1,2,3\n4,5\n",
            "line 2: the row has 2 cells, but the table has 3",
        ),
        (
            b"a,b\n1,2\n3,4,5\n",
            "line 3: the row has 3 cells, but the table has 2",
        ),
        (b"a,b\n1,\"2\n3,4\n", "line 2: a quote is not closed"),
        (b"a,b\n1,2\n\"3\"4,5\n", "line 3: a quoted cell goes on"),
        (b" \n\n", "the file is empty"),
        (
            b"a,b\n1,Z\xfcrich\n",
            "line 2, column \"b\": the file is not UTF-8",
        ),
        (b"\xff\xfea\0,\0b\0", "the file is not UTF-8"),
        (b"PK\x03\x04", "a workbook"),
    ];
    for (bytes, cause) in cases {
        let error = read("x.csv", bytes, &ReadOptions::frame())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_large_file_is_cut_into_chunks_even_inside_quotes() {
    let note = |row: usize| format!("{}x{}", "say, \"hi\"\n1,2,3\n".repeat(20), row % 3);
    let rows = 3000;
    let record = |row: usize| {
        format!(
            "{row},\"{}\",{}\n",
            note(row).replace('"', "\"\""),
            if row == 2900 { "late" } else { "1" }
        )
    };
    let text = format!(
        "id,note,code\n{}",
        (0..rows).map(record).collect::<String>()
    );
    assert!(text.len() > 1 << 20);
    for bytes in [text.as_bytes().to_vec(), gzip(text.as_bytes())] {
        let table = read(
            "x.csv.gz",
            bytes,
            &ReadOptions {
                allow_mixed: true,
                ..ReadOptions::frame()
            },
        )
        .unwrap();
        let expected = (0..rows).map(|row| {
            format!(
                "{row} {} {}",
                note(row),
                if row == 2900 { "late" } else { "1" }
            )
        });
        assert!(cells(&table.block) == expected.collect::<Vec<_>>().join("; "));
    }
}

#[test]
fn a_description_is_honoured_and_checked() {
    let described = |csv: &str, mtd: &str| {
        let folder = folder(&[("x", csv.as_bytes()), ("x.mtd", mtd.as_bytes())]);
        io::read(
            folder.path().join("x"),
            &ReadOptions::default(),
            &Pool::default(),
        )
        .map(|table| shown(&table))
    };
    assert_eq!(
        described(
            "1;2\n3;\n",
            r#"{"header": true, "sep": ";", "fill": true, "default": 9}"#
        )
        .unwrap(),
        "1 2 | 3 9"
    );
    assert_eq!(
        described(
            "1,2\n,\n3,4\n",
            r#"{"format": "csv", "rows": 3, "cols": 2}"#
        )
        .unwrap(),
        "1 2; _ _; 3 4"
    );
    assert_eq!(
        described("1,\n3,\n", r#"{"format": "csv", "rows": -1, "cols": 2}"#).unwrap(),
        "1 _; 3 _"
    );
    let stale = described("1,2\n", r#"{"format": "csv", "rows": 5, "cols": 2}"#)
        .unwrap_err()
        .to_string();
    assert!(
        stale.contains("`rows` is 5 in the call or in the .mtd file, but the file has 1"),
        "{stale}"
    );
    assert!(
        described("1,2\n", "{")
            .unwrap_err()
            .to_string()
            .contains(".mtd file is not valid")
    );
}
