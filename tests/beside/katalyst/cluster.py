"""What a story does to a cluster, and reads from it.

A story is an async generator that takes a `Cluster` and a seeded `Random`. After each step it
yields a function that gives what the controller has written. A deliberate difference is left out of
that, with a comment.
"""

import json
from contextlib import suppress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from moorage.api.node import NAMESPACE
from moorage.kube.paths import collection_path
from tests.controllers.katalyst.sizing.support import Space


class Cluster:
    def __init__(self, client, address):
        self.client, self._address = client, address

    async def space(self, name):
        await self.client.create(NAMESPACE, {"metadata": {"name": name}})
        return Space(self.client, name)

    async def objects(self, kind, namespace="", prefix=""):
        """As the server has them, by name."""
        page = json.loads(await self.client.request("GET", collection_path(kind, namespace)))
        named = ((each["metadata"]["name"], each) for each in page["items"])
        return {name: each for name, each in named if name.startswith(prefix)}

    async def samples(self, name):
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            text = await (await http.get(f"http://{self._address}/metrics")).text()
        families = text_string_to_metric_families(text)
        return [each for family in families for each in family.samples if each.name == name]

    async def is_led(self):
        with suppress(aiohttp.ClientError):
            return await self.samples("heart_beating") or await self.samples("heart_beating_total")
        return False


def without_words(status):
    """Messages are each program's own, and times differ."""
    conditions = (status or {}).get("conditions") or ()
    verdicts = {each["type"]: [each["status"], each.get("reason", "")] for each in conditions}
    return (status or {}) | {"conditions": verdicts}
