//! The tails that tests need. Each is NaN where its parameters have no meaning.

use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, Normal};

pub fn chi_squared_tail(statistic: f64, df: f64) -> f64 {
    let distribution = ChiSquared::new(df).ok().filter(|_| statistic.is_finite());
    distribution.map_or(f64::NAN, |distribution| distribution.sf(statistic))
}

pub fn f_tail(statistic: f64, df: [f64; 2]) -> f64 {
    let distribution = FisherSnedecor::new(df[0], df[1])
        .ok()
        .filter(|_| statistic.is_finite());
    distribution.map_or(f64::NAN, |distribution| distribution.sf(statistic))
}

/// How many standard errors an interval of this confidence `level` reaches to each side.
pub fn normal_reach(level: f64) -> f64 {
    if level > 0.0 && level < 1.0 {
        Normal::standard().inverse_cdf(0.5 + level / 2.0)
    } else {
        f64::NAN
    }
}

/// `t(v) %*% inverse(m) %*% v` for a covariance matrix `m`, and its rank. Directions without variance
/// are left out.
pub fn quadratic_form(mut m: Vec<Vec<f64>>, mut v: Vec<f64>) -> (f64, usize) {
    let floors = Vec::from_iter((0..v.len()).map(|at| 1e-9 * m[at][at]));
    let (mut total, mut rank) = (0.0, 0);
    for (at, floor) in floors.into_iter().enumerate() {
        let (pivot, row) = (m[at][at], m[at].clone());
        if pivot > floor {
            (total, rank) = (total + v[at] * v[at] / pivot, rank + 1);
            for later in at + 1..v.len() {
                let factor = row[later] / pivot;
                v[later] -= factor * v[at];
                m[later]
                    .iter_mut()
                    .zip(&row)
                    .for_each(|(cell, above)| *cell -= factor * above);
            }
        }
    }
    (total, rank)
}
