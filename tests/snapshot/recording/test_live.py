import asyncio
import gzip
import json
import signal
import stat
import sys
from contextlib import asynccontextmanager

import pytest
from typer.testing import CliRunner

from moorage.api.job import JOB
from moorage.api.meta import parse_time
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.cli import app
from moorage.config.model import SchedulerSettings
from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden
from moorage.sandbox.kubelet import SimulatedKubelet
from moorage.snapshot.recording import recorder
from tests.snapshot.recording.tape import Replayed, batch, documented_rules
from tests.snapshot.test_taking import ANNOTATIONS, SECRET, TELLING
from tests.support.accounts import RBAC
from tests.support.builders import node, owned
from tests.support.cluster import connect
from tests.support.live import Live, running
from tests.support.volcano import job, queue
from tests.support.volcano_live import live_jobs
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _prompt_writes(monkeypatch):
    monkeypatch.setattr(recorder, "WRITE_SECONDS", 0)


class Written:
    def __init__(self):
        self.text, self.stop = b"", asyncio.Event()

    def write(self, lines):
        self.text += lines

    def entries(self, name):
        return [e for e in map(json.loads, self.text.splitlines()) if e.get("entry") == name]

    async def count(self, name, count):
        await eventually(lambda: len(self.entries(name)) == count, message=f"{count} {name}")

    async def replayed(self, folder):
        (folder / "r.jsonl").write_bytes(self.text)
        return await asyncio.to_thread(Replayed, folder / "r.jsonl")


@asynccontextmanager
async def recording(kubeconfig):
    written = Written()
    async with connect(kubeconfig) as client:
        work = recorder.record(client, SchedulerSettings(), 600, written.write, written.stop)
        written.task = asyncio.create_task(work)
        try:
            await eventually(lambda: written.text or written.task.done())
            yield written
        finally:
            written.stop.set()
            written.summary = await written.task


def rule(resources, verbs=("list", "watch")):
    return {"apiGroups": ["*"], "resources": resources, "verbs": verbs}


async def reader(sandbox, client, user, *rules):
    """The kubeconfig of a user with these rules, once they are in force."""
    named = {"metadata": {"name": user}}
    binding = {"subjects": [{"kind": "User", "name": user}]}
    binding["roleRef"] = {"kind": "ClusterRole", "name": user}
    await client.request("POST", f"{RBAC}/clusterroles", named | {"rules": rules})
    await client.request("POST", f"{RBAC}/clusterrolebindings", named | binding)
    kubeconfig = sandbox.kubeconfig_for(user)
    async with connect(kubeconfig) as own:

        async def in_force():
            try:
                return await own.list(POD) is not None
            except Forbidden:
                return False

        await eventually(in_force)
    return kubeconfig


async def bind(live, name, to):
    path = f"/api/v1/namespaces/{live.namespace}/pods/{name}/binding"
    await live.client.request("POST", path, {"metadata": {"name": name}, "target": {"name": to}})


async def finish(live, name):
    patch = {"status": {"phase": "Succeeded"}}
    await live.client.patch(POD, name, patch, live.namespace, subresource="status")


async def start_command(sandbox, name, file, *options):
    command = [sys.executable, "-m", "moorage", "record", str(file), *map(str, options)]
    process = sandbox.spawn(name, command)
    await eventually(lambda: "Ctrl-C" in process.output() or process.returncode is not None, 90)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_the_command_only_reads_keeps_no_secret_and_ends_on_a_signal(
    clean_cluster, client, namespace, tmp_path, number
):
    live, file = Live(client, namespace), tmp_path / "day.jsonl.gz"
    file.write_text("old")
    kubeconfig = await reader(clean_cluster, client, namespace, *documented_rules())
    limits = {"activeDeadlineSeconds": 600, "terminationGracePeriodSeconds": 7}

    async def create(name):
        telling = batch(name, containers=[TELLING], annotations=ANNOTATIONS, **limits)
        template = {"metadata": {"annotations": ANNOTATIONS}, "spec": telling["spec"]}
        spec = {"template": template, "activeDeadlineSeconds": 900}
        await client.create(
            JOB,
            {"metadata": telling["metadata"] | {"namespace": namespace}, "spec": spec},
            namespace,
        )
        await live.create(owned(telling, name=name))

    await live.create(node("n"))
    await create("early")
    options = "--kubeconfig", kubeconfig, "--keep-annotation", "example.com/*"
    process = await start_command(clean_cluster, f"record-{namespace}", file, *options)
    await create("late")
    await bind(live, "late", "n")
    await finish(live, "late")
    assert file.read_text() == "old"
    process.send_signal(number)
    assert await asyncio.to_thread(process.wait, 60) == 0
    assert process.output().startswith(f"moorage: recording to {file}.partial for 24h")
    assert process.output().endswith(
        ": 1 pod at the start, then 1 arrival and 1 end\n"
        f"moorage: replay it with: moorage simulate {file} --replay\n"
    )
    assert (list(tmp_path.iterdir()), stat.S_IMODE(file.stat().st_mode)) == ([file], 0o600)
    text = gzip.decompress(file.read_bytes()).decode()
    assert SECRET not in text
    assert '"example.com/cost":"3"' in text
    assert '"activeDeadlineSeconds":900' in text
    assert text.count('"activeDeadlineSeconds":600') == 1  # though each has a token of its own
    played = await asyncio.to_thread(Replayed, file)
    spec = played.outcome.pods[f"{namespace}/late"].spec
    kept = spec.restart_policy, spec.active_deadline_seconds, spec.termination_grace_period_seconds
    assert kept == ("Never", 600, 7)
    assert [played.times[name][2] is None for name in ("early", "late")] == [True, False]


async def test_a_killed_recorder_leaves_a_file_that_replays_and_is_not_overwritten(
    clean_cluster, client, namespace, tmp_path
):
    await Live(client, namespace).create(node("n"), batch("p"))
    file, draft = tmp_path / "r.gz", tmp_path / "r.gz.partial"
    (await start_command(clean_cluster, f"record-{namespace}", file)).kill()
    played = await asyncio.to_thread(Replayed, draft)
    assert (list(played.times), "had not finished" in played.notes) == (["p"], True)
    again = await start_command(clean_cluster, f"again-{namespace}", file)
    assert (again.returncode, "holds an unfinished recording" in again.output()) == (1, True)


async def test_the_time_runs_out_and_a_dash_is_standard_output(clean_cluster):
    command = [sys.executable, "-m", "moorage", "record", "-", "--for", "1s"]
    process = await asyncio.create_subprocess_exec(
        *command, "--kubeconfig", str(clean_cluster.kubeconfig), stdout=asyncio.subprocess.PIPE
    )
    last = json.loads((await process.communicate())[0].splitlines()[-1])
    assert (process.returncode, last["last"], last["at"] >= 1) == (0, True, True)


async def test_what_happened_out_of_sight_is_recorded_once_after_a_relist(
    clean_cluster, client, namespace, proxy, tmp_path
):
    live = Live(client, namespace)
    await live.create(node("n"), *map(batch, ("stays", "ends", "goes", "twice")))
    async with recording(proxy.kubeconfig) as written:
        await live.create(batch("seen"))
        await written.count("arrived", 5)
        assert proxy.silence_watches("/api/v1/pods") == 1
        await bind(live, "ends", "n")
        await finish(live, "ends")
        await live.remove("goes"), await live.remove("twice")
        await live.create(batch("twice"), batch("unseen"))
        await bind(live, "unseen", "n")
        proxy.expire_watch("/api/v1/pods")
        proxy.cut_watches("/api/v1/pods")
        await written.count("arrived", 7)
    played = await written.replayed(tmp_path)
    ended = {name: times[2] is not None for name, times in played.times.items()}
    assert [name for name in ended if ended[name]] == ["ends", "goes", "twice"]
    assert [name for name in ended if not ended[name]] == ["seen", "stays", "twice~2", "unseen"]
    assert f"{namespace}/unseen" in played.outcome.placements  # it did not name its node
    assert {request.method for request in proxy.requests} <= {"GET", "WATCH"}


async def test_an_outage_is_counted(clean_cluster, proxy, tmp_path):
    async with recording(proxy.kubeconfig) as written:
        await eventually(lambda: proxy.open_watches("/api/v1/pods"))
        failing = proxy.answer("WATCH", "/api/v1/pods", 500, times=10**6)
        before = len(proxy.seen("WATCH", "/api/v1/pods"))
        proxy.cut_watches("/api/v1/pods")
        await eventually(lambda: len(proxy.seen("WATCH", "/api/v1/pods")) > before + 1)
        failing.remove()
        await eventually(lambda: proxy.open_watches("/api/v1/pods"))
    assert written.summary.unseen > 0
    assert "of lost contact" in (await written.replayed(tmp_path)).notes


async def test_a_real_preemption_is_left_to_the_replay(clean_cluster, client, namespace, tmp_path):
    live = Live(client, namespace)
    await live.create(node("n", "1"))
    urgent = batch("urgent", priorityClassName="system-cluster-critical")
    async with (
        recording(clean_cluster.kubeconfig) as written,
        running(clean_cluster.kubeconfig),
        SimulatedKubelet(client),
    ):
        await live.create(owned(batch("victim")))
        await live.node_of("victim")
        await live.create(urgent)
        await live.node_of("urgent")
        await live.create(owned(batch("replacement")))
        await live.remove("urgent")
        await live.node_of("replacement")
    played = await written.replayed(tmp_path)
    assert set(played.times) == {"victim", "urgent"}
    assert [each.pod for each in played.outcome.evictions] == [f"{namespace}/victim"]
    assert played.outcome.placements[f"{namespace}/victim"] == "n"


async def test_nodes_queues_and_groups_that_come_later_are_played(clean_cluster, tmp_path):
    async with live_jobs(clean_cluster) as live, recording(clean_cluster.kubeconfig) as written:
        name = live.namespace
        await live.create(node("n"), queue(name, capability={"cpu": "2"}))
        await live.client.patch(NODE, "n", {"spec": {"taints": None}})
        await live.create(*job("a", 2, queue=name), *job("b", 1, queue=name))
        await written.count("arrived", 3)
        written.stop.set()
        await written.task
    (tmp_path / "r").write_bytes(written.text)
    played = await asyncio.to_thread(Replayed, tmp_path / "r", until="1m")
    assert sorted(played.outcome.placements) == [f"{name}/a-t-0", f"{name}/a-t-1"]
    assert "capability" in played.outcome.unschedulable[f"{name}/b-t-0"]


async def test_kinds_that_may_not_be_read_are_gaps(clean_cluster, client, namespace, proxy):
    await Live(client, namespace).create(node("n"))
    async with recording(await reader(clean_cluster, client, namespace, rule(["pods"]))) as written:
        pass
    gaps = json.loads(written.text.splitlines()[0])["missing"]
    assert {"resource": "nodes", "reason": "Forbidden"} in gaps
    proxy.answer("WATCH", "/api/v1/nodes", 403, times=10**6)
    async with recording(proxy.kubeconfig) as written:
        pass
    gaps = json.loads(written.text.splitlines()[0])["missing"]
    assert {"resource": "nodes", "reason": "NotWatched"} in gaps
    assert "Node" in [each["kind"] for each in written.entries("put")]


async def test_without_the_right_to_watch_pods_it_says_so_at_once(sandbox, client, namespace):
    kubeconfig = await reader(sandbox, client, namespace, rule(["*"], ["list"]))
    with pytest.raises(UserError, match="needs the right to list and watch pods"):
        async with recording(kubeconfig):
            pass


async def test_it_ends_when_it_is_full(clean_cluster, client, namespace, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_PODS", 2)
    async with recording(clean_cluster.kubeconfig) as written:
        await Live(client, namespace).create(batch("a"), batch("b"))
        await eventually(written.task.done)
    assert (written.summary.is_full, written.entries("checkpoint")[-1]["last"]) == (True, True)


async def test_times_go_by_the_servers_clock(clean_cluster, client, namespace, monkeypatch):
    await Live(client, namespace).create(batch("p"))
    created = parse_time((await client.get(POD, "p", namespace)).metadata.creation_timestamp)
    assert await client.server_time() >= created
    real = Client.server_time

    async def ahead(client):
        return await real(client) + 7200

    monkeypatch.setattr(Client, "server_time", ahead)
    async with recording(clean_cluster.kubeconfig) as written:
        pass
    assert parse_time(json.loads(written.text.splitlines()[0])["takenAt"]) > created + 7000


@pytest.mark.parametrize(("period", "complaint"), [("0", "is zero"), ("1d", "is not a duration")])
def test_a_bad_period_is_refused(tmp_path, period, complaint):
    with pytest.raises(UserError, match=f"--for: .*{complaint}"):
        CliRunner().invoke(
            app, ["record", str(tmp_path / "r"), "--for", period], catch_exceptions=False
        )
