//! Expands the files in `shaders/`. WGSL has no preprocessor, and its loops are not reliably
//! unrolled.
//!
//! | Line | Meaning |
//! |---|---|
//! | `#import name` | The snippet `common/name.wgsl` |
//! | `#insert NAME` | Code that the host has generated |
//! | `#if NAME`, `#else`, `#end` | Kept where the constant is not 0 |
//! | `#for i COUNT`, `#end` | Repeated, with `$i` counting from 0. `COUNT` is a constant or a number |
//!
//! A name that the host has not given is a mistake in fedmat, and panics.

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../shaders/", $folder, $name, ".wgsl")))),*]
    };
}

const KERNELS: &[(&str, &str)] = files!("":
    "arg_extreme", "bin_counts", "custom", "non_modal", "gemm", "gram_unpack", "group_deviations", "key_changes",
    "map_reduce", "peak", "rolling", "scan", "scan_repair", "sparse", "transpose"
);
const SNIPPETS: &[(&str, &str)] = files!("common/":
    "arithmetic", "division", "exponential", "gram", "lane_groups", "prelude", "scan_step", "step_rows", "triangle", "trigonometry"
);
const IN_EVERY_KERNEL: [&str; 4] = [
    "#import prelude",
    "#import arithmetic",
    "#import exponential",
    "#import trigonometry",
];

/// What the directives refer to.
pub struct Template<'a> {
    pub constants: &'a [(&'static str, usize)],
    pub insertions: &'a [(&'static str, String)],
}

fn find<'a, T>(table: &'a [(&str, T)], name: &str) -> &'a T {
    let entry = table.iter().find(|entry| entry.0 == name);
    &entry
        .unwrap_or_else(|| panic!("a shader uses `{name}`, which the host does not give"))
        .1
}

/// The lines up to the `#else` or `#end` that closes a block, and the lines from there on.
fn split_block<'a>(lines: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    let mut depth = 0;
    let closes = |line: &&str| {
        depth += i32::from(line.starts_with("#if") || line.starts_with("#for"))
            - i32::from(*line == "#end");
        depth < 0 || (depth == 0 && *line == "#else")
    };
    lines.split_at(
        lines
            .iter()
            .position(closes)
            .expect("every block is closed"),
    )
}

impl Template<'_> {
    /// The text of `shaders/{file}.wgsl`, after the snippets that every kernel has.
    pub fn kernel(&self, file: &str) -> String {
        self.expand(&IN_EVERY_KERNEL) + &self.expand_file(KERNELS, file)
    }

    pub fn constant(&self, name: &str) -> usize {
        name.parse().unwrap_or_else(|_| *find(self.constants, name))
    }

    fn expand_file(&self, files: &[(&str, &str)], name: &str) -> String {
        self.expand(&find(files, name).lines().collect::<Vec<_>>())
    }

    fn expand<'a>(&self, mut rest: &'a [&'a str]) -> String {
        let mut text = String::new();
        while let [line, after @ ..] = rest {
            rest = after;
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["#import", name] => text += &self.expand_file(SNIPPETS, name),
                ["#insert", name] => text += find(self.insertions, name).as_str(),
                ["#if", name] => {
                    let (yes, closing) = split_block(after);
                    let (no, closing) = if closing[0] == "#else" {
                        split_block(&closing[1..])
                    } else {
                        (&[][..], closing)
                    };
                    text += &self.expand(if self.constant(name) == 0 { no } else { yes });
                    rest = &closing[1..];
                }
                ["#for", counter, count] => {
                    let (body, closing) = split_block(after);
                    let (body, counter) = (self.expand(body), format!("${counter}"));
                    text.extend(
                        (0..self.constant(count))
                            .map(|index| body.replace(&counter, &index.to_string())),
                    );
                    rest = &closing[1..];
                }
                _ => text.extend([line, "\n"]),
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: Template = Template {
        constants: &[("TWO", 2), ("OFF", 0)],
        insertions: &[],
    };

    #[test]
    fn blocks_nest() {
        let lines = [
            "#for i TWO",
            "#if OFF",
            "no",
            "#else",
            "#for j 2",
            "$i$j",
            "#end",
            "#end",
            "#end",
        ];
        assert_eq!(TEMPLATE.expand(&lines), "00\n01\n10\n11\n");
    }

    #[test]
    #[should_panic(expected = "`OF`")]
    fn a_mistyped_constant_is_not_taken_for_zero() {
        TEMPLATE.expand(&["#if OF", "#end"]);
    }
}
