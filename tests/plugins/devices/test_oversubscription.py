"""Seeded histories of gangs, preemption, slow writes and failovers."""

import itertools
import random
from collections import Counter

from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.devices import RESOURCE_CLAIM, ResourceClaim
from moorage.engine.decisions import Bind, Placement, Unschedulable
from moorage.plugins.devices.extended import extended_owner
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.ledger import Ledger
from moorage.plugins.devices.nominees import NomineeDevices
from moorage.plugins.devices.writes import DeleteClaims
from tests.plugins.devices.brute_force import Claim, Device, is_within_limits, slices_of
from tests.plugins.devices.support import Server
from tests.support.builders import GPU, member, node, pod, pod_group
from tests.support.devices import device_class, using
from tests.support.world import World

NODES = ["n0", "n1", "n2"]


class History:
    def __init__(self, seed):
        self.random = generator = random.Random(seed)
        self.seen, self.numbers, self.writing = Counter(), itertools.count(), []
        self.devices = {}
        self.world = World(device_class(extendedResourceName=GPU), version="1.37")
        self.world.apply(*(node(name, zone="a") for name in NODES))
        for pool in (*NODES, "wide"):
            devices = [Device.random(generator, pool, f"d{n}", NODES) for n in range(6)]
            self.devices |= {(pool, each.name): each for each in devices}
            self.world.apply(*slices_of(pool, devices))
        self.server = Server(self.world.engine, self.check)

    def check(self, server):
        results = [each for each in server.results() if not each.admin_access]
        uses = [
            (self.devices[r.id[1:]], int(r.consumed_capacity.get("memory", 0))) for r in results
        ]
        assert is_within_limits([], uses), results

    def arrive(self):
        group, size = f"g{next(self.numbers)}", self.random.choice([1, 1, 2, 3])
        fields = {"cpu": "1500m", "priority": self.random.randrange(3)}
        if size > 1:
            self.world.apply(pod_group(group, size))
        for name in (f"{group}-{n}" for n in range(size)):
            asks = {"more": {GPU: "1"}}
            if self.random.random() < 0.5:
                manifest = Claim.random(self.random).manifest(name)
                manifest["metadata"]["uid"] = name
                self.server.store(convert(manifest, ResourceClaim))
                asks = {"resourceClaims": using(name)}
            made = (
                member(group, name, **fields, **asks) if size > 1 else pod(name, **fields, **asks)
            )
            self.world.apply(made)

    def leave(self):
        if pods := [key for kind, key in self.world.manifests if kind == "Pod"]:
            self.world.delete("Pod", self.random.choice(pods))

    def collect_garbage(self):
        """A pod's claims go some time after it."""
        uids = {
            f"uid-{key.replace('/', '-')}" for kind, key in self.world.manifests if kind == "Pod"
        }
        for key, each in list(self.server.claims.items()):
            if (extended_owner(each) or f"uid-default-{each.metadata.name}") not in uids:
                self.server.remove(key)

    def decide(self):
        world = self.world
        world.now += 3
        if (decision := world.engine.decide()) is None:
            return
        self.seen.update(gangs=isinstance(decision, Bind) and decision.gang is not None)
        for part in world.act(decision, bind=False):
            if isinstance(part, Placement):
                self.writing.append(part)
            for chore in getattr(part, "post_filter_writes", ()):
                for each in chore.claims if isinstance(chore, DeleteClaims) else ():
                    self.seen.update(leftovers=1)
                    if each.key in self.server.claims:
                        self.server.remove(each.key)
        victims = getattr(decision, "victims", ())
        self.seen.update(evictions=len(victims))
        if isinstance(decision, Unschedulable) and decision.has_writes and not victims:
            world.engine.decision_done(decision)

    def write(self):
        if not self.writing:
            return
        placement = self.writing.pop(self.random.randrange(len(self.writing)))
        [work], server = placement.pre_bind_writes, self.server
        [booking] = work.bookings
        if work.mappings:
            name = f"{booking.claim.metadata.name}{next(self.numbers)}"
            meta = replace(booking.claim.metadata, name=name, uid=name)
            booking.was_created(server.store(replace(booking.claim, metadata=meta)))
        current = server.claims.get(booking.claim.key)
        is_written = current is not None and not booking.allocates
        if booking.is_open and booking.allocates and current and not current.status.allocation:
            booking.sent_on = current.metadata.resource_version
            is_written = server.allocate(booking, booking.sent_on)
            self.seen.update(shares=any(r.share_id for r in booking.allocation.devices.results))
        booking.close()
        if is_written and self.world.engine.is_assumed(placement) and self.random.random() < 0.7:
            self.world.bind(placement.pod.key, placement.node)
        else:
            self.world.engine.binding_failed(placement, "refused")

    def fail_over(self):
        self.world = World(*self.world.manifests.values(), version="1.37")
        self.server.engine, self.writing = self.world.engine, []
        self.server.backlog.clear()
        for each in self.server.claims.values():
            self.world.engine.observe(RESOURCE_CLAIM, None, each)


def test_no_device_counter_or_capacity_is_oversubscribed_and_none_is_lost():
    seen = Counter()
    for seed in range(8):
        history = History(seed)
        weights = {
            history.arrive: 6,
            history.leave: 8,
            history.collect_garbage: 5,
            history.decide: 30,
            history.write: 12,
            history.server.deliver: 25,
            history.fail_over: 0.4,
        }
        for step in history.random.choices(list(weights), list(weights.values()), k=900):
            step()
        while history.writing:
            history.write()
        while history.server.backlog:
            history.server.deliver()
        world = history.world
        above_nominees = world.info(pod("probe", priority=2_000_000_000))
        world.cluster.shared(NomineeDevices).keep_from(above_nominees, plan=None)
        inventory = world.cluster.index(Inventory)
        inventory.refresh()
        held = {offer.id for slot, offer in inventory.offers.items() if inventory.in_use[slot]}
        assert held == {each.id for each in history.server.results() if not each.admin_access}
        assert len(history.world.cluster.index(Ledger)) == 0
        seen += history.seen
    assert min(seen[each] for each in ("gangs", "evictions", "leftovers", "shares")) >= 5, seen
