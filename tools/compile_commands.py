"""Turns Bazel's compile actions, as JSON on standard input, into compile_commands.json."""

import json
import sys
from pathlib import Path

# GCC's flags that clangd does not know.
GCC_ONLY = {"-fno-canonical-system-headers"}


def entry(arguments: list[str], root: Path, output_base: Path) -> dict[str, object]:
    # Bazel compiles in a folder of its own, where other repositories appear under external/.
    rooted = [str(output_base / a) if a.startswith("external/") else a for a in arguments]
    return {
        "directory": str(root),
        "file": arguments[arguments.index("-c") + 1],
        "arguments": [a for a in rooted if a not in GCC_ONLY],
    }


def main() -> None:
    root, output_base = Path.cwd(), Path(sys.argv[1])
    actions = json.load(sys.stdin)["actions"]
    json.dump([entry(a["arguments"], root, output_base) for a in actions], sys.stdout, indent=1)


if __name__ == "__main__":
    main()
