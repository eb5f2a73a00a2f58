"""A CEL selector, and the `device` variable that it sees."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from moorage.api.devices import Device, DeviceAttribute, DeviceCapacity, qualified
from moorage.plugins.devices.cel_cost import steps_of
from moorage.plugins.devices.cel_functions import quantity, semver
from moorage.plugins.devices.cel_runtime import CelError, Program

_MAX_ANSWERS = 1024

_STRING = "|".join(
    [rf"[rR]{q}.*?{q}" for q in ('"""', "'''", '"', "'")]
    + [rf"{q}(?:\\.|[^\\])*?{q}" for q in ('"""', "'''", '"', "'")]
)
_FIELD = r"\.\s*+\??\s*+(\w++)(?!\s*\()"
_KEY = r"""\[\s*+\??\s*+["']([\w.-]*)["']\s*\]"""
# Strings and comments are matched only to be stepped over.
_DEVICE = re.compile(rf"{_STRING}|//[^\n]*|\b(?P<device>device)\b", re.DOTALL)
# With two variables, the runtime knows it only as `existsOne`.
_EXISTS_ONE = re.compile(
    rf"{_STRING}|//[^\n]*|\b(exists_one)(?=\s*\(\s*\w+\s*,\s*\w+\s*,)", re.DOTALL
)
_PART = re.compile(r"\s*\.\s*(attributes|capacity)\b")
_STEP = re.compile(rf"\s*(?:{_FIELD}|{_KEY})")
_LOOK_UP = re.compile(rf"\s*(?:{_FIELD}|\[)")
_DRIVER = re.compile(r"\s*\.\s*(?:driver|allowMultipleAllocations)\b")


class Selector:
    """Raises `CelError` or `CelUnavailable` if the expression cannot be compiled."""

    def __init__(self, expression: str) -> None:
        expression = _EXISTS_ONE.sub(lambda m: "existsOne " if m[1] else m[0], expression)
        self._program = Program(expression)  # so that an error's position is the user's
        self.steps = steps_of(self._program.tree)  # at most, for one device
        self._domains: set[str] = set()
        # The part, domain and name of all that it reads, or None if the text does not show it.
        self._reads: list[tuple[str, str, str]] | None = []
        self._answers: dict[Hashable, bool] = {}
        # Looking up an absent domain gives an empty map, yet the domain is not `in` the map. The
        # runtime takes only plain maps, so look-ups are pointed at a padded copy.
        cuts = [
            cut
            for found in _DEVICE.finditer(expression)
            if found["device"] and (cut := self._note_use(expression, found.end()))
        ]
        for cut in reversed(cuts):
            expression = f"{expression[:cut]}Padded{expression[cut:]}"
        if self._reads:
            self._reads = list(dict.fromkeys(self._reads))
        if cuts:
            self._program = Program(expression)

    def matches(self, driver: str, device: Device) -> bool:
        """Raises `CelError`. Devices that agree on all that is read share one evaluation."""
        read: list[Hashable]
        if self._reads is None:
            read = [tuple(device.attributes.items()), tuple(device.capacity.items())]
        else:
            read = [qualified(getattr(device, part), driver, *name) for part, *name in self._reads]
        seen = (driver, device.allow_multiple_allocations, *read)
        answer = self._answers.get(seen)
        if answer is None:
            if len(self._answers) >= _MAX_ANSWERS:
                self._answers.clear()
            answer = self._answers[seen] = self._evaluate(driver, device)
        return answer

    def _note_use(self, text: str, position: int) -> int | None:
        """Take in what follows one `device`. Returns the end of a map's name, if it is indexed."""
        if _DRIVER.match(text, position):
            return None
        part = _PART.match(text, position)
        domain = _STEP.match(text, part.end()) if part else None
        name = _STEP.match(text, domain.end()) if domain else None
        if domain:
            self._domains.add(_word(domain))
        if part and domain and name and self._reads is not None:
            self._reads.append((part[1], _word(domain), _word(name)))
        else:
            self._reads = None
        return part.end() if part and _LOOK_UP.match(text, part.end()) else None

    def _evaluate(self, driver: str, device: Device) -> bool:
        variable: dict[str, Any] = {
            "driver": driver,
            "allowMultipleAllocations": device.allow_multiple_allocations,
        }
        padding: dict[str, Any] = {domain: {} for domain in (driver, *self._domains)}
        for part in ("attributes", "capacity"):
            by_domain: dict[str, dict[str, Any]] = {}
            # A name with its domain goes last, to win as it does in `qualified`.
            for full_name, entry in sorted(getattr(device, part).items(), key=_has_domain):
                domain, _, name = full_name.rpartition("/")
                by_domain.setdefault(domain or driver, {})[name] = _value(entry)
            variable[part], variable[f"{part}Padded"] = by_domain, padding | by_domain
        answer = self._program.run({"device": variable})
        if not isinstance(answer, bool):
            raise CelError("the result is not true or false")
        return answer


@lru_cache(maxsize=256)
def compiled(expression: str) -> Selector:
    return Selector(expression)


def _word(step: re.Match[str]) -> str:
    return step[1] or step[2] or ""


def _has_domain(entry: tuple[str, Any]) -> bool:
    return "/" in entry[0]


def _value(entry: DeviceAttribute | DeviceCapacity) -> Any:
    try:
        if isinstance(entry, DeviceCapacity):
            return quantity(entry.value)
        if entry.version is not None:
            return semver(entry.version)
        if entry.versions is not None:
            return [semver(each) for each in entry.versions]
    except ValueError as error:
        raise CelError(str(error)) from None
    lists = (list(each) for each in (entry.ints, entry.bools, entry.strings) if each is not None)
    values = (entry.integer, entry.boolean, entry.string, *lists)
    return next((each for each in values if each is not None), None)
