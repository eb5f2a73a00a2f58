import asyncio
import gzip
import json
import stat

from typer.testing import CliRunner

from moorage.api.job import JOB
from moorage.api.storage import CLAIM
from moorage.api.workloads import REPLICA_SET
from moorage.cli import app
from moorage.config.model import SchedulerSettings
from moorage.runtime import logs
from moorage.simulate.run import simulate_files
from moorage.snapshot.save import save
from moorage.snapshot.take import take_snapshot
from tests.runtime.support import grant
from tests.support.builders import container, node, pod
from tests.support.cluster import connect
from tests.support.live import Live, running
from tests.support.storage import claim, mounts
from tests.support.volcano import job, queue
from tests.support.volcano_live import live_jobs
from tests.support.waiting import eventually

SECRET = "hunter2"
TELLING = container(
    cpu="1", env=[{"name": "PASSWORD", "value": SECRET}], command=[SECRET], args=[SECRET]
)
ANNOTATIONS = {
    "kubectl.kubernetes.io/last-applied-configuration": SECRET,
    "kubernetes.io/change-cause": f"kubectl set env PASSWORD={SECRET}",
    "volcano.sh/template": json.dumps({"containers": [TELLING]}),
    "volcano.sh/preemptable": "false",
    "example.com/cost": "3",
}


async def test_a_snapshot_holds_no_secret_and_decides_as_the_scheduler_does(
    clean_cluster, client, namespace, tmp_path, monkeypatch
):
    monkeypatch.setattr(logs, "configure", lambda _: None)
    live, file = Live(client, namespace), tmp_path / "cluster.json.gz"
    web = pod("web", containers=[TELLING])
    marks = ANNOTATIONS | {"example.com/cost": namespace}  # other tests leave workloads behind
    web["metadata"]["annotations"] = marks
    template = {"metadata": {"labels": {"a": "b"}, "annotations": marks}, "spec": web["spec"]}
    spec = {"replicas": 5, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    await client.create(REPLICA_SET, {"metadata": {"name": "idle"}, "spec": spec}, namespace)
    once = template | {"spec": web["spec"] | {"restartPolicy": "Never"}}
    await client.create(JOB, {"metadata": {"name": "once"}, "spec": {"template": once}}, namespace)
    await client.create(CLAIM, claim("data", "", metadata={"namespace": namespace}), namespace)
    secret = {"metadata": {"name": "s"}, "stringData": {"password": SECRET}}
    await client.request("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)
    theirs = pod("theirs", "4", schedulerName="other")
    waiting = [pod("big", "9"), pod("db", volumes=mounts("data"))]
    await live.create(node("small", "1"), node("large"), theirs, web, *waiting)

    command = ["snapshot", str(file), "--kubeconfig", str(clean_cluster.kubeconfig)]
    command += ["--keep-annotation", "example.com/*", "--keep-annotation", "kubectl*"]
    result = await asyncio.to_thread(CliRunner().invoke, app, command, catch_exceptions=False)
    assert "4 Pod, 2 Node" in result.stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    text = gzip.decompress(file.read_bytes()).decode()
    assert SECRET not in text
    kept = f'"annotations":{{"example.com/cost":"{namespace}","volcano.sh/preemptable":"false"}}'
    assert text.count(kept) == 2

    outcome = (await asyncio.to_thread(simulate_files, [file], [], None, 0)).runs[0].outcome
    async with running(clean_cluster.kubeconfig):
        assert outcome.placements == {f"{namespace}/web": await live.node_of("web")}
        assert outcome.unschedulable == {
            f"{namespace}/{name}": (await live.refusal(name)).message for name in ("big", "db")
        }


async def test_a_reader_with_few_rights_gets_the_rest_and_a_list_of_gaps(
    sandbox, client, namespace
):
    user = f"reader-{namespace}"
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}
    await grant(client, namespace, user, rule | {"nonResourceURLs": []})
    async with connect(sandbox.kubeconfig_for(user)) as reader:

        async def taken():
            snapshot = await take_snapshot(reader, SchedulerSettings())
            return snapshot.lists and snapshot

        snapshot = await eventually(taken)
        assert [each.kind for each in snapshot.lists] == ["Namespace"]
        assert {"pods", "nodes", "resourcequotas"} <= set(snapshot.forbidden)
        assert "queues.scheduling.volcano.sh" in [gap.resource for gap in snapshot.missing]


async def test_volcanos_kinds_are_saved_where_they_are_served(clean_cluster, tmp_path):
    async with live_jobs(clean_cluster) as live:
        small = queue(live.namespace, capability={"cpu": "1"})
        await live.create(node("n"), small, *job("j", 2, queue=live.namespace))
        save(await take_snapshot(live.client, SchedulerSettings()), tmp_path / "s.json")
    command = ["explain", f"{live.namespace}/j", str(tmp_path / "s.json")]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "is at its capability: cpu: 0 in use + 2 requested > 1" in result.stdout
