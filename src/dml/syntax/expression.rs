//! Parses expressions, by precedence climbing.

use std::sync::Arc;

use super::ast::{Call, CallSite, Expr, ExprKind, Index};
use super::lexer::{Kind, unquote};
use super::parser::Parser;
use crate::dml::error::{Error, Result};
use crate::dml::source::Span;
use crate::dml::value::Value;
use crate::ops::{Binary, Unary};

/// Loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Loosest,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Term,
    Remainder,
    Product,
    Sign,
    Power,
}

impl Precedence {
    fn of_infix(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "|" | "||" => Self::Or,
            "&" | "&&" => Self::And,
            "<" | "<=" | ">" | ">=" | "==" | "!=" => Self::Comparison,
            "+" | "-" => Self::Sum,
            "*" | "/" => Self::Term,
            "%%" | "%/%" => Self::Remainder,
            "%*%" => Self::Product,
            "^" => Self::Power,
            _ => return None,
        })
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.tighter_than(Precedence::Loosest)
    }

    fn tighter_than(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let start = parser.peek().span;
            let mut left = parser.prefixed(floor)?;
            while let Some(level) =
                Precedence::of_infix(parser.peek().text).filter(|level| *level > floor)
            {
                left = Expr {
                    kind: parser.run_of(level, left)?,
                    span: parser.since(start),
                };
            }
            Ok(left)
        })
    }

    /// `first` and all the operators of one precedence that follow it.
    fn run_of(&mut self, level: Precedence, first: Expr) -> Result<ExprKind> {
        if level == Precedence::Product {
            let mut factors = vec![first];
            while self.eat("%*%") {
                factors.push(self.tighter_than(level)?);
            }
            return Ok(ExprKind::Product(factors));
        }
        // An exponent takes in any further `^`, which makes powers group to the right.
        let floor = level.min(Precedence::Sign);
        let mut rest = Vec::new();
        while Precedence::of_infix(self.peek().text) == Some(level) {
            let symbol = self.advance();
            let operator = Binary::named(symbol.text).ok_or_else(|| {
                Error::syntax(format!("DML has no `{}`", symbol.text), symbol.span).help(format!(
                    "write `{}`, which evaluates both sides",
                    &symbol.text[..1]
                ))
            })?;
            rest.push((operator, self.tighter_than(floor)?));
        }
        Ok(ExprKind::Chain(Box::new(first), rest))
    }

    fn prefixed(&mut self, floor: Precedence) -> Result<Expr> {
        let start = self.peek().span;
        let kind = if self.eat("-") {
            ExprKind::Unary(Unary::Neg, Box::new(self.tighter_than(Precedence::Sign)?))
        } else if self.eat("+") {
            self.tighter_than(Precedence::Sign)?.kind
        } else if self.eat("!") {
            ExprKind::Unary(
                Unary::Not,
                Box::new(self.tighter_than(floor.max(Precedence::Not))?),
            )
        } else {
            let primary = Expr {
                kind: self.primary()?,
                span: self.since(start),
            };
            if !self.at_index() {
                return Ok(primary);
            }
            self.advance();
            ExprKind::Index(Box::new(primary), self.index()?)
        };
        Ok(Expr {
            kind,
            span: self.since(start),
        })
    }

    /// Whether a `[` comes next that does not start the statement `[a, b] = f()`.
    fn at_index(&self) -> bool {
        if self.peek().text != "[" {
            return false;
        }
        let mut open = 0;
        for by in 0.. {
            match self.ahead(by).text {
                "[" => open += 1,
                "]" if open == 1 => {
                    let then_call = |len| {
                        self.ahead(by + len + 1).kind == Kind::Word
                            && self.ahead(by + len + 2).text == "("
                    };
                    return !self.assignment_ahead(by + 1).is_some_and(then_call);
                }
                "]" => open -= 1,
                "" => break,
                _ => {}
            }
        }
        true
    }

    fn primary(&mut self) -> Result<ExprKind> {
        let token = self.peek();
        let literal = match (token.kind, token.text) {
            (Kind::Number, text) => text
                .parse()
                .map(Value::Int)
                .or_else(|_| text.parse().map(Value::Double))
                .ok(),
            (Kind::Quoted, text) => Some(unquote(text).into()),
            (_, "TRUE") => Some(Value::Bool(true)),
            (_, "FALSE") => Some(Value::Bool(false)),
            (_, name) if self.scope.knows(name) => None,
            (_, "pi") => Some(Value::Double(std::f64::consts::PI)),
            (_, "Inf") => Some(Value::Double(f64::INFINITY)),
            (_, "NaN") => Some(Value::Double(f64::NAN)),
            _ => None,
        };
        if let Some(value) = literal {
            self.advance();
            return Ok(ExprKind::Literal(value));
        }
        match (token.text, self.ahead(1).text) {
            ("(", _) => self.enclosed(|parser| Ok(parser.expression()?.kind)),
            ("[", _) => {
                self.advance();
                let items = self.separated("]", |parser| Ok((None, parser.expression()?)))?;
                Ok(ExprKind::Call(
                    self.record_call("list", token.span, items, 1),
                ))
            }
            ("ifdef" | "exists", "(") => {
                self.advance();
                self.enclosed(if token.text == "ifdef" {
                    Self::ifdef
                } else {
                    Self::exists
                })
            }
            _ if token.kind == Kind::Argument => {
                let name: Arc<str> = self.advance().text[1..].into();
                self.scope
                    .function
                    .arguments
                    .push((name.clone(), token.span));
                Ok(ExprKind::Argument(name, None))
            }
            (_, "(") if self.at_name() => Ok(ExprKind::Call(self.call(1)?)),
            _ if self.at_name() => {
                self.advance();
                Ok(ExprKind::Variable {
                    slot: self.scope.read(token),
                    last: false,
                })
            }
            _ => Err(self.unexpected("an expression")),
        }
    }

    fn enclosed(&mut self, inner: fn(&mut Self) -> Result<ExprKind>) -> Result<ExprKind> {
        self.expect("(")?;
        let kind = inner(self)?;
        self.refuse_range()?;
        self.expect(")")?;
        Ok(kind)
    }

    fn refuse_range(&self) -> Result<()> {
        if self.peek().text != ":" {
            return Ok(());
        }
        let error = Error::syntax(
            "`:` belongs only in indexes and loop headers",
            self.peek().span,
        );
        Err(error.help("`seq(from, to)` makes a column of numbers"))
    }

    fn ifdef(&mut self) -> Result<ExprKind> {
        if self.peek().kind != Kind::Argument {
            return Err(self.unexpected("an argument such as `$name`"));
        }
        let name = self.advance().text[1..].into();
        self.expect(",")?;
        Ok(ExprKind::Argument(name, Some(Box::new(self.expression()?))))
    }

    fn exists(&mut self) -> Result<ExprKind> {
        let name = match self.peek().kind {
            Kind::Quoted => self.advance().text.trim_matches(['"', '\'']),
            _ => self.name()?.text,
        };
        Ok(ExprKind::Exists(self.scope.slot(name)))
    }

    /// A call whose caller takes this many `results`.
    pub(super) fn call(&mut self, results: usize) -> Result<Call> {
        let name = self.name()?;
        self.expect("(")?;
        let arguments = self.separated(")", |parser| {
            let mut label = None;
            if parser.peek().kind == Kind::Word && parser.ahead(1).text == "=" {
                label = Some(parser.advance().text.into());
                parser.advance();
            }
            let value = parser.expression()?;
            parser.refuse_range()?;
            // SystemDS lets this pass, and its own scripts rely on that.
            parser.eat(";");
            Ok((label, value))
        })?;
        Ok(self.record_call(name.text, name.span, arguments, results))
    }

    fn record_call(
        &mut self,
        name: &str,
        span: Span,
        arguments: Vec<(Option<Arc<str>>, Expr)>,
        results: usize,
    ) -> Call {
        let (argument_names, arguments) = arguments.into_iter().unzip();
        let calls = &mut self.scope.function.calls;
        calls.push(CallSite {
            name: name.to_owned(),
            span,
            argument_names,
            results,
        });
        Call {
            site: calls.len() - 1,
            arguments,
            span: self.since(span),
        }
    }

    /// What follows a `[`.
    pub(super) fn index(&mut self) -> Result<Index> {
        let mut bounds = self.bounds()?;
        let row_bounds = bounds.len();
        if self.eat(",") {
            bounds.extend(self.bounds()?);
        }
        self.expect("]")?;
        Ok(Index { bounds, row_bounds })
    }

    /// Nothing, `position` or `first:last`.
    pub(super) fn bounds(&mut self) -> Result<Vec<Expr>> {
        if matches!(self.peek().text, "," | "]") {
            return Ok(Vec::new());
        }
        let first = self.expression()?;
        Ok(if self.eat(":") {
            vec![first, self.expression()?]
        } else {
            vec![first]
        })
    }
}
