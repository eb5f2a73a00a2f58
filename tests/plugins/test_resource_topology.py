"""NodeResourceTopologyMatch."""

import random
from itertools import product

import pytest

from moorage.api.meta import format_time
from moorage.plugins.resource_topology.ledger import ZoneLedger
from tests.support.builders import gang, node, pod
from tests.support.topology import NIC, aligned, sized, topology
from tests.support.world import EPOCH, World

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


def test_a_pod_that_leaves_frees_only_what_it_would_in_any_zone():
    world = world_of(cpus((0, 8), (4, 8)), running("six", 6), *(running(n, 2) for n in "abc"))
    assert largest(world) == 4
    world.delete("Pod", "default/a")  # by its size, it could have been in either
    assert largest(world) == 4
    world.delete("Pod", "default/six")
    assert largest(world) == 6
    world.delete("Pod", "default/b")
    world.delete("Pod", "default/c")
    assert largest(world) == 8


def full(sizes, zones=2):
    each = sum(sizes) // zones
    return [cpus(*[(0, each)] * zones), *(running(f"r{i}", n) for i, n in enumerate(sizes))]


@pytest.mark.parametrize(
    ("sizes", "zones", "asked", "victims"),
    [
        ([1] * 32, 2, [1], 1),
        ([4, 4], 2, [4], 1),
        ([2] * 8, 4, [2], 1),
        ([4] * 4, 2, [2, 2], 1),
        ([4] * 4, 2, [4, 4], 2),
        ([1] * 32, 2, [2], 3),  # two could be in different zones
        ([1] * 32, 2, [8], 0),  # it would take 15
        ([1] * 32, 4, [2], 0),  # and this 5
    ],
)
def test_victims_whose_zones_are_unknown(sizes, zones, asked, victims):
    world = world_of(*full(sizes, zones), aligned("p", *asked, priority=5))
    assert (world.settle()["p"] == "n", len(world.evicted)) == (victims > 0, victims)


def test_sizes_that_add_up_in_only_one_way_spare_a_victim():
    pods = (running(name, size) for name, size in zip("abcd", (2, 3, 3, 2), strict=True))
    world = world_of(cpus((0, 6), (2, 6)), *pods, aligned("p", 4, priority=5))
    assert (world.settle()["p"], world.evicted) == ("n", ["d"])


def test_each_preemptor_and_each_member_of_a_gang_needs_its_own_victim():
    members = gang("g", 3, containers=[sized("c", 2)], priority=5)
    world = world_of(*full([2] * 8), *members, *(aligned(n, 2, priority=5) for n in "pq"))
    world.settle()
    assert (len(world.evicted), len(world.bound())) == (5, 8)


@pytest.mark.parametrize("was_seen", [True, False])
def test_nothing_is_evicted_while_the_report_shows_a_departed_pod(was_seen):
    report, *pods = full([1] * 8)
    world = world_of(report, *pods[0 if was_seen else 2 :])
    assert largest(world) == 0
    for name in ("r0", "r1") if was_seen else ():
        world.delete("Pod", f"default/{name}")
    world.apply(aligned("p", 2, priority=5))
    assert "cannot align" in world.settle()["p"]
    world.apply(cpus((2, 4), (0, 4)))
    assert (world.settle(), world.evicted) == ({"p": "n"}, [])


def test_a_nominated_pod_evicts_no_more_while_victims_go_and_reports_lag():
    elsewhere = [running(f"o{i}", 1, priority=1) for i in range(2)]
    for each in elsewhere:
        each["spec"]["nodeName"] = "m"
    other = topology("m", {"cpu": (0, 2)})
    world = world_of(*full([1] * 8), other, *elsewhere, aligned("p", 2, priority=5), nodes="nm")
    first = world.engine.decide()
    assert len(first.victims) == 3
    for victim in first.victims:
        manifest = world.manifests["Pod", victim.key]
        ending = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        manifest["metadata"]["deletionTimestamp"] = format_time(EPOCH)
        manifest["status"]["conditions"] = [ending]
        world.apply(manifest)
    world.engine.decision_done(first)
    for victim in first.victims:
        assert "p" not in world.bound()
        world.delete("Pod", victim.key)
        world.apply(cpus((0, 4), (0, 4)) | {"topologyPolicies": [victim.key]})
        world.settle()
    assert (world.bound()["p"], world.evicted) == ("n", [])


def test_a_pod_that_an_earlier_leader_nominated_waits_for_the_report():
    report, _, *pods = full([2] * 4)
    nominated = aligned("p", 2, priority=5) | {"status": {"nominatedNodeName": "n"}}
    world = world_of(report, *pods, nominated)
    assert "cannot align" in world.settle()["p"]
    world.apply(cpus((2, 4), (0, 4)))
    assert (world.settle(), world.evicted) == ({"p": "n"}, [])


def test_one_victim_frees_its_cpus_memory_and_device_in_one_zone():
    zone = {"cpu": (0, 8), "memory": (0, "8Gi"), NIC: (0, 1)}
    plain = [running(f"r{i}", 1) for i in range(14)]
    holders = [running(name, 1, more={NIC: "1"}) for name in "ab"]
    urgent = aligned("p", 1, more={NIC: "1"}, priority=5)
    world = world_of(topology("n", zone, zone), *holders, *plain, urgent)
    assert (world.settle()["p"], world.evicted) == ("n", ["b"])


def test_a_report_that_comes_back_with_other_zones():
    world = world_of(cpus(4, 4), aligned("a", 3))
    world.settle()
    world.delete("NodeResourceTopology", "n")
    world.apply(cpus(5, 1, 1))
    assert largest(world) == 2


@pytest.mark.parametrize("seed", range(60))
def test_victims_make_room_in_their_true_zones_and_none_is_spare(seed):
    chance = random.Random(seed)
    sizes, free = {}, [6] * chance.randint(2, 3)
    zones = {}
    for number in range(7):
        size, zone = chance.randint(1, 4), chance.randrange(len(free))
        if free[zone] >= size:
            sizes[f"r{number}"], zones[f"r{number}"] = size, zone
            free[zone] -= size
    asked = min(max(free) + chance.randint(1, 2), 6)
    pods = (running(name, size) for name, size in sizes.items())
    world = world_of(cpus(*((left, 6) for left in free)), *pods, aligned("p", asked, priority=5))

    def room(gone, where):
        return [n + sum(sizes[p] for p in gone if where[p] == z) for z, n in enumerate(free)]

    if world.settle()["p"] != "n":
        assert not world.evicted
        return
    assert max(room(world.evicted, zones)) >= asked
    guesses = (
        dict(zip(sizes, z, strict=True)) for z in product(range(len(free)), repeat=len(sizes))
    )
    possible = [where for where in guesses if set(room(sizes, where)) == {6}]
    for spared in world.evicted:
        rest = set(world.evicted) - {spared}
        assert any(max(room(rest, where)) < asked for where in possible)


def test_running_pods_that_a_report_never_shows_do_not_count():
    world = world_of(cpus(4, 4), running("a", 3), running("b", 3))
    assert largest(world) == 4


def test_a_device_is_shown_though_the_cpus_never_are():
    report = topology("n", {"cpu": 4, NIC: (1, 2)})
    world = world_of(report, running("a", 3, more={NIC: "1"}))
    assert world.feasible(aligned("p", 4, more={NIC: "1"})) == {"n"}


@pytest.mark.parametrize(("has_kubelet", "later"), [(True, 4), (False, 1)])
def test_a_pod_counts_for_three_minutes_after_its_kubelet_starts_it(has_kubelet, later):
    world = world_of(cpus(4), aligned("a", 3))
    world.settle()
    status = {"phase": "Running", "startTime": format_time(EPOCH + world.now)}
    status["containerStatuses"] = [{"name": "c0"}] * has_kubelet
    world.apply(world.manifests["Pod", "default/a"] | {"status": status})
    world.now += 170
    assert largest(world) == 1
    world.now += 40
    assert largest(world) == later


@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted"])
@pytest.mark.parametrize("zones", [[FOUR] * 200, [{"cpu": "lots"}]])
def test_a_bad_report_closes_no_node_under_other_policies(policy, zones):
    assert world_of(topology("n", *zones, policy=policy), aligned("p", 2)).settle() == {"p": "n"}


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
    assert not world.profile.unbatchable(world.info(aligned("q", 2)))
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
