//! Common subexpression elimination: an expensive expression that a run of statements repeats is
//! computed once.
//!
//! The session merges equal work only while it is pending, and a `print` in between ends that. So
//! the first of the equal expressions keeps its value in a hidden variable. Cheap ones are left
//! alone, since it costs less to compute them again than to store them.

use std::mem;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ast::{Block, Call, Expr, ExprKind, Function, Slot, Statement, Target};
use crate::dml::builtins::{self, Nature};
use crate::ops::{Binary, Unary};

/// Rewrites `function`, in whose file the names `defined` hide the language's own.
pub fn share(function: &mut Function, defined: &FxHashSet<String>) {
    let mut walk = |repeated| {
        let mut body = mem::take(&mut function.body);
        let mut walker = Walker {
            function,
            defined,
            repeated,
            known: Known::default(),
        };
        walker.block(&mut body);
        let found = walker.known.repeated;
        function.body = body;
        found
    };
    // The walks number expressions alike, so the second knows at the first sight of one that it
    // comes again.
    let repeated = walk(FxHashSet::default());
    if !repeated.is_empty() {
        walk(repeated);
    }
}

/// Equal for expressions that must have the same value.
type Number = usize;

#[derive(PartialEq, Eq, Hash)]
enum Head {
    Literal(String),
    Unary(Unary),
    Chain(Vec<Binary>),
    Product,
    Index(usize),
    Call(String, Vec<Option<Arc<str>>>),
}

#[derive(Default)]
struct Known {
    count: usize,
    variables: FxHashMap<Slot, Number>,
    expressions: FxHashMap<(Head, Vec<Number>), Number>,
    repeated: FxHashSet<Number>,
    kept: FxHashMap<Number, Slot>,
}

impl Known {
    fn fresh(&mut self) -> Number {
        self.count += 1;
        self.count
    }

    fn forget(&mut self) {
        self.expressions = FxHashMap::default();
    }
}

struct Walker<'a> {
    function: &'a mut Function,
    defined: &'a FxHashSet<String>,
    /// The expensive expressions that an earlier walk met twice.
    repeated: FxHashSet<Number>,
    known: Known,
}

impl Walker<'_> {
    /// Nothing is shared across a branch, a loop or a barrier.
    fn block(&mut self, block: &mut Block) {
        self.known.forget();
        for statement in &mut block.statements {
            match statement {
                Statement::Assign(target, value) => {
                    self.expr(value);
                    self.assigned(target);
                }
                Statement::Call(targets, call) => {
                    self.call(call);
                    targets.iter().for_each(|target| self.assigned(target));
                }
                Statement::If(branches, otherwise) => {
                    branches
                        .iter_mut()
                        .map(|(_, block)| block)
                        .chain([otherwise])
                        .for_each(|block| self.block(block));
                }
                Statement::Loop(repeated) => self.block(&mut repeated.body),
                Statement::Barrier(_) => self.known.forget(),
            }
        }
        self.known.forget();
    }

    fn assigned(&mut self, target: &Target) {
        self.known.variables.remove(&target.slot);
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Vec<Number> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn call(&mut self, call: &mut Call) -> (Head, Vec<Number>, Nature) {
        let operands = self.all(&mut call.arguments);
        let site = &self.function.calls[call.site];
        let native = builtins::named(&site.name).filter(|_| !self.defined.contains(&site.name));
        let nature = match site.name.as_str() {
            "min" | "max" if operands.len() == 1 && native.is_some() => Nature::Expensive,
            _ => native.map_or(Nature::Opaque, |native| native.nature),
        };
        // What lies between two readings of the clock is meant to be timed.
        if site.name == "time" {
            self.known.forget();
        }
        (
            Head::Call(site.name.clone(), site.argument_names.clone()),
            operands,
            nature,
        )
    }

    fn expr(&mut self, expr: &mut Expr) -> Number {
        let (head, operands, nature) = match &mut expr.kind {
            ExprKind::Variable { slot, .. } => {
                let fresh = self.known.fresh();
                return *self.known.variables.entry(*slot).or_insert(fresh);
            }
            ExprKind::Exists(_) | ExprKind::Argument(..) | ExprKind::Keep(..) => {
                return self.known.fresh();
            }
            ExprKind::Literal(value) => (
                Head::Literal(format!("{value:?}")),
                Vec::new(),
                Nature::Cheap,
            ),
            ExprKind::Unary(operator, operand) => (
                Head::Unary(*operator),
                self.all([&mut **operand]),
                Nature::Cheap,
            ),
            ExprKind::Chain(first, rest) => {
                let head = Head::Chain(rest.iter().map(|(operator, _)| *operator).collect());
                let rest = rest.iter_mut().map(|(_, operand)| operand);
                (
                    head,
                    self.all([&mut **first].into_iter().chain(rest)),
                    Nature::Cheap,
                )
            }
            ExprKind::Product(factors) => (Head::Product, self.all(factors), Nature::Expensive),
            ExprKind::Index(indexed, index) => {
                let operands = self.all([&mut **indexed].into_iter().chain(&mut index.bounds));
                (Head::Index(index.row_bounds), operands, Nature::Cheap)
            }
            ExprKind::Call(call) => self.call(call),
        };
        let fresh = self.known.fresh();
        if nature == Nature::Opaque {
            return fresh;
        }
        let number = *self
            .known
            .expressions
            .entry((head, operands))
            .or_insert(fresh);
        if nature == Nature::Expensive && number != fresh {
            self.known.repeated.insert(number);
            if let Some(&slot) = self.known.kept.get(&number) {
                expr.kind = ExprKind::Variable { slot, last: false };
            }
        } else if self.repeated.contains(&number) {
            let slot = self.function.add_variable("");
            self.known.kept.insert(number, slot);
            let kind = mem::replace(&mut expr.kind, ExprKind::Exists(slot));
            let target = Target {
                slot,
                index: None,
                span: expr.span,
                live: true,
            };
            expr.kind = ExprKind::Keep(Box::new((
                target,
                Expr {
                    kind,
                    span: expr.span,
                },
            )));
        }
        number
    }
}
