//! The report as one HTML page, with no script and nothing to fetch.

use html_escape::encode_text;

use super::figures::{self, Table};
use super::plot::{self, Line};
use super::report::{Kind, Report, Series, Timing};

/// One of the lines in each plot.
struct Trace {
    class: &'static str,
    label: String,
    device: Kind,
    seconds: fn(&Timing) -> f64,
}

pub(crate) fn render(report: &Report) -> String {
    let paragraphs = |class: &str, lines: &[String]| -> String {
        lines
            .iter()
            .map(|line| format!("<p class=\"{class}\">{}</p>\n", encode_text(line)))
            .collect()
    };
    let traces = traces(report);
    let key = |trace: &Trace| format!("<span class=\"key {}\">{}</span>", trace.class, trace.label);
    let crossovers = report.adapter().map(|adapter| {
        format!(
            "<h2>Where the {} adapter wins</h2>\n{}",
            adapter.label(),
            table(figures::crossovers(report, adapter))
        )
    });
    format!(
        include_str!("page.html"),
        title = encode_text(&report.title),
        style = include_str!("page.css"),
        version = report.fedmat,
        alerts = paragraphs("failure", &report.failures) + &paragraphs("warning", &report.warnings),
        devices = table(figures::devices(report)),
        legend = traces.iter().map(key).collect::<String>(),
        plots = report
            .series
            .iter()
            .map(|series| figure(series, &traces))
            .collect::<String>(),
        crossovers = crossovers.unwrap_or_default(),
        measurements = table(figures::measurements(report)),
        notes = paragraphs("aside", &report.notes),
    )
}

fn traces(report: &Report) -> Vec<Trace> {
    let resident = |class, device: Kind| Trace {
        class,
        label: device.label().to_owned(),
        device,
        seconds: |at| at.seconds,
    };
    let mut traces = vec![resident("cpu", Kind::Cpu)];
    if let Some(device) = report.adapter() {
        let label = format!("{}, with upload and download", device.label());
        traces.push(resident("adapter", device));
        traces.push(Trace {
            class: "transfer",
            label,
            device,
            seconds: Timing::seconds_with_transfer,
        });
    }
    traces
}

fn figure(series: &Series, traces: &[Trace]) -> String {
    let line = |trace: &Trace| {
        let timed = series
            .points
            .iter()
            .filter_map(|point| Some((point.shape, (trace.seconds)(point.on(trace.device)?))));
        Line {
            class: trace.class,
            label: trace.label.clone(),
            points: timed.collect(),
        }
    };
    let standing = series.points.last().map(|last| {
        let share = |timing: &Timing| {
            format!(
                "{} {:.0}%",
                timing.device.label(),
                timing.roofline_share * 100.0
            )
        };
        format!(
            "Roofline at {}: {}",
            last.shape,
            last.timings
                .iter()
                .map(share)
                .collect::<Vec<_>>()
                .join(", ")
        )
    });
    format!(
        "<figure><figcaption><b>{}</b><code>{}</code></figcaption>\n{}\n<p class=\"aside\">{}</p></figure>\n",
        series.case,
        encode_text(series.formula),
        plot::render(&traces.iter().map(line).collect::<Vec<_>>()),
        standing.unwrap_or_default(),
    )
}

fn table(table: Table) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = cells
            .iter()
            .map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell)))
            .collect();
        format!("<tr>{cells}</tr>\n")
    };
    format!(
        "<div class=\"scroll\"><table>\n{}</table></div>",
        table.iter().enumerate().map(row).collect::<String>()
    )
}
