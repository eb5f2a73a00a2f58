"""CRDs on a control plane that tests share."""

import asyncio
import json
from contextlib import suppress

from moorage.api.meta import Kind, Object
from moorage.crds import CRD, install_crds
from moorage.kube.errors import NotFound
from moorage.kube.paths import api_path, collection_path
from tests.support.waiting import eventually


def kind_of(manifest):
    """The kind that a CRD defines."""
    spec = manifest["spec"]
    names, namespaced = spec["names"], spec["scope"] == "Namespaced"
    version = min(each["name"] for each in spec["versions"])  # v1alpha1 where there are several
    return Kind(f"{spec['group']}/{version}", names["kind"], names["plural"], Object, namespaced)


async def use_crds(client, manifests, source):
    """Install them or put them in place of the other source's. Quick if they are in force."""
    in_force = await client.list(CRD, label_selector=f"source={source}")
    names = {each.metadata.name for each in in_force}
    wanted = [each for each in manifests if each["metadata"]["name"] not in names]
    await asyncio.gather(*(_use_crd(client, manifest, source) for manifest in wanted))


async def _use_crd(client, manifest, source):
    name, kind = manifest["metadata"]["name"], kind_of(manifest)
    await install_crds(client, [manifest])
    spec = {"versions": manifest["spec"]["versions"], "names": {"categories": [source]}}
    await client.patch(CRD, name, {"metadata": {"labels": {"source": source}}, "spec": spec})

    async def served():  # the category shows that the server has seen this very change
        found = json.loads(await client.request("GET", api_path(kind.api_version)))["resources"]
        return any(r["name"] == kind.plural and r.get("categories") == [source] for r in found)

    await eventually(served)
    # The server delays each creation by 2 s while a CRD is less than 5 s old.
    conditions = json.loads(await client.get_raw(CRD, name))["status"]["conditions"]
    aged = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in conditions]
    await client.patch(CRD, name, {"status": {"conditions": aged}}, subresource="status")
    await client.list(kind)  # starts the server's cache, without which a watch is told to wait


async def remove_objects(client, manifests):
    """Every object of these CRDs, whatever its finalizers."""

    async def remove(kind):
        with suppress(NotFound):
            objects = [each.metadata for each in await client.list(kind)]
            for meta in objects:
                if meta.finalizers:
                    body = {"metadata": {"finalizers": None}}
                    with suppress(NotFound):
                        await client.patch(kind, meta.name, body, meta.namespace)
            for namespace in {meta.namespace for meta in objects}:
                await client.request("DELETE", collection_path(kind, namespace))

    await asyncio.gather(*(remove(kind_of(manifest)) for manifest in manifests))
