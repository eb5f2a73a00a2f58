"""These tests add, change and remove CRDs, so they have a control plane to themselves."""

import pytest

from moorage.controllers.elastic_quota.controller import QuotaStatuses
from moorage.controllers.elastic_quota.warnings import QuotaWarnings
from moorage.controllers.pod_group.controller import PodGroupStatuses
from moorage.controllers.pod_group.warnings import PodGroupWarnings
from moorage.crds import crd_manifests
from moorage.files.documents import read_document
from moorage.sandbox.control_plane import Sandbox
from tests.support.controllers import Place, as_old, set_crds


@pytest.fixture(scope="session")
def sandbox(binaries):
    with Sandbox() as own:
        yield own


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    for controller in (PodGroupStatuses, PodGroupWarnings, QuotaStatuses, QuotaWarnings):
        monkeypatch.setattr(controller, "delay", 0.02)


@pytest.fixture
async def own_crds(client):
    """Ours, and the same in the former API group."""
    await set_crds(client, [*crd_manifests(), *map(as_old, crd_manifests())])


@pytest.fixture
async def upstream_crds(client, upstream):
    files = sorted((upstream / "scheduler-plugins" / "crds").iterdir())
    await set_crds(client, [read_document(file) for file in files])


@pytest.fixture
async def place(client, namespace):
    place = Place(client, namespace)
    yield place
    await place.clear()
