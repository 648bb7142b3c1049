//! The files of several sites as one table.

use fedmat::io::{self, Format, ReadOptions, WriteOptions};
use fedmat::{ErrorKind, Level, Over, Rect};

use super::{Sites, frame_shown, matrix_shown};
use crate::support::assert_mentions;

const AT_SITES: WriteOptions = WriteOptions {
    format: Some(Format::Federated),
    header: None,
    separator: None,
};

#[test]
fn columns_line_up_by_name_whatever_the_order_case_or_dialect() {
    let files = [
        "Größe,age,dose\n",
        "größe,age,dose\n1,2,3\n",
        " DOSE ;Gro\u{308}ße;Age\n6,5;4;5\n",
        ",age,dose,größe\n1,8,,7\n",
    ];
    let sites = Sites::new(Level::Rows, &files);
    assert_eq!(matrix_shown(sites.matrix()), "1 2 3; 4 5 6.5; 7 8 _");
    assert_eq!(
        frame_shown(sites.frame()),
        "Größe age dose | 1 2 3; 4 5 6.5; 7 8 _"
    );
    assert_eq!(
        matrix_shown(Sites::new(Level::Rows, &["a,A\n1,2\n", "A,a\n4,3\n"]).matrix()),
        "1 2; 3 4"
    );
}

#[test]
fn columns_that_do_not_agree_are_named_with_their_site() {
    let cases: [(&[&str], &[&str]); 6] = [
        (
            &["age,dose\n1,2\n", "age,dosis\n1,2\n"],
            &["`s1/x` lacks the column \"dose\"", "did you mean \"dosis\""],
        ),
        (
            &["age,dose\n1,2\n", "age\n"],
            &["`s1/x` lacks the column \"dose\""],
        ),
        (
            &["age\n1\n", "bmi,age\n1,2\n"],
            &["`s1/x` has a column \"bmi\""],
        ),
        (
            &["a,b\n1,2\n", "b,a\nlow,1\n"],
            &["\"b\" holds numbers in `s0/x` but text in `s1/x`"],
        ),
        (
            &["a,a,b\n1,2,3\n", "b,a,a\n1,2,3\n"],
            &["more than one column \"a\""],
        ),
        (
            &["a,b\n1,2\n", "b,a\n1,2\n", "1,2\n"],
            &["`s2/x` has no header"],
        ),
    ];
    for (files, message) in cases {
        let error = Sites::new(Level::Summaries, files).frame().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data);
        assert_mentions(error, message);
    }
}

#[test]
fn a_bad_cell_is_placed_for_the_analyst_but_not_shown() {
    let error = Sites::new(Level::Rows, &["a,b\n1,2\n", "a,b\n1,2\n3,secret\n"])
        .matrix()
        .unwrap_err();
    assert_mentions(&error, &["s1", "x, line 3, column \"b\""]);
    assert!(!format!("{error} {error:?}").contains("secret"));
}

#[test]
fn sparse_files_stay_sparse_across_sites() {
    let sites = Sites::new(Level::Rows, &["1 1:2 90000:3\n0 2:1\n", "1 1:5\n"]);
    let x = sites
        .session
        .federated_with(
            &sites.addresses,
            None,
            &ReadOptions {
                cols: Some(90_001),
                ..ReadOptions::default()
            },
        )
        .unwrap();
    assert_eq!(x.collect().unwrap().nonzeros(), Some(6));
    assert_eq!(matrix_shown(x.matmul(&x.t())), "14 0 11; 0 1 0; 11 0 26");
    assert_eq!(
        matrix_shown(
            x.sum(Over::Rows)
                .and_then(|sums| sums.slice(Rect::new(0..1, 0..3)))
        ),
        "7 1 0"
    );
}

#[test]
fn a_frame_saved_at_its_sites_opens_again() {
    let sites = Sites::new(Level::Rows, &["n,who\n1,Ann\n", "who,n\nBo,2\nNA,3\n"]);
    let path = sites.root.path().join("saved");
    sites.frame().unwrap().write(&path, &AT_SITES).unwrap();
    let parts: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    assert_eq!(
        (&parts[1]["address"], &parts[1]["begin"], &parts[1]["end"]),
        (&"s1".into(), &[1, 0].into(), &[3, 2].into())
    );
    std::fs::remove_file(path.with_extension("mtd")).unwrap();
    assert!(io::describes_frame(&path));
    assert_eq!(
        frame_shown(sites.session.read_frame(&path, &ReadOptions::default())),
        "n who | 1 Ann; 2 Bo; 3 _"
    );
}

#[test]
fn saving_a_value_does_not_clear_its_history() {
    let sites = Sites::new(
        Level::Summaries,
        &[(0..30)
            .map(|row| format!("{row},1.5\n"))
            .collect::<String>()],
    );
    let (x, path) = (sites.matrix().unwrap(), sites.root.path().join("saved"));
    let reopened = |x: fedmat::Result<fedmat::Matrix>| {
        x?.write(&path, &AT_SITES)?;
        sites.session.read(&path, &ReadOptions::default())
    };
    assert_eq!(
        matrix_shown(reopened(&x * 2.0).and_then(|x| x.sum(Over::Rows))),
        "870 90"
    );
    assert_eq!(
        reopened(Ok(x.clone()))
            .unwrap()
            .collect()
            .unwrap_err()
            .kind(),
        ErrorKind::Refused
    );
    let all_but_one =
        reopened(x.slice(Rect::new(1..30, 0..2))).and_then(|x| x.sum(Over::Rows)?.collect());
    assert_mentions(all_but_one.unwrap_err(), &["rule 3"]);
    assert_eq!(
        x.write(&path, &WriteOptions::default()).unwrap_err().kind(),
        ErrorKind::Refused
    );
}
