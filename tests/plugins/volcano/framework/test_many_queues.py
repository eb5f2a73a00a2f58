"""Shares that follow one change at a time equal fresh ones, and no change visits every queue."""

import random
import sys

import pytest

from moorage.engine.placement.planner import planner
from moorage.engine.quotas.water_filling import Taker, WaterFilling, filled
from moorage.plugins.preemption.plugin import DefaultPreemption, DefaultPreemptionArgs
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.shares.base import shares_in
from tests.support.builders import node
from tests.support.volcano import PLACING, JobWorld, conf, group, job, plugin, queue, task

SHARES = {"proportion": "proportion", "capacity": plugin("capacity", enableHierarchy=True)}
PARENTS = [queue(f"parent{i}", deserved={"cpu": "9999"}) for i in range(2)]


def reclaiming(shares):
    return conf("priority gang", ["predicates", shares], actions=f"{PLACING}, reclaim")


@pytest.mark.parametrize("seed", range(20))
def test_the_level_is_the_lowest_that_uses_the_whole_up(seed):
    dice = random.Random(seed)
    filling = WaterFilling(dice.randint(0, 30))
    for _ in range(60):
        least = dice.choice([0, 0, 1, 4])
        taker = Taker(dice.randint(1, 3), least, least + dice.randint(0, 9))
        filling.set(dice.randrange(6), taker)
        level, takers = filling.level(), filling.takers.values()

        def used(level, takers=takers):
            return sum(min(max(weight * level, least), most) for weight, least, most in takers)

        if level is None:
            assert used(99) < filling.whole
        elif level:
            assert used(level * 999 / 1000) < used(level) == filling.whole
        else:
            assert used(0) >= filling.whole
        key = dice.choice(list(filling.takers))
        assert filling.part_if(key, filling.takers[key]) == filled(filling.takers[key], level)


def change(world, dice, step):
    name, draw = f"q{dice.randrange(4)}", dice.random()
    removable = [key for key in world.manifests if key[0] in ("Pod", "PodGroup")]
    if draw < 0.3 and removable:
        world.delete(*dice.choice(removable))
    elif draw < 0.35:
        world.apply(node(f"n{dice.randrange(4)}", unschedulable=dice.random() < 0.5))
    elif draw < 0.5:
        world.apply(group(f"j{dice.randrange(6)}", queue=name))
    else:
        world.apply(task(f"p{step}", f"j{dice.randrange(6)}", str(dice.randint(1, 3))))


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
@pytest.mark.parametrize("seed", range(6))
def test_kept_shares_equal_fresh_ones(shares, seed):
    dice = random.Random(seed)
    queues = [
        queue(
            f"q{i}",
            dice.randint(1, 3),
            guarantee={"cpu": str(dice.randint(0, 2))},
            deserved={"cpu": str(dice.randint(1, 4))},
            parent=f"parent{i % 2}",
        )
        for i in range(3)
    ]
    groups = [group(f"j{i}", queue=f"q{i % 3}") for i in range(6)]
    nodes = [node(f"n{i}") for i in range(3)]
    world = JobWorld(*nodes, *PARENTS, *queues, *groups, conf=reclaiming(shares))
    tiers, jobs = cycles_of(world.engine).tiers, world.jobs
    kept = shares_in(tiers)

    def figures():
        contested = [kept.is_contested(each) for each in jobs.jobs.values()]
        deserved = {name: kept.deserved(each) for name, each in jobs.queues.items()}
        sources, waiting = world.profile.quota_sources, world.cluster.waiting.values()
        left = [source.headroom(entry.pod) for source in sources for entry in waiting]
        return deserved, contested, left, set(tiers.lenders())

    for step in range(60):
        change(world, dice, step)
        world.decisions()
        before = figures()
        if step % 4 == 3:
            jobs.demand_version += 1
            jobs.demand_log.note_all()
            assert figures() == before


def arriving(name, _node):
    yield from job(name, 2, queue=name, minResources={"cpu": "2"})


def borrowing(name, _node):
    yield from job(name, 3, 1, queue=name)


def reclaiming_from_another(name, node_name):
    yield queue(f"{name}-b", deserved={"cpu": "2"}, parent="parent1")
    yield from job(f"{name}-b", 4, 1, queue=f"{name}-b", pods={"nodeName": node_name})
    yield from job(name, 2, 1, queue=name)


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
@pytest.mark.parametrize("tenant", [arriving, borrowing, reclaiming_from_another])
def test_calls_grow_only_as_the_queues_do(shares, tenant, monkeypatch):
    monkeypatch.setattr(planner, "_FEW_VICTIMS", 0)  # it searches small clusters harder

    # A search compares up to 100 equal nodes, which at these sizes would look like growth.
    few, init = DefaultPreemptionArgs(min_candidate_nodes_absolute=1), DefaultPreemption.__init__
    monkeypatch.setattr(DefaultPreemption, "__init__", lambda p, _, cluster: init(p, few, cluster))

    def calls_for(tenants):
        terms = {"deserved": {"cpu": "2"}, "guarantee": {"cpu": "1"}, "parent": "parent1"}
        queues = [queue(f"t{i}", **terms) for i in range(tenants)]
        nodes = [node(f"n{i}") for i in range(tenants)]
        world, calls = JobWorld(*nodes, *PARENTS, *queues, conf=reclaiming(shares)), []
        batches = [list(tenant(f"t{i}", f"n{i}")) for i in range(tenants)]
        if tenant is reclaiming_from_another:
            batches = [[each for batch in batches for each in batch]]
        sys.setprofile(lambda _frame, event, _arg: event == "call" and calls.append(1))
        try:
            for batch in batches:
                world.apply(*batch)
                world.decisions()
        finally:
            sys.setprofile(None)
        assert all(f"t{i}-t-1" in world.bound() for i in range(tenants))
        return len(calls)

    assert calls_for(32) <= 4.4 * calls_for(8)
