"""From settings to an engine, the same for a live cluster and for a simulation."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.meta import Kind
from moorage.api.versions import Features
from moorage.config.job_profiles import JobProfiles
from moorage.config.load import resolve_profiles
from moorage.config.model import SchedulerSettings
from moorage.config.profiles import STAGES, ResolvedProfile, Stage
from moorage.config.volcano import Conf
from moorage.config.volcano_file import read_conf, starting_conf
from moorage.custom.catalogue import Catalogue
from moorage.custom.runner import Runners
from moorage.engine.cache.cluster import Cluster
from moorage.engine.engine import Engine
from moorage.engine.framework.plugin import Admit, NoArgs, Plugin
from moorage.engine.framework.profile import Profile
from moorage.engine.gangs.index import GangSource
from moorage.plugins.devices.plugin import DynamicResources
from moorage.plugins.node_resources_fit import NodeResourcesFit, NodeResourcesFitArgs
from moorage.plugins.unsupported import Unsupported
from moorage.scheduler.extenders.settings import ignored_resources

_STAGED = tuple(STAGES.values())


class ConfiguredEngine(Engine):
    job_profiles: JobProfiles | None = None
    conf: Conf | None = None  # the Volcano conf in force
    conf_warnings: Sequence[str] = ()  # what has been said about it

    @property
    def kinds(self) -> list[Kind[Any]]:
        """With those that are read by plugins that have no stage."""
        enabled = (plugin for profile in self.profiles.values() for plugin in profile.observers)
        stageless = (plugin for plugin in enabled if not isinstance(plugin, _STAGED))
        return list(dict.fromkeys([*super().kinds, *(k for p in stageless for k in p.reads)]))

    def metrics(self) -> dict[str, str]:
        return self.conf.metrics if self.conf else {}

    def reload(self, conf: Conf, source: str) -> list[str]:
        """Take up another conf and give its warnings, or raise `UserError` and keep the old."""
        assert self.job_profiles is not None
        built = self.job_profiles.build(conf, source)
        self.conf = conf
        self.replace_profiles(built.profiles)
        return built.warnings

    def reload_file(self, path: Path) -> list[str] | None:
        """The same from a file in Volcano's form. None if it holds the conf that is in force."""
        warnings: list[str] = []
        conf = read_conf(path, warnings.append)
        if conf != self.conf:
            self.conf_warnings = warnings + self.reload(conf, str(path))
            return self.conf_warnings
        # A misspelt key changes nothing, which is just what its author needs to hear.
        if news := [warning for warning in warnings if warning not in self.conf_warnings]:
            self.conf_warnings = [*self.conf_warnings, *news]
        return news or None


def build_engine(
    settings: SchedulerSettings,
    *,
    clock: Callable[[], float],
    features: Features | None = None,
    seed: int | None = None,
    adopt_all: bool = False,
    now: Callable[[], float] = time.time,
    cpu_clock: Callable[[], float] = time.thread_time,
) -> ConfiguredEngine:
    """`clock` never goes back. `now` is Unix time. `cpu_clock` limits each decision.

    Without `features`, the rules are the newest.
    """
    cluster = Cluster(selectors.parse(settings.node_selector), features)
    cluster.now, cluster.time_limit.clock = now, cpu_clock
    runners = cluster.index(Runners)
    runners.now, runners.deadline = now, seconds(settings.plugin_deadline)
    ignored = ignored_resources(settings.extenders)
    resolved = resolve_profiles(settings, "configuration")
    profiles = [_build_profile(profile, cluster, ignored) for profile in resolved]
    job_profiles = None
    warnings: list[str] = []
    if settings.volcano is not None:
        job_profiles = JobProfiles(settings.volcano, cluster, now, Catalogue(settings.plugins_dir))
        conf, source = starting_conf(settings.volcano, warnings.append)
        built = job_profiles.build(conf, source)
        profiles += built.profiles
        warnings += built.warnings
    engine = ConfiguredEngine(
        cluster,
        profiles,
        clock=clock,
        seed=seed,
        backoff=settings.backoff,
        adopt_all=adopt_all,
        evict_foreign_pods=settings.evict_foreign_pods,
    )
    if settings.volcano is not None:
        engine.job_profiles, engine.conf = job_profiles, conf
        engine.conf_warnings = warnings
    return engine


def _build_profile(profile: ResolvedProfile, cluster: Cluster, ignored: tuple[str, ...]) -> Profile:
    built: dict[str, Plugin] = {}

    def plugins(stage: Stage) -> list[Plugin]:
        return build(profile.stages[stage])

    def offering(protocol: type) -> list[Plugin]:
        """These have no order to configure: they work whenever they are enabled."""
        return build([name for name, c in profile.plugins.items() if issubclass(c.type, protocol)])

    def build(names: list[str]) -> list[Plugin]:
        for name in names:
            if name not in built:
                choice = profile.plugins[name]
                args = choice.args
                if ignored and isinstance(args, NodeResourcesFitArgs):
                    args = replace(args, ignored_resources=ignored)
                built[name] = choice.type(args, cluster)
                built[name].name = name
        return [built[name] for name in names]

    # One that has no stage, such as a rule for what nodes offer, works by being built.
    build([name for name, c in profile.plugins.items() if not issubclass(c.type, _STAGED)])
    filters = plugins("filter")
    allocates = any(isinstance(p, DynamicResources) and p in filters for p in plugins("reserve"))
    for plugin in filters:
        if isinstance(plugin, NodeResourcesFit):
            plugin.has_devices = allocates
    return Profile(
        profile.name,
        queue_sort=plugins("queueSort")[0],
        gates=plugins("preEnqueue"),
        pre_filters=[Unsupported(NoArgs(), cluster), *plugins("preFilter")],
        filters=filters,
        post_filters=plugins("postFilter"),
        scores=[(plugin, profile.plugins[plugin.name].weight) for plugin in plugins("score")],
        reserves=plugins("reserve"),
        admits=offering(Admit),
        observers=list(built.values()),
        gang_source=next(iter(offering(GangSource)), None),
    )
