"""Which waiting pods stand in for evicted ones. Their jobs have had their wait already."""

from collections.abc import Hashable

from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.tally import add_count
from moorage.engine.placement.bookings import controller_of

_MOST_JOBS = 10_000  # since some victims are never made again


class Replacements:
    def __init__(self) -> None:
        self._owed: dict[Hashable, int] = {}  # by job: how many victims nobody has replaced
        self._victims: set[str] = set()  # these two hold UIDs
        self._waiting: set[str] = set()

    def note_victim(self, pod: PodInfo) -> None:
        if pod.uid not in self._victims:
            self._victims.add(pod.uid)
            add_count(self._owed, _job_of(pod), 1)
            if len(self._owed) > _MOST_JOBS:
                del self._owed[next(iter(self._owed))]

    def note_ended(self, pod: PodInfo) -> None:
        """That victim had all its time, so its job waits its turn again."""
        if (job := _job_of(pod)) in self._owed:
            add_count(self._owed, job, -1)

    def includes(self, pod: PodInfo) -> bool:
        """For each victim, the first pod of its job that is asked about."""
        if self._owed and pod.uid not in self._waiting and (job := _job_of(pod)) in self._owed:
            self._waiting.add(pod.uid)
            add_count(self._owed, job, -1)
        return pod.uid in self._waiting

    def forget(self, uid: str, *, is_gone: bool) -> None:
        """The pod waits no more."""
        self._waiting.discard(uid)
        if is_gone:
            self._victims.discard(uid)


def _job_of(pod: PodInfo) -> Hashable:
    return pod.shape.gang or controller_of(pod) or pod.key
