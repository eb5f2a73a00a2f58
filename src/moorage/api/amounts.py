"""Arithmetic on resource amounts, where an absent resource is zero."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from moorage.api.quantity import ResourceList
from moorage.api.requests import Amounts, allocatable_amounts

K = TypeVar("K")

# A PodGroup's minResources may also be spelled for ResourceQuotas; nodes offer none of these.
_QUOTA_PREFIXES = ("requests.", "limits.", "count/")


def amounts_of(resources: ResourceList) -> Amounts:
    """Raises `QuantityError`."""
    return allocatable_amounts(
        {name: size for name, size in resources.items() if not name.startswith(_QUOTA_PREFIXES)}
    )


def add_to(total: Amounts, more: Mapping[str, int], sign: int = 1) -> None:
    for resource, amount in more.items():
        if new := total.get(resource, 0) + sign * amount:
            total[resource] = new
        else:
            total.pop(resource, None)


def add_under(totals: dict[K, Amounts], key: K, more: Mapping[str, int], sign: int = 1) -> None:
    """Add to one of several totals, and forget it at zero."""
    total = totals.setdefault(key, {})
    add_to(total, more, sign)
    if not total:
        del totals[key]


def sum_of(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        add_to(total, part)
    return total


def beyond(amounts: Mapping[str, int], other: Mapping[str, int]) -> Amounts:
    """By how much the first is greater, where it is."""
    return {name: n - other.get(name, 0) for name, n in amounts.items() if n > other.get(name, 0)}


def dominant_share(amounts: Mapping[str, int], whole: Mapping[str, float]) -> float:
    return max((n / whole[name] for name, n in amounts.items() if whole.get(name)), default=0.0)
