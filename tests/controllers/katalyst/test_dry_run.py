import json

import pytest
from structlog.testing import capture_logs

from moorage.api.katalyst.autoscalers import KVPA
from moorage.api.katalyst.configs import KCC
from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.overcommit import NODE_OVERCOMMIT_CONFIG, POOL_LABEL
from moorage.api.katalyst.profiles import SPD
from moorage.api.katalyst.qos import QOS_LEVEL
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.katalyst.tide import TIDE_NODE_POOL
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.workloads import DEPLOYMENT
from moorage.compat.katalyst.command import FLAGS, translate
from moorage.kube.paths import collection_path
from tests.controllers.katalyst.nodes import add_node, add_pod, create, manifest
from tests.support.builders import container
from tests.support.controllers import running
from tests.support.managers import idle, writes
from tests.support.waiting import eventually

LINE = """
    --dry-run --controllers=* --generic-endpoint=0 --vpa-resize-pods --vpa-evict-pods
    --dynamic-resources=deployments.v1.apps --spd-workload-resources=deployments.v1.apps
    --healthz-enabled --healthz-evict --healthz-period-check=50ms --healthz-unhealthy-period=0
"""
# By controller, the ends of paths that it means to write to. monitor never writes.
HELD_BACK = {
    "vpa": ["katalystverticalpodautoscalers/web/status"],
    "kcc": ["katalystcustomconfigs/web"],
    "spd": ["serviceprofiledescriptors"],
    "lifecycle": ["customnodeconfigs", "customnoderesources/ghost", "pods/batch/eviction"],
    "overcommit": ["nodeovercommitconfigs/p/status", "nodes/outside"],
    "tide": ["tidenodepools/p", "nodes/n1"],
    "resourcerecommender": ["resourcerecommends/web/status"],
}
WEB = {"app": "web"}
TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
NAMESPACED = {
    DEPLOYMENT: {
        "selector": {"matchLabels": WEB},
        "template": {"metadata": {"labels": WEB}, "spec": {"containers": [container()]}},
    },
    KVPA: {"targetRef": TARGET, "updatePolicy": {"podUpdatingStrategy": "Inplace"}},
    RESOURCE_RECOMMEND: {
        "targetRef": TARGET,
        "resourcePolicy": {
            "containerPolicies": [
                {"containerName": "*", "controlledResourcesPolicies": [{"resourceName": "cpu"}]}
            ]
        },
    },
    KCC: {"targetType": {"group": "elsewhere.example", "version": "v1", "resource": "things"}},
}


async def give_each_controller_work(client, namespace):
    await add_node(client, "n1", labels={POOL_LABEL: "p"})
    await add_node(client, "outside")
    for name in ("n1", "ghost"):
        await create(client, CNR, name)
    await create(client, NODE_OVERCOMMIT_CONFIG, "p", spec={"nodeOvercommitSelectorVal": "p"})
    pool = {"nodeSelector": {POOL_LABEL: "p"}, "reserve": {"online": 1}}
    await create(client, TIDE_NODE_POOL, "p", spec={"nodeConfigs": pool})
    await add_pod(client, namespace, "batch", "n1", annotations={QOS_LEVEL: "reclaimed_cores"})
    await add_pod(client, namespace, "web", "n1", labels=WEB)
    enabled = {"spd.katalyst.kubewharf.io/enable": "true"}
    for kind, spec in NAMESPACED.items():
        await client.create(kind, manifest(kind, "web", annotations=enabled, spec=spec), namespace)


async def everything(client):
    kinds = (NODE, POD, CNR, CNC, SPD, NODE_OVERCOMMIT_CONFIG, TIDE_NODE_POOL, *NAMESPACED)
    return [json.loads(await client.request("GET", collection_path(k)))["items"] for k in kinds]


@pytest.mark.usefixtures("crds")
async def test_every_controller_holds_its_writes_back(sandbox, client, namespace):
    await give_each_controller_work(client, namespace)
    before = await everything(client)
    flags = FLAGS.parse([*LINE.split(), f"--kubeconfig={sandbox.kubeconfig}"])

    def all_held_back():
        paths = {line["path"] for line in logged if line["event"].startswith("Dry run: holding")}
        for controller, ends in HELD_BACK.items():
            for end in ends:
                assert any(f"/{end}/" in f"{path}/" for path in paths), (controller, paths)
        return True

    try:
        with capture_logs() as logged:
            async with running(translate(flags, pytest.fail)) as manager:
                await eventually(all_held_back)
                await idle(manager)
        assert writes(manager) == 0
        assert await everything(client) == before
        assert [line for line in logged if line["event"] == "Could not reconcile"] == []
    finally:
        await client.delete(DEPLOYMENT, "web", namespace)
