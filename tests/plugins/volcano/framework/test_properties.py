"""Random queues, jobs and confs, judged from the manifests alone."""

import random
from fractions import Fraction

import pytest

from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.random_jobs import (
    CONFS,
    RESOURCES,
    SEEDS,
    Cluster,
    random_job,
    random_nodes,
    random_queues,
    requests,
    squatters,
    team,
)
from tests.support.volcano import (
    JobWorld,
    priority_class,
)


def poured(whole, takers):
    """Water-filling by bisection. A taker is a weight, a least and a most."""

    def at(level):
        return [min(max(weight * level, least), most) for weight, least, most in takers]

    low, high = Fraction(0), Fraction(whole + 1)
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if sum(at(middle)) < whole else (low, middle)
    return [int(amount) for amount in at(high)]


@pytest.mark.parametrize("seed", SEEDS)
def test_deserved_shares_are_water_filling(seed):
    rng = random.Random(seed)
    nodes, queues = random_nodes(rng), random_queues(rng)
    jobs = [random_job(rng, f"j{n}", queues) for n in range(rng.randint(1, 8))]
    world = JobWorld(*nodes, *queues, *(manifest for each in jobs for manifest in each))
    world.engine.look_on()  # before an attempt can show that some job never fits
    for resource, unit in RESOURCES.items():
        whole = sum(int(each["status"]["allocatable"][resource]) for each in nodes) * unit
        specs = {each["metadata"]["name"]: each["spec"] for each in queues}
        kept = {
            name: int(spec.get("guarantee", {}).get("resource", {}).get(resource, 0)) * unit
            for name, spec in specs.items()
        }
        for name, spec in specs.items():
            capability = int(spec["capability"].get(resource, whole)) * unit
            kept[name] = min(kept[name], capability) if kept[name] <= whole else 0
        while sum(kept.values()) > whole:
            kept = {name: n if n < max(kept.values()) else 0 for name, n in kept.items()}
        takers = []
        for name, spec in specs.items():
            pods = [pod for group, *pods in jobs if group["spec"]["queue"] == name for pod in pods]
            asked = sum(requests(pod)[resource] for pod in pods) * unit
            capability = int(spec["capability"].get(resource, whole)) * unit
            ceiling = min(max(whole - sum(kept.values()), 0) + kept[name], capability, whole)
            least = min(kept[name], ceiling)
            takers.append((spec["weight"], least, max(least, min(asked, ceiling))))
        shares = [world.plugin("proportion").share(world.jobs.queues[name]) for name in specs]
        assert [share.deserved.get(resource, 0) for share in shares] == poured(whole, takers)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) * 3 // 5])
def test_limits_hold_and_evictions_end_though_victims_come_back(seed):
    rng = random.Random(seed)
    queues, classes = random_queues(rng, 2), [priority_class(f"p{n}", n) for n in range(3)]
    nodes, rules = random_nodes(rng), CONFS[seed % len(CONFS)]
    world = Cluster(rng, *nodes, *queues, team(rng), *classes, conf=rules, seed=seed)
    world.apply(*squatters(rng, nodes, queues))
    for number in range(rng.randint(3, 6)):
        world.apply(*random_job(rng, f"j{number}", queues))
        world.evictors.clear()  # a newcomer may shrink the share that they evicted for
        if rng.random() < 0.5:
            world.come_to_rest()
            world.wait(11)  # the longest backoff
            world.come_to_rest()
            assert not world.evictors, "an eviction was for nothing"
        elif rng.random() < 0.8:
            world.decisions()
            world.let_some_go()
    quiet_spells = 0
    while quiet_spells < 2:  # each long enough for every gang to starve, and be retried
        world.come_to_rest()
        before = world.made
        world.wait(400)
        quiet_spells = quiet_spells + 1 if world.made == before else 0
    assert not world.evictors, "an eviction was for nothing"

    restarted = Cluster(rng, *world.manifests.values(), conf=rules)
    restarted.jobs.settle()
    for name, account in restarted.jobs.queues.items():
        kept = world.jobs.queues[name]
        assert (account.requested, account.allocated) == (kept.requested, kept.allocated)
        assert not kept.releasing


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_nothing_is_left_once_everything_is_deleted(seed):
    rng = random.Random(seed)
    queues = random_queues(rng)
    jobs = [manifest for n in range(6) for manifest in random_job(rng, f"j{n}", queues)]
    world = JobWorld(*random_nodes(rng), *queues, *jobs, conf=CONFS[seed % len(CONFS)])
    while world.manifests:
        if rng.random() < 0.5 and (decision := world.engine.decide()):
            world.act(decision)
        world.delete(*rng.choice(list(world.manifests)))
    world.engine.decide()
    ledger = world.jobs
    assert (ledger.jobs, ledger.promised, ledger.total, list(ledger.queues)) == (
        {},
        {},
        {},
        ["default"],
    )
    assert not any(ledger.queues["default"].sums())
    assert not len(cycles_of(world.engine))
