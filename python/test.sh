#!/usr/bin/env bash
# Builds the Python package in the dev profile, and tests it. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
. ./environment.sh
maturin develop --quiet --profile dev
exec pytest "$@"
