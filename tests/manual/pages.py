"""The manual's pages, and the code in them."""

import re
from pathlib import Path

from tests.deploy.tree import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page: Path, language: str) -> list[str]:
    return [code for name, code in _FENCED.findall(page.read_text()) if name == language]


def prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text())


def commands(page: Path) -> list[str]:
    """Those of its `sh` blocks, and indented ones, each on one line and without its comment."""
    indented = re.findall(r"^    (\./dev .*?)(?:  .*)?$", prose(page), re.M)
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines() + indented
    return [command for line in lines if (command := re.sub(r"(^|\s+)# .*", "", line))]
