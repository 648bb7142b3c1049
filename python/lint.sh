#!/usr/bin/env bash
# Runs ruff on all Python in the repository, and mypy on the package's source.
set -euo pipefail
cd "$(dirname "$0")"
. ./environment.sh
ruff check ..
ruff format --check ..
mypy
