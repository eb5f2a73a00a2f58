"""From settings to a comparer and its engine."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from moorage.api.duration import seconds
from moorage.api.versions import Features
from moorage.config.engine import ConfiguredEngine, build_engine
from moorage.config.model import Configuration, SchedulerSettings
from moorage.plugins.devices.ledger import Ledger
from moorage.shadow.comparer import Comparer
from moorage.shadow.records import Comparison


def build_comparer(
    configuration: Configuration,
    record: Callable[[Comparison], None],
    clock: Callable[[], float] = time.monotonic,
    *,
    features: Features,
) -> tuple[Comparer, ConfiguredEngine]:
    names = configuration.shadow.scheduler_names
    settings = _serving(configuration.scheduler, names)
    engine = build_engine(settings, clock=clock, features=features, adopt_all=not names, seed=0)
    engine.cluster.index(Ledger).adopts_claims = True
    settle = seconds(configuration.shadow.settle_time)
    return Comparer(
        engine, record, scheduler_names=names, settle_seconds=settle, clock=clock
    ), engine


def _serving(settings: SchedulerSettings, names: tuple[str, ...]) -> SchedulerSettings:
    """A name that has no profile gets the first."""
    more = [name for name in dict.fromkeys(names) if name not in settings.scheduler_names]
    if settings.volcano is not None and not settings.pod_profiles:
        served = (*settings.volcano.scheduler_names, *more)
        return replace(settings, volcano=replace(settings.volcano, scheduler_names=served))
    copies = (replace(settings.pod_profiles[0], scheduler_name=name) for name in more)
    return replace(settings, profiles=(*settings.profiles, *copies))
