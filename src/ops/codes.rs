//! The number by which each operation travels between machines.
//!
//! A code is never changed or used again, so two releases either agree on what an operation means
//! or refuse it.

use super::{
    ArgRule, Code, CoxMatrix, Distribution, Factor, FrameOp, Guarded, Op, Over, Reduction, Scan,
    Ties, Window,
};

/// Serialises an enum as its variant's code and then that variant's fields. The compiler insists on
/// a code for each.
macro_rules! wire_codes {
    ($name:ident: $($code:literal $variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)?) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        ($code as u32, ($($($item,)*)? $($($field,)*)?)).serialize(serializer)
                    })*
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Coded;

                impl<'de> serde::de::Visitor<'de> for Coded {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str("a code and its fields")
                    }

                    #[deny(unreachable_patterns, reason = "two variants must not share a code")]
                    fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut parts: A) -> Result<$name, A::Error> {
                        let ended = || <A::Error as serde::de::Error>::invalid_length(0, &self);
                        match parts.next_element::<u32>()?.ok_or_else(ended)? {
                            $($code => {
                                let ($($($item,)*)? $($($field,)*)?) = parts.next_element()?.ok_or_else(ended)?;
                                Ok($name::$variant $(($($item),*))? $({ $($field),* })?)
                            })*
                            code => Err(serde::de::Error::custom(format_args!("the code {code} is unknown"))),
                        }
                    }
                }

                deserializer.deserialize_tuple(2, Coded)
            }
        }
    };
}

pub(super) use wire_codes;

wire_codes!(Op:
    0 Unary(member),
    1 Binary(member),
    2 IfElse,
    3 Repeat(shape),
    4 Reduce(member, over),
    5 NonModalCount { enough },
    6 MatMul { transpose_left, transpose_right },
    7 Gram(axis),
    8 Scan(member),
    9 Slice(rect),
    10 Transpose,
    11 Bind(axis),
    12 Assign(rect),
    13 Reshape(shape),
    14 Reverse,
    15 Diagonal,
    16 SortIndex { decreasing },
    17 TakeRows,
    18 Filter { rows },
    19 Rank,
    20 Table(shape),
    21 Seq { from, step, len },
    22 Random { shape, distribution, density, seed },
    23 Sample { population, size, replace, seed },
    24 Solve,
    25 Factor(kind),
    26 Frame(op),
    27 Guarded(op),
    28 Custom(signature),
    29 QrFactor,
    30 Cox(ties, matrix),
    31 ArgExtreme { largest, rule, set },
    32 GroupDeviations,
    33 BinCounts,
    34 GroupReduce(member, groups),
    35 ClippedSum,
    36 ScanBy(member),
    37 Rolling(member, rows),
    38 Brackets { points },
    39 RandomRows { first, shape, distribution, density, seed },
    40 Sort,
);
wire_codes!(Reduction: 0 Sum, 1 Prod, 2 Min, 3 Max);
wire_codes!(Over: 0 All, 1 Rows, 2 Cols);
wire_codes!(Scan: 0 Sum, 1 Prod, 2 Min, 3 Max, 4 SumProd);
wire_codes!(Window: 0 Sum, 1 Mean, 2 Min, 3 Max);
wire_codes!(Factor: 0 Inverse, 1 Cholesky, 2 Eigen, 3 Svd, 4 Qr);
wire_codes!(Distribution: 0 Uniform(least, greatest), 1 Normal, 2 Poisson(mean));
wire_codes!(Ties: 0 Efron, 1 Breslow);
wire_codes!(CoxMatrix: 0 Information, 1 Residuals);
wire_codes!(ArgRule: 0 First, 1 Last, 2 FirstOrNan);
wire_codes!(Guarded:
    0 NearestCentre { centres },
    1 Bins,
    2 Summary,
    3 Folds { seed },
    4 SharedHinge,
    5 NoisySum { bound, cost, draw },
    6 NoisyLevels { most, cost, draw },
    7 CommonLevels { most },
    8 Counts(codings),
    9 Cohort,
    10 CohortChange,
    11 IsCommon,
    12 LifeTable(groups),
);
wire_codes!(FrameOp:
    0 Select(cols),
    1 ToMatrix,
    2 ToFrame,
    3 Missing,
    4 LevelCount,
    5 RarestLevel,
    6 Levels(count),
    7 Encode(codings),
    8 Decode(codings),
    9 Blank,
);
wire_codes!(Code: 0 Value, 1 Levels(levels), 2 Bins(edges), 3 Hash(buckets));
