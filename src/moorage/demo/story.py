"""The chapters of the demo. To add one, put a file in `manifests/` and an entry in `CHAPTERS`."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from rich.text import Text

from moorage.config.model import API_VERSION, KIND
from moorage.demo import views
from moorage.files.documents import Document, parse_documents
from moorage.sandbox.nodes import GPU, node_manifests
from moorage.simulate.outcome import Outcome


def _queue(name: str, namespace: str, gpus: int) -> dict[str, Any]:
    return {"name": name, "namespaces": [namespace], "quota": {GPU: gpus}}


QUEUES = (
    _queue("platform", "default", 6),
    _queue("research", "research", 1),
    _queue("product", "product", 1),
)


def configuration_with(queues: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": KIND, "scheduler": {"queues": list(queues)}}


@dataclass(frozen=True)
class Chapter:
    title: str
    caption: str
    view: Callable[[Outcome], Text]  # shows the cluster once it has settled
    nodes: Sequence[dict[str, Any]] = ()
    file: str = ""
    queues: Sequence[dict[str, Any]] = QUEUES
    # By app, how many pods of the whole cluster then have no node.
    waiting: Mapping[str, int] = field(default_factory=dict)

    def documents(self) -> list[Document]:
        documents = [Document(copy.deepcopy(node), self.title, 1) for node in self.nodes]
        if self.file:
            path = resources.files(__package__) / "manifests" / self.file
            documents += parse_documents(path.read_text(encoding="utf-8"), self.file)
        return documents


def waiting_apps(outcome: Outcome) -> dict[str, int]:
    return Counter(views.app_of(outcome, key) for key in outcome.unschedulable)


def progress(before: Outcome, now: Outcome, expected: int) -> tuple[int, int]:
    """A chapter's pods that are placed, and all of them. `expected` counts the whole cluster's."""
    placed = len(now.placements.keys() - before.placements.keys())
    left_over = len(before.unschedulable.keys() - now.placements.keys())
    return placed, placed + expected - len(now.placements) - left_over


def _gpu_nodes() -> list[dict[str, Any]]:
    taint = {"key": GPU, "value": "present", "effect": "NoSchedule"}
    nodes = node_manifests(2, prefix="gpu", cpu="16", memory="128Gi", gpus=4)
    return [node | {"spec": {"taints": [taint]}} for node in nodes]


CHAPTERS = (
    Chapter(
        "A cluster",
        "Six general nodes in three zones, and two tainted nodes with GPUs.",
        views.nodes,
        nodes=(*node_manifests(6), *_gpu_nodes()),
    ),
    Chapter(
        "An agent on every node",
        "A DaemonSet that tolerates every taint.",
        views.by_zone("log-agent"),
        file="agent.yaml",
    ),
    Chapter(
        "A web tier that survives the loss of a zone",
        "60 replicas, and no zone may hold two more than another.",
        views.by_zone("web"),
        file="web.yaml",
    ),
    Chapter(
        "A database whose replicas keep apart",
        "A StatefulSet with anti-affinity: no two replicas may share a zone.",
        views.by_pod("postgres"),
        file="database.yaml",
    ),
    Chapter(
        "A pod that cannot fit",
        "It asks for 96Gi of memory. It stays Pending, and says why.",
        views.reasons("analytics"),
        file="analytics.yaml",
        waiting={"analytics": 1},
    ),
    Chapter(
        "A bigger node joins",
        "It gets its log agent, and the waiting pod is tried again at once.",
        views.by_pod("analytics"),
        nodes=node_manifests(1, prefix="highmem", cpu="16", memory="256Gi"),
    ),
    Chapter(
        "A gang starts whole",
        "A PodGroup of three workers, with two GPUs each, is placed in one step.",
        views.by_pod("train"),
        file="training.yaml",
    ),
    Chapter(
        "Another gang waits, and holds nothing",
        "It needs four GPUs and two are free, so neither of its workers starts.",
        views.together(views.reasons("tune"), views.gpus),
        file="tuning.yaml",
        waiting={"tune": 2},
    ),
    Chapter(
        "A team borrows",
        "The configuration declares three queues. Platform's quota is the gang's six GPUs, and "
        "research and product have one each. Product's is idle, so research uses both.",
        views.gpus,
        file="borrowing.yaml",
        waiting={"tune": 2},
    ),
    Chapter(
        "The lender takes it back",
        "Product starts a pod. One notebook is evicted, and its replacement waits.",
        views.together(views.evictions, views.gpus, views.reasons("notebook")),
        file="reclaiming.yaml",
        waiting={"tune": 2, "notebook": 1},
    ),
    Chapter(
        "A pod in the wrong place",
        "Its namespace is in no queue, so it takes nobody's room, and is told what to do.",
        views.reasons("homework"),
        file="students.yaml",
        waiting={"tune": 2, "notebook": 1, "homework": 1},
    ),
    Chapter(
        "A new team, with no restart",
        "One more line in the file gives the students a queue, and their pod starts.",
        views.by_pod("homework"),
        queues=(*QUEUES, _queue("students", "students", 0)),
        waiting={"tune": 2, "notebook": 1},
    ),
)
