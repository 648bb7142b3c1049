//! Indexing, binding and casting frames.

use fedmat::matrix::ColumnKind;
use fedmat::{Axis, Binary, Frame, Level, Rect};

use super::{Sites, frame_shown, matrix_shown};
use crate::support::assert_mentions;

const FILES: [&str; 3] = [
    "age,city,ill\n61,Rome,TRUE\n47,,false\n",
    "ill,city,age\nTrue,Oslo,\n",
    "age,city,ill\n30,,\n",
];

#[test]
fn a_frame_is_indexed_by_position_and_by_name() {
    let sites = Sites::new(Level::Rows, &FILES);
    let frame = sites.frame().unwrap();
    assert_eq!(
        frame.kinds(),
        [ColumnKind::Numbers, ColumnKind::Text, ColumnKind::Text]
    );
    assert_eq!(
        frame_shown(frame.slice(Rect::new(1..3, 0..2))),
        "age city | 47 _; _ Oslo"
    );
    assert_eq!(
        frame_shown(frame.columns(&[" ILL", "age"])),
        "ill age | TRUE 61; FALSE 47; TRUE _; _ 30"
    );
    assert_mentions(
        frame.columns(&["citty"]).unwrap_err(),
        &["no column \"citty\"", "did you mean \"city\""],
    );
    assert_mentions(frame.select(&[3]).unwrap_err(), &["a column 4"]);
    assert_eq!(
        frame_shown(frame.complete(&[0, 2])),
        "age city ill | 61 Rome TRUE; 47 _ FALSE"
    );
    assert_eq!(
        matrix_shown(frame.equals("Oslo")),
        "0 0 0; 0 0 0; 0 1 0; 0 0 0"
    );
    let young = frame
        .columns(&["age"])
        .and_then(|age| age.to_matrix()?.binary(Binary::Lt, 40.0))
        .unwrap();
    assert_eq!(frame_shown(frame.filter(&young)), "age city ill | 30 _ _");
}

#[test]
fn frames_bind_and_take_assignments() {
    let sites = Sites::new(Level::Rows, &FILES[..2]);
    let (frame, more) = (
        sites.frame().unwrap(),
        sites.local("city,ill,age\nBern,1,5\n"),
    );
    let stacked = Frame::bind(Axis::Rows, &[frame.clone(), more.clone()]);
    assert_eq!(
        frame_shown(stacked),
        "age city ill | 61 Rome TRUE; 47 _ FALSE; _ Oslo TRUE; 5 Bern 1"
    );
    let widened = Frame::bind(
        Axis::Cols,
        &[frame.select(&[1]).unwrap(), sites.local("id\na\nb\nc\n")],
    );
    assert_eq!(frame_shown(widened), "city id | Rome a; _ b; Oslo c");
    let changed = frame.assign(Rect::new(1..2, 1..2), &more.select(&[0]).unwrap());
    assert_eq!(
        frame_shown(changed),
        "age city ill | 61 Rome TRUE; 47 Bern FALSE; _ Oslo TRUE"
    );
}

#[test]
fn a_cast_takes_numbers_and_truth_values_and_names_a_column_of_text() {
    let sites = Sites::new(Level::Rows, &FILES);
    let frame = sites.frame().unwrap();
    let matrix = frame.columns(&["age", "ill"]).unwrap().to_matrix().unwrap();
    assert!(matrix.is_federated());
    assert_eq!(
        frame_shown(matrix.t().to_frame()),
        "C1 C2 C3 C4 | 61 47 _ 30; 1 0 1 _"
    );
    let error = frame.to_matrix().unwrap_err().to_string();
    assert_mentions(&error, &["column \"city\" holds text"]);
    assert!(!error.contains("Rome"));
}

#[test]
fn a_frame_split_by_columns_is_encoded_in_place() {
    let sites = Sites::new(
        Level::Rows,
        &["age,sex\n61,f\n47,m\n", "bmi,city\n20,Rome\n30,Oslo\n"],
    );
    let ranges = [Rect::new(0..2, 0..2), Rect::new(0..2, 2..4)];
    let frame = sites
        .session
        .federated_frame_with(&sites.addresses, Some(&ranges), &Default::default())
        .unwrap();
    let (x, _) = frame
        .transform_encode(&"{dummycode: [sex], recode: [city]}".parse().unwrap())
        .unwrap();
    assert_eq!(
        x.pieces()
            .iter()
            .map(|piece| piece.rect.cols.len())
            .collect::<Vec<_>>(),
        [3, 2]
    );
    assert_eq!(matrix_shown(Ok(x)), "61 1 0 20 2; 47 0 1 30 1");
}

#[test]
fn setting_cells_in_a_loop_leaves_earlier_copies_alone() {
    let script = r#"F = as.frame(matrix(0, 4, 2))
        for (i in 1:4) { F[i, 1] = "v" + i %% 3; F[i, 2] = i; if (i == 2) G = F }
        F[1, 1] = 7"#;
    let session = fedmat::Session::builder().build().unwrap();
    let values = fedmat::dml::Script::parse(script)
        .unwrap()
        .on(&session)
        .run(&["F", "G"])
        .unwrap();
    let shown = values.into_iter().map(|value| match value {
        fedmat::dml::Value::Frame(frame) => frame_shown(Ok(frame)),
        other => panic!("{other:?}"),
    });
    assert_eq!(
        Vec::from_iter(shown),
        [
            "C1 C2 | 7 1; v2 2; v0 3; v1 4",
            "C1 C2 | v1 1; v2 2; 0 0; 0 0"
        ]
    );
}
