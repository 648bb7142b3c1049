//! Expands the right side of a formula into terms, by R's rules.

use std::collections::BTreeSet;

use super::formula::Expr;
use crate::dml::{Error, ErrorKind, Result};

/// The most terms in a model, and the most columns that they may make.
pub const MAX_COLUMNS: usize = 2000;

/// The variables that a term multiplies, by their place in [`Terms::variables`].
pub type Term = BTreeSet<usize>;

#[derive(Default)]
pub struct Terms {
    /// In the order in which the formula first names them.
    pub variables: Vec<Expr>,
    /// Main effects first, then pairs, and so on.
    pub list: Vec<Term>,
    pub offsets: Vec<Expr>,
    /// The variables inside `strata()`.
    pub strata: Vec<Expr>,
    pub intercept: bool,
}

pub fn too_many() -> Error {
    ErrorKind::Limit {
        what: "coefficients in a model",
        most: MAX_COLUMNS,
    }
    .into()
}

/// `terms` in order, each once.
fn distinct(terms: impl IntoIterator<Item = Term>) -> Result<Vec<Term>> {
    let mut seen = BTreeSet::new();
    let terms: Vec<Term> = terms
        .into_iter()
        .filter(|term| seen.insert(term.clone()))
        .take(MAX_COLUMNS + 1)
        .collect();
    if terms.len() > MAX_COLUMNS {
        Err(too_many())
    } else {
        Ok(terms)
    }
}

fn crossed<'a>(left: &'a [Term], right: &'a [Term]) -> impl Iterator<Item = Term> {
    left.iter()
        .flat_map(move |a| right.iter().map(move |b| a | b))
}

impl Terms {
    /// `rest` are the columns that `.` stands for.
    pub fn new(right_side: &Expr, rest: &[String]) -> Result<Self> {
        let mut terms = Self {
            intercept: true,
            ..Self::default()
        };
        terms.list = terms.expand(right_side, rest, true)?;
        terms.list.sort_by_key(Term::len);
        Ok(terms)
    }

    /// Whether the term at `index` still has a meaning without `variable`, because the model has
    /// that margin. A factor then needs no column for its first level.
    pub fn has_margin(&self, index: usize, variable: usize) -> bool {
        let margin = &self.list[index] - &Term::from([variable]);
        margin.is_empty()
            || self.list[..index]
                .iter()
                .any(|earlier| margin.is_subset(earlier))
    }

    fn single(&mut self, variable: &Expr) -> Term {
        let place = self
            .variables
            .iter()
            .position(|known| known == variable)
            .unwrap_or_else(|| {
                self.variables.push(variable.clone());
                self.variables.len() - 1
            });
        Term::from([place])
    }

    /// The terms of `expr`, which the formula adds or else takes away.
    fn expand(&mut self, expr: &Expr, rest: &[String], is_added: bool) -> Result<Vec<Term>> {
        match expr {
            &Expr::Number(flag @ (0.0 | 1.0)) => self.intercept = (flag == 1.0) == is_added,
            Expr::Negated(inner) => drop(self.expand(inner, rest, !is_added)?),
            Expr::Call(name, arguments) if name == "offset" && arguments.len() == 1 => {
                self.offsets.push(arguments[0].clone())
            }
            Expr::Call(name, arguments) if name == "strata" => {
                self.strata.extend(arguments.iter().cloned())
            }
            Expr::Name(_) | Expr::Call(..) => return Ok(vec![self.single(expr)]),
            Expr::Rest => {
                return distinct(
                    rest.iter()
                        .map(|name| self.single(&Expr::Name(name.clone()))),
                );
            }
            Expr::Group(inner) => return self.expand(inner, rest, is_added),
            Expr::Binary("^", base, power) if matches!(**power, Expr::Number(1.0..)) => {
                let (base, &Expr::Number(power)) = (self.expand(base, rest, is_added)?, &**power)
                else {
                    unreachable!()
                };
                return (1..base.len().min(power as usize))
                    .try_fold(base.clone(), |terms, _| distinct(crossed(&base, &terms)));
            }
            Expr::Binary(operator @ ("+" | "-" | "*" | ":" | "/"), left, right) => {
                let strata = self.strata.len();
                let left = self.expand(left, rest, is_added)?;
                let right = self.expand(right, rest, is_added == (*operator != "-"))?;
                if self.strata.len() > strata && !matches!(*operator, "+" | "-") {
                    return Err(
                        Error::invalid(format!("`{expr}` crosses a term with `strata()`"))
                            .help("write `x:group + strata(group)`"),
                    );
                }
                return combine(operator, &left, &right);
            }
            Expr::Binary("|", ..) => {
                return Err(Error::invalid(format!(
                    "`{expr}` is a random effect, which fedmat cannot fit"
                )));
            }
            Expr::Binary("<" | "<=" | ">" | ">=" | "==" | "!=" | "%in%", ..) | Expr::Not(_) => {
                return Ok(vec![self.single(expr)]);
            }
            _ => {
                return Err(Error::invalid(format!("`{expr}` is not a term"))
                    .help("put arithmetic inside `I()`"));
            }
        }
        Ok(Vec::new())
    }
}

fn combine(operator: &str, left: &[Term], right: &[Term]) -> Result<Vec<Term>> {
    let both = || left.iter().chain(right).cloned();
    match operator {
        "+" => distinct(both()),
        "-" => distinct(left.iter().filter(|term| !right.contains(term)).cloned()),
        "*" => distinct(both().chain(crossed(left, right))),
        ":" => distinct(crossed(left, right)),
        _ => distinct(
            left.iter()
                .cloned()
                .chain(crossed(&[left.iter().flatten().copied().collect()], right)),
        ),
    }
}
