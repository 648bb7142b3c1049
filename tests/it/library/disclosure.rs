//! What `summaries` refuses, hides, pads and lets through, in the commands and in scripts.

use serde_json::{Value, json};

use super::{assert_close, figures};
use crate::support::{Installation, Ran, assert_mentions};

/// Two sites of 60 records. At `a`, one patient is 104, one lacks a BMI, and two are on ward `z`.
fn sites() -> Installation {
    let analyst = Installation::new();
    for (site, first) in [("a", 0), ("b", 60)] {
        let line = |id: usize| {
            let age = if id == 7 { 104 } else { 30 + id * 7 % 41 };
            let bmi = if id == 11 {
                "NA".to_owned()
            } else {
                (20 + id * 5 % 13).to_string()
            };
            let ward = if id == 3 || id == 4 {
                "z"
            } else {
                ["w", "x", "y"][id % 3]
            };
            let (income, sex) = (1000 + id * id * 37 % 900, ["f", "m"][id / 2 % 2]);
            format!("{age},{income},{bmi},{ward},{sex}\n")
        };
        let lines = String::from_iter((first..first + 60).map(line));
        analyst.write(
            &format!("{site}/p.csv"),
            format!("age,income,bmi,ward,sex\n{lines}"),
        );
    }
    analyst
}

fn run(analyst: &Installation, args: &[&str]) -> Ran {
    analyst.run(&[args, &["--site=a=a", "--site=b=b"]].concat())
}

fn report(analyst: &Installation, args: &[&str]) -> Value {
    let args = [args, &["--data=p.csv", "--json"]].concat();
    serde_json::from_str(&run(analyst, &args).success()).unwrap()
}

fn script(analyst: &Installation, value: &str) -> Ran {
    let opening = r#"F = federated(type="frame", addresses=list("a/p.csv", "b/p.csv"))
        age = as.matrix(F[, 1]); income = as.matrix(F[, 2]); bmi = as.matrix(F[, 3])"#;
    analyst.write("s.dml", format!("{opening}\n{value}"));
    run(analyst, &["run", "s.dml"])
}

#[test]
fn no_sum_singles_out_the_oldest_patient() {
    let analyst = sites();
    for (text, rule) in [
        ("print(sum(income) - sum(income * (age < 100)))", "rule 8"),
        ("print(sum(income * (age / 104) ^ 200))", "rule 9"),
        ("print(log(sum(exp(5 * age))) / 5)", "rule 9"),
        ("print(sum(ifelse(age > 100, 0, income)))", "rule 8"),
        (
            "print(sum(replace(target=income + 0 * sqrt(100 - age), pattern=NaN, replacement=0)))",
            "rule 8",
        ),
        // The mark outlives the request that made it.
        (
            "w = income * (age < 100); if (sum(age) > 0) print(as.scalar(t(w + 1) %*% age))",
            "rule 8",
        ),
    ] {
        assert_mentions(script(&analyst, text).failure(), &["site `a`", rule]);
    }
    let harmless = "print(sum(age < 50)); print(sum(is.nan(bmi)))";
    assert_eq!(script(&analyst, harmless).success(), "59.0\n1.0\n");
}

#[test]
fn one_missing_value_is_no_small_group() {
    let analyst = sites();
    let fit = |level| report(&analyst, &["glm", "income ~ bmi + sex", "--release", level]);
    let (guarded, open) = (fit("summaries"), fit("rows"));
    assert_eq!(
        (&guarded["used"], &guarded["dropped"]),
        (&json!(119), &json!(1))
    );
    assert_close(
        &figures(&guarded["covariance"]),
        &figures(&open["covariance"]),
        1e-12,
    );
    let described = report(&analyst, &["describe", "bmi"]);
    assert_eq!(described["columns"][0]["missing"], 1);
}

#[test]
fn a_subset_drops_a_whole_group_or_keeps_one() {
    let analyst = sites();
    let within = |condition| report(&analyst, &["describe", "income", "--subset", condition]);
    let padded = within("age < 100");
    assert_eq!(padded["records"], 115);
    let args = ["describe", "income", "--subset=age < 100", "--data=p.csv"];
    assert_mentions(run(&analyst, &args).stderr, &["warning", "`a`"]);
    assert_eq!(padded["columns"], within("age < 101")["columns"]);

    let few = report(
        &analyst,
        &["table", "sex", "--subset", "age > 100 | site == 'b'"],
    );
    assert_eq!(few["counts"], json!([[30], [30]]));
    assert_mentions(&few["warnings"], &["`a`"]);
}

#[test]
fn a_hidden_count_does_not_follow_from_the_totals() {
    let table = report(&sites(), &["table", "ward"]);
    assert_eq!(table["rows"], json!(["w", "x", "y", "(other)"]));
    assert_eq!(table["hidden_by"], json!(["a"]));
    let hidden = table["counts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row[0].is_null());
    assert_eq!(hidden.count(), 2, "{table}");
}

#[test]
fn a_histogram_merges_the_bin_of_the_oldest_patient() {
    let histogram = report(&sites(), &["hist", "age"]);
    let counts = figures(&histogram["counts"]);
    assert_eq!(counts.iter().sum::<f64>(), 120.0);
    assert_eq!(figures(&histogram["edges"]).len(), counts.len() + 1);
    assert!(
        counts.len() > 3 && counts.iter().all(|&count| count >= 5.0),
        "{counts:?}"
    );
}

#[test]
fn a_partial_fit_goes_on_without_a_rare_level() {
    let analyst = sites();
    let refusal = run(&analyst, &["glm", "income ~ ward", "--data=p.csv"]).failure();
    assert_mentions(refusal, &["`a`", "`ward`", "--partial"]);
    let partial = report(&analyst, &["glm", "income ~ ward", "--partial"]);
    assert_eq!(partial["used"], 115);
    assert_mentions(&partial["left_out"], &["`a`", "`ward`"]);
}
