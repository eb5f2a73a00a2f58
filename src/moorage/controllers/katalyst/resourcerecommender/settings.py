"""The arguments of the resourcerecommender controller."""

from typing import Annotated

from msgspec import Meta

from moorage.api.meta import Settings
from moorage.controllers.katalyst.oom import DEFAULT_MAX_RECORDS
from moorage.controllers.katalyst.usage_settings import PercentileSettings
from moorage.runtime.prometheus_settings import PrometheusSettings


class ResourcerecommenderArgs(Settings, frozen=True):
    """Advice on requests, from a workload's past usage."""

    prometheus: PrometheusSettings = PrometheusSettings()
    percentile: PercentileSettings = PercentileSettings()
    max_oom_records: Annotated[
        int, Meta(ge=1, description="How many OOM kills are remembered. The oldest go first.")
    ] = DEFAULT_MAX_RECORDS
