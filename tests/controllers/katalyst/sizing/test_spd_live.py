import json

from moorage.api.katalyst.nodes import CNC
from moorage.api.katalyst.profiles import SPD
from moorage.api.meta import Kind, Object
from moorage.api.pod import POD
from moorage.api.workloads import DEPLOYMENT, STATEFUL_SET
from moorage.controllers.katalyst import workloads
from moorage.controllers.katalyst.spd.profile import HASH, NAME, SENTINEL, derived_annotations
from moorage.crds import CRD
from tests.controllers.katalyst.nodes import create, expect, manifest
from tests.controllers.katalyst.sizing.support import (
    ENABLED,
    assert_no_writes,
    drop_in,
    replica,
    target,
    workload,
)
from tests.support.controllers import alone, configuration
from tests.support.crds import use_crds
from tests.support.managers import readiness, total
from tests.support.permissions import grant_required
from tests.support.waiting import eventually

NAMED = f"metadata annotations {NAME}"
LISTED = "status.serviceProfileConfigList"
NATIVE = configuration(**alone("spd", resources=["deployments.v1.apps"]))


async def expect_sentinel(space, name):
    created = await space.get(POD, name, "metadata creationTimestamp")
    sentinel = json.dumps({"timeStamp": created, "podName": name}, separators=(",", ":"))
    await space.expect(SPD, "web", f"metadata annotations {SENTINEL}", sentinel)


async def entry(space):
    return {
        "configType": {"group": "", "version": "", "resource": ""},
        "configNamespace": space.name,
        "configName": "web",
        "hash": await space.get(SPD, "web", f"metadata annotations {HASH}"),
    }


async def test_the_worked_example(either_crds, sandbox, client, shop, blog):
    user = f"spd-{either_crds}"
    await grant_required(client, user, NATIVE)
    flags = (
        sandbox.kubeconfig_for(user),
        "--controllers=spd",
        "--dynamic-resources=deployments.v1.apps",
        "--spd-workload-resources=deployments.v1.apps",
        "--spd-qos-baseline-percent=shared_cores=50",
    )
    for node in ("n1", "n2"):
        await create(client, CNC, node)
    await shop.create(*(replica(f"web-{index}", node="n1") for index in range(5)))
    await blog.create(replica("web-9", node="n2"), workload("web"))
    async with drop_in(*flags):
        made = await shop.create(workload("web", annotations=ENABLED, labels={"team": "a"}))
        await expect_sentinel(shop, "web-2")
        profile = await shop.get(SPD, "web")
        assert profile["spec"] == {"targetRef": target("web"), "baselinePercent": 50}
        assert profile["metadata"]["labels"] == {"team": "a"}
        owner = target("web") | {"uid": made["metadata"]["uid"]}
        assert profile["metadata"]["ownerReferences"] == [owner]
        for index in range(5):
            await shop.expect(POD, f"web-{index}", NAMED, "web")
        await expect(client, CNC, "n1", LISTED, [before := await entry(shop)])
        assert await blog.get(POD, "web-9", NAMED) is None

        await blog.patch(DEPLOYMENT, "web", metadata={"annotations": ENABLED})
        await expect_sentinel(blog, "web-9")
        await blog.expect(POD, "web-9", NAMED, "web")
        await shop.create(replica("web-5", node="n2"), replica("web-6", node="n2"))
        await shop.expect(POD, "web-6", NAMED, "web")
        await expect_sentinel(shop, "web-3")
        assert await entry(shop) != before
        await expect(client, CNC, "n1", LISTED, [await entry(shop)])
        await expect(client, CNC, "n2", LISTED, [await entry(blog), await entry(shop)])
    async with drop_in(*flags) as manager:
        await assert_no_writes(manager, "spd", "spd-cnc")
        await blog.remove(POD, "web-9")
        await expect(client, CNC, "n2", LISTED, [await entry(shop)])


async def test_a_profile_that_is_not_wanted_goes_unless_a_user_made_it(
    crds, katalyst, client, shop
):
    await create(client, CNC, "n1")
    await shop.create(replica("web-0", node="n1"), workload("web", annotations=ENABLED))
    unwatched = {"targetRef": {"apiVersion": "example.com/v1", "kind": "Game", "name": "web"}}
    await shop.create(manifest(SPD, "unwatched", spec=unwatched))
    await shop.create(manifest(SPD, "by-hand", spec={"targetRef": target("web")}))
    early = manifest(SPD, "early", spec={"targetRef": target("late")})
    early["metadata"]["ownerReferences"] = [target("late") | {"uid": "late"}]
    await shop.create(early)
    async with katalyst("spd") as manager:
        await shop.expect(POD, "web-0", NAMED, "by-hand")
        await eventually(
            lambda: total(
                manager,
                "controller_runtime_reconcile_total",
                controller="spd",
                result="requeue_after",
            )
        )
        assert await shop.get(SPD, "early")
        assert await shop.get(SPD, "web") is None
    async with katalyst(spd={"cleanupDelay": "10ms"}):
        await shop.expect(SPD, "early", "", None)
        await shop.patch(DEPLOYMENT, "web", metadata={"annotations": None})
        await shop.expect(POD, "web-0", NAMED, None)
        await expect(client, CNC, "n1", LISTED, None)
    assert await shop.get(SPD, "unwatched")
    assert await shop.get(SPD, "by-hand")


async def test_two_kinds_may_share_a_name(crds, katalyst, shop):
    async with katalyst(spd={"rules": {"namespaces": ["shop"]}}):
        await shop.create(workload("web"))
        await shop.expect(SPD, "web", "spec targetRef kind", "Deployment")
        await shop.create(workload("web", STATEFUL_SET))
        await shop.expect(SPD, "web-statefulset", "spec targetRef kind", "StatefulSet")


async def test_metrics_come_from_prometheus(either_crds, katalyst, history, shop, blog):
    for space in (shop, blog):
        await space.create(workload("web", annotations=ENABLED))
    async with katalyst(spd={"prometheus": history}) as manager:
        for space, cpu, memory in ((shop, "500m", "1Gi"), (blog, "2", "256Mi")):
            usage = {"cpu": cpu, "memory": memory, "pod_cpu_load_1min": cpu}
            for index in (0, 1):
                path = f"status aggMetrics {index} items 0 containers"
                await space.expect(SPD, "web", path, [{"name": "app", "usage": usage}])
        found = await shop.get(SPD, "web", "status aggMetrics")
        assert [(each["aggregator"], each["items"][0]["window"]) for each in found] == [
            ("avg", "24h"),
            ("max", "24h"),
        ]
        for space in (shop, blog):  # the hash has caught up

            async def rehashed(space=space):
                profile = await space.client.get(SPD, "web", space.name)
                return profile.metadata.annotations[HASH] == derived_annotations(profile, [])[HASH]

            await eventually(rehashed)
    async with katalyst(spd={"prometheus": history}) as manager:
        await assert_no_writes(manager, "spd", "spd-metrics")


async def test_another_writers_metrics_are_left_alone(crds, katalyst, history, shop):
    containers = [{"name": "app", "usage": {"pod_cpu_load_1min": "7"}}]
    items = [{"timestamp": "2024-01-01T00:00:00Z", "window": "1h", "containers": containers}]
    theirs = [{"aggregator": how, "items": items} for how in ("avg", "max")]
    await shop.create(workload("web", annotations=ENABLED))
    await shop.create(manifest(SPD, "web", spec={"targetRef": target("web")}))
    await shop.patch(SPD, "web", status={"aggMetrics": theirs})
    async with katalyst(spd={"prometheus": history}) as manager:
        done = "controller_runtime_reconcile_total"
        await eventually(lambda: total(manager, done, controller="spd-metrics"))
        assert await shop.get(SPD, "web", "status aggMetrics") == theirs
        await shop.patch(SPD, "web", status={"aggMetrics": None})
        await shop.expect(SPD, "web", "status aggMetrics 0 items 0 containers 0 usage cpu", "500m")


async def test_a_kind_of_workload_may_arrive_late(crds, katalyst, client, shop, monkeypatch):
    monkeypatch.setattr(workloads, "POLL_SECONDS", 0.05)
    game = Kind("example.com/v1alpha1", "Game", "games", Object)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": game.group,
        "scope": "Namespaced",
        "names": {"kind": game.name, "plural": game.plural},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    await shop.create(replica("chess-0", "chess", owned=False))
    async with katalyst(spd={"resources": ["games.v1alpha1.example.com"]}) as manager:
        await eventually(lambda: "the workloads games.v1alpha1" in readiness(manager)[1])
        await use_crds(client, [manifest(CRD, "games.example.com", spec=definition)], "games")
        await client.create(game, workload("chess", game, annotations=ENABLED), "shop")
        await shop.expect(POD, "chess-0", NAMED, "chess")
        assert "games" not in readiness(manager)[1]
