"""Volcano's PodGroups and Queues under the default profile."""

import pytest

from tests.support.builders import node, pod
from tests.support.volcano import JobWorld, group, job, queue, task
from tests.support.world import World

OURS = {"schedulerName": "moorage"}
CAPPED = queue("q", capability={"cpu": "3"})


def bound_jobs(world):
    world.decisions()
    return "".join(sorted(name[0] for name in world.bound()))


def test_a_group_starts_whole():
    world = World(node("n", "2"), *job("a", 3, pods=OURS))
    assert bound_jobs(world) == ""
    world.apply(node("m", "2"))
    assert bound_jobs(world) == "aaa"


def test_a_group_waits_for_each_role():
    workers = [task(f"a{n}", "a", role="worker", **OURS) for n in range(2)]
    world = World(node("n"), group("a", 2, minTaskMember={"master": 1, "worker": 1}), *workers)
    assert 'still needs 1 of the role "master"' in world.settle()["a0"]
    world.apply(task("a2", "a", role="master", **OURS))
    assert bound_jobs(world) == "aaa"


@pytest.mark.parametrize(
    "relief",
    [
        pytest.param(lambda world: world.delete("Pod", "default/a-t-0"), id="a pod goes"),
        pytest.param(lambda world: JobWorld.change(world, "default/a-t-0", "Failed"), id="fails"),
        pytest.param(
            lambda world: JobWorld.change(world, "default/a-t-0", terminating=True), id="terminates"
        ),
        pytest.param(lambda world: world.apply(queue("q", capability={"cpu": "4"})), id="raised"),
        pytest.param(lambda world: world.apply(group("a", 2)), id="the other job moves"),
        pytest.param(lambda world: world.apply(group("b", 2)), id="it moves"),
        pytest.param(
            lambda world: world.delete("PodGroup", "default/a"), id="the other group goes"
        ),
    ],
)
def test_a_capability_holds_until_it_has_room(relief):
    jobs = [*job("a", 2, queue="q", pods=OURS), *job("b", 2, queue="q", pods=OURS)]
    world = World(node("n", "8"), CAPPED, *jobs)
    told = world.decisions()[-1]
    assert (told.reason, bound_jobs(world)) == ("WaitingForQueue", "aa")
    assert "Queue q is at its capability: cpu: 2 in use + 2 requested > 3" in told.message
    relief(world)
    assert bound_jobs(world).endswith("bb")


def test_a_parents_capability_holds():
    queues = [CAPPED, queue("x", parent="q"), queue("y", parent="q")]
    jobs = [*job("a", 2, queue="x", pods=OURS), *job("b", 2, queue="y", pods=OURS)]
    assert bound_jobs(World(node("n", "8"), *queues, *jobs)) == "aa"


@pytest.mark.parametrize(("make", "name"), [(World, "moorage"), (JobWorld, "volcano")])
def test_another_schedulers_pods_count_against_a_capability(make, name):
    theirs = job("a", 2, queue="q", pods={"schedulerName": "other", "nodeName": "n"})
    ours = job("b", 2, queue="q", pods={"schedulerName": name})
    world = make(node("n", "8"), CAPPED, *theirs, *ours)
    assert bound_jobs(world) == "aa"
    world.delete("Pod", "default/a-t-0")
    assert bound_jobs(world) == "abb"


@pytest.mark.parametrize(
    ("before", "told"), [([], "there is no Queue"), ([queue("q", state="Closed")], "is Closed")]
)
def test_a_group_waits_for_an_open_queue_and_stops_no_other_pod(before, told):
    world = World(node("n"), *before, *job("a", 1, queue="q", pods=OURS), pod("plain"))
    assert told in world.settle()["a-t-0"]
    assert bound_jobs(world) == "p"
    world.apply(queue("q"))
    assert bound_jobs(world) == "ap"


def test_a_pod_of_a_higher_priority_makes_room_in_its_queue():
    low = job("a", 3, 1, queue="q", pods=OURS | {"nodeName": "n"})
    world = World(
        node("n", "8"), CAPPED, *low, *job("b", 1, queue="q", pods=OURS | {"priority": 9})
    )
    assert (bound_jobs(world), len(world.evicted)) == ("aab", 1)
