"""What a differential test supplies: a cluster, the rules it must reach, and allowed differences.

A run is a series of rounds on one API server. In each, the scenario changes the cluster and adds
pending pods. A new kube-scheduler then attempts every pending pod once, and moorage's engine, which
lives through all rounds, judges the same pods in the same order and follows the real placements.
Pods left unbound are deleted. kube-scheduler may bind pods but not evict or nominate them, so
nothing changes behind the comparison's back. Victims of equal priority and start time are chosen
at random, so a scenario with priorities must give its bound pods distinct start times.

An *edit* is a function that changes a copy of a manifest in place.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

DEFAULT_PODS = 300
PODS = int(os.environ.get("MOORAGE_DIFFERENTIAL_PODS", DEFAULT_PODS))
SEED = int(os.environ.get("MOORAGE_DIFFERENTIAL_SEED", "1"))


def scaled(rounds):
    """A number of rounds for the default run, raised in proportion for a longer one."""
    return max(rounds, -(-rounds * PODS // DEFAULT_PODS))


@dataclass(frozen=True)
class Difference:
    """A known fault of kube-scheduler, or a deliberate departure from it.

    Where possible it is stated as edits that make moorage act as kube-scheduler does, so that the
    results must still be equal. `waives` is the last resort, since it checks nothing further.
    """

    name: str
    pod: Callable | None = None  # an edit of the pod being judged
    objects: Mapping[str, Callable] = field(default_factory=dict)  # edits of the rest, by kind
    only_score_of: str = ""  # the `pod` edit is seen by this plugin's score and nothing else
    nominees: Callable | None = None  # an edit of the pending pods that hold a nomination
    message: Callable = lambda text: text  # turns moorage's message into kube-scheduler's
    applies: Callable = lambda case: True  # given the `Case`: may the edits be made at all?
    waives: Callable | None = None  # given the `Case`: is any disagreement excused?
    case: Sequence[dict] = ()  # the manifests of a directed case in which it comes up


LEAKED_ERROR = Difference(
    'after a PreFilter rejection, an internal "not found" replaces the rest of the message',
    message=lambda text: text.partition(". ")[0] + ". not found",
    applies=lambda case: case.mirror.is_vetoed(case.pod),
)


@dataclass(frozen=True)
class Scenario:
    # `async def prepare(api, random, round_number)`, where `api` is a `ClusterApi`.
    prepare: Callable
    rounds: int
    # By name, a test of whether the rule decided something in a `Case`. Each must, at least once.
    rules: Mapping[str, Callable]
    differences: Sequence[Difference] = ()
    # The profiles of the KubeSchedulerConfiguration that both schedulers read.
    profiles: Sequence[dict] = ({"schedulerName": "default-scheduler"},)
    # Given a pod, whether its binding can finish with no controller manager running.
    binds: Callable = lambda pod: True
    # `async def check(api, placements)` after each round, with moorage's `Placement`s.
    check: Callable | None = None
    # Manifests by the rules that must decide there, for a round before the others: see `directed`.
    # Each difference then needs its `case` too, so that none outlives its cause.
    cases: Mapping[str | tuple[str, ...], Sequence[dict]] = field(default_factory=dict)
    # A pattern for the paths of PUTs that wait until kube-scheduler has attempted every pod.
    held_writes: str = ""
    # Feature gates that are turned on in the API server and in both schedulers.
    gates: Sequence[str] = ()
    # The path of a build of kube-scheduler with more plugins, to run in place of the sandbox's.
    program: str = ""


def pod_matters(edit):
    """A rule that decided something if editing the pod changes the outcome."""
    return lambda case: case.changes(pod=edit)


def others_matter(kind, edit):
    """The same for an edit of every other object of a kind."""
    return lambda case: case.changes(objects={kind: edit})


def reported(text):
    """A rule that decided something if a pod that fits nowhere is told so."""
    return lambda case: text in case.outcome.message
