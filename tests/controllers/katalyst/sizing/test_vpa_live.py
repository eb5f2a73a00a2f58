import time

import pytest

from moorage.api.config_map import CONFIG_MAP
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.katalyst.autoscalers import KVPA, VPAREC
from moorage.api.katalyst.profiles import SPD
from moorage.api.meta import parse_time
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.workloads import DEPLOYMENT
from moorage.controllers.katalyst.vpa import links
from moorage.controllers.katalyst.vpa.resizing import RESIZE_POLICY, RESIZE_RESOURCES
from moorage.controllers.katalyst.vpa.updater import Pass
from moorage.sandbox.kubelet import SimulatedKubelet
from tests.controllers.katalyst.nodes import manifest
from tests.controllers.katalyst.sizing.support import (
    ENABLED,
    REVISION,
    assert_no_writes,
    drop_in,
    killed,
    kvpa,
    rec,
    replica,
    sizes,
    target,
    vparec,
    workload,
)
from tests.support.builders import node, pod
from tests.support.controllers import alone, configuration
from tests.support.live import Live
from tests.support.managers import idle
from tests.support.permissions import grant_required
from tests.support.waiting import eventually

APPLIED = "status conditions RecommendationApplied"
UPDATED = "status conditions RecommendationUpdated"
REQUESTS = "status containerResources 0 requests"
SPEC = "spec containers 0 resources requests"
ACTUAL = "status containerStatuses 0 resources requests"
LOOPS = "vpa", "vpa-recommender", "vpa-links"
NATIVE = configuration(**alone("vpa", resources=["deployments.v1.apps"], resizePods=True))


@pytest.fixture
async def kubelet(client, clean_cluster):
    """Of the node n1, which has 4 cores."""
    await client.create(NODE, node("n1"))
    async with SimulatedKubelet(client) as running:
        yield running


async def run_web(space, count=2, **fields):
    names = [f"web-{index}" for index in range(count)]
    await space.create(workload("web", replicas=count, annotations=ENABLED))
    await space.create(*(replica(name, node="n1", **fields) for name in names))
    for name in names:
        await space.expect(POD, name, "status phase", "Running")


async def advise(space, autoscaler, **sides):
    await space.create(vparec(await space.create(autoscaler), sizes(**sides)))


async def expect_lack(space, count, of, details):
    message = f"{count} of {of} pods lack the recommended size: {details}"
    await space.expect(KVPA, "web", f"{APPLIED} message", message)


def load(cores, window):
    containers = [{"name": "app", "usage": {"pod_cpu_load_1min": cores}}]
    return {"timestamp": "2024-01-01T00:00:00Z", "window": window, "containers": containers}


async def test_the_worked_example(either_crds, kubelet, sandbox, client, shop, blog):
    user = f"vpa-{either_crds}"
    await grant_required(client, user, NATIVE)
    flags = (
        sandbox.kubeconfig_for(user),
        "--controllers=vpa",
        "--dynamic-resources=deployments.v1.apps",
    )
    await run_web(shop)
    await blog.create(workload("web"), replica("web-0"))
    await shop.create(manifest(SPD, "web", spec={"targetRef": target("web")}))
    metrics = [{"aggregator": "avg", "items": [load("1", "1h"), load("4", "2h")]}]
    await shop.patch(SPD, "web", status={"aggMetrics": metrics})
    await shop.create(kvpa(recommender="AvgLoadToCpuRequest", policy={"maxAllowed": {"cpu": "2"}}))

    async with drop_in(*flags):
        await expect_lack(
            shop, 2, 2, "2 would be resized in place with resizePods (--vpa-resize-pods)"
        )
        recommended = [sizes(requests={"cpu": "3"})]
        assert await shop.get(VPAREC, "web", "spec containerRecommendations") == recommended
        assert await shop.get(KVPA, "web", REQUESTS) == {
            "uncappedTarget": {"cpu": "3"},
            "target": {"cpu": "2"},
            "upperBound": {"cpu": "2"},
            "current": {"cpu": "500m"},
        }
        assert await shop.get(KVPA, "web", f"{UPDATED} reason") == "Updated"
        asked = await shop.get(POD, "web-1", f"metadata annotations {RESIZE_RESOURCES}")
        assert asked == '{"app":{"requests":{"cpu":"2"}}}'
        taken = [sizes(requests={"cpu": "2"})]
        await shop.expect(VPAREC, "web", "status containerRecommendations", taken)
        await shop.expect(DEPLOYMENT, "web", f"metadata annotations {links.NAME}", "web")
        await shop.expect(KVPA, "web", f"metadata annotations {links.RECOMMENDATION_NAME}", "web")
    async with drop_in(*flags) as manager:
        await assert_no_writes(manager, *LOOPS)
    assert await shop.get(POD, "web-1", SPEC) == {"cpu": "500m"}

    async with drop_in(*flags, "--vpa-resize-pods"):
        await shop.expect(KVPA, "web", f"{APPLIED} reason", "PodSpecUpdated")
        assert await shop.get(POD, "web-1", ACTUAL) == {"cpu": "2"}
        assert await shop.get(KVPA, "web", f"{REQUESTS} current") == {"cpu": "2"}
    async with drop_in(*flags, "--vpa-resize-pods") as manager:
        await assert_no_writes(manager, *LOOPS)
    for kind, name in ((POD, "web-0"), (DEPLOYMENT, "web")):
        assert await blog.get(kind, name, "metadata annotations") is None
    assert await blog.get(POD, "web-0", SPEC) == {"cpu": "500m"}


async def test_a_pod_that_cannot_be_resized_stops_no_other(crds, kubelet, katalyst, shop):
    await run_web(shop, 1)
    await shop.create(replica("web-capped", node="n1", limits={"cpu": "1"}))
    whole = replica("web-0-pod-level", node="n1")
    whole["spec"]["resources"] = {"requests": {"cpu": "600m"}}
    no_room = {"a": "x" * (256 * 1024 - 1)}  # so that annotating it is refused
    await shop.create(whole, replica("web-full", node="n1", annotations=no_room))
    await shop.create(replica("web-vast", requests={"cpu": "1e9999"}))
    await advise(shop, kvpa(policy={"resourceResizePolicy": "Restart"}), requests={"cpu": "1100m"})
    async with katalyst(vpa={"resizePods": True}):
        await expect_lack(
            shop,
            2,
            5,
            "1 not resized: the API server refused; "
            "1 refused: the cpu request of app would be above its limit",
        )
        assert "cannot resize web-0-pod-level" in await shop.get(KVPA, "web", f"{UPDATED} message")
    for name in ("web-0", "web-full"):
        assert await shop.get(POD, name, ACTUAL) == {"cpu": "1100m"}
    assert (
        await shop.get(POD, "web-0", f"metadata annotations {RESIZE_POLICY}") == '{"app":"Restart"}'
    )


async def test_a_resize_waits_for_room_and_best_effort_evicts(crds, kubelet, katalyst, shop):
    await run_web(shop, 1)
    await shop.create(replica("other", "other", node="n1", requests={"cpu": "3"}))
    await advise(shop, kvpa(), requests={"cpu": "2"})
    async with katalyst(vpa={"resizePods": True, "evictPods": True}):
        await expect_lack(shop, 1, 1, "1 waiting for room on the node (Deferred)")
        await shop.remove(POD, "other")
        await shop.expect(KVPA, "web", f"{APPLIED} status", "True")
        too_much = [sizes(requests={"cpu": "5"})]
        await shop.patch(VPAREC, "web", spec={"containerRecommendations": too_much})
        await expect_lack(shop, 1, 1, "1 too large for the node (Infeasible)")
        assert await shop.get(POD, "web-0", ACTUAL) == {"cpu": "2"}
        await shop.patch(KVPA, "web", spec=kvpa(strategy="BestEffortInplace")["spec"])
        await shop.expect(POD, "web-0", "", None)


async def test_recreate_evicts_in_turn_while_that_helps(crds, kubelet, katalyst, shop, monkeypatch):
    monkeypatch.setattr(Pass, "retry_seconds", 0.05)

    async def allow(disruptions):
        status = {"observedGeneration": 1, "disruptionsAllowed": disruptions, "desiredHealthy": 1}
        await shop.patch(DISRUPTION_BUDGET, "web", status=status | {"currentHealthy": 3})

    await run_web(shop, 3)
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    await shop.create(manifest(DISRUPTION_BUDGET, "web", spec=budget))
    await allow(0)
    await advise(shop, kvpa(strategy="Recreate"), requests={"cpu": "1"})
    async with katalyst(vpa={"resizePods": True}):
        await expect_lack(shop, 3, 3, "3 would be evicted with evictPods (--vpa-evict-pods)")
    args = {"resizePods": True, "evictPods": True}
    async with katalyst(vpa=args):
        await expect_lack(shop, 3, 3, "3 not evicted: a disruption budget forbids it")
        await allow(9)
        waiting = "not evicted: first all of the workload's pods must be ready"
        await expect_lack(shop, 2, 2, f"2 {waiting}")
        newest = parse_time(await shop.get(POD, "web-2", "metadata creationTimestamp"))
        await shop.create(replica("web-3", node="n1", requests={"cpu": "1"}))  # as a webhook would
        await shop.expect(POD, "web-1", "", None)
        await expect_lack(shop, 1, 2, f"1 {waiting}")
        await eventually(lambda: time.time() > newest + 1)  # creation times are whole seconds
        await shop.create(replica("web-4", node="n1"))
        useless = "not evicted: a new pod is no better; check that a webhook sizes new pods"
        await expect_lack(shop, 2, 3, f"2 {useless}")
        await shop.expect(POD, "web-4", "status phase", "Running")
    async with katalyst(vpa=args) as manager:
        await assert_no_writes(manager, *LOOPS)
    assert await shop.get(POD, "web-2", SPEC) == {"cpu": "500m"}


async def test_links_follow_their_objects_and_mistakes_are_reported(crds, katalyst, shop):
    made = await shop.create(replica("web-0"), workload("web"))
    retained = kvpa(strategy="Off")
    retained["metadata"]["annotations"] = {links.RETENTION_POLICY: "retain"}
    await advise(shop, retained, requests={"cpu": "2"})
    await advise(shop, kvpa("web2", of="web"), requests={"cpu": "3"})
    await shop.create(kvpa("lost"))
    await shop.create(workload("api"), kvpa("api", recommender="Percentile"))
    await shop.create(manifest(VPAREC, "api", spec={}))
    async with katalyst(vpa={"resizePods": True}):
        owner = target("web") | {"uid": made["metadata"]["uid"]}
        await shop.expect(KVPA, "web", "metadata ownerReferences", [owner])
        await expect_lack(shop, 1, 1, "1 left alone: podUpdatingStrategy is Off")
        for name, message in {
            "web2": "Deployment shop/web has an older autoscaler, web; remove one",
            "lost": "spec.targetRef: Deployment shop/lost is not found",
            "api": "the recommendation api is not this autoscaler's; remove it",
        }.items():
            await shop.expect(KVPA, name, f"{UPDATED} message", message)
        assert await shop.get(POD, "web-0", "metadata annotations") is None
        await shop.remove(VPAREC, "api")
        await shop.expect(KVPA, "api", f"{UPDATED} reason", "NoRecommendation")

        await shop.patch(KVPA, "web", metadata={"annotations": {links.RETENTION_POLICY: None}})
        await shop.expect(KVPA, "web", "metadata ownerReferences", None)
        await shop.remove(VPAREC, "web")
        await shop.expect(KVPA, "web", f"metadata annotations {links.RECOMMENDATION_NAME}", None)
        await shop.remove(KVPA, "web")
        await shop.expect(POD, "web-0", SPEC, {"cpu": "3"})
        await shop.remove(KVPA, "web2")
        await shop.expect(DEPLOYMENT, "web", "metadata annotations", None)


async def test_targets_outlast_a_recommendation_and_need_no_workload(crds, katalyst, shop):
    written = {"containerName": "app", "requests": {"target": {"cpu": "3"}}}
    for name in ("web", "web2", "lost"):
        of = name.removesuffix("2")
        await shop.create(kvpa(name, policy={"maxAllowed": {"cpu": "4"}}, of=of))
        await shop.patch(KVPA, name, status={"containerResources": [written]})
    await advise(shop, kvpa("early"), requests={"cpu": "2"})
    await shop.create(workload("web"))
    async with katalyst("vpa"):
        for name, cpu in {"web": "3", "web2": "3", "lost": "3", "early": "2"}.items():
            await shop.expect(KVPA, name, "status conditions NoPodsMatched status", "True")
            assert await shop.get(KVPA, name, f"{REQUESTS} target") == {"cpu": cpu}
        await shop.create(replica("web-0"))
        await shop.expect(KVPA, "web", "status conditions NoPodsMatched reason", "PodsMatched")
        asked = f"metadata annotations {RESIZE_RESOURCES}"
        await shop.expect(POD, "web-0", asked, '{"app":{"requests":{"cpu":"3"}}}')
        await shop.patch(KVPA, "web", spec=kvpa(policy={"maxAllowed": {"cpu": "1"}})["spec"])
        sizes = {"target": "1", "uncappedTarget": "3", "current": "500m"}
        await shop.expect(KVPA, "web", REQUESTS, {key: {"cpu": n} for key, n in sizes.items()})

        await shop.remove(VPAREC, "early")
        await shop.create(workload("early"))
        await shop.expect(KVPA, "early", f"{UPDATED} reason", "Updated")
        assert await shop.get(KVPA, "early", f"{REQUESTS} target") == {"cpu": "2"}


async def test_a_dry_run_sends_nothing(crds, kubelet, katalyst, history, shop, blog):
    for space, strategy in ((shop, "Inplace"), (blog, "Recreate")):
        await run_web(space, 1)
        await advise(space, kvpa(strategy=strategy), requests={"cpu": "1"})
    await shop.create(rec("web"))
    args = {"vpa": {"resizePods": True, "evictPods": True}}
    args |= {name: {"prometheus": history} for name in ("spd", "resourcerecommender")}
    async with katalyst(top={"dryRun": True}, **args) as manager:
        await assert_no_writes(manager, *LOOPS, "spd", "resourcerecommender")


@pytest.mark.parametrize(
    ("recommender", "wanted"),
    [
        ("AvgLoadToCpuRequest", {"cpu": "500m", "memory": "2Gi"}),
        ("Percentile", {"cpu": "664m", "memory": "1336Mi"}),
    ],
)
async def test_usage_frees_room_for_a_waiting_pod(
    crds, kubelet, katalyst, client, history, shop, recommender, wanted
):
    await run_web(shop, requests={"cpu": "2", "memory": "2Gi"})
    live = Live(client, shop.name)
    await live.create(pod("waiting", "2500m"))
    async with katalyst(
        top={"scheduler": {}},
        spd={"prometheus": history},
        vpa={"prometheus": history, "resizePods": True},
    ):
        await live.refusal("waiting", "Insufficient cpu")
        policy = {"controlledResources": ["cpu", "memory"]}
        await shop.create(kvpa(recommender=recommender, policy=policy))
        assert await live.node_of("waiting") == "n1"
        await shop.expect(POD, "waiting", "status phase", "Running")
        await shop.expect(KVPA, "web", f"{APPLIED} status", "True")
    for name in ("web-0", "web-1"):
        assert await shop.get(POD, name, ACTUAL) == wanted
    assert not kubelet.rejections


async def test_a_guaranteed_pod_shrinks_and_grows_again_after_a_kill(
    crds, katalyst, client, history, shop, tmp_path
):
    def expect_memory(name, memory):
        size = {"cpu": "664m", "memory": memory}
        both = {"requests": size, "limits": size}
        return shop.expect(POD, name, "spec containers 0 resources", both)

    async def is_recorded():
        return await client.list(CONFIG_MAP, field_selector="metadata.name=oom-record")

    token = tmp_path / "token"  # each query fails while it is missing
    token.write_text("any")
    args = {"prometheus": history | {"bearerTokenFile": str(token)}, "resizePods": True}
    first, second = (f"web-{REVISION}-{suffix}" for suffix in ("b2xkq", "z9q4m"))
    size = {"cpu": "2", "memory": "2Gi"}
    policy = {
        "controlledResources": ["cpu", "memory"],
        "minAllowed": {"cpu": "1m", "memory": "1Mi"},
    }
    await shop.create(workload("web"), replica(first, requests=size, limits=size))
    await shop.create(kvpa(recommender="Percentile", policy=policy))
    async with katalyst(vpa=args):
        await expect_memory(first, "1336Mi")
        token.unlink()
        await shop.patch(POD, first, status=killed())
        await expect_memory(first, "1604Mi")
        await eventually(is_recorded)
    token.write_text("any")
    # Another process sees that kill beside the new size, and neither adds to it nor forgets it.
    await shop.remove(VPAREC, "web")
    await shop.create(replica(second, requests=size, limits=size))
    async with katalyst("resourcerecommender", vpa=args):
        await expect_memory(second, "1604Mi")


async def test_objects_outside_the_label_selector_are_left_alone(crds, katalyst, shop, blog):
    ours = {"team": "a"}
    for space, labels in ((shop, ours), (blog, {})):
        await space.create(replica("web-0"), workload("web", labels=labels, annotations=ENABLED))
        autoscaler = kvpa()
        autoscaler["metadata"]["labels"] = labels
        await advise(space, autoscaler, requests={"cpu": "1"})
    await blog.create(manifest(SPD, "kept", labels=ours, spec={"targetRef": target("web")}))
    args = {"vpa": {"resizePods": True}, "spd": {"cleanupDelay": "0s"}}
    async with katalyst(controllers={"labelSelector": "team=a"}, **args) as manager:
        await shop.expect(POD, "web-0", SPEC, {"cpu": "1"})
        await shop.expect(SPD, "web", "metadata labels", ours)
        await idle(manager)
    assert await blog.get(POD, "web-0", "metadata annotations") is None
    assert await blog.get(KVPA, "web", "status") is None
    assert [each.metadata.name for each in await blog.client.list(SPD, "blog")] == ["kept"]
