"""The most steps that one evaluation of a selector can take, judged from its syntax tree.

The runtime cannot be interrupted. A step is one operation on small values; other work is weighed
against that.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, zip_longest
from operator import mul
from typing import NamedTuple

from moorage.plugins.devices import cel_tree as tree
from moorage.plugins.devices.cel_tree import Message, fields_of, text_of

_EVALUATION = 500  # to hand a device over
_CALLBACK = 100  # a function that is written in Python
_PARSE = 400  # one that also parses a URL or a format
_ADDRESS = 1200  # or an IP address
_ROUND = 10  # of a loop that stands for a function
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
_PAIRING = {"contains", "intersects", "equivalent"}
_PICKING = {"_[_]", "_[?_]", "_?._", "first", "last"}
_PASSING = {"_?_:_", "dyn", "of", "ofNonZeroValue", "none", "value", "or", "orValue"}
_NO_LONGER = {"lowerAscii", "upperAscii", "trim", "substring", "charAt", "slice", "reverse"}
_SORTING = {"sort", "distinct", "@sortByAssociatedKeys"}
_BOXING = {"quantity", "semver", "add", "sub"}
_JUDGING = {
    *("isQuantity", "isSemver", "sign", "isInteger", "asInteger", "asApproximateFloat", "major"),
    *("minor", "patch", "compareTo", "isLessThan", "isGreaterThan"),
}
_LOOPING = {"isSorted", "min", "max", "sum", "indexOf", "lastIndexOf"}  # as `cel_macros` has them
_OF_ADDRESSES = {
    *("isIP", "isCIDR", "isCanonical", "family", "isUnspecified", "isLoopback"),
    *("isLinkLocalUnicast", "isLinkLocalMulticast", "isGlobalUnicast", "containsIP"),
    *("containsCIDR", "prefixLength"),
}
_URL_PARTS = {"getScheme", "getHost", "getHostname", "getPort", "getEscapedPath"}
_NAMESPACES = ("format", "ip", "lists", "optional", "sets", "strings")


class _Size(NamedTuple):
    """Upper bounds on a value."""

    lengths: tuple[float, ...] = ()  # its own, its items', their items' and so on
    number: float = math.inf  # of any integer in it
    pattern: float = math.inf  # the steps to compile any string in it as a regular expression
    # The length of the deepest items' own items, if they have any. `total` leaves these out, or
    # every attribute would cost as much as a list of strings.
    beneath: float = 0

    @property
    def length(self) -> float:
        return self.lengths[0] if self.lengths else 0

    @property
    def total(self) -> float:
        return float(sum(accumulate((max(n, 1) for n in self.lengths), mul)))

    @property
    def item(self) -> "_Size":
        source = self.whole if len(self.lengths) == 1 else self
        return source._replace(lengths=source.lengths[1:])

    @property
    def whole(self) -> "_Size":
        if not self.beneath:
            return self
        return self._replace(lengths=(*self.lengths, self.beneath), beneath=0)


_NOTHING = _Size((), 0, 0)
_SCALAR = _Size((), math.inf, 0)
# The API server allows a device 32 attributes and capacities, and 64 characters in each, or
# fewer values than that of 64 characters each.
_DEVICE = _Size((4, 32, 32, 64), math.inf, 1000, 64)

_Scope = Mapping[str, _Size]
_GLOBALS = {"device": _DEVICE, ".device": _DEVICE}


def steps_of(root: bytes) -> float:
    """Infinite if there is no bound, as for a pattern that is put together as it runs."""
    steps = _EVALUATION + _walk(root, _GLOBALS)[0]
    return math.inf if math.isnan(steps) else steps


def _walk(expression: bytes, scope: _Scope) -> tuple[float, _Size]:
    match fields_of(expression):
        case {tree.CONSTANT: [constant]}:
            return 1, _constant(fields_of(constant))
        case {tree.IDENTIFIER: [identifier]}:
            return 1, scope.get(text_of(fields_of(identifier), 1), _NOTHING)
        case {tree.SELECTION: [selection]}:
            fields = fields_of(selection)
            steps, size = _walk(fields[1][0], scope)
            is_driver = size is _DEVICE and text_of(fields, 2) == "driver"
            return steps + 1, size.item.item.item if is_driver else size.item
        case {tree.CALL: [call]}:
            return _walk_call(fields_of(call), scope)
        case {tree.LIST: [items]}:
            return _collection(fields_of(items).get(1, []), 1, scope)
        case {tree.MAP: [mapping]}:
            entries = map(fields_of, fields_of(mapping).get(2, []))
            return _collection([e[n][0] for e in entries for n in (3, 4) if n in e], 2, scope)
        case {tree.LOOP: [loop]}:
            return _walk_loop(fields_of(loop), scope)
    return 1, _NOTHING


def _constant(fields: Message) -> _Size:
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


def _walk_loop(fields: Message, scope: _Scope) -> tuple[float, _Size]:
    """Every macro is one, even `cel.bind`, which loops over nothing."""
    (before, over), (start, first) = _walk(fields[2][0], scope), _walk(fields[4][0], scope)
    result, steps, last = text_of(fields, 3), before + start, first
    if over.length:
        item = over.item._replace(number=max(over.number, over.length))  # or else its index
        inner = {**scope, text_of(fields, 1): item, text_of(fields, 8): item, result: first}
        (test, _), (body, grown) = _walk(fields[5][0], inner), _walk(fields[6][0], inner)
        steps += over.length * (test + body)
        if grown.length:
            last = grown._replace(lengths=(over.length * grown.length, *grown.lengths[1:]))
        if tree.MAP in fields_of(fields[4][0]):  # it goes to Python and back in each round
            steps += over.length * (3 * _ROUND * last.length + last.total)
    finish, size = _walk(fields[7][0], {**scope, result: last})
    return steps + finish, size


def _walk_call(fields: Message, scope: _Scope) -> tuple[float, _Size]:
    target = fields.get(1, [])
    if target and 4 in (parts := fields_of(target[0])):
        name = text_of(fields_of(parts[4][0]), 1)
        if name in _NAMESPACES and name not in scope:
            target = []
    walked = [_walk(each, scope) for each in (*target, *fields.get(3, []))]
    own, size = _call(text_of(fields, 2), [size for _, size in walked] or [_NOTHING])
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
        lengths, _, _, beneath = _either(first, last)
        joined = (first.length + last.length, *lengths[1:]) if lengths else ()
        pattern = math.inf if len(lengths) == 1 else max(first.pattern, last.pattern)
        return total / _BULK, _Size(joined, first.number + last.number, pattern, beneath)
    if name == "range":
        return last.number, _Size((last.number,), last.number, 0)
    if name in _NO_LONGER:
        return total / _BULK, first._replace(pattern=math.inf)
    if name in _SORTING:
        return total * first.length / _BULK, first
    if name in _PAIRING:
        return _pairs(sizes) / _BULK, _SCALAR
    if name == "includes":
        return _ROUND + _pairs(sizes) / _BULK, _SCALAR
    if name in _LOOPING:
        steps = _ROUND * (2 + first.length) + (total + _pairs(sizes)) / _BULK
        if name == "sum":  # of lists or strings too, since types are not checked here
            whole = first.whole
            return steps + whole.total * first.length / _BULK, _any_of(whole.total, [whole.item])
        return steps, first.item if name in ("min", "max") else _SCALAR
    if name in _OF_ADDRESSES:
        return _ADDRESS + total, _SCALAR
    if name in ("ip", "cidr", "masked"):
        return _ADDRESS * (3 if name == "masked" else 1) + total, _Size((1, 64))
    if name == "url":  # an escape has three characters for a byte
        return _PARSE + 8 * total, _Size((6, 3 * total))
    if name in _URL_PARTS:
        return _CALLBACK + total / _BULK, _Size((first.item.length,))
    if name == "getQuery":
        return _CALLBACK + 4 * total, _Size((first.item.length,) * 3)
    if name in ("isURL", "validate"):
        return _PARSE + 4 * total, _Size((1, 64))
    if name in _JUDGING:
        return _CALLBACK + total, _SCALAR
    if name in _BOXING:
        return _CALLBACK + total, _Size((1, max(total, 64)))
    if name == "matches":
        return _CALLBACK + last.pattern * (1 + first.total / 256), _SCALAR
    if name in ("find", "findAll"):  # each match may read on to the end
        steps = 4 * _CALLBACK + second.pattern * (1 + first.total**2 / 4096) + first.total
        return steps, _Size((first.total + 1,) * (1 if name == "find" else 2))
    if name == "split":
        return first.total * (1 + second.total / _BULK), _Size((first.total + 1,) * 2)
    if name in ("replace", "join"):
        joined_total = first.whole.total if name == "join" else first.total
        length = (joined_total + 1) * (total - first.total + 1)
        return length / _BULK, _Size((length,))
    if name == "format":  # a clause of a few characters can print a thousand digits
        length = 200 * first.total + 32 * total + last.whole.total
        return length / _BULK, _Size((length,))
    if name == "cel.@mapInsert":
        entry = _either(*sizes[1:])
        added = last if len(sizes) < 3 else entry._replace(lengths=(1, *entry.lengths))
        return _CALLBACK + total, added
    if name == "string":
        return _CALLBACK + total, _Size((2 * total + 32,))
    return _CALLBACK + total, _any_of(2 * sum(size.whole.total for size in sizes) + 32, sizes)


def _pairs(sizes: Sequence[_Size]) -> float:
    return sum(a.total * b.total for n, a in enumerate(sizes) for b in sizes[:n])


def _either(*sizes: _Size) -> _Size:
    depth = max((len(size.lengths) for size in sizes), default=0)
    sizes = tuple(size if len(size.lengths) == depth else size.whole for size in sizes)
    lengths = zip_longest(*(size.lengths for size in sizes), fillvalue=0)
    return _Size(
        tuple(map(max, lengths)),
        max((size.number for size in sizes), default=0),
        max((size.pattern for size in sizes), default=0),
        max((size.beneath for size in sizes), default=0),
    )


def _any_of(total: float, sizes: Sequence[_Size]) -> _Size:
    """A result of unknown form, which is no deeper than what it was made from."""
    inner = _either(*sizes).whole.lengths[1:]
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
