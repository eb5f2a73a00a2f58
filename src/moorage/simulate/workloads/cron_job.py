"""CronJobs: one run each, or in a replay one for each time that it fires."""

from contextlib import suppress
from datetime import UTC
from itertools import islice

from moorage.api.job import JOB
from moorage.api.meta import parse_time
from moorage.simulate.clock import ARRIVES_AFTER, span
from moorage.simulate.manifests import Manifest, value_at
from moorage.simulate.schedule import parse_schedule, parse_zone
from moorage.simulate.workloads.children import child_of, create
from moorage.simulate.workloads.job import expand_job, wanted_pods
from moorage.simulate.world import Firing, World

MOST_FIRINGS = 100_000  # of all CronJobs together


def expand_cron_job(world: World, cron_job: Manifest) -> None:
    if world.period is None:
        if not _is_running(world, cron_job):
            _run(world, cron_job, 1)
        return
    spec, (start, end) = cron_job.spec, world.period
    zone = parse_zone(spec["timeZone"]) if "timeZone" in spec else UTC
    times = parse_schedule(spec["schedule"], zone).between(_made_at(world, cron_job, start), end)
    left = MOST_FIRINGS - len(world.firings)
    if len(due := list(islice(times, left + 1))) > left:
        message = f"passes the limit of {MOST_FIRINGS:,} firings in a replay; shorten it by --until"
        world.findings.error(cron_job.fault("spec.schedule", message))
    elif world.has_room_for(len(due) * wanted_pods(_job(cron_job, 0)), cron_job):
        for time in due:
            if pods := _run(world, cron_job, int(time // 60)):
                world.firings.append(Firing(cron_job, time, pods))


def _job(cron_job: Manifest, number: int) -> Manifest:
    name, paths = f"{cron_job.name}-{number}", ("", "spec.jobTemplate")
    return child_of(cron_job, JOB, name, cron_job.spec["jobTemplate"], paths)


def _run(world: World, cron_job: Manifest, number: int) -> list[str]:
    before = len(world.made)
    if create(world, job := _job(cron_job, number)):
        expand_job(world, job)
    return world.made[before:]


def _is_running(world: World, cron_job: Manifest) -> bool:
    """A dump may have the Job's pods without the Job."""
    names = world.owner_names(cron_job.namespace, JOB.name, cron_job.name)
    has_pods = any(name.rpartition("-")[2].isdecimal() for name in names)
    return has_pods or any(map(wanted_pods, world.given_by_owner(JOB, cron_job)))


def _made_at(world: World, cron_job: Manifest, start: float) -> float:
    if (after := value_at(cron_job.metadata, "annotations", ARRIVES_AFTER)) is not None:
        try:
            return start + span(after, f"metadata.annotations.{ARRIVES_AFTER}")
        except ValueError as error:
            world.findings.error(cron_job.fault("", str(error)))
    with suppress(ValueError, OverflowError):
        return max(start, min(parse_time(str(cron_job.metadata.get("creationTimestamp"))), 2**35))
    return start
