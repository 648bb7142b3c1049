//! A frame's records by site, and selections of them that set no small group apart.

use std::ops::Range;

use super::Frame;
use crate::coordinator::graph::node::Place;
use crate::coordinator::{Matrix, Result};
use crate::matrix::Axis;
use crate::ops::{Binary, FrameOp, Guarded, Op};
use crate::policy::{Level, Reason};

/// What stands for the coordinator where sites are named.
const LOCAL: &str = "(local)";

impl Matrix {
    /// Each site with its rows, for a matrix in which those lie together.
    pub(crate) fn site_rows(&self) -> Vec<(String, Range<usize>)> {
        let bands = self.bands(Axis::Rows);
        let site = |run: &[(crate::matrix::Rect, Place)]| {
            let name = if let Place::Site(site) = run[0].1 {
                self.session.links().name(site)
            } else {
                LOCAL
            };
            (
                name.to_owned(),
                run[0].0.rows.start..run[run.len() - 1].0.rows.end,
            )
        };
        bands.chunk_by(|a, b| a.1 == b.1).map(site).collect()
    }

    /// Why the one site that holds this matrix finds it too small to sum, if it does.
    pub(crate) fn size_objection(&self) -> Option<Reason> {
        let Place::Site(site) = self.sole_place() else {
            return None;
        };
        let thresholds = self.session.0.resources.sites.lock().get(&site)?.thresholds;
        thresholds
            .check_size(self.shape(), Axis::Rows)
            .err()
            .filter(|_| self.release_level() == Level::Summaries)
    }
}

impl Frame {
    /// What a formula calls the [column of sites](Self::site_column).
    pub(crate) const SITE: &str = "site";

    /// The same records, with each site's together.
    pub(crate) fn by_sites(&self) -> Result<Self> {
        Ok(Self {
            cells: self.cells.by_sites(Axis::Rows)?,
            ..self.clone()
        })
    }

    /// A column that holds `value` for each record, and lies where they do.
    pub fn constant_column(&self, value: f64) -> Result<Matrix> {
        self.select(&[0])?.missing()?.binary(Binary::Max, 1.0)? * value
    }

    /// A frame of one column, with the name of each record's site.
    pub fn site_column(&self) -> Result<Self> {
        let (ones, rows) = (self.constant_column(1.0)?, self.cells.site_rows());
        let mut sites = Vec::from_iter(rows.iter().map(|(site, _)| site.clone()));
        sites.sort_unstable();
        sites.dedup();
        let numbered = |(site, rows): (String, Range<usize>)| {
            ones.slice_axis(Axis::Rows, rows)?
                * sites.partition_point(|known| *known <= site) as f64
        };
        let numbers = Matrix::bind(
            Axis::Rows,
            &rows.into_iter().map(numbered).collect::<Result<Vec<_>>>()?,
        )?;
        let column = numbers.to_labels(&sites)?;
        Ok(Self {
            kinds: [crate::matrix::ColumnKind::Text].into(),
            ..column
        })
    }

    /// The records for which `keep` is 1. A site that would drop a few drops a whole group, and one
    /// that would keep a few keeps none. Either leaves a notice. Records for which `gaps` is not 0
    /// lack a value, and do not count among those dropped.
    pub(crate) fn cohort(&self, keep: &Matrix, gaps: &Matrix) -> Result<Self> {
        let [keep, gaps] = [keep.by_sites(Axis::Rows)?, gaps.by_sites(Axis::Rows)?];
        let changes = Matrix::by_site(Op::Guarded(Guarded::CohortChange), &[&keep, &gaps])?;
        let cohort = self.by_sites()?.filter(&Matrix::map_records(
            &Op::Guarded(Guarded::Cohort),
            &[&keep, &gaps],
        )?)?;
        for (site, change) in changes {
            let (site, session) = (site.unwrap_or_default(), self.cells.session());
            match change.peek()?.as_deref() {
                Some([1.0]) => session.qualify(format!("site `{site}` would have dropped too few records to hide them, so it dropped a few others too")),
                Some([2.0]) => session.qualify(format!("site `{site}` would have kept too few records to hide them, so it adds nothing")),
                _ => {}
            }
        }
        Ok(cohort)
    }

    /// The same frame, with every value missing for the records for which `keep` is 0. That is how
    /// a noisy sum leaves them out.
    pub(crate) fn blanked(&self, keep: &Matrix) -> Result<Self> {
        Ok(Self {
            cells: Matrix::map_records(&Op::Frame(FrameOp::Blank), &[&self.cells, keep])?,
            ..self.clone()
        })
    }

    /// A column with 1 for the records each of whose values a whole group shares at their site.
    pub(crate) fn is_common(&self) -> Result<Matrix> {
        Matrix::map_records(&Op::Guarded(Guarded::IsCommon), &[&self.cells])
    }
}
