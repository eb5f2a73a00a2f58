"""Kubernetes' CEL library of named formats. `cel_macros` makes optionals of its results."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from moorage.api.selectors import DNS_LABEL, is_label_key, is_label_value
from moorage.plugins.devices.cel_functions import Boxed, Overload, parses, unboxed
from moorage.plugins.devices.cel_network import request_uri

_Test = Callable[[str], object]

_BASE64 = "[A-Za-z0-9+/]"
_DATE = re.compile(r"([0-9]{4})(-[0-9]{2}-[0-9]{2})")
_TIME = re.compile(r"([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?(z|[+-][0-9]{2}:[0-9]{2})")


def _matching(pattern: str, longest: int) -> _Test:
    matches = re.compile(pattern).fullmatch
    return lambda text: len(text) <= longest and matches(text)


def _as_prefix(test: _Test) -> _Test:
    """Kubernetes puts one letter in place of a last dash and of what comes before it."""
    return lambda text: test(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _is_date(text: str) -> bool:
    found = _DATE.fullmatch(text)
    # Python has no year 0, and the calendar repeats every 400 years.
    return bool(found and parses(date.fromisoformat, f"{2000 + int(found[1]) % 400}{found[2]}"))


def _is_date_and_time(text: str) -> bool:
    day, time, *_ = *text.lower().split("t"), ""
    return _is_date(day) and bool(_TIME.fullmatch(time))


_NAMES = {
    "dns1123Label": _matching(DNS_LABEL, 63),
    "dns1123Subdomain": _matching(rf"{DNS_LABEL}(?:\.{DNS_LABEL})*", 253),
    "dns1035Label": _matching(f"(?![0-9]){DNS_LABEL}", 63),
}
_FORMATS: dict[str, _Test] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(test) for name, test in _NAMES.items()},
    "qualifiedName": is_label_key,
    "labelValue": is_label_value,
    "uri": partial(parses, request_uri),
    "uuid": _matching("(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", 36),
    "byte": re.compile(f"(?=.)(?:{_BASE64}{{4}})*(?:{_BASE64}{{2}}==|{_BASE64}{{3}}=)?").fullmatch,
    "date": _is_date,
    "datetime": _is_date_and_time,
}


def _named(name: str) -> Boxed:
    return {"format": name} if name in _FORMATS else {}


def _complaints(value: Boxed, text: str) -> list[str]:
    name = unboxed(value, "format")
    return [] if _FORMATS[name](text) else [f"is not a valid {name}"]


def overloads() -> Iterator[Overload]:
    for name in _FORMATS:
        yield Overload(f"format.{name}", "", "map", partial(_named, name), is_member=False)
    yield Overload("namedFormat", "string", "map", _named, is_member=False)
    yield Overload("validate", "map string", "list", _complaints)
