"""From a conf's tiers to the profiles that the engine runs."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.meta import Kind
from moorage.api.pod_group import ROLE_ANNOTATION, VOLCANO_GROUP
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.volcano import PREEMPTABLE, QUEUE, TASK_PRIORITY
from moorage.config.volcano import Conf, TierPlugin, VolcanoSettings
from moorage.config.volcano_actions import read_configurations
from moorage.custom.catalogue import Catalogue
from moorage.custom.job_stages import job_plugin
from moorage.custom.stages import declare_inputs
from moorage.engine.cache.cluster import Cluster
from moorage.engine.framework.plugin import (
    Admit,
    Filter,
    GangSource,
    NoArgs,
    Plugin,
    PreEnqueue,
    PreFilter,
    Reserve,
    Score,
    VictimFilter,
)
from moorage.engine.framework.profile import Profile
from moorage.errors import UserError, suggest
from moorage.plugins.coscheduling import rules_from
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.gang_topology import GangTopology
from moorage.plugins.node_declared_features import NodeDeclaredFeatures
from moorage.plugins.node_resources_fit import NodeResourcesFit, NodeResourcesFitArgs
from moorage.plugins.preemption.policy import ReclaimingSource
from moorage.plugins.registry import PLUGINS
from moorage.plugins.reservations import Reservations
from moorage.plugins.scheduling_gates import SchedulingGates
from moorage.plugins.unsupported import Unsupported
from moorage.plugins.volcano.eviction.plugin import JobEviction
from moorage.plugins.volcano.eviction.rescheduling import Rescheduling
from moorage.plugins.volcano.framework.hooks import FairShare, JobPlugin
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.plugins.volcano.framework.pool import Pool
from moorage.plugins.volcano.framework.rules import JobRules
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.framework.tiers import Policy, Tiers
from moorage.plugins.volcano.nodes.in_pool import InPool, oversubscribed
from moorage.plugins.volcano.nodes.predicates import Predicates
from moorage.plugins.volcano.registry import job_plugins
from moorage.plugins.volumes.binding import VolumeBinding
from moorage.plugins.volumes.limits import NodeVolumeLimits
from moorage.plugins.volumes.restrictions import VolumeRestrictions


@dataclass(frozen=True)
class Built:
    profiles: list[Profile]
    rules: JobRules
    warnings: list[str]


class JobProfiles:
    """Prepares a cluster, before it has any node, for every conf that may be loaded later."""

    def __init__(
        self,
        settings: VolcanoSettings,
        cluster: Cluster,
        catalogue: Catalogue | None = None,
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._catalogue = catalogue = catalogue or Catalogue()
        self._types = job_plugins() | {n: job_plugin(s) for n, s in catalogue.in_folder.items()}
        for source in catalogue.in_folder.values():
            declare_inputs(source, cluster)
        cluster.shaping_annotations.update([ROLE_ANNOTATION, PREEMPTABLE, TASK_PRIORITY])
        for plugin in self._types.values():
            cluster.shaping_annotations.update(plugin.pod_annotations)
            cluster.filtering_annotations.update(plugin.node_annotations)
        if settings.oversubscription:
            cluster.offer_rules.append(oversubscribed)
        cluster.index(Pool).any_of = [selectors.parse(text) for text in settings.node_selectors]
        cluster.index(Pool).scheduler_names = settings.scheduler_names
        cluster.index(Jobs).set_default_queue(settings.default_queue)

    def build(self, conf: Conf, source: str) -> Built:
        """Raises `UserError`. Nothing takes effect until the engine is given the profiles."""
        settings, cluster = self._settings, self._cluster
        warnings: list[str] = []
        plugins = [
            [self._make(entry, f"{source}: tiers[{number}]", warnings) for entry in tier.plugins]
            for number, tier in enumerate(conf.tiers)
        ]
        period = seconds(settings.schedule_period)
        surplus_only = read_configurations(conf, source, warnings)
        starvation = settings.gangs.starvation_seconds
        policy = Policy(conf.actions, period, settings.admit_for_scale_up, surplus_only, starvation)
        tiers = Tiers(cluster.index(Jobs), policy, plugins)
        _check_conflicts(plugins, source)
        rules = JobRules(settings.gangs, cluster, tiers)
        rules.reads = self._kinds()
        predicates = [part for p in tiers.plugins if p.switches.filters for part in p.filters()]
        unchecked = tuple(name for plugin in tiers.plugins for name in plugin.accounts_for)
        fit = NodeResourcesFit(NodeResourcesFitArgs(ignored_resources=unchecked), cluster)
        fit.wakes_to_evict, fit.has_devices = False, True
        volumes, devices = self._claim_rules(tiers)
        # A node reports only its first refusal, so those that no eviction could cure come first.
        lasting = [self._configured(part) for part in predicates if not isinstance(part, JobPlugin)]
        costly = [part for part in predicates if isinstance(part, JobPlugin)]
        lasting.append(NodeDeclaredFeatures(NoArgs(), cluster))  # or the kubelet would fail the pod
        topology = GangTopology(cluster, tiers.fabric.locality, tiers.fabric.weight)
        parts = [InPool(NoArgs(), cluster), topology, *lasting, fit, *volumes, devices, *costly]
        scores = [s for p in tiers.plugins if p.switches.scorers for s in p.scorers()]
        scores.append((topology, 1))
        gates = [rules, SchedulingGates(NoArgs(), cluster), *volumes, devices, *tiers.plugins]
        others = [self._other_source(name) for name in settings.other_sources]
        gang_sources = [rules, *(p for p in others if isinstance(p, GangSource))]
        tiers.other_quotas = quotas = [p for p in others if isinstance(p, ReclaimingSource)]
        unsupported = Unsupported(cluster, gang_sources)
        profile = Profile(
            name="",
            cluster=cluster,
            queue_sort=rules,
            gates=[p for p in gates if isinstance(p, PreEnqueue)],
            gang_sources=gang_sources,
            topology=topology,
            admits=[unsupported, *(p for p in others if isinstance(p, Admit)), rules],
            pre_filters=[unsupported, *(p for p in parts if isinstance(p, PreFilter))],
            filters=[p for p in parts if isinstance(p, Filter)],
            post_filters=[devices, JobEviction(rules, fit, quotas)],
            victim_filters=[p for p in tiers.plugins if isinstance(p, VictimFilter)],
            scores=[(p, weight) for p, weight in scores if isinstance(p, Score)],
            reserves=[p for p in parts if isinstance(p, Reserve)],
            enabled=[*tiers.plugins, Reservations(NoArgs(), cluster)],
            pod_rules=rules_from(settings.gangs),
            choose=tiers.best_node if tiers.node_choosers else None,
        )
        for plugin in tiers.plugins:
            if isinstance(plugin, Rescheduling):
                plugin.profile = profile
        names = dict.fromkeys(settings.scheduler_names)
        return Built([replace(profile, name=name) for name in names], rules, warnings)

    def _make(self, entry: TierPlugin, where: str, warnings: list[str]) -> JobPlugin:
        name, switches = entry.name, msgspec.convert(entry.switches, Switches)
        if name not in self._types and (installed := self._catalogue.find(name)):
            self._types[name] = job_plugin(installed)
        if name not in self._types:
            raise UserError(f'{where}: there is no plugin "{name}"; {suggest(name, self._types)}')
        kind, found = self._types[name].variant(switches), list[str]()
        try:
            plugin = kind(kind.read_args(entry.arguments, found.append), switches, self._cluster)
        except ValueError as error:
            raise UserError(f"{where}: {name}: {error}") from None
        plugin.name = name
        warnings += [f"{where}: {name}: {warning}" for warning in (*plugin.warnings, *found)]
        return plugin

    def _other_source(self, name: str) -> Plugin:
        plugin = PLUGINS[name]
        args = self._settings.gangs if issubclass(plugin, GangSource) else plugin.Args()
        return plugin(args, self._cluster)

    def _claim_rules(self, tiers: Tiers) -> tuple[list[Plugin], DynamicResources]:
        """No conf leaves these out, or a pod could be bound where its claims cannot follow."""
        cluster = self._cluster
        given = next((plugin for plugin in tiers.plugins if isinstance(plugin, Predicates)), None)
        volumes = given.volumes if given else VolumeBinding(VolumeBinding.Args(), cluster)
        devices = DynamicResources(given.device_args if given else DynamicResources.Args(), cluster)
        devices.is_quiet = True
        return [VolumeRestrictions(NoArgs(), cluster), volumes], devices

    def _configured(self, part: Plugin) -> Plugin:
        """With the settings that stand outside the conf."""
        if isinstance(part, NodeVolumeLimits):
            return NodeVolumeLimits(NoArgs(), self._cluster, self._settings.ignored_provisioners)
        return part

    def _kinds(self) -> tuple[Kind[Any], ...]:
        """Watches start once, so they cover the plugins that a later conf may add."""
        classes = [PRIORITY_CLASS] if self._settings.priority_classes else []
        read = [kind for plugin in self._types.values() for kind in plugin.reads]
        return tuple(dict.fromkeys([QUEUE, VOLCANO_GROUP, *classes, *read]))


def _check_conflicts(tiers: list[list[JobPlugin]], source: str) -> None:
    names = [plugin.name for tier in tiers for plugin in tier]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f'{source}: tiers: "{name}" is listed twice; keep one')
    sharers = [[plugin.name for plugin in tier if isinstance(plugin, FairShare)] for tier in tiers]
    # As in Volcano, hierarchical drf may run beside another, except proportion in its own tier.
    rivals = [name for tier in sharers for name in tier if name != "drf"]
    if any({"drf", "proportion"}.issubset(tier) for tier in sharers):
        rivals = ["drf with enableHierarchy", "proportion"]
    if len(rivals) > 1:
        raise UserError(
            f"{source}: tiers: {' and '.join(rivals)} would each decide what queues deserve; "
            "keep one"
        )
