"""A history of jobs, whatever file it came from."""

from dataclasses import dataclass, field

import msgspec

from moorage.api.pod import Pod


class TraceJob(msgspec.Struct, frozen=True, gc=False):
    """Times are seconds, and sizes are those of the whole job."""

    name: str
    submitted: float
    duration: float
    gpus: int = 0
    millicores: int = 0
    memory: int = 0  # bytes
    nodes: int = 0  # zero if the history does not say
    team: str = ""
    limit: int | None = None
    priority: int | str | None = None  # a value, or the name of a PriorityClass
    queue: str = ""
    line: int = 0


@dataclass(frozen=True)
class Trace:
    source: str
    jobs: list[TraceJob]
    is_dated: bool = False  # whether `submitted` is Unix time
    machine: tuple[int, int] | None = None  # its count of nodes, and of CPUs in all


class Submission(msgspec.Struct, frozen=True, gc=False, eq=False):
    """A job of a history, as pods. Its duration stands only here, out of the scheduler's sight."""

    key: str  # `namespace/name`
    team: str  # as the history writes it
    arrives: float  # on the replay's clock
    duration: float
    pods: list[Pod]


@dataclass(frozen=True)
class Submissions:
    jobs: list[Submission] = field(default_factory=list)
    too_large: dict[str, str] = field(default_factory=dict)  # by key: what each asks for
    start: float | None = None  # the Unix time of the first, if the history has dates

    def __bool__(self) -> bool:
        return bool(self.jobs or self.too_large)
