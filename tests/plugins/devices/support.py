"""One pod's decision, in short, and clusters that carry out the writes to claims."""

import itertools
from collections import deque

import msgspec
from msgspec.structs import replace

from moorage.api.devices import RESOURCE_CLAIM, ClaimStatus
from moorage.engine.decisions import Placement, Rejection
from moorage.simulate.devices import release_claims_of, write_claims
from tests.support.builders import node
from tests.support.devices import claimant, device_class
from tests.support.volcano import JobWorld
from tests.support.world import World, parts_of

CANNOT = "1 cannot allocate all claims."


def decide(*manifests, claims=("c",), **options):
    world = World(node("n"), device_class(), *manifests, claimant("p", *claims), **options)
    return world.decisions(bind=False)[-1]


def outcome(*manifests, **options):
    """Each result as request=device, or the part of the message that gives the reasons."""
    decision = decide(*manifests, **options)
    if not isinstance(decision, Placement):
        return decision.message.removeprefix("0/1 nodes are available: ").split(" still not")[0]
    bookings = decision.pre_bind_writes[0].bookings
    return " ".join(
        f"{r.request}={r.device}" for b in bookings for r in b.allocation.devices.results
    )


def allocation(*manifests):
    return msgspec.json.decode(
        msgspec.json.encode(decide(*manifests).pre_bind_writes[0].bookings[0].allocation)
    )


class _Writing:
    def act(self, decision, *, bind=True, evict=True):
        parts = parts_of(decision)
        for part in parts:
            work = part.post_filter_writes if isinstance(part, Rejection) else part.pre_bind_writes
            write_claims(self.engine, work, part.pod)
        done = super().act(decision, bind=bind, evict=evict)
        if any(getattr(part, "post_filter_writes", ()) for part in parts) and not decision.victims:
            self.engine.decision_done(decision)
        return done

    def delete(self, kind, key):
        pod = self.info(self.manifests[kind, key]) if kind == "Pod" else None
        super().delete(kind, key)
        if pod:
            release_claims_of(self.engine, pod)


class WritingWorld(_Writing, World):
    pass


class WritingJobWorld(_Writing, JobWorld):
    pass


class Server:
    """Claims with resource versions, and a watch that lags. `check` is called after each write."""

    def __init__(self, engine, check):
        self.claims = {}
        self.backlog = deque()
        self.engine = engine
        self._check = check
        self._versions = itertools.count(1)

    def results(self):
        allocations = filter(None, (each.status.allocation for each in self.claims.values()))
        return [result for each in allocations for result in each.devices.results]

    def store(self, item, **changes):
        metadata = replace(item.metadata, resource_version=str(next(self._versions)))
        new = replace(item, metadata=metadata, **changes)
        self.backlog.append((self.claims.get(item.key), new))
        self.claims[item.key] = new
        self._check(self)
        return new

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
            self.engine.observe(RESOURCE_CLAIM, *self.backlog.popleft())
