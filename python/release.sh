#!/usr/bin/env bash
# Runs a Python program, such as a benchmark, with a release build of the package: python/release.sh PROGRAM [ARGS...]
set -euo pipefail
started_in=$PWD
. "$(dirname "$0")/environment.sh"
use_package release --release --package fedmat-python
cd "$started_in"
exec python "$@"
