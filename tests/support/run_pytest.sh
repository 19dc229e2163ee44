#!/usr/bin/env bash
# Runs pytest for Bazel, in the test's runfiles. Arguments go to pytest, as in --test_arg=-kvmap.
set -euo pipefail

export OPSERVE_SERVER_PROGRAM=$PWD/server/main/opserved OPSERVE_PROGRAM=$PWD/client/cli/opserve
export PYTHONPATH=$PWD:$PWD/client/python PYTEST_PLUGINS=opserve.pytest_plugin,tests.support.fixtures
exec "${OPSERVE_PYTHON:?run this through ./dev test}" -B -m pytest -q -p no:cacheprovider \
  --rootdir=. --junitxml="$XML_OUTPUT_FILE" "$@"
