from dataclasses import replace

import pytest

from bench.scenarios.traces.sources import Job, Trace
from bench.scenarios.traces.teams import Run, Shared, quotas_of, share, teams_part, within_quota

HOUR = 3600


def teams(*jobs):
    """Each job is a team, an hour of submission, hours of running and a size."""
    made = [
        Job(f"j{n}", t, at * HOUR, runs * HOUR, size) for n, (t, at, runs, size) in enumerate(jobs)
    ]
    return Trace("teams", 0, 8, 8, made, has_queues=True)


def test_a_quota_is_the_mean_use_in_whole_nodes_and_holds_the_largest_job():
    trace = teams(("a", 0, 10, 8), ("a", 0, 10, 2), ("b", 0, 1, 20), ("b", 100, 1, 1))
    assert quotas_of(trace) == {"a": 16, "b": 24}


def test_a_job_is_within_quota_if_it_fits_beside_its_teams_unfinished_ones():
    jobs = teams(("a", 0, 2, 8), ("a", 1, 1, 1), ("b", 1, 1, 8), ("a", 3, 1, 8)).jobs
    runs = [Run(job, hour * HOUR, 0) for job, hour in zip(jobs, (0, 2, 1, 3), strict=True)]
    assert [run.job.name for run in within_quota(runs, {"a": 8, "b": 8})] == ["j0", "j2", "j3"]


@pytest.mark.parametrize(
    ("way", "lost", "own_wait"), [("volcano", 0, HOUR / 3), ("queues", 8 / 56, 0)]
)
def test_each_way_of_sharing_runs_the_real_command(way, lost, own_wait, tmp_path):
    trace = teams(("a", 0, 2, 8), ("a", 0, 2, 8), ("b", 1, 1, 8), ("a", 5, 1, 8))
    result = share(trace, way, tmp_path, seed=1)
    assert result.violations == []
    assert (result.useful_hours, result.lost_share) == pytest.approx((40, lost), abs=0.01)
    assert result.within_quota_mean == pytest.approx(own_wait, abs=1)


@pytest.mark.parametrize(
    "worse",
    [
        {"lost_share": 0.05},
        {"useful_hours": 10},
        {"mean": 100},
        {"within_quota_mean": 11},
        {"large_mean": 100},
    ],
)
def test_each_target_can_be_missed_alone(worse):
    theirs, ours = Shared(10, 0, 100, 1, 100, 100, 1, []), Shared(11, 0.04, 99, 1, 10, 99, 1, [])
    results = {"partitions": theirs, "volcano": theirs, "queues": replace(ours, **worse)}
    targets = teams_part(teams(("a", 0, 1, 1)), results).targets
    assert sum(not target.met for target in targets) == 1
