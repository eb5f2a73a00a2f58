"""Objects of any kind as plain dicts, for users' controllers and tests."""

import builtins
from collections.abc import Mapping
from typing import Any

import msgspec

from moorage.api.meta import Kind, Object
from moorage.kube.client import Client
from moorage.kube.discovery import find_kind, is_served
from moorage.kube.errors import NotFound
from moorage.kube.pages import read_pages
from moorage.kube.paths import collection_path, with_query
from moorage.policy.controllers import check_kind

Manifest = dict[str, Any]


def as_manifest(kind: Kind[Any], data: bytes | msgspec.Raw) -> Manifest:
    """The items of a list do not name their kind."""
    return {"apiVersion": kind.api_version, "kind": kind.name, **msgspec.json.decode(data)}


class Objects:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._kinds: dict[tuple[str, str], Kind[Object]] = {}

    async def kind(self, api_version: str, name: str) -> Kind[Object]:
        if (api_version, name) not in self._kinds:
            check_kind(api_version, name)
            found = await find_kind(self._client, api_version, name)
            if found is None:
                raise LookupError(f"the cluster has no kind {name} in {api_version}")
            kind = Kind(api_version, name, found.name, Object, found.namespaced)
            self._kinds[api_version, name] = kind
        return self._kinds[api_version, name]

    async def get(self, api_version: str, kind: str, name: str, namespace: str) -> Manifest | None:
        served = await self.kind(api_version, kind)
        if served.namespaced and not namespace:
            raise ValueError(f"a {kind} is in a namespace; say which")
        try:
            return as_manifest(served, await self._client.get_raw(served, name, namespace))
        except NotFound:
            return None

    async def list(
        self, api_version: str, kind: str, namespace: str, labels: str
    ) -> builtins.list[Manifest]:
        served = await self.kind(api_version, kind)
        target = with_query(collection_path(served, namespace), {"labelSelector": labels})
        found: list[Manifest] = []
        await read_pages(
            lambda page: self._client.request("GET", target, params=page),
            found.clear,
            lambda data: found.append(as_manifest(served, data)),
        )
        return found

    async def create(self, obj: Mapping[str, Any]) -> None:
        kind = await self.kind(obj["apiVersion"], obj["kind"])
        await self._client.create(kind, dict(obj), obj["metadata"].get("namespace", "default"))

    async def patch(
        self, obj: Mapping[str, Any], changes: Mapping[str, Any], subresource: str = ""
    ) -> None:
        """It names the UID, so that a newer object of the same name is not patched."""
        kind, meta = await self.kind(obj["apiVersion"], obj["kind"]), obj["metadata"]
        identity = {"uid": meta["uid"]} if "uid" in meta else {}
        body = {**changes, "metadata": {**changes.get("metadata", {}), **identity}}
        await self._client.patch(
            kind, meta["name"], body, meta.get("namespace", ""), subresource=subresource
        )

    async def patch_status(self, obj: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        kind = await self.kind(obj["apiVersion"], obj["kind"])
        is_apart = await is_served(self._client, kind, "status")
        await self.patch(obj, {"status": dict(changes)}, "status" if is_apart else "")
