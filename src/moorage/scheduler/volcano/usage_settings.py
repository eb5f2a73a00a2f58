"""The `metrics` map of a conf. The dots in its keys are literal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.api.duration import seconds
from moorage.api.urls import is_http_url
from moorage.errors import suggest

PROMETHEUS, ADAPTOR, ELASTICSEARCH = _TYPES = ("prometheus", "prometheus_adaptor", "elasticsearch")

_DEFAULTS = {
    "type": "",
    "address": "",
    "interval": "30s",
    "tls.insecureSkipVerify": "false",
    "elasticsearch.index": "metricbeat-*",
    "elasticsearch.hostnameFieldName": "host.hostname",
    "elasticsearch.username": "",
    "elasticsearch.password": "",
}


@dataclass(frozen=True)
class UsageSettings:
    type: str  # empty for no collection
    interval: float
    insecure: bool
    index: str
    hostname_field: str
    username: str
    password: str = field(repr=False)
    address: str = field(repr=False)  # it may hold a login
    warnings: tuple[str, ...]


def usage_settings(metrics: Mapping[str, str]) -> UsageSettings:
    """Raises `ValueError`."""
    given = _DEFAULTS | {key: value for key, value in metrics.items() if value}
    kind, insecure = given["type"], given["tls.insecureSkipVerify"]
    if kind and kind not in _TYPES:
        raise ValueError(f'metrics.type: "{kind}" is unknown; {suggest(kind, _TYPES)}')
    if kind in (PROMETHEUS, ELASTICSEARCH) and not is_http_url(given["address"]):
        raise ValueError(
            "metrics.address must be a URL, like http://prometheus.monitoring:9090, "
            "with any password percent-encoded"
        )
    if not (interval := seconds(given["interval"], "metrics.interval")):
        raise ValueError("metrics.interval must be more than 0; 30s is usual")
    if insecure not in ("true", "false"):
        raise ValueError('metrics.tls.insecureSkipVerify must be "true" or "false"')
    return UsageSettings(
        type=kind,
        interval=interval,
        insecure=insecure == "true",
        index=given["elasticsearch.index"],
        hostname_field=given["elasticsearch.hostnameFieldName"],
        username=given["elasticsearch.username"],
        password=given["elasticsearch.password"],
        address=given["address"],
        warnings=tuple(
            f'the key "{key}" is unknown and ignored; {suggest(key, _DEFAULTS)}'
            for key in metrics
            if key not in _DEFAULTS
        ),
    )
