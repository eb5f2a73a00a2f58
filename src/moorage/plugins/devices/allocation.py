"""From chosen devices to a claim's `status.allocation`."""

from collections.abc import Iterator, Mapping, Sequence

from moorage.api.devices import (
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    DeviceClass,
    DeviceConfig,
    ResourceClaim,
)
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.plugins.devices.demand import alternatives, covers
from moorage.plugins.devices.inventory import Offer


def allocation_for(
    claim: ResourceClaim,
    picks: Iterator[tuple[int, list[Offer]]],
    classes: Mapping[str, DeviceClass],
    node_name: str,
) -> Allocation:
    """Takes one pick for each of the claim's requests."""
    results: list[AllocatedDevice] = []
    offers: list[Offer] = []
    by_class: dict[str, list[str]] = {}
    for request in claim.spec.devices.requests:
        option, chosen = next(picks)
        name, exact = alternatives(request)[option]
        by_class.setdefault(exact.device_class_name, []).append(name)
        offers += chosen
        results += [
            AllocatedDevice(
                name,
                *offer.id,
                exact.admin_access,
                exact.tolerations,
                offer.device.binding_conditions,
                offer.device.binding_failure_conditions,
            )
            for offer in chosen
        ]
    config = [
        DeviceConfig("FromClass", tuple(names), entry.opaque)
        for class_name, names in by_class.items()
        for entry in classes[class_name].spec.config
    ]
    config += [
        DeviceConfig("FromClaim", entry.requests, entry.opaque)
        for entry in claim.spec.devices.config
        if not entry.requests or any(covers(entry.requests, each.request) for each in results)
    ]
    devices = AllocatedDevices(tuple(results), tuple(config))
    return Allocation(devices, _node_selector(offers, node_name))


def _node_selector(offers: Sequence[Offer], node_name: str) -> NodeSelector | None:
    """The nodes that can use all of them."""
    terms: list[NodeSelectorTerm] = []
    for offer in offers:
        if offer.spec.node_name or offer.device.binds_to_node:
            this_node = Requirement("metadata.name", "In", (node_name,))
            return NodeSelector((NodeSelectorTerm(match_fields=(this_node,)),))
        if offer.spec.node_selector:
            terms += offer.spec.node_selector.node_selector_terms  # the API allows exactly one
    if not terms:
        return None
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),))
