"""The real JobSet, LeaderWorkerSet and KubeRay controllers, and the samples of every kind."""

import json
import re
from contextlib import suppress
from functools import partial

import pytest
import yaml

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.errors import UserError
from moorage.files.documents import read_documents
from moorage.kube.errors import KubeError
from moorage.sandbox.kubelet import SimulatedKubelet
from moorage.simulate.findings import Findings
from moorage.simulate.load import load_scenario
from moorage.simulate.workloads.controllers import COMPOSED
from moorage.simulate.workloads.others import is_at_rest
from tests.beside.operators import programs
from tests.beside.operators.pods import essentials
from tests.simulate.inputs import load
from tests.simulate.whatif.support import ask
from tests.support.cluster import connect
from tests.support.live import running
from tests.support.owners import AS_GANGS, GROWING, RACK, seat
from tests.support.waiting import eventually

KINDS = {(kind.api_version, kind.name): kind for kind in COMPOSED}
PROJECTS = {
    "JobSet": "JOBSET",
    "LeaderWorkerSet": "LWS",
    "RayCluster": "KUBERAY",
    "RayJob": "KUBERAY",
}


async def submit(client, manifest, namespace):
    metadata = manifest["metadata"] | {"namespace": namespace}
    await client.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    kind = KINDS[manifest["apiVersion"], manifest["kind"]]
    await client.create(kind, manifest := manifest | {"metadata": metadata}, namespace)
    return manifest


async def pods_in(client, namespace):
    return [pod for pod in await client.list(POD) if pod.metadata.namespace == namespace]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("project", ["JOBSET", "LWS", "KUBERAY"])
async def test_each_starts_whole_and_as_simulated(fresh_sandbox, project):
    programs.located(project)
    sandbox = fresh_sandbox(controller_manager=True)
    async with connect(sandbox.kubeconfig) as client, SimulatedKubelet(client, job_seconds=900):
        await programs.start(project, sandbox, client)
        # The pod that submits a RayJob names no scheduler.
        profiles = [*AS_GANGS["profiles"], {"schedulerName": "default-scheduler"}]
        async with running(sandbox.kubeconfig, profiles=profiles):
            for number, (name, (owner, racks, bound)) in enumerate(GROWING.items()):
                if PROJECTS[owner["kind"]] == project:
                    await _grow(client, await submit(client, owner, f"team-{number}"), racks, bound)
                    print(f"{name}: agrees")


async def _grow(client, owner, racks, bound):
    """Add one node at a time, and in the end close them all to the next workload."""
    namespace, nodes = owner["metadata"]["namespace"], []
    for rack, expected in zip(racks, bound, strict=True):
        nodes.append(seat(f"{len(nodes)}-{namespace}", f"{rack}-{namespace}"))
        await client.create(NODE, nodes[-1])
        simulated = ask([*nodes, owner], AS_GANGS)
        await eventually(partial(_has_settled, client, namespace, simulated, int(expected)), 90)
    followed = RACK if "exclusive" in json.dumps(owner) else ""
    made = await pods_in(client, namespace)
    assert essentials(made, followed) == essentials(simulated.pods.values(), followed)
    for node in nodes:
        await client.patch(NODE, node["metadata"]["name"], {"spec": {"unschedulable": True}})


async def _has_settled(client, namespace, simulated, expected):
    """Every pod that the simulation made is there, and each that waits was told the same."""
    pods = await pods_in(client, namespace)
    told = (pod.status.condition("PodScheduled") for pod in pods if not pod.spec.node_name)
    why = [each for each in simulated.unschedulable.values() if "is not made until" not in each]
    assert sum(pod.status.phase == "Running" for pod in pods) == expected
    assert _gist(each.message if each else "not yet tried" for each in told) == _gist(why)
    return True


def _gist(messages):
    """How many pods are needed. The rest depends on generated names, and on earlier nodes."""
    varying = r'team-\S+|subgroup "\S+|(pod\(s\) placed|nodes in one|0/\d+ nodes).*'
    return sorted(re.sub(varying, "", each) for each in messages)


def samples(source, folders):
    """Each file that has workloads, with those."""
    for folder in folders.split():
        for file in sorted((source / folder).rglob("*.y*ml")):
            with suppress(yaml.YAMLError):  # a template
                documents = [each for each in programs.documents_in(file) if isinstance(each, dict)]
                own = [d for d in documents if (d.get("apiVersion"), d.get("kind")) in KINDS]
                if own:
                    yield file, own


SAMPLES = {
    "JOBSET": "examples site/static/examples",
    "LWS": "config/samples docs/examples",
    "KUBERAY": "ray-operator/config/samples",
    "TRAINER": "examples",
    "TRAINING_OPERATOR": "examples",
    "MPI_OPERATOR": "examples",
    "SPARK_OPERATOR": "examples",
    "MOORAGE_VOLCANO": "example",
}
# These get no pods while KubeRay's alpha gates are off.
GATED = {
    f"ray-cluster.{name}.yaml" for name in ("embedded-gcs-ft", "mtls", "network-policy-deny-all")
}
MISSPELT = {"elastic-job.yaml"}  # Volcano's has priorityClass for priorityClassName


@pytest.mark.parametrize("project", SAMPLES)
def test_the_samples_load(project):
    source, loaded, faults = programs.from_environment(f"{project}_SOURCE"), 0, []
    beside = [source / "manifests/base/runtimes", source / "examples/flux/flux-runtime.yaml"]
    for file, workloads in samples(source, SAMPLES[project]):
        findings, paths = Findings(), [file, *filter(lambda path: path.exists(), beside)]
        try:
            scenario = load_scenario(read_documents(paths, findings.error), (), findings)
        except UserError as error:
            if file.name not in MISSPELT:
                faults.append(str(error))
        else:
            loaded += 1
            if not (scenario.pods or all(map(is_at_rest, workloads))):
                faults.append(f"{file}: no pods; {findings.notes}")
    print(f"{loaded} files loaded")
    assert loaded
    assert not faults, "\n".join(faults)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("project", ["JOBSET", "LWS", "KUBERAY"])
async def test_the_samples_begin_with_the_same_pods(fresh_sandbox, project):
    _, source = programs.located(project)
    sandbox, expected, refused = fresh_sandbox(controller_manager=True), {}, 0
    async with connect(sandbox.kubeconfig) as client:
        await programs.start(project, sandbox, client)
        for file, workloads in samples(source, SAMPLES[project]):
            for each in (w for w in workloads if w["kind"] in PROJECTS and file.name not in GATED):
                namespace = f"sample-{len(expected) + refused}"
                try:
                    scenario = load(await submit(client, each, namespace))
                except (KubeError, UserError) as error:
                    print(f"left out {file}: {str(error)[-200:]}")
                    refused += 1
                    continue
                late = {key for stage in scenario.stages for key in stage.pods}
                first = essentials(pod for pod in scenario.pods if pod.key not in late)
                expected[namespace] = file.name, first

        async def differences():
            pods, found = await client.list(POD), []
            for namespace, (name, ours) in expected.items():
                theirs = essentials(pod for pod in pods if pod.metadata.namespace == namespace)
                if theirs != ours:
                    found.append(
                        f"{name}\n real {[*theirs - ours][:1]}\n ours {[*ours - theirs][:1]}"
                    )
            assert not found, "\n".join(found)
            return True

        await eventually(differences, 30, interval=1)
    print(f"compared {len(expected)} workloads")
    assert expected
