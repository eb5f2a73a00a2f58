"""What the scheduler needs. Its plugins declare what they read."""

import time
from collections.abc import Iterator

from moorage.api.config_map import CONFIG_MAP
from moorage.api.devices import RESOURCE_CLAIM
from moorage.api.job import JOB
from moorage.api.node import NODE
from moorage.api.numatopology import NUMATOPOLOGY
from moorage.api.pod import POD
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.scheduling import NATIVE_GROUP, SCHEDULED_CONDITIONS, WORKLOAD
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME
from moorage.api.versions import Features
from moorage.api.volcano import QUEUE
from moorage.config.engine import ConfiguredEngine, build_engine
from moorage.config.model import SchedulerSettings
from moorage.permissions.process import for_events
from moorage.permissions.rules import Permission, allow, or_else, watch_if_possible
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.queues.plugin import Queues
from moorage.plugins.queues.stored_use import config_map_name
from moorage.plugins.volumes.binding import VolumeBinding
from moorage.runtime.settings import LeaderElectionSettings
from moorage.scheduler.volcano.usage_settings import ADAPTOR
from moorage.scheduler.volcano.usage_sources import ADAPTOR_METRICS


def for_scheduler(
    settings: SchedulerSettings, features: Features, *, shadow: bool, any_version: bool
) -> list[Permission]:
    """`any_version`: the cluster may be older than `features` say."""
    engine = build_engine(settings, clock=time.monotonic, features=features)
    inputs = list(_for_inputs(engine))
    if any_version and NATIVE_GROUP in engine.kinds:
        inputs += watch_if_possible([WORKLOAD], "scheduling gangs on 1.35")
    if shadow:
        return inputs
    return [
        *inputs,
        *allow("create", POD, "binding pods", "binding"),
        *allow("get", POD, "binding pods"),
        *or_else(allow("patch", POD, "saying why a pod waits", "status"), verb="update"),
        *for_events("reporting on pods"),
        *_for_plugins(engine),
        *(_for_queues() if settings.volcano else ()),
    ]


def for_recent_use(election: LeaderElectionSettings) -> list[Permission]:
    """Server-side apply names the object, so even its creation is limited to this one."""
    place = {"namespace": election.lease_namespace, "name": config_map_name(election.lease_name)}
    reason = "keeping queues' recent use over a restart"
    return allow("get create patch", CONFIG_MAP, reason, optional=True, **place)


def _for_inputs(engine: ConfiguredEngine) -> Iterator[Permission]:
    for kind in sorted(engine.kinds, key=lambda kind: kind not in (QUEUE, VOLCANO_GROUP)):
        optional = kind not in engine.essential_kinds
        absent = optional and kind.optional
        yield from allow("list watch", kind, "scheduling", optional=optional, may_be_absent=absent)
    if engine.metrics().get("type") == ADAPTOR:
        for metric in ADAPTOR_METRICS:
            yield Permission("custom.metrics.k8s.io/", f"nodes/{metric}", "get", "nodes' usage")


def _for_plugins(engine: ConfiguredEngine) -> Iterator[Permission]:
    profiles = engine.profiles.values()
    used = {type(plugin) for profile in profiles for plugin in profile.plugins}
    remedies = {type(plugin) for profile in profiles for plugin in profile.post_filters}
    by_queues = engine.conf is not None  # a reload may turn any of its plugins on
    ends_jobs = any(each.gang_sources for each in profiles) or Queues in used
    if by_queues or remedies - {DynamicResources} or ends_jobs:
        yield from allow("delete", POD, "preempting, and releasing half-bound gangs")
    if any(each.gang_sources for each in profiles):
        yield from allow("get", JOB, "releasing a half-bound Job's pods", optional=True)
    if any(each.moves_pods and each.preemptions for each in profiles):
        yield from allow("create", POD, "moving pods to make room", "eviction")
        yield from allow("get", JOB, "moving pods to make room", optional=True)
    for group in filter(engine.kinds.__contains__, SCHEDULED_CONDITIONS):
        reason = "saying whether a PodGroup is scheduled"
        status = allow("patch", group, reason, "status", optional=True, may_be_absent=True)
        yield from or_else(status, verb="update")
    if by_queues or VolumeBinding in used:
        for kind in (CLAIM, PERSISTENT_VOLUME):
            yield from or_else(allow("patch", kind, "binding volumes"), verb="update")
    if by_queues or DynamicResources in used:
        reason, optional = "allocating devices", RESOURCE_CLAIM.may_be_forbidden
        yield from allow("get patch", RESOURCE_CLAIM, reason, optional=optional)
        status = allow("patch", RESOURCE_CLAIM, reason, "status", optional=optional)
        yield from or_else(status, verb="update")
        features = engine.cluster.features
        if features.on("DRAResourceClaimGranularStatusAuthorization"):
            binding = allow(
                "patch", RESOURCE_CLAIM, reason, "binding", optional=optional, unlisted=True
            )
            yield from or_else(binding, verb="update")
        if features.on("DRAExtendedResource"):
            reason = "serving extended resources with devices"
            yield from allow("create delete", RESOURCE_CLAIM, reason, optional=optional)


def _for_queues() -> Iterator[Permission]:
    yield from allow("update", VOLCANO_GROUP, "admitting jobs")
    yield from or_else(allow("update", QUEUE, "reporting what queues use", "status"), verb="patch")
    yield from allow("create", QUEUE, "creating the queues default and root")
    yield from allow("get patch", NODE, "sharing GPU cards", optional=True)
    yield from allow("patch", POD, "sharing GPU cards", optional=True)
    yield from or_else(allow("patch", POD, "lifting the queue gate", optional=True), verb="update")
    yield from allow("delete", NUMATOPOLOGY, "tidying up after deleted nodes", optional=True)
