"""A plugin's entry in a tier: its switches, and its loosely typed arguments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from moorage.api.booleans import BOOLEANS
from moorage.api.duration import seconds
from moorage.errors import suggest

T = TypeVar("T")

_OFF_BY_DEFAULT = ("enableHierarchy", "EnabledClusterOrder")


class Arguments:
    """A value of the wrong type is ignored with a warning. Raise `ValueError` to refuse a conf."""

    def __init__(
        self, values: Mapping[str, Any] | None = None, switches: Mapping[str, bool] | None = None
    ) -> None:
        self._values = values or {}
        self._switches = switches or {}
        self._asked: set[str] = set()
        self._warnings: list[str] = []
        self._nested: list[Arguments] = []
        self._path = ""  # of nested arguments: the keys above them, each with its dot
        self._any_case = False

    def switch(self, name: str) -> bool:
        return self._switches.get(name, name not in _OFF_BY_DEFAULT)

    def get(self, key: str, default: Any = None) -> Any:
        if self._any_case:
            key = next((each for each in self._values if each.lower() == key.lower()), key)
        self._asked.add(key)
        value = self._values.get(key)
        return default if value is None else value

    def under(self, key: str, *, any_case: bool = False) -> "Arguments":
        """A map of further arguments. Volcano reads the names of fixed fields in `any_case`."""
        values = self._typed(key, {}, "a map", dict)
        nested = Arguments({str(name): value for name, value in values.items()})
        nested._path, nested._any_case = f"{self._path}{key}.", any_case
        self._nested.append(nested)
        return nested

    def integer(self, key: str, default: int) -> int:
        return int(self._typed(key, default, "a whole number with no quotes", int))

    def weight(self, key: str, default: int) -> int:
        if (weight := self.integer(key, default)) >= 0:
            return weight
        self.warn(f'the argument "{self._path}{key}" is negative, so {default} is used')
        return default

    def number(self, key: str, default: float) -> float:
        return float(self._typed(key, default, "a number with no quotes", int, float))

    def flag(self, key: str, *, default: bool) -> bool:
        if isinstance(value := self.get(key), str) and value in BOOLEANS:
            return BOOLEANS[value]
        return bool(self._typed(key, default, "true or false", bool))

    def text(self, key: str, default: str = "") -> str:
        return str(self._typed(key, default, "text", str))

    def choice(self, key: str, choices: Sequence[str], *, default: str) -> str:
        if (text := self.text(key) or default) in (default, *choices):
            return text
        self.ignore(key, f"write {', '.join(choices[:-1])} or {choices[-1]}")
        return default

    def names(self, key: str) -> list[str]:
        """A list with commas."""
        return [name for part in self.text(key).split(",") if (name := part.strip())]

    def structured(self, key: str, model: type[T], example: str) -> T | None:
        """A list or a map that counts whole or not at all."""
        if (value := self.get(key)) is None:
            return None
        try:
            return msgspec.convert(value, model)
        except msgspec.ValidationError:
            self.ignore(key, f"write it like {example}")
            return None

    def duration(self, key: str, default: float) -> float:
        try:
            return seconds(text, key) if (text := self.text(key)) else default
        except ValueError as error:
            self.warn(f"{error}; it is ignored")
            return default

    def keys_under(self, prefix: str) -> list[str]:
        return [key for key in self._values if key.startswith(prefix)]

    def warn(self, message: str) -> None:
        self._warnings.append(message)

    def ignore(self, key: str, fix: str) -> None:
        self.warn(f'the argument "{self._path}{key}" is ignored; {fix}')

    def warnings(self) -> list[str]:
        """Call this once the plugin has read all that it wants."""
        unread = [key for key in self._values if key not in self._asked]
        unknown = [
            f'the argument "{self._path}{key}" is unknown and ignored; {suggest(key, self._asked)}'
            for key in unread
        ]
        return [*self._warnings, *unknown, *(w for each in self._nested for w in each.warnings())]

    def _typed(self, key: str, default: Any, wanted: str, *types: type) -> Any:
        value = self.get(key)
        if value is None:
            return default
        if type(value) in types and (isinstance(value, str | dict) or _is_moderate(value)):
            return value
        self.ignore(key, f"write it as {wanted}")
        return default


def _is_moderate(number: float) -> bool:
    return abs(number) < 2**31 and math.isfinite(number)
