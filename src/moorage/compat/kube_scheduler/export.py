"""`--write-config-to`: the whole configuration as a v1 file that kube-scheduler can read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.api.versions import OLDEST
from moorage.compat.kube_scheduler import merging
from moorage.compat.kube_scheduler.model import (
    GROUP,
    KIND,
    PROTOBUF,
    LeaderElection,
    PluginConfig,
    PluginEntry,
    PluginSet,
    Point,
    Profile,
    SchedulerFile,
)
from moorage.compat.kube_scheduler.versions import BY_NAME, POINTS, STAND_INS, Version, v1_of
from moorage.compat.minimal import stages_of, without_defaults
from moorage.config.model import Configuration
from moorage.config.profiles import ProfileSettings, ResolvedProfile, resolve_profile
from moorage.custom.catalogue import Catalogue
from moorage.errors import UserError
from moorage.files.writer import dump_yaml

_V1 = BY_NAME["v1"]
_API_VERSION = f"{GROUP}/v1"
_FLAG = "--write-config-to"

# The stage that decides whether a plugin runs at each point that has no stage of its own.
_LEADS = {"preFilter": "filter", "reserve": "filter", "preBind": "filter", "preScore": "score"}

# Some releases would refuse a file that has these, so they are written only where changed.
_OPTIONAL_ARGS = {
    "Coscheduling": ("releaseHalfBoundGangs", "starvationSeconds", "maxHoldSeconds"),
    "DynamicResources": ("bindingTimeout",),
}


def write_config(
    path: Path, configuration: Configuration, file: SchedulerFile, *, from_policy: bool
) -> None:
    text = dump_yaml(_document(configuration, file, from_policy))
    try:
        path.touch(0o600)  # it may hold an extender's password or key
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{_FLAG}: cannot write {path}: {error.strerror}; check the path") from None


def _document(configuration: Configuration, file: SchedulerFile, from_policy: bool) -> Any:
    election, scheduler = configuration.leader_election, configuration.scheduler
    as_written = file.version == "v1" and not from_policy
    written = file.profiles or (Profile(),)
    # With no emulated version it is for the oldest release, and so every release can read it.
    target, catalogue = v1_of(configuration.features(OLDEST)), Catalogue(scheduler.plugins_dir)
    kept = {name: getattr(file, name) for name in SchedulerFile.__struct_fields__}
    full = replace(
        SchedulerFile(**kept),
        api_version=_API_VERSION,
        kind=KIND,
        client_connection=replace(
            file.client_connection,
            content_type=file.client_connection.content_type or PROTOBUF,
            qps=configuration.client.qps,
            burst=configuration.client.burst,
        ),
        leader_election=LeaderElection(
            election.enabled,
            election.lease_duration,
            election.renew_deadline,
            election.retry_period,
            "leases",
            election.lease_name,
            election.lease_namespace,
        ),
        profiles=tuple(
            _profile(native, original if as_written else None, target, catalogue)
            for native, original in zip(scheduler.profiles, written, strict=True)
        ),
        extenders=tuple(without_defaults(scheduler.extenders)),
    )
    optional = ("delayCacheUntilActive", "extenders")
    return {k: v for k, v in msgspec.to_builtins(full).items() if v or k not in optional}


def _profile(
    native: ProfileSettings, original: Profile | None, target: Version, catalogue: Catalogue
) -> Profile:
    resolved = resolve_profile(native, _FLAG, "profile", catalogue)
    for name, choice in resolved.plugins.items():
        if name not in _V1.points:
            what = name if name == choice.type.__name__ else f"a second {choice.type.__name__}"
            raise UserError(
                f"{_FLAG}: a v1 file has no way to ask for {what}; "
                "`moorage config convert` writes a native file, which has"
            )
    configs = [
        PluginConfig(name, _full_args(name, choice.args))
        for name, choice in sorted(resolved.plugins.items())
        # Upstream's GangScheduling takes no arguments.
        if choice.args.__struct_fields__
        and (name != "GangScheduling" or without_defaults(choice.args))
    ]
    plugins = (
        merging.with_defaults(original.plugins, target)
        if original
        else _spelled_out(resolved, target)
    )
    return Profile(
        native.scheduler_name, native.percentage_of_nodes_to_score, plugins, tuple(configs)
    )


def _spelled_out(profile: ResolvedProfile, target: Version) -> dict[Point, PluginSet]:
    stages: Mapping[Any, list[str]] = profile.stages
    known = target.points
    unstaged = [name for name in profile.plugins if not stages_of(name)]
    # Not "*", which would also turn off the filters that later releases add.
    defaults = tuple(map(PluginEntry, target.built_in))
    plugins: dict[Point, PluginSet] = {"multiPoint": PluginSet(disabled=defaults)}
    for point in POINTS:
        names = ["DefaultBinder"] if point == "bind" else stages.get(_LEADS.get(point, point), [])
        if point == "preEnqueue":  # upstream holds a preemptor there while its victims go
            names = list(dict.fromkeys([*names, *stages["postFilter"]]))
        if point != "postBind":  # only old releases of Coscheduling run there
            names = [*names, *(name for name in unstaged if (name, point) not in STAND_INS)]
        entries = tuple(
            PluginEntry(name, profile.plugins[name].weight if point == "score" else 0)
            for name in names
            if point in known.get(name, ())
        )
        plugins[point] = PluginSet(entries)
    return plugins


def _full_args(name: str, args: object) -> dict[str, Any]:
    unsaid = set(_OPTIONAL_ARGS.get(name, ())).difference(without_defaults(args))
    fields = {key: value for key, value in msgspec.to_builtins(args).items() if key not in unsaid}
    return {"apiVersion": _API_VERSION, "kind": f"{name}Args"} | _pruned(fields)


def _pruned(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _pruned(value) if isinstance(value, dict) else value
        for key, value in fields.items()
        if value not in (None, {}, [], ())
    }
