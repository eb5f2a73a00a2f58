"""What each namespace's running pods request, kept in step one change at a time."""

from moorage.api.pod import Pod
from moorage.api.requests import Amounts, pod_requests
from moorage.api.versions import Features


class Usage:
    """It covers every namespace, so that a new quota counts the pods that were there before it."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._namespaces: dict[str, Amounts] = {}

    def of(self, namespace: str) -> Amounts:
        return self._namespaces.get(namespace, {})

    def update(self, old: Pod | None, new: Pod | None) -> str | None:
        """Return the namespace, if its usage changed."""
        before, after = self._counted(old), self._counted(new)
        if before == after or (pod := new or old) is None:
            return None
        namespace = pod.metadata.namespace
        used = self._namespaces.setdefault(namespace, {})
        for resource in before.keys() | after.keys():
            amount = used.pop(resource, 0) + after.get(resource, 0) - before.get(resource, 0)
            if amount:
                used[resource] = amount
        if not used:
            del self._namespaces[namespace]
        return namespace

    def _counted(self, pod: Pod | None) -> Amounts:
        return pod_requests(pod, self._features) if pod and pod.status.phase == "Running" else {}
