"""Puts the page together, and writes it."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from moorage.errors import UserError
from moorage.simulate.page.data import page_data
from moorage.simulate.whatif.comparison import Run

_SCRIPTS = ("elements.js", "heat_map.js", "chart.js", "shares.js", "timeline.js", "page.js")


def check_destination(path: Path) -> None:
    """Call before a long run. The suffix also keeps a typo from overwriting an input."""
    if path.suffix.lower() not in (".html", ".htm") or os.path.isdir(path):
        raise UserError(f"--report: {path}: is not the name of a page; end it in .html")
    if not os.access(path.parent, os.W_OK) or not os.path.isdir(path.parent):
        raise UserError(f"--report: {path}: cannot write in {path.parent}; check the path")


def write_page(path: Path, runs: Sequence[Run], seed: int | None) -> None:
    try:
        path.write_text(render(runs, seed), encoding="utf-8")
    except OSError as error:
        problem = (error.strerror or "cannot be written").lower()
        raise UserError(f"--report: {path}: {problem}; choose another place") from None


def render(runs: Sequence[Run], seed: int | None) -> str:
    style, script = _asset("page.css"), "".join(map(_asset, _SCRIPTS))
    # Without "<", no name can close the element that holds the data, or open a comment in it.
    data = msgspec.json.encode(page_data(runs, seed)).decode().replace("<", "\\u003c")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    page = Template(_asset("page.html"))
    return page.substitute(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return files("moorage.simulate.page").joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
