"""The arguments of the vpa controller."""

from typing import Annotated

from msgspec import Meta

from moorage.api.katalyst.targets import DEFAULT_RESOURCES, check_resources
from moorage.api.meta import Settings
from moorage.controllers.katalyst.usage_settings import Percent, PercentileSettings
from moorage.runtime.prometheus_settings import PrometheusSettings


class VpaArgs(Settings, frozen=True):
    """Bringing running pods to their recommended size."""

    resources: Annotated[
        tuple[str, ...], Meta(description="The kinds of workload, as resource.version.group.")
    ] = DEFAULT_RESOURCES
    resize_pods: Annotated[bool, Meta(description="Resize pods in place.")] = False
    evict_pods: Annotated[
        bool, Meta(description="Evict pods, for Recreate and when BestEffortInplace fails.")
    ] = False
    min_change_percent: Annotated[
        Percent, Meta(description="The built-in recommenders ignore a smaller change.")
    ] = 10
    prometheus: PrometheusSettings = PrometheusSettings()
    percentile: PercentileSettings = PercentileSettings()

    def __post_init__(self) -> None:
        check_resources(self.resources, "resources")
