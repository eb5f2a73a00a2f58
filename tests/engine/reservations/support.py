"""A world in which pods have the times that a cluster would give them."""

import copy

from moorage.api.meta import format_time
from tests.support.builders import ENDS, pod
from tests.support.world import EPOCH, World

HOUR = 3600
WAIT = 6 * HOUR  # before a job reserves, by default


def at(seconds):
    return format_time(EPOCH + seconds)


def limit(seconds):
    return ENDS | {"activeDeadlineSeconds": seconds}


def running(name, cpu, node, *, since=0, **fields):
    return pod(name, cpu, nodeName=node, **fields) | {"status": {"startTime": at(since)}}


def made(seconds, *manifests):
    for each in manifests:
        each["metadata"]["creationTimestamp"] = at(seconds)
    return manifests


class TimedWorld(World):
    def bind(self, key, node):
        manifest = copy.deepcopy(self.manifests["Pod", key])
        manifest["spec"]["nodeName"] = node
        self.apply(manifest | {"status": {"startTime": at(self.now)}})

    def until(self, seconds):
        self.settle()
        self.now = seconds
        return self.settle()

    def submit(self, *manifests):
        self.apply(*manifests)
        return self.settle()

    def end(self, *names):
        for name in names:
            self.delete("Pod", name if "/" in name else f"default/{name}")
        return self.settle()

    def reserved(self):
        """The node of each pod that has room reserved, by name."""
        nominations = self.engine.state.nominations
        return {e.owner.pod.metadata.name: e.node for e in nominations if e.precedence.window}
