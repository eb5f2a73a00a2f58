"""Plain manifests in and out of a real API server."""

import asyncio
from itertools import groupby

import msgspec

from moorage.api.meta import Kind, Object
from moorage.kube.discovery import is_served
from moorage.kube.paths import collection_path
from moorage.sandbox.clients import for_each

_CONCURRENCY = 8


class ClusterApi:
    """A manifest of a namespaced kind must name its namespace."""

    def __init__(self, client):
        self.client = client

    async def create(self, *manifests):
        """Create objects kind by kind, each with its `status` and, if it has one, its deletion."""
        for _, group in groupby(manifests, key=lambda manifest: manifest["kind"]):
            await for_each(group, self._create, _CONCURRENCY)

    async def patch(self, manifest, change, subresource=""):
        kind, name, namespace = _address(manifest)
        await self.client.patch(kind, name, change, namespace, subresource=subresource)

    async def delete(self, *manifests, grace_seconds=0):
        async def delete(manifest):
            await self.client.delete(*_address(manifest), grace_seconds=grace_seconds)

        await for_each(manifests, delete, _CONCURRENCY)

    async def list(self, kind):
        listing = msgspec.json.decode(await self.client.request("GET", collection_path(kind)))
        for item in listing["items"]:
            item["metadata"].pop("managedFields", None)
            item.update(apiVersion=kind.api_version, kind=kind.name)
        return listing["items"]

    async def snapshot(self, kinds):
        """Of the kinds that are served."""
        kinds = [kind for kind in kinds if not kind.optional or await is_served(self.client, kind)]
        return dict(zip(kinds, await asyncio.gather(*map(self.list, kinds)), strict=True))

    async def _create(self, manifest):
        kind, _, namespace = _address(manifest)
        await self.client.create(kind, manifest, namespace)
        if manifest.get("status") and kind.name != "Node":  # only a node is born with its status
            await self.patch(manifest, {"status": manifest["status"]}, "status")
        if manifest["metadata"].get("deletionTimestamp"):
            await self.delete(manifest, grace_seconds=3600)


def key_of(manifest):
    meta = manifest["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else meta["name"]


def _address(manifest):
    name, meta = manifest["kind"], manifest["metadata"]
    stem = name.lower()
    plural = f"{stem[:-1]}ies" if stem.endswith("y") else stem + ("es" if stem[-1] == "s" else "s")
    kind = Kind(manifest["apiVersion"], name, plural, Object, namespaced="namespace" in meta)
    return kind, meta["name"], meta.get("namespace", "")
