//! The DML language.
