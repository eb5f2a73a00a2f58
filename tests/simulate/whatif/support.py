"""Short ways to ask."""

import json

from moorage.api.pod_group import GROUP_LABELS, POD_GROUP
from moorage.compat.any_config import load_any_config
from moorage.config.load import parse_configuration
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate
from moorage.simulate.whatif.questions import Questions
from moorage.simulate.whatif.timetable import ARRIVES_AFTER, RUNS_FOR
from tests.simulate.inputs import documents, node, pod

GPU = "nvidia.com/gpu"


def configuration(**scheduler):
    return {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler}


def ask(objects, scheduler=None, *, findings=None, prepare=lambda _: None, **questions):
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
        measured=True,
    )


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
