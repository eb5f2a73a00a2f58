"""The traces scenario's measure of expected starts."""

import math
import random

import pytest

from bench.scenarios.traces.baselines import start_by_limits
from bench.scenarios.traces.estimate_cost import cost_part
from bench.scenarios.traces.estimates import Answer, Asked, accuracy, estimates_part, replay_asking
from bench.scenarios.traces.sources import Job, Trace
from tests.bench.test_traces import missed, trace


def busy(seed):
    """Some jobs have no limit, and some wait long enough to reserve."""
    draw, jobs = random.Random(seed), []
    for n in range(40):
        duration, size = draw.randint(600, 20_000), draw.choice([1, 2, 4, 8, 16])
        limit = draw.choice([None, 2 * duration])
        jobs.append(Job(f"j{n}", f"t{n % 3}", 2000 * n, duration, size, limit))
    return Trace("t", 3, 8, 16, jobs)


@pytest.mark.parametrize("seed", range(2))
def test_asking_changes_no_decision(seed, tmp_path):
    quiet, asked = (replay_asking(busy(seed), tmp_path, 1, share) for share in (0, 1))
    assert quiet.waits == asked.waits
    assert max(asked.waits) > 6 * 3600
    assert not quiet.answers
    assert set(asked.answers) == {n for n, wait in enumerate(asked.waits) if wait}


def test_no_answer_depends_on_a_run_that_has_not_ended(tmp_path):
    def answer(duration):
        jobs = trace(1, 8, (0, 50, 8, 900), (100, duration, 8, 900), (110, 10, 8, 900))
        asked = replay_asking(jobs, tmp_path, 1, 1)
        assert asked.waits[2] == duration - 10
        return asked.answers[2]

    assert answer(20) == answer(800)


def test_from_limits_alone_each_job_is_booked_in_order_of_arrival():
    running, wide, short, long = (0, 50, 2, 100), (1, 9, 4, 30), (2, 9, 2, 90), (3, 9, 1, 10)
    jobs, waits = trace(4, 1, running, wide, short, long), [0, 49, 57, 56]
    assert [start_by_limits(jobs, waits, n) for n in (1, 2, 3)] == [99, 0, 127]
    assert start_by_limits(trace(1, 1, (0, 9, 1), (1, 9, 1, 9)), [0, 8], 1) == math.inf


def test_the_figures():
    pairs = [(100, Answer(50, 150, 200)), (10, Answer(20, 40, 60)), (1000, Answer(0, 900, 950))]
    assert accuracy(pairs) == (3, 100, 50, 0.5, 1 / 3, 150)


def test_kth_misses_its_target_if_the_ranges_do():
    jobs = trace(1, 1, (0, 9, 1, 9), (1, 9, 1, 9), (2, 9, 1, 9), name="kth")
    for answer, misses in ((Answer(0, 5, 9), 0), (Answer(0, 1, 2), 1)):
        part = estimates_part(jobs, Asked([0, 8, 16], 2, {1: answer, 2: "NoRunTimes"}))
        assert len(missed(part)) == misses
        assert "50.0% were unknown, 1 NoRunTimes" in part.table


def test_the_cost_is_of_a_line_in_which_all_have_a_start():
    part = cost_part(4, 10)
    assert "10 jobs in line" in part.table
    assert not part.faults
