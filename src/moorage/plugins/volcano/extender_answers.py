"""A cache of the extender's answers, and a queue of questions, so that no hook has to wait."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from moorage.api.volcano import PENDING
from moorage.engine.cache.cluster import Cluster, Shared
from moorage.engine.cache.shape import PodInfo
from moorage.engine.gangs.index import Gangs
from moorage.plugins.volcano.framework.handle import Handle
from moorage.plugins.volcano.framework.job import Job, JobQueue
from moorage.plugins.volcano.framework.ledger import Jobs

ENQUEUEABLE, OVERUSED, READY = "jobEnqueueable", "queueOverused", "jobReady"
PREEMPTABLE, RECLAIMABLE = "preemptable", "reclaimable"

_FIRST_NODES = 16  # asked about for one evictor; each further round doubles the number


@dataclass(frozen=True)
class Answer:
    vote: int = 0  # 1 permits, 0 abstains, -1 refuses
    victims: frozenset[str] = frozenset()  # UIDs
    failure: str = ""


@dataclass(eq=False)
class Query:
    hook: str
    subject: Job | JobQueue
    seats: Mapping[str, str] = field(default_factory=dict)  # of a gang: node names by UID
    evictor: PodInfo | None = None
    evictees: Mapping[str, PodInfo] = field(default_factory=dict)  # by UID
    answer: Answer | None = None

    @property
    def topic(self) -> Hashable:
        """What its answer is filed under. Pods of one shape share their answers on victims."""
        if self.evictor:
            return self.hook, self.evictor.shape
        group = self.subject.group if isinstance(self.subject, Job) else None
        return self.hook, self.subject, group and group.metadata.uid


class Answers(Shared):
    """An answer is used until the next replaces it, so a slow extender still lets pods through."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.on_query: Callable[[], None] | None = None  # None if nobody would ask the extender
        self.unasked: deque[Query] = deque()
        self._jobs = cluster.index(Jobs)
        self._handle = cluster.shared(Handle)
        self._source: object = None
        self._keys: dict[Query, list[Hashable]] = {}
        self._by_key: dict[Hashable, list[Query]] = {}
        self._total: Counter[Hashable] = Counter()  # by topic, as is the next
        self._open: Counter[Hashable] = Counter()
        self._topics: dict[Query, Hashable] = {}

    def follow(self, source: object) -> None:
        """Forget what any other extender said."""
        if source != self._source:
            self._source = source
            self.unasked.clear()
            for query in list(self._keys):
                self._drop(query)

    def look_up(self, query: Query) -> Answer | None:
        """None if there is no answer yet. The query is then queued, unless too many are open."""
        topic, uids = query.topic, query.evictees.keys()
        # If a set of pods may be evicted, so may any subset, so a wider query's answer will do.
        for known in self._by_key.get((topic, next(iter(uids), "")), ()):
            if uids <= known.evictees.keys():
                known.seats = query.seats
                return known.answer
        if self._open[topic] < max(_FIRST_NODES, self._total[topic] - self._open[topic]):
            self._add(query)
        return None

    def store(self, query: Query, answer: Answer) -> bool:
        """Whether any job was woken."""
        if query not in self._keys or answer == query.answer:
            return False
        topic = self._topics[query]
        self._open[topic] -= query.answer is None
        query.answer = answer
        if self._open[topic]:  # wait for the whole round, so that victims are sought only once
            return False
        self._wake(query)
        return True

    def standing(self) -> list[Query]:
        """The answered queries that are worth asking again. The others are forgotten."""
        answered = [query for query in self._keys if query.answer is not None]
        for query in answered:
            if not self.matters(query):
                self._drop(query)
                if query.evictor:  # other pods of its shape may have been waiting on this
                    self._wake(query)
        return [query for query in answered if query in self._keys]

    def matters(self, query: Query) -> bool:
        subject = query.subject
        if self._topics.get(query) != query.topic:
            return False
        if isinstance(subject, JobQueue):
            return any(job.waiting for job in subject.jobs)
        if self._jobs.jobs.get(subject.key) is not subject or subject.group is None:
            return False
        if query.evictor:
            present = self.cluster.pod_rows.keys()
            return query.evictor.uid in subject.waiting and query.evictees.keys() <= present
        if query.hook == ENQUEUEABLE:
            return subject.phase == PENDING
        return bool(subject.waiting and self.cluster.index(Gangs)[subject.gang].missing)

    def _wake(self, query: Query) -> None:
        subject = query.subject
        for job in (subject,) if isinstance(subject, Job) else subject.jobs:
            if job.waiting or query.hook == ENQUEUEABLE:
                self._handle.wake(job)

    def _add(self, query: Query) -> None:
        topic = self._topics[query] = query.topic
        uids: Sequence[str] = list(query.evictees) or [""]
        self._keys[query] = [(topic, uid) for uid in uids]
        for key in self._keys[query]:
            self._by_key.setdefault(key, []).append(query)
        self._total[topic] += 1
        self._open[topic] += 1
        self.unasked.append(query)
        if self.on_query:
            self.on_query()

    def _drop(self, query: Query) -> None:
        topic = self._topics.pop(query)
        for key in self._keys.pop(query):
            self._by_key[key].remove(query)
            if not self._by_key[key]:
                del self._by_key[key]
        self._open[topic] -= query.answer is None
        self._total[topic] -= 1
        if not self._total[topic]:
            del self._total[topic], self._open[topic]
