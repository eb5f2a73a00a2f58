"""YAML to plain values, as kubectl reads it.

Values are built from libyaml's events. PyYAML's own composer recurses in C, so deep nesting would
crash the process, and it puts no bound on what aliases expand to.
"""

import base64
import copy
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from moorage.files.limits import MAX_ALIASED_VALUES, MAX_DEPTH, TOO_DEEP, SyntaxFault
from moorage.files.scalars import Scalar, read_plain

_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("int", "float", "bool", "null")}
_FIELD_NAME = re.compile(r"[A-Za-z][-A-Za-z0-9./]{0,39}")
_TEMPLATE_HINT = "if this is a template, render it first (helm template, kustomize build)"
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"\{\{": _TEMPLATE_HINT,
    r"^ *```": "remove the ``` lines around the document",
    r"^ *(//|/\*)": 'remove the comment, or start it with "#"',
    "\xa0": "replace the non-breaking spaces here or just above with plain ones",
}


class RepeatedKey(SyntaxFault):
    """Only strict reading minds it."""


def parse_yaml(text: str, *, strict: bool) -> list[tuple[int, Any]]:
    """Return each document with its first line, or raise `SyntaxFault`."""
    try:
        return list(_Builder(text, strict).documents())
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise SyntaxFault(line, "holds a control character; remove it") from None


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> SyntaxFault:
    # libyaml's texts are constants, so they are safe to show.
    line = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # libyaml's own limit, met while it looks ahead
        return SyntaxFault(line + 1, TOO_DEEP)
    # The parser often notices a fault a line or two after its cause.
    nearby = "\n".join(text.split("\n", line + 1)[max(line - 2, 0) : line + 1])
    fix = next(
        (hint for cause, hint in _HINTS.items() if re.search(cause, nearby, re.MULTILINE)),
        "check the indentation, quotes and brackets here and just above",
    )
    return SyntaxFault(line + 1, f"not valid YAML ({error.problem}); {fix}")


def _fault(event: Any, message: str) -> SyntaxFault:
    return SyntaxFault(event.start_mark.line + 1, message)


class _Builder:
    def __init__(self, text: str, strict: bool) -> None:
        self._next_event: Any = yaml.CSafeLoader(text).get_event
        self._strict = strict
        self._anchors: dict[str, Any] = {}
        self._aliased_values = 0
        self._key_names: dict[str, str] = {}  # a dump repeats a few keys millions of times

    def documents(self) -> Iterator[tuple[int, Any]]:
        while (event := self._next_event()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next_event()
                yield first.start_mark.line + 1, self._value(first, 1)

    def _value(self, event: Any, depth: int) -> Any:
        value: Any
        if type(event) is yaml.ScalarEvent:
            value = _scalar(event)
        elif type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        elif depth > MAX_DEPTH:
            raise _fault(event, TOO_DEEP)
        elif type(event) is yaml.MappingStartEvent:
            value = self._mapping(depth)
        else:
            value = []
            while type(item := self._next_event()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written: set[str] = set()
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next_event(), depth + 1)
            if key == "<<" and type(event) is yaml.ScalarEvent and not event.style:
                _merge(mapping, value, event)
                continue
            if depth == 1 and key in ("apiVersion", "kind") and key in written:
                # kubectl would silently drop the first object.
                raise _fault(event, f'the key "{key}" is given twice; put "---" between objects')
            if self._strict and key in written:
                name = f'the key "{key}"' if _FIELD_NAME.fullmatch(key) else "this key"
                raise RepeatedKey(event.start_mark.line + 1, f"{name} is given twice; keep one")
            written.add(key)
            mapping[key] = value
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth + 1)
        if isinstance(key, str):
            return self._key_names.setdefault(key, key)
        if isinstance(key, int | float):
            return str(key).lower()
        fix = "quote it" if key is None else _TEMPLATE_HINT
        raise _fault(event, f"a key must be text; {fix}")

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _fault(
                event,
                "this alias has no complete anchor before it; define the anchor first, "
                'or quote a value that starts with "*"',
            )
        value = self._anchors[event.anchor]
        level = [value]
        while level:
            self._aliased_values += len(level)
            if self._aliased_values > MAX_ALIASED_VALUES:
                raise _fault(
                    event,
                    f"aliases expand to more than {MAX_ALIASED_VALUES:,} values; "
                    "use fewer, or split the file",
                )
            containers = [item for item in level if isinstance(item, dict | list)]
            if containers and depth > MAX_DEPTH:
                raise _fault(event, TOO_DEEP)
            level = [
                child
                for item in containers
                for child in (item.values() if isinstance(item, dict) else item)
            ]
            depth += 1
        return copy.deepcopy(value)  # so that callers may edit one use without the others


def _merge(mapping: dict[str, Any], merged: Any, event: Any) -> None:
    # As in kubectl, a merge overrides the keys written above it.
    for source in reversed(merged) if isinstance(merged, list) else [merged]:
        if not isinstance(source, dict):
            raise _fault(event, '"<<" merges a mapping or a list of mappings; point it at one')
        mapping.update(source)


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    if (event.tag is None and not event.style) or event.tag in _RESOLVED_TAGS:
        value = read_plain(text)
        if isinstance(value, float) and not math.isfinite(value):
            raise _fault(event, "infinity and NaN are not valid values; quote it to mean text")
        return value
    if event.tag == _TAG + "binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError:
            raise _fault(event, "a !!binary value must be base64; encode it again") from None
    return text
