"""Reads the incumbent's decisions from the changes that they cause. It does no I/O."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec.structs import replace

from moorage.api.meta import Kind
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import VOLCANO_GROUP, GroupKey, PodGroup
from moorage.api.volcano import PENDING
from moorage.engine import PodError, PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.framework.job import Job, job_key
from moorage.shadow import gangs, pods
from moorage.shadow.evictions import Evictions, is_victim
from moorage.shadow.pods import refusal_of
from moorage.shadow.records import Comparison, Side, Subject
from moorage.shadow.reminders import Doubts, Look, Reminders


class Comparer:
    """The engine is only ever shown the cluster and never asked to decide, so it is a mirror."""

    def __init__(
        self,
        engine: Engine,
        record: Callable[[Comparison], None],
        *,
        scheduler_names: Collection[str],
        settle_seconds: float,
        clock: Callable[[], float],
    ) -> None:
        """With no `scheduler_names`, every pod that the engine takes up is compared."""
        self.engine = engine
        self._record = record
        self._names = scheduler_names
        self._reminders = Reminders(clock, settle_seconds)
        self._doubts = Doubts(self._reminders, record)
        self._evictions = Evictions(engine, self._reminders, record)
        # By UID, the node of each pod that was nominated for its pre-bind work and not to preempt.
        self._announced: dict[str, str] = {}

    @property
    def remembered(self) -> int:
        """How much is kept beside the mirror."""
        return (
            len(self._reminders) + len(self._doubts) + len(self._evictions) + len(self._announced)
        )

    def observe(self, kind: Kind[Any], old: Any, new: Any, *, in_order: bool = True) -> None:
        """Changes that come from a list are not `in_order`: what preceded each is not known."""
        if kind is POD:
            self._pod_changed(old, new, in_order)
        elif kind.model is PodGroup:
            self._group_changed((kind, (new or old).key), old, new, in_order)
        else:
            self.engine.observe(kind, old, new)

    def look_again(self) -> bool:
        """Repeat one comparison that has had time to settle. False if none is due."""
        if action := self._reminders.pop_due():
            self.engine.look_on()
            action()
        return action is not None

    def _pod_changed(self, old: Pod | None, new: Pod | None, in_order: bool) -> None:
        pod = new or old
        assert pod is not None
        uid = pod.metadata.uid
        self._follow_nomination(old, new, in_order)
        if new and uid in self._announced and not self._is_in_gang(uid):
            # The incumbent counts it on its node from now on, and places others accordingly.
            new = replace(new, spec=replace(new.spec, node_name=self._announced[uid]))
        if new and new.spec.node_name and (info := self._waiting(uid)):
            if in_order:
                self._about_to_bind(info, new.spec.node_name)
            else:
                self._record(Comparison("pod", pod.key, "unknown"))
        if new is None or pod.spec.node_name:
            self._announced.pop(uid, None)
        was_spared = in_order and old is not None and not is_victim(old)
        victim = self.engine.cluster.placed(uid) if was_spared and is_victim(pod) else None
        self.engine.observe(POD, old, new)
        if victim is not None and not victim.shape.terminating:
            self.engine.look_on()
            self._evictions.marked(victim, pod)
        if info := self._waiting(uid):
            self._still_waits(info, old, in_order)
        else:
            self._doubts.forget(uid)
            self._evictions.forget(uid)
        key = self.engine.view.gang_key_of(pod) if new is None else None
        if key and not self.engine.view.gang(key).run.pods:  # its group may outlive it
            self._doubts.forget(("wait", key))

    def _follow_nomination(self, old: Pod | None, new: Pod | None, in_order: bool) -> None:
        if old is None or new is None:
            return
        uid, node = new.metadata.uid, new.spec.node_name or new.status.nominated_node_name
        if self._announced.get(uid, node) != node:  # its pre-bind work has failed
            del self._announced[uid]
            if not self._waiting(uid):
                self.engine.observe(POD, old, None)
                self.engine.observe(POD, None, old)
        is_new = node and not new.spec.node_name and node != old.status.nominated_node_name
        if is_new and in_order and (pod := self._waiting(uid)):
            # A preemption comes with a refusal, though that may repeat the last one word for word.
            told = refusal_of(new)
            if told is None or (told == refusal_of(old) and self._has_room(pod, node)):
                self._announced[uid] = node

    def _has_room(self, pod: PodInfo, node: str) -> bool:
        self.engine.look_on()
        return self._evictions.needs_none(pod, node)

    def _is_in_gang(self, uid: str) -> bool:
        """Its members are nominated while they wait for each other, and may never be bound."""
        pod = self._waiting(uid)
        return bool(pod and pod.shape.gang)

    def _about_to_bind(self, pod: PodInfo, node: str) -> None:
        self.engine.look_on()
        engine = self.engine
        if key := job_key(pod.shape):  # Volcano binds before it writes that it has admitted
            self._admitted(key)
        self._evictions.about_to_bind(pod, node)
        if key := gangs.incomplete_gang(engine, pod):
            self._doubts.forget(("wait", key))
            if not engine.view.gang(key).size:
                self._note("gang", key[1], partial(gangs.compare_start, engine, key))
            progress = partial(gangs.compare_progress, engine, key)
            if engine.view.gang(key).missing == 1:
                self._reminders.cancel(("progress", key))
            else:
                self._reminders.set(
                    ("progress", key), partial(self._note, "gang", key[1], progress)
                )
        preempted = (
            engine.view.nominated_node(pod) == node
            and refusal_of(pod.pod) is not None
            and pod.uid not in self._announced
        )
        self._note("pod", pod.key, partial(pods.compare_binding, engine, pod, node, preempted))

    def _still_waits(self, info: PodInfo, old: Pod | None, in_order: bool) -> None:
        pod, uid = info.pod, info.uid
        nominated = pod.status.nominated_node_name
        is_new = nominated and old and nominated != old.status.nominated_node_name
        if in_order and is_new and uid not in self._announced:
            self.engine.look_on()
            self._evictions.nominated(uid, nominated)
        if refusal_of(pod) is None or (old and refusal_of(old) == refusal_of(pod)):
            return
        if in_order:
            self.engine.look_on()
        if in_order and not gangs.incomplete_gang(self.engine, info):
            self._doubts.look_now(uid, partial(self._refused, uid))
        else:
            self._doubts.look_later(uid, partial(self._refused, uid))

    def _refused(self, uid: str) -> Comparison | None:
        info = self._waiting(uid)
        told = refusal_of(info.pod) if info else None
        if info is None or told is None or self._pending_job(job_key(info.shape)):
            return None
        if key := gangs.incomplete_gang(self.engine, info):
            # Once for all its members, who are refused one after another.
            wait = partial(gangs.compare_wait, self.engine, key)
            self._doubts.look_later(("wait", key), partial(self._guarded, "gang", key[1], wait))
            return None
        if info.pod.status.nominated_node_name:
            return None  # its victims are compared instead
        look = partial(pods.compare_refusal, self.engine, info, told)
        return self._guarded("pod", info.key, look)

    def _group_changed(
        self, key: GroupKey, old: PodGroup | None, new: PodGroup | None, in_order: bool
    ) -> None:
        if in_order and old and new and _is_pending(old) and not _is_pending(new):
            self.engine.look_on()
            self._admitted(key)
        self.engine.observe(key[0], old, new)
        if new is None:
            for topic in ("admission", "wait", "progress"):
                self._doubts.forget((topic, key))
        elif key[0] is VOLCANO_GROUP and _is_pending(new):
            look = partial(self._left_pending, key)
            self._doubts.look_later(("admission", key), look, keep_looking=True)

    def _admitted(self, key: GroupKey) -> None:
        cycles = cycles_of(self.engine)
        if cycles is not None and (job := self._pending_job(key)):
            self._doubts.forget(("admission", key))
            if job.group and _is_pending(job.group):  # else it ran ahead of its pods' bindings
                self._record(gangs.compare_admission(job, cycles.tiers, admitted=True))
            cycles.jobs.admit(job)

    def _left_pending(self, key: GroupKey) -> Comparison | None:
        cycles, job = cycles_of(self.engine), self._pending_job(key)
        if cycles is None or job is None:
            return None
        return gangs.compare_admission(job, cycles.tiers, admitted=False)

    def _pending_job(self, key: GroupKey | None) -> Job | None:
        cycles = cycles_of(self.engine)
        if cycles is None or key is None or (job := cycles.jobs.jobs.get(key)) is None:
            return None
        shadowed = any(map(self._shadows, cycles.scheduler_names))
        return job if shadowed and job in cycles.jobs.pending else None

    def _waiting(self, uid: str) -> PodInfo | None:
        pod = self.engine.view.pending(uid)
        return pod if pod and self._shadows(pod.shape.spec.scheduler_name) else None

    def _shadows(self, scheduler_name: str) -> bool:
        return not self._names or scheduler_name in self._names

    def _note(self, subject: Subject, name: str, look: Look) -> None:
        if found := self._guarded(subject, name, look):
            self._record(found)

    def _guarded(self, subject: Subject, name: str, look: Look) -> Comparison | None:
        try:
            return look()
        except PodError as error:
            return Comparison(subject, name, "error", moorage=Side(reason=str(error)))


def _is_pending(group: PodGroup) -> bool:
    return group.status.phase in ("", PENDING)
