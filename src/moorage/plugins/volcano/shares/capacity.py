"""Each queue says what it deserves, borrows idle room beyond that, and gives it back on demand."""

from moorage.api.requests import Amounts
from moorage.engine.cache.cluster import Cluster
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.job import JobQueue
from moorage.plugins.volcano.shares.base import Share, Shares

_UNSET = 2**31  # more than any argument can be


class Capacity(Shares):
    borrows = True

    def __init__(self, args: Arguments, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self.nests_queues = self.orders_queues_jointly = args.switch("enableHierarchy")
        if (levels := args.integer("ancestorReclaimLevel", _UNSET)) != _UNSET:
            self.reclaim_levels = max(levels, 0)
        self.limits_devices = args.flag("capacity.DynamicResourceAllocationEnable", default=True)
        self.limits_device_capacities = args.flag(
            "capacity.DRAConsumableCapacityEnable", default=True
        )

    def divide(self) -> dict[JobQueue, Share]:
        children, shares = self.jobs.hierarchy().children, {}
        top = children.get(None, []) if self.nests_queues else list(self.jobs.queues.values())
        families: list[tuple[list[JobQueue], Amounts, Amounts]] = [(top, self.jobs.total, {})]
        for siblings, whole, capability in families:
            bounds = self.ceilings(siblings, capability)
            for queue, ceiling in self.ceilings(siblings, whole).items():
                bound = bounds[queue]
                # Where no guarantee narrows it, the capability above speaks for itself.
                narrowed = {name: n for name, n in bound.items() if n < capability[name]}
                shares[queue] = self._share(queue, ceiling, narrowed)
                if queue in children:
                    families.append((children[queue], ceiling, queue.limit | bound))
        return shares

    def queue_order(self, queue: JobQueue) -> tuple[float, ...]:
        """From the top down. A queue that deserves nothing counts as having all that it does."""
        path = reversed(queue.path)
        return tuple(self.used_share(each) if self.share(each).due else 1.0 for each in path)

    def _share(self, queue: JobQueue, ceiling: Amounts, bound: Amounts) -> Share:
        requested, due, deserved = queue.requested, {}, {}
        for name in queue.deserved | queue.guaranteed:
            most = ceiling.get(name, 0)
            least = min(queue.guaranteed.get(name, 0), most)
            due[name] = max(least, min(queue.deserved.get(name, 0), most))
            deserved[name] = max(least, min(due[name], requested.get(name, 0)))
        return Share(ceiling, ceiling, deserved, due, bound)
