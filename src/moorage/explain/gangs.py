"""Explains a gang, with or without pods."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice

from moorage.api.meta import ObjectMeta
from moorage.api.pod import Container, Pod, PodSpec, Resources
from moorage.api.pod_group import GroupKey, PodGroup, problems_of
from moorage.api.requests import PODS
from moorage.api.volcano import PENDING
from moorage.engine.framework.profile import Profile
from moorage.engine.gangs.model import Gang
from moorage.engine.placement.gang import sizing
from moorage.engine.placement.gang.queued import QueuedGang
from moorage.engine.placement.proposal import Proposal
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain.bench import Bench
from moorage.explain.edits import Edit, edited, grain, smaller, supposing
from moorage.explain.fixes import fix, largest, node_edits
from moorage.explain.model import MOST_LISTED, Change, Explanation, Fix, GangStanding
from moorage.explain.nodes import filtering
from moorage.explain.pods import name_victims
from moorage.explain.standing import job_of
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.plugins.volcano.framework.enqueue import impediment, refusal_of


def gang_standing(bench: Bench, key: GroupKey) -> GangStanding:
    engine = bench.engine
    gang, queued, job = engine.state.gangs[key], engine.gangs.queued(key), job_of(engine, key)
    ready = len(engine.gangs.ungated(queued)) if queued else 0
    phase = gang.group.status.phase if isinstance(gang.group, PodGroup) else ""
    return GangStanding(
        name=key[1],
        api_group=key[0].group,
        min_member=gang.spec.min_count if gang.spec else None,
        placed=gang.size,
        waiting=ready,
        gated=len(queued.waiting) - ready if queued else 0,
        phase=job.phase if job and gang.group else phase,
    )


def explain_idle(bench: Bench, key: GroupKey, profile: Profile, found: Explanation) -> None:
    """None of its pods waits: they are placed, or have yet to be made."""
    cluster, gang = bench.cluster, bench.state.gangs[key]
    assert found.gang is not None
    found.gang.placements = {
        pod.key: cluster.names[cluster.pod_rows[pod.uid]]
        for pod in islice(gang.members.values(), MOST_LISTED)
    }
    if gang.size and not gang.missing:
        found.outcome, found.message = "bound", f"has {gang.size:,} member(s) on nodes"
        return
    found.outcome = "waits"
    found.message = f"waits: {gang.missing or 1:,} of its pods have yet to be created"
    if obstacle := gang.problem or _obstacle(bench, gang, profile):
        found.denial = obstacle
        found.message += f", and {obstacle}"


def _obstacle(bench: Bench, gang: Gang, profile: Profile) -> str:
    """What can be told from the group alone."""
    cycles, job, group = cycles_of(bench.engine), job_of(bench.engine, gang.key), gang.group
    if cycles is not None and job is not None:
        refusal = (refusal_of if job.phase == PENDING else impediment)(job, cycles.tiers)
        return f"it is not admitted: {refusal.message}" if refusal else ""
    if isinstance(group, PodGroup) and (problems := problems_of(group)):
        return problems[0]
    if group is None or gang.spec is None or not (wanted := gang.spec.min_resources):
        return ""
    lacking = sizing.lacking_resources(bench.cluster, wanted, gang.members.values())
    if lacking or gang.size:
        return lacking
    meta = ObjectMeta(group.metadata.name, group.metadata.namespace, uid="stand-in")
    whole = Container(resources=Resources(wanted))
    denial = profile.admit([bench.info(Pod(meta, PodSpec(containers=(whole,))))])
    return f"for its minResources, {denial.message}" if denial else ""


class GangInquiry:
    """A gang that has members waiting. `focus` is the member whose nodes are shown."""

    def __init__(self, bench: Bench, gang: QueuedGang, focus: QueuedPod | None) -> None:
        self._bench, self._gang, self._given = bench, gang, focus
        self._members = [bench.entry(e.pod, e.profile) for e in bench.engine.gangs.ungated(gang)]
        self._need = gang.gang.missing or 0
        self._tightest: Sequence[QueuedPod] = ()
        first = next(iter(gang.waiting.values()))
        self.focus = focus or bench.entry(first.pod, first.profile)

    def explain(self, found: Explanation) -> None:
        bench = self._bench
        if incomplete := bench.engine.gangs.why_incomplete(self._gang):
            found.outcome, found.message = "waits", f"waits: {incomplete}"
        elif self._need <= 0 and self._given:
            found.outcome, found.message = "waits", "waits until the rest of its gang is bound"
        elif self._need <= 0:
            found.outcome, found.message = "bound", "has the members that it needs on nodes"
            found.notes.append("its other pods are placed singly, so explain those by name")
        elif not self._rehearse(found, evicting=False):
            self._show_nodes(found)  # first, as the search for victims may use up the time
            self._rehearse(found, evicting=True)
        self._show_nodes(found)

    def _show_nodes(self, found: Explanation) -> None:
        bench = self._bench
        chosen = bench.cluster.node_row(found.node)
        found.filtering = filtering(bench.cluster, self.focus, bench.state.fit(self.focus), chosen)

    def _rehearse(self, found: Explanation, *, evicting: bool) -> bool:
        """Whether the gang has room now."""
        names, proposal = self._bench.cluster.names, self._try(evicting=evicting)
        seats = {seat.entry.pod.key: names[seat.row] for seat in proposal.seats}
        assert found.gang is not None
        found.gang.placements = dict(islice(seats.items(), MOST_LISTED))
        found.node = seats.get(self._given.pod.key, "") if self._given else ""
        found.denial = proposal.denial.message if proposal.denial else ""
        fits = f"fits: gang {self._gang.gang.name} has room for the {self._need:,} pod(s) that it needs"
        if proposal.fits:
            found.outcome, found.message = "fits", fits
        elif victims := proposal.victims:
            found.outcome = "evicts"
            found.message = f"{fits} once {len(victims):,} pod(s) are evicted"
            name_victims(self._bench.cluster, victims, found)
        else:
            found.outcome, found.message = "waits", f"waits: {proposal.message}"
        if seats and self._given and not found.node:
            found.outcome = "waits"
            found.message = "waits for its gang, which can start without it; then it is tried alone"
        elif proposal.tightest:
            self._tightest = proposal.tightest
            self.focus = self._given or self._tightest[0]
        return proposal.fits

    def fixes(self) -> Iterator[Fix]:
        """Changes to a pod are made to every member of the role that has least room."""
        if not self._tightest:
            return
        bench, sample = self._bench, self._tightest[0]
        each = f" in each of its {len(self._tightest):,} pod(s) like {sample.pod.key}"
        for row, edits in node_edits(bench, sample, bench.state.fit(sample)):
            if not any(edit.frees or edit.target for edit in edits) and self._works(edits, row):
                node = bench.cluster.names[row]
                tail = each if any(edit.pod for edit in edits) else ""
                yield fix(f"fits by also using {node}", node, edits, tail)
        for resource, request in sample.pod.shape.requests.items():
            if resource != PODS and (most := self._most(resource, request)):
                yield fix("fits", "", [smaller(resource, request, most)], each)
        if fewer := largest(lambda need: self._try(need=need).fits, self._need):
            spec = self._gang.gang.spec
            assert spec is not None
            count = str(spec.min_count - self._need + fewer)
            change = Change("minMember", f"with minMember {count}", value=count)
            yield Fix(f"fits {change.description}", "", [change])

    def _most(self, resource: str, request: int) -> int:
        step = grain(resource)
        return largest(lambda n: self._works([smaller(resource, request, n)]), request, step)

    def _works(self, edits: Sequence[Edit], row: int | None = None) -> bool:
        bench, role, members = self._bench, set(self._tightest), []
        for entry in self._members:
            bench.check_time()
            members.append(edited(bench, entry, edits) if entry in role else entry)
        with nullcontext() if row is None else supposing(bench.cluster, row, edits):
            return self._try(members=members).fits

    def _try(
        self, *, members: list[QueuedPod] | None = None, need: int = 0, evicting: bool = False
    ) -> Proposal:
        self._bench.check_time()
        members = members or self._members
        propose = partial(self._bench.engine.propose, members=members, need=need, evicting=evicting)
        return self._bench.decide(len(members), propose, self._gang.key)
