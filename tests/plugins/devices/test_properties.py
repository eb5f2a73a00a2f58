"""Seeded random histories, against a brute-force allocator and a model of the API server."""

import itertools
import random
from collections import Counter

import pytest

from moorage.api.decode import convert
from moorage.api.devices import ClaimStatus, ResourceClaim
from moorage.engine.decisions import Bind
from moorage.engine.placement.plan import Plan
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.ledger import Ledger
from tests.plugins.devices.brute_force import Claim, Device, slices_of
from tests.plugins.devices.support import Server
from tests.support.builders import node, taint
from tests.support.devices import (
    allocated,
    claim,
    claimant,
    device_class,
    gpus,
    resource_slice,
    taint_rule,
)
from tests.support.world import World

NODES = [f"n{number}" for number in range(14)]
POOLS = [*NODES, "wide"]


class Estate:
    """A world, and the same devices as the brute force knows them."""

    def __init__(self, generator):
        self.random = generator
        self.world = World(device_class(), version="1.37")
        self.zones, self.pools, self.incomplete, self.ruled, self.held = {}, {}, set(), set(), {}
        for name in NODES:
            self._set_node(name)
        for name in POOLS:
            self._publish(name)

    def change(self):
        name, step = self.random.choice(POOLS), self.random.random()
        place = (name, f"d{self.random.randrange(3)}")
        if step < 0.05 and name in self.zones:
            del self.zones[name]
            self.world.delete("Node", name)
        elif step < 0.2 and name != "wide":
            self._set_node(name)
        elif step < 0.4:
            self._publish(name)
        elif step < 0.55:
            self.ruled ^= {place}
            if place in self.ruled:
                self.world.apply(
                    taint_rule("-".join(place), taint("ruled"), pool=name, device=place[1])
                )
            else:
                self.world.delete("DeviceTaintRule", "-".join(place))
        elif self.held and step < 0.7:
            holder = self.random.choice(list(self.held))
            del self.held[holder]
            self.world.delete("ResourceClaim", f"default/{holder}")
        else:
            holder, share = f"holder-{self.random.random()}", self.random.choice([0, 1, 2, 4])
            self.held[holder] = (*place, share)
            self.world.apply(
                allocated(claim(holder), *place, share=share and {"memory": str(share)})
            )

    def best(self, wanted, name):
        everything = {(d.pool, d.name): d for devices in self.pools.values() for d in devices}
        near = [
            d
            for p in (name, "wide")
            for d in self.pools[p]
            if d.reach in (name, self.zones[name], "all")
        ]
        ruled = {everything.get(place) for place in self.ruled}
        uses = [(everything[p, d], n) for p, d, n in self.held.values() if (p, d) in everything]
        near = [each for each in near if each.pool not in self.incomplete]
        return wanted.best(near, ruled, uses, pools_complete=name not in self.incomplete)

    def _set_node(self, name):
        self.zones[name] = self.random.choice("ab")
        self.world.apply(node(name, zone=self.zones[name]))

    def _publish(self, pool):
        size = self.random.randint(0, 3 if pool == "wide" else 4)
        self.pools[pool] = [Device.random(self.random, pool, f"d{n}", NODES) for n in range(size)]
        complete = pool == "wide" or self.random.random() < 0.9
        (self.incomplete.discard if complete else self.incomplete.add)(pool)
        self.world.apply(*slices_of(pool, self.pools[pool], complete=complete))


def results_on(world, pod, name):
    with Plan(world.cluster) as plan:
        [work] = plan.place(world.info(pod), world.cluster.rows[name], world.profile)
        results = work.bookings[0].allocation.devices.results
    return [
        (r.request, r.pool, r.device, int(r.consumed_capacity.get("memory", 0))) for r in results
    ]


@pytest.mark.parametrize("seed", range(10))
def test_nodes_scores_and_allocations_equal_brute_force(seed):
    generator = random.Random(seed)
    estate, answers = Estate(generator), Counter()
    world, claims = estate.world, {f"c{n}": Claim.random(generator) for n in range(10)}
    world.apply(*(wanted.manifest(name) for name, wanted in claims.items()))
    for changes in (20, 1, 1, 3, 30, 1, 2, 10):
        for _ in range(changes):
            estate.change()
        for name, wanted in claims.items():
            pod = claimant("p", name)
            best = {n: picks for n in estate.zones if (picks := estate.best(wanted, n))}
            assert world.feasible(pod) == best.keys()
            answers.update(each in best for each in estate.zones)
            wants = wanted.wants
            sums = {
                n: sum(8 - o for w, (o, _) in zip(wants, picks, strict=True) if w[1:])
                for n, picks in best.items()
            }
            scores = {n: 2 * (100 * s // max(sums.values())) for n, s in sums.items() if s}
            assert world.scores(pod).get("DynamicResources", {}) == scores
            for home, picks in list(best.items())[:4]:
                assert results_on(world, pod, home) == [
                    (
                        f"r{n}/o{o}" if want[1:] else f"r{n}",
                        d.pool,
                        d.name,
                        d.share(want[o].capacity),
                    )
                    for n, (want, (o, devices)) in enumerate(zip(wants, picks, strict=True))
                    for d in devices
                ]
    assert min(answers[True], answers[False]) > 50


def given_by(server):
    return Counter(result.id for result in server.results())


def no_device_twice(server):
    assert max(given_by(server).values(), default=1) == 1, given_by(server)


@pytest.mark.parametrize("seed", range(12))
def test_no_device_is_given_twice_and_none_is_lost(seed):
    generator = random.Random(seed)
    world = World(device_class(), node("n"), resource_slice("n", gpus(3)))
    engine, server = world.engine, Server(world.engine, no_device_twice)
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
        if isinstance(decision := engine.decide(), Bind):
            [placement] = decision.placements
            unsent.append((placement, placement.pre_bind_writes[0].bookings[0]))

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
    held = {offer.id for slot, offer in inventory.offers.items() if inventory.taken[slot]}
    assert held == given_by(server).keys()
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
