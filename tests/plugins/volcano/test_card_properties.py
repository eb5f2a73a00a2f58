"""No card is oversubscribed, judged only by what the pods' annotations say."""

import random
from collections import Counter, defaultdict

import pytest

from moorage.api.gpu_cards import GPU_INDEX, GPU_MEMORY, GPU_NUMBER, VGPU_IDS
from moorage.engine.decisions import Placement
from tests.support.hardware import (
    NUMBER,
    SHARING,
    VGPU,
    CardWorld,
    cards_conf,
    gpu_node,
    limits,
    vgpu_node,
)
from tests.support.volcano import helm, job, priority_class, queue

SIZE, SLOTS = 16, 3


def wish(mode, dice):
    if mode == VGPU:
        cores = dice.choice([0, 30, 60, 100])
        return limits(
            vgpu_number=dice.randint(1, 2), vgpu_memory=dice.randint(2, 12), vgpu_cores=cores
        )
    if mode == NUMBER:
        return limits(gpu_number=dice.randint(1, 2))
    return limits(gpu_memory=dice.randint(3, SIZE))


def check(world, in_flight):
    users = defaultdict(list)  # by node and card: memory and cores
    for (kind, key), pod in world.manifests.items():
        if kind != "Pod" or not (host := pod["spec"].get("nodeName") or in_flight.get(key)):
            continue
        marks, asked = pod["metadata"]["annotations"], pod["spec"]["containers"][0]["resources"]
        if VGPU_IDS in marks:
            entries = [entry.split(",") for entry in marks[VGPU_IDS].rstrip(":").split(":")]
            assert all(entry[0].startswith(f"{host}-") for entry in entries)
            for card, _, memory, cores in entries:
                users[host, card].append((int(memory), int(cores)))
            continue
        cards = marks[GPU_INDEX].split(",")
        assert len(cards) == int(asked["limits"].get(GPU_NUMBER, 1))
        for card in cards:
            assert card in ("0", "1", "2")
            users[host, card].append((int(asked["limits"].get(GPU_MEMORY, SIZE)), 0))
    for (_, card), shares in users.items():
        memory, cores = zip(*shares, strict=True)
        assert sum(memory) <= SIZE
        assert sum(cores) <= 100
        assert card.isdigit() or len(shares) <= (1 if 100 in cores else SLOTS)


def play(mode, seed, seen):
    dice = random.Random(seed)
    nodes = [vgpu_node(n, 3, SIZE, slots=SLOTS) if mode == VGPU else gpu_node(n, 3) for n in "ab"]
    basics = queue("default"), queue("other"), priority_class("high", 10)
    world = CardWorld(*basics, *nodes, conf=cards_conf(mode), seed=seed)
    in_flight = []
    for step in range(25):
        move = dice.choice(["job"] * 4 + ["finish", "restart", "reload"])
        if move == "job":
            size, rank = dice.randint(1, 3), dice.choice([{}, {"priorityClassName": "high"}])
            spec = {"pods": {"more": wish(mode, dice)}, "queue": dice.choice(["default", "other"])}
            world.apply(*job(f"j{step}", size, dice.randint(1, size), **spec, **rank))
        elif move == "finish" and (bound := sorted(world.bound())):
            world.delete("Pod", f"default/{dice.choice(bound)}")
        elif move == "restart":  # pods that were in flight keep their annotations
            manifests = dice.sample(list(world.manifests.values()), len(world.manifests))
            world, in_flight = CardWorld(*manifests, conf=cards_conf(mode), seed=seed), []
        elif move == "reload":
            world.reload(helm())
            world.reload(cards_conf(mode))
        seen[move] += 1
        for placement in filter(world.engine.is_assumed, in_flight):
            fate = dice.choice(["bound", "bound", "failed", "slow"])
            seen[fate] += 1
            if fate == "bound":
                world.bind(placement.pod.key, placement.node)
            elif fate == "failed":
                world.engine.binding_failed(placement, "refused")
        in_flight += [d for d in world.decisions(bind=False) if isinstance(d, Placement)]
        in_flight = list(filter(world.engine.is_assumed, in_flight))
        check(world, {placement.pod.key: placement.node for placement in in_flight})
        seen["evicted"] += len(world.evicted)
        seen["gangs"] += sum(hasattr(each, "placements") for each in world.gang_decisions)
        world.evicted, world.gang_decisions = [], []


@pytest.mark.parametrize("mode", [SHARING, NUMBER, VGPU])
def test_no_card_is_oversubscribed(mode):
    seen = Counter()
    for seed in range(4):
        play(mode, seed, seen)
    assert all(seen[each] for each in ("restart", "reload", "bound", "failed", "evicted", "gangs"))
