"""Policy files against kube-scheduler 1.22, the last to read them. Set MOORAGE_TEST_1_22=1."""

import json
import os
import random
import re
from collections import defaultdict

import pytest

from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.workloads import SERVICE
from moorage.compat.kube_scheduler.flags import FLAGS
from tests.compat.kube_scheduler.inputs import custom, file_flag, policy, run_real, translated
from tests.support import builders as b
from tests.support.cluster import connect
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(
    not os.environ.get("MOORAGE_TEST_1_22"), reason="downloads Kubernetes 1.22; opt-in"
)

PODS = 60
SCORED = {"LeastRequestedPriority": 1}  # only scored nodes are logged
RULES = ["PodFitsResources", "PodFitsHostPorts", "MatchNodeSelector", "MatchInterPodAffinity"]
POLICIES = {
    "defaults": policy(),
    "no-predicates": policy([], SCORED),
    "general": policy(["GeneralPredicates"], SCORED),
    "even-spread": policy(["EvenPodsSpread"], SCORED),
    **{rule.lower(): policy([rule], SCORED) for rule in RULES},
    "labels": policy(
        [
            custom("labelsPresence", labels=["rack"], presence=True) | {"name": "Has"},
            custom("labelsPresence", labels=["retiring"], presence=False) | {"name": "Lacks"},
        ],
        SCORED,
    ),
    "service": policy(
        [custom("serviceAffinity", labels=[b.ZONE, "rack"]) | {"name": "Together"}], SCORED
    ),
}


def cluster(rng):
    nodes = []
    for index in range(24):
        labels = {"rack": rng.choice("12")} if rng.random() < 0.8 else {}
        labels |= {"retiring": "yes"} if rng.random() < 0.2 else {}
        spec = rng.choice([{}, {}, {}, {"unschedulable": True}, {"taints": [b.taint("k")]}])
        cpu, zone = rng.choice("248"), rng.choice("abc")
        nodes.append(b.node(f"n{index}", cpu, zone=zone, labels=labels, **spec))
    # One pod an app: which of several peers sets service affinity is arbitrary.
    placed = [b.pod(app, "1", labels={"app": app}, nodeName=f"n{i}") for i, app in enumerate("wxy")]
    for each in placed:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    services = [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": app, "namespace": "default"},
            "spec": {"selector": {"app": app}, "clusterIP": "None"},
        }
        for app in "wxz"
    ]
    return {NODE: nodes, POD: placed, SERVICE: services}


def probe(rng, name):
    app, other = rng.choice("wxyz"), {"app": rng.choice("wxy")}
    choices = [
        {"nodeSelector": {b.ZONE: rng.choice("abc")}},
        {"tolerations": [{"key": "k", "operator": "Exists"}]},
        {"affinity": rng.choice([b.near, b.apart])(b.term(b.ZONE, other))},
        {"topologySpreadConstraints": [b.spread(b.ZONE, {"app": app})]},
    ]
    spec = {key: value for each in rng.sample(choices, 2) for key, value in each.items()}
    made = b.pod(name, rng.choice("135"), labels={"app": app}, **spec)
    if rng.random() < 0.3:
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def feasible_in_log(text):
    """By pod: its scored nodes, its lone node, or none. Absent until it is bound or refused."""
    scored, found = defaultdict(set), {}
    for line in text.splitlines():
        named = re.search(r' pod="default/([\w-]+)"(?:.* node="(\w+)")?', line)
        if named and "Calculated node's final score" in line:
            scored[named[1]].add(named[2])
        elif named and "Successfully bound pod" in line:
            found.setdefault(named[1], scored[named[1]] or {named[2]})
        elif named and "Unable to schedule pod; no fit" in line:
            found.setdefault(named[1], set())
    return found


@pytest.mark.timeout(900)
async def test_the_same_nodes_are_feasible(fresh_sandbox, tmp_path):
    sandbox = fresh_sandbox("1.22")
    program = sandbox.binaries.kube_scheduler
    old_flags = re.findall(r"^ {2,6}--([\w-]+)", run_real(program, "--help").stdout, re.MULTILINE)
    assert {"policy-config-file"} <= set(old_flags) <= {flag.name for flag in FLAGS}
    rng = random.Random(1)
    objects, sizes = cluster(rng), set()
    async with connect(sandbox.kubeconfig) as client:
        for kind, manifests in objects.items():
            for manifest in manifests:
                await client.create(kind, manifest, "default" if kind.namespaced else "")
        for name, document in POLICIES.items():
            flag = file_flag(document, tmp_path)
            world = translated(flag).world()
            world.apply(*(m for kind in world.engine.kinds for m in objects.get(kind, ())))
            probes = [probe(rng, f"{name}-{index}") for index in range(PODS)]
            theirs = await ask(sandbox, client, flag, probes)
            assert {p["metadata"]["name"]: world.feasible(p) for p in probes} == theirs
            sizes |= set(map(len, theirs.values()))
    assert len(sizes) > 10, "the cases are too alike to show anything"


async def ask(sandbox, client, flag, probes):
    """One pod at a time, each gone before the next."""
    process = sandbox.spawn(
        "kube-scheduler",
        [
            sandbox.binaries.kube_scheduler,
            f"--kubeconfig={sandbox.kubeconfig}",
            flag,
            *("--leader-elect=false", "--secure-port=0", "--port=0"),
            # Plain -v would log the configuration, which 1.22.4 dies of when there is a Policy.
            "--vmodule=generic_scheduler=10,scheduler=3,factory=3,eventhandlers=3",
            "--kube-api-content-type=application/json",
        ],
    )
    found, text = {}, ""
    with process.log.open(errors="replace") as log:

        def read():
            nonlocal text
            process.check()
            text += log.read()
            return text

        for manifest in probes:
            name, text = manifest["metadata"]["name"], ""
            theirs = json.loads(json.dumps(manifest))
            del theirs["spec"]["schedulerName"]
            await client.create(POD, theirs, "default")
            await eventually(lambda name=name: name in feasible_in_log(read()), 60)
            found[name] = feasible_in_log(text)[name]
            seen = f'Add event for scheduled pod" pod="default/{name}"'
            if found[name]:
                await eventually(lambda seen=seen: seen in read())
            await client.delete(POD, name, "default", grace_seconds=0)
            gone = (
                f'Delete event for {"" if found[name] else "un"}scheduled pod" pod="default/{name}"'
            )
            await eventually(lambda gone=gone: gone in read())
    process.kill()
    return found
