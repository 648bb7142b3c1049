//! Checks each kernel, on CPU and GPU, against a naive reference.
