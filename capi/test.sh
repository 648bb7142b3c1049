#!/usr/bin/env bash
# Runs the hosts in C, C++ and Go against the dev profile's library, the first two under AddressSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
library=$(realpath -m "${CARGO_TARGET_DIR:-target}/debug")
# As for Python, the example turns on the features that `cargo test --workspace` built with.
PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 cargo build --quiet --locked --workspace --lib --example analyst
export LD_LIBRARY_PATH="$library"

check() {
    echo "== $*"
    "$@" -Wall -Wextra -Werror -fsanitize=address -Icapi/include -L"$library" -lfedmat_capi -lm -o "$library/c_host"
    "$library/c_host"
}
check cc examples/host_c.c
check c++ -x c++ examples/host_c.c
check cc capi/tests/misuse.c

if [[ -n ${CI:-} ]] || command -v go >/dev/null; then
    echo "== examples/host_go.go"
    CGO_CFLAGS="-I$PWD/capi/include" CGO_LDFLAGS="-L$library" GOCACHE="$library/go" go run examples/host_go.go
else
    echo "*** SKIPPED examples/host_go.go: Go is not installed ***"
fi
