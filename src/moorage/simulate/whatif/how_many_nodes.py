"""How many more nodes would make everything fit, or keep the waits under a bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from moorage.files.wording import counted, duration
from moorage.simulate.answers import HowManyNodes
from moorage.simulate.lifecycle import belongs_to_its_node
from moorage.simulate.outcome import Outcome
from moorage.simulate.traces.model import Trace
from moorage.simulate.whatif.questions import WAIT_FIGURES, MaxWait, Questions

MOST_NODES = 10_000
_SEEDS = 3  # that the answer must hold for, since ties between nodes are drawn


class Shortfall(NamedTuple):
    why: str
    is_final: bool  # more nodes would stay empty


def fewest_nodes(
    simulate: Callable[[Questions, int], Outcome],
    questions: Questions,
    seed: int,
    traces: Sequence[Trace],
) -> HowManyNodes:
    """`simulate` is given the questions and the seed of one run."""
    assert questions.how_many_nodes is not None
    widest = _widest_job(traces)

    @cache
    def shortfall(count: int, own_seed: int) -> Shortfall | None:
        outcome = simulate(with_nodes(questions, count), own_seed)
        if not (why := _why_short(outcome, questions.max_wait)):
            return None
        replay = outcome.answers.replay
        usable = _most_usable_nodes(outcome) + (widest if replay and replay.too_large else 0)
        return Shortfall(why, count >= max(usable, 1))

    def under_any_seed(count: int) -> Shortfall | None:
        return next(filter(None, (shortfall(count, seed + n) for n in range(_SEEDS))), None)

    count, short = search(lambda count: shortfall(count, seed), 0)
    if short is None:
        count, short = search(under_any_seed, count)
    like, goal = questions.how_many_nodes.like, _goal(questions.max_wait)
    if short:
        return HowManyNodes(like, goal, None, count, short.why, not short.is_final, seed)
    fewer = under_any_seed(count - 1) if count else None
    tried = count - 1 if fewer else None
    return HowManyNodes(like, goal, count, tried, fewer.why if fewer else "", False, seed)


def with_nodes(questions: Questions, count: int) -> Questions:
    assert questions.how_many_nodes is not None
    more = replace(questions.how_many_nodes, count=count)
    return replace(questions, more_nodes=[*questions.more_nodes, more])


def search(
    shortfall: Callable[[int], Shortfall | None], first: int
) -> tuple[int, Shortfall | None]:
    """A count that is enough while one fewer is not; or else the last tried, and what it lacks."""
    low, high, step = first - 1, first, 1
    while short := shortfall(high):
        if short.is_final or high == MOST_NODES:
            return high, short
        low, high, step = high, min(first + step, MOST_NODES), step * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if shortfall(middle) else (low, middle)
    return high, None


def _goal(bound: MaxWait | None) -> str:
    if bound is None:
        return "make everything fit"
    return f"keep the {WAIT_FIGURES[bound.figure]} wait of jobs within {bound.text}"


def _why_short(outcome: Outcome, bound: MaxWait | None) -> str:
    replay, metrics = outcome.answers.replay, outcome.answers.metrics
    if waiting := outcome.unschedulable:
        first = min(waiting)
        return f"no node for {counted(len(waiting), 'pod')}; {first}: {waiting[first]}"
    if replay and replay.too_large:
        job, size = next(iter(replay.too_large.items()))
        return f"no empty cluster could hold {job} ({size})."
    if not replay and (evicted := _evicted_for_good(outcome)):
        return f"{counted(len(evicted), 'pod')} evicted to make room, such as {min(evicted)}."
    if bound is None or metrics is None or metrics.jobs is None:
        return ""
    if (wait := getattr(metrics.jobs.all.waits, bound.figure)) <= bound.seconds:
        return ""
    told = max(outcome.history, key=lambda stay: (stay.started or 0) - stay.arrived)
    cause = f"; {told.pod.key} was told: {told.obstacle}" if told.obstacle else "."
    return f"the {WAIT_FIGURES[bound.figure]} wait is {duration(wait)}{cause}"


def _evicted_for_good(outcome: Outcome) -> set[str]:
    return {each.pod for each in outcome.evictions} - outcome.placements.keys()


def _most_usable_nodes(outcome: Outcome) -> int:
    """With so many new nodes, every pod that waited at any moment had an empty one to itself."""
    new, changes = outcome.answers.added_nodes or {}, []
    for stay in outcome.history:
        if not belongs_to_its_node(stay.pod):
            until = stay.ended if stay.node in new or stay.started is None else stay.started
            changes += [(stay.arrived, 1), (math.inf if until is None else until, -1)]
    most = max(accumulate(change for _, change in sorted(changes)), default=0)
    return most + (0 if outcome.answers.replay else len(_evicted_for_good(outcome)))


def _widest_job(traces: Sequence[Trace]) -> int:
    """At most how many nodes one needs, if each has a GPU, a CPU and a gibibyte for it."""
    jobs = (job for trace in traces for job in trace.jobs)
    sizes = (max(job.nodes, job.gpus, job.millicores / 1000, job.memory / 2**30) for job in jobs)
    return math.ceil(max(sizes, default=0))
