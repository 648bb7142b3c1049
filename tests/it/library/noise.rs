//! Noisy sums, and the analyses that are made of them.
//!
//! The noise comes from the system's generator, so each bound here leaves over five standard errors.

use fedmat::matrix::Axis;
use fedmat::models::{Bins, CrossTable, Description, Family, Histogram, Model};
use fedmat::policy::Rho;
use fedmat::{Frame, Level, Matrix};
use ndarray::Array2;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{assert_close, cells, spread};
use crate::support::assert_mentions;

fn epsilon(epsilon: f64) -> Rho {
    Rho::of_epsilon(epsilon).unwrap()
}

#[test]
fn the_accountant_agrees_with_opendp() {
    // `make_zCDP_to_approxDP` at delta 1e-6.
    for (spent, rho) in [
        (0.1, 3.2104769e-04),
        (0.25, 1.8015484e-03),
        (1.0, 2.4355970e-02),
        (4.0, 3.1106495e-01),
        (20.0, 4.7893731e+00),
    ] {
        assert_close(&[epsilon(spent).value()], &[rho], 1e-6);
        assert_close(&[epsilon(spent).epsilon()], &[spent], 1e-6);
    }
}

#[test]
fn the_noise_is_gaussian_with_the_stated_variance() {
    let x = spread(&Array2::zeros((20, 20_000)), &[12, 8], Level::Private);
    let noise = cells(&x.noisy_sum(None, 3.0, epsilon(1.0)).unwrap());
    let stated = x.noise_sd(3.0, epsilon(1.0)).unwrap();
    // At each of two sites, a sensitivity of twice the bound.
    assert_close(
        &[stated],
        &[(2.0 * 36.0 / (2.0 * 0.024_356_f64)).sqrt()],
        1e-3,
    );
    let moment = |power| {
        noise
            .iter()
            .map(|cell| (cell / stated).powi(power))
            .sum::<f64>()
            / 20_000.0
    };
    assert!(moment(1).abs() < 0.04, "{}", moment(1));
    assert!((moment(2) - 1.0).abs() < 0.06, "{}", moment(2));
    assert!((moment(4) - 3.0).abs() < 0.4, "{}", moment(4));
}

#[test]
fn long_records_are_shortened_and_those_that_are_not_finite_add_nothing() {
    let records = ndarray::array![
        [3.0, 4.0],
        [30.0, 40.0],
        [f64::NAN, 1.0],
        [1.0, f64::INFINITY],
        [0.0, 1e300]
    ];
    let x = spread(&records, &[5], Level::Rows);
    assert_close(
        &cells(&x.noisy_sum(None, 10.0, epsilon(1e7)).unwrap()),
        &[9.0, 22.0],
        5e-3,
    );
    // The lengths of the three that count are 25, 2500 and 1e600.
    let product = cells(&x.noisy_sum(Some(&x), 25.0, epsilon(1e7)).unwrap());
    assert_close(&product, &[18.0, 24.0, 24.0, 57.0], 5e-3);
}

#[test]
fn records_that_are_stacked_twice_are_paid_for_twice() {
    let x = spread(&Array2::ones((20, 1)), &[20], Level::Private);
    let twice = Matrix::bind(Axis::Rows, &[(&x * 2.0).unwrap(), x]).unwrap();
    let sum = twice.noisy_sum(None, 1.0, epsilon(4.0).share(0.6));
    assert_mentions(sum.and_then(|sum| sum.to_dense()).unwrap_err(), &["budget"]);
}

/// 30,000 records whose `y` and `ill` follow from `age` and `flag`.
fn cohort() -> Frame {
    let mut random = StdRng::seed_from_u64(5);
    let mut records = Array2::zeros((30_000, 4));
    for mut record in records.rows_mut() {
        let mut bell = || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
        let (age, flag) = (60.0 + 10.0 * bell(), f64::from(bell() > 0.3));
        let y = 500.0 + 2.0 * age + 30.0 * flag + 40.0 * bell();
        let chance = 1.0 / (1.0 + (3.0 - 0.04 * age - 0.5 * flag).exp());
        record.assign(&ndarray::arr1(&[
            age,
            flag,
            y,
            f64::from(random.random_bool(chance)),
        ]));
    }
    let names = ["age", "flag", "y", "ill"].map(str::to_owned);
    let x = spread(&records, &[9000, 13_000, 8000], Level::Private);
    x.to_frame().unwrap().with_names(names.into()).unwrap()
}

#[test]
fn noisy_models_find_the_truth_within_their_errors() {
    let data = cohort();
    let cases = [
        (
            "y ~ age + flag",
            Family::Gaussian,
            [500.0, 2.0, 30.0],
            0.023,
        ),
        (
            "ill ~ age + flag",
            Family::Binomial,
            [-3.0, 0.04, 0.5],
            0.0012,
        ),
    ];
    for (formula, family, truth, sampling_error) in cases {
        let model = Model::new(formula, family).unwrap();
        assert_mentions(model.fit(&data).unwrap_err(), &["--epsilon", "summaries"]);
        let table = model.epsilon(1.0).fit(&data).unwrap();
        for (found, truth) in table.coefficients.iter().zip(truth) {
            assert!(
                (found.estimate - truth).abs() < 6.0 * found.std_error,
                "{table}"
            );
        }
        let ratio = table.coefficients[1].std_error / sampling_error;
        assert!((0.8..2.0).contains(&ratio), "{table}");
        assert_mentions(&table, &["epsilon 1"]);
    }
}

#[test]
fn noisy_descriptions_need_no_ranges() {
    let data = cohort();
    let description = Description::noisy(&data, 1.0).unwrap();
    let [age, flag] = [0, 1].map(|col| description.columns[col].statistics.clone().unwrap());
    assert_close(&[age.mean, age.quartiles[1]], &[60.0, 60.0], 0.03);
    assert_close(&[age.sd, flag.mean], &[10.0, 0.383], 0.2);

    let table = CrossTable::noisy(&data, "flag", None, 1.0).unwrap();
    assert_eq!(table.rows, ["0", "1"]);
    assert_close(&[table.at_least[1][0] as f64], &[0.383 * 30_000.0], 0.05);

    let histogram = Histogram::noisy(&data, "y", &Bins::About(12), 1.0).unwrap();
    assert_close(
        &[histogram.counts.iter().sum::<usize>() as f64],
        &[30_000.0],
        0.03,
    );
    assert!(
        histogram.edges[0] > 300.0 && histogram.edges[1] < 600.0,
        "{histogram}"
    );
}
