"""Changing objects by `update` or `patch`, whichever the role allows, and without `get`."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from moorage.api.decode import decode
from moorage.api.meta import Kind, Object
from moorage.kube import errors
from moorage.kube.client import Client, PatchType
from moorage.kube.informer import Informers
from moorage.kube.pages import decode_page
from moorage.kube.paths import collection_path

_CONFLICT_TRIES = 5
# The lists that moorage writes by a strategic merge patch, and what identifies their items.
_MERGE_KEYS = {"conditions": "type", "reservedFor": "uid", "schedulingGates": "name"}


def _every(_: Object) -> bool:
    return True


class Updater:
    """Writes whole objects back from the watch's copy, so fields unknown to moorage are kept."""

    def __init__(
        self, client: Client, informers: Informers, kind: Kind[Any], subresource: str = ""
    ) -> None:
        self._client, self._kind, self._subresource = client, kind, subresource
        self._informer = informers.of(kind, keep_raw=_every)
        self._outdated: set[str] = set()
        self._informer.subscribe(self._changed)

    def _changed(self, old: Any, new: Any) -> None:
        self._outdated.discard((new or old).key)

    def current(self, key: str) -> dict[str, Any] | None:
        """None if it is gone, or while the watch has yet to show a change that is known of."""
        raw = self._informer.raw(key)
        return None if raw is None or key in self._outdated else msgspec.json.decode(raw)

    async def write(self, key: str, document: Mapping[str, Any]) -> bool:
        """False if the object changed or went meanwhile, as the watch will show."""
        version, outdated, written = document["metadata"]["resourceVersion"], True, False
        try:
            reply = await update_or_patch(self._client, self._kind, document, self._subresource)
        except errors.Conflict:
            pass
        except errors.NotFound:
            outdated = False  # it may be only the subresource that is missing
        else:
            outdated, written = decode(reply, Object).metadata.resource_version != version, True
        watched = self._informer.store.get(key)
        if outdated and watched is not None and watched.metadata.resource_version == version:
            self._outdated.add(key)
        return written


async def update_or_patch(
    client: Client, kind: Kind[Any], document: Mapping[str, Any], subresource: str = ""
) -> bytes:
    """Write a whole object, or else the same by a JSON patch. Its resource version must hold."""
    name, namespace = document["metadata"]["name"], document["metadata"].get("namespace", "")
    steps = [{"op": "add", "path": f"/{key}", "value": value} for key, value in document.items()]
    typed = _typed(kind, document)
    update = partial(client.update, kind, name, typed, namespace, subresource=subresource)
    patch = partial(
        client.patch, kind, name, steps, namespace, subresource=subresource, patch_type="json"
    )
    return await _as_allowed(client, ("update", kind, subresource), update, patch)


async def patch_or_update(
    client: Client,
    kind: Kind[Any],
    name: str,
    patch: dict[str, Any],
    namespace: str = "",
    *,
    subresource: str = "",
    patch_type: PatchType = "merge",
) -> bytes:
    """Send a merge or strategic merge patch, or else do the same by `list` and `update`."""

    async def update() -> bytes:
        changes, keys = msgspec.to_builtins(patch), _MERGE_KEYS if patch_type == "strategic" else {}
        is_conditional = "resourceVersion" in changes.get("metadata", ())
        tries_left = 0 if is_conditional else _CONFLICT_TRIES
        while True:
            body = _typed(kind, merged(await _read(client, kind, name, namespace), changes, keys))
            try:
                return await client.update(kind, name, body, namespace, subresource=subresource)
            except errors.Conflict as error:
                if not tries_left or errors.has_gone(error):
                    raise
                tries_left -= 1

    usual = partial(
        client.patch, kind, name, patch, namespace, subresource=subresource, patch_type=patch_type
    )
    return await _as_allowed(client, ("patch", kind, subresource), usual, update)


def merged(document: Any, patch: Any, merge_keys: Mapping[str, str], field: str = "") -> Any:
    """What the API server would make of a patch. A list with no merge key is replaced."""
    if isinstance(patch, dict):
        result = dict(document) if isinstance(document, dict) else {}
        for name, value in patch.items():
            if value is None:
                result.pop(name, None)
            else:
                result[name] = merged(result.get(name), value, merge_keys, name)
        return result
    if isinstance(patch, list) and (key := merge_keys.get(field)):
        items = {item[key]: item for item in document or ()}
        for item in patch:
            if item.get("$patch") == "delete":
                items.pop(item[key], None)
            else:
                items[item[key]] = merged(items.get(item[key]), item, merge_keys)
        return list(items.values())
    return patch


async def _as_allowed(
    client: Client,
    right: tuple[str, Kind[Any], str],
    usual: Callable[[], Awaitable[bytes]],
    other: Callable[[], Awaitable[bytes]],
) -> bytes:
    """`usual` needs the `right`. Once that is refused, it is not tried while `other` is allowed."""
    if right not in client.forbidden:
        try:
            return await usual()
        except errors.Forbidden as error:
            if not error.is_of_role or error.may_have_committed:
                raise
        client.forbidden.add(right)
    try:
        return await other()
    except errors.Forbidden:
        client.forbidden.discard(right)
        raise


async def _read(client: Client, kind: Kind[Any], name: str, namespace: str) -> Any:
    only = {"fieldSelector": f"metadata.name={name}"}
    page = await client.request("GET", collection_path(kind, namespace), params=only)
    if not (items := decode_page(page).items):
        raise errors.NotFound(404, "NotFound", f'{kind!r} "{name}" not found')
    return msgspec.json.decode(items[0])


def _typed(kind: Kind[Any], document: Mapping[str, Any]) -> dict[str, Any]:
    """The items of a list may lack these."""
    return {"apiVersion": kind.api_version, "kind": kind.name, **document}
