"""What a scheduling rule looks like: a `Plugin` with the methods of the stages that it serves.

Every call covers all nodes at once. No stage may wait, do I/O, or change what it is given.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

import msgspec

from moorage.api.access import Kinds
from moorage.api.meta import Kind, Settings
from moorage.engine.cache.arrays import Floats, Ints, Mask, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.events import ClusterEvents
from moorage.engine.cache.shape import PodInfo, Shape
from moorage.engine.cache.tally import Tally

if TYPE_CHECKING:
    from moorage.engine.framework.post_filter import FitError, PostFilterResult

MAX_SCORE = 100


class NodeStatus(msgspec.Struct, frozen=True):
    """Nodes where the pod may not go. A node reports only the first refusal that covers it."""

    nodes: Mask
    reason: str
    # Whether evicting pods could never help: for all these nodes, or a way to find out which.
    unresolvable: bool | Callable[[], Mask] = False
    # Report this one too on nodes that an earlier refusal of the same plugin covers.
    cumulative: bool = False
    # Spares preemption a look at each node: given at most how many of the pods that the plugin
    # `depends_on_pod` could be evicted from each, the nodes that would be refused all the same.
    outlasts: Callable[[Ints], Mask] | None = None


class Veto(msgspec.Struct, frozen=True):
    """The pod can go nowhere, whatever is evicted."""

    message: str


class Status(msgspec.Struct, frozen=True):
    """A quota's refusal. Autoscalers act on the reason Unschedulable, so it is for a share of
    the cluster, which more nodes would raise.
    """

    reason: str
    message: str
    unresolvable: bool = False  # nor would any pods ending


class PodError(Exception):
    """This pod cannot be judged now. It is retried after a backoff; others are unaffected."""


class TooSlow(PodError):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"the decision was given up after {seconds:.3g}s, so that other pods can be scheduled; "
            "it will be tried again. Use fewer or simpler terms, constraints and device selectors"
        )
        self.seconds = seconds


class NoArgs(Settings, frozen=True):
    pass


class Plugin:
    """One instance serves one profile. Its name is its class's."""

    Args: ClassVar[type[Settings]] = NoArgs
    reads: tuple[Kind[Any], ...] = ()  # kinds other than pods and nodes
    outdated_after = math.inf  # seconds after which time alone may undo its refusal

    def __init__(self, args: Any, cluster: Cluster) -> None:
        self.name = type(self).__name__
        self.cluster = cluster

    def rests_on(self, pod: PodInfo) -> Kinds:
        """The kinds without which it cannot admit or filter this pod. Scores do without any.

        Asked only while some kind is forbidden, as is the next.
        """
        return self.reads

    def eviction_rests_on(self, victim: PodInfo) -> Kinds:
        """For a PostFilter: the kinds without which it cannot tell whether this pod may go."""
        return ()

    def depends_on_pods(self, pod: PodInfo) -> bool:
        """Whether `depends_on_pod` could be true of any other pod."""
        return False

    def looks_at_neighbours(self, pod: PodInfo) -> bool:
        """The same, of a pod that has no anti-affinity of its own."""
        return self.depends_on_pods(pod)

    def may_need_neighbours(self, pod: PodInfo) -> bool:
        """Whether one more pod somewhere could open a node to this one."""
        return False

    def depends_on_pod(self, pod: PodInfo, other: Shape) -> bool:
        """Whether another pod can change this filter's answer, other than by its requests."""
        return False

    def is_batchable(self, pod: PodInfo) -> bool:
        """Whether its answers about pods of this shape stay the same while they are placed.

        What it `needs` and its `LoadScore` aside. Nor may time, or the other rows asked, matter.
        """
        return False

    def queueing_hint(self, pod: PodInfo, events: ClusterEvents) -> bool:
        """Whether to retry a pod that this plugin refused. A change of nodes always does."""
        if not events.kinds.isdisjoint(self.reads):
            return True
        if events.shapes is None:
            return self.depends_on_pods(pod)
        return any(self.depends_on_pod(pod, shape) for shape in events.shapes)


class BatchablePlugin(Plugin):
    def is_batchable(self, pod: PodInfo) -> bool:
        return True


class DomainPlugin(Plugin):
    """Its filter and score tell nodes apart only by their topology, and by the pods on them."""

    def counted(self, pod: PodInfo) -> Iterable[tuple[str, Tally]]:
        """Each label key that it reads for this pod, with the pods that it counts by that key."""
        raise NotImplementedError

    def score_sample(self, pod: PodInfo, rows: RowList, feasible: Mask) -> Ints | None:
        """What `score` gives these rows among all the feasible ones.

        They hold every feasible domain, though not every host.
        """
        raise NotImplementedError


@runtime_checkable
class PreEnqueue(Protocol):
    def gate(self, pod: PodInfo) -> str | None:
        """Say why the pod must not be attempted yet. Asked again when it or `reads` change."""


@runtime_checkable
class QueueSort(Protocol):
    def sort_key(self, pod: PodInfo) -> Any:
        """Lower keys go first; equal ones in order of arrival."""


@runtime_checkable
class Admit(Protocol):
    def admit(self, pods: Sequence[PodInfo], *, without_terminating: bool) -> Status | None:
        """Whether these pods, all of one namespace, may be placed together, wherever that is."""

    def is_entitled(self, pods: Sequence[PodInfo]) -> bool | None:
        """True if they fit in a guaranteed share, False if they would borrow, None if neither."""

    def rivals(
        self,
        pods: Sequence[PodInfo],
        victims: Sequence[PodInfo],
        waiting: Iterable[Sequence[PodInfo]],
    ) -> Iterable[PodInfo]:
        """A pod of each waiting set that could evict these pods once they replace the victims."""


@runtime_checkable
class PreFilter(Protocol):
    def pre_filter(self, pod: PodInfo) -> Veto | NodeStatus | None:
        """Refuse the whole pod, or some nodes ahead of every filter."""


@runtime_checkable
class Filter(Protocol):
    def filter(self, pod: PodInfo, survivors: Mask) -> Sequence[NodeStatus]:
        """Refuse nodes. Answers outside `survivors` are ignored, so costly work can skip them."""


@runtime_checkable
class ResourceFilter(Protocol):
    def needs(self, pod: PodInfo) -> Sequence[tuple[str, int]]:
        """For a filter: the requests that it checks against the `free` columns."""


@runtime_checkable
class PostFilter(Protocol):
    def post_filter(self, pod: PodInfo, fit_error: "FitError") -> "PostFilterResult":
        """The pod fits nowhere. Propose something that would help, or say why nothing would."""


@runtime_checkable
class VictimGuard(Protocol):
    def may_evict(self, pod: PodInfo, victim: PodInfo) -> bool:
        """False keeps the victim from being evicted for this pod."""


@runtime_checkable
class Score(Protocol):
    def score(self, pod: PodInfo, rows: RowList) -> Ints | Floats | int | None:
        """Score the feasible rows, in their order. One number is a tie; None is no opinion.

        Only a profile of jobs takes fractions.
        """


@runtime_checkable
class LoadScore(Protocol):
    """A `Score` that is not normalised, and that reads nothing of a node but its resources."""

    def score_all(self, pod: PodInfo) -> Ints | None:
        """Score every row. None is a tie, or no opinion."""

    def score_one(self, pod: PodInfo, row: int) -> int:
        """One entry of that, or else 0."""


@runtime_checkable
class NormalizeScore(Protocol):
    def normalize(self, raw: Ints) -> Ints:
        """Bring one attempt's raw scores to 0-100."""


@runtime_checkable
class Reserve(Protocol):
    def reserve(self, pod: PodInfo, row: int) -> object | None:
        """Take what the pod needs on a node. Return, as data, what to write before binding."""

    def unreserve(self, pod: PodInfo) -> None:
        """Give it back: the plan was rolled back, the binding refused, or the pod deleted."""
