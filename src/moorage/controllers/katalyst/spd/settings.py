"""The arguments of the spd controller."""

from typing import Annotated

from msgspec import Meta

from moorage.api import selectors
from moorage.api.katalyst.qos import Level, QosSettings
from moorage.api.katalyst.targets import DEFAULT_RESOURCES, check_resources
from moorage.api.meta import Settings
from moorage.controllers.katalyst.usage_settings import Percent, check_span
from moorage.runtime.prometheus_settings import PrometheusSettings


class ProfileRules(Settings, frozen=True):
    """A workload gets a profile if it passes each rule that is given."""

    namespaces: Annotated[tuple[str, ...], Meta(description="It is in one of these.")] = ()
    excluded_namespaces: Annotated[
        tuple[str, ...], Meta(description="It is in none of these.")
    ] = ()
    annotation_selector: Annotated[str, Meta(description="Its annotations match this.")] = ""
    label_selector: Annotated[str, Meta(description="Its labels match this.")] = ""

    def __post_init__(self) -> None:
        texts = {
            "annotationSelector": self.annotation_selector,
            "labelSelector": self.label_selector,
        }
        for key, text in texts.items():
            try:
                selectors.parse(text)
            except selectors.SelectorError as error:
                raise ValueError(f"{key}: {error}") from None


class SpdArgs(Settings, frozen=True):
    """A profile for each workload that asks for one."""

    resources: Annotated[
        tuple[str, ...], Meta(description="The kinds of workload, as resource.version.group.")
    ] = DEFAULT_RESOURCES
    rules: Annotated[
        ProfileRules | None, Meta(description="If set, these decide instead of the annotation.")
    ] = None
    baseline_percent: Annotated[
        dict[Level, Percent], Meta(description="A new profile's share by QoS level; else 100.")
    ] = {}
    qos: QosSettings = QosSettings()
    cnc_cache: Annotated[
        bool, Meta(description="List each node's profiles in its CustomNodeConfig.")
    ] = True
    cleanup_delay: Annotated[
        str, Meta(description="How long a profile outlives the need for it.")
    ] = "5m"
    prometheus: PrometheusSettings = PrometheusSettings()
    metrics_window: Annotated[str, Meta(description="The time that aggMetrics cover.")] = "24h"
    metrics_period: Annotated[str, Meta(description="The time between their updates.")] = "1h"

    def __post_init__(self) -> None:
        check_resources(self.resources, "resources")
        check_span(self.cleanup_delay, "cleanupDelay", "0s")
        check_span(self.metrics_window, "metricsWindow", "5m")
        check_span(self.metrics_period, "metricsPeriod", "1s")
