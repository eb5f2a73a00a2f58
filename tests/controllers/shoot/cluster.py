"""A garden on a real API server, and a stand-in for the one subresource that CRDs can't have."""

import json
from types import SimpleNamespace

from aiohttp import web

from bench.gardens import create_with_status
from moorage.api.gardener.common import API_VERSION
from moorage.api.gardener.shoot import SHOOT
from tests.controllers.shoot.objects import KINDS
from tests.support.controllers import Place
from tests.support.proxy import FaultProxy, Rule
from tests.support.waiting import eventually

SHOOT_PATH = "/shoots/[^/]+$"


class BindingProxy(FaultProxy):
    def offer_binding(self):
        """From now on list `shoots/binding`, and refuse a plain update, as Gardener does."""

        async def discovery(connection, request):
            async with self._send(connection, request) as reply:
                listing = await reply.json()
            listing["resources"].append({"name": "shoots/binding", "kind": "Shoot"})
            return web.json_response(listing)

        self._add(Rule("GET", f"^/apis/{API_VERSION}$", None, discovery))
        self.answer("PUT", SHOOT_PATH, 403, times=None)

    def deny(self, why, status=403):
        """Refuse a binding as admission would, if `why(shoot, seed)` has a message for it."""

        def message(request):
            shoot = request.json()
            return why(shoot["metadata"]["name"], shoot["spec"]["seedName"])

        async def act(_, request):
            request.status = status
            body = {"kind": "Status", "code": status, "message": message(request)}
            return web.json_response(body, status=status)

        return self._add(Rule("PUT", SHOOT_PATH, None, act, message))

    def offers(self):
        """The Seed of each binding so far."""
        return [each.json()["spec"]["seedName"] for each in self.seen("PUT", SHOOT_PATH)]

    def ignore_updates(self):
        """Accept each and change nothing, as a webhook that removes the Seed would have it."""

        async def act(_, request):
            shoot = request.json()
            del shoot["spec"]["seedName"]
            return web.json_response(shoot)

        self._add(Rule("PUT", SHOOT_PATH, None, act))

    def _send(self, connection, request):
        path = connection.raw_path.removesuffix("/binding")
        redirected = SimpleNamespace(
            method=connection.method, raw_path=path, headers=connection.headers
        )
        return super()._send(redirected, request)


class LiveGarden(Place):
    """Shoots, and whatever else would be in the Project's namespace, go into the test's own."""

    async def create(self, *manifests):
        for each in manifests:
            meta = each["metadata"]
            if meta.get("namespace") == "garden-dev":
                meta = meta | {"namespace": self.namespace}
            await create_with_status(self.client, KINDS[each["kind"]], each | {"metadata": meta})

    async def shoot(self, name):
        return json.loads(await self.client.get_raw(SHOOT, name, self.namespace))

    async def seeds(self):
        """By Shoot, with an empty name for one that waits."""
        shoots = await self.client.list(SHOOT, self.namespace)
        return {each.metadata.name: each.spec.seed_name for each in shoots}

    async def seed_of(self, name):
        async def placed():
            return (await self.seeds())[name]

        return await eventually(placed, message=f"the Seed of {name}")

    async def failure(self, name, containing=""):
        async def reported():
            operation = (await self.status(SHOOT, name) or {}).get("lastOperation", {})
            assert containing in operation.get("description", "")
            return operation

        return await eventually(reported, message=f"the failure of {name}")

    async def notes(self, type):
        return sorted(event["message"] for event in await self.events(type))
