//! Turns a formula and a frame into the matrices that a model is fitted to. They stay at the sites.

use std::collections::BTreeSet;

use super::formula::{Expr, Formula};
use super::terms::{MAX_COLUMNS, Terms, too_many};
use super::{Family, Model};
use crate::coordinator::{self, Frame, Matrix, Withholding};
use crate::dml::{Error, Result};
use crate::matrix::{Axis, ColumnKind};
use crate::ops::{Binary, Code, Coding, Unary};

const FUNCTIONS: &str =
    "a formula knows I, log, log2, log10, log1p, exp, sqrt, abs, factor, relevel and offset";

pub struct Design {
    pub x: Matrix,
    pub names: Vec<String>,
    /// The response and the like, under the names of the library's parameters.
    pub columns: Vec<(&'static str, Matrix)>,
    pub intercept: bool,
    /// Whether the intercept is all there is, and so stands in `x`.
    pub is_constant: bool,
}

/// Columns with their names.
type Columns = Vec<(String, Matrix)>;

/// A categorical variable.
struct Factor {
    column: usize,
    /// The level that the others are compared with, if that is not the first in sorted order.
    baseline: Option<String>,
}

impl Design {
    pub fn new(model: &Model, data: &Frame) -> Result<Self> {
        let Formula {
            mut response,
            terms: mut right_side,
        } = model.formula.clone();
        let mut weights = model.weights.clone().map(Expr::Name);
        let mut used = columns_of(data, [&mut response].into_iter().chain(&mut weights))?;
        columns_of(data, [&mut right_side])?;
        let rest: Vec<String> = (0..data.shape().cols)
            .filter(|col| !used.contains(col))
            .map(|col| data.names()[col].clone())
            .collect();
        let mut terms = Terms::new(&right_side, &rest)?;
        if terms
            .list
            .iter()
            .any(|term| term.iter().all(|&place| terms.variables[place] == response))
        {
            return Err(Error::invalid(format!(
                "`{response}` is both the response and a term"
            )));
        }
        let in_a_term: BTreeSet<usize> = terms.list.iter().flatten().copied().collect();
        let variables = terms
            .variables
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| in_a_term.contains(index));
        used.extend(columns_of(
            data,
            variables
                .map(|(_, variable)| variable)
                .chain(&mut terms.offsets),
        )?);

        let data = Data::complete(&data.select(&Vec::from_iter(used))?)?;
        if data.0.shape().rows == 0 {
            return Err(Error::invalid("no record is complete"));
        }
        let outcome = if model.family == Family::Binomial {
            data.factor(&response)?
        } else {
            None
        };
        let factor = |(index, variable)| {
            if in_a_term.contains(&index) {
                data.factor(variable)
            } else {
                Ok(None)
            }
        };
        let mut factors = terms
            .variables
            .iter()
            .enumerate()
            .map(factor)
            .collect::<Result<Vec<_>>>()?;
        factors.push(outcome);
        let mut dummies = data.dummies(&factors)?;

        let mut columns = match (&response, dummies.pop().flatten()) {
            (_, Some(levels)) => vec![("y", levels[0].1.unary(Unary::Not)?)],
            (Expr::Call(name, pair), _) if name == "Surv" && pair.len() == 2 => {
                vec![
                    ("time", data.column(&pair[0])?),
                    ("event", data.column(&pair[1])?),
                ]
            }
            (Expr::Call(name, pair), _)
                if name == "cbind" && pair.len() == 2 && model.family == Family::Binomial =>
            {
                vec![(
                    "y",
                    Matrix::bind(
                        Axis::Cols,
                        &[data.column(&pair[0])?, data.column(&pair[1])?],
                    )?,
                )]
            }
            _ => vec![("y", data.column(&response)?)],
        };
        let offset = terms
            .offsets
            .iter()
            .cloned()
            .reduce(|a, b| Expr::Binary("+", a.into(), b.into()));
        for (name, expr) in [("weights", weights), ("offset", offset)] {
            columns.extend(
                expr.map(|expr| data.column(&expr))
                    .transpose()?
                    .map(|column| (name, column)),
            );
        }

        // A baseline hazard does what an intercept would.
        terms.intercept |= model.family == Family::Cox;
        let mut predictors = data.predictors(&terms, &dummies)?;
        let is_constant = predictors.is_empty();
        if is_constant {
            if !terms.intercept || model.family == Family::Cox {
                return Err(Error::invalid("the formula has no term to estimate"));
            }
            let ones = columns[0]
                .1
                .slice_axis(Axis::Cols, 0..1)?
                .binary(Binary::Or, 1.0)?;
            predictors.push(("(Intercept)".to_owned(), ones));
        }
        let (names, x): (Vec<String>, Vec<Matrix>) = predictors.into_iter().unzip();
        let intercept = terms.intercept && !is_constant;
        Ok(Self {
            x: Matrix::bind(Axis::Cols, &x)?,
            names,
            columns,
            intercept,
            is_constant,
        })
    }
}

/// The columns that `exprs` read. Their names are respelt as `data` spells them.
fn columns_of<'a>(
    data: &Frame,
    exprs: impl IntoIterator<Item = &'a mut Expr>,
) -> Result<BTreeSet<usize>> {
    let mut columns = BTreeSet::new();
    for expr in exprs {
        expr.visit_names(&mut |name| {
            let column = data.position(name)?;
            name.clone_from(&data.names()[column]);
            columns.insert(column);
            Ok(())
        })?;
    }
    Ok(columns)
}

fn is_logical(expr: &Expr) -> bool {
    match expr {
        Expr::Call(name, arguments) if name == "I" => is_logical(&arguments[0]),
        Expr::Group(inner) => is_logical(inner),
        Expr::Binary(operator, ..) => !"+-*/^:".contains(operator),
        _ => false,
    }
}

/// The columns that a model uses.
struct Data(Frame);

impl Data {
    fn factor(&self, variable: &Expr) -> Result<Option<Factor>> {
        let plain = |column| Factor {
            column,
            baseline: None,
        };
        let (name, arguments) = match variable {
            Expr::Name(name) => {
                return Ok(Some(self.0.position(name)?)
                    .filter(|&col| self.0.kinds()[col] == ColumnKind::Text)
                    .map(plain));
            }
            Expr::Call(name, arguments) => (name.as_str(), &arguments[..]),
            _ => return Ok(None),
        };
        match (name, arguments) {
            ("factor" | "as.factor", [Expr::Name(name)]) => Ok(Some(plain(self.0.position(name)?))),
            ("relevel", [inner, level]) => {
                let baseline = Some(if let Expr::Text(text) = level {
                    text.clone()
                } else {
                    level.to_string()
                });
                Ok(self
                    .factor(inner)?
                    .map(|factor| Factor { baseline, ..factor }))
            }
            _ => Ok(None),
        }
    }

    /// The records of `used` that have every value. As in R, only the levels that these hold then
    /// count.
    fn complete(used: &Frame) -> Result<Self> {
        let refusal = match used.complete(&Vec::from_iter(0..used.shape().cols)) {
            Err(error) if error.kind() == coordinator::ErrorKind::Refused => error,
            complete => return Ok(Self(complete?)),
        };
        let gaps = used
            .missing()
            .and_then(|missing| missing.column_summary())
            .unwrap_or_default();
        let is_here = |sites: &Vec<Withholding>| {
            sites
                .iter()
                .any(|by| Some(by.site.as_str()) == refusal.site())
        };
        let rare = used
            .names()
            .iter()
            .zip(&gaps)
            .filter(|(_, gaps)| gaps.as_ref().is_err_and(is_here));
        let names: Vec<String> = rare.map(|(name, _)| format!("`{name}`")).collect();
        let mut help =
            "a count of the complete records singles out the others, or these, if they are few"
                .to_owned();
        if !names.is_empty() {
            help += &format!(
                "; at this site that comes from the missing values of {}",
                names.join(", ")
            );
        }
        Err(Error::from(refusal).help(help))
    }

    /// For each factor, a column for each level.
    fn dummies(&self, factors: &[Option<Factor>]) -> Result<Vec<Option<Columns>>> {
        let columns: Vec<usize> = factors
            .iter()
            .flatten()
            .map(|factor| factor.column)
            .collect();
        let mut levels = self.0.levels(&columns)?.into_iter();
        let mut code = |Factor { column, baseline }: &Factor| {
            let (mut levels, name) = (levels.next().unwrap_or_default(), &self.0.names()[*column]);
            match levels.len() {
                0 | 1 => {
                    return Err(Error::invalid(format!(
                        "`{name}` is constant: it has one level in the complete records"
                    )));
                }
                count if count > MAX_COLUMNS => {
                    return Err(too_many().help(format!("`{name}` has {count} levels")));
                }
                _ => {}
            }
            if let Some(baseline) = baseline {
                let unknown =
                    || Error::undefined("the level", baseline, levels.iter().map(String::as_str));
                let place = levels
                    .iter()
                    .position(|level| level == baseline)
                    .ok_or_else(unknown)?;
                levels[..=place].rotate_right(1);
            }
            let coded = self.0.encode(&[Coding {
                source: *column,
                fill: None,
                code: Code::Levels(levels.clone()),
                one_hot: true,
            }])?;
            let dummy =
                |(index, level)| Ok((level, coded.slice_axis(Axis::Cols, index..index + 1)?));
            levels.into_iter().enumerate().map(dummy).collect()
        };
        factors
            .iter()
            .map(|factor| factor.as_ref().map(&mut code).transpose())
            .collect()
    }

    /// The columns of every term, where the first variable of an interaction varies fastest.
    fn predictors(&self, terms: &Terms, dummies: &[Option<Columns>]) -> Result<Columns> {
        let (mut predictors, mut has_constant) = (Columns::new(), terms.intercept);
        for (index, term) in terms.list.iter().enumerate() {
            let mut product = Columns::new();
            for &place in term {
                let variable = &terms.variables[place];
                let truths = is_logical(variable)
                    .then(|| self.truth_values(variable))
                    .transpose()?;
                let own: Columns = match dummies[place].as_ref().or(truths.as_ref()) {
                    Some(levels) => {
                        // Without an intercept, the first factor that could do with contrasts keeps
                        // all its levels.
                        let contrasts = terms.has_margin(index, place)
                            && std::mem::replace(&mut has_constant, true);
                        let named = |(level, dummy): &(String, Matrix)| {
                            (format!("{variable}{level}"), dummy.clone())
                        };
                        levels.iter().skip(contrasts.into()).map(named).collect()
                    }
                    None => vec![(variable.to_string(), self.column(variable)?)],
                };
                if predictors.len() + product.len().max(1) * own.len() > MAX_COLUMNS {
                    return Err(too_many());
                }
                let pairs = own
                    .iter()
                    .flat_map(|right| product.iter().map(move |left| (left, right)));
                let crossed =
                    pairs.map(|((left, a), (right, b))| Ok((format!("{left}:{right}"), (a * b)?)));
                product = if product.is_empty() {
                    own
                } else {
                    crossed.collect::<Result<_>>()?
                };
            }
            predictors.extend(product);
        }
        Ok(predictors)
    }

    /// As in R, a condition is a factor with two levels.
    fn truth_values(&self, condition: &Expr) -> Result<Columns> {
        let holds = self.column(condition)?;
        Ok(vec![
            ("FALSE".to_owned(), (holds.session().scalar(1.0) - &holds)?),
            ("TRUE".to_owned(), holds),
        ])
    }

    /// The value of `expr` for each record.
    fn column(&self, expr: &Expr) -> Result<Matrix> {
        let column = self.numbers(expr)?;
        if column.shape().rows != self.0.shape().rows {
            return Err(Error::invalid(format!("`{expr}` reads no column")));
        }
        Ok(column)
    }

    /// A column, or one number. It is missing wherever a value that it reads is.
    fn numbers(&self, expr: &Expr) -> Result<Matrix> {
        let unknown = || Error::invalid(format!("`{expr}` has no meaning here")).help(FUNCTIONS);
        Ok(match expr {
            Expr::Name(name) => self.0.columns(&[name])?.to_matrix()?,
            Expr::Number(number) => self.0.cells().session().scalar(*number),
            Expr::Group(inner) => self.numbers(inner)?,
            Expr::Negated(inner) => self.numbers(inner)?.unary(Unary::Neg)?,
            Expr::Binary(operator, left, right) => match (&**left, &**right, *operator) {
                (Expr::Name(name), Expr::Text(text), "==" | "!=") => {
                    let column = self.0.columns(&[name])?;
                    let holds = column
                        .equals(text)?
                        .binary(Binary::Eq, f64::from(*operator == "=="))?;
                    column.missing()?.if_else(f64::NAN, holds)?
                }
                _ => {
                    let (left, right) = (self.numbers(left)?, self.numbers(right)?);
                    let missing = left
                        .unary(Unary::IsNan)?
                        .binary(Binary::Or, right.unary(Unary::IsNan)?)?;
                    missing.if_else(
                        f64::NAN,
                        left.binary(Binary::named(operator).ok_or_else(unknown)?, right)?,
                    )?
                }
            },
            Expr::Call(name, arguments) if arguments.len() == 1 => {
                let x = self.numbers(&arguments[0])?;
                if name == "I" {
                    x
                } else {
                    x.unary(Unary::named(name).ok_or_else(unknown)?)?
                }
            }
            _ => return Err(unknown()),
        })
    }
}
