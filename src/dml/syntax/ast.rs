//! The tree of a parsed file. Runs of operators and of `else if` are flat, so its depth is the
//! nesting of the text.

use std::sync::Arc;

use crate::dml::source::Span;
use crate::dml::value::Value;
use crate::ops::{Binary, Unary};

/// A variable's position among those of its function.
pub type Slot = usize;

pub struct File {
    pub imports: Vec<Import>,
    pub functions: Vec<Function>,
    /// The statements outside any function.
    pub main: Function,
}

/// `source("path") as namespace`.
pub struct Import {
    pub path: String,
    pub namespace: String,
    pub span: Span,
}

#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    pub span: Span,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Parameter>,
    pub body: Block,
    /// By slot.
    pub variables: Vec<Variable>,
    /// Every call in the function, so that it is linked without a walk of the tree.
    pub calls: Vec<CallSite>,
    /// The `$` arguments that it reads outside `ifdef`.
    pub arguments: Vec<(Arc<str>, Span)>,
}

impl Function {
    /// The slot of a variable, which is added if the function never mentions it.
    pub fn slot_for(&mut self, name: &str) -> Slot {
        self.variables
            .iter()
            .position(|variable| variable.name == name)
            .unwrap_or_else(|| self.add_variable(name))
    }

    pub fn add_variable(&mut self, name: &str) -> Slot {
        self.variables.push(Variable {
            name: name.to_owned(),
            first_read: None,
            assigned: false,
        });
        self.variables.len() - 1
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub first_read: Option<Span>,
    pub assigned: bool,
}

/// A function's parameter or result.
#[derive(Clone)]
pub struct Parameter {
    pub slot: Slot,
    pub declared: Type,
    pub default: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Int,
    Double,
    Str,
    Matrix,
    Frame,
    List,
    Any,
}

#[derive(Clone)]
pub struct CallSite {
    /// With its namespace, if it has one.
    pub name: String,
    pub span: Span,
    pub argument_names: Vec<Option<Arc<str>>>,
    /// How many results the caller takes.
    pub results: usize,
}

#[derive(Clone, Default)]
pub struct Block {
    /// Variables that are not read again once control enters the block.
    pub drops: Vec<Slot>,
    pub statements: Vec<Statement>,
}

#[derive(Clone)]
pub enum Statement {
    Assign(Target, Expr),
    /// `[a, b] = f()`, or a call for its effect where there are no targets.
    Call(Vec<Target>, Call),
    If(Vec<(Expr, Block)>, Block),
    Loop(Box<Loop>),
    /// `while (FALSE) {}`.
    Barrier(Span),
}

#[derive(Clone)]
pub struct Loop {
    pub header: Header,
    pub body: Block,
    /// Variables that are not read again once the loop ends.
    pub drops: Vec<Slot>,
}

#[derive(Clone)]
pub enum Header {
    While(Expr),
    /// The counter, and its first value, its last and perhaps its step.
    For(Target, Vec<Expr>),
}

/// The left side of an assignment.
#[derive(Clone)]
pub struct Target {
    pub slot: Slot,
    pub index: Option<Index>,
    pub span: Span,
    /// Whether the value is read later. If not, it is dropped at once.
    pub live: bool,
}

/// What lies between square brackets. Each axis has no bound, a position, or a first and a last
/// one.
#[derive(Clone)]
pub struct Index {
    /// Those of the rows, then those of the columns.
    pub bounds: Vec<Expr>,
    pub row_bounds: usize,
}

#[derive(Clone)]
pub struct Call {
    /// Its position in [`Function::calls`].
    pub site: usize,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone)]
pub enum ExprKind {
    Literal(Value),
    Variable {
        slot: Slot,
        /// Whether this is its last use, which takes the value out of the slot.
        last: bool,
    },
    Exists(Slot),
    /// `$name`, with the default that `ifdef` gives it.
    Argument(Arc<str>, Option<Box<Expr>>),
    Unary(Unary, Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Binary, Expr)>),
    /// `A %*% B %*% ...`, which the session orders by cost.
    Product(Vec<Expr>),
    Index(Box<Expr>, Index),
    Call(Call),
    /// An expression whose value also goes to a hidden variable, which stands in for its
    /// repetitions.
    Keep(Box<(Target, Expr)>),
}
