//! The value of a formula's expression for each record. As in R, it is missing where a value that
//! decides it is.

use super::formula::Expr;
use crate::coordinator::{Frame, Matrix};
use crate::dml::report::significant;
use crate::dml::{Error, Result};
use crate::io::normalize;
use crate::matrix::{ColumnKind, Text};
use crate::ops::{Binary, Code, Coding, Number, Over, Unary};

const FUNCTIONS: &str = "a formula knows I, log, log2, log10, log1p, exp, sqrt, abs, round, pmin, pmax, is.na, ifelse, cut, year, month, as.Date, factor and relevel, and as terms ns, offset and strata";

pub enum Values {
    /// A column, or one number.
    Numbers(Matrix),
    /// A frame of one column, each of whose values is a category.
    Category(Frame),
    /// For each record, or for all, a place from 1 among some labels.
    Labels(Matrix, Vec<String>),
}

/// The arguments of a call, in the order of the `parameters`.
pub fn bind<'a, const N: usize>(
    call: &'a Expr,
    parameters: [&str; N],
) -> Result<[Option<&'a Expr>; N]> {
    let arguments = if let Expr::Call(_, arguments) = call {
        &arguments[..]
    } else {
        &[]
    };
    let misfit = || {
        Error::invalid(format!("`{call}` has an argument that its function lacks"))
            .help(format!("the arguments are {}", parameters.join(", ")))
    };
    let (mut bound, mut unnamed) = ([None; N], Vec::new());
    for argument in arguments {
        match argument {
            Expr::Named(name, value) => {
                bound[parameters
                    .iter()
                    .position(|known| known == name)
                    .ok_or_else(misfit)?] = Some(&**value)
            }
            value => unnamed.push(value),
        }
    }
    let mut unnamed = unnamed.into_iter();
    bound
        .iter_mut()
        .filter(|place| place.is_none())
        .for_each(|place| *place = unnamed.next());
    unnamed.next().map_or(Ok(bound), |_| Err(misfit()))
}

fn required<'a>(argument: Option<&'a Expr>, call: &Expr, name: &str) -> Result<&'a Expr> {
    argument.ok_or_else(|| Error::invalid(format!("`{call}` needs the argument `{name}`")))
}

/// The items of `c(...)` or of `from:to`, or one value alone.
fn items(list: &Expr) -> Vec<Expr> {
    match list {
        Expr::Call(name, items) if name == "c" => items.iter().flat_map(self::items).collect(),
        Expr::Binary(":", from, to) => match from.number().zip(to.number()) {
            Some((from, to)) if (0.0..1000.0).contains(&(to - from)) => (0..=(to - from) as usize)
                .map(|step| Expr::Number(from + step as f64))
                .collect(),
            _ => vec![list.clone()],
        },
        _ => vec![list.clone()],
    }
}

/// A number, or a date as its days since 1970.
fn constant(expr: &Expr) -> Result<f64> {
    let number = match expr {
        Expr::Text(text) => Text::number(text),
        Expr::Call(name, date) if name == "as.Date" => return constant(&date[0]),
        _ => expr.number(),
    };
    number.ok_or_else(|| {
        Error::invalid(format!("`{expr}` is not a number or a date"))
            .help("a date is written \"2024-02-29\"")
    })
}

/// The numbers in a list.
pub fn constants(list: &Expr) -> Result<Vec<f64>> {
    items(list).iter().map(constant).collect()
}

/// A value as a column's levels spell it.
pub fn label(expr: &Expr) -> Result<String> {
    match expr {
        Expr::Text(text) => Ok(normalize(text)),
        Expr::Constant(_) => Ok(expr.to_string()),
        _ => constant(expr).map(Text::label),
    }
}

fn labels(list: &Expr) -> Result<Vec<String>> {
    items(list).iter().map(label).collect()
}

fn is_zero(x: &Matrix) -> Result<Matrix> {
    Ok(x.binary(Binary::Eq, 0.0)?)
}

/// `values`, with NaN where one of `operands` has it.
fn unless_missing(operands: &[&Matrix], values: Matrix) -> Result<Matrix> {
    let blank =
        |values: Matrix, operand: &&Matrix| operand.unary(Unary::IsNan)?.if_else(f64::NAN, values);
    Ok(operands.iter().try_fold(values, blank)?)
}

/// Evaluates expressions on the columns of a frame.
#[derive(Clone, Copy)]
pub struct Scope<'a>(pub &'a Frame);

impl Scope<'_> {
    /// The column with this name, or the column of sites.
    pub fn named(self, name: &str) -> Result<Frame> {
        match self.0.columns(&[name]) {
            Err(_) if name == Frame::SITE => {
                Ok(self.0.site_column()?.with_names(vec![name.to_owned()])?)
            }
            column => Ok(column?),
        }
    }

    /// `expr` as a frame of one column, in which a condition has the labels `FALSE` and `TRUE` if
    /// it is to be a `category`.
    pub fn frame(self, expr: &Expr, category: bool) -> Result<Frame> {
        let column = match expr {
            Expr::Name(name) => return self.named(name),
            _ if category && expr.is_logical() => Values::Labels(
                (self.column(expr)? + 1.0)?,
                vec!["FALSE".to_owned(), "TRUE".to_owned()],
            ),
            _ => self.values(expr)?,
        };
        let frame = match column {
            Values::Category(frame) => frame,
            Values::Numbers(numbers) => self.for_each_record(expr, numbers)?.to_frame()?,
            Values::Labels(places, labels) => {
                self.for_each_record(expr, places)?.to_labels(&labels)?
            }
        };
        Ok(frame.with_names(vec![expr.to_string()])?)
    }

    /// `expr` as a frame of one column, if its values are categories.
    pub fn category(self, expr: &Expr) -> Result<Option<Frame>> {
        let is_category = match expr {
            Expr::Name(name) => self.named(name)?.kinds() == [ColumnKind::Text],
            Expr::Group(inner) => return self.category(inner),
            Expr::Call(name, arguments) if name == "relevel" => {
                return self.category(&arguments[0]);
            }
            Expr::Call(name, _) if name == "ifelse" => {
                !matches!(self.values(expr)?, Values::Numbers(_))
            }
            Expr::Call(name, _) => ["factor", "as.factor", "cut"].contains(&name.as_str()),
            _ => false,
        };
        is_category.then(|| self.frame(expr, true)).transpose()
    }

    /// The number that `expr` gives for each record.
    pub fn column(self, expr: &Expr) -> Result<Matrix> {
        self.for_each_record(expr, self.numbers(expr)?)
    }

    fn for_each_record(self, expr: &Expr, column: Matrix) -> Result<Matrix> {
        match expr.columns() {
            Some(names) if names.is_empty() => {
                Err(Error::invalid(format!("`{expr}` reads no column")))
            }
            _ => Ok(column),
        }
    }

    fn scalar(self, number: f64) -> Matrix {
        self.0.cells().session().scalar(number)
    }

    fn numbers(self, expr: &Expr) -> Result<Matrix> {
        match self.values(expr)? {
            Values::Numbers(numbers) => Ok(numbers),
            Values::Category(frame) => Ok(frame.to_matrix()?),
            Values::Labels(..) => constant(expr).map(|number| self.scalar(number)),
        }
    }

    /// 1, 0 or NaN.
    fn truths(self, expr: &Expr) -> Result<Matrix> {
        let numbers = self.numbers(expr)?;
        if expr.is_logical() {
            Ok(numbers)
        } else {
            Ok(numbers.unary(Unary::Sign)?.unary(Unary::Abs)?)
        }
    }

    pub fn values(self, expr: &Expr) -> Result<Values> {
        let numbers = match expr {
            Expr::Name(name) => match self.named(name)? {
                column if column.kinds() == [ColumnKind::Text] => {
                    return Ok(Values::Category(column));
                }
                column => column.to_matrix()?,
            },
            Expr::Text(text) => return Ok(Values::Labels(self.scalar(1.0), vec![normalize(text)])),
            Expr::Number(_) | Expr::Constant(_) => self.scalar(constant(expr)?),
            Expr::Group(inner) => return self.values(inner),
            Expr::Negated(inner) => self.numbers(inner)?.unary(Unary::Neg)?,
            Expr::Not(inner) => (self.scalar(1.0) - self.truths(inner)?)?,
            Expr::Binary(operator, left, right) => self.binary(expr, operator, left, right)?,
            Expr::Call(name, arguments) => return self.call(expr, name, arguments),
            Expr::Rest | Expr::Named(..) => return Err(unknown(expr)),
        };
        Ok(Values::Numbers(numbers))
    }

    fn binary(self, expr: &Expr, operator: &str, left: &Expr, right: &Expr) -> Result<Matrix> {
        let is_category = |side: &Expr| {
            Ok::<_, Error>(!matches!(side, Expr::Text(_)) && self.category(side)?.is_some())
        };
        let is_label =
            |side: &Expr| matches!(side, Expr::Text(_) | Expr::Number(_) | Expr::Constant(_));
        match operator {
            "%in%" => self.is_among(left, right),
            "==" | "!=" if is_label(left) && is_category(right)? => {
                self.binary(expr, operator, right, left)
            }
            "==" | "!=" if is_label(right) && is_category(left)? => {
                let column = self.frame(left, true)?;
                let holds = column.equals(&label(right)?)?;
                let holds = if operator == "==" {
                    holds
                } else {
                    (self.scalar(1.0) - holds)?
                };
                Ok(column.missing()?.if_else(f64::NAN, holds)?)
            }
            // One side can decide these, though the other is missing.
            "&" | "|" => {
                let (left, right) = (self.truths(left)?, self.truths(right)?);
                let decisive = f64::from(operator == "|");
                let decides = |side: &Matrix| side.binary(Binary::Eq, decisive);
                let is_decided = decides(&left)?.binary(Binary::Or, decides(&right)?)?;
                Ok(is_decided.if_else(decisive, (left * right)?)?)
            }
            _ => {
                let member = match operator {
                    "%%" => Binary::FloorMod,
                    "%/%" => Binary::FloorDiv,
                    _ => Binary::named(operator).ok_or_else(|| unknown(expr))?,
                };
                let (left, right) = (self.numbers(left)?, self.numbers(right)?);
                let values = left.binary(member, &right)?;
                if expr.is_logical() || member == Binary::Pow {
                    unless_missing(&[&left, &right], values)
                } else {
                    Ok(values)
                }
            }
        }
    }

    /// A missing value is in no list.
    fn is_among(self, values: &Expr, list: &Expr) -> Result<Matrix> {
        let (column, listed) = (self.frame(values, false)?, labels(list)?);
        if column.kinds() == [ColumnKind::Text] {
            column.note_absent(&listed)?;
        }
        Ok(column
            .encode(&[Coding::of_levels(0, &listed).one_hot()])?
            .sum(Over::Cols)?
            .binary(Binary::Gt, 0.0)?)
    }

    fn call(self, call: &Expr, name: &str, arguments: &[Expr]) -> Result<Values> {
        let numbers = match (name, arguments) {
            ("cut", _) => return self.cut(call),
            ("ifelse", _) => return self.if_else(call),
            ("factor" | "as.factor", _) => return self.factor(call),
            ("I", [x]) | ("relevel", [x, _]) => return self.values(x),
            ("as.Date", [date @ Expr::Text(_)]) => self.scalar(constant(date)?),
            ("as.Date", [x]) => self.numbers(x)?.unary(Unary::Floor)?,
            ("as.numeric", [x]) => self.numbers(x)?,
            ("is.na", [x]) => self.frame(x, false)?.missing()?,
            ("year" | "month", [dates]) => {
                if let Expr::Name(column) = dates
                    && !matches!(
                        self.named(column)?.kinds(),
                        [ColumnKind::Dates | ColumnKind::Empty]
                    )
                {
                    return Err(Error::invalid(format!("`{column}` holds no dates"))
                        .help("set `dateFormat` if it spells them in an unusual way"));
                }
                let [year, month] = calendar(&self.numbers(dates)?)?;
                if name == "year" { year } else { month }
            }
            ("pmin" | "pmax", [a, b]) => self.numbers(a)?.binary(
                if name == "pmin" {
                    Binary::Min
                } else {
                    Binary::Max
                },
                self.numbers(b)?,
            )?,
            ("ceiling", [x]) => self.numbers(x)?.unary(Unary::Ceil)?,
            (_, [x]) => {
                let function = Unary::named(name).ok_or_else(|| unknown(call))?;
                self.numbers(x)?.unary(function)?
            }
            _ => return Err(unknown(call)),
        };
        Ok(Values::Numbers(numbers))
    }

    fn factor(self, call: &Expr) -> Result<Values> {
        let [x, levels, names] = bind(call, ["x", "levels", "labels"])?;
        let column = self.frame(required(x, call, "x")?, true)?;
        if levels.is_none() && names.is_none() {
            return Ok(Values::Category(column));
        }
        let levels = labels(required(levels, call, "levels")?)?;
        let places = column.encode(&[Coding::of_levels(0, &levels)])?;
        Ok(Values::Labels(places, renamed(levels, names, call)?))
    }

    fn cut(self, call: &Expr) -> Result<Values> {
        let [x, breaks, names, include_lowest, right] =
            bind(call, ["x", "breaks", "labels", "include.lowest", "right"])?;
        let list = required(breaks, call, "breaks")?;
        let (breaks, flag) = (constants(list)?, |flag: Option<&Expr>, usual| {
            flag.map_or(Ok(usual), |flag| constant(flag).map(|flag| flag != 0.0))
        });
        if breaks.len() < 2 || !breaks.is_sorted_by(|a, b| a < b) {
            return Err(Error::invalid(format!(
                "`{call}` needs two or more breaks in ascending order"
            ))
            .help("write them as `c(0, 40, 65, Inf)`"));
        }
        let (is_right, last) = (flag(right, true)?, breaks.len() - 1);
        let closed_end = flag(include_lowest, false)?.then_some(if is_right { 0 } else { last });
        // Whether a value on this break belongs to the band above it.
        let goes_up = |at: usize| is_right == (closed_end == Some(at));
        let edge = |at: usize| {
            if goes_up(at) {
                breaks[at].next_down()
            } else {
                breaks[at]
            }
        };
        let edges = [f64::NEG_INFINITY]
            .into_iter()
            .chain((0..=last).map(edge))
            .chain([f64::INFINITY]);
        let coding = Coding {
            source: 0,
            fill: None,
            code: Code::Bins(edges.map(Number).collect()),
            one_hot: false,
        };
        let places = (self
            .column(required(x, call, "x")?)?
            .to_frame()?
            .encode(&[coding])?
            - 1.0)?;
        let spelt = Vec::from_iter(items(list).iter().zip(&breaks).map(
            |(item, &value)| match item {
                Expr::Text(date) => date.clone(),
                _ if value.is_infinite() => item.to_string(),
                _ => significant(value, 12),
            },
        ));
        let band = |at: usize| {
            format!(
                "{}{},{}{}",
                if goes_up(at) { '[' } else { '(' },
                spelt[at],
                spelt[at + 1],
                if goes_up(at + 1) { ')' } else { ']' }
            )
        };
        Ok(Values::Labels(
            places,
            renamed((0..last).map(band).collect(), names, call)?,
        ))
    }

    fn if_else(self, call: &Expr) -> Result<Values> {
        let [test, yes, no] = bind(call, ["test", "yes", "no"])?;
        let test = self.truths(required(test, call, "test")?)?;
        let sides = [required(yes, call, "yes")?, required(no, call, "no")?];
        let pick =
            |yes: Matrix, no: Matrix| unless_missing(&[&test], is_zero(&test)?.if_else(no, yes)?);
        let values = [self.values(sides[0])?, self.values(sides[1])?];
        if let [Values::Numbers(yes), Values::Numbers(no)] = values {
            return pick(yes, no).map(Values::Numbers);
        }
        let as_labels = |(values, side): (Values, &Expr)| match values {
            Values::Labels(places, labels) => Ok((places, labels)),
            Values::Numbers(missing) if side.number().is_some_and(f64::is_nan) => {
                Ok((missing, Vec::new()))
            }
            Values::Category(column) => {
                let levels = column.levels(&[0])?.remove(0);
                Ok((column.encode(&[Coding::of_levels(0, &levels)])?, levels))
            }
            Values::Numbers(_) => Err(Error::invalid(format!(
                "`{call}` gives numbers on one side and text on the other"
            ))),
        };
        let sides = values
            .into_iter()
            .zip(sides)
            .map(as_labels)
            .collect::<Result<Vec<_>>>()?;
        let mut merged =
            Vec::from_iter(sides.iter().flat_map(|(_, labels)| labels.iter().cloned()));
        merged.sort_unstable();
        merged.dedup();
        let renumbered = |(places, labels): &(Matrix, Vec<String>)| {
            let labels = if labels.is_empty() { &merged } else { labels };
            Ok::<_, Error>(
                places
                    .to_labels(labels)?
                    .encode(&[Coding::of_levels(0, &merged)])?,
            )
        };
        Ok(Values::Labels(
            pick(renumbered(&sides[0])?, renumbered(&sides[1])?)?,
            merged,
        ))
    }
}

fn unknown(expr: &Expr) -> Error {
    Error::invalid(format!("`{expr}` has no meaning here")).help(FUNCTIONS)
}

/// The labels in `names`, if there are any, in place of `levels`.
fn renamed(levels: Vec<String>, names: Option<&Expr>, call: &Expr) -> Result<Vec<String>> {
    match names.map(labels).transpose()? {
        Some(names) if names.len() != levels.len() => Err(Error::invalid(format!(
            "`{call}` has {} labels for {} levels",
            names.len(),
            levels.len()
        ))),
        names => Ok(names.unwrap_or(levels)),
    }
}

/// The year and the month of so many `days` since 1970. They are worked out at the sites, by
/// counting from 1 March of the year 0 so that leap days come last.
fn calendar(days: &Matrix) -> Result<[Matrix; 2]> {
    let whole = |x: Matrix, divisor: f64| (x / divisor)?.unary(Unary::Floor);
    let quarter_days = ((days.unary(Unary::Floor)? * 4.0)? + (4.0 * 719_468.0 + 3.0))?;
    let centuries = whole(quarter_days.clone(), 146_097.0)?;
    let in_century = ((whole((quarter_days - (&centuries * 146_097.0)?)?, 4.0)? * 4.0)? + 3.0)?;
    let years = whole(in_century.clone(), 1461.0)?;
    let day = whole((in_century - (&years * 1461.0)?)?, 4.0)?;
    // January is the eleventh month of such a year.
    let month = (whole(((day * 5.0)? + 2.0)?, 153.0)? + 2.0)?;
    let is_next_year = whole(month.clone(), 12.0)?;
    Ok([
        (((centuries * 100.0)? + years)? + &is_next_year)?,
        ((month - (is_next_year * 12.0)?)? + 1.0)?,
    ])
}
