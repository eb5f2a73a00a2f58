"""Compares what became of a gang: its admission, and whether it started, and started whole."""

from moorage.api.pod_group import GroupKey
from moorage.plugins.volcano.framework.enqueue import refusal_of
from moorage.plugins.volcano.framework.job import Job
from moorage.plugins.volcano.framework.tiers import Tiers
from moorage.shadow.opinions import Opinions, keys_of
from moorage.shadow.records import Comparison, Side


def compare_admission(job: Job, tiers: Tiers, *, admitted: bool) -> Comparison:
    """Call this while the ledger still has the job as Pending."""
    refusal = refusal_of(job, tiers)
    if admitted and refusal:
        return Comparison(
            "admission", job.name, "wouldHoldBack", moorage=Side(reason=refusal.message)
        )
    return Comparison("admission", job.name, "agree" if admitted or refusal else "wouldAdmit")


def compare_start(opinions: Opinions, key: GroupKey) -> Comparison:
    """Call this before the engine is shown the binding of the gang's first member."""
    seats = opinions.seats(key)
    if isinstance(seats, str):
        return Comparison("gang", key[1], "wouldHoldBack", moorage=Side(reason=seats))
    return Comparison("gang", key[1], "agree")


def compare_wait(opinions: Opinions, key: GroupKey) -> Comparison | None:
    """The incumbent has refused some member."""
    gang = opinions.waiting_gang(key)
    if gang is None or not opinions.is_incomplete(key):
        return None
    if not isinstance(opinions.seats(key), str):
        return Comparison("gang", key[1], "wouldStart")
    is_preempting = any(opinions.state.nominations.of(uid) for uid in gang.waiting)
    seats = "" if is_preempting else opinions.seats(key, evicting=True)
    if not isinstance(seats, str):
        victims = opinions.staying(victim for seat in seats for victim in seat.victims)
        if victims:
            ours = Side(victims=keys_of(victims))
            return Comparison("eviction", key[1], "wouldEvict", moorage=ours)
    return Comparison("gang", key[1], "agree")


def compare_progress(opinions: Opinions, key: GroupKey) -> Comparison | None:
    """No member has been bound for a while. None unless that has left the gang in two."""
    gang = opinions.state.gangs[key]
    if not (opinions.is_incomplete(key) and (bound := gang.size)):
        return None
    theirs = Side(reason=f"{bound} members are bound, and it needs {gang.missing} more")
    return Comparison("gang", key[1], "partlyBound", theirs)
