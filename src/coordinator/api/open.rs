//! Makes federated matrices from the sites' datasets, and saves them there.

use std::collections::BTreeMap;

use crate::coordinator::api::session::SiteTerms;
use crate::coordinator::graph::node::{Node, Place, next_id};
use crate::coordinator::placement::layout::Part;
use crate::coordinator::{Error, ErrorKind, Matrix, Result, Session};
use crate::io::{ReadOptions, Schema};
use crate::matrix::{Axis, Rect, Shape};
use crate::net::{Fragment, Input, Open, Opened, Reply, Request, Save, SiteId};
use crate::ops::{Op, Program};
use crate::policy::Label;

/// A dataset that a site now holds.
pub(crate) struct Dataset {
    pub address: String,
    pub node: Node,
    pub schema: Schema,
    /// The categories that its owner lists, by column.
    pub levels: Vec<(usize, Vec<String>)>,
}

pub(crate) fn misfit(message: String) -> Error {
    Error::new(ErrorKind::Data, message)
}

/// The shape that `ranges` cover, provided that they leave no gap and do not overlap.
fn covered_shape(addresses: &[impl AsRef<str>], ranges: &[Rect]) -> Result<Shape> {
    if ranges.len() != addresses.len() {
        return Err(misfit(format!(
            "{} addresses need as many ranges, but got {}",
            addresses.len(),
            ranges.len()
        )));
    }
    let end = |axis| {
        ranges
            .iter()
            .map(|rect| rect.span(axis).end)
            .max()
            .unwrap_or(0)
    };
    let shape = Shape::new(end(Axis::Rows), end(Axis::Cols));
    for (index, (rect, address)) in ranges.iter().zip(addresses).enumerate() {
        Op::Slice(*rect).shape(&[shape]).map_err(|_| {
            misfit(format!(
                "the range of `{}` is reversed or too large",
                address.as_ref()
            ))
        })?;
        if let Some(other) = ranges[..index]
            .iter()
            .position(|other| other.intersect(*rect).is_some())
        {
            return Err(misfit(format!(
                "the ranges of `{}` and `{}` overlap",
                addresses[other].as_ref(),
                address.as_ref()
            )));
        }
    }
    if ranges
        .iter()
        .map(|rect| rect.shape().cells())
        .sum::<usize>()
        != shape.cells()
    {
        return Err(misfit(format!(
            "the ranges leave a gap in the {shape} matrix that they span"
        )));
    }
    Ok(shape)
}

impl Session {
    /// The datasets at `addresses`, each `NAME/path` or `HOST:PORT/path`, stacked by rows in the
    /// order given.
    pub fn federated(&self, addresses: &[impl AsRef<str>]) -> Result<Matrix> {
        self.federated_with(addresses, None, &ReadOptions::default())
    }

    /// Like [`Self::federated`], with settings for reading the files, and optionally the cells that
    /// each one holds.
    pub fn federated_with(
        &self,
        addresses: &[impl AsRef<str>],
        ranges: Option<&[Rect]>,
        options: &ReadOptions,
    ) -> Result<Matrix> {
        Ok(self.open_aligned(addresses, ranges, options)?.cells)
    }

    /// Has the sites load the datasets at `addresses`, all in one round trip.
    pub(crate) fn open(
        &self,
        addresses: &[impl AsRef<str>],
        options: &ReadOptions,
    ) -> Result<Vec<Dataset>> {
        let mut by_site: BTreeMap<SiteId, Vec<(usize, Open)>> = BTreeMap::new();
        for (position, address) in addresses.iter().enumerate() {
            let (site, path) = self.links().resolve(address.as_ref())?;
            by_site.entry(site).or_default().push((
                position,
                Open {
                    path,
                    options: options.clone(),
                    id: next_id(),
                },
            ));
        }
        let request = |opens: &[(usize, Open)]| {
            Request::Open(opens.iter().map(|(_, open)| open.clone()).collect())
        };
        let requests = Vec::from_iter(by_site.iter().map(|(&site, opens)| (site, request(opens))));
        let sites = Vec::from_iter(by_site.keys().copied());
        let replies = self.profiled("opening datasets", &sites, || {
            self.links().exchange(requests, self.cancel())
        })?;
        let mut datasets = BTreeMap::new();
        for ((site, opens), reply) in by_site.into_iter().zip(replies) {
            let Reply::Opened(answers) = reply else {
                continue;
            };
            for ((position, open), answer) in opens.into_iter().zip(answers) {
                let (schema, address) = (answer.schema, addresses[position].as_ref().to_owned());
                let label = Label::dataset(&address, schema.shape, schema.names.as_deref());
                let node = self.held(open.id, Place::Site(site), &schema, label, answer.level);
                self.record_dataset(&node, &schema);
                let Opened {
                    operations,
                    thresholds,
                    budget,
                    levels,
                    ..
                } = answer;
                self.0.resources.sites.lock().insert(
                    site,
                    SiteTerms {
                        operations,
                        thresholds,
                        budget,
                    },
                );
                datasets.insert(
                    position,
                    Dataset {
                        address,
                        node,
                        schema,
                        levels,
                    },
                );
            }
        }
        Ok(datasets.into_values().collect())
    }

    /// `datasets` as one matrix: in the given `ranges`, or else stacked by rows.
    pub(crate) fn join(&self, datasets: Vec<Dataset>, ranges: Option<&[Rect]>) -> Result<Matrix> {
        // A site with no records may not know how many columns the others have.
        let widest = datasets
            .iter()
            .min_by_key(|dataset| dataset.node.shape().rows == 0);
        let widest =
            widest.ok_or_else(|| Error::value("a federated matrix needs at least one address"))?;
        let stacked = datasets.iter().scan(0, |row, dataset| {
            *row += dataset.node.shape().rows;
            Some(Rect::new(
                *row - dataset.node.shape().rows..*row,
                0..widest.node.shape().cols,
            ))
        });
        let rects = ranges.map_or_else(|| stacked.collect(), <[Rect]>::to_vec);
        let shape = covered_shape(
            &datasets
                .iter()
                .map(|dataset| &dataset.address)
                .collect::<Vec<_>>(),
            &rects,
        )?;
        for (Dataset { address, node, .. }, wanted) in
            datasets.iter().zip(rects.iter().map(|rect| rect.shape()))
        {
            let found = node.shape();
            if found != wanted && (found.cells(), wanted.cells()) != (0, 0) {
                return Err(misfit(match ranges {
                    Some(_) => format!("`{address}` holds {found}, but its range is {wanted}"),
                    None => {
                        format!(
                            "`{address}` has {} columns, but `{}` has {}",
                            found.cols, widest.address, wanted.cols
                        )
                    }
                }));
            }
        }
        let parts = datasets.into_iter().zip(rects).map(|(dataset, rect)| Part {
            rect,
            node: dataset.node,
        });
        Matrix::from_parts(
            self,
            shape,
            parts
                .filter(|part| part.node.shape() == part.rect.shape())
                .collect(),
        )
    }
}

impl Matrix {
    /// This matrix with the cells in each of `ranges` sent to the site in the same position of
    /// `sites`.
    pub fn distribute(&self, sites: &[impl AsRef<str>], ranges: &[Rect]) -> Result<Self> {
        let (session, shape) = (&self.session, covered_shape(sites, ranges)?);
        if shape != self.shape() {
            return Err(misfit(format!(
                "the ranges span {shape}, but the matrix is {}",
                self.shape()
            )));
        }
        let parts = sites.iter().zip(ranges).map(|(site, &rect)| {
            let place = Place::Site(session.links().find(site.as_ref())?);
            Ok(Part {
                rect,
                node: session.lodged(self.gather(rect, Place::Local)?, place),
            })
        });
        Self::from_parts(session, shape, parts.collect::<Result<_>>()?)
    }

    /// Saves each part at its site, under `path` in the output folder that the site's owner has
    /// switched on. Returns the addresses and ranges with which [`Session::federated_with`] opens
    /// it again.
    pub fn save_at_sites(
        &self,
        path: &str,
        names: Option<&[String]>,
    ) -> Result<Vec<(String, Rect)>> {
        let session = &self.session;
        let site_of = |place| {
            if let Place::Site(site) = place {
                Some(site)
            } else {
                None
            }
        };
        let first = self.tiles().find_map(|(_, place)| site_of(place));
        let first = first
            .ok_or_else(|| Error::value("only a federated matrix can be saved at its sites"))?;
        let (mut saved, mut nodes, mut fragments) =
            (Vec::new(), Vec::new(), BTreeMap::<SiteId, Fragment>::new());
        for (rect, place) in self.tiles() {
            let site = site_of(place).unwrap_or(first);
            let (node, fragment) = (
                self.gather(rect, Place::Site(site))?,
                fragments.entry(site).or_default(),
            );
            let path = if fragment.save.is_empty() {
                path.to_owned()
            } else {
                format!("{path}.{}", fragment.save.len() + 1)
            };
            saved.push((format!("{}/{path}", session.links().name(site)), rect));
            let names = names
                .and_then(|names| names.get(rect.cols.range()))
                .map(<[String]>::to_vec);
            fragment
                .save
                .push((fragment.inputs.len(), Save { path, names }));
            fragment.inputs.push(Input::Held(node.id));
            fragment.program = Program::new(fragment.inputs.len());
            nodes.push(node);
        }
        if !session.is_planning() {
            session.evaluate(&nodes)?;
            let sites = Vec::from_iter(fragments.keys().copied());
            fragments
                .values_mut()
                .for_each(|fragment| fragment.is_timed = session.profiler().is_on());
            session.profiled("saving at the sites", &sites, || {
                session.exchange(fragments.into_iter().collect())
            })?;
        }
        Ok(saved)
    }
}
