//! Survival curves, with their intervals, the numbers at risk and the log-rank test.

mod estimate;

use std::fmt;

use serde::Serialize;

pub use self::estimate::LogRank;
use self::estimate::{Point, Times, interpolate, log_rank};
use super::distributions::normal_reach;
use super::expression::Scope;
use super::formula::{Expr, Formula};
use super::report::take_warnings;
use super::{Grid, Report};
use crate::coordinator::Frame;
use crate::dml::report::significant;
use crate::dml::{Error, Result};
use crate::matrix::Axis;
use crate::net::printable;
use crate::ops::Coding;
use crate::policy::Level;

const MAX_GROUPS: usize = 20;
/// An approximate curve has a point after at least this many events, and at most this many points.
const LEAST_EVENTS: usize = 5;
const MAX_POINTS: usize = 400;
/// With fewer at risk, one event's place in its step moves an approximate curve too far.
const LEAST_AT_RISK: usize = 20;

/// A Kaplan-Meier curve for each group.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Survival {
    /// The formula.
    pub formula: String,
    /// Whether the times were interpolated between steps of several records, as they are at
    /// `summaries`.
    pub approximate: bool,
    /// The confidence level of the intervals.
    pub level: f64,
    /// In the order of the levels.
    pub curves: Vec<Curve>,
    /// The test between the groups, if there are several.
    pub log_rank: Option<LogRank>,
    /// What there was to report.
    pub warnings: Vec<String>,
}

/// One group's curve. Its lists have an entry for time 0, and then for times with events.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// The group's level, or `all`.
    pub group: String,
    /// Its records.
    pub records: usize,
    /// Those that have the event.
    pub events: usize,
    /// The time by which half have had it, or NaN.
    pub median: f64,
    /// The times.
    pub time: Vec<f64>,
    /// The share that has not had the event, just after each time.
    pub survival: Vec<f64>,
    /// The lower end of its interval, which is made on the scale of logarithms as in R.
    pub lower: Vec<f64>,
    /// The upper end.
    pub upper: Vec<f64>,
    /// The records that are still followed, just before each time.
    pub at_risk: Vec<usize>,
    /// Round times, each with the records that are still followed then.
    #[serde(skip)]
    pub(super) milestones: Vec<(f64, Option<usize>)>,
}

impl Survival {
    /// The curves of a `formula` such as `Surv(time, event) ~ arm`, with intervals at this confidence
    /// `level`. `~ 1` gives one curve.
    pub fn of(data: &Frame, formula: &str, level: f64) -> Result<Self> {
        let formula = Formula::parse(formula)?;
        let reach = normal_reach(level);
        if reach.is_nan() {
            return Err(Error::invalid(
                "the confidence level must lie between 0 and 1",
            ));
        }
        let records = records(data, &formula)?;
        let approximate = records.cells().release_level() != Level::Rows;
        let groups = records.common_levels(&[2])?.remove(0);
        if !(1..=MAX_GROUPS).contains(&groups.len()) {
            return Err(Error::invalid(format!(
                "there are 1 to {MAX_GROUPS} curves, but the sites name {} levels of `{}`",
                groups.len(),
                formula.terms
            ))
            .help("put numbers into bands with `cut`"));
        }
        require_flags(&records)?;
        let mut warnings = Vec::new();
        let mut times = if approximate {
            interpolated(&records, &groups, &mut warnings)?
        } else {
            exact(&records, &groups)?
        };
        times.iter_mut().for_each(Times::sort);
        let mut curves = Vec::from_iter(
            groups
                .into_iter()
                .zip(&times)
                .map(|(group, times)| Curve::new(group, times, approximate, reach)),
        );
        let milestones = milestones(
            curves
                .iter()
                .filter_map(|curve| curve.time.last())
                .fold(0.0, |last, &time| time.max(last)),
        );
        for (curve, times) in curves.iter_mut().zip(&times) {
            curve.mark(&milestones, times, approximate);
        }
        warnings.splice(..0, take_warnings(data));
        Ok(Self {
            formula: formula.to_string(),
            approximate,
            level,
            curves,
            log_rank: log_rank(&times),
            warnings,
        })
    }

    /// The columns that `formula` reads.
    pub fn columns(formula: &str) -> Result<Option<Vec<String>>> {
        Ok(Formula::parse(formula)?.columns())
    }
}

/// A frame of times, event flags and groups.
fn records(data: &Frame, formula: &Formula) -> Result<Frame> {
    let (scope, usage) = (Scope(data), || {
        Error::invalid(
            "a survival curve's formula is `Surv(time, event) ~ group`, or `Surv(time, event) ~ 1`",
        )
    });
    let (Expr::Call(_, response), true) = (&formula.response, formula.is_survival()) else {
        return Err(usage());
    };
    let [time, event] = &response[..] else {
        return Err(usage().help("start times belong in a Cox model"));
    };
    let groups = match &formula.terms {
        Expr::Number(1.0) => data.constant_column(1.0)?.to_labels(&["all".to_owned()])?,
        Expr::Binary("+" | "*" | ":", ..) | Expr::Rest => {
            return Err(usage().help("make one column of several with --derive and `ifelse`"));
        }
        Expr::Call(name, group) if name == "strata" && group.len() == 1 => {
            scope.frame(&group[0], true)?
        }
        group => scope.frame(group, true)?,
    };
    let numbers = |expr: &Expr| {
        Ok::<_, Error>(
            scope
                .column(expr)?
                .to_frame()?
                .with_names(vec![expr.to_string()])?,
        )
    };
    Ok(Frame::bind(
        Axis::Cols,
        &[numbers(time)?, numbers(event)?, groups],
    )?)
}

/// Fails if the events are not 0 and 1. R's other coding, 1 and 2, would count every record as one.
fn require_flags(records: &Frame) -> Result<()> {
    let flags = ["0".to_owned(), "1".to_owned()];
    if records.counts((1, &flags), None)?()?.cells[flags.len()][0].given > 0 {
        let event = &records.names()[1];
        return Err(Error::invalid(format!(
            "`{event}` must be 1 for an event and 0 for a censored record"
        ))
        .help(format!(
            "for another coding, write `Surv(time, {event} == 2)`"
        )));
    }
    Ok(())
}

fn exact(records: &Frame, groups: &[String]) -> Result<Vec<Times>> {
    let places = records.encode(&[Coding::of_levels(2, groups)])?;
    let columns =
        crate::Matrix::bind(Axis::Cols, &[records.select(&[0, 1])?.to_matrix()?, places])?;
    let mut times = vec![Times::default(); groups.len()];
    for record in columns
        .to_dense()?
        .view()
        .rows()
        .filter(|record| record.iter().all(|cell| cell.is_finite()))
    {
        if let Some(group) = times.get_mut((record[2] as usize).wrapping_sub(1)) {
            (if record[1] == 0.0 {
                &mut group.censored
            } else {
                &mut group.events
            })
            .push(record[0] + 0.0);
        }
    }
    Ok(times)
}

fn interpolated(
    records: &Frame,
    groups: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Times>> {
    let mut times = vec![Times::default(); groups.len()];
    for (site, tables) in records.life_tables(groups)? {
        for ((group, times), [events, censored]) in groups.iter().zip(&mut times).zip(tables) {
            match (&events, &censored) {
                (None, _) => warnings.push(format!("site `{site}` adds nothing to the curve of `{group}`: it has too few events there, or a condition sets a few records apart")),
                (_, None) => warnings.push(format!("site `{site}` has too few censored records in `{group}` to tell of, so they are left out")),
                _ => {}
            }
            let (events, censored) = (events.unwrap_or_default(), censored.unwrap_or_default());
            let claimed = events
                .iter()
                .chain(&censored)
                .fold(times.len(), |total, &(_, size)| total.saturating_add(size));
            if claimed > records.shape().rows
                || events
                    .iter()
                    .chain(&censored)
                    .any(|(time, _)| !time.is_finite())
            {
                return Err(Error::invalid(format!(
                    "site `{site}` sent steps that do not fit its records"
                )));
            }
            times.events.extend(interpolate(&events));
            times.censored.extend(interpolate(&censored));
        }
    }
    Ok(times)
}

/// About five round times from 0 to `last`.
fn milestones(last: f64) -> Vec<f64> {
    let power = 10f64.powf((last / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|step| last / step <= 6.0);
    let times = |step: f64| {
        (0..=(last / step) as usize)
            .map(|index| index as f64 * step)
            .collect()
    };
    step.map_or(vec![0.0], times)
}

impl Curve {
    fn new(group: String, times: &Times, approximate: bool, reach: f64) -> Self {
        let points = times.kaplan_meier();
        let mut curve = Self {
            group,
            records: times.len(),
            events: times.events.len(),
            median: median(&points),
            ..Self::default()
        };
        let mut last = Point {
            time: 0.0,
            at_risk: times.len(),
            events: 0,
            survival: 1.0,
            variance: 0.0,
        };
        if points.first().is_none_or(|first| first.time > 0.0) {
            curve.push(last, reach);
        } else {
            last.at_risk = usize::MAX;
        }
        let stride = LEAST_EVENTS.max(curve.events / MAX_POINTS);
        for &point in &points {
            // No difference between two points may be a small count.
            let is_apart = point.events >= last.events + stride
                && last.at_risk - point.at_risk >= LEAST_EVENTS;
            let is_small_rest = (1..LEAST_EVENTS).contains(&(curve.events - point.events));
            if !approximate
                || (is_apart
                    && !is_small_rest
                    && point.at_risk >= LEAST_AT_RISK.min(curve.records / 4).max(LEAST_EVENTS))
            {
                curve.push(point, reach);
                last = point;
            }
        }
        curve
    }

    fn push(&mut self, point: Point, reach: f64) {
        let factor = if point.survival > 0.0 {
            (reach * point.variance.sqrt()).exp()
        } else {
            f64::NAN
        };
        self.time.push(point.time);
        self.survival.push(point.survival);
        self.lower.push(point.survival / factor);
        self.upper
            .push(crate::ops::math::min(point.survival * factor, 1.0));
        self.at_risk.push(point.at_risk);
    }

    /// Notes the records at risk at each of the `milestones`, unless they or their change are few.
    fn mark(&mut self, milestones: &[f64], times: &Times, approximate: bool) {
        let mut last = times.len();
        for &time in milestones {
            let at_risk = times.at_risk(time);
            let is_shown = !approximate
                || [at_risk, last - at_risk]
                    .iter()
                    .all(|count| !(1..LEAST_EVENTS).contains(count));
            self.milestones.push((time, is_shown.then_some(at_risk)));
            last = if is_shown { at_risk } else { last };
        }
    }
}

/// As in R, a curve that rests at exactly a half has its median in the middle of that stretch.
fn median(points: &[Point]) -> f64 {
    let first = |limit: f64| {
        points
            .iter()
            .find(|point| point.survival < limit)
            .map(|point| point.time)
    };
    let reaching = first(0.5 + 1e-9).unwrap_or(f64::NAN);
    first(0.5 - 1e-9).map_or(reaching, |passing| reaching.midpoint(passing))
}

impl Survival {
    fn notes(&self) -> Vec<String> {
        let test = |test: &LogRank| {
            format!(
                "Log-rank test: chi-squared {} on {} degrees of freedom, p = {}.",
                significant(test.statistic, 4),
                test.df,
                significant(test.p_value, 3)
            )
        };
        let approximate = self.approximate.then(|| "The figures are approximate: each site merges its times into steps of several records.".to_owned());
        self.log_rank.iter().map(test).chain(approximate).collect()
    }
}

impl Report for Survival {
    fn grid(&self) -> Grid {
        let rows = self.curves.iter().flat_map(|curve| {
            (0..curve.time.len()).map(|at| {
                let [time, survival, lower, upper] =
                    [&curve.time, &curve.survival, &curve.lower, &curve.upper]
                        .map(|list| significant(list[at], 8));
                [
                    curve.group.clone(),
                    time,
                    curve.at_risk[at].to_string(),
                    survival,
                    lower,
                    upper,
                ]
            })
        });
        Grid::new(
            ["group", "time", "at_risk", "survival", "lower", "upper"],
            rows,
        )
        .with_notes(self.notes())
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[cfg(feature = "plots")]
    fn to_svg(&self) -> Option<String> {
        super::plot::survival(self)
    }
}

/// Each group's totals, and its curve at a few round times.
impl fmt::Display for Survival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let totals = |curve: &Curve| {
            [
                curve.group.clone(),
                curve.records.to_string(),
                curve.events.to_string(),
                significant(curve.median, 4),
            ]
        };
        let totals = Grid::new(
            ["", "records", "events", "median"],
            self.curves.iter().map(totals),
        );
        let rows = self.curves.iter().flat_map(|curve| {
            let row = |&(time, at_risk): &(f64, Option<usize>)| {
                // An approximate curve has few points, so it is read off the line between them.
                let after = curve.time.partition_point(|&earlier| earlier <= time);
                let (before, next) = (after.checked_sub(1)?, curve.time.get(after));
                let share = if self.approximate {
                    (time - curve.time[before]) / (next? - curve.time[before])
                } else {
                    0.0
                };
                let read = |list: &Vec<f64>| {
                    format!(
                        "{:.3}",
                        list[before]
                            + if share > 0.0 {
                                share * (list[after] - list[before])
                            } else {
                                0.0
                            }
                    )
                };
                let [survival, lower, upper] =
                    [&curve.survival, &curve.lower, &curve.upper].map(read);
                Some([
                    curve.group.clone(),
                    significant(time, 6),
                    super::report::spell(at_risk, 0),
                    survival,
                    lower,
                    upper,
                ])
            };
            curve
                .milestones
                .iter()
                .filter(|&&(_, at_risk)| at_risk != Some(0))
                .filter_map(row)
        });
        let estimates = Grid::new(["", "time", "at risk", "survival", "lower", "upper"], rows)
            .with_notes(self.notes());
        write!(
            f,
            "Formula: {}\n\n{totals}\n{estimates}",
            printable(&self.formula)
        )
    }
}
