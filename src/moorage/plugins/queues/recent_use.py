"""What each queue has had beyond its quota, with older use counting for ever less."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.plugins.queues.settings import resource_of
from moorage.plugins.queues.tree import Queue

# What a queue has now counts as if it went on for this part of a half-life. Without that, one
# queue would take all the room that opens at once, on the strength of a slightly better past.
_PRESENT = 1 / 7
_GRAIN_SECONDS = 0.25  # a burst of placements is integrated once


@dataclass(slots=True)
class _Use:
    at: float  # Unix time
    amounts: dict[str, float] = field(default_factory=dict)  # a resource's unit times seconds


def borrowed_by(queue: Queue) -> dict[str, float]:
    """By resource. What it has beyond its quota in one pool is not offset by another."""
    borrowed: dict[str, float] = {}
    for name, amount in queue.allocated.items():
        if (
            name not in queue.outside_quotas
            and (over := amount - queue.guaranteed.get(name, 0)) > 0
        ):
            resource = resource_of(name)
            borrowed[resource] = borrowed.get(resource, 0) + over
    return borrowed


class RecentUse:
    """By the queue's name, so it outlasts a change of the settings."""

    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        self._uses: dict[str, _Use] = {}

    def advance(self, queue: Queue, now: float) -> None:
        """Call before what the queue has changes."""
        use = self._uses.get(queue.name) or self._uses.setdefault(queue.name, _Use(now))
        if now - use.at >= _GRAIN_SECONDS:
            use.amounts, use.at = self._as_of(use, borrowed_by(queue), now), now

    def of(self, queue: Queue, now: float) -> dict[str, float]:
        """It changes nothing, so no question alters a later decision."""
        return self._as_of(self._uses.get(queue.name) or _Use(now), borrowed_by(queue), now)

    def load_of(self, queue: Queue, now: float) -> dict[str, float]:
        """Its recent use and its present one together."""
        borrowed, present = borrowed_by(queue), self.half_life * _PRESENT
        past = self._as_of(self._uses.get(queue.name) or _Use(now), borrowed, now)
        return {name: used + borrowed.get(name, 0) * present for name, used in past.items()}

    def restore(self, uses: Mapping[str, Mapping[str, float]], at: float) -> None:
        """Take over what `of` gave at that time. Each is taken to have had since what it has."""
        self._uses |= {name: _Use(at, dict(amounts)) for name, amounts in uses.items()}

    def _as_of(self, use: _Use, borrowed: Mapping[str, float], now: float) -> dict[str, float]:
        rate = math.log(2) / self.half_life
        lost = -math.expm1(-rate * max(now - use.at, 0))
        amounts = {name: used * (1 - lost) for name, used in use.amounts.items()}
        for name, amount in borrowed.items():
            amounts[name] = amounts.get(name, 0) + amount * lost / rate
        return amounts
