"""Every gang that has pods, whichever API defines it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from moorage.api.meta import Kind
from moorage.api.pod import Pod
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import GangKey, Membership, PodInfo
from moorage.engine.gangs.model import Gang
from moorage.engine.gangs.spec import GangApi, GangSpec
from moorage.engine.gangs.subgroups import subgroup_of


class Gangs(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.on_resume: Callable[[GangKey], None] = lambda _: None
        # By UID: pods whose groups now nest them otherwise, or ask for another topology.
        self.regrouped: dict[str, Pod] = {}
        self._apis: dict[Kind[Any], GangApi] = {}
        self._apis_by_scheduler: Mapping[str, Sequence[GangApi]] = {}
        self._for_others: Sequence[GangApi] = ()
        self._adopts_all = False
        self._gangs: dict[GangKey, Gang] = {}
        self._by_group: dict[GangKey, dict[Gang, None]] = {}  # the gangs whose specs rest on it
        self._of_pod: dict[str, list[Gang]] = {}  # by UID, innermost first, whatever its state
        self._last_pod: Pod | None = None  # each is asked about twice in a row
        self._last_found: tuple[Membership, ...] = ()

    def read_with(self, apis: Mapping[str, Sequence[GangApi]], *, adopt_all: bool) -> None:
        """`apis` are by scheduler name. Where several read a kind, a gang's own pods decide which.

        With `adopt_all`, every other scheduler's pod is taken for the first's.
        """
        self._apis_by_scheduler, self._adopts_all = apis, adopt_all
        self._apis = {
            kind: api for each in apis.values() for api in each for kind in api.group_kinds
        }
        everyone = next(iter(apis.values())) if adopt_all else self._apis.values()
        self._for_others = list(dict.fromkeys(everyone))
        for gang in self._gangs.values():
            gang.api = self._api_for(gang)
            self._read_again(gang)

    def memberships_of(self, pod: Pod) -> tuple[Membership, ...]:
        """The gang that it is placed with comes first."""
        if pod is self._last_pod:
            return self._last_found
        apis = self._apis_by_scheduler.get(pod.spec.scheduler_name)
        is_own = apis is not None or self._adopts_all
        found: tuple[Membership, ...] = ()
        for api in self._for_others if apis is None else apis:
            if membership := api.membership(pod, is_own=is_own):
                gang = self._gangs.get(membership.gang)
                spec = gang.spec if gang else self._group_and_spec(api, membership.gang)[1]
                if spec and (spec.topology or spec.ancestors or spec.policies):
                    membership = replace(membership, path=_path(membership.gang, spec, pod))
                own = (membership,)
                found = own + found if found and found[0].is_automatic else found + own
        self._last_pod, self._last_found = pod, found
        return found

    def keep_memberships(self, pod: Pod, memberships: tuple[Membership, ...]) -> None:
        """For a new version of a pod, which is known to have those of the last."""
        self._last_pod, self._last_found = pod, memberships

    def key_of(self, pod: Pod) -> GangKey | None:
        memberships = self.memberships_of(pod)
        return memberships[0].root if memberships else None

    @property
    def kinds(self) -> Iterable[Kind[Any]]:
        """Of the groups that some profile reads."""
        return self._apis.keys()

    def __getitem__(self, key: GangKey) -> Gang:
        """For a gang with no pods, one that is made for the occasion."""
        return self._gangs.get(key) or self._read_group(Gang(key, self._apis[key[0]]))

    def of(self, pod: PodInfo) -> Gang | None:
        """The outermost gang that it is placed with."""
        return self[pod.shape.gang] if pod.shape.gang else None

    def awaited_by(self, pod: PodInfo) -> Gang | None:
        """The outermost of those that is not whole. None if the pod can be placed alone."""
        shape = pod.shape
        for key in shape.gang_path or ((shape.gang,) if shape.gang else ()):
            if (gang := self[key]).missing != 0:
                return gang
        return None

    def awaits_rest(self, pod: PodInfo) -> bool:
        """Whether the gang that it waits for is half-bound."""
        outermost = self._gangs.get(pod.shape.gang) if pod.shape.gang else None
        if outermost is None or not outermost.members:
            return False
        gang = self.awaited_by(pod)
        return gang is not None and gang.is_half_bound

    def of_group(self, kind: Kind[Any], name: str) -> Iterable[Gang]:
        return self._by_group.get((kind, name), ())

    def store_quietly(self, kind: Kind[Any], key: str, group: Any) -> None:
        """For a change to a group that no gang with pods can notice."""
        self._last_pod = None
        self.cluster.store_quietly(kind, key, group)

    def observe_pod(self, uid: str, pod: Pod | None) -> Sequence[Gang]:
        """Follow a pod from its creation to its deletion. Gives the gangs that it is or was in."""
        memberships, before = self.memberships_of(pod) if pod else (), self._of_pod.pop(uid, ())
        if not (memberships or before):
            return ()
        gangs = []
        if pod and memberships:
            for membership in memberships:
                for gang in self._innermost_first(membership):
                    gangs.append(gang)
                    gang.run.observe_pod(pod, membership.part, gang.spec)
                    names = gang.run.scheduler_names
                    is_first = not before and names.get(pod.spec.scheduler_name) == 1
                    if is_first and (api := self._api_for(gang)) is not gang.api:
                        gang.api = api
                        self._read_again(gang)
                    if membership.path:
                        gang.recount()
            self._of_pod[uid] = gangs
        if not before or before == gangs:
            return gangs
        left = [gang for gang in before if gang not in gangs]
        for gang in left:
            gang.run.forget_pod(uid, gang.spec)
            self._settle(gang)
        return left + gangs

    def resume(self, gang: Gang) -> bool:
        """See `Run.resume`."""
        resumed = [each for each in gang.tree if each.run.resume(each.spec)]
        for each in resumed:
            self._settle(each)
            self.on_resume(each.key)
        return bool(resumed)

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if pod.shape.terminating:
            return
        for membership in pod.shape.memberships:
            for key in reversed(membership.path) if membership.path else (membership.gang,):
                gang = self._gangs.get(key) or self._kept(key)
                gang.count_member(pod, membership.part, sign)
                if membership.path:
                    gang.recount()
                if sign < 0 and not gang.members:
                    self._drop_if_unused(gang)

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        self.account_pod(pod, row, -sign)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if sign < 0 and item.key in self.cluster.objects(kind):
            return  # the new version follows
        self._last_pod = None
        for gang in list(self.of_group(kind, item.key)):
            if gang.key not in self._gangs:  # it went with its last subgroup
                continue
            layout = _layout(gang.spec)
            self._unlist(gang)
            self._read_again(gang)
            self._list(gang)
            if _layout(gang.spec) != layout:
                self.regrouped |= gang.run.pods
            for each in [*(each for each in gang.subgroups.values() if each.origin), gang]:
                each.run.review(each.spec)
                self._settle(each)

    def _innermost_first(self, membership: Membership) -> Sequence[Gang]:
        """Its gangs, which it keeps and nests as it says."""
        if not membership.path:
            gang = self._gangs.get(membership.gang) or self._kept(membership.gang)
            if gang.parent:
                self._move(gang, None)
            return (gang,)
        path = [self._gangs.get(key) or self._kept(key) for key in membership.path]
        self._move(path[0], None)
        for parent, gang in pairwise(path):
            self._move(gang, parent)
        return path[::-1]

    def _move(self, gang: Gang, parent: Gang | None) -> None:
        old = gang.parent
        gang.move_under(parent)
        if old and old is not parent:
            self._settle(old)

    def _settle(self, gang: Gang) -> None:
        """Bring it and those above it up to date."""
        if gang.parent or gang.is_nested or gang.run.lacks_subgroups:
            for each in reversed(gang.path):
                each.recount()
        self._drop_if_unused(gang)

    def _api_for(self, gang: Gang) -> GangApi:
        kind, by_scheduler = gang.key[0], self._apis_by_scheduler
        own = (api for name in gang.run.scheduler_names for api in by_scheduler.get(name, ()))
        return next((api for api in own if kind in api.group_kinds), self._apis[kind])

    def _group_and_spec(self, api: GangApi, key: GangKey) -> tuple[Any, GangSpec | None]:
        group = self.cluster.objects(key[0]).get(api.group_name(key))
        return group, None if group is None else api.spec_of(key, group)

    def _read_group(self, gang: Gang) -> Gang:
        if gang.origin is None:
            gang.group, gang.spec = self._group_and_spec(gang.api, gang.key)
        else:
            whole = self[gang.origin[0]]
            policy = whole.spec and whole.spec.policies.get(gang.policy)
            gang.group, gang.spec = whole.group, policy.spec if policy else None
        return gang

    def _read_again(self, gang: Gang) -> None:
        self._read_group(gang)
        for subgroup in gang.subgroups.values():
            if subgroup.origin:
                self._read_group(subgroup).recount()

    def _kept(self, key: GangKey) -> Gang:
        gang = self._gangs[key] = self[key]
        self._list(gang)
        return gang

    def _list(self, gang: Gang) -> None:
        for group in _groups_of(gang):
            self._by_group.setdefault(group, {})[gang] = None

    def _unlist(self, gang: Gang) -> None:
        for group in _groups_of(gang):
            del self._by_group[group][gang]
            if not self._by_group[group]:
                del self._by_group[group]

    def _drop_if_unused(self, gang: Gang) -> None:
        is_unused = not (gang.members or gang.subgroups) and gang.run.is_empty
        if is_unused and self._gangs.get(gang.key) is gang:
            del self._gangs[gang.key]
            self._unlist(gang)
            self._move(gang, None)


def _groups_of(gang: Gang) -> tuple[GangKey, ...]:
    """The objects that its spec is read from. A subgroup with none is read with its parent."""
    if gang.origin:
        return ()
    own = gang.key[0], gang.api.group_name(gang.key)
    return (own, *gang.spec.rests_on) if gang.spec else (own,)


def _path(key: GangKey, spec: GangSpec, pod: Pod) -> tuple[GangKey, ...]:
    subgroup = subgroup_of(key, spec, pod.metadata.labels)
    return (*spec.ancestors, key, subgroup) if subgroup else (*spec.ancestors, key)


def _layout(spec: GangSpec | None) -> object:
    layout = spec and (spec.topology, spec.ancestors, list(spec.policies.items()), spec.nesting)
    return layout if layout and any(layout) else None
