"""Sorts a gang's members into sets that no plugin can tell apart, and filters once for each."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import msgspec
import numpy as np

from moorage.engine.cache.arrays import Ints, Mask
from moorage.engine.cache.shape import PodInfo, Template
from moorage.engine.decisions import NodeAnswer
from moorage.engine.framework.filtering import Filtering
from moorage.engine.framework.fit import Fit
from moorage.engine.framework.plugin import Plugin, Reserve, Ties
from moorage.engine.framework.profile import Profile
from moorage.engine.framework.status import PodError
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.queued_pod import QueuedPod

Needs = tuple[tuple[str, int], ...]

_PLENTY = 2**31
_encode = msgspec.msgpack.Encoder().encode


@dataclass(slots=True, eq=False)
class PodSet:
    """Members that could swap nodes with each other."""

    members: list[QueuedPod]
    pod: PodInfo  # the first, which stands for all
    profile: Profile
    needs: Needs
    nodes: Mask  # those that would take one if they had room, now or after other members
    fit: Fit | None = None  # by all filters but those for room; None after an `error`
    error: PodError | None = None
    kept: Mapping[str, Ints] = field(default_factory=dict)  # room that nominations keep from it
    changing: Filtering | None = None  # the filters whose answers change as members are placed
    ties: Ties = field(default_factory=Ties)

    @property
    def most_per_node(self) -> int:
        return 1 if self.ties.one_per_node else _PLENTY

    @property
    def is_limited(self) -> bool:
        """Whether something other than its requests limits how many a node takes."""
        return self.ties.one_per_node or self.ties.most is not None

    @property
    def is_needy(self) -> bool:
        """Whether it might fit a node only thanks to some other pod."""
        filters = self.changing.filters if self.changing else ()
        return any(plugin.may_need_neighbours(self.pod) for plugin in filters)

    @property
    def lasting(self) -> Mask:
        """The nodes that only other pods keep from it."""
        pod, fit = self.pod, self.fit
        if fit is None:
            return self.nodes
        if fit.pod_status and (pod.shape.spec.volumes or pod.shape.spec.resource_claims):
            return fit.tried  # a claim may only be late
        # What a plugin reserves, such as a device, comes back when its pod ends.
        return fit.without(
            lambda p: p.depends_on_pods(pod) or (isinstance(p, Reserve) and not p.is_batchable(pod))
        )


def pod_sets_of(
    state: EngineState, members: Sequence[QueuedPod], nodes: Mask, answers: Mapping[str, NodeAnswer]
) -> list[PodSet]:
    """`answers` are the extenders', by UID."""
    nowhere = np.zeros(state.cluster.size, np.bool_)
    pod_sets = [
        PodSet(alike, alike[0].pod, profile, tuple(profile.needs(alike[0].pod)), nowhere)
        for alike in _alike(state, members, answers)
        if (profile := alike[0].profile)
    ]
    changing: dict[Profile, set[Plugin]] = {}
    for each in pod_sets:
        changing.setdefault(each.profile, set()).update(
            p for p in each.profile.judges if not (p.is_batchable(each.pod) or p.keeps_locality)
        )
    gang = [each.pod for each in pod_sets]
    for each in pod_sets:
        try:
            _filter(state, each, nodes, changing[each.profile], gang, answers.get(each.pod.uid))
        except PodError as error:  # the gang may do without these members
            each.error = error
    for each in [each for each in pod_sets if not each.ties.commutes]:
        for other in state.cluster.time_limit.each(pod_sets):
            if other.ties.commutes and each.profile.depends_on_pod(each.pod, other.pod.shape):
                other.ties = other.ties._replace(commutes=False)
    return pod_sets


def _alike(
    state: EngineState, members: Sequence[QueuedPod], answers: Mapping[str, NodeAnswer]
) -> list[list[QueuedPod]]:
    if len(members) == 1:
        return [list(members)]
    cluster, pods = state.cluster, [entry.pod for entry in members]
    columns: list[Sequence[Hashable]] = [list(_signatures(pods))]
    for profile in dict.fromkeys(entry.profile for entry in members):
        columns += filter(None, (plugin.signatures(pods) for plugin in profile.discerning))
    if cluster.shapes_differ:
        columns.append(pods)
    if cluster.singled_out:
        columns.append([pod.uid in cluster.singled_out and pod.uid for pod in pods])
    if answers:
        columns.append([(a := answers.get(pod.uid)) and frozenset(a.allowed) for pod in pods])
    alike: dict[Hashable, list[QueuedPod]] = {}
    for entry, signature in zip(members, zip(*columns, strict=True), strict=True):
        alike.setdefault(signature, []).append(entry)
    return list(alike.values())


def _signatures(pods: Sequence[PodInfo]) -> Iterator[Hashable]:
    """Each one's shape, but for its labels, its part and the names of its device claims.

    Plugins that read those give `signatures` of their own.
    """
    specs: dict[Template, bytes] = {}
    for pod in pods:
        shape = pod.shape
        if (spec := specs.get(shape.template)) is None:
            unnamed = msgspec.structs.replace(shape.spec, resource_claims=())
            requests = repr(shape.requests)  # they can pass 64 bits
            own = unnamed, requests, shape.image_volumes, shape.annotations, shape.excess
            spec = specs[shape.template] = _encode((own, len(shape.spec.resource_claims)))
        yield spec, shape.controller and shape.controller.uid, *[e.gang for e in shape.memberships]


def _filter(
    state: EngineState,
    pod_set: PodSet,
    nodes: Mask,
    changing: set[Plugin],
    gang: Sequence[PodInfo],
    answer: NodeAnswer | None,
) -> None:
    pod, profile = pod_set.pod, pod_set.profile
    fit = state.nominated_pods.fit(pod, profile.without_room, nodes)
    if answer:
        state.extender.apply(answer, fit)
    nodes = fit.feasible
    if changing:
        pod_set.changing = profile.only(changing)
        ties: dict[Plugin, Ties] = {
            p: p.ties(pod, gang) for p in pod_set.changing.filters if not fit.pod_status
        }
        pod_set.ties = reduce(Ties.and_also, ties.values()) if ties else Ties()
        if pod_set.ties.opens:
            nodes = fit.without(lambda plugin: plugin in ties and ties[plugin].opens)
    pod_set.fit, pod_set.nodes, pod_set.kept = fit, nodes, state.nominated_pods.kept(pod, profile)
