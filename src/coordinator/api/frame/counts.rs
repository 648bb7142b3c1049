//! Counts by category, in which each site hides what is small and gives the rest.

use super::Frame;
use crate::coordinator::{Error, Matrix, Result};
use crate::ops::{Coding, Guarded, Op};
use crate::policy::{Level, Rho};

/// The most levels that a column of a table may have.
const MAX_LEVELS: usize = 300;

/// A count over the sites.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    /// The total at the sites that give it.
    pub given: usize,
    /// Whether some site does not.
    pub is_hidden: bool,
}

/// The records at each level of one column, or at each pair of levels of two.
pub(crate) struct Counts {
    pub levels: Vec<String>,
    /// A row for each level, and a last one for the values that no site names. Each has a count for
    /// each group and for the unnamed ones, or one count where there are no groups.
    pub cells: Vec<Vec<Count>>,
    /// The sites that hide a count.
    pub hiding: Vec<String>,
}

/// One site's times to the events, or to the censoring, of one group: each step's mean time and its
/// size. It is missing if the site withholds it.
pub(crate) type Steps = Option<Vec<(f64, usize)>>;

impl Frame {
    /// The values of each of `cols` that some site names, because a whole group of its records has
    /// them.
    pub(crate) fn common_levels(&self, cols: &[usize]) -> Result<Vec<Vec<String>>> {
        self.named_levels(cols, || Guarded::CommonLevels {
            most: MAX_LEVELS + 1,
        })
    }

    /// The levels of each of `cols`, and what was spent of `budget`. Those of a column with no list
    /// are the values whose noisy counts pass a threshold at some site.
    pub(crate) fn noisy_levels(
        &self,
        cols: &[usize],
        budget: Rho,
    ) -> Result<(Vec<Vec<String>>, Rho)> {
        let unlisted = Vec::from_iter(
            cols.iter()
                .copied()
                .filter(|&col| self.listed[col].is_empty()),
        );
        let cost = budget.share(1.0 / unlisted.len().max(1) as f64);
        let spent = unlisted.iter().map(|_| cost).sum();
        self.cells.note_spending(spent);
        let search = || Guarded::NoisyLevels {
            most: MAX_LEVELS + 1,
            cost: cost.0,
            draw: rand::random(),
        };
        let mut found = self.named_levels(&unlisted, search)?.into_iter();
        let levels = |&col: &usize| match &self.listed[col][..] {
            [] => found.next().unwrap_or_default(),
            listed => listed.to_vec(),
        };
        Ok((cols.iter().map(levels).collect(), spent))
    }

    /// Leaves a notice for each of `labels` that no record has, in a frame of one column. One may be
    /// mistyped.
    pub(crate) fn note_absent(&self, labels: &[String]) -> Result<()> {
        let session = self.cells.session();
        if self.cells.release_level() == Level::Private || labels.len() > MAX_LEVELS {
            return Ok(());
        }
        let counts = self.counts((0, labels), None)?()?;
        for (label, row) in labels.iter().zip(&counts.cells) {
            if row[0].given == 0 && !row[0].is_hidden {
                session.qualify(format!("no record has the label {label:?}"));
            }
        }
        Ok(())
    }

    fn named_levels(&self, cols: &[usize], op: impl Fn() -> Guarded) -> Result<Vec<Vec<String>>> {
        let ask = |&col: &usize| Matrix::by_site(Op::Guarded(op()), &[&self.select(&[col])?.cells]);
        let merge = |(&col, sites): (&usize, Vec<(_, Matrix)>)| {
            let mut levels = Vec::new();
            for (_, list) in sites {
                levels.append(&mut Frame::new(list, None, None)?.labels()?[0]);
            }
            self.sort_levels(col, &mut levels);
            self.note_variants(col, &levels);
            if levels.len() > MAX_LEVELS {
                let name = &self.names[col];
                return Err(Error::value(format!(
                    "`{name}` has more than {MAX_LEVELS} categories: merge some, or put numbers into bands with `cut`"
                )));
            }
            Ok(levels)
        };
        let lists = cols.iter().map(ask).collect::<Result<Vec<_>>>()?;
        cols.iter().zip(lists).map(merge).collect()
    }

    /// Asks for the counts of the `levels` of `col`, within the `groups` of another column if there
    /// are any. All that are asked for before one is awaited share a round trip.
    pub(crate) fn counts(
        &self,
        (col, levels): (usize, &[String]),
        groups: Option<(usize, &[String])>,
    ) -> Result<impl FnOnce() -> Result<Counts> + use<>> {
        let sides = Vec::from_iter([(col, levels)].into_iter().chain(groups));
        let columns = self.select(&Vec::from_iter(sides.iter().map(|&(col, _)| col)))?;
        let codings = sides
            .iter()
            .enumerate()
            .map(|(source, (_, levels))| Coding::of_levels(source, levels));
        let sites = Matrix::by_site(
            Op::Guarded(Guarded::Counts(codings.collect())),
            &[&columns.cells],
        )?;
        let row = vec![Count::default(); groups.map_or(1, |(_, groups)| groups.len() + 1)];
        let mut total = Counts {
            levels: levels.to_vec(),
            cells: vec![row; levels.len() + 1],
            hiding: Vec::new(),
        };
        Ok(move || {
            for (site, counts) in sites {
                let counts = counts.to_dense()?.to_vec();
                total
                    .hiding
                    .extend(site.filter(|_| counts.iter().any(|count| count.is_nan())));
                for (total, count) in total.cells.iter_mut().flatten().zip(counts) {
                    total.given = total.given.saturating_add(count as usize);
                    total.is_hidden |= count.is_nan();
                }
            }
            Ok(total)
        })
    }

    /// For a frame of times, event flags and `groups`: each site's name, and for each group its steps
    /// of events and of censoring.
    pub(crate) fn life_tables(&self, groups: &[String]) -> Result<Vec<(String, Vec<[Steps; 2]>)>> {
        let op = Guarded::LifeTable(Coding::of_levels(2, groups).into());
        let read = |(site, table): (Option<String>, Matrix)| {
            let cells = table.to_dense()?.to_vec();
            let series = |rows: &[[f64; 4]], col: usize| {
                let steps = rows
                    .iter()
                    .map(|row| (row[col], row[col + 1] as usize))
                    .filter(|&(_, size)| size > 0);
                (!rows[0][col + 1].is_nan()).then(|| steps.collect())
            };
            let groups = cells.as_chunks().0.chunks(Guarded::LIFE_TABLE_STEPS);
            Ok((
                site.unwrap_or_default(),
                groups
                    .map(|rows| [series(rows, 0), series(rows, 2)])
                    .collect(),
            ))
        };
        Matrix::by_site(Op::Guarded(op), &[&self.cells])?
            .into_iter()
            .map(read)
            .collect()
    }
}
