#!/usr/bin/env bash
# Runs ruff on all Python in the repository, and mypy on the package's source.
set -euo pipefail
. "$(dirname "$0")/environment.sh"
ruff check --no-cache
ruff format --check --no-cache
cd python
mypy --cache-dir "$target/mypy"
