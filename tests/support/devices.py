"""Manifests for dynamic resource allocation, valid both for an API server and for the engine."""

from uuid import uuid4

from tests.support.builders import pod

DRIVER = "gpu.example.com"
GATES = (
    "DRADeviceTaints",
    "DRAPartitionableDevices",
    "DRAConsumableCapacity",
    "DRAExtendedResource",
)
_TYPES = {bool: "bool", int: "int", str: "string"}


def gate_flags(gates=GATES):
    """For an API server of 1.34, where these features and DeviceTaintRules are alpha."""
    turned_on = ",".join(f"{gate}=true" for gate in gates)
    return [f"--feature-gates={turned_on}", "--runtime-config=resource.k8s.io/v1alpha3=true"]


def _manifest(kind, name, spec, **metadata):
    metadata = {"name": name, **metadata}
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def attribute(name, driver=DRIVER):
    """The CEL for one attribute."""
    return f'device.attributes["{driver}"].{name}'


def device_class(name="gpu", driver=DRIVER, **spec):
    selectors = _selectors([f'device.driver == "{driver}"'] if driver else [])
    return _manifest("DeviceClass", name, {"selectors": selectors, **spec})


def device(name, memory=None, **attributes):
    """An attribute is a plain value, or a mapping such as {"version": "1.0.0"}."""
    return {
        "name": name,
        "attributes": {
            key: value if isinstance(value, dict) else {_TYPES[type(value)]: value}
            for key, value in attributes.items()
        },
        "capacity": {"memory": {"value": memory}} if memory else {},
    }


def shared(name, memory, policy=None, **attributes):
    capacity = {"memory": {"value": memory, **({"requestPolicy": policy} if policy else {})}}
    return device(name, **attributes) | {"allowMultipleAllocations": True, "capacity": capacity}


def counter_set(name, **values):
    return {"name": name, "counters": {key: {"value": str(n)} for key, n in values.items()}}


def drawing(set_name, *groups, **values):
    """A device's `consumesCounters`."""
    entry = {"counterSet": set_name, "counters": counter_set("", **values)["counters"]}
    return {"consumesCounters": [entry | ({"compatibilityGroups": list(groups)} if groups else {})]}


def taint_rule(name, taint, version="v1", **selector):
    manifest = _manifest("DeviceTaintRule", name, {"deviceSelector": selector, "taint": taint})
    return manifest | {"apiVersion": f"resource.k8s.io/{version}"}


def gpus(count, **attributes):
    return [device(f"gpu-{number}", **attributes) for number in range(count)]


def resource_slice(
    node, devices, *, name=None, pool=None, driver=DRIVER, generation=1, slices=1, **spec
):
    """With no `node`, give a `pool`, and `allNodes` or a `nodeSelector`."""
    pool = {"name": pool or node, "generation": generation, "resourceSliceCount": slices}
    spec |= {"driver": driver, "pool": pool, "devices": devices}
    if node:
        spec["nodeName"] = node
    return _manifest("ResourceSlice", name or f"{pool['name']}-{driver}", spec)


def option(name, count=1, *where, of="gpu", **fields):
    """One of `first_available`. `count` may be "All"; `where` are CEL expressions."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"name": name, "deviceClassName": of, "selectors": _selectors(where), **amount, **fields}


def request(name="gpu", *arguments, **fields):
    exactly = option(name, *arguments, **fields)
    return {"name": exactly.pop("name"), "exactly": exactly}


def first_available(name, *options):
    return {"name": name, "firstAvailable": list(options)}


def same(name, *requests, driver=DRIVER):
    return {"matchAttribute": f"{driver}/{name}", "requests": list(requests)}


def distinct(name, *requests):
    return {"distinctAttribute": f"{DRIVER}/{name}", "requests": list(requests)}


def config(value, *requests):
    opaque = {"driver": DRIVER, "parameters": {"value": value}}
    return {"opaque": opaque, **({"requests": list(requests)} if requests else {})}


def claim(name, *requests, namespace="default", **devices):
    """For one GPU, unless there are `requests`."""
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return _manifest("ResourceClaim", name, spec, namespace=namespace)


def claim_template(name, *requests, namespace="default", **devices):
    spec = {"spec": claim(name, *requests, **devices)["spec"]}
    return _manifest("ResourceClaimTemplate", name, spec, namespace=namespace)


def allocated(manifest, node, *devices, users=(), driver=DRIVER, share=None):
    """The claim, with these GPUs of a node. `users` are the UIDs of pods."""
    results = [{"request": "gpu", "driver": driver, "pool": node, "device": d} for d in devices]
    for result in results if share else ():
        result.update(shareID=str(uuid4()), consumedCapacity=share)
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    status = {
        "allocation": {
            "devices": {"results": results},
            "nodeSelector": {"nodeSelectorTerms": [term]},
        },
        "reservedFor": [{"resource": "pods", "name": uid, "uid": uid} for uid in users],
    }
    return manifest | {"status": status}


def leftover(owner, *devices):
    """The claim that was made on node n for a pod's extended resources."""
    manifest = allocated(claim(f"{owner}-left"), "n", *devices)
    manifest["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    manifest["metadata"]["ownerReferences"] = [{"uid": f"uid-default-{owner}", "controller": True}]
    return manifest


def using(*claims, template=None):
    """A pod's `resourceClaims`."""
    named = [{"name": f"c{n}", "resourceClaimName": name} for n, name in enumerate(claims)]
    return named + ([{"name": "own", "resourceClaimTemplateName": template}] if template else [])


def claimant(name, *claims, template=None, **fields):
    return pod(name, resourceClaims=using(*claims, template=template), **fields)


def slow_device(name):
    """It must be reported `Attached` before a binding, and fails when it is reported `Broken`."""
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    return device(name) | conditions | {"bindsToNode": True}


def driver_report(pool, name, **statuses):
    """A patch of a claim's status, with each condition's `status` by its type."""
    details = {
        "reason": "Fabric",
        "message": "said so",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    conditions = [{"type": kind, "status": each, **details} for kind, each in statuses.items()]
    entry = {"driver": DRIVER, "pool": pool, "device": name, "conditions": conditions}
    return {"status": {"devices": [entry]}}
