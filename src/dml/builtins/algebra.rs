//! Systems and factorisations.

use super::{Builtin, row, several};

pub const TABLE: &[Builtin] = &[
    row("solve(a, b)", |args| {
        Ok(args.matrix("a")?.solve(&args.matrix("b")?)?.into())
    }),
    row("inv|inverse(x)", |args| {
        Ok(args.matrix("x")?.inverse()?.into())
    }),
    row("cholesky(x)", |args| {
        Ok(args.matrix("x")?.cholesky()?.into())
    }),
    row("[values, vectors] = eigen(x)", |args| {
        several(<[_; 2]>::from(args.matrix("x")?.eigen()?))
    }),
    row("[H, R] = qr(x)", |args| {
        several(<[_; 2]>::from(args.matrix("x")?.qr()?))
    }),
    row("[U, S, V] = svd(x)", |args| {
        let (left, values, right) = args.matrix("x")?.svd()?;
        several([left, values.diag()?, right])
    }),
];
