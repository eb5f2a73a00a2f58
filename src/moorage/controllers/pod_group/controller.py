"""Keeps the status of PodGroups true to their pods."""

import time
from collections.abc import Iterator
from functools import partial

from moorage.api.meta import Kind
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import GROUP_LABELS, GroupKey, PodGroup
from moorage.controllers.context import Context
from moorage.controllers.loop import Loop
from moorage.controllers.pod_group.members import Members, Membership
from moorage.controllers.pod_group.status import ENDS, status_patch, wanted_phase, wanted_status
from moorage.controllers.registry import POD_GROUP_RECOVERY
from moorage.controllers.status_writer import StatusWriter


class PodGroupStatuses:
    delay = 0.25  # members arrive, bind and start in bursts, and a burst should cost one write

    def __init__(self, context: Context) -> None:
        manager = context.manager
        self._context = context
        self._recovery = context.gates[POD_GROUP_RECOVERY.name]
        self._membership = Membership(context.serves)
        self._adopted: set[GroupKey] = set()
        self._groups = {kind: context.optional.of(kind) for kind in GROUP_LABELS}
        manager.rights.require_any(*self._groups.values())
        self._writers = {kind: StatusWriter(manager.client, kind) for kind in GROUP_LABELS}
        self._loop = Loop(context, self._reconcile, self._every_key, self.delay)
        manager.informers.of(POD).subscribe(self._pod_changed)
        for kind, groups in self._groups.items():
            groups.subscribe(partial(self._group_changed, kind))

    def _every_key(self) -> Iterator[GroupKey]:
        return ((kind, name) for kind, groups in self._groups.items() for name in groups.store)

    def _group_changed(
        self, kind: Kind[PodGroup], old: PodGroup | None, new: PodGroup | None
    ) -> None:
        if new is not None:
            self._writers[kind].changed(new.key)
            self._loop.wake((kind, new.key))
        elif old is not None:
            self._writers[kind].changed(old.key)
            self._adopted.discard((kind, old.key))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for key in self._membership.update(old, new):
            kind, name = key
            if group := self._groups[kind].store.get(name):
                # An end can't be derived later if the pods are deleted as soon as they finish.
                phase = wanted_phase(kind, group, self._membership.of(key), recovery=self._recovery)
                self._loop.wake(key, at_once=phase in ENDS and phase != group.status.phase)

    async def _reconcile(self, key: GroupKey) -> None:
        kind, name = key
        group, members = self._groups[kind].store.get(name), self._membership.of(key)
        if group and self._context.selects(group.metadata.labels) and self._is_ours(key, members):
            wanted = wanted_status(kind, group, members, time.time(), recovery=self._recovery)
            await self._writers[kind].write(group, status_patch(group.status, wanted))

    def _is_ours(self, key: GroupKey, members: Members) -> bool:
        """A group that loses its last pod stays ours, or it would be left saying that they run."""
        if self._context.serves_everyone:
            return True
        if members.served:
            self._adopted.add(key)
        elif members.total:
            self._adopted.discard(key)
        return key in self._adopted
