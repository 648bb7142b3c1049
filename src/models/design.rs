//! Turns a formula and a frame into the matrices that a model is fitted to. They stay at the sites.

use std::collections::BTreeSet;

use super::expression::{Scope, label};
use super::formula::{Expr, Formula};
use super::terms::{MAX_COLUMNS, Terms, too_many};
use super::{Family, Model, spline};
use crate::coordinator::{Frame, Matrix};
use crate::dml::{Error, Result};
use crate::matrix::Axis;
use crate::ops::{Binary, Coding, Over, Unary};
use crate::policy::Rho;

/// How the levels of categories are found.
#[derive(Clone, Copy, PartialEq)]
pub enum Levels {
    /// All of them. A site refuses if one is rare.
    All,
    /// Those that some site names, to find out what the sites object to.
    Common,
    /// With noise, for at most this much. Incomplete records then stay, as rows with NaN.
    Noisy(Rho),
}

/// One column of a design.
#[derive(Clone)]
pub struct Predictor {
    pub name: String,
    /// The term that it belongs to, as the formula has it.
    pub term: String,
    pub values: Matrix,
    /// Whether it holds only 0 and 1.
    pub is_indicator: bool,
    pub is_interaction: bool,
}

#[derive(Clone)]
pub struct Design {
    /// The columns that the model reads, with each site's records together.
    pub data: Frame,
    pub predictors: Vec<Predictor>,
    /// The categorical variables among the terms and the strata, each as a frame of one column.
    pub categories: Vec<Frame>,
    /// The response and the like: the library's name for each, the formula's, and its values.
    pub columns: Vec<(&'static str, String, Matrix)>,
    pub intercept: bool,
    /// Whether the intercept is all there is, and so stands among the predictors.
    pub is_constant: bool,
    /// What finding the levels took from the privacy budget.
    pub spent: Rho,
}

/// A column for each level, with its name.
type Dummies = Vec<(String, Matrix)>;

impl Design {
    pub fn new(model: &Model, data: &Frame, levels: Levels) -> Result<Self> {
        let Parts {
            response,
            weights,
            mut terms,
            data,
        } = Parts::new(model, data)?;
        let data = match levels {
            Levels::Noisy(_) => data,
            _ => data.complete(&Vec::from_iter(0..data.shape().cols))?,
        };
        if data.shape().rows == 0 {
            return Err(Error::invalid("no record is complete"));
        }
        let scope = Scope(&data);
        let is_used = |place: usize| terms.list.iter().any(|term| term.contains(&place));
        let used = terms
            .variables
            .iter()
            .enumerate()
            .map(|(place, variable)| is_used(place).then_some(variable));
        let variables = Vec::from_iter(
            used.chain([Some(&response).filter(|_| model.family == Family::Binomial)]),
        );
        let category = |variable: &Option<&Expr>| {
            variable.map_or(Ok(None), |variable| scope.category(variable))
        };
        let mut categories = variables.iter().map(category).collect::<Result<Vec<_>>>()?;
        let strata = terms
            .strata
            .iter()
            .map(|variable| scope.frame(variable, true))
            .collect::<Result<Vec<_>>>()?;
        let (found, spent) = levels.of(categories.iter().flatten().chain(&strata))?;
        let mut found = found.into_iter();
        let mut code = |(category, variable): (&Option<Frame>, &Option<&Expr>)| {
            let coded = |(category, variable)| {
                dummies(category, variable, found.next().unwrap_or_default(), levels)
            };
            category.as_ref().zip(*variable).map(coded).transpose()
        };
        let mut dummies = categories
            .iter()
            .zip(&variables)
            .map(&mut code)
            .collect::<Result<Vec<_>>>()?;
        categories.pop();

        let mut columns = responses(scope, &response, dummies.pop().flatten(), model.family)?;
        let offset = terms
            .offsets
            .iter()
            .cloned()
            .reduce(|a, b| Expr::Binary("+", a.into(), b.into()));
        for (name, expr) in [("weights", weights), ("offset", offset)] {
            if let Some(expr) = expr {
                columns.push((name, expr.to_string(), scope.column(&expr)?));
            }
        }
        let mut stratum: Option<Matrix> = None;
        for (variable, levels) in strata.iter().zip(found) {
            let places = variable.encode(&[Coding::of_levels(0, &levels)])?;
            stratum = Some(stratum.map_or(Ok(places.clone()), |outer| {
                (outer * levels.len() as f64)? + places
            })?);
        }
        let named = Expr::Call("strata".to_owned(), terms.strata.clone());
        columns.extend(stratum.map(|stratum| ("strata", named.to_string(), stratum)));

        // A baseline hazard does what an intercept would.
        terms.intercept |= model.family == Family::Cox;
        let mut predictors = predictors(scope, &terms, &dummies)?;
        let is_constant = predictors.is_empty() && levels != Levels::Common;
        if is_constant {
            if !terms.intercept || model.family == Family::Cox {
                return Err(Error::invalid("the formula has no term to estimate"));
            }
            let (name, values) = ("(Intercept)".to_owned(), data.constant_column(1.0)?);
            predictors.push(Predictor {
                term: name.clone(),
                name,
                values,
                is_indicator: true,
                is_interaction: false,
            });
        }
        let categories = categories.into_iter().flatten().chain(strata).collect();
        Ok(Self {
            predictors,
            categories,
            columns,
            intercept: terms.intercept && !is_constant,
            is_constant,
            spent,
            data,
        })
    }

    pub fn x(&self) -> Result<Matrix> {
        let columns = self
            .predictors
            .iter()
            .map(|predictor| predictor.values.clone());
        Ok(Matrix::bind(Axis::Cols, &Vec::from_iter(columns))?)
    }

    /// The design of each site's records alone.
    pub fn by_site(&self) -> Result<Vec<(String, Self)>> {
        let of_site = |(site, rows): (String, std::ops::Range<usize>)| {
            let mut own = self.clone();
            let columns = own.columns.iter_mut().map(|(.., values)| values);
            for values in columns.chain(
                own.predictors
                    .iter_mut()
                    .map(|predictor| &mut predictor.values),
            ) {
                *values = values.slice_axis(Axis::Rows, rows.clone())?;
            }
            for frame in own.categories.iter_mut().chain([&mut own.data]) {
                *frame = frame.slice(crate::Rect::new(rows.clone(), 0..frame.shape().cols))?;
            }
            Ok((site, own))
        };
        self.data
            .cells()
            .site_rows()
            .into_iter()
            .map(of_site)
            .collect()
    }
}

/// A model's expressions, with their names spelt as the data spells them, and the columns that they
/// read.
struct Parts {
    response: Expr,
    weights: Option<Expr>,
    terms: Terms,
    data: Frame,
}

impl Parts {
    fn new(model: &Model, data: &Frame) -> Result<Self> {
        let Formula {
            mut response,
            terms: mut right_side,
        } = model.formula.clone();
        let mut weights = model.weights.clone().map(Expr::Name);
        let mut used = columns_of(data, [&mut response].into_iter().chain(&mut weights))?;
        columns_of(data, [&mut right_side])?;
        let rest = (0..data.shape().cols).filter(|col| !used.contains(col));
        let mut terms = Terms::new(
            &right_side,
            &Vec::from_iter(rest.map(|col| data.names()[col].clone())),
        )?;
        let in_a_term: BTreeSet<usize> = terms.list.iter().flatten().copied().collect();
        if terms
            .list
            .iter()
            .any(|term| term.iter().all(|&place| terms.variables[place] == response))
        {
            return Err(Error::invalid(format!(
                "`{response}` is both the response and a term"
            )));
        }
        if let (Family::Cox, Expr::Call(_, times)) = (model.family, &response) {
            // A time such as `stop - start` may have a part that is known at the start.
            let outcome = Vec::from_iter(times.iter().rev().take(2));
            for variable in in_a_term.iter().map(|&place| &terms.variables[place]) {
                if let Some(name) = variable
                    .columns()
                    .into_iter()
                    .flatten()
                    .find(|name| outcome.contains(&&Expr::Name(name.clone())))
                {
                    return Err(Error::invalid(format!("the term `{variable}` uses `{name}`, which is the survival time or the event"))
                        .help("for an effect that changes with time, split each record's follow-up and use `Surv(start, stop, event)`"));
                }
            }
        } else if let Some(variable) = terms.strata.first() {
            return Err(
                Error::invalid(format!("`strata({variable})` belongs in a Cox model"))
                    .help(format!("here, add `factor({variable})` as a term")),
            );
        }
        // Each site is a stratum anyway.
        terms.strata.retain(|variable| {
            *variable != Expr::Name(Frame::SITE.to_owned()) || data.position(Frame::SITE).is_ok()
        });
        let variables = terms
            .variables
            .iter_mut()
            .enumerate()
            .filter(|(place, _)| in_a_term.contains(place));
        used.extend(columns_of(
            data,
            variables
                .map(|(_, variable)| variable)
                .chain(&mut terms.offsets)
                .chain(&mut terms.strata),
        )?);
        if used.is_empty() {
            return Err(Error::invalid(format!("`{response}` reads no column")));
        }
        Ok(Self {
            response,
            weights,
            terms,
            data: data.select(&Vec::from_iter(used))?.by_sites()?,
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
            let column = match data.position(name) {
                Err(_) if name == Frame::SITE => return Ok(()),
                column => column?,
            };
            name.clone_from(&data.names()[column]);
            columns.insert(column);
            Ok(())
        })?;
    }
    Ok(columns)
}

impl Levels {
    /// The levels of each of `categories`, and what finding them has cost.
    fn of<'a>(
        self,
        categories: impl Iterator<Item = &'a Frame>,
    ) -> Result<(Vec<Vec<String>>, Rho)> {
        let categories = Vec::from_iter(categories.cloned());
        if categories.is_empty() {
            return Ok(Default::default());
        }
        let (all, cols) = (
            Frame::bind(Axis::Cols, &categories)?,
            Vec::from_iter(0..categories.len()),
        );
        Ok(match self {
            Self::All => (all.levels(&cols)?, Rho::default()),
            Self::Common => (all.common_levels(&cols)?, Rho::default()),
            Self::Noisy(budget) => all.noisy_levels(&cols, budget)?,
        })
    }
}

/// A column for each of the `levels` of `category`, with its baseline first.
fn dummies(
    category: &Frame,
    variable: &Expr,
    mut levels: Vec<String>,
    source: Levels,
) -> Result<Dummies> {
    let name = &category.names()[0];
    match (levels.len(), source) {
        (0, Levels::Common) => levels.push(String::new()),
        (_, Levels::Common) => {}
        (0 | 1, Levels::Noisy(_)) => {
            return Err(
                Error::invalid(format!("the noise hides the levels of `{name}`")).help(format!(
                    "name them with `--levels {name}=A,B`, or in `factor({name}, levels = c(...))`"
                )),
            );
        }
        (0 | 1, _) => {
            return Err(Error::invalid(format!(
                "`{name}` is constant: it has one level in the complete records"
            )));
        }
        (count, _) if count > MAX_COLUMNS => {
            return Err(too_many().help(format!("`{name}` has {count} levels")));
        }
        _ => {}
    }
    if let Expr::Call(function, arguments) = variable
        && let ("relevel", [_, baseline], false) =
            (function.as_str(), &arguments[..], source == Levels::Common)
    {
        let baseline = label(baseline)?;
        let unknown =
            || Error::undefined("the level", &baseline, levels.iter().map(String::as_str));
        let place = levels
            .iter()
            .position(|level| *level == baseline)
            .ok_or_else(unknown)?;
        levels[..=place].rotate_right(1);
    }
    let mut coded = category.encode(&[Coding::of_levels(0, &levels).one_hot()])?;
    // A record without one of these levels must not pass for the baseline.
    if let Levels::Noisy(_) = source {
        coded = coded.sum(Over::Cols)?.if_else(&coded, f64::NAN)?;
    } else if !matches!(variable, Expr::Name(_)) {
        coded = category.missing()?.if_else(f64::NAN, coded)?;
    }
    let dummy = |(index, level)| Ok((level, coded.slice_axis(Axis::Cols, index..index + 1)?));
    levels.into_iter().enumerate().map(dummy).collect()
}

/// The response, whose `levels` are given if it is a category.
fn responses(
    scope: Scope,
    response: &Expr,
    levels: Option<Dummies>,
    family: Family,
) -> Result<Vec<(&'static str, String, Matrix)>> {
    let side_by_side = |name, exprs: &[Expr]| {
        let columns = exprs
            .iter()
            .map(|expr| scope.column(expr))
            .collect::<Result<Vec<_>>>()?;
        Ok((
            name,
            Vec::from_iter(exprs.iter().map(Expr::to_string)).join(", "),
            Matrix::bind(Axis::Cols, &columns)?,
        ))
    };
    match (response, levels) {
        (_, Some(levels)) => Ok(vec![(
            "y",
            response.to_string(),
            (levels[0].1.unary(Unary::Neg)? + 1.0)?,
        )]),
        (Expr::Call(name, arguments), _) if name == "Surv" => {
            match arguments.split_at(arguments.len() - 1) {
                (times @ ([_] | [_, _]), event) => {
                    [side_by_side("time", times), side_by_side("event", event)]
                        .into_iter()
                        .collect()
                }
                _ => Err(Error::invalid(
                    "the response is `Surv(time, event)` or `Surv(start, stop, event)`",
                )),
            }
        }
        (Expr::Call(name, pair), _)
            if name == "cbind" && pair.len() == 2 && family == Family::Binomial =>
        {
            Ok(vec![side_by_side("y", pair)?])
        }
        _ => Ok(vec![side_by_side("y", std::slice::from_ref(response))?]),
    }
}

/// The columns of every term, where the first variable of an interaction varies fastest.
fn predictors(scope: Scope, terms: &Terms, dummies: &[Option<Dummies>]) -> Result<Vec<Predictor>> {
    let (mut predictors, mut has_constant) = (Vec::new(), terms.intercept);
    // A spline's knots are looked for once, however many terms it is in.
    let mut known: Vec<Option<(Dummies, bool)>> = dummies
        .iter()
        .map(|levels| Some((levels.clone()?, true)))
        .collect();
    for (index, term) in terms.list.iter().enumerate() {
        let mut product = Vec::<Predictor>::new();
        for &place in term {
            let variable = &terms.variables[place];
            let (columns, is_factor) = match &mut known[place] {
                Some(known) => known,
                unknown => unknown.insert(columns_for(scope, variable)?),
            };
            // Without an intercept, the first factor that could do with contrasts keeps all its
            // levels.
            let has_contrasts = *is_factor
                && terms.has_margin(index, place)
                && std::mem::replace(&mut has_constant, true);
            let predictor = |(suffix, values): &(String, Matrix)| Predictor {
                name: format!("{variable}{suffix}"),
                term: variable.to_string(),
                values: values.clone(),
                is_indicator: *is_factor,
                is_interaction: false,
            };
            let own = Vec::from_iter(columns.iter().skip(has_contrasts.into()).map(predictor));
            if predictors.len() + product.len().max(1) * own.len() > MAX_COLUMNS {
                return Err(too_many());
            }
            let cross = |(left, right): (&Predictor, &Predictor)| {
                Ok(Predictor {
                    name: format!("{}:{}", left.name, right.name),
                    term: format!("{}:{}", left.term, right.term),
                    values: left.values.binary(Binary::Mul, &right.values)?,
                    is_indicator: left.is_indicator && right.is_indicator,
                    is_interaction: true,
                })
            };
            let pairs = own
                .iter()
                .flat_map(|right| product.iter().map(move |left| (left, right)));
            product = if product.is_empty() {
                own
            } else {
                pairs.map(cross).collect::<Result<_>>()?
            };
        }
        predictors.extend(product);
    }
    Ok(predictors)
}

/// The columns of a variable that is no category, each with the end of its name, and whether they
/// are a factor's. As in R, a condition is a factor with two levels.
fn columns_for(scope: Scope, variable: &Expr) -> Result<(Dummies, bool)> {
    if matches!(variable, Expr::Call(name, _) if name == "ns") {
        let basis = spline::natural(scope, variable)?;
        let cols = basis.shape().cols;
        let column = |col: usize| {
            Ok((
                if cols > 1 {
                    (col + 1).to_string()
                } else {
                    String::new()
                },
                basis.slice_axis(Axis::Cols, col..col + 1)?,
            ))
        };
        return Ok(((0..cols).map(column).collect::<Result<_>>()?, false));
    }
    let values = scope.column(variable)?;
    if !variable.is_logical() {
        return Ok((vec![(String::new(), values)], false));
    }
    Ok((
        vec![
            (
                "FALSE".to_owned(),
                (values.session().scalar(1.0) - &values)?,
            ),
            ("TRUE".to_owned(), values),
        ],
        true,
    ))
}
