"""What is remembered about a gang between attempts."""

from dataclasses import dataclass, field

from moorage.api.pod_group import GroupKey
from moorage.engine.cache.cluster import Cluster
from moorage.engine.decisions import GangPlacement, GangQuestion, GangRejection
from moorage.engine.framework.profile import Profile
from moorage.engine.gangs.index import GangRules
from moorage.engine.queue.queue import QueuedPod


@dataclass(eq=False)
class QueuedGang:
    """It exists while some member is not seen bound, or too few ever were.

    Times are the engine clock's.
    """

    key: GroupKey
    profile: Profile
    rules: GangRules
    waiting: dict[str, QueuedPod] = field(default_factory=dict)  # by UID, gated ones included
    binding: set[str] = field(default_factory=set)
    # Evictions, a question or pre-bind work, whose end the `taken` members await out of the queue.
    in_flight: GangRejection | GangQuestion | GangPlacement | None = None
    taken: list[QueuedPod] = field(default_factory=list)
    retry_at: float = 0.0  # after an error; no member may bring the others sooner
    victims: set[str] = field(default_factory=set)
    last_review: object = None
    parked: bool = False  # some member waits for the gang's sake, not for its own

    stuck_since: float | None = None  # complete, but with no room
    holding_since: float | None = None
    half_bound_since: float | None = None
    releases: int = 0  # how often its bound members have been evicted for that
    next_release: float | None = None  # after one that left some of them
    overdue: bool = False
    overdue_with_none_bound: bool = False

    reported: tuple[str, str] = ("", "")
    told: dict[str, str] = field(default_factory=dict)  # UID to the nomination reported
    quiet_until: float = 0.0

    @property
    def name(self) -> str:
        return self.key[1]

    def priority(self, cluster: Cluster) -> int:
        return max((cluster.priority_of(entry.pod) for entry in self.waiting.values()), default=0)
