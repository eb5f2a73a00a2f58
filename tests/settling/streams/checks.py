"""Plays a scenario until its large jobs have started, and then until its streams have run out."""

from tests.settling.streams.cluster import Cluster
from tests.settling.streams.families import scenario

_DAY = 24 * 3600


def cluster_for(family, seed, **options):
    return Cluster(scenario(family, seed), seed, **options)


def check(cluster):
    """Raises `AssertionError`."""
    made, checker = cluster.scenario, cluster.checker
    large = list(filter(checker.can_come_true, made.jobs))
    # Before a large job go, at most, the others and the small ones that were waiting as it came.
    turns = len(large) + sum(each.backlog for each in made.streams) + len(made.restarts)
    overdue = max(job.arrival for job in made.jobs) + made.starvation
    bound = overdue + turns * checker.longest_turn
    # A hopeless job must have its chance to leave room idle.
    least = 0 if len(large) == len(made.jobs) else made.starvation + made.longest_run
    while (waiting := [job.name for job in large if job.started is None]) or cluster.now < least:
        assert cluster.now <= bound, f"starved: {waiting} still wait"
        assert cluster.step(), f"starved: nothing more happens, and {waiting} wait"
    cluster.is_streaming = False
    while cluster.step():
        pass
    checker.check(cluster.now + _DAY)
    left = [job.name for job in cluster.waiting if checker.can_come_true(job)]
    assert not left, f"idle room: {left} wait in an empty cluster"
