//! How a matrix is cut into parts, and the rule by which each operation is placed on the machines
//! that hold them.

pub(super) mod arithmetic;
pub(super) mod arrange;
pub(super) mod layout;
mod linear_algebra;
mod product;
mod remake;
mod scan;
pub(super) mod sites;
pub(super) mod tabulate;
mod window;
