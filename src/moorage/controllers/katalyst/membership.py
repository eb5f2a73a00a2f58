"""Which pods belong to which workloads, kept so that neither direction needs a scan."""

from collections.abc import Iterable, Mapping
from itertools import chain

from moorage.api import selectors
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.pod import Pod
from moorage.api.selector_index import Label, SelectorIndex, anchors
from moorage.api.workloads import Workload

SELECTOR_ANNOTATION = "vpa.katalyst.kubewharf.io/selector"

_ANY_POD = ("", "")  # the label under which a namespace's pods are all filed
_MAKERS = ("Deployment", "StatefulSet", "DaemonSet")


def pod_selector(workload: Workload) -> selectors.Selector:
    """Empty if it has none, and it then has no pods. May raise `SelectorError`."""
    if text := workload.metadata.annotations.get(SELECTOR_ANNOTATION):
        return selectors.parse(text)
    return workload.spec.selector.compile() if workload.spec.selector else ()


def _made_by_another(pod: Pod, key: WorkloadKey) -> bool:
    """Selectors may overlap, as a canary's does with the main Deployment's."""
    owner = pod.metadata.controller
    if owner is None or owner.api_version != "apps/v1":
        return False
    kind, name = owner.kind, owner.name
    revision = pod.metadata.labels.get("pod-template-hash")
    if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    both_known = kind in _MAKERS and key.group == "apps" and key.kind in _MAKERS
    return both_known and (kind, name) != (key.kind, key.name)


class Membership:
    """`pods` is the live store by key; tell `pod_changed` of each change to it."""

    def __init__(self, pods: Mapping[str, Pod]) -> None:
        self._pods = pods
        self._selectors: dict[WorkloadKey, selectors.Selector] = {}
        self._annotated: set[WorkloadKey] = set()
        self._by_namespace: dict[str, SelectorIndex[WorkloadKey]] = {}
        # Pods are filed only under the label keys that some question has needed.
        self._filed_keys: set[str] = set()
        self._names: dict[tuple[str, Label], set[str]] = {}

    def set_workload(self, key: WorkloadKey, workload: Workload | None) -> None:
        """If this raises `SelectorError`, the workload is left with no pods."""
        self._annotated.discard(key)
        if self._selectors.pop(key, None):
            self._by_namespace[key.namespace].remove(key)
            if not self._by_namespace[key.namespace]:
                del self._by_namespace[key.namespace]
        if workload and (selector := pod_selector(workload)):
            self._selectors[key] = selector
            self._by_namespace.setdefault(key.namespace, SelectorIndex()).add(key, selector)
            if workload.metadata.annotations.get(SELECTOR_ANNOTATION):
                self._annotated.add(key)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.metadata.labels == new.metadata.labels:
            return
        if old:
            for place in self._places(old, self._filed_keys):
                self._names[place].discard(old.metadata.name)
                if not self._names[place]:
                    del self._names[place]
        if new:
            self._file(new, self._filed_keys)

    def pods(self, key: WorkloadKey) -> list[Pod]:
        """The workload's pods that have not finished, by name."""
        selector = self._selectors.get(key)
        if not selector:
            return []
        choices = list(anchors(selector)) or [[_ANY_POD]]
        if fresh := {labels[0][0] for labels in choices} - self._filed_keys:
            self._filed_keys |= fresh
            for pod in self._pods.values():
                self._file(pod, fresh)
        fewest = min(
            ([self._names.get((key.namespace, each), ()) for each in labels] for labels in choices),
            key=lambda groups: sum(map(len, groups)),
        )
        found = (self._pods[f"{key.namespace}/{name}"] for name in sorted(chain(*fewest)))
        return [pod for pod in found if not pod.finished and self._holds(key, pod)]

    def workloads_of(self, pod: Pod) -> list[WorkloadKey]:
        index = self._by_namespace.get(pod.metadata.namespace)
        candidates = index.candidates(pod.metadata.labels) if index else ()
        return [key for key in candidates if self._holds(key, pod)]

    def _holds(self, key: WorkloadKey, pod: Pod) -> bool:
        return selectors.matches(self._selectors[key], pod.metadata.labels) and (
            key in self._annotated or not _made_by_another(pod, key)
        )

    def _file(self, pod: Pod, keys: Iterable[str]) -> None:
        for place in self._places(pod, keys):
            self._names.setdefault(place, set()).add(pod.metadata.name)

    @staticmethod
    def _places(pod: Pod, keys: Iterable[str]) -> list[tuple[str, Label]]:
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        return [(namespace, (key, labels.get(key, ""))) for key in keys if not key or key in labels]
