import random

import pytest

from moorage.api.numatopology import CpuPlace
from moorage.plugins.volcano.devices.numa.machine import Machine, parse_cpus
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import container, node
from tests.support.hardware import guaranteed, numatopology
from tests.support.volcano import JobWorld, group, helm, plugin, priority_class, queue, task

SINGLE, RESTRICTED, BEST_EFFORT = "single-numa-node", "restricted", "best-effort"


def world_of(*manifests, nodes="n", weight=1):
    """The nodes have CPU to spare, so that only alignment refuses."""
    conf = helm(plugin("numa-aware", {"weight": weight}))
    world = JobWorld(queue("default"), group("j"), priority_class("high", 10), conf=conf)
    world.notices = []
    cycles_of(world.engine).handle.on_notice = world.notices.append
    world.apply(*(node(name, "64") for name in nodes.split()), *manifests)
    return world


def running(name, *cpus, of="j"):
    return guaranteed(name, of, *cpus, nodeName="n", phase="Running")


def largest_that_fits(world):
    return max((n for n in range(1, 9) if world.feasible(guaranteed("probe", "j", n))), default=0)


@pytest.mark.parametrize(
    ("free", "cpus", "admitted_by"),
    [
        ("0-7", [4], [SINGLE, RESTRICTED, BEST_EFFORT]),
        ("0-7", [3, 3], [SINGLE, RESTRICTED, BEST_EFFORT]),
        ("0-7", [6], [RESTRICTED, BEST_EFFORT]),
        ("0-7", [3, 3, 2], [BEST_EFFORT]),
        ("0-1,4-5", [3], [BEST_EFFORT]),
        ("0-1,4-5", [5], []),
        ("0-1,4-5", ["4500m"], [SINGLE, RESTRICTED, BEST_EFFORT]),
        ("0-1,4-5", ["4500m", 3], [BEST_EFFORT]),
    ],
)
def test_what_each_policy_admits(free, cpus, admitted_by):
    policies = SINGLE, RESTRICTED, BEST_EFFORT
    reports = (numatopology(policy, policy, free=free) for policy in policies)
    world = world_of(*reports, nodes=" ".join(policies))
    assert world.feasible(guaranteed("p", "j", *cpus)) == set(admitted_by)


def test_a_pods_policy_must_be_the_nodes_and_binds_only_guaranteed_pods():
    shared = numatopology("shared", policies={"TopologyManagerPolicy": SINGLE})
    reports = numatopology("n"), numatopology("other", RESTRICTED), numatopology("off", "none")
    everywhere = "n other off shared plain"
    world = world_of(*reports, shared, nodes=everywhere)
    assert world.feasible(guaranteed("p", "j", 2, policy=SINGLE)) == {"n"}
    assert world.feasible(guaranteed("p", "j", "500m", policy=SINGLE)) == {"n"}
    assert world.feasible(guaranteed("p", "j", 2, policy="snigle")) == set()
    assert world.feasible(guaranteed("p", "j", 9, policy="none")) == {"off", "shared", "plain"}
    burstable = guaranteed("p", "j", 9, policy=SINGLE, initContainers=[container("init", "1")])
    assert world.feasible(burstable) == world.feasible(task("p", "j", "9")) == {*everywhere.split()}


def test_sidecars_and_reserved_cpus_count():
    world = world_of(numatopology("n", resReserved={"cpu": "1500m"}))
    sidecar = container("side", more={"cpu": "3", "memory": "1Mi"}, restartPolicy="Always")
    assert world.feasible(guaranteed("p", "j", 2, initContainers=[sidecar])) == {"n"}
    assert world.feasible(guaranteed("p", "j", 3, initContainers=[sidecar])) == set()


def test_fewer_numa_nodes_score_higher():
    reports = numatopology("n", BEST_EFFORT), numatopology("split", BEST_EFFORT, free="2-5")
    world = world_of(*reports, nodes="n split", weight=2)
    scores = world.scores(guaranteed("p", "j", 4, policy=BEST_EFFORT))
    assert scores["numa-aware"] == {"n": 100, "split": 0}
    assert "numa-aware" not in world.scores(guaranteed("p", "j", 4))


def test_a_pod_counts_once_before_and_after_the_report_shows_it():
    world = world_of(numatopology("n"), guaranteed("a", "j", 3), guaranteed("b", "j", 2))
    assert world.placed() == {"j": 2}
    assert largest_that_fits(world) == 2
    for free in ("3-7", "3,6-7", "0-1,7"):  # the last is not what was foreseen
        world.apply(numatopology("n", free=free))
        assert largest_that_fits(world) == 2
    world.reload(helm("numa-aware"))
    assert largest_that_fits(world) == 2


@pytest.mark.parametrize("free", ["0-7", "3-7", "3,6-7"])
def test_a_restart_counts_each_pod_once_whatever_the_report_shows(free):
    manifests = [node("n", "64"), numatopology("n", free=free), running("a", 3), running("b", 2)]
    for seed in range(4):
        world = world_of(*random.Random(seed).sample(manifests, 4), nodes="")
        assert largest_that_fits(world) == 2


def test_a_gang_is_aligned_as_a_whole_or_takes_nothing():
    members = [guaranteed(f"m{n}", "g", 3) for n in range(3)]
    world = world_of(numatopology("n"), group("g", 3), *members)
    assert world.placed() == {}
    assert world.feasible(guaranteed("p", "j", 4, 4)) == {"n"}
    world.apply(numatopology("n", cells=3))
    assert world.placed() == {"g": 3}


def test_a_failed_binding_frees_its_cpus():
    world = world_of(numatopology("n"), guaranteed("a", "j", 4, 3))
    (placement,) = world.decisions(bind=False)
    assert largest_that_fits(world) == 1
    world.engine.binding_failed(placement, "refused")
    assert world.feasible(guaranteed("a", "j", 4, 4)) == {"n"}  # the room is held for it


def test_preempt_evicts_once_though_the_report_lags():
    pods = running("big", 3, of="low"), running("s1", 2, of="low"), running("s2", 2, of="low")
    pods[1]["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
    urgent = group("urgent", priorityClassName="high"), guaranteed("p", "urgent", 4)
    world = world_of(numatopology("n", free="7"), group("low"), *pods, *urgent)
    assert world.placed() == {"low": 2, "urgent": 1}
    assert world.evicted == ["big"]
    assert largest_that_fits(world) == 0


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"free": "3-1"}, "numares.cpu.allocatable"),
        ({"free": "0-99999999999"}, "numares.cpu.allocatable"),
        ({"numares": {}}, "numares"),
        ({"cpuDetail": {}}, "cpuDetail"),
        ({"cpuDetail": {"one": {}}}, "cpuDetail"),
        ({"cpuDetail": {"1": {}, "01": {}}}, "cpuDetail"),
        ({"resReserved": {"cpu": "some"}}, "resReserved.cpu"),
    ],
)
def test_a_bad_report_costs_only_its_node(spec, field):
    world = world_of(
        numatopology("n", **spec), numatopology("good"), running("a", 1), nodes="n good"
    )
    assert world.feasible(guaranteed("p", "j", 1)) == {"good"}
    assert world.feasible(task("p", "j")) == {"n", "good"}
    (notice,) = world.notices
    assert notice.startswith("Numatopology n: ")
    assert f"spec.{field}: " in notice
    world.delete("Numatopology", "n")
    assert world.feasible(guaranteed("p", "j", 1)) == {"n", "good"}


@pytest.mark.parametrize(
    ("among", "count", "taken"),
    [
        ("0-11", 4, "0-3"),
        ("1-11", 4, "4-7"),
        ("1-11", 2, "2-3"),
        ("0-2", 1, "2"),
        ("0-1,4-5,8-11", 6, "0-1,8-11"),
        ("0,4-6,8-11", 6, "4-5,8-11"),
    ],
)
def test_cpus_go_by_numa_node_socket_core_and_thread(among, count, taken):
    machine = Machine([(cpu, CpuPlace(cpu // 4, cpu // 4, cpu % 4 // 2)) for cpu in range(12)])
    assert machine.take_aligned(parse_cpus(among), count) == parse_cpus(taken)


@pytest.mark.parametrize("seed", range(3))
def test_no_pod_is_bound_that_a_kubelet_with_a_lagging_exporter_would_refuse(seed):
    """The kubelet gives a pod the lowest NUMA node with room."""
    dice, world = random.Random(seed), world_of(numatopology("n", size=8))
    owned, served = {}, 0
    for step in range(40):
        move = dice.choice(["pod", "pod", "report", "finish"])
        if move == "pod":
            world.apply(group(f"j{step}"), guaranteed(f"p{step}", f"j{step}", dice.randint(1, 6)))
        elif move == "report":
            free = set(range(16)).difference(*owned.values())
            world.apply(numatopology("n", size=8, free=",".join(map(str, free))))
        elif owned:
            del owned[gone := dice.choice(sorted(owned))]
            world.delete("Pod", f"default/{gone}")
        for name, outcome in [(d.pod.pod.metadata.name, d) for d in world.decisions()]:
            if hasattr(outcome, "node"):
                count = outcome.pod.shape.requests["cpu"] // 1000
                cells = [sorted({*range(n, n + 8)}.difference(*owned.values())) for n in (0, 8)]
                roomy = [cell for cell in cells if len(cell) >= count]
                assert roomy
                owned[name], served = roomy[0][:count], served + 1
    assert served > 4
