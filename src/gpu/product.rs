//! Which kernel computes a product, and products whose operands span panels.

use super::data::{Collector, Data, stretches};
use super::gemm::{MAX_TILE_SIDE, Side};
use super::graph::{Graph, Id, Node, Want};
use super::map_reduce::{GramTiling, MAX_NARROW_WIDTH, holds_columns};
use super::memory::Tile;
use super::queue::MAX_SUBMIT_COST;
use super::{Gpu, Result};
use crate::matrix::{Axis, Rect, Shape};
use crate::ops::{Binary, Over, Reduction};

/// GEMM loads each cell several times, so a value that costs more than this a cell is stored first.
const MAX_LOAD_COST: usize = 6;

/// Whether one triangle of a product is enough.
#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    None,
    /// A matrix times its own transpose.
    OneOperand,
    TwoOperands,
}

impl Graph<'_> {
    /// What to store before another kernel loads `operands`: row folds, and costly values.
    pub fn too_costly_to_load(&self, operands: &[Id]) -> Vec<Id> {
        fn visit(graph: &Graph, id: Id, stored: &mut Vec<Id>) -> usize {
            match graph.node(id) {
                Node::Cells(_) | Node::Number(_) => return 0,
                // A column is computed once a row, rather than again for each cell.
                _ if graph.width(id) == 1 || graph.is_row_fold(id) => stored.push(id),
                _ => {
                    return graph.cost(&[id])
                        + graph
                            .operands(id)
                            .iter()
                            .map(|&x| visit(graph, x, stored))
                            .sum::<usize>();
                }
            }
            0
        }
        let needs = |&id: &Id| {
            let mut stored = Vec::new();
            let is_cheap = self.below(&[id]).len() <= 4 * MAX_LOAD_COST
                && visit(self, id, &mut stored) <= MAX_LOAD_COST;
            if is_cheap { stored } else { vec![id] }
        };
        operands.iter().flat_map(needs).collect()
    }

    /// Stores what is [too costly to load](Self::too_costly_to_load) under `id`.
    pub fn make_loadable(&mut self, id: Id) -> Result<()> {
        let stored: Vec<_> = self
            .too_costly_to_load(&[id])
            .into_iter()
            .map(|id| (id, Want::Keep))
            .collect();
        self.evaluate(&stored).map(drop)
    }

    /// `left %*% right`. With a few columns on the right it is a row fold, which is not computed
    /// yet.
    pub fn times(&mut self, left: Id, right: &Tile) -> Result<Id> {
        let Shape { rows: depth, cols } = right.shape;
        if cols == 1 {
            let weights = self.cells(right.transposed());
            let terms = self.term([left, weights])?;
            return self.across(Reduction::Sum, terms);
        }
        if depth > 1 && cols <= MAX_NARROW_WIDTH && holds_columns(depth, cols, true) {
            let operands = [left, self.cells(right.clone())];
            return self.combine(Node::Times(operands), &operands, cols);
        }
        self.make_loadable(left)?;
        let sides = [
            Side {
                id: left,
                len: self.rows,
                along_rows: true,
            },
            Side::stored(self, right),
        ];
        let result = self.gemm(sides, depth, false)?;
        Ok(self.cells(result))
    }

    /// The value whose sum down the rows is `t(left) %*% right`, unless that product needs GEMM.
    pub fn outer_products(
        &mut self,
        operands @ [left, right]: [Id; 2],
        symmetric: bool,
    ) -> Result<Option<Id>> {
        let narrow_is_left = (!self.is_narrow(left), self.width(left))
            <= (!self.is_narrow(right), self.width(right));
        let narrow_and_wide @ [narrow, wide] = if narrow_is_left {
            operands
        } else {
            [right, left]
        };
        let width = self.width(wide);
        let is_column_major = matches!(self.node(wide), Node::Cells(tile) if !tile.is_row_major());
        let node = if self.width(left).min(self.width(right)) == 1 {
            return self.term(operands).map(Some);
        } else if symmetric && GramTiling::fits(self.gpu, width, 1 + usize::from(left != right)) {
            Node::Gram(operands)
        } else if !symmetric && self.width(narrow) <= MAX_NARROW_WIDTH && !is_column_major {
            Node::Outer {
                narrow_and_wide,
                narrow_is_left,
            }
        } else {
            return Ok(None);
        };
        self.combine(node, &operands, width).map(Some)
    }
}

impl Gpu {
    fn multiply_tiles(&self, left: &Tile, right: &Tile, symmetry: Symmetry) -> Result<Tile> {
        let (symmetric, is_one_operand) =
            (symmetry != Symmetry::None, symmetry == Symmetry::OneOperand);
        let (rows, depth, cols) = (left.shape.rows, left.shape.cols, right.shape.cols);
        if rows == 1 && cols > 1 {
            return Ok(self
                .multiply_tiles(&right.transposed(), &left.transposed(), Symmetry::None)?
                .transposed());
        }
        if cols == 1 && left.is_row_major() {
            let mut graph = Graph::new(self, rows);
            let cells = graph.cells(left.clone());
            let product = graph.times(cells, right)?;
            return graph.store(product);
        }
        let mut graph = Graph::new(self, depth);
        let first = graph.cells(left.transposed());
        let second = if is_one_operand {
            first
        } else {
            graph.cells(right.clone())
        };
        if let Some(terms) = graph.outer_products([first, second], symmetric)? {
            let sums = graph.conclude(&[(terms, Want::Fold(Reduction::Sum, Over::Rows))])?;
            return Ok(sums[0].reshaped(Shape::new(rows, cols)));
        }
        let left = Side::stored(&mut graph, &left.transposed());
        let right = if is_one_operand {
            left
        } else {
            Side::stored(&mut graph, right)
        };
        graph.gemm([left, right], depth, symmetric)
    }

    /// Multiplies two operands, each with whether it is read transposed, block by block.
    pub(super) fn multiply(
        &self,
        left: (&Data, bool),
        right: (&Data, bool),
        symmetry: Symmetry,
        result: &mut Collector,
    ) -> Result<()> {
        let shape = |(x, transposed): (&Data, bool)| x.shape().transposed_if(transposed);
        let cuts = |(x, transposed): (&Data, bool), axis| match transposed == (axis == Axis::Cols) {
            true => x.boundaries(self),
            false => Vec::new(),
        };
        let block = |(x, transposed): (&Data, bool), rect: Rect| {
            x.block(self, if transposed { rect.transposed() } else { rect })
                .map(|tile| tile.transposed_if(transposed))
        };
        let (rows, depth, cols) = (shape(left).rows, shape(left).cols, shape(right).cols);
        let inner: Vec<_> = stretches(
            depth,
            usize::MAX,
            [cuts(left, Axis::Cols), cuts(right, Axis::Rows)].concat(),
        )
        .collect();
        let deepest = inner.iter().map(|span| span.len()).fold(1, usize::max);
        let tallest = self
            .panel_rows(cols)
            .min((MAX_SUBMIT_COST / (deepest * cols)).max(MAX_TILE_SIDE));
        let bands: Vec<_> = stretches(rows, tallest, cuts(left, Axis::Rows)).collect();
        // The blocks above the diagonal are kept to be mirrored, where the memory allows.
        let mirrors = symmetry != Symmetry::None
            && (bands.len() == 1 || self.bytes(Shape::new(rows, cols)) <= self.room() / 2);
        let strips = if mirrors {
            bands.clone()
        } else {
            stretches(cols, usize::MAX, cuts(right, Axis::Cols)).collect()
        };

        let mut above: Vec<Tile> = Vec::new();
        for (i, band) in bands.iter().enumerate() {
            let mirrored = |panel: &Tile| {
                panel
                    .slice(Rect::new(0..panel.shape.rows, band.clone()))
                    .transposed()
            };
            let mut blocks: Vec<Tile> = above.iter().map(mirrored).collect();
            for (j, strip) in strips.iter().enumerate().skip(above.len()) {
                let mut sum = None;
                for span in &inner {
                    let a = block(left, Rect::new(band.clone(), span.clone()))?;
                    let b = block(right, Rect::new(span.clone(), strip.clone()))?;
                    sum = Some(self.merged(
                        Binary::Add,
                        sum,
                        self.multiply_tiles(
                            &a,
                            &b,
                            if mirrors && i == j {
                                symmetry
                            } else {
                                Symmetry::None
                            },
                        )?,
                    )?);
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
