//! An analyst's connection to the sites, and the source of every matrix.

use std::any::Any;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::coordinator::graph::build::PendingNodes;
use crate::coordinator::graph::node::{Garbage, Node, Place};
use crate::coordinator::graph::plan::Recorder;
use crate::coordinator::profile::Profiler;
use crate::coordinator::{Error, Matrix, Result};
use crate::engine::{Cancel, Engine};
use crate::matrix::{Block, Dense, Shape};
use crate::net::{LinkStats, Links, SiteId};
use crate::ops::{Distribution, Number, Op, Signature};
use crate::policy::{Rho, Thresholds};

/// Something that the analyst should know of, though it is no failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The [origin](Session::set_origin) of the operation that it concerns.
    pub origin: u32,
    /// What happens.
    pub message: String,
}

/// What a site has told of itself on opening a dataset.
pub(crate) struct SiteTerms {
    /// Its host's own operations.
    pub operations: Vec<Signature>,
    pub thresholds: Thresholds,
    /// What it last said was left of its privacy budget, less what this session has asked for since.
    pub budget: Option<Rho>,
}

/// What a session shares with the sessions that plan for it.
pub(crate) struct Resources {
    engine: Engine,
    links: Links,
    cancel: Cancel,
    pub garbage: Garbage,
    pub evaluating: Mutex<()>,
    pub profiler: Profiler,
    pub sites: Mutex<FxHashMap<SiteId, SiteTerms>>,
    /// Embedded workers. They come last, so that the links close first.
    _keep_alive: Box<dyn Any + Send + Sync>,
}

pub(crate) struct Shared {
    pub pending: Mutex<PendingNodes>,
    /// Present in a session that only plans.
    pub recorder: Option<Recorder>,
    origin: AtomicU32,
    /// The notices not taken yet, and the origins that have had one.
    notices: Mutex<(Vec<Notice>, FxHashSet<u64>)>,
    pub resources: Arc<Resources>,
}

/// An analyst's links to the sites, and an engine for local matrices. Clones share one session.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>);

impl Session {
    pub(crate) fn assemble(
        engine: Engine,
        links: Links,
        cancel: Cancel,
        keep_alive: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let resources = Resources {
            engine,
            links,
            cancel,
            garbage: Garbage::default(),
            evaluating: Mutex::default(),
            profiler: Profiler::default(),
            sites: Mutex::default(),
            _keep_alive: keep_alive,
        };
        Self::with_empty_graph(Arc::new(resources), None)
    }

    /// A session on the same sites that opens datasets and does small local work, but only records
    /// everything else. Asking it for a value that it has not computed fails with
    /// [`ErrorKind::Unknown`](crate::coordinator::ErrorKind::Unknown).
    ///
    /// It has a graph of its own, so other threads can go on computing with this session meanwhile.
    pub(crate) fn for_planning(&self) -> Self {
        Self::with_empty_graph(self.0.resources.clone(), Some(Recorder::default()))
    }

    fn with_empty_graph(resources: Arc<Resources>, recorder: Option<Recorder>) -> Self {
        let (pending, origin, notices) = Default::default();
        Self(Arc::new(Shared {
            pending,
            recorder,
            origin,
            notices,
            resources,
        }))
    }

    /// A local matrix, for instance from an ndarray array.
    pub fn matrix(&self, values: impl Into<Dense>) -> Matrix {
        self.block(values.into().into())
    }

    /// A local matrix in any form of storage.
    pub fn block(&self, block: Block) -> Matrix {
        Matrix::of_node(self, self.constant(block))
    }

    /// A 1 x 1 matrix, which element-wise operations repeat to fit any other.
    pub fn scalar(&self, value: f64) -> Matrix {
        self.matrix(Dense::scalar(value))
    }

    /// A matrix with `value` in every cell.
    pub fn fill(&self, shape: Shape, value: f64) -> Result<Matrix> {
        self.scalar(value).repeat(shape)
    }

    /// The column `from, from + step, ...`, up to and including `to`.
    pub fn seq(&self, from: f64, to: f64, step: f64) -> Result<Matrix> {
        let steps = if from == to { 0.0 } else { (to - from) / step };
        if !(steps.is_finite() && steps >= 0.0) {
            return Err(Error::value(format!(
                "`seq` cannot get from {from} to {to} in steps of {step}"
            )));
        }
        // The margin keeps the end of seq(0, 0.3, 0.1), which rounding puts just short of three
        // steps.
        let len = ((steps * (1.0 + 4.0 * f64::EPSILON)) as usize).saturating_add(1);
        self.generate(Op::Seq {
            from: Number(from),
            step: Number(step),
            len,
        })
    }

    /// The column 1, 2, ..., `len`.
    pub(crate) fn counting(&self, len: usize) -> Result<Matrix> {
        self.generate(Op::Seq {
            from: Number(1.0),
            step: Number(1.0),
            len,
        })
    }

    /// Random numbers in a share `density` of the cells, and 0 in the others. With a seed, the
    /// result repeats.
    pub fn random(
        &self,
        shape: Shape,
        distribution: Distribution,
        density: f64,
        seed: Option<u64>,
    ) -> Result<Matrix> {
        self.generate(Op::Random {
            shape,
            distribution,
            density: Number(density),
            seed: seed.unwrap_or_else(rand::random),
        })
    }

    /// A column of `size` whole numbers from 1 to `population`. With a seed, the result repeats.
    pub fn sample(
        &self,
        population: usize,
        size: usize,
        replace: bool,
        seed: Option<u64>,
    ) -> Result<Matrix> {
        self.generate(Op::Sample {
            population,
            size,
            replace,
            seed: seed.unwrap_or_else(rand::random),
        })
    }

    fn generate(&self, op: Op) -> Result<Matrix> {
        Ok(Matrix::of_node(self, self.node(Place::Local, op, [])?))
    }

    /// Computes `matrices` now, in as few round trips as one of them needs. Each stays where it is.
    pub fn compute<'a>(&self, matrices: impl IntoIterator<Item = &'a Matrix>) -> Result<()> {
        if self.is_planning() {
            return Ok(());
        }
        let nodes = matrices
            .into_iter()
            .flat_map(Matrix::nodes)
            .map(|node| self.moved(node.clone(), node.place()));
        self.evaluate(&nodes.collect::<Result<Vec<Node>>>()?)
    }

    /// Tags the operations that follow, so that a failure that shows later can be traced to its
    /// [`Error::origin`].
    pub fn set_origin(&self, origin: u32) {
        self.0.origin.store(origin, Ordering::Relaxed);
        self.profiler()
            .record(|recording| recording.switch_to(origin));
    }

    pub(crate) fn origin(&self) -> u32 {
        self.0.origin.load(Ordering::Relaxed)
    }

    pub(crate) fn notify(&self, message: String) {
        let ((waiting, seen), origin) = (&mut *self.0.notices.lock(), self.origin());
        // A loop would otherwise repeat it. Operations that have no origin are told apart by what
        // they say.
        let kind = if origin == 0 {
            FxBuildHasher.hash_one(&message)
        } else {
            origin.into()
        };
        if seen.insert(kind) {
            waiting.push(Notice { origin, message });
        }
    }

    /// Leaves a notice that tells how a result came about, so it is given each time.
    pub(crate) fn qualify(&self, message: String) {
        let (waiting, notice) = (
            &mut self.0.notices.lock().0,
            Notice {
                origin: self.origin(),
                message,
            },
        );
        if !waiting.contains(&notice) {
            waiting.push(notice);
        }
    }

    /// The notices since the last call, at most one for each origin. An operation with no federated
    /// form leaves one to say that it collects its input.
    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.0.notices.lock().0)
    }

    /// Round trips, bytes and each site's kernels, so far.
    pub fn stats(&self) -> LinkStats {
        self.links().stats()
    }

    /// The engine that computes local matrices.
    pub fn engine(&self) -> &Engine {
        &self.0.resources.engine
    }

    /// The links to the sites.
    pub fn links(&self) -> &Links {
        &self.0.resources.links
    }

    /// The flag that stops this session's work from another thread. Reset it to use the session
    /// again.
    pub fn cancel(&self) -> &Cancel {
        &self.0.resources.cancel
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
