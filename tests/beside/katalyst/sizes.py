"""The stories of the controllers that size workloads. Upstream needs names that are unique."""

import json
from contextlib import suppress
from functools import partial
from itertools import count

from moorage.api.katalyst.autoscalers import KVPA, VPAREC
from moorage.api.katalyst.nodes import CNC
from moorage.api.katalyst.profiles import SPD
from moorage.api.katalyst.qos import QOS_LEVEL
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND
from moorage.api.pod import POD
from moorage.api.workloads import DEPLOYMENT, STATEFUL_SET
from moorage.controllers.katalyst.vpa.links import RECOMMENDATION_NAME
from moorage.kube.errors import AlreadyExists
from tests.beside.katalyst.cluster import without_words
from tests.beside.katalyst.nodes import OVERCOMMITTED
from tests.controllers.katalyst.sizing.support import (
    ENABLED,
    MI,
    REVISION,
    dig,
    kvpa,
    rec,
    replica,
    sizes,
    vparec,
    workload,
)
from tests.controllers.katalyst.sizing.test_vpa_live import load
from tests.support.prometheus_history import container_usage
from tests.support.waiting import eventually

_ADVISED = [f"advised{number}" for number in range(5)]
_WORKLOADS = "deployments.v1.apps,statefulsets.v1.apps"


def flags(prometheus):
    return [
        f"--dynamic-resources={_WORKLOADS}",
        f"--spd-workload-resources={_WORKLOADS}",
        f"--vpa-workload-resources={_WORKLOADS}",
        "--spd-qos-baseline-percent=shared_cores=50,dedicated_cores=20",
        f"--resourcerecommend-prometheus-address={prometheus}",
        "--resourcerecommend-prometheus-auth-type=Basic",  # upstream can't do without
        "--resourcerecommend-prometheus-auth-username=anyone",
        "--resourcerecommend-prometheus-auth-password=anything",
    ]


def usage(random):
    """Steady, since upstream starts from a shorter history, and from one peak of memory."""
    return [
        series
        for name in _ADVISED
        for series in container_usage(
            "advice",
            f"{name}-{REVISION}-z9q4m",
            "app",
            cpu=random.randint(50, 4000) / 1000,
            memory=random.randint(50, 8000) * MI,
            every=15,
        )
    ]


def _annotations(each):
    return each["metadata"].get("annotations", {})


async def spd(cluster, random):
    space, apps = await cluster.space("profiles"), [f"profiled{number}" for number in range(5)]

    async def view(*, with_nodes=True):
        seen, hashes = {}, {}
        for name, each in (await cluster.objects(SPD, space.name)).items():
            notes, meta = _annotations(each), each["metadata"]
            hashes[name] = notes.get("spd.katalyst.kubewharf.io/config.hash")  # each has its own
            sentinel = json.loads(notes.get("spd.katalyst.kubewharf.io/baselineSentinel", "{}"))
            owners = [owner | {"uid": ""} for owner in meta["ownerReferences"]]
            seen[name] = [each["spec"], meta.get("labels"), owners, sentinel.get("podName")]
        for name, each in (await cluster.objects(POD, space.name)).items():
            seen[name] = _annotations(each)
        for name, cnc in (await cluster.objects(CNC)).items() if with_nodes else ():
            entries = cnc.get("status", {}).get("serviceProfileConfigList") or ()
            seen[name] = [
                each | {"hash": each["hash"] == hashes.get(each["configName"])}
                for each in entries
                if each["configNamespace"] == space.name
            ]
        return seen

    for app in apps:  # pods first, since upstream annotates them only when their workload changes
        for number in range(random.randint(1, 9)):
            await space.create(
                replica(f"{app}-{number}", app, node=random.choice(OVERCOMMITTED), owned=False)
            )
    for app in apps:
        kind = random.choice([DEPLOYMENT, STATEFUL_SET])
        made = workload(
            app, kind, labels={"team": app}, annotations=ENABLED if app != apps[0] else {}
        )
        level = random.choice(["shared_cores", "dedicated_cores", "reclaimed_cores"])
        made["spec"]["template"]["metadata"]["annotations"] = {QOS_LEVEL: level}
        await space.create(made)
    yield partial(view, with_nodes=False)  # upstream may list a new profile only when it changes
    for app in apps[1:]:
        await space.patch(SPD, app, spec={"baselinePercent": random.choice([0, 10, 35, 80])})
    yield view


async def vpa(cluster, random):
    space, apps = await cluster.space("sizes"), [f"sized{number}" for number in range(8)]

    def advice():
        cpu = random.randint(1, 30) * 100 + 1
        requests = {"cpu": f"{cpu}m", "memory": f"{random.randint(1, 3)}Gi"}
        return sizes(
            requests=requests, limits=random.choice([{"cpu": "8"}, {"cpu": "8", "memory": "8Gi"}])
        )

    async def view():
        seen = {}
        for kind in (KVPA, VPAREC, DEPLOYMENT, POD):
            for name, each in (await cluster.objects(kind, space.name)).items():
                status = without_words(each.get("status")) if kind in (KVPA, VPAREC) else {}
                # Upstream judges this by pods' annotations, and may look before it writes them.
                status.get("conditions", {}).pop("RecommendationApplied", None)
                seen[f"{kind.name} {name}"] = [_annotations(each), status]
        # Only moorage says more of a missing workload, and forgets a recommendation's name.
        seen[f"{KVPA.name} early"][1]["conditions"].pop("RecommendationUpdated", None)
        seen[f"{KVPA.name} {apps[1]}"][0].pop(RECOMMENDATION_NAME, None)
        return seen

    for app in apps:
        await space.create(workload(app))
        for number in range(random.randint(1, 3)):  # upstream panics on a pod with no annotations
            await space.create(replica(f"{app}-{number}", app, annotations={"a": "b"}))
        policy = {
            "controlledResources": random.choice([["cpu"], ["memory"], ["cpu", "memory"]]),
            "controlledValues": random.choice(["RequestsOnly", "RequestsAndLimits"]),
            "minAllowed": {"cpu": random.choice(["100m", "1"])},
            "maxAllowed": {"cpu": random.choice(["2", "16"])},
            "resourceResizePolicy": random.choice(["None", "Restart"]),
        }
        made = await space.create(kvpa(app, policy=random.choice([policy, policy, None])))
        if app != apps[0]:
            await space.create(vparec(made, advice()))
    written = [{"containerName": "app", "requests": {"target": {"cpu": "1500m"}}}]
    await space.patch(KVPA, apps[0], status={"containerResources": written})
    await space.create(vparec(await space.create(kvpa("early")), advice()))
    await space.create(replica("loaded-0", "loaded", annotations={"a": "b"}))
    await space.create(workload("loaded", annotations=ENABLED))
    await eventually(lambda: space.get(SPD, "loaded"))
    loads = [load(str(random.randint(1, 9)), f"{random.randint(1, 5)}h") for _ in range(3)]
    await space.patch(SPD, "loaded", status={"aggMetrics": [{"aggregator": "avg", "items": loads}]})
    made = await space.create(kvpa("loaded", recommender="AvgLoadToCpuRequest"))
    with suppress(AlreadyExists):  # the server refuses the one that upstream makes
        await space.create(vparec(made))
    yield view
    for app in apps[1:5]:
        await space.patch(VPAREC, app, spec={"containerRecommendations": [advice()]})
    yield view
    await space.remove(VPAREC, apps[1])
    await space.create(replica(f"{apps[1]}-new", apps[1], annotations={"a": "b"}))

    async def view_after_a_change():  # upstream would need the pod's ReplicaSet to notice it
        await space.patch(KVPA, apps[1], metadata={"labels": {"look": str(next(looks))}})
        return await view()

    looks = count()
    yield view_after_a_change


async def resourcerecommender(cluster, random):
    space = await cluster.space("advice")

    async def view():
        found = await cluster.objects(RESOURCE_RECOMMEND, space.name)
        for each in found.values():  # only moorage applies bounds
            for advice in dig(each, "status recommendResources containerRecommendations") or ():
                advice["requests"].pop("uncappedTarget", None)
        return {
            name: without_words(each.get("status")) | {"lastRecommendationTime": None}
            for name, each in found.items()
        }

    for name in _ADVISED:
        both = [
            {"resourceName": r, "bufferPercent": random.randint(1, 60)} for r in ("cpu", "memory")
        ]
        await space.create(workload(name), rec(name, policies={random.choice(["*", "app"]): both}))
    await space.create(rec("absent"), workload("unused"), rec("unused"))
    await space.create(workload("other"), rec("other", policies={"sidecar": both}))
    yield view
