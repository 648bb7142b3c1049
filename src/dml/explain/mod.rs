//! Plans a script: the interpreter runs it on a session that places each operation and computes
//! none.
//!
//! What only a run can tell is a set of candidates. Every operation is tried on each, both sides of
//! an undecided branch are followed, and loops are repeated to a fixed point.

mod candidates;
mod dot;
mod flow;
mod plan;
mod planner;
mod text;

pub use candidates::{Candidates, foresee, forgotten, moved_to, unforeseen, unknown};
pub use plan::{Outcome, Plan, Step, Way, Work};
pub use planner::Planner;
