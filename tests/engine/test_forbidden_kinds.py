"""A kind that may not be read holds just the pods that need it, until the right is granted."""

import pytest

from moorage.api.access import Access
from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.katalyst.qos import QOS_LEVEL
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.volcano import QUEUE
from tests.support import devices, storage, volcano
from tests.support.builders import (
    HOST,
    PREFERRED,
    apart,
    budget,
    gang,
    near,
    node,
    pod,
    quota,
    term,
    weighted,
)
from tests.support.hardware import guaranteed, numatopology
from tests.support.topology import aligned, topology
from tests.support.volcano import JobWorld, helm
from tests.support.world import World

WEB = {"app": "web"}
IN_TEAM = term(HOST, WEB, namespaceSelector={"matchLabels": {"team": "a"}})
TEAM = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "default", "labels": {"team": "a"}},
}
HARD_SPREAD = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
SPREADING = {
    "PodTopologySpread": {"args": {"defaultingType": "List", "defaultConstraints": [HARD_SPREAD]}}
}
BOUND = [*storage.bound("data"), storage.csi_node("n", {storage.DRIVER: 4})]
DELAYED = [storage.storage_class("fast"), storage.claim("data", "fast")]
REPORTED = [*DELAYED, storage.csi_driver(), storage.capacity("c", "fast", "9Gi", {})]
GPUS = [
    devices.device_class(),
    devices.resource_slice("n", devices.gpus(1)),
    devices.claim("gpu", devices.request()),
]
USER = storage.user("p", "data")
CLAIMANT = devices.claimant("p", "gpu")
FULL = [pod("low", "4", nodeName="n", labels=WEB), budget(WEB, 1)]


def kind_named(world, name):
    return next(kind for kind in world.engine.kinds if repr(kind) == name)


def forbid(world, name, manifests):
    """Shows the world all but that kind. Gives the way to grant the right."""
    kind = kind_named(world, name)
    hidden = [each for each in manifests if each["kind"] == kind.name]
    world.engine.observe_access(kind, Access.FORBIDDEN)
    world.apply(*(each for each in manifests if each not in hidden))

    def grant():
        world.apply(*hidden)
        world.engine.observe_access(kind, Access.READABLE)

    return grant


def assert_held_until_granted(world, name, manifests, held="p"):
    grant = forbid(world, name, [node("n", "4"), *manifests])
    told = world.settle()
    world.now += 5  # a gang is told a little later
    assert f"lacks the right to list and watch {name}" in (told | world.settle())[held]
    assert held not in world.bound()
    assert not world.evicted
    grant()
    world.now += 5
    world.settle()
    assert world.bound()[held] == "n"


@pytest.mark.parametrize(
    ("name", "manifests", "plugins"),
    [
        ("namespaces", [TEAM, pod("p", affinity=apart(IN_TEAM))], None),
        ("namespaces", [TEAM, pod("p", labels=WEB, affinity=near(IN_TEAM))], None),
        ("namespaces", [pod("o", nodeName="n", affinity=apart(IN_TEAM)), pod("p", labels=WEB)], {}),
        ("persistentvolumeclaims", [*BOUND, USER], None),
        ("persistentvolumes", [*BOUND, USER], None),
        ("csinodes.storage.k8s.io", [*BOUND, USER], None),
        ("storageclasses.storage.k8s.io", [*DELAYED, USER], None),
        ("csidrivers.storage.k8s.io", [*REPORTED, USER], None),
        ("csistoragecapacities.storage.k8s.io", [*REPORTED, USER], None),
        ("deviceclasses.resource.k8s.io", [*GPUS, CLAIMANT], None),
        ("resourceslices.resource.k8s.io", [*GPUS, CLAIMANT], None),
        ("resourceclaims.resource.k8s.io", [*GPUS, CLAIMANT], None),
        ("poddisruptionbudgets.policy", [*FULL, pod("p", "1", priority=1)], None),
        ("services", [pod("p")], SPREADING),
        ("services", [pod("p")], {"ServiceAffinity": {"args": {"affinityLabels": [HOST]}}}),
        (
            "podgroups.scheduling.x-k8s.io",
            [*gang("g", 2, "2", nodeName="n"), pod("p", "1", priority=1)],
            None,
        ),
        (
            "noderesourcetopologies.topology.node.k8s.io",
            [topology("n", {"cpu": 2}), aligned("p", 2)],
            {"NodeResourceTopologyMatch": {}},
        ),
        (
            "customnoderesources.node.katalyst.kubewharf.io",
            [pod("p", annotations={QOS_LEVEL: "reclaimed_cores"})],
            {"ReclaimedTaints": {}},
        ),
    ],
)
def test_a_pod_that_needs_it_waits_and_is_told(name, manifests, plugins):
    assert_held_until_granted(World(plugins=plugins), name, manifests)


@pytest.mark.parametrize(
    ("name", "manifests"),
    [
        ("podgroups.scheduling.x-k8s.io", gang("g", 2)),
        ("poddisruptionbudgets.policy", [*FULL, *gang("g", 2, "1", priority=1)]),
        ("persistentvolumes", [*BOUND, *gang("g", 1, volumes=storage.mounts("data"))]),
    ],
)
def test_so_does_a_gang(name, manifests):
    assert_held_until_granted(World(), name, manifests, held="g-0")


@pytest.mark.parametrize(
    ("name", "manifests", "more"),
    [
        (
            "priorityclasses.scheduling.k8s.io",
            [volcano.priority_class("high", 9), *volcano.job("j", 1, priorityClassName="high")],
            [],
        ),
        ("resourcequotas", volcano.job("j", 1, minResources={"cpu": "2"}), ["resourcequota"]),
        (
            "numatopologies.nodeinfo.volcano.sh",
            [numatopology("n"), volcano.group("j"), guaranteed("j-t-0", "j", 2)],
            ["numa-aware"],
        ),
        (
            "hypernodes.topology.volcano.sh",
            volcano.job("j", 1, networkTopology={"mode": "hard", "highestTierAllowed": 1}),
            [volcano.plugin("network-topology-aware", {"topology.node-labels": HOST})],
        ),
        (
            "persistentvolumeclaims",
            [*BOUND, *volcano.job("j", 1, pods={"volumes": storage.mounts("data")})],
            [],
        ),
        (
            "poddisruptionbudgets.policy",
            [
                volcano.priority_class("high", 9),
                *volcano.job("low", 4, 1, pods={"nodeName": "n", "phase": "Running"}),
                *volcano.job("j", 1, priorityClassName="high", pods={"priority": 9}),
            ],
            [],
        ),
    ],
)
def test_so_does_a_job(name, manifests, more):
    assert_held_until_granted(JobWorld(conf=helm(*more)), name, manifests, held="j-t-0")


@pytest.mark.parametrize(
    ("name", "manifests"),
    [
        ("namespaces", [pod("p", affinity=apart(term(HOST, WEB, namespaceSelector={})))]),
        ("namespaces", [pod("o", nodeName="n", affinity=apart(IN_TEAM)), pod("p")]),
        ("namespaces", [pod("p", affinity={"podAffinity": {PREFERRED: [weighted(1, IN_TEAM)]}})]),
        ("csidrivers.storage.k8s.io", [*BOUND, USER]),
        ("csidrivers.storage.k8s.io", [*DELAYED, storage.volume("ready", "fast"), USER]),
        (
            "csidrivers.storage.k8s.io",
            [storage.storage_class("fast", "example.com/local"), DELAYED[1], USER],
        ),
        ("csistoragecapacities.storage.k8s.io", [*DELAYED, USER]),
        ("storageclasses.storage.k8s.io", [*storage.bound("data"), USER]),
        ("volumeattachments.storage.k8s.io", [*BOUND, USER]),
        ("devicetaintrules.resource.k8s.io", [*GPUS, CLAIMANT]),
    ],
)
def test_a_pod_that_only_comes_close_is_bound(name, manifests):
    world = World()
    forbid(world, name, [node("n"), *manifests])
    assert world.settle()["p"] == "n"


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_plain_pod_needs_only_the_essential_kinds(is_queued):
    more = ["pdb", "resourcequota", "numa-aware", "network-topology-aware"]
    world = JobWorld(conf=helm(*more)) if is_queued else World()
    essential = world.engine.essential_kinds
    assert essential == {NODE, POD, *((VOLCANO_GROUP, QUEUE) if is_queued else ())}
    for kind in set(world.engine.kinds).difference(essential, QUOTA_KINDS):
        world.engine.observe_access(kind, Access.FORBIDDEN)
    world.apply(node("n"), *(volcano.job("j", 1) if is_queued else [pod("p", "1")]))
    assert list(world.settle().values()) == ["n"]


def test_anti_affinity_in_doubt_closes_only_its_own_domain_and_evicts_nobody():
    world = World()
    carrier = pod("o", nodeName="a", affinity=apart(IN_TEAM))
    forbid(world, "namespaces", [node("a"), node("b", "1"), carrier])
    assert world.feasible(pod("p", labels=WEB)) == {"b"}
    world.apply(pod("p", "2", labels=WEB, priority=9))
    assert "watch namespaces" in world.settle()["p"]
    assert not world.evicted
    world.delete("Pod", "default/o")
    assert world.settle() == {"p": "a"}


def test_a_node_without_the_driver_is_in_doubt_where_drivers_may_forbid_that():
    world = World(version="1.37", gates={"VolumeLimitScaling": True})
    forbid(world, "csidrivers.storage.k8s.io", [node("n"), node("bare"), *BOUND])
    assert world.feasible(USER) == {"n"}


def test_volcanos_pdb_lets_nothing_be_shuffled():
    world = JobWorld(conf=helm("pdb"))
    pods = [world.info(volcano.task("t", "j"))]
    assert list(world.plugin("pdb").may_shuffle(pods)) == pods
    forbid(world, "poddisruptionbudgets.policy", [])
    assert not list(world.plugin("pdb").may_shuffle(pods))


def test_preemption_passes_over_a_gang_that_it_cannot_read():
    world = World()
    placed = [*gang("g", 2, "2", nodeName="a"), pod("single", "4", nodeName="b", priority=1)]
    manifests = [node("a", "4"), node("b", "4"), *placed, pod("p", "1", priority=9)]
    forbid(world, "podgroups.scheduling.x-k8s.io", manifests)
    assert (world.settle()["p"], world.evicted) == ("b", ["single"])


@pytest.mark.parametrize(
    ("former", "is_held"),
    [(Access.UNSERVED, True), (Access.FORBIDDEN, True), (Access.READABLE, False)],
)
def test_forbidden_quotas_hold_every_pod_unless_the_other_api_group_is_in_use(former, is_held):
    world, name = World(), "elasticquotas.scheduling.x-k8s.io"
    world.engine.observe_access(kind_named(world, "elasticquotas.scheduling.sigs.k8s.io"), former)
    if is_held:
        manifests = [quota("default", {"cpu": "1"}), pod("p", "1")]
        grant = forbid(world, name, [node("n"), *manifests])
        assert name in world.settle()["p"]
        grant()
    else:
        forbid(world, name, [node("n"), pod("p", "1")])
    assert world.settle() == {"p": "n"}
