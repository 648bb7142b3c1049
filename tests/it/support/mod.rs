//! Workers and commands for tests to use.
