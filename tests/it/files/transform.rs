//! Feature encoding. The expected codes are SystemDS's, but for levels being numbered in sorted
//! order.

use fedmat::coordinator::TransformSpec;
use fedmat::io::{ReadOptions, WriteOptions};
use fedmat::{ErrorKind, Level, Over};
use rand::prelude::*;

use super::{Sites, cells, frame_shown, matrix_shown};
use crate::support::assert_mentions;

const FILES: [&str; 3] = [
    "age,city,g\n30,Rome,1\n,Oslo,2\n",
    "g,age,city\n",
    "city,g,age\n,2,42\nRome,10,24\nBern,1,60\n",
];

fn spec(text: &str) -> TransformSpec {
    text.parse().unwrap()
}

#[test]
fn each_method_gives_its_codes() {
    let sites = Sites::new(Level::Rows, &FILES);
    let frame = sites.frame().unwrap();
    for (text, expected) in [
        (
            "{ids: true, recode: [2, 3]}",
            "30 3 1; _ 2 2; 42 _ 2; 24 3 3; 60 1 1",
        ),
        (
            r#"{"dummycode": ["City"]}"#,
            "30 0 0 1 1; _ 0 1 0 2; 42 0 0 0 2; 24 0 0 1 10; 60 1 0 0 1",
        ),
        (
            "{hash: [city, g], K: 4}",
            "30 2 2; _ 4 3; 42 _ 3; 24 2 4; 60 4 2",
        ),
        (
            "{recode: [city], bin: [{name: age, method: equi-width, numbins: 2}]}",
            "1 3 1; _ 2 2; 1 _ 2; 1 3 10; 2 1 1",
        ),
        (
            "{recode: [city], bin: [{id: 1, method: equi-height, numbins: 2}], dummycode: [age]}",
            "1 0 3 1; 0 0 2 2; 0 1 _ 2; 1 0 3 10; 0 1 1 1",
        ),
        (
            "{recode: [city], omit: [age, city]}",
            "30 3 1; 24 3 10; 60 1 1",
        ),
        (
            "{recode: [city], impute: [{name: age, method: global_mean}, {name: city, method: global_mode}]}",
            "30 3 1; 39 2 2; 42 3 2; 24 3 10; 60 1 1",
        ),
        (
            "{recode: [city], impute: [{id: 1, method: constant, value: -1}, {id: 2, method: constant, value: Other}]}",
            "30 4 1; -1 2 2; 42 3 2; 24 4 10; 60 1 1",
        ),
    ] {
        let (x, meta) = frame.transform_encode(&spec(text)).unwrap();
        assert!(x.is_federated());
        assert_eq!(matrix_shown(Ok(x)), expected, "{text}");
        assert_eq!(
            matrix_shown(frame.transform_apply(&spec(text), &meta)),
            expected,
            "{text}"
        );
    }
}

#[test]
fn metadata_survives_a_file_and_applies_to_new_records() {
    let sites = Sites::new(Level::Rows, &FILES);
    let spec = spec(
        "{dummycode: [city], recode: [g], bin: [{name: age, numbins: 2}], impute: [{name: age, method: mean}]}",
    );
    let (x, meta) = sites.frame().unwrap().transform_encode(&spec).unwrap();
    assert_eq!(
        frame_shown(Ok(meta.clone())),
        "age city g | 24.0·42.0 Bern·1 1·1; 42.0·60.0 Oslo·2 2·2; 39·missing Rome·3 10·3"
    );
    let path = sites.root.path().join("meta.csv");
    meta.write(&path, &WriteOptions::default()).unwrap();
    let meta = sites
        .session
        .read_frame(&path, &ReadOptions::default())
        .unwrap();

    let new = sites.local("g,city,age\n7,Paris,100\n10,Oslo,NA\n");
    assert_eq!(
        matrix_shown(new.transform_apply(&spec, &meta)),
        "2 0 0 0 _; 1 0 1 0 3"
    );
    assert_eq!(
        frame_shown(x.transform_decode(&spec, &meta)),
        "age city g | 33 Rome 1; 33 Oslo 2; 33 _ 2; 33 Rome 10; 51 Bern 1"
    );
    assert_mentions(
        sites
            .local("g,town,age\n1,a,2\n")
            .transform_apply(&spec, &meta)
            .unwrap_err(),
        &["\"city\""],
    );
}

#[test]
fn a_bad_spec_is_refused_with_the_cause() {
    let sites = Sites::new(Level::Rows, &FILES);
    for (text, cause) in [
        ("{recod: [city]}", "unknown field `recod`"),
        ("{recode: [cty]}", "did you mean \"city\""),
        ("{ids: true, recode: [4]}", "no column 4"),
        ("{hash: [city]}", "needs `K`"),
        ("{recode: [city], hash: [city], K: 2}", "only one of"),
        (
            "{recode: [city], bin: [{name: age, numbins: 0}]}",
            "`numbins`",
        ),
        ("{recode: [g]}", "column \"city\" holds text"),
        (
            "{recode: [city], impute: [{name: age, method: constant, value: old}]}",
            "needs a number",
        ),
    ] {
        let encoded = text
            .parse()
            .and_then(|spec| sites.frame()?.transform_encode(&spec));
        assert_mentions(encoded.unwrap_err(), &[cause]);
    }
}

#[test]
fn any_split_gives_the_encoding_of_the_pooled_table() {
    let spec = spec(
        "{dummycode: [id, b], recode: [c, o], hash: [h], K: 7, omit: [o], impute: [{name: c, method: mode}, {name: m, method: mean}],
          bin: [{name: b, numbins: 4}, {name: q, method: equi-height, numbins: 3}]}",
    );
    let rng = &mut StdRng::seed_from_u64(4);
    for _ in 0..4 {
        let mut record = |row: usize| {
            let mut cell = |prefix| {
                if rng.random_bool(0.1) {
                    "NA".into()
                } else {
                    format!("{prefix}{}", rng.random_range(0..40))
                }
            };
            [
                format!("r{row}"),
                cell(""),
                cell("c"),
                cell("h"),
                cell("o"),
                cell(""),
                cell(""),
            ]
        };
        let records: Vec<[String; 7]> = (0..120).map(&mut record).collect();
        let file = |records: &[[String; 7]], order: &[usize]| {
            let header = ["id", "b", "c", "h", "o", "m", "q"].map(String::from);
            let line = |cells: &[String; 7]| {
                order
                    .iter()
                    .map(|&col| &cells[col][..])
                    .collect::<Vec<_>>()
                    .join(",")
                    + "\n"
            };
            std::iter::once(&header)
                .chain(records)
                .map(line)
                .collect::<String>()
        };
        let (first, second) = (rng.random_range(0..60), rng.random_range(60..=120));
        let (plain, mut shuffled) = (Vec::from_iter(0..7), Vec::from_iter(0..7));
        shuffled.shuffle(rng);
        let files = [
            file(&records[..first], &plain),
            file(&records[first..second], &shuffled),
            file(&records[second..], &plain),
        ];
        let sites = Sites::new(Level::Rows, &files);
        let encode =
            |frame: fedmat::Frame| frame.transform_encode(&spec).unwrap().0.collect().unwrap();
        let (federated, pooled) = (
            encode(sites.frame().unwrap()),
            encode(sites.local(&file(&records, &plain))),
        );
        assert!(
            federated.nonzeros().is_some(),
            "a wide one-hot encoding is sparse"
        );
        assert_eq!(cells(&federated), cells(&pooled));
    }
}

/// Twelve records a site. Only the first has a rare level, and each lacks one of the other's.
fn study(rare: bool) -> Sites {
    let file = |levels: [&str; 2], odd: &str| {
        let record =
            |row: usize| format!("{row},{}\n", if row == 0 { odd } else { levels[row % 2] });
        format!("age,arm\n{}", (0..12).map(record).collect::<String>())
    };
    Sites::new(
        Level::Summaries,
        &[
            file(["a", "b"], if rare { "unique" } else { "a" }),
            file(["c", "b"], "c"),
        ],
    )
}

#[test]
fn common_levels_leave_a_site_and_the_encoded_records_do_not() {
    let sites = study(false);
    let (x, _) = sites
        .frame()
        .unwrap()
        .transform_encode(&spec("{dummycode: [arm], omit: [age]}"))
        .unwrap();
    assert_eq!(matrix_shown(x.sum(Over::Rows)), "132 6 12 6");
    assert_eq!(x.collect().unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(
        sites.frame().unwrap().collect().unwrap_err().kind(),
        ErrorKind::Refused
    );
}

#[test]
fn a_rare_level_does_not_leave() {
    let sites = study(true);
    for (col, name) in ["age", "arm"].into_iter().enumerate() {
        let error = sites.frame().unwrap().levels(&[col]).unwrap_err();
        assert_eq!(
            (error.kind(), error.site()),
            (ErrorKind::Refused, Some("s0"))
        );
        assert_mentions(&error, &["rule 6", name]);
        assert!(!error.to_string().contains("unique"));
    }
    let without_first = sites
        .frame()
        .unwrap()
        .slice(fedmat::Rect::new(1..12, 0..2))
        .unwrap();
    assert_mentions(without_first.levels(&[1]).unwrap_err(), &["rule 3"]);
}
