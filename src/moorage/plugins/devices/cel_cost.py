"""The most steps that one evaluation of a selector can take, judged from its syntax tree.

The runtime cannot be interrupted, and gives its tree only as a `cel.expr.ParsedExpr` in protobuf's
wire form. A step is one operation on small values; other work is weighed against that.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, zip_longest
from operator import mul
from typing import Any, NamedTuple

_EVALUATION = 500  # to hand a device over
_CALLBACK = 100  # a function that is written in Python
_BULK = 8  # items or characters that a step can copy or compare
_MOST_REPEATS = 1000  # RE2 refuses more

_PLAIN = {
    "_&&_",
    "_||_",
    "!_",
    "-_",
    "_*_",
    "_/_",
    "_%_",
    "@not_strictly_false",
    "hasValue",
    "type",
}
_COMPARING = {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_"}
_SCANNING = {"startsWith", "endsWith", "int", "uint", "double", "bool"}
_PAIRING = {"contains", "intersects", "equivalent", "indexOf", "lastIndexOf"}
_PICKING = {"_[_]", "_[?_]", "_?._", "first", "last"}
_PASSING = {"_?_:_", "dyn", "of", "ofNonZeroValue", "none", "value", "or", "orValue"}
_NO_LONGER = {"lowerAscii", "upperAscii", "trim", "substring", "charAt", "slice", "reverse"}
_SORTING = {"sort", "distinct", "@sortByAssociatedKeys"}
_BOXING = {"quantity", "semver", "add", "sub"}
_JUDGING = {
    *("isQuantity", "isSemver", "sign", "isInteger", "asInteger", "asApproximateFloat", "major"),
    *("minor", "patch", "compareTo", "isLessThan", "isGreaterThan", "isSorted"),
}
_NAMESPACES = ("lists", "optional", "sets", "strings")


class _Size(NamedTuple):
    """Upper bounds on a value."""

    lengths: tuple[float, ...] = ()  # its own, its items', their items' and so on
    number: float = math.inf  # of any integer in it
    pattern: float = math.inf  # the steps to compile any string in it as a regular expression

    @property
    def length(self) -> float:
        return self.lengths[0] if self.lengths else 0

    @property
    def total(self) -> float:
        return float(sum(accumulate((max(n, 1) for n in self.lengths), mul)))

    @property
    def item(self) -> "_Size":
        return self._replace(lengths=self.lengths[1:])


_NOTHING = _Size((), 0, 0)
_SCALAR = _Size((), math.inf, 0)
# The API server allows a device 32 attributes and capacities, and each of them 64 characters.
_DEVICE = _Size((4, 32, 32, 64), math.inf, 1000)

_Message = dict[int, list[Any]]  # by field number
_Scope = Mapping[str, _Size]
_GLOBALS = {"device": _DEVICE, ".device": _DEVICE}


def steps_of(serialized: bytes) -> float:
    """Infinite if there is no bound, as for a pattern that is put together as it runs."""
    parsed = _fields(_fields(serialized)[2][0])
    steps = _EVALUATION + _walk(parsed[2][0], _GLOBALS)[0]
    return math.inf if math.isnan(steps) else steps


def _walk(expression: bytes, scope: _Scope) -> tuple[float, _Size]:
    match _fields(expression):
        case {3: [constant]}:
            return 1, _constant(_fields(constant))
        case {4: [identifier]}:
            return 1, scope.get(_text(_fields(identifier), 1), _NOTHING)
        case {5: [selection]}:
            fields = _fields(selection)
            steps, size = _walk(fields[1][0], scope)
            is_driver = size is _DEVICE and _text(fields, 2) == "driver"
            return steps + 1, size.item.item.item if is_driver else size.item
        case {6: [call]}:
            return _walk_call(_fields(call), scope)
        case {7: [items]}:
            return _collection(_fields(items).get(1, []), 1, scope)
        case {8: [mapping]}:
            entries = map(_fields, _fields(mapping).get(2, []))
            return _collection([e[n][0] for e in entries for n in (3, 4) if n in e], 2, scope)
        case {9: [loop]}:
            return _walk_loop(_fields(loop), scope)
    return 1, _NOTHING


def _constant(fields: _Message) -> _Size:
    match fields:
        case {6: [text]} | {7: [text]}:
            return _Size((len(text),), 0, _pattern_steps(text))
        case {3: [number]} | {4: [number]}:
            return _Size((), min(number, 2**64 - number), 0)
    return _NOTHING


def _collection(parts: Sequence[bytes], per_item: int, scope: _Scope) -> tuple[float, _Size]:
    walked = [_walk(part, scope) for part in parts]
    item = _either(*(size for _, size in walked))
    lengths = (len(parts) / per_item, *item.lengths)
    return 1 + sum(steps for steps, _ in walked), item._replace(lengths=lengths)


def _walk_loop(fields: _Message, scope: _Scope) -> tuple[float, _Size]:
    """Every macro is one, even `cel.bind`, which loops over nothing."""
    (before, over), (start, first) = _walk(fields[2][0], scope), _walk(fields[4][0], scope)
    result, steps, last = _text(fields, 3), before + start, first
    if over.length:
        item = over.item._replace(number=max(over.number, over.length))  # or else its index
        inner = {**scope, _text(fields, 1): item, _text(fields, 8): item, result: first}
        (test, _), (body, grown) = _walk(fields[5][0], inner), _walk(fields[6][0], inner)
        steps += over.length * (test + body)
        if grown.length:
            last = grown._replace(lengths=(over.length * grown.length, *grown.lengths[1:]))
    finish, size = _walk(fields[7][0], {**scope, result: last})
    return steps + finish, size


def _walk_call(fields: _Message, scope: _Scope) -> tuple[float, _Size]:
    target = fields.get(1, [])
    if target and 4 in (parts := _fields(target[0])):
        name = _text(_fields(parts[4][0]), 1)
        if name in _NAMESPACES and name not in scope:
            target = []
    walked = [_walk(each, scope) for each in (*target, *fields.get(3, []))]
    own, size = _call(_text(fields, 2), [size for _, size in walked] or [_NOTHING])
    return 1 + own + sum(steps for steps, _ in walked), size


def _call(name: str, sizes: Sequence[_Size]) -> tuple[float, _Size]:
    first, last = sizes[0], sizes[-1]
    second, total = sizes[min(1, len(sizes) - 1)], sum(size.total for size in sizes)
    if name in _PLAIN:
        return 0, _SCALAR
    if name in _COMPARING:
        return min(first.total, last.total) / _BULK, _SCALAR
    if name == "@in":
        return last.length * (1 + min(first.total, last.item.total)) / _BULK, _SCALAR
    if name in _SCANNING:
        return total / _BULK, _SCALAR
    if name == "size":
        return first.length / _BULK, _SCALAR._replace(number=first.length)
    if name in _PICKING:
        return last.total / _BULK if len(sizes) > 1 else 0, first.item
    if name in _PASSING:
        return 0, _either(*sizes[-2:])
    if name in ("_+_", "_-_"):
        lengths = _either(first, last).lengths
        joined = (first.length + last.length, *lengths[1:]) if lengths else ()
        pattern = math.inf if len(lengths) == 1 else max(first.pattern, last.pattern)
        return total / _BULK, _Size(joined, first.number + last.number, pattern)
    if name == "range":
        return last.number, _Size((last.number,), last.number, 0)
    if name in _NO_LONGER:
        return total / _BULK, first._replace(pattern=math.inf)
    if name in _SORTING:
        return total * first.length / _BULK, first
    if name in _PAIRING:
        pairs = sum(a.total * b.total for n, a in enumerate(sizes) for b in sizes[:n])
        return pairs / _BULK + (_CALLBACK + total) * name.endswith("Of"), _SCALAR
    if name in _JUDGING:
        return _CALLBACK + total, _SCALAR
    if name in _BOXING:
        return _CALLBACK + total, _Size((1, max(total, 64)))
    if name in ("min", "max", "sum"):
        return _CALLBACK + total * (first.length if name == "sum" else 1), _any_of(total, sizes)
    if name == "matches":
        return _CALLBACK + last.pattern * (1 + first.total / 256), _SCALAR
    if name in ("find", "findAll"):  # each match may read on to the end
        steps = 4 * _CALLBACK + second.pattern * (1 + first.total**2 / 4096) + first.total
        return steps, _Size((first.total + 1,) * (1 if name == "find" else 2))
    if name == "split":
        return first.total * (1 + second.total / _BULK), _Size((first.total + 1,) * 2)
    if name in ("replace", "join"):
        length = (first.total + 1) * (total - first.total + 1)
        return length / _BULK, _Size((length,))
    if name == "format":  # a clause of a few characters can print a thousand digits
        length = 200 * first.total + 32 * total
        return length / _BULK, _Size((length,))
    if name == "cel.@mapInsert":
        added = last if len(sizes) < 3 else _Size((1, *_either(*sizes[1:]).lengths))
        return total / _BULK, added
    return _CALLBACK + total, _any_of(2 * total + 32, sizes)


def _either(*sizes: _Size) -> _Size:
    lengths = zip_longest(*(size.lengths for size in sizes), fillvalue=0)
    return _Size(
        tuple(map(max, lengths)),
        max((size.number for size in sizes), default=0),
        max((size.pattern for size in sizes), default=0),
    )


def _any_of(total: float, sizes: Sequence[_Size]) -> _Size:
    """A result of unknown form, which is no deeper than what it was made from."""
    inner = _either(*sizes).lengths[1:]
    return _Size((total, *(max(inner[depth:]) for depth in range(len(inner)))))


def _pattern_steps(pattern: bytes) -> float:
    """RE2 writes out each repeat, and needs hundreds of states for a class of Unicode letters."""
    classes = pattern.lower().count(b"\\p")
    is_wide = classes or not pattern.isascii() or b"\\x{" in pattern
    size = len(pattern) + 1000 * classes
    factor = 1
    for group, least, most in re.findall(rb"(\)?)\{([0-9]{1,4}),?([0-9]{0,4})\}", pattern):
        count = max(int(least), int(most or 0), 1)
        if group or is_wide:
            factor = min(factor * count, _MOST_REPEATS)
        else:
            size += 8 * count
    return 10 * size * factor


def _text(fields: _Message, number: int) -> str:
    return bytes(fields[number][0]).decode() if number in fields else ""


def _fields(data: bytes) -> _Message:
    found: _Message = {}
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


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1
