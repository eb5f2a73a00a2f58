"""The sandbox's etcd, through its JSON gateway."""

import itertools
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import aiohttp
import msgspec

from moorage.sandbox.clients import for_each
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.flags import ETCD_SOCKET

_BATCH = 100  # etcd takes up to 128 writes and 1.5 MiB in a transaction
_BATCHES_AT_ONCE = 4


class _Entry(msgspec.Struct):
    value: bytes


class _Found(msgspec.Struct):
    kvs: list[_Entry]


class Etcd:
    def __init__(self, sandbox: Sandbox, session: aiohttp.ClientSession) -> None:
        self._sandbox = sandbox
        self._session = session

    async def get(self, key: str) -> bytes:
        found = await self._call("range", {"key": key.encode()})
        return msgspec.json.decode(found, type=_Found).kvs[0].value

    async def put_all(self, entries: Iterable[tuple[str, bytes]]) -> None:
        puts = ({"request_put": {"key": key.encode(), "value": value}} for key, value in entries)
        batches = iter(lambda: list(itertools.islice(puts, _BATCH)), [])
        await for_each(batches, lambda each: self._call("txn", {"success": each}), _BATCHES_AT_ONCE)

    async def _call(self, method: str, request: object) -> bytes:
        url = f"http://localhost/v3/kv/{method}"
        async with self._session.post(url, data=msgspec.json.encode(request)) as reply:
            if not reply.ok:
                raise self._sandbox.etcd.failure(f"refused a {method}: {await reply.text()}")
            return await reply.read()


@asynccontextmanager
async def connect_to_etcd(sandbox: Sandbox) -> AsyncIterator[Etcd]:
    socket = aiohttp.UnixConnector(str(sandbox.folder / ETCD_SOCKET))
    async with aiohttp.ClientSession(connector=socket) as session:
        yield Etcd(sandbox, session)
