"""Asking the engine what it would do, alone or in a trial."""

import itertools
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from moorage.engine import OutOfTime, TooSlow
from tests.support.builders import gang, node, pod
from tests.support.world import World


def pending(world, name):
    return next(p for p in world.engine.view.pending_pods() if p.key == f"default/{name}")


def placed(world, name):
    return world.cluster.placed(f"uid-default-{name}")


def where(world, name, **options):
    proposal = world.engine.propose(pending(world, name), **options)
    nodes = [world.cluster.names[seat.row] for seat in proposal.seats]
    return proposal.fits, nodes, [victim.key for victim in proposal.victims]


def snapshot(cluster):
    pods = [list(each.values()) for each in cluster.pods]
    return list(cluster.nodes), pods, cluster.resources["cpu"].free.tolist(), set(cluster.lifted)


def test_a_pods_own_nomination_wins_unless_it_is_ignored():
    nominated = pod("p", "1") | {"status": {"nominatedNodeName": "small"}}
    world = World(node("small", "2"), node("large", "16"), nominated)
    assert where(world, "p") == (True, ["small"], [])
    assert where(world, "p", ignore_nomination=True) == (True, ["large"], [])
    assert world.engine.view.nominated_node(pending(world, "p")) == "small"


def test_only_the_given_nodes_of_the_pool_are_tried():
    nodes = [node(name, labels={"pool": "ours"}) for name in ("free", "full")]
    pods = pod("low", "4", nodeName="full"), pod("p", "1", priority=9)
    world = World(*nodes, node("outside"), *pods, nodeSelector="pool=ours")
    others = ~world.cluster.mask(world.cluster.rows["free"])
    assert where(world, "p") == (True, ["free"], [])
    assert where(world, "p", nodes=others) == (False, ["full"], ["default/low"])
    assert where(world, "p", nodes=others, evicting=False) == (False, [], [])


@pytest.mark.parametrize("fails", [False, True])
def test_proposals_build_on_each_other_in_a_trial_and_all_is_undone(fails):
    running = pod("low", "4", nodeName="a"), pod("kept", "0", nodeName="a", priority=9)
    waiting = pod("high", "3", priority=9), pod("small", "1"), *gang("g", 2, "500m")
    world = World(node("a"), *running, *waiting)
    engine, before = world.engine, snapshot(world.cluster)
    key = pending(world, "g-0").shape.gang
    with pytest.raises(KeyError) if fails else nullcontext(), engine.trial() as trial:
        assert not engine.propose(key).fits
        trial.apply(engine.propose(pending(world, "high")))
        assert where(world, "small") == (True, ["a"], [])
        trial.apply(engine.propose(key))
        assert engine.view.gang(key).size == 2
        assert where(world, "small") == (False, [], [])
        if fails:
            raise KeyError
    assert snapshot(world.cluster) == before
    assert engine.view.gang(key).size == 0


@pytest.mark.parametrize("change", ["remove", "replace_node", "free"])
def test_a_trial_makes_room_only_while_it_lasts(change):
    world = World(node("a"), pod("old", "4", nodeName="a"), pod("p", "1"))
    row, before = world.cluster.rows["a"], snapshot(world.cluster)
    real = world.cluster.nodes[row]
    status = replace(real.status, allocatable=real.status.allocatable | {"cpu": "5"})
    args = {
        "remove": [placed(world, "old")],
        "replace_node": [replace(real, status=status)],
        "free": [row, "cpu", 1000],
    }
    with world.engine.trial() as trial:
        getattr(trial, change)(*args[change])
        assert where(world, "p")[0]
    assert not where(world, "p")[0]
    assert snapshot(world.cluster) == before


def test_a_pod_that_has_gone_can_be_put_back_for_a_trial():
    world = World(node("a"), pod("old", "4", nodeName="a"), pod("p", "1"))
    old = placed(world, "old")
    world.delete("Pod", "default/old")
    with world.engine.trial() as trial:
        trial.restore(old, "a")
        assert not where(world, "p")[0]
    assert where(world, "p")[0]


@pytest.mark.parametrize(
    ("own_seconds", "wall_step", "error"),
    [(None, 0, TooSlow), (60, 0, TooSlow), (1, 0, OutOfTime), (60, 25, OutOfTime)],
)
def test_it_has_the_time_of_a_decision_unless_the_askers_own_ends_first(
    own_seconds, wall_step, error
):
    world = World(*(node(f"n{n}") for n in range(10)), *gang("g", 40, "1"))
    limit, before = world.cluster.time_limit, snapshot(world.cluster)
    key, wall = pending(world, "g-0").shape.gang, itertools.count(step=wall_step).__next__
    limit.clock = itertools.count(step=0.1).__next__
    own_limit = limit.cut_off_after(own_seconds, wall) if own_seconds else nullcontext()
    with pytest.raises(error), own_limit:
        world.engine.propose(key)
    assert snapshot(world.cluster) == before
    limit.clock = lambda: 0.0
    assert world.engine.propose(key).fits
