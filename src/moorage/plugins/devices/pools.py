"""From a pool's slices to the devices that it offers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from moorage.api.devices import Device, DeviceAttribute, DeviceId, ResourceSlice, SliceSpec
from moorage.api.node import Taint
from moorage.api.selectors import NodeSelector
from moorage.api.versions import Features
from moorage.plugins.devices.counters import NO_GROUP, Counters, Draw, values_of

NODE_RESOURCES = "node-allocatable resources"
_UNKNOWN_TYPE = DeviceAttribute()
_NO_NODE = NodeSelector(())

_Reach = tuple[str, NodeSelector | None]  # a node's name, or else a selector, or else all nodes
_Sets = dict[str, Counters]


@dataclass(slots=True, eq=False)
class Offer:
    """One device that a slice lists."""

    id: DeviceId
    device: Device
    stock: "Stock"
    obstacle: str  # a feature of it that moorage cannot honour, if any
    draws: tuple[Draw, ...]  # what it uses of shared counters, however many claims have it
    capacity: Counters | None  # what is left, if claims can share it
    taints: frozenset[Taint] = frozenset()


@dataclass(slots=True, eq=False)
class Stock:
    """Devices that follow each other in one slice, and that the same nodes can use."""

    order: tuple[bool, str, str, str, int]  # pools with binding conditions go last
    spec: SliceSpec
    node_name: str
    node_selector: NodeSelector | None
    pool_is_complete: bool
    pool_is_valid: bool
    offers: list[Offer] = field(default_factory=list)  # none if the pool may not be used
    slots: list[int] = field(default_factory=list)


class _Invalid(Exception):
    pass


def stocks_of(slices: Sequence[ResourceSlice], features: Features) -> list[Stock]:
    generation = max(each.spec.pool.generation for each in slices)
    newest = [each for each in slices if each.spec.pool.generation == generation]
    complete = all(each.spec.pool.resource_slice_count == len(newest) for each in newest)
    slow = any(device.binding_conditions for each in newest for device in each.spec.devices)
    draws, valid = None, True
    if complete or not features.on("CompletePoolsOnly"):
        try:
            draws = _draws(newest, across_pool=features.on("CountersAcrossPool"))
        except _Invalid:
            valid = False
    stocks = []
    for source in newest:
        spec = source.spec
        for run, (reach, devices) in enumerate(_by_reach(spec)):
            order = (slow, spec.driver, spec.pool.name, source.key, run)
            stock = Stock(order, spec, *reach, complete, valid)
            if draws is not None:
                stock.offers = [_offer(device, stock, draws[device.name]) for device in devices]
            stocks.append(stock)
    return stocks


def _by_reach(spec: SliceSpec) -> list[tuple[_Reach, Sequence[Device]]]:
    if spec.per_device_node_selection:
        return [(reach, list(devices)) for reach, devices in groupby(spec.devices, _reach)]
    return [(_reach(spec), spec.devices)]


def _reach(of: Device | SliceSpec) -> _Reach:
    if of.node_name or of.all_nodes:
        return of.node_name, None
    return "", of.node_selector or _NO_NODE


def _offer(device: Device, stock: Stock, draws: tuple[Draw, ...]) -> Offer:
    obstacle = ""
    if device.node_allocatable_resources or device.node_allocatable_resource_mappings:
        obstacle = NODE_RESOURCES
    elif _UNKNOWN_TYPE in device.attributes.values():
        obstacle = "attributes of an unknown type"
    capacity = Counters(values_of(device.capacity)) if device.allow_multiple_allocations else None
    id = (stock.spec.driver, stock.spec.pool.name, device.name)
    return Offer(id, device, stock, obstacle, draws, capacity)


def _draws(slices: Sequence[ResourceSlice], *, across_pool: bool) -> dict[str, tuple[Draw, ...]]:
    """By device name. Raises `_Invalid`."""
    by_slice = [
        {each.name: Counters(values_of(each.counters)) for each in source.spec.shared_counters}
        for source in slices
    ]
    in_pool = {name: counters for sets in by_slice for name, counters in sets.items()}
    if across_pool and len(in_pool) < sum(len(each.spec.shared_counters) for each in slices):
        raise _Invalid
    draws: dict[str, tuple[Draw, ...]] = {}
    for source, own in zip(slices, by_slice, strict=True):
        for device in source.spec.devices:
            if device.name in draws:
                raise _Invalid
            draws[device.name] = tuple(_draws_of(device, own, in_pool))
    return draws


def _draws_of(device: Device, own: _Sets, in_pool: _Sets) -> Iterator[Draw]:
    for each in device.consumes_counters:
        source = own.get(each.counter_set) or in_pool.get(each.counter_set)
        if source is None or not each.counters.keys() <= source.left.keys():
            raise _Invalid
        groups = frozenset(each.compatibility_groups) or NO_GROUP
        yield Draw(source, tuple(values_of(each.counters).items()), groups)
