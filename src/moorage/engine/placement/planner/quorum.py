"""Which members to try first, for a gang that has more than it needs, and in what order."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from typing import Any

from moorage.engine.gangs.leaders import is_essential, is_named_as_leader
from moorage.engine.placement.planner.closeness import rank_of
from moorage.engine.placement.planner.parts import Batch, Part
from moorage.engine.queue.queued_pod import QueuedPod

Key = Callable[[Batch], Any]


class Quorum:
    """Leaders come first, then nominated members, and then the queue's order."""

    def __init__(self, root: Part, nominated: Container[str]) -> None:
        self.size = sum(len(batch.members) for batch in root.batches)
        self.has_surplus = self.size > root.missing
        self._root = root
        self._nominated = nominated
        self._importance: dict[QueuedPod, tuple[Any, ...]] = {}
        for batch in root.batches:
            if len(batch.members) > 1 and batch.part.nearest_locality:
                batch.members.sort(key=lambda entry: rank_of(entry.pod))
            if self.has_surplus:
                self._importance.update((e, self._importance_of(e)) for e in batch.members)
                batch.members.sort(key=self._importance.__getitem__)
            elif nominated:
                batch.members.sort(key=lambda entry: entry.pod.uid not in nominated)

    @property
    def members(self) -> list[QueuedPod]:
        """Those that are wanted, in the order in which they are tried."""
        return [entry for batch in self._root.batches for entry in batch.members[: batch.wanted]]

    @property
    def others(self) -> list[QueuedPod]:
        return [entry for batch in self._root.batches for entry in batch.members[batch.wanted :]]

    def choose(self, order: Key, *, cheapest: Key | None = None) -> None:
        """With `cheapest`, that decides who is wanted after the leaders, not their importance."""
        batches = self._root.batches
        for batch in batches:
            batch.wanted = 0 if self.has_surplus else len(batch.members)
        if len(batches) > 1:
            keys = {
                b: (first.pod.uid not in self._nominated, order(b), self._importance.get(first, ()))
                for b in batches
                if (first := b.members[0])
            }
            for part in _below(self._root):
                part.batches.sort(key=keys.__getitem__)
        if self.has_surplus:
            self._want(self._root, cheapest)

    def _want(self, part: Part, cheapest: Key | None) -> None:
        """Makes the part whole."""
        unfinished = (child for child in part.children if not child.is_whole)
        for _, child in zip(range(part.children_missing), unfinished, strict=False):
            self._want(child, cheapest)
        roles, missing = part.roles, part.demand.missing
        for batch in part.batches:
            roles[batch.role] -= batch.wanted
            missing -= batch.wanted
        roles = +roles
        for batch in self._candidates(part, cheapest) if missing > 0 or roles else ():
            if missing <= 0 and not roles:
                break
            if batch.wanted == len(batch.members) or not (
                roles[batch.role] or missing > roles.total()
            ):
                continue
            new = _unwanted(batch, part)
            before = {each: each.wanted for each in (new.batches if new else [batch])}
            if new:
                self._want(new, cheapest)
            else:
                batch.wanted += 1
            for each, wanted in before.items():
                missing -= each.wanted - wanted
                roles -= Counter({each.role: each.wanted - wanted})

    def _candidates(self, part: Part, cheapest: Key | None) -> list[Batch]:
        """A batch for each of its members, the most important first."""
        ranked = []
        for batch in part.batches:
            is_later = batch.pod_set.error is not None, _unwanted(batch, part) is not None
            for entry in batch.members[batch.wanted :]:
                key = self._importance[entry]
                ranked.append(((is_later, (key[0], cheapest(batch)) if cheapest else key), batch))
        ranked.sort(key=lambda pair: pair[0])
        return [batch for _, batch in ranked]

    def _importance_of(self, entry: QueuedPod) -> tuple[Any, ...]:
        pod, sort = entry.pod, self._root.batches[0].pod_set.profile.queue_sort
        leads = not is_essential(pod), not is_named_as_leader(pod)
        return leads, pod.uid not in self._nominated, sort.sort_key(pod), entry.errors


def _unwanted(batch: Batch, top: Part) -> Part | None:
    """The outermost part below `top` that must be wanted whole before this batch can be."""
    found = None
    for part in batch.part.path:
        if part is top:
            break
        if not part.is_whole and not any(each.wanted for each in part.batches):
            found = part
    return found


def _below(part: Part) -> Iterator[Part]:
    yield part
    for child in part.children:
        yield from _below(child)
