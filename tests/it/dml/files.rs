//! Frames at the sites, and files that scripts read and write.

use std::fs;
use std::path::Path;

use fedmat::coordinator::Session;
use fedmat::dml::Script;
use fedmat::policy::Level;

use super::{builder, local, printed};

const OPEN: &str =
    r#"F = federated(type="frame", addresses=list("north/visits.csv", "south/visits.csv"));"#;

/// North has five records in each of the wards `b` and `c`, and south five in each of `a` and `b`.
fn wards(root: &Path, level: Level) -> Session {
    let north: String = (0..10)
        .map(|row| format!("{},{}\n", ["b", "c"][row % 2], 20 + row))
        .collect();
    let south: String = (0..10)
        .map(|row| format!("{},5;{}\n", 40 + row, ["a", "b"][row % 2]))
        .collect();
    let files = [
        ("north", format!("ward,age\n{north}")),
        ("south", format!("AGE ; Ward\n{south}")),
    ];
    let settings = files
        .into_iter()
        .fold(builder().release(level), |settings, (site, text)| {
            fs::create_dir(root.join(site)).unwrap();
            fs::write(root.join(site).join("visits.csv"), text).unwrap();
            settings.embed(site, |worker| {
                worker
                    .data(root.join(site))
                    .output(root.join(format!("{site}-output")))
            })
        });
    settings.build().unwrap()
}

#[test]
fn a_federated_frame_is_encoded_by_label_and_stays_at_its_sites() {
    let root = tempfile::tempdir().unwrap();
    let session = wards(root.path(), Level::Summaries);
    let encode =
        r#"[X, M] = transformencode(target=F[, list("Age", "ward")], spec="{dummycode: [ward]}");"#;
    let sums = "for (j in 1:4) print(sum(X[, j])); print(sum(F[, 'ward'] == 'b')); print(as.scalar(colnames(F)[1, 2]))";
    assert_eq!(
        printed(&session, &format!("{OPEN} {encode} {sums}")).unwrap(),
        "695.0\n5.0\n10.0\n5.0\n10.0\nage\n"
    );

    let text = format!("{OPEN} {encode} print(toString(F))");
    assert!(
        printed(&session, &text)
            .unwrap_err()
            .to_string()
            .contains("rule 1")
    );
    let plan = Script::parse(text).unwrap().on(&session).explain().unwrap();
    assert_eq!(
        plan.refused()
            .map(|step| step.code.as_str())
            .collect::<Vec<_>>(),
        ["toString(F)"],
        "{plan}"
    );
    assert!(
        plan.steps.iter().all(|step| step.may_fail.is_none()),
        "{plan}"
    );
}

#[test]
fn frames_and_their_metadata_are_written_and_read_again() {
    let root = tempfile::tempdir().unwrap();
    let session = wards(root.path(), Level::Rows);
    for (name, format) in [("a.csv", "csv"), ("b", "parquet"), ("c", "federated")] {
        let (frame, meta) = (root.path().join(name), root.path().join("meta.csv"));
        let text = format!(
            "{OPEN} spec = '{{recode: [ward]}}'; [X, M] = transformencode(target=F, spec=spec)
             write(F, {frame:?}, format='{format}'); write(M, {meta:?})
             Y = transformapply(target=read({frame:?}, data_type='frame'), spec=spec, meta=read({meta:?}))
             print(toString(colSums(Y)))"
        );
        let plan = Script::parse(&text)
            .unwrap()
            .on(&session)
            .explain()
            .unwrap();
        assert!(
            !frame.exists() && plan.steps.iter().all(|step| step.may_fail.is_none()),
            "{plan}"
        );
        assert_eq!(
            printed(&session, &text).unwrap(),
            "40.000 695.000\n\n",
            "{format}"
        );
    }
}

#[test]
fn matrices_and_scalars_are_written_and_read_again() {
    let (session, root) = (local(), tempfile::tempdir().unwrap());
    let round_trip = |value: &str, name: &str, settings: &str| {
        let path = root.path().join(name);
        let text = format!("write({value}, {path:?} {settings}); print(toString(read({path:?})))");
        (printed(&session, &text).unwrap(), fs::read(path).unwrap())
    };
    let files: [(_, _, &[u8]); 6] = [
        ("a", "", b"1 1 1.5\n2 1 -2\n2 2 0\n"),
        ("b", ", format='csv', sep=';'", b"1.5;0\n-2;0\n"),
        ("c", ", format='mm'", b"%%MatrixMarket"),
        ("d", ", format='binary'", b"\x93NUMPY"),
        ("e.npy", "", b"\x93NUMPY"),
        ("f.parquet", "", b"PAR1"),
    ];
    for (name, settings, start) in files {
        let (shown, bytes) = round_trip("matrix('1.5 0 -2 0', 2, 2)", name, settings);
        assert_eq!(
            (shown.as_str(), &bytes[..start.len()]),
            ("1.500 0.000\n-2.000 0.000\n\n", start),
            "{name}"
        );
    }
    for (value, shown) in [
        ("7", "7\n"),
        ("7.0", "7.0\n"),
        ("TRUE", "TRUE\n"),
        ("'07'", "07\n"),
    ] {
        assert_eq!(round_trip(value, "scalar", "").0, shown);
    }
}
