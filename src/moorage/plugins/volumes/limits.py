"""A CSI driver can attach only so many volumes to a node, and none where it is missing."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.meta import Kind
from moorage.api.storage import (
    CLAIM,
    CSI_DRIVER,
    CSI_NODE,
    PERSISTENT_VOLUME,
    STORAGE_CLASS,
    VOLUME_ATTACHMENT,
    is_driver_name,
)
from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.nominations import Nominations
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tally
from moorage.engine.framework.plugin import Filter, NoArgs
from moorage.engine.framework.status import NodeStatus
from moorage.plugins.volumes.attached import Attached, Disk
from moorage.plugins.volumes.by_node import CsiNodes
from moorage.plugins.volumes.claims import kinds_behind


class NodeVolumeLimits(Filter):
    reads: tuple[Kind[Any], ...] = (
        CLAIM,
        PERSISTENT_VOLUME,
        STORAGE_CLASS,
        CSI_NODE,
        VOLUME_ATTACHMENT,
    )

    def __init__(self, args: NoArgs, cluster: Cluster, ignored: Collection[str] = ()) -> None:
        """The limits of the `ignored` drivers are not enforced."""
        super().__init__(args, cluster)
        self._ignored = ignored
        self._too_many = cluster.index(CsiNodes).too_many
        self._attached = cluster.index(Attached)
        self._nominations = cluster.index(Nominations)
        self._installed = cluster.index(CsiNodes).installed
        self._needs_drivers = cluster.features.on("VolumeLimitScaling")
        if self._needs_drivers:
            self.reads += (CSI_DRIVER,)

    def is_batchable(self, pod: PodInfo) -> bool:
        return not pod.shape.spec.volumes

    def rests_on(self, pod: PodInfo) -> Kinds:
        """VolumeAttachments are optional, since kube-scheduler counts them only from 1.32."""
        yield from kinds_behind(pod, self.cluster)
        if self._attached.disks(pod):
            yield CSI_NODE
        if self._limited_disks(pod):  # other pods' disks count against the limit
            yield from (CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS)

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        if not pod.shape.spec.volumes:
            return ()
        return [*self._without_driver(pod), *self._over_limit(pod)]

    def depends_on_pods(self, pod: PodInfo) -> bool:
        return bool(pod.shape.spec.volumes and self._limited_disks(pod))

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        return bool(other.spec.volumes) and self.depends_on_pods(pod)

    def _without_driver(self, pod: PodInfo) -> Iterator[NodeStatus]:
        disks = self._attached.disks(pod) if self._needs_drivers else ()
        for name in sorted({disk.driver for disk in disks}):
            driver = self.cluster.objects(CSI_DRIVER).get(name)
            reason = f"{name} CSI driver is not installed on the node"
            if CSI_DRIVER in self.cluster.forbidden and is_driver_name(name):
                reason += f" ({scheduler_lacks([CSI_DRIVER])})"
            elif not driver or not driver.spec.prevent_pod_scheduling_if_missing:
                continue
            missing = self._installed.get(name, Tally()).dense(self.cluster.size) == 0
            yield NodeStatus(missing, reason, unresolvable=True)

    def _over_limit(self, pod: PodInfo) -> Sequence[NodeStatus]:
        if not (wanted := self._limited_disks(pod)):
            return ()
        size, attached = self.cluster.size, self._attached
        over = np.zeros(size, np.bool_)
        for driver, disks in wanted.items():
            added = np.full(size, len(disks))
            for disk in disks:
                added[list(attached.users.get(disk, ()))] -= 1
            total = added + self._idle(pod, driver, disks)
            if busy := attached.busy.get(driver):
                total[busy.rows] += busy.counts
            too_many = self._too_many[driver].dense(size)
            over |= (added > 0) & (too_many > 0) & (total >= too_many)
        return [NodeStatus(over, "node(s) exceed max volume count")]

    def _limited_disks(self, pod: PodInfo) -> dict[str, set[Disk]]:
        by_driver: dict[str, set[Disk]] = {}
        for disk in self._attached.disks(pod) if self._too_many else ():
            if disk.driver in self._too_many and disk.driver not in self._ignored:
                by_driver.setdefault(disk.driver, set()).add(disk)
        return by_driver

    def _idle(self, pod: PodInfo, driver: str, own: set[Disk]) -> Ints | int:
        """By row, the attached disks that no pod uses and that count against this pod."""
        attached = self._attached
        if driver not in attached.idle:
            return 0
        idle = attached.idle[driver].dense(self.cluster.size)
        reused = {(disk, row) for disk in own for row in attached.attachments.get(disk, ())}
        for disk, row in reused | attached.would_detach():
            if disk.driver == driver and attached.is_idle(disk, row):
                idle[row] -= 1
        # On its nominated node, they are probably its victims' and will detach. Counting them
        # would make it preempt again.
        nomination = self._nominations.of(pod.uid)
        if nomination and (nominated := self.cluster.node_row(nomination.node)) is not None:
            idle[nominated] = 0
        return idle
