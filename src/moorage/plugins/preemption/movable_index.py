"""The placed pods that might move, as far as each pod alone tells."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.api.pod import Pod
from moorage.api.volcano import PREEMPTABLE, is_preemptable
from moorage.api.workloads import is_made_again
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.leaving import Leaving
from moorage.engine.cache.nominations import HIGHEST_USER_PRIORITY
from moorage.engine.cache.request_tallies import RequestTallies
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tally
from moorage.engine.framework.moves import Reach
from moorage.engine.placement.planner.counting import copies_that_fit

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"  # on a pod or on its node
_DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # its older name
POD_ANNOTATIONS = (SAFE_TO_EVICT, DO_NOT_DISRUPT, _DO_NOT_EVICT, PREEMPTABLE)

# Their pods are interchangeable. A Job's loses its work, and a StatefulSet's may be a notebook.
_REPLICATING = ("ReplicaSet", "ReplicationController")
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


def is_critical(pod: PodInfo) -> bool:
    shape = pod.shape
    return shape.namespace == "kube-system" or shape.spec.priority_class_name in _CRITICAL_CLASSES


def _may_move(pod: PodInfo) -> bool:
    """As far as its owner, its marks and its claims tell."""
    shape, owner = pod.shape, pod.shape.controller
    if owner is None or owner.kind == "DaemonSet" or not is_made_again(pod.pod.metadata):
        return False
    marks, spec = shape.annotations, shape.spec
    return (
        not is_marked_to_stay(pod)
        and is_preemptable(marks, shape.labels, default=True)
        and not (shape.terminating or is_critical(pod) or shape.priority > HIGHEST_USER_PRIORITY)
        # Its replacement would have claims of its own, which do not exist yet.
        and not (spec.resource_claims or any(volume.ephemeral for volume in spec.volumes))
    )


def _reach_of(shape: Shape) -> Reach:
    """The first that has a pod which may move."""
    kind = shape.controller.kind if shape.controller else ""
    if kind in _REPLICATING or SAFE_TO_EVICT in shape.annotations:
        return Reach.CHEAP
    return Reach.SUGGESTED if kind == "StatefulSet" else Reach.BORROWERS


def is_marked_to_stay(pod: PodInfo) -> bool:
    """By the annotations that autoscalers honour."""
    marks = pod.shape.annotations
    return marks.get(SAFE_TO_EVICT, "true") != "true" or any(
        marks.get(key, "false") != "false" for key in (DO_NOT_DISRUPT, _DO_NOT_EVICT)
    )


def _is_pinned(pod: Pod) -> bool:
    """By a device that was claimed for it, or by data on its node."""
    if pod.status.extended_resource_claim_status:
        return True
    is_safe = pod.metadata.annotations.get(SAFE_TO_EVICT) == "true"
    return not is_safe and any(volume.is_on_node for volume in pod.spec.volumes)


def _size_of(shape: Shape) -> str:
    return f"size {shape.spec.scheduler_name} {sorted(shape.requests.items())}"


class _Key(NamedTuple):
    reach: Reach
    size: str
    priority: int
    namespace: str  # unless it is cheap to move, and so need not be a borrower


def key_of(shape: Shape) -> _Key:
    reach = _reach_of(shape)
    namespace = "" if reach is Reach.CHEAP else shape.namespace
    return _Key(reach, _size_of(shape), shape.priority, namespace)


@dataclass(slots=True)
class _Alike:
    pods: dict[str, PodInfo] = field(default_factory=dict)  # by UID
    by_row: Tally = field(default_factory=Tally)


class MovableIndex(Index):
    """The placed pods that might move, by size and priority."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.groups: dict[Reach, dict[_Key, _Alike]] = {reach: {} for reach in Reach}
        self.keys: dict[str, _Key] = {}  # of each pod's group, by UID
        self._cheap = RequestTallies()
        self._version = (-1, -1)
        self._answers: dict[Hashable, bool] = {}  # every kind of waiting job asks at each change

    def could_seat(self, needs: Sequence[tuple[str, int]], count: int) -> bool:
        """By counting, if every pod that is cheap to move had gone."""
        if not self.groups[Reach.CHEAP]:
            return False
        if (version := (self.cluster.version, len(self.cluster.evicting))) != self._version:
            self._version, self._answers = version, {}
        if (key := (*needs, count)) not in self._answers:
            self._answers[key] = self._seats(needs, count) >= count
        return self._answers[key]

    def _seats(self, needs: Sequence[tuple[str, int]], count: int) -> int:
        cluster, sums = self.cluster, self._cheap.sums
        room = {
            name: cluster.resources[name].free.clip(max=2**62)
            + cluster.index(Leaving).by_row(name)
            + sums.get(name, Tally()).dense(cluster.size)
            for name, _ in needs
        }
        return int(copies_that_fit(tuple(needs), room, cluster.usable * count).sum())

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if sign > 0 and _may_move(pod) and not _is_pinned(pod.pod):
            key = self.keys[pod.uid] = pod.shape.derived(key_of)
            groups = self.groups[key.reach]
            group = groups.get(key) or groups.setdefault(key, _Alike())
            group.pods[pod.uid] = pod
            group.by_row.add(row, 1)
        elif sign < 0 and pod.uid in self.keys:
            key = self.keys.pop(pod.uid)
            groups = self.groups[key.reach]
            del groups[key].pods[pod.uid]
            groups[key].by_row.add(row, -1)
            if not groups[key].pods:
                del groups[key]
        else:
            return
        if key.reach is Reach.CHEAP:
            self._cheap.add(pod.shape, row, sign)
