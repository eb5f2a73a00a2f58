"""An engine with no cluster behind it, driven by manifests on a virtual clock."""

import copy

import msgspec

from moorage.api.decode import convert
from moorage.api.versions import Features, Version
from moorage.config.engine import build_engine
from moorage.config.load import parse_configuration
from moorage.engine.cache.shape import PodInfo
from moorage.engine.decisions import Notice, Placement

EPOCH = 1_767_225_600  # the Unix time at which a world starts: 2026-01-01T00:00:00Z


def parts_of(decision):
    """Its placements or rejections."""
    return list(getattr(decision, "placements", None) or getattr(decision, "rejections", ()))


class World:
    def __init__(self, *manifests, plugins=None, seed=0, version="1.34", gates=None, **scheduler):
        if plugins:
            scheduler["profiles"] = [{"plugins": plugins}]
        document = {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler}
        settings = parse_configuration(document, "test").scheduler
        self.now = 0.0
        self.engine = build_engine(
            settings,
            clock=lambda: self.now,
            features=Features.of(Version.parse(version), gates),
            seed=seed,
            now=lambda: EPOCH + self.now,
            cpu_clock=lambda: 0.0,
        )
        self.cluster = self.engine.cluster
        self.profile = next(iter(self.engine.profiles.values()))
        self.manifests = {}
        self.evicted = []
        self.gang_decisions = []
        self._objects = {}
        self._kinds = {kind.name: kind for kind in reversed(self.engine.kinds)}
        self._kinds |= {(kind.api_version, kind.name): kind for kind in self.engine.kinds}
        self.apply(*manifests)

    def apply(self, *manifests):
        """Create or replace objects. A UID defaults to one made from the name."""
        for manifest in manifests:
            kind, new = self._convert(manifest)
            old = self._objects.get((kind.name, new.key))
            self._objects[kind.name, new.key] = new
            self.manifests[kind.name, new.key] = manifest
            self.engine.observe(kind, old, new)

    def delete(self, kind, key):
        manifest = self.manifests.pop((kind, key))
        self.engine.observe(self._kind_of(manifest), self._objects.pop((kind, key)), None)

    def bind(self, key, node):
        """Show the engine a binding, as the watch would."""
        manifest = copy.deepcopy(self.manifests["Pod", key])
        manifest["spec"]["nodeName"] = node
        self.apply(manifest)

    def decisions(self, *, bind=True, evict=True):
        """Decide until nothing more can happen without a change from outside.

        A gang's decision is given member by member, and whole in `gang_decisions`.
        """
        made = []
        while True:
            while decision := self.engine.decide():
                made += self.act(decision, bind=bind, evict=evict)
            due = self.engine.next_due()
            if due is None:
                return made
            self.now = max(self.now, due)

    def tell(self, notice):
        condition = msgspec.to_builtins(notice.condition)
        for pod in notice.pods:
            manifest = copy.deepcopy(self.manifests["Pod", pod.key])
            status = manifest.setdefault("status", {})
            others = [c for c in status.get("conditions", ()) if c["type"] != condition["type"]]
            status["conditions"] = [*others, condition]
            self.apply(manifest)

    def act(self, decision, *, bind=True, evict=True):
        if isinstance(decision, Notice):
            self.tell(decision)
            return []
        parts, victims = parts_of(decision), getattr(decision, "victims", ())
        if getattr(decision, "gang", None) or not (parts or getattr(decision, "preemptor", None)):
            self.gang_decisions.append(decision)
        for part in parts:
            if bind and isinstance(part, Placement):
                self.bind(part.pod.key, part.node)
        if evict and victims:
            for victim in victims:
                self.evicted.append(victim.pod.metadata.name)
                self.delete("Pod", victim.key)
            self.engine.decision_done(decision)
        return parts

    def settle(self):
        """The last outcome for each pod attempted, by name: its node, or the message."""
        return {
            d.pod.pod.metadata.name: d.node if isinstance(d, Placement) else d.message
            for d in self.decisions()
        }

    def bound(self):
        """The node of each bound pod, by name."""
        pods = (manifest for (kind, _), manifest in self.manifests.items() if kind == "Pod")
        return {
            p["metadata"]["name"]: p["spec"]["nodeName"] for p in pods if "nodeName" in p["spec"]
        }

    def info(self, manifest):
        _, pod = self._convert(manifest)
        return PodInfo(pod, self.engine.state.tracker.shapes.of(pod))

    def fit(self, manifest):
        return self.engine.state.nominated_pods.fit(
            self.info(manifest), self.profile, self.cluster.usable
        )

    def feasible(self, manifest):
        """The names of the nodes that would take a pod, which is not added."""
        return {self.cluster.names[row] for row in self.fit(manifest).feasible.nonzero()[0]}

    def scores(self, manifest):
        """Weighted scores of the feasible nodes, by plugin and then by node."""
        rows = self.fit(manifest).feasible.nonzero()[0]
        if not len(rows):
            return {}
        return {
            plugin.name: {
                self.cluster.names[row]: scores if isinstance(scores, int) else int(scores[index])
                for index, row in enumerate(rows)
            }
            for plugin, scores in self.profile.weighted_scores(self.info(manifest), rows)
        }

    def _kind_of(self, manifest):
        name = manifest["kind"]
        return self._kinds.get((manifest.get("apiVersion"), name)) or self._kinds[name]

    def _convert(self, manifest):
        kind, meta = self._kind_of(manifest), manifest["metadata"]
        uid = f"uid-{meta.get('namespace', '')}-{meta['name']}"
        return kind, convert({**manifest, "metadata": {"uid": uid, **meta}}, kind.model)
