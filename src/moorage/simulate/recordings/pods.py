"""When each recorded pod arrives and ends in a replay."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from moorage.api.meta import format_time
from moorage.api.pod import Pod
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.simulate import lifecycle
from moorage.simulate.recordings.log import Log, ObjectLog, PodLog
from moorage.simulate.recordings.namesakes import Namesakes, References
from moorage.simulate.recordings.playback import Playback
from moorage.simulate.recordings.replacements import find_replacements

_VOLCANO_JOBS = "batch.volcano.sh/"


class PlayedPods:
    """Enters their times in `playback`."""

    def __init__(self, log: Log, namesakes: Namesakes, playback: Playback) -> None:
        self.pods: list[tuple[int, Pod]] = []  # with their lines
        self.members: Counter[ObjectLog] = Counter()  # of each group and Job
        self.first_arrivals: dict[ObjectLog, float] = {}  # the same
        self.unended = self.withdrawn = self.unreplaced = 0
        self._playback = playback
        ordered = sorted(log.pods, key=_seniority)
        references = {own: References(namesakes, own) for own in ordered}
        self._replacements = find_replacements(references)
        self.replaced = len(self._replacements)
        later = set(self._replacements.values())
        for own, named in references.items():
            if own not in later:
                self._add(own, namesakes.with_own_name(named.pod), named)

    def _add(self, own: PodLog, pod: Pod, named: References) -> None:
        playback = self._playback
        if pod.finished:  # before the start
            self.pods.append((own.line, pod))
            return
        arrival = min([own.arrived, *self._submissions(named)])
        if not (own.at_start and pod.spec.node_name):
            playback.arrivals[pod.key] = arrival
            playback.unsettled.add(pod.metadata.uid)
            created = pod.metadata.creation_timestamp or format_time(playback.start + arrival)
            meta = replace(pod.metadata, creation_timestamp=created)
            pod = Pod(meta, pod.spec, lifecycle.unplaced(pod).status)
        for owner in (*named.groups, named.job):
            if owner:
                self.members[owner] += not pod.metadata.deletion_timestamp
                self.first_arrivals.setdefault(owner, arrival)
        playback.pods.add(pod.key)
        self.pods.append((own.line, pod))
        self._plan_end(pod, own)

    def _submissions(self, named: References) -> Iterator[float]:
        """A Volcano Job has no pods until it is admitted, which a replay decides anew."""
        for group in named.groups:
            first = group.states[0]
            owner = first.item.metadata.controller
            is_jobs = group.kind is VOLCANO_GROUP and owner
            is_jobs = is_jobs and owner.api_version.startswith(_VOLCANO_JOBS)
            if is_jobs and self.members[group] < first.item.spec.min_member:
                yield first.at

    def _plan_end(self, pod: Pod, first: PodLog) -> None:
        playback, key, lives = self._playback, pod.key, [first]
        while lives[-1] in self._replacements:
            lives.append(self._replacements[lives[-1]])
        last, ran_already = lives[-1], key not in playback.arrivals
        is_service = pod.spec.restart_policy == "Always"
        is_tied = lifecycle.belongs_to_its_node(pod) or (pod.spec.node_name and not ran_already)
        self.unreplaced += last.preempted is not None and last.ended is not None
        if last.ended is None:
            self.unended += 1
            if pod.spec.active_deadline_seconds is not None:
                playback.durations[key] = pod.spec.active_deadline_seconds
        elif last.bound is None:
            self.withdrawn += 1
            playback.deletions[key] = last.ended
        elif is_tied or (is_service and ran_already):
            playback.deletions[key] = last.ended
        elif is_service:  # it has no work to do again
            playback.durations[key] = last.ended - (first.bound or first.arrived)
        else:
            runs = (o.ended - o.bound for o in lives if o.ended is not None and o.bound is not None)
            playback.durations[key] = max(runs)
        if ran_already and key in playback.durations:
            playback.head_starts[key] = -min(first.bound or 0.0, 0.0)


def _seniority(own: PodLog) -> tuple[bool, float, str]:
    return not own.at_start, own.arrived, own.pod.metadata.creation_timestamp
