"""Volcano's objects on a real API server."""

import json
from contextlib import suppress

from moorage.api.meta import Kind, Object
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.volcano import QUEUE
from moorage.api.workloads import REPLICA_SET
from moorage.controllers.volcano.queue_status import COMMAND
from moorage.kube.errors import NotFound
from tests.support.controllers import Place
from tests.support.waiting import eventually

JOB = Kind("batch/v1", "Job", "jobs", Object)
KINDS = {kind.name: kind for kind in (NODE, POD, VOLCANO_GROUP, QUEUE, REPLICA_SET, JOB, COMMAND)}


def owned(manifest, owner):
    """`owner` is as the API server returned it."""
    meta = owner["metadata"]
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    references = [reference | {"name": meta["name"], "uid": meta["uid"]}]
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": references}}


class Site(Place):
    def _home(self, kind):
        return self.namespace if kind.namespaced else ""

    async def create(self, *manifests):
        """Gives the last one, as it was stored."""
        for manifest in manifests:
            kind = KINDS[manifest["kind"]]
            body = manifest | {"metadata": manifest["metadata"] | {"namespace": self._home(kind)}}
            stored = await self.client.create(kind, body, self._home(kind))
        return json.loads(stored)

    async def read(self, kind, name):
        with suppress(NotFound):
            return json.loads(await self.client.get_raw(kind, name, self._home(kind)))

    async def patch(self, kind, name, body, subresource=""):
        await self.client.patch(kind, name, body, self._home(kind), subresource=subresource)

    async def delete(self, kind, name):
        await self.client.delete(kind, name, self._home(kind))

    async def gone(self, kind, name):
        async def absent():
            return await self.read(kind, name) is None

        await eventually(absent, message=f"the end of {name}")

    async def expect(self, kind, name, **wanted):
        """Wait for these fields of the status, where an absent one is 0. Gives all of it."""

        async def reached():
            status = (await self.read(kind, name) or {}).get("status", {})
            assert {field: status.get(field, 0) for field in wanted} == wanted, status
            return status

        return await eventually(reached)
