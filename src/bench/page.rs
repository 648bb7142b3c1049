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

const INTRODUCTION: &str =
    "Each time is a median lap whose result was checked against a reference.";
const COLUMNS: &str = "The roofline is the least time that the device's memory or its arithmetic allows, \
    as a share of the lap. Small data that beats it is marked as in cache. The error is the largest \
    difference from the reference, as a share of the reference's largest cell.";

pub(crate) fn render(report: &Report) -> String {
    let traces = traces(report);
    let keys = traces.iter().map(|trace| (trace.class, &*trace.label));
    let figures = report
        .series
        .iter()
        .map(|series| series_figure(series, &traces));
    let crossovers = report.adapter().map(|adapter| {
        let heading = format!("Where the {} adapter wins", adapter.label());
        section(&heading, figures::crossovers(report, adapter))
    });
    let body = [
        paragraphs(
            "aside",
            [format!("fedmat {}. {INTRODUCTION}", report.fedmat)],
        ),
        paragraphs("failure", &report.failures),
        paragraphs("warning", &report.warnings),
        section("Devices", figures::devices(report)),
        plots(keys, figures),
        crossovers.unwrap_or_default(),
        section("All measurements", figures::measurements(report)),
        paragraphs("aside", [COLUMNS]),
        paragraphs("aside", &report.notes),
    ];
    document(&report.title, &body)
}

pub(super) fn document(title: &str, body: &[String]) -> String {
    format!(
        include_str!("page.html"),
        title = encode_text(title),
        style = include_str!("page.css"),
        body = body.concat()
    )
}

pub(super) fn paragraphs(class: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let paragraph = |line: &str| format!("<p class=\"{class}\">{}</p>\n", encode_text(line));
    lines
        .into_iter()
        .map(|line| paragraph(line.as_ref()))
        .collect()
}

/// `keys` has the class and the label of each line that the `figures` have.
pub(super) fn plots<'a>(
    keys: impl Iterator<Item = (&'a str, &'a str)>,
    figures: impl Iterator<Item = String>,
) -> String {
    let key = |(class, label)| {
        format!(
            "<span class=\"key {class}\">{}</span>",
            encode_text::<str>(label)
        )
    };
    format!(
        "<h2>Time against size</h2>\n{}<p class=\"legend\">{}</p>\n<div class=\"plots\">\n{}</div>\n",
        paragraphs(
            "aside",
            ["Both axes are logarithmic, and lower is quicker. Point at a dot for its figure."]
        ),
        keys.map(key).collect::<String>(),
        figures.collect::<String>(),
    )
}

pub(super) fn figure(case: &str, formula: &str, lines: &[Line], remark: &str) -> String {
    format!(
        "<figure><figcaption><b>{}</b><code>{}</code></figcaption>\n{}\n{}</figure>\n",
        encode_text(case),
        encode_text(formula),
        plot::render(lines),
        paragraphs("aside", [remark]),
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

fn series_figure(series: &Series, traces: &[Trace]) -> String {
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
    let lines = Vec::from_iter(traces.iter().map(line));
    figure(
        series.case,
        series.formula,
        &lines,
        &standing.unwrap_or_default(),
    )
}

pub(super) fn section(heading: &str, table: Table) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = cells
            .iter()
            .map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell)))
            .collect();
        format!("<tr>{cells}</tr>\n")
    };
    format!(
        "<h2>{heading}</h2>\n<div class=\"scroll\"><table>\n{}</table></div>\n",
        table.iter().enumerate().map(row).collect::<String>()
    )
}
