"""Turns Bazel's compile actions, as JSON on standard input, into compile_commands.json."""

import json
import os
import sys
from pathlib import Path

# Editors cannot see through tools/compile.sh, and find the standard library from this path.
COMPILER = os.environ["OPSERVE_PREFIX"] + "/bin/x86_64-conda-linux-gnu-gcc"


def entry(arguments: list[str], root: Path, output_base: Path) -> dict[str, object]:
    # Bazel compiles in a folder of its own, where other repositories appear under external/.
    rooted = [str(output_base / a) if a.startswith("external/") else a for a in arguments]
    return {
        "directory": str(root),
        "file": arguments[arguments.index("-c") + 1],
        "arguments": [COMPILER, *rooted[1:]],
    }


def main() -> None:
    root, output_base = Path.cwd(), Path(sys.argv[1])
    actions = json.load(sys.stdin)["actions"]
    json.dump([entry(a["arguments"], root, output_base) for a in actions], sys.stdout, indent=1)


if __name__ == "__main__":
    main()
