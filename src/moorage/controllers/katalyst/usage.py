"""What a workload's containers have used, from cAdvisor's series in Prometheus."""

import math
from collections.abc import Awaitable, Iterator
from typing import Literal, TypeVar

import numpy as np

from moorage.api.katalyst.targets import WorkloadKey
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.percentile import DecayingHistogram
from moorage.controllers.katalyst.pod_names import pod_pattern
from moorage.controllers.katalyst.usage_settings import DAY_SECONDS
from moorage.controllers.katalyst.workloads import Workloads
from moorage.runtime import promql
from moorage.runtime.prometheus import Prometheus, PrometheusError
from moorage.runtime.prometheus_settings import PrometheusSettings

T = TypeVar("T")

PROMETHEUS = "Prometheus"

_STEP = 60
_HOUR = 3600
_POINTS_IN_A_REPLY = 100_000  # about 3 MB


class NotReady(Exception):
    """There is too little usage to go by. The message stays the same while that lasts."""


class Usage:
    """CPU is in cores and memory in bytes. Each question may raise `PrometheusError`.

    Prometheus is the only store, so a restart or a failed query loses nothing.
    """

    def __init__(self, settings: PrometheusSettings, workloads: Workloads, needs: Needs) -> None:
        self.configured = bool(settings.address)
        self._prometheus = Prometheus(settings)
        self._workloads, self._needs = workloads, needs

    def insist(self) -> None:
        """Report the lack of an address."""
        if not self.configured:
            fix = "set its args.prometheus.address, or --resourcerecommend-prometheus-address"
            self._needs.lack(PROMETHEUS, fix)

    async def p90(
        self, key: WorkloadKey, container: str, resource: str, now: float, history: float
    ) -> float:
        """Over each pod's minutes for CPU, and over hourly peaks for memory. Or `NotReady`."""
        pods = self._pods(key)
        expression = self._expression(key, pods, resource, promql.equals("container", container))
        if resource == "memory":
            expression = f"max({expression})"
        histogram, first, last = DecayingHistogram(resource), math.inf, -math.inf
        width = len(pods) if resource == "cpu" else 1
        for start, end in windows(now - history, now, width) if pod_pattern(key, pods) else ():
            asked = self._prometheus.query_range(expression, start, end, _STEP)
            for _, times, values in await self._noting_outages(asked):
                first, last = min(first, times[0]), max(last, times[-1])
                if resource == "cpu":
                    histogram.add(values, times)
                else:
                    _, hours = np.unique(times // _HOUR, return_index=True)
                    histogram.add(np.maximum.reduceat(values, hours), times[hours])
        p90, what = histogram.percentile(0.9), f"{resource} usage of container {container}"
        if p90 is None:
            raise NotReady(f"Prometheus has no {what}")
        if now - last > DAY_SECONDS:
            raise NotReady(f"Prometheus has no {what} from the last 24 hours")
        if last - first < DAY_SECONDS:
            raise NotReady(f"Prometheus has less than 24 hours of the {what}")
        return p90

    async def aggregate(
        self, key: WorkloadKey, resource: str, how: Literal["avg", "max"], window: float
    ) -> dict[str, float]:
        """By container: over the workload's pods, and then over the `window` that ends now."""
        pods = self._pods(key)
        if not pod_pattern(key, pods):
            return {}
        real = promql.mismatches("container", "POD|")  # not the sandbox, nor the pod's own total
        by_minute = f"{how} by (container) ({self._expression(key, pods, resource, real)})"
        asked = self._prometheus.query(f"{how}_over_time(({by_minute})[{window:.0f}s:{_STEP}s])")
        samples = await self._noting_outages(asked)
        return {each.labels.get("container", ""): each.value for each in samples}

    def _pods(self, key: WorkloadKey) -> list[str]:
        return [pod.metadata.name for pod in self._workloads.pods(key)]

    def _expression(self, key: WorkloadKey, pods: list[str], resource: str, container: str) -> str:
        namespace = promql.equals("namespace", key.namespace)
        matchers = namespace, promql.matches("pod", pod_pattern(key, pods)), container
        if resource == "memory":
            used = self._prometheus.selector("container_memory_working_set_bytes", *matchers)
            return f"max_over_time({used}[{_STEP}s])"
        total = self._prometheus.selector("container_cpu_usage_seconds_total", *matchers)
        # A rate needs two scrapes in its window, and many clusters scrape every 30 or 60 s.
        return f"rate({total}[30s]) or irate({total}[3m])"

    async def _noting_outages(self, query: Awaitable[T]) -> T:
        try:
            answer = await query
        except PrometheusError as error:
            self._needs.lack(PROMETHEUS, str(error))
            raise
        self._needs.have(PROMETHEUS)
        return answer


def windows(start: float, end: float, series: int) -> Iterator[tuple[int, int]]:
    """Cover each whole minute once, in replies of bounded size. No hour is split between two."""
    hours = min(max(_POINTS_IN_A_REPLY * _STEP // _HOUR // max(series, 1), 1), 48)
    at, last = math.ceil(start / _STEP) * _STEP, int(end // _STEP) * _STEP
    while at <= last:
        following = (at // _HOUR + hours) * _HOUR
        yield at, min(following - _STEP, last)
        at = following
