"""Tells a gang's present run from earlier ones that used the same PodGroup.

Kubernetes records neither where a run begins nor whether it ever had its minimum. Both are taken
from the watch where it showed them, and else from the pods' controllers and times.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from moorage.api.meta import format_time
from moorage.api.pod import Pod
from moorage.api.pod_group import ROLE_ANNOTATION, VOLCANO_GROUP, GroupKey, PodGroup
from moorage.engine.cache.tally import add_count

_MOST_IDLE_OWNERS = 64
_PRESUMED_RUNNING_SECONDS = 3600  # bound for longer, a gang that never started would be released
_NONE: Counter[str] = Counter()


class _Moment(NamedTuple):
    time: str = ""  # to the second
    tick: int = 0  # in the order of the watch, which is exact; 0 if the watch did not show it

    def is_after(self, other: "_Moment") -> bool:
        return self.tick > other.tick if self.tick else self.time > other.time > ""


_UNKNOWN = _Moment()


@dataclass(slots=True, eq=False)
class _Owner:
    """The members that one controller made, or one member that has no controller."""

    is_bare: bool
    began: _Moment  # when the first was created
    bound: _Moment | None = None  # when the first was
    ended: _Moment = _UNKNOWN  # when the last succeeded
    deleted: Counter[str] | None = None  # by role: those that were, after they had succeeded
    unfinished: int = 0
    succeeded: dict[str, int] = field(default_factory=dict)  # by role

    def ran_with(self, done: "_Owner") -> bool:
        """Whether it was there when the other started, or on a node before the other ended."""
        if self is done or (self.bound and done.ended.is_after(self.bound)):
            return True
        if done.bound and done.bound.tick:
            return self.began.tick < done.bound.tick
        return bool(done.bound and "" < self.began.time <= done.bound.time)


@dataclass(slots=True, eq=False)
class _History:
    pods: dict[str, Pod] = field(default_factory=dict)  # by UID
    owners: dict[str, _Owner] = field(default_factory=dict)  # by the controller's UID, or the pod's
    unfinished: int = 0
    bound: int = 0  # of those
    succeeded: int = 0  # in any run
    deleted: int = 0  # that had succeeded
    started: bool | None = None  # whether the present run has had its minimum; None for unknown
    was_released: bool = False
    is_resumed: bool = False  # see `Runs.resume`
    own: Counter[str] | None = None  # what `Runs.succeeded` last gave


class Runs:
    def __init__(
        self, group_of: Callable[[GroupKey], PodGroup | None], now: Callable[[], float]
    ) -> None:
        self.on_resume: Callable[[GroupKey], None] = lambda _: None
        self._now = now  # Unix time
        self._group_of = group_of
        self._histories: dict[GroupKey, _History] = {}
        self._keys: dict[str, GroupKey] = {}  # by a member's UID
        self._ticks = count(1)

    def observe_pod(self, uid: str, pod: Pod | None, key: GroupKey | None) -> None:
        """`key` is the gang that the pod is in now."""
        old_key = self._keys.pop(uid, None)
        if old_key is not None and old_key != key:
            history = self._histories[old_key]
            gone = history.pods.pop(uid)
            self._note_deletion(history, gone)
            self._count(history, gone, -1)
            self.review(old_key)
        if pod is None or key is None:
            return
        self._keys[uid] = key
        history = self._histories.get(key) or self._histories.setdefault(key, _History())
        old, history.pods[uid] = history.pods.get(uid), pod
        if old is not None and _state(old) == _state(pod):
            return
        is_first_binding = old and pod.spec.node_name and not (old.spec.node_name or history.bound)
        owner = self._count(history, pod, 1)
        if old is None:
            history.is_resumed &= not _is_unfinished(pod)
            group = self._group_of(key)
            if owner.deleted and group and owner.unfinished >= group.spec.min_member:
                history.deleted -= owner.deleted.total()  # its controller has begun again
                owner.deleted = None
        else:
            if (
                pod.spec.node_name
                and not old.spec.node_name
                and owner.bound == _Moment(_bound_at(pod))
            ):
                owner.bound = _Moment(_bound_at(pod), next(self._ticks))
            if _has_succeeded(pod):
                owner.ended = owner.ended._replace(tick=next(self._ticks))
            else:
                self._note_deletion(history, old)
            self._count(history, old, -1)
        if is_first_binding:
            history.started = False
        self.review(key)

    def review(self, key: GroupKey) -> None:
        """Call when a member or the group has changed."""
        history, group = self._histories.get(key), self._group_of(key)
        if history is None:
            return
        if group is None and history.deleted:
            history.deleted = 0
            for owner in history.owners.values():
                owner.deleted = None
        if not (history.pods or history.deleted):
            del self._histories[key]
        elif (history.succeeded or history.deleted) and self.succeeded(key):
            history.started = True
        elif not history.bound:
            history.started = None
        elif group is not None and history.bound >= group.spec.min_member:
            history.started = True

    def succeeded(self, key: GroupKey) -> Counter[str]:
        """By role, the members of the present run that have. Do not change the result."""
        history = self._histories.get(key)
        if history is None:
            return _NONE
        if not (history.succeeded or history.deleted):
            return self._by_status(key, history)
        if history.own is None:
            history.own = Counter()
            for owner in self._of_this_run(key, history):
                history.own.update(owner.succeeded)
            for owner in history.owners.values() if history.is_resumed else ():
                history.own.update(owner.deleted if owner.unfinished else None)
        return history.own

    def resume(self, key: GroupKey) -> bool:
        """No more members are coming, so the few that came may be an old run's replacements.

        Returns whether any that succeeded now count.
        """
        history, group = self._histories.get(key), self._group_of(key)
        if history is None or group is None or history.unfinished >= group.spec.min_member:
            return False
        before = self.succeeded(key).total()
        history.is_resumed, history.own = True, None
        if self.succeeded(key).total() == before:
            return False
        self.review(key)
        self.on_resume(key)
        return True

    def never_started(self, key: GroupKey) -> bool:
        """Whether it is known that some members are bound, and that there never were enough."""
        history = self._histories.get(key)
        return history is not None and history.started is False

    def judge_start(self, key: GroupKey) -> None:
        """For members that were bound before the watch began. Call once the caches are filled."""
        history, group = self._histories.get(key), self._group_of(key)
        if history and group and history.bound and history.started is None:
            history.started = history.was_released or _may_have_run(
                key, group, history, self._now()
            )

    def note_release(self, key: GroupKey) -> None:
        """Members that come back with their node already named would be released for ever."""
        if history := self._histories.get(key):
            history.was_released = True

    def _by_status(self, key: GroupKey, history: _History) -> Counter[str]:
        """For a file that has the group's status, but not the pods that it counts."""
        group = self._group_of(key)
        if group is None or not group.status.succeeded or not (history.bound or history.is_resumed):
            return _NONE
        has_ended = group.status.phase in ("Finished", "Failed", "Completed")
        return _NONE if has_ended else Counter({"": group.status.succeeded})

    def _of_this_run(self, key: GroupKey, history: _History) -> list[_Owner]:
        present = [owner for owner in history.owners.values() if owner.unfinished]
        done = [owner for owner in history.owners.values() if owner.succeeded]
        if not present:
            return done
        bare = [owner for owner in present if owner.is_bare]
        youngest = max(bare, key=lambda owner: (owner.began.time, owner.began.tick), default=None)
        asking = [owner for owner in present if owner is youngest or not owner.is_bare]
        linked, doubtful = [], []
        for owner in done:
            is_timeless = not (owner.ended.tick or owner.ended.time)
            if all(each.ran_with(owner) for each in asking) or (is_timeless and history.bound):
                linked.append(owner)
            elif all(each.is_bare or each.ran_with(owner) for each in asking) or is_timeless:
                doubtful.append(owner)
        if not (history.is_resumed and doubtful and (group := self._group_of(key))):
            return linked
        latest = max(owner.began.time for owner in doubtful)
        last_run = [owner for owner in doubtful if (owner.ended.time or latest) >= latest]
        is_over = sum(sum(owner.succeeded.values()) for owner in last_run) >= group.spec.min_member
        return linked if is_over else linked + last_run

    def _note_deletion(self, history: _History, pod: Pod) -> None:
        """A Job's successes outlast its pods, which go with their nodes."""
        if _has_succeeded(pod) and pod.metadata.controller:
            owner = history.owners[_owner_of(pod)]
            owner.deleted = (owner.deleted or Counter()) + Counter([_role_of(pod)])
            history.deleted += 1

    def _count(self, history: _History, pod: Pod, sign: int) -> _Owner:
        meta, owners, name, history.own = pod.metadata, history.owners, _owner_of(pod), None
        owner = owners.get(name)
        if owner is None:
            began = _Moment(meta.creation_timestamp, next(self._ticks))
            owner = owners[name] = _Owner(meta.controller is None, began)
        elif meta.creation_timestamp < owner.began.time:
            owner.began = owner.began._replace(time=meta.creation_timestamp)
        if pod.spec.node_name and not (owner.bound and owner.bound.tick):
            owner.bound = min(_Moment(_bound_at(pod)), owner.bound or _Moment("9999"))
        if _is_unfinished(pod):
            owner.unfinished += sign
            history.unfinished += sign
            history.bound += sign * bool(pod.spec.node_name)
        elif _has_succeeded(pod):
            add_count(owner.succeeded, _role_of(pod), sign)
            history.succeeded += sign
            times = (each.last_transition_time or "" for each in pod.status.conditions)
            owner.ended = owner.ended._replace(
                time=max(owner.ended.time, pod.status.start_time, *times)
            )
        # A controller whose pods have all gone may make them again, so it is remembered a while.
        is_crowded = len(owners) > len(history.pods) + _MOST_IDLE_OWNERS
        if not (owner.unfinished or owner.succeeded) and (owner.is_bare or is_crowded):
            del owners[name]
        return owner


def _owner_of(pod: Pod) -> str:
    controller = pod.metadata.controller
    return controller.uid or controller.name if controller else pod.metadata.uid


def _role_of(pod: Pod) -> str:
    meta = pod.metadata
    return meta.annotations.get(ROLE_ANNOTATION) or meta.labels.get(ROLE_ANNOTATION, "")


def _is_unfinished(pod: Pod) -> bool:
    return not (pod.finished or pod.metadata.deletion_timestamp)


def _has_succeeded(pod: Pod) -> bool:
    """A deleted pod passes through an end phase, which says nothing of its job."""
    return pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp


def _state(pod: Pod) -> object:
    meta = pod.metadata
    return _is_unfinished(pod), _has_succeeded(pod), pod.spec.node_name, meta.owner_references


def _may_have_run(key: GroupKey, group: PodGroup, history: _History, now: float) -> bool:
    """Errs towards yes. If it never did, its members are all there, and older than any binding."""
    pods = history.pods.values()
    bound = [pod for pod in pods if pod.spec.node_name]
    if key[0] is VOLCANO_GROUP:  # it is Running as soon as its bindings are under way
        if group.status.running >= group.spec.min_member:
            return True
    elif group.status.phase == "Running":
        return True
    if len(bound) > history.bound or history.unfinished < group.spec.min_member:
        return True
    times = list(filter(None, map(_bound_at, bound)))
    if not times:
        return any(pod.status.phase == "Running" for pod in bound)
    youngest = max(pod.metadata.creation_timestamp for pod in pods)
    return min(times) < max(youngest, format_time(max(now - _PRESUMED_RUNNING_SECONDS, 0)))


def _bound_at(pod: Pod) -> str:
    said = pod.status.condition("PodScheduled")
    return (said and said.last_transition_time) or pod.status.start_time
