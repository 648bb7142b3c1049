//! A shader described by its structure, which is what pipelines are looked up by. Its text is
//! written only to compile it.

use std::fmt;

use super::expression::Operands;
use super::map_reduce::Body;
use super::template::Template;

/// The name of an argument in WGSL, such as `result` or `leaf3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(&'static str, Option<usize>);

impl From<&'static str> for Name {
    fn from(word: &'static str) -> Self {
        Self(word, None)
    }
}

impl From<(&'static str, usize)> for Name {
    fn from((word, number): (&'static str, usize)) -> Self {
        Self(word, Some(number))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// The kinds of argument. The methods of [`Kernel`](super::kernel::Kernel) say what each supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Index,
    Number,
    Size,
    Matrix { writes: bool, has_unit_stride: bool },
    Indexes,
    Counters,
}

impl Argument {
    /// Whether its storage binding is written, if it has one.
    pub fn writes(self) -> Option<bool> {
        match self {
            Self::Index | Self::Number | Self::Size => None,
            Self::Matrix { writes, .. } => Some(writes),
            Self::Indexes => Some(false),
            Self::Counters => Some(true),
        }
    }

    /// Its fields in the struct of parameters, in the order in which their values are supplied.
    fn fields(self, name: Name) -> String {
        match self {
            Self::Index => format!("{name}: u32, "),
            Self::Number => format!("{name}: real, "),
            Self::Size => format!("{name}_rows: u32, {name}_cols: u32, "),
            Self::Matrix {
                has_unit_stride: true,
                ..
            } => format!("{name}_offset: u32, {name}_down: u32, "),
            Self::Matrix { .. } => {
                format!("{name}_offset: u32, {name}_down: u32, {name}_across: u32, ")
            }
            Self::Indexes | Self::Counters => String::new(),
        }
    }

    /// Its variable and accessors, after the attributes and address space.
    fn declaration(self, name: Name) -> String {
        let Self::Matrix {
            writes,
            has_unit_stride,
        } = self
        else {
            return format!(
                "{name}: array<{}>;\n",
                if self == Self::Counters {
                    "atomic<u32>"
                } else {
                    "u32"
                }
            );
        };
        // A step of 1 that the compiler knows of turns a thread's addresses into one base and
        // constant offsets.
        let col = if has_unit_stride {
            "col".to_owned()
        } else {
            format!("col * p.{name}_across")
        };
        let cell = format!("{name}_cells[p.{name}_offset + row * p.{name}_down + {col}]");
        let mut code = format!("{name}_cells: array<real>;\n");
        code += &format!("fn {name}(row: u32, col: u32) -> real {{ return {cell}; }}\n");
        if writes {
            code +=
                &format!("fn set_{name}(row: u32, col: u32, value: real) {{ {cell} = value; }}\n");
        }
        code
    }
}

/// What the host generates for a shader's `#insert` lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Code {
    #[default]
    None,
    /// A host's own source.
    Custom(String),
    Operands(Operands),
    MapReduce(Body),
}

/// Everything that decides a shader's source and its pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    pub file: &'static str,
    pub constants: Vec<(&'static str, usize)>,
    pub arguments: Vec<(Name, Argument)>,
    pub code: Code,
    /// The size of the parameters where they travel as immediates. Otherwise they are the last
    /// binding.
    pub immediate_bytes: Option<usize>,
    pub trusted: bool,
}

impl Shader {
    pub fn source(&self) -> String {
        let insertions = match &self.code {
            Code::None => Vec::new(),
            Code::Custom(wgsl) => vec![("CELL", wgsl.clone())],
            Code::Operands(operands) => vec![("OPERANDS", operands.wgsl())],
            Code::MapReduce(body) => body.wgsl(),
        };
        let template = Template {
            constants: &self.constants,
            insertions: &insertions,
        };
        let mut source = String::from(if template.constant("F64") == 0 {
            ""
        } else {
            "enable wgpu_f64;\n"
        });
        source.extend(
            self.constants
                .iter()
                .map(|(name, value)| format!("const {name} = {value}u;\n")),
        );
        source + &self.declarations() + &template.kernel(self.file)
    }

    fn declarations(&self) -> String {
        let (mut code, mut binding) = (String::new(), 0);
        for &(name, argument) in &self.arguments {
            let Some(writes) = argument.writes() else {
                continue;
            };
            let access = if writes { "read_write" } else { "read" };
            code += &format!(
                "@group(0) @binding({binding}) var<storage, {access}> {}",
                argument.declaration(name)
            );
            binding += 1;
        }
        let fields: String = self
            .arguments
            .iter()
            .map(|&(name, argument)| argument.fields(name))
            .collect();
        let variable = match self.immediate_bytes {
            Some(_) => "var<immediate>".to_owned(),
            None => format!("@group(0) @binding({binding}) var<uniform>"),
        };
        code + &format!("struct Parameters {{ {fields}}}\n{variable} p: Parameters;\n")
    }
}
