"""A reloaded conf may turn the nesting of queues on or off."""

import random

import pytest

from tests.support.builders import node
from tests.support.volcano import JobWorld, conf, group, job, plugin, queue

NAMES = "pqrs"


def nesting(is_on):
    return conf("priority gang", ["predicates", plugin("capacity", enableHierarchy=is_on)])


def test_a_parents_capability_holds_only_while_queues_nest():
    queues = [queue("p", capability={"cpu": "2"}), queue("x", parent="p"), queue("y", parent="p")]
    world = JobWorld(node("n", "8"), *queues, *job("a", 2, queue="x"), conf=nesting(False))
    assert world.placed() == {"a": 2}
    world.reload(nesting(True))
    world.apply(*job("b", 2, queue="y"))
    assert world.placed() == {"a": 2}
    assert world.jobs.queues["p"].allocated["cpu"] == 2000
    world.reload(nesting(False))
    assert world.placed() == {"a": 2, "b": 2}
    assert not any(world.jobs.queues["p"].sums())


def disturb(world, rng, number):
    name, roll = rng.choice(NAMES), rng.random()
    if roll < 0.35:
        world.apply(queue(name, parent=rng.choice(["", *NAMES])))
    elif roll < 0.6:
        pods = rng.choice([{}, {"nodeName": "n"}, {"nodeName": "n", "schedulerName": "other"}])
        world.apply(*job(f"j{number}", 2, queue=name, pods=pods))
    elif roll < 0.7:
        world.apply(group(f"j{rng.randrange(number + 1)}", queue=name))
    elif roll < 0.85:
        world.reload(nesting(rng.random() < 0.6))
    elif doomed := [key for key in world.manifests if key[0] != "Node"]:
        world.delete(*rng.choice(doomed))


@pytest.mark.parametrize("seed", range(15))
def test_each_queue_sums_the_jobs_at_and_below_it(seed):
    rng = random.Random(seed)
    world = JobWorld(node("n", "200"), *map(queue, NAMES), conf=nesting(True))
    for number in range(40):
        disturb(world, rng, number)
        if rng.random() < 0.5:
            continue
        world.decisions()
        tree, queues = world.jobs.hierarchy(), world.jobs.queues.values()
        for each in queues:
            assert each.parent is tree.parents.get(each)
            jobs = [one for below in tree.below(each) for one in below.jobs]
            for total, *parts in zip(each.sums(), *(one.sums() for one in jobs), strict=True):
                assert total.get("cpu", 0) == sum(part.get("cpu", 0) for part in parts)
