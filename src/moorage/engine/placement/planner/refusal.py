"""Says, with numbers, what keeps a gang out of idle room."""

from functools import cached_property

from moorage.engine.cache.arrays import Mask
from moorage.engine.framework.fit import NO_NODES, Fit
from moorage.engine.gangs.demand import Locality
from moorage.engine.placement.plan import Plan
from moorage.engine.placement.planner.counting import Counting
from moorage.engine.placement.planner.parts import Part
from moorage.engine.placement.planner.planner import Planner
from moorage.engine.placement.planner.pod_sets import PodSet
from moorage.engine.queue.queued_pod import QueuedPod

_GAVE_UP = (
    " The search was cut short, so some arrangement may exist; "
    "fewer sizes of members, or fewer rules between them, make it easier."
)


class Refusal:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._state = planner.state
        self._root = planner.root
        self._usable = planner.state.cluster.usable
        self._counting = Counting(planner.idle)
        counts = self._counting.counts(self._root.batches, self._usable)
        self.room = sum(int(count.seats) for count in counts)  # for each size on its own
        self.may_have_room = self.room >= self._root.missing

    @property
    def tightest(self) -> PodSet:
        """The members with the least room."""
        copies = self._planner.idle.copies
        pod_sets = self._planner.pod_sets
        if len(pod_sets) == 1:
            return pod_sets[0]
        return min(pod_sets, key=lambda s: (bool(s.error), copies(s).sum() / len(s.members)))

    @cached_property
    def stuck(self) -> tuple[QueuedPod, Fit]:
        """A member that finds no node, and why, with as many others seated as could be."""
        state, end = self._state, self._planner.dead_end
        with Plan(state.cluster) as plan:
            if end is None:
                pod_set, shifts = self.tightest, []
                copies = self._planner.idle.copies(pod_set)
                if len(rows := copies.nonzero()[0]):
                    shifts = [(name, rows, -copies[rows] * n) for name, n in pod_set.needs]
                with state.cluster.resources.supposing(shifts):
                    return pod_set.members[0], self._fit(pod_set.members[0], self._usable)
            for seat in end.seats:
                plan.place(seat.entry.pod, seat.row, seat.entry.profile)
            return end.member, self._fit(end.member, end.nodes)

    def message(self, *, has_members: bool) -> str:
        """`has_members`: some are on nodes already."""
        root, end, room = self._root, self._planner.dead_end, self.room
        need, more = root.missing, " more" if has_members else ""
        if not self._usable.any():
            why = NO_NODES
        elif end is None and room >= need and (obstacle := self._in_parts(root, more)):
            return obstacle
        else:
            if end is None and (room >= need or (room and self.tightest.changing)):
                end = self._planner.fail_greedily()
            room = len(end.seats) if end else min(room, need - 1)
            why = self.stuck[1].message()
        wanted = f"{root.demand.name} needs {need}{more} pod(s) placed together"
        required = next((each for each in root.localities if each.is_required), None)
        wanted += f" in one {_level(required)}" if required and end else ""
        gave_up = _GAVE_UP if self._planner.gave_up else ""
        return f"{wanted}, and there is room for {room}: {why}{gave_up}"

    def _fit(self, member: QueuedPod, nodes: Mask) -> Fit:
        fit = self._state.fit(member, nodes)
        if answer := self._planner.answers.get(member.pod.uid):
            self._state.extender.apply(answer, fit)
        return fit

    def _in_parts(self, part: Part, more: str = "") -> str:
        """What counting shows of its domains and its children. Empty if it shows nothing."""
        name = part.demand.name
        for locality in part.localities:
            if locality.is_required and (why := self._in_domains(part, locality, more)):
                return f"{name} {why}"
        unfinished = [child for child in part.children if not child.is_whole]
        if part.children_missing <= 0 or not unfinished:
            return ""
        whole = self._counting.children(part, self._usable)[0] - part.whole_children
        hopeless = (c for c in unfinished if not self._counting.could_be_whole(c, self._usable))
        if whole >= part.children_missing:
            return ""
        if (child := next(hopeless, None)) and (why := self._in_parts(child)):
            return why if part.parent else f"{name}: {why}"
        child = child or unfinished[0]
        required = next((each for each in child.localities if each.is_required), None)
        each = f"{child.missing} pod(s)" + (f" in one {_level(required)}" if required else "")
        wanted = f"{part.children_missing}{more} part(s) like {child.demand.name}, of {each}"
        return f"{name} needs {wanted}; there is room for {max(whole, 0)}"

    def _in_domains(self, part: Part, locality: Locality, more: str) -> str:
        seats, _ = self._counting.by_domain(part, locality, self._usable)
        if seats.max(initial=0) >= part.missing:
            return ""
        if_empty = self._planner.if_empty.capacity
        takes_nodes = all(if_empty.copies(batch.pod_set).max() <= 1 for batch in part.batches)
        wanted = f"{part.missing}{more} {'node' if takes_nodes else 'pod'}"
        wanted = f"needs {wanted}{'s' * (part.missing > 1)} in one {_level(locality)}"
        domains, allowed = locality.domains, locality.allowed.nonzero()[0]
        if not len(allowed):
            return f"{wanted}, and there is none that it may use"
        most = seats.take(allowed).max()
        best = min(domains.names[each] for each in allowed[seats.take(allowed) == most].tolist())
        which = "its own" if len(allowed) == 1 and more else "the best"
        return f"{wanted}; {which}, {best}, has {'' if takes_nodes else 'room for '}{int(most)}"


def _level(locality: Locality) -> str:
    """The word for the widest domains that it allows."""
    levels, tiers = locality.domains.levels, locality.domains.tiers[locality.allowed]
    return levels.get(int(tiers.max()) if len(tiers) else max(levels, default=0), "domain")
