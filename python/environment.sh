# shellcheck shell=bash
# For the scripts beside it. Goes to the repository's root and activates a virtual environment with the tools, which it
# sets up when they have changed.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
venv="$target/python-venv"
if ! cmp -s python/requirements-dev.txt "$venv/requirements-dev.txt"; then
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --no-compile --requirement python/requirements-dev.txt
    cp python/requirements-dev.txt "$venv"
fi
export PATH="$venv/bin:$PATH"

# Builds the native module with cargo's arguments `$2...`, and makes the package importable from the profile's folder
# `$1`. maturin would build this crate alone, with other features than the workspace's, and so rebuild the dependencies.
use_package() {
    local folder="$target/$1"
    shift
    PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 cargo build --quiet --locked "$@"
    rm -rf "$folder/python"
    mkdir -p "$folder/python/fedmat"
    ln -s "$PWD"/python/fedmat/*.{py,pyi} "$folder/python/fedmat"
    ln -s "$folder/libfedmat_python.so" "$folder/python/fedmat/_native.abi3.so"
    export PYTHONPATH="$folder/python"
}
