"""Compares what became of a gang: its admission, and whether it started, and started whole."""

from moorage.api.pod_group import GroupKey
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.plugins.volcano.framework.enqueue import refusal_of
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.shadow.pods import keys_of, staying
from moorage.shadow.records import Comparison, Side


def compare_admission(job: Job, tiers: Tiers, *, admitted: bool) -> Comparison:
    """Call this while the ledger still has the job as Pending."""
    refusal = refusal_of(job, tiers)
    if admitted and refusal:
        return Comparison(
            "admission", job.name, "wouldHoldBack", moorage=Side(reason=refusal.message)
        )
    return Comparison("admission", job.name, "agree" if admitted or refusal else "wouldAdmit")


def compare_start(engine: Engine, key: GroupKey) -> Comparison:
    """Call this before the engine is shown the binding of the gang's first member."""
    proposal = engine.propose(key, evicting=False)
    if not proposal.fits:
        return Comparison("gang", key[1], "wouldHoldBack", moorage=Side(reason=proposal.message))
    return Comparison("gang", key[1], "agree")


def compare_wait(engine: Engine, key: GroupKey) -> Comparison | None:
    """The incumbent has refused some member."""
    members = engine.view.waiting_members(key)
    if members is None or not _is_incomplete(engine, key):
        return None
    waiting = (*members.ready, *members.gated)
    is_preempting = any(engine.view.nomination_of(pod.uid) for pod in waiting)
    proposal = engine.propose(key, evicting=not is_preempting)
    if proposal.fits:
        return Comparison("gang", key[1], "wouldStart")
    if victims := staying(engine, proposal.victims):
        return Comparison("eviction", key[1], "wouldEvict", moorage=Side(victims=keys_of(victims)))
    return Comparison("gang", key[1], "agree")


def compare_progress(engine: Engine, key: GroupKey) -> Comparison | None:
    """No member has been bound for a while. None unless that has left the gang half-bound."""
    gang = engine.view.gang(key)
    if not (_is_incomplete(engine, key) and (bound := gang.size)):
        return None
    theirs = Side(reason=f"{bound} members are bound, and it needs {gang.missing} more")
    return Comparison("gang", key[1], "partlyBound", theirs)


def incomplete_gang(engine: Engine, pod: PodInfo) -> GroupKey | None:
    """The pod's gang, if that needs more members than one and has too few of them on nodes."""
    key = pod.shape.gang
    return key if key and _is_incomplete(engine, key) else None


def _is_incomplete(engine: Engine, key: GroupKey) -> bool:
    gang = engine.view.gang(key)
    return bool(gang.spec and (gang.spec.min_count > 1 or gang.is_nested) and gang.missing)
