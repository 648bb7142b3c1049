//! Numbers as text.

use crate::policy::Rho;

/// `number` to so many significant digits, without the zeros that would end it.
pub fn significant(number: f64, digits: usize) -> String {
    let rounded: f64 = format!("{number:.*e}", digits - 1)
        .parse()
        .unwrap_or(number);
    match rounded.abs() {
        size if size.is_nan() => "NA".to_owned(),
        0.0 | 1e-4..1e12 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// The line under a table that has noise.
pub fn noise_note(epsilon: f64) -> String {
    let cost = Rho::of_epsilon(epsilon).unwrap_or_default();
    format!("These figures are noisy, for differential privacy. They cost {cost} at each site.")
}
