"""Katalyst's CRDs on the shared control plane, and its controllers in the test's own event loop."""

from functools import cache

import pytest

from moorage.crds import crd_manifests
from moorage.files.documents import read_document
from tests.support.controllers import configuration, running
from tests.support.crds import remove_objects, use_crds


@cache
def _own():
    return crd_manifests(["katalyst"])


@cache
def _upstream(folder):
    files = sorted((folder / "katalyst" / "crds").iterdir())
    # The pinned kvpa CRD stores a version that the controller doesn't speak; the chart's is right.
    files = [file for file in files if "katalystverticalpodautoscalers" not in file.name]
    files.append(folder / "katalyst" / "examples" / "kvpa-crd-from-helm-chart.yaml")
    return [read_document(file) for file in files]


@pytest.fixture
async def crds(client, clean_cluster):
    """Our own CRDs. Afterwards their objects, and all pods and nodes, are removed."""
    await use_crds(client, _own(), "own")
    yield
    await remove_objects(client, _own())


@pytest.fixture(scope="session", params=["own", "upstream"])
def crd_source(request):
    """Its scope makes pytest run all the tests of one source together."""
    return request.param


@pytest.fixture
async def either_crds(request, crd_source, client, clean_cluster):
    """Like `crds`, but the test runs once with ours and once with upstream's."""
    manifests = _own() if crd_source == "own" else _upstream(request.getfixturevalue("upstream"))
    await use_crds(client, manifests, crd_source)
    yield crd_source
    await remove_objects(client, manifests)


@pytest.fixture
def katalyst(sandbox):
    """`async with katalyst("spd", vpa={"some": "arg"}) as manager` runs both, once they lead.

    `top` adds to the configuration, such as `{"dryRun": True}`, and `controllers` to that section.
    """

    def run(*names, top=None, controllers=None, **args):
        settings = {name: {"args": each} for name, each in args.items()}
        document = {
            "client": {"kubeconfig": str(sandbox.kubeconfig)},
            "scheduler": {"enabled": False},
            "controllers": {"run": [*names, *args], "settings": settings} | (controllers or {}),
        }
        return running(configuration(**document | (top or {})))

    return run
