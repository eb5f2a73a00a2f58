"""From chosen devices to a claim's `status.allocation`."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import NAMESPACE_URL, uuid5

from msgspec.structs import replace

from moorage.api.devices import (
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    DeviceClass,
    DeviceConfig,
    ExactRequest,
    ResourceClaim,
)
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.plugins.devices.counters import Portions, as_quantities
from moorage.plugins.devices.demand import alternatives, covers
from moorage.plugins.devices.pools import Offer
from moorage.plugins.devices.search import Pick


def allocation_for(
    claim: ResourceClaim,
    picks: Iterator[Pick],
    classes: Mapping[str, DeviceClass],
    node_name: str,
) -> Allocation:
    """Consumes one of `picks` for each of the claim's requests."""
    results: list[AllocatedDevice] = []
    offers: list[Offer] = []
    by_class: dict[str, list[str]] = {}
    for request in claim.spec.devices.requests:
        pick = next(picks)
        name, exact = alternatives(request)[pick.option]
        by_class.setdefault(exact.device_class_name, []).append(name)
        offers += [offer for offer, _ in pick.devices]
        results += [_result(claim, name, exact, offer, share) for offer, share in pick.devices]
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


def _result(
    claim: ResourceClaim, name: str, request: ExactRequest, offer: Offer, share: Portions | None
) -> AllocatedDevice:
    result = AllocatedDevice(
        name,
        *offer.id,
        request.admin_access,
        request.tolerations,
        offer.device.binding_conditions,
        offer.device.binding_failure_conditions,
        skip_node_operations=offer.stock.spec.skip_node_operations,
    )
    if share is None:
        return result
    # Unique without being random, so that a simulation can be repeated.
    origin = (claim.metadata.uid, claim.metadata.resource_version, name, *offer.id)
    share_id = str(uuid5(NAMESPACE_URL, " ".join(origin)))
    return replace(result, share_id=share_id, consumed_capacity=as_quantities(share))


def _node_selector(offers: Sequence[Offer], node_name: str) -> NodeSelector | None:
    """The nodes that can use all of them."""
    terms: list[NodeSelectorTerm] = []
    for offer in offers:
        if offer.stock.node_name or offer.device.binds_to_node:
            this_node = Requirement("metadata.name", "In", (node_name,))
            return NodeSelector((NodeSelectorTerm(match_fields=(this_node,)),))
        if offer.stock.node_selector:
            terms += offer.stock.node_selector.node_selector_terms  # the API allows exactly one
    if not terms:
        return None
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),))
