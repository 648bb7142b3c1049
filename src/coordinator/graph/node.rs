//! A value of the lazy graph, which belongs to one machine.
//!
//! There are three ways to refer to a node:
//!
//! - A [`Node`] is a counted handle. Matrices hold them for their parts, and a pending node holds
//!   one for each of its inputs. The count tells a round which results someone may read later, and
//!   so must be kept.
//! - An `Arc<NodeData>` keeps the node alive without counting as a reader. A round uses these for
//!   its own lists.
//! - A [`WeakNode`] does neither. The table of pending nodes holds these.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::engine::Value;
use crate::matrix::{Axis, Shape};
use crate::net::{SiteId, ValueId};
use crate::ops::Op;
use crate::policy::{Label, Level};

/// The machine that a node belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    Local,
    Site(SiteId),
}

/// How a node gets its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Derivation {
    /// From inputs at the node's own place.
    Op(Op),
    /// From one input on the other side of a link.
    Move,
}

#[derive(Clone)]
pub(crate) enum State {
    Pending(Derivation, Vec<Node>),
    /// The coordinator's engine holds it.
    Here(Value),
    /// Its site holds it, under the node's id.
    There,
}

/// The values that sites hold for nodes that are gone. They are freed with the next request.
pub(crate) type Garbage = Arc<Mutex<Vec<(SiteId, ValueId)>>>;

/// What is known of a node from the start.
pub(crate) struct Facts {
    pub place: Place,
    pub shape: Shape,
    /// What its site's gate will make of it. The site decides; this serves placement and early
    /// warnings.
    pub label: Label,
    /// The strictest level among its sources.
    pub level: Level,
    pub origin: u32,
    /// The longest chain of pending nodes that led to it when it was made.
    pub depth: usize,
    /// Whether computing it involves a site.
    pub needs_sites: bool,
    /// Whether it may be stored sparse. It is a hint, so only the choice between equal ways may
    /// depend on it.
    pub may_be_sparse: bool,
    /// Whether it folds records by their positions into as many values as they had, as a product
    /// with a permutation does. Fetching it is then a collection in all but name.
    pub carries_records: bool,
}

pub(crate) struct NodeData {
    /// Later nodes have greater ids, so sorting by id puts inputs first.
    pub id: ValueId,
    pub facts: Facts,
    pub state: Mutex<State>,
    pub garbage: Garbage,
    handles: AtomicUsize,
}

pub(crate) struct Node(Arc<NodeData>);

pub(crate) struct WeakNode(Weak<NodeData>);

pub(crate) fn next_id() -> ValueId {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Node {
    pub fn new(id: ValueId, facts: Facts, state: State, garbage: &Garbage) -> Self {
        let (state, garbage) = (Mutex::new(state), garbage.clone());
        Self::counted(Arc::new(NodeData {
            id,
            facts,
            state,
            garbage,
            handles: AtomicUsize::new(0),
        }))
    }

    fn counted(data: Arc<NodeData>) -> Self {
        data.handles.fetch_add(1, Ordering::Relaxed);
        Self(data)
    }

    /// A reference that does not count as a handle.
    pub fn uncounted(&self) -> Arc<NodeData> {
        self.0.clone()
    }

    pub fn downgrade(&self) -> WeakNode {
        WeakNode(Arc::downgrade(&self.0))
    }
}

impl Clone for Node {
    fn clone(&self) -> Self {
        Self::counted(self.uncounted())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.handles.fetch_sub(1, Ordering::Relaxed);
    }
}

impl NodeData {
    pub fn place(&self) -> Place {
        self.facts.place
    }

    pub fn shape(&self) -> Shape {
        self.facts.shape
    }

    /// The axis along which a site's value has one entry a record.
    pub fn record_axis(&self) -> Option<Axis> {
        self.facts.label.record_axis()
    }

    pub fn is_pending(&self) -> bool {
        matches!(*self.state.lock(), State::Pending(..))
    }

    /// Whether a round trip stands between now and having the value at its place.
    pub fn awaits_sites(&self) -> bool {
        self.facts.needs_sites && self.is_pending()
    }

    pub fn pending(&self) -> Option<(Derivation, Vec<Node>)> {
        if let State::Pending(work, inputs) = &*self.state.lock() {
            Some((work.clone(), inputs.clone()))
        } else {
            None
        }
    }

    pub fn value(&self) -> Option<Value> {
        if let State::Here(value) = &*self.state.lock() {
            Some(value.clone())
        } else {
            None
        }
    }

    /// Records where the value now is, which lets go of the node's inputs.
    pub fn settle(&self, state: State) {
        let inputs = std::mem::replace(&mut *self.state.lock(), state);
        drop(inputs);
    }

    /// The number of [`Node`] handles to it.
    pub fn handles(&self) -> usize {
        self.handles.load(Ordering::Relaxed)
    }
}

impl WeakNode {
    pub fn pending(&self) -> Option<Node> {
        self.0
            .upgrade()
            .filter(|data| data.is_pending())
            .map(Node::counted)
    }
}

impl std::ops::Deref for Node {
    type Target = NodeData;

    fn deref(&self) -> &NodeData {
        &self.0
    }
}

impl Drop for NodeData {
    fn drop(&mut self) {
        if let (Place::Site(site), State::There) = (self.facts.place, self.state.get_mut()) {
            self.garbage.lock().push((site, self.id));
        }
    }
}
