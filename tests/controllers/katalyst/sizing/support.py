"""Manifests of workloads and of what sizes them, and a namespace to keep them in."""

import json
import time
from contextlib import suppress

from moorage.api.decode import convert
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.autoscalers import KVPA, VPAREC
from moorage.api.katalyst.profiles import SPD
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.meta import format_time
from moorage.api.pod import POD
from moorage.api.workloads import DAEMON_SET, DEPLOYMENT, STATEFUL_SET
from moorage.compat.katalyst import command
from moorage.kube.errors import NotFound
from moorage.kube.paths import collection_path
from tests.controllers.katalyst.nodes import manifest, read
from tests.support.controllers import running
from tests.support.managers import idle, total, writes
from tests.support.waiting import eventually

GI, MI = 1 << 30, 1 << 20
ENABLED = {"spd.katalyst.kubewharf.io/enable": "true"}
REVISION = "7c4bd9f58"

_LEFT_BEHIND = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, DISRUPTION_BUDGET)
_KINDS = {kind.name: kind for kind in (*_LEFT_BEHIND, POD, KVPA, VPAREC, SPD, RESOURCE_RECOMMEND)}


def parsed(document):
    return convert(document, _KINDS[document["kind"]].model)


def target(name, kind=DEPLOYMENT):
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": name}


def workload(name, kind=DEPLOYMENT, *, containers=("app",), replicas=None, **metadata):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": each, "image": "app"} for each in containers]},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest(
        kind, name, spec=spec | ({"replicas": replicas} if replicas else {}), **metadata
    )


def replica(name, app="web", *, requests=None, limits=None, node="", owned=True, **metadata):
    """A pod of the Deployment `app`."""
    resources = {"requests": {"cpu": "500m"} if requests is None else requests}
    container = {"name": "app", "image": "app", "resources": resources | {"limits": limits}}
    labels = {"app": app, "pod-template-hash": REVISION}
    pod = manifest(POD, name, labels=labels, spec={"containers": [container], "nodeName": node})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{REVISION}"}
    owners = [owner | {"uid": "replica-set", "controller": True}] if owned else []
    pod["metadata"] |= {"ownerReferences": owners, **metadata}
    return pod


def killed(**fields):
    """The status of a pod whose container ran out of memory a minute ago."""
    end = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": format_time(time.time() - 60)}
    status = {"name": "app", "restartCount": 1, "lastState": {"terminated": end}}
    return {"containerStatuses": [status | fields]}


def rec(name, kind=DEPLOYMENT, *, policies=None, algorithm=None):
    """`policies` has each container's resource policies."""
    both = [{"resourceName": "cpu"}, {"resourceName": "memory"}]
    listed = [
        {"containerName": container, "controlledResourcesPolicies": each}
        for container, each in ({"*": both} if policies is None else policies).items()
    ]
    policy = {"algorithmPolicy": algorithm or {}, "containerPolicies": listed}
    spec = {"targetRef": target(name, kind), "resourcePolicy": policy}
    return manifest(RESOURCE_RECOMMEND, name, spec=spec)


def kvpa(name="web", strategy="Inplace", recommender="outside", *, policy=None, of=None, **update):
    policies = [] if policy is None else [{"containerName": "app", **policy}]
    spec = {
        "targetRef": target(of or name),
        "updatePolicy": {"podUpdatingStrategy": strategy, **update},
        "resourcePolicy": {
            "algorithmPolicy": {"recommender": recommender},
            "containerPolicies": policies,
        },
    }
    return manifest(KVPA, name, spec=spec)


def sizes(container="app", **sides):
    """One container's entry in a vparec."""
    return {"containerName": container} | {side: {"resources": sides[side]} for side in sides}


def vparec(owner, *containers):
    """For an autoscaler as the server has it."""
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    made = manifest(VPAREC, name, spec={"containerRecommendations": list(containers)})
    made["metadata"]["ownerReferences"] = [target(name, KVPA) | {"uid": uid}]
    return made


def drop_in(kubeconfig, *flags):
    """`moorage katalyst-controller` in the test's event loop."""
    fixed = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--generic-endpoint=0"]
    return running(command.translate(command.FLAGS.parse([*fixed, *flags]), print))


def dig(value, path):
    """A step is a key or an index, or the type of a condition. None if anything is absent."""
    for step in path.split():
        if isinstance(value, list):
            found = (each for at, each in enumerate(value) if step in (str(at), each.get("type")))
            value = next(found, None)
        else:
            value = (value or {}).get(step)
    return value


async def assert_no_writes(manager, *loops):
    """For a process that has just started. Each of these loops must have had its first pass."""
    done = "controller_runtime_reconcile_total"
    await eventually(lambda: all(total(manager, done, controller=loop) for loop in loops))
    await idle(manager)
    assert writes(manager) == 0


class Space:
    def __init__(self, client, name):
        self.client, self.name = client, name

    async def create(self, *manifests):
        """Gives the last, as the server has it."""
        for each in manifests:
            here = each | {"metadata": each["metadata"] | {"namespace": self.name}}
            made = await self.client.create(_KINDS[each["kind"]], here, self.name)
        return json.loads(made)

    async def get(self, kind, name, path=""):
        return dig(await read(self.client, kind, name, self.name), path)

    async def patch(self, kind, name, **fields):
        part = "status" if "status" in fields else ""
        await self.client.patch(kind, name, fields, self.name, subresource=part)

    async def remove(self, kind, name):
        await self.client.delete(kind, name, self.name, grace_seconds=0)

    async def expect(self, kind, name, path, wanted):
        async def reached():
            found = await self.get(kind, name, path)
            assert found == wanted, f"{name}: {path} is {found!r}"
            return True

        await eventually(reached)

    async def clear(self):
        for kind in _LEFT_BEHIND:
            with suppress(NotFound):
                await self.client.request("DELETE", collection_path(kind, self.name))
