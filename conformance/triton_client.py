"""Drives a real opserved with stock tritonclient. Other arguments go to pytest."""

import sys
from pathlib import Path

import pytest
from harness import argument_parser

TESTS = Path(__file__).parents[1] / "tests" / "triton"


def run_tests(folder: Path, opserved: Path, *arguments: str) -> int:
    quiet = ["--quiet", "-p", "no:cacheprovider"]
    return int(pytest.main([str(folder), f"--opserved={opserved}", *quiet, *arguments]))


if __name__ == "__main__":
    args, rest = argument_parser(__doc__).parse_known_args()
    sys.exit(run_tests(TESTS, args.opserved, f"--ignore={TESTS / 'others'}", *rest))
