//! `fedmat glm`, `fedmat describe` and the examples.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use super::{REFERENCE, SITES, assert_close, figures, write_study};
use crate::support::{Installation, Ran, assert_mentions, signal};

fn site_arguments<'a>(root: &Path, sites: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    sites
        .into_iter()
        .map(|site| format!("--site={site}={}", root.join(site).display()))
        .collect()
}

fn on_study(args: &[&str]) -> Ran {
    let analyst = Installation::new();
    write_study(&analyst.path(""));
    let sites = site_arguments(&analyst.path(""), SITES.map(|(site, _)| site));
    analyst
        .command()
        .args(args)
        .args(sites)
        .output()
        .unwrap()
        .into()
}

/// What the shell commands on a `page` print, run by `analyst` in a `folder`.
pub fn follow(page: &str, analyst: &Installation, folder: &Path) -> String {
    let mut shell = Command::new("sh");
    shell
        .arg("-ec")
        .arg(format!(
            "fedmat() {{ \"$0\" \"$@\"; }}{}",
            String::from_iter(blocks(page, "sh"))
        ))
        .arg(env!("CARGO_BIN_EXE_fedmat"));
    let shell = shell
        .current_dir(folder)
        .env("FEDMAT_HOME", analyst.home().path());
    Ran::from(shell.output().unwrap()).success()
}

/// The fenced blocks of one `language` on a `page`.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language))
        .collect()
}

fn follow_readme(example: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("examples")
        .join(example);
    let readme = std::fs::read_to_string(folder.join("README.md")).unwrap();
    follow(&readme, &Installation::new(), &folder)
}

#[test]
fn glm_prints_a_table_or_json() {
    let args = [
        "glm",
        "sick ~ arm * bmi",
        "--family",
        "binomial",
        "--data",
        "study.csv",
    ];
    let text = on_study(&args).success();
    assert_mentions(
        &text,
        &[
            "Estimate",
            "Pr(>|z|)",
            "97.5 %",
            "armlow:bmi",
            "Residual deviance",
            "AIC",
            "dropped",
        ],
    );
    let json: serde_json::Value =
        serde_json::from_str(&on_study(&[&args[..], &["--json"]].concat()).success()).unwrap();
    let row = &json["coefficients"][1];
    let found = [
        "estimate",
        "std_error",
        "statistic",
        "p_value",
        "lower",
        "upper",
    ]
    .map(|key| row[key].as_f64().unwrap());
    assert_close(&found, &figures(&REFERENCE["interaction"]["rows"][1]), 1e-6);
    assert_eq!(
        (&row["term"], &json["version"]),
        (&"armhigh".into(), &1.into())
    );
}

#[test]
fn glm_warns_and_fails_on_standard_error() {
    let ran = on_study(&["glm", "y ~ a + I(2 * a)", "--data", "study.csv"]);
    assert_mentions(&ran.stderr, &["warning: `I(2 * a)` is collinear"]);
    assert_mentions(ran.success(), &["NA"]);
    let stderr = on_study(&[
        "glm",
        "kind ~ a",
        "--family",
        "binomial",
        "--data",
        "study.csv",
    ])
    .failure();
    assert_eq!(
        stderr.trim(),
        "error: this family needs a response that is from 0 to 1"
    );
    assert_mentions(
        on_study(&["glm", "y ~ a", "--data", "absent.csv"]).failure(),
        &["absent.csv"],
    );
    assert_mentions(
        Installation::new()
            .run(&["describe", "--data", "x.csv"])
            .failure(),
        &["no site is known"],
    );
}

#[test]
fn describe_takes_chosen_columns_and_sites() {
    let text = on_study(&["describe", "--data", "study.csv"]).success();
    assert_mentions(&text, &["bmi", "text", "500 records", "approximate"]);
    let args = [
        "describe",
        "age",
        "--data",
        "east/study.csv",
        "--data",
        "west/study.csv",
        "--json",
    ];
    let json: serde_json::Value = serde_json::from_str(&on_study(&args).success()).unwrap();
    assert_eq!(
        (&json["columns"][0]["name"], &json["columns"][0]["count"]),
        (&"age".into(), &210.into())
    );
}

#[test]
fn ctrl_c_stops_a_long_fit() {
    let analyst = Installation::new();
    analyst.write(
        "site/x.csv",
        (0..100)
            .map(|row| format!("{row},{}\n", row % 7))
            .collect::<String>(),
    );
    // No gain is below a negative tolerance, so this fit would never end.
    let fit = "X = federated(addresses=list('a/x.csv')); print('fitting'); C = kmeans(X, k=2, max_iter=1e9, eps=-1)";
    analyst.write("fit.dml", fit);
    let mut child = analyst
        .command()
        .args(["run", "fit.dml", "--site", "a=site"])
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(child.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "fitting"
    );
    signal(&child, "INT");
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.code, Some(130));
    assert_mentions(ran.stderr, &["cancelled"]);
}

#[test]
fn the_hospital_example_gives_the_tables_of_statsmodels() {
    let expected: serde_json::Value =
        serde_json::from_str(include_str!("../../../examples/hospitals/expected.json")).unwrap();
    let printed = follow_readme("hospitals");
    let [summary, logistic, cox] = printed.split("Formula:").collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    assert_mentions(summary, &["670 records"]);
    for (table, family, terms) in [(logistic, "binomial", 6), (cox, "cox", 5)] {
        let rows = table.lines().filter_map(|line| {
            let mut cells = line.split_whitespace();
            let known = figures(expected[family].get(cells.next()?)?);
            Some((
                cells
                    .take(2)
                    .map(|cell| cell.parse().unwrap())
                    .collect::<Vec<f64>>(),
                known,
            ))
        });
        assert_eq!(
            rows.inspect(|(found, known)| assert_close(found, known, 1e-7))
                .count(),
            terms
        );
    }
}

/// The figures are those of pandas on the joined files.
#[test]
fn the_time_series_example_gives_the_figures_of_pandas() {
    assert_mentions(
        follow_readme("time_series"),
        &[
            "end: 937.0",
            "drawdown: 745.8",
            "spell: 99 days",
            "end: 9.412",
            "inflow: 17.443",
        ],
    );
}
