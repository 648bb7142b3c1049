//! Reads a formula. As in R, terms and arithmetic share one grammar, and only their place gives
//! operators a meaning.

use std::fmt;

use crate::dml::{Error, ErrorKind, Result};

const MAX_TOKENS: usize = 1000;
const DEEPEST: usize = 50;
/// With how tightly each binds. Longer ones come first, so that they match first.
const OPERATORS: [(&str, u8); 17] = [
    ("<=", COMPARISON),
    (">=", COMPARISON),
    ("==", COMPARISON),
    ("!=", COMPARISON),
    ("<", COMPARISON),
    (">", COMPARISON),
    ("|", 1),
    ("&", 2),
    ("+", 4),
    ("-", 4),
    ("*", 5),
    ("/", 5),
    ("%in%", 6),
    ("%/%", 6),
    ("%%", 6),
    (":", 7),
    ("^", POWER),
];
const COMPARISON: u8 = 3;
const POWER: u8 = 8;
/// R's constants, under the names that it prints.
const CONSTANTS: [(&str, f64); 4] = [
    ("TRUE", 1.0),
    ("FALSE", 0.0),
    ("Inf", f64::INFINITY),
    ("NA", f64::NAN),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Name(String),
    Number(f64),
    Text(String),
    /// A place in [`CONSTANTS`].
    Constant(usize),
    /// Every column that the response does not use.
    Rest,
    Group(Box<Expr>),
    Negated(Box<Expr>),
    Not(Box<Expr>),
    /// An argument with its name.
    Named(String, Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub response: Expr,
    pub terms: Expr,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text);
        let response = parser.expression(0)?;
        parser.expect("~")?;
        let terms = parser.expression(0)?;
        parser.end().map(|()| Self { response, terms })
    }

    /// The columns that it names, unless a `.` stands for all the others.
    pub fn columns(&self) -> Option<Vec<String>> {
        Some([self.response.columns()?, self.terms.columns()?].concat())
    }

    /// Whether the response or a term is a call of one of `functions`.
    pub fn has_call(&self, functions: &[&str]) -> bool {
        let mut waiting = vec![&self.response, &self.terms];
        while let Some(expr) = waiting.pop() {
            match expr {
                Expr::Call(name, _) if functions.contains(&name.as_str()) => return true,
                Expr::Group(inner) => waiting.push(inner),
                Expr::Binary(_, left, right) => waiting.extend([&**left, &**right]),
                _ => {}
            }
        }
        false
    }

    pub fn is_survival(&self) -> bool {
        matches!(&self.response, Expr::Call(name, _) if name == "Surv")
    }
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text);
        let expr = parser.expression(0)?;
        parser.end().map(|()| expr)
    }

    /// The two sides of `name = expression`.
    pub fn parse_assignment(text: &str) -> Result<(String, Self)> {
        let mut parser = Parser::new(text);
        match parser.argument()? {
            Self::Named(name, expr) => parser.end().map(|()| (name, *expr)),
            _ => Err(Error::invalid(format!("{text:?} names no new column"))
                .help("write it as `stay = discharged - admitted`")),
        }
    }

    /// The columns that it names, unless a `.` stands for all the others.
    pub fn columns(&self) -> Option<Vec<String>> {
        let (mut names, mut waiting) = (Vec::new(), vec![self]);
        while let Some(expr) = waiting.pop() {
            match expr {
                Self::Name(name) => names.push(name.clone()),
                Self::Group(inner)
                | Self::Negated(inner)
                | Self::Not(inner)
                | Self::Named(_, inner) => waiting.push(inner),
                Self::Binary(_, left, right) => waiting.extend([&**right, &**left]),
                Self::Call(_, arguments) => waiting.extend(arguments.iter().rev()),
                Self::Rest => return None,
                Self::Number(_) | Self::Text(_) | Self::Constant(_) => {}
            }
        }
        Some(names)
    }

    /// Its value, if it is written as a number.
    pub fn number(&self) -> Option<f64> {
        match self {
            &Self::Number(number) => Some(number),
            &Self::Constant(place) => Some(CONSTANTS[place].1),
            Self::Negated(inner) => inner.number().map(|number| -number),
            Self::Group(inner) => inner.number(),
            _ => None,
        }
    }

    /// Whether its values are `TRUE` and `FALSE`.
    pub fn is_logical(&self) -> bool {
        match self {
            Self::Call(name, arguments) => {
                name == "is.na" || (name == "I" && arguments[0].is_logical())
            }
            Self::Group(inner) => inner.is_logical(),
            Self::Binary(operator, ..) => {
                OPERATORS
                    .iter()
                    .any(|known| known.0 == *operator && known.1 <= COMPARISON)
                    || *operator == "%in%"
            }
            _ => matches!(self, Self::Not(_)),
        }
    }

    /// Calls `visit` with the name of each column that it reads.
    pub fn visit_names(&mut self, visit: &mut impl FnMut(&mut String) -> Result<()>) -> Result<()> {
        match self {
            Self::Name(name) => visit(name),
            Self::Group(inner)
            | Self::Negated(inner)
            | Self::Not(inner)
            | Self::Named(_, inner) => inner.visit_names(visit),
            Self::Binary(_, left, right) => left
                .visit_names(visit)
                .and_then(|()| right.visit_names(visit)),
            Self::Call(_, arguments) => arguments
                .iter_mut()
                .try_for_each(|argument| argument.visit_names(visit)),
            Self::Number(_) | Self::Text(_) | Self::Constant(_) | Self::Rest => Ok(()),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    tokens: usize,
    depth: usize,
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.')
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            tokens: 0,
            depth: 0,
        }
    }

    fn end(&self) -> Result<()> {
        match self.rest.trim() {
            "" => Ok(()),
            rest if rest.starts_with('=') => Err(self
                .unexpected("an operator")
                .help("a test for equality is written `==`")),
            _ => Err(self.unexpected("an operator")),
        }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let found: String = self.rest.trim().chars().take(20).collect();
        let found = if found.is_empty() {
            "its end".to_owned()
        } else {
            format!("{found:?}")
        };
        Error::from(ErrorKind::Syntax(format!(
            "the formula needs {wanted} at {found}"
        )))
        .help("a formula looks like `y ~ a * b + log(c)`; put a name with spaces between backticks")
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{token}`")))
        }
    }

    fn take(&mut self, len: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    /// An expression whose operators bind more tightly than `floor`.
    fn expression(&mut self, floor: u8) -> Result<Expr> {
        (self.depth, self.tokens) = (self.depth + 1, self.tokens + 1);
        if self.depth > DEEPEST || self.tokens > MAX_TOKENS {
            let (what, most) = if self.depth > DEEPEST {
                ("levels in a formula", DEEPEST)
            } else {
                ("parts in a formula", MAX_TOKENS)
            };
            return Err(ErrorKind::Limit { what, most }.into());
        }
        let mut left = self.operand()?;
        while let Some(&(operator, power)) = OPERATORS
            .iter()
            .find(|(token, _)| self.rest.trim_start().starts_with(token))
            && power > floor
        {
            self.eat(operator);
            // Here `&&` and `||` mean what `&` and `|` do.
            let _ = power < COMPARISON && self.eat(operator);
            let right = self.expression(if power == POWER { power - 1 } else { power })?;
            left = Expr::Binary(operator, left.into(), right.into());
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        if self.eat("-") {
            return Ok(Expr::Negated(self.expression(POWER - 1)?.into()));
        }
        if self.eat("!") {
            return Ok(Expr::Not(self.expression(COMPARISON - 1)?.into()));
        }
        if self.eat("(") {
            let inner = self.expression(0)?;
            return self.expect(")").map(|()| Expr::Group(inner.into()));
        }
        if let Some(quote) = ["`", "\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            let text = self
                .take(self.rest.find(quote).unwrap_or(self.rest.len()))
                .to_owned();
            return self.expect(quote).map(|()| {
                if quote == "`" {
                    Expr::Name(text)
                } else {
                    Expr::Text(text)
                }
            });
        }
        self.rest = self.rest.trim_start();
        let len = self
            .rest
            .find(|c| !is_name_part(c))
            .unwrap_or(self.rest.len());
        if self
            .rest
            .starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && let Ok((number, digits)) = fast_float2::parse_partial(self.rest)
            && digits >= len
        {
            self.take(digits);
            return Ok(Expr::Number(number));
        }
        match self.take(len) {
            "" => Err(self.unexpected("a column")),
            "." => Ok(Expr::Rest),
            name if self.eat("(") => Ok(Expr::Call(name.to_owned(), self.arguments()?)),
            name => {
                let constant = CONSTANTS.iter().position(|&(known, _)| known == name);
                Ok(constant.map_or_else(|| Expr::Name(name.to_owned()), Expr::Constant))
            }
        }
    }

    fn arguments(&mut self) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.argument()?];
        while self.eat(",") {
            arguments.push(match self.argument()? {
                // A baseline is the same term whether or not it is named.
                Expr::Named(name, level) if name == "ref" => *level,
                argument => argument,
            });
        }
        self.expect(")").map(|()| arguments)
    }

    fn argument(&mut self) -> Result<Expr> {
        match self.expression(0)? {
            Expr::Name(name) if self.eat("=") => Ok(Expr::Named(name, self.expression(0)?.into())),
            value => Ok(value),
        }
    }
}

/// As R spells a term's name.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) if name.chars().all(is_name_part) => f.write_str(name),
            Self::Name(name) => write!(f, "`{name}`"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Rest => f.write_str("."),
            Self::Constant(place) => f.write_str(CONSTANTS[*place].0),
            Self::Not(inner) => write!(f, "!{inner}"),
            Self::Named(name, value) => write!(f, "{name} = {value}"),
            Self::Group(inner) => write!(f, "({inner})"),
            Self::Negated(inner) => write!(f, "-{inner}"),
            Self::Binary(operator @ (":" | "^" | "/"), left, right) => {
                write!(f, "{left}{operator}{right}")
            }
            Self::Binary(operator, left, right) => write!(f, "{left} {operator} {right}"),
            Self::Call(name, arguments) => {
                write!(
                    f,
                    "{name}({})",
                    arguments
                        .iter()
                        .map(Self::to_string)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
        }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ~ {}", self.response, self.terms)
    }
}
