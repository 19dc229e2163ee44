"""`python -m opserve.mindspore SCRIPT.py` runs a script that was written for MindSpore."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from opserve.mindspore import _alias
from opserve.mindspore._runtime import runtime


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m opserve.mindspore",
        description="Runs a MindSpore script on $OPSERVE_SERVER, or else on a private server.",
    )
    parser.add_argument(
        "--backend", default="auto", help="of the targets GPU and Ascend (default: the server's)"
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not os.path.exists(given.script):
        parser.error(f"there is no file {given.script}")
    runtime.accelerator = given.backend
    _alias.install()
    sys.argv = [given.script, *given.arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(given.script))
    runpy.run_path(given.script, run_name="__main__")


main()
