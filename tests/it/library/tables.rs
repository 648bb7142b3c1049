//! Coefficient tables, formulas and column summaries.

use fedmat::Level;
use fedmat::coordinator::Ties;
use fedmat::models::{Description, Family, Model, ModelTable};

use super::{REFERENCE, Study, assert_close, figures, on_each_device};
use crate::support::assert_mentions;

on_each_device!(each_family, cox);

#[track_caller]
fn assert_rows(table: &ModelTable, name: &str) {
    assert!(table.converged && table.warnings.is_empty(), "{table:?}");
    let expected = figures(&REFERENCE[name]["rows"]);
    assert_eq!(table.coefficients.len() * 6, expected.len());
    for (row, expected) in table.coefficients.iter().zip(expected.chunks(6)) {
        let found = [
            row.estimate,
            row.std_error,
            row.statistic,
            row.lower,
            row.upper,
        ];
        assert_close(
            &found,
            &[
                expected[0],
                expected[1],
                expected[2],
                expected[4],
                expected[5],
            ],
            1e-6,
        );
        assert_close(&[row.p_value], &[expected[3]], 1e-4);
    }
}

#[track_caller]
fn assert_table(table: &ModelTable, name: &str) {
    assert_rows(table, name);
    let found = [
        table.deviance,
        table.null_deviance,
        table.dispersion,
        table.aic,
        table.used as f64,
    ];
    assert_close(&found, &figures(&REFERENCE[name]["figures"]), 1e-8);
}

fn terms(table: &ModelTable) -> String {
    table
        .coefficients
        .iter()
        .map(|row| row.term.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

fn fit(study: &Study, formula: &str, family: Family) -> ModelTable {
    Model::new(formula, family)
        .unwrap()
        .fit(&study.data)
        .unwrap()
}

fn assert_links(study: &Study, cases: &[(Family, &str, &str)]) {
    for &(family, response, links) in cases {
        for link in links.split(' ') {
            let model = Model::new(&format!("{response} ~ a + b + flag + age"), family)
                .unwrap()
                .link(link);
            let table = model.fit(&study.data).unwrap();
            assert_table(&table, &format!("{} {link}", table.family));
        }
    }
}

fn each_family(study: &Study) {
    assert_links(
        study,
        &[
            (Family::Gaussian, "y", "identity"),
            (Family::Binomial, "sick", "logit"),
            (Family::Poisson, "visits", "log"),
            (Family::Gamma, "cost", "inverse"),
        ],
    );
}

#[test]
fn the_other_links() {
    assert_links(
        &Study::new(),
        &[
            (Family::Gaussian, "cost", "log inverse"),
            (Family::Binomial, "sick", "probit cloglog cauchit"),
            (Family::Poisson, "visits", "sqrt identity"),
            (Family::Gamma, "cost", "log identity"),
        ],
    );
}

#[test]
fn factors_interactions_offsets_trials_and_weights() {
    let study = &Study::new();
    let table = fit(study, "SICK ~ arm * BMI", Family::Binomial);
    assert_table(&table, "interaction");
    assert_eq!(
        terms(&table),
        "(Intercept) armhigh armlow bmi armhigh:bmi armlow:bmi"
    );
    assert_eq!(table.used + table.dropped, 500);
    assert_table(
        &fit(
            study,
            "visits ~ a + I(b^2) + offset(log(years))",
            Family::Poisson,
        ),
        "offset",
    );
    assert_table(
        &fit(
            study,
            "cbind(won, lost) ~ a + factor(flag)",
            Family::Binomial,
        ),
        "trials",
    );
    let weighted = Model::new("y ~ a + log(cost)", Family::Gaussian)
        .unwrap()
        .weights("years");
    assert_table(&weighted.fit(&study.data).unwrap(), "weights");
    assert_rows(
        &fit(study, "cost ~ arm + a - 1", Family::Gamma),
        "no intercept",
    );
}

fn cox(study: &Study) {
    for (ties, name) in [(Ties::Efron, "efron"), (Ties::Breslow, "breslow")] {
        let model = Model::new("Surv(days, died) ~ a + b + flag + age", Family::Cox)
            .unwrap()
            .ties(ties);
        let table = model.fit(&study.data).unwrap();
        assert_rows(&table, name);
        assert_close(
            &[table.log_likelihood],
            &figures(&REFERENCE[name]["likelihood"]),
            1e-12,
        );
    }
}

#[test]
fn terms_expand_and_are_named_as_in_r() {
    let study = Study::new();
    for (right_side, expected) in [
        ("a:b + age", "(Intercept) age a:b"),
        ("(a + b + age)^2 - a:age", "(Intercept) a b age a:b b:age"),
        (
            "arm / a",
            "(Intercept) armhigh armlow armcontrol:a armhigh:a armlow:a",
        ),
        (
            "0 + a + arm + factor(flag)",
            "a armcontrol armhigh armlow factor(flag)1",
        ),
        (
            "arm * factor(flag)",
            "(Intercept) armhigh armlow factor(flag)1 armhigh:factor(flag)1 armlow:factor(flag)1",
        ),
        (
            "I(age >= 6e1) + (arm == 'low')",
            "(Intercept) I(age >= 60)TRUE arm == \"low\"TRUE",
        ),
        (
            "relevel(arm, ref = 'low')",
            "(Intercept) relevel(arm, \"low\")control relevel(arm, \"low\")high",
        ),
        ("0 + I(age >= 60)", "I(age >= 60)FALSE I(age >= 60)TRUE"),
        (
            "a:(flag == 1)",
            "(Intercept) a:flag == 1FALSE a:flag == 1TRUE",
        ),
        ("1", "(Intercept)"),
    ] {
        assert_eq!(
            terms(&fit(&study, &format!("y ~ {right_side}"), Family::Gaussian)),
            expected
        );
    }
    let some = study.data.columns(&["a", "bmi", "y", "b"]).unwrap();
    let table = Model::new("y ~ . - b", Family::Gaussian)
        .unwrap()
        .fit(&some)
        .unwrap();
    assert_eq!(terms(&table), "(Intercept) a bmi");
    // A category as the response is a success unless it is the first level.
    let by_level = fit(&study, "arm ~ a", Family::Binomial);
    assert_eq!(
        by_level.coefficients,
        fit(&study, "arm != 'control' ~ a", Family::Binomial).coefficients
    );
}

#[test]
fn a_row_of_the_element_wise_table_reaches_rust_dml_and_formulas() {
    let study = Study::new();
    let small = study
        .session
        .matrix(ndarray::array![[1e-20], [1e-9], [1000.0], [1e15]]);
    type Case = (&'static str, fedmat::Unary, fn(f64) -> f64);
    let cases: [Case; 3] = [
        ("log1p", fedmat::Unary::Log1p, f64::ln_1p),
        ("expm1", fedmat::Unary::Expm1, f64::exp_m1),
        ("log10", fedmat::Unary::Log10, f64::log10),
    ];
    for (name, member, function) in cases {
        let expected: Vec<f64> = super::cells(&small).into_iter().map(function).collect();
        assert_eq!(super::cells(&small.unary(member).unwrap()), expected);
        assert_eq!(
            super::run(
                &study.session,
                &format!("out = {name}(X)"),
                &[("X", small.clone())]
            )
            .unwrap()
            .out,
            expected
        );
        let slope = fit(&study, &format!("y ~ {name}(cost / 100)"), Family::Gaussian).coefficients
            [1]
        .estimate;
        assert_close(
            &[slope],
            &study
                .run(&format!(
                    "T = glmTable({name}(cost / 100), y); out = T[2, 1]"
                ))
                .out,
            1e-12,
        );
    }
}

#[test]
fn a_bad_formula_is_explained() {
    let study = Study::new();
    let deep = format!("y ~ {}a", "(".repeat(10_000));
    let long = format!("y ~ a{}", " + a".repeat(10_000));
    for (formula, family, expected) in [
        ("y a", Family::Gaussian, "needs `~`"),
        ("y ~ a +", Family::Gaussian, "needs a column at its end"),
        ("y ~ `a", Family::Gaussian, "needs ```"),
        ("y ~ agee", Family::Gaussian, "did you mean \"age\""),
        ("y ~ 2 * a", Family::Gaussian, "inside `I()`"),
        ("y ~ a + (1 | arm)", Family::Gaussian, "random effect"),
        (
            "y ~ spline(a)",
            Family::Gaussian,
            "`spline(a)` has no meaning",
        ),
        ("y ~ I(3)", Family::Gaussian, "reads no column"),
        ("y ~ log(arm)", Family::Gaussian, "holds text"),
        (
            "y ~ a + y",
            Family::Gaussian,
            "both the response and a term",
        ),
        ("y ~ 0", Family::Gaussian, "no term"),
        (
            "y ~ relevel(arm, 'lwo')",
            Family::Gaussian,
            "the level `lwo`",
        ),
        ("y ~ factor(a)", Family::Gaussian, "rule 6"),
        ("y ~ a", Family::Cox, "Surv(time, event)"),
        ("kind ~ a", Family::Binomial, "from 0 to 1"),
        ("a ~ b", Family::Poisson, "0 or more"),
        ("flag ~ b", Family::Gamma, "above 0"),
        ("Surv(days, kind) ~ a", Family::Cox, "1 for an event"),
        (&deep, Family::Gaussian, "more than 50 levels"),
        (&long, Family::Gaussian, "more than 1000 parts"),
    ] {
        assert_mentions(
            Model::new(formula, family)
                .and_then(|model| model.fit(&study.data))
                .unwrap_err(),
            &[expected],
        );
    }
}

#[test]
fn columns_are_described_exactly_at_rows_and_nearly_at_summaries() {
    let expected = figures(&REFERENCE["described"]);
    for level in [Level::Rows, Level::Summaries] {
        let study = Study::at(level);
        let description = Description::of(
            &study
                .data
                .columns(&["a", "flag", "age", "bmi", "arm"])
                .unwrap(),
        )
        .unwrap();
        assert_eq!(
            description.to_string().contains("approximate"),
            level == Level::Summaries
        );
        for (column, expected) in description.columns.iter().zip(expected.chunks(6)) {
            let [count, missing, mean, sd, quartiles @ ..] = column.figures();
            assert_close(
                &[count, mean, sd, missing],
                &[&expected[..3], &[500.0 - expected[0]]].concat(),
                1e-12,
            );
            let allowed = if level == Level::Rows {
                1e-12
            } else {
                sd / 10.0
            };
            assert!(
                quartiles
                    .iter()
                    .zip(&expected[3..])
                    .all(|(a, b)| (a - b).abs() <= allowed),
                "{column:?}"
            );
        }
        assert_eq!(description.columns[1].figures()[4], 0.0);
        assert_eq!(description.columns[4].figures()[..2], [500.0, 0.0]);
    }
}
