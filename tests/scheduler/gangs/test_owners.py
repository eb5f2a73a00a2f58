"""OwnerGangs on a real API server. The test makes the pods, as the owner's controller would."""

import asyncio
import json

import msgspec

from moorage.api.job import JOB
from moorage.api.node import NODE
from moorage.api.owners.job_set import JOB_SET
from moorage.api.pod import POD
from moorage.config.load import parse_configuration
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate
from moorage.snapshot.take import take_snapshot
from tests.simulate.inputs import load
from tests.simulate.whatif.support import configuration
from tests.support import owners
from tests.support.crds import remove_objects, use_crds
from tests.support.live import Live, running
from tests.support.owners import ALL, AS_GANGS, IN_ONE_RACK, replicated, seat

SECRET = "hunter2"
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_VERSION = {"name": "v1alpha2", "served": True, "storage": True}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": repr(JOB_SET)},
    "spec": {
        "group": JOB_SET.group,
        "scope": "Namespaced",
        "names": {"kind": JOB_SET.name, "plural": JOB_SET.plural},
        "versions": [_VERSION | {"schema": {"openAPIV3Schema": _ANYTHING}}],
    },
}


async def make_pods(client, owner, namespace):
    """Gives their names."""
    pods = load(owner).pods
    for each in pods:
        body = msgspec.to_builtins(each)
        body["metadata"] |= {"namespace": namespace, "uid": None}
        await client.create(POD, body, namespace)
    return [each.metadata.name for each in pods]


async def test_a_job_and_a_job_set_start_whole_and_a_snapshot_agrees(
    clean_cluster, client, namespace
):
    await use_crds(client, [CRD], "owners")
    live, telling = Live(client, namespace), owners.template()
    telling["spec"]["containers"][0] |= {
        "command": [SECRET],
        "env": [{"name": "A", "value": SECRET}],
    }
    jobs = replicated("a", 2, 1, telling, {"example.com/token": SECRET})
    job_set, job = owners.job_set("x", jobs, annotations=IN_ONE_RACK), owners.job("y", 4, ALL)
    job_set["metadata"]["namespace"] = job["metadata"]["namespace"] = namespace
    await live.create(seat(0, "a"), seat(1, "b"))
    try:
        async with running(clean_cluster.kubeconfig, **AS_GANGS):
            names = await make_pods(client, job_set, namespace)
            of_job = await make_pods(client, job, namespace)
            await live.refusal(names[0], f"JobSet {namespace}/x, is not there")
            await client.create(JOB_SET, job_set, namespace)
            await client.create(JOB, job, namespace)
            told = {name: (await live.refusal(name, "in one rack")).message for name in names}
            for name in of_job:
                told[name] = (await live.refusal(name, "needs 4 pod(s)")).message

            settings = parse_configuration(configuration(**AS_GANGS), "test")
            text = msgspec.json.encode(await take_snapshot(client, settings.scheduler)).decode()
            assert SECRET not in text
            saved = [Document(json.loads(text), "snapshot", 1)]
            outcome = await asyncio.to_thread(simulate, saved, settings, Findings())
            assert outcome.unschedulable == {f"{namespace}/{n}": why for n, why in told.items()}

            await client.create(NODE, seat(2, "b"))
            assert {await live.node_of(name) for name in names} == {"n1", "n2"}
    finally:
        await remove_objects(client, [CRD])
        await client.delete(JOB, "y", namespace)
