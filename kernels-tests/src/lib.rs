//! Checks each kernel through `Engine`, with one test body for the CPU and the GPU, against a naive
//! reference.

#![cfg(test)]

#[macro_use]
mod harness;

mod arrange;
mod elementwise;
mod faults;
mod fusion;
mod groups;
mod passes;
mod products;
mod random;
mod reductions;
mod reference;
mod scans;
mod shaders;
mod steady_state;
mod tuning;
mod windows;
mod worker;
