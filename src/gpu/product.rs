//! The GEMM family: products of values in a graph, and products whose operands span panels.

use super::data::{Collector, Data, stretches};
use super::graph::{Graph, Id, Node, Want};
use super::memory::Tile;
use super::queue::LONGEST_SUBMIT;
use super::tiling::{Plan, SMALL_SIDE};
use super::{Gpu, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Over, Reduction};

/// A product loads each cell several times, so a value that costs more than this a cell is stored first.
const DEAREST_LOAD: usize = 6;

/// An operand of a product.
#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    id: Id,
    /// The length of the axis that is not summed over.
    pub len: usize,
    /// Whether the sum runs along the operand's rows, where neighbouring cells lie.
    pub along_rows: bool,
}

impl Side {
    /// An operand that is summed down its rows.
    pub fn down(graph: &Graph, id: Id) -> Self {
        Self { id, len: graph.width(id), along_rows: false }
    }

    /// A stored operand that is summed down its rows.
    fn stored(graph: &mut Graph, tile: &Tile) -> Self {
        let along_rows = !tile.is_row_major();
        Self { id: graph.cells(tile.transposed_if(along_rows)), len: tile.shape.cols, along_rows }
    }
}

impl Graph<'_> {
    /// What to store before a product loads `operands`: folds across rows, and dear values.
    pub fn too_dear_to_load(&self, operands: &[Id]) -> Vec<Id> {
        fn visit(graph: &Graph, id: Id, stored: &mut Vec<Id>) -> usize {
            match graph.node(id) {
                Node::Cells(_) | Node::Number(_) => return 0,
                // A column is computed once a row, rather than again for each cell.
                _ if graph.width(id) == 1 => stored.push(id),
                _ => {
                    return graph.cost(&[id])
                        + graph.operands(id).iter().map(|&x| visit(graph, x, stored)).sum::<usize>();
                }
            }
            0
        }
        let needs = |&id: &Id| {
            let mut stored = Vec::new();
            let is_cheap = self.below(&[id]).len() <= 4 * DEAREST_LOAD && visit(self, id, &mut stored) <= DEAREST_LOAD;
            if is_cheap { stored } else { vec![id] }
        };
        operands.iter().flat_map(needs).collect()
    }

    /// `left %*% right`. With one column on the right it is a fold across rows, which is not computed yet.
    pub fn times(&mut self, left: Id, right: &Tile) -> Result<Id> {
        if right.shape.cols == 1 {
            let weights = self.cells(right.transposed());
            let terms = self.term([left, weights])?;
            return Ok(self.across(Reduction::Sum, terms));
        }
        let stored: Vec<_> = self.too_dear_to_load(&[left]).into_iter().map(|id| (id, Want::Keep)).collect();
        self.evaluate(&stored)?;
        let sides = [Side { id: left, len: self.rows, along_rows: true }, Side::stored(self, right)];
        let result = self.product(sides, right.shape.rows, false)?;
        Ok(self.cells(result))
    }

    /// The sums of `depth` products, for each position of the left side and each of the right.
    pub fn product(&self, [left, right]: [Side; 2], depth: usize, symmetric: bool) -> Result<Tile> {
        let (gpu, shape) = (self.gpu, Shape::new(left.len, right.len));
        let Plan { mut kernel, parts, groups } = gpu.plan_product([left, right], depth, symmetric);
        let order = |side: Side| if side.along_rows { ["col", "row"] } else { ["row", "col"] };
        self.provide(&[("left", order(left), left.id), ("right", order(right), right.id)], &mut kernel);
        let partial = gpu.tile(Shape::new(parts, shape.cells()))?;
        kernel.constant("SYMMETRIC", symmetric).write("partial", &partial);
        kernel.parameter("rows", shape.rows).parameter("cols", shape.cols).parameter("depth", depth);
        kernel.run(groups, shape.cells() * depth)?;
        Ok(gpu.folded(Reduction::Sum, Over::Rows, partial)?.reshaped(shape))
    }
}

impl Gpu {
    fn multiply_tiles(&self, left: &Tile, right: &Tile, symmetric: bool) -> Result<Tile> {
        let (rows, depth, cols) = (left.shape.rows, left.shape.cols, right.shape.cols);
        if rows == 1 && cols > 1 {
            return Ok(self.multiply_tiles(&right.transposed(), &left.transposed(), false)?.transposed());
        }
        if cols == 1 && left.is_row_major() {
            let mut graph = Graph::new(self, rows);
            let cells = graph.cells(left.clone());
            let product = graph.times(cells, right)?;
            return graph.store(product);
        }
        let mut graph = Graph::new(self, depth);
        if cols == 1 {
            let factors = [graph.cells(left.transposed()), graph.cells(right.clone())];
            let terms = graph.term(factors)?;
            return Ok(graph.evaluate(&[(terms, Want::Fold(Reduction::Sum, Over::Rows))])?[0].transposed());
        }
        let left = Side::stored(&mut graph, &left.transposed());
        let right = if symmetric { left } else { Side::stored(&mut graph, right) };
        graph.product([left, right], depth, symmetric)
    }

    /// Multiplies two operands, each with whether it is read transposed, block by block.
    pub(super) fn multiply(
        &self,
        left: (&Data, bool),
        right: (&Data, bool),
        symmetric: bool,
        result: &mut Collector,
    ) -> Result<()> {
        let shape = |(x, transposed): (&Data, bool)| x.shape().transposed_if(transposed);
        let cuts = |(x, transposed): (&Data, bool), axis| match transposed == (axis == Axis::Cols) {
            true => x.boundaries(self),
            false => Vec::new(),
        };
        let block = |(x, transposed): (&Data, bool), rect: Rect| {
            x.block(self, if transposed { rect.transposed() } else { rect }).map(|tile| tile.transposed_if(transposed))
        };
        let (rows, depth, cols) = (shape(left).rows, shape(left).cols, shape(right).cols);
        let inner: Vec<_> =
            stretches(depth, usize::MAX, [cuts(left, Axis::Cols), cuts(right, Axis::Rows)].concat()).collect();
        let deepest = inner.iter().map(|span| span.len()).fold(1, usize::max);
        let tallest = self.panel_rows(cols).min((LONGEST_SUBMIT / (deepest * cols)).max(SMALL_SIDE));
        let bands: Vec<_> = stretches(rows, tallest, cuts(left, Axis::Rows)).collect();
        // The blocks above the diagonal are kept to be mirrored, where the memory allows.
        let mirrors = symmetric && (bands.len() == 1 || self.bytes(Shape::new(rows, cols)) <= self.room() / 2);
        let strips =
            if mirrors { bands.clone() } else { stretches(cols, usize::MAX, cuts(right, Axis::Cols)).collect() };

        let mut above: Vec<Tile> = Vec::new();
        for (i, band) in bands.iter().enumerate() {
            let mirrored = |panel: &Tile| panel.slice(Rect::new(0..panel.shape.rows, band.clone())).transposed();
            let mut blocks: Vec<Tile> = above.iter().map(mirrored).collect();
            for (j, strip) in strips.iter().enumerate().skip(above.len()) {
                let mut sum = None;
                for span in &inner {
                    let a = block(left, Rect::new(band.clone(), span.clone()))?;
                    let b = block(right, Rect::new(span.clone(), strip.clone()))?;
                    sum = Some(self.merged(Binary::Add, sum, self.multiply_tiles(&a, &b, mirrors && i == j)?)?);
                }
                blocks.extend(sum);
            }
            let panel = self.joined(&blocks, Axis::Cols)?;
            above.extend(mirrors.then(|| panel.clone()));
            result.push(panel)?;
        }
        Ok(())
    }
}
