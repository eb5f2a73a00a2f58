"""The extender's hooks, with the test in the place of the half that makes the calls."""

import pytest

from moorage.engine.framework.status import AWAITING_ANSWER, SCHEDULER_ERROR
from moorage.errors import UserError
from moorage.plugins.volcano.extender_answers import Answer, Answers
from tests.support.builders import node
from tests.support.volcano import EVICTING, JobWorld, conf, job, plugin, priority_class, queue

NEEDS = {"minResources": {"cpu": "1"}}
DOWN = Answer(failure="it is down")


def extender(*verbs, url="http://127.0.0.1:1", ignorable=False, managed=None):
    arguments = {"extender.urlPrefix": url, "extender.ignorable": ignorable}
    arguments["extender.managedResources"] = managed
    return plugin("extender", arguments | {f"extender.{verb}Verb": verb for verb in verbs})


def connected(*manifests, conf):
    world = JobWorld(*manifests, conf=conf)
    world.answers = world.cluster.shared(Answers)
    world.answers.on_query = lambda: None
    return world


def answer_all(world, answer):
    asked = list(world.answers.unasked)
    world.answers.unasked.clear()
    for query in asked:
        world.answers.store(query, answer(query) if callable(answer) else answer)
    return asked


def reasons(world):
    return {decision.reason for decision in world.decisions()}


@pytest.mark.parametrize("verb", ["jobEnqueueable", "queueOverused", "jobReady"])
class TestVotes:
    def world(self, verb, **options):
        tiers = conf(["gang", extender(verb, **options)])
        world = connected(node("a"), *job("j", 2, **NEEDS), conf=tiers)
        assert reasons(world) == {AWAITING_ANSWER}
        assert len(world.answers.unasked) == 1
        return world

    def test_a_refusal_stands_until_it_is_replaced(self, verb):
        world = self.world(verb)
        [query] = answer_all(world, Answer(-1))
        assert {"the extender" in decision.message for decision in world.decisions()} == {True}
        assert world.answers.standing() == [query]
        assert not world.answers.store(query, Answer(-1))
        assert world.answers.store(query, Answer(1))
        assert world.placed() == {"j": 2}
        assert world.answers.standing() == []

    def test_a_failure_refuses(self, verb):
        world = self.world(verb)
        answer_all(world, DOWN)
        assert reasons(world) == {SCHEDULER_ERROR}

    def test_an_ignorable_failure_passes(self, verb):
        world = self.world(verb, ignorable=True)
        answer_all(world, DOWN)
        assert world.placed() == {"j": 2}

    def test_another_extender_is_asked_anew(self, verb):
        world = self.world(verb)
        answer_all(world, Answer(-1))
        world.reload(conf(["gang", "priority", extender(verb)]))
        world.decisions()
        assert not world.answers.unasked
        world.reload(conf(["gang", extender(verb, url="http://127.0.0.1:2")]))
        assert reasons(world) == {AWAITING_ANSWER}

    def test_it_abstains_where_nobody_makes_calls(self, verb):
        world = JobWorld(node("a"), *job("j", 2, **NEEDS), conf=conf(["gang", extender(verb)]))
        assert world.placed() == {"j": 2}


def crowded(verb, nodes=2, size=1, alone=True, **options):
    """Alone, the extender has the first tier, and the next would evict anyone."""
    own = extender(verb, **options)
    others = ["priority", "gang", "proportion"]
    tiers = [[own], others] if alone else [[*others, own]]
    lows = [job(f"low{n}", 1, 0, pods={"nodeName": f"n{n}"}) for n in range(nodes)]
    wants = {"priorityClassName": "high"} if verb == "preemptable" else {"queue": "other"}
    return connected(
        *(node(f"n{n}", "1") for n in range(nodes)),
        *(manifest for low in lows for manifest in low),
        priority_class("high", 10),
        queue("other"),
        *job("high", size, **wants),
        conf=conf(*tiers, actions=EVICTING),
    )


@pytest.mark.parametrize("verb", ["preemptable", "reclaimable"])
def test_only_the_victims_that_it_names_go(verb):
    world = crowded(verb, alone=False)
    world.decisions()
    assert world.evicted == []
    answer_all(world, Answer(1, frozenset(["uid-default-low1-t-0", "uid-of-nobody"])))
    assert world.placed() == {"low0": 1, "high": 1}


@pytest.mark.parametrize(
    ("answer", "ignorable", "victims"), [(Answer(0), False, 1), (DOWN, False, 0), (DOWN, True, 0)]
)
def test_abstaining_leaves_it_to_others_but_failing_does_not(answer, ignorable, victims):
    world = crowded("preemptable", ignorable=ignorable)
    world.decisions()
    answer_all(world, answer)
    world.decisions()
    assert len(world.evicted) == victims


@pytest.mark.parametrize(("managed", "victims"), [(["a.io/b"], 1), (["a.io/b", "cpu"], 0), ([], 0)])
def test_it_votes_only_for_pods_that_use_what_it_manages(managed, victims):
    world = crowded("preemptable", managed=managed)
    world.decisions()
    assert (len(world.evicted), bool(world.answers.unasked)) == (victims, not victims)


def test_nodes_are_asked_about_in_growing_rounds():
    world, rounds = crowded("preemptable", nodes=70), []
    while (world.decisions(), world.answers.unasked)[1]:
        rounds.append(len(answer_all(world, DOWN)))
    assert rounds == [16, 16, 32, 6]


def test_a_gang_evicts_once_every_seat_has_its_answer():
    world = crowded("preemptable", nodes=3, size=3)
    world.decisions()
    answer_all(world, lambda query: Answer(1, frozenset(query.evictees)))
    assert world.placed() == {"high": 3}


def test_unset_verbs_are_no_voters():
    on = JobWorld(conf=conf([extender("jobReady", "predicate")])).plugin("extender").switches
    assert on.ready
    assert not any([on.enqueueable, on.overused, on.preemptable, on.reclaimable])


def test_a_bad_url_is_refused_without_being_quoted():
    with pytest.raises(UserError, match=r"extender\.urlPrefix must be a URL") as caught:
        JobWorld(conf=conf([extender("predicate", url="me:hunter2@host")]))
    assert "hunter2" not in str(caught.value)
