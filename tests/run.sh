#!/usr/bin/env bash
# Runs every test: Rust, the kernels on CPU and GPU, the examples, the C interface, and Python.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --locked --workspace
for source in examples/*.rs; do
    echo "== $source"
    "${CARGO_TARGET_DIR:-target}/debug/${source%.rs}"
done
capi/test.sh
python/test.sh
