//! Frames: tables with named columns of numbers or text, local or split over sites.

mod align;
mod cohort;
mod counts;
mod files;
mod meta;
mod spec;
mod statistics;
mod transform;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::counts::{Count, Counts};
pub use self::spec::TransformSpec;
use crate::coordinator::{Error, Matrix, Result, Session};
use crate::io::{Schema, Table};
use crate::matrix::{Axis, ColumnKind, Columns, Rect, Shape};
use crate::ops::{Coding, ComputeError, FrameOp, Op, Over, ShapeError, Unary};
use crate::policy::Level;

/// A table with named columns of numbers or text. Like a [`Matrix`] it is lazy, and its records
/// stay at their sites.
///
/// Positions start at 0. Names are matched without regard to letter case or surrounding spaces.
#[derive(Clone)]
pub struct Frame {
    /// Its parts are frames, or matrices where every column holds numbers.
    cells: Matrix,
    names: Arc<[String]>,
    kinds: Arc<[ColumnKind]>,
    /// The categories that the owner or the analyst has listed for each column, in order.
    listed: Arc<[Arc<[String]>]>,
}

impl Session {
    /// A local frame.
    pub fn frame(&self, table: Table) -> Result<Frame> {
        let Schema { names, kinds, .. } = table.schema();
        Frame::new(self.block(table.block), names, kinds)
    }
}

impl Matrix {
    /// The same cells as a frame, with columns called `C1`, `C2` and so on.
    pub fn to_frame(&self) -> Result<Frame> {
        Frame::new(self.with_frame_op(FrameOp::ToFrame)?, None, None)
    }

    /// A frame of one column, with the one of `levels` that each cell of this column numbers from 1.
    pub(crate) fn to_labels(&self, levels: &[String]) -> Result<Frame> {
        let coding = Coding::of_levels(0, levels);
        let kind = if coding.code.values().is_some() {
            ColumnKind::Numbers
        } else {
            ColumnKind::Text
        };
        let labels = self.with_frame_op(FrameOp::Decode([coding].into()))?;
        Ok(Frame::new(labels, None, Some(vec![kind]))?.with_levels(0, levels))
    }

    /// `op` on each site's records.
    fn with_frame_op(&self, op: FrameOp) -> Result<Self> {
        match op {
            // These work cell by cell, so a split by columns stays as it is.
            FrameOp::ToFrame | FrameOp::ToMatrix | FrameOp::Missing => {
                Self::from_tiles(&self.session, self.shape(), self.tiles(), |rect, place| {
                    self.session
                        .node(place, Op::Frame(op.clone()), [self.gather(rect, place)?])
                })
            }
            _ => Self::map_records(&Op::Frame(op), &[self]),
        }
    }

    /// `items` in runs whose columns the same sites hold, each with those columns and the number of
    /// the first. An operation that runs on each on its own moves nothing, even in a split by
    /// columns.
    fn strips<'a, T>(
        &self,
        items: &'a [T],
        col: impl Fn(&T) -> usize,
    ) -> Result<Vec<(&'a [T], Self, usize)>> {
        let spans = crate::coordinator::placement::layout::cuts(
            self.tiles().map(|(rect, _)| rect),
            Axis::Cols,
        );
        let span = |item: &T| {
            spans
                .iter()
                .find(|span| span.range().contains(&col(item)))
                .copied()
        };
        let strip = |run: &'a [T]| {
            let absent = || {
                ShapeError::new(
                    "select",
                    format!("a column {}", col(&run[0]).saturating_add(1)),
                    &[self.shape()],
                )
            };
            let span = span(&run[0]).ok_or_else(absent)?;
            Ok((run, self.slice_axis(Axis::Cols, span.range())?, span.start))
        };
        items
            .chunk_by(|a, b| span(a) == span(b))
            .map(strip)
            .collect()
    }

    /// `strips` side by side, with as many rows as this matrix even if there are none.
    fn side_by_side(&self, strips: Vec<Self>) -> Result<Self> {
        if strips.is_empty() {
            self.slice_axis(Axis::Cols, 0..0)
        } else {
            Self::bind(Axis::Cols, &strips)
        }
    }
}

impl Frame {
    fn new(
        cells: Matrix,
        names: Option<Vec<String>>,
        kinds: Option<Vec<ColumnKind>>,
    ) -> Result<Self> {
        let cols = cells.shape().cols;
        let kinds = kinds
            .unwrap_or_else(|| vec![ColumnKind::Numbers; cols])
            .into();
        let unnamed = Self {
            cells,
            names: Arc::default(),
            kinds,
            listed: vec![Arc::default(); cols].into(),
        };
        unnamed.with_names(names.unwrap_or_else(|| (0..cols).map(Schema::default_name).collect()))
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        self.cells.shape()
    }

    /// The name of each column.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether any column has a name other than the one that its position gives it.
    pub(crate) fn is_named(&self) -> bool {
        self.names
            .iter()
            .enumerate()
            .any(|(col, name)| *name != Schema::default_name(col))
    }

    /// What each column holds.
    pub fn kinds(&self) -> &[ColumnKind] {
        &self.kinds
    }

    /// The lazy value behind it, which tells where it lies and which [`Session::compute`] takes.
    pub fn cells(&self) -> &Matrix {
        &self.cells
    }

    /// The same cells under other names.
    pub fn with_names(&self, names: Vec<String>) -> Result<Self> {
        if names.len() != self.shape().cols {
            let needs = format!("a frame of {} columns for as many names", names.len());
            return Err(ShapeError::new("colnames", needs, &[self.shape()]).into());
        }
        Ok(Self {
            names: names.into(),
            ..self.clone()
        })
    }

    /// The same frame with the one column of `values` under `name`, in place of any column that has
    /// that name.
    pub fn with_column(&self, name: &str, values: &Self) -> Result<Self> {
        let cols = self.shape().cols;
        let both = Self::bind(
            Axis::Cols,
            &[self.clone(), values.with_names(vec![name.to_owned()])?],
        )?;
        match self.position(name) {
            Ok(old) => both.select(&Vec::from_iter(
                (0..cols).map(|col| if col == old { cols } else { col }),
            )),
            Err(_) => Ok(both),
        }
    }

    /// The same frame, with `levels` as the categories of the column `col`. They set the order of its
    /// levels, and at `private` they spare the budget a search for their names.
    pub fn with_levels(&self, col: usize, levels: &[impl AsRef<str>]) -> Self {
        let levels: Arc<[String]> = levels
            .iter()
            .map(|level| crate::io::normalize(level.as_ref()))
            .collect();
        let list = |(at, listed): (usize, &Arc<[String]>)| {
            if at == col {
                levels.clone()
            } else {
                listed.clone()
            }
        };
        Self {
            listed: self.listed.iter().enumerate().map(list).collect(),
            ..self.clone()
        }
    }

    /// The position of the column called `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        align::position(&self.names, name)
    }

    /// These columns, in this order.
    pub fn select(&self, cols: &[usize]) -> Result<Self> {
        let select = |(run, strip, first): (&[usize], Matrix, usize)| {
            strip.with_frame_op(FrameOp::Select(run.iter().map(|col| col - first).collect()))
        };
        let strips = self
            .cells
            .strips(cols, |&col| col)?
            .into_iter()
            .map(select)
            .collect::<Result<_>>()?;
        Ok(self.with_columns(self.cells.side_by_side(strips)?, cols.iter().copied()))
    }

    /// The columns with these names, in this order.
    pub fn columns(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.select(
            &names
                .iter()
                .map(|name| self.position(name.as_ref()))
                .collect::<Result<Vec<_>>>()?,
        )
    }

    fn with_columns(&self, cells: Matrix, cols: impl Iterator<Item = usize> + Clone) -> Self {
        let names = cols.clone().map(|col| self.names[col].clone()).collect();
        Self {
            cells,
            names,
            listed: cols.clone().map(|col| self.listed[col].clone()).collect(),
            kinds: cols.map(|col| self.kinds[col]).collect(),
        }
    }

    /// The cells in `rect`. If no column has a name of its own, they are numbered afresh.
    pub fn slice(&self, rect: Rect) -> Result<Self> {
        let slice = self.with_columns(self.cells.slice(rect)?, rect.cols.range());
        if self.is_named() {
            Ok(slice)
        } else {
            Self::new(slice.cells, None, Some(slice.kinds.to_vec()))
        }
    }

    /// This frame with `patch` in the cells `rect`. Beside text, numbers become text.
    pub fn assign(&self, rect: Rect, patch: &Self) -> Result<Self> {
        self.clone().into_assigned(rect, patch)
    }

    /// [`Self::assign`], which works in place on a local frame that has no other handle.
    pub(crate) fn into_assigned(self, rect: Rect, patch: &Self) -> Result<Self> {
        Op::Assign(rect).shape(&[self.shape(), patch.shape()])?;
        let mut kinds = self.kinds.to_vec();
        for (kind, &new) in kinds[rect.cols.range()].iter_mut().zip(patch.kinds()) {
            *kind = if rect.rows.len() == self.shape().rows {
                new
            } else {
                mixed(*kind, new)
            };
        }
        let cells = self.cells.assign(rect, &patch.cells)?;
        Ok(Self {
            cells,
            names: self.names,
            kinds: kinds.into(),
            listed: self.listed,
        })
    }

    /// `frames` one after another along `axis`. Rows go by name where the frames have the same
    /// names in other orders.
    pub fn bind(axis: Axis, frames: &[Self]) -> Result<Self> {
        Op::Bind(axis).shape(&frames.iter().map(Self::shape).collect::<Vec<_>>())?;
        let cells = |frames: &[Self]| {
            Matrix::bind(
                axis,
                &frames
                    .iter()
                    .map(|frame| frame.cells.clone())
                    .collect::<Vec<_>>(),
            )
        };
        if axis == Axis::Cols {
            let names = frames
                .iter()
                .any(Self::is_named)
                .then(|| frames.iter().flat_map(Self::names).cloned().collect());
            let kinds = frames.iter().flat_map(Self::kinds).copied().collect();
            let listed = frames
                .iter()
                .flat_map(|frame| frame.listed.iter().cloned())
                .collect();
            return Ok(Self {
                listed,
                ..Self::new(cells(frames)?, names, Some(kinds))?
            });
        }
        let names = &frames[0].names;
        let frames = frames
            .iter()
            .map(|frame| frame.in_order_of(names))
            .collect::<Result<Vec<_>>>()?;
        let kind = |col: usize| {
            frames
                .iter()
                .map(|frame| frame.kinds[col])
                .fold(ColumnKind::Empty, mixed)
        };
        Ok(Self {
            cells: cells(&frames)?,
            names: names.clone(),
            kinds: (0..names.len()).map(kind).collect(),
            listed: frames[0].listed.clone(),
        })
    }

    /// With its columns in the order of `names`, if it has just those.
    fn in_order_of(&self, names: &[String]) -> Result<Self> {
        match align::order(&self.names, names) {
            Ok(order) if !order.is_sorted() => self.select(&order),
            _ => Ok(self.clone()),
        }
    }

    /// The records for which the column `keep` is not 0. The sites release how many each keeps.
    pub fn filter(&self, keep: &Matrix) -> Result<Self> {
        Ok(Self {
            cells: self.cells.remove_empty(Axis::Rows, Some(keep))?,
            ..self.clone()
        })
    }

    /// A matrix with 1 where a value is missing, and 0 elsewhere.
    pub fn missing(&self) -> Result<Matrix> {
        self.cells.with_frame_op(FrameOp::Missing)
    }

    /// The records that have a value in each of `cols`.
    pub fn complete(&self, cols: &[usize]) -> Result<Self> {
        if cols.is_empty() {
            return Ok(self.clone());
        }
        self.filter(
            &self
                .select(cols)?
                .missing()?
                .sum(Over::Cols)?
                .unary(Unary::Not)?,
        )
    }

    /// A matrix with 1 where a cell holds `label`, and 0 elsewhere. If no cell does, it leaves a
    /// notice.
    pub fn equals(&self, label: &str) -> Result<Matrix> {
        let label = [crate::io::normalize(label)];
        let coding = |source| Coding::of_levels(source, &label).one_hot();
        let (holds, session) = (
            self.encode(&(0..self.shape().cols).map(coding).collect::<Vec<_>>())?,
            &self.cells.session,
        );
        // A refusal to count them means that a few records have the label.
        if !session.is_planning()
            && holds.release_level() != Level::Private
            && holds.shape().cells() > 0
            && holds
                .sum(Over::All)?
                .to_scalar()
                .is_ok_and(|count| count == 0.0)
        {
            session.notify(format!("no record has the label {label:?}"));
        }
        Ok(holds)
    }

    /// The same cells as a matrix. Text must spell numbers, `TRUE` or `FALSE`, and dates become
    /// days since 1970.
    pub fn to_matrix(&self) -> Result<Matrix> {
        self.expect_numbers(0..self.shape().cols)?;
        self.cells.with_frame_op(FrameOp::ToMatrix)
    }

    /// Converts any text among `cols` now, one column at a time, so that a failure can name its
    /// column.
    fn expect_numbers(&self, cols: impl IntoIterator<Item = usize>) -> Result<()> {
        for col in cols
            .into_iter()
            .filter(|&col| self.kinds.get(col) == Some(&ColumnKind::Text))
        {
            let numbers = self
                .select(&[col])
                .and_then(|column| column.cells.with_frame_op(FrameOp::ToMatrix));
            numbers.and_then(|numbers| self.cells.session.compute([&numbers])).map_err(|error| match error.kind() {
                crate::coordinator::ErrorKind::Value => Error::value(format!(
                    "column {:?} holds text that is not a number{}: leave it out, or recode, dummycode or hash it",
                    self.names[col],
                    error.site().map(|site| format!(" at site `{site}`")).unwrap_or_default(),
                )),
                _ => error,
            })?;
        }
        Ok(())
    }

    /// Computes it and brings it to the coordinator, where the sites allow that.
    pub fn collect(&self) -> Result<Table> {
        Ok(Table {
            block: self.columns_here()?.into(),
            names: Some(self.names.to_vec()),
        })
    }

    /// The cells that [`Self::collect`] gives.
    pub(crate) fn columns_here(&self) -> Result<Columns> {
        Ok(self
            .cells
            .collect()?
            .to_columns(self.cells.session.engine().pool())
            .map_err(ComputeError::from)?)
    }

    /// For a plan: [`Matrix::absorb`], for frames with the same columns.
    pub(crate) fn absorb(&mut self, other: &Self) -> Option<bool> {
        (self.names == other.names && self.kinds == other.kinds)
            .then(|| self.cells.absorb(&other.cells))?
    }

    /// See [`Matrix::moved_to`].
    pub(crate) fn moved_to(&self, planner: &Session) -> Self {
        Self {
            cells: self.cells.moved_to(planner),
            ..self.clone()
        }
    }

    /// For a plan: a local frame like this one, as reading it from a file would give.
    pub(crate) fn as_read_back(&self) -> Result<Self> {
        if !self.cells.is_federated() {
            return Ok(self.clone());
        }
        Ok(Self {
            cells: self.cells.session.fill(self.shape(), 1.0)?.forgotten(),
            ..self.clone()
        })
    }
}

/// The kind of a column that holds values of both kinds.
fn mixed(a: ColumnKind, b: ColumnKind) -> ColumnKind {
    match (a, b) {
        (ColumnKind::Empty, kind) | (kind, ColumnKind::Empty) => kind,
        _ if a == b => a,
        _ => ColumnKind::Text,
    }
}

/// Shows the columns and the parts, and fetches nothing.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.names.iter().zip(self.kinds()).collect();
        f.debug_struct("Frame")
            .field("columns", &columns)
            .field("cells", &self.cells)
            .finish()
    }
}
