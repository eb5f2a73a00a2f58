"""One pod at the moment that kube-scheduler attempted it, and what-if questions about it."""

from tests.differential.mirror import edited

CRITERIA = ("budget violations", "highest priority", "sum of priorities", "victims", "start time")


class Case:
    def __init__(self, mirror, pod, attempt):
        self.mirror = mirror
        self.pod = pod
        self.attempt = attempt  # kube-scheduler's
        self.outcome = mirror.judge(pod)  # moorage's

    def changes(self, *, pod=None, objects=None):
        """Whether an edit of the pod, or edits of other objects by kind, change the outcome."""
        subject = edited(self.pod, pod) if pod else self.pod
        with self.mirror.supposing(list((objects or {}).items())) as others_changed:
            if not others_changed and subject == self.pod:
                return False
            return self.mirror.judge(subject) != self.outcome

    def feasible_for(self, pod, *edits):
        return self.mirror.judge(edited(pod, *edits)).feasible

    def disagreements(self, differences=()):
        """How the schedulers disagree, once moorage is made to imitate these differences."""
        everywhere = [d.pod for d in differences if d.pod and not d.only_score_of]
        pod = edited(self.pod, *everywhere)
        scored_as = [(d.only_score_of, edited(pod, d.pod)) for d in differences if d.only_score_of]
        with (
            self.mirror.supposing([edit for d in differences for edit in d.objects.items()]),
            self.mirror.supposing_nominees(*(d.nominees for d in differences if d.nominees)),
        ):
            ours = self.mirror.judge(pod, scored_as) if differences else self.outcome
            for difference in differences:
                ours.message = difference.message(ours.message)
            found = list(ours.disagreements(self.attempt.outcome))
            return found or list(self._disputed_choice(pod, ours))

    def _disputed_choice(self, pod, ours):
        """The node that kube-scheduler took must be one that moorage could have taken."""
        node = self.attempt.node
        if ours.victims:
            candidates = self.mirror.post_filter(pod, every_candidate=True).candidates
            theirs = next(candidate for candidate in candidates if candidate.node == node)
            chosen = self.mirror.post_filter(pod).candidates[0]
            if criteria(chosen) != criteria(theirs):
                yield f"moorage evicts on {chosen.node}: {criteria(chosen)}"
                yield f"kube-scheduler evicts on {node}: {criteria(theirs)}"
        elif ours.scores:
            totals = {n: sum(shares[n] for shares in ours.scores.values()) for n in ours.feasible}
            if totals[node] != max(totals.values()):
                yield f"kube-scheduler took {node}, which is not among the best of {totals}"


def criteria(candidate):
    """Everything by which kube-scheduler ranks the nodes where it could evict, in order."""
    priorities = [victim.shape.priority for victim in candidate.victims]
    top = [v.pod.status for v in candidate.victims if v.shape.priority == max(priorities)]
    values = (
        candidate.budget_violations,
        max(priorities),
        sum(priority + 2**31 for priority in priorities),
        len(priorities),
        min(status.start_time or "now" for status in top),
    )
    return dict(zip(CRITERIA, values, strict=True))
