"""What each namespace's running pods request, kept in step one change at a time."""

from moorage.api.pod import Pod
from moorage.api.requests import Amounts, pod_requests


class Usage:
    """It covers every namespace, so that a new quota counts the pods that were there before it."""

    def __init__(self) -> None:
        self._namespaces: dict[str, Amounts] = {}

    def of(self, namespace: str) -> Amounts:
        return self._namespaces.get(namespace, {})

    def update(self, old: Pod | None, new: Pod | None) -> str | None:
        """Return the namespace, if its usage changed."""
        before, after = _counted(old), _counted(new)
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


def _counted(pod: Pod | None) -> Amounts:
    return pod_requests(pod) if pod is not None and pod.status.phase == "Running" else {}
