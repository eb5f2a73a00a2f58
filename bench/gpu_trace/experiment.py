"""One run: pods come to the engine one at a time, as vGPU pods, and none leaves or is retried."""

from collections import Counter
from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from bench.gpu_trace.best_fit import BestFit
from bench.gpu_trace.trace import CARD, Trace, TraceNode, TracePod
from moorage.api import gpu_cards
from moorage.api.decode import convert
from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD, USE_TYPES
from moorage.api.pod_group import GROUP_ANNOTATION, VOLCANO_GROUP
from moorage.api.volcano import QUEUE
from moorage.config.engine import build_engine
from moorage.config.model import SchedulerSettings
from moorage.engine.decisions import (
    Bind,
    Placement,
    Rejection,
    Unschedulable,
)
from moorage.engine.framework.status import UNSCHEDULABLE
from moorage.files.strict import decode_settings
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards
from moorage.plugins.volcano.devices.deviceshare.plugin import PACKERS

POLICIES = ("best-fit", "binpack", "fragmentation")
_GROUP = "trace"

Body = dict[str, Any]


class Audit:
    """Counts what is allocated from the engine's output alone, and refuses an overfilled node."""

    def __init__(self, nodes: dict[str, TraceNode]) -> None:
        self.thousandths = 0
        self._nodes = nodes
        self._taken: Counter[tuple[str, str]] = Counter()

    def add(self, pod: TracePod, name: str, cards: list[str]) -> None:
        node = self._nodes[name]
        if len(set(cards).intersection(map(str, range(node.gpu)))) != pod.num_gpu:
            raise AssertionError(f"{pod} got the cards {cards} of {name}")
        if cards and pod.models and node.model not in pod.models:
            raise AssertionError(f"{pod} got the model {node.model} of {name}")
        parts = {f"card {card}": (pod.piece, CARD) for card in cards}
        parts["CPU"] = pod.cpu_milli, node.cpu_milli
        parts["memory"] = pod.memory_mib, node.memory_mib
        for part, (amount, most) in parts.items():
            self._taken[name, part] += amount
            if self._taken[name, part] > most:
                raise AssertionError(f"{pod} overfilled the {part} of {name}")
        self.thousandths += pod.thousandths


class Run:
    def __init__(self, policy: str, seed: int) -> None:
        self._now = 0.0
        arguments = {
            "deviceshare.VGPUEnable": True,
            "deviceshare.SchedulePolicy": policy,
            "deviceshare.ScheduleWeight": 1,
        }
        tiers = [{"plugins": [{"name": "deviceshare", "arguments": arguments}]}]
        volcano = {"conf": {"actions": ["allocate", "backfill"], "tiers": tiers}}
        settings = decode_settings({"volcano": volcano}, SchedulerSettings, policy)
        with patch.dict(PACKERS, {"best-fit": BestFit}):
            self._engine = build_engine(settings, clock=self._clock, seed=seed, now=self._clock)
        self._add(QUEUE, "default", {"spec": {"weight": 1}})
        self._add(VOLCANO_GROUP, _GROUP, {"spec": {"minMember": 1}})

    def add_node(self, name: str, node: TraceNode) -> None:
        """A card has a unit of memory for each thousandth, and as many slots."""
        model = f"{gpu_cards.VENDOR}-{_model(node.model)}"
        register = "".join(f"{n},{CARD},{CARD},{model},true:" for n in range(node.gpu))
        offer = _amounts(node) | {"pods": 10**6, gpu_cards.VGPU_NUMBER: node.gpu * CARD}
        marks = {gpu_cards.REGISTER: register, gpu_cards.HANDSHAKE: "Reported"}
        self._add(NODE, name, {"status": {"allocatable": offer}}, marks)

    def place(self, name: str, pod: TracePod) -> tuple[str, list[str]] | None:
        """Its node and cards. A pod that fits nowhere is deleted."""
        asked = _amounts(pod)
        if pod.num_gpu:
            asked |= {gpu_cards.VGPU_NUMBER: pod.num_gpu, gpu_cards.VGPU_MEMORY: pod.piece}
        spec = {"schedulerName": "volcano", "containers": [{"resources": {"requests": asked}}]}
        marks = {GROUP_ANNOTATION: _GROUP, USE_TYPES: ",".join(map(_model, pod.models))}
        pending = self._add(POD, name, {"spec": spec}, marks)
        decision = self._decide()
        if isinstance(decision, Rejection) and decision.reason == UNSCHEDULABLE:
            self._engine.observe(POD, pending, None)
            return None
        assert isinstance(decision, Placement), decision
        for work in decision.pre_bind_writes:
            assert isinstance(work, AssignCards)
            marks |= work.annotations(0)
        bound = replace(
            pending,
            metadata=replace(pending.metadata, annotations=marks),
            spec=replace(pending.spec, node_name=decision.node),
        )
        self._engine.observe(POD, pending, bound)
        slices = gpu_cards.parse_slices(marks.get(gpu_cards.VGPU_IDS, ""))
        return decision.node, [piece.card for piece in slices[0]]

    def _decide(self) -> Placement | Rejection:
        while (decision := self._engine.decide()) is None:
            due = self._engine.next_due()
            assert due is not None, "the engine left a pod undecided"
            self._now = max(self._now, due)
        if isinstance(decision, Bind):
            return decision.placements[0]
        assert isinstance(decision, Unschedulable)
        return decision.rejections[0]

    def _add(self, kind: Kind[Any], name: str, body: Body, marks: Body | None = None) -> Any:
        namespace = "default" if kind.namespaced else ""
        metadata = {"name": name, "uid": name, "namespace": namespace, "annotations": marks or {}}
        item = convert({"metadata": metadata, **body}, kind.model)
        self._engine.observe(kind, None, item)
        return item

    def _clock(self) -> float:
        return self._now


def _amounts(item: TraceNode | TracePod) -> Body:
    return {"cpu": f"{item.cpu_milli}m", "memory": f"{item.memory_mib}Mi"}


def _model(name: str) -> str:
    """Models match by parts of names, and A10 must not match A100."""
    return f"[{name}]"


def allocated_percent(trace: Trace, policy: str, seed: int) -> float:
    nodes = {f"node-{number}": node for number, node in enumerate(trace.nodes)}
    run, audit = Run(policy, seed), Audit(nodes)
    for name, node in nodes.items():
        run.add_node(name, node)
    for number, pod in enumerate(trace.arrivals(seed)):
        if seat := run.place(f"pod-{number}", pod):
            audit.add(pod, *seat)
    return 100 * audit.thousandths / trace.thousandths
