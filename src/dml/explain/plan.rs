//! What a script would do, as data.

use crate::coordinator::Piece;
use crate::matrix::Shape;
use crate::policy::Rho;

/// What a script would do. It displays as text for a reader.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// In the order in which the script first reaches them.
    pub steps: Vec<Step>,
    /// The most that a run takes from one site's privacy budget. A loop whose length only a run can
    /// tell counts once.
    pub spends: Rho,
    /// Whether such a loop spends something.
    pub may_spend_more: bool,
}

/// One operation on matrices in the script.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    /// The file that it is written in.
    pub file: String,
    /// Its line, from 1.
    pub line: usize,
    /// Its text, on one line and perhaps cut short.
    pub code: String,
    /// For a step in a function: the line of the script whose call leads to it.
    pub called_from: Option<usize>,
    /// Whether it is in a loop.
    pub repeats: bool,
    /// Whether every run gets here.
    pub is_certain: bool,
    /// The positions, in [`Plan::steps`], of those whose results it reads.
    pub inputs: Vec<usize>,
    /// There are several where its operands can arrive with different placements or sizes.
    pub ways: Vec<Way>,
    /// An error that a run may meet here.
    pub may_fail: Option<String>,
}

/// How a [`Step`] runs on operands that are placed in one way.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Way {
    /// What each machine does.
    pub work: Vec<Work>,
    /// The matrix that it gives, if it gives one.
    pub outcome: Option<Outcome>,
    /// The position of an earlier step that has computed the same matrix.
    pub reuses: Option<usize>,
    /// The bytes of matrices that go to the sites.
    pub bytes_sent: usize,
    /// The bytes of matrices that come from the sites.
    pub bytes_received: usize,
    /// The most that it takes from one site's privacy budget.
    pub spends: Rho,
    /// The sites that values with one entry a record are collected from.
    pub collects: Vec<String>,
    /// The sites that will refuse it, each with its reason. The checks on the data cannot be
    /// foreseen.
    pub refusals: Vec<(String, String)>,
    /// Whether the sizes and places are estimates, which the run will decide from the real
    /// operands.
    pub is_estimate: bool,
}

/// One machine's share of a step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Work {
    /// The site, or `None` for the coordinator.
    pub site: Option<String>,
    /// The device that the machine computes on.
    pub device: String,
    /// The kinds of operation, in order.
    pub operations: Vec<String>,
}

/// A matrix that a step gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Its size.
    pub shape: Shape,
    /// An estimate of its cells other than 0.
    pub nonzeros: usize,
    /// The memory that it takes on all machines together, if it is stored and not fused into what
    /// reads it.
    pub bytes: usize,
    /// Where its parts lie.
    pub pieces: Vec<Piece>,
}

impl Plan {
    /// The steps that a site will refuse, at least in one of their ways.
    pub fn refused(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.ways.iter().any(|way| !way.refusals.is_empty()))
    }

    /// The steps that bring values with one entry a record to the coordinator, at least in one of
    /// their ways.
    pub fn collecting(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.ways.iter().any(|way| !way.collects.is_empty()))
    }
}
