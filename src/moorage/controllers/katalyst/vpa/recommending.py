"""Writes the recommendation of each autoscaler that names a built-in recommender."""

import time
from contextlib import suppress

from moorage.api.duration import seconds
from moorage.api.katalyst.autoscalers import (
    KVPA,
    VPAREC,
    Autoscaler,
    Recommendation,
    RecommendationSpec,
)
from moorage.api.katalyst.profiles import SPD, Profile
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.workloads import Workload
from moorage.controllers.context import Context
from moorage.controllers.katalyst.grouped import Grouped
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.oom import KilledAt
from moorage.controllers.katalyst.oom_recorder import OomRecorder
from moorage.controllers.katalyst.rounds import Rounds
from moorage.controllers.katalyst.sizes import with_buffer
from moorage.controllers.katalyst.usage import NotReady, Usage
from moorage.controllers.katalyst.vpa import recommenders
from moorage.controllers.katalyst.vpa.recommenders import AVERAGE_LOAD, PERCENTILE, Requests
from moorage.controllers.katalyst.vpa.view import View, owner_keys
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.kube.errors import AlreadyExists, NotFound
from moorage.runtime import logs
from moorage.runtime.controller import Requeue
from moorage.runtime.prometheus import PrometheusError


class Recommending:
    """The last recommendation stays for as long as there is no new one to be had."""

    def __init__(self, context: Context, view: View, needs: Needs) -> None:
        self._view, self._client = view, context.manager.client
        self._usage = Usage(view.args.prometheus, view.workloads, needs)
        self._rounds = Rounds()
        profiles = needs.informer(SPD, essential=False)
        self._profiles = Grouped(profiles, lambda profile: [profile.target])
        name = f"{context.choice.name}-recommender"
        self.loop: WorkloadLoop[str] = WorkloadLoop(
            context, name, view.workloads, self._reconcile, lambda: view.autoscalers.store
        )
        self._ooms: OomRecorder | None = None
        if self._usage.configured:  # else nothing advises memory, and no ConfigMap is needed
            self._ooms = OomRecorder(context, view.workloads, self._wake_for)
        profiles.subscribe(self._profile_changed)
        view.autoscalers.subscribe(self._autoscaler_changed)
        view.recommendations.subscribe(self._recommendation_changed)
        view.workloads.subscribe(self._workload_changed)

    def _profile_changed(self, old: Profile | None, new: Profile | None) -> None:
        if not (old and new) or (old.target, old.status) != (new.target, new.status):
            for profile in filter(None, (old, new)):
                self._wake_for(profile.target)

    def _autoscaler_changed(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        if new is None:
            assert old is not None
            self._rounds.forget(old.key)
        elif not old or (old.spec, old.metadata.labels) != (new.spec, new.metadata.labels):
            self.loop.wake(new.key)

    def _recommendation_changed(
        self, old: Recommendation | None, new: Recommendation | None
    ) -> None:
        if old and not (new and new.spec == old.spec):
            for key in {old.key, *owner_keys(old)}:
                if new is None:
                    self._rounds.forget(key)
                self.loop.wake(key)

    def _workload_changed(
        self, key: WorkloadKey, old: Workload | None, new: Workload | None
    ) -> None:
        if not (old and new) or _identity(old) != _identity(new):
            self._wake_for(key)

    def _wake_for(self, key: WorkloadKey) -> None:
        for autoscaler in self._view.by_target.of(key):
            self.loop.wake(autoscaler.key)

    async def _reconcile(self, key: str) -> Requeue | None:
        autoscaler = self._view.autoscaler(key)
        workload = self._view.workload(autoscaler.target) if autoscaler else None
        if not (autoscaler and workload and self._view.recommendations.served):
            return None
        if self._view.name_is_taken(autoscaler):
            return None  # the autoscaler's status says so
        recommender = autoscaler.spec.resource_policy.algorithm_policy.recommender
        if recommender == PERCENTILE:
            return await self._by_percentile(autoscaler, workload)
        if recommender == AVERAGE_LOAD and (profile := self._profiles.oldest(autoscaler.target)):
            return await self._write(autoscaler, recommenders.average_load(profile), {})
        return None

    async def _by_percentile(self, autoscaler: Autoscaler, workload: Workload) -> Requeue | None:
        if self._ooms is None:
            self._usage.insist()
            return None
        await self._ooms.load()
        await self._heed_kills(autoscaler, self._ooms.kills(autoscaler.target))
        policy, settings = autoscaler.spec.resource_policy, self._view.args.percentile
        try:
            buffer = recommenders.buffer_percent(policy)
        except ValueError:
            return None  # the autoscaler's status says so
        asks = recommenders.percentile_asks(workload.container_names, policy)
        key, question = autoscaler.key, (autoscaler.target, asks, buffer)
        if pause := self._rounds.pause(key, question):
            return pause
        wanted: Requests = {}
        try:
            for container, resource in asks:
                p90 = await self._usage.p90(
                    autoscaler.target, container, resource, time.time(), seconds(settings.history)
                )
                wanted.setdefault(container, {})[resource] = with_buffer(resource, p90, buffer)
        except (NotReady, PrometheusError) as error:
            logs.verbose(2, "No new recommendation", autoscaler=key, reason=str(error))
            return self._rounds.failed(key, question)
        again = await self._write(autoscaler, wanted, self._ooms.kills(autoscaler.target))
        return again or self._rounds.succeeded(key, question, seconds(settings.period))

    async def _heed_kills(self, autoscaler: Autoscaler, kills: KilledAt) -> None:
        """This waits for no round, and needs no Prometheus."""
        if kills and (existing := self._view.recommendation(autoscaler)):
            with suppress(ValueError):  # a size set by hand, which the next round replaces
                await self._write(autoscaler, recommenders.requests_of(existing.spec), kills)

    async def _write(
        self, autoscaler: Autoscaler, wanted: Requests, kills: KilledAt
    ) -> Requeue | None:
        if not wanted:
            return None
        existing = self._view.recommendation(autoscaler)
        before = existing.spec if existing else RecommendationSpec()
        containers = recommenders.steadied(
            wanted, before, self._view.args.min_change_percent, kills
        )
        spec = {"containerRecommendations": containers}
        if existing is None:
            return await self._create(autoscaler, spec)
        if containers != before.container_recommendations:
            meta = existing.metadata
            body = {"metadata": {"resourceVersion": meta.resource_version}, "spec": spec}
            with suppress(NotFound):
                await self._client.patch(VPAREC, meta.name, body, meta.namespace)
        return None

    async def _create(self, autoscaler: Autoscaler, spec: object) -> Requeue | None:
        meta = autoscaler.metadata
        owner = {"apiVersion": KVPA.api_version, "kind": KVPA.name, "name": meta.name}
        metadata = {
            "name": meta.name,
            "labels": meta.labels,
            "ownerReferences": [owner | {"uid": meta.uid}],
        }
        manifest = {"apiVersion": VPAREC.api_version, "kind": VPAREC.name, "metadata": metadata}
        try:
            await self._client.create(VPAREC, manifest | {"spec": spec}, meta.namespace)
        except AlreadyExists:  # ours, and not in the cache yet
            return Requeue()
        return None


def _identity(workload: Workload) -> object:
    return workload.container_names, workload.metadata.labels
