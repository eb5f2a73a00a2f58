"""Which kinds and subresources a cluster serves. Nothing is cached: a CRD can arrive any time."""

import contextlib
from typing import Any

from moorage.api.meta import Kind, Model
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden, KubeError, NotFound
from moorage.kube.paths import api_path


class Resource(Model, frozen=True):
    name: str = ""  # such as "pods" or "pods/binding"
    kind: str = ""
    namespaced: bool = False
    verbs: tuple[str, ...] = ()


class _ResourceList(Model, frozen=True):
    resources: tuple[Resource, ...] = ()


class _Version(Model, frozen=True):
    group_version: str = ""


class _Group(Model, frozen=True):
    preferred_version: _Version = _Version()
    versions: tuple[_Version, ...] = ()


async def resources(client: Client, api_version: str) -> dict[str, Resource]:
    """What one group version serves, by name; nothing if the version itself is not served."""
    try:
        served = await client.read(api_path(api_version), _ResourceList)
    except NotFound:
        return {}
    return {resource.name: resource for resource in served.resources}


async def is_served(client: Client, kind: Kind[Any], subresource: str = "") -> bool:
    name = f"{kind.plural}/{subresource}" if subresource else kind.plural
    return name in await resources(client, kind.api_version)


async def is_absent(client: Client, kind: Kind[Any], error: KubeError) -> bool:
    """Whether listing or watching an optional kind failed because the cluster lacks it."""
    if kind.may_be_forbidden and isinstance(error, Forbidden):
        return True
    if kind.optional and isinstance(error, Forbidden):
        # Authorisation comes before routing, so a role that omits a missing kind gets a 403.
        with contextlib.suppress(KubeError):
            return not await is_served(client, kind)
    return kind.optional and isinstance(error, NotFound)


async def find_kind(client: Client, api_version: str, kind_name: str) -> Resource | None:
    """The resource that serves a kind named in an owner reference or a target."""
    for resource in (await resources(client, api_version)).values():
        if resource.kind == kind_name and "/" not in resource.name:
            return resource
    return None


async def api_versions(client: Client, group: str) -> list[str]:
    """The served versions of a group, such as `apps/v1`, with the preferred one first."""
    if not group:
        return ["v1"]
    try:
        served = await client.read(f"/apis/{group}", _Group)
    except NotFound:
        return []
    versions = (version.group_version for version in (served.preferred_version, *served.versions))
    return [version for version in dict.fromkeys(versions) if version]
