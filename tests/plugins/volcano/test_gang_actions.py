"""gangpreempt and gangreclaim."""

import random

import pytest

from tests.support.builders import budget, node
from tests.support.volcano import JobWorld, conf, job, plugin, priority_class, queue

ON_N = {"nodeName": "n"}
ACTIONS = "enqueue, allocate, gangreclaim, gangpreempt"
NO_VOTE = {"enablePreemptable": False, "enableReclaimable": False}
either_action = pytest.mark.parametrize("action", ["gangpreempt", "gangreclaim"])


def contest(action, *victims, size=2, arguments=None, **spec):
    """`victims` fill the node, in the queue "b". The job "new" has a claim by `action` alone."""
    tier = ["priority", "gang", plugin("conformance", **NO_VOTE), "pdb", "capacity", "overcommit"]
    claim = {"priorityClassName": "high", "queue": "b"} if action == "gangpreempt" else {}
    return JobWorld(
        node("n"),
        priority_class("high", 100),
        *(queue(name, deserved={"cpu": "2"}) for name in "ab"),
        *victims,
        *job("new", size, **{"queue": "a", "minResources": {"cpu": "2"}} | claim | spec),
        conf=conf(tier, actions=ACTIONS, **{action: arguments or {}}),
    )


def running(name, size, min_member=None, pods=None, **spec):
    return job(name, size, min_member, queue="b", pods=ON_N | (pods or {}), **spec)


@either_action
def test_one_gang_goes_whole_though_the_gang_plugin_would_vote_no(action):
    placed = contest(action, *running("x", 2), *running("y", 2)).placed()
    assert placed in ({"x": 2, "new": 2}, {"y": 2, "new": 2})


@either_action
@pytest.mark.parametrize("whole", [True, False])
def test_surplus_goes_before_any_gang(action, whole):
    victims = [*running("x", 2, 1), *running("y", 2, 1)]
    world = contest(action, *victims, arguments={"allowWholeBundle": whole})
    assert world.placed() == {"x": 1, "y": 1, "new": 2}


@either_action
@pytest.mark.parametrize("seed", range(4))
def test_surplus_on_any_node_goes_before_a_gang(action, seed):
    victims = [*running("x", 2, 1), *running("y", 2, 1)]
    tasks = [each for each in victims if each["kind"] == "Pod"]
    for name, each in zip(random.Random(seed).sample("nopq", 4), tasks, strict=True):
        each["spec"]["nodeName"] = name
    world = contest(action, *(node(name, "1") for name in "nopq"), *victims)
    assert world.placed() == {"x": 1, "y": 1, "new": 2}


@either_action
@pytest.mark.parametrize("min_resources", [{}, {"cpu": "2"}])
def test_without_whole_bundles_no_gang_ends(action, min_resources):
    arguments = {"allowWholeBundle": False}
    world = contest(action, *running("x", 4, 3), arguments=arguments, minResources=min_resources)
    assert world.placed() == {"x": 4}


@either_action
@pytest.mark.parametrize(
    "victims",
    [
        running("x", 4, annotations={"volcano.sh/preemptable": "false"}),
        running("x", 4, pods={"annotations": {"volcano.sh/preemptable": "false"}}),
        running("x", 4, namespace="kube-system"),
        [*running("x", 4, pods={"labels": {"app": "x"}}), budget({"app": "x"}, 0)],
    ],
)
def test_what_is_protected_stays(action, victims):
    assert contest(action, *victims).placed() == {"x": 4}


@either_action
def test_nothing_is_evicted_for_pods_beyond_the_minimum(action):
    world = contest(action, *running("x", 3, 1), min_member=1, minResources={})
    assert world.placed() == {"x": 3, "new": 1}


def test_an_equal_priority_keeps_even_its_surplus():
    world = contest("gangpreempt", *running("x", 4, 1, priorityClassName="high"), minResources={})
    assert world.placed() == {"x": 4}


def test_a_queue_reclaims_no_more_than_it_deserves():
    assert contest("gangreclaim", *running("x", 4, 1), size=3).placed() == {"x": 4}
