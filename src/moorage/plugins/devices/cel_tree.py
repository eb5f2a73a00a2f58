"""A selector's syntax tree, which the runtime gives only as `cel.expr.ParsedExpr` on the wire."""

from collections.abc import Callable
from typing import Any

Message = dict[int, list[Any]]  # by field number

# The kinds of an expression, by field number.
CONSTANT, IDENTIFIER, SELECTION, CALL, LIST, MAP, LOOP = range(3, 10)

# For each kind, the fields that hold expressions. A map holds entries, which hold them.
_PARTS = {SELECTION: (1,), CALL: (1, 3), LIST: (1,), MAP: (2,), LOOP: (2, 4, 5, 6, 7)}
_ENTRY_PARTS = (3, 4)


def root_of(serialized: bytes) -> bytes:
    return bytes(fields_of(fields_of(serialized)[2][0])[2][0])


def with_root(serialized: bytes, root: bytes) -> bytes:
    return encoded(fields_of(serialized) | {2: [encoded({2: [root]})]})


def rewritten(expression: bytes, change: Callable[[Message], bytes | None]) -> bytes:
    """Offer each node to `change`, the innermost first. None keeps it."""

    def visit(part: bytes) -> bytes:
        return rewritten(part, change)

    def visit_entry(entry: bytes) -> bytes:
        return _mapped(entry, _ENTRY_PARTS, visit)

    node = fields_of(expression)
    for kind in node.keys() & _PARTS.keys():
        node[kind] = [_mapped(node[kind][0], _PARTS[kind], visit_entry if kind == MAP else visit)]
    return change(node) or encoded(node)


def text_of(fields: Message, number: int) -> str:
    return bytes(fields[number][0]).decode() if number in fields else ""


def fields_of(data: bytes) -> Message:
    found: Message = {}
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value: Any
        # Of fixed-width fields, the tree has only doubles.
        value, at = (8, at) if tag & 7 == 1 else _varint(data, at)
        if tag & 7:
            value, at = data[at : at + value], at + value
        found.setdefault(tag >> 3, []).append(value)
    return found


def encoded(fields: Message) -> bytes:
    """Not for a constant, which may hold a double."""
    return b"".join(
        _as_varint(number << 3) + _as_varint(value)
        if isinstance(value, int)
        else _as_varint(number << 3 | 2) + _as_varint(len(value)) + value
        for number, values in fields.items()
        for value in values
    )


def _mapped(data: bytes, numbers: tuple[int, ...], visit: Callable[[bytes], bytes]) -> bytes:
    fields = fields_of(data)
    return encoded(fields | {n: list(map(visit, fields[n])) for n in numbers if n in fields})


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _as_varint(value >> 7)
