"""Every gang that has pods, whichever API defines it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from moorage.api.meta import Kind
from moorage.api.pod import Pod
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.shape import GangKey, Membership, PodInfo
from moorage.engine.gangs.model import Gang
from moorage.engine.gangs.spec import GangApi


class Gangs(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.on_resume: Callable[[GangKey], None] = lambda _: None
        self._apis: dict[Kind[Any], GangApi] = {}
        self._apis_by_scheduler: Mapping[str, Sequence[GangApi]] = {}
        self._for_others: Sequence[GangApi] = ()
        self._adopts_all = False
        self._gangs: dict[GangKey, Gang] = {}
        self._by_group: dict[GangKey, dict[Gang, None]] = {}
        self._of_pod: dict[str, list[Gang]] = {}  # by UID, whatever the pod's state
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
            self._read_group(gang)

    def memberships_of(self, pod: Pod) -> tuple[Membership, ...]:
        """The gang that it is placed with comes first."""
        if pod is self._last_pod:
            return self._last_found
        apis = self._apis_by_scheduler.get(pod.spec.scheduler_name)
        is_own = apis is not None or self._adopts_all
        found: tuple[Membership, ...] = ()
        for api in self._for_others if apis is None else apis:
            if membership := api.membership(pod, is_own=is_own):
                own = (membership,)
                found = own + found if found and found[0].is_automatic else found + own
        self._last_pod, self._last_found = pod, found
        return found

    def key_of(self, pod: Pod) -> GangKey | None:
        memberships = self.memberships_of(pod)
        return memberships[0].gang if memberships else None

    @property
    def kinds(self) -> Iterable[Kind[Any]]:
        """Of the groups that some profile reads."""
        return self._apis.keys()

    def __getitem__(self, key: GangKey) -> Gang:
        """For a gang with no pods, one that is made for the occasion."""
        return self._gangs.get(key) or self._read_group(Gang(key, self._apis[key[0]]))

    def of(self, pod: PodInfo) -> Gang | None:
        return self[pod.shape.gang] if pod.shape.gang else None

    def of_group(self, kind: Kind[Any], name: str) -> Iterable[Gang]:
        return self._by_group.get((kind, name), ())

    def observe_pod(self, uid: str, pod: Pod | None) -> Sequence[Gang]:
        """Follow a pod from its creation to its deletion. Gives the gangs that it is or was in."""
        memberships, before = self.memberships_of(pod) if pod else (), self._of_pod.pop(uid, ())
        if not (memberships or before):
            return ()
        gangs = []
        if pod and memberships:
            for membership in memberships:
                gang = self._gangs.get(membership.gang) or self._kept(membership.gang)
                gangs.append(gang)
                gang.run.observe_pod(pod, membership.part, gang.spec)
                is_first = not before and gang.run.scheduler_names.get(pod.spec.scheduler_name) == 1
                if is_first and (api := self._api_for(gang)) is not gang.api:
                    gang.api = api
                    self._read_group(gang)
            self._of_pod[uid] = gangs
        if not before or before == gangs:
            return gangs
        left = [gang for gang in before if gang not in gangs]
        for gang in left:
            gang.run.forget_pod(uid, gang.spec)
            self._drop_if_unused(gang)
        return left + gangs

    def resume(self, gang: Gang) -> bool:
        """See `Run.resume`."""
        if resumed := gang.run.resume(gang.spec):
            self.on_resume(gang.key)
        return resumed

    def account_pod(self, pod: PodInfo, row: int, sign: int) -> None:
        if not pod.shape.terminating:
            for membership in pod.shape.memberships:
                gang = self._gangs.get(membership.gang) or self._kept(membership.gang)
                gang.count_member(pod, membership.part, sign)
                if sign < 0:
                    self._drop_if_unused(gang)

    def count_evicting(self, pod: PodInfo, row: int, sign: int) -> None:
        self.account_pod(pod, row, -sign)

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if sign < 0 and item.key in self.cluster.objects(kind):
            return  # the new version follows
        for gang in list(self.of_group(kind, item.key)):
            self._read_group(gang)
            gang.run.review(gang.spec)
            self._drop_if_unused(gang)

    def _api_for(self, gang: Gang) -> GangApi:
        kind, by_scheduler = gang.key[0], self._apis_by_scheduler
        own = (api for name in gang.run.scheduler_names for api in by_scheduler.get(name, ()))
        return next((api for api in own if kind in api.group_kinds), self._apis[kind])

    def _read_group(self, gang: Gang) -> Gang:
        gang.group = self.cluster.objects(gang.key[0]).get(gang.api.group_name(gang.key))
        gang.spec = None if gang.group is None else gang.api.spec_of(gang.key, gang.group)
        return gang

    def _kept(self, key: GangKey) -> Gang:
        gang = self._gangs.get(key)
        if gang is None:
            gang = self._gangs[key] = self[key]
            self._by_group.setdefault(_group_key(gang), {})[gang] = None
        return gang

    def _drop_if_unused(self, gang: Gang) -> None:
        if not gang.members and gang.run.is_empty:
            group = _group_key(gang)
            del self._gangs[gang.key], self._by_group[group][gang]
            if not self._by_group[group]:
                del self._by_group[group]


def _group_key(gang: Gang) -> GangKey:
    return gang.key[0], gang.api.group_name(gang.key)
