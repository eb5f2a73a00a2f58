"""What the live tests of gangs and quotas share."""

from contextlib import suppress

from moorage.api.pod import POD
from moorage.kube.errors import AlreadyExists
from tests.support.controllers import Place
from tests.support.live import Live
from tests.support.waiting import eventually

QUICK_RETRIES = {"initialBackoff": "50ms", "maxBackoff": "200ms"}


def coscheduling(**args):
    return {"profiles": [{"plugins": {"Coscheduling": {"args": args}}}]}


class LiveGangs(Live):
    async def create(self, *manifests):
        for manifest in manifests:
            if manifest["kind"] == "Node":
                await super().create(manifest)
            else:
                await Place(self.client, self.namespace).create(manifest)

    async def pods(self):
        everywhere = await self.client.list(POD)
        return {p.metadata.name: p for p in everywhere if p.metadata.namespace == self.namespace}

    async def bound(self):
        pods = await self.pods()
        return {name: pod.spec.node_name for name, pod in pods.items() if pod.spec.node_name}

    async def leaving(self):
        return {name for name, p in (await self.pods()).items() if p.metadata.deletion_timestamp}

    async def count(self, look, number):
        """Wait until `look`, such as `self.bound`, finds exactly so many."""

        async def found():
            result = await look()
            assert len(result) == number
            return result

        return await eventually(found)

    async def urgent(self):
        """The spec fields of a pod that outranks the others."""
        manifest = {"metadata": {"name": "urgent"}, "value": 100}
        with suppress(AlreadyExists):
            await self.client.request(
                "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", manifest
            )
        return {"priorityClassName": "urgent"}
