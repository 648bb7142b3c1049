//! Lowers part of a graph to what decides a shader: its formulas, with neither sizes nor data.

use super::graph::{Graph, Id, Node};
use super::kernel::Kernel;
use super::memory::Tile;
use super::shader::Code;
use crate::ops::{Binary, Op, Reduction, Unary};

/// How a lane group holds a value. `map_reduce.wgsl` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Wide,
    Narrow,
    Column,
    Broadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Unary(Unary),
    Binary(Binary),
    IfElse,
    /// A product that is not rounded before the sum that reads it.
    Term,
    Copy,
}

impl Function {
    pub fn wgsl(self, operands: &[String]) -> String {
        let name = match self {
            Self::Unary(member) => format!("{member:?}"),
            Self::Binary(member) => format!("{member:?}"),
            Self::IfElse => "ifelse".to_owned(),
            Self::Term => return operands.join(" * "),
            Self::Copy => return operands[0].clone(),
        };
        format!("keep(op_{}({}))", name.to_lowercase(), operands.join(", "))
    }
}

/// A value's position among the lowered ones.
pub type Place = usize;
/// The number in the name of a `leaf` argument.
pub type Leaf = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    Load(Leaf),
    Number(Leaf),
    Map(Function, Vec<Place>),
    Across(Reduction, Place),
    Times(Place, Leaf),
    /// A [`Form::Column`], handed to every lane.
    Broadcast(Place),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub formula: Formula,
    pub form: Form,
    /// Whether it may differ from row to row.
    pub varies: bool,
}

/// Values that have been lowered for one kernel, each after its operands.
#[derive(Clone)]
pub struct Lowering<'a> {
    pub graph: &'a Graph<'a>,
    /// The columns of every [`Form::Wide`] value.
    pub width: usize,
    /// The columns of every [`Form::Narrow`] value, once there is one.
    pub narrow_width: Option<usize>,
    pub values: Vec<Value>,
    /// The node behind each value.
    pub sources: Vec<Id>,
    leaves: Vec<Id>,
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a Graph<'a>, width: usize) -> Self {
        Self {
            graph,
            width,
            narrow_width: None,
            values: Vec::new(),
            sources: Vec::new(),
            leaves: Vec::new(),
        }
    }

    /// Lowers `id` to the form that suits it. Fails with a row fold that this kernel cannot
    /// compute.
    pub fn root(&mut self, id: Id) -> Result<Place, Id> {
        let form = if self.graph.is_narrow(id) {
            Form::Narrow
        } else {
            Form::Wide
        };
        self.lower(
            id,
            if self.graph.width(id) == 1 {
                Form::Column
            } else {
                form
            },
        )
    }

    /// Whether narrow values can have as many columns as `id`.
    pub fn admits_narrow(&mut self, id: Id) -> bool {
        *self.narrow_width.get_or_insert(self.graph.width(id)) == self.graph.width(id)
    }

    pub fn lower(&mut self, id: Id, form: Form) -> Result<Place, Id> {
        let graph = self.graph;
        let is_this = |(&source, value): (&Id, &Value)| source == id && value.form == form;
        if let Some(place) = self.sources.iter().zip(&self.values).position(is_this) {
            return Ok(place);
        }
        let formula = match *graph.node(id) {
            Node::Cells(_) => Formula::Load(self.leaf(id)),
            Node::Number(_) => Formula::Number(self.leaf(id)),
            // Each row's value is computed by one lane, rather than again by all.
            _ if form == Form::Broadcast && graph.varies(id) => {
                Formula::Broadcast(self.lower(id, Form::Column)?)
            }
            Node::Map(Op::Unary(member), _) => self.map(Function::Unary(member), id, form)?,
            Node::Map(Op::Binary(member), _) => self.map(Function::Binary(member), id, form)?,
            Node::Map(Op::IfElse, _) => self.map(Function::IfElse, id, form)?,
            Node::Map(..) => self.map(Function::Copy, id, form)?,
            Node::Term(_) => self.map(Function::Term, id, form)?,
            Node::Across(reduction, row) => {
                let is_wide = !graph.is_narrow(row) && graph.width(row) == self.width;
                let may_be_narrow = graph.is_narrow(row) || self.narrow_width.is_some();
                if !(is_wide || (may_be_narrow && self.admits_narrow(row))) {
                    return Err(id);
                }
                Formula::Across(
                    reduction,
                    self.lower(row, if is_wide { Form::Wide } else { Form::Narrow })?,
                )
            }
            Node::Times([left, right])
                if form == Form::Narrow && graph.width(left) == self.width =>
            {
                if !self.admits_narrow(id) {
                    return Err(id);
                }
                Formula::Times(self.lower(left, Form::Wide)?, self.leaf(right))
            }
            Node::Times(_) | Node::Outer { .. } | Node::Gram(_) => return Err(id),
        };
        self.values.push(Value {
            formula,
            form,
            varies: graph.varies(id),
        });
        self.sources.push(id);
        Ok(self.values.len() - 1)
    }

    fn map(&mut self, function: Function, id: Id, form: Form) -> Result<Formula, Id> {
        let graph = self.graph;
        let single = if matches!(form, Form::Wide | Form::Broadcast) {
            Form::Broadcast
        } else {
            Form::Column
        };
        let lower = |&operand: &Id| {
            self.lower(
                operand,
                if graph.width(operand) > 1 {
                    form
                } else {
                    single
                },
            )
        };
        Ok(Formula::Map(
            function,
            graph
                .operands(id)
                .iter()
                .map(lower)
                .collect::<Result<_, _>>()?,
        ))
    }

    fn leaf(&mut self, id: Id) -> Leaf {
        self.leaves
            .iter()
            .position(|&leaf| leaf == id)
            .unwrap_or_else(|| {
                self.leaves.push(id);
                self.leaves.len() - 1
            })
    }

    /// The tiles that the values are loaded from.
    pub fn tiles(&self) -> impl Iterator<Item = &'a Tile> {
        let graph = self.graph;
        self.leaves.iter().filter_map(|&id| {
            if let Node::Cells(tile) = graph.node(id) {
                Some(tile)
            } else {
                None
            }
        })
    }

    /// Supplies the leaves to `kernel`, each tile as `view` shows it.
    pub fn bind(&self, kernel: &mut Kernel, view: impl Fn(&Tile) -> Tile) {
        for (leaf, &id) in self.leaves.iter().enumerate() {
            match self.graph.node(id) {
                Node::Cells(tile) => kernel.read(("leaf", leaf), &view(tile)),
                &Node::Number(value) => kernel.number(("leaf", leaf), value),
                _ => continue,
            };
        }
    }
}

/// A function that computes one cell of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Accessor {
    pub name: &'static str,
    /// Whether its parameters are the column and then the row.
    pub is_transposed: bool,
}

/// Values that a kernel computes cell by cell as it loads them.
///
/// `NAME(row, col)` gives a cell. Or `fetch_NAME(row, col)` only starts a load, and
/// `finish_NAME(row, col, fetched)` does the rest, so that a kernel can work on other cells while
/// the load is under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operands {
    values: Vec<Value>,
    accessors: Vec<(Accessor, Place)>,
}

impl Accessor {
    /// For a kernel that reads `id` row by row.
    pub fn of(name: &'static str, id: Id) -> (Self, Id) {
        (
            Self {
                name,
                is_transposed: false,
            },
            id,
        )
    }
}

impl Graph<'_> {
    /// Gives `kernel` these values as its [`Operands`]. No row fold may be left under them.
    pub fn provide(&self, operands: &[(Accessor, Id)], kernel: &mut Kernel) {
        let mut lowering = Lowering::new(self, 0);
        let lower = |&(accessor, id): &(Accessor, Id)| {
            (accessor, lowering.root(id).expect("row folds are stored"))
        };
        let accessors = operands.iter().map(lower).collect();
        lowering.bind(kernel, Tile::clone);
        kernel.code(Code::Operands(Operands {
            values: lowering.values,
            accessors,
        }));
    }
}

impl Operands {
    pub fn wgsl(&self) -> String {
        self.accessors
            .iter()
            .map(|&(accessor, root)| self.functions(accessor, root))
            .collect()
    }

    fn functions(
        &self,
        Accessor {
            name,
            is_transposed,
        }: Accessor,
        root: Place,
    ) -> String {
        let formula = |place: Place| match self.values[place].formula {
            Formula::Load(leaf) => format!("leaf{leaf}(row, col)"),
            Formula::Number(leaf) => format!("p.leaf{leaf}"),
            Formula::Map(function, ref operands) => function.wgsl(
                &operands
                    .iter()
                    .map(|operand| format!("v{operand}"))
                    .collect::<Vec<_>>(),
            ),
            Formula::Broadcast(operand)
            | Formula::Across(_, operand)
            | Formula::Times(operand, _) => {
                format!("v{operand}")
            }
        };
        let mut needed = vec![root];
        for place in (0..=root).rev() {
            match self.values[place].formula {
                Formula::Map(_, ref operands) if needed.contains(&place) => needed.extend(operands),
                Formula::Broadcast(operand) if needed.contains(&place) => needed.push(operand),
                _ => {}
            }
        }
        needed.sort_unstable();
        needed.dedup();
        // The largest leaf comes from far away, and the others from the cache.
        let loads = needed
            .iter()
            .copied()
            .filter(|&place| matches!(self.values[place].formula, Formula::Load(_)));
        let fetched = loads.max_by_key(|&place| {
            (
                self.values[place].varies,
                self.values[place].form == Form::Wide,
            )
        });

        let parameters = if is_transposed {
            "col: u32, row: u32"
        } else {
            "row: u32, col: u32"
        };
        let load = fetched.map_or_else(|| "ZERO".to_owned(), formula);
        let mut code = format!("fn fetch_{name}({parameters}) -> real {{ return {load}; }}\n");
        code += &format!("fn finish_{name}({parameters}, fetched: real) -> real {{\n");
        for place in needed {
            let value = if fetched == Some(place) {
                "fetched".to_owned()
            } else {
                formula(place)
            };
            code += &format!("let v{place} = {value};\n");
        }
        code += &format!("return v{root};\n}}\n");
        let arguments = parameters.replace(": u32", "");
        code + &format!(
            "fn {name}({parameters}) -> real {{ return finish_{name}({arguments}, fetch_{name}({arguments})); }}\n"
        )
    }
}
