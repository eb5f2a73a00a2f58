"""Tells a gang's present run from earlier ones that used the same PodGroup.

Kubernetes records neither where a run begins nor whether it ever had its minimum. Both are taken
from the watch where it showed them, and else from the pods' controllers and times.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from moorage.api.meta import format_time
from moorage.api.pod import Pod
from moorage.engine.cache.tally import add_count
from moorage.engine.gangs.spec import GangSpec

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
    deleted: Counter[str] | None = None  # by part: those that were, after they had succeeded
    unfinished: int = 0
    succeeded: dict[str, int] = field(default_factory=dict)  # by part

    def ran_with(self, done: "_Owner") -> bool:
        """Whether it was there when the other started, or on a node before the other ended."""
        if self is done or (self.bound and done.ended.is_after(self.bound)):
            return True
        if done.bound and done.bound.tick:
            return self.began.tick < done.bound.tick
        return bool(done.bound and "" < self.began.time <= done.bound.time)


class Run:
    """The pods of one gang, in every state. Methods take the gang's spec, or None for no group."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}  # by UID
        self.scheduler_names: dict[str, int] = {}  # how many unfinished pods have each
        self.unfinished = 0
        self.bound = 0  # of those
        self.lacks_subgroups = False  # too few have their own minimum bound; the gang keeps this
        self._parts: dict[str, str] = {}  # by UID
        self._owners: dict[str, _Owner] = {}  # by the controller's UID, or the pod's
        self._succeeded = 0  # in any run
        self._deleted = 0  # that had succeeded
        self._started: bool | None = None  # whether this run has had its minimum; None if unknown
        self._was_released = False
        self._is_resumed = False  # see `resume`
        self._own: Counter[str] | None = None  # what `succeeded` last gave
        self._ticks = count(1)

    @property
    def is_empty(self) -> bool:
        return not (self.pods or self._deleted)

    @property
    def never_started(self) -> bool:
        """Whether it is known that some members are bound, and that there never were enough."""
        return self._started is False

    def observe_pod(self, pod: Pod, part: str, spec: GangSpec | None) -> None:
        uid = pod.metadata.uid
        old, self.pods[uid] = self.pods.get(uid), pod
        was_just_bound = old and pod.spec.node_name and not old.spec.node_name
        if old is not None and not was_just_bound and _state(old) == _state(pod):
            return
        if old is None or not _has_succeeded(old):  # a success stays under the part it counted for
            self._parts[uid] = part
        if was_just_bound and not self.bound:
            self._started = False
        if old and was_just_bound and _is_only_bound(old, pod):  # the usual change, and no recount
            self.bound, self._own = self.bound + 1, None
            self._note_binding(self._owners[_owner_of(pod)], pod)
        elif old is None:
            owner = self._count(pod, 1)
            self._is_resumed &= not _is_unfinished(pod)
            if owner.deleted and spec and owner.unfinished >= spec.min_count:
                self._deleted -= owner.deleted.total()  # its controller has begun again
                owner.deleted = None
        else:
            owner = self._count(pod, 1)
            if was_just_bound:
                self._note_binding(owner, pod)
            if _has_succeeded(pod):
                owner.ended = owner.ended._replace(tick=next(self._ticks))
            else:
                self._note_deletion(old)
            self._count(old, -1)
        self.review(spec)

    def forget_pod(self, uid: str, spec: GangSpec | None) -> None:
        gone = self.pods.pop(uid)
        self._note_deletion(gone)
        self._count(gone, -1)
        del self._parts[uid]
        self.review(spec)

    def review(self, spec: GangSpec | None) -> None:
        """Call when a member or the group has changed."""
        if spec is None and self._deleted:
            self._deleted = 0
            for owner in self._owners.values():
                owner.deleted = None
        if (self._succeeded or self._deleted or (spec and spec.finished)) and self.succeeded(spec):
            self._started = True
        elif not self.bound:
            self._started = None
        elif spec is not None and self.bound >= spec.min_count and not self.lacks_subgroups:
            self._started = True

    def succeeded(self, spec: GangSpec | None) -> Counter[str]:
        """By part, the members of the present run that have. Do not change the result."""
        seen = self._seen_to_succeed(spec)
        return seen | Counter(spec.finished) if spec and spec.finished else seen

    def _seen_to_succeed(self, spec: GangSpec | None) -> Counter[str]:
        if not (self._succeeded or self._deleted):
            # A file may have the group's status, but not the pods that it counts.
            by_status = spec and spec.succeeded and (self.bound or self._is_resumed)
            return Counter({"": spec.succeeded}) if spec and by_status else _NONE
        if self._own is None:
            self._own = Counter()
            for owner in self._of_this_run(spec):
                self._own.update(owner.succeeded)
            for owner in self._owners.values() if self._is_resumed else ():
                self._own.update(owner.deleted if owner.unfinished else None)
        return self._own

    def resume(self, spec: GangSpec | None) -> bool:
        """No more members are coming, so the few that came may be an old run's replacements.

        Returns whether any that succeeded now count.
        """
        if spec is None or self.unfinished >= spec.min_count:
            return False
        before = self.succeeded(spec).total()
        self._is_resumed, self._own = True, None
        if self.succeeded(spec).total() == before:
            return False
        self.review(spec)
        return True

    def judge_start(self, spec: GangSpec | None, now: float) -> None:
        """For members that were bound before the watch began. Call once the caches are filled."""
        if spec and self.bound and self._started is None:
            self._started = self._was_released or spec.has_run or self._may_have_run(spec, now)

    def note_release(self) -> None:
        """Members that come back with their node already named would be released for ever."""
        self._was_released = True

    def _may_have_run(self, spec: GangSpec, now: float) -> bool:
        """Errs towards yes. If it never ran, all its members exist and predate every binding."""
        bound = [pod for pod in self.pods.values() if pod.spec.node_name]
        if len(bound) > self.bound or self.unfinished < spec.min_count:
            return True
        times = list(filter(None, map(_bound_at, bound)))
        if not times:
            return any(pod.status.phase == "Running" for pod in bound)
        youngest = max(pod.metadata.creation_timestamp for pod in self.pods.values())
        return min(times) < max(youngest, format_time(max(now - _PRESUMED_RUNNING_SECONDS, 0)))

    def _of_this_run(self, spec: GangSpec | None) -> list[_Owner]:
        present = [owner for owner in self._owners.values() if owner.unfinished]
        done = [owner for owner in self._owners.values() if owner.succeeded]
        if not present:
            return done
        bare = [owner for owner in present if owner.is_bare]
        youngest = max(bare, key=lambda owner: (owner.began.time, owner.began.tick), default=None)
        asking = [owner for owner in present if owner is youngest or not owner.is_bare]
        linked, doubtful = [], []
        for owner in done:
            is_timeless = not (owner.ended.tick or owner.ended.time)
            if all(each.ran_with(owner) for each in asking) or (is_timeless and self.bound):
                linked.append(owner)
            elif all(each.is_bare or each.ran_with(owner) for each in asking) or is_timeless:
                doubtful.append(owner)
        if not (self._is_resumed and doubtful and spec):
            return linked
        latest = max(owner.began.time for owner in doubtful)
        last_run = [owner for owner in doubtful if (owner.ended.time or latest) >= latest]
        is_over = sum(sum(owner.succeeded.values()) for owner in last_run) >= spec.min_count
        return linked if is_over else linked + last_run

    def _note_binding(self, owner: _Owner, pod: Pod) -> None:
        """The watch showed it, so its order is exact if it is its owner's first."""
        time = _bound_at(pod)
        if owner.bound is None or (not owner.bound.tick and time <= owner.bound.time):
            owner.bound = _Moment(time, next(self._ticks))

    def _note_deletion(self, pod: Pod) -> None:
        """A Job's successes outlast its pods, which are deleted with their nodes."""
        if _has_succeeded(pod) and pod.metadata.controller:
            owner = self._owners[_owner_of(pod)]
            owner.deleted = (owner.deleted or Counter()) + Counter([self._parts[pod.metadata.uid]])
            self._deleted += 1

    def _count(self, pod: Pod, sign: int) -> _Owner:
        meta, owners, name, self._own = pod.metadata, self._owners, _owner_of(pod), None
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
            self.unfinished += sign
            self.bound += sign * bool(pod.spec.node_name)
            add_count(self.scheduler_names, pod.spec.scheduler_name, sign)
        elif _has_succeeded(pod):
            add_count(owner.succeeded, self._parts[meta.uid], sign)
            self._succeeded += sign
            times = (each.last_transition_time or "" for each in pod.status.conditions)
            owner.ended = owner.ended._replace(
                time=max(owner.ended.time, pod.status.start_time, *times)
            )
        # A controller whose pods have all gone may make them again, so it is remembered a while.
        is_crowded = len(owners) > len(self.pods) + _MOST_IDLE_OWNERS
        if not (owner.unfinished or owner.succeeded) and (owner.is_bare or is_crowded):
            del owners[name]
        return owner


def _owner_of(pod: Pod) -> str:
    controller = pod.metadata.controller
    return controller.uid or controller.name if controller else pod.metadata.uid


def _is_unfinished(pod: Pod) -> bool:
    return not (pod.finished or pod.metadata.deletion_timestamp)


def _has_succeeded(pod: Pod) -> bool:
    """A deleted pod passes through an end phase, which says nothing of its job."""
    return pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp


def _is_only_bound(old: Pod, pod: Pod) -> bool:
    is_same_owner = old.metadata.owner_references == pod.metadata.owner_references
    return is_same_owner and _is_unfinished(old) and _is_unfinished(pod)


def _state(pod: Pod) -> object:
    meta = pod.metadata
    return _is_unfinished(pod), _has_succeeded(pod), pod.spec.node_name, meta.owner_references


def _bound_at(pod: Pod) -> str:
    said = pod.status.condition("PodScheduled")
    return (said and said.last_transition_time) or pod.status.start_time
