import json

from moorage.api.config_map import CONFIG_MAP
from moorage.api.katalyst.recommends import RESOURCE_RECOMMEND as REC
from moorage.api.pod import POD
from moorage.api.workloads import DAEMON_SET, DEPLOYMENT, STATEFUL_SET
from moorage.controllers.katalyst.rounds import Rounds
from moorage.files.documents import read_document
from tests.controllers.katalyst.sizing.support import (
    assert_no_writes,
    drop_in,
    killed,
    rec,
    replica,
    workload,
)
from tests.support.controllers import alone, configuration
from tests.support.managers import readiness
from tests.support.permissions import grant_required
from tests.support.waiting import eventually

REQUESTS = "status recommendResources containerRecommendations 0 requests"
TARGET = f"{REQUESTS} target"
PROVIDED = "status conditions RecommendationProvided"
LOOPS = "resourcerecommender", "resourcerecommender-oom"
NATIVE = configuration(**alone("resourcerecommender"))


async def kill(space, name, app, memory):
    await space.create(replica(name, app, requests={"memory": memory}))
    await space.patch(POD, name, status=killed())


async def test_the_worked_example(either_crds, sandbox, client, history, shop, blog):
    user = f"recommender-{either_crds}"
    await grant_required(client, user, NATIVE)
    address = f"--resourcerecommend-prometheus-address={history['address']}"
    flags = sandbox.kubeconfig_for(user), "--controllers=resourcerecommender", address
    for space in (shop, blog):
        await space.create(workload("web"), rec("web"))
    async with drop_in(*flags):
        await shop.expect(REC, "web", TARGET, {"cpu": "664m", "memory": "1336Mi"})
        await blog.expect(REC, "web", TARGET, {"cpu": "2721m", "memory": "349Mi"})
        conditions = await shop.get(REC, "web", "status conditions")
        assert [(each["type"], each["status"]) for each in conditions] == [
            ("Initialized", "True"),
            ("RecommendationProvided", "True"),
            ("Validated", "True"),
        ]

        await kill(shop, "web-api-6f6d8c9b7-k2m4n", "web-api", "8Gi")
        await kill(shop, "web-7c4bd9f58-b2xkq", "web", "1500Mi")
        await kill(shop, "web-7c4bd9f58-z9q4m", "web", "2Gi")
        await shop.expect(REC, "web", TARGET, {"cpu": "664m", "memory": "2458Mi"})

        async def recorded():
            [record] = await client.list(CONFIG_MAP, field_selector="metadata.name=oom-record") or [
                None
            ]
            return record and len(json.loads(record.data["oom-data"])) == 3

        await eventually(recorded)
    await shop.remove(POD, "web-7c4bd9f58-z9q4m")
    async with drop_in(*flags) as manager:
        await assert_no_writes(manager, *LOOPS)
        # The kill outlasts its pod and the process.
        bounded = rec("web", policies={"app": [{"resourceName": "memory", "maxAllowed": "2Gi"}]})
        await shop.patch(REC, "web", spec=bounded["spec"])
        wanted = {"target": {"memory": "2Gi"}, "uncappedTarget": {"memory": "2458Mi"}}
        await shop.expect(REC, "web", REQUESTS, wanted)
    assert await blog.get(REC, "web", f"{TARGET} memory") == "349Mi"


async def test_each_object_gets_its_own_answer(crds, katalyst, history, shop):
    await shop.create(workload("log.agent", DAEMON_SET), rec("log.agent", DAEMON_SET))
    for name in ("db", "young", "idle", "unknown"):
        await shop.create(workload(name, STATEFUL_SET), rec(name, STATEFUL_SET))
    await shop.create(rec("web"), rec("theirs", algorithm={"recommender": "another"}))
    async with katalyst(resourcerecommender={"prometheus": history}):
        await shop.expect(REC, "log.agent", TARGET, {"cpu": "143m", "memory": "137Mi"})
        # One hour's peak of 8Gi is less than a tenth of the weight.
        await shop.expect(REC, "db", TARGET, {"cpu": "1321m", "memory": "1336Mi"})
        for name, why in {
            "young": "has less than 24 hours of the cpu usage of container app",
            "idle": "has no cpu usage of container app from the last 24 hours",
            "unknown": "has no cpu usage of container app",
        }.items():
            await shop.expect(REC, name, f"{PROVIDED} message", f"Prometheus {why}")
        await shop.expect(REC, "web", "status conditions 0 reason", "WorkloadNotFound")
        await shop.create(workload("web"))
        await shop.expect(REC, "web", f"{TARGET} cpu", "664m")
        await shop.remove(DEPLOYMENT, "web")
        await shop.expect(REC, "web", "status conditions 0 reason", "WorkloadNotFound")
    assert await shop.get(REC, "web", f"{TARGET} cpu") == "664m"
    assert await shop.get(REC, "theirs", "status") is None
    async with katalyst(resourcerecommender={"prometheus": history}) as manager:
        await assert_no_writes(manager, *LOOPS)


async def test_upstreams_example_is_held_to_its_bounds(crds, katalyst, history, shop, upstream):
    example = read_document(upstream / "katalyst" / "examples" / "resource-recommend.yaml")
    example["metadata"]["name"] = example["spec"]["targetRef"]["name"] = "web"
    await shop.create(workload("web"), example)
    async with katalyst(resourcerecommender={"prometheus": history}):
        await shop.expect(REC, "web", TARGET, {"cpu": "1", "memory": "1130Mi"})
    assert await shop.get(REC, "web", f"{REQUESTS} uncappedTarget cpu") == "562m"


async def test_an_outage_keeps_the_last_advice(
    crds, katalyst, history, shop, tmp_path, monkeypatch
):
    monkeypatch.setattr(Rounds, "first_retry_seconds", 0.05)
    token = tmp_path / "token"  # each query fails while it is missing
    token.write_text("any")
    args = {"prometheus": history | {"bearerTokenFile": str(token)}, "percentile": {"period": "1s"}}
    await shop.create(workload("web"), rec("web"))
    async with katalyst(resourcerecommender=args) as manager:
        await shop.expect(REC, "web", f"{PROVIDED} status", "True")
        token.unlink()
        await shop.expect(REC, "web", f"{PROVIDED} reason", "RecommendationNotReady")
        assert await shop.get(REC, "web", TARGET) == {"cpu": "664m", "memory": "1336Mi"}
        assert "resourcerecommender ok, but lacks Prometheus" in readiness(manager)[1]
        token.write_text("any")
        await shop.expect(REC, "web", f"{PROVIDED} status", "True")
        assert "lacks" not in readiness(manager)[1]


async def test_it_says_what_it_lacks_and_leaves_an_unreadable_record(crds, katalyst, client, shop):
    record = {"metadata": {"name": "oom-record"}, "data": {"oom-data": "[{"}}
    await client.create(CONFIG_MAP, record, "kube-system")
    await kill(shop, "web-7c4bd9f58-z9q4m", "web", "2Gi")
    await shop.create(workload("web"), rec("web"))
    async with katalyst("resourcerecommender") as manager:
        reason = "status conditions Initialized reason"
        await shop.expect(REC, "web", reason, "DataProcessRegisterFailed")
        lacks = "lacks Prometheus and the ConfigMap kube-system/oom-record"
        await eventually(lambda: lacks in readiness(manager)[1])
    assert (await client.get(CONFIG_MAP, "oom-record", "kube-system")).data == record["data"]
