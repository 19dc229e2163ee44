import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
LINKS = re.findall(r"\[`?([^]`]+)`?\]\(([^)]+)\)", (FOLDER / "README.md").read_text())


def is_there(name, path):
    file = FOLDER / path
    if not file.is_file() or name == file.name:
        return file.is_file()
    return bool(re.search(rf"^(def {name}\(|TEST\w*\(\w+,\s+{name}\))", file.read_text(), re.M))


def test_every_fault_names_a_test():
    rows = [line for line in (FOLDER / "README.md").read_text().splitlines() if line[:1] == "|"]
    assert len(rows[2:]) >= 26 and all("](" in row for row in rows[2:])


def test_every_named_test_exists():
    assert [link for link in LINKS if not is_there(*link)] == []


@pytest.mark.parametrize("link", [("test_nothing", "test_index.py"), ("gone.json", "gone.json")])
def test_a_missing_test_is_noticed(link):
    assert not is_there(*link)
