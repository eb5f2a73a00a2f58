"""Controllers in the test's own event loop, their roles, and groups and quotas to give them."""

import asyncio
import copy
import json
from contextlib import asynccontextmanager, suppress

from moorage import app
from moorage.api.elastic_quota import ELASTIC_QUOTA, QUOTA_KINDS
from moorage.api.pod import POD
from moorage.api.pod_group import GROUP_LABELS, POD_GROUP
from moorage.config.load import parse_configuration
from moorage.crds import CRD, install_crds
from moorage.kube.discovery import is_served
from moorage.kube.errors import NotFound
from moorage.kube.paths import collection_path
from tests.support.builders import pod
from tests.support.permissions import record_requests, undeclared
from tests.support.schedulers import UNELECTED
from tests.support.waiting import eventually

KINDS = {(kind.api_version, kind.name): kind for kind in (POD, *GROUP_LABELS, *QUOTA_KINDS)}
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def configuration(**document):
    return parse_configuration(
        {"apiVersion": "moorage/v1", "kind": "Configuration"} | UNELECTED | document, "f"
    )


def controllers_alone(kubeconfig, **controllers):
    return configuration(
        client={"kubeconfig": str(kubeconfig)},
        scheduler={"enabled": False},
        controllers={"scope": "all"} | controllers,
    )


def alone(name, **args):
    """The part of a configuration that runs just this controller."""
    return {
        "scheduler": {"enabled": False},
        "controllers": {"run": [name], "scope": "all", "settings": {name: {"args": args}}},
    }


def through(proxy):
    """The part of a configuration that sends its requests through the proxy."""
    return {"client": {"kubeconfig": str(proxy.kubeconfig)}}


def ports(settings):
    return [(each.address, each.port, *each.endpoints) for each in settings.serving.listeners]


@asynccontextmanager
async def running(settings):
    """Gives the manager, once it leads. It must ask for nothing that is not declared."""
    manager = app.build(settings)
    requests = record_requests(manager.client)
    task = asyncio.create_task(manager.run())
    try:
        await eventually(lambda: manager.leading.is_set() or task.done(), 60)
        if not task.done():
            yield manager
    finally:
        manager.stop()
        await task
    assert not undeclared(requests, settings), "add these to moorage.permissions"


def as_old(manifest):
    """One of our CRDs as the former API group had it: `scheduled`, and no subresource."""
    old = copy.deepcopy(manifest)
    spec = old["spec"]
    spec["group"] = "scheduling.sigs.k8s.io"
    old["metadata"] = {
        "name": f"{spec['names']['plural']}.{spec['group']}",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    }
    [version] = spec["versions"]
    del version["subresources"]
    status = version["schema"]["openAPIV3Schema"]["properties"]["status"]
    status["properties"]["scheduled"] = {"type": "integer"}
    return old


async def set_crds(client, manifests):
    """Install them, or replace the versions of those that exist."""
    await install_crds(client, manifests)
    for manifest in manifests:
        spec = manifest["spec"]
        [version] = spec["versions"]
        await client.patch(CRD, manifest["metadata"]["name"], {"spec": {"versions": [version]}})

        async def in_force(spec=spec, version=version):
            kind = KINDS[f"{spec['group']}/{version['name']}", spec["names"]["kind"]]
            return await is_served(client, kind, "status") == ("subresources" in version)

        await eventually(in_force)


async def grant(client, user, rules):
    """`rules` holds an API group, resources and verbs for each."""
    listed = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
        for group, resources, verbs in rules
    ]
    metadata = {"name": user}
    await client.request("POST", f"{RBAC}/clusterroles", {"metadata": metadata, "rules": listed})
    await bind(client, user, user)


async def bind(client, user, role):
    binding = {
        "metadata": {"generateName": f"{user}-"},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    }
    await client.request("POST", f"{RBAC}/clusterrolebindings", binding)


def _manifest(kind, name, labels, spec):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def group(name, min_member, kind=POD_GROUP, labels=None, **spec):
    return _manifest(kind, name, labels, {"minMember": min_member, **spec})


def quota(name, kind=ELASTIC_QUOTA, labels=None, **spec):
    return _manifest(kind, name, labels, spec)


def member(name, group_name, kind=POD_GROUP, **options):
    return pod(name, labels={GROUP_LABELS[kind]: group_name}, **options)


class Place:
    """One namespace, where the test plays the scheduler and the kubelet."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def create(self, *manifests):
        for manifest in manifests:
            kind = KINDS[manifest["apiVersion"], manifest["kind"]]
            metadata = manifest["metadata"] | {"namespace": self.namespace}
            await self.client.create(kind, manifest | {"metadata": metadata}, self.namespace)

    async def bind(self, *names):
        for name in names:
            body = {"metadata": {"name": name}, "target": {"name": "node"}}
            await self.client.create(POD, body, self.namespace, name=name, subresource="binding")

    async def set_phase(self, phase, *names):
        for name in names:
            body = {"status": {"phase": phase}}
            await self.client.patch(POD, name, body, self.namespace, subresource="status")

    async def remove(self, *names):
        for name in names:
            await self.client.delete(POD, name, self.namespace, grace_seconds=0)

    async def clear(self):
        for kind in KINDS.values():
            with suppress(NotFound):
                path = collection_path(kind, self.namespace)
                await self.client.request("DELETE", path, params={"gracePeriodSeconds": "0"})

    async def status(self, kind, name):
        return json.loads(await self.client.get_raw(kind, name, self.namespace)).get("status")

    async def expect(self, kind, name, **wanted):
        """Wait for exactly this status, apart from a start time."""

        async def reached():
            status = await self.status(kind, name) or {}
            status.pop("scheduleStartTime", None)
            assert status == wanted
            return True

        await eventually(reached)

    async def events(self, type="Warning"):
        path = f"/api/v1/namespaces/{self.namespace}/events"
        items = json.loads(await self.client.request("GET", path))["items"]
        return [event for event in items if event["type"] == type]

    async def warnings(self):
        """The reason and the object's name for each time that a warning was given."""
        return sorted(
            (event["reason"], event["involvedObject"]["name"])
            for event in await self.events()
            for _ in range(event.get("series", event).get("count", 1))
        )

    async def expect_warnings(self, *wanted):
        async def reached():
            assert await self.warnings() == sorted(wanted)
            return True

        await eventually(reached)
