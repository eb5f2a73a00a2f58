"""Lets a pod in a queue evict for devices, which come free only when a claim is deallocated."""

from collections.abc import Iterable
from typing import Any

from moorage.api.devices import RESOURCE_CLAIM, ResourceClaim
from moorage.api.meta import Kind
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import PodInfo
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.ledger import Booking, Ledger

_RELEASE_SECONDS = 30.0  # a claim that is still allocated after this long may stay so


class VictimsDevices(Index):
    """Counts as free the devices of the pods that a plan has taken off their nodes."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._ledger = cluster.index(Ledger)
        self._freed: dict[str, ResourceClaim] = {}  # by UID
        self._counted_on: dict[str, set[str]] = {}  # by a seated pod's UID: some of those
        # By key, the claims whose last pod has gone: its row, and until when they are awaited.
        self._releasing: dict[str, tuple[int, float]] = {}
        cluster.is_releasing = self._is_releasing

    def note_bookings(self, pod: PodInfo, bookings: Iterable[Booking]) -> None:
        """With none, it is forgotten."""
        self._counted_on.pop(pod.uid, None)
        if not self._freed:
            return
        stake = self.cluster.index(Inventory).stake_of
        taken = {stake(r.id) for each in bookings for r in each.allocation.devices.results}
        needed = {
            uid
            for uid, claim in self._freed.items()
            if (held := claim.status.allocation) is None
            or any(stake(result.id) in taken for result in held.devices.results)
        }
        if taken and needed:
            self._counted_on[pod.uid] = needed

    def lacks_devices(self, pod: PodInfo) -> bool:
        """Whether the plan has put back a victim whose devices it had given to this pod."""
        return any(uid not in self._freed for uid in self._counted_on.get(pod.uid, ()))

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        cluster, ledger = self.cluster, self._ledger
        for claim in ledger.claims_of(pod) if ledger.has_allocations else ():
            uid, users = claim.metadata.uid, ledger.consumers(claim)
            is_unused = not any(user in cluster.pod_rows for user in users)
            is_freed = is_unused and pod.uid in users and users <= cluster.lifted
            if is_freed != (uid in self._freed):
                if self._freed.pop(uid, None) is None:
                    self._freed[uid] = claim
                ledger.suppose_free(uid, 1 if is_freed else -1)
            if sign > 0:
                self._releasing.pop(claim.key, None)
            elif is_unused and claim.status.allocation and pod.uid not in cluster.lifted:
                self._releasing[claim.key] = row, cluster.now() + _RELEASE_SECONDS

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is RESOURCE_CLAIM and item.key in self._releasing:
            claim = self.cluster.objects(RESOURCE_CLAIM).get(item.key)
            if claim is None or claim.status.allocation is None:
                del self._releasing[item.key]

    def _is_releasing(self, row: int) -> bool:
        now = self.cluster.now()
        return any(at == row and now < until for at, until in self._releasing.values())
