"""Lists what the scheduler would watch. It sends nothing but GETs."""

import asyncio
import glob
import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from moorage import __version__
from moorage.api.meta import Kind, format_time
from moorage.api.pod import POD
from moorage.api.pod_group import GROUP_ANNOTATION, group_of
from moorage.api.versions import GATES, NEWEST, Features, Version
from moorage.config.engine import build_engine
from moorage.config.model import SchedulerSettings
from moorage.config.volcano import VolcanoSettings
from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.connection import Connection
from moorage.kube.discovery import is_served
from moorage.kube.errors import Forbidden, KubeError, NotFound
from moorage.snapshot.format import Gap, ObjectList, Snapshot
from moorage.snapshot.scrub import Scrubber


def snapshot_of(
    connection: Connection, settings: SchedulerSettings, keep_annotations: Iterable[str] = ()
) -> Snapshot:
    async def take() -> Snapshot:
        async with Client(connection, user_agent=f"moorage/v{__version__}") as client:
            return await take_snapshot(client, settings, keep_annotations)

    return asyncio.run(take())


async def take_snapshot(
    client: Client, settings: SchedulerSettings, keep_annotations: Iterable[str] = ()
) -> Snapshot:
    """Raises `UserError`."""
    server = await client.check_reachable()
    release = server.release
    # With every gate on, so that the file serves whichever are set when it is read.
    features = Features.of(release or NEWEST, dict.fromkeys(GATES, True))
    kinds, annotations = _inputs(settings, features)
    scrub = Scrubber([*map(glob.escape, annotations), *keep_annotations])
    snapshot = Snapshot(
        taken_at=format_time(time.time()),
        taken_by=f"moorage {__version__}",
        kubernetes=server.git_version,
        emulated_version=""
        if release in (None, Version.parse(server.git_version))
        else str(release),
        lists=[],
    )
    # Pods go first, so that what a pod names is there unless it has been deleted since.
    for kind in sorted(kinds, key=lambda kind: kind is not POD):
        try:
            found = await _list(client, kind)
        except KubeError as error:
            raise UserError(f"cannot list {kind!r}: {error}; try again") from None
        if isinstance(found, Gap):
            snapshot.missing.append(found)
        else:
            snapshot.lists.append(ObjectList(kind.api_version, kind.name, list(map(scrub, found))))
    return snapshot


def _inputs(settings: SchedulerSettings, features: Features) -> tuple[list[Kind[Any]], set[str]]:
    """The kinds and annotations that this configuration reads, and those of Volcano's plugins."""
    with_queues = replace(SchedulerSettings(), volcano=VolcanoSettings())
    engines = [
        build_engine(each, clock=time.monotonic, features=features)
        for each in (settings, with_queues)
    ]
    cluster = engines[0].cluster
    kinds = dict.fromkeys(kind for engine in engines for kind in engine.kinds)
    return list(kinds), cluster.shaping_annotations | cluster.filtering_annotations


async def _list(client: Client, kind: Kind[Any]) -> list[Any] | Gap:
    try:
        items = await client.list(kind)
    except NotFound:
        return Gap(repr(kind), "NotServed")
    except Forbidden:  # authorisation comes before routing, so this may hide a kind's absence
        return Gap(repr(kind), "Forbidden" if await is_served(client, kind) else "NotServed")
    if kind is POD:  # one that has finished counts only towards its gang
        return [
            pod
            for pod in items
            if not pod.finished
            or GROUP_ANNOTATION in pod.metadata.annotations
            or group_of(pod.metadata)
            or pod.spec.scheduling_group
            or pod.spec.workload_ref
        ]
    return items
