"""NodeResourceTopologyMatch."""

import random

import pytest

from moorage.plugins.resource_topology.ledger import ZoneLedger
from tests.support.builders import gang, node, pod
from tests.support.topology import NIC, aligned, sized, topology
from tests.support.world import World

NAME = "NodeResourceTopologyMatch"
FOUR = {"cpu": 4, "memory": "8Gi"}
SIDECAR = sized("side", 3, restartPolicy="Always")


def world_of(*manifests, nodes="n", **strategy):
    machines = [node(name, "64", "256Gi", more={NIC: "16"}) for name in nodes]
    return World(*machines, *manifests, plugins={NAME: {"args": {"scoringStrategy": strategy}}})


def running(name, *cpus, **fields):
    return aligned(name, *cpus, nodeName="n", phase="Running", **fields)


def cpus(*zones):
    return topology("n", *({"cpu": each} for each in zones))


def largest(world):
    """The most CPUs that one more container could have."""
    return max((n for n in range(1, 20) if world.feasible(aligned("probe", n))), default=0)


@pytest.mark.parametrize(
    ("zones", "settings", "subject", "refusal"),
    [
        ([FOUR, FOUR], {}, aligned("p", 4), ""),
        ([FOUR, FOUR], {}, aligned("p", 5), "container"),
        ([FOUR, FOUR], {}, aligned("p", 1, memory="9Gi"), "container"),
        ([FOUR, FOUR], {}, aligned("p", 3, 3), ""),
        ([FOUR, FOUR], {}, aligned("p", 3, 3, 2), "container"),
        ([FOUR, {"cpu": 2, "memory": "8Gi"}], {}, aligned("p", 2, 4), "container"),
        ([FOUR, FOUR], {"scope": "pod"}, aligned("p", 3, 3), "pod"),
        ([FOUR, FOUR], {"scope": "pod"}, aligned("p", 2, 2, initContainers=[sized("i", 4)]), ""),
        ([FOUR, FOUR], {}, aligned("p", 1, initContainers=[sized("i", 5)]), "init container"),
        ([FOUR], {}, aligned("p", 4, initContainers=[sized("i", 4)]), ""),
        ([FOUR], {}, aligned("p", 2, initContainers=[SIDECAR]), "container"),
        ([FOUR], {"scope": "pod"}, aligned("p", 2, initContainers=[SIDECAR]), "pod"),
        ([{"cpu": 2}], {}, aligned("p", 1, initContainers=[SIDECAR]), "sidecar container"),
        ([FOUR, FOUR], {"policy": "restricted"}, aligned("p", 5), ""),
        ([FOUR, FOUR], {}, pod("p", "7", "12Gi"), ""),
        ([FOUR | {NIC: 1}] * 2, {}, pod("p", "7", more={NIC: "1"}), ""),
        ([FOUR | {NIC: 1}] * 2, {}, pod("p", more={NIC: "2"}), "container"),
        ([{"cpu": 4}, {"cpu": 1, NIC: 1}], {}, aligned("p", 2, more={NIC: "1"}), "container"),
        ([{"cpu": 4}], {}, aligned("p", 2, memory="99Gi", more={NIC: "9"}), ""),
    ],
)
def test_what_a_kubelet_would_admit(zones, settings, subject, refusal):
    fit = world_of(topology("n", *zones, **settings)).fit(subject)
    assert dict(fit.reasons()) == ({f"cannot align {refusal}": 1} if refusal else {})


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
@pytest.mark.parametrize(
    ("policy", "fitting"),
    [("SingleNUMANodePodLevel", 0), ("SingleNUMANodeContainerLevel", 1), ("RestrictedPodLevel", 2)],
)
def test_the_former_spelling(version, policy, fitting):
    former = {"apiVersion": f"topology.node.k8s.io/{version}", "topologyPolicies": [policy]}
    world = world_of(topology("n", FOUR, FOUR) | former | {"attributes": []})
    assert sum(bool(world.feasible(aligned("p", *sizes))) for sizes in ([3, 3], [5])) == fitting


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        # The first node's zones give (50 + 75) / 2 and (75 + 87) / 2, and the worse counts.
        ({}, (62, 90)),
        ({"resources": [{"name": "cpu", "weight": 3}]}, (56, 88)),
        ({"type": "MostAllocated"}, (18, 9)),
        ({"type": "BalancedAllocation"}, (96, 99)),
    ],
)
def test_scores_by_allocation(strategy, expected):
    world = world_of(
        topology("a", {"cpu": 4, "memory": "4Gi"}, {"cpu": 8, "memory": "8Gi"}),
        topology("b", {"cpu": 16, "memory": "16Gi"}, {"cpu": 0, "memory": "0"}),
        topology("c", FOUR, policy="best-effort"),
        nodes="abcd",
        **strategy,
    )
    scores = world.scores(aligned("p", 2))[NAME]
    assert scores == dict(zip("abcd", (*expected, 0, 0), strict=True))
    assert set(world.scores(pod("p", "2"))[NAME].values()) == {100}


def test_scores_by_the_number_and_distance_of_zones():
    distances = [[10, 11, 20], [11, 10, 20], [20, 20, 10]]
    sizes = {"a": (8, 1, 1), "b": (4, 4, 1), "c": (4, 1, 4), "d": (2, 2, 2), "e": (1, 1, 1)}
    reports = [
        topology(name, *({"cpu": n} for n in each), policy="restricted", distances=distances)
        for name, each in sizes.items()
    ]
    world = world_of(*reports, nodes="abcde", type="LeastNUMANodes")
    assert world.scores(aligned("p", 6))[NAME] == {"a": 94, "b": 82, "c": 76, "d": 70, "e": 0}


def test_pods_count_until_the_report_shows_them_and_only_once():
    world = world_of(cpus(4, 4), *(aligned(name, 3) for name in "abc"))
    assert "1 cannot align container" in world.settle()["c"]
    assert largest(world) == 1
    world.apply(cpus((1, 4), 4))  # it shows one of them
    assert largest(world) == 1
    world.apply(cpus((1, 4), (1, 4)))
    assert largest(world) == 1
    assert len(world.bound()) == 2


def test_a_gang_gets_no_more_than_the_zones_hold():
    size = {"containers": [sized("c", 3)]}
    world = world_of(cpus(4, 4), *gang("three", 3, **size), *gang("two", 2, **size))
    world.settle()
    assert set(world.bound()) == {"two-0", "two-1"}


def test_another_schedulers_pod_counts_too():
    world = world_of(cpus(4, 2))
    assert largest(world) == 4
    world.apply(aligned("foreign", 3, nodeName="n", schedulerName="other"))
    assert largest(world) == 2


def test_what_a_kubelet_never_hands_out_is_not_counted_for_good():
    untracked = topology("n", {"cpu": (2, 4), "memory": "8Gi"})
    world = world_of(
        untracked, running("whole", 2, memory="6Gi"), running("part", "1500m", memory="6Gi")
    )
    assert world.feasible(aligned("p", 2, memory="8Gi")) == {"n"}


def test_a_pod_that_leaves_frees_its_zone_only_if_that_is_certain():
    world = world_of(cpus((0, 8), (4, 8)), running("six", 6), running("two", 2), running("four", 4))
    assert largest(world) == 4
    world.delete("Pod", "default/two")  # by its size, it could have been in either
    assert largest(world) == 4
    world.delete("Pod", "default/six")
    assert largest(world) == 6
    world.delete("Pod", "default/four")
    assert largest(world) == 8


def test_preemption_evicts_only_what_certainly_opens_a_zone():
    placed = [running("low", 4), running("high", 4, priority=9), aligned("p", 6, priority=5)]
    in_doubt = world_of(cpus((4, 8), (0, 4)), *placed)
    assert "cannot align" in in_doubt.settle()["p"]
    assert not in_doubt.evicted
    placed[1] = running("high", 2, priority=9)
    certain = world_of(cpus((4, 8), (2, 4)), *placed)
    assert (certain.settle()["p"], certain.evicted) == ("n", ["low"])


def test_a_report_that_frees_a_zone_wakes_the_pod():
    world = world_of(cpus((1, 4)), aligned("p", 3))
    assert "cannot align" in world.settle()["p"]
    world.apply(cpus(4))
    assert world.settle() == {"p": "n"}


@pytest.mark.parametrize(
    ("zones", "fault"),
    [
        ([{"cpu": "lots"}], "zones: node-0: allocatable:"),
        ([], "zones: add one"),
        ([{"cpu": 1}] * 129, "zones has 129 NUMA nodes, over moorage's limit"),
    ],
)
def test_a_bad_report_closes_only_its_own_node_and_only_to_pods_that_need_it(zones, fault):
    world = world_of(topology("a", *zones), topology("b", FOUR), nodes="ab")
    assert world.feasible(aligned("p", 1)) == {"b"}
    assert f"NodeResourceTopology a: {fault}" in world.fit(aligned("p", 5)).message()
    assert world.feasible(pod("p", "1")) == {"a", "b"}


def test_it_keeps_no_state_and_ends_no_streak_without_reports():
    world = world_of(aligned("p", 2), nodes="ab")
    assert not world.profile.unsteady(world.info(aligned("q", 2)))
    assert world.settle()["p"] in "ab"
    assert ZoneLedger not in world.cluster._indexes


@pytest.mark.parametrize("seed", range(25))
def test_it_admits_just_what_the_kubelets_do_while_reports_lag(seed):
    """Kubelets give each container the lowest zone with room, and report now and then."""
    chance, names = random.Random(seed), "abc"
    free = {name: [8] * chance.randint(1, 4) for name in names}
    held, refused = {}, 0

    def report(name):
        return topology(name, *({"cpu": (left, 8)} for left in free[name]))

    world = world_of(*map(report, names), nodes=names)
    for step in range(80):
        if held and chance.random() < 0.3:  # a kubelet's report follows each pod that ends
            where, zones = held.pop(gone := chance.choice(sorted(held)))
            for zone, size in zones:
                free[where][zone] += size
            world.delete("Pod", f"default/{gone}")
            world.apply(report(where))
        if chance.random() < 0.2:
            world.apply(report(chance.choice(names)))
        name, sizes = f"p{step}", [chance.randint(1, 6) for _ in range(chance.randint(1, 2))]
        world.apply(aligned(name, *sizes))
        if (where := world.settle()[name]) not in free:
            assert not any(_zones_for(sizes, list(zones)) for zones in free.values())
            world.delete("Pod", f"default/{name}")
            refused += 1
            continue
        held[name] = where, _zones_for(sizes, free[where])
        assert held[name][1]
    assert 0 < refused < 80


def _zones_for(sizes, free):
    taken = []
    for size in sizes:
        zone = next((zone for zone, left in enumerate(free) if left >= size), None)
        if zone is None:
            return None
        free[zone] -= size
        taken.append((zone, size))
    return taken
