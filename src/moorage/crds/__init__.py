"""moorage's own CustomResourceDefinitions, one to a file, in a folder for each family."""

import asyncio
from collections.abc import Sequence
from importlib import resources
from typing import Any

from moorage.api.meta import Kind, Model, Object
from moorage.errors import UserError, suggest
from moorage.files.documents import parse_documents
from moorage.kube import discovery, errors
from moorage.kube.client import Client

Manifest = dict[str, Any]

FAMILIES = ("scheduler-plugins", "volcano", "katalyst", "resource-topology")
DEFAULT_FAMILIES = ("scheduler-plugins",)

_POLL_SECONDS = 0.05


class _Version(Model, frozen=True):
    name: str = ""
    served: bool = False


class _Spec(Model, frozen=True):
    versions: tuple[_Version, ...] = ()


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""


class _Status(Model, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class Definition(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    Definition,
    namespaced=False,
)


def crd_manifests(families: Sequence[str] = DEFAULT_FAMILIES) -> list[Manifest]:
    for family in families:
        if family not in FAMILIES:
            raise UserError(f'there are no CRDs for "{family}"; {suggest(family, FAMILIES)}')
    folders = [resources.files(__name__) / family for family in dict.fromkeys(families)]
    files = [file for folder in folders for file in sorted(folder.iterdir(), key=lambda f: f.name)]
    return [
        document.value
        for file in files
        if file.name.endswith(".yaml")
        for document in parse_documents(file.read_text(encoding="utf-8"), file.name, strict=True)
    ]


async def install_crds(
    client: Client, manifests: Sequence[Manifest] | None = None, *, timeout: float = 60
) -> dict[str, bool]:
    """Create those that are missing, and wait until all are served. The default is our own.

    Returns whether each was created, by name. One that exists is never changed.
    """
    created = {}
    try:
        for manifest in crd_manifests() if manifests is None else manifests:
            name = manifest["metadata"]["name"]
            created[name] = await _create_if_missing(client, name, manifest)
        for name in created:
            await _wait_until_served(client, name, timeout)
    except errors.Forbidden as error:
        raise UserError(f"CRD {name}: {error}; ask a cluster administrator to install it") from None
    except errors.KubeError as error:
        raise UserError(f"CRD {name}: {error}; it is safe to try again") from None
    return created


async def _create_if_missing(client: Client, name: str, manifest: Manifest) -> bool:
    try:
        await client.get(CRD, name)  # first, so that nothing to do needs no right to create
    except errors.NotFound:
        try:
            await client.create(CRD, manifest)
        except errors.AlreadyExists:
            return False
        return True
    return False


async def _wait_until_served(client: Client, name: str, timeout: float) -> None:
    try:
        async with asyncio.timeout(timeout):
            while not await _is_served(client, await client.get(CRD, name)):
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise UserError(
            f"CRD {name} is not served after {timeout:g}s; see `kubectl describe crd {name}`"
        ) from None


async def _is_served(client: Client, definition: Definition) -> bool:
    name = definition.metadata.name
    if definition.metadata.deletion_timestamp:
        raise UserError(f"CRD {name} is being deleted; try again when it has gone")
    conditions = {(each.type, each.status): each for each in definition.status.conditions}
    if ("Established", "True") not in conditions:
        if clash := conditions.get(("NamesAccepted", "False")):
            raise UserError(f"CRD {name}: {clash.message}; remove the CRD that has that name")
        return False
    plural, _, group = name.partition(".")
    for version in definition.spec.versions:  # discovery follows a moment later
        if version.served and plural not in await discovery.resources(
            client, f"{group}/{version.name}"
        ):
            return False
    return True
