"""The README and the manual, as GitHub reads them."""

import functools
import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("deploy/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@functools.cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def blocks(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


def anchors(page):
    headings = (text for opening, text in pairwise(tokens(page)) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


def table_rows(page, heading):
    """For each row of the first table under a heading, the pieces of code in each cell."""
    rest = iter(tokens(page))
    next(text for opening, text in pairwise(rest) if opening.type == "heading_open" and text.content == heading)
    next(token for token in rest if token.type == "tbody_open")
    rows = []
    while (token := next(rest)).type != "tbody_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append([child.content for child in token.children if child.type == "code_inline"])
    return rows
