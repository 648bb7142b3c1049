//! What a value is, as far as releasing it goes. A label follows from an operation and its inputs'
//! labels, never from the result's shape.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reason;
use super::conditions::{Marks, Nature};
use crate::io::normalize;
use crate::matrix::{Axis, Block, Shape};
use crate::ops::{AxisEffect, Guarded, Op, Reduction};

/// Wider values go without column names, and larger uploads without a digest of their cells.
const MAX_CELLS_DESCRIBED: usize = 4096;
const AXES: [Axis; 2] = [Axis::Rows, Axis::Cols];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Source {
    pub dataset: Arc<str>,
    /// Its records were folded at `rows`, so without the checks.
    pub unchecked: bool,
    /// Equal for datasets with the same columns, which may be parts of one table.
    #[serde(default)]
    table: u64,
    /// Stands for the version of the dataset and the row at which its records start. It is missing
    /// once a record may lie in two rows.
    #[serde(default = "first_row")]
    start: Option<u64>,
}

fn first_row() -> Option<u64> {
    Some(0)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Kind {
    /// Sent by the analyst, a summary, or made from such values. It may differ from one row, or
    /// column, to the next.
    Open { varies: [bool; 2] },
    /// One entry a record along `axis`. Values of one `cohort` hold the same records in the same
    /// order.
    Records {
        axis: Axis,
        cohort: u64,
        touched_by: Option<Arc<str>>,
    },
}

/// A value's sources and kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub(super) sources: Vec<Source>,
    kind: Kind,
    /// Equal for values that were computed in the same way, which tells when two filters keep the
    /// same records.
    digest: u64,
    /// What to call each column in a refusal.
    columns: Option<Arc<[String]>>,
    /// Whether a row may depend on records other than its own.
    #[serde(default)]
    mixes_records: bool,
    #[serde(default)]
    pub(super) nature: Nature,
    #[serde(default)]
    pub(super) marks: Marks,
}

/// What the structural rules say of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It folds no records together, so it runs at any level.
    Harmless,
    /// It is an aggregate, which is allowed if its operands pass the checks.
    Aggregate,
    /// It adds noise, and is allowed if the budget covers it.
    Noisy,
    /// It runs only at `rows`.
    NeedsRows(Reason),
}

fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// Some file systems open one file under names that differ in letter case or in Unicode form.
fn file_of(dataset: &str) -> String {
    normalize(dataset).to_lowercase()
}

/// Whether one dataset is the other, or a folder with the other among its parts.
pub(crate) fn overlap(a: &str, b: &str) -> bool {
    let (a, b) = (file_of(a) + "/", file_of(b) + "/");
    a.starts_with(&b) || b.starts_with(&a)
}

/// Whether no record can lie in two of the `datasets`.
fn are_apart<'a>(datasets: impl Iterator<Item = &'a str>) -> bool {
    let mut names = Vec::from_iter(datasets.map(|dataset| file_of(dataset) + "/"));
    names.sort_unstable();
    names.windows(2).all(|pair| !pair[1].starts_with(&pair[0]))
}

/// The sources of the result of `op`, each once.
fn sources(op: &Op, inputs: &[&Label], shapes: &[Shape]) -> Vec<Source> {
    let (mut sources, mut offset) = (Vec::new(), 0);
    for (input, shape) in inputs.iter().zip(shapes) {
        let moved = |source: &Source| Source {
            start: source.start.map(|start| start.wrapping_add(offset as u64)),
            ..source.clone()
        };
        sources.extend(input.sources.iter().map(moved));
        offset += input
            .record_axis()
            .filter(|&axis| *op == Op::Bind(axis))
            .map_or(0, |axis| shape.len(axis));
    }
    sources.sort_unstable();
    sources.dedup_by(|later, earlier| {
        let is_same = later.dataset == earlier.dataset;
        earlier.unchecked |= is_same && later.unchecked;
        earlier
            .start
            .take_if(|start| is_same && later.start != Some(*start));
        is_same
    });
    sources
}

/// Why a noisy sum of values from `sources` would not bound what one record adds.
fn entanglement(sources: &[Source], inputs: &[&Label]) -> Option<&'static str> {
    if sources.iter().any(|source| source.start.is_none())
        || !are_apart(sources.iter().map(|source| &*source.dataset))
    {
        return Some("one dataset was stacked in two ways, or opened in two versions");
    }
    inputs
        .iter()
        .any(|input| input.mixes_records)
        .then_some("a shared hinge or a subset")
}

impl Label {
    /// The label of the dataset `name`, whose rows are its records and whose columns may have
    /// `names`.
    pub fn dataset(name: &str, shape: Shape, names: Option<&[String]>) -> Self {
        let column = |index: usize| match names.and_then(|names| names.get(index)) {
            Some(column) => format!("column `{column}` of {name}"),
            None => format!("column {} of {name}", index + 1),
        };
        let mut headings: Vec<String> = names
            .into_iter()
            .flatten()
            .map(|name| normalize(name).to_lowercase())
            .collect();
        headings.sort_unstable();
        Self {
            sources: vec![Source {
                dataset: name.into(),
                unchecked: false,
                table: digest((shape.cols, headings)),
                start: first_row(),
            }],
            kind: Kind::Records {
                axis: Axis::Rows,
                cohort: 0,
                touched_by: None,
            },
            digest: digest(name),
            columns: (shape.cols <= MAX_CELLS_DESCRIBED)
                .then(|| (0..shape.cols).map(column).collect()),
            ..Self::from_analyst([true; 2])
        }
    }

    /// The same label for one `version` of the dataset. In another, a record may have moved.
    pub fn of_version(mut self, version: impl Hash) -> Self {
        self.sources
            .iter_mut()
            .for_each(|source| source.start = Some(digest(&version)));
        self
    }

    /// The label of a block that the analyst has sent.
    pub fn upload(block: &Block) -> Self {
        let shape = block.shape();
        let small = block
            .as_dense()
            .filter(|_| shape.cells() <= MAX_CELLS_DESCRIBED);
        let bits = small.map(|dense| dense.view().cells().map(f64::to_bits).collect::<Vec<_>>());
        let digest = bits.map_or_else(rand::random, |bits| digest((shape, bits)));
        Self {
            digest,
            ..Self::from_analyst(AXES.map(|axis| shape.len(axis) > 1))
        }
    }

    /// The label of an analyst's value that varies, or does not, from row to row and from column to
    /// column.
    pub(crate) fn from_analyst(varies: [bool; 2]) -> Self {
        Self {
            sources: Vec::new(),
            kind: Kind::Open { varies },
            digest: 0,
            columns: None,
            mixes_records: false,
            nature: Nature::default(),
            marks: Marks::default(),
        }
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

    /// Whether it holds records in their own order, so that an aggregate may fold them.
    pub(super) fn is_summable(&self) -> bool {
        matches!(
            self.kind,
            Kind::Records {
                touched_by: None,
                ..
            }
        )
    }

    /// Whether each of its rows is also computed from one record alone.
    pub(super) fn is_record_by_record(&self) -> bool {
        self.is_summable() && !self.mixes_records
    }

    /// Whether `parts` hold different records of one table, so that stacked along `axis` they count
    /// as a site's records. They must come from different datasets with the same columns, or a
    /// record could count twice.
    pub(crate) fn are_parts_of_one_table(parts: &[&Self], axis: Axis) -> bool {
        let tables = |part: &Self| {
            part.sources
                .iter()
                .map(|source| source.table)
                .collect::<BTreeSet<u64>>()
        };
        parts.iter().all(|part| {
            matches!(part.kind, Kind::Records { axis: along, touched_by: None, .. } if along == axis)
                && tables(part) == tables(parts[0])
                }) && are_apart(parts.iter().flat_map(|part| part.datasets()))
    }

    /// What to call a column of the value.
    pub(super) fn column(&self, index: usize) -> String {
        let known = self
            .columns
            .as_ref()
            .and_then(|columns| columns.get(index))
            .filter(|name| !name.is_empty());
        let datasets = || self.datasets().collect::<Vec<_>>().join(" and ");
        known.cloned().unwrap_or_else(|| {
            format!(
                "column {} of a value computed from {}",
                index + 1,
                datasets()
            )
        })
    }

    /// The label of the result of `op`, whose shape rule has accepted `shapes` and given `output`.
    pub fn derive(op: &Op, inputs: &[&Self], shapes: &[Shape], output: Shape) -> (Self, Verdict) {
        let sources = sources(op, inputs, shapes);
        let (kind, mut verdict) = Step {
            op,
            inputs,
            shapes,
            output,
        }
        .kind();
        if verdict == Verdict::Aggregate && matches!(op, Op::Guarded(op) if op.cost().is_some()) {
            verdict = entanglement(&sources, inputs).map_or(Verdict::Noisy, |cause| {
                Verdict::NeedsRows(Reason::Entangled(cause))
            });
        }
        let mixes_records = inputs.iter().any(|input| input.mixes_records)
            || matches!(
                op,
                Op::Guarded(Guarded::SharedHinge | Guarded::Cohort | Guarded::IsCommon)
            );
        let digest = digest((
            op,
            inputs.iter().map(|input| input.digest).collect::<Vec<_>>(),
        ));
        let columns = matches!(kind, Kind::Records { .. })
            .then(|| columns(op, inputs, shapes, output))
            .flatten();
        (
            Self {
                sources,
                kind,
                digest,
                columns,
                mixes_records,
                nature: Nature::after(op, inputs),
                marks: Marks::default(),
            },
            verdict,
        )
    }
}

fn columns(op: &Op, inputs: &[&Label], shapes: &[Shape], output: Shape) -> Option<Arc<[String]>> {
    let name = |input: usize, col: usize| {
        inputs[input]
            .columns
            .as_ref()
            .and_then(|names| names.get(col))
            .cloned()
            .unwrap_or_default()
    };
    match op {
        _ if output.cols > MAX_CELLS_DESCRIBED => None,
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
                .map(|col| {
                    super::frame::source_column(op, col)
                        .map(|col| name(0, col))
                        .unwrap_or_default()
                })
                .collect(),
        ),
        _ if op.is_elementwise() || matches!(op, Op::Filter { .. } | Op::Bind(Axis::Rows)) => {
            inputs
                .iter()
                .filter_map(|input| input.columns.clone())
                .find(|names| names.len() == output.cols)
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
    /// For each axis on which the step has this `effect`, of the inputs that hold no records:
    /// whether the input varies along it.
    fn open_axes(&self, effect: AxisEffect) -> impl Iterator<Item = bool> {
        self.inputs
            .iter()
            .enumerate()
            .flat_map(move |(position, input)| {
                AXES.into_iter().filter_map(move |axis| match input.kind {
                    Kind::Open { varies }
                        if self.op.axis_effect(self.shapes, position, axis) == effect =>
                    {
                        Some(varies[axis as usize])
                    }
                    _ => None,
                })
            })
    }

    /// The inputs that hold records.
    fn records(&self) -> impl Iterator<Item = Records<'_>> {
        self.inputs
            .iter()
            .enumerate()
            .filter_map(|(position, input)| {
                let Kind::Records {
                    axis,
                    cohort,
                    ref touched_by,
                } = input.kind
                else {
                    return None;
                };
                let (effect, count) = (
                    self.op.axis_effect(self.shapes, position, axis),
                    self.shapes[position].len(axis),
                );
                Some(Records {
                    axis,
                    effect,
                    cohort,
                    count,
                    touched_by: touched_by.as_ref(),
                })
            })
    }

    /// Whether it selects records by their values.
    fn filters(&self, records: &Records) -> bool {
        matches!(
            (self.op, records.effect),
            (Op::Filter { .. }, AxisEffect::Kept(Axis::Rows))
        )
    }

    /// Rule 3: what makes the result depend on the position of records, if anything does.
    fn touched_by(&self, first: &Records) -> Option<Arc<str>> {
        if let Some(earlier) = self.records().find_map(|records| records.touched_by) {
            return Some(earlier.clone());
        }
        let repeats =
            matches!(first.effect, AxisEffect::Kept(axis) if self.output.len(axis) != first.count);
        let lines_up = |other: Records| {
            (other.effect, other.cohort, other.count) == (first.effect, first.cohort, first.count)
        };
        let cause = if first.effect == AxisEffect::Reordered || (repeats && !self.filters(first)) {
            if let Op::Slice(_) = self.op {
                "a slice of rows".to_owned()
            } else {
                format!("`{}`", self.op)
            }
        } else if !self.records().all(lines_up) {
            format!("`{}` on values that do not hold the same records", self.op)
        } else if self.open_axes(first.effect).any(|varies| varies) {
            "a value from the analyst that varies by record".to_owned()
        } else {
            return None;
        };
        Some(cause.into())
    }

    /// Whole datasets have the cohort 0, however they are cut into files.
    fn stacked_cohort(&self) -> u64 {
        let parts: Vec<(u64, usize)> = self
            .records()
            .map(|records| (records.cohort, records.count))
            .collect();
        if parts.iter().all(|&(cohort, _)| cohort == 0) {
            0
        } else {
            digest(parts)
        }
    }

    /// Whether its result has no entry for each record, and yet shows single records.
    fn picks_out_values(&self) -> bool {
        match self.op {
            Op::Rank => self.inputs[0].record_axis().is_some(),
            op => matches!(op, Op::Brackets { .. } | Op::NonModalCount { .. }),
        }
    }

    fn kind(&self) -> (Kind, Verdict) {
        let Some(first) = self.records().next() else {
            let varies = AXES.map(|axis| {
                let constant =
                    self.open_axes(AxisEffect::Kept(axis)).reduce(|a, b| a || b) == Some(false);
                self.output.len(axis) > 1 && !constant
            });
            return (Kind::Open { varies }, Verdict::Harmless);
        };
        if *self.op == Op::Bind(first.axis)
            && Label::are_parts_of_one_table(self.inputs, first.axis)
        {
            return (
                Kind::Records {
                    axis: first.axis,
                    cohort: self.stacked_cohort(),
                    touched_by: None,
                },
                Verdict::Harmless,
            );
        }
        let summary = Kind::Open {
            varies: AXES.map(|axis| self.output.len(axis) > 1),
        };
        let not_releasable = || Verdict::NeedsRows(Reason::NotReleasable(self.op.to_string()));
        match (first.effect, self.touched_by(&first)) {
            _ if self.picks_out_values() => (summary, not_releasable()),
            (AxisEffect::Folded, Some(cause)) => (
                summary,
                Verdict::NeedsRows(Reason::Positional(cause.to_string())),
            ),
            (AxisEffect::Folded, None) => (
                summary,
                if may_release(self.op) {
                    Verdict::Aggregate
                } else {
                    not_releasable()
                },
            ),
            (AxisEffect::Kept(axis), touched_by) => {
                let cohort = if self.filters(&first) {
                    digest((first.cohort, self.inputs[1].digest))
                } else {
                    first.cohort
                };
                (
                    Kind::Records {
                        axis,
                        cohort,
                        touched_by,
                    },
                    Verdict::Harmless,
                )
            }
            (AxisEffect::Reordered, touched_by) => (
                Kind::Records {
                    axis: first.axis,
                    cohort: first.cohort,
                    touched_by,
                },
                Verdict::Harmless,
            ),
        }
    }
}

/// An input with one entry a record, and what a step does to those.
struct Records<'a> {
    axis: Axis,
    effect: AxisEffect,
    cohort: u64,
    count: usize,
    touched_by: Option<&'a Arc<str>>,
}

/// Rule 2: whether what `op` makes of records, where it folds them, may leave once it has passed
/// the checks. Every operation is named, so that a new one cannot be left undecided.
fn may_release(op: &Op) -> bool {
    match op {
        Op::Reduce(member, _) => *member != Reduction::Prod,
        Op::MatMul { .. } | Op::Gram(_) | Op::Table(_) | Op::Frame(_) | Op::Custom(_) => true,
        Op::QrFactor | Op::Cox(..) | Op::Guarded(_) => true,
        // These give the counts of small groups, which only the guarded operations may work with.
        Op::GroupDeviations
        | Op::GroupReduce(..)
        | Op::ClippedSum
        | Op::BinCounts
        | Op::NonModalCount { .. }
        | Op::Brackets { .. }
        | Op::Rank => false,
        // These fold no records.
        Op::Unary(_)
        | Op::Binary(_)
        | Op::IfElse
        | Op::Repeat(_)
        | Op::ArgExtreme { .. }
        | Op::Scan(_)
        | Op::ScanBy(_)
        | Op::Rolling(..)
        | Op::Slice(_)
        | Op::Transpose
        | Op::Bind(_)
        | Op::Assign(_)
        | Op::Reshape(_)
        | Op::Reverse
        | Op::Diagonal
        | Op::SortIndex { .. }
        | Op::Sort
        | Op::TakeRows
        | Op::Filter { .. }
        | Op::Seq { .. }
        | Op::Random { .. }
        | Op::RandomRows { .. }
        | Op::Sample { .. }
        | Op::Solve
        | Op::Factor(_) => false,
    }
}
