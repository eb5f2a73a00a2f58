"""Each queue says what it deserves, borrows idle room beyond that, and gives it back on demand."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from moorage.api.amounts import sum_of
from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.arguments import TierArgs, argument, whole_number
from moorage.plugins.volcano.framework.job import JobQueue
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.shares.base import (
    Share,
    Shares,
    asked_by,
    capped,
    left_by_guarantees,
    with_stranded,
)


class _Family(NamedTuple):
    """Queues of one parent, and what they have between them."""

    siblings: list[JobQueue]
    total: Amounts  # this and the next two are the pool's, cut to what the parent may have
    available: Amounts
    nominal: Amounts
    capability: Amounts  # the tightest of those above them


class CapacityArgs(TierArgs, frozen=True):
    ancestor_reclaim_level: Annotated[int | None, whole_number] = None
    limits_devices: bool = argument("capacity.DynamicResourceAllocationEnable", True)
    limits_device_capacities: bool = argument("capacity.DRAConsumableCapacityEnable", True)


class Capacity(Shares):
    Args = CapacityArgs
    states_deserved = True

    def __init__(self, args: CapacityArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self.nests_queues = switches.hierarchy
        if (levels := args.ancestor_reclaim_level) is not None:
            self.reclaim_levels = max(levels, 0)
        self.limits_devices = args.limits_devices
        self.limits_device_capacities = args.limits_device_capacities

    def divide(self) -> dict[JobQueue, Share]:
        jobs, shares = self.jobs, {}
        children = jobs.hierarchy().children
        top = children.get(None, []) if self.nests_queues else list(jobs.queues.values())
        families = [_Family(top, jobs.total, jobs.available, jobs.pool.nominal, {})]
        for family in families:
            guarantees = self.guarantees(family.siblings, family.nominal)
            kept = sum_of(guarantees.values())
            for queue, own in guarantees.items():
                total = family.total | left_by_guarantees(family.total, kept, own)
                allowed = left_by_guarantees(family.available, kept, own)
                bound = left_by_guarantees(family.capability, kept, own)
                ceiling = capped(total, queue.limit)
                shares[queue] = _with_due(
                    queue, Share(own, ceiling, with_stranded(allowed, queue), bound)
                )
                if queue in children:
                    available = capped(family.available | allowed, queue.limit)
                    capability = queue.limit | capped(family.capability | bound, queue.limit)
                    nominal = capped(family.nominal, queue.limit)
                    families.append(
                        _Family(children[queue], ceiling, available, nominal, capability)
                    )
        return shares

    def deserved_after(self, queues: Sequence[JobQueue]) -> dict[JobQueue, Amounts]:
        return {queue: _deserved(queue, self._shares[queue]) for queue in queues}

    def queue_order(self, queue: JobQueue) -> tuple[float, ...]:
        """From the top down."""
        return tuple(map(self.sibling_order, reversed(queue.path)))

    def sibling_order(self, queue: JobQueue) -> float:
        """A queue that deserves nothing counts as having all that it does."""
        return self.used_share(queue) if self.share(queue).due else 1.0


def _with_due(queue: JobQueue, share: Share) -> Share:
    for name in queue.deserved | share.guaranteed:
        stated = max(share.guaranteed.get(name, 0), queue.deserved.get(name, 0))
        share.due[name] = min(stated, share.ceiling.get(name, 0))
    return share


def _deserved(queue: JobQueue, share: Share) -> Amounts:
    """Its due, as far as it is guaranteed that or asks for it."""
    return {
        name: min(due, max(share.guaranteed.get(name, 0), asked_by(queue, name)))
        for name, due in share.due.items()
    }
