"""Extended resources that a DeviceClass serves."""

from collections import Counter

import pytest

from moorage.api.devices import RESOURCE_CLAIM
from tests.plugins.devices.support import CANNOT, WritingJobWorld, WritingWorld
from tests.support.builders import GPU, container, gang, node, pod
from tests.support.devices import (
    allocated,
    claim,
    claimant,
    device_class,
    gpus,
    leftover,
    resource_slice,
    shared,
)
from tests.support.volcano import helm, job, queue
from tests.support.world import World

SERVING = device_class(extendedResourceName=GPU)
IMPLICIT = "deviceclass.resource.kubernetes.io/gpu"


def gpu_node(name, count, **fields):
    return node(name, **fields), resource_slice(name, gpus(count))


def asking(name, count=1, cpu=None, resource=GPU, **fields):
    return pod(name, cpu, more={resource: str(count)}, **fields)


def work_for(*manifests, **options):
    [placement] = World(*manifests, **options).decisions(bind=False)
    return placement.pre_bind_writes[0]


def test_each_node_serves_the_name_its_own_way_and_none_beyond_what_it_has():
    plugin = gpu_node("plugin", 8, more={GPU: "1"})
    emptied = gpu_node("emptied", 1, more={GPU: "0"})
    world = WritingWorld(SERVING, *plugin, *emptied, *gpu_node("dra", 2), node("bare"))
    world.apply(*(asking(f"p{n}") for n in range(5)))
    *placed, message = world.settle().values()
    assert Counter(placed) == {"plugin": 1, "emptied": 1, "dra": 2}
    assert f"1 Insufficient {GPU}, 3 cannot allocate all claims." in message
    assert len(world.cluster.objects(RESOURCE_CLAIM)) == 3
    world.delete("Pod", f"default/p{placed.index('dra')}")
    assert world.settle() == {"p4": "dra"}


def test_a_pod_follows_the_class_as_it_comes_and_goes():
    world = WritingWorld(*gpu_node("n", 2), asking("p"))
    assert f"Insufficient {GPU}" in world.settle()["p"]
    world.apply(SERVING)
    assert world.settle() == {"p": "n"}
    world.delete("DeviceClass", "gpu")
    world.apply(asking("q"))
    assert f"Insufficient {GPU}" in world.settle()["q"]


@pytest.mark.parametrize(("version", "nodes"), [("1.35", set()), ("1.36", {"n"})])
def test_the_implicit_name_needs_the_gate(version, nodes):
    world = World(device_class(), *gpu_node("n", 1), version=version)
    assert world.feasible(asking("p", resource=IMPLICIT)) == nodes


def test_a_profile_that_allocates_no_devices_does_not_count_on_them():
    without = {"schedulerName": "plain", "plugins": {"DynamicResources": {"enabled": False}}}
    world = World(SERVING, *gpu_node("n", 2), profiles=[{"schedulerName": "moorage"}, without])
    world.apply(asking("p"), asking("q", schedulerName="plain"))
    outcomes = world.settle()
    assert outcomes["p"] == "n"
    assert f"Insufficient {GPU}" in outcomes["q"]


def test_the_newest_class_serves_a_name_and_then_the_first_by_name():
    classes = [device_class(name, extendedResourceName=GPU) for name in ("a", "c", "b")]
    for each, year in zip(classes, (2020, 2021, 2021), strict=True):
        each["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    [booking] = work_for(*classes, *gpu_node("n", 1), asking("p")).bookings
    assert booking.claim.spec.devices.requests[0].exactly.device_class_name == "b"


@pytest.mark.parametrize(
    ("version", "containers", "counts", "uses"),
    [  # i is an init container, s a sidecar and c a main one, each with what it asks for
        ("1.36", "c1 c0 c2", {0: 1, 2: 2}, {0: [0], 2: [2]}),
        ("1.34", "i1 c2", {0: 1, 1: 2}, {0: [0], 1: [1]}),
        ("1.36", "i1 c2 c1", {1: 2, 2: 1}, {0: [1], 1: [1], 2: [2]}),
        ("1.36", "i4 c2 c1", {0: 1, 1: 2, 2: 1}, {0: [1, 2, 0], 1: [1], 2: [2]}),
        ("1.36", "i2 i3 c1", {1: 2, 2: 1}, {0: [2, 1], 1: [2, 1], 2: [2]}),
        ("1.36", "s1 i1 c0", {0: 1, 1: 1}, {0: [0], 1: [1]}),
        ("1.36", "i1 s1 c0", {1: 1}, {0: [1], 1: [1]}),
    ],
)
def test_containers_become_requests(version, containers, counts, uses):
    spec = {"initContainers": [], "containers": []}
    for index, (kind, count) in enumerate(containers.split()):
        sidecar = {"restartPolicy": "Always"} if kind == "s" else {}
        made = container(str(index), "1m", more={GPU: count}, **sidecar)
        spec["containers" if kind == "c" else "initContainers"].append(made)
    work = work_for(SERVING, *gpu_node("n", 8), pod("p", **spec), version=version)
    requests = work.bookings[0].claim.spec.devices.requests
    name = "container-{}-request-1".format
    assert [(r.name, r.exactly.count) for r in requests] == [(name(i), counts[i]) for i in counts]
    found = {}
    for each in work.mappings:
        found.setdefault(int(each.container_name), []).append(each.request_name)
    assert found == {user: list(map(name, used)) for user, used in uses.items()}


def test_a_claim_and_an_extended_resource_get_different_devices():
    both = claimant("p", "c", more={GPU: "1"})
    bookings = work_for(SERVING, *gpu_node("n", 2), claim("c"), both).bookings
    assert [b.allocation.devices.results[0].device for b in bookings] == ["gpu-0", "gpu-1"]
    assert CANNOT in World(SERVING, *gpu_node("n", 1), claim("c"), both).settle()["p"]


def test_more_than_a_claim_holds_can_still_come_from_a_device_plugin():
    world = World(SERVING, *gpu_node("dra", 40), node("plugin", more={GPU: "40"}))
    assert world.feasible(asking("p", 33)) == {"plugin"}


def test_scores_count_the_devices_of_the_class():
    fit = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU}]}}
    balance = {"resources": [{"name": "cpu"}, {"name": GPU}]}
    plugins = {
        "NodeResourcesFit": {"args": fit},
        "NodeResourcesBalancedAllocation": {"args": balance},
    }
    manifests = [
        SERVING,
        *gpu_node("busy", 4),
        *gpu_node("idle", 4),
        node("plugin", more={GPU: "2"}),
    ]
    manifests.append(allocated(claim("other"), "busy", "gpu-0", "gpu-1"))
    scores = World(*manifests, plugins=plugins, version="1.35").scores(asking("p", cpu="1"))
    assert scores["NodeResourcesFit"] == {"busy": 75, "idle": 25, "plugin": 50}
    assert scores["NodeResourcesBalancedAllocation"] == {"busy": 75, "idle": 100, "plugin": 87}
    scores = World(*manifests, plugins=plugins).scores(asking("p", cpu="1"))
    assert scores["NodeResourcesFit"] == {"busy": 0, "idle": 0, "plugin": 50}


@pytest.mark.parametrize(("cpu", "victim"), [("1", "on-plugin"), ("4", "on-dra")])
def test_preemption_frees_a_device_plugins_amount_or_room_beside_a_free_device(cpu, victim):
    world = WritingWorld(SERVING, node("plugin", "2", more={GPU: "1"}), *gpu_node("dra", 1))
    world.apply(
        asking("on-plugin", nodeName="plugin"), pod("on-dra", "4", nodeName="dra", priority=1)
    )
    world.apply(asking("p", cpu=cpu, priority=9))
    assert (world.settle(), world.evicted) == ({"p": victim.removeprefix("on-")}, [victim])


def test_a_gang_evicts_no_more_than_it_needs_beside_its_devices():
    world = WritingWorld(SERVING, *gpu_node("n", 2, cpu="5"))
    world.apply(pod("small", "2", nodeName="n"), pod("large", "3", nodeName="n", priority=1))
    world.apply(*gang("g", 2, "1500m", more={GPU: "1"}, priority=9))
    assert (set(world.settle().values()), world.evicted) == ({"n"}, ["large"])


def test_a_claim_from_an_earlier_attempt_is_deleted_whatever_like_pods_were_told():
    world = WritingWorld(SERVING, *gpu_node("n", 1), leftover("q", "gpu-0"))
    world.apply(asking("p"), asking("q"))
    messages = [getattr(each, "message", "") for each in world.decisions()]
    assert messages[1].endswith("extended resource claim. deletion of ResourceClaim completed")
    assert len(world.bound()) == 1


@pytest.mark.parametrize("by_queues", [False, True])
def test_a_gangs_claims_from_an_earlier_attempt_go_together(by_queues):
    more = {"more": {GPU: "1"}}
    members = job("g", 3, pods=more) if by_queues else gang("g", 3, **more)
    names = [each["metadata"]["name"] for each in members if each["kind"] == "Pod"]
    left = [leftover(name, f"gpu-{n}") for n, name in enumerate(names)]
    manifests = SERVING, *gpu_node("n", 3), *left, *members
    world = WritingJobWorld(queue("default"), *manifests) if by_queues else WritingWorld(*manifests)
    post_filter_writes = [
        chore for each in world.decisions() for chore in getattr(each, "post_filter_writes", ())
    ]
    assert [len(chore.claims) for chore in post_filter_writes] == [3]
    world.now += 20
    world.settle()
    assert sorted(world.bound()) == names


def test_a_gang_waits_for_devices_and_starts_when_they_are_free():
    world = WritingWorld(SERVING, *gpu_node("n", 2), asking("first", 2))
    world.settle()
    world.apply(*gang("g", 2, more={GPU: "1"}))
    assert all(CANNOT in message for message in world.settle().values())
    world.delete("Pod", "default/first")
    assert list(world.settle().values()) == ["n", "n"]


@pytest.mark.parametrize("devices", [gpus(4), [shared("card", "4", {"default": "1"})]])
def test_queues_admit_and_share_by_the_devices_of_the_class(devices):
    def work(name):
        return job(
            name, 4, 1, cpu="1m", queue=name, minResources={GPU: "1"}, pods={"more": {GPU: "1"}}
        )

    manifests = SERVING, node("n"), queue("a", 3), queue("b", 1), *work("a"), *work("b")
    world = WritingJobWorld(*manifests, conf=helm("binpack"))
    world.settle()
    assert world.bound() == {}
    world.apply(resource_slice("n", devices))
    world.settle()
    assert Counter(name[0] for name in world.bound()) == {"a": 3, "b": 1}
