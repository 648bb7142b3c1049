//! Runs a program on one machine.
