"""A shortlist must choose the very nodes that full attempts would."""

import random

import pytest

from moorage.engine.placement.batching.streak import Streak
from tests.support.builders import (
    HOST,
    PREFERRED,
    ZONE,
    apart,
    near,
    node,
    pod,
    spread,
    taint,
    term,
    weighted,
)
from tests.support.world import World

WEB = {"app": "web"}
SERIAL = "serial"  # a label that, like a host name, no two nodes share
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {"selector": WEB},
}


def spread_by(*, hard=(), soft=()):
    rules = [spread(key, WEB, hard=key in hard) for key in (*hard, *soft)]
    return {"topologySpreadConstraints": rules}


def preferring(part, key):
    return {part: {PREFERRED: [weighted(9, term(key, WEB))]}}


RULES = {
    "default spread": {},
    "hard by zone, soft by host": spread_by(hard=[ZONE], soft=[HOST]),
    "hard by host": spread_by(hard=[HOST]),
    "soft by both": spread_by(soft=[ZONE, HOST]),
    "soft by a unique label": spread_by(soft=[SERIAL, ZONE]),
    "apart but near": {"affinity": apart(term(HOST, WEB)) | preferring("podAffinity", ZONE)},
    "near but apart": {"affinity": near(term(ZONE, WEB)) | preferring("podAntiAffinity", HOST)},
}


def some_node(rng, number, shares_hosts):
    labels = {SERIAL: str(number)} if number else {}
    if shares_hosts:
        labels[HOST] = f"host{number // 2}"
    return node(
        f"n{number}",
        rng.choice(["4", "4", "8"]),
        zone=rng.choice(["a", "a", "b", "c", "", None]),
        labels=labels,
        taints=[taint("spot", "PreferNoSchedule")] * (rng.random() < 0.2),
    )


def placements(seed, rules):
    rng = random.Random(seed)
    nodes = [some_node(rng, number, shares_hosts=seed == 1) for number in range(30)]
    residents = [
        pod(f"old{n}", "1", labels=rng.choice([WEB, {}]), nodeName=f"n{rng.randrange(30)}", **own)
        for n, own in enumerate(rng.sample(list(RULES.values()), 6) * (seed > 0))
    ]
    cpu = ["100m", "1", "2"][seed % 3]
    replicas = [pod(f"p{n}", cpu, labels=WEB, **rules) for n in range(40)]
    world = World(
        SERVICE, *nodes, *residents, *replicas, seed=seed, version=("1.34", "1.37")[seed % 2]
    )
    world.settle()
    return world.bound()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_shortlists_change_no_decision(rules, seed, monkeypatch):
    shortlisted = placements(seed, rules)
    monkeypatch.setattr(Streak, "start", lambda *_: None)
    assert placements(seed, rules) == shortlisted


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_only_the_first_replica_has_all_nodes_ranked(rules, monkeypatch):
    nodes = [node(f"n{n}", zone="abc"[n % 3], labels={SERIAL: str(n)}) for n in range(30)]
    world = World(SERVICE, *nodes, *(pod(f"p{n}", "1", labels=WEB, **rules) for n in range(12)))
    calls, rank = [], world.profile.rank
    monkeypatch.setattr(world.profile, "rank", lambda *args: calls.append(1) or rank(*args))
    world.settle()
    assert (len(world.bound()), len(calls)) == (12, 1)
