"""The public traces. They are read here with no code of the product's."""

import csv
import io
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from moorage.errors import UserError

FOLDER_VARIABLE = "MOORAGE_TRACES"
TEAMS = "teams"


class Job(NamedTuple):
    name: str
    team: str
    submitted: int
    duration: int
    size: int
    limit: int | None = None


@dataclass(frozen=True)
class Trace:
    name: str
    nodes: int
    node_size: int
    large: int  # the size from which a job counts as large
    jobs: list[Job]  # in order of submission
    swf: str = ""  # the text that the command is given; without one it gets a CSV file and nodes
    is_whole: bool = True
    has_queues: bool = False  # under a Volcano conf, one for each team

    def parts(self, job: Job) -> list[int]:
        """The sizes of its pods."""
        whole, rest = divmod(job.size, self.node_size)
        return [self.node_size] * whole + [rest] * (rest > 0)


def _kth(folder: Path, first: int | None) -> Trace:
    lines, jobs = [], list[Job]()
    for line in (folder / "kth-sp2" / "KTH-SP2-1996-2.1-cln.swf").read_text().splitlines():
        if len(jobs) == first:
            break
        lines.append(line)
        if not line.startswith(";"):
            number, submitted, _, ran, _, _, _, size, limit, _, _, user, *_ = line.split()
            if int(size) > 0:
                numbers = int(submitted), min(int(ran), int(limit)), int(size), int(limit)
                jobs.append(Job(f"job-{number}", f"user-{user}", *numbers))
    return Trace("kth", 100, 1, 33, jobs, "\n".join(lines), first is None)


def _venus(folder: Path, first: int | None) -> Trace:
    """Its column of limits only repeats the durations."""
    lines = (folder / "helios-venus" / "helios_venus_2vc_sept.csv").read_text().splitlines()
    jobs = [
        Job(
            row["job_id"],
            row["user"].lower(),
            int(row["submit_time"]) // 10**6,
            round(float(row["duration_s"])),
            int(row["num_chips"]),
        )
        for row in csv.DictReader(line for line in lines if not line.startswith("#"))
        if row["tenant"] == "vcvGl"
    ]
    return Trace("venus", 20, 8, 64, _in_order(jobs)[:first], is_whole=first is None)


def _itp(cluster: str, nodes: int, folder: Path, first: int | None) -> Trace:
    jobs = _in_order(_itp_jobs(folder, cluster, "default"))
    return Trace(f"itp{cluster}", nodes, 8, 16, jobs[:first], is_whole=first is None)


def _teams(folder: Path, first: int | None) -> Trace:
    """Its nodes follow from the teams' quotas."""
    jobs = [job for n in range(1, 11) for job in _itp_jobs(folder, f"{n:02}", f"team-{n:02}")]
    return Trace(TEAMS, 0, 8, 8, _in_order(jobs)[:first], is_whole=first is None, has_queues=True)


def _itp_jobs(folder: Path, cluster: str, team: str) -> list[Job]:
    with tarfile.open(folder / "itp" / "raw-traces.tar.gz") as archive:
        file = archive.extractfile(f"cluster{cluster}.csv")
        assert file is not None
        rows = list(csv.DictReader(io.TextIOWrapper(file)))
    columns = ("submission_time", "duration", "num_gpu")
    return [Job(row["job_id"], team, *(int(row[c]) for c in columns)) for row in rows]


def _in_order(jobs: list[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.submitted)


READERS: dict[str, Callable[[Path, int | None], Trace]] = {
    "kth": _kth,
    "venus": _venus,
    "itp03": partial(_itp, "03", 32),
    "itp06": partial(_itp, "06", 20),
}


def read_trace(name: str, folder: Path, first: int | None = None) -> Trace:
    try:
        return (_teams if name == TEAMS else READERS[name])(folder, first)
    except OSError as error:
        fix = "name the folder that holds kth-sp2, helios-venus and itp"
        raise UserError(f"{error.filename}: {error.strerror}; {fix}") from None
