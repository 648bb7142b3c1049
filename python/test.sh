#!/usr/bin/env bash
# Builds the Python package in the dev profile, and tests it. Arguments go to pytest.
set -euo pipefail
. "$(dirname "$0")/environment.sh"
# An example turns on the features of the dev-dependencies, so that all that `cargo test --workspace` built is reused.
use_package debug --workspace --lib --example analyst
exec pytest --config-file python/pyproject.toml --rootdir . -o testpaths=python/tests -o cache_dir="$target/pytest" "$@"
