"""What the manual points to exists."""

import pkgutil
import re

import pytest

from tests.docs.manual import PAGES, README, ROOT, anchors, inline, name_of

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links(page):
    """Each link within the project, as a file and an anchor."""
    for token in inline(page, "link_open", "image"):
        path, _, anchor = (token.attrGet("href") or token.attrGet("src")).partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    broken = [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {*ROOT.glob("docs/*.md")} - {file for file, _ in links(README)} == set()


@each_page
def test_named_modules_and_source_files_exist(page):
    for code in (token.content for token in inline(page, "code_inline")):
        if (name := re.match(r"tbdask(\.\w+)+", code)) and name[0] != "tbdask.source_grid":  # an attribute in Zarr
            pkgutil.resolve_name(name[0])
        elif re.fullmatch(r"\w+(/\w+)+\.py", code):
            assert (ROOT / code).exists() or (ROOT / "tbdask" / code).exists(), code
