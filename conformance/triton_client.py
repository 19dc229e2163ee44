"""Drives a real opserved with stock tritonclient. Other arguments go to pytest."""

import os
import sys
from pathlib import Path

import pytest
from common import argument_parser

ROOT = Path(__file__).parents[1]
TESTS = ROOT / "tests/server/inference"


def run_tests(folder: Path, opserved: Path, *arguments: str) -> int:
    os.environ["OPSERVE_SERVER_PROGRAM"] = str(opserved)
    sys.path.append(str(ROOT))
    flags = ["--quiet", "-p", "no:cacheprovider", "-p", "tests.support.fixtures"]
    return int(pytest.main([str(folder), *flags, *arguments]))


if __name__ == "__main__":
    args, rest = argument_parser(__doc__).parse_known_args()
    sys.exit(run_tests(TESTS, args.opserved, f"--ignore={TESTS / 'others'}", *rest))
