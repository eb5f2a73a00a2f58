"""Which devices are taken: by claims as the watch shows them, and by writes still on their way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from moorage.api.devices import (
    CLAIM_FINALIZER,
    RESOURCE_CLAIM,
    Allocation,
    Consumer,
    ResourceClaim,
    claim_name,
)
from moorage.api.meta import Kind
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import add_count
from moorage.plugins.devices.counters import portions_of
from moorage.plugins.devices.extended import extended_owner
from moorage.plugins.devices.inventory import Inventory, Use

_Review = Callable[["Booking"], None]


@dataclass(slots=True, eq=False)
class Booking:
    """One pod's use of one claim, from the decision until the watch shows the outcome.

    The writer sets `sent_on` to the resource version that its write requires, before sending.
    Once the watch is past that version, the write has either been seen or can never commit.
    """

    claim: ResourceClaim  # as it was at the decision
    pod_uid: str
    consumer: Consumer  # whom to reserve the claim for: the pod, or its PodGroup
    allocation: Allocation
    review: _Review
    is_open: bool = True  # once closed, no write on a further version may be sent
    sent_on: str = ""
    was_seen: bool = False  # the watch has shown the claim, so its absence means that it is gone

    @property
    def allocates(self) -> bool:
        return self.claim.status.allocation is None

    def was_created(self, claim: ResourceClaim) -> None:
        """For a claim that was only planned at the decision."""
        self.claim = claim
        self.review(self)

    def was_refused(self) -> None:
        """No send has committed, and none will."""
        self.sent_on = ""
        self.review(self)

    def close(self) -> None:
        self.is_open = False
        self.review(self)

    def is_settled(self, seen: ResourceClaim | None) -> bool:
        if self.is_open:
            return False
        if not self.sent_on:
            return True
        if seen is None:
            return self.was_seen
        return int(seen.metadata.resource_version) > int(self.sent_on)


@dataclass(slots=True)
class _ClaimBookings:
    """The unsettled bookings of one claim, of which a PodGroup's may have thousands."""

    all: dict[Booking, None] = field(default_factory=dict)
    consumers: dict[str, int] = field(default_factory=dict)  # by UID
    # Those that allocate, by the identity of the allocation, which a gang's members share.
    allocating: dict[int, dict[Booking, None]] = field(default_factory=dict)

    def add(self, booking: Booking) -> None:
        self.all[booking] = None
        add_count(self.consumers, booking.consumer.uid, 1)
        if booking.allocates:
            self.allocating.setdefault(id(booking.allocation), {})[booking] = None

    def remove(self, booking: Booking) -> None:
        del self.all[booking]
        add_count(self.consumers, booking.consumer.uid, -1)
        if alike := self.allocating.get(id(booking.allocation)):
            alike.pop(booking, None)
            if not alike:
                del self.allocating[id(booking.allocation)]


_NO_BOOKINGS = _ClaimBookings()


class Ledger(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._inventory = cluster.index(Inventory)
        self._claims = cluster.objects(RESOURCE_CLAIM)
        # A live scheduler makes the writers' calls wait for the decision that is under way.
        self.deferring: Callable[[_Review], _Review] = lambda review: review
        # In shadow mode, the claim for a waiting pod's extended resources was made by the real
        # scheduler. It is then taken as the pod's own, and not as a leftover.
        self.adopts_claims = False
        self._held: dict[str, frozenset[tuple[int, Use]]] = {}  # by claim UID
        self._supposed: dict[str, tuple[int, list[Use]]] = {}  # the same; see `suppose_free`
        self._filed: dict[
            Booking, ResourceClaim
        ] = {}  # the claim that each is under in `_by_claim`
        self._extended: dict[str, dict[str, ResourceClaim]] = {}  # by pod UID, then claim UID
        cluster.singled_out = self._extended.keys()
        self._by_claim: dict[str, _ClaimBookings] = {}
        self._by_pod: dict[str, list[Booking]] = {}

    def __len__(self) -> int:
        """The bookings that are not settled."""
        return len(self._filed)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is not RESOURCE_CLAIM:
            return
        self._recount(item, tuple(self._bookings_of(item).all))
        meta = item.metadata
        is_going = meta.deletion_timestamp and CLAIM_FINALIZER not in meta.finalizers
        if (owner := extended_owner(item)) and not is_going:
            own = self._extended.setdefault(owner, {})
            if sign > 0:
                own[meta.uid] = item
            else:
                del own[meta.uid]
            if not own:
                del self._extended[owner]

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        # If someone else bound it to the same node, neither the writer nor `unreserve` may run.
        if pod.uid in self._by_pod and pod.pod.spec.node_name:
            self.close(pod.uid)

    def book(
        self, claim: ResourceClaim, pod_uid: str, consumer: Consumer, allocation: Allocation
    ) -> Booking:
        booking = Booking(claim, pod_uid, consumer, allocation, self.deferring(self._review))
        self._file(booking)
        self._by_pod.setdefault(pod_uid, []).append(booking)
        self._recount(claim, [booking])
        return booking

    def close(self, pod_uid: str) -> None:
        for booking in tuple(self._by_pod.get(pod_uid, ())):
            booking.is_open = False
            self._review(booking)

    def has_booked(self, pod_uid: str) -> bool:
        return any(booking.is_open for booking in self._by_pod.get(pod_uid, ()))

    def extended_claims(self, pod_uid: str) -> list[ResourceClaim]:
        """The claims that were made for the pod's extended resources."""
        return list(self._extended.get(pod_uid, {}).values())

    def is_being_allocated(self, claim: ResourceClaim) -> bool:
        return claim.status.allocation is None and bool(self._bookings_of(claim).allocating)

    def booked_by_gang(self, claim: ResourceClaim, pod: PodInfo) -> Allocation | None:
        """What another member of the pod's gang is about to allocate to a claim that they share."""
        for booking in self._bookings_of(claim).all if pod.shape.gang else ():
            other = self.cluster.placed(booking.pod_uid)
            if booking.is_open and other and other.shape.gang == pod.shape.gang:
                return booking.allocation
        return None

    def consumers(self, claim: ResourceClaim) -> set[str]:
        """The UIDs of those that use the claim, or are about to."""
        reserved = {consumer.uid for consumer in claim.status.reserved_for}
        return reserved.union(self._bookings_of(claim).consumers)

    @contextmanager
    def supposing_ended(self, pods: Sequence[PodInfo]) -> Iterator[None]:
        """Inside, the devices of the claims that only these pods use are free."""
        if not self._held:
            yield
            return
        ended, placed = {pod.uid for pod in pods}, self.cluster.pod_rows
        claims = {claim.metadata.uid: claim for pod in pods for claim in self.claims_of(pod)}
        unused = [
            uid
            for uid, claim in claims.items()
            if not any(user in placed for user in self.consumers(claim) - ended)
        ]
        for uid in unused:
            self.suppose_free(uid, 1)
        try:
            yield
        finally:
            for uid in unused:
                self.suppose_free(uid, -1)

    def suppose_free(self, claim_uid: str, sign: int) -> None:
        """Count a claim's devices as free (1), until each such call has been undone (-1)."""
        times, uses = self._supposed.pop(claim_uid, (0, []))
        if not times:
            uses = [use for _, use in self._held.get(claim_uid, ())]
        if times + sign:
            self._supposed[claim_uid] = times + sign, uses
        if not (times and times + sign):
            self._inventory.count_uses(uses, -sign)

    @property
    def has_allocations(self) -> bool:
        return bool(self._held)

    def claims_of(self, pod: PodInfo) -> Iterator[ResourceClaim]:
        names = (claim_name(pod.pod, entry) for entry in pod.shape.spec.resource_claims)
        yield from filter(None, (self._claims.get(f"{pod.shape.namespace}/{n}") for n in names))
        yield from self.extended_claims(pod.uid)
        yield from (booking.claim for booking in self._by_pod.get(pod.uid, ()))

    def _bookings_of(self, claim: ResourceClaim) -> _ClaimBookings:
        return self._by_claim.get(claim.metadata.uid, _NO_BOOKINGS)

    def _file(self, booking: Booking) -> None:
        self._filed[booking] = booking.claim
        self._by_claim.setdefault(booking.claim.metadata.uid, _ClaimBookings()).add(booking)

    def _unfile(self, booking: Booking) -> None:
        uid = self._filed.pop(booking).metadata.uid
        self._by_claim[uid].remove(booking)
        if not self._by_claim[uid].all:
            del self._by_claim[uid]

    def _review(self, booking: Booking) -> None:
        claim, planned = booking.claim, self._filed.get(booking)
        if planned is not None and planned is not claim:
            self._unfile(booking)
            self._file(booking)
            self._recount(planned, ())
        self._recount(claim, () if planned is None else [booking])
        self.cluster.note_change()

    def _recount(self, claim: ResourceClaim, changed: Iterable[Booking]) -> None:
        """Drop those of the changed bookings that are settled, and count the claim's devices."""
        uid, seen = claim.metadata.uid, self._claims.get(claim.key)
        if seen is not None and seen.metadata.uid != uid:
            seen = None
        for booking in changed:
            booking.was_seen |= seen is not None
            if booking.is_settled(seen):
                self._unfile(booking)
                self._by_pod[booking.pod_uid].remove(booking)
                if not self._by_pod[booking.pod_uid]:
                    del self._by_pod[booking.pod_uid]
        allocations = [seen.status.allocation] if seen and seen.status.allocation else []
        for alike in self._bookings_of(claim).allocating.values():
            allocations.append(next(iter(alike)).allocation)
        held = frozenset(use for allocation in allocations for use in uses_of(allocation))
        before = self._held.pop(uid, frozenset())
        if held:
            self._held[uid] = held
        self._inventory.count_uses([use for _, use in held - before], 1)
        self._inventory.count_uses([use for _, use in before - held], -1)


def uses_of(allocation: Allocation) -> Iterator[tuple[int, Use]]:
    """Each use with its position, so that in a set equal shares of one allocation stay apart,
    while a booking and the watch's copy of it count once.
    """
    for position, result in enumerate(allocation.devices.results):
        if not result.admin_access:
            share = tuple(sorted(portions_of(result.consumed_capacity)))
            yield position, (result.id, share if result.share_id else None)
