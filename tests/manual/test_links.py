import re

import pytest

from tests.deploy.tree import ROOT
from tests.manual.pages import PAGES, prose


def links(page):
    """Each as a file and an anchor."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    targets = (target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)]+)\)", text))
    return [((page.parent / path).resolve() if path else page, name) for path, _, name in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links(ROOT / "README.md")}
    assert not [page.name for page in PAGES[1:] if page not in linked]
