//! The element-wise families. A member is one row of a table here, and one WGSL function.
//!
//! DML and formulas can call it by its name, and Python reaches it through NumPy's function of that
//! name.

use super::codes::wire_codes;
use super::math::{self, flag};

/// A loop that is compiled once for each member of [`Unary`].
pub trait UnaryKernel {
    /// What the loop returns.
    type Output;
    /// Runs the loop with the member's function.
    fn run(self, f: impl Fn(f64) -> f64 + Copy) -> Self::Output;
}

/// A loop that is compiled once for each member of [`Binary`].
pub trait BinaryKernel {
    /// What the loop returns.
    type Output;
    /// Runs the loop with the member's function.
    fn run(self, f: impl Fn((f64, f64)) -> f64 + Copy) -> Self::Output;
}

macro_rules! last {
    ($_first:expr; $last:expr) => {
        $last
    };
    ($only:expr) => {
        $only
    };
}

/// A row gives the code on the wire, the member, its name, its cost and its function. The system's
/// own function rounds best, so where that would stop a loop from vectorising, the row gives loops
/// another after a semicolon.
macro_rules! family {
    ($(#[$doc:meta])* $family:ident, $kernel:ident, $args:tt: $cells:ty {
        $($code:literal $member:ident $name:literal $cost:literal => $body:expr $(; $in_loops:expr)?,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family {
            $(#[doc = concat!("`", $name, "`")] $member,)*
        }

        wire_codes!($family: $($code $member),*);

        impl $family {
            /// Every member.
            pub const ALL: &[Self] = &[$(Self::$member),*];

            /// The member's name or operator in DML.
            pub fn name(self) -> &'static str {
                match self { $(Self::$member => $name,)* }
            }

            /// The member with this name or operator.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|member| member.name() == name)
            }

            /// Roughly the work for one cell, where an addition is 1.
            pub fn cost(self) -> usize {
                match self { $(Self::$member => $cost,)* }
            }

            /// The result for one cell.
            #[inline]
            pub fn apply(self, $args: $cells) -> f64 {
                match self { $(Self::$member => $body,)* }
            }

            /// Runs `kernel` with this member's function inlined into it.
            #[inline(always)]
            pub fn specialize<K: $kernel>(self, kernel: K) -> K::Output {
                match self { $(Self::$member => kernel.run(#[inline(always)] |$args| last!($body $(; $in_loops)?)),)* }
            }
        }
    };
}

family! {
    /// A function of one cell.
    Unary, UnaryKernel, x: f64 {
        0 Neg "-" 1 => -x,
        1 Not "!" 1 => flag(x == 0.0),
        2 Abs "abs" 1 => x.abs(),
        3 Sign "sign" 1 => math::sign(x),
        4 Square "square" 1 => x * x,
        5 Sqrt "sqrt" 3 => x.sqrt(),
        6 Exp "exp" 10 => x.exp(); math::exp(x),
        7 Log "log" 10 => x.ln(); math::log(x),
        8 Round "round" 1 => math::round(x),
        9 Floor "floor" 1 => x.floor(),
        10 Ceil "ceil" 1 => x.ceil(),
        11 Sin "sin" 12 => x.sin(); math::sin(x),
        12 Cos "cos" 12 => x.cos(); math::cos(x),
        13 Tan "tan" 14 => x.tan(); math::tan(x),
        14 Asin "asin" 16 => x.asin(); math::asin(x),
        15 Acos "acos" 16 => x.acos(); math::acos(x),
        16 Atan "atan" 14 => x.atan(); math::atan(x),
        17 Sinh "sinh" 14 => x.sinh(); math::sinh(x),
        18 Cosh "cosh" 12 => x.cosh(); math::cosh(x),
        19 Tanh "tanh" 12 => x.tanh(); math::tanh(x),
        20 NormalCdf "pnorm" 50 => math::normal_cdf(x),
        21 IsNan "is.nan" 1 => flag(x.is_nan()),
        22 IsInfinite "is.infinite" 1 => flag(x.is_infinite()),
        23 Log1p "log1p" 12 => x.ln_1p(); math::log1p(x),
        24 Expm1 "expm1" 12 => x.exp_m1(); math::expm1(x),
        25 Log10 "log10" 15 => x.log10(); math::log10(x),
        26 Log2 "log2" 15 => x.log2(); math::log2(x),
        27 Rint "rint" 1 => x.round_ties_even(),
    }
}

family! {
    /// A function of two cells. Comparisons and logic give 0 or 1.
    Binary, BinaryKernel, (a, b): (f64, f64) {
        0 Add "+" 1 => a + b,
        1 Sub "-" 1 => a - b,
        2 Mul "*" 1 => a * b,
        3 Div "/" 2 => a / b,
        4 Pow "^" 25 => if b.is_nan() { b } else { a.powf(b) }; math::pow(a, b),
        5 Mod "%%" 6 => a % b; math::remainder(a, b),
        6 IntDiv "%/%" 3 => (a / b).trunc(),
        7 Min "min" 1 => math::min(a, b),
        8 Max "max" 1 => math::max(a, b),
        9 Eq "==" 1 => flag(a == b),
        10 Ne "!=" 1 => flag(a != b),
        11 Lt "<" 1 => flag(a < b),
        12 Le "<=" 1 => flag(a <= b),
        13 Gt ">" 1 => flag(a > b),
        14 Ge ">=" 1 => flag(a >= b),
        15 Same "same" 1 => flag((a == b) | (a.is_nan() & b.is_nan())),
        16 And "&" 1 => flag((a != 0.0) & (b != 0.0)),
        17 Or "|" 1 => flag((a != 0.0) | (b != 0.0)),
        18 Xor "xor" 1 => flag((a != 0.0) != (b != 0.0)),
        19 FloorMod "floorMod" 8 => math::floored_division(a, b, a % b).1; math::floored_division(a, b, math::remainder(a, b)).1,
        20 FloorDiv "floorDiv" 8 => math::floored_division(a, b, a % b).0; math::floored_division(a, b, math::remainder(a, b)).0,
    }
}

impl Unary {
    /// Whether its function in loops gives NaN for rare cells that only [`Self::apply`] can do.
    pub(crate) fn leaves_hard_cells(self) -> bool {
        matches!(self, Self::Sin | Self::Cos | Self::Tan)
    }
}

impl Binary {
    /// As [`Unary::leaves_hard_cells`].
    pub(crate) fn leaves_hard_cells(self) -> bool {
        matches!(self, Self::Mod | Self::FloorMod | Self::FloorDiv)
    }
}
