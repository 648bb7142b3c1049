//! Dates as ISO text, and as days since 1970.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

const MILLIS_A_DAY: f64 = 86_400_000.0;

/// The days since 1970 of `2024-02-29`, or of a time on it such as `2024-02-29 13:45:00`. A time
/// with an offset counts in UTC.
pub fn days(label: &str) -> Option<f64> {
    let (day, time) = label
        .split_at_checked(10)
        .filter(|(day, _)| day.as_bytes()[4] == b'-')?;
    let day: NaiveDate = day.parse().ok()?;
    let moment = match time.strip_prefix([' ', 'T']) {
        None => time.is_empty().then(|| day.and_time(NaiveTime::MIN))?,
        Some(time) => match time.parse() {
            Ok(time) => day.and_time(time),
            Err(_) => DateTime::parse_from_rfc3339(label).ok()?.naive_utc(),
        },
    };
    Some(moment.and_utc().timestamp_millis() as f64 / MILLIS_A_DAY)
}

/// The ISO text of a moment, without a time at midnight.
pub fn label(moment: NaiveDateTime) -> String {
    if moment.time() == NaiveTime::MIN {
        moment.date().to_string()
    } else {
        moment.to_string()
    }
}

/// The ISO text of the date on which so many `days` since 1970 end.
pub fn of_days(days: f64) -> Option<String> {
    let moment = DateTime::from_timestamp_millis((days * MILLIS_A_DAY) as i64)
        .filter(|_| days.is_finite())?;
    Some(moment.date_naive().to_string())
}
