"""Keeps `status.used` of ElasticQuotas true to the pods."""

from collections.abc import Iterator
from typing import Any

from moorage.api.elastic_quota import QUOTA_KINDS, ElasticQuota
from moorage.api.meta import Kind
from moorage.api.pod import POD, UNFINISHED, Pod
from moorage.api.quantity import Quantity, QuantityError, format_amount, nanos
from moorage.api.requests import Amounts
from moorage.controllers.context import Context
from moorage.controllers.elastic_quota.quotas import QuotaIndex
from moorage.controllers.elastic_quota.usage import Usage
from moorage.controllers.loop import Loop
from moorage.controllers.status_writer import StatusWriter
from moorage.runtime.correlation import Reference

REPORTER = "ElasticQuotaController"

# A kind and a `namespace/name`.
_Key = tuple[Kind[ElasticQuota], str]


def wanted_used(quota: ElasticQuota, usage: Amounts) -> dict[str, str]:
    resources = quota.spec.min.keys() | quota.spec.max.keys() | usage.keys()
    return {name: format_amount(name, usage.get(name, 0)) for name in sorted(resources)}


def status_patch(quota: ElasticQuota, usage: Amounts) -> dict[str, Any]:
    """A merge patch, empty if the status already has these values, in whatever spelling."""
    used, wanted = quota.status.used, wanted_used(quota, usage)
    changes: dict[str, str | None] = dict.fromkeys(used.keys() - wanted.keys())
    for resource, quantity in wanted.items():
        if resource not in used or not _equal(used[resource], quantity):
            changes[resource] = quantity
    return {"used": changes} if changes else {}


def _equal(written: Quantity, wanted: str) -> bool:
    try:
        return written == wanted or nanos(written) == nanos(wanted)
    except QuantityError:
        return False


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
