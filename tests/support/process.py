"""A process as the kernel sees it."""

import re
from pathlib import Path


def proc_figure(pid: int, name: str, file: str = "status") -> int:
    """The number after `name` in one of the process's files under /proc. Sizes are bytes."""
    found = re.search(rf"^{name}:\s*(\d+)( kB)?", Path(f"/proc/{pid}/{file}").read_text(), re.M)
    assert found, f"/proc/{pid}/{file} has no {name}"
    return int(found[1]) * (1024 if found[2] else 1)


def peak_bytes(pid: int) -> int:
    """The most memory that the process has had resident."""
    return proc_figure(pid, "VmHWM")
