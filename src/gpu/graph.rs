//! Values over one stretch of rows that are not computed yet, and the code that computes a cell of them.
//!
//! Every kernel that fuses maps takes its operands from here. A value is stored only when a kernel cannot compute it
//! in passing, and from then on it is a leaf.

use super::kernel::Kernel;
use super::memory::Tile;
use super::sweep::{self, WIDEST_ROW};
use super::{Gpu, Result};
use crate::matrix::Shape;
use crate::ops::{Binary, Op, Over, Reduction};

/// Keeps a shader quick to compile. At this cost a cell, arithmetic bounds a sweep and more fusion gains nothing.
const DEAREST_SHADER: usize = 256;

/// A value's position in its graph.
pub type Id = usize;

#[derive(Clone, Debug)]
pub enum Node {
    Cells(Tile),
    /// A parameter of the shader, so that another number needs no other shader.
    Number(f64),
    /// An element-wise operation.
    Map(Op, Vec<Id>),
    /// A product that only a sum reads, so the driver may fuse the two.
    Term([Id; 2]),
    /// A fold across each row.
    Across(Reduction, Id),
}

/// What to do with a value.
#[derive(Clone, Debug)]
pub enum Want {
    Keep,
    Into(Tile),
    /// Over all cells or down the rows.
    Fold(Reduction, Over),
}

pub struct Graph<'a> {
    pub gpu: &'a Gpu,
    pub rows: usize,
    /// Each with its number of columns.
    nodes: Vec<(Node, usize)>,
}

impl<'a> Graph<'a> {
    pub fn new(gpu: &'a Gpu, rows: usize) -> Self {
        Self { gpu, rows, nodes: Vec::new() }
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id].0
    }

    pub fn width(&self, id: Id) -> usize {
        self.nodes[id].1
    }

    fn push(&mut self, node: Node, width: usize) -> Id {
        self.nodes.push((node, width));
        self.nodes.len() - 1
    }

    /// A stored value. A single row is repeated.
    pub fn cells(&mut self, tile: Tile) -> Id {
        let width = tile.shape.cols;
        self.push(Node::Cells(tile), width)
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.push(Node::Number(value), 1)
    }

    pub fn map(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        let width = if let Op::Repeat(shape) = op { shape.cols } else { 1 };
        self.combine(Node::Map(op, operands.to_vec()), operands, width)
    }

    pub fn term(&mut self, factors: [Id; 2]) -> Result<Id> {
        self.combine(Node::Term(factors), &factors, 1)
    }

    pub fn across(&mut self, reduction: Reduction, id: Id) -> Id {
        if self.width(id) == 1 { id } else { self.push(Node::Across(reduction, id), 1) }
    }

    /// Adds `node`, first storing operands until two such values and a result fit in one shader.
    fn combine(&mut self, node: Node, operands: &[Id], least_width: usize) -> Result<Id> {
        let mut largest_first = operands.to_vec();
        largest_first.sort_by_cached_key(|&id| std::cmp::Reverse(self.below(&[id]).len()));
        for id in largest_first {
            let nodes = self.below(operands);
            if self.bindings(&nodes) * 2 < self.gpu.limits.bindings && self.cost(&nodes) < DEAREST_SHADER {
                break;
            }
            if !self.operands(id).is_empty() {
                self.store(id)?;
            }
        }
        Ok(self.push(node, operands.iter().map(|&id| self.width(id)).fold(least_width, usize::max)))
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        match self.node(id) {
            Node::Cells(_) | Node::Number(_) => &[],
            Node::Map(_, operands) => operands,
            Node::Term(factors) => factors,
            Node::Across(_, operand) => std::slice::from_ref(operand),
        }
    }

    /// `roots` and all that they are computed from, each after its operands.
    pub fn below(&self, roots: &[Id]) -> Vec<Id> {
        fn visit(graph: &Graph, id: Id, order: &mut Vec<Id>) {
            if !order.contains(&id) {
                graph.operands(id).iter().for_each(|&operand| visit(graph, operand, order));
                order.push(id);
            }
        }
        let mut order = Vec::new();
        roots.iter().for_each(|&root| visit(self, root, &mut order));
        order
    }

    /// The most bindings that `nodes` can need. A fold across rows counts, since it may have to be stored.
    fn bindings(&self, nodes: &[Id]) -> usize {
        nodes.iter().filter(|&&id| matches!(self.node(id), Node::Cells(_) | Node::Across(..))).count()
    }

    /// Each fold across rows under `roots` with the width that it folds, the outermost first.
    pub fn row_folds(&self, roots: &[Id]) -> Vec<(Id, usize)> {
        let folded = |id| if let &Node::Across(_, row) = self.node(id) { Some((id, self.width(row))) } else { None };
        self.below(roots).into_iter().rev().filter_map(folded).collect()
    }

    /// The width of the sweep that computes `id`.
    fn span(&self, id: Id) -> usize {
        let folded = || self.row_folds(&[id]).into_iter().map(|fold| fold.1).find(|&width| width <= WIDEST_ROW);
        if self.width(id) > 1 { self.width(id) } else { folded().unwrap_or(1) }
    }

    pub fn store(&mut self, id: Id) -> Result<Tile> {
        Ok(self.evaluate(&[(id, Want::Keep)])?.remove(0))
    }

    /// Computes all of `wants`, with one sweep for as many of them as can share it.
    pub fn evaluate(&mut self, wants: &[(Id, Want)]) -> Result<Vec<Tile>> {
        let mut results: Vec<Option<Tile>> = vec![None; wants.len()];
        loop {
            let mut group: Vec<usize> = Vec::new();
            let mut roots = Vec::new();
            for (index, (id, want)) in wants.iter().enumerate() {
                if results[index].is_some() {
                    continue;
                }
                if let (Want::Keep, Node::Cells(tile)) = (want, self.node(*id))
                    && tile.shape.rows == self.rows
                {
                    results[index] = Some(tile.clone());
                    continue;
                }
                roots.push(*id);
                let nodes = self.below(&roots);
                let fits = self.bindings(&nodes) + roots.len() <= self.gpu.limits.bindings;
                let joins = self.span(*id) == self.span(roots[0]) && fits && self.cost(&nodes) <= DEAREST_SHADER;
                if group.is_empty() || joins {
                    group.push(index);
                } else {
                    roots.pop();
                }
            }
            let Some(&first) = roots.first() else { return Ok(results.into_iter().flatten().collect()) };
            let width = self.span(first);
            self.store_other_folds(&roots, width)?;
            let members: Vec<_> = group.iter().map(|&index| wants[index].clone()).collect();
            for (index, tile) in group.into_iter().zip(sweep::run(self, width, &members)?) {
                if let (id, Want::Keep) = wants[index] {
                    self.nodes[id].0 = Node::Cells(tile.clone());
                }
                results[index] = Some(tile);
            }
        }
    }

    /// Computes the folds across rows under `roots` that a sweep of `width` columns cannot do in passing.
    fn store_other_folds(&mut self, roots: &[Id], width: usize) -> Result<()> {
        while let Some((id, folded)) =
            self.row_folds(roots).into_iter().find(|fold| fold.1 != width || width > WIDEST_ROW)
        {
            match self.node(id) {
                &Node::Across(reduction, row) if folded > WIDEST_ROW => {
                    self.store_other_folds(&[row], folded)?;
                    let by_strip = sweep::run(self, folded, &[(id, Want::Keep)])?.remove(0);
                    self.nodes[id].0 = Node::Across(reduction, self.cells(by_strip));
                }
                _ => drop(self.store(id)?),
            }
        }
        Ok(())
    }

    /// Binds the leaves among `nodes`, under the names that [`Self::formula`] uses.
    pub fn bind(&self, nodes: &[Id], kernel: &mut Kernel) {
        for (place, &id) in nodes.iter().enumerate() {
            match self.node(id) {
                Node::Cells(tile) => kernel.read(&format!("leaf{place}"), tile),
                &Node::Number(value) => kernel.number(&format!("leaf{place}"), value),
                _ => continue,
            };
        }
    }

    /// The WGSL for one cell of the node at `place` among the bound ones, given its operands' cells.
    /// The operands of a fold are the cells of its row that this thread holds.
    pub fn formula(&self, id: Id, place: usize, row: &str, col: &str, operands: &[String]) -> String {
        let call = |function: String| format!("keep(op_{}({}))", function.to_lowercase(), operands.join(", "));
        match self.node(id) {
            Node::Cells(_) => format!("leaf{place}({row}, {col})"),
            Node::Number(_) => format!("p.leaf{place}"),
            Node::Map(Op::Unary(member), _) => call(format!("{member:?}")),
            Node::Map(Op::Binary(member), _) => call(format!("{member:?}")),
            Node::Map(Op::IfElse, _) => call("ifelse".to_owned()),
            Node::Map(..) => operands[0].clone(),
            Node::Term(_) => operands.join(" * "),
            &Node::Across(reduction, _) => {
                let how = reduction as u32;
                let merged = operands.iter().cloned().reduce(|a, b| format!("merge({how}u, {a}, {b})"));
                format!("keep(fold_lanes({how}u, {}, thread))", merged.unwrap_or_default())
            }
        }
    }

    /// Gives `kernel` a function for each value: its name, then its parameters `row` and `col` in either order.
    /// No fold across rows may be left under them.
    pub fn provide(&self, functions: &[(&str, [&str; 2], Id)], kernel: &mut Kernel) {
        let bound = self.below(&functions.iter().map(|function| function.2).collect::<Vec<_>>());
        let place = |id: Id| bound.iter().position(|&other| other == id).expect("every operand is bound");
        let mut code = String::new();
        for &(name, [first, second], root) in functions {
            code += &format!("fn {name}({first}: u32, {second}: u32) -> real {{\n");
            for id in self.below(&[root]) {
                let operands: Vec<_> = self.operands(id).iter().map(|&id| format!("v{}", place(id))).collect();
                code += &format!("let v{} = {};\n", place(id), self.formula(id, place(id), "row", "col", &operands));
            }
            code += &format!("return v{};\n}}\n", place(root));
        }
        self.bind(&bound, kernel);
        kernel.insert("OPERANDS", code);
    }

    /// Roughly the arithmetic for one cell of each of `nodes`.
    pub fn cost(&self, nodes: &[Id]) -> usize {
        let cost = |&id: &Id| match self.node(id) {
            Node::Map(op, _) => op.cost(&[], Shape::SCALAR),
            _ => 1,
        };
        nodes.iter().map(cost).sum()
    }
}

impl Gpu {
    /// `a` and `b`, of one shape, combined cell by cell.
    pub(super) fn merged(&self, merge: Binary, a: Option<Tile>, b: Tile) -> Result<Tile> {
        let Some(a) = a else { return Ok(b) };
        let mut graph = Graph::new(self, a.shape.rows);
        let operands = [graph.cells(a), graph.cells(b)];
        let both = graph.map(Op::Binary(merge), &operands)?;
        graph.store(both)
    }

    /// `tile` folded over all its cells or down its rows.
    pub(super) fn folded(&self, reduction: Reduction, over: Over, tile: Tile) -> Result<Tile> {
        if over.shape(tile.shape) == tile.shape {
            return Ok(tile);
        }
        let mut graph = Graph::new(self, tile.shape.rows);
        let cells = graph.cells(tile);
        Ok(graph.evaluate(&[(cells, Want::Fold(reduction, over))])?.remove(0))
    }
}
