"""Random histories of nested gangs: what is kept equals what is read afresh."""

import copy
import random

import pytest

from moorage.engine.placement.gang.demands import demand_of
from tests.support.builders import ZONE
from tests.support.native import composite, native_group, native_member, nested
from tests.support.racks import nested_job, policy, subgroup, within, without_tiers


def volcano_object(rng):
    if rng.random() < 0.2:
        policies = [
            policy(name, rng.randint(1, 3), rng.randint(0, 2), **rng.choice([{}, within(1)]))
            for name in rng.sample("pd", rng.randint(0, 2))
        ]
        return nested_job(rng.randint(0, 4), *policies, **rng.choice([{}, within(2)]))
    return subgroup(f"{rng.choice('pd')}/{rng.randrange(2)}", 1, first=rng.randrange(3))[0]


def native_object(rng):
    parent, topology = rng.choice(["r", "r", "s", "s", None]), rng.choice([None, None, ZONE])
    if (dice := rng.random()) < 0.15:
        name = rng.choice("rs")
        above = rng.choice([None, None, "r", "s"] if name == "r" else ["r", "r", None])
        return composite(name, rng.randint(0, 2), parent=above, topology=topology)
    name = rng.choice("xyz")
    if dice < 0.35:
        return native_group(name, rng.randint(0, 3), **nested(parent, topology))
    return native_member(name, f"{name}-{rng.randrange(3)}", schedulerName="volcano")


def counts(world):
    return {
        gang.title: (
            gang.parent and gang.parent.title,
            sorted(each.title for each in gang.subgroups.values()),
            (gang.size, gang.missing, gang.problem, gang.run.lacks_subgroups),
        )
        for gang in world.engine.state.gangs._gangs.values()
    }


@pytest.mark.parametrize("make_object", [volcano_object, native_object])
@pytest.mark.parametrize("seed", range(12))
def test_kept_counts_equal_fresh_ones(make_object, seed):
    rng, world = random.Random(seed), without_tiers(version="1.37")
    gangs = world.engine.state.gangs
    for step in range(90):
        stored = [key for key in world.manifests if key[0] != "Node"]
        made = make_object(rng)
        if stored and rng.random() < 0.15:
            world.delete(*rng.choice(stored))
        elif made["kind"] != "Pod" or ("Pod", f"default/{made['metadata']['name']}") not in stored:
            world.apply(made)
        if rng.random() < 0.5:
            continue
        for part in world.decisions():
            if hasattr(part, "node"):
                assert gangs.awaited_by(part.pod) is None, (step, part.pod)
        if step % 3 == 0:
            objects = copy.deepcopy([m for key, m in world.manifests.items() if key[0] != "Node"])
            rng.shuffle(objects)
            fresh = without_tiers(*objects, version="1.37")
            assert counts(world) == counts(fresh), step
            fresh.decisions()
            assert fresh.bound() == world.bound(), "a wake-up was missed"
    for key in [key for key in world.manifests if key[0] != "Node"]:
        world.delete(*key)
    assert (gangs._gangs, gangs._by_group, world.engine._gangs._roster.gangs) == ({}, {}, {})


def outline(demand):
    children = [outline(child) for child in demand.children]
    return demand.missing, len(demand.members), demand.min_children, children


def demand_in(*manifests):
    world = without_tiers(*manifests)
    waiting = list(world.engine.view.pending_pods())
    return demand_of(world.engine.state.gangs.of(waiting[0]), waiting, world.profile)


def test_a_demand_lists_only_the_subgroups_that_can_be_whole():
    running = subgroup("w/0", 2, nodeName="a1-0")
    waiting = [*subgroup("w/10", 2), *subgroup("w/2", 3), *subgroup("w/1", 1)]
    demand = demand_in(nested_job(1, policy("w", 2, 2)), *running, *waiting)
    assert outline(demand) == (2, 0, 1, [(2, 3, 0, []), (2, 2, 0, [])])
    assert [child.name for child in demand.children] == [
        'subgroup "w/2" of default/j',
        'subgroup "w/10" of default/j',
    ]


def test_several_policies_make_a_level_of_their_own():
    group = nested_job(1, policy("d", 2), policy("p", 1, 1))
    demand = demand_in(group, *subgroup("d/0", 2), *subgroup("p/0", 1))
    assert outline(demand) == (1, 0, 2, [(0, 0, 0, [(2, 2, 0, [])]), (1, 0, 1, [(1, 1, 0, [])])])
