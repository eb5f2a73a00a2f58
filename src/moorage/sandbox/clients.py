"""Connecting to a sandbox, and filling it quickly."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from moorage.api.meta import Kind
from moorage.kube.client import Client
from moorage.kube.kubeconfig import load_connection

T = TypeVar("T")

CREATORS = 32


def connect(kubeconfig: Path, user_agent: str = "moorage-sandbox") -> Client:
    """Use as `async with connect(sandbox.kubeconfig) as client`."""
    return Client(load_connection(str(kubeconfig)), user_agent=user_agent)


async def create_all(
    client: Client,
    kind: Kind[Any],
    manifests: Iterable[dict[str, Any]],
    namespace: str = "default",
    concurrency: int = CREATORS,
) -> None:
    """`namespace` is for manifests that need one and name none."""

    async def create(manifest: dict[str, Any]) -> None:
        home = manifest["metadata"].get("namespace", namespace) if kind.namespaced else ""
        await client.create(kind, manifest, home)

    await for_each(manifests, create, concurrency)


async def for_each(
    items: Iterable[T], act: Callable[[T], Awaitable[object]], concurrency: int = CREATORS
) -> None:
    """Act on the items in order, several at a time. The first failure is raised as it is."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(concurrency):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
