//! A handle to a lazy matrix, wherever its parts lie.

use std::fmt;
use std::sync::Arc;

use ndarray::Array2;

use crate::coordinator::graph::node::Place;
use crate::coordinator::placement::layout::Layout;
use crate::coordinator::{Result, Session};
use crate::matrix::{Block, Dense, Rect, Shape};
use crate::ops::{ComputeError, ShapeError};

/// A matrix that is local, or split over sites. Operations on it are checked and placed at once,
/// and run when a value is needed. Clones are cheap, and dropping the last frees what the sites
/// hold.
///
/// Positions start at 0, and ranges exclude their end.
#[derive(Clone)]
pub struct Matrix {
    pub(crate) session: Session,
    pub(crate) layout: Arc<Layout>,
    /// Whether this is the transpose of what the layout stores. Most operations read it that way at
    /// no cost.
    pub(crate) transposed: bool,
}

/// Where one part of a matrix lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    /// The site, or `None` for the coordinator.
    pub site: Option<String>,
    /// The cells that it holds.
    pub rect: Rect,
}

impl Matrix {
    /// Its size, which is known without any work.
    pub fn shape(&self) -> Shape {
        self.layout.shape.transposed_if(self.transposed)
    }

    /// The session that it belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Whether a site holds any of it.
    pub fn is_federated(&self) -> bool {
        self.nodes().any(|node| node.place() != Place::Local)
    }

    /// Whether getting its cells takes a round trip.
    pub fn awaits_sites(&self) -> bool {
        self.is_federated() || self.nodes().any(|node| node.awaits_sites())
    }

    /// Where its parts lie.
    pub fn pieces(&self) -> Vec<Piece> {
        let site = |place| {
            if let Place::Site(site) = place {
                Some(self.session.links().name(site).to_owned())
            } else {
                None
            }
        };
        self.tiles()
            .map(|(rect, place)| Piece {
                site: site(place),
                rect,
            })
            .collect()
    }

    /// The transpose. It moves no data.
    pub fn t(&self) -> Self {
        self.t_if(true)
    }

    pub(crate) fn t_if(&self, transpose: bool) -> Self {
        Self {
            transposed: self.transposed != transpose,
            ..self.clone()
        }
    }

    /// Computes it and brings it to the coordinator, where the sites allow that.
    pub fn collect(&self) -> Result<Block> {
        let node = match (self.nodes().next(), self.is_federated() || self.transposed) {
            (Some(node), false) => node.clone(),
            _ => self
                .with_parts(|node| Ok(self.session.fetched(node.clone())))?
                .whole(Place::Local)?,
        };
        self.session.evaluate(std::slice::from_ref(&node))?;
        Ok(self
            .session
            .engine()
            .fetch(node.value().as_slice())?
            .remove(0))
    }

    /// [Collects](Self::collect) it with every cell stored.
    pub fn to_dense(&self) -> Result<Dense> {
        Ok(self
            .collect()?
            .to_dense(self.session.engine().pool())
            .map_err(ComputeError::from)?)
    }

    /// [Collects](Self::collect) it as an ndarray array.
    pub fn to_array(&self) -> Result<Array2<f64>> {
        Ok(self.to_dense()?.to_array())
    }

    /// The number in a 1 x 1 matrix.
    pub fn to_scalar(&self) -> Result<f64> {
        if self.shape() != Shape::SCALAR {
            return Err(ShapeError::new("as.scalar", "a 1 x 1 matrix", &[self.shape()]).into());
        }
        Ok(self.to_dense()?.view().at(0, 0))
    }

    /// The cells, for an operation whose shape or strategy depends on them. A session that only
    /// plans may not have them.
    pub(crate) fn peek(&self) -> Result<Option<Vec<f64>>> {
        match self.to_dense() {
            Err(error) if error.kind() == crate::coordinator::ErrorKind::Unknown => {
                self.session.record_estimate(self.shape());
                Ok(None)
            }
            cells => Ok(Some(cells?.to_vec())),
        }
    }
}

/// Shows the shape and the parts, and fetches nothing.
impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matrix({}", self.shape())?;
        for Piece { site, rect } in self.pieces() {
            write!(
                f,
                ", {rect} at {}",
                site.as_deref().unwrap_or("the coordinator")
            )?;
        }
        f.write_str(")")
    }
}
