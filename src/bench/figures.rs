//! The report's tables as text cells, which the terminal and the page both show.

use super::report::{Kind, Point, Report, Roofline, Series, Timing};
use crate::matrix::Shape;

/// Rows of cells, with the headings first.
pub(super) type Table = Vec<Vec<String>>;

/// Three significant digits, or a whole number.
pub(super) fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

pub(super) fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

pub(super) fn ratio(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| number(value) + "x")
}

pub(super) const DEVICE_HEADINGS: [&str; 7] = [
    "device",
    "name",
    "details",
    "precision",
    "copy GB/s",
    "read GB/s",
    "peak GFLOP/s",
];

pub(super) fn devices(report: &Report) -> Table {
    let mut table = vec![row(DEVICE_HEADINGS)];
    table.extend(report.devices.iter().map(|device| {
        let Roofline {
            copy_gbs,
            read_gbs,
            peak_gflops,
        } = device.roofline;
        let [copy, read, peak] = [copy_gbs, read_gbs, peak_gflops].map(number);
        row([
            device.kind.label(),
            &device.name,
            &device.details,
            device.precision,
            &copy,
            &read,
            &peak,
        ])
    }));
    table
}

/// A row for each case and shape, with the devices side by side.
pub(super) fn measurements(report: &Report) -> Table {
    let mut headings = row(["case", "shape"]);
    for device in &report.devices {
        headings.extend(row([
            &format!("{} ms", device.kind.label()),
            "GB/s",
            "GFLOP/s",
            "roofline",
            "error",
        ]));
    }
    if report.adapter().is_some() {
        headings.extend(row(["transfer ms", "speed-up"]));
    }
    let measurement = |series: &Series, point: &Point| {
        let mut cells = row([series.case, &point.shape.to_string()]);
        cells.extend(
            report
                .devices
                .iter()
                .flat_map(|device| timing(point.on(device.kind))),
        );
        if let Some(adapter) = report.adapter() {
            let transfer = point.on(adapter).map_or("-".to_owned(), |timing| {
                number(timing.transfer_seconds() * 1e3)
            });
            cells.extend([transfer, ratio(point.speed_up)]);
        }
        cells
    };
    let rows = report
        .series
        .iter()
        .flat_map(|series| series.points.iter().map(|point| measurement(series, point)));
    std::iter::once(headings).chain(rows).collect()
}

const CACHE_GB: f64 = 0.064;

fn timing(timing: Option<&Timing>) -> Vec<String> {
    let Some(timing) = timing else {
        return row(["FAILED", "-", "-", "-", "-"]);
    };
    // Memory's bandwidth is no limit for data that a cache can hold.
    let share = match timing.roofline_share > 1.0 && timing.gbs * timing.seconds < CACHE_GB {
        true => "in cache".to_owned(),
        false => format!("{:.0}%", timing.roofline_share * 100.0),
    };
    let error = if timing.error == 0.0 {
        "0".to_owned()
    } else {
        format!("{:.0e}", timing.error)
    };
    vec![
        number(timing.seconds * 1e3),
        number(timing.gbs),
        number(timing.gflops),
        share,
        error,
    ]
}

/// A row for each series: its speed-up at its largest shape, and where the adapter starts to win.
pub(super) fn crossovers(report: &Report, adapter: Kind) -> Table {
    let wins = format!("{} wins from", adapter.label());
    let mut table = vec![row([
        "case",
        "largest shape",
        "speed-up",
        "with transfer",
        &wins,
        "with transfer",
    ])];
    let from =
        |shape: Option<Shape>| shape.map_or("not reached".to_owned(), |shape| shape.to_string());
    table.extend(report.series.iter().filter_map(|series| {
        let last = series.points.last()?;
        Some(vec![
            series.case.to_owned(),
            last.shape.to_string(),
            ratio(last.speed_up),
            ratio(last.speed_up_with_transfer),
            from(series.wins_from),
            from(series.wins_with_transfer_from),
        ])
    }));
    table
}
