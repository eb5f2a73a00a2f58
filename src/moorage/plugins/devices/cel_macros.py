"""Kubernetes' functions that are written in CEL itself, and put into a selector's tree.

A function in Python cannot return an optional, a duration or a `uint`. Worse, the runtime crashes
the process if one is handed an optional inside a list or a map, or a string that is not UTF-8.
"""

from collections.abc import Callable, Collection
from functools import cache

from moorage.plugins.devices.cel_tree import (
    CALL,
    IDENTIFIER,
    LOOP,
    Message,
    encoded,
    fields_of,
    rewritten,
    text_of,
)

_INSERT = "cel.@mapInsert"
_BOTH = "cel.bind(v_a, arg0, cel.bind(v_b, arg1, {}))"
_POSITION = _BOTH.format(
    "type(v_a) == type([]) ? v_a.transformList(v_i, v_v, v_v == v_b, v_i).{}().orValue(-1)"
    " : v_a.{}(v_b)"
)

# By name and number of arguments, of which a receiver is the first.
_MACROS = {
    ("includes", 2): _BOTH.format("type(v_a) == type([]) ? v_b in v_a : v_a == v_b"),
    ("indexOf", 2): _POSITION.format("first", "indexOf"),
    ("lastIndexOf", 2): _POSITION.format("last", "lastIndexOf"),
    ("isSorted", 1): "cel.bind(v_a, arg0, v_a.all(v_i, v_v, v_i == 0 || v_a[v_i - 1] <= v_v))",
    ("min", 1): "cel.bind(v_a, arg0, fold(v_a, v_a[0], v_v < v_s ? v_v : v_s))",
    ("max", 1): "cel.bind(v_a, arg0, fold(v_a, v_a[0], v_v > v_s ? v_v : v_s))",
    ("sum", 1): "cel.bind(v_a, arg0, v_a == [] ? 0 : "
    "fold(v_a.slice(1, v_a.size()), v_a[0], v_s + v_v))",
    ("format", 2): "string(bytes(arg0.format(arg1)))",  # an error if it has put in stray bytes
    ("named", 2): "optional.ofNonZeroValue(namedFormat(arg1))",
    ("validate", 2): "optional.ofNonZeroValue(arg0.validate(arg1))",
    # The runtime has the macros `transformMap` and `transformMapEntry`, but not what they call.
    (_INSERT, 2): "mapInsert(arg0, arg1)",
    (_INSERT, 3): "mapInsert(arg0, arg1, arg2)",
}
# `format` fails on an optional at any depth, so Python is never called with one.
_WITHOUT_OPTIONALS = "cel.bind(v_a, arg0, '%s'.format([v_a]).size() >= 0 ? v_a : null)"
_MAKING_OPTIONALS = {"_?._", "_[?_]", "of", "ofNonZeroValue", "none", "first", "last"}
_MAKING_OPTIONALS |= {"named", "validate"}


class Macros:
    """`parse` gives a text's tree. `taking_maps` names the functions in Python that take one."""

    def __init__(self, parse: Callable[[str], bytes], taking_maps: Collection[str]) -> None:
        self._parse = parse
        self._taking_maps = {*taking_maps, _INSERT}
        self._template = cache(self._parsed)

    def expanded(self, root: bytes) -> bytes:
        called: set[str] = set()
        rewritten(root, lambda node: called.add(text_of(_call(node), 2)))
        guarded = self._taking_maps if called & _MAKING_OPTIONALS else ()

        def expand(node: Message) -> bytes | None:
            call = _call(node)
            name = text_of(call, 2)
            if name in guarded:
                for part in call.keys() & {1, 3}:
                    call[part] = [self._filled(_WITHOUT_OPTIONALS, [each]) for each in call[part]]
            arguments = [*call.get(1, []), *call.get(3, [])]
            if text := _MACROS.get((name, len(arguments))):
                return self._filled(text, arguments)
            return encoded(node | {CALL: [encoded(call)]}) if name in guarded else None

        return rewritten(root, expand)

    def _parsed(self, text: str) -> bytes:
        # No selector can name a variable so, and so none of its own is hidden.
        return rewritten(self._parse(text).replace(b"v_", b"@_"), self._fold)

    def _fold(self, node: Message) -> bytes | None:
        """`fold(items, start, step)` is a loop that CEL has no syntax for."""
        if text_of(call := _call(node), 2) != "fold":
            return None
        items, start, step = call[3]
        loop: Message = {1: [b"@_v"], 2: [items], 3: [b"@_s"], 4: [start], 6: [step]}
        return encoded(
            {LOOP: [encoded(loop | {5: [self._parse("true")], 7: [self._parsed("v_s")]})]}
        )

    def _filled(self, text: str, arguments: list[bytes]) -> bytes:
        by_name = {f"arg{number}": each for number, each in enumerate(arguments)}

        def fill(node: Message) -> bytes | None:
            return by_name.get(text_of(fields_of(node.get(IDENTIFIER, [b""])[0]), 1))

        return rewritten(self._template(text), fill)


def _call(node: Message) -> Message:
    return fields_of(node[CALL][0]) if CALL in node else {}
