"""Checking the choice of controllers and feature gates, and the flags that change it."""

from collections.abc import Sequence

from msgspec import to_builtins
from msgspec.structs import replace

from moorage.api import versions
from moorage.config.model import Configuration
from moorage.config.profiles import PluginSettings
from moorage.controllers.registry import CONTROLLERS, GATES, Choice, choose, users_controllers
from moorage.controllers.settings import Scope
from moorage.errors import UserError, suggest
from moorage.runtime import features


def chosen_controllers(
    configuration: Configuration, origin: str = "controllers.run", source: str = "configuration"
) -> list[Choice]:
    return choose(configuration.controllers, origin, source, configuration.scheduler.plugins_dir)


def check_controllers(configuration: Configuration, source: str) -> None:
    own = users_controllers(configuration.controllers, configuration.scheduler.plugins_dir)
    for name in configuration.controllers.settings:
        if name not in CONTROLLERS and name not in own:
            raise UserError(
                f'{source}: controllers.settings: controller "{name}" is not known; '
                f"{suggest(name, CONTROLLERS)}"
            )
    chosen_controllers(configuration, f"{source}: controllers.run", source)
    feature_gates(configuration, f"{source}: featureGates")


def feature_gates(
    configuration: Configuration, origin: str = "featureGates"
) -> features.FeatureGates:
    """For controllers. Kubernetes' gates are only checked here; `Features` has their values."""
    of_kubernetes = (features.Gate(name, False, "ga") for name in versions.GATES)
    try:
        return features.FeatureGates([*GATES, *of_kubernetes], configuration.feature_gates)
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None


def with_controllers(
    configuration: Configuration, run: Sequence[str] | None, scope: Scope | None
) -> Configuration:
    """Apply `--controllers`, which replaces the file's list, and `--controller-scope`."""
    section = configuration.controllers
    if run is not None:
        names = (name.strip() for name in ",".join(run).split(","))
        section = replace(section, run=tuple(filter(None, names)))
    section = replace(section, scope=scope or section.scope)
    configuration = replace(configuration, controllers=section)
    chosen_controllers(configuration, "controllers.run" if run is None else "--controllers")
    return configuration


def with_plugins_for_controllers(configuration: Configuration) -> Configuration:
    """Beside agent health, profiles heed its taint, or evicted pods would come straight back."""
    lifecycle = next((c for c in chosen_controllers(configuration) if c.name == "lifecycle"), None)
    if lifecycle is None or not lifecycle.args.agent_health.enabled:
        return configuration
    heeding = {"ReclaimedTaints": PluginSettings(args={"qos": to_builtins(lifecycle.args.qos)})}
    scheduler = configuration.scheduler
    profiles = tuple(
        replace(each, plugins=heeding | each.plugins) for each in scheduler.pod_profiles
    )
    return replace(configuration, scheduler=replace(scheduler, profiles=profiles))


def with_feature_gates(configuration: Configuration, pairs: Sequence[str]) -> Configuration:
    """Apply `--feature-gates`, which adds to the file's."""
    try:
        chosen = configuration.feature_gates | features.parse(",".join(pairs))
    except UserError as error:
        raise UserError(f"--feature-gates: {error}") from None
    configuration = replace(configuration, feature_gates=chosen)
    feature_gates(configuration, "--feature-gates")
    return configuration
