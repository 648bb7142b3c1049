# shellcheck shell=bash
# Sourced from this folder: activates a virtual environment with the tools, which it sets up when they have changed.
venv="$PWD/../target/python-venv"
if ! cmp -s requirements-dev.txt "$venv/requirements-dev.txt"; then
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --no-compile --requirement requirements-dev.txt
    cp requirements-dev.txt "$venv"
fi
# shellcheck disable=SC1091
. "$venv/bin/activate"
