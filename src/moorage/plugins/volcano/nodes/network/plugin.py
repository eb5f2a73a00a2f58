"""Chooses a gang's domain, and keeps the members that come later with the others."""

from collections.abc import Sequence
from functools import partial

from moorage.api.access import Kinds, scheduler_lacks
from moorage.api.limits import brief
from moorage.api.network_topology import HYPER_NODE
from moorage.api.pod_group import GroupKey
from moorage.api.selectors import is_label_key
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.domains import Domains
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tallies, Tally
from moorage.engine.framework.plugin import MAX_SCORE, Filter, Score
from moorage.engine.framework.status import NodeStatus, Status
from moorage.engine.gangs.demand import Locality
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Weight, argument, names
from moorage.plugins.volcano.framework.hooks import JobTopology, JobValid
from moorage.plugins.volcano.framework.job import WAITING_FOR_QUEUE, Job, job_key
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.validity import INVALID
from moorage.plugins.volcano.nodes.network.hypernodes import Network
from moorage.plugins.volcano.nodes.network.packing import Packing, PackingArgs

_LABELS = "topology.node-labels"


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
    def _fabric(self) -> Domains:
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
            fix = (
                suggest(brief(limit), fabric.tiers_by_name)
                if fabric.tiers_by_name
                else "give its number"
            )
            problem = f'no network tier is named "{brief(limit)}"; {fix}'
        elif tier < min(fabric.levels):
            problem = f"the lowest network tier is {min(fabric.levels)}; allow that one"
        else:
            return None
        message = f"PodGroup {job.name} must stay within tier {brief(limit)}, but {problem}"
        return Status(INVALID, message, unresolvable=True)

    def locality(self, job: Job) -> Locality | None:
        if job.closeness is None:
            return None
        tightness = partial(self._packing.of_domains, self._fabric)
        return Locality(self._fabric, self._open_to(job), self._is_hard(job), tightness)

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
        return self._fabric.tiers_by_name.get(limit) if isinstance(limit, str) else limit

    @staticmethod
    def _is_hard(job: Job) -> bool:
        return job.closeness is not None and job.closeness.is_hard
