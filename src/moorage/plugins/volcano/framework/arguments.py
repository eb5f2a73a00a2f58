"""Decodes a plugin's or an action's arguments into a struct, as leniently as Volcano reads them.

A wrong value gives a warning and keeps the default, and so does an unknown key. A field is read
according to its type, unless it is annotated with a `Reader` or with `Each`. A reader may raise
`ValueError` to refuse the conf.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from moorage.api.booleans import BOOLEANS
from moorage.api.duration import seconds
from moorage.api.meta import Settings
from moorage.errors import suggest

T = TypeVar("T")
A = TypeVar("A", bound="TierArgs")
Warn = Callable[[str], None]


class TierArgs(
    Settings, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=False
):
    given: frozenset[str] = frozenset()  # no argument itself: the keys that the conf has


def argument(key: str, default: T) -> T:
    """A field under Volcano's key. For a key that ends in `*`, see `Each`."""
    return msgspec.field(name=key, default=default)


def names(text: str) -> list[str]:
    """A list with commas."""
    return [name for part in text.split(",") if (name := part.strip())]


def ignored(key: str, fix: str) -> str:
    return f'the argument "{key}" is ignored; {fix}'


@dataclass(frozen=True)
class Argument:
    """The field that a reader is to fill."""

    key: str  # with the keys above it
    type: Any
    default: Any
    warn: Warn

    def ignore(self, fix: str) -> Any:
        self.warn(ignored(self.key, fix))
        return self.default


Reader = Callable[[Any, Argument], Any]


@dataclass(frozen=True)
class Each:
    """Marks a dict: a nested map, or with a key such as `a.*`, the arguments that start with `a.`.

    With `listed_in`, its keys are those that `keys` makes of that earlier field, and no others.
    """

    default: Any  # of one entry
    listed_in: str = ""
    keys: Callable[[str], Iterable[str]] = names


def decode_arguments(model: type[A], values: Mapping[str, Any], warn: Warn) -> A:
    return _Map(values, "", warn).struct(model)


class _Map:
    def __init__(self, values: Mapping[Any, Any], path: str, warn: Warn) -> None:
        self._values = {str(key): value for key, value in values.items()}
        self._path = path  # the keys above it, each with its dot
        self._warn = warn
        self._known: set[str] = set()

    def struct(self, model: type[A]) -> A:
        if self._path:  # Volcano reads the fields of a nested struct in any case
            spelt = {key.lower(): key for key in model.__struct_encode_fields__}
            self._values = {spelt.get(k.lower(), k): value for k, value in self._values.items()}
        hints, fields = get_type_hints(model, include_extras=True), dict[str, Any]()
        for field in msgspec.structs.fields(model):
            key, hint = field.encode_name, hints[field.name]
            if each := next((mark for mark in get_args(hint) if isinstance(mark, Each)), None):
                keys = each.keys(fields[each.listed_in]) if each.listed_in else None
                fields[field.name] = self._entries(key, keys, get_args(hint.__origin__)[1], each)
            elif field.name != "given":
                fields[field.name] = self._value(key, hint, field.default)
        self._warn_of_unknown()
        given = frozenset(key for key, value in self._values.items() if value is not None)
        return model(**fields, given=given)

    def _value(self, key: str, hint: Any, default: Any) -> Any:
        self._known.add(key)
        if (value := self._values.get(key)) is None:
            return default
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if read := next(filter(callable, marks), _BY_TYPE.get(kind)):
            return read(value, Argument(self._path + key, kind, default, self._warn))
        return self._nested(key).struct(kind)

    def _entries(
        self, key: str, keys: Iterable[str] | None, hint: Any, each: Each
    ) -> dict[str, Any]:
        source, prefix = (self, key[:-1]) if key.endswith("*") else (self._nested(key), "")
        if keys is None:
            keys = [name[len(prefix) :] for name in source._values if name.startswith(prefix)]
        entries = {name: source._value(prefix + name, hint, each.default) for name in keys}
        if source is not self:
            source._warn_of_unknown()
        return entries

    def _nested(self, key: str) -> "_Map":
        values = self._value(key, dict, {})
        return _Map(values, f"{self._path}{key}.", self._warn)

    def _warn_of_unknown(self) -> None:
        for key in self._values:
            if key not in self._known:
                fix = suggest(key, self._known)
                self._warn(f'the argument "{self._path}{key}" is unknown and ignored; {fix}')


def _of_type(wanted: str, *types: type) -> Reader:
    def read(value: Any, field: Argument) -> Any:
        if type(value) in types and (isinstance(value, str | dict) or abs(value) < 2**31):
            return types[0](value)
        return field.ignore(f"write it as {wanted}")

    return read


whole_number = _of_type("a whole number with no quotes", int)
_text = _of_type("text", str)


def _flag(value: Any, field: Argument) -> Any:
    flag = BOOLEANS.get(value) if isinstance(value, str) else value
    return flag if isinstance(flag, bool) else field.ignore("write it as true or false")


_BY_TYPE: dict[Any, Reader] = {
    bool: _flag,
    int: whole_number,
    float: _of_type("a number with no quotes", float, int),
    str: _text,
    dict: _of_type("a map", dict),
}


def _weight(value: Any, field: Argument) -> Any:
    if (weight := whole_number(value, field)) >= 0:
        return weight
    field.warn(f'the argument "{field.key}" is negative, so {field.default} is used')
    return field.default


def _duration(value: Any, field: Argument) -> Any:
    text = _text(value, field) or field.default
    try:
        seconds(text, field.key)
    except ValueError as error:
        field.warn(f"{error}; it is ignored")
        return field.default
    return text


Weight = Annotated[int, msgspec.Meta(ge=0), _weight]
Duration = Annotated[str, _duration]


def one_of(choices: Sequence[str], value: Any, field: Argument) -> Any:
    if (text := _text(value, field) or field.default) in (field.default, *choices):
        return text
    return field.ignore(f"write {', '.join(choices[:-1])} or {choices[-1]}")


def like(example: str) -> Reader:
    """For a list or a map that counts whole or not at all."""

    def read(value: Any, field: Argument) -> Any:
        try:
            return msgspec.convert(value, field.type)
        except msgspec.ValidationError:
            return field.ignore(f"write it like {example}")

    return read


def required(rule: str) -> Reader:
    """The same, where going on without the value would be unsafe."""

    def read(value: Any, field: Argument) -> Any:
        try:
            return msgspec.convert(value, field.type)
        except msgspec.ValidationError:
            raise ValueError(f"{field.key} must {rule}") from None

    return read
