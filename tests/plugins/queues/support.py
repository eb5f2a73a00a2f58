"""Worlds with queues, in which a team is a namespace of the same name."""

from collections import Counter

from tests.engine.reservations.support import TimedWorld, at
from tests.support.builders import ENDS, GPU, node, owned, pod


def team(name, /, quota=None, **keys):
    own = {"quota": {GPU: quota}} if isinstance(quota, int) else {"quota": quota or {}}
    return {"name": name, "namespaces": [name]} | own | keys


def gpu_nodes(count, prefix="n", **fields):
    return [node(f"{prefix}{n}", "64", more={GPU: "8"}, **fields) for n in range(count)]


def gpu_pods(namespace, count, gpus=1, prefix="", **fields):
    asks = {"namespace": namespace, "more": {GPU: str(gpus)}} | ENDS | fields
    return [pod(f"{namespace}{prefix}-{n}", **asks) for n in range(count)]


class QueueWorld(TimedWorld):
    def gpus(self):
        """Of each namespace's bound pods, once all is settled."""
        self.settle()
        counts = Counter()
        for (kind, _), each in self.manifests.items():
            if kind == "Pod" and "nodeName" in each["spec"]:
                requests = each["spec"]["containers"][0]["resources"]["requests"]
                counts[each["metadata"]["namespace"]] += int(requests.get(GPU, 0))
        return +counts


def batch_job(name, namespace, failed=0, **spec):
    meta = {"name": name, "namespace": namespace, "uid": f"uid-{name}"}
    head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta}
    return head | {"spec": spec, "status": {"failed": failed}}


def placed(name, namespace, on, gpus=1, *, kind="ReplicaSet", of=None, since=0, **fields):
    """A running pod. By default it has a controller of its own, and with no `kind` none."""
    own = pod(name, namespace=namespace, more={GPU: str(gpus)}, nodeName=on, **fields)
    own["status"] = {"startTime": at(since)}
    return owned(own, kind, of or name) if kind else own
