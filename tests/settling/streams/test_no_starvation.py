"""Every job that an empty cluster could seat starts in bounded time, whatever keeps coming."""

from collections import Counter
from functools import cache

import pytest

from tests.settling.streams.checks import check, cluster_for
from tests.settling.streams.families import FAMILIES

SEEDS = range(3)


@cache
def judged(family, seed):
    cluster = cluster_for(family, seed)
    check(cluster)
    return cluster.checker.seen


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_job_starts_in_its_turn_and_no_room_is_idle_in_vain(family, seed):
    judged(family, seed)


def test_the_scenarios_do_backfill_and_hold_jobs_to_their_starts():
    seen = sum((judged("stream-nodes", seed) for seed in SEEDS), Counter())
    assert seen["lent"]
    assert seen["on time"]


@pytest.mark.parametrize("family", FAMILIES)
def test_without_reservations_the_check_fails(family):
    clusters = (cluster_for(family, seed, starvation=0) for seed in SEEDS)
    with pytest.raises(AssertionError, match=r"^(starved|late): "):
        list(map(check, clusters))


def test_small_jobs_within_a_quota_do_not_keep_the_turn_from_their_queues_large_one():
    judged("stream-declared", 37)
