"""These tests install CRDs, so they have a control plane to themselves."""

import pytest

from moorage.crds import crd_manifests
from moorage.sandbox.control_plane import Sandbox
from tests.scheduler.gangs.support import LiveGangs
from tests.support.controllers import Place, set_crds
from tests.support.gates import GatedProxy
from tests.support.schedulers import Schedulers


@pytest.fixture(scope="session")
def sandbox(binaries):
    with Sandbox() as own:
        yield own


@pytest.fixture
def crds():
    return crd_manifests()


@pytest.fixture
async def live(clean_cluster, client, namespace, crds):
    await set_crds(client, crds)
    yield LiveGangs(client, namespace)
    await Place(client, namespace).clear()


@pytest.fixture
def proxy(sandbox):
    with GatedProxy(sandbox) as started:
        yield started


@pytest.fixture
def schedulers(sandbox):
    with Schedulers(sandbox) as started:
        yield started
