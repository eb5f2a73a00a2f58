"""tide's decisions with no cluster: the test plays the API server, on a virtual clock."""

from msgspec.structs import replace

from moorage.api.access import Access
from moorage.api.decode import convert
from moorage.api.katalyst.tide import GROUP, NODE_TYPE, POD_TYPE, TIDE_NODE_POOL
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.config.engine import build_engine
from moorage.config.model import SchedulerSettings
from moorage.controllers.katalyst.tide.marks import MARKS_ANNOTATION
from moorage.controllers.katalyst.tide.moves import Times, decide
from moorage.controllers.katalyst.tide.pool import Pool
from moorage.controllers.katalyst.tide.what_if import WhatIf
from tests.support.builders import controlled, node, pod

ONLINE_TAINT, OFFLINE_TAINT = f"{GROUP}/offline-not-used", f"{GROUP}/online-not-used"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def pool(online=None, offline=None, *, name="p", watermark=None, **configs):
    reserve = {k: v for k, v in {"online": online, "offline": offline}.items() if v is not None}
    spec = {"nodeConfigs": {"nodeSelector": {"pool": name}, "reserve": reserve} | configs}
    if watermark:
        spec["evictStrategy"] = {"type": "water", "watermark": watermark}
    kind = {"apiVersion": TIDE_NODE_POOL.api_version, "kind": TIDE_NODE_POOL.name}
    return kind | {"metadata": {"name": name}, "spec": spec}


def members(count, name="p", **options):
    """Nodes of 4 CPUs."""
    return [node(f"{name}{i}", labels={"pool": name}, **options) for i in range(count)]


def _of_side(side, taint, name, cpu, on, labels=None, **spec):
    usual = {
        "nodeSelector": {NODE_TYPE: side},
        "tolerations": [{"key": taint, "operator": "Exists"}],
    }
    labels = {POD_TYPE: side} | (labels or {})
    fields = usual | ({"nodeName": on} if on else {}) | spec
    return controlled(pod(name, cpu, labels=labels, **fields))


def service(name, cpu, on=None, **fields):
    return _of_side("online", ONLINE_TAINT, name, cpu, on, **fields)


def batch(name, cpu, on=None, **fields):
    return _of_side("offline", OFFLINE_TAINT, name, cpu, on, **fields)


def refused(name, cpu, **fields):
    return service(name, cpu, **fields) | {"status": REFUSED}


def budget(side, allowed, namespace="default"):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": side, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {POD_TYPE: side}}},
        "status": {"disruptionsAllowed": allowed},
    }


class TideWorld:
    def __init__(self, *manifests, min_online=300, min_offline=0):
        self.now, self.holds = 1_000_000.0, (min_online, min_offline)
        self.engine = build_engine(
            SchedulerSettings(), clock=lambda: self.now, adopt_all=True, seed=0
        )
        self.what_if = WhatIf(self.engine, lambda: self.now)
        self.kinds = {kind.name: kind for kind in (NODE, POD, TIDE_NODE_POOL, *self.what_if.kinds)}
        self.objects = {name: {} for name in self.kinds}
        self.nodes, self.pods = self.objects["Node"], self.objects["Pod"]
        self.pools = self.objects["TideNodePool"]
        self.outcome, self.budgets = None, "known"
        self.apply(*manifests)

    def apply(self, *manifests):
        for manifest in manifests:
            kind, meta = self.kinds[manifest["kind"]], manifest["metadata"]
            old = self.objects[kind.name].get(meta["name"])
            kept = {"annotations": old.metadata.annotations} if old else {}
            meta = {"uid": meta["name"]} | kept | meta
            self.put(kind, convert(manifest | {"metadata": meta}, kind.model))

    def put(self, kind, new):
        old = self.objects[kind.name].get(new.metadata.name)
        self.objects[kind.name][new.metadata.name] = new
        if kind is not TIDE_NODE_POOL:
            self.what_if.observe(kind, old, new)

    def forbid(self, *kinds):
        self.what_if.set_access({self.kinds[kind]: Access.FORBIDDEN for kind in kinds})

    def delete(self, *names):
        for name in names:
            self.what_if.observe(POD, self.pods.pop(name), None)

    def mark(self, name="p"):
        """Give nodes their roles. Returns the pool as it then is."""
        for _ in range(3):
            source = self.pools[name]
            found = Pool(source, self.nodes.values())
            metadata = replace(
                source.metadata, annotations={MARKS_ANNOTATION: found.marks.encode()}
            )
            self.pools[name] = replace(source, metadata=metadata)
            changes = list(found.changes(self.what_if.load))
            if not changes:
                return found
            for _, wanted in changes:
                self.put(NODE, wanted)
        raise AssertionError("the roles do not settle")

    def settle(self, name="p"):
        """The moves made until none is due, as `node: side`."""
        moves = []
        while len(moves) < 100:
            found, version = self.mark(name), self._state()
            self.outcome = decide(
                found, self.what_if, Times(self.now, *self.holds), (), self.budgets
            )
            assert self._state() == version, "a what-if left a trace"
            if (move := self.outcome.move) is None:
                return moves
            self.put(NODE, move.wanted)
            moves.append(f"{move.node.key}: {move.side}")
        raise AssertionError(f"nodes flap: {moves[:6]}")

    def roles(self, name="p"):
        """A letter a node, by name: n online, f offline, capital if reserved, - if not a member."""
        found = Pool(self.pools[name], self.nodes.values())
        letters = {}
        for side, letter in (("online", "n"), ("offline", "f")):
            letters |= {each.key: letter.upper() for each in found.nodes(side)}
            letters |= {each.key: letter for each in found.tide_nodes(side)}
        return "".join(letters.get(key, "-") for key in sorted(self.nodes))

    def taints(self, name):
        return [taint.key for taint in self.nodes[name].spec.taints]

    def _state(self):
        cluster = self.engine.cluster
        return list(cluster.nodes), dict(cluster.pod_rows), cluster.resources["cpu"].free.tolist()
