"""Choosing devices for every request at once, from those that one node can use."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from moorage.api.devices import MAX_DEVICES, DeviceAttribute, qualified
from moorage.engine.time_limit import TimeLimit
from moorage.plugins.devices.demand import Demand, Option
from moorage.plugins.devices.inventory import Offer

_STEPS_PER_CHECK = 128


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
    """What a node has for one option."""

    option: Option
    amount: int
    slots: list[int] = field(default_factory=list)
    failing: Offer | None = None  # a selector's error on this one ended the list

    @property
    def is_hopeless(self) -> bool:
        return self.failing is None and len(self.slots) < self.amount


@dataclass(slots=True)
class Pick:
    option: int = 0
    slots: list[int] = field(default_factory=list)


class Search:
    """Depth first, so earlier options and earlier devices are preferred."""

    def __init__(
        self,
        demand: Demand,
        choices: Sequence[Sequence[Choice]],
        offers: Mapping[int, Offer],
        steps: float,
        time_limit: TimeLimit,
    ) -> None:
        self.steps = steps  # that are left
        self._time_limit = time_limit
        self._taken = 0  # `steps` may be infinite
        self._demand = demand
        self._choices = choices
        self._offers = offers
        self._picks = [Pick() for _ in choices]
        self._exclusive: set[int] = set()
        self._in_claim: dict[int, set[int]] = {want.claim: set() for want in demand.wants}
        self._agreed: dict[int, DeviceAttribute] = {}  # by constraint
        self._candidates: list[set[int]] = []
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
        room = MAX_DEVICES - len(self._in_claim[self._demand.wants[want].claim])
        for index, choice in enumerate(self._choices[want]):
            self._picks[want].option = index
            if choice.amount <= room and self._extend(want, choice, 0):
                return True
            if choice.failing:
                raise SelectorFailed(want, index, choice.failing)
        return False

    def _extend(self, want: int, choice: Choice, start: int) -> bool:
        picked, option = self._picks[want].slots, choice.option
        missing = choice.amount - len(picked)
        if not missing:
            return self._serve(want + 1)
        in_claim = self._in_claim[self._demand.wants[want].claim]
        exclusive = set() if option.admin else self._exclusive
        dead_ends: set[Hashable] = set()
        for position in range(start, len(choice.slots) - missing + 1):
            self.steps -= 1
            if self.steps < 0:
                raise OutOfSteps
            self._taken += 1
            if not self._taken % _STEPS_PER_CHECK:
                self._time_limit.check()
            slot = choice.slots[position]
            if slot in in_claim or slot in exclusive:
                continue
            if dead_ends and self._likeness(slot) in dead_ends:
                continue
            agreed = self._agreed
            if option.constraints and not self._agree(option, slot):
                continue
            picked.append(slot)
            in_claim.add(slot)
            exclusive.add(slot)
            if self._extend(want, choice, position + 1):
                return True
            picked.pop()
            in_claim.remove(slot)
            exclusive.remove(slot)
            self._agreed = agreed
            dead_ends.add(self._likeness(slot))
        return False

    def _agree(self, option: Option, slot: int) -> bool:
        agreed = dict(self._agreed)
        for constraint in option.constraints:
            value = self._attribute(slot, self._demand.attributes[constraint])
            if value is None or agreed.setdefault(constraint, value) != value:
                return False
        self._agreed = agreed
        return True

    def _attribute(self, slot: int, full_name: str) -> DeviceAttribute | None:
        offer = self._offers[slot]
        domain, _, name = full_name.rpartition("/")
        return qualified(offer.device.attributes, offer.spec.driver, domain, name)

    def _likeness(self, slot: int) -> Hashable:
        """Equal for devices that could swap places, so that only one of them is tried."""
        if slot not in self._likenesses:
            if not self._candidates:
                self._candidates = [set(each.slots) for want in self._choices for each in want]
            self._likenesses[slot] = (
                *[slot in candidates for candidates in self._candidates],
                *[self._attribute(slot, name) for name in self._demand.attributes],
            )
        return self._likenesses[slot], slot in self._exclusive
