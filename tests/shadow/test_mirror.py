"""Whatever an incumbent does, the shadow's engine holds the real cluster and nothing else."""

import random

import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.shadow.world import KUBE_MARK, VOLCANO_MARK, ShadowWorld
from tests.support.builders import gang, node, pod
from tests.support.volcano import helm, job, priority_class

NODES = ["a", "b", "c"]


def state(world):
    engine = world.mirror
    cluster, jobs = engine.cluster, cycles_of(engine).jobs
    jobs.settle(deciding=False)
    return {
        "pods": {
            n: {(p.key, p.shape.terminating) for p in cluster.pods[r].values()}
            for n, r in cluster.rows.items()
        },
        "free": {n: cluster.resources["cpu"].free.item(r) for n, r in cluster.rows.items()},
        "holds": {n: {hold.owner.key for hold in engine.state.nominations.on(n)} for n in NODES},
        "waiting": {e.pod.key: e.attempts for e in engine.state.queue.entries.values()},
        "jobs": {key: (each.size, each.allocated) for key, each in jobs.jobs.items()},
        "own": (engine.state.tracker.assumed, cluster.evicting, cluster.lifted),
    }


def make(*manifests):
    return ShadowWorld(*manifests, volcano={"conf": helm()})


def arrivals(chance, name):
    size, cpu = chance.randint(1, 3), str(chance.randint(1, 3))
    priority = chance.choice([1, 9])
    return chance.choice(
        [
            [pod(name, cpu, priority=priority)],
            gang(name, size, cpu, priority=priority),
            job(name, size, cpu=cpu, priorityClassName=f"p{priority}"),
        ]
    )


def meddle(world, chance):
    pods = {key[8:]: m for (kind, key), m in world.manifests.items() if kind == "Pod"}
    name = chance.choice(sorted(pods))
    if pods[name]["metadata"].get("deletionTimestamp"):
        world.delete("Pod", f"default/{name}")
    elif "nodeName" in pods[name]["spec"]:
        world.evict(name, mark=chance.choice([KUBE_MARK, VOLCANO_MARK]), gone=chance.random() < 0.5)
    elif chance.random() < 0.5:
        world.place(name, chance.choice(NODES))
    else:
        world.refuse(name, str(chance.random()), nominatedNodeName=chance.choice(["", *NODES]))


@pytest.mark.parametrize("seed", range(8))
def test_the_engine_equals_one_that_was_never_asked_and_all_is_forgotten(seed):
    chance = random.Random(seed)
    world = make(*map(node, NODES), priority_class("p1", 1), priority_class("p9", 9))
    for step in range(30):
        world.apply(*arrivals(chance, f"w{step}"), pod(f"spare{step}"))
        for _ in range(2):
            meddle(world, chance)
        world.wait(chance.random() < 0.3)
    assert len({each.outcome for each in world.records}) > 4
    assert state(world) == state(make(*world.manifests.values()))
    for kind, key in list(world.manifests):
        if kind in ("Pod", "PodGroup"):
            world.delete(kind, key)
    world.wait(3)
    assert (world.comparer.remembered, state(world)["jobs"]) == (0, {})
