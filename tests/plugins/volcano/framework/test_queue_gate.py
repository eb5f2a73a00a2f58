import copy

import pytest

from moorage.api.pod_group import GROUP_ANNOTATION
from moorage.api.volcano import QUEUE_GATE
from moorage.engine.decisions import Ungate
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.engine.reservations.support import made
from tests.simulate.command import outcome
from tests.support.builders import node
from tests.support.racks import nested_job, policy, subgroup
from tests.support.volcano import JobWorld, conf, job, plugin, priority_class, queue


def gated(name, size, min_member=None, *, gates=(QUEUE_GATE,), asks="true", pods=None, **spec):
    marks = {"annotations": {QUEUE_GATE: asks}, "schedulingGates": [{"name": g} for g in gates]}
    return job(name, size, min_member, pods=marks | (pods or {}), **{"queue": "team"} | spec)


def team(cpu):
    return queue("team", capability={"cpu": str(cpu)})


def lifted(world):
    """The pods that are newly named. The watch has yet to show them without the gate."""
    world.gang_decisions.clear()
    world.wait(2)
    named = (each.pods for each in world.gang_decisions if isinstance(each, Ungate))
    return sorted(pod.pod.metadata.name for pods in named for pod in pods)


def set_gates(world, name, *gates):
    manifest = copy.deepcopy(world.manifests["Pod", f"default/{name}"])
    manifest["spec"]["schedulingGates"] = [{"name": gate} for gate in gates]
    world.apply(manifest)


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
@pytest.mark.parametrize("nodes", [[], [node("n", "8")]])
def test_no_more_are_lifted_than_the_queue_could_run(shares, nodes):
    world = JobWorld(*nodes, team(2), *gated("j", 4, 1), conf=conf(f"gang predicates {shares}"))
    assert lifted(world) == ["j-t-0", "j-t-1"]
    world.apply(node("tiny", "1m"))
    assert lifted(world) == []
    for name in ("j-t-0", "j-t-1"):
        set_gates(world, name)
    assert (lifted(world), len(world.bound())) == ([], 2 * len(nodes))
    world.delete("Pod", "default/j-t-0")
    assert lifted(world) == ["j-t-2"]


def test_pods_that_an_earlier_leader_lifted_count():
    world = JobWorld(team(2), *gated("old", 1, gates=()), *gated("new", 2, 1))
    assert lifted(world) == ["new-t-0"]


def test_a_gang_is_lifted_whole_and_the_best_job_first():
    urgent = gated("z", 2, priorityClassName="high")
    world = JobWorld(team(3), priority_class("high", 9), *gated("a", 2), *urgent, *gated("b", 1))
    assert lifted(world) == ["b-t-0", "z-t-0", "z-t-1"]


def test_a_gang_that_lacks_pods_is_not_lifted():
    manifest, first, second = gated("j", 2)
    world = JobWorld(team(2), manifest, first)
    assert lifted(world) == []
    world.apply(second)
    assert lifted(world) == ["j-t-0", "j-t-1"]


def test_the_subgroups_that_a_gang_needs_are_lifted_whole():
    gate = {"annotations": {QUEUE_GATE: "true"}, "schedulingGates": [{"name": QUEUE_GATE}]}
    manifest = nested_job(1, policy("w", 2, 1), queue="team")
    world = JobWorld(team(2), manifest, *subgroup("w/0", 1, **gate), *subgroup("w/1", 1, **gate))
    assert lifted(world) == []
    world.apply(*subgroup("w/1", 1, first=1, **gate))
    assert lifted(world) == ["j-w1-0", "j-w1-1"]


def test_each_role_gets_its_minimum_first():
    manifest, *servers = gated("a", 2, 3, pods={"role": "ps"}, minTaskMember={"ps": 1, "w": 2})
    workers = gated("b", 2, pods={"role": "w"})[1:]
    for each in workers:
        each["metadata"]["annotations"][GROUP_ANNOTATION] = "a"
    world = JobWorld(team(3), manifest, *servers, workers[0])
    assert lifted(world) == []
    world.apply(workers[1])
    assert lifted(world) == ["a-t-0", "b-t-0", "b-t-1"]


def test_a_pod_that_is_too_large_keeps_no_other_gated():
    manifest, large, _ = gated("j", 2, 1, cpu="3")
    assert lifted(JobWorld(team(2), manifest, large, gated("j", 2, 1)[2])) == ["j-t-1"]


def test_none_is_lifted_while_better_pods_may_be_coming():
    manifest, *pods = gated("j", 3, 1)
    world = JobWorld(node("n"), team(1), manifest)
    cycles_of(world.engine).arrivals.pause = 0.1
    world.decisions()
    for each in reversed(pods):
        world.apply(each)
        assert world.engine.decide() is None
        world.now += 0.05
    assert lifted(world) == ["j-t-0"]


def test_a_gated_pod_is_told_what_lifts_the_gate():
    world = JobWorld(node("n"), team(1), *gated("j", 1, cpu="2"))
    assert "fits in its queue's capability" in world.engine.view.gated()["default/j-t-0"]


def test_a_parents_capability_holds_for_its_children_together():
    children = [queue(name, parent="team") for name in "ab"]
    jobs = [*gated("a", 2, queue="a"), *gated("b", 2, queue="b")]
    rules = conf(["gang", plugin("capacity", enableHierarchy=True)])
    assert len(lifted(JobWorld(team(3), *children, *jobs, conf=rules))) == 2


@pytest.mark.parametrize(
    "manifests",
    [
        [team(2), *gated("j", 1, asks="false")],
        [team(2), *gated("j", 1, pods={"schedulerName": "other"})],
        [team(2), *gated("j", 1, minResources={"cpu": "3"})],
        [queue("team", state="Closed"), *gated("j", 1)],
        gated("j", 1),
    ],
)
def test_the_gate_stays(manifests):
    assert lifted(JobWorld(node("n"), *manifests)) == []


def test_it_is_the_last_gate_to_go():
    world = JobWorld(node("n"), team(2), *gated("j", 1, gates=("example.com/own", QUEUE_GATE)))
    assert lifted(world) == []
    set_gates(world, "j-t-0", QUEUE_GATE)
    assert lifted(world) == ["j-t-0"]


def test_simulate_lifts_it_too():
    result = outcome([node("n"), team(2), *gated("j", 3, 1)], "-")
    assert sorted(result["placements"]) == ["default/j-t-0", "default/j-t-1"]


def test_one_overdue_job_is_let_through_to_reserve_its_queues_capability():
    busy = job("busy", 1, queue="team", pods={"nodeName": "n", "activeDeadlineSeconds": 9000})
    large = made(0, *gated("first", 2), *gated("second", 2))
    world = JobWorld(node("n", "8"), team(2), *busy, *large, gangs={"starvationSeconds": 100})
    assert lifted(world) == []
    world.wait(100)
    world.apply(node("tiny", "1m"))
    assert lifted(world) == ["first-t-0", "first-t-1"]
    for name in ("first-t-0", "first-t-1"):
        set_gates(world, name)
    world.decisions()
    assert world.job("first").told_reason == "WaitingForQueue"
    for name, seconds in (("long", 99_000), ("short", 60)):
        world.apply(*gated(name, 1, pods={"activeDeadlineSeconds": seconds}))
    assert lifted(world) == ["short-t-0"]
    world.delete("Pod", "default/busy-t-0")
    assert world.placed() == {"first": 2}
