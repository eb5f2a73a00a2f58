"""Brings the pods of each autoscaler to their recommended size, and reports how far that is."""

import time

from msgspec.structs import replace

from moorage.api.katalyst.autoscalers import (
    KVPA,
    VPAREC,
    Autoscaler,
    AutoscalerStatus,
    Recommendation,
    RecommendationSpec,
    RecommendationStatus,
)
from moorage.api.katalyst.conditions import Condition, stamped
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.api.workloads import Workload
from moorage.controllers.context import Context
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.status_changes import changes
from moorage.controllers.katalyst.vpa import guaranteed, recommenders, report, targets
from moorage.controllers.katalyst.vpa.links import Links
from moorage.controllers.katalyst.vpa.recommending import Recommending
from moorage.controllers.katalyst.vpa.updater import Pass
from moorage.controllers.katalyst.vpa.view import View, owner_keys
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.controllers.status_writer import StatusWriter
from moorage.runtime.controller import Requeue

_AWAITED = {
    recommenders.AVERAGE_LOAD: "waiting for avg metrics in the workload's profile; see spd",
    recommenders.PERCENTILE: "waiting for 24 hours of each container's usage in Prometheus",
}
_AWAITED_FROM_OUTSIDE = (
    "waiting for a recommendation whose only owner is this autoscaler; "
    f"the built-in recommenders are {' and '.join(_AWAITED)}"
)


def build(context: Context) -> None:
    needs = Needs(context)
    view = View(context, needs)
    Autoscalers(context, view)
    Recommending(context, view, needs)
    Links(context, view)


class Autoscalers:
    def __init__(self, context: Context, view: View) -> None:
        self._manager, self._view = context.manager, view
        self._writer = StatusWriter(context.manager.client, KVPA)
        self._recommendation_writer = StatusWriter(context.manager.client, VPAREC)
        self.loop: WorkloadLoop[str] = WorkloadLoop(
            context,
            context.choice.name,
            view.workloads,
            self._reconcile,
            lambda: view.autoscalers.store,
        )
        view.autoscalers.subscribe(self._autoscaler_changed)
        view.recommendations.subscribe(self._recommendation_changed)
        view.workloads.subscribe(self._workload_changed)
        context.manager.informers.of(POD, UNFINISHED).subscribe(self._pod_changed)

    def _autoscaler_changed(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        for autoscaler in filter(None, (old, new)):
            self._writer.changed(autoscaler.key)
            self._wake_for(autoscaler.target)
        if old and not (new and new.target == old.target):  # its pods may pass to another
            for pod in self._view.workloads.pods(old.target):
                self._pod_changed(None, pod)

    def _recommendation_changed(
        self, old: Recommendation | None, new: Recommendation | None
    ) -> None:
        for recommendation in filter(None, (old, new)):
            self._recommendation_writer.changed(recommendation.key)
            for key in {recommendation.key, *owner_keys(recommendation)}:
                self.loop.wake(key)

    def _workload_changed(
        self, key: WorkloadKey, old: Workload | None, new: Workload | None
    ) -> None:
        self._wake_for(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._view.autoscalers.store:
            for pod in filter(None, (old, new)):
                for key in self._view.workloads.of_pod(pod):
                    self._wake_for(key)

    def _wake_for(self, key: WorkloadKey) -> None:
        for autoscaler in self._view.by_target.of(key):
            self.loop.wake(autoscaler.key)

    async def _reconcile(self, key: str) -> Requeue | None:
        view, autoscaler = self._view, self._view.autoscaler(key)
        if autoscaler is None or not view.recommendations.served:
            return None
        if view.workloads.loading(autoscaler.target):
            return Requeue()
        recommendation, later = view.recommendation(autoscaler), None
        try:
            status = self._targets(autoscaler, recommendation)
        except ValueError as error:
            # Katalyst's webhook would go on sizing new pods by any targets that were left. Those
            # that no recommendation could bring back stay all the same.
            left = AutoscalerStatus() if recommendation else autoscaler.status
            await self._report(autoscaler, left, report.stuck("Illegal", str(error)))
            return None
        if (workload := view.workload(autoscaler.target)) is None:
            await self._report(
                autoscaler, status, report.stuck("Illegal", self._why_no_pods(autoscaler))
            )
        elif status == AutoscalerStatus():
            recommender = autoscaler.spec.resource_policy.algorithm_policy.recommender
            awaited = _AWAITED.get(recommender, _AWAITED_FROM_OUTSIDE)
            await self._report(autoscaler, status, report.stuck("NoRecommendation", awaited))
        else:
            later = await self._apply(autoscaler, workload, status)
        if recommendation:
            await self._acknowledge(recommendation, targets.as_recommendation(status))
        return later

    def _targets(
        self, autoscaler: Autoscaler, recommendation: Recommendation | None
    ) -> AutoscalerStatus:
        """Or a `ValueError` that names a mistake."""
        view, key, policy = self._view, autoscaler.target, autoscaler.spec.resource_policy
        if (oldest := view.by_target.oldest(key)) and oldest is not autoscaler:
            raise ValueError(f"{key} has an older autoscaler, {oldest.metadata.name}; remove one")
        recommender = policy.algorithm_policy.recommender
        if recommender in _AWAITED and view.name_is_taken(autoscaler):
            name = autoscaler.metadata.name
            raise ValueError(f"the recommendation {name} is not this autoscaler's; remove it")
        if recommender == recommenders.PERCENTILE:
            recommenders.buffer_percent(policy)
        if recommendation:
            return targets.bounded(recommendation.spec, policy)
        return targets.kept(autoscaler.status, policy)

    def _why_no_pods(self, autoscaler: Autoscaler) -> str:
        view, key = self._view, autoscaler.target
        if view.workloads.kind(key) is None:
            return (
                f"spec.targetRef: the kind {key.kind} is not watched; "
                "add it to vpa's resources (--dynamic-resources)"
            )
        if view.workload(key) is None:
            return f"spec.targetRef: {key} is not found"
        return "" if view.workloads.pods(key) else f"{key} has no pods"

    async def _apply(
        self, autoscaler: Autoscaler, workload: Workload, status: AutoscalerStatus
    ) -> Requeue | None:
        view = self._view
        every_pod = view.workloads.pods(autoscaler.target)
        pods = [
            pod
            for pod in every_pod
            if not pod.metadata.deletion_timestamp
            and targets.is_matched(pod, autoscaler)
            and view.in_charge_of(pod) is autoscaler
        ]
        group = autoscaler.spec.update_policy.pod_apply_strategy != "Pod"
        wanted = targets.wanted_sizes(status, pods, group=group)
        standings = [
            guaranteed.standing_under(autoscaler.spec, *each)
            for each in zip(pods, wanted, strict=True)
        ]
        work = Pass(self._manager, view.args, autoscaler, standings)
        await work.resize()
        await work.evict(every_pod, workload.wanted_pods, targets.as_recommendation(status))
        conditions = report.conditions(list(work.notes.values()), work.failure)
        shown = targets.with_current(status, pods, group=group)
        await self._report(autoscaler, shown, conditions)
        return Requeue(min(work.waits)) if work.waits else None

    async def _report(
        self, autoscaler: Autoscaler, status: AutoscalerStatus, conditions: list[Condition]
    ) -> None:
        before = autoscaler.status
        conditions = [*conditions, report.matched(self._why_no_pods(autoscaler))]
        wanted = replace(status, conditions=stamped(conditions, before.conditions, time.time()))
        await self._writer.write(autoscaler, changes(before, wanted))

    async def _acknowledge(self, recommendation: Recommendation, taken: RecommendationSpec) -> None:
        before, done = (
            recommendation.status,
            Condition.of("RecommendationUpdatedToVPA", True, "Updated"),
        )
        wanted = RecommendationStatus(
            taken.container_recommendations,
            taken.pod_recommendations,
            stamped([done], before.conditions, time.time()),
        )
        await self._recommendation_writer.write(recommendation, changes(before, wanted))
