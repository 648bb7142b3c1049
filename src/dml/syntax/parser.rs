//! The parser's state, and the parts of a file that lie outside statements: functions and `source`.

use std::mem;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::ast::{File, Function, Import, Parameter, Slot, Type};
use super::lexer::{Kind, Token, tokenize, unquote};
use super::{cse, liveness};
use crate::dml::error::{Error, ErrorKind, Result};
use crate::dml::source::{Source, Span};

/// How deeply brackets, signs, powers and blocks may nest.
const MAX_NESTING: usize = 200;

const KEYWORDS: &[&str] = &[
    "if", "else", "while", "for", "parfor", "in", "function", "return", "TRUE", "FALSE",
];

/// Parses one file.
pub fn parse(source: &Source) -> Result<File> {
    Parser {
        tokens: tokenize(source)?,
        at: 0,
        depth: 0,
        scope: Scope::default(),
    }
    .file()
}

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    pub scope: Scope<'a>,
}

/// The function being parsed.
#[derive(Default)]
pub(super) struct Scope<'a> {
    pub function: Function,
    slots: FxHashMap<&'a str, Slot>,
}

impl<'a> Scope<'a> {
    pub fn slot(&mut self, name: &'a str) -> Slot {
        *self
            .slots
            .entry(name)
            .or_insert_with(|| self.function.add_variable(name))
    }

    pub fn knows(&self, name: &str) -> bool {
        self.slots.contains_key(name)
    }

    pub fn read(&mut self, name: Token<'a>) -> Slot {
        let slot = self.slot(name.text);
        self.function.variables[slot]
            .first_read
            .get_or_insert(name.span);
        slot
    }

    pub fn assign(&mut self, name: Token<'a>) -> Slot {
        let slot = self.slot(name.text);
        self.function.variables[slot].assigned = true;
        slot
    }
}

impl<'a> Parser<'a> {
    pub fn ahead(&self, by: usize) -> Token<'a> {
        self.tokens[(self.at + by).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at += usize::from(token.kind != Kind::End);
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{text}`")))
        }
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the file".to_owned(),
            Kind::Quoted => "a string".to_owned(),
            _ => format!("`{}`", token.text),
        };
        Error::syntax(format!("expected {expected}, found {found}"), token.span)
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at - 1].span)
    }

    pub fn at_name(&self) -> bool {
        self.peek().kind == Kind::Word && !KEYWORDS.contains(&self.peek().text)
    }

    pub fn name(&mut self) -> Result<Token<'a>> {
        if self.at_name() {
            Ok(self.advance())
        } else {
            Err(self.unexpected("a name"))
        }
    }

    /// How many tokens the `=` or `<-` that lies `by` ahead has, if there is one.
    pub fn assignment_ahead(&self, by: usize) -> Option<usize> {
        let (first, second) = (self.ahead(by), self.ahead(by + 1));
        match (first.text, second.text) {
            ("=", _) => Some(1),
            ("<", "-") if first.span.end == second.span.start => Some(2),
            _ => None,
        }
    }

    pub fn expect_assignment(&mut self) -> Result<()> {
        self.at += self
            .assignment_ahead(0)
            .ok_or_else(|| self.unexpected("`=`"))?;
        Ok(())
    }

    /// Parses something that can contain itself.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let too_deep = ErrorKind::Limit {
                what: "levels of nesting",
                most: MAX_NESTING,
            };
            return Err(Error::from(too_deep).at(self.peek().span));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Items between commas, up to and including `close`.
    pub fn separated<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn at_function(&self) -> bool {
        self.assignment_ahead(1)
            .is_some_and(|len| self.ahead(1 + len).text == "function")
    }

    fn file(mut self) -> Result<File> {
        let (mut imports, mut functions) = (Vec::new(), Vec::<Function>::new());
        let mut folder = PathBuf::new();
        while self.peek().kind != Kind::End {
            let start = self.peek().span;
            match (self.peek().text, self.ahead(1).text) {
                (";", _) => drop(self.advance()),
                ("setwd", "(") => folder = self.path()?.into(),
                ("source", "(") => {
                    let path = folder.join(self.path()?).to_string_lossy().into_owned();
                    self.expect("as")?;
                    let namespace = self.name()?.text.to_owned();
                    imports.push(Import {
                        path,
                        namespace,
                        span: self.since(start),
                    });
                }
                _ if self.at_function() => functions.push(self.function()?),
                _ => {
                    let statement = self.statement()?;
                    self.scope.function.body.statements.push(statement);
                }
            }
        }
        let (mut main, defined) = (
            self.scope.function,
            functions.iter().map(|own| own.name.clone()).collect(),
        );
        cse::share(&mut main, &defined);
        for function in &mut functions {
            cse::share(function, &defined);
            let kept: Vec<Slot> = function.results.iter().map(|result| result.slot).collect();
            liveness::mark(function, &kept);
        }
        Ok(File {
            imports,
            functions,
            main,
        })
    }

    /// The string in `source("...")` or `setwd("...")`.
    fn path(&mut self) -> Result<String> {
        self.at += 2;
        if self.peek().kind != Kind::Quoted {
            return Err(self.unexpected("a path in quotes"));
        }
        let path = unquote(self.advance().text);
        self.expect(")")?;
        Ok(path)
    }

    fn function(&mut self) -> Result<Function> {
        let name = self.name()?;
        self.expect_assignment()?;
        self.expect("function")?;
        let outer = mem::take(&mut self.scope);
        self.expect("(")?;
        let parameters = self.separated(")", |parser| parser.parameter(true))?;
        let mut results = Vec::new();
        if self.eat("return") {
            self.expect("(")?;
            results = self.separated(")", |parser| parser.parameter(false))?;
        }
        let body = self.block()?;
        let parsed = mem::replace(&mut self.scope, outer).function;
        Ok(Function {
            name: name.text.to_owned(),
            span: name.span,
            parameters,
            results,
            body,
            ..parsed
        })
    }

    fn parameter(&mut self, is_input: bool) -> Result<Parameter> {
        let declared = self.declared_type()?;
        let name = self.name()?;
        if is_input && self.scope.knows(name.text) {
            return Err(Error::syntax(
                format!("`{}` is already a parameter", name.text),
                name.span,
            ));
        }
        let slot = if is_input {
            self.scope.assign(name)
        } else {
            self.scope.slot(name.text)
        };
        let default = if is_input && self.eat("=") {
            Some(self.expression()?)
        } else {
            None
        };
        Ok(Parameter {
            slot,
            declared,
            default,
            span: name.span,
        })
    }

    fn declared_type(&mut self) -> Result<Type> {
        const TYPES: &[(&str, Type)] = &[
            ("Boolean", Type::Bool),
            ("Int", Type::Int),
            ("Integer", Type::Int),
            ("Double", Type::Double),
            ("String", Type::Str),
            ("Matrix", Type::Matrix),
            ("Frame", Type::Frame),
            ("List", Type::List),
            ("Scalar", Type::Any),
            ("Unknown", Type::Any),
        ];
        let one = |parser: &mut Self| {
            let word = parser.name()?;
            let found = TYPES
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(word.text));
            found.map(|(_, declared)| *declared).ok_or_else(|| {
                Error::undefined("the type", word.text, TYPES.iter().map(|(name, _)| *name))
                    .help("a parameter is a type and a name, as in `Matrix[Double] X` or `Integer k = 1`")
                    .at(word.span)
            })
        };
        let outer = one(self)?;
        if !self.eat("[") {
            return Ok(outer);
        }
        let inner = one(self)?;
        self.expect("]")?;
        Ok(if outer == Type::Any { inner } else { outer })
    }
}
