"""Whether each controller has done its work, judged from the objects as the server has them."""

import json
from typing import Any

from bench.scenarios.katalyst.cluster import POOLS, Cluster
from moorage.api.katalyst.autoscalers import KVPA
from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.profiles import SPD
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.kube.client import Client


async def undone(client: Client, cluster: Cluster, anomalous_nodes: list[str]) -> list[str]:
    nodes, cncs = await client.list(NODE), await client.list(CNC)
    pods = await client.list(POD)
    advice = [each.status.recommend_resources for each in await client.list(RESOURCE_RECOMMEND)]
    reserved_online = -(-cluster.tide_nodes // 10)
    counts: dict[str, tuple[Any, Any]] = {
        "lifecycle: owned companions": (
            sum(bool(each.metadata.owner_references) for each in [*cncs, *await client.list(CNR)]),
            2 * cluster.nodes,
        ),
        "overcommit: nodes with 64 CPUs": (
            sum(_key(n.metadata.annotations, "overcommit_capacity_cpu") == "64" for n in nodes),
            cluster.nodes,
        ),
        "tide: offline nodes": (
            sum(_key(node.metadata.labels, "node-type") == "offline" for node in nodes),
            cluster.tide_nodes - reserved_online - 1,
        ),
        "kcc: nodes with their pool's configuration": (
            sum(
                [entry.config_name for entry in cnc.status.katalyst_custom_config_list]
                == [f"pool-{number % POOLS}"]
                for number, cnc in enumerate(cncs)
            ),
            cluster.nodes,
        ),
        "spd: profiles": (len(await client.list(SPD)), len(cluster.workloads)),
        "spd: pods that name their profile": (
            sum(
                pod.metadata.annotations.get("spd.katalyst.kubewharf.io/name")
                == pod.metadata.labels["app"]
                for pod in pods
            ),
            cluster.pods,
        ),
        "spd: entries in CNCs": (
            sum(len(cnc.status.service_profile_config_list) for cnc in cncs),
            cluster.pods,
        ),
        "vpa: autoscalers with targets": (
            sum(bool(each.status.container_resources) for each in await client.list(KVPA)),
            len(cluster.for_extenders),
        ),
        "resourcerecommender: answered requests": (
            sum(bool(each.container_recommendations) for each in advice),
            len(cluster.for_extenders),
        ),
        "monitor: anomalous nodes": (anomalous_nodes[:5], [cluster.node_name(0)]),
    }
    return [
        f"{what}: {json.dumps(found)}, not {json.dumps(wanted)}"
        for what, (found, wanted) in counts.items()
        if found != wanted
    ]


def _key(values: dict[str, str], name: str) -> str | None:
    """The value of the key that has this name, under whichever prefix."""
    return next((value for key, value in values.items() if key.endswith(f"/{name}")), None)
