"""How the votes of plugins in tiers combine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.arrays import Floats, Mask, RowList
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import QuotaSource
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.engine.gangs.model import Demand
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.hooks import JobPlugin, Undecided
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest, Victim
from moorage.plugins.volcano.framework.ledger import Jobs

ACTIONS = (
    "enqueue",
    "allocate",
    "backfill",
    "preempt",
    "reclaim",
    "shuffle",
    "gangpreempt",
    "gangreclaim",
)

# The switch that turns each hook off. Other hooks have none.
_SWITCHES = {
    "queue_order": "enableQueueOrder",
    "job_order": "enableJobOrder",
    "task_order": "enableTaskOrder",
    "enqueueable": "enableJobEnqueued",
    "overused": "enabledOverused",
    "allocatable": "enabledAllocatable",
    "headroom": "enabledAllocatable",
    "ready": "enableJobReady",
    "pipelined": "enableJobPipelined",
    "best_node": "enableBestNode",
    "starving": "enableJobStarving",
    "preemptable": "enablePreemptable",
    "preemptive": "enablePreemptive",
    "reclaimable": "enableReclaimable",
    "victims": "enabledVictim",
}
_READ_BY_PLUGINS = (
    "enablePredicate",
    "enableNodeOrder",
    "enableHierarchy",
    "enabledHyperNodeOrder",
    "enabledHyperNodeGradient",
)
_IDLE_SWITCHES = (
    "enableTargetJob",
    "enableReservedNodes",
    "EnabledClusterOrder",
    "enabledSubJobReady",
    "enabledSubJobPipelined",
    "enabledSubJobOrder",
)
SWITCHES = frozenset([*_SWITCHES.values(), *_READ_BY_PLUGINS, *_IDLE_SWITCHES])
_UNNUMBERED = 2**63


def switched_on(args: Arguments, *hooks: str) -> tuple[str, ...]:
    return tuple(hook for hook in hooks if args.switch(_SWITCHES.get(hook, "")))


@dataclass(frozen=True)
class Policy:
    """What a conf says besides its plugins."""

    actions: tuple[str, ...]
    period: float = 1.0
    admits_for_scale_up: bool = False
    surplus_only: frozenset[str] = frozenset()  # the gang actions that may take no gang whole

    @property
    def preempts(self) -> bool:
        return "preempt" in self.actions or "gangpreempt" in self.actions

    @property
    def reclaims(self) -> bool:
        return "reclaim" in self.actions or "gangreclaim" in self.actions


class Tiers:
    def __init__(self, jobs: Jobs, policy: Policy, tiers: Sequence[Sequence[JobPlugin]]) -> None:
        self.jobs = jobs
        self.other_quotas: Sequence[QuotaSource] = ()  # the profile's, besides its queues
        self.policy = policy
        self.plugins = [plugin for tier in tiers for plugin in tier]
        self.keeps_gangs = any(
            plugin.keeps_gangs and plugin.args.switch("enableJobReady") for plugin in self.plugins
        )
        self.keeps_close = any(
            plugin.keeps_close and plugin.args.switch("enablePredicate") for plugin in self.plugins
        )
        self.nests_queues = any(plugin.nests_queues for plugin in self.plugins)
        self._tiers = tiers
        self._voters: dict[str, list[JobPlugin]] = {}
        self._by_tier: dict[str, list[list[JobPlugin]]] = {}
        self.orders_queues_jointly = any(p.orders_queues_jointly for p in self.all("queue_order"))

    def all(self, hook: str) -> list[JobPlugin]:
        """The plugins that serve a hook and have it switched on, in the file's order."""
        if hook not in self._voters:
            self._voters[hook] = [plugin for tier in self._grouped(hook) for plugin in tier]
        return self._voters[hook]

    def guards(self, hook: str) -> list[JobPlugin]:
        return [plugin for plugin in self.plugins if hook in plugin.guards]

    def queue_rank(self, queue: JobQueue, *, among_siblings: bool = False) -> tuple[Any, ...]:
        plugins = self.all("queue_order")
        keys = [p.sibling_order(queue) if among_siblings else p.queue_order(queue) for p in plugins]
        created = queue.item.metadata.creation_timestamp if queue.item else ""
        return -queue.priority, *keys, created, queue.name

    def job_rank(self, job: Job) -> tuple[Any, ...]:
        keys = [plugin.job_order(job) for plugin in self.all("job_order")]
        return *keys, job.group.metadata.creation_timestamp if job.group else "", job.name

    def task_rank(self, pod: PodInfo) -> tuple[Any, ...]:
        keys, meta = [p.task_order(pod) for p in self.all("task_order")], pod.pod.metadata
        parts = meta.name.rsplit("-", 2)
        number = int(parts[2]) if len(parts) == 3 and parts[2].isdecimal() else _UNNUMBERED
        return *keys, number, meta.creation_timestamp

    def enqueue_refusal(self, job: Job) -> Status | None:
        for tier in self._grouped("enqueueable"):
            votes = [plugin.enqueueable(job) for plugin in tier]
            refusals = [vote for vote in votes if isinstance(vote, Status)]
            # More nodes are no cure while any other refusal stands.
            refusals.sort(key=lambda refusal: refusal.reason == UNSCHEDULABLE)
            if refusals and (refusals[0].reason != UNSCHEDULABLE or not self._may_find_room(job)):
                return refusals[0]
            if True in votes:
                break
        return None

    def _may_find_room(self, job: Job) -> bool:
        """Though the cluster is full: on new nodes, or by what another quota guarantees it."""
        namespace = job.name.partition("/")[0]
        return self.policy.admits_for_scale_up or any(
            all(quota.used.get(r, 0) + n <= quota.deserved.get(r, 0) for r, n in wanted.items())
            for source in self.other_quotas
            for quota in source.figures(namespace, ())
            if (wanted := {r: n for r, n in job.min_resources.items() if r != PODS})
        )

    def holds_at_once(self, job: Job) -> bool:
        for tier in self._grouped("pipelined"):
            if votes := [v for plugin in tier if (v := plugin.pipelined(job)) is not None]:
                return all(votes)
        return True

    def denial(self, hook: str, subject: Job | JobQueue | QuotaRequest) -> Status | None:
        for plugin in self.all(hook):
            denial: Status | None = getattr(plugin, hook)(subject)
            if denial:
                return denial
        return None

    def headroom(self, request: QuotaRequest) -> dict[Allowance, int]:
        left: dict[Allowance, int] = {}
        for plugin in self.all("headroom"):
            for key, amount in plugin.headroom(request).items():
                left[key] = min(amount, left.get(key, amount))
        return left

    def deserved(self, queue: JobQueue) -> Amounts:
        return next((plugin.deserved(queue) for plugin in self.all("deserved")), {})

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool | None:
        answers = (plugin.within_share(queue, amounts) for plugin in self.all("within_share"))
        return next((answer for answer in answers if answer is not None), None)

    def domains(self, job: Job) -> Callable[[Demand], Iterable[Mask]] | None:
        return next(filter(None, (plugin.domains(job) for plugin in self.all("domains"))), None)

    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        answers = (plugin.best_node(pod, rows, scores) for plugin in self.all("best_node"))
        return next((row for row in answers if row is not None), None)

    def is_starving(self, job: Job) -> bool:
        first = next(iter(self._grouped("starving")), [])
        return bool(first) and all(plugin.starving(job) for plugin in first)

    def may_preempt(self, *, lower: bool, elastic: bool) -> bool:
        """False if the vote would take no such pod, so that no node need be searched for one."""
        for tier in self._grouped("preemptable"):
            forecasts = [plugin.forecast(lower=lower, elastic=elastic) for plugin in tier]
            if False not in forecasts:
                return True
            if forecasts[0]:  # it offers them, so no later tier is asked
                break
        return False

    def takes_from_lower(self, *, elastic: bool) -> bool:
        """Whether any action could preempt such pods of a job of lower priority."""
        actions, surplus_only = self.policy.actions, self.policy.surplus_only
        if "gangpreempt" in actions and (elastic or "gangpreempt" not in surplus_only):
            return True
        return "preempt" in actions and self.may_preempt(lower=True, elastic=elastic)

    def choose(self, hook: str, request: QuotaRequest, candidates: list[Victim]) -> list[Victim]:
        """The vote on `preemptable` or `reclaimable`, less whatever a guard protects."""
        try:
            chosen = self._vote(hook, request, candidates)
        except Undecided:
            return []
        return self.unguarded(hook, request, chosen)

    def unguarded(
        self, hook: str, request: QuotaRequest, victims: list[Victim], *, for_gang: bool = False
    ) -> list[Victim]:
        for plugin in self.plugins if victims else ():
            if hook in plugin.guards or (for_gang and plugin.guards_from_gangs):
                allowed = getattr(plugin, hook)(request, victims)
                victims = victims if allowed is None else _among(victims, allowed)
        return victims

    def shuffled(self, may_go: Callable[[PodInfo], bool], *, shuffling: bool) -> list[PodInfo]:
        named = (dict.fromkeys(self._named(tier, shuffling)) for tier in self._grouped("victims"))
        pods = list(filter(may_go, next(filter(None, named), ())))
        for plugin in self.all("may_shuffle") if pods else ():
            pods = list(plugin.may_shuffle(pods))
        for plugin in self.all("shuffled") if pods else ():
            plugin.shuffled(pods)
        return pods

    def _named(self, tier: list[JobPlugin], shuffling: bool) -> Iterator[PodInfo]:
        for plugin in tier:
            yield from plugin.victims(shuffling=shuffling)

    def _vote(self, hook: str, request: QuotaRequest, candidates: list[Victim]) -> list[Victim]:
        for tier in self._grouped(hook):
            chosen = None
            for plugin in tier:
                offered = getattr(plugin, hook)(request, candidates)
                if offered is None:
                    continue
                first, chosen = chosen is None, _among(chosen or candidates, offered)
                if not chosen:
                    if first:
                        break  # the next tier decides alone
                    return []
            if chosen:
                return chosen
        return []

    def _grouped(self, hook: str) -> list[list[JobPlugin]]:
        if hook not in self._by_tier:
            tiers = (
                [
                    plugin
                    for plugin in tier
                    if plugin.serves(hook) and switched_on(plugin.args, hook)
                ]
                for tier in self._tiers
            )
            self._by_tier[hook] = [tier for tier in tiers if tier]
        return self._by_tier[hook]


def _among(victims: list[Victim], allowed: Iterable[Victim]) -> list[Victim]:
    """It keeps their order, and no plugin can add to them."""
    wanted = set(allowed)
    return [victim for victim in victims if victim in wanted]
