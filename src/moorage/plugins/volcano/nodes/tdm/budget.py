"""How many running pods a job can lose at once."""

import re

from moorage.api.limits import brief
from moorage.plugins.volcano.framework.job import Job, State

MIN_AVAILABLE = "volcano.sh/jdb-min-available"
MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"


def allowance(job: Job, staying: int) -> int:
    """`staying` counts its placed pods that nobody means to evict. Raises `ValueError`."""
    marks, counts = job.group.metadata.annotations if job.group else {}, job.counts
    releasing = max(counts[State.RUNNING] + counts[State.BOUND] - staying, 0)
    running, pods = counts[State.RUNNING] - releasing, counts.total()
    if MIN_AVAILABLE in marks:
        return running - _count(marks[MIN_AVAILABLE], MIN_AVAILABLE, pods)
    if MAX_UNAVAILABLE in marks:
        unavailable = pods - counts[State.SUCCEEDED] - counts[State.FAILED] - running
        return _count(marks[MAX_UNAVAILABLE], MAX_UNAVAILABLE, pods) - unavailable
    return 1


def _count(text: str, key: str, pods: int) -> int:
    parts = re.fullmatch(r"\s*+([0-9]{1,9})\s*+(%?)\s*+", text)
    if parts is None:
        raise ValueError(f'the annotation {key} is "{brief(text)}"; write it like 2 or 25%')
    return -(-int(parts[1]) * pods // 100) if parts[2] else int(parts[1])
