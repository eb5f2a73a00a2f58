"""A CronJob's schedule, in Kubernetes' dialect of cron."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from moorage.api.duration import seconds
from moorage.api.limits import brief

_SHORT_FORMS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_TERM = re.compile(r"(?:([*?])|(\w{1,3})(?:-(\w{1,3}))?)(?:/([0-9]{1,9}))?", re.ASCII)


class _Field(NamedTuple):
    name: str
    lowest: int
    highest: int
    words: str = ""  # for the values from the lowest up

    def values(self, text: str) -> frozenset[int] | None:
        """None for a plain star."""
        found, has_star = set[int](), False
        for term in text.split(","):
            if not (match := _TERM.fullmatch(term)) or not (step := int(match[4] or 1)):
                raise self._fault(term)
            star, first, last, has_step = match.groups()
            low = self.lowest if star else self._number(first)
            high = self._number(last) if last else self.highest if star or has_step else low
            if low > high:
                raise self._fault(term)
            found.update(range(low, high + 1, step))
            has_star |= bool(star) and step == 1
        return None if has_star else frozenset(found)

    def _number(self, text: str) -> int:
        if text.lower() in (words := self.words.split()):
            return self.lowest + words.index(text.lower())
        if text.isdecimal() and self.lowest <= int(text) <= self.highest:
            return int(text)
        raise self._fault(text)

    def _fault(self, text: str) -> ValueError:
        fix = f"use {self.lowest} to {self.highest}, *, a range such as 1-5 or a step such as */2"
        return ValueError(f'"{brief(text)}" is no {self.name}; {fix}')


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)


@dataclass(frozen=True)
class Schedule:
    fields: tuple[frozenset[int] | None, ...] = ()
    every: int = 0  # seconds, in their place
    zone: tzinfo = UTC

    def between(self, start: float, end: float) -> Iterator[float]:
        """The Unix times after `start` and up to `end` at which it fires, in order."""
        if self.every:
            yield from range(int(start) + self.every, int(end) + 1, self.every)
            return
        day, last = (datetime.fromtimestamp(each, self.zone).date() for each in (start, end))
        while day <= last:
            if self._is_on(day):
                yield from (each for each in sorted(self._times_on(day)) if start < each <= end)
            day += timedelta(days=1)

    def _is_on(self, day: date) -> bool:
        """With both a day of the month and a day of the week, either is enough."""
        _, _, days, months, weekdays = self.fields
        pairs = (days, day.day), (weekdays, day.isoweekday() % 7)
        named = [value in allowed for allowed, value in pairs if allowed is not None]
        return (months is None or day.month in months) and (any(named) or not named)

    def _times_on(self, day: date) -> set[float]:
        """When the clocks change, a time may come twice, or not at all."""
        minutes, hours, *_ = self.fields
        found = set()
        for hour, minute, fold in itertools.product(
            hours or range(24), minutes or range(60), (0, 1)
        ):
            moment = datetime.combine(day, time(hour, minute, fold=fold), self.zone).timestamp()
            if datetime.fromtimestamp(moment, self.zone).time() == time(hour, minute):
                found.add(moment)
        return found


def parse_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    """Raises `ValueError`."""
    if "TZ=" in text:
        raise ValueError("may not name a time zone; put that in spec.timeZone")
    words = _SHORT_FORMS.get(text.strip(), text).split()
    if len(words) == 2 and words[0] == "@every":
        # A Job is named for its minute, so no more are made.
        return Schedule(every=max(int(min(seconds(words[1]), 2**40)), 60))
    if len(words) != len(_FIELDS):
        names = ", ".join(field.name for field in _FIELDS)
        raise ValueError(f'"{brief(text)}" does not have five fields; give the {names}')
    return Schedule(tuple(map(_Field.values, _FIELDS, words)), zone=zone)


def parse_zone(name: str) -> tzinfo:
    """Raises `ValueError`."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        fix = "write it like Europe/Berlin, and see that this system has tzdata"
        raise ValueError(f'"{brief(name)}" is not a time zone; {fix}') from None
