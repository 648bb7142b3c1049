//! Expands the files in `shaders/`. WGSL has no preprocessor, and its loops are not reliably unrolled.
//!
//! | Line | Meaning |
//! |---|---|
//! | `#import name` | The snippet `common/name.wgsl` |
//! | `#insert NAME` | Code that the host has generated |
//! | `#if NAME`, `#else`, `#end` | Kept where the constant is not 0. A constant that is not given is 0 |
//! | `#for i COUNT`, `#end` | Repeated, with `$i` counting from 0. `COUNT` is a constant or a number |

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../shaders/", $folder, $name, ".wgsl")))),*]
    };
}

const KERNELS: &[(&str, &str)] =
    files!("": "crossprod", "custom", "dissent", "gemm", "peak", "scan", "sparse", "sweep", "transpose");
const SNIPPETS: &[(&str, &str)] =
    files!("common/": "arithmetic", "exponential", "prelude", "product", "team", "trigonometry");
const IN_EVERY_KERNEL: [&str; 4] =
    ["#import prelude", "#import arithmetic", "#import exponential", "#import trigonometry"];

/// A kernel's file, and everything else that decides its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub file: &'static str,
    pub constants: Vec<(&'static str, usize)>,
    pub insertions: Vec<(&'static str, String)>,
    pub declarations: String,
}

fn find<'a, T>(table: &'a [(&str, T)], name: &str) -> Option<&'a T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
}

fn lines(files: &[(&str, &'static str)], name: &str) -> Vec<&'static str> {
    find(files, name).expect("every shader file is listed").lines().collect()
}

/// The lines up to the `#else` or `#end` that closes a block, and the lines from there on.
fn split_block<'a>(lines: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    let mut depth = 0;
    let closes = |line: &&str| {
        depth += i32::from(line.starts_with("#if") || line.starts_with("#for")) - i32::from(*line == "#end");
        depth < 0 || (depth == 0 && *line == "#else")
    };
    lines.split_at(lines.iter().position(closes).expect("every block is closed"))
}

impl Template {
    pub fn source(&self) -> String {
        let mut source = String::from(if self.constant("F64") == 0 { "" } else { "enable wgpu_f64;\n" });
        source.extend(self.constants.iter().map(|(name, value)| format!("const {name} = {value}u;\n")));
        source + &self.declarations + &self.expand(&IN_EVERY_KERNEL) + &self.expand(&lines(KERNELS, self.file))
    }

    fn constant(&self, name: &str) -> usize {
        find(&self.constants, name).copied().or_else(|| name.parse().ok()).unwrap_or(0)
    }

    fn expand<'a>(&self, mut rest: &'a [&'a str]) -> String {
        let mut text = String::new();
        while let [line, after @ ..] = rest {
            rest = after;
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["#import", name] => text += &self.expand(&lines(SNIPPETS, name)),
                ["#insert", name] => text.extend(find(&self.insertions, name).map(String::as_str)),
                ["#if", name] => {
                    let (yes, closing) = split_block(after);
                    let (no, closing) =
                        if closing[0] == "#else" { split_block(&closing[1..]) } else { (&[][..], closing) };
                    text += &self.expand(if self.constant(name) == 0 { no } else { yes });
                    rest = &closing[1..];
                }
                ["#for", counter, count] => {
                    let (body, closing) = split_block(after);
                    let (body, counter) = (self.expand(body), format!("${counter}"));
                    text.extend((0..self.constant(count)).map(|index| body.replace(&counter, &index.to_string())));
                    rest = &closing[1..];
                }
                _ => text.extend([line, "\n"]),
            }
        }
        text
    }
}
