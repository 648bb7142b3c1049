//! From text to a tree in which variables are numbered slots and their last uses are marked.

pub mod ast;
mod cse;
mod expression;
mod lexer;
pub mod liveness;
mod parser;
mod statement;

pub use parser::parse;
