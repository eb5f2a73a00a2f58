"""The flags of the spd controller."""

from msgspec import to_builtins

from moorage.api.katalyst.qos import LEVELS
from moorage.api.katalyst.targets import check_resources
from moorage.compat.flags import (
    BOOLEAN,
    DURATION,
    INTEGER,
    LIST,
    PAIRS,
    TEXT,
    Flag,
    Flags,
    Warn,
    ignored,
)
from moorage.compat.katalyst.qos import qos_args
from moorage.compat.katalyst.resourcerecommender import prometheus
from moorage.compat.katalyst.vpa import DYNAMIC_RESOURCES
from moorage.compat.origins import build, from_flags
from moorage.controllers.katalyst.spd.settings import ProfileRules, SpdArgs
from moorage.controllers.settings import ControllerSettings
from moorage.errors import UserError, suggest
from moorage.files.text import printable

_RESOURCES = "spd-workload-resources"
_EXPLICIT = "spd-workload-explicit-checking"
_PERCENT = "spd-qos-baseline-percent"
_RULES = {
    "namespaces": "spd-workload-namespaces",
    "excludedNamespaces": "spd-workload-anti-namespaces",
    "annotationSelector": "spd-workload-anno-selector",
    "labelSelector": "spd-workload-label-selector",
}

_PORTRAIT = {
    "algorithm-configmap-name": TEXT,
    "algorithm-configmap-namespace": TEXT,
    "algorithm-serving-address": TEXT,
    "datasource": TEXT,
    "enable-automatic-resync-global-configuration": BOOLEAN,
    "prometheus-address": TEXT,
    "prometheus-auth-bearertoken": TEXT,
    "prometheus-auth-password": TEXT,
    "prometheus-auth-type": TEXT,
    "prometheus-auth-username": TEXT,
    "prometheus-bratelimit": BOOLEAN,
    "prometheus-keepalive": DURATION,
    "prometheus-maxpoints": INTEGER,
    "prometheus-promql-base-filter": TEXT,
    "prometheus-timeout": DURATION,
}

FLAGS: list[Flag] = [
    Flag(_RESOURCES, LIST, (), "Those of --dynamic-resources that get profiles."),
    Flag(_EXPLICIT, BOOLEAN, False, "Choose workloads by the next four flags, not by annotation."),
    Flag(_RULES["namespaces"], LIST, (), "A workload must be in one of these."),
    Flag(_RULES["excludedNamespaces"], LIST, (), "A workload must be in none of these."),
    Flag(_RULES["annotationSelector"], TEXT, "", "A workload's annotations must match this."),
    Flag(_RULES["labelSelector"], TEXT, "", "A workload's labels must match this."),
    Flag(_PERCENT, PAIRS, (), "A new profile's baseline by QoS level, like shared_cores=50."),
    Flag("spd-enable-cnc-cache", BOOLEAN, True, "List each node's profiles in its CNC."),
    *ignored("a profile follows each change at once", {"spd-resync-period": DURATION}),
    *ignored("pods are indexed by the labels that selectors use", {"spd-pod-label-indexers": LIST}),
    *ignored(
        "moorage has no indicator plugins, so profiles get no forecasts",
        {"spd-indicator-plugins": LIST}
        | {f"spd-resource-portrait-indicator-plugin-{name}": v for name, v in _PORTRAIT.items()},
    ),
]


def settings(flags: Flags, warn: Warn) -> ControllerSettings:
    args = build(
        SpdArgs,
        from_flags(flags, {"cncCache": "spd-enable-cnc-cache"}),
        resources=_resources(flags, warn),
        rules=to_builtins(_rules(flags, warn)),
        baselinePercent=dict(map(_level_and_percent, flags[_PERCENT])),
        qos=qos_args(flags),
        prometheus=to_builtins(prometheus(flags)),
    )
    return ControllerSettings(args=to_builtins(args))


def _resources(flags: Flags, warn: Warn) -> list[str]:
    try:
        check_resources(flags[_RESOURCES], f"--{_RESOURCES}")
    except ValueError as error:
        raise UserError(printable(str(error))) from None
    for name in flags[_RESOURCES]:
        if name not in flags[DYNAMIC_RESOURCES]:
            warn(f"--{_RESOURCES}: {name} is ignored; add it to --{DYNAMIC_RESOURCES}")
    return [name for name in flags[_RESOURCES] if name in flags[DYNAMIC_RESOURCES]]


def _rules(flags: Flags, warn: Warn) -> ProfileRules | None:
    if flags[_EXPLICIT]:
        return build(ProfileRules, from_flags(flags, _RULES))
    for name in _RULES.values():
        if flags[name]:
            warn(f"--{name} is ignored without --{_EXPLICIT}")
    return None


def _level_and_percent(pair: tuple[str, str]) -> tuple[str, int]:
    level, text = map(printable, pair)
    if level not in LEVELS:
        raise UserError(f'--{_PERCENT}: "{level}" is not a QoS level; {suggest(level, LEVELS)}')
    try:
        if 0 <= (percent := INTEGER.read(text)) <= 100:
            return level, percent
    except ValueError:
        pass
    raise UserError(f"--{_PERCENT}: give {level} a number from 0 to 100, like {level}=50")
