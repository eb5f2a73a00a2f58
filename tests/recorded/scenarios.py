"""What is recorded. A scenario's name starts with its kind, and it may return more lines."""

import json
import random
from functools import partial
from pathlib import Path

import msgspec

from tests.explain.support import why
from tests.settling import checks
from tests.settling import scenarios as settling
from tests.simulate.command import run
from tests.support import random_jobs
from tests.support.builders import gang, pod, quota
from tests.support.random_cluster import (
    NAMESPACES,
    random_namespace,
    random_node,
    random_pod,
    random_service,
)
from tests.support.volcano import JobWorld, helm, priority_class
from tests.support.world import World

_EXAMPLES = Path(__file__).parents[2] / "examples"
_PRIORITIES = (0, 5, 9)
# In the order of `random_jobs.CONFS`.
_CONFS = (
    "proportion",
    "capacity",
    "proportion-built-in",
    "capacity-reclaim-first",
    "proportion-no-starving",
    "capacity-gang-only",
    "capacity-hierarchy",
    "drf-hierarchy",
    "capacity-gang-actions",
)
_SIMULATIONS = {
    "pods": "cluster",
    "pods-drain": "cluster --drain=node-a",
    "pods-add-nodes": "cluster --add-nodes=node-gpu=1",
    "pods-remove-nodes": "cluster --remove-nodes=topology.kubernetes.io/zone=b",
    "gangs": "gangs",
    "quotas": "quotas",
    "quotas-borrow": "quotas/cluster.yaml quotas/research.yaml",
    "quotas-reclaim": "quotas/cluster.yaml quotas/research.yaml quotas/product.yaml",
    "queues": "queues",
    "queues-borrow": "queues/nodes.yaml queues/queues.yaml queues/research.yaml",
    "replay": "replay --replay",
    "devices": "devices",
}


def scenarios(seeds):
    """By name. Each kind has `seeds` random ones, or a multiple."""
    found = {f"examples/{name}": partial(_simulate, words) for name, words in _SIMULATIONS.items()}
    for seed in range(seeds):
        for kind in ("pods", "gangs", "quotas"):
            found[f"{kind}/{seed}"] = partial(_ordinary, kind, seed)
            found[f"explain/{kind}/{seed}"] = partial(_explain_ordinary, kind, seed)
        for shares in ("proportion", "capacity"):
            found[f"explain/queues-{shares}/{seed}"] = partial(_explain_queues, shares, seed)
        for number, name in enumerate(_CONFS):
            found[f"queues/{name}/{seed}"] = partial(_queues, number, seed)
    for seed in range(seeds * 8):
        found[f"settling/{settling.scenario(seed).mode}/{seed}"] = partial(_settle, seed)
    return dict(sorted(found.items()))


def _simulate(words):
    given = [word if word[0] == "-" else str(_EXAMPLES / word) for word in words.split()]
    result = run([], *given, "--seed=1", "--kubernetes-version=1.34", "-o", "json")
    assert result.exit_code == 0, result.output
    return result.stdout.replace(str(_EXAMPLES), "examples").splitlines()


def _settle(seed):
    checks.settle(checks.Cluster(settling.scenario(seed), seed))


def _ordinary_world(rng, kind, seed):
    nodes = [random_node(rng, f"n{number}") for number in range(rng.randint(3, 6))]
    limits = [
        quota(name, {"cpu": str(rng.randint(2, 8))}, {"cpu": str(rng.randint(8, 20))})
        for name in (NAMESPACES if kind == "quotas" else ())
    ]
    return World(*nodes, *limits, random_namespace(rng), random_service(rng), seed=seed)


def _arrival(rng, kind, step):
    if kind == "pods" or rng.random() < 0.5:
        return [random_pod(rng, f"p{step}", priorities=_PRIORITIES)]
    size, cpu = rng.randint(1, 4), rng.choice(["500m", "1", "2"])
    fields = {"namespace": rng.choice(NAMESPACES), "priority": rng.choice(_PRIORITIES)}
    return gang(f"g{step}", size, cpu, min_member=rng.choice([size, (size + 1) // 2]), **fields)


def _ordinary(kind, seed):
    rng = random.Random(seed)
    world = _ordinary_world(rng, kind, seed)
    for step in range(60 if kind == "pods" else 30):
        world.apply(*_arrival(rng, kind, step))
        if (roll := rng.random()) < 0.1:
            world.apply(random_node(rng, f"n{rng.randrange(7)}"))
        elif roll < 0.3:
            world.delete(*rng.choice([key for key in world.manifests if key[0] == "Pod"]))
        if rng.random() < 0.6:
            world.now += rng.choice([0, 2, 100])
            world.decisions()
    world.decisions()


def _queue_objects(rng):
    queues, nodes = random_jobs.random_queues(rng, 2), random_jobs.random_nodes(rng)
    classes = [priority_class(f"p{level}", level) for level in range(3)]
    squatters = random_jobs.squatters(rng, nodes, queues)
    return queues, [*nodes, *queues, random_jobs.team(rng), *classes, *squatters]


def _job(rng, name, queues):
    """Half of them state `minResources`, which is what `enqueue` judges."""
    group, *pods = random_jobs.random_job(rng, name, queues)
    if rng.random() < 0.5:
        least, asked = group["spec"]["minMember"], random_jobs.requests(pods[0])
        group["spec"]["minResources"] = {name: str(n * least) for name, n in asked.items()}
    return [group, *pods]


def _queues(number, seed):
    rng = random.Random(f"{number}/{seed}")
    queues, manifests = _queue_objects(rng)
    world = random_jobs.Cluster(rng, *manifests, conf=random_jobs.CONFS[number], seed=seed)
    for step in range(rng.randint(4, 7)):
        world.apply(*_job(rng, f"j{step}", queues))
        world.decisions()
        world.let_some_go()
    for _ in range(3):
        world.come_to_rest()
        world.wait(400)


def _explanations(world, arrivals):
    """The last pod of each arrival, before the engine has tried it and after."""
    lines = []
    for manifests in arrivals:
        world.apply(*manifests)
        key = "{namespace}/{name}".format_map(manifests[-1]["metadata"])
        for _ in range(2):
            lines.append(f"explain {json.dumps(msgspec.to_builtins(why(world, key)))}")
            world.decisions()
    return lines


def _explain_ordinary(kind, seed):
    rng = random.Random(seed)
    world = _ordinary_world(rng, kind, seed)
    world.apply(*(pod(f"x{n}", "1", nodeName=f"n{n % 3}") for n in range(6)))
    return _explanations(world, [_arrival(rng, kind, step) for step in range(6)])


def _explain_queues(shares, seed):
    rng = random.Random(seed)
    queues, manifests = _queue_objects(rng)
    world = JobWorld(*manifests, conf=helm(shares=shares), seed=seed)
    return _explanations(world, [_job(rng, f"j{step}", queues) for step in range(3)])
