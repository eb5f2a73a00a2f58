"""The pages of the manual, with their links, anchors and commands."""

import re
import shlex
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]

GUIDE = ROOT / "docs" / "share-a-gpu-cluster.md"  # it needs processes that run beside its examples

_MARKDOWN = MarkdownIt("commonmark").enable("table")


def name_of(page):
    return str(page.relative_to(ROOT))


def links(text):
    inline = (child for token in _MARKDOWN.parse(text) for child in token.children or ())
    return [target for each in inline if (target := each.attrGet("href") or each.attrGet("src"))]


def anchors(text):
    """As GitHub makes them from the headings."""
    tokens, seen = _MARKDOWN.parse(text), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def broken_links(page):
    """Links to other sites are not followed."""
    broken = []
    for link in links(page.read_text()):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (
            url.fragment and unquote(url.fragment) not in anchors(target.read_text())
        ):
            broken.append(link)
    return broken


def moorage_commands(text):
    """The arguments of each line of an `sh` block that starts with `moorage`."""
    for token in _MARKDOWN.parse(text):
        if token.type == "fence" and token.info == "sh":
            for line in token.content.replace("\\\n", "").splitlines():
                if found := re.match(r"\s*moorage ([^|&>]*)", line):
                    yield shlex.split(found[1], comments=True)
