//! Marks where each variable's value is last needed.
//!
//! A handle that outlives its use would keep memory at the sites, be computed with the next round
//! trip, and stop left indexing from working in place. The walk goes backwards, against the order
//! of evaluation.

use super::ast::{Block, Expr, ExprKind, Function, Header, Loop, Slot, Statement, Target};

/// Marks `function`, whose caller reads the `kept` variables when it ends.
pub fn mark(function: &mut Function, kept: &[Slot]) {
    let slots = function.variables.len();
    let mut live = Live(vec![0; slots.div_ceil(64)]);
    for &slot in kept {
        live.insert(slot);
    }
    live.block(&mut function.body, Pass::Exact);
    let is_input = |slot: &Slot| function.name.is_empty() || *slot < function.parameters.len();
    function.body.drops = (0..slots)
        .filter(is_input)
        .filter(|&slot| !live.contains(slot))
        .collect();
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Finds what is read before it is written. Its marks are overwritten by an exact pass.
    Survey,
    Exact,
}

/// The variables whose values may still be read, as bits.
#[derive(Clone)]
struct Live(Vec<u64>);

impl Live {
    fn contains(&self, slot: Slot) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    fn insert(&mut self, slot: Slot) {
        self.0[slot / 64] |= 1 << (slot % 64);
    }

    fn remove(&mut self, slot: Slot) {
        self.0[slot / 64] &= !(1 << (slot % 64));
    }

    fn add(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(ours, theirs)| *ours |= theirs);
    }

    fn without(&self, other: &Self) -> Vec<Slot> {
        let words = self
            .0
            .iter()
            .zip(&other.0)
            .enumerate()
            .filter(|(_, (ours, theirs))| *ours & !*theirs != 0);
        let slots = words.flat_map(|(word, _)| word * 64..(word + 1) * 64);
        slots
            .filter(|&slot| self.contains(slot) && !other.contains(slot))
            .collect()
    }

    fn block(&mut self, block: &mut Block, pass: Pass) {
        for statement in block.statements.iter_mut().rev() {
            match statement {
                Statement::Assign(target, value) => {
                    self.target(target);
                    self.expr(value);
                }
                Statement::Call(targets, call) => {
                    targets
                        .iter_mut()
                        .rev()
                        .for_each(|target| self.target(target));
                    self.all(call.arguments.iter_mut());
                }
                Statement::If(branches, otherwise) => self.conditional(branches, otherwise, pass),
                Statement::Loop(repeated) => self.repeated(repeated, pass),
                Statement::Barrier(_) => {}
            }
        }
    }

    fn conditional(&mut self, branches: &mut [(Expr, Block)], otherwise: &mut Block, pass: Pass) {
        let after = self.clone();
        self.block(otherwise, pass);
        let mut entries = vec![(otherwise, self.clone())];
        for (condition, block) in branches.iter_mut().rev() {
            let mut entry = after.clone();
            entry.block(block, pass);
            self.add(&entry);
            self.expr(condition);
            entries.push((block, entry));
        }
        for (block, entry) in entries {
            block.drops = self.without(&entry);
        }
    }

    /// Two walks reach the fixed point. Inside a survey one does, so nested loops do not double the
    /// work.
    fn repeated(
        &mut self,
        Loop {
            header,
            body,
            drops,
        }: &mut Loop,
        pass: Pass,
    ) {
        let after = self.clone();
        let mut walk = |head: &mut Self, pass| {
            let mut entry = head.clone();
            entry.block(body, pass);
            *head = after.clone();
            match &mut *header {
                Header::While(condition) => {
                    head.add(&entry);
                    head.expr(condition);
                }
                Header::For(counter, _) => {
                    entry.target(counter);
                    head.add(&entry);
                }
            }
            body.drops = head.without(&entry);
        };
        walk(self, Pass::Survey);
        if pass == Pass::Exact {
            walk(self, pass);
        }
        *drops = self.without(&after);
        if let Header::For(counter, bounds) = header {
            body.drops
                .retain(|&slot| !(counter.live && slot == counter.slot));
            self.all(bounds.iter_mut());
        }
    }

    fn target(&mut self, target: &mut Target) {
        target.live = self.contains(target.slot);
        match &mut target.index {
            Some(index) => {
                self.insert(target.slot);
                self.all(index.bounds.iter_mut());
            }
            None => self.remove(target.slot),
        }
    }

    fn all<'a>(&mut self, in_order: impl DoubleEndedIterator<Item = &'a mut Expr>) {
        in_order.rev().for_each(|expr| self.expr(expr));
    }

    fn expr(&mut self, expr: &mut Expr) {
        match &mut expr.kind {
            ExprKind::Literal(_) | ExprKind::Argument(_, None) => {}
            ExprKind::Variable { slot, last } => {
                *last = !self.contains(*slot);
                self.insert(*slot);
            }
            ExprKind::Exists(slot) => self.insert(*slot),
            ExprKind::Argument(_, Some(operand)) | ExprKind::Unary(_, operand) => {
                self.expr(operand)
            }
            ExprKind::Chain(first, rest) => {
                self.all(rest.iter_mut().map(|(_, operand)| operand));
                self.expr(first);
            }
            ExprKind::Product(factors) => self.all(factors.iter_mut()),
            ExprKind::Index(indexed, index) => {
                self.all(index.bounds.iter_mut());
                self.expr(indexed);
            }
            ExprKind::Call(call) => self.all(call.arguments.iter_mut()),
            ExprKind::Keep(kept) => {
                self.target(&mut kept.0);
                self.expr(&mut kept.1);
            }
        }
    }
}
