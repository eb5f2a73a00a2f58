"""Filters and scores that came after 1.34. No such server is at hand, so these are the formulas."""

import math
import random

import pytest

from tests.support import storage
from tests.support.builders import GPU, ZONE, container, node, pod, spread, taint
from tests.support.volcano import JobWorld, job, queue
from tests.support.world import World

BALANCED = "NodeResourcesBalancedAllocation"
RESTART, HOST_USERS = "RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport"
BIND = "VolumeBindMountOptions"
RESTARTING = container("r", restartPolicyRules=[{"action": "RestartAllContainers"}])
MOUNTING = container("m", volumeMounts=[{"name": "v"}, {"bindMountOptions": ["noexec"]}])


def with_status(manifest, **status):
    return manifest | {"status": manifest.get("status", {}) | status}


def declaring(name, *features):
    return with_status(node(name), declaredFeatures=list(features))


@pytest.mark.parametrize(
    ("spec", "nodes"),
    [
        ({}, "none restart users bind all"),
        ({"containers": [RESTARTING]}, "restart all"),
        ({"initContainers": [RESTARTING]}, "restart all"),
        ({"containers": [container(restartPolicyRules=[{"action": "Restart"}])]}, "*"),
        ({"hostNetwork": True, "hostUsers": False}, "users all"),
        ({"hostNetwork": True}, "*"),
        ({"hostUsers": False}, "*"),
        ({"containers": [MOUNTING]}, "bind all"),
        ({"initContainers": [MOUNTING]}, "bind all"),
        ({"ephemeralContainers": [MOUNTING]}, "bind all"),
        ({"containers": [container(volumeMounts=[{"bindMountOptions": []}])]}, "*"),
        ({"containers": [RESTARTING, MOUNTING]}, "all"),
    ],
)
def test_declared_features(spec, nodes):
    declared = {"none": (), "restart": (RESTART, RESTART), "users": (HOST_USERS,), "bind": (BIND,)}
    declared["all"] = (RESTART, HOST_USERS, BIND, "Other")
    cluster = [declaring(name, *features) for name, features in declared.items()]
    expected = set(declared if nodes == "*" else nodes.split())
    assert World(*cluster, version="1.36").feasible(pod("p", **spec)) == expected
    assert World(*cluster, version="1.35").feasible(pod("p", **spec)) == set(declared)


@pytest.mark.parametrize("cpu", ["1", "4"])
def test_nobody_is_evicted_for_a_missing_feature_and_declaring_it_wakes_the_pod(cpu):
    waiting = pod("p", "1", priority=9, initContainers=[RESTARTING])
    world = World(node("a"), pod("low", cpu, nodeName="a"), waiting, version="1.36")
    assert "1 node(s) didn't match Pod's required features" in world.settle()["p"]
    assert not world.evicted
    world.apply(declaring("a", RESTART))
    assert world.settle() == {"p": "a"}


def test_volcanos_pods_need_declared_features_too():
    group, task = job("j", 1)
    task["spec"]["initContainers"] = [RESTARTING]
    nodes = node("big", "64", "64Gi"), declaring("new", RESTART)
    world = JobWorld(*nodes, queue("default"), group, task, version="1.36")
    assert list(world.settle().values()) == ["new"]


def insisting(insists=True):
    driver = storage.csi_driver(reports_capacity=False)
    return driver | {"spec": {"preventPodSchedulingIfMissing": insists}}


DRIVERS = (
    *map(node, ("has", "other", "unknown")),
    storage.csi_node("has", {storage.DRIVER: None}),
    storage.csi_node("other", {"other.example.com": 9}),
    storage.storage_class("fast"),
    storage.claim("new", "fast"),
    *storage.bound("old", source={"csi": {"driver": storage.DRIVER, "volumeHandle": "h"}}),
)


@pytest.mark.parametrize("claim", ["new", "old"])
@pytest.mark.parametrize(
    ("version", "drivers", "count"),
    [
        ("1.37", [insisting()], 1),
        ("1.36", [insisting()], 3),
        ("1.37", [insisting(False)], 3),
        ("1.37", [], 3),
    ],
)
def test_a_driver_may_insist_on_being_installed(claim, version, drivers, count):
    feasible = World(*DRIVERS, *drivers, version=version).feasible(storage.user("p", claim))
    assert ("has" in feasible, len(feasible)) == (True, count)


@pytest.mark.parametrize("cure", [storage.csi_node("a", {storage.DRIVER: 3}), insisting(False)])
def test_a_pod_waits_for_the_driver(cure):
    claims = storage.storage_class("fast"), storage.claim("new", "fast")
    world = World(node("a"), insisting(), *claims, storage.user("p", "new"), version="1.37")
    assert f"1 {storage.DRIVER} CSI driver is not installed on the node" in world.settle()["p"]
    world.apply(cure)
    assert world.settle() == {"p": "a"}


def comparing(operator, value, **fields):
    return [{"key": "sla", "operator": operator, "value": value, **fields}]


@pytest.mark.parametrize(
    ("operator", "bound", "value", "tolerated"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "1000", True),
        ("Lt", "900", "850", True),
        ("Lt", "900", "900", False),
        ("Gt", "-5", "0", True),
        ("Gt", "1", str(2**63 - 1), True),
        *(("Gt", "1", odd, False) for odd in ("", "09", "+9", "9.0", "1_0", "\u0669", str(2**63))),
        *(("Gt", odd, "9", False) for odd in ("", "01", "-0", "1\n", "-" + "9" * 5000)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numeric_tolerations(operator, bound, value, tolerated):
    tainted, p = (
        node("a", taints=[taint("sla", value=value)]),
        pod("p", tolerations=comparing(operator, bound)),
    )
    assert bool(World(tainted, version="1.35").feasible(p)) is tolerated
    off = {"TaintTolerationComparisonOperators": False}
    assert not World(tainted, version="1.35", gates=off).feasible(p)


def test_numeric_tolerations_count_in_the_score_and_in_spreading():
    soft = [node(n, taints=[taint("sla", "PreferNoSchedule", n)]) for n in ("800", "950")]
    scores = World(*soft, version="1.37").scores(pod("p", tolerations=comparing("Gt", "900")))
    assert scores["TaintToleration"] == {"800": 0, "950": 300}

    app = {"app": "web"}
    hard = [node(n, zone=n, taints=[taint("sla", value=n)]) for n in ("800", "950", "990")]
    world = World(*hard, pod("old", labels=app, nodeName="990"), version="1.37")
    rules = {"topologySpreadConstraints": [spread(ZONE, app, nodeTaintsPolicy="Honor")]}
    for bound, nodes in (("900", {"950"}), ("960", {"990"})):
        assert (
            world.feasible(pod("p", labels=app, tolerations=comparing("Gt", bound), **rules))
            == nodes
        )


def test_a_pod_that_shrinks_as_a_whole_frees_its_room_when_it_has():
    shrinking = pod("old", nodeName="a", resources={"requests": {"cpu": "1"}})

    def holding(cpu):
        amounts = {"cpu": cpu}
        return with_status(shrinking, resources={"requests": amounts}, allocatedResources=amounts)

    world = World(node("a"), holding("3"), pod("p", "3"), version="1.36")
    assert "Insufficient cpu" in world.settle()["p"]
    world.apply(holding("1"))
    assert world.settle() == {"p": "a"}


@pytest.mark.parametrize(("version", "even", "skewed"), [("1.35", 95, 85), ("1.36", 72, 77)])
def test_balance(version, even, skewed):
    nodes = node("even", "10", "10Gi"), node("skewed", "10", "10Gi")
    pods = pod("e", "2", "2Gi", nodeName="even"), pod("s", "100m", "4Gi", nodeName="skewed")
    scores = World(*nodes, *pods, version=version).scores(pod("p", "1", "100Mi"))
    assert scores[BALANCED] == {"even": even, "skewed": skewed}


def balance(used, offered):
    shares = [min(n / size, 1) for n, size in zip(used, offered, strict=True) if size]
    mean = sum(shares) / len(shares)
    deviation = math.sqrt(sum((share - mean) ** 2 for share in shares) / len(shares))
    return int((1 - (abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else deviation)) * 100)


@pytest.mark.parametrize("count", [2, 3])
def test_kept_balance_scores_equal_the_formula_as_pods_come_and_go(count):
    rng = random.Random(count)
    resources = [{"name": name} for name in ("cpu", "memory", GPU)[:count]]
    world = World(plugins={BALANCED: {"args": {"resources": resources}}}, version="1.36")
    offered, held = {}, {}

    def make(build, name, amounts, **spec):
        return build(name, str(amounts[0]), str(amounts[1]), more={GPU: str(amounts[2])}, **spec)

    for step in range(120):
        for each in range(rng.choice([1, 1, 6])):
            where = f"n{rng.randrange(30)}"
            if where not in offered or rng.random() < 0.1:
                offered[where] = [rng.randint(40, 90) for _ in range(3)]
                world.apply(make(node, where, offered[where]))
            elif held and rng.random() < 0.3:
                world.delete("Pod", f"default/{held.popitem()[0]}")
            else:
                name, amounts = f"p{step}-{each}", [rng.randint(0, 9) for _ in range(3)]
                held[name] = where, amounts
                world.apply(make(pod, name, amounts, nodeName=where))
        wanted = rng.choice([(1, 7, 1), (9, 1, 2), (step % 9 + 1, 2, 3)])
        for name, score in world.scores(make(pod, "p", wanted))[BALANCED].items():
            used = [sum(a[i] for on, a in held.values() if on == name) for i in range(count)]
            after = balance([n + wanted[i] for i, n in enumerate(used)], offered[name][:count])
            assert score == 50 + (50 + after - balance(used, offered[name][:count])) // 2


# A model of 1000Mi is on one of two nodes, so it counts as 500Mi.
@pytest.mark.parametrize(("version", "score"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_image_volumes(version, score):
    images = [{"names": ["model:latest"], "sizeBytes": 1000 << 20}]
    world = World(with_status(node("a"), images=images), node("b"), version=version)

    def scores(image):
        volumes = [{"name": "v", "image": {"reference": image}}]
        return world.scores(pod("p", volumes=volumes))["ImageLocality"]

    world.apply(pod("alike", nodeName="b", volumes=[{"name": "v", "image": {"reference": "x"}}]))
    assert (scores("model"), scores("x")) == ({"a": score, "b": 0}, {"a": 0, "b": 0})


@pytest.mark.parametrize(
    ("version", "gates", "expected"),
    [
        ("1.36", {}, None),
        ("1.37", {}, {"small": 50, "large": 90}),
        ("1.34", {"StorageCapacityScoring": True}, {"small": 50, "large": 90}),
        ("1.37", {"StorageCapacityScoring": False}, None),
    ],
)
def test_storage_is_scored_by_default(version, gates, expected):
    world = World(
        storage.storage_class("local"), storage.claim("c", "local"), version=version, gates=gates
    )
    for name, size in (("small", "2Gi"), ("large", "10Gi")):
        world.apply(node(name), storage.volume(name, "local", size, at=storage.on(name)))
    assert world.scores(storage.user("p", "c")).get("VolumeBinding") == expected


@pytest.mark.parametrize(
    ("version", "ending"),
    [
        ("1.36", ""),
        (
            "1.37",
            " preemption: found a potential placement for pod on node a, preempting 2 victims",
        ),
    ],
)
def test_the_message_of_a_preemption(version, ending):
    victims = (pod(name, "2", nodeName="a") for name in "xy")
    world = World(node("a"), *victims, pod("p", "3", priority=9), version=version)
    [rejection] = world.engine.decide().rejections
    assert rejection.message == f"0/1 nodes are available: 1 Insufficient cpu.{ending}"
