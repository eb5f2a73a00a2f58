"""The pods that keep a member off a node by being its neighbours, and not by their requests."""

from collections.abc import Sequence
from typing import Any

from moorage.engine.cache.arrays import Mask, mask_of
from moorage.engine.cache.labels import MISSING
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import DomainPlugin
from moorage.engine.framework.victims import Victims
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.evictions import Evictions
from moorage.engine.placement.planner.harm import Victim
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.placement.planner.room import Room
from moorage.engine.queue.queued_pod import QueuedPod


class Blockers:
    """For one pod set."""

    def __init__(
        self, room: Room[Any], pod_set: PodSet, evictions: Evictions, victims: Victims | None
    ) -> None:
        self.nodes = pod_set.nodes  # those that evictions might open to it
        self.filters = pod_set.changing  # those that evictions, or other members, might sway
        self._room = room
        self._cluster = room.cluster
        self._pod_set = pod_set
        self._evictions = evictions
        self._victims = victims
        self._as_of: object = None
        self._passing = pod_set.nodes
        self._needed: dict[tuple[Victim, ...], tuple[Victim, ...] | None] = {}
        if pod_set.fit is None or victims is None:
            return
        if (blocked := pod_set.fit.resolvable() & pod_set.lasting).any():
            self.nodes = self.nodes | blocked
            own = pod_set.changing.judges if pod_set.changing else ()
            seeing = (p for p in pod_set.profile.filters if p.depends_on_pods(pod_set.pod))
            self.filters = pod_set.profile.only(
                {*own, *(p for p in seeing if not p.keeps_locality)}
            )
        if victims.nodes is not None:
            self.nodes = self.nodes & victims.nodes

    def passes(self, member: QueuedPod, row: int) -> bool:
        if self.filters is None:
            return True
        nodes = mask_of(row, self._cluster.size)
        return bool(self._room.filtered(self.filters, member, nodes)[row])

    def passing(self, member: QueuedPod) -> Mask:
        """The nodes from which no neighbour keeps it now."""
        as_of = (member, len(self._room.seats), self._room.changes, len(self._evictions.made))
        if self.filters is not None and self._as_of != as_of:
            self._as_of, self._needed = as_of, {}
            self._passing = self._room.filtered(self.filters, member, self.nodes)
        return self._passing

    def on(self, member: QueuedPod, row: int) -> Sequence[Victim] | None:
        """Those that must go for the member to pass the filters. None if that would not do."""
        if self.passing(member).item(row):
            return ()
        if not (suspects := self._suspects(member.pod, row)):
            return None
        if suspects not in self._needed:  # the nodes of one domain often have the same
            self._needed[suspects] = self._guilty(member, row, suspects)
        return self._needed[suspects]

    def _suspects(self, pod: PodInfo, row: int) -> tuple[Victim, ...]:
        if self._victims is None or self.filters is None:
            return ()
        cluster, rows = self._cluster, {row: None}
        for plugin in self.filters.filters:
            for key, counts in plugin.counted(pod) if isinstance(plugin, DomainPlugin) else ():
                ids = cluster.labels[key].ids
                if ids.item(row) != MISSING:
                    rows.update(
                        dict.fromkeys(counts.rows[ids.take(counts.rows) == ids[row]].tolist())
                    )
        pods = [other for each in rows for other in cluster.pods[each].values()]
        is_any = self._pod_set.ties.is_opaque
        return tuple(
            victim
            for victim in self._evictions.candidates(self._victims, pods)
            if (is_any and victim.pod.uid in cluster.pods[row])
            or self.filters.depends_on_pod(pod, victim.pod.shape)
        )

    def _guilty(
        self, member: QueuedPod, row: int, suspects: Sequence[Victim]
    ) -> tuple[Victim, ...] | None:
        """Lift them all, and put back those that it can do with, the dearest first."""
        cluster, dearest_first = self._cluster, suspects[::-1]
        homes = {each: cluster.names[cluster.pod_rows[each.pod.uid]] for each in suspects}

        def passes_with(victim: Victim) -> bool:
            before = plan.checkpoint()
            plan.add(victim.pod, homes[victim])
            if not (passes := self.passes(member, row)):
                plan.roll_back(before)
            return passes

        with Plan(cluster) as plan:
            for each in suspects:
                plan.remove(each.pod)
            needed = None
            if not self.passes(member, row):  # one of them may be the neighbour that it needs
                needed = next(
                    filter(passes_with, dearest_first if self._pod_set.is_needy else ()), None
                )
                if needed is None:
                    return None
            return tuple(e for e in dearest_first if e is not needed and not passes_with(e)) or None
