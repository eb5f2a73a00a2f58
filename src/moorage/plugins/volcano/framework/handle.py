"""What plugins in tiers can ask of the cycle that runs them, and tell it."""

from collections import Counter
from collections.abc import Callable

from moorage.api.limits import MESSAGE_LENGTH, brief
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.plugins.volcano.framework.job import Job

_MOST_NOTICES = 1000


class Handle(Shared):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.clock: Callable[[], float] = lambda: 0.0  # the engine's
        self.on_notice: Callable[[str], None] = lambda _: None
        self.cycle = 0  # how many have started
        self.preemption_attempts = 0
        self.spent: Counter[str] = Counter()  # in this cycle: microseconds by action
        self.woken: dict[Job, None] = {}
        self.all_woken = False
        self._noticed: dict[str, None] = {}

    def wake(self, job: Job | None = None) -> None:
        """Retry a job's pods, or all jobs', after a change that the engine cannot see."""
        if job is None:
            self.all_woken = True
        else:
            self.woken[job] = None
        self.cluster.note_change()

    def notice(self, message: str) -> None:
        """Log, once, a problem that belongs to no single pod."""
        message = brief(message, MESSAGE_LENGTH)
        if message not in self._noticed:
            if len(self._noticed) == _MOST_NOTICES:
                del self._noticed[next(iter(self._noticed))]
            self._noticed[message] = None
            self.on_notice(message)

    def charge(self, action: str, started: float) -> None:
        self.spent[action] += round((self.clock() - started) * 1e6)
