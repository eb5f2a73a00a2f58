"""For the controllers that size workloads: two namespaces, and one Prometheus with their past."""

from contextlib import suppress

import pytest

from moorage.api.config_map import CONFIG_MAP
from moorage.api.node import NAMESPACE
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.kube.errors import AlreadyExists, NotFound
from tests.controllers.katalyst.sizing.support import GI, MI, Space
from tests.support.prometheus import prometheus_with_history
from tests.support.prometheus_history import container_usage


def _histories():
    def used(namespace, pod, cpu, memory, container="app", every=60, **span):
        return container_usage(
            namespace, pod, container, cpu=cpu, memory=memory, every=every, **span
        )

    def spike(age):
        return 8 * GI if 3 < age < 3.05 else GI

    return [
        # One revision's pod has given way to the next one's.
        *used("shop", "web-5d9f8b7c64-b2xkq", 0.5, GI, until=10, every=15),
        *used("shop", "web-7c4bd9f58-z9q4m", 0.5, GI, hours=10, every=15),
        *used("shop", "web-7c4bd9f58-z9q4m", 0.2, 64 * MI, "injected"),
        *used("shop", "web-7c4bd9f58-z9q4m", 9, 9 * GI, ""),
        *used("shop", "web-api-6f6d8c9b7-k2m4n", 9, 9 * GI),
        *used("shop", "web-migrate-k2m4n", 9, 9 * GI),
        *used("blog", "web-5d9f8b7c64-b2xkq", 2, 256 * MI),
        *used("shop", "db-0", 1, spike),
        *used("shop", "log.agent-w7x2p", 0.1, 100 * MI),
        *used("shop", "logxagent-w7x2p", 9, 9 * GI),
        *used("shop", "young-0", 1, GI, hours=3),
        *used("shop", "idle-0", 1, GI, hours=52, until=25),
    ]


@pytest.fixture(scope="session")
def history(prometheus_program):
    """The `prometheus` section of a controller's arguments."""
    with prometheus_with_history(prometheus_program, _histories()) as server:
        yield {"address": server.url}


@pytest.fixture(autouse=True)
def _short_delay(monkeypatch):
    monkeypatch.setattr(WorkloadLoop, "delay", 0.02)


async def _space(client, name):
    with suppress(AlreadyExists):
        await client.create(NAMESPACE, {"metadata": {"name": name}})
    return Space(client, name)


@pytest.fixture
async def shop(client):
    space = await _space(client, "shop")
    yield space
    await space.clear()
    with suppress(NotFound):
        await client.delete(CONFIG_MAP, "oom-record", "kube-system")


@pytest.fixture
async def blog(client):
    space = await _space(client, "blog")
    yield space
    await space.clear()
