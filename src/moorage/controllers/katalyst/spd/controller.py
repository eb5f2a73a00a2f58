"""Keeps a profile for each workload that asks for one, and names it on the workload's pods."""

import time
from contextlib import suppress

from moorage.api.duration import seconds
from moorage.api.katalyst.profiles import SPD, Profile
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.api.workloads import Workload
from moorage.controllers.annotating import annotate, for_each
from moorage.controllers.context import Context
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.spd.metrics import ProfileMetrics
from moorage.controllers.katalyst.spd.node_lists import NodeLists
from moorage.controllers.katalyst.spd.profile import NAME, derived_annotations, new_profile
from moorage.controllers.katalyst.spd.view import View, matters
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.kube.errors import AlreadyExists, NotFound
from moorage.runtime.controller import Requeue, TerminalError


def build(context: Context) -> None:
    needs = Needs(context)
    view = View(context, needs)
    Profiles(context, view)
    ProfileMetrics(context, view, needs)
    if view.args.cnc_cache:
        NodeLists(context, view, needs)


class Profiles:
    def __init__(self, context: Context, view: View) -> None:
        self._view, self._client = view, context.manager.client
        self._cleanup_delay = seconds(view.args.cleanup_delay)
        self._unwanted_since: dict[str, float] = {}  # by the profile's UID
        self.loop: WorkloadLoop[WorkloadKey] = WorkloadLoop(
            context,
            context.choice.name,
            view.workloads,
            self._reconcile,
            lambda: {*view.workloads, *view.by_target},
        )
        view.workloads.subscribe(self._workload_changed)
        view.profiles.subscribe(self._profile_changed)
        context.manager.informers.of(POD, UNFINISHED).subscribe(self._pod_changed)

    def _workload_changed(
        self, key: WorkloadKey, old: Workload | None, new: Workload | None
    ) -> None:
        if matters(old, new):
            self.loop.wake(key)

    def _profile_changed(self, old: Profile | None, new: Profile | None) -> None:
        if old and not new:
            self._unwanted_since.pop(old.metadata.uid, None)
        for profile in filter(None, (old, new)):
            self.loop.wake(profile.target)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and _identity(old) == _identity(new):
            return
        for pod in filter(None, (old, new)):
            for key in self._view.workloads.of_pod(pod):
                if NAME in pod.metadata.annotations or self._view.enabled(key):
                    self.loop.wake(key)

    async def _reconcile(self, key: WorkloadKey) -> Requeue | None:
        view = self._view
        if not view.profiles.served:
            return None
        if view.workloads.loading(key):
            return Requeue()
        workload = view.workloads.get(key)
        if not view.workloads.kind(key) or (
            workload and not view.selects(workload.metadata.labels)
        ):
            return None
        if view.enabled(key) is None:
            later = await self._clean_up(key)
            await for_each(view.workloads.pods(key), self._name_profile)
            return later
        for each in view.by_target.of(key):
            self._unwanted_since.pop(each.metadata.uid, None)
        if profile := view.profile(key):
            pods = view.workloads.pods(key)
            await annotate(self._client, SPD, profile, derived_annotations(profile, pods))
            await for_each(pods, self._name_profile)
        elif workload and not workload.metadata.deletion_timestamp:
            return await self._create(key, workload)
        return None

    async def _create(self, key: WorkloadKey, workload: Workload) -> Requeue | None:
        view, kind = self._view, self._view.workloads.kind(key)
        assert kind is not None
        names = key.name, f"{key.name}-{key.kind.lower()}"  # two kinds may share a name
        free = [name for name in names if f"{key.namespace}/{name}" not in view.profiles.store]
        if not free:
            raise TerminalError(
                f"other workloads have the profiles {' and '.join(names)}; "
                f"create one for {key} under another name"
            )
        manifest = new_profile(free[0], kind, workload, view.workloads.pods(key), view.args)
        try:
            await self._client.create(SPD, manifest, key.namespace)
        except AlreadyExists:
            return Requeue()
        return None

    async def _name_profile(self, pod: Pod) -> None:
        names = (profile.metadata.name for profile in self._view.profiles_of(pod))
        await annotate(self._client, POD, pod, {NAME: next(names, None)})

    async def _clean_up(self, key: WorkloadKey) -> Requeue | None:
        """Only what a controller made, and so can make again: the workload owns those."""
        now, waits = time.monotonic(), []
        for profile in self._view.by_target.of(key):
            meta = profile.metadata
            if meta.deletion_timestamp or not self._view.selects(meta.labels):
                continue
            if not any(
                (ref.kind, ref.name) == (key.kind, key.name) for ref in meta.owner_references
            ):
                continue
            left = self._unwanted_since.setdefault(meta.uid, now) + self._cleanup_delay - now
            if left > 0:
                waits.append(left)
            else:
                with suppress(NotFound):
                    await self._client.delete(SPD, meta.name, meta.namespace, uid=meta.uid)
        return Requeue(min(waits)) if waits else None


def _identity(pod: Pod) -> object:
    return pod.metadata.labels, pod.metadata.annotations.get(NAME), pod.finished
