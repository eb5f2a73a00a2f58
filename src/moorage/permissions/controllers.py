"""What each controller needs, given its arguments."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from moorage.api.config_map import CONFIG_MAP
from moorage.api.elastic_quota import OLD_ELASTIC_QUOTA, QUOTA_KINDS
from moorage.api.gardener.profiles import CLOUD_PROFILE
from moorage.api.gardener.seed import SEED
from moorage.api.gardener.shoot import SHOOT
from moorage.api.katalyst.autoscalers import KVPA, VPAREC
from moorage.api.katalyst.configs import KCC, NPD
from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG
from moorage.api.katalyst.profiles import SPD
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.katalyst.targets import DEFAULT_RESOURCES, parse_resource
from moorage.api.katalyst.tide import TIDE_NODE_POOL
from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.pod_group import GROUP_LABELS, OLD_POD_GROUP, VOLCANO_GROUP
from moorage.api.volcano import QUEUE
from moorage.config.engine import build_engine
from moorage.config.model import SchedulerSettings
from moorage.controllers import registry
from moorage.controllers.katalyst import oom_recorder
from moorage.controllers.katalyst.tide.what_if import WhatIf
from moorage.controllers.registry import Choice
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.volcano.owners import OWNER_KINDS
from moorage.controllers.volcano.queue_status import COMMAND
from moorage.permissions.process import for_events
from moorage.permissions.rules import (
    Permission,
    allow,
    or_else,
    watch,
    watch_if_possible,
    write_status,
)

Permissions = Iterator[Permission]


def for_controller(choice: Choice) -> list[Permission]:
    reason = f"the controller {choice.name}"
    if choice.source is not None:
        return for_events(reason)
    return list(_BY_NAME[choice.name](choice, reason))


def _statuses(kinds: Iterable[Kind[Any]], why: str) -> Permissions:
    """A role may cover one of the two API groups. The former mostly had no subresource."""
    for kind in kinds:
        yield from watch_if_possible([kind], why)
        yield from write_status(kind, why, optional=True)
        if kind in (OLD_POD_GROUP, OLD_ELASTIC_QUOTA):
            whole = allow("patch", kind, why, optional=True)
            yield from or_else(whole, resource=f"{kind.plural}/status")


def _pod_group(_: Choice, why: str) -> Permissions:
    yield from watch([POD], why)
    yield from _statuses(GROUP_LABELS, why)


def _pod_group_warnings(_: Choice, why: str) -> Permissions:
    yield from watch_if_possible([POD, *GROUP_LABELS], why)
    yield from for_events(why)


def _quota(_: Choice, why: str) -> Permissions:
    yield from watch([POD], why)
    yield from _statuses(QUOTA_KINDS, why)
    yield from for_events(why)


def _quota_warnings(choice: Choice, why: str) -> Permissions:
    yield from watch_if_possible([*QUOTA_KINDS, *([] if choice.scope == "all" else [POD])], why)
    yield from for_events(why)


def _automatic_groups(_: Choice, why: str) -> Permissions:
    yield from watch([POD, VOLCANO_GROUP], why)
    yield from allow("patch", POD, why)
    yield from allow("create delete", VOLCANO_GROUP, why)
    for kind in OWNER_KINDS.values():
        yield from allow("get", kind, why)
    yield from for_events(why)


def _queues(_: Choice, why: str) -> Permissions:
    yield from watch([QUEUE, VOLCANO_GROUP], why)
    yield from watch_if_possible([COMMAND], why)
    yield from allow("get", QUEUE, why)
    yield from write_status(QUEUE, why)
    yield from allow("delete", COMMAND, why, may_be_absent=True)
    yield from for_events(why)


def _shoot(choice: Choice, why: str) -> Permissions:
    yield from watch([SHOOT, SEED, CLOUD_PROFILE], why)
    yield from watch_if_possible(Garden(choice.args).kinds, why)
    binding = allow("update", SHOOT, why, "binding", or_parent=True)
    yield from or_else(binding, verb="patch")
    if choice.args.old_rules:  # of a Gardener that had no such subresource
        yield from or_else(allow("update", SHOOT, why), resource=f"{SHOOT.plural}/binding")
    else:
        yield from or_else(write_status(SHOOT, why, optional=True), verb="update")
    yield from for_events(why)


def _workloads(verbs: str, resources: Iterable[str], why: str) -> Permissions:
    yield from watch([POD], why)
    for resource in resources:
        for verb in verbs.split():
            yield Permission(*parse_resource(resource), verb, why)


def _oom_record(why: str) -> Permissions:
    namespace = oom_recorder.NAMESPACE
    yield from allow("create", CONFIG_MAP, why, namespace=namespace)
    yield from allow("get patch", CONFIG_MAP, why, namespace=namespace, name=oom_recorder.NAME)


def _vpa(choice: Choice, why: str) -> Permissions:
    yield from _workloads("list watch patch", choice.args.resources, why)
    yield from watch([KVPA, VPAREC], why)
    yield from watch_if_possible([SPD], why)
    yield from allow("patch", POD, why)
    yield from allow("create", VPAREC, why)
    for kind in (KVPA, VPAREC):
        yield from allow("patch", kind, why)
        yield from write_status(kind, why)
    if choice.args.resize_pods:
        yield from allow("patch", POD, why, "resize")
    if choice.args.evict_pods:
        yield from allow("create", POD, why, "eviction")
    if choice.args.prometheus.address:
        yield from _oom_record(why)
    yield from for_events(why)


def _kcc(choice: Choice, why: str) -> Permissions:
    yield from watch([KCC, CNC], why)
    yield from allow("patch", KCC, why)
    yield from write_status(KCC, why)
    yield from write_status(CNC, why)
    if choice.args.node_profiles:
        yield from watch([NPD], why)
    for group in choice.args.allowed_groups:  # a KCC may name any kind in these as its target
        for verb in ("list", "watch", "patch", "delete"):
            yield Permission(f"{group}/", "*", verb, why, optional=True)


def _spd(choice: Choice, why: str) -> Permissions:
    yield from _workloads("list watch", choice.args.resources, why)
    yield from watch([SPD], why)
    yield from allow("patch", POD, why)
    yield from allow("create patch delete", SPD, why)
    if choice.args.prometheus.address:
        yield from allow("patch", SPD, why, "status")
    if choice.args.cnc_cache:
        yield from watch([CNC], why)
        yield from write_status(CNC, why)


def _lifecycle(choice: Choice, why: str) -> Permissions:
    companions = choice.args.companions
    yield from watch([NODE, *companions], why)
    yield from allow("get", NODE, why)
    for kind in companions:
        yield from allow("create patch delete", kind, why)
    health = choice.args.agent_health
    if health.enabled:
        yield from watch([POD, CNR], why)
    if health.enabled and not health.dry_run:
        yield from allow("get patch", CNR, why)
        yield from allow("patch", CNR, why, "status")
        if health.evict:
            yield from allow("create", POD, why, "eviction")


def _monitor(_: Choice, why: str) -> Permissions:
    yield from watch([NODE, POD, CNR], why)


def _overcommit(_: Choice, why: str) -> Permissions:
    yield from watch([NODE, NODE_OVERCOMMIT_CONFIG], why)
    yield from watch_if_possible([CNR], why)
    yield from allow("patch", NODE, why)
    yield from write_status(NODE_OVERCOMMIT_CONFIG, why)
    yield from for_events(why)


def _tide(_: Choice, why: str) -> Permissions:
    engine = build_engine(SchedulerSettings(), clock=time.monotonic)
    yield from watch([TIDE_NODE_POOL, NODE, POD], why)
    yield from watch_if_possible(WhatIf(engine, time.time).kinds, why)
    yield from allow("get patch", NODE, why)
    yield from allow("patch", TIDE_NODE_POOL, why)
    yield from write_status(TIDE_NODE_POOL, why)
    yield from for_events(why)


def _recommender(_: Choice, why: str) -> Permissions:
    yield from _workloads("list watch", DEFAULT_RESOURCES, why)
    yield from watch([RESOURCE_RECOMMEND], why)
    yield from write_status(RESOURCE_RECOMMEND, why)
    yield from _oom_record(why)


_BY_NAME: dict[str, Callable[[Choice, str], Permissions]] = {
    registry.POD_GROUP_STATUS: _pod_group,
    registry.POD_GROUP_WARNINGS: _pod_group_warnings,
    registry.QUOTA_STATUS: _quota,
    registry.QUOTA_WARNINGS: _quota_warnings,
    "volcano-podgroup": _automatic_groups,
    "volcano-queue": _queues,
    registry.SHOOT: _shoot,
    "vpa": _vpa,
    "kcc": _kcc,
    "spd": _spd,
    "lifecycle": _lifecycle,
    "monitor": _monitor,
    "overcommit": _overcommit,
    "tide": _tide,
    "resourcerecommender": _recommender,
}
