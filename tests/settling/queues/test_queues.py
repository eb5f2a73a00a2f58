"""The promises to a shared cluster, under `scheduler.queues`. `streams/` has "No starvation"."""

from functools import cache

import pytest

from tests.settling.queues.checks import check, cluster_for
from tests.settling.queues.families import FAMILIES

SEEDS = range(8)


@cache
def played(family, seed):
    cluster = cluster_for(family, seed)
    check(cluster)
    return cluster


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_quotas_limits_and_budgets_hold_no_room_is_idle_and_messages_are_true(family, seed):
    played(family, seed)


def test_a_victim_that_is_leaving_already_does_not_hide_that_a_job_borrows_more():
    played("queues-edited", 41)


def test_the_scenarios_do_reclaim_and_move():
    clusters = [played(family, seed) for family in FAMILIES for seed in SEEDS]
    assert any(each.moves for each in clusters)
    assert any(
        victim.workload.team != nominee.workload.team and victim not in each.moves
        for each in clusters
        for eviction in each.evictions
        for victim in eviction.victims
        for nominee in eviction.nominees
    )
