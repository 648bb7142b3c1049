//! Time against size as SVG, with logarithmic axes.

use std::ops::RangeInclusive;

use super::figures::number;
use crate::matrix::Shape;

const WIDTH: f64 = 290.0;
const HEIGHT: f64 = 200.0;
/// The edges of the area inside the axes' labels.
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 34.0;

/// Seconds at growing shapes. The class is the page's own word, and is not escaped.
pub(super) struct Line {
    pub class: &'static str,
    pub label: String,
    pub points: Vec<(Shape, f64)>,
}

/// Whole powers of ten, laid between two positions.
struct Scale {
    powers: RangeInclusive<i32>,
    ends: [f64; 2],
}

impl Scale {
    fn covering(values: impl Iterator<Item = f64> + Clone, ends: [f64; 2]) -> Self {
        let powers = values.filter(|&value| value > 0.0).map(f64::log10);
        let least = powers.clone().reduce(f64::min).unwrap_or(0.0).floor();
        Self {
            powers: least as i32..=powers.fold(least + 1.0, f64::max).ceil() as i32,
            ends,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let (first, last) = (
            f64::from(*self.powers.start()),
            f64::from(*self.powers.end()),
        );
        self.ends[0]
            + (self.ends[1] - self.ends[0]) * (value.log10().max(first) - first) / (last - first)
    }

    /// The position of each power, and its name. `units` are a thousand apart, and the first is 10
    /// to the `base`.
    fn ticks(&self, base: i32, units: [&str; 4]) -> impl Iterator<Item = (f64, String)> {
        self.powers.clone().map(move |power| {
            let unit = ((power - base) / 3).clamp(0, 3);
            let name = format!(
                "{}{}",
                10_f64.powi(power - base - 3 * unit),
                units[unit as usize]
            );
            (self.place(10_f64.powi(power)), name)
        })
    }
}

pub(super) fn render(lines: &[Line]) -> String {
    let points = lines.iter().flat_map(|line| &line.points);
    let across = Scale::covering(
        points.clone().map(|(shape, _)| shape.cells() as f64),
        [LEFT, RIGHT],
    );
    let up = Scale::covering(points.map(|&(_, seconds)| seconds), [BOTTOM, TOP]);
    let text = |x: f64, y: f64, anchor, words: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
    };

    let mut svg = format!(
        r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Time against size">"#
    );
    for (x, name) in across.ticks(0, ["", "k", "M", "G"]) {
        svg += &format!(r#"<line x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{BOTTOM}"/>"#);
        svg += &text(x, BOTTOM + 14.0, "middle", &name);
    }
    for (y, name) in up.ticks(-9, [" ns", " µs", " ms", " s"]) {
        svg += &format!(r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#);
        svg += &text(LEFT - 5.0, y + 4.0, "end", &name);
    }
    svg += &text((LEFT + RIGHT) / 2.0, HEIGHT - 4.0, "middle", "cells of X");

    for Line {
        class,
        label,
        points,
    } in lines
    {
        let label = html_escape::encode_text(label);
        let (mut path, mut dots) = (String::new(), String::new());
        for &(shape, seconds) in points {
            let (x, y, time) = (
                across.place(shape.cells() as f64),
                up.place(seconds),
                number(seconds * 1e3),
            );
            path += &format!("{x:.1},{y:.1} ");
            dots += &format!(
                r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"><title>{label}: {time} ms at {shape}</title></circle>"#
            );
        }
        svg += &format!(r#"<g class="{class}"><polyline points="{path}"/>{dots}</g>"#);
    }
    svg + "</svg>"
}
