"""The four verbs of the extender protocol."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from moorage.api.decode import convert
from moorage.api.meta import Object
from moorage.api.pod import PodSpec
from moorage.engine import Candidate, PodInfo
from moorage.engine.decisions import NodeAnswer, Placement
from moorage.scheduler.extenders.client import ExtenderClient, lower_keys
from moorage.scheduler.extenders.settings import ExtenderSettings

T = TypeVar("T")

# The JSON of an object, by its key; None once it is gone.
RawLookup = Callable[[str], bytes | None]

_SCALE = 10  # from an extender's 0-10 to a plugin's 0-100
_LARGEST_SCORE = 2**56  # scores are unchecked, but their sum must fit an int64


class _Reply(msgspec.Struct):
    error: str = ""


class _FilterReply(_Reply):
    nodes: dict[str, Any] | None = None
    nodenames: list[str] | None = None
    failednodes: dict[str, str] = {}
    failedandunresolvablenodes: dict[str, str] = {}


class _HostScore(msgspec.Struct):
    host: str = ""
    score: int = 0


class _PreemptReply(msgspec.Struct):
    nodenametometavictims: dict[str, dict[str, Any]] = {}


class _Victims(msgspec.Struct):
    pods: list[dict[str, Any]] = []
    numpdbviolations: int = 0


class Extender:
    """Every verb raises `ExtenderError`."""

    def __init__(self, settings: ExtenderSettings, pods: RawLookup, nodes: RawLookup) -> None:
        self.settings = settings
        self.client = ExtenderClient(settings)
        self._raw_pod = pods
        self._raw_node = nodes
        self._managed = {resource.name for resource in settings.managed_resources}

    def manages(self, spec: PodSpec) -> bool:
        # The API server copies limits to requests, so requests name every resource.
        return not self._managed or any(
            container.resources and not self._managed.isdisjoint(container.resources.requests)
            for container in spec.containers + spec.init_containers
        )

    async def filter(self, pod: PodInfo, nodes: list[str]) -> NodeAnswer:
        verb = self.settings.filter_verb
        reply = await self.client.call(verb, self._about(pod, nodes), _FilterReply)
        if reply.error:
            raise self.client.error(verb, reply.error)
        if reply.nodenames is not None and (self.settings.node_cache_capable or not reply.nodes):
            allowed = set(reply.nodenames)
        else:
            # Only the names are used: scores come from our own state.
            items = lower_keys(reply.nodes or {}).get("items") or []
            allowed = {node.metadata.name for node in self._read(verb, items, list[Object])}
        if unknown := allowed.difference(nodes):
            raise self.client.error(verb, f'it returned "{min(unknown)}", which it was not sent')
        refused = reply.failednodes | reply.failedandunresolvablenodes
        return NodeAnswer(allowed, refused, frozenset(reply.failedandunresolvablenodes))

    async def prioritize(self, pod: PodInfo, nodes: list[str]) -> dict[str, int]:
        request, factor = self._about(pod, nodes), self.settings.weight * _SCALE
        reply = await self.client.call(self.settings.prioritize_verb, request, list[_HostScore])
        return {
            entry.host: max(-_LARGEST_SCORE, min(entry.score * factor, _LARGEST_SCORE))
            for entry in reply
        }

    async def preempt(
        self,
        pod: PodInfo,
        candidates: Sequence[Candidate],
        pod_on: Callable[[str, str], PodInfo | None],
    ) -> list[Candidate]:
        """`pod_on` finds a pod by node name and UID, since an extender may name other victims."""
        verb, by_uid = self.settings.preempt_verb, self.settings.node_cache_capable
        victims = {
            candidate.node: {
                "Pods": [{"UID": v.uid} if by_uid else self._pod(v) for v in candidate.victims],
                "NumPDBViolations": candidate.budget_violations,
            }
            for candidate in candidates
        }
        request = {
            "Pod": self._pod(pod),
            "NodeNameToVictims": None if by_uid else victims,
            "NodeNameToMetaVictims": victims if by_uid else None,
        }
        reply = await self.client.call(verb, request, _PreemptReply)
        accepted = []
        for node, entry in reply.nodenametometavictims.items():
            listed = self._read(verb, lower_keys(entry), _Victims)
            uids = dict.fromkeys(str(item.get("uid")) for item in lower_keys(listed.pods))
            found = tuple(victim for uid in uids if (victim := pod_on(node, uid)))
            if len(found) < len(uids):
                raise self.client.error(verb, f"it named a victim that is not on {node}")
            if not found and not self.settings.ignorable:
                raise self.client.error(verb, f"it named no victim on {node}")
            if found:
                accepted.append(Candidate(node, found, listed.numpdbviolations))
        return accepted

    async def bind(self, placement: Placement) -> None:
        verb, meta = self.settings.bind_verb, placement.pod.pod.metadata
        request = {
            "PodName": meta.name,
            "PodNamespace": meta.namespace,
            "PodUID": meta.uid,
            "Node": placement.node,
        }
        reply = await self.client.call(verb, request, _Reply)
        if reply.error:
            raise self.client.error(verb, reply.error)

    def _about(self, pod: PodInfo, nodes: list[str]) -> dict[str, Any]:
        if self.settings.node_cache_capable:
            return {"Pod": self._pod(pod), "Nodes": None, "NodeNames": nodes}
        items = [msgspec.Raw(raw) for name in nodes if (raw := self._raw_node(name))]
        return {"Pod": self._pod(pod), "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    def _pod(self, pod: PodInfo) -> object:
        raw = self._raw_pod(pod.key)
        return msgspec.Raw(raw) if raw else pod.pod

    def _read(self, verb: str, value: Any, model: type[T]) -> T:
        try:
            return convert(value, model)
        except msgspec.ValidationError as error:
            raise self.client.error(verb, f"unreadable reply: {error}") from None
