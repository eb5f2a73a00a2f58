"""The annotations and owner references that tie a workload, its autoscaler and its advice."""

from contextlib import suppress
from typing import Any

from moorage.api.katalyst.autoscalers import KVPA, Autoscaler, Recommendation
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.meta import Kind
from moorage.api.workloads import Workload
from moorage.controllers.annotating import annotate, for_each
from moorage.controllers.context import Context
from moorage.controllers.katalyst.vpa.view import View, owner_keys
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.kube.errors import NotFound

_PREFIX = "vpa.katalyst.kubewharf.io"
NAME = f"{_PREFIX}/name"  # on a workload
RECOMMENDATION_NAME = f"{_PREFIX}/recName"
RETENTION_POLICY = f"{_PREFIX}/retentionPolicy"


def owner_changes(
    autoscaler: Autoscaler, kind: Kind[Workload], workload: Workload
) -> list[dict[str, Any]]:
    """A JSON patch, since other owners' references have fields that are not read here."""
    meta, owners = workload.metadata, autoscaler.metadata.owner_references
    is_retained = autoscaler.metadata.annotations.get(RETENTION_POLICY) == "retain"
    place = next((index for index, each in enumerate(owners) if each.uid == meta.uid), None)
    path = "/metadata/ownerReferences"
    if is_retained and place is None and not meta.deletion_timestamp:
        owner = {"apiVersion": kind.api_version, "kind": kind.name}
        owner |= {"name": meta.name, "uid": meta.uid}
        if owners:
            return [{"op": "add", "path": f"{path}/-", "value": owner}]
        return [{"op": "add", "path": path, "value": [owner]}]
    if not is_retained and place is not None:
        return [{"op": "remove", "path": f"{path}/{place}"}]
    return []


class Links:
    def __init__(self, context: Context, view: View) -> None:
        self._view, self._client = view, context.manager.client
        self.loop: WorkloadLoop[WorkloadKey] = WorkloadLoop(
            context,
            f"{context.choice.name}-links",
            view.workloads,
            self._reconcile,
            lambda: {*view.workloads, *view.by_target},
            essential=False,  # the stock role may not annotate DaemonSets
        )
        view.autoscalers.subscribe(self._autoscaler_changed)
        view.recommendations.subscribe(self._recommendation_changed)
        view.workloads.subscribe(self._workload_changed)

    def _autoscaler_changed(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        for autoscaler in filter(None, (old, new)):
            self.loop.wake(autoscaler.target)

    def _recommendation_changed(
        self, old: Recommendation | None, new: Recommendation | None
    ) -> None:
        for recommendation in filter(None, (old, new)):
            for key in owner_keys(recommendation):
                if autoscaler := self._view.autoscaler(key):
                    self.loop.wake(autoscaler.target)

    def _workload_changed(
        self, key: WorkloadKey, old: Workload | None, new: Workload | None
    ) -> None:
        if new and (NAME in new.metadata.annotations or self._view.by_target.oldest(key)):
            self.loop.wake(key)

    async def _reconcile(self, key: WorkloadKey) -> None:
        view = self._view
        if not (view.autoscalers.served and view.recommendations.served):
            return
        served = [each for each in view.by_target.of(key) if view.autoscaler(each.key)]
        await for_each(served, self._link)
        kind, workload, oldest = (
            view.workloads.kind(key),
            view.workload(key),
            view.by_target.oldest(key),
        )
        owner = workload.metadata.controller if workload else None
        # A Deployment copies its annotations to its ReplicaSets, and would put this one back.
        is_copy = owner is not None and owner.kind == "Deployment"
        if kind and workload and not is_copy:
            await annotate(
                self._client, kind, workload, {NAME: oldest.metadata.name if oldest else None}
            )

    async def _link(self, autoscaler: Autoscaler) -> None:
        view, meta = self._view, autoscaler.metadata
        kind, workload = view.workloads.kind(autoscaler.target), view.workload(autoscaler.target)
        if kind and workload and (changes := owner_changes(autoscaler, kind, workload)):
            as_read = {"op": "replace", "path": "/metadata/resourceVersion"}
            patch = [as_read | {"value": meta.resource_version}, *changes]
            with suppress(NotFound):
                await self._client.patch(KVPA, meta.name, patch, meta.namespace, patch_type="json")
        recommendation = view.recommendation(autoscaler)
        name = recommendation.metadata.name if recommendation else None
        await annotate(self._client, KVPA, autoscaler, {RECOMMENDATION_NAME: name})
