"""Seeded random histories, against a brute-force allocator and a model of the API server."""

import itertools
import random
from collections import Counter, deque

import pytest
from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.devices import RESOURCE_CLAIM, ClaimStatus, ResourceClaim
from moorage.engine.decisions import Placement
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.ledger import Ledger
from tests.support.builders import ZONE, node, requirement
from tests.support.devices import (
    allocated,
    attribute,
    claim,
    claimant,
    device,
    device_class,
    first_available,
    gpus,
    option,
    resource_slice,
    same,
)
from tests.support.world import World

NODES = [f"n{number}" for number in range(14)]


def possible(wants, constrained, devices):
    """Try every combination. A want is a list of (count, model); a device (model, numa, free)."""

    def sets(count, model):
        matching = [index for index, each in enumerate(devices) if model in (None, each[0])]
        size = max(len(matching), 1) if count == "All" else count
        return itertools.combinations([index for index in matching if devices[index][2]], size)

    ways = [[chosen for each in want for chosen in sets(*each)] for want in wants]
    for picks in itertools.product(*ways):
        flat = [index for pick in picks for index in pick]
        nodes = {devices[index][1] for want in constrained for index in picks[want]}
        if len(set(flat)) == len(flat) and len(nodes) <= 1:
            return True
    return False


def random_demand(generator, name):
    counts, models = [1, 1, 1, 2, 2, 3, "All"], [None, 0, 0, 1, 1]
    wants = [
        [
            (generator.choice(counts), generator.choice(models))
            for _ in range(generator.randint(1, 2))
        ]
        for _ in range(generator.randint(1, 2))
    ]
    constrained = [index for index in range(len(wants)) if generator.random() < 0.3]
    requests = [
        first_available(
            f"r{index}",
            *(
                option(f"o{n}", count, "true" if model is None else f"{attribute('m')} == {model}")
                for n, (count, model) in enumerate(want)
            ),
        )
        for index, want in enumerate(wants)
    ]
    constraints = [same("numa", *(f"r{index}" for index in constrained))] if constrained else []
    return wants, constrained, claim(name, *requests, constraints=constraints)


@pytest.mark.parametrize("seed", range(8))
def test_counted_searched_and_cached_answers_equal_brute_force(seed):
    generator = random.Random(seed)
    demands = [random_demand(generator, f"c{number}") for number in range(8)]
    world = World(device_class(), *(manifest for _, _, manifest in demands))
    zones, pools, taken, answers = {}, {}, set(), Counter()

    def change(name):
        step = generator.random()
        if step < 0.25 and name in zones:
            del zones[name]
            world.delete("Node", name)
        elif step < 0.4 and name != "shared":
            zones[name] = generator.choice("ab")
            world.apply(node(name, zone=zones[name]))
        elif step < 0.7:
            size = generator.randint(0, 2 if name == "shared" else 4)
            pools[name] = [(generator.randrange(2), generator.randrange(2)) for _ in range(size)]
            devices = [device(f"d{n}", m=m, numa=numa) for n, (m, numa) in enumerate(pools[name])]
            in_a = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", "a")]}]}
            shared = resource_slice(None, devices, pool=name, nodeSelector=in_a)
            world.apply(shared if name == "shared" else resource_slice(name, devices))
        elif (held := (name, generator.randrange(3))) in taken:
            taken.remove(held)
            world.delete("ResourceClaim", f"default/{name}-{held[1]}")
        else:
            taken.add(held)
            world.apply(allocated(claim(f"{name}-{held[1]}"), name, f"d{held[1]}"))

    def devices_of(name):
        reached = [name, "shared"] if zones[name] == "a" else [name]
        return [(*d, (p, n) not in taken) for p in reached for n, d in enumerate(pools.get(p, ()))]

    for name in NODES:
        zones[name] = generator.choice("ab")
        world.apply(node(name, zone=zones[name]))
    for changes in (60, 1, 1, 3, 30, 1, 2, 10, 1, 5):
        for _ in range(changes):
            change(generator.choice([*NODES, "shared"]))
        for wants, constrained, manifest in demands:
            expected = {name for name in zones if possible(wants, constrained, devices_of(name))}
            assert world.feasible(claimant("p", manifest["metadata"]["name"])) == expected
            answers.update(name in expected for name in zones)
    assert min(answers[True], answers[False]) > 20


def devices_in(allocation):
    return [result.id for result in allocation.devices.results]


class Server:
    """Claims with resource versions, and a watch that lags."""

    def __init__(self, engine):
        self.claims = {}
        self.backlog = deque()
        self._engine = engine
        self._versions = itertools.count(1)

    def store(self, item, **changes):
        metadata = replace(item.metadata, resource_version=str(next(self._versions)))
        new = replace(item, metadata=metadata, **changes)
        self.backlog.append((self.claims.get(item.key), new))
        self.claims[item.key] = new
        allocations = [each.status.allocation for each in self.claims.values()]
        given = Counter(device for each in allocations if each for device in devices_in(each))
        assert max(given.values(), default=1) == 1, f"a device was given twice: {given}"

    def remove(self, key):
        self.backlog.append((self.claims.pop(key), None))

    def allocate(self, booking, version):
        current = self.claims.get(booking.claim.key)
        if current and current.metadata.resource_version == version:
            self.store(current, status=ClaimStatus(booking.allocation))
            return True
        return False

    def deliver(self):
        if self.backlog:
            self._engine.observe(RESOURCE_CLAIM, *self.backlog.popleft())


@pytest.mark.parametrize("seed", range(12))
def test_no_device_is_given_twice_and_none_is_lost(seed):
    generator = random.Random(seed)
    world = World(device_class(), node("n"), resource_slice("n", gpus(3)))
    engine, server = world.engine, Server(world.engine)
    unsent, on_the_wire, numbers, seen = [], [], itertools.count(), Counter()

    def take(items):
        return items.pop(generator.randrange(len(items)))

    def some_claim():
        return generator.choice(list(server.claims.values()))

    def create():
        name = f"c{next(numbers)}"
        manifest = claim(name)
        manifest["metadata"]["uid"] = name
        server.store(convert(manifest, ResourceClaim))
        world.apply(claimant(name, name))

    def decide():
        world.now += 20
        if isinstance(placement := engine.decide(), Placement):
            unsent.append((placement, placement.preparations[0].bookings[0]))

    def send():
        placement, booking = take(unsent)
        current = server.claims.get(booking.claim.key)
        if booking.is_open and booking.allocates and current and not current.status.allocation:
            booking.sent_on = current.metadata.resource_version
            on_the_wire.append((placement, booking))
        else:
            finish(placement, booking)

    def arrive():
        placement, booking = take(on_the_wire)
        if generator.random() < 0.15:
            booking.was_refused()
            engine.binding_failed(placement, "refused")
        elif server.allocate(booking, booking.sent_on):
            seen["written" if booking.is_open else "written for a pod that had gone"] += 1
            finish(placement, booking)
        else:
            unsent.append((placement, booking))

    def finish(placement, booking):
        booking.close()
        if generator.random() < 0.5:
            engine.binding_failed(placement, "refused")

    def delete_pod():
        if pods := [key for kind, key in world.manifests if kind == "Pod"]:
            busy = [placement.pod.key for placement, _ in on_the_wire if placement.pod.key in pods]
            world.delete("Pod", generator.choice(busy or pods))

    def republish():
        world.apply(resource_slice("n", gpus(3), generation=next(numbers)))

    for _ in range(1200):
        steps = [create, decide, decide, decide, delete_pod, republish, *[server.deliver] * 5]
        steps += [send] * 3 * bool(unsent) + [arrive] * bool(on_the_wire)
        if server.claims:
            steps.append(lambda: server.store(some_claim()))
            steps.append(lambda: server.store(some_claim(), status=ClaimStatus()))
            steps.append(lambda: server.remove(some_claim().key))
        generator.choice(steps)()
    while unsent or on_the_wire:
        (send if unsent else arrive)()
    while server.backlog:
        server.deliver()

    inventory = world.cluster.index(Inventory)
    inventory.refresh()
    allocations = [each.status.allocation for each in server.claims.values()]
    held = {offer.id for slot, offer in inventory.offers.items() if inventory.taken[slot]}
    assert held == {device for each in allocations if each for device in devices_in(each)}
    assert len(world.cluster.index(Ledger)) == 0
    assert seen["written for a pod that had gone"]


def test_nothing_is_kept_once_everything_is_gone():
    world = World(device_class())
    for name in NODES:
        world.apply(node(name), resource_slice(name, gpus(2)), claim(name), claimant(name, name))
    assert set(world.settle().values()) <= set(NODES)
    for kind, key in list(world.manifests):
        world.delete(kind, key)
    inventory, ledger = world.cluster.index(Inventory), world.cluster.index(Ledger)
    inventory.refresh()
    for index in (inventory, ledger):
        tables = {name: each for name, each in vars(index).items() if isinstance(each, dict | set)}
        assert {name for name, table in tables.items() if table} == set()
