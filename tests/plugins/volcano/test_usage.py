"""The usage plugin, on readings that the test records."""

import pytest

from moorage.plugins.volcano.nodes.node_usage import USUAL_WINDOW, NodeUsage, Reading
from tests.support.builders import node
from tests.support.volcano import JobWorld, conf, job, plugin, task
from tests.support.world import EPOCH


def with_usage(**arguments):
    return conf(["gang", plugin("usage", arguments)])


def record(world, **used):
    readings = {name: Reading(*pair, EPOCH + world.now) for name, pair in used.items()}
    world.cluster.index(NodeUsage).record({USUAL_WINDOW: readings})
    world.plugin("usage").review()


@pytest.mark.parametrize(
    ("thresholds", "feasible"),
    [
        ({}, "at unknown"),
        ({"cpu": 90}, "at cpu unknown"),
        ({"cpu": 79.5, "mem": 81}, "mem unknown"),
    ],
)
def test_a_node_over_a_threshold_is_refused(thresholds, feasible):
    nodes = map(node, ("at", "cpu", "mem", "unknown"))
    world = JobWorld(*nodes, conf=with_usage(thresholds=thresholds))
    record(world, at=(80, 80), cpu=(81, 0), mem=(0, 81))
    assert world.feasible(task("p", "j")) == set(feasible.split())


def test_scores_weigh_what_is_unused():
    world = JobWorld(*map(node, "abc"), conf=with_usage(**{"usage.weight": 2, "cpu.weight": 3}))
    record(world, a=(20, 60), b=(50, 50))
    assert world.scores(task("p", "j"))["usage"] == {"a": 140, "b": 100, "c": 0}
    world.now += 300
    assert world.scores(task("p", "j"))["usage"] == {"a": 0, "b": 0, "c": 0}


def test_only_a_new_verdict_retries_a_waiting_pod():
    world = JobWorld(node("a"), *job("j", 1, 0), conf=with_usage())
    record(world, a=(95, 10))
    assert "1 node(s) had CPU usage over 80%" in world.settle()["j-t-0"]
    record(world, a=(90, 20))
    assert world.wait(2) == []
    record(world, a=(70, 20))
    assert world.settle() == {"j-t-0": "a"}


def test_a_refusal_outlasts_a_reload_and_ends_when_its_reading_is_stale():
    world = JobWorld(node("a"), *job("j", 1), conf=with_usage())
    record(world, a=(10, 95))
    world.reload(with_usage(thresholds={"mem": 90}))
    assert world.placed() == {}
    world.now = 200
    world.apply(*job("late", 1))
    assert world.placed() == {}
    world.now = 301
    assert world.placed() == {"j": 1, "late": 1}


def test_a_reading_follows_the_name_and_not_the_row():
    world = JobWorld(node("old"), conf=with_usage())
    record(world, old=(99, 0), later=(99, 0))
    world.delete("Node", "old")
    world.apply(node("new"), node("later"))
    assert world.feasible(task("p", "j")) == {"new"}


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"thresholds": 80}, "write it like"),
        ({"thresholds": {"memory": 1}}, "thresholds.memory is unknown"),
        ({"thresholds": {"cpu": "80"}}, "thresholds.cpu is ignored"),
        ({"cpu.weight": -1}, "cpu.weight is negative"),
    ],
)
def test_bad_arguments_warn(arguments, warning):
    [said] = JobWorld().reload(with_usage(**arguments))
    assert warning in said
