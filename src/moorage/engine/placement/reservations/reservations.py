"""Keeps room for the jobs that have waited longest, and says until when it may be lent.

A reservation is a set of unpublished nominations, so it counts on nodes, in quotas and in devices.
Jobs that could use the same nodes or the same limit reserve one at a time, or each could keep what
the other needs. One that waits longest for its quota has no use for more nodes than its own, so
it holds up only the jobs under the limits that it waits for.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from moorage.engine.cache.arrays import Mask, RowList, mask_of
from moorage.engine.cache.nominations import Nomination, Precedence, Window
from moorage.engine.cache.shape import GangKey
from moorage.engine.framework.plugin import GangRules
from moorage.engine.framework.status import PodError
from moorage.engine.placement.reservations.endings import Endings, Timeline
from moorage.engine.placement.reservations.forecast import Forecast, Forecaster, Seats
from moorage.engine.placement.reservations.needs import WaitingJob, waiting_since
from moorage.engine.placement.reservations.quotas import (
    could_be_entitled,
    could_be_reclaimed,
    fits_beside,
    limits_of,
    owed_to_shares,
    wait_in_quotas,
)
from moorage.engine.placement.reservations.waiting import rules_for_pod
from moorage.engine.placement.run_times import RunTimes, started_at
from moorage.engine.placement.state import EngineState
from moorage.engine.queue.line import Alike, Line
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.engine.quotas.tree import Allowance

# Estimates count for this many times a reservation's first expected wait, and at most two days.
_TRUST_IN_WAITS = 2
_LONGEST_TRUST = 48 * 3600.0
_REST_SECONDS = 60.0  # for jobs whose reservation cannot come true
_OUTDATED_SECONDS = 60.0  # since pods without limits are expected to end ever later
_MOST_FORECASTS = 16  # in one review
# A review looks at every placed pod and every kind of job, so it is shared by several changes.
_ITEMS_PER_CHANGE = 512
_REST_PER_SECOND_SPENT = 10

_HOLDING, _INTERRUPTED, _NEW, _OVERTAKEN = range(4)  # jobs of different tenants go in this order


@dataclass(eq=False)
class Reservation:
    """Times are Unix times."""

    job: WaitingJob
    made_at: float
    window: Window = field(default_factory=Window)
    seats: dict[QueuedPod, str] = field(default_factory=dict)
    # From then on, pods without a limit get in only while pods from before keep the job waiting.
    trusts_until: float = math.inf
    keeps_nodes_until: float = -math.inf
    first_start: float = math.inf  # as it was expected when the job's turn came
    was_overtaken: bool = False  # see `_is_overtaken`
    called_at: int | None = None  # the job's count of refusals, when its room was last all free
    released_at: float = math.inf
    awaited_limits: set[Allowance] = field(default_factory=set)  # if its nodes are ready sooner


class Reservations:
    def __init__(self, state: EngineState) -> None:
        self.held: dict[WaitingJob, Reservation] = {}
        # Released while their jobs still wait. Made anew, they would trust estimates for ever.
        self._former: dict[WaitingJob, Reservation] = {}
        self._crowded_out: set[Alike[WaitingJob]] = set()  # they rest for want of others' nodes
        self._state = state
        self._cluster = state.cluster
        self._line: Line[WaitingJob] = state.queue.line
        self._next_due = math.inf  # when time alone next lets a job reserve
        self._has_quotas = False  # some job might reserve early, within its share
        self._reviewed = (0, -math.inf)  # the tracker's count of changes, and the time
        self._departures = 0
        self._served: dict[str, float] = {}  # by tenant: when its last overdue job left the line
        self._not_before = -math.inf  # by the engine's clock

    def put_overdue_first(self) -> bool:
        """For a new leader, so that no pod takes reserved room before it is reserved again."""
        state, now, overdue = self._state, self._cluster.now(), []
        of_gangs: dict[GangKey, GangRules | None] = {}
        for entry in state.queue.entries.values():
            key, profile = entry.pod.shape.gang, entry.profile
            if not (key or entry.pod.pod.metadata.creation_timestamp):
                continue
            if (gang := state.gangs.awaited_by(entry.pod)) and key:
                if key not in of_gangs:
                    source = profile.gang_source(key)
                    of_gangs[key] = source.gang_rules(key) if source else None
                rules = of_gangs[key]
            else:
                rules = rules_for_pod(state, entry)
            since = waiting_since([entry.pod], gang)
            if since is not None and rules and rules.starvation and since + rules.starvation <= now:
                overdue.append((since, entry))
        for _, entry in sorted(overdue, key=lambda pair: pair[0]):
            state.queue.put_ahead(entry)
        return bool(overdue)

    def next_lapse(self) -> float | None:
        """By the engine's clock: when a reservation is given up, if it is still in vain."""
        limited = (each for each in self.held.values() if each.job.rules.longest_hold)
        lapse = min((each.made_at + each.job.rules.longest_hold for each in limited), default=None)
        return lapse and self._state.clock() + max(lapse - self._cluster.now(), 0)

    def next_alarm(self) -> float | None:
        """The same for the next job to reserve. Nothing depends on it before the next attempt."""
        if self._next_due == math.inf or not self._line:
            return None
        return self._state.clock() + max(self._next_due - self._cluster.now(), 0)

    def review(self) -> None:
        """Call before each attempt."""
        state, now = self._state, self._cluster.now()
        is_urgent = self._read_news(now) or now >= self._next_due
        if not (is_urgent or self.held or self._has_quotas):
            return
        if not (is_urgent or self._is_outdated(now)):
            if self._departures != state.tracker.departures:  # that room now counts as free too
                self._departures = state.tracker.departures
                for each in self.held.values():
                    each.window.freed = {}
                state.nominations.version += 1
            return
        started = state.clock()
        self._reviewed, self._departures = (state.tracker.changes, now), state.tracker.departures
        self._reserve_in_turn(now)
        self._not_before = state.clock() + (state.clock() - started) * _REST_PER_SECOND_SPENT

    def _read_news(self, now: float) -> bool:
        """Whether it changes who has a reservation, or may."""
        line, is_urgent = self._line, False
        while line.news:
            job = line.news.pop()
            if job in self.held:
                is_urgent |= not job.members or self.held[job].called_at is not None
                self._reviewed = (self._reviewed[0], -math.inf)
            elif job.members:
                self._has_quotas |= job.need.has_quota
                due = max(reserves_at(job), line.alike(job).rests_until)
                if due > now:
                    self._next_due = min(self._next_due, due)
                else:
                    is_urgent |= self._could_reserve(job)
            else:
                self._former.pop(job, None)
        return is_urgent

    def _could_reserve(self, job: WaitingJob) -> bool:
        """False if it must wait for the turn of a job that is ahead of it."""
        nodes = job.need.nodes
        for other, reservation in self.held.items():
            is_ahead = _seniority(other) < _seniority(job) and not reservation.awaited_limits
            is_ahead = is_ahead and self._standing(other) <= self._standing(job)
            if is_ahead and len(other.need.nodes) == len(nodes):
                nodes = nodes & ~other.need.nodes
        return bool(nodes.any())

    def _is_outdated(self, now: float) -> bool:
        changes, reviewed_at = self._state.tracker.changes - self._reviewed[0], self._reviewed[1]
        if any(self._has_lapsed(each, now) for each in self.held.values()):
            return True
        if self._state.clock() < self._not_before:
            return False
        items = len(self._cluster.pod_rows) + 8 * len(self._line.groups)
        return changes > items // _ITEMS_PER_CHANGE or now >= reviewed_at + _OUTDATED_SECONDS

    def _reserve_in_turn(self, now: float) -> None:
        line, cluster = self._line, self._cluster
        for job, reservation in list(self.held.items()):
            if not job.members:
                self._release(reservation)
                if now >= reserves_at(job):
                    self._served[self._tenant_of(job)] = now
                while self._crowded_out:
                    self._crowded_out.pop().rests_until = now
            elif self._has_lapsed(reservation, now):
                self._release(reservation)
                self._former.pop(job, None)
                job.since, line.alike(job).rests_until = now, now + job.rules.starvation
                line.note_age(job)
        nodes, limits, kept, left = cluster.usable.copy(), set[Allowance](), set(), _MOST_FORECASTS
        seated = np.zeros_like(nodes)  # by the jobs so far that wait for their quotas
        owed = cache(partial(owed_to_shares, line))
        for job, is_early in self._in_turn(now):
            if len(job.need.nodes) != len(nodes) or job.is_outdated:  # it is about to be tried
                if job in self.held:
                    kept.add(job)
                    break
                continue
            if not (own := nodes & job.need.nodes).any():
                continue
            if left <= 0 and job not in self.held and job not in self._former:
                self._next_due = now  # its turn comes in the next review
                continue
            is_possible = False
            with suppress(PodError):
                if is_early and not self._is_owed_its_share(job):
                    continue
                if could_be_reclaimed(job) and not fits_beside(owed(), job, cluster):
                    continue
                if not limits.isdisjoint(own_limits := limits_of(job)):
                    continue
                with self._clearing_the_way(job, own, own_limits, kept):
                    reserve = partial(self._reserve, job, own, seated, is_early)
                    is_possible = self._state.within_limit(len(job.members), reserve)
            if is_possible and (reservation := self.held[job]).awaited_limits:
                kept.add(job)
                seated[list(self._rows_of(reservation).values())] = True
                limits |= reservation.awaited_limits
            elif is_possible:
                kept.add(job)
                nodes &= ~job.need.nodes
                limits |= own_limits
            else:
                line.alike(job).rests_until = now + _REST_SECONDS
                self._next_due = min(self._next_due, now + _REST_SECONDS)
                if kept:
                    self._crowded_out.add(line.alike(job))
            left -= 1
            if not nodes.any():
                break
        for job in self.held.keys() - kept:
            self._release(self.held[job])

    def _in_turn(self, now: float) -> Iterator[tuple[WaitingJob, bool]]:
        """The oldest job of each kind that may reserve, and whether that is only for its share."""
        self._next_due, self._has_quotas = math.inf, False
        oldest = []
        for alike in self._line.groups.values():
            job = alike.by_age.first()
            self._has_quotas |= job.need.has_quota
            oldest.append((job, alike, self._standing(job)))
        best = min((standing for _, _, standing in oldest if standing), default=())
        for each in self.held.values() if best else ():
            each.was_overtaken = each.was_overtaken or self._is_overtaken(each)
        in_turn, late = [], self._late_jobs() if best else {}
        foremost = {self._tenant_of(job) for job, _, own in oldest if best and own == best}
        overdue: dict[str, WaitingJob] = {}  # by tenant, the most senior
        for job, alike, standing in sorted(oldest, key=lambda e: _seniority(e[0])) if best else ():
            if standing and max(reserves_at(job), alike.rests_until) <= now:
                overdue.setdefault(self._tenant_of(job), job)
        for job, alike, standing in oldest:
            due = max(reserves_at(job), alike.rests_until)
            if standing > best and job not in self.held and self._tenant_of(job) not in foremost:
                # Or a long backlog would go first by its age, however much its tenant has had.
                due = max(
                    due, self._served.get(self._tenant_of(job), -math.inf) + job.rules.starvation
                )
            if due > now:
                self._next_due = min(self._next_due, due)
            if due <= now or (job.need.has_quota and alike.rests_until <= now):
                turn = standing and self._turn_among_tenants(job, standing, late, overdue)
                in_turn.append(((turn, -job.priority, job.since, job.serial), job, due > now))
        return ((job, is_early) for _, job, is_early in sorted(in_turn, key=itemgetter(0)))

    def _turn_among_tenants(
        self,
        job: WaitingJob,
        standing: tuple[Any, ...],
        late: Mapping[str, WaitingJob],
        overdue: Mapping[str, WaitingJob],
    ) -> tuple[Any, ...]:
        """Standings change all the time, so a job that has begun goes on."""
        senior = late.get(self._tenant_of(job))
        if job in self.held:
            progress = _OVERTAKEN if self.held[job].was_overtaken else _HOLDING
        else:
            progress = _INTERRUPTED if job is senior else _NEW
        borrows = standing[0]
        if job is senior:
            borrows = borrows and not could_be_entitled(job)
        elif senior and job.priority <= senior.priority:
            borrows = True  # it is within its share only while that one is interrupted
        elif (first := overdue.get(self._tenant_of(job))) and first is not job:
            # Or small jobs within the share would keep that one from ever having a turn.
            borrows = borrows or (job.priority <= first.priority and self._standing(first)[0])
        return borrows, progress, standing[1:]

    def _late_jobs(self) -> dict[str, WaitingJob]:
        """By tenant: the most senior whose turn has come, and that should have started by now."""
        late, now = {}, self._cluster.now()
        for job in sorted((*self.held, *self._former), key=_seniority, reverse=True):
            reservation = self.held.get(job) or self._former[job]
            is_late = reservation.window.is_late and not reservation.was_overtaken
            if is_late and job.members and self._line.alike(job).rests_until <= now:
                late[self._tenant_of(job)] = job
        return late

    def _is_overtaken(self, reservation: Reservation) -> bool:
        """By a higher priority of its own tenant. That may go on for ever, so others go first."""
        job, cluster, tenant_of = reservation.job, self._cluster, self._state.nominations.tenant_of
        latest_end = cluster.shared(RunTimes).latest_end
        return any(
            (started := started_at(pod.pod) or cluster.now()) > reservation.made_at
            and latest_end(pod.shape, started) > reservation.first_start
            for row in set(self._rows_of(reservation).values())
            for pod in cluster.pods[row].values()
            if cluster.priority_of(pod) > job.priority
            and tenant_of(pod.shape) == self._tenant_of(job)
        )

    def _standing(self, job: WaitingJob) -> tuple[Any, ...]:
        return self._state.queue.order_of(job.sets[0][0]).standing(job.shortest)

    def _tenant_of(self, job: WaitingJob) -> str:
        return self._state.nominations.tenant_of(job.shortest.shape)

    def _is_owed_its_share(self, job: WaitingJob) -> bool:
        """It need not wait to reserve then, or borrowers would take that share bit by bit."""
        if not job.rules.starvation:
            return False
        is_contested = any(each.is_always_contested for each in job.profile.quota_sources)
        is_contested = is_contested or job.current_rules().share_is_contested
        return bool(is_contested and job.profile.is_entitled(job.quorum))

    def _clearing_the_way(
        self, job: WaitingJob, nodes: Mask, limits: set[Allowance], ahead: set[WaitingJob]
    ) -> AbstractContextManager[object]:
        """Of the reservations behind it. Those that may well stay are only set aside."""
        behind = [r for each, r in self.held.items() if each not in ahead and each is not job]
        if job in self.held and self.held[job].awaited_limits:
            return self._state.nominations.set_aside(e.pod.uid for r in behind for e in r.seats)
        for other in behind:
            has_its_nodes = any(nodes[row] for row in self._rows_of(other).values())
            if has_its_nodes or not limits.isdisjoint(limits_of(other.job)):
                self._release(other)
        return nullcontext()

    def _reserve(self, job: WaitingJob, nodes: Mask, seated: Mask, is_early: bool) -> bool:
        """Make or renew its reservation. False if that cannot come true."""
        state, cluster, now = self._state, self._cluster, self._cluster.now()
        if state.queue.gated and not state.queue.gated.keys().isdisjoint(job.members):
            return False
        reservation = self.held.get(job) or self._former.get(job) or Reservation(job, now)
        endings, own = cluster.index(Endings), job.gang.members if job.gang else ()
        awaited: list[tuple[Timeline, RowList]] = []
        wait = None
        if job.need.has_limit and (denial := job.profile.admit(job.quorum)):
            timeline = endings.timeline(without=own)
            if denial.unresolvable or (wait := wait_in_quotas(state, job, timeline)) is None:
                return False
            awaited.append((timeline, wait.positions))
        start = max((each.ends.item(positions[-1]) for each, positions in awaited), default=None)
        # Many jobs may wait for their quotas, so those may count on the same nodes.
        timeline, forecast = self._forecast(reservation, nodes if wait else nodes & ~seated, start)
        if forecast is None:
            rows = self._rows_of(reservation)
            there = (state.nominations.on(node) for node in set(reservation.seats.values()))
            # A pod that has preempted there has no known end until it is placed.
            if not any(each.published for some in there for each in some):
                return False
            seats = {e: row for e, row in rows.items() if job.members.get(e.pod.uid) is e}
            self._hold(reservation, seats, is_early)
            return True
        is_seat = mask_of(list(forecast.seats.values()), cluster.size)
        awaited.append((timeline, is_seat.take(timeline.rows[: forecast.count]).nonzero()[0]))
        if forecast.count or start is not None:
            reservation.called_at = None
        elif reservation.called_at is None:
            reservation.called_at = job.refusals
            # It goes first, so that the next in line reserves before others take what is left.
            state.queue.activate(job.shortest.uid)
            state.queue.put_ahead(job.members[job.shortest.uid])
        elif job.refusals > reservation.called_at:  # its room is free, so it lacks something else
            return False
        nodes_ready, start = timeline.time_of(forecast.count), start or now
        reservation.awaited_limits = wait.last_limits if wait and nodes_ready <= start else set()
        start = max(start, nodes_ready)
        self._set_window(reservation, start, awaited, forecast)
        self._hold(reservation, forecast.seats, is_early)
        return True

    def _hold(self, reservation: Reservation, seats: Seats, is_early: bool) -> None:
        job = reservation.job
        precedence = Precedence(
            job.priority, is_early or could_be_reclaimed(job), window=reservation.window
        )
        if self._standing(job):  # priority counts only inside its tenant
            precedence = precedence._replace(tenant=self._tenant_of(job), binds_other_tenants=True)
            # Or others' pods would put off its start for ever, and its own tenant's would backfill.
            if not is_early and reservation.window.is_late and could_be_entitled(job):
                precedence = precedence._replace(only_borrowers=False)
        reservation.seats = move_nominations(self._state, reservation.seats, seats, precedence)
        if self._former.pop(job, None):  # the time without its room does not count
            reservation.made_at += self._cluster.now() - reservation.released_at
        self.held[job], self._line.alike(job).reserving, job.is_reserving = reservation, job, True

    def _forecast(
        self, reservation: Reservation, nodes: Mask, start: float | None
    ) -> tuple[Timeline, Forecast | None]:
        """Once estimates have failed it, it stays with its nodes, so that they drain for certain.

        It chooses anew each time its age has doubled, in case a pod there never ends.
        """
        job, cluster, now = reservation.job, self._cluster, self._cluster.now()
        previous, is_distrustful = self._rows_of(reservation), now >= reservation.trusts_until
        choices = [nodes]
        if is_distrustful and now < reservation.keeps_nodes_until:
            choices.insert(0, nodes & mask_of(list(previous.values()), cluster.size))
        elif is_distrustful:
            reservation.keeps_nodes_until = now + max(now - reservation.made_at, 1.0)
        for draining in choices:
            own = job.gang.members if job.gang else ()
            timeline = cluster.index(Endings).timeline(draining, without=own)
            earliest = 0 if start is None else timeline.count_by(start)
            finder = Forecaster(self._state, timeline, nodes, previous, earliest, is_distrustful)
            if job.is_exact:
                forecast = finder.by_counting(job.need, job.sets)
            else:
                members = list(job.members.values())
                forecast = finder.by_planning(job.demand(members), members)
            if forecast:
                break
        return timeline, forecast

    def _set_window(
        self,
        reservation: Reservation,
        start: float,
        awaited: list[tuple[Timeline, RowList]],
        forecast: Forecast,
    ) -> None:
        """`awaited` are the pods that must end first."""
        window, now = reservation.window, self._cluster.now()
        if reservation.trusts_until == math.inf and any(
            timeline.rests_on_estimates(positions) for timeline, positions in awaited
        ):
            reservation.trusts_until = now + min((start - now) * _TRUST_IN_WAITS, _LONGEST_TRUST)
        if (trusted := reservation.trusts_until) == math.inf:
            window.for_estimates = start
        else:
            window.for_estimates = max(each.last_end(some, trusted) for each, some in awaited)
        reservation.first_start = min(reservation.first_start, start)
        window.is_late = now >= reservation.first_start
        window.start, window.freed = start, forecast.freed if now < reservation.trusts_until else {}
        self._state.nominations.version += 1
        self._line.look_again()

    def _has_lapsed(self, reservation: Reservation, now: float) -> bool:
        longest = reservation.job.rules.longest_hold
        return bool(longest) and now >= reservation.made_at + longest

    def _rows_of(self, reservation: Reservation) -> Seats:
        rows = ((entry, self._cluster.node_row(node)) for entry, node in reservation.seats.items())
        return {entry: row for entry, row in rows if row is not None}

    def _release(self, reservation: Reservation) -> None:
        job, state = reservation.job, self._state
        del self.held[job]
        job.is_reserving = False
        if job.members:
            self._line.alike(job).reserving, self._former[job] = None, reservation
            reservation.called_at, reservation.released_at = None, self._cluster.now()
        if reservation.was_overtaken:  # it begins anew, or two such would take turns for ever
            self._former.pop(job, None)
        for entry in reservation.seats:
            nomination = state.nominations.of(entry.pod.uid)
            if nomination and nomination.precedence.window is reservation.window:
                state.tracker.end_nomination(entry.pod.uid)


def move_nominations(
    state: EngineState, old: Mapping[QueuedPod, str], seats: Seats, precedence: Precedence
) -> dict[QueuedPod, str]:
    """Nominate these members, and no others of the `old`. Gives their nodes."""
    nominations, names = state.nominations, state.cluster.names
    for entry in old.keys() - seats.keys():
        state.tracker.end_nomination(entry.pod.uid)
    for entry, row in seats.items():
        now = nominations.of(entry.pod.uid)
        if now is None or now.node != names[row] or now.precedence != precedence:
            if now and now.precedence != precedence:  # others may have that room now
                state.tracker.end_nomination(entry.pod.uid)
            state.tracker.nominate(Nomination(entry.pod, names[row], precedence))
    return {entry: names[row] for entry, row in seats.items()}


def reserves_at(job: WaitingJob) -> float:
    rules = job.rules
    return -math.inf if rules.holds_at_once else job.since + (rules.starvation or math.inf)


def _seniority(job: WaitingJob) -> tuple[int, float, int]:
    return -job.priority, job.since, job.serial
