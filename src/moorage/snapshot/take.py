"""Lists what the scheduler would watch. It sends nothing but GETs."""

import asyncio
import glob
import time
from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple, TypeVar

import structlog
from msgspec import UNSET
from msgspec.structs import replace

from moorage import __version__
from moorage.api.config_map import CONFIG_MAP
from moorage.api.job import JOB
from moorage.api.meta import Kind, format_time
from moorage.api.owners.members import owner_of
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import GROUP_ANNOTATION, group_of
from moorage.api.versions import GATES, NEWEST, Features, Version
from moorage.config.engine import build_engine
from moorage.config.model import Configuration, SchedulerSettings
from moorage.config.volcano import VolcanoSettings
from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.connection import Connection
from moorage.kube.discovery import is_served
from moorage.kube.errors import Forbidden, KubeError, NotFound
from moorage.plugins.queues.stored_use import config_map_name, stored_in
from moorage.runtime.settings import LeaderElectionSettings
from moorage.snapshot.format import Gap, ObjectList, Snapshot
from moorage.snapshot.scrub import Scrubber

T = TypeVar("T")

log = structlog.get_logger()


class Scope(NamedTuple):
    """What to read of a cluster, and what to keep of it."""

    kinds: list[Kind[Any]]
    scrub: Scrubber
    heading: dict[str, Any]  # the fields of a `Heading` that say who read which server


def snapshot_of(
    connection: Connection, configuration: Configuration, keep_annotations: Iterable[str] = ()
) -> Snapshot:
    async def take() -> Snapshot:
        async with client_for(connection) as client:
            snapshot = await take_snapshot(client, configuration.scheduler, keep_annotations)
            if configuration.scheduler.queues:
                await _add_recent_use(snapshot, client, configuration.leader_election)
            return snapshot

    return asyncio.run(take())


def client_for(connection: Connection) -> Client:
    return Client(connection, user_agent=f"moorage/v{__version__}")


async def take_snapshot(
    client: Client, settings: SchedulerSettings, keep_annotations: Iterable[str] = ()
) -> Snapshot:
    """Raises `UserError`."""
    kinds, scrub, heading = await scope_of(client, settings, keep_annotations)
    snapshot = Snapshot(taken_at=format_time(time.time()), lists=[], **heading)
    # Pods go first, so that what a pod names is there unless it has been deleted since.
    for kind in sorted(kinds, key=lambda kind: kind is not POD):
        found = await unless_missing(client, kind, client.list(kind))
        if isinstance(found, Gap):
            snapshot.missing.append(found)
        else:
            items = filter(still_counts, found) if kind is POD else found
            snapshot.lists.append(ObjectList(kind.api_version, kind.name, list(map(scrub, items))))
    return snapshot


async def _add_recent_use(
    snapshot: Snapshot, client: Client, election: LeaderElectionSettings
) -> None:
    name, namespace = config_map_name(election.lease_name), election.lease_namespace
    try:
        snapshot.queue_usage = stored_in(await client.get(CONFIG_MAP, name, namespace)) or UNSET
    except NotFound:
        pass  # no leader has written it yet
    except (KubeError, ValueError) as error:
        log.warning(
            "Leaving out queues' recent use", configMap=f"{namespace}/{name}", err=str(error)
        )


async def scope_of(
    client: Client, settings: SchedulerSettings, keep_annotations: Iterable[str]
) -> Scope:
    server = await client.check_reachable()
    release = server.release
    # With every gate on, so that the file serves whichever are set when it is read.
    features = Features.of(release or NEWEST, dict.fromkeys(GATES, True))
    kinds, annotations = _inputs(settings, features)
    heading = {"taken_by": f"moorage {__version__}", "kubernetes": server.git_version}
    if release not in (None, Version.parse(server.git_version)):
        heading["emulated_version"] = str(release)
    return Scope(kinds, Scrubber([*map(glob.escape, annotations), *keep_annotations]), heading)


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


async def unless_missing(client: Client, kind: Kind[Any], listing: Awaitable[T]) -> T | Gap:
    """Raises `UserError`."""
    try:
        try:
            return await listing
        except NotFound:
            return Gap(repr(kind), "NotServed")
        except Forbidden:  # authorisation comes before routing, so this may hide a kind's absence
            return Gap(repr(kind), "Forbidden" if await is_served(client, kind) else "NotServed")
    except KubeError as error:
        raise UserError(f"cannot list {kind!r}: {error}; try again") from None


def still_counts(pod: Pod) -> bool:
    """One that has finished counts only towards its gang."""
    return bool(
        not pod.finished
        or GROUP_ANNOTATION in pod.metadata.annotations
        or group_of(pod.metadata)
        or pod.spec.scheduling_group
        or pod.spec.workload_ref
        or ((owner := owner_of(pod.metadata)) and owner.kind is not JOB)  # its status has a count
    )
