"""From a profile's `plugins` and the defaults to what runs at each extension point."""

from collections.abc import Collection, Mapping, Sequence

from moorage.compat.flags import Warn
from moorage.compat.kube_scheduler.model import PluginEntry, PluginSet, Point
from moorage.compat.kube_scheduler.versions import (
    GROUP_PLUGINS,
    GROUP_POINTS,
    GROUP_POST_FILTER,
    IN_TREE_LIMITS,
    POINTS,
    REMOVED,
    STRATEGIES,
    Version,
)
from moorage.errors import UserError
from moorage.files.text import printable
from moorage.plugins.registry import why_unknown

Plugins = Mapping[Point, PluginSet]

_SUCCESSORS = {
    **dict.fromkeys(IN_TREE_LIMITS, "NodeVolumeLimits"),
    **dict.fromkeys(STRATEGIES, "NodeResourcesFit's scoringStrategy"),
    "SelectorSpread": "PodTopologySpread",
}


def no_such_plugin(name: str, version: Version) -> str:
    if name in REMOVED:
        successor = _SUCCESSORS.get(name, "a native configuration, which still has it")
        return f'"{name}" is gone from this apiVersion; use {successor}'
    return why_unknown(printable(name), version.points)


def check_names(
    plugins: Plugins, version: Version, where: str, warn: Warn, own: Collection[str] = ()
) -> None:
    """`own` are the user's plugins, which may be named at any point."""
    known = version.points
    for point, chosen in plugins.items():
        names = [entry.name for entry in chosen.enabled]
        for index, name in enumerate(names):
            place = f"{where}.{point}.enabled[{index}].name"
            if name in own:
                continue
            if point in GROUP_POINTS or name in GROUP_PLUGINS:
                warn(f"{place} is ignored: the pods of a PodGroup with a topology constraint wait")
                continue
            if name not in known:
                raise UserError(f"{place}: {no_such_plugin(name, version)}")
            served = "postFilter" if point == GROUP_POST_FILTER else point
            if point != "multiPoint" and served not in known[name]:
                raise UserError(
                    f"{place}: {name} does not run at {point}; "
                    f"move it to multiPoint or to one of: {', '.join(known[name])}"
                )
            if name in names[:index]:
                raise UserError(f'{place}: "{name}" is listed twice; keep one')
        turns_off = any(entry.name in ("*", "DefaultPreemption") for entry in chosen.disabled)
        if point == GROUP_POST_FILTER and turns_off and "DefaultPreemption" not in names:
            raise UserError(
                f"{where}.{point}.disabled: groups and lone pods share one preemption; "
                "disable it at postFilter or multiPoint, or give the groups preemptionPolicy: Never"
            )
        for index, entry in enumerate(chosen.disabled):
            if entry.name not in ("*", *known, *REMOVED, *own):
                place = f"{where}.{point}.disabled[{index}]"
                warn(f"{place} is ignored: {no_such_plugin(entry.name, version)}")


def with_defaults(plugins: Plugins, version: Version) -> dict[Point, PluginSet]:
    points: tuple[Point, ...] = ("multiPoint", *POINTS)
    return {
        point: _merge(version.defaults.get(point, ()), plugins.get(point, PluginSet()))
        for point in points
    }


def _merge(defaults: Sequence[PluginEntry], chosen: PluginSet) -> PluginSet:
    disabled = {entry.name for entry in chosen.disabled}
    kept = {entry.name: entry for entry in defaults if disabled.isdisjoint((entry.name, "*"))}
    kept.update((entry.name, entry) for entry in chosen.enabled)
    return PluginSet(tuple(kept.values()), chosen.disabled)


def expand(merged: Plugins, version: Version) -> dict[Point, list[str]]:
    """The plugins of each point in order, with multiPoint's among them."""
    known = version.points
    running = {}
    for point in POINTS:
        own = [entry.name for entry in merged[point].enabled]
        disabled = {entry.name for entry in merged[point].disabled}
        supplied = [
            entry.name
            for entry in merged["multiPoint"].enabled
            if point in known[entry.name] and disabled.isdisjoint((entry.name, "*"))
        ]
        overriding = [name for name in own if name in supplied]
        running[point] = list(dict.fromkeys([*overriding, *supplied, *own]))
    return running


def weights(merged: Plugins) -> dict[str, int]:
    """An entry with no weight has 1, not its plugin's default."""
    entries = (*merged["multiPoint"].enabled, *merged["score"].enabled)
    return {entry.name: entry.weight or 1 for entry in entries}
