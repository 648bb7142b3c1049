//! The site as the unit. However many files or pieces a site holds, a fold sees its records as one
//! value, so one result a site is checked, logged and sent.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::coordinator::graph::node::Place;
use crate::coordinator::placement::layout::Part;
use crate::coordinator::{Matrix, Result, Session};
use crate::matrix::{Axis, Dense, Rect, Shape, Span};
use crate::ops::Op;
use crate::policy::{Label, Level};

/// Each run of picked rows from one site is a part, and the work on a matrix grows with its parts.
const MAX_PICKED_AT_SITES: usize = 4096;

fn has_site_twice(places: impl Iterator<Item = Place>) -> bool {
    let mut seen = FxHashSet::default();
    places
        .filter(|&place| place != Place::Local)
        .any(|place| !seen.insert(place))
}

/// Whether the records of `next` follow those of `run` at the same site, which will count them all
/// as its own.
fn continues(run: &[Part], next: &Part, axis: Axis) -> bool {
    let (last, parts) = (&run[run.len() - 1], || run.iter().chain([next]));
    let is_neighbour = next.node.place() == last.node.place()
        && [last, next]
            .iter()
            .all(|part| part.node.record_axis() == Some(axis))
        && next.rect.span(axis.other()) == last.rect.span(axis.other())
        && next.rect.span(axis).start == last.rect.span(axis).end;
    // Pieces that may share a record stay apart where there are thresholds, and each has to pass
    // them alone.
    is_neighbour
        && (parts().all(|part| part.node.facts.level == Level::Rows)
            || Label::are_parts_of_one_table(
                &parts()
                    .map(|part| &part.node.facts.label)
                    .collect::<Vec<_>>(),
                axis,
            ))
}

impl Session {
    /// `parts`, with each run of neighbours at one site stacked there.
    pub(crate) fn join_neighbours(&self, mut parts: Vec<Part>) -> Result<Vec<Part>> {
        let axis = parts.iter().find_map(|part| part.node.record_axis());
        let Some(axis) =
            axis.filter(|_| has_site_twice(parts.iter().map(|part| part.node.place())))
        else {
            return Ok(parts);
        };
        parts.sort_by_key(|part| (part.rect.span(axis.other()), part.rect.span(axis)));
        let mut runs: Vec<Vec<Part>> = Vec::new();
        for part in parts {
            match runs.last_mut() {
                Some(run) if continues(run, &part, axis) => run.push(part),
                _ => runs.push(vec![part]),
            }
        }
        let join = |mut run: Vec<Part>| {
            let (first, last, place) = (run[0].rect, run[run.len() - 1].rect, run[0].node.place());
            if run.len() == 1 {
                return Ok(run.remove(0));
            }
            let node = self.node(
                place,
                Op::Bind(axis),
                run.into_iter().map(|part| part.node).collect::<Vec<_>>(),
            )?;
            Ok(Part {
                rect: first.with_span(axis, first.span(axis).start..last.span(axis).end),
                node,
            })
        };
        runs.into_iter().map(join).collect()
    }
}

impl Matrix {
    /// The spans of records along `axis`, in an order in which each site's are neighbours, unless
    /// they are already.
    pub(crate) fn site_order(&self, axis: Axis) -> Option<Vec<Span>> {
        if self.record_axis() != Some(axis)
            || !has_site_twice(self.nodes().map(|node| node.place()))
        {
            return None;
        }
        let (mut bands, mut ranks) = (self.bands(axis), FxHashMap::default());
        for (index, &(_, place)) in bands.iter().enumerate() {
            ranks.entry(place).or_insert(index);
        }
        if bands.is_sorted_by_key(|(_, place)| ranks[place]) {
            return None;
        }
        bands.sort_by_key(|(_, place)| ranks[place]);
        Some(bands.into_iter().map(|(band, _)| band.span(axis)).collect())
    }

    /// The spans along `axis` in this `order`. The result is kept, so that a loop has its sites
    /// stack their pieces once.
    pub(crate) fn reordered(&self, axis: Axis, order: &[Span]) -> Result<Self> {
        if self.transposed {
            return Ok(self.t().reordered(axis.other(), order)?.t());
        }
        let mut kept = self.layout.reordered.lock();
        if let Some((.., matrix)) = kept
            .as_ref()
            .filter(|kept| (kept.0, &kept.1[..]) == (axis, order))
        {
            return Ok(matrix.clone());
        }
        let pieces = order
            .iter()
            .map(|span| self.slice_axis(axis, span.range()))
            .collect::<Result<Vec<_>>>()?;
        Ok(kept
            .insert((axis, order.to_vec(), Self::bind(axis, &pieces)?))
            .2
            .clone())
    }

    /// The same records along `axis`, with each site's together.
    pub(crate) fn by_sites(&self, axis: Axis) -> Result<Self> {
        self.site_order(axis)
            .map_or_else(|| Ok(self.clone()), |order| self.reordered(axis, &order))
    }

    /// The rows with these `numbers`, by one gather a site, if this matrix is split by rows,
    /// and they are a small batch or seldom change from one site to another.
    pub(crate) fn pick_at_sites(&self, numbers: &Self) -> Result<Option<Self>> {
        let (session, Shape { rows, cols }, count) =
            (&self.session, self.shape(), numbers.shape().rows);
        let is_split_by_rows = self.sole_place() == Place::Local
            && self.tiles().all(|(rect, _)| rect.cols.len() == cols);

        let wanted =
            if self.is_federated() && is_split_by_rows && count > 0 && !numbers.awaits_sites() {
                numbers.peek()?
            } else {
                None
            };
        let is_row = |&number: &f64| number.fract() == 0.0 && (1.0..=rows as f64).contains(&number);
        let Some(wanted) = wanted.filter(|wanted| wanted.iter().all(is_row)) else {
            return Ok(None);
        };

        let bands = self.bands(Axis::Rows);
        let band_of =
            |number: &f64| bands.partition_point(|(band, _)| band.rows.end < *number as usize);
        let mut runs = wanted.chunk_by(|a, b| band_of(a) == band_of(b));
        if count >= rows.min(MAX_PICKED_AT_SITES + 1) && runs.nth(bands.len()).is_some() {
            return Ok(None);
        }
        let gather = |(index, &(band, place)): (usize, &(Rect, Place))| {
            let own = wanted.iter().filter(|number| band_of(number) == index);
            let own = Dense::column(own.map(|number| number - band.rows.start as f64).collect());
            session.node(
                place,
                Op::TakeRows,
                [self.gather(band, place)?, session.constant(own)],
            )
        };
        let gathered = bands
            .iter()
            .enumerate()
            .map(gather)
            .collect::<Result<Vec<_>>>()?;
        let (mut parts, mut taken, mut top) = (Vec::new(), vec![0; bands.len()], 0);
        for run in wanted.chunk_by(|a, b| band_of(a) == band_of(b)) {
            let index = band_of(&run[0]);
            let node = session.sliced(
                &gathered[index],
                Rect::new(taken[index]..taken[index] + run.len(), 0..cols),
            )?;
            parts.push(Part {
                rect: Rect::new(top..top + run.len(), 0..cols),
                node,
            });
            (taken[index], top) = (taken[index] + run.len(), top + run.len());
        }
        Self::from_parts(session, Shape::new(count, cols), parts).map(Some)
    }
}
