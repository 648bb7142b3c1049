//! Why sites refuse a model, in the formula's own words, and how a partial fit gets round that.
//!
//! The questions asked here are those that a site answers by withholding, so none is refused.

use std::fmt;

use super::design::Design;
use crate::coordinator::{self, ErrorKind, Frame, Matrix, Withheld};
use crate::dml::Result;
use crate::matrix::{Axis, Rect};
use crate::policy::Reason;

pub struct Objection {
    pub site: String,
    problem: String,
    remedy: &'static str,
    /// A column whose rare values are the cause. Without one, only leaving the site out helps.
    rare: Option<Frame>,
}

impl Objection {
    /// For a refusal whose cause no question has found.
    pub fn unexplained(site: &str) -> Self {
        Self {
            site: site.to_owned(),
            problem: "the fit came to rest on a few of its records".to_owned(),
            remedy: "use fewer terms",
            rare: None,
        }
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "site `{}`: {}; {}", self.site, self.problem, self.remedy)
    }
}

/// Every site's objections to a design that was made with the common levels.
pub fn find(design: &Design) -> Result<Vec<Objection>> {
    let questions = design
        .by_site()?
        .into_iter()
        .map(|(site, design)| ask(site, &design));
    Ok(questions
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

fn ask(site: String, design: &Design) -> Result<Vec<Objection>> {
    let objection = |problem: String, remedy, rare| Objection {
        site: site.clone(),
        problem,
        remedy,
        rare,
    };
    let parts = design
        .predictors
        .iter()
        .map(|predictor| &predictor.values)
        .chain(design.columns.iter().map(|(.., values)| values));
    let all = Matrix::bind(Axis::Cols, &Vec::from_iter(parts.cloned()))?;
    let needed = all.slice_axis(Axis::Cols, 0..design.predictors.len().max(1))?;
    match needed.size_objection() {
        Some(Reason::TooWide { cols, needed }) => {
            return Ok(vec![objection(
                format!("{cols} coefficients need {needed} complete records there (rule 4)"),
                "use fewer terms",
                None,
            )]);
        }
        Some(Reason::FewRecords(needed)) => {
            return Ok(vec![objection(
                format!("it has fewer than {needed} complete records (rule 4)"),
                "leave out the columns that it lacks",
                None,
            )]);
        }
        _ => {}
    }
    let mut objections = Vec::new();
    // The values that no level lists share one count, which the site hides if it is small.
    let levels = design
        .categories
        .iter()
        .map(|category| Ok(category.common_levels(&[0])?.remove(0)))
        .collect::<Result<Vec<_>>>()?;
    for (category, levels) in design.categories.iter().zip(&levels) {
        let others = category.counts((0, levels), None)?()?.cells[levels.len()][0];
        if others.is_hidden || others.given > 0 {
            let problem = format!("`{}` has a rare category (rule 6)", category.names()[0]);
            objections.push(objection(
                problem,
                "merge it with another by `ifelse`",
                Some(category.clone()),
            ));
        }
    }
    let has_rare_category = !objections.is_empty();
    let terms = design
        .predictors
        .iter()
        .map(|predictor| (predictor.term.as_str(), Some(predictor)));
    let others = design.columns.iter().flat_map(|(_, name, values)| {
        std::iter::repeat_n((name.as_str(), None), values.shape().cols)
    });
    for (col, ((name, predictor), withheld)) in
        terms.chain(others).zip(all.withholdings()?).enumerate()
    {
        let column = all.slice_axis(Axis::Cols, col..col + 1)?.to_frame()?;
        let (problem, remedy, rare) = match (withheld.first().map(|by| by.reason), predictor) {
            (None, _) => continue,
            // A rare category makes its own columns rare too.
            (Some(Withheld::RareValue), Some(predictor))
                if has_rare_category && (predictor.is_indicator || predictor.is_interaction) =>
            {
                continue;
            }
            (Some(Withheld::RareValue), Some(predictor)) if predictor.is_interaction => (
                format!("`{name}` has a small cell, though its categories are not rare (rule 5)"),
                "leave the interaction out",
                Some(column),
            ),
            (Some(Withheld::RareValue), Some(_)) => (
                format!("`{name}` has a rare category or value (rule 5)"),
                "leave it out",
                Some(column),
            ),
            (Some(Withheld::RareValue), None) => (
                format!("`{name}` has a rare outcome or value (rule 5)"),
                "choose a commoner outcome",
                None,
            ),
            (Some(Withheld::RareCondition), _) => (
                format!(
                    "`{name}` is undefined for a few records, or has a condition that sets a few apart (rule 8)"
                ),
                "move its threshold",
                predictor.map(|_| column),
            ),
            (Some(Withheld::Dominated), _) => (
                format!("one record makes up nearly all of `{name}` (rule 9)"),
                "cap it with `pmin`, or take its logarithm",
                None,
            ),
            (Some(Withheld::FewValues), _) => (
                format!("`{name}` has too few values (rule 4)"),
                "leave it out",
                None,
            ),
        };
        if objections.iter().all(|earlier| earlier.problem != problem) {
            objections.push(objection(problem, remedy, rare));
        }
    }
    Ok(objections)
}

/// The error that lists `objections`.
pub fn refusal(objections: &[Objection]) -> crate::dml::Error {
    let list = String::from_iter(
        objections
            .iter()
            .map(|objection| format!("\n  {objection}")),
    );
    let message = format!(
        "refused at release level `summaries`:{list}\nOr pass --partial, which goes on without those records or sites."
    );
    coordinator::Error::new(ErrorKind::Refused, message)
        .at_site(&objections[0].site)
        .into()
}

/// The records of `design` without what the `objections` are to, and what was left out.
pub fn get_round(design: &Design, objections: &[Objection]) -> Result<(Frame, Vec<String>)> {
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for (site, rows) in design.data.cells().site_rows() {
        let records = design
            .data
            .slice(Rect::new(rows, 0..design.data.shape().cols))?;
        let own = Vec::from_iter(objections.iter().filter(|objection| objection.site == site));
        let causes = |all: &[&Objection]| {
            Vec::from_iter(all.iter().map(|objection| objection.problem.as_str())).join(", and ")
        };
        match own
            .iter()
            .map(|objection| objection.rare.clone())
            .collect::<Option<Vec<_>>>()
        {
            _ if own.is_empty() => kept.push(records),
            None => left_out.push(format!("site `{site}`, where {}", causes(&own))),
            Some(rare) => {
                let fewer = records.cohort(
                    &Frame::bind(Axis::Cols, &rare)?.is_common()?,
                    &records.constant_column(0.0)?,
                )?;
                // Where that drops nothing, it would not help.
                match records.shape().rows - fewer.shape().rows {
                    dropped if dropped == 0 || fewer.shape().rows == 0 => {
                        left_out.push(format!("site `{site}`, where {}", causes(&own)))
                    }
                    dropped => {
                        left_out.push(format!(
                            "{dropped} records of site `{site}`, where {}",
                            causes(&own)
                        ));
                        kept.push(fewer);
                    }
                }
            }
        }
    }
    if kept.is_empty() {
        let list = String::from_iter(
            objections
                .iter()
                .map(|objection| format!("\n  {objection}")),
        );
        return Err(coordinator::Error::new(
            ErrorKind::Refused,
            format!("no site is left for a partial fit:{list}"),
        )
        .into());
    }
    Ok((Frame::bind(Axis::Rows, &kept)?, left_out))
}
