"""A cluster in which small jobs never stop coming, as plain data. Times are in seconds."""

from dataclasses import dataclass, field

GRACE = 30
ROOM = 4  # of each node, in the one resource that is scarce


@dataclass(frozen=True)
class Node:
    name: str
    pool: str
    rack: str


@dataclass(eq=False)
class Job:
    name: str
    team: str  # its namespace, and its Queue if there are any
    sizes: tuple[int, ...]  # of each pod. Only the first may differ from the others.
    runs: float = float("inf")
    arrival: float = 0
    priority: int = 0
    preempts: bool = True
    pool: str = ""  # empty for any
    api: str = ""  # the API group of its PodGroup, if it has one
    rule: str = ""  # "apart", "port", "rack", or "pairs", of which each is in one rack
    limit: int | None = None
    limit_is_its_jobs: bool = False  # so it counts from its arrival
    restarts: bool = False  # so it ends only by being deleted
    awaits_admission: bool = False  # its controller makes no pods before
    owner: str = ""  # the kind of its controller, if it never ends

    # What becomes of it.
    has_pods: bool = False
    started: float | None = None
    nodes: dict[int, str] = field(default_factory=dict)  # by the pod's index, while it is there
    is_evicted: bool = False

    def latest_end(self, start):
        if self.limit is None:
            return float("inf")
        return (self.arrival if self.limit_is_its_jobs else start) + self.limit + GRACE


@dataclass(eq=False)
class Stream:
    """It submits another job whenever one of its own starts or is given up."""

    like: Job
    backlog: int
    limits: str  # "pod", "job", "none", or "misleading": none, and short runs before long ones


@dataclass
class Scenario:
    nodes: list[Node]
    resource: str  # "cpu", "gpu", or "device" for one that is claimed
    longest_run: int
    starvation: int
    conf: dict | None = None  # Volcano's
    jobs: list[Job] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    services: list[Job] = field(default_factory=list)  # they run from the start, and never end
    quotas: dict[str, tuple[int, int | None]] = field(default_factory=dict)  # min and max
    # Each one's share and capability.
    queues: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    # The queues are those of `scheduler.queues`, in which a share of None is an absent quota.
    declares_queues: bool = False
    min_runtime: int = 0
    reclaims: bool = False
    restarts: list[float] = field(default_factory=list)
    has_standby: bool = False
