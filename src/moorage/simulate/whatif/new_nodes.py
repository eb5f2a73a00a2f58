"""More nodes like one of the input or of a file, with what comes with such a node."""

import copy
import itertools
from collections.abc import Iterator, Sequence

import msgspec

from moorage.api.devices import RESOURCE_SLICE
from moorage.api.meta import ObjectMeta
from moorage.api.node import HOSTNAME_LABEL, NODE
from moorage.api.numatopology import NUMATOPOLOGY
from moorage.api.pod import POD, Pod
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES, NodeResourceTopology
from moorage.api.storage import CSI_NODE
from moorage.errors import UserError
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import DAEMON_SET
from moorage.simulate.lifecycle import belongs_to_its_node
from moorage.simulate.manifests import Manifest, read_manifests
from moorage.simulate.validation.objects import validate
from moorage.simulate.whatif.questions import MoreNodes, no_such_node

_NAMED_AFTER_IT = (CSI_NODE, NUMATOPOLOGY, *RESOURCE_TOPOLOGIES)
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")


class NewNodes:
    def __init__(self, wishes: Sequence[MoreNodes], findings: Findings) -> None:
        self.names: list[str] = []
        self._wishes = wishes
        self._findings = findings

    def manifests(self, given: Sequence[Manifest]) -> list[Manifest]:
        taken = {each.name for each in given if each.kind is NODE}
        made = []
        for wish in self._wishes:
            for node, companions in self._models(wish, given):
                stem = node.name.rstrip("-")
                names = (f"{stem}-new-{number}" for number in itertools.count(1))
                for name in itertools.islice((n for n in names if n not in taken), wish.count):
                    taken.add(name)
                    self.names.append(name)
                    made.append(_node_like(node, name))
                    made += (_moved(each, name) for each in companions)
        return made

    def _models(
        self, wish: MoreNodes, given: Sequence[Manifest]
    ) -> list[tuple[Manifest, list[Manifest]]]:
        if wish.documents is None:
            self._findings.raise_errors()  # the node may be one of those at fault
            source = given
            nodes = [each for each in given if each.kind is NODE and each.name == wish.like]
            if not nodes:
                names = [each.name for each in given if each.kind is NODE]
                raise no_such_node(wish.flag, wish.like, names)
        else:
            kinds = (NODE, RESOURCE_SLICE, *_NAMED_AFTER_IT)
            read = read_manifests(wish.documents, kinds, self._findings)
            source = [each for each in read if validate(each, self._findings)]
            self._findings.raise_errors()
            nodes = [each for each in source if each.kind is NODE]
            if not nodes:
                raise UserError(f"{wish.flag}: {wish.like}: holds no Node; check the file")
        return [(node, list(_objects_that_come_with(node.name, source))) for node in nodes]


def _objects_that_come_with(node: str, manifests: Sequence[Manifest]) -> Iterator[Manifest]:
    """Not the pods of a DaemonSet in the input, which makes its own."""
    makers = (each for each in manifests if each.kind is DAEMON_SET and not each.settled)
    daemon_sets = {(each.namespace, each.kind.name, each.name) for each in makers}
    for each in manifests:
        if each.kind in _NAMED_AFTER_IT:
            if each.name == node:
                yield each
        elif each.kind not in (RESOURCE_SLICE, POD) or each.spec.get("nodeName") != node:
            continue
        elif each.kind is RESOURCE_SLICE or (each.owner not in daemon_sets and _is_fixture(each)):
            yield each


def _is_fixture(pod: Manifest) -> bool:
    try:
        metadata = msgspec.convert(pod.metadata, ObjectMeta)
    except msgspec.ValidationError:
        return False  # it is reported when the pod is read
    return belongs_to_its_node(Pod(metadata)) and not metadata.deletion_timestamp


def _node_like(model: Manifest, name: str) -> Manifest:
    """The new node is fresh and healthy, whatever the state of the one that it copies."""
    labels = {
        key: name if key == HOSTNAME_LABEL or value == model.name else value
        for key, value in model.metadata.get("labels", {}).items()
    }
    annotations = model.metadata.get("annotations", {})
    taints = [t for t in model.spec.get("taints", ()) if not t["key"].startswith(_PASSING_TAINTS)]
    status = model.body.get("status", {})
    body = {
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"taints": taints},
        "status": {part: status[part] for part in ("capacity", "allocatable") if part in status},
    }
    return Manifest(NODE, body, model.place)


def _moved(model: Manifest, node: str) -> Manifest:
    moved = Manifest(model.kind, copy.deepcopy(model.body), model.place, model.settled)
    moved.metadata["name"] = node if model.kind in _NAMED_AFTER_IT else f"{model.name}-{node}"
    if "uid" in moved.metadata:
        moved.metadata["uid"] = moved.key
    if model.kind not in _NAMED_AFTER_IT:
        moved.spec["nodeName"] = node
    if model.kind in RESOURCE_TOPOLOGIES:
        _free_zones(moved)
    if model.kind is RESOURCE_SLICE and (pool := moved.spec.get("pool")):
        pool["name"] = f"{pool.get('name', '')}-{node}"
    return moved


def _free_zones(report: Manifest) -> None:
    """The model's pods do not come with it."""
    try:
        msgspec.convert(report.body, NodeResourceTopology)
    except msgspec.ValidationError:
        return  # it is reported when the model is read
    for zone in report.body.get("zones", ()):
        for resource in zone.get("resources", ()):
            resource["available"] = resource.get("allocatable", resource.get("available", 0))
