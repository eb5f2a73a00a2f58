"""Chooses a gang's domain, and keeps the members that come later with the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.amounts import beyond
from moorage.api.limits import brief
from moorage.api.network_topology import HYPER_NODE
from moorage.api.pod_group import GroupKey
from moorage.api.selectors import is_label_key
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tallies, Tally
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus, Status
from moorage.engine.gangs.model import Demand
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Weight, argument, names
from moorage.plugins.volcano.framework.hooks import JobTopology, JobValid
from moorage.plugins.volcano.framework.job import WAITING_FOR_QUEUE, Job, job_key
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.validity import INVALID
from moorage.plugins.volcano.nodes.network.fabric import Fabric
from moorage.plugins.volcano.nodes.network.hypernodes import Network
from moorage.plugins.volcano.nodes.network.packing import Packing, PackingArgs

_LABELS = "topology.node-labels"
_MOST_SOFT_TRIES = 16


class _MemberRows(Index):
    """Each gang's pods by row. Nominated pods count while a filter pass has them added."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._gangs: Tallies[GroupKey] = Tallies()

    def count_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if not pod.shape.terminating and (key := pod.shape.derived(job_key)):
            self._gangs.add(key, row, sign)

    def of(self, job: Job) -> Ints:
        """Pods on a deleted node do not count, so that they do not pin the others to a domain."""
        return self._gangs.get(job.key, Tally()).dense(self.cluster.size) * self.cluster.usable


class NetworkTopologyArgs(PackingArgs, frozen=True):
    weight: Weight = 1
    node_labels: str = argument(_LABELS, "")
    # It only bounds Volcano's search, and has no effect here.
    most_domains: int = argument("hypernode.gradient.evict.max-hypernodes", 0)


class NetworkTopologyAware(JobValid, JobTopology, Filter, Score):
    Args = NetworkTopologyArgs
    reads = (HYPER_NODE,)
    keeps_close = True

    def __init__(self, args: NetworkTopologyArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        self._weight = args.weight
        self._keys = tuple(names(args.node_labels))
        for key in self._keys:
            if not is_label_key(key):
                raise ValueError(f'{_LABELS}: "{key}" is not a label key; put commas between keys')
        if not switches.hyper_node_gradient:
            raise ValueError(
                "enabledHyperNodeGradient: moorage never lets a hard job leave its tier; "
                "remove the switch, and give such jobs the mode soft"
            )
        self._packing = Packing(args, switches, cluster)
        self._network = cluster.index(Network)
        self._member_rows = cluster.index(_MemberRows)

    @property
    def _fabric(self) -> Fabric:
        return self._network.fabric(self._keys)

    def valid(self, job: Job) -> Status | None:
        if job.closeness is None or (limit := job.closeness.limit) is None:
            return None
        if self._is_hard(job) and HYPER_NODE in self.cluster.forbidden:
            message = f"PodGroup {job.name} must stay together, but {scheduler_lacks(self.reads)}"
            return Status(WAITING_FOR_QUEUE, message, unresolvable=True)
        fabric, tier = self._fabric, self._highest_tier(job)
        if not fabric.levels:
            problem = f"no tiers exist; create HyperNodes, or give {self.name} its {_LABELS}"
        elif tier is None:
            fix = suggest(brief(limit), fabric.names) if fabric.names else "give its number"
            problem = f'no network tier is named "{brief(limit)}"; {fix}'
        elif tier < fabric.levels[0]:
            problem = f"the lowest network tier is {fabric.levels[0]}; allow that one"
        else:
            return None
        message = f"PodGroup {job.name} must stay within tier {brief(limit)}, but {problem}"
        return Status(INVALID, message, unresolvable=True)

    def domains(self, job: Job) -> Callable[[Demand], Iterable[Mask]] | None:
        if job.closeness is None:
            return None
        return partial(self._hard if self._is_hard(job) else self._soft, job)

    def rests_on(self, pod: PodInfo) -> Kinds:
        return self.reads if self.depends_on_pods(pod) else ()

    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        job = self.jobs.of(pod)
        if job is None or not self._is_hard(job):
            return ()
        inside = self._fabric.nodes(self._open_to(job), self.cluster.size)
        reason = "node(s) were outside the network domains that the pod's job may use"
        return [NodeStatus(~inside, reason, unresolvable=True)]

    def depends_on_pods(self, pod: PodInfo) -> bool:
        job = self.jobs.of(pod)
        return job is not None and self._is_hard(job)

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        return job_key(other) == job_key(pod.shape) and self.depends_on_pods(pod)

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        """A HyperNode's status does not matter, and a change of its spec wakes every job."""
        return super().queueing_hint(pod, ClusterEvents(shapes=events.shapes))

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        """The part of the job's pods that shares a domain with the node, averaged over tiers."""
        job = self.jobs.of(pod)
        if job is None or job.closeness is None:
            scores = self._packing.of_nodes(self._fabric, pod.shape.requests)
            return None if scores is None else scores.take(rows) * self._weight
        if not job.size or not self._fabric.levels:
            return None
        fabric, pods = self._fabric, self._member_rows.of(job)
        unit = MAX_SCORE * self._weight / (job.size * len(fabric.levels))
        return fabric.spread(fabric.sums(pods), self.cluster.size).take(rows) * unit

    def _hard(self, job: Job, demand: Demand) -> Iterator[Mask]:
        for domain in self._ranked(job, demand):
            yield self._fabric.nodes_of(domain, self.cluster.size)

    def _soft(self, job: Job, demand: Demand) -> Iterator[Mask]:
        """Domains are tried only for free room: a preference is no reason to evict or wait."""
        for domain in self._ranked(job, demand)[:_MOST_SOFT_TRIES] if demand.now else ():
            yield self._fabric.nodes_of(domain, self.cluster.size)
        yield np.ones(self.cluster.size, np.bool_)

    def _ranked(self, job: Job, demand: Demand) -> list[int]:
        """Domains that fit most members go first, then the lowest tier, then the tightest fit."""
        fabric = self._fabric
        rooms = [fabric.sums(copies) for copies in demand.free]
        seats = ever = _seats(rooms, demand)
        if not demand.now:
            ever = _seats([fabric.sums(copies) for copies in demand.empty], demand)
            seats = np.minimum(seats, demand.need)
        requests = beyond(job.requested, job.allocated)
        tightness = self._packing.of_domains(fabric, requests, np.sum(rooms, axis=0))
        order = np.lexsort((*tightness, fabric.tiers, -seats))
        possible = self._open_to(job) & (ever >= demand.need)
        ranked: list[int] = order[possible.take(order)].tolist()
        return ranked

    def _open_to(self, job: Job) -> Mask:
        """The domains that are low enough, and have all its pods so far."""
        fabric, pods = self._fabric, self._member_rows.of(job)
        domains: Mask = fabric.sums(pods) == pods.sum()
        if self._is_hard(job):
            tier = self._highest_tier(job)
            domains &= tier is not None and fabric.tiers <= tier
        return domains

    def _highest_tier(self, job: Job) -> int | None:
        limit = job.closeness.limit if job.closeness else None
        return self._fabric.names.get(limit) if isinstance(limit, str) else limit

    @staticmethod
    def _is_hard(job: Job) -> bool:
        return job.closeness is not None and job.closeness.is_hard


def _seats(rooms: Sequence[Floats], demand: Demand) -> Floats:
    seats: Floats = np.minimum(rooms, np.array(demand.members)[:, None]).sum(axis=0)
    return seats
