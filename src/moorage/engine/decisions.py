"""What the engine decides about a pod, or asks. Acting on it is the caller's job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from moorage.api.limits import MESSAGE_LENGTH, brief
from moorage.api.pod_group import GroupKey, PodGroup
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.post_filter import PostFilterResult
from moorage.engine.framework.profile import Profile

UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"
AWAITING_ANSWER = "AwaitingAnswer"  # from outside, any moment now, so nobody is told


@dataclass(slots=True, eq=False)
class Placement:
    """The pod counts on the node until it is seen bound, or `Engine.binding_failed` is called."""

    pod: PodInfo
    profile: Profile
    node: str
    pre_bind_writes: tuple[object, ...]  # what plugins need written before the binding
    attempts: int
    first_attempt: float
    started: float  # this attempt


@dataclass(slots=True, eq=False)
class Rejection:
    """`reason` and `message` belong in the pod's condition, `nominated` in its status.

    With victims or chores, the pod stays out of the queue until `Engine.decision_done` is called.
    """

    pod: PodInfo
    profile: Profile
    reason: str
    message: str
    nominated: str = ""
    victims: tuple[PodInfo, ...] = ()  # to evict, to make room on the nominated node
    post_filter_writes: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        self.message = brief(self.message, MESSAGE_LENGTH)

    @property
    def has_writes(self) -> bool:
        return bool(self.victims or self.post_filter_writes)


@dataclass(slots=True, eq=False)
class NodeQuestion:
    """Which nodes will do? Nothing is held meanwhile. See `Engine.answer_nodes`."""

    pod: PodInfo
    profile: Profile
    in_gang: bool = False
    nodes: list[str] = field(default_factory=list)  # as last given by `Engine.nodes_for`


@dataclass(slots=True)
class NodeAnswer:
    allowed: set[str]
    refused: Mapping[str, str] = field(default_factory=dict)  # with the reason, where one is known
    unresolvable: frozenset[str] = frozenset()  # refused nodes where evictions could not help
    scores: Mapping[str, float] = field(default_factory=dict)  # weighted, to add to the plugins'


@dataclass(slots=True, eq=False)
class VictimQuestion:
    """Which of `result.candidates` will do? See `Engine.answer_victims`."""

    pod: PodInfo
    profile: Profile
    result: PostFilterResult
    reason: str
    message: str
    nodes_with_room: int  # that passed the filters, but that the advisers refused


@dataclass(slots=True, eq=False)
class GangPlacement:
    """Bind none of these unless the pre-bind work of all has succeeded."""

    placements: list[Placement]


@dataclass(slots=True, eq=False)
class GangRejection:
    """With victims or chores, the gang stays out of the queue until `Engine.decision_done`."""

    gang: GroupKey
    rejections: list[Rejection]  # only of the members that have news

    @property
    def victims(self) -> tuple[PodInfo, ...]:
        return tuple(victim for rejection in self.rejections for victim in rejection.victims)

    @property
    def has_writes(self) -> bool:
        return any(rejection.has_writes for rejection in self.rejections)


@dataclass(slots=True, eq=False)
class GangOverdue:
    """Part of a gang has been bound for longer than its timeout without the rest."""

    gang: GroupKey
    group: PodGroup
    profile: Profile
    message: str
    released: tuple[PodInfo, ...]  # bound members to evict; if any, then call `decision_done`
    only_if_made_again: bool = False  # then spare those whose Job would fail instead

    @property
    def victims(self) -> tuple[PodInfo, ...]:
        return self.released


@dataclass(slots=True, eq=False)
class Shuffle:
    """Evict these pods, for no other pod's sake. Then call `Engine.decision_done`."""

    profile: Profile
    victims: tuple[PodInfo, ...]
    action: str  # the one that asked for it


@dataclass(slots=True, eq=False)
class Ungate:
    """Remove Volcano's queue gate from these pods. They are not named again."""

    pods: list[PodInfo]


@dataclass(slots=True, eq=False)
class ResizePreemption:
    """Evict these pods, so that a bound pod can grow. Then call `Engine.decision_done`."""

    pod: PodInfo
    profile: Profile
    node: str
    victims: tuple[PodInfo, ...]


@dataclass(slots=True, eq=False)
class GangQuestion:
    """A `NodeQuestion` for several members at once. See `Engine.answer_gang`."""

    gang: GroupKey
    members: list[NodeQuestion]
    version: int  # of the cluster when it was asked

    @property
    def pod(self) -> PodInfo:
        return self.members[0].pod

    @property
    def profile(self) -> Profile:
        return self.members[0].profile


class Extenders(Protocol):
    """Parties outside the engine, such as extenders, that have a say about some pods."""

    def judge_nodes(self, pod: PodInfo) -> bool: ...

    def judge_victims(self, pod: PodInfo) -> bool: ...


Question = NodeQuestion | VictimQuestion | GangQuestion
Evicting = Rejection | GangRejection | GangOverdue | Shuffle | ResizePreemption
Decision = Placement | GangPlacement | Evicting | Ungate | Question
