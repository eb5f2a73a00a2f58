"""Nodes with GPUs, a zone with network devices, and pods with random claims on both.

kube-scheduler takes pools and slices in no fixed order, so each driver has one slice a node.
"""

from moorage.api.devices import RESOURCE_CLAIM
from moorage.api.pod import POD
from tests.differential.chance import chance, maybe
from tests.support.builders import HOST, ZONE, node, requirement
from tests.support.cel_cases import DEVICE, FAILING, HOLDING
from tests.support.devices import (
    DRIVER,
    allocated,
    attribute,
    claim,
    claimant,
    config,
    device,
    device_class,
    first_available,
    option,
    request,
    resource_slice,
    same,
)

_NODES = [f"node-{number}" for number in range(12)]
_CEL_NODE = "cel"
_NETWORK = "net.example.com"
_SELECTORS = [
    f"{attribute('model')} == 'big'",
    f"has({attribute('numa')}) && {attribute('numa')} == 1",
    f"device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('20Gi'))",
    f"{attribute('firmware')}.isLessThan(semver('1.10.0'))",
]
_PODS = 45
_DIRECTED = "directed"
MONITORING = "kube-public"


async def prepare(api, random, number):
    await clear(api)
    if number == 0:
        await _create_cluster(api, random)
        await api.create(*in_order(_selector_probes()))
    manifests = [m for n in range(_PODS) for m in _claimant(random, f"pod-{number}-{n}")]
    for each in manifests:
        if each["kind"] != "Pod":
            _avoid_faults_of_all(each["spec"]["devices"])
    await api.create(*in_order([*manifests, *_special(number), *_directed(number)]))


async def clear(api):
    """Remove the last round's pods and claims."""
    await api.delete(*(each for each in await api.list(POD) if each["spec"].get("nodeName")))
    for each in await api.list(RESOURCE_CLAIM):
        await api.patch(each, {"metadata": {"finalizers": None}})
        await api.delete(each)


def in_order(manifests):
    return sorted(manifests, key=lambda manifest: (manifest["kind"] == "Pod", manifest["kind"]))


def pinned(name):
    """The fields that send a pod to one node, even if that is closed to other pods."""
    return {"nodeSelector": {HOST: name}, "tolerations": [{"operator": "Exists"}]}


def _avoid_faults_of_all(devices):
    """Ask for one device where kube-scheduler 1.34.3 mishandles `All`.

    Under a constraint, one unsuitable node is an error for the whole pod. In a prioritised list it
    misses allocations, or makes wrong ones, after which the two schedulers' states differ.
    """
    for each in devices["requests"]:
        if devices.get("constraints") or "firstAvailable" in each:
            for asked in each.get("firstAvailable") or [each["exactly"]]:
                if asked.pop("allocationMode", None):
                    asked["count"] = 1


async def _create_cluster(api, random):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": MONITORING}}
    await api.patch(
        namespace, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    )
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", "a")]}]}
    links = [device(f"link-{n}") for n in range(6)]
    await api.create(
        *(node(name, zone=random.choice("ab")) for name in _NODES),
        node(_CEL_NODE, unschedulable=True),
        node(_DIRECTED, zone="b", unschedulable=True),
        device_class(config=[config("class")]),
        device_class("net", _NETWORK),
        resource_slice(None, links, pool="zone-a", driver=_NETWORK, nodeSelector=in_zone),
        resource_slice(_CEL_NODE, [DEVICE]),
        resource_slice(_DIRECTED, [device(name, id=name) for name in ("free", "busy", "second")]),
        resource_slice(_DIRECTED, [device("old", id="old")], name="old", generation=0),
        resource_slice(_NODES[0], _gpus(random, 8), name="outdated", generation=0),
        *(resource_slice(name, _gpus(random, random.randint(2, 8))) for name in _NODES[:-1]),
    )


def _gpus(random, count):
    return [
        device(
            f"gpu-{number}",
            random.choice(["16Gi", "80Gi"]),
            model=random.choice(["big", "small"]),
            firmware={"version": random.choice(["1.9.0", "1.10.0", "1.10.0-rc.1"])},
            **maybe(random, 0.9, numa=random.randrange(2)),
        )
        for number in range(count)
    ]


def _selector_probes():
    """Admin access lets them all have the one device on which the selectors' answers are known."""
    for number, expression in enumerate([*HOLDING, *FAILING]):
        name = f"cel-{number}"
        yield claim(name, request("r", 1, expression, adminAccess=True), namespace=MONITORING)
        yield claimant(name, name, namespace=MONITORING, **pinned(_CEL_NODE))


def _asks(random):
    where = random.sample(_SELECTORS, random.choice([0, 0, 1, 1, 2]))
    return random.choice([1, 1, 1, 2, 2, 3, "All"]), *where


def _request(random, name):
    if chance(random, 0.3):
        return first_available(name, *(option(sub, *_asks(random)) for sub in "xy"))
    return request(name, *_asks(random))


def _claimant(random, name):
    requests = [_request(random, f"r{n}") for n in range(random.choice([1, 1, 2]))]
    references = [[], ["r0"], *([["r0/x"], ["r0/y"]] if "firstAvailable" in requests[0] else [])]
    claims = [
        claim(
            name,
            *requests,
            config=[config("claim", *random.choice(references))],
            constraints=[
                same(key, *random.choice(references))
                for key in ("numa", "model")
                if chance(random, 0.3)
            ],
        )
    ]
    if chance(random, 0.25):
        claims.append(claim(f"{name}-net", request("link", of="net")))
    yield from claims
    yield claimant(name, *(each["metadata"]["name"] for each in claims))


def _special(number):
    yield allocated(claim("shared"), _NODES[1], "gpu-0", users=["someone"])
    yield from (claimant(f"sharer-{number}-{n}", "shared") for n in range(2))
    yield claimant(f"elsewhere-{number}", "shared", nodeSelector={HOST: _NODES[2]})
    yield allocated(claim("stranded"), "gone", "gpu-0")
    yield claimant(f"stranded-{number}", "stranded")
    yield claim("classless", request(of="absent"))
    yield claimant(f"classless-{number}", "classless")
    yield claimant(f"claimless-{number}", "absent")
    yield claim("monitor", request("r", "All", adminAccess=True), namespace=MONITORING)
    yield claimant(f"monitor-{number}", "monitor", namespace=MONITORING, priority=-1)


def _directed(number):
    """A pod for each rule, whose outcome no other pod can change."""

    def only(name):
        return f"{attribute('id')} == '{name}'"

    watching = {"adminAccess": True}
    two = [request("r", 1, only("free"), **watching), request("s", 1, only("busy"), **watching)]
    cases = {
        "other-zone": ([request("r", of="net", **watching)], []),
        "unselected": ([request("r", 1, "false")], []),
        "too-many": ([request("r", 4)], []),
        "all": ([request("r", "All")], []),
        "watch": ([request("r", 1, only("busy"), **watching)], []),
        "fallback": ([first_available("r", option("x", 4), option("y", 1, only("second")))], []),
        "unlike": (two, [same("id")]),
        "apart": (two, [same("id", "r")]),
        "outdated": ([request("r", 1, only("old"))], []),
    }
    yield allocated(claim("busy"), _DIRECTED, "busy")
    for name, (requests, constraints) in cases.items():
        yield claim(name, *requests, constraints=constraints, namespace=MONITORING)
        yield claimant(f"{name}-{number}", name, namespace=MONITORING, **pinned(_DIRECTED))
