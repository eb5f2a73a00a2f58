"""The values in a table of jobs. A `ValueError` says what is wrong, and how to write it."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from moorage.api import duration, quantity

_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{0,20})?([eE][+-]?[0-9]{1,2})?")
_CLOCK = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,7}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SLURM_MEMORY = re.compile(r"[0-9.]+[KMGTP]")
_NO_LIMIT = ("unlimited", "partition_limit", "infinite", "none")


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def moment(text: str) -> float:
    """Seconds, or a date and time, which is in UTC unless it says otherwise."""
    if is_number(text):
        return float(text)
    if _DATE.match(text):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text.removesuffix(" UTC"))
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    raise ValueError("is not a time; write seconds, or a date such as 2025-01-31T12:00:00Z")


def length(text: str) -> float:
    if is_number(text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(float, clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    try:
        return duration.seconds(text)
    except ValueError:
        raise ValueError("is not a duration; write seconds, 1h30m, or [D-]HH:MM:SS") from None


def limit(text: str) -> int | None:
    return None if text.lower() in _NO_LIMIT else math.ceil(length(text)) or None


def limit_with_unit(text: str) -> int | None:
    """For a column that some systems fill with minutes, and others with seconds."""
    if is_number(text) and float(text):
        raise ValueError('has no unit; write 90m or 01:30:00, or name a column of seconds "limit"')
    return limit(text)


def count(text: str) -> int:
    if not is_number(text) or float(text) % 1:
        raise ValueError("is not a whole number; write one such as 8")
    return int(float(text))


def millicores(text: str) -> int:
    if not is_number(text.removesuffix("m")):
        raise ValueError("is not a number of CPUs; write one such as 8, 0.5 or 500m")
    return quantity.milli_value(text)


def memory(text: str) -> int:
    if is_number(text) and float(text):
        raise ValueError("has no unit; write it like 512Mi or 16Gi")
    with suppress(quantity.QuantityError):
        if not text.endswith("m") and (size := quantity.value(text)) >= 0:
            return size
    raise ValueError("is not an amount of memory; write it like 512Mi or 16Gi")


def priority(text: str) -> int | str:
    if not is_number(text.removeprefix("-")):
        return text
    if float(text) % 1 or abs(float(text)) > 10**9:
        raise ValueError("is not a priority; write a whole number up to a billion, or a class")
    return int(float(text))


def trackable(text: str) -> dict[str, int]:
    """Slurm's TRES, such as `cpu=8,gres/gpu=2,mem=64G,node=1`, as fields of a job."""
    given = dict(part.partition("=")[::2] for part in text.split(","))
    size = given.get("mem", "0")
    typed = (amount for name, amount in given.items() if name.startswith("gres/gpu:"))
    try:
        return {
            "gpus": count(given.get("gres/gpu", "0")) or sum(map(count, typed)),
            "millicores": millicores(given["cpu"]),
            "memory": memory(f"{size}i" if _SLURM_MEMORY.fullmatch(size) else size),
            "nodes": count(given.get("node", "0")),
        }
    except (KeyError, ValueError):
        raise ValueError("is not a list of TRES; write it like cpu=8,gres/gpu=2,mem=64G") from None
