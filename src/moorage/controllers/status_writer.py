"""Patching the status of a custom resource, with or without a status subresource."""

from typing import Any

from moorage.api.decode import decode
from moorage.api.meta import Kind, Object
from moorage.kube.client import Client
from moorage.kube.discovery import is_served
from moorage.kube.errors import Forbidden, NotFound
from moorage.kube.updates import patch_or_update


class StatusWriter:
    def __init__(self, client: Client, kind: Kind[Any]) -> None:
        self._client, self._kind = client, kind
        self._subresource: str | None = None
        self._replaced: dict[str, str] = {}  # by key: the version that our last write replaced

    def changed(self, key: str) -> None:
        """Call when the cache gets news of an object."""
        self._replaced.pop(key, None)

    async def write(self, obj: Object, changes: dict[str, Any]) -> bool:
        """Merge `changes` into the status, unless the object has changed. Say if that was done.

        Until the cache shows our last write nothing is sent, so reconcile again when it does.
        """
        version = obj.metadata.resource_version
        if not changes or self._replaced.get(obj.key) == version:
            return False
        self._replaced[obj.key] = version
        written = False
        try:
            written = await self._write(obj, changes)
        finally:
            if not written:
                self._replaced.pop(obj.key, None)
        return written

    async def _write(self, obj: Object, changes: dict[str, Any]) -> bool:
        used = await self._discover() if self._subresource is None else self._subresource
        try:
            if await self._patch(obj, changes, used):
                return True
        except Forbidden:
            self._subresource = None
            raise
        # An upgrade of the CRD may have added or removed the subresource.
        if self._client.dry_run or (now := await self._discover()) == used:
            return False
        return await self._patch(obj, changes, now)

    async def _discover(self) -> str:
        self._subresource = "status" if await is_served(self._client, self._kind, "status") else ""
        return self._subresource

    async def _patch(self, obj: Object, changes: dict[str, Any], subresource: str) -> bool:
        meta = obj.metadata
        body = {"metadata": {"resourceVersion": meta.resource_version}, "status": changes}
        try:
            reply = await patch_or_update(
                self._client, self._kind, meta.name, body, meta.namespace, subresource=subresource
            )
        except NotFound:
            return False
        return decode(reply, Object).metadata.resource_version != meta.resource_version
