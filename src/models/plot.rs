//! Histograms, survival curves and forest plots, as SVG. The library escapes every label.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{BySite, Coefficient, Histogram, ModelTable, Survival};
use crate::dml::report::significant;
use crate::net::printable;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

const WIDTH: u32 = 760;
const LINE: u32 = 22;
/// More points in a curve would lie closer together than a screen shows.
const MAX_POINTS: usize = 4000;
const MAX_LABEL_LEN: usize = 44;
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const GRID: RGBColor = RGBColor(232, 232, 232);

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into()
}

fn short(label: &str) -> String {
    let mut label = printable(label);
    if let Some((cut, _)) = label.char_indices().nth(MAX_LABEL_LEN) {
        label.replace_range(cut.., "…");
    }
    label
}

fn write(area: &Area, text: &str, at: (i32, i32), side: HPos, colour: &RGBColor) -> Drawn {
    area.draw_text(
        &short(text),
        &font(16).color(colour).pos(Pos::new(side, VPos::Center)),
        at,
    )
}

fn svg(height: u32, draw: impl FnOnce(&Area) -> Drawn) -> Option<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
    area.fill(&WHITE)
        .and_then(|()| draw(&area))
        .and_then(|()| area.present())
        .ok()?;
    drop(area);
    Some(text)
}

pub fn histogram(histogram: &Histogram) -> Option<String> {
    let (mut edges, mut heights, last) = (
        histogram.edges.clone(),
        histogram.heights(),
        histogram.counts.len() - 1,
    );
    let narrowest = edges
        .windows(2)
        .map(|ends| ends[1] - ends[0])
        .fold(f64::INFINITY, f64::min);
    // A long tail would squeeze the other bins, so it is drawn as one pale bar of the usual width.
    let is_tail = |bin: usize| {
        [0, last].contains(&bin)
            && histogram.edges[bin + 1] - histogram.edges[bin] > 4.5 * narrowest
    };
    for (bin, outer, inner, side) in [(0, 0, 1, -1.0), (last, last + 1, last, 1.0)] {
        if is_tail(bin) {
            (edges[outer], heights[bin]) = (
                edges[inner] + side * narrowest,
                histogram.counts[bin] as f64,
            );
        }
    }
    let widths = || edges.windows(2).map(|ends| ends[1] - ends[0]);
    let measure = match widths().all(|width| width < 1.001 * narrowest) {
        true => "Records".to_owned(),
        false => format!(
            "Records for each {}{}",
            significant(narrowest, 6),
            if histogram.is_date { " days" } else { "" }
        ),
    };
    let title = format!(
        "{}{}",
        short(&histogram.column),
        if histogram.epsilon.is_some() {
            " (noisy counts)"
        } else {
            ""
        }
    );
    svg(440, |area| {
        let tallest = heights.iter().copied().fold(1.0, f64::max);
        let mut chart = ChartBuilder::on(area);
        let mut chart = chart
            .margin(24)
            .x_label_area_size(48)
            .y_label_area_size(72)
            .build_cartesian_2d(edges[0]..edges[edges.len() - 1], 0.0..1.05 * tallest)?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(font(16))
            .x_labels(if histogram.is_date { 6 } else { 12 });
        mesh.x_desc(title)
            .y_desc(measure)
            .x_label_formatter(&|&edge| histogram.spell(edge))
            .y_label_formatter(&|&count| significant(count, 6))
            .draw()?;
        for (bin, (ends, &height)) in edges.windows(2).zip(&heights).enumerate() {
            let styles = [
                COLOURS[0]
                    .mix(if is_tail(bin) { 0.3 } else { 0.75 })
                    .filled(),
                WHITE.into(),
            ];
            chart.draw_series(
                styles.map(|style| Rectangle::new([(ends[0], 0.0), (ends[1], height)], style)),
            )?;
            if is_tail(bin) {
                let (text, edge, side) = if bin == 0 {
                    ("all up to", 0, HPos::Left)
                } else {
                    ("all above", 1, HPos::Right)
                };
                let (x, y) = chart.backend_coord(&(ends[edge], height));
                write(
                    area,
                    &format!("{text} {}", histogram.spell(ends[1 - edge])),
                    (x, y - 12),
                    side,
                    &BLACK,
                )?;
            }
        }
        Ok(())
    })
}

pub fn survival(survival: &Survival) -> Option<String> {
    let curves = &survival.curves;
    let times = || curves.iter().flat_map(|curve| &curve.time).copied();
    let span = times().fold(0.0, f64::min)..times().fold(f64::MIN_POSITIVE, f64::max) * 1.02;
    let milestones = Vec::from_iter(curves[0].milestones.iter().map(|&(time, _)| time));
    svg(460 + LINE * (curves.len() as u32 + 1), |area| {
        let (upper, _) = area.split_vertically(450);
        let mut chart = ChartBuilder::on(&upper);
        let axis = span.with_key_points(milestones.clone());
        let mut chart = chart
            .margin(24)
            .margin_bottom(4)
            .x_label_area_size(48)
            .y_label_area_size(140)
            .build_cartesian_2d(Ticks(axis), 0.0..1.0)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(font(16))
            .y_labels(6)
            .x_desc("Time")
            .y_desc("Survival")
            .draw()?;
        write(area, "At risk", (16, 460), HPos::Left, &BLACK)?;
        for (index, curve) in curves.iter().enumerate() {
            let (colour, row) = (
                COLOURS[index % COLOURS.len()],
                460 + LINE as i32 * (index as i32 + 1),
            );
            // Only an exact curve is known to be flat between its points.
            let path = |values: &[f64]| {
                let points = Vec::from_iter(
                    curve
                        .time
                        .iter()
                        .copied()
                        .zip(values.iter().copied())
                        .filter(|(_, value)| !value.is_nan())
                        .step_by(values.len().div_ceil(MAX_POINTS)),
                );
                let corners = points.windows(2).flat_map(|pair| {
                    [
                        (!survival.approximate).then_some((pair[1].0, pair[0].1)),
                        Some(pair[1]),
                    ]
                });
                Vec::from_iter(points.first().copied().into_iter().chain(corners.flatten()))
            };
            let band = Vec::from_iter(
                path(&curve.upper)
                    .into_iter()
                    .chain(path(&curve.lower).into_iter().rev()),
            );
            chart.draw_series([Polygon::new(band, colour.mix(0.15))])?;
            chart.draw_series(LineSeries::new(
                path(&curve.survival),
                colour.stroke_width(2),
            ))?;
            write(area, &curve.group, (16, row), HPos::Left, &colour)?;
            for &(time, at_risk) in &curve.milestones {
                let count = at_risk.map_or_else(|| "–".to_owned(), |count| count.to_string());
                write(
                    area,
                    &count,
                    (chart.backend_coord(&(time, 0.0)).0, row),
                    HPos::Center,
                    &colour,
                )?;
            }
        }
        let (left, bottom) = chart.backend_coord(&(0.0, 0.0));
        let test = survival
            .log_rank
            .as_ref()
            .map(|test| format!("Log-rank p = {}", significant(test.p_value, 2)));
        test.map_or(Ok(()), |test| {
            write(area, &test, (left + 12, bottom - 18), HPos::Left, &BLACK)
        })
    })
}

/// A line of a forest plot. A heading has no estimate.
struct Row<'a> {
    label: String,
    estimate: Option<&'a Coefficient>,
    is_pool: bool,
}

fn is_shown(coefficient: &Coefficient, terms: usize) -> bool {
    coefficient.term != "(Intercept)" || terms == 1
}

pub fn coefficients(table: &ModelTable) -> Option<String> {
    let shown = table
        .coefficients
        .iter()
        .filter(|row| is_shown(row, table.coefficients.len()));
    forest(
        table,
        &Vec::from_iter(shown.map(|row| Row {
            label: row.term.clone(),
            estimate: Some(row),
            is_pool: false,
        })),
    )
}

pub fn by_site(fits: &BySite) -> Option<String> {
    let mut rows = Vec::new();
    for (index, pooled) in fits
        .pooled
        .iter()
        .enumerate()
        .filter(|(_, pooled)| is_shown(&pooled.coefficient, fits.pooled.len()))
    {
        rows.push(Row {
            label: pooled.coefficient.term.clone(),
            estimate: None,
            is_pool: false,
        });
        for fit in &fits.sites {
            rows.push(Row {
                label: fit.site.clone(),
                estimate: Some(&fit.table.coefficients[index]).filter(|_| fit.table.converged),
                is_pool: false,
            });
        }
        let label = format!(
            "pooled, I² = {}%",
            significant((100.0 * pooled.i_squared).round(), 3)
        );
        rows.push(Row {
            label,
            estimate: Some(&pooled.coefficient),
            is_pool: true,
        });
    }
    forest(&fits.sites[0].table, &rows)
}

/// Ratios lie on a scale of logarithms.
fn forest(table: &ModelTable, rows: &[Row]) -> Option<String> {
    let place = |value: f64| {
        if table.exponentiated {
            value.ln()
        } else {
            value
        }
    };
    let places = |row: &Row| {
        row.estimate
            .map(|of| [of.lower, of.estimate, of.upper].map(place))
            .filter(|places| places.iter().all(|place| place.is_finite()))
    };
    let ends = || rows.iter().filter_map(places).flatten();
    let (least, greatest) = (ends().fold(0.0, f64::min), ends().fold(0.0, f64::max));
    let margin = if greatest > least {
        0.05 * (greatest - least)
    } else {
        1.0
    };
    let span = least - margin..greatest + margin;
    let has_headings = rows.iter().any(|row| row.is_pool);
    svg(90 + LINE * rows.len() as u32, |area| {
        let mut chart = ChartBuilder::on(area);
        let axis = span
            .clone()
            .with_key_points(ticks(&span, table.exponentiated));
        let mut chart = chart
            .margin(16)
            .margin_left(250)
            .margin_right(180)
            .x_label_area_size(48)
            .build_cartesian_2d(Ticks(axis), rows.len() as f64..0.0)?;
        let spell = |&place: &f64| {
            significant(
                if table.exponentiated {
                    place.exp()
                } else {
                    place
                },
                3,
            )
        };
        let title = format!(
            "{}, with {}% interval",
            table.measure(),
            significant(100.0 * table.level, 4)
        );
        chart
            .configure_mesh()
            .disable_y_mesh()
            .disable_y_axis()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(font(16))
            .x_desc(title)
            .x_label_formatter(&spell)
            .draw()?;
        chart.draw_series(LineSeries::new(
            [(0.0, 0.0), (0.0, rows.len() as f64)],
            BLACK,
        ))?;
        for (index, row) in rows.iter().enumerate() {
            let y = index as f64 + 0.5;
            let (line, colour) = (
                chart.backend_coord(&(0.0, y)).1,
                COLOURS[usize::from(row.is_pool)],
            );
            let is_heading = index == 0 || rows[index - 1].is_pool;
            write(
                area,
                &row.label,
                (if has_headings && !is_heading { 32 } else { 16 }, line),
                HPos::Left,
                &BLACK,
            )?;
            let Some((of, [lower, middle, upper])) = row.estimate.zip(places(row)) else {
                continue;
            };
            if row.is_pool {
                chart.draw_series([Polygon::new(
                    [(lower, y), (middle, y - 0.3), (upper, y), (middle, y + 0.3)],
                    colour,
                )])?;
            } else {
                chart.draw_series(LineSeries::new(
                    [(lower, y), (upper, y)],
                    colour.stroke_width(2),
                ))?;
                chart.draw_series([Circle::new((middle, y), 4, colour.filled())])?;
            }
            let [estimate, lower, upper] =
                [of.estimate, of.lower, of.upper].map(|figure| significant(figure, 3));
            write(
                area,
                &format!("{estimate} ({lower} to {upper})"),
                (WIDTH as i32 - 12, line),
                HPos::Right,
                &BLACK,
            )?;
        }
        Ok(())
    })
}

/// A few round values within `span`, or the logarithms of round ratios.
fn ticks(span: &std::ops::Range<f64>, are_ratios: bool) -> Vec<f64> {
    const MOST: usize = 6;
    let linear = |span: std::ops::Range<f64>| {
        plotters::coord::types::RangedCoordf64::from(span).key_points(MOST)
    };
    if !are_ratios {
        return linear(span.clone());
    }
    if span.end - span.start < 1.5 {
        return linear(span.start.exp()..span.end.exp())
            .into_iter()
            .map(f64::ln)
            .collect();
    }
    let all = (-300..300).flat_map(|power| {
        [1.0, 2.0, 5.0].map(|digit: f64| digit.ln() + f64::from(power) * std::f64::consts::LN_10)
    });
    let inside = Vec::from_iter(all.filter(|tick| span.contains(tick)));
    inside
        .iter()
        .copied()
        .step_by(inside.len().div_ceil(MOST).max(1))
        .collect()
}

/// An axis with given ticks. The library's own has no way to print them.
struct Ticks(plotters::coord::combinators::WithKeyPoints<plotters::coord::types::RangedCoordf64>);

impl Ranged for Ticks {
    type FormatOption = plotters::coord::ranged1d::NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.0.map(value, limit)
    }

    fn key_points<Hint: plotters::coord::ranged1d::KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.0.key_points(hint)
    }

    fn range(&self) -> std::ops::Range<f64> {
        self.0.range()
    }
}

impl plotters::coord::ranged1d::ValueFormatter<f64> for Ticks {
    fn format(value: &f64) -> String {
        significant(*value, 6)
    }
}
