"""Short ways to ask."""

import json

from moorage.api.pod_group import GROUP_LABELS, POD_GROUP
from moorage.compat.any_config import load_any_config
from moorage.config.load import parse_configuration
from moorage.simulate.clock import ARRIVES_AFTER, RUNS_FOR
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate
from moorage.simulate.whatif.questions import Questions
from tests.simulate.command import run
from tests.simulate.inputs import documents, manifest, node, pod

GPU = "nvidia.com/gpu"


def configuration(**scheduler):
    return {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler}


def ask(objects, scheduler=None, *, findings=None, prepare=lambda _: None, traces=(), **questions):
    """The outcome. `added` and `how_many` are lists of manifests."""
    settings = load_any_config(None)
    if scheduler:
        settings = parse_configuration(configuration(**scheduler), "test")
    for name in questions.keys() & {"added", "how_many"}:
        questions[name] = documents(*questions[name])
    return simulate(
        documents(*objects),
        settings,
        findings or Findings(),
        seed=0,
        prepare=prepare,
        questions=Questions(**questions),
        traces=traces,
        measured=True,
    )


def checked(objects, *options):
    """The exit status under --fail-on-unschedulable, and the JSON."""
    result = run(objects, "-o", "json", "--seed=0", "--fail-on-unschedulable", *options)
    assert result.stdout, result.exception
    return result.exit_code, json.loads(result.stdout)


def shown(objects, folder, *options):
    """The text and the page."""
    page = folder / "page.html"
    return run(objects, "--seed=0", f"--report={page}", *options).stdout, page.read_text()


def budget(name="b", app="web", **spec):
    return manifest(
        "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app}}} | spec
    )


def on_eviction(action):
    rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}
    return {"podFailurePolicy": {"rules": [rule]}}


def last_resort(name, cpu="4", labels=None):
    """A node that pods take only when they must."""
    return node(name, cpu, labels, taints=[{"key": "k", "effect": "PreferNoSchedule"}])


def timed(manifest, after=None, runs=None):
    marks = {key: value for key, value in ((ARRIVES_AFTER, after), (RUNS_FOR, runs)) if value}
    manifest["metadata"]["annotations"] = manifest["metadata"].get("annotations", {}) | marks
    return manifest


def gang(size):
    group = {"apiVersion": POD_GROUP.api_version, "kind": "PodGroup", "metadata": {"name": "g"}}
    members = [
        pod(f"g{n}", {"labels": {GROUP_LABELS[POD_GROUP]: "g"}}, cpu="1") for n in range(size)
    ]
    return [group | {"spec": {"minMember": size}}, *members]


def gpu_node(name, gpus, cpu="8"):
    made = node(name, cpu)
    made["status"]["capacity"][GPU] = gpus
    return made


def gpu_pod(name, gpus, cpu="1", **spec):
    made = pod(name, **spec)
    made["spec"]["containers"][0]["resources"] = {"limits": {GPU: gpus, "cpu": cpu}}
    return made


def written(path, *objects):
    path.write_text("\n".join(map(json.dumps, objects)))
    return str(path)
