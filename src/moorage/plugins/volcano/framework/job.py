"""Jobs and queues as the plugins see them. Only the ledger changes them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from moorage.api.amounts import beyond
from moorage.api.gang_topology import Closeness
from moorage.api.pod_group import VOLCANO_GROUP, GroupKey, PodGroup
from moorage.api.requests import Amounts
from moorage.api.volcano import PENDING, Queue, is_preemptable
from moorage.engine.cache.shape import GangKey, Membership, PodInfo, Shape
from moorage.engine.framework.status import Status
from moorage.engine.quotas.tree import Quota, Usage

WAITING_FOR_QUEUE = "WaitingForQueue"


class State(StrEnum):
    """Of a job's pod, as the watch last showed it. The values are Volcano's words."""

    GATED = "Gated"
    WAITING = "Pending"
    BOUND = "Bound"
    RUNNING = "Running"
    LEAVING = "Releasing"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    FOREIGN = "Foreign"  # it names another scheduler


class Outlook(Enum):
    """What an admitted job's last attempt showed."""

    UNKNOWN = auto()
    NO_ROOM = auto()  # it cannot use the room that is idle now
    NEVER_FITS = auto()  # nor that of an empty cluster


class Task(Membership, frozen=True):
    """The membership of a pod that the tiers schedule. Other pods may name a PodGroup too."""


@dataclass(eq=False)
class Account(Usage):
    """Terminating pods count in none of these sums."""

    requested: Amounts = field(default_factory=dict)  # by tasks that wait or are placed
    futile: Amounts = field(default_factory=dict)  # the part of that for jobs that cannot start
    running: Amounts = field(default_factory=dict)
    promised: Amounts = field(default_factory=dict)  # minResources admitted but not taken up
    stalled: Amounts = field(default_factory=dict)  # the part of that for jobs with `NO_ROOM`
    stranded: Amounts = field(default_factory=dict)  # allocated on nodes that take no more pods
    elastic: Amounts = field(default_factory=dict)  # allocated beyond minResources
    foreign: Amounts = field(default_factory=dict)  # by placed pods that are no tasks
    foreign_releasing: Amounts = field(default_factory=dict)  # the part of that being evicted
    requesters: Amounts = field(default_factory=dict)  # how many placed tasks ask for each

    @property
    def demand(self) -> Amounts:
        return beyond(self.requested, self.futile) if self.futile else self.requested

    def sums(self) -> tuple[Amounts, ...]:
        of_pods = self.requested, self.futile, self.running, self.stranded, self.elastic
        of_others = self.foreign, self.foreign_releasing
        return *super().sums(), *of_pods, *of_others, self.promised, self.stalled, self.requesters


@dataclass(eq=False)
class JobQueue(Account, Quota):
    """Its `limit` is the Queue's capability. It has a `parent` only if the conf nests queues."""

    item: Queue | None = None  # None while jobs name a queue that does not exist
    problem: str = ""
    deserved: Amounts = field(default_factory=dict)  # as its spec says
    jobs: dict["Job", None] = field(default_factory=dict)

    @property
    def priority(self) -> int:
        return self.item.spec.priority if self.item else 0

    @property
    def is_open(self) -> bool:
        """With no controller to set it, the state stays empty."""
        return self.item is not None and self.item.status.state in ("", "Open")

    def __repr__(self) -> str:
        return f"queue {self.name}"


@dataclass(eq=False, kw_only=True)
class Job(Account):
    """A PodGroup and its pods. It exists for as long as either does."""

    key: GroupKey
    gang: GangKey  # that its pods are placed with: its own, unless that is only automatic
    group: PodGroup | None = None
    queue: JobQueue | None = None  # None without a group
    problem: str = ""
    priority: int = 0
    phase: str = PENDING
    min_resources: Amounts = field(default_factory=dict)
    closeness: tuple[Closeness, ...] = ()  # its own, and that of its subgroups
    counts: Counter[State] = field(default_factory=Counter)
    waiting: dict[str, None] = field(default_factory=dict)  # UIDs of pods not seen bound
    gated: Amounts = field(default_factory=dict)
    size: int = 0  # placed pods that are not terminating, an open plan's included
    pinned: int = 0  # those of them that are marked as not preemptable

    # These are as of the last decision, so an open plan does not change them.
    succeeded: int = 0  # in the present run
    half_bound: bool = False
    has_surplus: bool = False

    refusal: Status | None = None  # why it is still Pending
    obstacle: str = ""  # what its pods were last told
    told_reason: str = ""  # the reason that came with it
    outlook: Outlook = Outlook.UNKNOWN
    denied: bool = False  # its queue has turned a pod away since none last waited

    @property
    def name(self) -> str:
        """`namespace/name`."""
        return self.key[1]

    @property
    def min_member(self) -> int:
        return self.group.spec.min_member if self.group else 0

    @property
    def ready(self) -> int:
        return self.size + self.succeeded

    @property
    def is_foreign(self) -> bool:
        """Whether it is another scheduler's to admit and to report on."""
        return 0 < self.counts.get(State.FOREIGN, 0) == self.counts.total()

    def __repr__(self) -> str:
        return f"job {self.name}"


@dataclass(slots=True)
class QuotaRequest:
    """Pods of one job that ask to be placed together."""

    job: Job
    queue: JobQueue
    pods: Sequence[PodInfo]
    amounts: Amounts
    without_terminating: bool = False
    is_nominated: bool = False
    at_stake: Collection[str] = ()  # in a vote on victims: the resources that it lacks there

    @property
    def keeps_its_share(self) -> bool:
        """Whether only a capability may refuse it: it has begun, or requests no resources.

        Otherwise a half-bound gang would idle, and so would the room that was freed for a nominee.
        """
        return self.job.half_bound or self.is_nominated or len(self.amounts) == 1


@dataclass(slots=True, eq=False)
class Victim:
    """Pods that would go together: one, or all that their gang cannot do without."""

    job: Job
    queue: JobQueue
    pods: Sequence[PodInfo]
    amounts: Amounts
    is_core: bool  # nothing useful would be left of the job


def group_key(shape: Shape) -> GroupKey | None:
    """Its PodGroup of Volcano's, whoever schedules it."""
    for each in shape.memberships:
        if each.gang[0] is VOLCANO_GROUP:
            return each.gang
    return None


def job_key(shape: Shape) -> GroupKey | None:
    """None unless the tiers schedule the pod."""
    for each in shape.memberships:
        if isinstance(each, Task):
            return each.gang
    return None


def is_best_effort(shape: Shape) -> bool:
    return len(shape.requests) == 1


def may_be_victim(shape: Shape) -> bool:
    return is_preemptable(shape.annotations, shape.labels, default=True)
