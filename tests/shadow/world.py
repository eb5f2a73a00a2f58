"""A shadow with no cluster behind it. The test plays the incumbent."""

import copy

from moorage.shadow.build import build_comparer
from tests.support.controllers import configuration
from tests.support.world import World

SETTLE = 10
GONE_AT = "2026-01-01T00:00:00Z"
KUBE_MARK = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
VOLCANO_MARK = {"type": "Ready", "status": "False", "reason": "Evict"}


class _Feed:
    def __init__(self, comparer):
        self.comparer, self.in_order = comparer, True

    def observe(self, kind, old, new):
        self.comparer.observe(kind, old, new, in_order=self.in_order)


class ShadowWorld(World):
    def __init__(self, *manifests, names=(), version="1.34", **scheduler):
        super().__init__(version=version, **scheduler)
        settings = configuration(scheduler=scheduler, shadow={"schedulerNames": list(names)})
        self.records = []
        self.comparer, self.mirror = build_comparer(
            settings, self.records.append, lambda: self.now, features=self.cluster.features
        )
        self.engine = self.feed = _Feed(self.comparer)
        self.apply(*manifests)

    def change(self, name, kind="Pod", *, leaving=False, **status):
        manifest = copy.deepcopy(self.manifests[kind, f"default/{name}"])
        manifest["status"] = manifest.get("status", {}) | status
        if leaving:
            manifest["metadata"]["deletionTimestamp"] = GONE_AT
        self.apply(manifest)

    def place(self, name, node):
        self.bind(f"default/{name}", node)

    def refuse(self, name, message="no room", **status):
        said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        self.change(name, conditions=[said | {"message": message}], **status)

    def evict(self, *names, mark=KUBE_MARK, gone=False):
        for name in names:
            self.change(name, conditions=[mark])
            self.change(name, leaving=True)
            if gone:
                self.delete("Pod", f"default/{name}")

    def wait(self, times=1):
        for _ in range(times):
            self.now += SETTLE
            while self.comparer.look_again():
                pass

    def outcomes(self, subject):
        return [each.outcome for each in self.records if each.subject == subject]

    def only(self, subject):
        [record] = [each for each in self.records if each.subject == subject]
        return record
