"""Checks on device classes, slices and claims."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import astuple

from moorage.api.devices import ALL, EXACT_COUNT, RequestPolicy, ResourceClaim, ResourceSlice
from moorage.api.quantity import INT64_MAX, Quantity
from moorage.api.requests import is_extended
from moorage.files.strict import Fault
from moorage.plugins.devices.cel_functions import semver
from moorage.plugins.devices.cel_runtime import CelError, CelUnavailable
from moorage.plugins.devices.demand import alternatives
from moorage.plugins.devices.selector import compiled
from moorage.simulate.manifests import Body
from moorage.simulate.validation.common import node_selector_term, quantity, template_metadata
from moorage.simulate.validation.rules import (
    anything,
    boolean,
    exactly_one,
    fields,
    integer,
    list_of,
    map_of,
    named_list,
    one_of,
    text,
    text_where,
)

_EFFECTS = ("NoSchedule", "NoExecute", "None")
_REACH = ("nodeName", "nodeSelector", "allNodes")


def quantities_in(item: ResourceClaim | ResourceSlice) -> Iterator[Quantity]:
    """Those that allocation reads, for an object that passes no other check."""
    if isinstance(item, ResourceClaim):
        for _, request in chain.from_iterable(map(alternatives, item.spec.devices.requests)):
            yield from request.capacity.requests.values() if request.capacity else ()
        for result in item.status.allocation.devices.results if item.status.allocation else ():
            yield from result.consumed_capacity.values()
        return
    counters = [each.counters for each in item.spec.shared_counters]
    counters += [each.counters for device in item.spec.devices for each in device.consumes_counters]
    yield from (counter.value for each in counters for counter in each.values())
    for capacity in (each for device in item.spec.devices for each in device.capacity.values()):
        policy = capacity.request_policy or RequestPolicy()
        bounds = astuple(policy.valid_range) if policy.valid_range else ()
        yield from filter(None, (capacity.value, policy.default, *policy.valid_values, *bounds))


def _expression_fault(expression: str) -> str | None:
    try:
        compiled(expression)
    except CelError as error:
        return f"is not valid CEL: {error}"
    except CelUnavailable:
        pass  # the pods that need it are told
    return None


def _version_fault(version: str) -> str | None:
    try:
        semver(version)
    except ValueError as error:
        return str(error)
    return None


def _check_count(request: Body) -> Iterator[Fault]:
    if request.get("allocationMode") == ALL and request.get("count"):
        yield "count", "has no meaning with allocationMode All; remove it"


def _check_references(devices: Body) -> Iterator[Fault]:
    requests = devices.get("requests", ())
    names = [request["name"] for request in requests]
    names += [f"{r['name']}/{sub['name']}" for r in requests for sub in r.get("firstAvailable", ())]
    for part in ("constraints", "config"):
        for index, entry in enumerate(devices.get(part, ())):
            for name in entry.get("requests", ()):
                if name not in names:
                    advice = f"use one of: {', '.join(names)}"
                    yield f"{part}[{index}].requests", f'"{name}" is not a request; {advice}'


def _check_toleration(toleration: Body) -> Iterator[Fault]:
    if toleration.get("operator") == "Exists" and toleration.get("value"):
        yield "value", "has no meaning with the operator Exists; remove it"


def _check_reach(of: Body, *keys: str) -> Iterator[Fault]:
    yield from exactly_one(*keys)({key: of[key] for key in keys if of.get(key)})
    if "nodeSelector" in of and len(of["nodeSelector"]["nodeSelectorTerms"]) > 1:
        yield "nodeSelector.nodeSelectorTerms", "takes exactly one term; use a slice for each"


def _check_slice(spec: Body) -> Iterator[Fault]:
    yield from _check_reach(spec, *_REACH, "perDeviceNodeSelection")
    for index, device in enumerate(spec.get("devices", ())):
        if spec.get("perDeviceNodeSelection"):
            for path, fault in _check_reach(device, *_REACH):
                yield f"devices[{index}].{path}".rstrip("."), fault
        elif key := next((key for key in _REACH if device.get(key)), None):
            yield f"devices[{index}].{key}", "needs perDeviceNodeSelection: true in the slice"


def _check_policies(device: Body) -> Iterator[Fault]:
    for name, capacity in device.get("capacity", {}).items():
        path, policy = f"capacity.{name}.requestPolicy", capacity.get("requestPolicy", {})
        if policy and not device.get("allowMultipleAllocations"):
            yield path, "needs allowMultipleAllocations: true on the device"
        elif "validValues" in policy and "validRange" in policy:
            yield path, "takes validValues or validRange; remove one"
        elif policy and "default" not in policy:
            yield f"{path}.default", "is missing; give what a request consumes if it does not say"


_selectors = list_of(
    fields(
        {"cel": fields({"expression": text_where(_expression_fault)}, required="expression")},
        required="cel",
    )
)
_toleration = fields(
    {
        "key": text,
        "operator": one_of("Equal", "Exists", ""),
        "value": text,
        "effect": one_of(*_EFFECTS, ""),
        "tolerationSeconds": integer(-INT64_MAX, INT64_MAX),
    },
    check=_check_toleration,
)
_REQUEST = {
    "deviceClassName": text,
    "selectors": _selectors,
    "allocationMode": one_of(EXACT_COUNT, ALL, ""),
    "count": integer(0, INT64_MAX),
    "tolerations": list_of(_toleration),
    "capacity": fields({"requests": map_of(text, quantity)}),
    "derivedAttributes": anything,
}
_request = fields(
    {
        "name": text,
        "exactly": fields(
            _REQUEST | {"adminAccess": boolean}, required="deviceClassName", check=_check_count
        ),
        "firstAvailable": named_list(
            fields(_REQUEST | {"name": text}, required="name deviceClassName", check=_check_count)
        ),
    },
    required="name",
    check=exactly_one("exactly", "firstAvailable"),
)
_attribute_name = text_where(
    lambda name: None if "/" in name else f'"{name}" has no domain; write it like example.com/numa'
)
_constraint = fields(
    {
        "requests": list_of(text),
        "matchAttribute": _attribute_name,
        "distinctAttribute": _attribute_name,
    },
    check=exactly_one("matchAttribute", "distinctAttribute"),
)
_SCALARS = {
    "int": integer(-INT64_MAX - 1, INT64_MAX),
    "bool": boolean,
    "string": text,
    "version": text_where(_version_fault),
}
_ONE_VALUE = "needs one int, bool, string or version, or one list of them, such as ints"
_attribute = fields(
    _SCALARS | {f"{name}s": list_of(rule) for name, rule in _SCALARS.items()},
    check=lambda value: [] if len(value) == 1 else [("", _ONE_VALUE)],
)
_policy = fields(
    {
        "default": quantity,
        "validValues": list_of(quantity),
        "validRange": fields(dict.fromkeys(("min", "max", "step"), quantity), required="min"),
    }
)
_taint = fields(
    {"key": text, "value": text, "effect": one_of(*_EFFECTS)},
    required="key effect",
    unread="timeAdded",
)
_counters = map_of(text, fields({"value": quantity}, required="value"))
_consumption = fields(
    {"counterSet": text, "counters": _counters, "compatibilityGroups": list_of(text)},
    required="counterSet",
)
_NODES = {
    "nodeName": text,
    "nodeSelector": fields(
        {"nodeSelectorTerms": list_of(node_selector_term)}, required="nodeSelectorTerms"
    ),
    "allNodes": boolean,
}
_device = fields(
    {
        "name": text,
        "attributes": map_of(text, _attribute),
        "capacity": map_of(
            text, fields({"value": quantity, "requestPolicy": _policy}, required="value")
        ),
        "taints": list_of(_taint),
        "consumesCounters": list_of(_consumption),
        "allowMultipleAllocations": boolean,
        "bindsToNode": boolean,
        "bindingConditions": list_of(text),
        "bindingFailureConditions": list_of(text),
        "nodeAllocatableResources": map_of(text, anything),
        "nodeAllocatableResourceMappings": map_of(text, anything),
        **_NODES,
    },
    required="name",
    check=_check_policies,
)
_result = fields({"consumedCapacity": map_of(text, quantity)}, unread="*")

class_spec = fields(
    {
        "selectors": _selectors,
        "config": anything,
        "extendedResourceName": text_where(
            lambda name: None if is_extended(name) else f'write "{name}" like example.com/gpu'
        ),
    }
)
slice_spec = fields(
    {
        "driver": text,
        "pool": fields(
            {"name": text, "generation": integer(0, INT64_MAX), "resourceSliceCount": integer(1)},
            required="name resourceSliceCount",
        ),
        **_NODES,
        "perDeviceNodeSelection": boolean,
        "devices": named_list(_device),
        "sharedCounters": named_list(
            fields({"name": text, "counters": _counters}, required="name")
        ),
        "skipNodeOperations": list_of(text),
    },
    required="driver pool",
    unread="partitionTypeAttribute",
    check=_check_slice,
)
taint_rule_spec = fields(
    {
        "deviceSelector": fields(
            dict.fromkeys(("driver", "pool", "device", "deviceClassName"), text)
            | {"selectors": _selectors}
        ),
        "taint": _taint,
    },
    required="taint",
)
_allocation = fields(
    {"devices": fields({"results": list_of(_result)}, unread="*")}, unread="nodeSelector *"
)
claim_status = fields({"allocation": _allocation}, unread="*")
claim_spec = fields(
    {
        "devices": fields(
            {
                "requests": named_list(_request),
                "constraints": list_of(_constraint),
                "config": list_of(fields({"requests": list_of(text), "opaque": anything})),
            },
            check=_check_references,
        )
    }
)
template_spec = fields({"metadata": template_metadata, "spec": claim_spec}, required="spec")
pod_claims = named_list(
    fields(
        {"name": text, "resourceClaimName": text, "resourceClaimTemplateName": text},
        required="name",
        check=exactly_one("resourceClaimName", "resourceClaimTemplateName"),
    )
)
