"""Decisions that take too long, on a clock that only the slow pods' filter moves."""

import pytest

from moorage.engine.framework.plugin import Filter, NoArgs
from tests.support.builders import HOST, gang, node, pod
from tests.support.volcano import JobWorld, job
from tests.support.world import World

GAVE_UP = "the decision was given up after 2"


class Slow(Filter):
    """Spends the seconds in a pod's label, a tenth at a time."""

    def __init__(self, world):
        super().__init__(NoArgs(), world.cluster)
        self.world, self.spent = world, 0.0
        world.cluster.time_limit.clock = lambda: self.spent
        world.profile.filters = [*world.profile.filters, self]

    def signatures(self, pods):
        return [pod.shape.labels.get("seconds") for pod in pods]

    def filter(self, pod, survivors):
        for _ in range(round(10 * float(pod.shape.labels.get("seconds", 0)))):
            self.spent += 0.1
            self.world.now += 0.1
            self.cluster.time_limit.check()
        return ()


def slow(name, seconds=100, **fields):
    return pod(name, "1", labels={"seconds": str(seconds), "name": name}, **fields)


def test_a_pod_past_the_limit_waits_with_a_message_and_the_others_go_on():
    world = World(node("a"), slow("slow"), pod("plain", "1"), slow("bearable", 1.5))
    plugin = Slow(world)
    outcome = world.settle()
    assert outcome["slow"].startswith(GAVE_UP)
    assert (outcome["plain"], outcome["bearable"]) == ("a", "a")
    assert plugin.spent == pytest.approx(3.5, abs=0.2)


def test_pods_of_one_shape_run_out_of_time_together():
    replicas = [pod(f"p{i}", "1", labels={"seconds": "100"}) for i in range(20)]
    world = World(node("a"), *replicas)
    plugin = Slow(world)
    assert all(message.startswith(GAVE_UP) for message in world.settle().values())
    assert plugin.spent < 2.2


def test_it_is_tried_ever_less_often():
    world = World(node("a"), slow("slow"))
    plugin = Slow(world)
    while world.now < 3600:
        world.decisions()
        world.now = world.engine.next_alarm()
    assert 4 < plugin.spent < 45


def test_a_gang_that_is_given_up_half_seated_leaves_nothing_behind():
    victims = [pod(f"low{i}", "4", nodeName=f"n{i}") for i in range(8)]
    members = gang("job", 8, "4", priority=5, labels={"seconds": "0.2"})
    world = World(*(node(f"n{i}") for i in range(8)), *victims, *members)
    Slow(world)
    before = dict(world.cluster.pod_rows)
    assert {message[: len(GAVE_UP)] for message in world.settle().values()} == {GAVE_UP}
    assert world.cluster.pod_rows == before
    assert (world.evicted, world.cluster.lifted, len(world.engine.state.nominations)) == (
        [],
        set(),
        0,
    )
    assert world.feasible(pod("peer", "1")) == set()


def test_a_job_is_given_up_too():
    world = JobWorld(
        node("a"), *job("slow", 2, pods={"labels": {"seconds": "9"}}), *job("plain", 2)
    )
    Slow(world)
    assert world.placed() == {"plain": 2}


@pytest.mark.parametrize("seconds", [0.1, 100])
def test_many_slow_pods_of_one_namespace_hold_up_no_other(seconds):
    world = World(node("a", "500", pods=500), *(slow(f"p{i}", seconds) for i in range(100)))
    Slow(world)
    world.apply(pod("plain", "1", namespace="other"))
    while world.act(world.engine.decide())[0].pod.key != "other/plain":
        pass
    assert world.now < 2.5
    assert len(world.settle()) >= 90  # with nobody else waiting, they get all the time


def test_gangs_that_are_placed_slowly_hold_up_no_other_namespace_either():
    gangs = [each for i in range(30) for each in gang(f"g{i}", 2, labels={"seconds": "0.2"})]
    world = World(node("a"), *gangs, pod("plain", "1", namespace="other"))
    Slow(world)
    while world.act(world.engine.decide())[0].pod.key != "other/plain":
        pass
    assert world.now < 2.5


def test_a_pod_that_is_held_back_loses_no_room_to_one_that_it_would_evict():
    world = World(node("a"), node("b", "1"), slow("slow", 1.5, nodeSelector={HOST: "b"}))
    Slow(world)
    world.settle()
    world.apply(pod("urgent", "4", priority=9), pod("low", "4", namespace="other"))
    assert (world.settle()["urgent"], world.evicted) == ("a", [])


@pytest.mark.parametrize(("others_wait", "placed"), [(False, 2000), (True, 0)])
def test_a_large_gang_has_over_four_seconds_only_while_nobody_waits(others_wait, placed):
    group, first, *rest = gang("job", 2000)
    first["metadata"]["labels"]["seconds"] = "2.2"  # it is judged twice
    world = World(node("a", pods=2000), group, first, *rest)
    Slow(world)
    world.cluster.time_limit.others_wait = lambda: others_wait
    world.settle()
    assert len(world.bound()) == placed
