//! Derived columns and cohorts, in the language of formulas.

use super::expression::Scope;
use super::formula::Expr;
use crate::coordinator::{Frame, Matrix};
use crate::dml::{Error, Result};
use crate::ops::{Binary, Over};
use crate::policy::Level;

/// `data` with a new column, from an `assignment` such as `stay = discharged - admitted`. It takes
/// the place of any column with that name, and stays at the sites.
pub fn derive(data: &Frame, assignment: &str) -> Result<Frame> {
    let (name, expr) = Expr::parse_assignment(assignment)?;
    Ok(data.with_column(&name, &Scope(data).frame(&expr, false)?)?)
}

/// The records of `data` that meet a `condition` such as `age >= 18 & sex == "f"`.
///
/// At `summaries`, a site that would drop one to four records drops five, and one that would keep
/// so few keeps none. Either leaves a [notice](crate::Session::take_notices). At `private`, this is
/// [`subset_for_noise`].
pub fn subset(data: &Frame, condition: &str) -> Result<Frame> {
    if data.cells().release_level() == Level::Private {
        return subset_for_noise(data, condition);
    }
    let (keep, names) = meeting(data, condition)?;
    let gaps = names
        .iter()
        .try_fold(data.constant_column(0.0)?, |gaps, name| {
            Ok::<_, Error>((gaps + Scope(data).named(name)?.missing()?.sum(Over::Cols)?)?)
        })?;
    Ok(data.cohort(&keep, &gaps)?)
}

/// `data` with every value missing for the records that do not meet the `condition`. Noisy sums
/// leave those out, and the size of the cohort stays at the sites.
pub fn subset_for_noise(data: &Frame, condition: &str) -> Result<Frame> {
    Ok(data.blanked(&meeting(data, condition)?.0)?)
}

/// 1 for each record that meets the `condition`, and the columns that it reads.
fn meeting(data: &Frame, condition: &str) -> Result<(Matrix, Vec<String>)> {
    let expr = Expr::parse(condition)?;
    if !expr.is_logical() && !matches!(expr, Expr::Name(_)) {
        return Err(Error::invalid(format!("`{expr}` is not a condition"))
            .help("write it as `age >= 18 & sex == 'f'`"));
    }
    Ok((
        Scope(data).column(&expr)?.binary(Binary::Eq, 1.0)?,
        expr.columns().unwrap_or_default(),
    ))
}

/// The columns of the files that are needed for the `assignments`, the `conditions`, and then the
/// `wanted` columns.
#[cfg(feature = "cli")]
pub(crate) fn columns_needed(
    assignments: &[String],
    conditions: &[String],
    mut wanted: Vec<String>,
) -> Result<Vec<String>> {
    for condition in conditions {
        wanted.extend(Expr::parse(condition)?.columns().unwrap_or_default());
    }
    for assignment in assignments.iter().rev() {
        let (name, expr) = Expr::parse_assignment(assignment)?;
        wanted.retain(|column| column.to_lowercase() != name.to_lowercase());
        wanted.extend(expr.columns().unwrap_or_default());
    }
    Ok(wanted)
}
