"""The drop-in with the files and under the roles of scheduler-plugins' charts."""

import asyncio

import pytest
from typer.testing import CliRunner

from moorage.api.pod_group import GROUP_LABELS, OLD_POD_GROUP
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES
from moorage.cli import app
from moorage.compat.any_config import load_any_config
from moorage.crds import crd_manifests
from moorage.errors import UserError
from moorage.runtime import logs
from moorage.snapshot.save import save
from moorage.snapshot.take import take_snapshot
from tests.compat.kube_scheduler.inputs import plugin_set, saved, with_profile, write_ours
from tests.support import storage
from tests.support.builders import gang, node, pod, pod_group, quota
from tests.support.cluster import connect
from tests.support.controllers import Place, as_old
from tests.support.crds import use_crds
from tests.support.live import Live
from tests.support.roles import grant_rules
from tests.support.scheduler_plugins import DEFAULT_PLUGINS, NAME, NEWEST, OLDEST
from tests.support.schedulers import Schedulers
from tests.support.topology import aligned, topology

MATCH = "NodeResourceTopologyMatch"
OURS = {"schedulerName": NAME}


def test_the_default_profile_is_taken_whole(load, tmp_path):
    translation = load(NEWEST.file)
    assert not translation.warnings
    assert translation.profile.plugins.keys() >= set(DEFAULT_PLUGINS)
    assert translation.profile.stages["queueSort"] == ["PrioritySort"]  # in Coscheduling's stead
    write_ours(tmp_path / "written.yaml", f"--config={saved(NEWEST.file, tmp_path)}")
    again = load(f"--config={tmp_path / 'written.yaml'}").profile
    assert again.stages == translation.profile.stages
    assert all(again.plugins[n] == translation.profile.plugins[n] for n in DEFAULT_PLUGINS)


def test_a_filter_alone_counts_the_pods_that_it_places(load):
    profile = load(with_profile("v1beta3", filter=plugin_set(MATCH))).profile
    assert MATCH in profile.stages["reserve"]
    assert MATCH not in profile.stages["score"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("cacheResyncPeriodSeconds", 5), ("discardReservedNodes", True), ("cache", {"a": "b"})],
)
def test_the_arguments_of_upstreams_caches_are_needless(load, key, value):
    args = {MATCH: {key: value, "scoringStrategy": {"type": "LeastNUMANodes"}}}
    translation = load(with_profile(multiPoint=plugin_set(MATCH), args=args))
    assert translation.profile.plugins[MATCH].args.scoring_strategy.type == "LeastNUMANodes"
    [warning] = translation.warnings
    assert f"args.{key} is ignored: pods that" in warning


@pytest.mark.parametrize(
    ("plugin", "args", "field"),
    [
        (MATCH, {"scoringStrategy": {"type": "Random"}}, "scoringStrategy.type"),
        (MATCH, {"namespaces": ["a"]}, "namespaces"),
        ("NodeResourcesAllocatable", {"mode": "least"}, "mode"),
        ("NodeResourcesAllocatable", {"resources": [{"name": "cpu", "weight": 0}]}, "weight"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(load, plugin, args, field):
    with pytest.raises(UserError, match=rf"pluginConfig\[0\].args.*{field}"):
        load(with_profile(multiPoint=plugin_set(plugin), args={plugin: args}))


@pytest.mark.parametrize("name", ["TargetLoadPacking", "PreemptionToleration", "QOSSort"])
def test_a_plugin_that_is_not_included_is_named_as_such(load, name):
    with pytest.raises(UserError, match=f'"{name}" is a plugin of scheduler-plugins') as error:
        load(with_profile(multiPoint=plugin_set(name)))
    assert "did you mean" not in str(error.value)


async def test_both_charts_on_a_real_server(fresh_sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "configure", lambda _: None)
    sandbox = fresh_sandbox()
    async with connect(sandbox.kubeconfig) as client:
        crds = crd_manifests(["scheduler-plugins", "resource-topology"])
        await use_crds(client, [*crds, *map(as_old, crd_manifests())], "charts")
        live, place = Live(client, "default"), Place(client, "default")
        await live.create(node("small", "8"), node("large", "32"))
        for user, chart, check in (("old", OLDEST, _oldest), ("new", NEWEST, _newest)):
            await grant_rules(client, user, chart.role)
            kubeconfig = sandbox.kubeconfig_for(user)
            file = chart.file | {"clientConnection": {"kubeconfig": str(kubeconfig)}}
            with Schedulers(sandbox) as schedulers:
                flags = [f"--config={saved(file, tmp_path)}", "--port=0"]
                process = schedulers.kube_scheduler("moorage", kubeconfig, *flags)
                await check(live, place, tmp_path)
                assert "Traceback" not in process.output()
            await place.clear()


async def _oldest(live, place, _):
    group = pod_group("g", 2) | {"apiVersion": OLD_POD_GROUP.api_version}
    members = [pod(f"m{n}", labels={GROUP_LABELS[OLD_POD_GROUP]: "g"}, **OURS) for n in range(2)]
    await place.create(group, *members, storage.user("user", "data", **OURS))
    classes = "/apis/storage.k8s.io/v1/storageclasses"
    await live.client.request("POST", classes, storage.storage_class("fast"))
    claims = "/api/v1/namespaces/default/persistentvolumeclaims"
    await live.client.request("POST", claims, storage.claim("data", "fast"))
    assert all([await live.node_of("m0"), await live.node_of("m1")])
    await live.refusal("user", "lacks the right to list and watch csidrivers.storage.k8s.io")


async def _newest(live, place, tmp_path):
    await live.client.create(RESOURCE_TOPOLOGIES[0], topology("large", {"cpu": 16}, {"cpu": 16}))
    await place.create(quota("default", {"cpu": "40", "memory": "9Gi"}), *gang("g", 2, "1", **OURS))
    assert [await live.node_of(f"g-{n}") for n in range(2)] == ["small", "small"]
    await place.create(aligned("wide", 20, **OURS), pod("over", "39", **OURS))
    await live.refusal("wide", "1 cannot align container")
    await live.refusal("over", "ElasticQuota default/quota")
    await _explains_from_a_snapshot(live, tmp_path)
    zones = topology("large", {"cpu": 32})["zones"]
    await live.client.patch(RESOURCE_TOPOLOGIES[0], "large", {"zones": zones})
    assert await live.node_of("wide") == "large"


async def _explains_from_a_snapshot(live, folder):
    file, snapshot = saved(NEWEST.file, folder, "default.json"), folder / "cluster.json"
    save(await take_snapshot(live.client, load_any_config(file).scheduler), snapshot)
    command = ["explain", "default/wide", str(snapshot), f"--config={file}"]
    result = await asyncio.to_thread(CliRunner().invoke, app, command, catch_exceptions=False)
    assert "cannot align container" in result.stdout, result.stderr
