"""Puts an explanation together, the most telling parts first in case time runs out."""

from collections.abc import Callable, Iterator
from itertools import islice

from moorage.api.pod_group import GroupKey
from moorage.engine.cache.shape import PodInfo
from moorage.engine.cache.time_limit import OutOfTime
from moorage.engine.engine import Engine
from moorage.engine.framework.profile import Profile
from moorage.engine.framework.status import PodError
from moorage.engine.queue.queued_pod import QueuedPod
from moorage.explain import pods
from moorage.explain.bench import Bench
from moorage.explain.fixes import MOST_FIXES, pod_fixes
from moorage.explain.gangs import GangInquiry, explain_idle, gang_standing
from moorage.explain.model import Explanation, Fix
from moorage.explain.nodes import filtering, holds_around
from moorage.explain.standing import shares, turn
from moorage.explain.subject import Subject


def explain(
    engine: Engine, subject: Subject, *, clock: Callable[[], float], seconds: float
) -> Explanation:
    """What the engine would do if it were the subject's turn now. Raises `UnknownSubject`."""
    return inquire(Bench(engine, clock, seconds), subject.find(engine))


def inquire(bench: Bench, target: PodInfo | GroupKey, *, verdict_only: bool = False) -> Explanation:
    inquiry = _Inquiry(bench, target)
    found = inquiry.found
    with bench.unrecorded():
        try:
            inquiry.judge()
            if not verdict_only:
                inquiry.add_circumstances()
        except OutOfTime:
            found.complete = False
            found.notes.append("time ran out, so this is incomplete")
        except PodError as error:
            if found.outcome == "unknown":
                found.outcome, found.message = "error", f"cannot be judged: {error}"
            else:
                found.complete = False
                found.notes.append(f"this is incomplete: {error}")
    return found


class _Inquiry:
    def __init__(self, bench: Bench, target: PodInfo | GroupKey) -> None:
        self._bench, self._engine, self._target = bench, bench.engine, target
        if isinstance(target, PodInfo):
            self.found, self.gang_key = Explanation(kind="Pod", name=target.key), target.shape.gang
        else:
            self.found, self.gang_key = Explanation(kind="PodGroup", name=target[1]), target
        self._profile = self._choose_profile()
        self.found.scheduler = self._profile.name
        self._focus: QueuedPod | None = None  # whose nodes are shown, if it waits
        self._company: list[QueuedPod] = []  # the queue's entries that take their turn together
        self._fixes: Iterator[Fix] = iter(())

    def judge(self) -> None:
        bench, engine, found, target = self._bench, self._engine, self.found, self._target
        key = self.gang_key
        if key is not None:
            found.gang = gang_standing(bench, key)
        gangs = (
            [m.gang for m in target.shape.memberships] if isinstance(target, PodInfo) else [target]
        )
        found.shares = shares(self._profile, found.name.partition("/")[0], gangs)
        if not isinstance(target, PodInfo):
            self._judge_gang(target, None)
            return
        entry = bench.entry(target, self._profile)
        if target.uid in bench.cluster.pod_rows:
            pods.explain_bound(bench, entry, found)
        elif reason := engine.queue.gated.get(target.uid):
            found.outcome, found.message = "waits", f"waits: {reason}"
            found.filtering = filtering(bench.cluster, entry, bench.state.fit(entry))
        elif key is not None and engine.gangs.waits_for_gang(engine.queue.entries[target.uid]):
            self._judge_gang(key, entry)
        else:
            self._focus, self._company = entry, [engine.queue.entries[target.uid]]
            self._fixes = pod_fixes(bench, entry)
            bench.decide(1, pods.explain_waiting, bench, entry, found)

    def add_circumstances(self) -> None:
        bench, found = self._bench, self.found
        if self._focus is None:
            return
        extenders = bench.state.extenders
        if extenders and extenders.judge_nodes(self._focus.pod):
            found.notes.append("extenders were not asked, and may refuse or prefer other nodes")
        own = dict.fromkeys(entry.pod.uid for entry in self._company)
        found.holds = holds_around(bench, self._focus, own)
        if not found.victims:
            self._name_leavers()
        if self._company:
            found.turn = turn(bench, self._company)
        if found.outcome in ("waits", "evicts"):
            for fix in islice(self._fixes, MOST_FIXES):
                found.fixes.append(fix)

    def _judge_gang(self, key: GroupKey, focus: QueuedPod | None) -> None:
        gang = self._engine.gangs.queued(key)
        if gang is None or not gang.waiting:
            explain_idle(self._bench, key, self._profile, self.found)
            return
        inquiry = GangInquiry(self._bench, gang, focus)
        inquiry.explain(self.found)
        self._focus, self._company = inquiry.focus, self._engine.gangs.ungated(gang)
        self._fixes = inquiry.fixes()

    def _name_leavers(self) -> None:
        """Those that must go before the room that is held for it is free."""
        cluster = self._bench.cluster
        nodes = dict.fromkeys(each.node for each in self.found.holds if each.own and each.nominated)
        rows = [cluster.rows[name] for name in nodes if name in cluster.rows]
        leaving = (p for row in rows for p in cluster.pods[row].values() if cluster.is_leaving(p))
        pods.name_victims(cluster, leaving, self.found)

    def _choose_profile(self) -> Profile:
        engine, target = self._engine, self._target
        profiles = list(engine.profiles.values())
        if isinstance(target, PodInfo):
            name = target.shape.spec.scheduler_name
            profile = engine.profile_for(name) or profiles[0]
            if profile.name != name and target.pod.spec.node_name:
                self.found.notes.append(f'it names "{name}", whose rules may differ from these')
            return profile
        if gang := engine.gangs.queued(target):
            return gang.profile
        reader = engine.state.gangs[target].api
        return next(profile for profile in profiles if reader in profile.gang_sources)
