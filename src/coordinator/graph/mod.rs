//! The lazy graph: its nodes, how they are added, and the rounds that run or only record them.

pub(super) mod build;
mod evaluate;
pub(super) mod node;
pub(super) mod plan;
