//! Threaded SIMD kernels.
