//! A whole study on `examples/breast_trial`, against the figures that `trial.R` takes from R.

use std::path::Path;

use serde_json::Value;

use super::commands::{blocks, follow};
use super::{assert_close, figures};
use crate::support::{Installation, Ran, assert_mentions};

const SITES: [&str; 3] = ["north", "south", "west"];

/// An analyst whose folder has each site's `patients.csv`, as `edit` leaves it.
fn trial(edit: impl Fn(&str) -> String) -> Installation {
    let analyst = Installation::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/breast_trial");
    for site in SITES {
        let text = std::fs::read_to_string(example.join(site).join("patients.csv")).unwrap();
        analyst.write(&format!("{site}/patients.csv"), edit(&text));
    }
    analyst
}

fn run(analyst: &Installation, args: &[&str]) -> Ran {
    let mut command = analyst.command();
    let sites = SITES.map(|site| format!("--site={site}={site}"));
    let command = command.args(args).arg("--data=patients.csv").args(sites);
    command.output().unwrap().into()
}

fn json(analyst: &Installation, args: &[&str]) -> Value {
    serde_json::from_str(&run(analyst, &[args, &["--json"]].concat()).success()).unwrap()
}

/// The numbers under `key` anywhere in `report`. A meta-analysis has its sites before its pool.
fn gather(report: &Value, key: &str) -> Vec<f64> {
    match report {
        Value::Array(items) => items.iter().flat_map(|item| gather(item, key)).collect(),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(name, _)| *name == "pooled");
            let within = |(name, value): (&String, &Value)| match name == key {
                true => figures(value),
                false => gather(value, key),
            };
            fields.into_iter().flat_map(within).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn every_exact_figure_is_that_of_r_on_the_pooled_records() {
    let analyst = trial(str::to_owned);
    let cases: Vec<Value> = serde_json::from_str(include_str!("trial.json")).unwrap();
    assert!(cases.len() > 20);
    for case in cases {
        let args: Vec<String> = serde_json::from_value(case["command"].clone()).unwrap();
        let report = json(&analyst, &Vec::from_iter(args.iter().map(String::as_str)));
        for (key, expected) in case["figures"].as_object().unwrap() {
            println!("{key} of {args:?}");
            assert_close(&gather(&report, key), &figures(expected), 1e-6);
        }
    }
}

#[test]
fn curves_from_merged_steps_are_near_the_pooled_ones_and_show_no_small_count() {
    let analyst = trial(str::to_owned);
    for group in ["arm", "menopause"] {
        let formula = format!("Surv(last_seen - entered, relapsed) ~ {group}");
        let [merged, exact] = ["summaries", "rows"]
            .map(|level| json(&analyst, &["survival", &formula, "--release", level]));
        for arm in 0..2 {
            let list = |report: &Value, key| figures(&report["curves"][arm][key]);
            let (times, shares) = (list(&exact, "time"), list(&exact, "survival"));
            let points = list(&merged, "time")
                .into_iter()
                .zip(list(&merged, "survival"));
            assert!(points.len() > 10);
            for (time, share) in points {
                let right = shares[times.partition_point(|&earlier| earlier <= time) - 1];
                assert!(
                    (share - right).abs() < 0.04,
                    "{share} at {time}, not {right}"
                );
            }
            let at_risk = list(&merged, "at_risk");
            let mut changes = at_risk.windows(2).map(|pair| pair[0] - pair[1]);
            assert!(
                changes.all(|change| change == 0.0 || change >= 5.0),
                "{at_risk:?}"
            );
        }
        let [near, right] =
            [&merged, &exact].map(|report| figures(&report["log_rank"]["statistic"])[0]);
        assert!(
            (near.sqrt() - right.sqrt()).abs() < 0.15,
            "{near}, not {right}"
        );
    }
}

#[test]
fn dates_in_another_spelling_give_the_same_days_or_name_the_setting() {
    let respelt = |spell: fn([&str; 3]) -> String| {
        trial(move |text| {
            let cell = |cell: &str| match cell.split('-').collect::<Vec<_>>()[..] {
                [year, month, day] => spell([year, month, day]),
                _ => cell.to_owned(),
            };
            let line = |line: &str| Vec::from_iter(line.split(',').map(cell)).join(",") + "\n";
            text.lines().map(line).collect()
        })
    };
    let args = ["describe", "days", "--derive", "days = last_seen - entered"];
    let mean = |analyst: &Installation, more: &[&str]| {
        gather(&json(analyst, &[&args, more].concat()), "mean")
    };
    // R's `mean(gbsg$rfstime)`.
    let expected = [771_400.0 / 686.0];
    assert_close(
        &mean(&respelt(|[y, m, d]| format!("{d}.{m}.{y}")), &[]),
        &expected,
        1e-12,
    );
    assert_close(
        &mean(&respelt(|[y, m, d]| format!("{m}/{d}/{y}")), &[]),
        &expected,
        1e-12,
    );
    let short = respelt(|[y, m, d]| format!("{d}/{m}/{}", &y[2..]));
    assert_mentions(run(&short, &args).failure(), &["--date-format"]);
    assert_close(
        &mean(&short, &["--date-format", "%d/%m/%y"]),
        &expected,
        1e-12,
    );
}

#[test]
fn labels_stay_text_in_pictures_and_saved_tables() {
    let analyst = trial(|text| {
        text.replace("tamoxifen", "=1+<script>|*x*")
            .replace("control", "(none)")
    });
    let formula = "Surv(last_seen - entered, relapsed) ~ arm";
    run(&analyst, &["survival", formula, "--plot", "curves.svg"]).success();
    run(&analyst, &["glm", formula, "--plot", "forest.svg"]).success();
    run(&analyst, &["table", "arm", "--output", "arms.csv"]).success();
    run(&analyst, &["table", "arm", "--output", "arms.md"]).success();
    let read = |name| std::fs::read_to_string(analyst.path(name)).unwrap();
    for picture in ["curves.svg", "forest.svg"].map(read) {
        assert!(picture.contains("=1+&lt;script&gt;") && !picture.contains("<script"));
    }
    assert_mentions(read("arms.csv"), &["\n'=1+<script>|*x*,246"]);
    assert_mentions(read("arms.md"), &[r"=1+\<script\>\|\*x\*"]);
}

#[test]
fn mistakes_in_a_study_are_named() {
    let analyst = trial(str::to_owned);
    let cases: [(&[&str], &str); 6] = [
        (&["glm", "size ~ age + strata(grade)"], "Cox"),
        (
            &["glm", "Surv(size, relapsed) ~ log(size)"],
            "survival time",
        ),
        (&["survival", "Surv(size, nodes) ~ arm"], "0"),
        (&["hist", "grade"], "text"),
        (
            &["table", "arm", "--subset", "grade == 'IV' & wieght > 1"],
            "wieght",
        ),
        (&["table", "arm", "--output", "arms.xlsx"], ".csv"),
    ];
    for (args, cause) in cases {
        assert_mentions(run(&analyst, args).failure(), &[cause]);
    }
}

#[test]
fn the_manuals_study_prints_what_it_shows() {
    let (analyst, page) = (trial(str::to_owned), include_str!("../../../docs/study.md"));
    let printed = follow(page, &analyst, &analyst.path(""));
    let shown = blocks(page, "text");
    assert!(shown.len() >= 3);
    assert_mentions(
        printed,
        &Vec::from_iter(shown.iter().map(|text| text.trim())),
    );
    for file in ["table1.md", "curves.svg", "hazards.svg"] {
        assert!(analyst.path(file).exists(), "{file}");
    }
}

#[test]
fn the_manuals_private_analyses_run() {
    let (analyst, page) = (
        trial(str::to_owned),
        include_str!("../../../docs/privacy.md"),
    );
    analyst.write("train.dml", blocks(page, "dml")[0]);
    assert_mentions(
        follow(page, &analyst, &analyst.path("")),
        &["noisy", "weights"],
    );
}
