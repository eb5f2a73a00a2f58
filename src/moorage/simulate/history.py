"""When each pod came, got a node and left. Times are seconds on the virtual clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from moorage.api.pod import Pod
from moorage.api.requests import Amounts


class Absence(NamedTuple):
    """A time for which a node of a recording was not there."""

    node: str
    since: float
    until: float


@dataclass(slots=True, eq=False)
class Stay:
    """One life of a pod. If it is made again after an eviction, that is another stay."""

    pod: Pod  # as it arrived
    requests: Amounts
    arrived: float
    job: str = ""  # in a replay
    team: str = ""
    started: float | None = None
    ended: float | None = None
    node: str = ""
    finished: bool = False  # it ran for its whole duration
    has_an_end: bool = False  # it has a duration, so its work is lost if it leaves early
    is_withdrawn: bool = False  # its owner deleted it while it waited
    obstacle: str = ""  # what it was last told while it waited

    @property
    def is_lost(self) -> bool:
        return self.has_an_end and self.ended is not None and not self.finished

    @property
    def is_served(self) -> bool:
        """It has finished, or still runs."""
        return self.finished or (self.started is not None and self.ended is None)


def last_stays(history: Iterable[Stay]) -> dict[str, Stay]:
    return {stay.pod.key: stay for stay in history}


def seconds_waited(stays: Iterable[Stay], end: float) -> dict[str, float]:
    """By pod, for those that needed a node. One that never got it has waited until `end`."""
    waits: dict[str, float] = {}
    for stay in stays:
        if not stay.pod.spec.node_name:
            until = stay.ended if stay.is_withdrawn else stay.started
            until = end if until is None else until
            waits[stay.pod.key] = waits.get(stay.pod.key, 0.0) + max(until - stay.arrived, 0.0)
    return waits
