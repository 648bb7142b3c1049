//! Lines up the columns of the sites' tables by name.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::coordinator::api::open::{Dataset, misfit};
use crate::coordinator::{Error, Frame, Matrix, Result, Session};
use crate::io::{ReadOptions, Schema, normalize};
use crate::matrix::{ColumnKind, Rect};
use crate::ops::{FrameOp, Op};

/// The sites' tables as one.
pub(crate) struct Joined {
    pub cells: Matrix,
    pub names: Vec<String>,
    pub kinds: Vec<ColumnKind>,
    /// The categories that the owners list, by column.
    pub levels: BTreeMap<usize, Vec<String>>,
}

/// Why one list of names is not another in some order.
pub(super) enum Mismatch<'a> {
    Lacks(&'a str),
    Adds(&'a str),
    Repeats(&'a str),
}

fn folded(name: &str) -> String {
    normalize(name).to_lowercase()
}

/// The position of `name` among `names`. Letter case decides only between names that differ in
/// nothing else.
pub(super) fn position(names: &[String], name: &str) -> Result<usize> {
    let matching = |key: fn(&str) -> String| {
        (0..names.len())
            .filter(|&col| key(&names[col]) == key(name))
            .collect::<Vec<_>>()
    };
    match (&matching(normalize)[..], &matching(folded)[..]) {
        (&[col], _) | (_, &[col]) => Ok(col),
        (_, []) => Err(Error::value(format!(
            "there is no column {name:?}{}",
            suggestion(names, name)
        ))),
        _ => Err(Error::value(format!(
            "more than one column is called {name:?}"
        ))),
    }
}

fn suggestion<'a>(names: impl IntoIterator<Item = &'a String>, name: &str) -> String {
    let scored = names
        .into_iter()
        .map(|other| (strsim::jaro_winkler(&folded(other), &folded(name)), other));
    let closest = scored
        .filter(|&(score, _)| score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    closest
        .map(|(_, other)| format!(" (did you mean {other:?}?)"))
        .unwrap_or_default()
}

/// The position among `names` of each of `wanted`, if they are the same names.
pub(super) fn order<'a>(
    names: &'a [String],
    wanted: &'a [String],
) -> Result<Vec<usize>, Mismatch<'a>> {
    if names == wanted {
        return Ok((0..names.len()).collect());
    }
    let by = |key: fn(&str) -> String| {
        let mut places = FxHashMap::default();
        if let Some((_, name)) = names
            .iter()
            .enumerate()
            .find(|&(col, name)| places.insert(key(name), col).is_some())
        {
            return Err(Mismatch::Repeats(name));
        }
        let order = wanted
            .iter()
            .map(|name| places.remove(&key(name)).ok_or(Mismatch::Lacks(name)));
        let order = order.collect::<Result<Vec<usize>, _>>()?;
        places
            .into_values()
            .min()
            .map_or(Ok(order), |col| Err(Mismatch::Adds(&names[col])))
    };
    by(normalize).or_else(|_| by(folded))
}

impl Session {
    /// Opens the datasets at `addresses` and joins them. Those that cover the same columns are
    /// lined up by name, in the order of the first that has names.
    pub(crate) fn open_aligned(
        &self,
        addresses: &[impl AsRef<str>],
        ranges: Option<&[Rect]>,
        options: &ReadOptions,
    ) -> Result<Joined> {
        let mut datasets = self.open(addresses, options)?;
        if let Some(used) = &options.used_columns {
            if ranges.is_some() || !options.frame {
                return Err(Error::value("`usedColumns` needs a frame with no `ranges`"));
            }
            self.keep_columns(&mut datasets, used)?;
        }
        let mut stacks = BTreeMap::<_, Vec<&mut Dataset>>::new();
        for (index, dataset) in datasets.iter_mut().enumerate() {
            let cols = ranges
                .and_then(|ranges| ranges.get(index))
                .map(|rect| (rect.cols.start, rect.cols.end));
            stacks.entry(cols).or_default().push(dataset);
        }
        let (mut headings, mut levels) = (Vec::new(), BTreeMap::<usize, Vec<String>>::new());
        for (cols, mut stack) in stacks {
            self.align(&mut stack)?;
            for (col, more) in stack.iter().flat_map(|dataset| &dataset.levels) {
                let known = levels
                    .entry(cols.map_or(0, |cols| cols.0) + col)
                    .or_default();
                known.extend(Vec::from_iter(
                    more.iter().filter(|level| !known.contains(level)).cloned(),
                ));
            }
            headings.push((
                cols.map_or(0, |cols| cols.0),
                stack
                    .iter()
                    .find_map(|dataset| dataset.schema.names.clone()),
                kinds(&stack)?,
            ));
        }
        let cells = self.join(datasets, ranges)?;
        // A wide matrix needs neither names nor kinds.
        let cols = if options.frame { cells.shape().cols } else { 0 };
        let mut joined = Joined {
            cells,
            names: (0..cols).map(Schema::default_name).collect(),
            kinds: vec![ColumnKind::Empty; cols],
            levels,
        };
        for (first, names, kinds) in headings {
            joined
                .names
                .iter_mut()
                .skip(first)
                .zip(names.into_iter().flatten())
                .for_each(|(to, name)| *to = name);
            joined
                .kinds
                .iter_mut()
                .skip(first)
                .zip(kinds)
                .for_each(|(to, kind)| *to = super::mixed(*to, kind));
        }
        Ok(joined)
    }

    /// Leaves each dataset with the `used` columns alone.
    fn keep_columns(&self, datasets: &mut [Dataset], used: &[String]) -> Result<()> {
        if datasets
            .iter()
            .any(|dataset| dataset.schema.names.is_none())
        {
            // Position is all that such a file has, so every column must line up.
            self.align(&mut Vec::from_iter(&mut *datasets))?;
        }
        let first_names = datasets
            .iter()
            .find_map(|dataset| dataset.schema.names.clone());
        for dataset in datasets {
            let unnamed = || {
                (0..dataset.schema.shape.cols)
                    .map(Schema::default_name)
                    .collect()
            };
            let names = dataset
                .schema
                .names
                .clone()
                .or_else(|| first_names.clone())
                .unwrap_or_else(unnamed);
            if names.len() != dataset.schema.shape.cols {
                return Err(misfit(format!(
                    "`{}` has no header, and not the {} columns of the others",
                    dataset.address,
                    names.len()
                )));
            }
            let mut kept = Vec::new();
            // The column of sites is made here, unless the files have one.
            let is_made = |name: &&String| *name == Frame::SITE && position(&names, name).is_err();
            for name in used.iter().filter(|name| !is_made(name)) {
                let col = position(&names, name)
                    .map_err(|cause| Error::value(format!("{cause} in `{}`", dataset.address)))?;
                kept.extend((!kept.contains(&col)).then_some(col));
            }
            kept.extend((kept.is_empty() && !names.is_empty()).then_some(0));
            dataset.schema.names = Some(kept.iter().map(|&col| names[col].clone()).collect());
            self.reorder(dataset, kept)?;
        }
        Ok(())
    }

    /// Gives `dataset` the columns in `order`. The caller sets their names.
    fn reorder(
        &self,
        Dataset {
            node,
            schema,
            levels,
            ..
        }: &mut Dataset,
        order: Vec<usize>,
    ) -> Result<()> {
        levels.retain_mut(|(col, _)| {
            order
                .iter()
                .position(|old| old == col)
                .map(|new| *col = new)
                .is_some()
        });
        schema.kinds = schema
            .kinds
            .take()
            .map(|kinds| order.iter().map(|&col| kinds[col]).collect());
        *node = self.node(
            node.place(),
            Op::Frame(FrameOp::Select(order.into())),
            [node.clone()],
        )?;
        schema.shape = node.shape();
        Ok(())
    }

    fn align(&self, stack: &mut [&mut Dataset]) -> Result<()> {
        let named = stack
            .iter()
            .find_map(|dataset| Some((dataset.address.clone(), dataset.schema.names.clone()?)));
        let Some((model, wanted)) = named else {
            return Ok(());
        };
        let mut reordered = false;
        for dataset in stack.iter_mut() {
            let Dataset {
                address, schema, ..
            } = &**dataset;
            let Some(names) = &schema.names else { continue };
            let order = order(names, &wanted).map_err(|mismatch| {
                misfit(match mismatch {
                    Mismatch::Lacks(name) => {
                        let hint = suggestion(names.iter().filter(|name| position(&wanted, name).is_err()), name);
                        format!("`{address}` lacks the column {name:?}, which `{model}` has{hint}")
                    }
                    Mismatch::Adds(name) => format!("`{address}` has a column {name:?}, which `{model}` lacks"),
                    Mismatch::Repeats(name) => format!(
                        "`{address}` has more than one column {name:?}, so it cannot be lined up with `{model}`"
                    ),
                })
            })?;
            if !order.is_sorted() {
                reordered = true;
                dataset.schema.names = Some(wanted.clone());
                self.reorder(dataset, order)?;
            }
        }
        let unnamed = stack
            .iter()
            .find(|dataset| dataset.schema.names.is_none() && dataset.schema.shape.rows > 0);
        match unnamed.map(|dataset| &dataset.address) {
            Some(address) if reordered => {
                return Err(misfit(format!(
                    "`{address}` has no header, and the other sites order their columns in different ways"
                )));
            }
            Some(address) => {
                let message = format!(
                    "`{address}` has no header, so its columns are taken to be in the order of `{model}`"
                );
                self.notify(message);
            }
            None => {}
        }
        Ok(())
    }
}

/// The kind of each column of frames that have been lined up, which must agree on it.
fn kinds(stack: &[&mut Dataset]) -> Result<Vec<ColumnKind>> {
    let cols = stack
        .iter()
        .filter_map(|dataset| dataset.schema.kinds.as_ref())
        .map(Vec::len)
        .max()
        .unwrap_or(0);
    let kind = |col: usize| {
        let holds = |kind| {
            stack.iter().find(|dataset| {
                dataset
                    .schema
                    .kinds
                    .as_ref()
                    .and_then(|kinds| kinds.get(col))
                    == Some(&kind)
            })
        };
        let (dates, text) = (holds(ColumnKind::Dates), holds(ColumnKind::Text));
        match (holds(ColumnKind::Numbers), text.or(dates)) {
            (Some(numbers), Some(text)) => {
                let name = stack
                    .iter()
                    .find_map(|dataset| dataset.schema.names.as_ref()?.get(col).cloned());
                Err(misfit(format!(
                    "column {:?} holds numbers in `{}` but text in `{}`: if some of that text means a missing value, list it in `naStrings`. If all of it is text, name the column in `textColumns`",
                    name.unwrap_or_else(|| Schema::default_name(col)),
                    numbers.address,
                    text.address,
                )))
            }
            (Some(_), None) => Ok(ColumnKind::Numbers),
            (None, Some(_)) if text.is_none() => Ok(ColumnKind::Dates),
            (None, Some(_)) => Ok(ColumnKind::Text),
            (None, None) => Ok(ColumnKind::Empty),
        }
    };
    (0..cols).map(kind).collect()
}
