"""Keeps `status.used` of ElasticQuotas true to the pods."""

from collections.abc import Iterator

from moorage.api.elastic_quota import QUOTA_KINDS, ElasticQuota
from moorage.api.meta import Kind
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.controllers.context import Context
from moorage.controllers.elastic_quota.quotas import QuotaIndex
from moorage.controllers.elastic_quota.status import status_patch
from moorage.controllers.elastic_quota.usage import Usage
from moorage.controllers.loop import Loop
from moorage.controllers.status_writer import StatusWriter
from moorage.runtime.correlation import Reference

REPORTER = "ElasticQuotaController"

# A kind and a `namespace/name`.
_Key = tuple[Kind[ElasticQuota], str]


class QuotaStatuses:
    delay = 1.0  # every pod of a namespace bears on this one object

    def __init__(self, context: Context) -> None:
        manager = context.manager
        self._context = context
        self._usage = Usage(context.manager.features)
        self._stores = {kind: context.optional.of(kind).store for kind in QUOTA_KINDS}
        manager.rights.require_any(*map(context.optional.of, QUOTA_KINDS))
        self._writers = {kind: StatusWriter(manager.client, kind) for kind in QUOTA_KINDS}
        self._loop = Loop(context, self._reconcile, self._every_key, self.delay)
        self._quotas = QuotaIndex(context.optional, self._quota_changed)
        manager.informers.of(POD, UNFINISHED).subscribe(self._pod_changed)

    def _every_key(self) -> Iterator[_Key]:
        return ((kind, name) for kind, store in self._stores.items() for name in store)

    def _quota_changed(self, kind: Kind[ElasticQuota], quota: ElasticQuota) -> None:
        self._writers[kind].changed(quota.key)
        self._loop.wake((kind, quota.key))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if namespace := self._usage.update(old, new):
            for kind, quota in self._quotas.of(namespace):
                self._loop.wake((kind, quota.key))

    async def _reconcile(self, key: _Key) -> None:
        kind, name = key
        quota = self._stores[kind].get(name)
        if quota is None or not self._context.selects(quota.metadata.labels):
            return
        patch = status_patch(quota, self._usage.of(quota.metadata.namespace))
        if await self._writers[kind].write(quota, patch):
            note = "status.used is up to date"
            self._context.manager.events.record(
                Reference.to(kind, quota), "Normal", "Synced", "Counting", note, controller=REPORTER
            )
