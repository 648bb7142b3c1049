//! A plan as a Graphviz graph.

use super::{Outcome, Plan, Step, Way};

impl Plan {
    /// The plan in Graphviz's language: a box for each step, and an arrow for each value that it
    /// reads.
    ///
    /// Federated results are blue, collections orange and refusals red. What the run decides is
    /// dashed.
    pub fn to_dot(&self) -> String {
        let mut dot = "digraph plan {\n  node [shape=box, fontname=monospace];\n".to_owned();
        for (number, step) in (1..).zip(&self.steps) {
            let facts = step
                .lines()
                .into_iter()
                .map(|(heading, fact)| format!("{heading} {fact}"));
            let lines = [format!("{number}. {}", step.code), step.place()]
                .into_iter()
                .chain(facts);
            let label: String = lines.map(|line| escaped(line.trim_end()) + "\\l").collect();
            let style = if step.ways.iter().any(|way| way.is_estimate) {
                "filled,dashed"
            } else {
                "filled"
            };
            dot += &format!(
                "  {number} [label=\"{label}\", style=\"{style}\", fillcolor={}];\n",
                colour(step)
            );
            dot.extend(
                step.inputs
                    .iter()
                    .map(|input| format!("  {} -> {number};\n", input + 1)),
            );
        }
        dot + "}\n"
    }
}

fn colour(step: &Step) -> &'static str {
    let any = |test: fn(&Way) -> bool| step.ways.iter().any(test);
    if any(|way| !way.refusals.is_empty()) {
        "salmon"
    } else if any(|way| !way.collects.is_empty()) {
        "orange"
    } else if any(|way| way.outcome.as_ref().is_some_and(Outcome::is_federated)) {
        "lightblue"
    } else {
        "white"
    }
}

/// Graphviz reads backslashes and HTML entities inside quotes.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace(char::is_control, " ")
}
