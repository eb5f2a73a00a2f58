"""The CEL libraries for quantities, versions and patterns. A `ValueError` becomes a CEL error.

The runtime has no opaque values, so a quantity, a version and the like are maps in canonical
form: equal ones are `==`, and `<` is an error, as in Kubernetes.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from moorage.api.quantity import INT64_MAX, NANO, Quantity, nanos

Boxed = dict[str, str]

_NUMBER = "0|[1-9][0-9]*"
_STAGE = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"((?:(?:{_NUMBER})\.){{2}}(?:{_NUMBER})(?:-{_STAGE}(?:\.{_STAGE})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_KEYS = ("bool", "int", "uint", "string")


class Overload(NamedTuple):
    """A member's receiver is its first parameter."""

    name: str
    parameters: str
    result: str
    call: Callable[..., Any]
    is_member: bool = True


def quantity(amount: Quantity) -> Boxed:
    return {"quantity": str(nanos(amount))}


def semver(text: str, normalize: bool = False) -> Boxed:
    if normalize:
        parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join(parts + ["0"] * (3 - len(parts)))
    parsed = _VERSION.fullmatch(text)
    if parsed is None:
        raise ValueError(f'"{text}" is not a semantic version; write it like 1.2.0')
    return {"semver": parsed[1]}


def parses(parse: Callable[..., object], text: str, *options: bool) -> bool:
    try:
        parse(text, *options)
    except ValueError:
        return False
    return True


def _is_quantity(text: str) -> bool:
    return text == text.strip() and parses(quantity, text)


def unboxed(value: Boxed, kind: str) -> str:
    if kind not in value:
        raise ValueError(f"no such overload: expected a {kind}")
    return value[kind]


def _amount(value: Boxed | int) -> int:
    return value * NANO if isinstance(value, int) else int(unboxed(value, "quantity"))


def _is_integer(value: Boxed) -> bool:
    whole, fraction = divmod(_amount(value), NANO)
    return not fraction and abs(whole) <= INT64_MAX


def _as_integer(value: Boxed) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _amount(value) // NANO


def _combine(sign: int, left: Boxed, right: Boxed | int) -> Boxed:
    return {"quantity": str(_amount(left) + sign * _amount(right))}


def _precedence(value: Boxed) -> tuple[Any, ...]:
    release, _, stages = unboxed(value, "semver").partition("-")
    ranks = [(0, int(stage)) if stage.isdigit() else (1, stage) for stage in stages.split(".")]
    return *map(int, release.split(".")), not stages, ranks


def _version_part(index: int, value: Boxed) -> Any:
    return _precedence(value)[index]


def _compare(left: Boxed, right: Boxed) -> int:
    rank: Callable[[Boxed], Any] = _amount if "quantity" in left else _precedence
    return int(rank(left) > rank(right)) - int(rank(left) < rank(right))


def _sign(value: Boxed) -> int:
    return _compare(value, quantity(0))


def _merged(entries: dict[Any, Any], more: dict[Any, Any]) -> dict[Any, Any]:
    if entries.keys() & more.keys():
        raise ValueError("insert failed: a key already exists")
    return entries | more


def _inserted(entries: dict[Any, Any], key: Any, value: Any) -> dict[Any, Any]:
    return _merged(entries, {key: value})


def overloads(find_all: Callable[[str, str], list[str]]) -> Iterator[Overload]:
    """`find_all` gives a pattern's matches in a text."""
    yield Overload("quantity", "string", "map", quantity, is_member=False)
    yield Overload("isQuantity", "string", "bool", _is_quantity, is_member=False)
    yield Overload("sign", "map", "int", _sign, is_member=False)
    yield Overload("sign", "map", "int", _sign)
    yield Overload("isInteger", "map", "bool", _is_integer)
    yield Overload("asInteger", "map", "int", _as_integer)
    yield Overload("asApproximateFloat", "map", "double", lambda value: _amount(value) / NANO)
    for parameters in ("map map", "map int"):
        yield Overload("add", parameters, "map", partial(_combine, 1))
        yield Overload("sub", parameters, "map", partial(_combine, -1))

    for parameters in ("string", "string bool"):
        yield Overload("semver", parameters, "map", semver, is_member=False)
        yield Overload("isSemver", parameters, "bool", partial(parses, semver), is_member=False)
    for index, name in enumerate(("major", "minor", "patch")):
        yield Overload(name, "map", "int", partial(_version_part, index))

    yield Overload("compareTo", "map map", "int", _compare)
    yield Overload("isLessThan", "map map", "bool", lambda a, b: _compare(a, b) < 0)
    yield Overload("isGreaterThan", "map map", "bool", lambda a, b: _compare(a, b) > 0)

    yield Overload("mapInsert", "map map", "map", _merged, is_member=False)
    for key in _KEYS:
        yield Overload("mapInsert", f"map {key} dyn", "map", _inserted, is_member=False)

    yield Overload("find", "string string", "string", lambda s, p: [*find_all(s, p), ""][0])
    yield Overload("findAll", "string string", "list", find_all)
    yield Overload(
        "findAll",
        "string string int",
        "list",
        lambda text, pattern, limit: find_all(text, pattern)[: None if limit < 0 else limit],
    )
