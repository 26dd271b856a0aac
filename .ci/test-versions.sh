#!/bin/sh
# Run the demo and the remote tests with the lowest and the newest allowed versions of git and of each dependency.
# `make test-versions` calls this script. It installs git with micromamba, and everything under .tools/versions/.
set -eu
cd "$(dirname "$0")/.."

# Usage: test_environment NAME RESOLUTION GIT_PACKAGE EXTRAS
test_environment() (
    prefix="$PWD/.tools/versions/$1"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix/git" --override-channels --channel conda-forge "$3"
    "$UV" venv --quiet --python "$PYTHON" "$prefix/venv"
    export VIRTUAL_ENV="$prefix/venv"
    "$UV" pip install --quiet --resolution "$2" --editable ".$4"
    "$UV" pip install --quiet pytest hypothesis
    export PATH="$prefix/venv/bin:$prefix/git/bin:$PATH"

    echo "== $1: $(git --version), $(python -c 'import pydantic; print("pydantic", pydantic.VERSION)')"
    orchestrator demo
    pytest -q -m 'not (forges or long)' -k 'test_remote or test_http_client or test_pull_requests' \
        tests/system/test_remote.py tests/delivery*
)

# The extras raise some shared dependencies above the project's own bounds, so the lowest versions are tested twice.
test_environment lowest lowest-direct git=2.38 ''
test_environment lowest-extras lowest-direct git=2.38 '[fleet,llm,surface]'
test_environment newest highest git '[fleet,llm,surface]'
