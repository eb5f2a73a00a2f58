"""A simulation that also takes the jobs of histories, which come and go whole."""

from msgspec.structs import replace

from moorage.api.meta import OwnerReference, format_time
from moorage.api.pod import POD, Pod
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.simulate.clock import VirtualClock
from moorage.simulate.findings import Findings
from moorage.simulate.history import Stay
from moorage.simulate.load import Scenario
from moorage.simulate.progress import Progress
from moorage.simulate.simulation import Simulation
from moorage.simulate.tenants import Tenants
from moorage.simulate.traces.model import Submission


class Submitting(Simulation):
    """Such a job's pods have no volumes or claims, so little happens to them."""

    def __init__(
        self,
        engine: Engine,
        scenario: Scenario,
        clock: VirtualClock,
        findings: Findings,
        progress: Progress,
        tenants: Tenants,
    ) -> None:
        super().__init__(engine, scenario, clock, findings, progress, tenants)
        self.submitted: dict[str, Submission] = {}  # by key: those that are there now
        self._succeeded: dict[str, list[Pod]] = {}  # of each
        self._broken: dict[str, Submission] = {}  # those that have lost a pod in this decision
        self._moves_pods = any(profile.moves_pods for profile in engine.profiles.values())
        self.outcome.has_histories = bool(scenario.submissions)
        self.groups.withhold_for(scenario.submissions.jobs)

    def submit(self, job: Submission) -> None:
        now = self.clock.unix_time()
        self.submitted[job.key], self._succeeded[job.key] = job, []
        self.groups.open(job, now)
        created = format_time(now)
        # Only a pod with a controller can move, but that keeps it from sharing a shape with others.
        owner = OwnerReference("moorage/v1", "Submission", job.key, job.key, controller=True)
        owners = (owner,) if self._moves_pods and len(job.pods) == 1 else ()
        for pod in job.pods:
            meta = replace(pod.metadata, creation_timestamp=created, owner_references=owners)
            if stay := self._show(Pod(meta, pod.spec)):
                stay.job, stay.team = job.key, job.team

    def finish(self, stay: Stay) -> None:
        if (job := self.submitted.get(stay.job)) is None:
            super().finish(stay)
            return
        succeeded = self._succeeded[job.key]
        succeeded.append(self._succeed(stay, self._info_in(stay)))
        if len(succeeded) == len(job.pods):
            self._withdraw(job)

    def delete(self, pod: PodInfo) -> None:
        if job := self.submitted.get(self.stays[pod.key].job):
            self._broken[job.key] = job
            self._drop(pod)
        else:
            super().delete(pod)

    def cut_short(self, pod: PodInfo, why: str) -> None:
        if job := self.submitted.get(self.stays[pod.key].job):
            self.outcome.answers.cut_short[job.key] = why
            self.delete(pod)
        else:
            super().cut_short(pod, why)

    def after_decision(self) -> None:
        """Only now, since a decision may still have had to evict others of a job's pods."""
        while self._broken:
            self._resubmit(self._broken.pop(next(iter(self._broken))))
        super().after_decision()

    def _resubmit(self, job: Submission) -> None:
        keys = [pod.key for pod in job.pods]
        for stay in filter(None, map(self.stays.get, keys)):
            stay.is_withdrawn = not stay.node
            self._drop(self._info_in(stay))
        self._withdraw(job)
        if job.key not in self.outcome.answers.cut_short and self._may_return(job.key):
            self.outcome.returned.update(keys)
            self.outcome.gone.difference_update(keys)
            self.submit(job)

    def _withdraw(self, job: Submission) -> None:
        for pod in self._succeeded.pop(job.key):
            self.engine.observe(POD, pod, None)
        self.groups.close(job)
        self.outcome.gone.update(pod.key for pod in job.pods)
        del self.submitted[job.key]
