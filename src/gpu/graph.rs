//! Values over one stretch of rows that are not computed yet, and which of them are computed
//! together.
//!
//! Every kernel that fuses maps takes its operands from here. A value is stored only when a kernel
//! cannot compute it in passing, and from then on it is a leaf.
//!
//! A row fold is computed once: a kernel that computes one which may be read again also stores it.
//! Another kernel might add in another order, and then `D <= rowMins(D)` could hold nowhere.

use super::map_reduce::{MAX_ROW_WIDTH, MapReduce};
use super::memory::Tile;
use super::{Gpu, Result};
use crate::matrix::Shape;
use crate::ops::{Binary, Op, Over, Reduction};

/// Keeps a shader quick to compile. At this cost a cell, arithmetic bounds a kernel and more fusion
/// gains nothing.
const MAX_SHADER_COST: usize = 256;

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
    /// A row fold: a reduction across each row.
    Across(Reduction, Id),
    /// A row fold: the first operand times the second, a stored matrix of a few columns.
    Times([Id; 2]),
    /// Each row's outer product of a narrow and a wide operand, which only a sum down the rows
    /// reads.
    Outer {
        narrow_and_wide: [Id; 2],
        narrow_is_left: bool,
    },
    /// The same for operands of one width whose product is symmetric.
    Gram([Id; 2]),
}

/// What to do with a value.
#[derive(Clone, Debug)]
pub enum Want {
    Keep,
    Into(Tile),
    /// Over all cells or down the rows. The result is one row.
    Fold(Reduction, Over),
}

struct Entry {
    node: Node,
    width: usize,
    /// Whether it may differ from row to row.
    varies: bool,
    /// Whether its columns come from a [`Node::Times`].
    is_narrow: bool,
}

pub struct Graph<'a> {
    pub gpu: &'a Gpu,
    pub rows: usize,
    /// Each after its operands.
    entries: Vec<Entry>,
}

impl<'a> Graph<'a> {
    pub fn new(gpu: &'a Gpu, rows: usize) -> Self {
        Self {
            gpu,
            rows,
            entries: Vec::new(),
        }
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.entries[id].node
    }

    pub fn width(&self, id: Id) -> usize {
        self.entries[id].width
    }

    pub fn varies(&self, id: Id) -> bool {
        self.entries[id].varies
    }

    pub fn is_narrow(&self, id: Id) -> bool {
        self.entries[id].is_narrow
    }

    pub fn is_row_fold(&self, id: Id) -> bool {
        matches!(self.node(id), Node::Across(..) | Node::Times(_))
    }

    fn push(&mut self, node: Node, width: usize) -> Id {
        self.entries.push(Entry {
            node,
            width,
            varies: false,
            is_narrow: false,
        });
        self.classify(self.entries.len() - 1);
        self.entries.len() - 1
    }

    fn classify(&mut self, id: Id) {
        let any = |holds: fn(&Self, Id) -> bool| {
            self.operands(id)
                .iter()
                .any(|&operand| holds(self, operand))
        };
        (self.entries[id].varies, self.entries[id].is_narrow) = match self.node(id) {
            Node::Cells(tile) => (tile.shape.rows > 1, false),
            Node::Number(_) | Node::Map(..) | Node::Term(_) => {
                (any(Self::varies), any(Self::is_narrow))
            }
            node => (true, matches!(node, Node::Times(_))),
        };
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
        let repeated = if let Op::Repeat(shape) = op {
            shape.cols
        } else {
            1
        };
        let width = operands
            .iter()
            .map(|&id| self.width(id))
            .fold(repeated, usize::max);
        self.combine(Node::Map(op, operands.to_vec()), operands, width)
    }

    pub fn term(&mut self, factors @ [a, b]: [Id; 2]) -> Result<Id> {
        self.combine(
            Node::Term(factors),
            &factors,
            self.width(a).max(self.width(b)),
        )
    }

    pub fn across(&mut self, reduction: Reduction, mut id: Id) -> Result<Id> {
        // A row that no workgroup can hold is first folded into a value for each strip.
        while self.width(id) > MAX_ROW_WIDTH {
            let strips = self.push(Node::Across(reduction, id), 1);
            let by_strip = self.store(strips)?;
            id = self.cells(by_strip);
        }
        Ok(if self.width(id) == 1 {
            id
        } else {
            self.push(Node::Across(reduction, id), 1)
        })
    }

    /// Adds `node`, first storing operands until two such values and a result fit in one shader.
    pub fn combine(&mut self, node: Node, operands: &[Id], width: usize) -> Result<Id> {
        let fits = |graph: &Self| {
            let nodes = graph.below(operands);
            graph.bindings(&nodes) * 2 < graph.gpu.limits.bindings
                && graph.cost(&nodes) < MAX_SHADER_COST
        };
        if !fits(self) {
            let mut largest_first = operands.to_vec();
            largest_first.sort_by_cached_key(|&id| std::cmp::Reverse(self.below(&[id]).len()));
            for id in largest_first {
                if !self.operands(id).is_empty() && !fits(self) {
                    self.store(id)?;
                }
            }
        }
        Ok(self.push(node, width))
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        match self.node(id) {
            Node::Cells(_) | Node::Number(_) => &[],
            Node::Map(_, operands) => operands,
            Node::Term(pair)
            | Node::Times(pair)
            | Node::Gram(pair)
            | Node::Outer {
                narrow_and_wide: pair,
                ..
            } => pair,
            Node::Across(_, operand) => std::slice::from_ref(operand),
        }
    }

    /// `roots` and all that they are computed from, each after its operands.
    pub fn below(&self, roots: &[Id]) -> Vec<Id> {
        let mut is_needed = vec![false; self.entries.len()];
        roots.iter().for_each(|&root| is_needed[root] = true);
        for id in (0..self.entries.len()).rev() {
            if is_needed[id] {
                self.operands(id)
                    .iter()
                    .for_each(|&operand| is_needed[operand] = true);
            }
        }
        (0..self.entries.len())
            .filter(|&id| is_needed[id])
            .collect()
    }

    /// The row folds among `roots` and under them, the innermost first.
    pub fn row_folds(&self, roots: &[Id]) -> Vec<Id> {
        self.below(roots)
            .into_iter()
            .filter(|&id| self.is_row_fold(id))
            .collect()
    }

    /// The most bindings that `nodes` can need. A row fold counts, since it may have to be stored.
    fn bindings(&self, nodes: &[Id]) -> usize {
        nodes
            .iter()
            .filter(|&&id| matches!(self.node(id), Node::Cells(_)) || self.is_row_fold(id))
            .count()
    }

    /// Roughly the arithmetic for one cell of each of `nodes`.
    pub fn cost(&self, nodes: &[Id]) -> usize {
        let cost = |&id: &Id| match self.node(id) {
            Node::Map(op, _) => op.cost(&[], Shape::SCALAR),
            _ => 1,
        };
        nodes.iter().map(cost).sum()
    }

    pub fn store(&mut self, id: Id) -> Result<Tile> {
        Ok(self.evaluate(&[(id, Want::Keep)])?.remove(0))
    }

    /// Computes all of `wants`, with one kernel for as many of them as can share it.
    pub fn evaluate(&mut self, wants: &[(Id, Want)]) -> Result<Vec<Tile>> {
        self.compute(wants.to_vec(), false)
    }

    /// The same, where no row fold is read afterwards unless `wants` keeps it.
    pub fn conclude(&mut self, wants: &[(Id, Want)]) -> Result<Vec<Tile>> {
        self.compute(wants.to_vec(), true)
    }

    fn compute(&mut self, mut wants: Vec<(Id, Want)>, is_last: bool) -> Result<Vec<Tile>> {
        let (asked, mut results) = (wants.len(), Vec::new());
        loop {
            let mut ready = self.ready(&mut wants, &mut results);
            // Those that others wait for were added last, and go first.
            let Some((first, mut kernel)) = ready.pop() else {
                break;
            };
            let mut members = vec![first];
            for (index, alone) in ready {
                let roots: Vec<Id> = members
                    .iter()
                    .chain([&index])
                    .map(|&member| wants[member].0)
                    .collect();
                let nodes = self.below(&roots);
                if alone.width() == kernel.width()
                    && self.bindings(&nodes) + roots.len() <= self.gpu.limits.bindings
                    && self.cost(&nodes) <= MAX_SHADER_COST
                    && let Ok(joined) = kernel.clone().with(&wants[index])
                {
                    kernel = joined;
                    members.push(index);
                }
            }

            let open = (0..wants.len())
                .filter(|index| results[*index].is_none() && !members.contains(index));
            let read_later = self.row_folds(&open.map(|index| wants[index].0).collect::<Vec<_>>());
            for id in self.row_folds(
                &members
                    .iter()
                    .map(|&index| wants[index].0)
                    .collect::<Vec<_>>(),
            ) {
                let is_kept = members
                    .iter()
                    .any(|&index| matches!(wants[index], (kept, Want::Keep) if kept == id));
                if !is_kept && (!is_last || read_later.contains(&id)) {
                    members.push(wants.len());
                    wants.push((id, Want::Keep));
                    kernel = kernel
                        .with(&(id, Want::Keep))
                        .expect("the kernel computes this value already");
                }
            }

            results.resize(wants.len(), None);
            for (index, tile) in members.into_iter().zip(kernel.run()?) {
                if let (id, Want::Keep) = wants[index] {
                    self.entries[id].node = Node::Cells(tile.clone());
                }
                results[index] = Some(tile);
            }
            (0..self.entries.len()).for_each(|id| self.classify(id));
        }
        Ok(results.into_iter().take(asked).flatten().collect())
    }

    /// Each open want that a kernel can compute now, with that kernel. What the others wait for
    /// joins `wants`.
    fn ready(
        &self,
        wants: &mut Vec<(Id, Want)>,
        results: &mut Vec<Option<Tile>>,
    ) -> Vec<(usize, MapReduce<'_>)> {
        let (mut ready, mut index) = (Vec::new(), 0);
        while let Some(want) = wants.get(index) {
            results.resize(wants.len(), None);
            match (&results[index], &want.1, self.node(want.0)) {
                (Some(_), ..) => {}
                (_, Want::Keep, Node::Cells(tile)) if tile.shape.rows == self.rows => {
                    results[index] = Some(tile.clone())
                }
                _ => match MapReduce::new(self, want) {
                    Ok(kernel) => ready.push((index, kernel)),
                    Err(needed)
                        if wants
                            .iter()
                            .any(|want| matches!(*want, (id, Want::Keep) if id == needed)) => {}
                    Err(needed) => wants.push((needed, Want::Keep)),
                },
            }
            index += 1;
        }
        ready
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
        Ok(graph
            .evaluate(&[(cells, Want::Fold(reduction, over))])?
            .remove(0))
    }
}
