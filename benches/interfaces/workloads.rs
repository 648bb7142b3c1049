//! The race's workloads through the Rust API, for `compare.py`:
//! `interfaces LAPS WORKLOADS SITE...`.

use std::time::Instant;

use fedmat::{Axis, Binary, Matrix, Over, Rect, Reduction, Result, Scan, Session, Shape, Unary};

struct Data {
    session: Session,
    x: Matrix,
    y: Matrix,
    small: Matrix,
}

fn squares(x: &Matrix) -> Result<Matrix> {
    x.unary(Unary::Square)?.sum(Over::All)
}

impl Data {
    fn counting(&self, len: usize) -> Result<Matrix> {
        self.session.seq(1.0, len as f64, 1.0)
    }

    /// Computes `x` in full, as `while (FALSE) {}` does in the scripts.
    fn stored(&self, x: Matrix) -> Result<Matrix> {
        self.session.compute([&x]).map(|()| x)
    }

    /// The check value of one lap.
    fn run(&self, workload: &str, lap: f64) -> Result<Matrix> {
        let (x, Shape { rows: n, cols: d }) = (&self.x, self.x.shape());
        let v = || self.counting(d)? / (d as f64 + lap);
        squares(&match workload {
            "tsmm" => x.t().matmul(x)?,
            "matvec" => x.matmul(&v()?)?,
            "mmchain" => x.t().matmul(&x.matmul(&v()?)?)?,
            "matmul" => {
                let w = (self.counting(d * 64)? + lap)?
                    .unary(Unary::Sin)?
                    .reshape(Shape::new(d, 64))?;
                self.stored(x.matmul(&w)?)?
            }
            "slice" => self.stored(x.slice(Rect::new(999 + lap as usize..n - 1000, 2..d - 2))?)?,
            "cumsum" => self.stored(x.scan(Scan::Sum)?)?,
            "cummax" => self.stored(x.scan(Scan::Max)?)?,
            "ridge_cg" => self.ridge_cg(lap)?,
            "logistic_newton" => self.logistic_newton(lap)?,
            "lloyd" => self.lloyd(lap)?,
            "principal_axes" => {
                let z = (x - x.mean(Over::Rows)?)?;
                let (_, vectors) = (z.t().matmul(&z)? / (n - 1) as f64)?.eigen()?;
                z.matmul(&vectors.slice_axis(Axis::Cols, d - 5..d)?)?
            }
            "standardize" => {
                let z = ((x - x.mean(Over::Rows)?)? / x.sd(Over::Rows)?)?;
                return (z.unary(Unary::Abs)? * z.binary(Binary::Gt, lap / 10.0)?)?.sum(Over::All);
            }
            "chatty" => {
                let step = |i| {
                    (&self.small - (f64::from(i) + lap) / 100.0)?
                        .unary(Unary::Abs)?
                        .sum(Over::All)
                };
                return (1..=200).try_fold(self.session.scalar(0.0), |check, i| check + step(i)?);
            }
            other => panic!("there is no workload `{other}`"),
        })
    }

    fn ridge_cg(&self, lap: f64) -> Result<Matrix> {
        let x = &self.x;
        let (mut b, mut r) = (
            self.session.fill(Shape::new(x.shape().cols, 1), 0.0)?,
            x.t().matmul(&self.y)?,
        );
        let (mut p, mut rr) = (r.clone(), squares(&r)?);
        for _ in 0..20 {
            let q = (x.t().matmul(&x.matmul(&p)?)? + (&p * lap)?)?;
            let step = (&rr / (&p * &q)?.sum(Over::All)?)?;
            b = (b + (&step * &p)?)?;
            r = (r - (step * q)?)?;
            let next = squares(&r)?;
            p = (&r + ((&next / rr)? * p)?)?;
            rr = next;
        }
        Ok(b)
    }

    fn logistic_newton(&self, lap: f64) -> Result<Matrix> {
        let (x, column, one) = (
            &self.x,
            Shape::new(self.x.shape().cols, 1),
            self.session.scalar(1.0),
        );
        let (mut b, label) = (
            self.session.fill(column, 0.0)?,
            self.y.binary(Binary::Gt, 0.0)?,
        );
        for _ in 0..5 {
            let p = (&one / (x.matmul(&b)?.unary(Unary::Neg)?.unary(Unary::Exp)? + 1.0)?)?;
            let weighted = (x * (&p * (&one - &p)?)?)?;
            let hessian = (x.t().matmul(&weighted)? + self.session.fill(column, lap)?.diag()?)?;
            b = (&b + hessian.solve(&(x.t().matmul(&(&label - p)?)? - (&b * lap)?)?)?)?;
        }
        Ok(b)
    }

    fn lloyd(&self, lap: f64) -> Result<Matrix> {
        let (x, d) = (&self.x, self.x.shape().cols);
        let angles = (self.counting(8 * d)?.unary(Unary::Square)? + lap)?;
        let mut centres = (angles.unary(Unary::Sin)?.reshape(Shape::new(8, d))? / 4.0)?;
        for _ in 0..10 {
            let distances = ((x.matmul(&centres.t())? * -2.0)?
                + centres.unary(Unary::Square)?.sum(Over::Cols)?.t())?;
            let nearest =
                distances.binary(Binary::Le, distances.reduce(Reduction::Min, Over::Cols)?)?;
            let shares = (&nearest / nearest.sum(Over::Cols)?)?;
            centres = (shares.t().matmul(x)? / shares.sum(Over::Rows)?.t())?;
        }
        Ok(centres)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [laps, workloads, sites @ ..] = &arguments[..] else {
        return Err("usage: LAPS WORKLOADS SITE...".into());
    };
    let session = Session::builder().build()?;
    let open = |name| {
        session.federated(&Vec::from_iter(
            sites.iter().map(|site| format!("{site}/{name}.csv")),
        ))
    };
    let data = Data {
        x: open("X")?,
        y: open("y")?,
        small: open("S")?,
        session,
    };
    for workload in workloads.split(',') {
        for lap in 1..=laps.parse::<u32>()? {
            let started = Instant::now();
            let check = data.run(workload, lap.into())?.to_scalar()?;
            println!("{workload} {check} {}", started.elapsed().as_nanos());
        }
    }
    Ok(())
}
