"""JSON to plain values: one document, or several in a row as `jq` prints them."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from moorage.files.limits import MAX_DEPTH, TOO_DEEP, SyntaxFault
from moorage.files.scalars import read_plain

_NEXT_VALUE = re.compile(r"[^ \t\r\n]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class NotJson(SyntaxFault):
    """`rest` is the text from the faulty document on, with its lines where they were."""

    def __init__(self, line: int, message: str, rest: str) -> None:
        super().__init__(line, message)
        self.rest = rest


def parse_json(text: str, *, strict: bool) -> Iterator[tuple[int, Any]]:
    """Yield each document with its first line, or raise `NotJson`."""
    decoder = json.JSONDecoder(
        parse_float=_number, parse_constant=_number, object_pairs_hook=_unique if strict else None
    )
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _document(decoder, text, start, line)
        except SyntaxFault as fault:
            raise NotJson(fault.line, str(fault), "\n" * (line - 1) + text[start:]) from None
        yield line, value


def _document(decoder: json.JSONDecoder, text: str, start: int, line: int) -> tuple[Any, int]:
    """The value at `start`, and where it ends."""
    try:
        value, end = decoder.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            msgspec.json.encode(value)  # refuses half of a pair, which could never be printed
    except json.JSONDecodeError as error:
        if start and text.find("\n", start) < 0:  # the last of several, one to a line
            fix = "copy the file again, or delete this line"
            raise SyntaxFault(line, f"not valid JSON, and perhaps cut short; {fix}") from None
        raise SyntaxFault(
            error.lineno,
            f"not valid JSON ({error.msg.removesuffix(' at').lower()}); "
            f"check the commas, quotes and brackets near column {error.colno}",
        ) from None
    except ValueError:
        raise SyntaxFault(
            line,
            "not valid JSON; look for a number out of range, a broken \\u escape "
            "or a key that is given twice",
        ) from None
    except RecursionError:
        raise SyntaxFault(line, TOO_DEEP) from None
    if _is_too_deep(value):
        raise SyntaxFault(line, TOO_DEEP)
    return value, end


def _number(text: str) -> float:
    """As in YAML, so 3.0 is the whole number 3."""
    if not isinstance(number := read_plain(text), int | float):
        raise ValueError
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for item in level
            for child in (item.values() if type(item) is dict else item)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
