"""A profile as users write it, and its meaning: which plugins run at each stage."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from moorage.api.meta import Settings
from moorage.custom.catalogue import Catalogue
from moorage.custom.stages import pod_plugin
from moorage.engine.framework.plugin import (
    Filter,
    Plugin,
    PreEnqueue,
    PreFilter,
    QueueSort,
    Reserve,
    Score,
)
from moorage.engine.framework.post_filter import PostFilter
from moorage.errors import UserError, suggest
from moorage.files.strict import decode_settings
from moorage.plugins.registry import DEFAULT_WEIGHTS, PLUGINS, why_unknown
from moorage.policy.hooks import Args

Stage = Literal["preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "score", "reserve"]

STAGES: dict[Stage, type] = {
    "preEnqueue": PreEnqueue,
    "queueSort": QueueSort,
    "preFilter": PreFilter,
    "filter": Filter,
    "postFilter": PostFilter,
    "score": Score,
    "reserve": Reserve,
}


class PluginSettings(Settings, frozen=True):
    enabled: Annotated[bool, Meta(description="If false, it runs at no stage.")] = True
    type: Annotated[
        str, Meta(description="The plugin to run under this name, to use one twice.")
    ] = ""
    weight: Annotated[
        Annotated[int, Meta(ge=1, le=2**31 - 1)] | None,
        Meta(description="Multiplies its score. If absent, the plugin's default."),
    ] = None
    args: Annotated[dict[str, Any], Meta(description="The plugin's own settings.")] = {}


class ProfileSettings(Settings, frozen=True):
    """The rules for the pods that have one `schedulerName`."""

    scheduler_name: Annotated[str, Meta(min_length=1, description="What pods ask for.")] = "moorage"
    plugins: Annotated[
        dict[str, PluginSettings],
        Meta(description="Changes to the default plugins, and more plugins, by name."),
    ] = {}
    stages: Annotated[
        dict[Stage, tuple[str, ...]],
        Meta(description="For a stage, exactly which plugins run, in order. If absent, all."),
    ] = {}
    percentage_of_nodes_to_score: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        Meta(description="If absent, the scheduler's. It only limits what extenders are sent."),
    ] = None


@dataclass(frozen=True)
class PluginChoice:
    type: type[Plugin]
    args: Settings | Args
    weight: int


@dataclass(frozen=True)
class ResolvedProfile:
    name: str
    plugins: dict[str, PluginChoice]
    stages: dict[Stage, list[str]]


def resolve_profile(
    profile: ProfileSettings, source: str, path: str, catalogue: Catalogue | None = None
) -> ResolvedProfile:
    """Apply the defaults and check the result. `source` and `path` are for error messages."""
    listed = {name: PluginSettings() for name in DEFAULT_WEIGHTS} | profile.plugins
    plugins = {}
    for name, settings in listed.items():
        choice = _choose(name, settings, source, f"{path}.plugins.{name}", catalogue or Catalogue())
        if settings.enabled:
            plugins[name] = choice
    stages = {}
    for stage, protocol in STAGES.items():
        able = [name for name, choice in plugins.items() if issubclass(choice.type, protocol)]
        stages[stage] = list(profile.stages.get(stage, able))
        if stage == "queueSort" and stage not in profile.stages and len(able) > 1:
            stages[stage] = [name for name in able if name not in DEFAULT_WEIGHTS]
        _check_stage(stages[stage], able, f"{source}: {path}.stages.{stage}")
        if stage in ("preFilter", "reserve"):
            # A filter is unsafe without its other halves: it could promise one disk to two pods.
            filters = profile.stages.get("filter", able)
            stages[stage] += [n for n in able if n in filters and n not in stages[stage]]
    if len(sorting := stages["queueSort"]) > 1:
        raise UserError(
            f"{source}: {path}: exactly one queueSort plugin must run; "
            f"keep one of {', '.join(sorting)}"
        )
    if not sorting:
        raise UserError(
            f"{source}: {path}: exactly one queueSort plugin must run, such as PrioritySort"
        )
    return ResolvedProfile(profile.scheduler_name, plugins, stages)


def _choose(
    name: str, settings: PluginSettings, source: str, path: str, catalogue: Catalogue
) -> PluginChoice:
    type_name, weight = settings.type or name, settings.weight or DEFAULT_WEIGHTS.get(name, 1)
    plugin = None if type_name in catalogue.in_folder else PLUGINS.get(type_name)
    if plugin is None and (custom := catalogue.find(type_name)):
        if not custom.serves_profiles:
            home = "in a Volcano tier" if custom.serves_tiers else "under controllers.run"
            raise UserError(f"{source}: {path}: it has no hook for a profile; name it {home}")
        own = custom.read_args(settings.args, source, f"{path}.args")
        return PluginChoice(pod_plugin(custom), own, weight)
    if plugin is None:
        why = why_unknown(type_name, [*PLUGINS, *catalogue.names()])
        raise UserError(f"{source}: {path}: {why}")
    args = decode_settings(settings.args, plugin.Args, source, path=f"{path}.args")
    return PluginChoice(plugin, args, weight)


def _check_stage(names: list[str], able: list[str], where: str) -> None:
    for name in names:
        if name not in able:
            raise UserError(
                f'{where}: "{name}" is not an enabled plugin of this stage; {suggest(name, able)}'
            )
        if names.count(name) > 1:
            raise UserError(f'{where}: "{name}" is listed twice; keep one')
