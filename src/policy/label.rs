//! What a value is, as far as releasing it goes. A label follows from an operation and its inputs' labels, never
//! from the result's shape.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reason;
use crate::matrix::{Axis, Block, Shape};
use crate::ops::{Fate, Op, Reduction};

/// Wider values go without column names, and larger uploads without a digest of their cells.
const MOST_CELLS_DESCRIBED: usize = 4096;
const AXES: [Axis; 2] = [Axis::Rows, Axis::Cols];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Source {
    pub dataset: Arc<str>,
    /// Its records were folded at `rows`, so without the checks.
    pub unchecked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Kind {
    /// Sent by the analyst, a summary, or made from such values. It may differ from one row, or column, to the next.
    Open { varies: [bool; 2] },
    /// One entry a record along `axis`. Values of one `cohort` hold the same records in the same order.
    Records { axis: Axis, cohort: u64, touched_by: Option<Arc<str>> },
}

/// A value's sources and kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub(super) sources: Vec<Source>,
    kind: Kind,
    /// Equal for values that were computed in the same way, which tells when two filters keep the same records.
    digest: u64,
    /// What to call each column in a refusal.
    columns: Option<Arc<[String]>>,
}

/// What the structural rules say of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It folds no records together, so it runs at any level.
    Harmless,
    /// It is an exit, which is allowed if its operands pass the checks.
    Exit,
    /// It runs only at `rows`.
    NeedsRows(Reason),
}

fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Label {
    /// The label of the dataset `name`, whose rows are its records and whose columns may have `names`.
    pub fn dataset(name: &str, shape: Shape, names: Option<&[String]>) -> Self {
        let column = |index: usize| match names.and_then(|names| names.get(index)) {
            Some(column) => format!("column `{column}` of {name}"),
            None => format!("column {} of {name}", index + 1),
        };
        Self {
            sources: vec![Source { dataset: name.into(), unchecked: false }],
            kind: Kind::Records { axis: Axis::Rows, cohort: 0, touched_by: None },
            digest: digest(name),
            columns: (shape.cols <= MOST_CELLS_DESCRIBED).then(|| (0..shape.cols).map(column).collect()),
        }
    }

    /// The label of a block that the analyst has sent.
    pub fn upload(block: &Block) -> Self {
        let shape = block.shape();
        let small = block.as_dense().filter(|_| shape.cells() <= MOST_CELLS_DESCRIBED);
        let bits = small.map(|dense| dense.view().cells().map(f64::to_bits).collect::<Vec<_>>());
        let digest = bits.map_or_else(rand::random, |bits| digest((shape, bits)));
        Self { digest, ..Self::from_analyst(AXES.map(|axis| shape.len(axis) > 1)) }
    }

    /// The label of an analyst's value that varies, or does not, from row to row and from column to column.
    pub(crate) fn from_analyst(varies: [bool; 2]) -> Self {
        Self { sources: Vec::new(), kind: Kind::Open { varies }, digest: 0, columns: None }
    }

    /// The datasets that the value comes from.
    pub fn datasets(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| &*source.dataset)
    }

    /// The axis along which the value has one entry a record, if it has.
    pub fn record_axis(&self) -> Option<Axis> {
        match self.kind {
            Kind::Records { axis, .. } => Some(axis),
            Kind::Open { .. } => None,
        }
    }

    /// What to call a column of the value.
    pub(super) fn column(&self, index: usize) -> String {
        let known = self.columns.as_ref().and_then(|columns| columns.get(index)).filter(|name| !name.is_empty());
        let datasets = || self.datasets().collect::<Vec<_>>().join(" and ");
        known.cloned().unwrap_or_else(|| format!("column {} of a value computed from {}", index + 1, datasets()))
    }

    /// The label of the result of `op`, whose shape rule has accepted `shapes` and given `output`.
    pub fn derive(op: &Op, inputs: &[&Self], shapes: &[Shape], output: Shape) -> (Self, Verdict) {
        let mut sources: Vec<Source> = inputs.iter().flat_map(|input| &input.sources).cloned().collect();
        sources.sort_unstable();
        sources.dedup_by(|later, earlier| {
            earlier.unchecked |= later.dataset == earlier.dataset && later.unchecked;
            later.dataset == earlier.dataset
        });
        let (kind, verdict) = Step { op, inputs, shapes, output }.kind();
        let digest = digest((op, inputs.iter().map(|input| input.digest).collect::<Vec<_>>()));
        let columns = matches!(kind, Kind::Records { .. }).then(|| columns(op, inputs, shapes, output)).flatten();
        (Self { sources, kind, digest, columns }, verdict)
    }
}

fn columns(op: &Op, inputs: &[&Label], shapes: &[Shape], output: Shape) -> Option<Arc<[String]>> {
    let name = |input: usize, col: usize| {
        inputs[input].columns.as_ref().and_then(|names| names.get(col)).cloned().unwrap_or_default()
    };
    match op {
        _ if output.cols > MOST_CELLS_DESCRIBED => None,
        Op::Slice(rect) => Some(rect.cols.range().map(|col| name(0, col)).collect()),
        Op::Bind(Axis::Cols) => Some(
            shapes
                .iter()
                .enumerate()
                .flat_map(|(input, shape)| (0..shape.cols).map(move |col| name(input, col)))
                .collect(),
        ),
        Op::Frame(op) => Some(
            (0..output.cols)
                .map(|col| super::frame::source_column(op, col).map(|col| name(0, col)).unwrap_or_default())
                .collect(),
        ),
        _ if op.is_elementwise() || matches!(op, Op::Filter { .. }) => {
            inputs.iter().filter_map(|input| input.columns.clone()).find(|names| names.len() == output.cols)
        }
        _ => None,
    }
}

struct Step<'a> {
    op: &'a Op,
    inputs: &'a [&'a Label],
    shapes: &'a [Shape],
    output: Shape,
}

impl Step<'_> {
    /// The axes of the inputs that are not records which meet `fate`, as whether the input varies along each.
    fn open_axes(&self, fate: Fate) -> impl Iterator<Item = bool> {
        self.inputs.iter().enumerate().flat_map(move |(position, input)| {
            AXES.into_iter().filter_map(move |axis| match input.kind {
                Kind::Open { varies } if self.op.fate(self.shapes, position, axis) == fate => {
                    Some(varies[axis as usize])
                }
                _ => None,
            })
        })
    }

    fn kind(&self) -> (Kind, Verdict) {
        let mut records = self.inputs.iter().enumerate().filter_map(|(position, input)| match &input.kind {
            Kind::Records { axis, cohort, touched_by } => Some((
                (self.op.fate(self.shapes, position, *axis), *cohort, self.shapes[position].len(*axis)),
                *axis,
                touched_by,
            )),
            Kind::Open { .. } => None,
        });
        let Some((lineup @ (fate, cohort, count), axis, _)) = records.clone().next() else {
            let varies = AXES.map(|axis| {
                let constant = self.open_axes(Fate::Kept(axis)).reduce(|a, b| a || b) == Some(false);
                self.output.len(axis) > 1 && !constant
            });
            return (Kind::Open { varies }, Verdict::Harmless);
        };
        let is_filter = matches!((self.op, fate), (Op::Filter { .. }, Fate::Kept(Axis::Rows)));
        let touched_by: Option<Arc<str>> =
            records.clone().find_map(|(.., touched_by)| touched_by.clone()).or_else(|| {
                let repeats = matches!(fate, Fate::Kept(axis) if self.output.len(axis) != count && !is_filter);
                if fate == Fate::Scrambled || repeats {
                    Some(if let Op::Slice(_) = self.op {
                        "a slice of rows".into()
                    } else {
                        format!("`{}`", self.op).into()
                    })
                } else if records.any(|(other, ..)| other != lineup) {
                    Some(format!("`{}` on values that do not hold the same records", self.op).into())
                } else {
                    self.open_axes(fate)
                        .any(|varies| varies)
                        .then(|| "a value from the analyst that varies by record".into())
                }
            });
        let summary = Kind::Open { varies: AXES.map(|axis| self.output.len(axis) > 1) };
        match (fate, touched_by) {
            _ if matches!(self.op, Op::Rank | Op::Dissent { .. }) => {
                (summary, Verdict::NeedsRows(Reason::NotAnExit(self.op.to_string())))
            }
            (Fate::Folded, Some(cause)) => (summary, Verdict::NeedsRows(Reason::Positional(cause.to_string()))),
            (Fate::Folded, None) if matches!(self.op, Op::Reduce(Reduction::Prod, _)) => {
                (summary, Verdict::NeedsRows(Reason::NotAnExit(self.op.to_string())))
            }
            (Fate::Folded, None) => (summary, Verdict::Exit),
            (Fate::Kept(axis), touched_by) => {
                let cohort = if is_filter { digest((cohort, self.inputs[1].digest)) } else { cohort };
                (Kind::Records { axis, cohort, touched_by }, Verdict::Harmless)
            }
            (Fate::Scrambled, touched_by) => (Kind::Records { axis, cohort, touched_by }, Verdict::Harmless),
        }
    }
}
