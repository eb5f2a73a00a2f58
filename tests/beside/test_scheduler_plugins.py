"""The real scheduler-plugins and moorage's drop-ins, on the same seeded inputs."""

import os
import random
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from moorage.sandbox.kubelet import SimulatedKubelet
from tests.beside.scheduler_plugins import placement
from tests.beside.scheduler_plugins.story import TEAMS, Story
from tests.differential.cluster_api import ClusterApi
from tests.differential.harness import compare
from tests.differential.scenario import SEED, Scenario, scaled
from tests.support.accounts import apply_rbac
from tests.support.cluster import connect
from tests.support.crds import use_crds
from tests.support.helm import manifests_in, of_kind, only
from tests.support.schedulers import MOORAGE

_VARIABLES = [f"SCHEDULER_PLUGINS_{name}" for name in ("SCHEDULER", "CONTROLLER", "SOURCE")]
SCHEDULER, CONTROLLER, SOURCE = map(os.environ.get, _VARIABLES)
pytestmark = pytest.mark.skipif(
    not (SCHEDULER and CONTROLLER and SOURCE), reason=f"set {', '.join(_VARIABLES)}"
)

REAL = [SCHEDULER], [CONTROLLER]
DROP_INS = [*MOORAGE, "kube-scheduler"], [*MOORAGE, "scheduler-plugins-controller"]
GROUPS = ("scheduling.x-k8s.io", "topology.node.k8s.io")

# By step: what the real programs come to, and what moorage does.
DELIBERATE = {
    "a burst overfills the zones": ({"bound small": 3}, {"bound small": 2}),
    "a sidecar fills a zone": ({"bound small": 1}, {}),
    "no zone lists memory": ({}, {"bound small": 1}),
}


async def test_filters_and_scores_agree(fresh_sandbox):
    scenario = Scenario(
        placement.prepare,
        scaled(5),
        placement.RULES,
        placement.DIFFERENCES,
        placement.PROFILES,
        program=SCHEDULER,
    )
    report = await compare(fresh_sandbox, scenario)
    assert report.compared["pods"] == scenario.rounds * placement.PODS_A_ROUND


@pytest.mark.timeout(1200)
async def test_gangs_quotas_and_statuses_agree_under_the_chart(fresh_sandbox, helm, tmp_path):
    chart = Path(SOURCE) / "manifests/install/charts/as-a-second-scheduler"
    rendered = manifests_in(helm.run("template", chart, "--namespace=default", "--include-crds"))
    crds = [
        c for c in of_kind(rendered, "CustomResourceDefinition") if c["spec"]["group"] in GROUPS
    ]
    sandbox = fresh_sandbox()
    async with connect(sandbox.kubeconfig) as client, SimulatedKubelet(client):
        await use_crds(client, crds, "chart")
        await apply_rbac(client, of_kind(rendered, "ClusterRole", "ClusterRoleBinding"))
        for team in TEAMS:
            await client.request("POST", "/api/v1/namespaces", {"metadata": {"name": team}})
        seen = []
        for programs in (REAL, DROP_INS):
            story = Story(ClusterApi(client), random.Random(SEED))
            with _running(sandbox, programs, rendered, tmp_path):
                await story.tell()
            seen.append(story.seen)
    theirs, ours = seen
    assert theirs.keys() == ours.keys()
    differing = {step: _differences(theirs[step], ours[step]) for step in ours}
    wasteful = [step for step, pair in differing.items() if _evicted_more(*pair)]
    print(f"seed {SEED}: compared {len(ours)} steps; upstream evicted more in {wasteful}")
    unexpected = [
        f"{step}: real {pair[0]}, moorage {pair[1]}"
        for step, pair in differing.items()
        if pair != DELIBERATE.get(step, ({}, {})) and step not in wasteful
    ]
    assert not unexpected, "\n".join(unexpected)


def _differences(theirs, ours):
    keys = {key for key in theirs | ours if theirs.get(key) != ours.get(key)}
    return tuple({key: state[key] for key in keys & state.keys()} for state in (theirs, ours))


def _evicted_more(theirs, ours):
    """Whether upstream only left fewer of the borrower's pods running, as it now and then does."""
    bound, used = f"bound {TEAMS[0]}", f"used {TEAMS[0]}/quota"
    return ours.keys() == {bound, used} and theirs.get(bound, 0) < ours[bound]


def _running(sandbox, programs, rendered, folder):
    def kubeconfig(role):
        return str(
            sandbox.kubeconfig_for(f"system:serviceaccount:default:scheduler-plugins-{role}")
        )

    (text,) = only(rendered, "ConfigMap")["data"].values()
    connection = {"clientConnection": {"kubeconfig": kubeconfig("scheduler")}}
    file = folder / "scheduler.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(text) | connection))
    ports = [f"--{name}Addr=127.0.0.1:{sandbox.free_port()}" for name in ("metrics", "probe")]
    commands = {
        "scheduler": [*programs[0], f"--config={file}", "--secure-port=0"],
        "controller": [*programs[1], f"--kubeconfig={kubeconfig('controller')}", *ports],
    }
    stack = ExitStack()
    for name, command in commands.items():
        process = sandbox.spawn(name, command)
        stack.callback(process.kill)
        stack.callback(process.check)
    return stack
