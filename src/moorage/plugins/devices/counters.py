"""Amounts that allocations use up: a pool's shared counters, and a shared device's capacity."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.api.devices import Counter, DeviceCapacity
from moorage.api.quantity import NANO, Quantity, ResourceList, format_amount, nanos, round_up
from moorage.engine.cache.tally import add_count

Portions = tuple[tuple[str, int], ...]  # billionths, by the name of a counter or a capacity

# Devices in no compatibility group go only with each other, as if that were a group.
NO_GROUP = frozenset([""])


@dataclass(slots=True, eq=False)
class Counters:
    left: dict[str, int]
    groups: dict[frozenset[str], int] = field(default_factory=dict)  # of the draws on it

    def allow(self, draw: "Draw") -> bool:
        left = self.left
        for name, amount in draw.portions:
            if amount > left[name]:
                return False
        return bool(draw.groups.intersection(*self.groups))

    def count(self, draw: "Draw", sign: int) -> None:
        for name, amount in draw.portions:
            self.left[name] -= sign * amount
        add_count(self.groups, draw.groups, sign)

    def copy(self) -> "Counters":
        return Counters(dict(self.left), dict(self.groups))


class Draw(NamedTuple):
    source: Counters
    portions: Portions
    groups: frozenset[str] = NO_GROUP

    @property
    def fits(self) -> bool:
        return self.source.allow(self)


def portions_of(quantities: ResourceList) -> Portions:
    return tuple([(name, _size(quantity)) for name, quantity in quantities.items()])


def values_of(entries: Mapping[str, Counter | DeviceCapacity]) -> dict[str, int]:
    return {name: _size(entry.value) for name, entry in entries.items()}


def as_quantities(portions: Portions) -> ResourceList:
    return {
        name: f"{amount}n" if amount % NANO else format_amount("", amount // NANO)
        for name, amount in portions
    }


def has_at_least(capacities: Mapping[str, DeviceCapacity], asked: Portions) -> bool:
    return all(name in capacities and n <= _size(capacities[name].value) for name, n in asked)


def share_of(capacities: Mapping[str, DeviceCapacity], asked: Portions) -> Portions | None:
    """What a request consumes of each capacity of a shared device. None if it could never do."""
    if not has_at_least(capacities, asked):
        return None
    by_name, share = dict(asked), []
    for name, capacity in capacities.items():
        amount = _consumed(capacity, by_name.get(name))
        if amount is None or amount > _size(capacity.value):
            return None
        share.append((name, amount))
    return tuple(share)


def _consumed(capacity: DeviceCapacity, asked: int | None) -> int | None:
    policy = capacity.request_policy
    if asked is None:
        return _size(capacity.value if not policy or policy.default is None else policy.default)
    if policy and (valid := policy.valid_range):
        least, step = _size(valid.min), _size(valid.step or 0)
        above = max(asked - least, 0)
        amount = least + (round_up(above, step) * step if step else above)
        return amount if valid.max is None or amount <= _size(valid.max) else None
    if policy and policy.valid_values:
        return min((n for n in map(_size, policy.valid_values) if n >= asked), default=None)
    return asked


def _size(quantity: Quantity) -> int:
    """Never negative, or a claim could add to what there is."""
    return max(nanos(quantity), 0)
