//! Adds nodes to the graph. Equal pending nodes are one node, and small local work is done at once.

use rustc_hash::FxHashMap;

use crate::coordinator::graph::node::{
    Derivation, Facts, Node, NodeData, Place, State, WeakNode, next_id,
};
use crate::coordinator::{Error, Result, Session};
use crate::engine::Value;
use crate::io::Schema;
use crate::matrix::{Axis, Dense, Rect, Shape, View};
use crate::ops::{FrameOp, Op, Program};
use crate::policy::{Label, Level, Reason, Verdict, run_unrestricted};

/// Local work up to this cost, where an addition is 1, gains nothing from waiting to be fused.
const MAX_EAGER_WORK: usize = 1 << 14;

/// An input as far as equality goes. Numbers are equal by value, since each use of a literal makes
/// a new node.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Number(u64),
    Node(u64),
}

/// The nodes that have not run yet, by what they compute.
#[derive(Default)]
pub(crate) struct PendingNodes {
    nodes: FxHashMap<(Place, Derivation, Vec<Identity>), WeakNode>,
    prune_at: usize,
}

impl PendingNodes {
    /// Forgets the nodes that have run or are gone, and returns the others.
    pub fn prune(&mut self) -> Vec<Node> {
        let mut pending = Vec::new();
        self.nodes
            .retain(|_, node| node.pending().map(|node| pending.push(node)).is_some());
        self.prune_at = 2 * pending.len() + 256;
        pending
    }

    /// Stops the pending fetches from riding along with others. Each still runs when it is needed
    /// itself.
    pub fn forget_fetches(&mut self) {
        self.nodes
            .retain(|(place, work, _), _| (*place, work) != (Place::Local, &Derivation::Move));
    }

    /// At least the number of pending nodes, and at most about twice that.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }
}

impl NodeData {
    /// The value, if it is a dense block in the coordinator's memory now.
    pub(crate) fn dense(&self) -> Option<Dense> {
        self.value()?.on_host()?.as_dense().cloned()
    }

    fn identity(&self) -> Identity {
        let number = (self.shape() == Shape::SCALAR)
            .then(|| self.dense())
            .flatten();
        number.map_or(Identity::Node(self.id), |number| {
            Identity::Number(number.view().at(0, 0).to_bits())
        })
    }
}

/// The corner of `x` that gives all of it when repeated: one row if all rows are equal, and
/// likewise for columns.
pub(crate) fn repeating_unit(x: View) -> Rect {
    let same = |a: &[f64], b: &[f64]| {
        bytemuck::cast_slice::<_, u64>(a) == bytemuck::cast_slice::<_, u64>(b)
    };
    let Shape { rows, cols } = x.shape();
    if rows == 0 || cols == 0 {
        return x.shape().rect();
    }
    let rows = if x.rows().all(|row| same(row, x.row(0))) {
        1
    } else {
        rows
    };
    let cols = if x
        .rows()
        .take(rows)
        .all(|row| same(&row[1..], &row[..cols - 1]))
    {
        1
    } else {
        cols
    };
    Shape::new(rows, cols).rect()
}

/// The inputs of an `rbind`, with each pending `rbind` among them replaced by its own, so that
/// cells are copied once.
fn unstacked(inputs: Vec<Node>) -> Vec<Node> {
    const MAX_PIECES: usize = 64;
    let pieces = |input: Node| match input.pending() {
        Some((Derivation::Op(Op::Bind(Axis::Rows)), pieces))
            if (1..MAX_PIECES).contains(&pieces.len()) =>
        {
            pieces
        }
        _ => vec![input],
    };
    inputs.into_iter().flat_map(pieces).collect()
}

fn analyst_label(varying: Shape) -> Label {
    Label::from_analyst([Axis::Rows, Axis::Cols].map(|axis| varying.len(axis) > 1))
}

impl Session {
    fn facts(&self, place: Place, shape: Shape, label: Label) -> Facts {
        Facts {
            place,
            shape,
            label,
            level: Level::Rows,
            origin: self.origin(),
            depth: 0,
            needs_sites: false,
            may_be_sparse: false,
            carries_records: false,
        }
    }

    /// A node for a value that the coordinator has.
    pub(crate) fn constant(&self, value: impl Into<Value>) -> Node {
        let value: Value = value.into();
        let may_be_sparse = value
            .on_host()
            .is_some_and(|block| block.nonzeros().is_some());
        let facts = Facts {
            may_be_sparse,
            ..self.facts(Place::Local, value.shape(), analyst_label(value.shape()))
        };
        Node::new(
            next_id(),
            facts,
            State::Here(value),
            &self.0.resources.garbage,
        )
    }

    /// A node for a dataset that a site holds under `id`.
    pub(crate) fn held(
        &self,
        id: u64,
        place: Place,
        schema: &Schema,
        label: Label,
        level: Level,
    ) -> Node {
        let facts = Facts {
            level,
            may_be_sparse: schema.nonzeros.is_some(),
            ..self.facts(place, schema.shape, label)
        };
        Node::new(id, facts, State::There, &self.0.resources.garbage)
    }

    /// For a session that only plans: a local node whose value a run would have.
    pub(crate) fn unknown(&self, shape: Shape) -> Node {
        let facts = self.facts(Place::Local, shape, analyst_label(shape));
        Node::new(
            next_id(),
            facts,
            State::Pending(Derivation::Move, Vec::new()),
            &self.0.resources.garbage,
        )
    }

    /// A node for `op` at `place`. Inputs that are elsewhere are moved there.
    pub(crate) fn node(&self, place: Place, op: Op, inputs: impl Into<Vec<Node>>) -> Result<Node> {
        let inputs = inputs
            .into()
            .into_iter()
            .map(|input| self.moved(input, place))
            .collect::<Result<Vec<_>>>()?;
        let inputs = if op == Op::Bind(Axis::Rows) {
            unstacked(inputs)
        } else {
            inputs
        };
        let shapes: Vec<Shape> = inputs.iter().map(|node| node.shape()).collect();
        let shape = op.shape(&shapes)?;
        if place == Place::Local
            && op.cost(&shapes, shape) <= MAX_EAGER_WORK
            && let Some(values) = inputs
                .iter()
                .map(|node| node.value())
                .collect::<Option<Vec<_>>>()
        {
            // A value that only these nodes held is now unshared, so the kernel may write in place.
            drop(inputs);
            return self.run_now(op, values);
        }
        let labels: Vec<&Label> = inputs.iter().map(|input| &input.facts.label).collect();
        let (label, verdict) = Label::derive(&op, &labels, &shapes, shape);
        let level = inputs
            .iter()
            .map(|input| input.facts.level)
            .min()
            .unwrap_or(Level::Rows);
        let records = |input: &Node| {
            input
                .record_axis()
                .map(|axis| (input.shape().len(axis), input.shape().cells()))
        };
        let carries_records = matches!(verdict, Verdict::NeedsRows(Reason::Positional(_)))
            && inputs
                .iter()
                .filter_map(records)
                .max()
                .is_some_and(|(count, cells)| count > 1 && shape.cells() >= cells);
        let may_be_sparse = matches!(op, Op::Table(_) | Op::Frame(FrameOp::Encode(_)))
            || inputs.iter().any(|input| input.facts.may_be_sparse);
        Ok(self.pend(
            Facts {
                level,
                may_be_sparse,
                carries_records,
                ..self.facts(place, shape, label)
            },
            Derivation::Op(op),
            inputs,
            verdict,
        ))
    }

    /// Computes `op` on the coordinator's engine without waiting.
    pub(crate) fn run_now(&self, op: Op, inputs: Vec<Value>) -> Result<Node> {
        let mut program = Program::new(inputs.len());
        let result = program.push(op, Vec::from_iter(0..inputs.len()));
        let mut values = run_unrestricted(
            self.engine(),
            &program,
            inputs,
            &[result],
            None,
            self.cancel(),
        )
        .map_err(|error| error.cause)?;
        Ok(self.constant(values.remove(0)))
    }

    /// The part of `node` in `rect`, where `node` is.
    pub(crate) fn sliced(&self, node: &Node, rect: Rect) -> Result<Node> {
        match node.value() {
            _ if rect == node.shape().rect() => Ok(node.clone()),
            Some(value) if !self.is_planning() => self.run_now(Op::Slice(rect), vec![value]),
            _ => self.node(node.place(), Op::Slice(rect), [node.clone()]),
        }
    }

    /// `node` at `place`. Sites exchange values through the coordinator.
    pub(crate) fn moved(&self, node: Node, place: Place) -> Result<Node> {
        if !std::sync::Arc::ptr_eq(&node.garbage, &self.0.resources.garbage) {
            return Err(Error::value("the matrices belong to different sessions"));
        }
        let shape = node.shape();
        let label = match (node.place(), place) {
            (from, to) if from == to => return Ok(node),
            (Place::Site(_), Place::Site(_)) => {
                return self.moved(self.moved(node, Place::Local)?, place);
            }
            (Place::Site(_), _) => return Ok(self.collected(node)),
            (Place::Local, _) => match node.dense() {
                Some(dense) => analyst_label(repeating_unit(dense.view()).shape()),
                None => node.facts.label.clone(),
            },
        };
        Ok(self.pend(
            self.facts(place, shape, label),
            Derivation::Move,
            vec![node],
            Verdict::Harmless,
        ))
    }

    /// `node` at the coordinator, where the caller has not asked for that. It leaves a notice if
    /// records travel.
    pub(crate) fn collected(&self, node: Node) -> Node {
        let shape = node.shape();
        if let Place::Site(site) = node.place()
            && (node.facts.carries_records
                || node.record_axis().is_some_and(|axis| shape.len(axis) > 1))
        {
            self.notify(format!(
                "this collects {shape} record-level values from site `{}`",
                self.links().name(site)
            ));
        }
        self.fetched(node)
    }

    /// `node` at the coordinator, because the caller has asked for just that.
    pub(crate) fn fetched(&self, node: Node) -> Node {
        if node.place() == Place::Local {
            return node;
        }
        let facts = self.facts(Place::Local, node.shape(), analyst_label(node.shape()));
        self.pend(facts, Derivation::Move, vec![node], Verdict::Harmless)
    }

    /// The local `node` at a site, where it then counts as that site's records and so stays.
    pub(crate) fn lodged(&self, node: Node, place: Place) -> Node {
        let facts = self.facts(place, node.shape(), Label::dataset("", node.shape(), None));
        self.pend(facts, Derivation::Move, vec![node], Verdict::Harmless)
    }

    fn pend(
        &self,
        mut facts: Facts,
        work: Derivation,
        mut inputs: Vec<Node>,
        verdict: Verdict,
    ) -> Node {
        let key = (
            facts.place,
            work.clone(),
            inputs.iter().map(|input| input.identity()).collect(),
        );
        let mut pending = self.0.pending.lock();
        if let Some(twin) = pending.nodes.get(&key).and_then(WeakNode::pending) {
            return twin;
        }
        facts.depth = 1 + inputs
            .iter()
            .filter(|input| input.is_pending())
            .map(|input| input.facts.depth)
            .max()
            .unwrap_or(0);
        facts.needs_sites = facts.place != Place::Local
            || work == Derivation::Move
            || inputs.iter().any(|node| node.awaits_sites());
        let id = next_id();
        if self.is_planning() {
            self.record(id, &facts, &work, &inputs, verdict);
            // A plan never runs, so few of its nodes need to keep others alive.
            inputs.retain(|_| facts.may_be_remade(&work));
        }
        let node = Node::new(
            id,
            facts,
            State::Pending(work, inputs),
            &self.0.resources.garbage,
        );
        if pending.len() >= pending.prune_at {
            pending.prune();
        }
        pending.nodes.insert(key, node.downgrade());
        node
    }
}
