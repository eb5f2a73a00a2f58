"""What declaring queues adds to an engine."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.duration import seconds
from moorage.config.model import SchedulerSettings
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import Shape
from moorage.engine.engine import Engine
from moorage.engine.framework.plugin import NoArgs
from moorage.engine.framework.profile import Profile
from moorage.engine.placement.run_times import MaxRuntime
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.queues.ledger import QueueLedger
from moorage.plugins.queues.order import QueueOrder
from moorage.plugins.queues.packing import WEIGHT, QueuePacking
from moorage.plugins.queues.plugin import Queues
from moorage.plugins.queues.restarts import permit_restart
from moorage.plugins.queues.tree import Tree


def follow_queues(cluster: Cluster, settings: SchedulerSettings) -> None:
    """Take up the settings' queues, in an engine that was built with some."""
    tree = Tree(settings.queues, settings.node_pools)
    cluster.index(QueueLedger).follow(tree, seconds(settings.usage_half_life))


def with_queues(profile: Profile, settings: SchedulerSettings) -> Profile:
    """They come first among its quotas, so they say who may be evicted."""
    queues, packing = Queues(NoArgs(), profile.cluster), QueuePacking(NoArgs(), profile.cluster)
    for plugin in profile.filters:
        if isinstance(plugin, DynamicResources):
            plugin.evict_for_devices()
    return dataclasses.replace(
        profile,
        admits=[profile.admits[0], queues, *profile.admits[1:]],
        filters=[*profile.filters, queues],
        victim_filters=[*profile.victim_filters, queues],
        scores=[*profile.scores, (packing, WEIGHT)],
        moves_pods=settings.defragment,
    )


def enforce_queues(engine: Engine, profiles: Sequence[str]) -> None:
    """Give these profiles the queues' order, run times and restarts."""
    engine.add_order(QueueOrder(engine.state), profiles)
    engine.limit_run_times(partial(_max_runtime, engine, frozenset(profiles)))
    if DISRUPTION_BUDGET in engine.kinds:  # or it could not honour them
        engine.allow_restarts(profiles, partial(permit_restart, engine.cluster))


def _max_runtime(engine: Engine, profiles: frozenset[str], shape: Shape) -> MaxRuntime | None:
    """Another scheduler's pod counts in its queue, but is not ours to end."""
    name = shape.spec.scheduler_name
    profile = engine.profile_for(name)
    if not (profile and profile.name in profiles and engine.state.may_evict(name)):
        return None
    queue = engine.cluster.index(QueueLedger).quota_of(shape)
    return queue.max_runtime if queue else None
