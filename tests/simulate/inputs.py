"""Short ways to write the input of a simulation."""

import copy

from moorage.files.documents import Document, parse_documents
from moorage.simulate.findings import Findings
from moorage.simulate.load import KINDS, load_scenario

API_VERSIONS = {kind.name: kind.api_version for kind in KINDS}
STORED = {"uid": "1", "creationTimestamp": "2025-01-01T00:00:00Z"}


def yaml(text):
    [document] = parse_documents(text, "test")
    return document.value


def manifest(kind, name, metadata=None, **parts):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata, **parts}


def node(name, cpu="4", labels=None, **spec):
    status = {"capacity": {"cpu": cpu, "memory": "16Gi"}}
    return manifest("Node", name, {"labels": labels or {}}, spec=spec, status=status)


def pod_spec(cpu=None, **spec):
    resources = {"requests": {"cpu": cpu}} if cpu else {}
    return {"containers": [{"name": "main", "image": "app", "resources": resources}], **spec}


def pod(name, metadata=None, **spec):
    return manifest("Pod", name, metadata, spec=pod_spec(**spec))


def workload(kind, name, pods=None, metadata=None, **spec):
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**(pods or {}))}
    if kind == "Job":
        spec["template"]["spec"].setdefault("restartPolicy", "Never")
    elif kind != "ReplicationController":
        spec["selector"] = {"matchLabels": {"app": name}}
    return manifest(kind, name, metadata, spec=spec)


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def documents(*objects):
    return [Document(copy.deepcopy(each), "f", line) for line, each in enumerate(objects, 1)]


def load(*objects, kinds=(), findings=None):
    return load_scenario(documents(*objects), kinds, findings or Findings())
