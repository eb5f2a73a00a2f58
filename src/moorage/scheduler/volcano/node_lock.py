"""A node's annotation that lets one placement at a time reach its GPU device plugin.

The device plugin removes it once it has served a bound pod.
"""

import asyncio
import random
import time

import structlog

from moorage.api.meta import format_micro_time, parse_time
from moorage.api.node import NODE, Node
from moorage.engine import PodError
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.informer import Informers

STALE_SECONDS = 300.0
_POLL_SECONDS = 0.05
_RELEASE_TRIES = 5

log = structlog.get_logger()
_releases: set[asyncio.Task[None]] = set()  # the loop alone would not keep them alive


def is_held(stamp: str | None, now: float) -> bool:
    """A lock that cannot be read, or is dated far ahead, would otherwise last for ever."""
    try:
        return stamp is not None and abs(now - parse_time(stamp)) <= STALE_SECONDS
    except (ValueError, OverflowError):
        return False


async def annotate_node(client: Client, node: Node, key: str, text: str | None) -> None:
    """Raises `Conflict` if the node has changed since this version."""
    metadata = {"resourceVersion": node.metadata.resource_version, "annotations": {key: text}}
    await client.patch(NODE, node.key, {"metadata": metadata})


class NodeLock:
    """A gang's members on one node share one, since none is bound until all have theirs."""

    wait_seconds = 10.0

    def __init__(self, client: Client, informers: Informers, node: str, key: str) -> None:
        self._client = client
        self._nodes = informers.of(NODE).store
        self._node = node
        self._key = key
        self._turn = asyncio.Lock()
        self._stamp = ""  # set from just before a send, whose outcome may stay unknown
        self._taken = False
        self._users = 0

    async def join(self) -> None:
        """Even if this fails, call `leave` unless the pod is bound."""
        self._users += 1
        async with self._turn:
            # Two gangs may each have a lock that the other needs. At random, one gives up first.
            deadline = time.monotonic() + self.wait_seconds * random.uniform(0.5, 1.5)
            while not self._taken and not await self._try_to_take():
                if time.monotonic() > deadline:
                    raise PodError(
                        f'node {self._node} is locked by its annotation "{self._key}", '
                        "which its GPU device plugin should remove"
                    )
                await asyncio.sleep(_POLL_SECONDS)

    def leave(self) -> None:
        self._users -= 1
        if self._stamp and not self._users:
            task = asyncio.create_task(self._release())
            _releases.add(task)
            task.add_done_callback(_releases.discard)

    async def _try_to_take(self) -> bool:
        node, now = self._nodes.get(self._node), time.time()
        if node is None:
            raise PodError(f"node {self._node} was deleted")
        found = node.metadata.annotations.get(self._key)
        if found == self._stamp != "":
            self._taken = True  # by a send whose reply was lost
        elif not is_held(found, now):
            self._stamp = self._stamp or format_micro_time(now)
            try:
                await annotate_node(self._client, node, self._key, self._stamp)
                self._taken = True
            except errors.Conflict:
                pass
        return self._taken

    async def _release(self) -> None:
        for tries_left in reversed(range(_RELEASE_TRIES)):
            try:
                node = await self._client.get(NODE, self._node)
                if node.metadata.annotations.get(self._key) == self._stamp:
                    await annotate_node(self._client, node, self._key, None)
            except errors.NotFound:
                pass
            except errors.KubeError as error:
                if tries_left and isinstance(error, errors.Conflict):
                    continue
                log.warning("Leaving a node's lock to go stale", node=self._node, err=str(error))
            return
