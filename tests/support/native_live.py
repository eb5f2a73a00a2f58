"""Kubernetes' own gangs on a server that is too old to have them.

A CRD in another API group stores the groups, and a pod keeps its group's name in `spec.subdomain`.
The proxy shows both to moorage as a newer server would.
"""

import re
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

from moorage.api.meta import Kind
from moorage.api.scheduling import API_GROUP, COMPOSITE_GROUP, NativeGroup
from moorage.doctor.account import Account
from moorage.permissions import required_permissions
from tests.support.accounts import apply_rbac
from tests.support.crds import use_crds
from tests.support.native import VERSIONS
from tests.support.proxy import FaultProxy

STAND_IN = "scheduling.example.com"

_FIELDS = {
    "1.35": rb'"workloadRef":{"name":"\1","podGroup":"workers"}',
    "1.36": rb'"schedulingGroup":{"podGroupName":"\1"}',
    "1.37": rb'"schedulingGroup":{"podGroupName":"\1"}',
}


def stand_in_kind(version):
    name = "Workload" if version == "1.35" else "PodGroup"
    return Kind(f"{STAND_IN}/{VERSIONS[version]}", name, f"{name.lower()}s", NativeGroup)


COMPOSITE_STAND_IN = replace(COMPOSITE_GROUP, api_version=f"{STAND_IN}/v1alpha3")


async def serve_groups(client, kind):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True}
    served |= {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    names = {"kind": kind.name, "plural": kind.plural}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{STAND_IN}"},
        "spec": {"group": STAND_IN, "scope": "Namespaced", "names": names, "versions": [served]},
    }
    await use_crds(client, [crd], "native")


async def grant_with_stand_in(client, user, settings, without=lambda _: False):
    needed = [each for each in required_permissions(settings) if not without(each)]
    moved = [
        replace(each, api_version=each.api_version.replace(API_GROUP, STAND_IN))
        for each in needed
        if each.group == API_GROUP
    ]
    await apply_rbac(client, Account(user).grant(needed + moved))


def as_stored(manifest):
    """What to create in place of a group or a member."""
    if manifest["kind"] != "Pod":
        return manifest | {"apiVersion": manifest["apiVersion"].replace(API_GROUP, STAND_IN)}
    spec = dict(manifest["spec"])
    name = spec.pop("schedulingGroup", {}).get("podGroupName")
    name = name or spec.pop("workloadRef", {}).get("name")
    return manifest | {"spec": spec | ({"subdomain": name} if name else {})}


class NativeProxy(FaultProxy):
    """`requests` are as moorage sent them."""

    def __init__(self, sandbox, version, **options):
        super().__init__(sandbox, **options)
        self._field = _FIELDS[version]
        self._served = rf"^/apis/{API_GROUP}/(?={VERSIONS[version]}|v1alpha3)"

    @asynccontextmanager
    async def _send(self, connection, request):
        path = re.sub(self._served, f"/apis/{STAND_IN}/", connection.raw_path)
        headers = dict(connection.headers)
        if path != connection.raw_path and request.method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"  # all that a CRD takes
        sent = SimpleNamespace(method=connection.method, raw_path=path, headers=headers)
        async with super()._send(sent, request) as reply:

            async def read():
                return self._shown(await reply.read())

            async def lines():
                async for line in reply.content:
                    yield self._shown(line)

            content = SimpleNamespace(iter_any=lines)
            yield SimpleNamespace(
                status=reply.status, headers=reply.headers, read=read, content=content
            )

    def _shown(self, body):
        body = body.replace(STAND_IN.encode(), API_GROUP.encode())
        return re.sub(rb'"subdomain":"([^"]+)"', self._field, body)
