#!/usr/bin/env bash
# Builds the C library, and installs it with its header and pkg-config file under the folder `$1`.
set -euo pipefail
prefix=$(realpath -m "${1:?usage: capi/install.sh PREFIX}")
cd "$(dirname "$0")/.."
cargo build --locked --release --package fedmat-capi
install -D -t "$prefix/lib" "${CARGO_TARGET_DIR:-target}"/release/libfedmat_capi.{so,a}
install -D -m 644 -t "$prefix/include" capi/include/fedmat.h
install -D -m 644 -t "$prefix/lib/pkgconfig" capi/fedmat.pc
