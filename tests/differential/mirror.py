"""moorage's engine, fed with what the API server holds and asked about one pod at a time."""

from contextlib import contextmanager

import msgspec
import numpy as np

from moorage.api.decode import convert
from moorage.api.pod import POD
from moorage.api.versions import V1_34, Features
from moorage.compat.any_config import load_any_config
from moorage.config.engine import build_engine
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import PodError
from moorage.engine.placement.plan import Plan
from moorage.engine.queue.queued_pod import QueuedPod
from tests.differential.outcome import Outcome, without_zeros


def edited(manifest, *edits):
    result = msgspec.json.decode(msgspec.json.encode(manifest))
    for edit in edits:
        edit(result)
    return result


class Mirror:
    def __init__(self, config_file, gates=()):
        settings = load_any_config(config_file).scheduler
        features = Features.of(V1_34, dict.fromkeys(gates, True))
        self.engine = build_engine(settings, features=features, clock=lambda: 0.0, seed=0)
        self.cluster = self.engine.cluster
        self._kinds = {kind.name: kind for kind in self.engine.kinds}
        self._manifests = {name: {} for name in self._kinds}  # by kind, then UID

    def sync(self, snapshot):
        """Tell the engine what changed since the last snapshot."""
        for kind, manifests in snapshot.items():
            old = self._manifests[kind.name]
            new = self._manifests[kind.name] = {m["metadata"]["uid"]: m for m in manifests}
            for uid in [uid for uid in old if uid not in new]:
                self._observe(kind, old[uid], None)
            for uid, manifest in new.items():
                if manifest != old.get(uid):
                    self._observe(kind, old.get(uid), manifest)

    def is_attempted(self, pod):
        entry = self.engine.state.queue.entries.get(pod["metadata"]["uid"])
        return entry is not None and not entry.profile.gate(entry.pod)

    def judge(self, pod, scored_as=()):
        """The pod's outcome. `scored_as` pairs a plugin with another pod for it to score."""
        try:
            return self._judge(*self.subject(pod), scored_as)
        except PodError:
            return Outcome(error=True)

    def is_vetoed(self, pod):
        return not self.judge(pod).error and self._fit(*self.subject(pod)).pod_status is not None

    def post_filter(self, pod, *, every_candidate=False):
        info, profile = self.subject(pod)
        return self._post_filter(info, profile, self._fit(info, profile), every_candidate)

    def subject(self, pod):
        decoded = convert(pod, POD.model)
        info = PodInfo(decoded, self.engine.state.tracker.shapes.of(decoded))
        return info, self.engine.profiles[decoded.spec.scheduler_name]

    def place(self, pod, node):
        """Assume the pod on a node, as if the engine had chosen it."""
        entry = self.engine.state.queue.entries[pod["metadata"]["uid"]]
        with Plan(self.cluster) as plan:
            pre_bind_writes = plan.place(entry.pod, self.cluster.rows[node], entry.profile)
            plan.commit()
        return self.engine.state.assume(entry, self.cluster.rows[node], pre_bind_writes)

    def drop_nomination(self, pod):
        self.engine.state.tracker.end_nomination(pod["metadata"]["uid"])

    @contextmanager
    def supposing(self, edits):
        """Apply (kind, edit) pairs for a while, to all objects of the kind but pending pods."""
        changes = []
        for name in dict(edits):
            for uid, manifest in self._manifests[name].items():
                if name != POD.name or uid in self.cluster.pod_rows:
                    new = edited(manifest, *(edit for kind, edit in edits if kind == name))
                    if new != manifest:
                        changes.append((self._kinds[name], manifest, new))
        for kind, old, new in changes:
            self._observe(kind, old, new)
        try:
            yield bool(changes)
        finally:
            for kind, old, new in changes:
                self._observe(kind, new, old)

    @contextmanager
    def supposing_nominees(self, *edits):
        """Edit the pods that hold a nomination, for a while."""
        engine, pods = self.engine, self._manifests[POD.name]
        nominations = [
            nomination for uid in pods if edits and (nomination := engine.state.nominations.of(uid))
        ]
        for nomination in nominations:
            owner, _ = self.subject(edited(pods[nomination.owner.uid], *edits))
            engine.state.tracker.end_nomination(owner.uid)
            if node := owner.pod.status.nominated_node_name:
                engine.state.tracker.nominate(engine.state.nominations.published(owner, node))
        try:
            yield
        finally:
            for nomination in nominations:
                engine.state.tracker.nominate(nomination)

    def _observe(self, kind, old, new):
        self.engine.observe(kind, *(each and convert(each, kind.model) for each in (old, new)))

    def _fit(self, info, profile):
        return self.engine.state.nominated_pods.fit(info, profile, self.cluster.usable)

    def _post_filter(self, info, profile, fit, every_candidate):
        entry = QueuedPod(info, profile)
        return self.engine.state.post_filter(entry, fit, None, wants_choice=every_candidate)

    def _judge(self, info, profile, scored_as):
        fit = self._fit(info, profile)
        rows = fit.feasible.nonzero()[0]
        names = [self.cluster.names[row] for row in rows]
        if not names:
            message = fit.message()
            result = self._post_filter(info, profile, fit, every_candidate=True)
            victims = {c.node: {victim.key for victim in c.victims} for c in result.candidates}
            return Outcome(message=f"{message} {result.message}".rstrip(), victims=victims)
        nomination = self.engine.state.nominations.of(info.uid)
        if nomination and nomination.node in names:
            names = [nomination.node]
        if len(names) == 1:
            return Outcome(set(names))
        scores = self._scores(info, profile, rows)
        for plugin, other in scored_as:
            scores[plugin] = self._scores(*self.subject(other), rows).get(plugin, {})
        return Outcome(set(names), without_zeros(scores))

    def _scores(self, info, profile, rows):
        names = [self.cluster.names[row] for row in rows]
        return {
            plugin.name: dict(zip(names, np.broadcast_to(shares, len(rows)).tolist(), strict=True))
            for plugin, shares in profile.weighted_scores(info, rows)
        }
