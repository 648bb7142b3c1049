//! Planning: a session places operations by its usual rules, and writes them down instead of running them.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::Session;
use super::node::{Facts, Node, Place, Work};
use crate::matrix::Shape;
use crate::ops::Op;
use crate::policy::{Level, Reason, Thresholds, Verdict};

/// One thing that a run would do.
#[derive(Clone, Debug)]
pub struct PlannedStep {
    /// The [origin](Session::set_origin) of the operation that needs it.
    pub origin: u32,
    /// The site that computes, sends or receives. `None` is work at the coordinator.
    pub site: Option<String>,
    /// What happens.
    pub action: Action,
    /// The size of the value.
    pub shape: Shape,
    /// Why the site will refuse it, under the default thresholds. The checks on the data cannot be foreseen.
    pub refusal: Option<Reason>,
}

/// What happens in a [`PlannedStep`].
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// An operation runs on inputs of these shapes.
    Compute(Op, Vec<Shape>),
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
pub(super) struct Recorder(OnceLock<Mutex<Vec<PlannedStep>>>);

impl Session {
    /// From now on, this session opens datasets and does small local work, but only plans everything else. Asking for
    /// a value that it has not computed fails with [`ErrorKind::Unknown`](super::ErrorKind::Unknown).
    pub fn start_planning(&self) {
        self.0.recorder.0.get_or_init(Mutex::default);
    }

    /// Whether the session only plans.
    pub fn is_planning(&self) -> bool {
        self.0.recorder.0.get().is_some()
    }

    /// The steps planned since the last call.
    pub fn take_plan(&self) -> Vec<PlannedStep> {
        self.0.recorder.0.get().map(|steps| std::mem::take(&mut *steps.lock())).unwrap_or_default()
    }

    fn push_step(&self, place: Place, action: Action, shape: Shape, refusal: Option<Reason>) {
        let site = if let Place::Site(site) = place { Some(self.0.links.name(site).to_owned()) } else { None };
        if let Some(steps) = self.0.recorder.0.get() {
            steps.lock().push(PlannedStep { origin: self.origin(), site, action, shape, refusal });
        }
    }

    pub(super) fn record_dataset(&self, _node: &Node, _schema: &crate::io::Schema) {}

    pub(super) fn record_estimate(&self, shape: Shape) {
        self.push_step(Place::Local, Action::Estimate, shape, None);
    }

    pub(super) fn record(&self, _id: u64, facts: &Facts, work: &Work, inputs: &[Node], verdict: Verdict) {
        let too_small = |input: &Node| Thresholds::default().check_size(input.shape(), input.record_axis()?).err();
        let (place, action, refusal) = match (work, facts.place) {
            (Work::Op(op), place) => {
                let refusal = match verdict {
                    Verdict::Harmless => None,
                    Verdict::Exit => inputs.iter().find_map(too_small),
                    Verdict::NeedsRows(reason) => Some(reason),
                };
                (place, Action::Compute(op.clone(), inputs.iter().map(Node::shape).collect()), refusal)
            }
            (Work::Move, Place::Local) if inputs[0].record_axis().is_some() => {
                (inputs[0].place(), Action::Collect, Some(Reason::Records))
            }
            (Work::Move, Place::Local) => (inputs[0].place(), Action::Fetch, None),
            (Work::Move, site) => (site, Action::Upload, None),
        };
        let guarded = inputs.iter().any(|input| input.facts.level == Level::Summaries);
        self.push_step(place, action, facts.shape, refusal.filter(|_| guarded));
    }
}
