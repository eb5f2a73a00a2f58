"""Numbers as people read them."""

from itertools import pairwise

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """The two largest units, as kubectl shows an age."""
    whole = round(seconds)
    for (unit, size), (smaller, step) in pairwise(_UNITS):
        if whole >= size:
            count, rest = divmod(whole, size)
            return f"{count}{unit}" + (f"{rest // step}{smaller}" if rest >= step else "")
    return f"{whole}s"
