"""A profile's `pluginConfig`, checked where it stands in the user's file."""

from collections.abc import Collection, Sequence
from typing import Any

from moorage.api.meta import Settings
from moorage.compat.flags import Warn
from moorage.compat.kube_scheduler.merging import no_such_plugin
from moorage.compat.kube_scheduler.model import PluginConfig, SchedulerFile
from moorage.compat.kube_scheduler.versions import BY_NAME, IN_TREE_LIMITS, STRATEGIES
from moorage.compat.minimal import without_defaults
from moorage.errors import UserError
from moorage.files.strict import decode_settings
from moorage.plugins.node_resources_fit import CapacityRatio
from moorage.plugins.registry import PLUGINS
from moorage.plugins.resource_scoring import WeightedResource

_WHOLE = "a gang is placed whole, in one step"
_COUNTED = "pods that a NodeResourceTopology does not show yet are always counted"
_CONNECTED = "the scheduler's own connection is used"
# By plugin, each with the reason.
_IDLE_ARGS = {
    "Coscheduling": {"deniedPGExpirationTimeSeconds": _WHOLE, "podGroupRejectPercentage": _WHOLE},
    "NodeResourceTopologyMatch": {
        "cacheResyncPeriodSeconds": _COUNTED,
        "discardReservedNodes": _COUNTED,
        "cache": _COUNTED,
        "kubeconfigpath": _CONNECTED,
        "masteroverride": _CONNECTED,
    },
}


class _AllocationArgs(Settings, frozen=True):
    resources: tuple[WeightedResource, ...] = ()


class RatioArgs(CapacityRatio, frozen=True):
    resources: tuple[WeightedResource, ...] = ()


def strategy_args(strategy: str, old_args: dict[str, Any]) -> dict[str, Any]:
    """NodeResourcesFit's arguments in place of those of a separate score."""
    chosen: dict[str, Any] = {"type": strategy}
    if old_args.get("resources"):
        chosen["resources"] = old_args["resources"]
    if "shape" in old_args:
        chosen["requestedToCapacityRatio"] = {"shape": old_args["shape"]}
    return {"scoringStrategy": chosen}


def read_args(
    entries: Sequence[PluginConfig],
    file: SchedulerFile,
    source: str,
    path: str,
    warn: Warn,
    own: Collection[str] = (),
) -> dict[str, dict[str, Any]]:
    version = BY_NAME[file.version]
    found = {}
    for index, entry in enumerate(entries):
        name, place = entry.name, f"{source}: {path}[{index}]"
        if any(earlier.name == name for earlier in entries[:index]):
            raise UserError(f'{place}.name: "{name}" is configured twice; merge the two')
        if name in own:
            continue
        if name not in version.points:
            if name in IN_TREE_LIMITS:
                raise UserError(f"{place}.name: {no_such_plugin(name, version)}")
            warn(f"{place} is ignored: {no_such_plugin(name, version)}")
        elif (model := _model(name)).__struct_fields__:
            args = _bare_args(entry, file, f"{place}.args")
            for key, why in _IDLE_ARGS.get(name, {}).items():
                if args.pop(key, None) is not None:
                    warn(f"{place}.args.{key} is ignored: {why}")
            checked = decode_settings(args, model, source, path=f"{path}[{index}].args")
            found[name] = without_defaults(checked)
        elif entry.args:
            warn(f"{place} is ignored: {name} takes no arguments")
    return found


def _model(name: str) -> type[Settings]:
    if name in STRATEGIES:
        return RatioArgs if name == "RequestedToCapacityRatio" else _AllocationArgs
    return PLUGINS[name].Args if name in PLUGINS else Settings


def _bare_args(entry: PluginConfig, file: SchedulerFile, place: str) -> dict[str, Any]:
    args = {key: value for key, value in entry.args.items() if value != ""}
    for key, wanted in (("apiVersion", file.api_version), ("kind", f"{entry.name}Args")):
        if args.pop(key, wanted) != wanted:
            raise UserError(f'{place}.{key}: must be "{wanted}"; change it or remove it')
    if file.version == "v1beta1" and args.get("defaultConstraints"):
        args.setdefault("defaultingType", "List")
    return args
