//! Kaplan and Meier's estimate and the log-rank test, from each group's times.

use serde::Serialize;

use crate::models::distributions::{chi_squared_tail, quadratic_form};

/// One group's times to an event and to censoring, each in ascending order.
#[derive(Clone, Default)]
pub struct Times {
    pub events: Vec<f64>,
    pub censored: Vec<f64>,
}

/// The estimate just after a time with events.
#[derive(Clone, Copy)]
pub struct Point {
    pub time: f64,
    /// Just before it.
    pub at_risk: usize,
    /// Up to it and at it.
    pub events: usize,
    pub survival: f64,
    /// Greenwood's, of the estimate's logarithm.
    pub variance: f64,
}

/// The test of whether all groups have the same hazard.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LogRank {
    /// The chi-squared statistic.
    pub statistic: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// Its p-value.
    pub p_value: f64,
}

impl Times {
    pub fn len(&self) -> usize {
        self.events.len() + self.censored.len()
    }

    pub fn sort(&mut self) {
        self.events.sort_unstable_by(f64::total_cmp);
        self.censored.sort_unstable_by(f64::total_cmp);
    }

    pub fn at_risk(&self, time: f64) -> usize {
        let before = |times: &[f64]| times.partition_point(|&earlier| earlier < time);
        self.len() - before(&self.events) - before(&self.censored)
    }

    /// Gives the records at risk and the events at each time that it is called with. Those must
    /// ascend, and include every time of an event.
    fn follower(&self) -> impl FnMut(f64) -> (usize, usize) {
        let (mut events, mut censored) = (&self.events[..], &self.censored[..]);
        move |time| {
            censored = &censored[censored
                .iter()
                .take_while(|&&earlier| earlier < time)
                .count()..];
            let (at_risk, now) = (
                events.len() + censored.len(),
                events.iter().take_while(|&&tied| tied == time).count(),
            );
            events = &events[now..];
            (at_risk, now)
        }
    }

    pub fn kaplan_meier(&self) -> Vec<Point> {
        let (mut follow, mut last) = (
            self.follower(),
            Point {
                time: 0.0,
                at_risk: 0,
                events: 0,
                survival: 1.0,
                variance: 0.0,
            },
        );
        let point = |tied: &[f64]| {
            let (at_risk, events) = follow(tied[0]);
            let (risk, survivors) = (at_risk as f64, (at_risk - events) as f64);
            last = Point {
                time: tied[0],
                at_risk,
                events: last.events + events,
                survival: last.survival * survivors / risk,
                variance: last.variance + events as f64 / (risk * survivors),
            };
            last
        };
        self.events.chunk_by(|a, b| a == b).map(point).collect()
    }
}

/// Missing unless two groups can be compared.
pub fn log_rank(groups: &[Times]) -> Option<LogRank> {
    let mut times = Vec::from_iter(groups.iter().flat_map(|group| &group.events).copied());
    times.sort_by(f64::total_cmp);
    times.dedup();
    let mut followers = Vec::from_iter(groups.iter().map(Times::follower));
    let (mut excess, mut covariance) = (
        vec![0.0; groups.len()],
        vec![vec![0.0; groups.len()]; groups.len()],
    );
    let mut now = Vec::new();
    for time in times {
        now.clear();
        now.extend(
            followers
                .iter_mut()
                .map(|follow| follow(time))
                .map(|(at_risk, events)| (at_risk as f64, events as f64)),
        );
        let (at_risk, events) = now.iter().fold((0.0, 0.0), |total, group| {
            (total.0 + group.0, total.1 + group.1)
        });
        let spread = events * (at_risk - events) / (at_risk - 1.0).max(1.0);
        for (i, &(own, observed)) in now.iter().enumerate() {
            excess[i] += observed - events * own / at_risk;
            for (j, &(other, _)) in now.iter().enumerate() {
                covariance[i][j] += spread * own / at_risk * (f64::from(i == j) - other / at_risk);
            }
        }
    }
    let (statistic, df) = quadratic_form(covariance, excess);
    (df > 0).then(|| LogRank {
        statistic,
        df,
        p_value: chi_squared_tail(statistic, df as f64),
    })
}

/// A time for each record of some `steps`, each a mean time and a size. The times lie on the line
/// through the steps' middles.
pub fn interpolate(steps: &[(f64, usize)]) -> Vec<f64> {
    let mut before = 0.0;
    let middle = |&(time, size): &(f64, usize)| {
        before += size as f64;
        (before - size as f64 / 2.0, time)
    };
    let middles = Vec::from_iter(steps.iter().map(middle));
    let time = |rank: f64| {
        let upper = middles
            .partition_point(|&(middle, _)| middle < rank)
            .max(1)
            .min(middles.len() - 1);
        let ((from, start), (to, end)) = (middles[upper.saturating_sub(1)], middles[upper]);
        let time = if to > from {
            start + (end - start) * (rank - from) / (to - from)
        } else {
            end
        };
        time.max(middles[0].1.min(0.0))
    };
    (0..before as usize)
        .map(|record| time(record as f64 + 0.5))
        .collect()
}
