//! Parses statements.

use super::ast::{Block, Expr, ExprKind, Header, Loop, Statement, Target};
use super::lexer::Kind;
use super::parser::Parser;
use crate::dml::error::{Error, Result};
use crate::dml::value::Value;
use crate::ops::Binary;

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        let first = self.peek();
        let statement = match (first.text, self.ahead(1).text) {
            ("if", _) => self.conditional()?,
            ("while", _) => self.while_loop()?,
            ("for" | "parfor", _) => self.for_loop()?,
            ("[", _) => self.multiple_assignment()?,
            ("return", _) => {
                let help =
                    "a function returns the variables that its `return (...)` clause declares";
                return Err(self.unexpected("a statement").help(help));
            }
            _ if self.at_function() => {
                return Err(Error::syntax(
                    "functions cannot be defined in a block",
                    first.span,
                ));
            }
            (_, "(") if self.at_name() => Statement::Call(Vec::new(), self.call(0)?),
            _ if self.at_name() => self.assignment()?,
            _ => return Err(self.unexpected("a statement")),
        };
        while self.eat(";") {}
        Ok(statement)
    }

    /// Statements in braces, or a single one.
    pub(super) fn block(&mut self) -> Result<Block> {
        self.nested(|parser| {
            let open = parser.peek().span;
            let mut block = Block::default();
            if !parser.eat("{") {
                block.statements.push(parser.statement()?);
                return Ok(block);
            }
            while !parser.eat("}") {
                if parser.peek().kind == Kind::End {
                    return Err(Error::syntax("this `{` is never closed", open));
                }
                if !parser.eat(";") {
                    block.statements.push(parser.statement()?);
                }
            }
            Ok(block)
        })
    }

    fn condition(&mut self) -> Result<Expr> {
        self.expect("(")?;
        let condition = self.expression()?;
        if self.peek().text == "=" {
            return Err(self.unexpected("`)`").help("write `==` to compare"));
        }
        self.expect(")")?;
        Ok(condition)
    }

    fn conditional(&mut self) -> Result<Statement> {
        let mut branches = Vec::new();
        while self.eat("if") {
            branches.push((self.condition()?, self.block()?));
            if !self.eat("else") {
                return Ok(Statement::If(branches, Block::default()));
            }
        }
        Ok(Statement::If(branches, self.block()?))
    }

    fn while_loop(&mut self) -> Result<Statement> {
        let start = self.advance().span;
        let condition = self.condition()?;
        let body = self.block()?;
        Ok(match condition.kind {
            ExprKind::Literal(Value::Bool(false)) => Statement::Barrier(self.since(start)),
            _ => Statement::Loop(Box::new(Loop {
                header: Header::While(condition),
                body,
                drops: Vec::new(),
            })),
        })
    }

    fn for_loop(&mut self) -> Result<Statement> {
        self.advance();
        self.expect("(")?;
        let name = self.name()?;
        let counter = Target {
            slot: self.scope.assign(name),
            index: None,
            span: name.span,
            live: true,
        };
        self.expect("in")?;
        let bounds = self.loop_bounds()?;
        // The settings of `parfor` tune SystemDS's scheduler, and their values are bare words as
        // often as not.
        while self.eat(",") {
            self.name()?;
            self.expect("=")?;
            if self.at_name() && matches!(self.ahead(1).text, "," | ")") {
                self.advance();
            } else {
                self.expression()?;
            }
        }
        self.expect(")")?;
        let body = self.block()?;
        Ok(Statement::Loop(Box::new(Loop {
            header: Header::For(counter, bounds),
            body,
            drops: Vec::new(),
        })))
    }

    fn loop_bounds(&mut self) -> Result<Vec<Expr>> {
        let start = self.peek().span;
        let bounds = if self.peek().text == "seq" && self.ahead(1).text == "(" {
            self.advance();
            self.advance();
            self.separated(")", Self::expression)?
        } else {
            self.bounds()?
        };
        match bounds.len() {
            2 | 3 => Ok(bounds),
            _ => Err(Error::syntax(
                "a loop runs over `from:to` or `seq(from, to, step)`",
                start,
            )),
        }
    }

    fn target(&mut self) -> Result<Target> {
        let name = self.name()?;
        let index = if self.eat("[") {
            Some(self.index()?)
        } else {
            None
        };
        let slot = if index.is_some() {
            self.scope.read(name)
        } else {
            self.scope.assign(name)
        };
        Ok(Target {
            slot,
            index,
            span: self.since(name.span),
            live: true,
        })
    }

    fn assignment(&mut self) -> Result<Statement> {
        let name = self.peek();
        let target = self.target()?;
        if !self.eat("+=") {
            self.expect_assignment().map_err(|error| match name.text {
                "break" | "continue" | "next" => {
                    Error::syntax(format!("DML has no `{}`", name.text), name.span)
                        .help("use a flag in the loop's condition")
                }
                _ => error,
            })?;
            return Ok(Statement::Assign(target, self.expression()?));
        }
        let mut old = Expr {
            kind: ExprKind::Variable {
                slot: self.scope.read(name),
                last: false,
            },
            span: name.span,
        };
        if let Some(index) = &target.index {
            old = Expr {
                kind: ExprKind::Index(Box::new(old), index.clone()),
                span: target.span,
            };
        }
        let sum = ExprKind::Chain(Box::new(old), vec![(Binary::Add, self.expression()?)]);
        Ok(Statement::Assign(
            target,
            Expr {
                kind: sum,
                span: self.since(name.span),
            },
        ))
    }

    fn multiple_assignment(&mut self) -> Result<Statement> {
        self.advance();
        let targets = self.separated("]", Self::target)?;
        self.expect_assignment()?;
        if !self.at_name() || self.ahead(1).text != "(" {
            return Err(self.unexpected("a call of a function with several results"));
        }
        let call = self.call(targets.len())?;
        Ok(Statement::Call(targets, call))
    }
}
