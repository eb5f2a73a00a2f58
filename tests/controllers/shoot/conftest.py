from contextlib import suppress

import pytest

from bench.gardens import CRDS
from moorage.api.gardener.profiles import REGION_CONFIG
from moorage.api.node import NAMESPACE
from moorage.kube.errors import AlreadyExists
from moorage.kube.paths import collection_path
from tests.controllers.shoot.cluster import BindingProxy, LiveGarden
from tests.controllers.shoot.objects import profile
from tests.support.controllers import controllers_alone, running
from tests.support.crds import remove_objects, use_crds


@pytest.fixture
async def garden(client, namespace):
    """It starts with one CloudProfile."""
    await use_crds(client, CRDS, "gardener")
    with suppress(AlreadyExists):
        await client.create(NAMESPACE, {"metadata": {"name": "garden"}})
    live = LiveGarden(client, namespace)
    await live.create(profile())
    yield live
    await remove_objects(client, CRDS)
    await client.request("DELETE", collection_path(REGION_CONFIG, "garden"))


@pytest.fixture
def proxy(sandbox):
    with BindingProxy(sandbox) as started:
        yield started


@pytest.fixture
def scheduler(proxy):
    """Runs the controller with these arguments. By default no back-off ends during a test."""

    def run(**args):
        settings = {"shoot": {"workers": 8, "args": {"initialBackoff": "1h"} | args}}
        return running(controllers_alone(proxy.kubeconfig, run=["shoot"], settings=settings))

    return run
