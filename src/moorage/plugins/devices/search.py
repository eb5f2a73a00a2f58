"""Choosing devices for every request at once, from those that one node can use."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from moorage.api.devices import MAX_DEVICES, DeviceAttribute, qualified
from moorage.engine.cache.tally import add_count
from moorage.plugins.devices.counters import Counters, Draw, Portions
from moorage.plugins.devices.demand import Demand, Option
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.pools import Offer

_STEPS_PER_CHECK = 128

_Values = frozenset[tuple[str, object]]  # each with its type


class OutOfSteps(Exception):
    pass


@dataclass
class SelectorFailed(Exception):
    """An option could not be served without a device on which its selectors give an error."""

    want: int
    option: int
    offer: Offer


@dataclass(slots=True)
class Choice:
    """The devices on one node that match one option."""

    option: Option
    amount: int
    slots: list[int] = field(default_factory=list)
    shares: dict[int, Draw] = field(default_factory=dict)  # of the devices that claims can share
    failing: Offer | None = None  # the device on which a selector failed, which ended the list

    @property
    def is_hopeless(self) -> bool:
        return self.failing is None and len(self.slots) < self.amount


@dataclass(slots=True)
class Pick:
    """How one request is served."""

    option: int = 0
    devices: list[tuple[Offer, Portions | None]] = field(default_factory=list)  # each with a share


class Search:
    """Depth first, so earlier options and earlier devices are preferred."""

    def __init__(
        self,
        demand: Demand,
        choices: Sequence[Sequence[Choice]],
        inventory: Inventory,
        steps: float,
    ) -> None:
        self.steps = steps  # that are left
        self._time_limit = inventory.cluster.time_limit
        self._taken = 0  # `steps` may be infinite
        self._demand = demand
        self._choices = choices
        self._inventory = inventory
        self._offers = inventory.offers
        self._picks = [Pick() for _ in choices]
        self._exclusive: set[int] = set()
        self._in_claim: dict[int, set[int]] = {want.claim: set() for want in demand.wants}
        self._sizes = dict.fromkeys(self._in_claim, 0)
        self._sharers: dict[int, int] = {}  # by slot
        self._counters: dict[Counters, Counters] = {}  # copies, with the picks counted
        # By constraint: the values that all its devices have, or those that any has.
        self._values: dict[int, _Values] = {}
        self._candidates: list[tuple[Choice, set[int]]] = []
        self._likenesses: dict[int, Hashable] = {}

    def run(self) -> list[Pick] | None:
        """A pick a request. Raises `OutOfSteps` or `SelectorFailed`."""
        for choices in self._choices:
            if any(choice.failing for choice in choices):
                break
            if all(choice.is_hopeless for choice in choices):
                return None
        return self._picks if self._serve(0) else None

    def _serve(self, want: int) -> bool:
        if want == len(self._choices):
            return True
        claim = self._demand.wants[want].claim
        for index, choice in enumerate(self._choices[want]):
            self._picks[want].option = index
            self._sizes[claim] += choice.amount
            if self._sizes[claim] <= MAX_DEVICES and self._extend(want, choice, 0):
                return True
            self._sizes[claim] -= choice.amount
            if choice.failing:
                raise SelectorFailed(want, index, choice.failing)
        return False

    def _extend(self, want: int, choice: Choice, start: int) -> bool:
        picked, option = self._picks[want].devices, choice.option
        missing = choice.amount - len(picked)
        if not missing:
            return self._serve(want + 1)
        in_claim = self._in_claim[self._demand.wants[want].claim]
        exclusive = set() if option.admin else self._exclusive
        dead_ends: set[Hashable] = set()
        for position in range(start, len(choice.slots) - missing + 1):
            self._step()
            slot = choice.slots[position]
            if slot in in_claim or slot in exclusive:
                continue
            if dead_ends and self._likeness(slot) in dead_ends:
                continue
            offer, share, values = self._offers[slot], choice.shares.get(slot), self._values
            draws = () if option.admin else self._draws(slot, offer, share)
            if (option.constraints and not self._agree(option, slot)) or not self._draw(draws):
                self._values = values
                continue
            picked.append((offer, share.portions if share else None))
            if share is None:
                in_claim.add(slot)
                exclusive.add(slot)
            elif not option.admin:
                add_count(self._sharers, slot, 1)
            if self._extend(want, choice, position + 1):
                return True
            picked.pop()
            if share is None:
                in_claim.remove(slot)
                exclusive.remove(slot)
            elif not option.admin:
                add_count(self._sharers, slot, -1)
            self._give_back(draws)
            self._values = values
            dead_ends.add(self._likeness(slot))
        return False

    def _step(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise OutOfSteps
        self._taken += 1
        if not self._taken % _STEPS_PER_CHECK:
            self._time_limit.check()

    def _draws(self, slot: int, offer: Offer, share: Draw | None) -> Sequence[Draw]:
        if share is None:
            return offer.draws
        return (share,) if self._has_drawn(slot) else (share, *offer.draws)

    def _has_drawn(self, slot: int) -> bool:
        return slot in self._sharers or bool(self._inventory.in_use.item(slot))

    def _draw(self, draws: Sequence[Draw]) -> bool:
        """Take these amounts from their counters: all of them, or else none."""
        for index, draw in enumerate(draws):
            if draw.source not in self._counters:
                self._counters[draw.source] = draw.source.copy()
            counters = self._counters[draw.source]
            if not counters.allow(draw):
                self._give_back(draws[:index])
                return False
            counters.count(draw, 1)
        return True

    def _give_back(self, draws: Sequence[Draw]) -> None:
        for draw in draws:
            self._counters[draw.source].count(draw, -1)

    def _agree(self, option: Option, slot: int) -> bool:
        self._values = values = dict(self._values)
        for number in option.constraints:
            constraint, before = self._demand.constraints[number], values.get(number)
            own = self._attribute(slot, constraint.attribute)
            if own is None:
                return False
            if constraint.distinct:
                if before and not before.isdisjoint(own):
                    return False
                values[number] = own | before if before else own
            else:
                values[number] = own if before is None else own & before
                if not values[number]:
                    return False
        return True

    def _attribute(self, slot: int, full_name: str) -> _Values | None:
        offer = self._offers[slot]
        domain, _, name = full_name.rpartition("/")
        attribute = qualified(offer.device.attributes, offer.id[0], domain, name)
        return None if attribute is None else _values_of(attribute)

    def _likeness(self, slot: int) -> Hashable:
        """Equal for devices that could swap places, so that only one of them is tried."""
        offer = self._offers[slot]
        if slot not in self._likenesses:
            if not self._candidates:
                self._candidates = [(c, set(c.slots)) for want in self._choices for c in want]
            self._likenesses[slot] = (
                offer.draws,
                *[slot in slots for _, slots in self._candidates],
                *[c.shares[slot].portions for c, _ in self._candidates if slot in c.shares],
                *[self._attribute(slot, each.attribute) for each in self._demand.constraints],
            )
        if offer.capacity is None:
            return self._likenesses[slot], slot in self._exclusive
        left = self._counters.get(offer.capacity, offer.capacity).left
        return self._likenesses[slot], tuple(left.items()), self._has_drawn(slot)


@lru_cache(maxsize=4096)
def _values_of(attribute: DeviceAttribute) -> _Values:
    """A scalar counts as a list of one."""
    by_type = {
        "int": attribute.ints or (attribute.integer,),
        "bool": attribute.bools or (attribute.boolean,),
        "string": attribute.strings or (attribute.string,),
        "version": attribute.versions or (attribute.version,),
    }
    return frozenset((kind, v) for kind, values in by_type.items() for v in values if v is not None)
