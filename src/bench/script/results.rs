//! What a run of a script gave, in a form that can be compared with another run's.

use std::collections::BTreeMap;

use crate::dml::{self, Run, Value};
use crate::{Matrix, Over, Unary};

/// The words of a result, and its numbers apart.
#[derive(Default)]
struct Content {
    words: String,
    numbers: Vec<f64>,
}

impl Content {
    fn add_text(&mut self, text: &str) {
        for token in
            text.split(|letter: char| letter.is_whitespace() || ",;:=()[]".contains(letter))
        {
            match token.trim_end_matches(['.', '%']).parse() {
                Ok(number) => self.numbers.push(number),
                Err(_) => self.words.push_str(token),
            }
        }
    }

    /// `None` if the sites will not release enough of it.
    fn add(&mut self, value: &Value) -> Option<()> {
        match value {
            Value::Matrix(matrix) => self.numbers.extend(cells(matrix).ok()?),
            Value::List(list) => list.values().try_for_each(|item| self.add(item))?,
            // No kernel of a frame depends on the device.
            Value::Frame(_) => return None,
            Value::Str(text) => self.add_text(text),
            scalar => self.numbers.push(scalar.double().ok()?),
        }
        Some(())
    }

    fn gap(&self, other: &Self) -> Gap {
        if self.words != other.words || self.numbers.len() != other.numbers.len() {
            return Gap::UNLIKE;
        }
        let sizes = self.numbers.iter().map(|number| number.abs());
        let gap = Gap {
            size: sizes.filter(|size| size.is_finite()).fold(0.0, f64::max),
            ..Gap::default()
        };
        let widest = |gap: Gap, (&a, &b): (&f64, &f64)| match (a - b).abs().min(f64::INFINITY) {
            _ if a == b || (a.is_nan() && b.is_nan()) => gap,
            difference if difference > gap.difference => Gap {
                difference,
                numbers: Some([a, b]),
                ..gap
            },
            _ => gap,
        };
        self.numbers.iter().zip(&other.numbers).fold(gap, widest)
    }
}

/// Where two results are furthest apart.
#[derive(Clone, Copy, Default)]
struct Gap {
    difference: f64,
    /// The largest magnitude in the first result.
    size: f64,
    numbers: Option<[f64; 2]>,
}

impl Gap {
    const UNLIKE: Self = Self {
        difference: f64::INFINITY,
        size: 0.0,
        numbers: None,
    };

    fn describe(self, name: &str) -> String {
        match self.numbers {
            Some([a, b]) => format!("{name} ({a:?} against {b:?})"),
            None => name.to_owned(),
        }
    }
}

/// A federated matrix stays where it is, and is stood for by its columns' sums of magnitudes.
fn cells(matrix: &Matrix) -> crate::Result<Vec<f64>> {
    let shown = match matrix.is_federated() {
        true => matrix
            .unary(Unary::IsNan)?
            .if_else(0.0, matrix.unary(Unary::Abs)?)?
            .sum(Over::Rows)?,
        false => matrix.clone(),
    };
    Ok(shown.to_dense()?.to_vec())
}

/// Each printed line and each variable, by what to call it.
pub(super) struct Results(BTreeMap<String, Content>);

/// How the adapter's results stand to the CPU's.
#[derive(Debug, Default, serde::Serialize)]
pub(super) struct Agreement {
    pub compared: usize,
    /// Among those that agree, as a share of a result's largest number.
    pub largest_difference: f64,
    /// The results that are further apart than the tolerance.
    pub differing: Vec<String>,
    /// Those that differ, but by less than the tolerance times 1. What is left of a sum that should
    /// be 0 does that, and so does a small result that is wrong.
    pub near_zero: Vec<String>,
    /// Those that also differ between two runs on the CPU, as times and unseeded draws do.
    pub varying: Vec<String>,
}

impl Results {
    pub fn of(run: Run) -> Result<Self, dml::Error> {
        let (mut printed, mut results) = (Vec::new(), BTreeMap::new());
        for (name, value) in run.print_to(&mut printed).run_keeping_all()? {
            let mut content = Content::default();
            results.extend(content.add(&value).map(|()| (format!("`{name}`"), content)));
        }
        for (number, line) in (1..).zip(String::from_utf8_lossy(&printed).lines()) {
            results
                .entry(format!("printed line {number}"))
                .or_default()
                .add_text(line);
        }
        Ok(Self(results))
    }

    fn gap(&self, other: &Self, name: &str) -> Gap {
        let both = self.0.get(name).zip(other.0.get(name));
        both.map_or(Gap::UNLIKE, |(a, b)| a.gap(b))
    }

    /// `again` is a second run on the same device as this one.
    pub fn against(&self, again: &Self, other: &Self, tolerance: f64) -> Agreement {
        let mut agreement = Agreement::default();
        let only_there = other.0.keys().filter(|name| !self.0.contains_key(*name));
        for name in self.0.keys().chain(only_there) {
            if self.0.contains_key(name) && self.gap(again, name).difference > 0.0 {
                agreement.varying.push(name.clone());
                continue;
            }
            let gap = self.gap(other, name);
            agreement.compared += 1;
            if gap.difference <= tolerance * gap.size {
                agreement.largest_difference =
                    agreement.largest_difference.max(gap.difference / gap.size);
            } else if gap.difference <= tolerance {
                agreement.near_zero.push(gap.describe(name));
            } else {
                agreement.differing.push(gap.describe(name));
            }
        }
        agreement
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(lines: &[&str]) -> Results {
        let result = |(index, line): (usize, &&str)| {
            let mut content = Content::default();
            content.add_text(line);
            (index.to_string(), content)
        };
        Results(lines.iter().enumerate().map(result).collect())
    }

    #[test]
    fn numbers_are_compared_by_value_and_words_exactly() {
        let cpu = printed(&["sum: 100.0", "NaN", "1.0", "took 3 ms", "yes", "2.0"]);
        let again = printed(&["sum: 100.0", "NaN", "1.0", "took 4 ms", "yes", "2.0"]);
        let gpu = printed(&[
            "sum: 100.00001",
            "NaN",
            "NaN",
            "took 9 ms",
            "no",
            "2.1",
            "more",
        ]);
        let agreement = cpu.against(&again, &gpu, 1e-6);
        assert_eq!(
            agreement.differing,
            ["2 (1.0 against NaN)", "4", "5 (2.0 against 2.1)", "6"]
        );
        assert_eq!(agreement.varying, ["3"]);
    }

    #[test]
    fn a_small_result_that_differs_is_not_said_to_agree() {
        let cpu = printed(&["0.0099", "0.001", "0"]);
        let agreement = cpu.against(&cpu, &printed(&["0", "0.00101", "0"]), 0.03);
        assert_eq!(agreement.near_zero, ["0 (0.0099 against 0.0)"]);
        assert!(agreement.differing.is_empty());
    }
}
