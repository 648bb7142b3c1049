//! Planning: a session places operations by its usual rules, and writes them down instead of
//! running them.

use std::hash::BuildHasher;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::coordinator::graph::build::repeating_unit;
use crate::coordinator::graph::node::{Derivation, Facts, Node, Place, State, next_id};
use crate::coordinator::{Matrix, Session};
use crate::io::Schema;
use crate::matrix::{Axis, Shape, Sparse};
use crate::ops::{Binary, FrameOp, Op, Over, Reduction};
use crate::policy::private::objection;
use crate::policy::{Label, Level, Reason, Rho, Verdict, guards_itself};

/// One thing that a run would do.
pub(crate) struct PlannedStep {
    /// The site that computes, sends or receives. `None` is work at the coordinator.
    pub site: Option<String>,
    pub action: Action,
    /// The size of the value.
    pub bytes: usize,
    /// Why the site will refuse it. The checks on the data cannot be foreseen.
    pub refusal: Option<Reason>,
    /// What it takes from the site's privacy budget.
    pub cost: Rho,
}

#[derive(PartialEq)]
pub(crate) enum Action {
    Compute(Op),
    /// The coordinator sends a value to the site.
    Upload,
    /// The site sends back a summary.
    Fetch,
    /// The site sends back values with one entry a record.
    Collect,
    /// A value is needed that only a run can give, so the shapes that follow are estimates.
    Estimate,
}

#[derive(Default)]
pub(crate) struct Recorder {
    steps: Mutex<Vec<PlannedStep>>,
    estimates: Mutex<FxHashMap<u64, SparsityEstimate>>,
}

/// How full of non-zeros a value is thought to be.
#[derive(Clone, Copy)]
struct SparsityEstimate {
    density: f64,
    /// Whether only its non-zeros are stored.
    is_sparse: bool,
}

impl SparsityEstimate {
    const FULL: Self = Self {
        density: 1.0,
        is_sparse: false,
    };

    fn counted(nonzeros: usize, shape: Shape, is_sparse: bool) -> Self {
        Self {
            density: (nonzeros as f64 / shape.cells().max(1) as f64).min(1.0),
            is_sparse,
        }
    }

    /// Takes the non-zeros of different inputs to fall independently.
    fn after(op: &Op, inputs: &[(Shape, Self)], output: Shape) -> Self {
        let density = |at: usize| inputs[at].1.density;
        let nonzeros = |at: usize| density(at) * inputs[at].0.cells() as f64;
        let spread = |nonzeros: f64| (nonzeros / output.cells().max(1) as f64).min(1.0);
        let any_of = |count: usize, each: f64| 1.0 - (1.0 - each).powf(count as f64);
        let (density, keeps_storage) = match op {
            Op::Unary(member) if member.apply(0.0) == 0.0 => (density(0), true),
            Op::Binary(Binary::Mul | Binary::And) => (density(0) * density(1), true),
            Op::Binary(Binary::Div | Binary::Pow | Binary::Mod | Binary::IntDiv) => {
                (density(0), true)
            }
            Op::Binary(member) if member.apply((0.0, 0.0)) == 0.0 => {
                (1.0 - (1.0 - density(0)) * (1.0 - density(1)), false)
            }
            Op::IfElse => (density(1).max(density(2)), false),
            Op::Reduce(..) => (
                any_of(inputs[0].0.cells() / output.cells().max(1), density(0)),
                false,
            ),
            &Op::MatMul { transpose_left, .. } => (
                any_of(
                    inputs[0].0.transposed_if(transpose_left).cols,
                    density(0) * density(1),
                ),
                false,
            ),
            &Op::Gram(axis) => (
                any_of(inputs[0].0.len(axis), density(0) * density(0)),
                false,
            ),
            Op::Slice(_) | Op::Transpose | Op::Filter { .. } => (density(0), true),
            Op::Repeat(_) | Op::Reshape(_) | Op::Reverse | Op::TakeRows => (density(0), false),
            Op::Bind(_) => (spread((0..inputs.len()).map(nonzeros).sum()), true),
            Op::Assign(rect) => (
                spread(nonzeros(0) + (density(1) - density(0)) * rect.shape().cells() as f64),
                false,
            ),
            Op::Diagonal => (spread(nonzeros(0)), false),
            Op::Table(_) => (spread(inputs[0].0.rows as f64), false),
            Op::Random { density, .. } => (density.0, false),
            Op::Frame(FrameOp::Select(_) | FrameOp::ToMatrix) => (density(0), true),
            Op::Frame(FrameOp::Encode(codings)) => {
                let nonzeros = output.rows.saturating_mul(codings.len());
                return Self::counted(nonzeros, output, Sparse::suits(output, nonzeros));
            }
            _ => return Self::FULL,
        };
        Self {
            density,
            is_sparse: keeps_storage && inputs.iter().any(|(_, input)| input.is_sparse),
        }
    }

    fn bytes(self, shape: Shape) -> usize {
        // A stored cell is a float64 and a 32-bit column, and each row has an offset.
        if self.is_sparse {
            (self.density * shape.cells() as f64 * 12.0 + shape.rows as f64 * 8.0) as usize
        } else {
            shape.bytes()
        }
    }
}

impl Session {
    pub(crate) fn is_planning(&self) -> bool {
        self.0.recorder.is_some()
    }

    fn recorder(&self) -> &Recorder {
        self.0
            .recorder
            .as_ref()
            .expect("only a session that plans is asked for its plan")
    }

    /// The steps planned since the last call.
    pub(crate) fn take_plan(&self) -> Vec<PlannedStep> {
        std::mem::take(&mut self.recorder().steps.lock())
    }

    /// The device that a site, or the coordinator, computes on.
    pub(crate) fn device_of(&self, site: Option<&str>) -> String {
        let Some(site) = site else {
            return self.engine().devices().name();
        };
        self.stats()
            .sites
            .into_iter()
            .find(|stats| stats.name == site)
            .map(|stats| stats.device)
            .unwrap_or_default()
    }

    fn push_step(
        &self,
        place: Place,
        action: Action,
        bytes: usize,
        refusal: Option<Reason>,
        cost: Rho,
    ) {
        let site = if let Place::Site(site) = place {
            Some(self.links().name(site).to_owned())
        } else {
            None
        };
        self.recorder().steps.lock().push(PlannedStep {
            site,
            action,
            bytes,
            refusal,
            cost,
        });
    }

    fn sparsity(&self, node: &Node) -> SparsityEstimate {
        *self
            .recorder()
            .estimates
            .lock()
            .entry(node.id)
            .or_insert_with(|| {
                match (
                    node.value().and_then(|value| value.on_host()?.nonzeros()),
                    node.dense(),
                ) {
                    (Some(nonzeros), _) => SparsityEstimate::counted(nonzeros, node.shape(), true),
                    (_, Some(dense)) => SparsityEstimate::counted(
                        dense.view().cells().filter(|&x| x != 0.0).count(),
                        node.shape(),
                        false,
                    ),
                    _ => SparsityEstimate::FULL,
                }
            })
    }

    pub(crate) fn record_dataset(&self, node: &Node, schema: &Schema) {
        if let Some(nonzeros) = schema.nonzeros.filter(|_| self.is_planning()) {
            self.recorder().estimates.lock().insert(
                node.id,
                SparsityEstimate::counted(nonzeros, schema.shape, true),
            );
        }
    }

    pub(crate) fn record_estimate(&self, shape: Shape) {
        self.push_step(
            Place::Local,
            Action::Estimate,
            shape.bytes(),
            None,
            Rho::default(),
        );
    }

    pub(crate) fn record(
        &self,
        id: u64,
        facts: &Facts,
        work: &Derivation,
        inputs: &[Node],
        verdict: Verdict,
    ) {
        let estimates: Vec<_> = inputs
            .iter()
            .map(|input| (input.shape(), self.sparsity(input)))
            .collect();
        let sparsity = if let Derivation::Op(op) = work {
            SparsityEstimate::after(op, &estimates, facts.shape)
        } else {
            estimates[0].1
        };
        self.recorder().estimates.lock().insert(id, sparsity);

        let told = |site| {
            self.0
                .resources
                .sites
                .lock()
                .get(&site)
                .map(|terms| terms.thresholds)
        };
        let thresholds = if let Place::Site(site) = facts.place {
            told(site)
        } else {
            None
        };
        let too_small = |input: &Node| {
            thresholds?
                .check_size(input.shape(), input.record_axis()?)
                .err()
        };
        let mut travelling = facts.shape;
        let (place, action, refusal) = match (work, facts.place) {
            (Derivation::Op(op), place) => {
                let refusal = match verdict {
                    _ if facts.level == Level::Private => objection(op, &facts.label, &verdict),
                    Verdict::Aggregate if guards_itself(op) => None,
                    Verdict::Harmless | Verdict::Noisy => None,
                    Verdict::Aggregate => inputs.iter().find_map(too_small),
                    Verdict::NeedsRows(reason) => Some(reason),
                };
                (place, Action::Compute(op.clone()), refusal)
            }
            (Derivation::Move, Place::Local)
                if inputs[0].record_axis().is_some() && facts.shape.cells() > 0 =>
            {
                (inputs[0].place(), Action::Collect, Some(Reason::Records))
            }
            (Derivation::Move, Place::Local) if inputs[0].facts.carries_records => {
                (inputs[0].place(), Action::Collect, None)
            }
            (Derivation::Move, Place::Local) => (inputs[0].place(), Action::Fetch, None),
            (Derivation::Move, site) => {
                travelling = inputs[0]
                    .dense()
                    .map_or(travelling, |dense| repeating_unit(dense.view()).shape());
                (site, Action::Upload, None)
            }
        };
        let guarded = inputs.iter().any(|input| input.facts.level != Level::Rows);
        let cost = match &action {
            Action::Compute(Op::Guarded(op)) if guarded => op.cost(),
            _ => None,
        };
        self.push_step(
            place,
            action,
            sparsity.bytes(travelling),
            refusal.filter(|_| guarded),
            Rho(cost.unwrap_or(0)),
        );
    }

    /// A node like `node`, whose cells are not known.
    fn stand_in(&self, node: &Node, label: Label, sparsity: SparsityEstimate) -> Node {
        let id = next_id();
        self.recorder().estimates.lock().insert(id, sparsity);
        Node::new(
            id,
            Facts {
                label,
                ..node.facts
            },
            State::Pending(Derivation::Move, Vec::new()),
            &self.0.resources.garbage,
        )
    }
}

impl Node {
    /// Whether the sites would sum it up. That is all that a plan needs to tell two labels apart
    /// by.
    fn release_class(&self) -> (Option<Axis>, Level, bool) {
        let sum = Op::Reduce(Reduction::Sum, Over::All);
        let (_, verdict) =
            Label::derive(&sum, &[&self.facts.label], &[self.shape()], Shape::SCALAR);
        (
            self.record_axis(),
            self.facts.level,
            matches!(verdict, Verdict::NeedsRows(_)),
        )
    }
}

/// What a plan asks of the matrices of a session that is planning.
impl Matrix {
    /// The same value as a matrix of `planner`, a session that plans for this matrix's own.
    pub(crate) fn moved_to(&self, planner: &Session) -> Self {
        Self {
            session: planner.clone(),
            ..self.clone()
        }
        .with_nodes(Node::clone)
    }

    /// Equal for handles to the same value.
    pub(crate) fn identity(&self) -> u64 {
        FxBuildHasher.hash_one((
            self.transposed,
            self.nodes().map(|node| node.id).collect::<Vec<_>>(),
        ))
    }

    /// Its non-zeros and its bytes, as estimated.
    pub(crate) fn footprint(&self) -> (usize, usize) {
        self.nodes()
            .fold((0, 0), |(nonzeros, bytes): (usize, usize), node| {
                let sparsity = self.session.sparsity(node);
                let more = (sparsity.density * node.shape().cells() as f64).round() as usize;
                (
                    nonzeros.saturating_add(more),
                    bytes.saturating_add(sparsity.bytes(node.shape())),
                )
            })
    }

    /// Whether both lie at the same machines and fall under the same release rules, whatever their
    /// sizes.
    pub(crate) fn is_placed_like(&self, other: &Self) -> bool {
        let classes = |matrix: &Self| {
            let mut classes: Vec<_> = matrix
                .nodes()
                .map(|node| (node.place(), node.release_class()))
                .collect();
            classes.sort_by_key(|(place, _)| *place);
            classes.dedup();
            (classes, matrix.record_axis())
        };
        classes(self) == classes(other)
    }

    /// A new handle, without the cells that the coordinator has. What a plan does to it leaves no
    /// trace on this one.
    pub(crate) fn forgotten(&self) -> Self {
        self.with_nodes(|node| {
            let Some(value) = node.value() else {
                return node.clone();
            };
            let unit = node
                .dense()
                .map_or(value.shape(), |dense| repeating_unit(dense.view()).shape());
            let label = Label::from_analyst([unit.rows > 1, unit.cols > 1]);
            self.session
                .stand_in(node, label, self.session.sparsity(node))
        })
    }

    /// If both are planned in the same way, makes this matrix stand for both, and gives whether
    /// that changed it.
    pub(crate) fn absorb(&mut self, other: &Self) -> Option<bool> {
        if self.identity() == other.identity() {
            return Some(false);
        }
        if self.pieces() != other.pieces() || !self.is_placed_like(other) {
            return None;
        }
        let is_outgrown = other.footprint().0 > self.footprint().0;
        if !is_outgrown && self.nodes().all(|node| node.value().is_none()) {
            return Some(false);
        }
        // Going straight to full, and not a little denser at each pass, lets a loop settle.
        *self = self.with_nodes(|node| {
            let sparsity = if is_outgrown {
                SparsityEstimate::FULL
            } else {
                self.session.sparsity(node)
            };
            self.session
                .stand_in(node, node.facts.label.clone(), sparsity)
        });
        Some(true)
    }

    fn with_nodes(&self, mut replace: impl FnMut(&Node) -> Node) -> Self {
        self.with_parts(|node| Ok(replace(node)))
            .expect("parts of the same shapes and places fit as before")
    }
}
