#!/usr/bin/env bash
# Installs the Python client as its users do, and tests what was installed.
# usage: check_package.sh OLDEST_PYTHON PYTHON WHEEL, with OPSERVE_PROGRAM and OPSERVE_SERVER_PROGRAM set
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."

oldest=$1 python=$2 wheel=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset OPSERVE_SERVER PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

# Runs tests with the Python of the virtual environment $1. Those that it leaves to ./dev test need
# the project's own tools, or onnx to build their models.
run_tests() {
  "$1/bin/python" -m pytest -q -p no:cacheprovider \
    --ignore=tests/client/python/test_{stubs,beside_triton,fusion,precision}.py "${@:2}"
}

echo "From the wheel that carries the server, and nothing else"
tests/client/python/check_wheel.sh "$python" "$wheel"

echo "From the checkout, with the newest libraries"
"$python" -m venv "$work/newest"
"$work/newest/bin/pip" install --no-compile ./client/python pytest
run_tests "$work/newest" tests/client/python client/python/examples

echo "From a wheel, with the oldest Python and libraries"
"$work/newest/bin/pip" wheel --no-deps --wheel-dir "$work" ./client/python
"$oldest" -m venv --system-site-packages "$work/oldest"
"$work/oldest/bin/pip" install --no-index "$work"/opserve-*.whl
run_tests "$work/oldest" tests/client/python client/python/examples

echo "From a git URL"
# A repository of its own, so that this checks the work tree and needs no history.
git init --quiet "$work/repository"
cp -a --parents .gitignore client/python "$work/repository"
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=check -c user.email= -c commit.gpgsign=false commit --quiet -m check
"$work/newest/bin/pip" install --force-reinstall --no-deps \
  "git+file://$work/repository#subdirectory=client/python"
test -f "$work"/newest/lib/python*/site-packages/opserve/py.typed
run_tests "$work/newest" client/python/examples
