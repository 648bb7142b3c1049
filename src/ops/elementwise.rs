//! The element-wise families. A member is one row of a table here, and one WGSL function.

use serde::{Deserialize, Serialize};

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

/// A row gives the member, its name, its cost and its function. The system's own function rounds best, so where that
/// would stop a loop from vectorising, the row gives loops another after a semicolon.
macro_rules! family {
    ($(#[$doc:meta])* $family:ident, $kernel:ident, $args:tt: $cells:ty {
        $($member:ident $name:literal $cost:literal => $body:expr $(; $in_loops:expr)?,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $family {
            $(#[doc = concat!("`", $name, "`")] $member,)*
        }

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
        Neg "-" 1 => -x,
        Not "!" 1 => flag(x == 0.0),
        Abs "abs" 1 => x.abs(),
        Sign "sign" 1 => math::sign(x),
        Square "square" 1 => x * x,
        Sqrt "sqrt" 3 => x.sqrt(),
        Exp "exp" 10 => x.exp(); math::exp(x),
        Log "log" 10 => x.ln(); math::log(x),
        Round "round" 1 => math::round(x),
        Floor "floor" 1 => x.floor(),
        Ceil "ceil" 1 => x.ceil(),
        Sin "sin" 50 => x.sin(),
        Cos "cos" 50 => x.cos(),
        Tan "tan" 50 => x.tan(),
        Asin "asin" 50 => x.asin(),
        Acos "acos" 50 => x.acos(),
        Atan "atan" 50 => x.atan(),
        Sinh "sinh" 50 => x.sinh(),
        Cosh "cosh" 50 => x.cosh(),
        Tanh "tanh" 12 => x.tanh(); math::tanh(x),
        NormalCdf "pnorm" 50 => math::normal_cdf(x),
        IsNan "is.nan" 1 => flag(x.is_nan()),
        IsInfinite "is.infinite" 1 => flag(x.is_infinite()),
    }
}

family! {
    /// A function of two cells. Comparisons and logic give 0 or 1.
    Binary, BinaryKernel, (a, b): (f64, f64) {
        Add "+" 1 => a + b,
        Sub "-" 1 => a - b,
        Mul "*" 1 => a * b,
        Div "/" 2 => a / b,
        Pow "^" 25 => if b.is_nan() { b } else { a.powf(b) }; math::pow(a, b),
        Mod "%%" 50 => a % b,
        IntDiv "%/%" 3 => (a / b).trunc(),
        Min "min" 1 => math::min(a, b),
        Max "max" 1 => math::max(a, b),
        Eq "==" 1 => flag(a == b),
        Ne "!=" 1 => flag(a != b),
        Lt "<" 1 => flag(a < b),
        Le "<=" 1 => flag(a <= b),
        Gt ">" 1 => flag(a > b),
        Ge ">=" 1 => flag(a >= b),
        Same "same" 1 => flag((a == b) | (a.is_nan() & b.is_nan())),
        And "&" 1 => flag((a != 0.0) & (b != 0.0)),
        Or "|" 1 => flag((a != 0.0) | (b != 0.0)),
        Xor "xor" 1 => flag((a != 0.0) != (b != 0.0)),
    }
}
