//! Writes the body of `sweep.wgsl` for some values of a graph, and records it.

use super::Result;
use super::graph::{Graph, Id, Node, Want};
use super::kernel::THREADS;
use super::memory::Tile;
use crate::matrix::Shape;
use crate::ops::{Over, Reduction};

/// The widest row that a workgroup holds in its registers.
pub const WIDEST_ROW: usize = 16 * THREADS;
/// The steps that a thread takes down the rows. Fewer do not pay for its set-up, and more lengthen serial sums.
const FEWEST_STEPS: usize = 4;
/// A fold's partial results cost another dispatch, which is dearer than this many steps.
const FEWEST_FOLDING_STEPS: usize = 32;
const MOST_STEPS: usize = 64;
/// Arithmetic bounds a dearer cell, so more loads in flight would only make the shader slow to compile.
const DEAREST_UNROLLED_CELL: usize = 48;

/// How threads share the cells. See the shader for the terms.
#[derive(Clone, Copy)]
struct Layout {
    lanes: usize,
    cells: usize,
    rows: usize,
    strips: usize,
    parts: usize,
}

impl Layout {
    fn new(graph: &Graph, width: usize, roots: &[Id], fewest_steps: usize) -> Self {
        let (mut variant, folds_rows) = (graph.gpu.variant, !graph.row_folds(roots).is_empty());
        let for_each_cell: Vec<Id> = graph.below(roots).into_iter().filter(|&id| graph.width(id) == width).collect();
        if graph.cost(&for_each_cell) > DEAREST_UNROLLED_CELL {
            variant.sweep_cells = 1;
        }
        // Four neighbours fill a 32-byte sector.
        let lanes = width.div_ceil(variant.sweep_cells).max(width.min(4)).next_power_of_two().min(THREADS);
        let cells = if folds_rows && width <= WIDEST_ROW { usize::MAX } else { variant.sweep_cells };
        let cells = cells.min(width.div_ceil(lanes));
        // The small vectors of an iterative solver take longer to write code for than to compute.
        let rows = if graph.rows <= THREADS / lanes { 1 } else { (variant.sweep_cells / cells).max(1) };
        let strips = width.div_ceil(lanes * cells);
        let steps = graph.rows.div_ceil(THREADS / lanes * rows);
        let parts = variant.workgroups.div_ceil(strips).clamp(steps.div_ceil(MOST_STEPS), steps.div_ceil(fewest_steps));
        Self { lanes, cells, rows, strips, parts }
    }
}

/// The code that goes before, inside and after the loop down the rows.
struct Body<'a> {
    graph: &'a Graph<'a>,
    layout: Layout,
    nodes: Vec<Id>,
    /// For each of `nodes` that is written so far, whether it differs from row to row.
    varies: Vec<bool>,
    before: String,
    each: String,
    after: String,
}

impl Body<'_> {
    fn place(&self, id: Id) -> usize {
        self.nodes.iter().position(|&other| other == id).expect("every operand is listed")
    }

    /// How many cells of a row of `id` a thread holds.
    fn cells(&self, id: Id) -> usize {
        if self.graph.width(id) > 1 { self.layout.cells } else { 1 }
    }

    /// The variable for a thread's cell `k` in its row `r`.
    fn name(&self, id: Id, r: usize, k: usize) -> String {
        let place = self.place(id);
        format!("v{place}_{}_{}", if self.varies[place] { r } else { 0 }, k.min(self.cells(id) - 1))
    }

    /// The same, or the identity of `reduction` where the cell lies past the last column.
    fn masked(&self, reduction: Reduction, id: Id, r: usize, k: usize) -> String {
        format!("select(identity({}u), {}, has_col_{k})", reduction as u32, self.name(id, r, k))
    }

    fn compute(&mut self, id: Id) {
        let (graph, place) = (self.graph, self.place(id));
        let varies = match graph.node(id) {
            Node::Cells(tile) => tile.shape.rows > 1,
            _ => graph.operands(id).iter().any(|&operand| self.varies[self.place(operand)]),
        };
        self.varies.push(varies);
        for r in 0..if varies { self.layout.rows } else { 1 } {
            for k in 0..self.cells(id) {
                let operands: Vec<String> = match graph.node(id) {
                    &Node::Across(how, row) => (0..self.cells(row)).map(|k| self.masked(how, row, r, k)).collect(),
                    _ => graph.operands(id).iter().map(|&operand| self.name(operand, r, k)).collect(),
                };
                let row = if varies { format!("row_{r}") } else { "0u".to_owned() };
                let formula = graph.formula(id, place, &row, &format!("col_{k}"), &operands);
                let statement = format!("let {} = {formula};\n", self.name(id, r, k));
                *(if varies { &mut self.each } else { &mut self.before }) += &statement;
            }
        }
    }

    /// Which thread of a team writes cell `k` of `id`, and to which column. Each strip has its own value for a row.
    fn owner(&self, id: Id, k: usize) -> (String, String) {
        if self.graph.width(id) > 1 {
            (format!("has_col_{k}"), format!("col_{k}"))
        } else {
            ("lane == 0u".to_owned(), "strip".to_owned())
        }
    }

    fn store(&mut self, id: Id, out: &str) {
        for r in 0..self.layout.rows {
            for k in 0..self.cells(id) {
                let ((owns, col), value) = (self.owner(id, k), self.name(id, r, k));
                self.each += &format!("if has_row_{r} & ({owns}) {{ set_{out}(row_{r}, {col}, {value}); }}\n");
            }
        }
    }

    fn fold(&mut self, id: Id, reduction: Reduction, over: Over, out: &str) {
        let (how, mixes_columns) = (reduction as u32, over == Over::All && self.graph.width(id) > 1);
        for k in 0..self.cells(id) {
            let total = format!("{out}_{}", if mixes_columns { 0 } else { k });
            for r in 0..self.layout.rows {
                let value = if mixes_columns { self.masked(reduction, id, r, k) } else { self.name(id, r, k) };
                self.each += &format!("{total} = select({total}, merge({how}u, {total}, {value}), has_row_{r});\n");
            }
            if mixes_columns && k > 0 {
                continue;
            }
            self.before += &format!("var {total} = identity({how}u);\n");
            let (mut owns, mut col) = self.owner(id, k);
            if mixes_columns {
                self.after += &format!("{total} = fold_lanes({how}u, {total}, thread);\n");
                (owns, col) = ("lane == 0u".to_owned(), "strip".to_owned());
            }
            self.after += &format!("{total} = fold_teams({how}u, {total}, thread);\n");
            self.after += &format!("if (team == 0u) & ({owns}) {{ set_{out}(part, {col}, {total}); }}\n");
        }
    }
}

/// Computes `wants` in one sweep. Each value under them has one column or `width`, and each fold across rows folds
/// `width`. Where that is more than [`WIDEST_ROW`], such a fold may only be kept, and has a column for each strip.
pub fn run(graph: &Graph, width: usize, wants: &[(Id, Want)]) -> Result<Vec<Tile>> {
    let (gpu, roots): (_, Vec<Id>) = (graph.gpu, wants.iter().map(|want| want.0).collect());
    let folds = wants.iter().any(|want| matches!(want.1, Want::Fold(..)));
    let layout = Layout::new(graph, width, &roots, if folds { FEWEST_FOLDING_STEPS } else { FEWEST_STEPS });
    let (nodes, [before, each, after]) = (graph.below(&roots), Default::default());
    let mut body = Body { graph, layout, nodes: nodes.clone(), varies: Vec::new(), before, each, after };
    nodes.iter().for_each(|&id| body.compute(id));

    let mut kernel = gpu.kernel("sweep", THREADS);
    graph.bind(&nodes, &mut kernel);
    let mut results = Vec::new();
    for (index, &(id, ref want)) in wants.iter().enumerate() {
        let cols = if graph.width(id) > 1 { width } else { layout.strips };
        let tile = match want {
            Want::Keep => gpu.tile(Shape::new(graph.rows, cols))?,
            Want::Into(tile) => tile.clone(),
            Want::Fold(_, Over::All) => gpu.tile(Shape::new(layout.parts, layout.strips))?,
            Want::Fold(..) => gpu.tile(Shape::new(layout.parts, cols))?,
        };
        let out = format!("out{index}");
        match *want {
            Want::Fold(reduction, over) => body.fold(id, reduction, over, &out),
            _ => body.store(id, &out),
        }
        kernel.write(&out, &tile);
        results.push(tile);
    }
    kernel.teams(layout.lanes).constant("CELLS", layout.cells).constant("ROWS", layout.rows);
    kernel.insert("BEFORE", body.before).insert("EACH", body.each).insert("AFTER", body.after);
    kernel.parameter("rows", graph.rows).parameter("cols", width);
    kernel.parameter("strips", layout.strips).parameter("parts", layout.parts);
    kernel.run(layout.strips * layout.parts, graph.rows * width * graph.cost(&nodes))?;

    let finish = |(tile, (_, want)): (Tile, &(Id, Want))| match *want {
        Want::Fold(reduction, over) => gpu.folded(reduction, over, tile),
        _ => Ok(tile),
    };
    results.into_iter().zip(wants).map(finish).collect()
}
