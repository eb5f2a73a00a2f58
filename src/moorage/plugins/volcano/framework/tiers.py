"""How the votes of plugins in tiers combine."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeVar

from moorage.api.requests import PODS, Amounts
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Shared
from moorage.engine.cache.shape import PodInfo, requests_of
from moorage.engine.framework.plugin import QuotaSource
from moorage.engine.framework.status import UNSCHEDULABLE, Status
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.devices.claimed import is_device_count
from moorage.plugins.volcano.framework import hooks
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.plugins.volcano.framework.job import Job, JobQueue, QuotaRequest
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.network.fabric import Fabric
from moorage.plugins.volcano.framework.victim_vote import VictimVote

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

_UNNUMBERED = 2**63

P = TypeVar("P", bound=JobPlugin)


@dataclass(frozen=True)
class Policy:
    """What a conf says besides its plugins."""

    actions: tuple[str, ...]
    period: float = 1.0
    admits_for_scale_up: bool = False
    surplus_only: frozenset[str] = frozenset()  # the gang actions that may take no gang whole
    starvation: float = 0  # see `GangRules`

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
        self.plugins = plugins = [plugin for tier in tiers for plugin in tier]
        self._tiers = tiers
        self.keeps_gangs = any(p.keeps_gangs and p.switches.ready for p in plugins)
        self.keeps_subgroups = any(p.keeps_gangs and p.switches.sub_job_ready for p in plugins)
        fabrics = (p.fabric() for p in plugins if isinstance(p, hooks.JobTopology))
        self.fabric = next(fabrics, Fabric(jobs.cluster, hooks.JobTopology.LABELS_SETTING))
        self.nests_queues = any(p.nests_queues for p in plugins)
        self._limits_devices = all(p.limits_devices for p in plugins)
        self._limits_capacities = all(p.limits_device_capacities for p in plugins)

        # For each hook, the plugins that serve it and have it switched on, in the conf's order.
        self.cycle_starts = [p for p in plugins if isinstance(p, hooks.CycleStart)]
        self.cycle_ends = [p for p in plugins if isinstance(p, hooks.CycleEnd)]
        self.job_watchers = [p for p in plugins if isinstance(p, hooks.JobWatcher)]
        self.fair_shares = [p for p in plugins if isinstance(p, hooks.FairShare)]
        self.node_choosers = [
            p for p in plugins if isinstance(p, hooks.BestNode) and p.switches.best_node
        ]
        self._queue_orders = [
            p for p in plugins if isinstance(p, hooks.QueueOrder) and p.switches.queue_order
        ]
        self._job_orders = [
            p for p in plugins if isinstance(p, hooks.JobOrder) and p.switches.job_order
        ]
        self._task_orders = [
            p for p in plugins if isinstance(p, hooks.TaskOrder) and p.switches.task_order
        ]
        self._valid = [p for p in plugins if isinstance(p, hooks.JobValid)]
        self._overused = [
            p for p in plugins if isinstance(p, hooks.Overused) and p.switches.overused
        ]
        self._allocatable = [
            p for p in plugins if isinstance(p, hooks.Allocatable) and p.switches.allocatable
        ]
        self._ready = [p for p in plugins if isinstance(p, hooks.JobReady) and p.switches.ready]
        self._preemptive = [
            p for p in plugins if isinstance(p, hooks.Preemptive) and p.switches.preemptive
        ]
        self._shuffle_guards = [p for p in plugins if isinstance(p, hooks.ShuffleGuard)]
        self.orders_queues_jointly = any(p.orders_queues_jointly for p in self._queue_orders)

        # The same by tier, for the hooks on which an earlier tier can decide alone.
        self._enqueueable = self._by_tier(
            p for p in plugins if isinstance(p, hooks.JobEnqueueable) and p.switches.enqueueable
        )
        voters = (plugin for tier in self._enqueueable for plugin in tier)
        self.refuses_only_for_room = all(plugin.refuses_for_room for plugin in voters)
        self._pipelined = self._by_tier(
            p for p in plugins if isinstance(p, hooks.JobPipelined) and p.switches.pipelined
        )
        self._starving = self._by_tier(
            p for p in plugins if isinstance(p, hooks.JobStarving) and p.switches.starving
        )
        self._victim_tasks = self._by_tier(
            p for p in plugins if isinstance(p, hooks.VictimTasks) and p.switches.victims
        )
        preempting = [p for p in plugins if isinstance(p, hooks.Preemptable)]
        self._preemptable = self._by_tier(p for p in preempting if p.switches.preemptable)
        self.preempt = VictimVote(
            [[p.preemptable for p in tier] for tier in self._preemptable],
            [p.preemptable for p in preempting if p.guards_preempt],
            [p.preemptable for p in preempting if p.guards_preempt or p.guards_gang_preempt],
        )
        reclaiming = [p for p in plugins if isinstance(p, hooks.Reclaimable)]
        reclaimable = self._by_tier(p for p in reclaiming if p.switches.reclaimable)
        self.reclaim = VictimVote(
            [[p.reclaimable for p in tier] for tier in reclaimable],
            [p.reclaimable for p in reclaiming if p.guards_reclaim],
            [p.reclaimable for p in reclaiming if p.guards_reclaim or p.guards_gang_reclaim],
        )
        self._share_guards = [p for p in self.fair_shares if p.guards_reclaim]
        self._lenders: set[str] = set()
        self._lenders_at = -1

    def amounts_of(self, pods: Sequence[PodInfo]) -> Amounts:
        """What these pods would add to their queue. Do not change the result."""
        amounts = requests_of(pods)
        if not self._limits_devices or not (devices := self.jobs.devices.wanted(pods)):
            return amounts
        counted = filter(None if self._limits_capacities else is_device_count, devices)
        return amounts | {name: devices[name] for name in counted}

    def queue_rank(self, queue: JobQueue, *, among_siblings: bool = False) -> tuple[Any, ...]:
        plugins = self._queue_orders
        keys = [p.sibling_order(queue) if among_siblings else p.queue_order(queue) for p in plugins]
        created = queue.item.metadata.creation_timestamp if queue.item else ""
        return -queue.priority, *keys, created, queue.name

    def job_rank(self, job: Job) -> tuple[Any, ...]:
        keys = [plugin.job_order(job) for plugin in self._job_orders]
        return *keys, job.group.metadata.creation_timestamp if job.group else "", job.name

    def task_rank(self, pod: PodInfo) -> tuple[Any, ...]:
        keys, meta = [p.task_order(pod) for p in self._task_orders], pod.pod.metadata
        parts = meta.name.rsplit("-", 2)
        number = int(parts[2]) if len(parts) == 3 and parts[2].isdecimal() else _UNNUMBERED
        return *keys, number, meta.creation_timestamp

    def enqueue_refusal(self, job: Job, *, is_overdue: bool = False) -> Status | None:
        """An overdue job is not refused for room that will come back, so that it can reserve it."""
        for tier in self._enqueueable:
            votes = [plugin.enqueueable(job) for plugin in tier]
            refusals = [
                vote
                for plugin, vote in zip(tier, votes, strict=True)
                if isinstance(vote, Status)
                and not (is_overdue and plugin.refuses_for_room and not vote.unresolvable)
            ]
            # A lack of nodes is reported last, since more nodes would not lift the other refusals.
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
            for quota in source.figures(namespace, (), {})
            if (wanted := {r: n for r, n in job.min_resources.items() if r != PODS})
        )

    def holds_at_once(self, job: Job) -> bool:
        for tier in self._pipelined:
            if votes := [v for plugin in tier if (v := plugin.pipelined(job)) is not None]:
                return all(votes)
        return True

    def valid(self, job: Job) -> Status | None:
        return _first_refusal(plugin.valid(job) for plugin in self._valid)

    def overused(self, queue: JobQueue) -> Status | None:
        return _first_refusal(plugin.overused(queue) for plugin in self._overused)

    def allocatable(self, request: QuotaRequest) -> Status | None:
        return _first_refusal(plugin.allocatable(request) for plugin in self._allocatable)

    def ready(self, job: Job) -> Status | None:
        return _first_refusal(plugin.ready(job) for plugin in self._ready)

    def headroom(self, request: QuotaRequest) -> dict[Allowance, int]:
        left: dict[Allowance, int] = {}
        for plugin in self._allocatable:
            for key, amount in plugin.headroom(request).items():
                left[key] = min(amount, left.get(key, amount))
        return left

    def deserved(self, queue: JobQueue) -> Amounts:
        return next(filter(None, (plugin.deserved(queue) for plugin in self.fair_shares)), {})

    def within_share(self, queue: JobQueue, amounts: Amounts) -> bool | None:
        """None if no plugin sets shares."""
        return self.fair_shares[0].within_share(queue, amounts) if self.fair_shares else None

    def best_node(self, pod: PodInfo, rows: RowList, scores: Floats) -> int | None:
        answers = (plugin.best_node(pod, rows, scores) for plugin in self.node_choosers)
        return next((row for row in answers if row is not None), None)

    def is_starving(self, job: Job) -> bool:
        first = next(iter(self._starving), [])
        return bool(first) and all(plugin.starving(job) for plugin in first)

    def may_preempt(self, *, lower: bool, elastic: bool) -> bool:
        """False if the vote would take no such pod, so that no node need be searched for one."""
        for tier in self._preemptable:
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

    def may_reclaim(self, request: QuotaRequest) -> bool:
        return all(plugin.preemptive(request) for plugin in self._preemptive)

    def changed_queues(self, position: int) -> list[JobQueue] | None:
        """Those whose sums or shares changed after a position in `jobs.queue_log`. None for all."""
        for plugin in self.fair_shares:
            plugin.update_shares()
        changed = self.jobs.queue_log.since(position)
        return changed and list(dict.fromkeys(changed))

    def lenders(self) -> Set[str]:
        """The names of the queues that may be reclaimed from. Good until the next call."""
        if not self._share_guards:  # with nothing to deserve, queues would take turns for ever
            return self._lenders
        changed = self.changed_queues(self._lenders_at)
        if changed is None:
            self._lenders.clear()
        for queue in self.jobs.queues.values() if changed is None else changed:
            lends = queue.item and queue.item.spec.reclaimable
            lends = lends and all(plugin.lends(queue) for plugin in self._share_guards)
            (self._lenders.add if lends else self._lenders.discard)(queue.name)
        self._lenders_at = self.jobs.queue_log.position
        return self._lenders

    def may_shuffle(self, pods: list[PodInfo]) -> list[PodInfo]:
        for plugin in self._shuffle_guards if pods else ():
            pods = list(plugin.may_shuffle(pods))
        return pods

    def shuffled(self, may_go: Callable[[PodInfo], bool], *, shuffling: bool) -> list[PodInfo]:
        """The pods to evict now: those of the first tier that names any, less protected ones."""
        named = (
            dict.fromkeys(pod for plugin in tier for pod in plugin.victims(shuffling=shuffling))
            for tier in self._victim_tasks
        )
        pods = self.may_shuffle(list(filter(may_go, next(filter(None, named), ()))))
        for plugin in self._shuffle_guards if pods else ():
            plugin.shuffled(pods)
        return pods

    def _by_tier(self, plugins: Iterable[P]) -> list[list[P]]:
        """Without the tiers that have none of them."""
        listed = list(plugins)
        return [own for tier in self._tiers if (own := [p for p in listed if p in tier])]


class ActiveTiers(Shared):
    """Those of the conf in force, for plugins and tasks that need the combined answer."""

    tiers: Tiers


def _first_refusal(answers: Iterable[Status | None]) -> Status | None:
    return next(filter(None, answers), None)
