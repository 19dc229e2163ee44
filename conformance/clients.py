"""Drives a real opserved with KServe's client, perf_analyzer and grpcurl.

Other arguments go to pytest.
"""

import subprocess
import sys
from pathlib import Path

from common import argument_parser
from triton_client import TESTS, run_tests

PERF_ANALYZER = "2.60.0"


def fetch_perf_analyzer(cache: Path) -> Path:
    """Its wheel asks for glibc 2.38, which comes from clients.yml if the machine's is older."""
    folder = cache / f"perf-analyzer-{PERF_ANALYZER}"
    program = folder / "perf_analyzer" / "bin" / "perf_analyzer"
    if not program.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}"]
        wheel = ["--platform=manylinux_2_38_x86_64", f"perf-analyzer=={PERF_ANALYZER}"]
        subprocess.run([*pip, *wheel], check=True)
    return program


if __name__ == "__main__":
    args, rest = argument_parser(__doc__).parse_known_args()
    perf_analyzer = f"--perf-analyzer={fetch_perf_analyzer(args.cache)}"
    sys.exit(run_tests(TESTS / "others", args.opserved, perf_analyzer, *rest))
