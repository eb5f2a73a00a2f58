"""Decides when to lift Volcano's queue gate, which hides a pod from autoscalers.

A pod whose gate is lifted leaves that much less of its queue's capability to the gated ones, even
while it waits for a node. So autoscalers see no more such pods than the queue could run.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from moorage.api.pod import Pod
from moorage.api.volcano import PENDING, asks_for_queue_gate, is_at_queue_gate
from moorage.engine.cache.shape import PodInfo
from moorage.engine.gangs.index import Gangs
from moorage.engine.quotas.tree import Allowance
from moorage.plugins.volcano.framework.arrivals import Arrivals
from moorage.plugins.volcano.framework.enqueue import is_overdue, is_unimpeded
from moorage.plugins.volcano.framework.job import Job, Outlook, QuotaRequest
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.tiers import Tiers

_Taken = Counter[Allowance]


class QueueGate:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        # The UIDs of unbound pods that asked for the gate, and have no other.
        self.gated: dict[str, None] = {}
        self._lifted: dict[str, None] = {}

    def observe_pod(self, uid: str, pod: Pod | None) -> None:
        was_lifted = uid in self._lifted
        self.gated.pop(uid, None)
        self._lifted.pop(uid, None)
        if pod and asks_for_queue_gate(pod) and uid in self._jobs.cluster.waiting:
            if was_lifted or not pod.spec.scheduling_gates:
                self._lifted[uid] = None
            elif is_at_queue_gate(pod):
                self.gated[uid] = None

    def lift(self, tiers: Tiers, arrivals: Arrivals) -> list[PodInfo]:
        """The pods whose gate is to go now. Each is named once."""
        taken: _Taken = Counter()
        reserving = set()  # the queues in which an overdue job has been let through
        for job, pods in self._by_job(self._lifted).items():
            is_reserving = not job.size and is_overdue(job, tiers)
            if is_reserving and job.outlook is not Outlook.NEVER_FITS:
                reserving.add(job.queue)
            if not (is_reserving and job.denied):  # its reservation keeps the quota, and lends it
                self._take(job, pods, taken, tiers)
        gated, lifted = self._by_job(self.gated), []
        for job in sorted(gated, key=lambda job: _rank(job, tiers)):
            self._jobs.cluster.time_limit.check()
            if not arrivals.holds(job) and _may_start(job, tiers):
                in_order = sorted(gated[job], key=tiers.task_rank)
                pods = self._lift_from(job, in_order, taken, tiers)
                if not pods and job.queue not in reserving:
                    pods = self._lift_to_reserve(job, in_order, tiers)
                    reserving.update([job.queue] if pods else ())
                lifted += pods
        for pod in lifted:
            self._lifted[pod.uid] = self.gated.pop(pod.uid)
        return lifted

    def _by_job(self, uids: Iterable[str]) -> dict[Job, list[PodInfo]]:
        cluster, by_job = self._jobs.cluster, dict[Job, list[PodInfo]]()
        for uid in uids:
            entry = None if cluster.placed(uid) else cluster.waiting.get(uid)
            if entry and (job := self._jobs.of(entry.pod)) and job.queue:
                by_job.setdefault(job, []).append(entry.pod)
        return by_job

    def _lift_from(
        self, job: Job, gated: list[PodInfo], taken: _Taken, tiers: Tiers
    ) -> list[PodInfo]:
        """What a gang lacks goes whole, or two gangs could each get half of a queue."""
        samples = {pod.shape: pod for pod in gated}
        fitting = {shape for shape, pod in samples.items() if _fits(job, [pod], taken, tiers)}
        gated = [pod for pod in gated if pod.shape in fitting]
        lifted = self._missing_members(job, gated)
        if lifted is None or (lifted and not _fits(job, lifted, taken, tiers)):
            return []
        self._take(job, lifted, taken, tiers)
        for pod in _without(gated, lifted):
            if pod.shape in fitting and _fits(job, [pod], taken, tiers):
                self._take(job, [pod], taken, tiers)
                lifted.append(pod)
            else:
                fitting.discard(pod.shape)
        return lifted

    def _lift_to_reserve(self, job: Job, gated: list[PodInfo], tiers: Tiers) -> list[PodInfo]:
        """If running jobs fill an overdue one's capability, so that it asks for no nodes."""
        pods = self._missing_members(job, gated) if is_overdue(job, tiers) else None
        return pods if pods and not job.size and not _fits(job, pods, Counter(), tiers) else []

    def _missing_members(self, job: Job, gated: list[PodInfo]) -> list[PodInfo] | None:
        """The first of these that complete the gang, its roles and subgroups, if any can."""
        gang = self._jobs.cluster.index(Gangs)[job.key]
        ungated = self._by_job(uid for uid in job.waiting if uid not in self.gated).get(job, [])
        members, short = list[PodInfo](), gang.missing_subgroups
        for subgroup, pods in gang.split([*ungated, *gated])[1].items():
            if short[subgroup.policy] > 0 and len(pods) >= (subgroup.missing or 0) > 0:
                short[subgroup.policy] -= 1
                members += (pod for pod in pods[: subgroup.missing] if pod.uid in self.gated)
        roles = gang.missing_by_role - Counter(p.shape.part for p in (*ungated, *members))
        for pod in _without(gated, members):
            if roles[role := pod.shape.part] > 0:
                roles[role] -= 1
                members.append(pod)
        more = max((gang.missing or 0) - len(ungated) - len(members), 0)
        others = _without(gated, members)
        return None if roles.total() or +short or more > len(others) else members + others[:more]

    def _take(self, job: Job, pods: Sequence[PodInfo], taken: _Taken, tiers: Tiers) -> None:
        assert job.queue is not None
        amounts = tiers.amounts_of(pods)
        for queue in job.queue.path:
            taken.update({(queue, name): amount for name, amount in amounts.items()})


def _without(pods: list[PodInfo], some: list[PodInfo]) -> list[PodInfo]:
    uids = {pod.uid for pod in some}
    return [pod for pod in pods if pod.uid not in uids]


def _rank(job: Job, tiers: Tiers) -> tuple[object, ...]:
    assert job.queue is not None
    return tiers.queue_rank(job.queue), tiers.job_rank(job)


def _may_start(job: Job, tiers: Tiers) -> bool:
    return job.phase != PENDING and is_unimpeded(job, tiers)


def _fits(job: Job, pods: Sequence[PodInfo], taken: _Taken, tiers: Tiers) -> bool:
    """Asks as a nominee, which only capabilities limit, since shares grow with new nodes."""
    assert job.queue is not None
    amounts = tiers.amounts_of(pods)
    left = tiers.headroom(QuotaRequest(job, job.queue, pods, amounts, is_nominated=True))
    return all(amount >= taken[key] for key, amount in left.items())
