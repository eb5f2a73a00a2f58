"""What a simulation found, in the form that `-o json` prints. Pods are `namespace/name`."""

import msgspec

from moorage.simulate.workloads.others import OtherWorkload


class Answer(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Move(Answer, frozen=True):
    source: str = msgspec.field(name="from")
    to: str


class Displacement(Answer, frozen=True):
    """Pods are keys. Except in `moved`, the value is the node that each had."""

    nodes: list[str]
    moved: dict[str, Move] = {}
    no_longer_fit: dict[str, str] = {}
    lost: dict[str, str] = {}  # they have no controller
    not_replaced: dict[str, str] = {}  # by their Jobs


class Blocked(Answer, frozen=True):
    node: str
    budgets: list[str]
    message: str


class Drain(Displacement, frozen=True):
    staying: dict[str, str] = {}
    blocked: dict[str, Blocked] = {}


class Removal(Displacement, frozen=True):
    gone_with_node: dict[str, str] = {}


class JobFailure(Answer, frozen=True):
    reason: str  # that of a Job's condition Failed
    message: str


class Added(Answer, frozen=True):
    placed: list[str]
    unschedulable: list[str]
    evicted: list[str]  # to make room for them


class HowMany(Answer, frozen=True):
    copies: int
    pods_per_copy: int
    nodes: dict[str, int]  # how many of their pods each takes
    stopped_by: str  # empty if the search ended at its limit


class HowManyNodes(Answer, frozen=True):
    like: str
    goal: str
    count: int | None  # None if no number was found
    too_few: int | None  # one fewer, or else the most that were tried
    stopped_by: str  # with those
    is_at_limit: bool  # the search ended there, so more might do
    seed: int


class PodTimes(Answer, frozen=True):
    arrived: float
    started: float | None  # for the last time
    finished: float | None
    waited: float


class JobTimes(Answer, frozen=True):
    team: str
    gpus: int
    cpus: float
    arrived: float
    started: float | None  # for the last time
    finished: float | None
    waited: float  # with no pod on a node
    ran: float  # less the runs that were lost
    is_waiting: bool  # at the end


class Replay(Answer, frozen=True):
    start: str
    seconds: float
    pods: dict[str, PodTimes]
    jobs: dict[str, JobTimes]
    too_large: dict[str, str]  # jobs of a history that no empty cluster could hold, and their sizes


class Waits(Answer, frozen=True):
    mean: float
    median: float
    p95: float
    longest: float


class SomeJobs(Answer, frozen=True):
    count: int
    waiting: int  # at the end, so that `waits` would still rise
    waits: Waits
    bounded_slowdown: float | None  # the mean, of those that finished


class JobWaits(Answer, frozen=True):
    all: SomeJobs
    by_team: dict[str, SomeJobs]
    by_size: dict[str, SomeJobs]  # smallest first


class Hours(Answer, frozen=True):
    unit: str  # GPU or CPU
    useful: float
    idle: float
    lost: float


class Timeline(Answer, frozen=True):
    """The means in each step."""

    unit: str
    step_seconds: float
    running: list[float]
    waiting: list[float]
    idle: list[float]


class Metrics(Answer, frozen=True):
    utilisation: dict[str, float]
    stranded_gpus: float | None
    waits: Waits | None
    fairness: float | None
    evictions: int
    served: int  # pods that have finished or still run
    never_started: int
    lost_work: dict[str, float] | None  # in the unit of `utilisation`
    seconds: float | None  # that the means and waits cover
    jobs: JobWaits | None = None
    hours: Hours | None = None
    timeline: Timeline | None = None


class Answers(msgspec.Struct, rename="camel", omit_defaults=True):
    not_simulated: list[OtherWorkload] = []
    added_nodes: dict[str, int] | None = None  # how many pods each got
    removal: Removal | None = None
    drain: Drain | None = None
    added: Added | None = None
    how_many: HowMany | None = None
    how_many_nodes: HowManyNodes | None = None
    replay: Replay | None = None
    failed_jobs: dict[str, JobFailure] = {}
    cut_short: dict[str, str] = {}  # jobs that reached a `maxRuntime`, and which
    metrics: Metrics | None = None
