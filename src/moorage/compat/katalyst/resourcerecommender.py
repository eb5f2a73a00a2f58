"""The flags of the resourcerecommender controller, whose Prometheus spd and vpa use too."""

from msgspec import to_builtins

from moorage.compat.flags import (
    BOOLEAN,
    DURATION,
    INTEGER,
    LIST,
    TEXT,
    Flag,
    Flags,
    Warn,
    ignored,
)
from moorage.compat.origins import build, from_flags
from moorage.controllers.katalyst.resourcerecommender.settings import ResourcerecommenderArgs
from moorage.controllers.katalyst.usage_settings import PercentileSettings
from moorage.controllers.settings import ControllerSettings
from moorage.errors import UserError
from moorage.runtime.prometheus_settings import PrometheusSettings

_SOURCE = "resourcerecommend-datasource"
_PERIOD = "resource-recommend-resync-period"
_PROM = "resourcerecommend-prometheus"
_AUTH_TYPE = f"{_PROM}-auth-type"
_CREDENTIALS = {
    "": {},
    "Basic": {"username": f"{_PROM}-auth-username", "password": f"{_PROM}-auth-password"},
    "BearerToken": {"bearerToken": f"{_PROM}-auth-bearertoken"},
}

FLAGS: list[Flag] = [
    Flag("oom-record-max-number", INTEGER, 5000, "How many OOM kills are remembered."),
    Flag("res-sync-workers", INTEGER, 1, "ResourceRecommends that are reconciled at once."),
    Flag(_PERIOD, DURATION, "24h", "The time between two rounds of advice."),
    Flag(_SOURCE, LIST, ("prom",), "Where usage comes from. There is only prom."),
    Flag(f"{_PROM}-address", TEXT, "", "Prometheus's URL. spd and vpa use it too."),
    Flag(_AUTH_TYPE, TEXT, "", "Basic or BearerToken; empty for no login."),
    Flag(f"{_PROM}-auth-username", TEXT, "", "For Basic."),
    Flag(f"{_PROM}-auth-password", TEXT, "", "For Basic."),
    Flag(f"{_PROM}-auth-bearertoken", TEXT, "", "For BearerToken."),
    Flag(f"{_PROM}-promql-base-filter", TEXT, "", 'Added to each query, like cluster="east".'),
    Flag(f"{_PROM}-timeout", DURATION, "3m", "The limit on each query."),
    *ignored(
        "--generic-endpoint serves every controller",
        {
            "resourcerecommend-health-probe-bind-port": TEXT,
            "resourcerecommend-metrics-bind-port": TEXT,
        },
    ),
    *ignored("each query has a connection of its own", {f"{_PROM}-keepalive": DURATION}),
    *ignored(
        "it has no effect in katalyst-controller either",
        {f"{_PROM}-bratelimit": BOOLEAN, f"{_PROM}-maxpoints": INTEGER},
    ),
]


def settings(flags: Flags, warn: Warn) -> ControllerSettings:
    if unknown := set(flags[_SOURCE]) - {"prom"}:
        raise UserError(f"--{_SOURCE}: {min(unknown)!r} is not a data source; use prom")
    args = build(
        ResourcerecommenderArgs,
        from_flags(flags, {"maxOomRecords": "oom-record-max-number"}),
        prometheus=to_builtins(prometheus(flags)),
        percentile=to_builtins(build(PercentileSettings, from_flags(flags, {"period": _PERIOD}))),
    )
    for auth_type, names in _CREDENTIALS.items():
        for name in names.values():
            if flags[name] and auth_type != flags[_AUTH_TYPE]:
                warn(f"--{name} is ignored: --{_AUTH_TYPE} is not {auth_type}")
    workers = from_flags(flags, {"workers": "res-sync-workers"})
    # --label-selector does not reach this controller.
    return build(ControllerSettings, workers, labelSelector="", args=to_builtins(args))


def prometheus(flags: Flags) -> PrometheusSettings:
    credentials = _CREDENTIALS.get(flags[_AUTH_TYPE])
    if credentials is None:
        raise UserError(f"--{_AUTH_TYPE}: use Basic or BearerToken, or leave it out for no login")
    essential = next(iter(credentials.values()), None)
    if essential and not flags[essential] and flags[f"{_PROM}-address"]:
        raise UserError(f"--{_AUTH_TYPE}={flags[_AUTH_TYPE]} needs --{essential}")
    names = {
        "address": f"{_PROM}-address",
        "timeout": f"{_PROM}-timeout",
        "baseFilter": f"{_PROM}-promql-base-filter",
    }
    return build(PrometheusSettings, from_flags(flags, names | credentials))
