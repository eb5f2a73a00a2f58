"""One pass over an autoscaler's pods: annotating, resizing and evicting."""

import time
from collections.abc import Sequence

from moorage.api.katalyst.autoscalers import KVPA, Autoscaler, RecommendationSpec
from moorage.api.pod import POD, Pod
from moorage.controllers.annotating import annotate
from moorage.controllers.katalyst.vpa import replacing, report, resizing
from moorage.controllers.katalyst.vpa.resizing import Standing, State
from moorage.controllers.katalyst.vpa.settings import VpaArgs
from moorage.controllers.katalyst.vpa.targets import as_recommendation
from moorage.kube.errors import ApiError, NotFound
from moorage.kube.eviction import evict
from moorage.runtime import logs
from moorage.runtime.correlation import Reference
from moorage.runtime.manager import Manager

_IN_PLACE = ("Inplace", "BestEffortInplace")
_CANNOT_RESIZE = (400, 404, 405, 422)  # unlike a want of permission or quota, or an outage
_BUDGET_SPENT = 429


class Pass:
    """Afterwards `notes` says for each pod what it still lacks, and `failure` what went wrong."""

    retry_seconds = 30.0

    def __init__(
        self, manager: Manager, args: VpaArgs, autoscaler: Autoscaler, pods: Sequence[Standing]
    ) -> None:
        self._manager, self._args, self._autoscaler, self._pods = manager, args, autoscaler, pods
        self._client = manager.client
        self._to_evict: list[Pod] = []
        self.notes = {each.pod.key: report.note(each) for each in pods}
        self.failure = ""
        self.waits: list[float] = []  # after which another pass may get further

    async def resize(self) -> None:
        strategy = self._autoscaler.spec.update_policy.pod_updating_strategy
        for each in self._pods:
            can_change = bool(each.changes) and each.state is not State.REFUSED
            if strategy in _IN_PLACE:
                is_hopeless = can_change and not await self._resize(each)
                if strategy == "BestEffortInplace" and (is_hopeless or self._has_waited(each)):
                    self._to_evict.append(each.pod)
            elif can_change and strategy == "Recreate":
                self._to_evict.append(each.pod)
            elif can_change:
                self.notes[each.pod.key] = "left alone: podUpdatingStrategy is Off"

    async def evict(
        self, every_pod: Sequence[Pod], wanted_pods: int, targets: RecommendationSpec
    ) -> None:
        if not self._to_evict:
            return
        note = report.EVICTING_IS_OFF
        if self._args.evict_pods:
            annotations = self._autoscaler.metadata.annotations
            verdict = replacing.next_eviction(
                self._to_evict, every_pod, wanted_pods, targets, annotations
            )
            why_not = verdict.why_not
            # The webhook sizes a replacement by the status, so that must have the targets first.
            if verdict.victim and as_recommendation(self._autoscaler.status) == targets:
                await annotate(
                    self._client, KVPA, self._autoscaler, {replacing.ROUND: verdict.round}
                )
                why_not = await self._evict(verdict.victim)
            note = f"not evicted: {why_not}" if why_not else "being evicted in turn"
        self.notes |= {pod.key: note for pod in self._to_evict}

    async def _resize(self, standing: Standing) -> bool:
        """False if this pod cannot be given its size in place."""
        pod, meta = standing.pod, standing.pod.metadata
        await self._annotate(standing)
        if standing.state is State.UNRESIZABLE:
            return False
        if not self._args.resize_pods:
            self.notes[pod.key] = report.RESIZING_IS_OFF
            return True
        patch = resizing.resize_patch(standing)
        try:
            await self._client.patch(
                POD, meta.name, patch, meta.namespace, subresource="resize", patch_type="strategic"
            )
        except ApiError as error:
            if isinstance(error, NotFound) and error.details.get("name"):
                return True  # the pod has gone
            self.notes[pod.key] = "not resized: the API server refused"
            if isinstance(error, NotFound):
                self._fail("this cluster does not serve pods/resize, which came with 1.33")
            else:
                self._fail(f"cannot resize {meta.name}: {error}")
            return error.code not in _CANNOT_RESIZE
        self._record(pod, "Resized", "Resizing", "Resized in place")
        return True

    async def _annotate(self, standing: Standing) -> None:
        """A refusal says nothing about whether the pod can be resized."""
        wanted = resizing.annotations(standing, self._autoscaler.spec.resource_policy)
        try:
            await annotate(self._client, POD, standing.pod, wanted)
        except ApiError as error:
            self._fail(f"cannot annotate {standing.pod.metadata.name}: {error}")

    def _has_waited(self, standing: Standing) -> bool:
        left = replacing.patience_left(standing, time.time())
        if left:
            self.waits.append(left)
        return left == 0

    async def _evict(self, pod: Pod) -> str:
        """Returns why not, if the API server refuses."""
        try:
            if await evict(self._client, pod):
                self._record(pod, "Evicted", "Evicting", "Evicted to be replaced at another size")
        except ApiError as error:
            if error.code == _BUDGET_SPENT:
                self.waits.append(self.retry_seconds)
                return "a disruption budget forbids it"
            self._fail(f"cannot evict {pod.metadata.name}: {error}")
            return "the API server refused"
        return ""

    def _fail(self, message: str) -> None:
        logs.verbose(2, "Could not change a pod", autoscaler=self._autoscaler.key, err=message)
        self.failure = self.failure or message
        self.waits.append(self.retry_seconds)

    def _record(self, pod: Pod, reason: str, action: str, what: str) -> None:
        note = f"{what} for the autoscaler {self._autoscaler.metadata.name}"
        self._manager.events.record(Reference.to(POD, pod), "Normal", reason, action, note)
