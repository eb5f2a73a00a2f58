"""What a pod's unallocated claims ask for, as a value, so that equal claims share answers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from moorage.api.affinity import Toleration
from moorage.api.devices import (
    ALL,
    EXACT_COUNT,
    MAX_ALTERNATIVES,
    MAX_DEVICES,
    DeviceClass,
    DeviceRequest,
    DeviceSelector,
    ExactRequest,
    ResourceClaim,
)
from moorage.api.limits import DEVICE_REQUESTS, POD_SELECTOR_STEPS, SELECTOR_STEPS, over_limit
from moorage.engine.cache.time_limit import TimeLimit
from moorage.engine.framework.status import PodError
from moorage.plugins.devices.cel_runtime import CelError, CelUnavailable
from moorage.plugins.devices.counters import Portions, portions_of
from moorage.plugins.devices.selector import compiled

EVERY_MATCH = 0

_COUNTLESS = 1e18


class Unschedulable(Exception):
    """No node could help. The text is the pod's message."""


class Option(NamedTuple):
    """One way to serve a request."""

    expressions: tuple[str, ...]  # the class's, then the request's
    amount: int  # or EVERY_MATCH
    admin: bool
    constraints: tuple[int, ...]  # positions in `Demand.constraints`
    tolerations: tuple[Toleration, ...]
    capacity: Portions  # of each device
    score: int  # for being served this way; 0 outside a prioritised list


class Constraint(NamedTuple):
    attribute: str
    distinct: bool  # `distinctAttribute`, and not `matchAttribute`


class Want(NamedTuple):
    claim: int
    options: tuple[Option, ...]


class Demand(NamedTuple):
    wants: tuple[Want, ...]  # every request of every claim, in order
    constraints: tuple[Constraint, ...]


def alternatives(request: DeviceRequest) -> list[tuple[str, ExactRequest]]:
    """Each with the name by which results, constraints and configuration refer to it."""
    if request.exactly is not None:
        return [(request.name, request.exactly)]
    return [(f"{request.name}/{each.name}", each) for each in request.first_available]


def scores_of(request: DeviceRequest) -> list[int]:
    """One for each of its `alternatives`."""
    if request.exactly is not None:
        return [0]
    return [max(MAX_ALTERNATIVES - index, 0) for index in range(len(request.first_available))]


def covers(names: Sequence[str], alternative: str) -> bool:
    """Whether the `requests` of a constraint or a configuration include this one."""
    return not names or alternative in names or alternative.partition("/")[0] in names


def selectors_of(
    claim: ResourceClaim, request: ExactRequest, classes: Mapping[str, DeviceClass]
) -> Iterator[tuple[str, DeviceSelector]]:
    """Each with where it is written, for messages."""
    name = request.device_class_name
    for owner, selectors in (
        (f"class {name}", classes[name].spec.selectors),
        (f"claim {claim.key}", request.selectors),
    ):
        for index, selector in enumerate(selectors):
            yield f"{owner}: selector #{index}", selector


class _Selectors:
    """Compiles one pod's selectors, and refuses the pod as soon as they could cost too much."""

    def __init__(self, time_limit: TimeLimit) -> None:
        self._time_limit = time_limit
        self._seen: set[str] = set()
        self._steps = 0

    def add(self, place: str, expression: str) -> None:
        if expression in self._seen:
            return
        if self._seen:
            self._time_limit.check()
        self._seen.add(expression)
        try:
            steps = compiled(expression).steps
        except CelUnavailable:
            raise Unschedulable(
                f"{place}: moorage cannot evaluate CEL without its devices extra; "
                "install moorage[devices]"
            ) from None
        except CelError as error:
            raise PodError(f"{place}: CEL compile error: {error}") from None
        if steps > _COUNTLESS:
            raise Unschedulable(
                f"{place} has no bound on its steps for a device, and moorage's limit is "
                f"{SELECTOR_STEPS:,}; write out each pattern and the size of each range"
            )
        count, what = math.ceil(steps), "steps for a device"
        if count > SELECTOR_STEPS:
            fix = "nest fewer loops, or shorten its lists and patterns"
            raise Unschedulable(over_limit(place, count, what, SELECTOR_STEPS, fix))
        self._steps += count
        if self._steps > POD_SELECTOR_STEPS:
            field, fix = (
                f"{place}, with the pod's selectors before it,",
                "use fewer or simpler ones",
            )
            raise Unschedulable(over_limit(field, self._steps, what, POD_SELECTOR_STEPS, fix))


def demand_of(
    claims: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass], time_limit: TimeLimit
) -> Demand:
    """Raises `Unschedulable`, or `PodError` for a selector that does not compile."""
    count = sum(len(r.first_available) or 1 for c in claims for r in c.spec.devices.requests)
    if count > DEVICE_REQUESTS:
        what, fix = "requests and alternatives", "ask for like devices with one count"
        raise Unschedulable(over_limit("spec.resourceClaims", count, what, DEVICE_REQUESTS, fix))
    selectors = _Selectors(time_limit)
    wants: list[Want] = []
    rules: list[Constraint] = []
    for index, claim in enumerate(claims):
        devices = claim.spec.devices
        constraints = list(enumerate(devices.constraints, len(rules)))
        rules += [
            Constraint(each.match_attribute or each.distinct_attribute, not each.match_attribute)
            for each in devices.constraints
        ]
        if not all(each.attribute for each in rules):
            raise cannot_evaluate(claim, "constraints of an unknown type")
        fewest = 0
        for request in devices.requests:
            options = tuple(
                _option(
                    claim,
                    name,
                    exact,
                    classes,
                    selectors,
                    tuple(number for number, each in constraints if covers(each.requests, name)),
                    score,
                )
                for (name, exact), score in zip(
                    alternatives(request), scores_of(request), strict=True
                )
            )
            if not options:
                raise cannot_evaluate(claim, "requests without exactly or firstAvailable")
            wants.append(Want(index, options))
            fewest += min(option.amount or 1 for option in options)
        if fewest > MAX_DEVICES:
            raise Unschedulable(
                f"claim {claim.key}: number of requested devices {fewest} "
                f"exceeds the claim limit of {MAX_DEVICES}"
            )
    return Demand(tuple(wants), tuple(rules))


def class_expressions(of: DeviceClass, time_limit: TimeLimit) -> tuple[str, ...] | None:
    """A class's selectors, or None if they cannot be evaluated."""
    selectors = _Selectors(time_limit)
    expressions = [each.cel.expression if each.cel else "" for each in of.spec.selectors]
    try:
        for expression in expressions:
            selectors.add(of.key, expression)
    except (Unschedulable, PodError):
        return None
    return tuple(dict.fromkeys(expressions))


def cannot_evaluate(claim: ResourceClaim, what: str) -> Unschedulable:
    return Unschedulable(f"claim {claim.key}: this version of moorage cannot evaluate {what}")


def _option(
    claim: ResourceClaim,
    name: str,
    request: ExactRequest,
    classes: Mapping[str, DeviceClass],
    selectors: _Selectors,
    constraints: tuple[int, ...],
    score: int,
) -> Option:
    if request.device_class_name not in classes:
        missing = request.device_class_name
        raise Unschedulable(f"request {name}: device class {missing} does not exist")
    if request.derived_attributes:
        raise cannot_evaluate(claim, "derivedAttributes")
    if request.allocation_mode not in (EXACT_COUNT, ALL, ""):
        raise cannot_evaluate(claim, f"allocationMode {request.allocation_mode}")
    expressions = []
    for place, selector in selectors_of(claim, request, classes):
        if selector.cel is None:
            raise cannot_evaluate(claim, "selectors other than cel")
        selectors.add(place, selector.cel.expression)
        expressions.append(selector.cel.expression)
    amount = EVERY_MATCH if request.allocation_mode == ALL else max(request.count, 1)
    return Option(
        tuple(dict.fromkeys(expressions)),
        amount,
        request.admin_access,
        constraints,
        request.tolerations,
        portions_of(request.capacity.requests) if request.capacity else (),
        score,
    )
