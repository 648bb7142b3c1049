//! An encoding as a frame, in SystemDS's form, so that scripts can keep it and write it.
//!
//! Each column lists `label·code` for its levels, `low·high` for its bins, or its number of hash
//! buckets. A last cell `value·missing` holds what is imputed.

use super::Frame;
use super::spec::{Method, Treatment};
use crate::coordinator::{Error, Result};
use crate::io::Table;
use crate::matrix::{Column, Columns, Text};
use crate::ops::{Code, Coding, ComputeError, Number};

const DOT: char = '·';
const FILL: &str = "·missing";

impl Frame {
    /// The metadata of `codings`, one for each of this frame's columns.
    pub(super) fn meta_of(&self, codings: &[Coding]) -> Result<Self> {
        let cells = |coding: &Coding| {
            let mut cells: Vec<String> = match &coding.code {
                Code::Value => Vec::new(),
                Code::Levels(levels) => levels
                    .iter()
                    .zip(1..)
                    .map(|(label, code)| format!("{label}{DOT}{code}"))
                    .collect(),
                Code::Bins(edges) => edges
                    .windows(2)
                    .map(|ends| format!("{:?}{DOT}{:?}", ends[0].0, ends[1].0))
                    .collect(),
                Code::Hash(buckets) => vec![buckets.to_string()],
            };
            cells.extend(coding.fill.iter().map(|fill| format!("{fill}{FILL}")));
            cells
        };
        let (session, lists) = (
            &self.cells.session,
            codings.iter().map(cells).collect::<Vec<_>>(),
        );
        let rows = lists.iter().map(Vec::len).fold(1, usize::max);
        let column = |cells: &Vec<String>| {
            Text::from_cells((0..rows).map(|row| cells.get(row)), session.engine().pool())
                .map(Column::Text)
        };
        let columns = lists
            .iter()
            .map(column)
            .collect::<Result<_, _>>()
            .map_err(ComputeError::from)?;
        let block = Columns::new(rows, columns)
            .map_err(ComputeError::from)?
            .into();
        session.frame(Table {
            block,
            names: Some(self.names.to_vec()),
        })
    }

    /// The codings that this metadata holds for `treatments`, one for each of its columns.
    pub(super) fn codings(&self, treatments: &[Treatment]) -> Result<Vec<Coding>> {
        let coding = |(source, (treatment, mut cells)): (usize, (&Treatment, Vec<String>))| {
            let fill = cells
                .pop_if(|cell| cell.ends_with(FILL))
                .map(|cell| cell[..cell.len() - FILL.len()].to_owned());
            let code = match treatment.method {
                Method::Keep => Some(Code::Value),
                Method::Recode => levels(&cells).map(Code::Levels),
                Method::Bin(_, bins) => edges(&cells)
                    .filter(|edges| edges.len() == bins + 1)
                    .map(Code::Bins),
                Method::Hash(buckets) => Some(Code::Hash(buckets)),
            };
            let fill = match &treatment.fill {
                None => Some(None),
                Some(super::spec::Fill::Constant(value)) => Some(Some(value.clone())),
                Some(_) => fill.map(Some),
            };
            let unfit = || {
                Error::value(format!(
                    "the metadata of column {:?} was not made with this spec",
                    self.names[source]
                ))
            };
            let (code, fill) = code.zip(fill).ok_or_else(unfit)?;
            Ok(Coding {
                source,
                fill,
                code,
                one_hot: treatment.one_hot,
            })
        };
        treatments
            .iter()
            .zip(self.labels()?)
            .enumerate()
            .map(coding)
            .collect()
    }
}

/// The labels in the order of their codes, which SystemDS lists in any order.
fn levels(cells: &[String]) -> Option<Vec<String>> {
    let mut levels = vec![None; cells.len()];
    for cell in cells {
        let (label, code) = cell.rsplit_once(DOT)?;
        *levels.get_mut(code.parse::<usize>().ok()?.checked_sub(1)?)? = Some(label.to_owned());
    }
    levels.into_iter().collect()
}

fn edges(cells: &[String]) -> Option<Vec<Number>> {
    let bins: Vec<(&str, &str)> = cells
        .iter()
        .map(|cell| cell.split_once(DOT))
        .collect::<Option<_>>()?;
    let edges = std::iter::once(bins.first()?.0).chain(bins.iter().map(|bin| bin.1));
    edges.map(|edge| edge.parse().ok().map(Number)).collect()
}
