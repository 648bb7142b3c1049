//! The operations that a program, and so the wire, can carry.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Binary, FrameOp, Guarded, Over, Reduction, Scan, Signature, Unary, Window};
use crate::matrix::{Axis, Rect, Shape};

/// One operation on the blocks of one machine. Its result's shape follows from its inputs' shapes.
///
/// Element-wise operations broadcast: an input with one row or one column is repeated to fit the
/// others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A function of each cell.
    Unary(Unary),
    /// A function of each pair of cells.
    Binary(Binary),
    /// From `test, yes, no`: `yes` where `test` is not 0, and otherwise `no`.
    IfElse,
    /// A number, row or column, broadcast to a shape.
    Repeat(Shape),
    /// Folds cells together.
    Reduce(Reduction, Over),
    /// For each column, the number of cells that differ from its commonest value, counted up to
    /// `enough`. NaN equals NaN here. The release policy adds this step to check what enters an
    /// aggregate.
    NonModalCount {
        /// The count at which the search stops.
        enough: usize,
    },
    /// The product of two matrices, either of which is read as its transpose.
    MatMul {
        /// Whether to read the left input transposed.
        transpose_left: bool,
        /// Whether to read the right input transposed.
        transpose_right: bool,
    },
    /// tsmm, summing along the axis: `t(X) %*% X` for rows and `X %*% t(X)` for columns.
    Gram(Axis),
    /// A scan of the first input. An optional second input is the carry: the result row above the
    /// first.
    Scan(Scan),
    /// A rectangle of the input.
    Slice(Rect),
    /// Rows as columns.
    Transpose,
    /// The inputs one after another along the axis: `rbind` for rows and `cbind` for columns.
    Bind(Axis),
    /// The first input, with the rectangle replaced by the second.
    Assign(Rect),
    /// The same cells, row by row, in another shape.
    Reshape(Shape),
    /// The rows in reverse order.
    Reverse,
    /// A column as a diagonal matrix, or the diagonal of a square matrix as a column.
    Diagonal,
    /// The row numbers, from 1, that sort the input's rows by its columns in turn. Ties keep their
    /// order.
    SortIndex {
        /// Whether the largest comes first.
        decreasing: bool,
    },
    /// The rows of the first input that the second, a column of row numbers from 1, names.
    TakeRows,
    /// The rows of the first input where the second, a column, is not 0.
    Filter {
        /// How many rows that is.
        rows: usize,
    },
    /// From an ascending column and a column of probes: how many cells are at most each probe. NaN
    /// is the largest value.
    Rank,
    /// From columns `i, j, weight`: the total weight at each cell `(i, j)`, counted from 1. `j` and
    /// `weight` may be single numbers. Entries outside the shape are dropped.
    Table(Shape),
    /// The column `from + step * i`.
    Seq {
        /// The first value.
        from: Number,
        /// The distance between values.
        step: Number,
        /// The number of values.
        len: usize,
    },
    /// Random numbers, which the seed fixes.
    Random {
        /// The size of the result.
        shape: Shape,
        /// What they are drawn from.
        distribution: Distribution,
        /// The share of cells that are drawn. The others are 0.
        density: Number,
        /// The seed.
        seed: u64,
    },
    /// A column of whole numbers from 1 to `population`, which the seed fixes.
    Sample {
        /// The largest number.
        population: usize,
        /// How many to draw.
        size: usize,
        /// Whether a number can be drawn again.
        replace: bool,
        /// The seed.
        seed: u64,
    },
    /// From `A, b`: the x for which `A x = b`, by least squares where A is tall.
    Solve,
    /// A factorisation, with its parts packed into one matrix.
    Factor(Factor),
    /// An operation that reads or makes a frame.
    Frame(FrameOp),
    /// An operation that the release policy computes.
    Guarded(Guarded),
    /// An operation that the worker's host has registered under exactly this signature.
    Custom(Box<Signature>),
    /// The upper triangle R with `t(R) %*% R == t(X) %*% X` and no negative pivot. A column that
    /// depends on earlier ones to working precision has a row of zeros.
    QrFactor,
    /// From covariates, times, event flags, weights, strata and a row of coefficients: a square
    /// matrix of the Cox model, above the score, above a row that starts with the partial
    /// log-likelihood. The times are one column, or a start and a stop. The weights and the strata
    /// may be single numbers.
    Cox(Ties, CoxMatrix),
    /// For each row and each set of neighbouring columns, the position in the set, from 1, of its
    /// least or largest cell. A set with no number gives 1.
    ArgExtreme {
        /// Whether the largest is wanted.
        largest: bool,
        /// What ties and NaN give.
        rule: ArgRule,
        /// The columns in a set.
        set: usize,
    },
    /// From records, a column of labels for each set of centres, and those sets one below another.
    /// A row for each centre: the sums of the deviations from it of the records whose label, from
    /// 1, names it, their count, and the sum of their squared distances. A label that names no
    /// centre counts nowhere.
    GroupDeviations,
    /// From records and a row of ascending edges for each of their columns, a row for each column:
    /// how many values lie up to the first edge, between each edge and the next, and above the
    /// last. NaN counts nowhere.
    BinCounts,
    /// From a column of groups, counted from 1, and values: the reduction of each column in each of
    /// so many groups. A record in none of them counts nowhere.
    GroupReduce(Reduction, usize),
    /// From `X, Y, bound`: `t(X) %*% Y`, with each row's contribution scaled down to a Euclidean
    /// length of at most `bound`. From `X, bound`: the same for `colSums(X)`. A row with NaN or an
    /// infinity adds nothing.
    ClippedSum,
    /// A scan of the first input that starts again wherever the second, a column of keys, changes.
    /// An optional third input is the carry into the first group.
    ScanBy(Scan),
    /// For each cell, a statistic of it and the cells above it, so many in all, or NaN where there
    /// are fewer. An optional second input has the rows above the first, fewer than a window.
    Rolling(Window, usize),
    /// From values, brackets and optional weights: where each column stands to each of its brackets.
    /// The second input has a row of a low and a high end for each bracket, with equally many for
    /// each column in turn. A row of the result has [`Op::BRACKET_TOTALS`] totals, and then this
    /// many ascending values from between the ends.
    ///
    /// The totals are the weight below the low end, up to it, below the high end, up to it and in
    /// all, and then the size of the sample that the values are spread evenly over. Without weights,
    /// a sample that has no more than this many cells is given whole, and NaN fills the row.
    Brackets {
        /// The values to give for each bracket.
        points: usize,
    },
    /// The cells of a column in ascending order, with NaN last and -0 as 0.
    Sort,
    /// Rows of a [random matrix](Op::Random), with the values that the whole would have there.
    RandomRows {
        /// The first row, from 0.
        first: usize,
        /// The size of the result.
        shape: Shape,
        /// What they are drawn from.
        distribution: Distribution,
        /// The share of cells that are drawn.
        density: Number,
        /// The seed of the whole.
        seed: u64,
    },
}

/// Which cell an [`Op::ArgExtreme`] picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgRule {
    /// The first of equals. NaN is passed over.
    First,
    /// The last of equals, as in DML. NaN is passed over.
    Last,
    /// The first NaN, or else the first of equals, as in NumPy.
    FirstOrNan,
}

/// How a Cox likelihood treats events at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ties {
    /// Each of them leaves the risk set by degrees.
    Efron,
    /// All of them see the whole risk set.
    Breslow,
}

/// Which square matrix an [`Op::Cox`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CoxMatrix {
    /// The information.
    Information,
    /// The cross-products of the weighted score residuals, for robust errors.
    Residuals,
}

/// A factorisation of an m x n matrix, where k is the smaller of m and n.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    /// The inverse.
    Inverse,
    /// The lower Cholesky factor.
    Cholesky,
    /// Of a symmetric matrix: a row of ascending eigenvalues, above the eigenvectors as columns.
    Eigen,
    /// A row of k descending singular values, above U (m x k), above V (n x k).
    Svd,
    /// The Householder vectors (m x n), above R (m x n).
    Qr,
}

/// What random numbers are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// Evenly between a least and a greatest value.
    Uniform(Number, Number),
    /// The standard normal distribution.
    Normal,
    /// The Poisson distribution with this mean.
    Poisson(Number),
}

/// A float64 parameter, compared by its bits so that equal operations can be found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl Op {
    /// Whether each cell of the result comes from the same cell of each input, after broadcasting.
    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Unary(_) | Self::Binary(_) | Self::IfElse | Self::Repeat(_)
        )
    }

    /// The totals that start each row of an [`Op::Brackets`].
    pub const BRACKET_TOTALS: usize = 6;

    /// The plain product of two matrices.
    pub const MATMUL: Self = Self::MatMul {
        transpose_left: false,
        transpose_right: false,
    };
    /// `t(A) %*% B`.
    pub const CROSSPROD: Self = Self::MatMul {
        transpose_left: true,
        transpose_right: false,
    };
}

/// The name that a script's author knows the operation by.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unary(member) => member.name(),
            Self::Binary(member) => member.name(),
            Self::IfElse => "ifelse",
            Self::Repeat(_) | Self::Reshape(_) => "matrix",
            Self::Reduce(member, Over::All) => member.name(),
            Self::Reduce(member, over) => {
                let (initial, rest) = member.name().split_at(1);
                let each = if *over == Over::Rows { "col" } else { "row" };
                return write!(f, "{each}{}{rest}s", initial.to_uppercase());
            }
            Self::NonModalCount { .. } => "release check",
            Self::MatMul { .. } => "%*%",
            Self::Gram(_) => "tsmm",
            Self::Scan(member) | Self::ScanBy(member) => member.name(),
            Self::Rolling(..) => "rolling",
            Self::Slice(_) => "slice",
            Self::Transpose => "t",
            Self::Bind(Axis::Rows) => "rbind",
            Self::Bind(Axis::Cols) => "cbind",
            Self::Assign(_) => "left indexing",
            Self::Reverse => "rev",
            Self::Diagonal => "diag",
            Self::SortIndex { .. } | Self::Sort | Self::TakeRows => "order",
            Self::Filter { .. } => "removeEmpty",
            Self::Rank => "searchsorted",
            Self::Brackets { .. } => "quantile",
            Self::Table(_) => "table",
            Self::Seq { .. } => "seq",
            Self::Random { .. } | Self::RandomRows { .. } => "rand",
            Self::Sample { .. } => "sample",
            Self::Solve => "solve",
            Self::Factor(Factor::Inverse) => "inv",
            Self::Factor(Factor::Cholesky) => "cholesky",
            Self::Factor(Factor::Eigen) => "eigen",
            Self::Factor(Factor::Svd) => "svd",
            Self::Factor(Factor::Qr) => "qr",
            Self::Frame(op) => op.name(),
            Self::Guarded(op) => op.name(),
            Self::QrFactor => "qrFactor",
            Self::Cox(..) => "coxSums",
            Self::ArgExtreme { largest: true, .. } => "rowIndexMax",
            Self::ArgExtreme { .. } => "rowIndexMin",
            Self::GroupDeviations => "sums by group",
            Self::GroupReduce(..) => "aggregate",
            Self::BinCounts => "counts in bins",
            Self::ClippedSum => "clipped sum",
            Self::Custom(signature) => &signature.name,
        })
    }
}
