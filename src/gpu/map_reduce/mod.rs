//! One run of `map_reduce.wgsl`: which values of a graph it can compute together, and its
//! arguments.

mod body;
mod gram;
mod layout;

pub use self::body::Body;
use self::body::Sink;
pub use self::gram::GramTiling;
use self::layout::{Demand, LaneLayout};
pub use self::layout::{MAX_NARROW_WIDTH, MAX_ROW_WIDTH, holds_columns};
use super::Result;
use super::expression::{Form, Formula, Lowering};
use super::graph::{Graph, Id, Node, Want};
use super::kernel::Kernel;
use super::memory::Tile;
use super::shader::Code;
use crate::matrix::{Rect, Shape};
use crate::ops::{Over, Reduction};

/// The values that one kernel computes, and what it does with each.
#[derive(Clone)]
pub struct MapReduce<'a> {
    lowering: Lowering<'a>,
    wants: Vec<(Id, Want)>,
    sinks: Vec<Sink>,
}

/// Where the result of a want will be.
enum Output {
    Stored(Tile),
    /// These columns of the partial results of one reduction.
    Partial(Reduction, std::ops::Range<usize>),
    Gram(GramTiling, Tile),
}

impl<'a> MapReduce<'a> {
    /// The kernel for one want. Fails with a row fold that has to be stored first.
    pub fn new(graph: &'a Graph<'a>, want: &(Id, Want)) -> Result<Self, Id> {
        Self {
            lowering: Lowering::new(graph, span(graph, want.0)),
            wants: Vec::new(),
            sinks: Vec::new(),
        }
        .with(want)
    }

    /// The columns of the rows that it walks.
    pub fn width(&self) -> usize {
        self.lowering.width
    }

    /// The same kernel with one more want, or a value that is in the way.
    pub fn with(mut self, want @ &(id, _): &(Id, Want)) -> Result<Self, Id> {
        let (graph, lowering) = (self.lowering.graph, &mut self.lowering);
        let sink = match (graph.node(id), &want.1) {
            (
                &Node::Outer {
                    narrow_and_wide: [narrow, wide],
                    narrow_is_left,
                },
                _,
            ) if lowering.admits_narrow(narrow) => {
                let (narrow, wide) = (
                    lowering.lower(narrow, Form::Narrow)?,
                    lowering.lower(wide, Form::Wide)?,
                );
                Sink::Outer {
                    narrow,
                    wide,
                    narrow_is_left,
                }
            }
            (&Node::Gram([left, right]), _)
                if !self.sinks.iter().any(|sink| matches!(sink, Sink::Gram(_))) =>
            {
                Sink::Gram([
                    lowering.lower(left, Form::Wide)?,
                    lowering.lower(right, Form::Wide)?,
                ])
            }
            (_, &Want::Fold(reduction, over)) => Sink::Fold(lowering.root(id)?, reduction, over),
            _ => Sink::Store(lowering.root(id)?),
        };
        self.sinks.push(sink);
        self.wants.push(want.clone());

        let Demand {
            width,
            held_columns,
            folds_rows,
            gram_operands,
            ..
        } = self.demand();
        if held_columns == 0
            || (gram_operands == 0 && holds_columns(width, held_columns, folds_rows))
        {
            return Ok(self);
        }
        let folds = graph.row_folds(&[id]);
        let product = folds.iter().find(|&&fold| graph.is_narrow(fold));
        Err(product.or(folds.first()).copied().unwrap_or(id))
    }

    fn demand(&self) -> Demand {
        let Lowering {
            graph,
            width,
            narrow_width,
            ref values,
            ref sources,
            ..
        } = self.lowering;
        let count = |holds: fn(&Formula) -> bool| {
            values.iter().filter(|value| holds(&value.formula)).count()
        };
        let products = count(|formula| matches!(formula, Formula::Times(..)));
        let outer_products = self
            .sinks
            .iter()
            .filter(|sink| matches!(sink, Sink::Outer { .. }))
            .count();
        let each_cell = if width == 1 { Form::Column } else { Form::Wide };
        let streamed = values
            .iter()
            .zip(sources)
            .filter(|(value, _)| value.varies && value.form == each_cell);
        let gram = self.sinks.iter().find_map(|sink| {
            if let Sink::Gram(pair) = sink {
                Some(pair)
            } else {
                None
            }
        });
        Demand {
            rows: graph.rows,
            width,
            narrow_width: narrow_width.unwrap_or(0),
            held_columns: narrow_width.unwrap_or(0) * (products + outer_products),
            folds_rows: products + count(|formula| matches!(formula, Formula::Across(..))) > 0,
            folds_down: self
                .sinks
                .iter()
                .any(|sink| !matches!(sink, Sink::Store(_))),
            streams: streamed
                .clone()
                .filter(|(value, _)| matches!(value.formula, Formula::Load(_)))
                .count(),
            cell_cost: graph.cost(&streamed.map(|(_, &id)| id).collect::<Vec<_>>()),
            gram_operands: gram.map_or(0, |[left, right]| 1 + usize::from(left != right)),
            is_plain: values.len() == 1 && self.sinks.len() == 1,
            is_column_major: self.lowering.tiles().all(|tile| !tile.is_row_major()),
        }
    }

    /// Whether the cells can be taken as one column, in which no lane idles at the end of a row.
    fn is_flat(&self, demand: &Demand) -> bool {
        let whole = Shape::new(demand.rows, demand.width);
        let is_whole = |tile: &Tile| tile.shape == whole && tile.is_packed();
        let suits = |((_, want), sink): (&(Id, Want), &Sink)| match (want, sink) {
            (Want::Into(tile), _) => is_whole(tile),
            (_, sink) => matches!(sink, Sink::Store(_) | Sink::Fold(_, _, Over::All)),
        };
        demand.rows > 1
            && !demand.folds_rows
            && self
                .lowering
                .tiles()
                .all(|tile| is_whole(tile) || tile.shape == Shape::SCALAR)
            && self.wants.iter().zip(&self.sinks).all(suits)
    }

    /// Records the kernel, and returns the result of each want.
    pub fn run(self) -> Result<Vec<Tile>> {
        let (graph, mut demand) = (self.lowering.graph, self.demand());
        let (gpu, is_flat) = (graph.gpu, self.is_flat(&demand));
        if is_flat {
            (demand.rows, demand.width) = (demand.rows * demand.width, 1);
        }
        let view = |tile: &Tile| {
            if is_flat {
                tile.reshaped(Shape::new(tile.shape.cells(), 1))
            } else {
                tile.clone()
            }
        };
        let (layout, grid) = LaneLayout::choose(gpu, &demand);
        let mut kernel = gpu.kernel("map_reduce", layout.threads);
        layout.describe(&mut kernel);
        self.lowering.bind(&mut kernel, view);

        // The partial results of each reduction lie side by side, so that one more kernel finishes
        // them all.
        let mut partial_widths = [0; Reduction::ALL.len()];
        let mut reserve = |kernel: &mut Kernel, index: usize, reduction: Reduction, cols: usize| {
            let width = &mut partial_widths[reduction as usize];
            kernel.parameter(("at", index), *width);
            *width += cols;
            Output::Partial(reduction, *width - cols..*width)
        };
        let mut outputs = Vec::new();
        for (index, (&(id, ref want), sink)) in self.wants.iter().zip(&self.sinks).enumerate() {
            let cols = graph.width(id);
            outputs.push(match (sink, want, layout.gram) {
                (Sink::Gram(_), _, Some(tiling)) => {
                    Output::Gram(tiling, tiling.partials(gpu, &mut kernel, grid.parts)?)
                }
                (Sink::Outer { .. }, ..) => reserve(
                    &mut kernel,
                    index,
                    Reduction::Sum,
                    cols * demand.narrow_width,
                ),
                (&Sink::Fold(_, reduction, Over::All), ..) => {
                    reserve(&mut kernel, index, reduction, grid.strips)
                }
                (&Sink::Fold(_, reduction, _), ..) => reserve(&mut kernel, index, reduction, cols),
                (_, Want::Into(tile), _) => Output::Stored(tile.clone()),
                _ => Output::Stored(gpu.tile(Shape::new(
                    graph.rows,
                    if cols > 1 { cols } else { grid.strips },
                ))?),
            });
            if let Output::Stored(tile) = &outputs[index] {
                kernel.write(("out", index), &view(tile));
            }
        }
        let mut partials: [Option<Tile>; Reduction::ALL.len()] = Default::default();
        for (index, width) in partial_widths
            .into_iter()
            .enumerate()
            .filter(|&(_, width)| width > 0)
        {
            kernel.write(
                ("partial", index),
                partials[index].insert(gpu.tile(Shape::new(grid.parts, width))?),
            );
        }

        kernel
            .parameter("rows", demand.rows)
            .parameter("cols", demand.width);
        kernel
            .parameter("strips", grid.strips)
            .parameter("parts", grid.parts);
        kernel.code(Code::MapReduce(Body {
            layout,
            values: self.lowering.values,
            sinks: self.sinks,
        }));
        kernel.run(grid.strips * grid.parts, demand.cost())?;

        let finish = |(output, (_, want)): (Output, (Id, Want))| match output {
            Output::Stored(tile) => Ok(tile),
            Output::Gram(tiling, partials) => tiling.finish(gpu, partials, demand.width),
            Output::Partial(reduction, cols) => {
                let partial = partials[reduction as usize]
                    .as_mut()
                    .expect("its columns were reserved");
                *partial = gpu.folded(reduction, Over::Rows, partial.clone())?;
                let totals = partial.slice(Rect::new(0..1, cols));
                if let Want::Fold(_, Over::All) = want {
                    gpu.folded(reduction, Over::All, totals)
                } else {
                    Ok(totals)
                }
            }
        };
        outputs.into_iter().zip(self.wants).map(finish).collect()
    }
}

/// The width of the rows that a kernel has to walk to compute `id`.
fn span(graph: &Graph, id: Id) -> usize {
    let folded = |fold: Id| graph.operands(fold)[0];
    if graph.width(id) > 1 && !graph.is_narrow(id) {
        return graph.width(id);
    }
    // A product with a matrix decides before a reduction does, which may be one across that
    // product's columns.
    let folds = graph
        .row_folds(&[id])
        .into_iter()
        .filter(|&fold| graph.is_narrow(fold) || !graph.is_narrow(folded(fold)));
    folds
        .max_by_key(|&fold| (fold == id, graph.is_narrow(fold)))
        .map_or(1, |fold| graph.width(folded(fold)))
}
