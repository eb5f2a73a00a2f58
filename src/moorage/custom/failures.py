"""What to say when a user's code fails."""

import re
import traceback

from moorage.runtime.urls import redact_address

_LONGEST = 500
_START_OF_A_URL = re.compile(r"://|url: (?=/)")  # urllib3 names the host and the path apart


class WrongAnswer(Exception):
    """A hook returned something that its stage does not take."""


def explain(file: str, stage: str, error: BaseException) -> str:
    about = getattr(error, "moorage_node", "")
    place = f" on the node {about}" if about else ""
    if isinstance(error, WrongAnswer):
        return f"its {stage} hook{place} {_fit_to_show(str(error))}"
    return f"its {stage} hook failed{place}: {failure_in(file, error)}"


def blame_node(error: BaseException, name: str) -> None:
    vars(error)["moorage_node"] = name


def failure_in(file: str, error: BaseException) -> str:
    """One line, with the place in the user's file where it went wrong."""
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == file
    ]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, text = [error.lineno], error.msg
    place = f"line {lines[-1]}: " if lines else ""
    return f"{place}{type(error).__name__}: {_fit_to_show(text)}".removesuffix(": ")


def _fit_to_show(text: str) -> str:
    """It goes to logs and events, and HTTP clients put whole URLs in their errors."""
    line = " ".join(text.split())
    if start := _START_OF_A_URL.search(line):
        line = line[: start.end()] + redact_address(line[start.end() :])
    return line[:_LONGEST]
